//! What the end of a failed check's output says about why no test failed.

use crate::evidence::counts::without_escapes;

/// How compilers, linkers and interpreters say that they could not build or load the code.
const BROKEN_BUILD: [&str; 22] = [
    "error: could not compile ",
    "error: aborting due to ",
    "error: failed to load manifest",
    "error: failed to parse manifest",
    " [build failed]",
    "COMPILATION ERROR",
    "Compilation failed",
    "Compilation error",
    ": error CS",
    ": error FS",
    "error TS",
    "undefined reference to ",
    "linker command failed",
    "No rule to make target ",
    "CMake Error",
    "SyntaxError",
    "IndentationError: ",
    "ImportError: ",
    "ModuleNotFoundError: ",
    "Cannot find module ",
    "cannot load such file",
    "Parse error: ",
];
/// Each is followed by a line's number in a compiler's error.
const COMPILED_SOURCES: [&str; 7] = [".c:", ".h:", ".cc:", ".cpp:", ".hpp:", ".java:", ".swift:"];

pub fn of_broken_build(output: &str) -> bool {
    let output = without_escapes(output);
    let is_compiler_error = |line: &str| {
        let is_error = line.contains(": error: ") || line.contains(": fatal error: ");
        // Go's compiler names a column, and a failing Go test does not.
        let go_place = line
            .split_once(".go:")
            .and_then(|(_, rest)| rest.split_once(": "));
        is_error && COMPILED_SOURCES.iter().any(|ending| line.contains(ending))
            || go_place.is_some_and(|(place, _)| {
                place
                    .split(':')
                    .filter(|part| part.parse::<u32>().is_ok())
                    .count()
                    == 2
            })
    };
    BROKEN_BUILD.iter().any(|sign| output.contains(sign)) || output.lines().any(is_compiler_error)
}

pub fn of_missing_program(output: &str) -> bool {
    let is_from_make = |line: &&str| line.starts_with("make") || line.starts_with("gmake");
    output
        .lines()
        .filter(is_from_make)
        .any(|line| line.ends_with("] Error 126") || line.ends_with("] Error 127"))
}

/// Whether the last word was make's, that a target for tests needed no work.
pub fn of_idle_make(tail: &str) -> bool {
    let last = tail
        .lines()
        .rfind(|line| !line.contains("Leaving directory"))
        .unwrap_or_default();
    let is_idle = |goal| {
        last.ends_with(&format!(": '{goal}' is up to date."))
            || last.ends_with(&format!(": Nothing to be done for '{goal}'."))
    };
    ["test", "tests", "check"].into_iter().any(is_idle)
}
