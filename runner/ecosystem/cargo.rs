//! Rust, with Cargo.

use serde_json::Value;

use super::support::{
    Build, Builds, Changed, Condition, Dependencies, Ecosystem, Edit, Folder, Host, Install,
    Manifest, Notice, Outputs, Probe, Protection, Registries, Rule, Script, Selection,
    SettingsFile, Warm, folder, rule, settings, strings, with_arguments,
};
use crate::model::{Change, Command, PathPatterns, Result};

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "cargo",
    manifests: &["Cargo.toml"],
    tools: &["cargo"],
    commands: &[Rule {
        filling: all_members,
        ..rule("Cargo.toml", Condition::ValidToml, "cargo test{}")
    }],
    offline: &[("CARGO_NET_OFFLINE", "true")],
    host: Host {
        caches: &[
            folder("CARGO_HOME", ".cargo", "registry"),
            folder("CARGO_HOME", ".cargo", "git"),
        ],
        // A mirror named here decides where in the cache a crate is.
        toolchains: &[folder("CARGO_HOME", ".cargo", "config.toml")],
        package_folders: &["toolchains/*/lib", "toolchains/*/lib/rustlib"],
        location_variables: &["CARGO_HOME", "RUSTUP_HOME"],
        version_variables: &["RUSTUP_TOOLCHAIN"],
        ..Host::NONE
    },
    dependencies: Dependencies {
        project_files: &["Cargo.toml"],
        lock_files: &["Cargo.lock"],
        is_workspace: |folder| folder.hint("Cargo.toml").contains("[workspace"),
        probes,
        install,
        warm: Some(Warm {
            script: warm_script,
            output: "target",
            unpacked: UNPACKED,
            resolve,
        }),
        missing_signs: &["no matching package named", "--offline was specified"],
        ..Dependencies::NONE
    },
    registries: Registries {
        variables: &["cargo_registries_*_index"],
        settings: &[
            SettingsFile {
                part: registry_tables,
                ..settings(folder("CARGO_HOME", ".cargo", "config.toml"))
            },
            settings(folder("CARGO_HOME", ".cargo", "credentials.toml")),
        ],
        // Cargo tells its default registry to nobody, so it is seen fetching a small crate.
        survey: r#"printf '%s\n' 'package = { name = "survey", version = "0.0.0" }' 'lib.path = "none.rs"' \
    'dependencies.cfg-if = "1"' >Cargo.toml && cargo fetch --quiet"#,
        authority_variables: &["CARGO_HTTP_CAINFO"],
    },
    builds: Some(Builds {
        build: |_, started, _| {
            let build = Build::of_each(started, "target/", without_running)?;
            Some(Build {
                script: format!("{} || exit\n{FORGET_BUILD_SCRIPTS}", build.script),
                outputs: [&build.outputs[..], &[UNPACKED.to_owned()]].concat(),
                ..build
            })
        },
        notices,
        variable: None,
        kind: Outputs::Steps {
            scraps: &["Cargo.lock"],
        },
        is_resumable: true,
    }),
    protection: Protection {
        scripts: "Makefile.toml **/.cargo/config* **/.config/nextest.toml",
        readers: &[("Cargo.toml", cargo_toml)],
        package_files: "Cargo.toml",
        loses_tests,
        ..Protection::NONE
    },
    ..Ecosystem::NONE
};

/// `cargo fetch` unpacks the crates of every platform, and a layer is looked through twice for each check. So they
/// stay packed, until a build needs one.
const UNPACKED: &str = "/.proctor/cargo/registry/src";
/// The lock file is kept for a project that has none of its own.
const FETCH: &str = r#"mkdir -p /tmp/unpacked "$CARGO_HOME/registry" "$CARGO_HOME/locks$PWD" &&
ln -s /tmp/unpacked "$CARGO_HOME/registry/src" && cargo fetch &&
rm -f "$CARGO_HOME/credentials.toml" "$CARGO_HOME/registry/src" &&
{ [ ! -f Cargo.lock ] || cp Cargo.lock "$CARGO_HOME/locks$PWD"; }"#;
const RESOLVE: &str =
    r#"cp "$CARGO_HOME/locks$PWD/Cargo.lock" . 2>/dev/null || cargo generate-lockfile --offline"#;
