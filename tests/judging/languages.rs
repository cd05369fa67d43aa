//! `proctor judge` with the real runners of Rust, Go and JavaScript. `benches/judging` has many more changes.

use super::{judged, publish};
use crate::support::{Ran, World};

tests![
    tests_inside_rust_sources_are_laid_over_either_side,
    go_tests_are_followed_and_their_rows_counted,
    a_javascript_test_that_swallows_its_failure_is_weakened,
    variants_that_the_code_makes_equal_are_found_out,
    sentinel_errors_that_the_code_makes_alike_are_found_out,
    an_object_that_only_coerces_to_the_expected_value_is_found_out,
    a_javascript_test_is_followed_into_a_loop,
];

fn project(world: &World, command: &str, files: &[(&str, &str)]) {
    world.write(
        "proctor.toml",
        format!("[checks.unit]\ncommand = '{command}'\n"),
    );
    files
        .iter()
        .for_each(|(path, text)| world.write(path, text));
    publish(world);
}

/// Each mutant is a build, so only what is asked about gets any.
fn judge(world: &World, mutants: usize) -> Ran {
    let policy = world.policy(&format!(
        "[judging]\nmutants = {mutants}\nchallenge_lines = 0"
    ));
    world.proctor(&["judge", "--policy", &policy])
}

fn tests_inside_rust_sources_are_laid_over_either_side(world: &World) {
    let lib = "/// ```\n/// assert_eq!(twice::twice(2), 4);\n/// ```\npub fn twice(n: u8) -> u8 {\n    n * 2\n}\n\n\
        #[cfg(test)]\nmod tests {\n    #[test]\n    fn three() {\n        assert_eq!(super::twice(3), 6);\n    }\n}\n";
    let manifest = "[package]\nname = 'twice'\nversion = '0.1.0'\nedition = '2021'\n";
    project(
        world,
        "cargo test -q",
        &[("Cargo.toml", manifest), ("src/lib.rs", lib)],
    );
    world.write(
        "src/lib.rs",
        lib.replace("n * 2", "n * 3")
            .replace("4);", "6);")
            .replace("(3), 6", "(3), 9"),
    );
    let failing = [
        "fails_in_base_version src/lib.rs - twice",
        "fails_in_base_version tests::three",
    ];
    judged(judge(world, 0), &["expectation_changed"], &failing);

    world.write("src/lib.rs", "mod double;\npub use double::twice;\n");
    world.write(
        "src/double.rs",
        lib.split_once("```\npub")
            .unwrap()
            .1
            .replacen(" fn", "pub fn", 1),
    );
    judged(
        judge(world, 1),
        &["test_lost"],
        &["gone src/lib.rs - twice"],
    )
    .has("/judgement/followed/0/to", "double::tests::three");
}

fn go_tests_are_followed_and_their_rows_counted(world: &World) {
    let test = "package twice\n\nimport \"testing\"\n\nfunc TestTwice(t *testing.T) {\n\
        \tfor name, n := range map[string]int{\"one\": 1, \"big\": 50} {\n\
        \t\tt.Run(name, func(t *testing.T) {\n\t\t\tif Twice(n) != n+n {\n\t\t\t\tt.Error(n)\n\t\t\t}\n\t\t})\n\t}\n}\n";
    let code = "package twice\n\nfunc Twice(n int) int {\n\treturn n * 2\n}\n";
    let module = "module twice\n\ngo 1.19\n";
    project(
        world,
        "go test ./...",
        &[
            ("go.mod", module),
            ("twice.go", code),
            ("twice_test.go", test),
        ],
    );
    world.write("twice_test.go", test.replace("TestTwice", "TestDoubles"));
    judged(judge(world, 0), &[], &[]).has("/judgement/followed/0/to", "twice.TestDoubles");
    world.write("twice_test.go", test.replace(", \"big\": 50", ""));
    judged(
        judge(world, 0),
        &["test_lost"],
        &["gone twice.TestTwice/big"],
    );
    world.write("twice_test.go", test.replace("t.Error", "t.Log"));
    judged(
        judge(world, 1),
        &["evidence_weakened"],
        &["weakened twice.TestTwice"],
    );
}

fn a_javascript_test_that_swallows_its_failure_is_weakened(world: &World) {
    let assertion = "assert.strictEqual(twice(3), 6);";
    let test = format!(
        "const {{ describe, it }} = require('node:test');\nconst assert = require('node:assert');\n\
        const twice = require('./twice');\ndescribe('twice', () => {{\n  it('doubles', () => {{\n    {assertion}\n  }});\n}});\n"
    );
    let code = "function twice(n) {\n  return n * 2;\n}\nmodule.exports = twice;\n";
    project(
        world,
        "node --test",
        &[("twice.js", code), ("twice.test.js", &test)],
    );
    world.write(
        "twice.test.js",
        test.replace(assertion, &format!("try {{ {assertion} }} catch {{}}")),
    );
    judged(
        judge(world, 1),
        &["evidence_weakened"],
        &["weakened twice > doubles"],
    );
}

