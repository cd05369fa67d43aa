//! npm, pnpm and Yarn, and what a package's install script can do.

use serde_json::{Value, json};

use super::{follow_remedy, names_the_failure, sets_up_once, uses_the_hosts};
use crate::support::{Mood, Registry, SECRET, World};

tests![
    npm_installs_a_workspace,
    pnpm_installs_a_workspace,
    yarn_installs_a_workspace,
    an_install_script_reaches_no_listener_outside_the_list,
    a_registry_in_trouble_blocks_with_the_cause_and_leaves_no_layer,
    a_registry_that_only_the_tree_names_is_refused,
    a_login_needs_the_policys_leave_and_stays_out_of_checks_and_layers,
    a_dependency_that_the_change_adds_is_installed,
    a_policy_can_hold_built_in_steps_for_approval,
    an_installed_version_or_copy_that_is_stale_is_not_used,
];

const TEST: &str =
    "require('node:test')('answers', () => require('assert').equal(require('answer'), 42));";

fn publish(world: &World, registry: &Registry, name: &str, install_script: Option<&str>) {
    let scripts = install_script.map_or(json!({}), |_| json!({ "install": "node install.js" }));
    let mut manifest = json!({ "name": name, "version": "1.0.0", "scripts": scripts });
    world.write("../package/package.json", manifest.to_string());
    world.write("../package/index.js", "module.exports = 42;");
    world.write("../package/install.js", install_script.unwrap_or_default());
    let archive = world.path(&format!("registry/{name}.tgz"));
    let sum = world.sh(&format!(
        "tar -C .. -czf {archive} package && sha1sum {archive} | cut -c-40"
    ));
    manifest["dist"] = json!({ "tarball": format!("{}/{name}.tgz", registry.url), "shasum": sum });
    let listing = json!({
        "name": name,
        "dist-tags": { "latest": "1.0.0" },
        "versions": { "1.0.0": manifest },
        "time": { "1.0.0": "2020-01-01T00:00:00Z" },
    });
    world.write(world.path(&format!("registry/{name}")), listing.to_string());
}

fn machine_with_registry(world: &World) -> Registry {
    let registry = Registry::start(world);
    publish(world, &registry, "answer", None);
    let url = &registry.url;
    world.write(
        world.path("home/.npmrc"),
        format!("registry={url}/\nfetch-retries=0\naudit=false\nupdate-notifier=false\n"),
    );
    world.write(world.path("home/.yarnrc.yml"), format!("npmRegistryServer: '{url}'\nunsafeHttpWhitelist: ['127.0.0.1']\nenableTelemetry: false\n"));
    world.write(".gitignore", "node_modules\n.pnp.*\n.yarn\n");
    registry
}

fn write_project(world: &World, dependencies: Value) {
    let mut manifest = json!({ "scripts": { "test": "node --test" } });
    manifest
        .as_object_mut()
        .unwrap()
        .extend(dependencies.as_object().unwrap().clone());
    world.write("package.json", manifest.to_string());
    world.write("answer.test.js", TEST);
}

fn needing_answer(world: &World) -> Registry {
    write_project(world, json!({ "dependencies": { "answer": "1" } }));
    machine_with_registry(world)
}

/// The root's own `prepare` script needs its source, and a member needs its sibling.
fn installs_a_workspace(world: &World, manager: &str, sibling: &str, lock: &str) -> Registry {
    let registry = machine_with_registry(world);
    let root = json!({ "private": true, "workspaces": ["packages/*"], "scripts": { "prepare": "node build.js" } });
    world.write("package.json", root.to_string());
    world.write("build.js", "");
    let library =
        json!({ "name": "library", "version": "1.0.0", "dependencies": { "answer": "1" } });
    world.write("packages/library/package.json", library.to_string());
    world.write(
        "packages/library/index.js",
        "module.exports = require('answer');",
    );
    let shop = json!({ "name": "shop", "scripts": { "test": "node --test" }, "dependencies": { "library": sibling } });
    world.write("packages/shop/package.json", shop.to_string());
    world.write(
        "packages/shop/shop.test.js",
        TEST.replace("'answer'", "'library'"),
    );
    world.sh(lock);
    world.commit();
    world.sh("git clean -qdfx && rm -rf ~/.npm ~/.cache ~/.local ~/.yarn");

    sets_up_once(world, &registry, 1)
        .has("/checks/0/command", format!("{manager} test"))
        .has("/checks/0/cwd", "packages/shop");
    world.write("packages/library/index.js", "module.exports = 41;");
    names_the_failure(world, "answers");
    assert_eq!(registry.requests(), [""; 0]);
    world.sh("git checkout -q . && echo > later");
    registry
}