/// Flags that change how a crate's dependencies are compiled.
const BUILD_FLAGS: [&str; 5] = [
    "--workspace",
    "--all",
    "--all-features",
    "--no-default-features",
    "--release",
];
const BUILD_FLAGS_WITH_VALUES: [&str; 6] = [
    "--features",
    "-F",
    "--package",
    "-p",
    "--profile",
    "--target",
];
/// Compiles a workspace's dependencies, while its own sources are empty programs. Arguments are cargo's. What was
/// built from those empty programs is removed, so nothing can be mistaken for the real thing.
const WARM_SCRIPT: &str = r#"set -e
target=$(cargo locate-project --workspace --message-format plain)
target=${target%/*}/target
cargo build --tests --keep-going "$@" || true
own=$(cargo tree --workspace --prefix none)
for name in $(printf '%s\n' "$own" | sed -n 's|^\([^ ]*\) v[^/]*(/.*|\1|p' | sort -u); do
    find "$target" -type d -path "*/.fingerprint/$name-????????????????" -prune -exec rm -r {} +
done
find "$target" -type d \( -name incremental -o -name examples \) ! -path '*/build/*' -prune -exec rm -r {} +
find "$target" -type f -perm -100 ! -path '*/build/*' ! -name '*.so' -exec rm {} +"#;
/// The tree's own build scripts run in every check, in an empty folder. Nothing says what they read, and Cargo keeps
/// what an earlier run left. Those from a registry are known by the absolute paths of their sources.
const FORGET_BUILD_SCRIPTS: &str = r#"find "$top" -path '*/target/*' -name 'build_script_*.d' | while read -r listing; do
    ! grep -q '\.d: /.*/\(registry/src\|git/checkouts\)/' "$listing" || continue
    folder=${listing%/*}
    for run in "${folder%-*}"-????????????????; do
        [ ! -e "$run/output" ] || rm -r "$run" "${run%/build/*}/.fingerprint/${run##*/}" || exit
    done
done"#;
const TEST_MARKS: [&str; 3] = ["#[test", "::test", "#[rstest"];
const TEST_SETTINGS: [&str; 16] = [
    "/lib/test",
    "/lib/doctest",
    "/lib/harness",
    "/lib/path",
    "/lib/crate-type",
    "/package/workspace",
    "/package/autolib",
    "/package/autobins",
    "/package/autotests",
    "/package/autoexamples",
    "/package/autobenches",
    "/features/default",
    "/profile/test",
    "/profile/dev/debug-assertions",
    "/profile/dev/overflow-checks",
    "/package/metadata/nextest",
];

/// In a workspace whose root is a package, Cargo tests only that one.
fn all_members(folder: &dyn Folder) -> String {
    let manifest: Value = toml::from_str(&folder.hint("Cargo.toml")).unwrap_or_default();
    let workspace = &manifest["workspace"];
    let leaves_some_out = manifest["package"].is_object()
        && strings(workspace.get("members")).any(|member| member != ".")
        && workspace["default-members"].is_null();
    if leaves_some_out { " --workspace" } else { "" }.to_owned()
}

/// Whether anything comes from a registry or from git, as far as can be told without resolving.
fn has_crates(folder: &dyn Folder) -> bool {
    // The manifest may have gained its first one since the lock was written.
    let manifest: Value = toml::from_str(&folder.hint("Cargo.toml")).unwrap_or_default();
    let targets = manifest["target"]
        .as_object()
        .into_iter()
        .flat_map(|all| all.values());
    let tables = [&manifest, &manifest["workspace"]]
        .into_iter()
        .chain(targets);
    let mut entries = tables.filter_map(Value::as_object).flatten();
    folder.hint("Cargo.lock").contains("\nsource = ")
        || manifest["workspace"]["members"].is_array()
        || entries.any(|(name, table)| {
            name.ends_with("dependencies") && table.as_object().is_some_and(|all| !all.is_empty())
        })
}

/// Only where git ignores the lock file, so that the host has one too. A check may be there to find it missing.
fn resolve(root: &dyn Folder, words: &[String]) -> Option<&'static str> {
    let ignored = PathPatterns::parse(root.hint(".gitignore").as_bytes());
    // An alias may pass the flag.
    let settings = [".cargo/config.toml", ".cargo/config"].map(|file| root.hint(file));
    let insists = |text: &String| text.contains("--locked") || text.contains("--frozen");
    let is_wanted = !root.has("Cargo.lock")
        && ignored.decide(b"Cargo.lock", false, false) == Some(true)
        && !words.iter().chain(&settings).any(insists);
    is_wanted.then_some(RESOLVE)
}

