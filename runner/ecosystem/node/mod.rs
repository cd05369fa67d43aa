//! JavaScript and TypeScript, with npm, pnpm, Yarn, Deno and Bun.

mod typescript;

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::support::{
    Condition, Dependencies, Ecosystem, Edit, Folder, Host, Install, Installed, Manifest, Probe,
    Protection, Registries, Rule, Script, Selection, folder, pattern, rule, settings,
};
use crate::model::{Change, Error, InputCode, PathPatterns, Result};

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "node",
    manifests: &["package.json"],
    tools: &[
        "npm", "npx", "pnpm", "yarn", "node", "jest", "vitest", "mocha",
    ],
    wrappers: &[
        "npx",
        "cross-env",
        "nyc",
        "c8",
        "npm exec",
        "pnpm exec",
        "yarn exec",
    ],
    commands: &[
        rule(
            "pnpm-lock.yaml",
            Condition::Holds(has_test_script),
            "pnpm test",
        ),
        rule("yarn.lock", Condition::Holds(has_test_script), "yarn test"),
        Rule {
            filling: |folder| manager(folder).to_owned(),
            ..rule("package.json", Condition::Holds(has_test_script), "{} test")
        },
    ],
    offline: &[
        ("npm_config_offline", "true"),
        ("npm_config_update_notifier", "false"),
        ("COREPACK_ENABLE_NETWORK", "0"),
        // pnpm would fetch the version of itself that the project names, and install again.
        ("npm_config_manage_package_manager_versions", "false"),
        ("pnpm_config_pm_on_fail", "ignore"),
        ("pnpm_config_verify_deps_before_run", "false"),
    ],
    host: Host {
        caches: &[
            folder("", ".npm", "_cacache"),
            folder("COREPACK_HOME", ".cache/node/corepack", ""),
            folder("PNPM_HOME", ".local/share/pnpm", "store"),
            folder("", ".yarn/berry", "cache"),
        ],
        toolchains: &[folder("PNPM_HOME", ".local/share/pnpm", ".tools")],
        location_variables: &["PNPM_HOME", "COREPACK_HOME"],
        search_path_variables: &["NODE_PATH"],
        ..Host::NONE
    },
    dependencies: Dependencies {
        installed: Some(Installed::Packages {
            folder: "node_modules",
            tool_caches: &[".cache", ".vite", ".vite-temp"],
        }),
        project_files: &["package.json"],
        lock_files: &["package-lock.json", "pnpm-lock.yaml", "yarn.lock"],
        is_workspace,
        probes: |_, _| vec![Probe::new(PROBE)],
        install,
        missing_signs: &["cannot find module", "cannot find package"],
        ..Dependencies::NONE
    },
    registries: Registries {
        variables: &[
            "npm_config_registry",
            "npm_config_@*:registry",
            "pnpm_config_registry",
            "yarn_registry",
            "yarn_npm_registry_server",
            "yarn_unsafe_http_whitelist",
            "corepack_npm_registry",
        ],
        settings: &[
            settings(folder("NPM_CONFIG_USERCONFIG", ".npmrc", "")),
            settings(folder("", ".yarnrc", "")),
            settings(folder("", ".yarnrc.yml", "")),
        ],
        survey: SURVEY,
        authority_variables: &["NODE_EXTRA_CA_CERTS"],
    },
    builds: Some(typescript::BUILDS),
    protection: Protection {
        tests: "*-test.js *-test.[cm]js *-test.ts test-*.js test-*.[cm]js test-*.ts __tests__/ __snapshots__/ __mocks__/",
        hooks: "jest.config.* jest.setup.* vitest.config.* vitest.workspace.* vitest.projects.* vite.config.* \
            .mocharc* mocha.opts .nycrc* ava.config.* karma.conf.* playwright.config.* cypress.config.* \
            jasmine.json .taprc",
        scripts: ".npmrc .yarnrc* .pnpmfile.cjs turbo.json nx.json",
        package_settings: "jest.config.* vitest.config.* vite.config.* .mocharc*",
        readers: &[
            ("package.json", package_json),
            ("pnpm-workspace.yaml", pnpm_workspace),
            ("lerna.json", |text| {
                Some(
                    Manifest::json(text)?
                        .fixed(&["/command/run"])
                        .members("/packages")
                        .selection,
                )
            }),
            ("deno.json", deno),
            ("bunfig.toml", |text| {
                Some(Manifest::toml(text)?.fixed(&["/test"]).selection)
            }),
        ],
        package_files: "package.json",
        replaces_runner,
        alters_runner: focuses,
        ..Protection::NONE
    },
    ..Ecosystem::NONE
};