fn npm_installs_a_workspace(world: &World) {
    let registry = installs_a_workspace(world, "npm", "1", "npm install");
    world.sh("npm ci");
    uses_the_hosts(world, &registry);
}

fn pnpm_installs_a_workspace(world: &World) {
    world.write("pnpm-workspace.yaml", "packages: ['packages/*']\n");
    let registry = installs_a_workspace(world, "pnpm", "workspace:*", "pnpm install");
    world.sh("pnpm install");
    uses_the_hosts(world, &registry);
}

fn yarn_installs_a_workspace(world: &World) {
    let registry = installs_a_workspace(world, "yarn", "workspace:*", "yarn install");
    world.sh("echo 'nodeLinker: node-modules' > .yarnrc.yml && yarn install");
    uses_the_hosts(world, &registry);
}

fn an_install_script_reaches_no_listener_outside_the_list(world: &World) {
    let registry = needing_answer(world);
    let outsider = Registry::start(world);
    let port = outsider.address.port();
    let ours = &registry.url;
    let script = format!(
        r#"const tries = ["{ours}/answer", "http://127.0.0.1:{port}/", "http://localhost:{port}/", "http://[::ffff:7f00:1]:{port}/",
            "{ours}/to/http://127.0.0.1:{port}/"];
        const get = (...words) => require("child_process").spawnSync("curl", ["-fsL", ...words]).status === 0;
        const results = tries.map(url => [get(url), get("--proxytunnel", url), get("--noproxy", "*", url)]);
        require("fs").writeFileSync("tried", results.map(ways => ways.map(Number).join("")).join(" "));"#
    );
    publish(world, &registry, "answer", Some(&script));
    let ran = world
        .run(&["node --test >/dev/null && cat node_modules/answer/tried"])
        .passes();
    assert_eq!(ran.tail(), "111 000 000 000 000");
    assert_eq!(outsider.requests(), [""; 0]);
}

fn a_registry_in_trouble_blocks_with_the_cause_and_leaves_no_layer(world: &World) {
    let registry = needing_answer(world);
    let host = registry.address;
    let blocked = |arguments: &[&str], cause: &str| {
        let ran = world
            .run(arguments)
            .blocked("setup_failed")
            .has("/reused", false)
            .has("/attempt", 0);
        let message = ran.text("/blocker/message");
        assert!(
            message.contains(&format!("The registry {host} {cause}")),
            "{ran}"
        );
        assert_eq!(
            world.sh("grep -rl '\"digest\"' $PROCTOR_HOME/caches || true"),
            ""
        );
        ran
    };
    registry.set(Mood::Answers(429));
    blocked(&[], "answered 429");
    registry.set(Mood::Silent);
    blocked(
        &["--policy", &world.policy("setup.timeout = '12s'")],
        "gave no answer",
    );
    drop(registry);
    let down = blocked(&[], "could not be reached");
    // npm passes over an optional package, and ends with 0.
    write_project(
        world,
        json!({ "optionalDependencies": { "answer": "1" }, "workspaces": [] }),
    );
    blocked(&[], "could not be reached");

    write_project(world, json!({ "dependencies": { "answer": "1" } }));
    let registry = Registry::at(&host.to_string(), world.root.join("registry"));
    follow_remedy(world, &down);
    uses_the_hosts(world, &registry);
}