fn install(folder: &dyn Folder) -> Result<Option<Install>> {
    Ok(has_crates(folder).then(|| Install {
        fetch: Script::new(
            FETCH,
            "Cargo.toml Cargo.lock .cargo/ rust-toolchain rust-toolchain.toml",
            // Cargo reads no manifest whose targets are missing.
            "*.rs",
            "/.proctor/cargo",
        ),
        folders: &[("CARGO_HOME", "", ".proctor/cargo")],
        by_hand: "cargo fetch".to_owned(),
        ..Install::default()
    }))
}

/// `cargo tree` needs just the crates that a build with the same flags does.
fn probes(_: &dyn Folder, words: &[String]) -> Vec<Probe> {
    let is_idle = |pair: &[String]| {
        pair[0] == "cargo" && ["fmt", "--version", "-V"].contains(&pair[1].as_str())
    };
    let calls = words.iter().filter(|word| *word == "cargo").count();
    if calls == words.windows(2).filter(|pair| is_idle(pair)).count() {
        return Vec::new();
    }
    let mut flags = build_flags(words);
    flags.retain(|flag| flag != "--release" && !flag.starts_with("--profile"));
    // Wrong flags are the check's own fault, and so is a manifest that Cargo cannot read.
    let script = r#"command -v cargo || exit 127
said=$(cargo tree --offline "$@" 2>&1) || case $said in *offline* | *toolchain* | *download*) exit 1 ;; *) exit 127 ;; esac"#;
    vec![Probe::new(with_arguments(script, flags))]
}

/// Each with its value in one word.
fn build_flags(words: &[String]) -> Vec<String> {
    let mut flags = Vec::new();
    let mut words = words.iter().take_while(|word| *word != "--");
    while let Some(word) = words.next() {
        let name = word.split('=').next().unwrap_or_default();
        if BUILD_FLAGS_WITH_VALUES.contains(&word.as_str()) {
            flags.extend(words.next().map(|value| format!("{word}={value}")));
        } else if BUILD_FLAGS.contains(&name) || BUILD_FLAGS_WITH_VALUES.contains(&name) {
            flags.push(word.clone());
        }
    }
    flags
}

fn warm_script(command: &Command) -> Option<String> {
    let words = command.words();
    let compiles = words.windows(2).any(|pair| {
        pair[0] == "cargo" && ["test", "build", "nextest", "run"].contains(&pair[1].as_str())
    });
    compiles.then(|| with_arguments(WARM_SCRIPT, build_flags(&words)))
}

fn without_running(words: &[String]) -> Option<Vec<String>> {
    let own = words.split(|word| word == "--").next()?;
    let mut named = own.iter().filter(|word| !word.starts_with('+'));
    let no_run = || [own, &["--no-run".to_owned()]].concat();
    match [(); 3].map(|()| named.next().map(String::as_str)) {
        [Some("cargo"), Some("test"), _] if !own.iter().any(|word| word == "--doc") => {
            Some(no_run())
        }
        [Some("cargo"), Some("nextest"), Some("run")] => Some(no_run()),
        [Some("cargo"), Some("build" | "check" | "clippy"), _] => Some(words.to_vec()),
        _ => None,
    }
}

/// Cargo knows the files that rustc read, but not those that a macro did, nor which it would read now. It never
/// removes a program whose source has gone.
fn notices(changed: &Changed) -> Notice {
    let settings = ["Cargo.toml", "Cargo.lock", ".cargo/", "rust-toolchain*"];
    let is_rust = changed.is_any_of(&["*.rs"]);
    if changed.change == Change::Deleted || changed.is_any_of(&settings) {
        Notice::Never
    } else if changed.is_prose() || is_rust && changed.change == Change::Modified {
        Notice::ByDate
    } else {
        let mut folders = changed.path.parents();
        let package = folders.find(|folder| is_rust && (changed.has)(&folder.join(b"Cargo.toml")));
        Notice::WithFolder(package.unwrap_or_default())
    }
}

/// The file stays in the layer, since a mirror decides where a crate is. A linker that it names may be in no image.
fn registry_tables(text: &str) -> String {
    let mut tables: toml::Table = text.parse().unwrap_or_default();
    tables.retain(|name, _| ["source", "registries", "registry", "net"].contains(&name));
    tables.to_string()
}