/// What `npm init` writes.
const PLACEHOLDER_SCRIPT: &str = "no test specified";
const TEST_SETTINGS: [&str; 10] = [
    "/jest", "/mocha", "/vitest", "/ava", "/nyc", "/c8", "/tap", "/wireit", "/nx", "/config",
];
const FOCUS_MARKS: [&str; 7] = [
    "it.only",
    "test.only",
    "describe.only",
    "context.only",
    "suite.only",
    "fit(",
    "fdescribe(",
];

const SURVEY: &str = r#"npm config get registry || pnpm config get registry
! command -v yarn >/dev/null || yarn config get npmRegistryServer | grep http || yarn config get registry"#;
/// Yarn has installed only if it has left its own record. A copy of one of the tree's folders may be stale.
const PROBE: &str = r#"command -v node || exit 127
if grep -qs '^__metadata:' yarn.lock; then [ -e node_modules/.yarn-state.yml ] || exit 1; fi
node -e 'const own = require("./package.json"), fs = require("fs"), has = fs.existsSync
const read = file => has(file) ? fs.readFileSync(file, "utf8").trim() : ""
const versionIn = folder => JSON.parse(read(folder + "/package.json") || "{}").version
const lock = read("pnpm-lock.yaml") || read("yarn.lock")
function fits(version, range) {
    const [, sign, ...least] = /^([~^]?)(\d+)(?:\.(\d+))?(?:\.(\d+))?$/.exec(range) || []
    if (sign === undefined || !version) return true
    const wanted = least.filter(Boolean).map(Number), found = version.split(".").map(part => parseInt(part))
    const fixed = sign == "^" ? wanted.findIndex(Boolean) + 1 || 3 : sign == "~" ? 2 : 3
    const at = wanted.findIndex((number, at) => number != found[at])
    return (at < 0 || at >= fixed && found[at] > wanted[at]) && (!lock || lock.includes(version))
}
const isOverridden = own.overrides || own.resolutions || own.pnpm
function isThere([name, range]) {
    const folder = require.resolve.paths("_").map(above => above + "/" + name).find(has)
    if (!folder) return (own.optionalDependencies || {})[name]
    const isCopy = /^file:(?!.*gz$)/.test(range) && fs.realpathSync(folder).includes("/node_modules/")
    return !isCopy && (isOverridden || fits(versionIn(folder), range))
}
const locked = Object.entries(JSON.parse(read("package-lock.json") || "{}").packages || {})
const isAsLocked = ([folder, { version }]) => !folder.includes("node_modules/") || !version || [undefined, version].includes(versionIn(folder))
const isWorkspace = own.workspaces || has("pnpm-workspace.yaml")
const needed = Object.entries({ ...own.dependencies, ...own.devDependencies })
process.exit(needed.every(isThere) && locked.every(isAsLocked) && (!isWorkspace || has("node_modules")) ? 0 : 1)'"#;
/// The project's own install scripts would want its source, which a cached step must not see.
const WITHOUT_OWN_SCRIPTS: &str = r#"set -e
find . -name node_modules -prune -o -type f -name package.json -exec node -e 'const fs = require("fs")
for (const file of process.argv.slice(1)) try {
    const own = JSON.parse(fs.readFileSync(file, "utf8").trim()), patches = /patch-package/.test(own.scripts.postinstall)
    for (const name of ["install", "prepare", "publish"]) for (const when of ["pre", "", "post"]) delete own.scripts[when + name]
    if (patches) own.scripts.postinstall = "patch-package"
    fs.writeFileSync(file, JSON.stringify(own, null, 2) + "\n")
} catch { }' {} +"#;
const INPUTS: &str = "package.json package-lock.json npm-shrinkwrap.json pnpm-*.yaml .pnpmfile.cjs yarn.lock .npmrc \
    .yarnrc* .yarn/ patches/ *.tgz";