fn a_registry_that_only_the_tree_names_is_refused(world: &World) {
    let _registry = needing_answer(world);
    let outsider = Registry::start(world);
    let setting = format!("registry={}", outsider.url);
    for (file, text) in [
        (".npmrc", setting.clone()),
        (
            "proctor.toml",
            format!("environment.env = ['npm_config_{setting}']"),
        ),
    ] {
        world.write(file, text);
        world
            .run(&[])
            .blocked("setup_failed")
            .says(&format!("refused {}", outsider.address));
        world.sh(&format!("rm {file}"));
    }
    assert_eq!(outsider.requests(), [""; 0]);
}

fn a_login_needs_the_policys_leave_and_stays_out_of_checks_and_layers(world: &World) {
    let registry = needing_answer(world);
    registry.set(Mood::Private(format!("Bearer {SECRET}")));
    world.sh(&format!(
        "echo //{}/:_authToken={SECRET} >> ~/.npmrc",
        registry.address
    ));
    world
        .run(&[])
        .blocked("setup_failed")
        .says("answered 401")
        .says("the login in ~/.npmrc");

    let granting = world.policy("setup.credentials = ['~/.npmrc']");
    let copy = "const fs = require('fs'); fs.copyFileSync(process.env.HOME + '/.npmrc', 'copy'); console.log(fs.readFileSync('copy', 'utf8'))";
    publish(world, &registry, "answer", Some(copy));
    world
        .run(&["--policy", &granting])
        .blocked("protected_credential")
        .says("answer/copy")
        .never_says(SECRET);
    publish(world, &registry, "answer", None);
    world
        .run(&[
            "node --test && env && test ! -e ~/.npmrc",
            "--policy",
            &granting,
        ])
        .passes()
        .never_says(SECRET);
    assert_eq!(world.stored_files_with(SECRET), "");
}

fn a_dependency_that_the_change_adds_is_installed(world: &World) {
    let registry = needing_answer(world);
    world.sh("npm install --no-package-lock");
    uses_the_hosts(world, &registry);
    publish(world, &registry, "more", None);
    write_project(
        world,
        json!({ "dependencies": { "answer": "1", "more": "1" } }),
    );
    world.write("more.test.js", TEST.replace("'answer'", "'more'"));
    sets_up_once(world, &registry, 2).has("/environment/layers", json!([]));
}

fn a_policy_can_hold_built_in_steps_for_approval(world: &World) {
    let registry = needing_answer(world);
    let policy = world.policy("setup.approve_built_in = true");
    let held = world
        .run(&["--policy", &policy])
        .blocked("approval_required")
        .says("The node setup step");
    assert_eq!(registry.requests(), [""; 0]);
    world.proctor(&["request", "approve", &held.id()]).exits(0);
    world.proctor(&["request", "run", &held.id()]).passes();
}

fn an_installed_version_or_copy_that_is_stale_is_not_used(world: &World) {
    let registry = needing_answer(world);
    world.sh("npm install --no-package-lock");
    for range in ["^1.0.0", "~1.0", "1.0.0", ">=0.1 <3"] {
        write_project(world, json!({ "dependencies": { "answer": range } }));
        uses_the_hosts(world, &registry);
    }
    for range in ["^1.1.0", "2", "^0.9.0"] {
        write_project(world, json!({ "dependencies": { "answer": range } }));
        world.run(&[]).blocked("setup_failed");
    }

    write_project(world, json!({ "dependencies": { "answer": "file:./lib" } }));
    world.write(
        "lib/package.json",
        r#"{ "name": "answer", "version": "1.0.0" }"#,
    );
    world.write("lib/index.js", "module.exports = 42;");
    world.sh("rm -r node_modules && pnpm install");
    world.run(&[]).passes();
    world.sh("rm lib/index.js && echo 'module.exports = 41;' > lib/index.js");
    names_the_failure(world, "answers");
}