fn cargo_toml(text: &str) -> Option<Selection> {
    let manifest = Manifest::toml(text)?
        .fixed(&TEST_SETTINGS)
        .exclusions("/workspace/exclude");
    let Manifest {
        whole,
        mut selection,
    } = manifest
        .members("/workspace/members")
        .members("/workspace/default-members");
    let workspace = &whole["workspace"];
    // Each of these decides which members a bare `cargo test` takes.
    let is_root_package = workspace.get("members").is_some() && whole.get("package").is_some();
    selection
        .fixed
        .push(workspace.get("default-members").is_some().to_string());
    if workspace.get("members").is_some() && !is_root_package {
        selection
            .included
            .insert("all members by default".to_owned());
    }
    if workspace.is_object() {
        selection.included.insert("a workspace".to_owned());
        // A dependency by path is a member too.
        let tables = ["dependencies", "dev-dependencies"]
            .iter()
            .filter_map(|table| whole[table].as_object());
        let paths = tables
            .flat_map(|table| table.values())
            .filter_map(|dependency| dependency["path"].as_str());
        paths
            .filter(|path| !path.starts_with(".."))
            .for_each(|path| selection.add_pattern("/workspace/members", path));
    }
    for (feature, enabled) in whole["features"].as_object().into_iter().flatten() {
        let own = strings(Some(enabled)).filter(|other| whole["features"].get(other).is_some());
        selection
            .included
            .extend(own.map(|other| format!("feature {feature} {other}")));
    }
    for kind in ["test", "bin", "example", "bench"] {
        whole[kind]
            .as_array()
            .into_iter()
            .flatten()
            .for_each(|target| add_cargo_target(&mut selection, kind, target));
    }
    Some(selection)
}

fn add_cargo_target(selection: &mut Selection, kind: &str, target: &Value) {
    let name = target["name"].as_str().unwrap_or_default();
    let path = target["path"].as_str();
    if !target["test"]
        .as_bool()
        .unwrap_or(matches!(kind, "test" | "bin"))
        && matches!(kind, "example" | "bench")
    {
        return;
    }
    if kind != "bin" {
        selection.included.insert(format!("{kind} {name} {path:?}"));
    }
    let mut limits: Vec<_> = strings(target.get("required-features")).collect();
    limits.extend(
        ["test", "harness"]
            .into_iter()
            .filter(|switch| target[switch] == false),
    );
    // It takes the place of the file that Cargo would have found by that name.
    let usual = [format!("tests/{name}.rs"), format!("tests/{name}/main.rs")];
    limits.extend(path.filter(|path| kind == "test" && !usual.iter().any(|usual| usual == path)));
    selection
        .excluded
        .extend(limits.iter().map(|limit| format!("{kind} {name} {limit}")));
}

