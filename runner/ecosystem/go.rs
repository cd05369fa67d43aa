//! Go, with its modules.

use super::support::{
    Build, Builds, Changed, Condition, Dependencies, Ecosystem, Edit, Folder, Host, Install,
    Notice, Outputs, Probe, Protection, Registries, Rule, Script, Selection, code, folder, rule,
    settings,
};
use crate::model::{Change, Result};

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "go",
    manifests: &["go.mod"],
    tools: &["go"],
    commands: &[Rule {
        filling: vendor_flag,
        ..rule("go.mod", Condition::Exists, "go test{} ./...")
    }],
    stops_at_inner_projects: true,
    test_files: &["*_test.go"],
    // Only a verbose test program names its tests, which is how they are counted.
    offline: &[("GOPROXY", "off"), ("GOFLAGS", "-test.v")],
    host: Host {
        caches: &[
            folder("GOPATH", "go", "pkg/mod"),
            folder("GOMODCACHE", "go/pkg/mod", ""),
        ],
        installation_markers: &["go.env"],
        location_variables: &["GOPATH", "GOROOT", "GOMODCACHE"],
        ..Host::NONE
    },
    dependencies: Dependencies {
        project_files: &["go.mod", "go.work"],
        is_workspace: |folder| folder.has("go.work"),
        probes,
        install,
        missing_signs: &["module lookup disabled"],
        ..Dependencies::NONE
    },
    registries: Registries {
        variables: &[
            "goproxy",
            "gosumdb",
            "goprivate",
            "gonoproxy",
            "gonosumdb",
            "goinsecure",
        ],
        settings: &[settings(folder("XDG_CONFIG_HOME", ".config", "go/env"))],
        survey: r#"go env GOPROXY && go env GOSUMDB | sed -n 's|^\([^+ ]*\.[^+ ]*\)|https://\1 |p'"#,
        ..Registries::NONE
    },
    builds: Some(Builds {
        build: |_, started, _| Build::of_each(started, "/.proctor/go-build", without_running),
        notices,
        variable: Some(("GOCACHE", ".proctor/go-build")),
        kind: Outputs::TouchedCache,
        is_resumable: true,
    }),
    protection: Protection {
        readers: &[("go.mod", module), ("go.work", workspace)],
        package_files: "go.mod",
        alters_runner,
        ..Protection::NONE
    },
    ..Ecosystem::NONE
};

/// With `-exec`, Go builds each test program, and neither runs it nor caches a result.
fn without_running(words: &[String]) -> Option<Vec<String>> {
    let (start, rest) = words.split_at_checked(2)?;
    let has_own_runner = rest
        .iter()
        .any(|word| word.trim_start_matches('-').starts_with("exec"));
    match [start[0].as_str(), start[1].as_str()] {
        ["go", "test"] if !has_own_runner => {
            Some([start, &["-exec=true".to_owned()], rest].concat())
        }
        ["go", "build" | "vet"] => Some(words.to_vec()),
        _ => None,
    }
}

/// The cache goes by content, but misses what C or assembly includes from outside a package's folder, by any name.
fn notices(changed: &Changed) -> Notice {
    let harmless = "*.go go.* testdata/ .gitignore *.md *.txt *.json *.y*ml *.toml *.html *.tmpl *.sql *.proto *.sh Makefile";
    if changed.is_any_of(&Vec::from_iter(harmless.split(' '))) {
        Notice::ByDate
    } else {
        Notice::Never
    }
}

/// Go looks in `vendor` by itself only for a module that asks for 1.14 or later.
fn vendor_flag(folder: &dyn Folder) -> String {
    let version = directive(&folder.hint("go.mod"), "go ")
        .pop()
        .unwrap_or_default();
    let minor = version.split('.').nth(1).map_or(Ok(0), str::parse::<u32>);
    let is_needed = minor.is_ok_and(|minor| minor < 14) && folder.has("vendor/modules.txt");
    if is_needed { " -mod=vendor" } else { "" }.to_owned()
}

/// `go test` fetches only the modules that this platform's packages import, and only the source says which those are.
fn probes(_: &dyn Folder, _: &[String]) -> Vec<Probe> {
    let imported = Probe {
        script: "said=$(go list -deps -test ./... 2>&1) || case $said in *GOPROXY=off* | *'not available'*) exit 1 ;; *) exit 127 ;; esac".to_owned(),
        also_sees: &["*.go"],
    };
    vec![Probe::new("go mod download"), imported]
}

fn install(folder: &dyn Folder) -> Result<Option<Install>> {
    let has_modules =
        folder.has("go.work") || !directive(&folder.hint("go.mod"), "require").is_empty();
    Ok(
        (has_modules && !folder.has("vendor/modules.txt")).then(|| Install {
            fetch: Script::new(
                "go mod download -modcacherw",
                "go.mod go.sum go.work go.work.sum",
                "",
                "/.proctor/go",
            ),
            folders: &[("GOMODCACHE", "", ".proctor/go")],
            by_hand: "go mod download".to_owned(),
            ..Install::default()
        }),
    )
}

fn alters_runner(edit: &Edit) -> Result<bool> {
    if edit.change == Change::Modified
        && edit.name.ends_with(".go")
        && !edit.name.ends_with("_test.go")
    {
        let [old, new] = edit.texts()?;
        return Ok(build_tags(&old) != build_tags(&new));
    }
    // It decides which of its folder's tests run.
    Ok(edit.new_test("*_test.go")?.contains("func TestMain(")
        && !edit.trees.is_in_new_package(edit.path)?)
}

fn build_tags(text: &str) -> Vec<&str> {
    let header = text
        .lines()
        .map(str::trim)
        .take_while(|line| !line.starts_with("package "));
    header
        .filter(|line| line.starts_with("//go:build"))
        .collect()
}

/// The arguments of a directive, in either of its forms.
fn directive(text: &str, name: &str) -> Vec<String> {
    let mut found = Vec::new();
    let mut is_in_block = false;
    for line in code(text, "//").map(|line| line.split("//").next().unwrap_or_default().trim()) {
        match line
            .strip_prefix(name)
            .map(str::trim)
            .filter(|_| !is_in_block)
        {
            Some("(") => is_in_block = true,
            Some(argument) => found.push(argument.to_owned()),
            None if line == ")" => is_in_block = false,
            None => found.extend(is_in_block.then(|| line.to_owned())),
        }
    }
    found
}

fn module(text: &str) -> Option<Selection> {
    let mut selection = Selection::default();
    selection.excluded.extend(directive(text, "ignore"));
    // `./...` does not enter a folder that has a module of its own.
    selection
        .excluded
        .extend((!text.is_empty()).then(|| "the folder".to_owned()));
    Some(selection)
}

fn workspace(text: &str) -> Option<Selection> {
    Some(Selection {
        included: directive(text, "use").into_iter().collect(),
        ..Selection::default()
    })
}