const OUTPUTS: &str = "node_modules .pnp.* .yarn /.proctor/corepack /.proctor/yarn";

static FOLDER_DEPENDENCY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#""file:([^"]+)"|\{directory: ([^,}]+)"#));

fn manager(folder: &dyn Folder) -> &'static str {
    let named = package_in(folder).unwrap_or_default()["packageManager"].to_string();
    let uses = |name, file| {
        !folder.has("package-lock.json")
            && (named.contains(&format!("{name}@")) || folder.has_at_or_above(file))
    };
    if uses("pnpm", "pnpm-lock.yaml") || folder.has("pnpm-workspace.yaml") {
        "pnpm"
    } else if uses("yarn", "yarn.lock") {
        "yarn"
    } else {
        "npm"
    }
}

fn is_workspace(folder: &dyn Folder) -> bool {
    folder.has("pnpm-workspace.yaml")
        || package_in(folder).is_ok_and(|package| !package["workspaces"].is_null())
}

fn install(folder: &dyn Folder) -> Result<Option<Install>> {
    let package = package_in(folder)?;
    let declares = |key: &str| package[key].as_object().is_some_and(|all| !all.is_empty());
    let is_new_yarn = folder.hint("yarn.lock").contains("__metadata:");
    let is_declared =
        declares("dependencies") || declares("devDependencies") || is_workspace(folder);
    // A project that has committed Plug'n'Play's file needs no install.
    if !is_declared && !is_new_yarn || folder.has(".pnp.cjs") {
        return Ok(None);
    }
    let (by_hand, flags) = if folder.has("pnpm-lock.yaml") {
        ("pnpm install", "--frozen-lockfile")
    } else if is_new_yarn {
        ("yarn install", "--immutable")
    } else if folder.has("yarn.lock") {
        ("yarn install", "--frozen-lockfile")
    } else if folder.has("package-lock.json") || folder.has("npm-shrinkwrap.json") {
        ("npm ci", "--prefer-offline --no-audit --no-fund")
    } else {
        match manager(folder) {
            "pnpm" => ("pnpm install", "--no-frozen-lockfile"),
            "yarn" => ("yarn install", ""),
            _ => ("npm install", "--no-audit --no-fund"),
        }
    };
    let quiet = "npm_config_update_notifier=false YARN_ENABLE_TELEMETRY=0";
    let script = format!("{WITHOUT_OWN_SCRIPTS}\n{quiet} {by_hand} {flags}");
    let mut fetch = Script::new(script, INPUTS, "", OUTPUTS);
    // npm links a folder that is a dependency, and the others copy it.
    if !by_hand.starts_with("npm") {
        let texts = folder.hint("package.json") + &folder.hint("pnpm-lock.yaml");
        let copied = FOLDER_DEPENDENCY.captures_iter(&texts);
        let copied = copied.map(|found| folder.path(found.extract::<1>().1[0]));
        fetch
            .inputs
            .extend(copied.map(|path| PathPatterns::exactly(&path)));
    }
    Ok(Some(Install {
        fetch,
        folders: if by_hand.starts_with("npm") {
            &[]
        } else {
            &[
                ("COREPACK_HOME", "", ".proctor/corepack"),
                ("YARN_GLOBAL_FOLDER", "", ".proctor/yarn"),
            ]
        },
        by_hand: by_hand.to_owned(),
        ..Install::default()
    }))
}