/// Rust keeps unit tests beside the code, so a path cannot tell.
fn loses_tests(edit: &Edit) -> Result<bool> {
    let Some(stem) = edit
        .path
        .name()
        .strip_suffix(b".rs")
        .filter(|_| edit.change != Change::Added)
    else {
        return Ok(false);
    };
    let [old, new] = edit.texts()?.map(|text| RustFile::parse(&text));
    if old.loses_tests(&new) {
        return Ok(true);
    }
    let folder = edit.path.parent().unwrap_or_default();
    let own_folder = folder.join(stem);
    for module in old.modules.iter().filter(|old| !new.modules.contains(old)) {
        for (folder, ending) in [&folder, &own_folder]
            .into_iter()
            .flat_map(|folder| [(folder, ".rs"), (folder, "/mod.rs")])
        {
            let Some(file) = folder.resolve(format!("{}{ending}", module.name).as_bytes()) else {
                continue;
            };
            if edit
                .trees
                .new_text(&file)?
                .is_some_and(|text| RustFile::parse(&text).has_tests())
            {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

#[derive(Default)]
struct RustFile {
    /// The tests that are not ignored, and the modules that hold tests.
    tests: Vec<Item>,
    /// The modules that lie in other files.
    modules: Vec<Item>,
    /// Each `#![cfg(…)]`.
    conditions: Vec<String>,
    /// The text of each test, without what rustfmt may change.
    bodies: Vec<String>,
}

#[derive(PartialEq)]
struct Item {
    name: String,
    /// Those that decide whether it runs, and what counts as a pass.
    attributes: String,
}

/// A function ends at the first brace that is indented as its own line.
fn bodies(text: &str) -> Vec<String> {
    let mut bodies = Vec::new();
    let mut lines = text
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"));
    let is_mark = |line: &str| {
        line.trim_start().starts_with("#[") && TEST_MARKS.iter().any(|mark| line.contains(mark))
    };
    while let Some(mark) = lines.find(|line| is_mark(line)) {
        let Some(first) = [mark]
            .into_iter()
            .chain(&mut lines)
            .find(|line| line.contains("fn "))
        else {
            break;
        };
        let end = format!("{}}}", &first[..first.len() - first.trim_start().len()]);
        let is_one_line = first.trim_end().ends_with('}');
        let rest = (!is_one_line).then(|| lines.by_ref().take_while(|line| line.trim_end() != end));
        let body: String = [first]
            .into_iter()
            .chain(rest.into_iter().flatten())
            .collect();
        bodies.push(body.replace(
            |letter: char| letter.is_whitespace() || ",{}".contains(letter),
            "",
        ));
    }
    bodies
}

impl RustFile {
    fn parse(text: &str) -> Self {
        let mut file = Self {
            bodies: bodies(text),
            ..Self::default()
        };
        let mut attributes = String::new();
        let mut is_in_comment = false;
        for line in text
            .lines()
            .map(str::trim)
            .filter(|line| !line.starts_with("//"))
        {
            if is_in_comment || line.starts_with("/*") {
                is_in_comment = !line.contains("*/");
            } else if line.starts_with("#![cfg(") {
                file.conditions.push(line.to_owned());
            } else {
                file.read(line, &mut attributes);
            }
        }
        file
    }

    fn read(&mut self, line: &str, attributes: &mut String) {
        let is_attribute = line.starts_with("#[");
        let declared = |keyword: &str| {
            let (before, after) = line.split_once(keyword)?;
            let is_declaration =
                before.is_empty() || before.ends_with([' ', ']']) && !before.contains('"');
            is_declaration
                .then(|| after.split(['(', '<', ' ', ';', '{']).next())
                .flatten()
        };
        if is_attribute {
            attributes.push_str(
                line.rsplit_once(']')
                    .filter(|_| line.contains("] "))
                    .map_or(line, |(before, _)| before),
            );
        }
        let deciding = attributes.split("#[").filter(|one| {
            ["cfg", "should_panic", "path"]
                .iter()
                .any(|word| one.starts_with(word))
        });
        let item = |name: &str| Item {
            name: name.to_owned(),
            attributes: deciding.clone().collect(),
        };
        if let Some(name) = declared("fn ") {
            let is_test = TEST_MARKS.iter().any(|mark| attributes.contains(mark));
            let is_ignored = attributes.contains("#[ignore") || attributes.contains(", ignore");
            self.tests
                .extend((is_test && !is_ignored).then(|| item(name)));
        } else if let Some(name) = declared("mod ") {
            self.tests
                .extend((attributes.contains("test") || name.contains("test")).then(|| item(name)));
            self.modules.extend(line.ends_with(';').then(|| item(name)));
        } else if is_attribute || !line.ends_with([';', '{', '}']) {
            return;
        }
        attributes.clear();
    }

    fn has_tests(&self) -> bool {
        !self.tests.is_empty()
    }

    /// Whether a test is removed, edited or switched off.
    fn loses_tests(&self, new: &Self) -> bool {
        let count =
            |file: &Self, test: &Item| file.tests.iter().filter(|other| *other == test).count();
        let are_kept = self.bodies.iter().all(|body| new.bodies.contains(body));
        !are_kept
            || self
                .tests
                .iter()
                .any(|test| count(self, test) > count(new, test))
            || self.has_tests()
                && new
                    .conditions
                    .iter()
                    .any(|condition| !self.conditions.contains(condition))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ecosystem::tests::edited;

    #[test]
    fn a_rust_test_is_lost_however_it_is_switched_off() {
        let text =
            "pub fn a() {}\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn works() { a() }\n}\n";
        let loses = |edit| RustFile::parse(text).loses_tests(&RustFile::parse(&edited(text, edit)));
        for edit in [
            "#[test] => #[test]\n#[ignore]",
            "{ a() } => {}",
            "#[test] => #[test]\n#[cfg_attr(unix, ignore)]",
            "#[test] => #[cfg(windows)]\n#[test]",
            "#[test] => #[test] #[should_panic]",
            "#[test] => /*\n#[test]\n*/",
            "cfg(test) => cfg(all(test, feature = \"x\"))",
            "pub fn => #![cfg(not(test))]\npub fn",
        ] {
            assert!(loses(edit), "{edit}");
        }
        for edit in [
            "{ a() } => {\n        a()\n    }",
            "pub fn a => #[inline]\npub fn b",
            "#[test] => #[test]\nfn more() {}\n#[allow(unused)]\n#[test]",
        ] {
            assert!(!loses(edit), "{edit}");
        }
    }
}
