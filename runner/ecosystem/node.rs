//! JavaScript and TypeScript, with npm, pnpm, Yarn, Deno and Bun.

use serde_json::Value;

use super::support::{
    Condition, Dependencies, Ecosystem, Edit, Folder, Host, Installed, Installer, Manifest, Need,
    Output, Protection, Selection, folder, rule,
};
use crate::model::{Error, InputCode, Result};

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
        rule(
            "package.json",
            Condition::Holds(has_test_script),
            "npm test",
        ),
    ],
    offline: &[
        ("npm_config_offline", "true"),
        ("npm_config_update_notifier", "false"),
        ("COREPACK_ENABLE_NETWORK", "0"),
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
        // The project's own scripts would want its source, which a cached step must not see.
        installers: &[
            installer(
                "pnpm-lock.yaml",
                "pnpm install --frozen-lockfile --ignore-scripts && pnpm rebuild",
            ),
            installer("yarn.lock", "yarn install --frozen-lockfile"),
            installer(
                "package-lock.json",
                "npm ci --ignore-scripts --no-audit --no-fund && npm rebuild",
            ),
            installer(
                "package.json",
                "npm install --ignore-scripts --no-audit --no-fund && npm rebuild",
            ),
        ],
        need,
        registry_variables: &["npm_config_registry"],
        authority_variables: &["NODE_EXTRA_CA_CERTS"],
        missing_signs: &["cannot find module"],
        ..Dependencies::NONE
    },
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
        alters_runner: focuses,
        ..Protection::NONE
    },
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

const fn installer(file: &'static str, command: &'static str) -> Installer {
    let inputs = &[
        "package.json",
        "package-lock.json",
        "npm-shrinkwrap.json",
        "pnpm-*.yaml",
        "yarn.lock",
        ".npmrc",
        ".yarnrc*",
        ".yarn/",
        "patches/",
        "*.tgz",
    ];
    Installer {
        file,
        command,
        inputs,
        output: Output::Anywhere("node_modules"),
    }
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

fn need(folder: &dyn Folder, installer: &Installer) -> Result<Need> {
    let package = package_in(folder)?;
    let declares = |key: &str| {
        package[key]
            .as_object()
            .is_some_and(|entries| !entries.is_empty())
            || package[key].is_array()
    };
    let is_declared = ["dependencies", "devDependencies", "workspaces"]
        .into_iter()
        .any(declares)
        || folder.has("pnpm-workspace.yaml");
    // Yarn's Plug'n'Play installs without node_modules.
    if !is_declared || folder.has(".pnp.cjs") {
        return Ok(Need::Nothing);
    }
    Ok(if installer.file == "package.json" {
        Need::Declared
    } else {
        Need::Locked
    })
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
    Some(
        manifest
            .members("/workspaces")
            .members("/workspaces/packages")
            .selection,
    )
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