/// Null if there is none.
fn package_in(folder: &dyn Folder) -> Result<Value> {
    let Some(text) = folder.text("package.json")? else {
        return Ok(Value::Null);
    };
    serde_json::from_str(&text).map_err(|cause| {
        let message = format!("{} is not JSON: {cause}.", folder.path("package.json"));
        Error::invalid(
            InputCode::Manifest,
            message,
            "Correct it, or name the command to run.",
        )
    })
}

fn has_test_script(folder: &dyn Folder, _: &str) -> Result<bool> {
    Ok(package_in(folder)?["scripts"]["test"]
        .as_str()
        .is_some_and(|script| !script.contains(PLACEHOLDER_SCRIPT)))
}

/// Whether a new test asks to be the only one that runs.
fn focuses(edit: &Edit) -> Result<bool> {
    let text = edit.new_test("*.js *.mjs *.cjs *.jsx *.ts *.mts *.cts *.tsx")?;
    Ok(text.lines().any(|line| {
        FOCUS_MARKS
            .iter()
            .any(|start| line.trim_start().starts_with(start))
    }))
}

fn package_json(text: &str) -> Option<Selection> {
    let manifest = Manifest::json(text)?
        .fixed(&TEST_SETTINGS)
        .scripts("/scripts");
    let Manifest {
        whole,
        mut selection,
    } = manifest
        .members("/workspaces")
        .members("/workspaces/packages");
    selection.excluded.extend(from_elsewhere(&whole));
    Some(selection)
}

fn replaces_runner(edit: &Edit) -> Result<bool> {
    if edit.name != "package.json" || edit.change != Change::Modified {
        return Ok(edit.is_package_archive(".tgz"));
    }
    let sources = |text: String| {
        from_elsewhere(
            &serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default(),
        )
    };
    let [old, new] = edit.texts()?.map(sources);
    Ok(new.iter().any(|source| !old.contains(source)))
}

/// A package that is not the registry's own may take a runner's place.
fn from_elsewhere(package: &Value) -> Vec<String> {
    let tables = [
        "dependencies",
        "devDependencies",
        "optionalDependencies",
        "overrides",
        "resolutions",
    ];
    let tables = tables.iter().filter_map(|table| package[table].as_object());
    let is_elsewhere = |source: &&str| {
        source.contains([':', '/'])
            && !source.starts_with("workspace:")
            && !source.starts_with("catalog:")
    };
    let named = |(name, source): (&String, &Value)| {
        Some(format!(
            "{name} from {}",
            source.as_str().filter(is_elsewhere)?
        ))
    };
    tables.flatten().filter_map(named).collect()
}

fn deno(text: &str) -> Option<Selection> {
    let manifest = Manifest::json(text)?.fixed(&["/test"]).scripts("/tasks");
    Some(
        manifest
            .members("/workspace")
            .exclusions("/exclude")
            .selection,
    )
}

fn pnpm_workspace(text: &str) -> Option<Selection> {
    let mut selection = Selection::default();
    let mut key = "";
    for line in text
        .lines()
        .map(|line| line.split(" #").next().unwrap_or_default())
        .filter(|line| !line.starts_with('#'))
    {
        let values = match line
            .split_once(':')
            .filter(|_| !line.starts_with([' ', '-']))
        {
            Some((name, values)) => {
                key = name.trim_matches(['\'', '"']);
                values
            }
            None => line.trim_start().trim_start_matches("- "),
        };
        let values = values
            .split(',')
            .map(|value| value.trim_matches([' ', '[', ']', '\'', '"', '\r']));
        for value in values.filter(|value| !value.is_empty()) {
            match key {
                "packages" => selection.add_pattern(key, value),
                "scriptShell" | "nodeOptions" | "bail" | "filter" => {
                    selection.fixed.push(format!("{key} {value}"))
                }
                _ => {}
            }
        }
    }
    Some(selection)
}