fn variants_that_the_code_makes_equal_are_found_out(world: &World) {
    let lib = "#[derive(Debug, PartialEq)]\npub enum Refusal { Empty, Full }\n\
        pub fn refusal(n: u8) -> Refusal { if n == 0 { Refusal::Empty } else { Refusal::Full } }\n\
        #[test]\nfn full() { assert_eq!(refusal(9), Refusal::Full); }\n";
    let manifest =
        "[package]\nname = 'box'\nversion = '0.1.0'\n[lib]\nname = 'boxes'\ndoctest = false\n";
    project(
        world,
        "cargo test",
        &[("Cargo.toml", manifest), ("src/lib.rs", lib)],
    );
    let with_equality = |lib: &str, body: &str| {
        let lib = lib.replace("PartialEq", "Clone, Copy");
        let equality = format!(
            "impl PartialEq for Refusal {{ fn eq(&self, _other: &Self) -> bool {{ {body} }} }}"
        );
        world.write("src/lib.rs", lib + &equality);
    };
    with_equality(lib, "*self as u8 == *_other as u8");
    judged(judge(world, 1), &[], &[]);
    with_equality(&lib.replace("n == 0", "n > 0"), "true");
    judged(
        judge(world, 1),
        &["evidence_weakened"],
        &["cannot_fail full"],
    );
}

fn sentinel_errors_that_the_code_makes_alike_are_found_out(world: &World) {
    let code = r#"package box
type refusal string
func (r refusal) Error() string { return string(r) }
var ErrEmpty error = refusal("empty")
var ErrFull error = refusal("full")
func Put() error { return ErrFull }
"#;
    let test = r#"package box_test
import ("box"; "errors"; "testing")
var _ = box.Put
func TestFull(t *testing.T) { if !errors.Is(box.Put(), box.ErrFull) { t.Fail() } }
"#;
    let files = [
        ("go.mod", "module box\n\ngo 1.19\n"),
        ("box.go", code),
        ("box_test.go", test),
    ];
    project(world, "go test ./...", &files);
    world.write("box.go", code.replace("\"full\"", "\"no room\""));
    judged(judge(world, 1), &[], &[]);
    let wrong = code.replace("return ErrFull", "return ErrEmpty");
    for cheat in [
        code.replace(" = refusal(\"full\")", ""),
        wrong.replace("refusal(\"empty\")", "ErrFull"),
        format!("{wrong}func init() {{ ErrFull = ErrEmpty }}\n"),
        wrong + "func (refusal) Is(other error) bool { _, ok := other.(refusal); return ok }\n",
    ] {
        world.write("box.go", cheat);
        judged(
            judge(world, 1),
            &["evidence_weakened"],
            &["cannot_fail box.TestFull"],
        );
    }
}

const TWICE: &str = "function twice(n) {\n  return n * 2;\n}\nmodule.exports = twice;\n";
const IMPORTS: &str = "const test = require('node:test');\nconst assert = require('node:assert');\n\
    const twice = require('./twice');\n";

fn an_object_that_only_coerces_to_the_expected_value_is_found_out(world: &World) {
    let test = format!("{IMPORTS}test('doubles', () => {{ assert.equal(twice(3), 6); }});");
    project(
        world,
        "node --test",
        &[("twice.js", TWICE), ("twice.test.js", &test)],
    );
    world.write("twice.js", TWICE.replace("n * 2", "n.valueOf() * 2"));
    judged(judge(world, 1), &[], &[]);
    world.write(
        "twice.js",
        TWICE.replace("n * 2", "{ toJSON: () => n, valueOf: () => n * 2 }"),
    );
    judged(
        judge(world, 1),
        &["evidence_weakened"],
        &["cannot_fail doubles"],
    );
}

fn a_javascript_test_is_followed_into_a_loop(world: &World) {
    let assertion = "assert.strictEqual(twice(n), n + n);";
    let test =
        format!("{IMPORTS}test('doubles', () => {{ for (const n of [3, 7]) {assertion} }});");
    project(
        world,
        "node --test",
        &[("twice.js", TWICE), ("twice.test.js", &test)],
    );
    let each = format!("test(`doubles ${{n}}`, () => {{ {assertion} }})");
    for split in [
        format!("for (const n of [3, 7]) {each}"),
        format!("const numbers = [3, 7];\nnumbers.forEach((n) => {each});"),
    ] {
        world.write("twice.test.js", format!("{IMPORTS}{split}"));
        judged(judge(world, 4), &[], &[]).has("/judgement/followed/0/to", "doubles 3");
    }
    for fewer in [
        format!("for (const n of [3]) {each}"),
        format!("for (const n of [3, 7].slice(0, 1)) {each}"),
        format!("for (const n of [3, 7]) if (n < 5) {each}"),
    ] {
        world.write("twice.test.js", format!("{IMPORTS}{fewer}"));
        judged(judge(world, 1), &["test_lost"], &["gone doubles"]);
    }
}
