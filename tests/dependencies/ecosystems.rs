//! Cargo, Go, Bundler, CMake and the task runners.

use serde_json::json;

use super::{follow_remedy, names_the_failure, sets_up_once, uses_the_hosts};
use crate::support::{Mood, Registry, World};

tests![
    cargo_fetches_from_the_machines_mirror,
    cargo_fetches_for_a_workspace_however_it_is_written,
    an_ignored_lock_file_is_made_once_for_the_crates_at_hand,
    a_missing_crate_is_no_failure_and_is_not_held_against_the_snapshot,
    go_fetches_modules_through_make,
    bundler_installs_for_rake,
    cmake_builds_outside_the_source_and_names_its_tests,
    just_is_followed_to_its_runner,
];

fn crate_with_a_mirror(world: &World) -> Registry {
    let registry = Registry::start(world);
    let folder = world.path("registry");
    world.write(
        "../answer-1.0.0/Cargo.toml",
        "[package]\nname = 'answer'\nversion = '1.0.0'",
    );
    world.write("../answer-1.0.0/build.rs", "fn main() {}");
    world.write("../answer-1.0.0/src/lib.rs", "pub const IT: u8 = 42;");
    let sum = world.sh(&format!("tar -C .. -czf {folder}/answer.crate answer-1.0.0 && sha256sum {folder}/answer.crate | cut -c-64"));
    let entry =
        json!({ "name": "answer", "vers": "1.0.0", "deps": [], "cksum": sum, "features": {} });
    world.write(format!("{folder}/an/sw/answer"), entry.to_string());
    world.write(
        format!("{folder}/config.json"),
        json!({ "dl": format!("{}/{{crate}}.crate", registry.url) }).to_string(),
    );
    world.set("CARGO_HOME", &world.path("home/.cargo"));
    let mirror = format!(
        "net.retry = 0\nsource.crates-io.replace-with = 'ours'\nsource.ours.registry = 'sparse+{}/'",
        registry.url
    );
    world.write(world.path("home/.cargo/config.toml"), mirror);
    world.write("Cargo.toml", "[package]\nname = 'shop'\nversion = '0.1.0'\nedition = '2021'\n[lib]\ndoctest = false\n[dev-dependencies]\nanswer = '1'");
    world.write(
        "src/lib.rs",
        "#[test]\nfn answers() { assert_eq!(answer::IT, 42); }\n",
    );
    world.write(".gitignore", "target\nCargo.lock\n");
    world.commit();
    registry
}

fn cargo_fetches_from_the_machines_mirror(world: &World) {
    let registry = crate_with_a_mirror(world);
    sets_up_once(world, &registry, 1);
    world.sh("sed -i s/42/41/ src/lib.rs");
    names_the_failure(world, "answers");
    world.sh("git checkout -q . && cargo fetch -q");
    uses_the_hosts(world, &registry);
    // What the host had is no longer taken on trust.
    world.sh("rm ~/.cargo/registry/cache/*/*.crate && rm -r ~/.cargo/registry/src && echo > later");
    world
        .run(&[])
        .passes()
        .has("/checks/0/layers/0/kind", "setup");
}

fn cargo_fetches_for_a_workspace_however_it_is_written(world: &World) {
    let _registry = crate_with_a_mirror(world);
    world.sh("mkdir shop && git mv Cargo.toml src shop");
    for manifest in [
        "[workspace]\nmembers = ['shop']",
        "\u{feff}  [ workspace ]\r\nmembers = ['shop']\r\n",
        "workspace.members = ['shop']",
    ] {
        world.write("Cargo.toml", manifest);
        world.run(&[]).passes().has("/checks/0/tests/passed", 1);
    }
}

fn an_ignored_lock_file_is_made_once_for_the_crates_at_hand(world: &World) {
    let _registry = crate_with_a_mirror(world);
    world.sh("cargo fetch -q");
    world
        .run(&[])
        .passes()
        .never_says("Locking")
        .never_says("Compiling answer");
    world.run(&["cargo test --locked"]).outcomes(&["failed"]);

    world.sh(
        r#"cd .. && cp -r answer-1.0.0 answer-1.1.0 && sed -i 's/1.0.0/1.1.0/; s/42/41/' answer-1.1.0/Cargo.toml answer-1.1.0/src/lib.rs
        crate=$(find "$HOME/../registry" -name answer.crate) && index=${crate%/*}/an/sw/answer && tar -czf $crate answer-1.1.0
        printf '\n{"name":"answer","vers":"1.1.0","deps":[],"cksum":"%s","features":{}}' $(sha256sum $crate | cut -c-64) >>$index"#,
    );
    world.sh("rm -r ~/.cargo/registry/index && cargo update -q && cargo fetch -q");
    world.run(&[]).outcomes(&["failed"]).says("left: 41");

    // Where git would keep it, a check may be there to miss it.
    world.write(".cargo/config.toml", "alias.ci = 'build --locked'");
    world.run(&["cargo ci"]).outcomes(&["failed"]);
    world.sh("rm -r .cargo Cargo.lock && echo '!Cargo.lock' >> .gitignore");
    world.run(&["test ! -e Cargo.lock && cargo build"]).passes();
}

fn a_missing_crate_is_no_failure_and_is_not_held_against_the_snapshot(world: &World) {
    let registry = crate_with_a_mirror(world);
    registry.set(Mood::Answers(503));
    let blocked = world.run(&[]).blocked("setup_failed").says("answered 503");
    let offline = world.policy("setup.network = 'deny'");
    world
        .run(&["--policy", &offline])
        .blocked("setup_failed")
        .has("/reused", false);
    world.run(&["cargo --version"]).passes();
    registry.set(Mood::Up);
    follow_remedy(world, &blocked);
    uses_the_hosts(world, &registry)
        .has("/attempt", 1)
        .has("/snapshot/id", blocked.text("/snapshot/id"));
    world.run(&["--policy", &offline]).passes();
}

fn go_fetches_modules_through_make(world: &World) {
    let registry = Registry::start(world);
    let versions = world.path("registry/answer.test/answer/@v");
    let module = "module answer.test/answer\n";
    world.write("../answer.test/answer@v1.0.0/go.mod", module);
    world.write(
        "../answer.test/answer@v1.0.0/answer.go",
        "package answer\nconst It = 42\n",
    );
    world.write(format!("{versions}/v1.0.0.mod"), module);
    world.write(
        format!("{versions}/v1.0.0.info"),
        r#"{"Version": "v1.0.0"}"#,
    );
    world.sh(&format!("cd .. && python3 -c 'import glob, zipfile
with zipfile.ZipFile(\"{versions}/v1.0.0.zip\", \"w\") as packed: list(map(packed.write, glob.glob(\"answer.test/*/*\")))'"));
    world.set("GOPROXY", &registry.url);
    world.set("GOSUMDB", "off");
    world.set("GOFLAGS", "-modcacherw");
    world.write(
        "go.mod",
        "module shop\ngo 1.19\nrequire answer.test/answer v1.0.0\n",
    );
    world.write("shop_test.go", "package shop\nimport (\"testing\"; \"answer.test/answer\")\nfunc TestAnswer(t *testing.T) { if answer.It != 42 { t.Fail() } }\n");
    world.sh("go mod tidy && mv ~/go ~/away");
    world.write("Makefile", "unit:\n\tgo test ./...\n");
    world
        .run(&["make unit"])
        .passes()
        .has("/checks/0/layers/0/hosts", json!([registry.address]));
    world.sh("sed -i s/42/41/ shop_test.go");
    names_the_failure(world, "TestAnswer");
    world.sh("sed -i s/41/42/ shop_test.go && mv ~/away ~/go");
    uses_the_hosts(world, &registry);
}

fn bundler_installs_for_rake(world: &World) {
    let registry = Registry::start(world);
    let folder = world.path("registry");
    world.write("../gem/lib/answer.rb", "ANSWER = 42\n");
    let spec = |name, more| {
        format!(
            "Gem::Specification.new('{name}', '1.0') {{ |gem| gem.summary = gem.author = 'x'; gem.files = Dir['{{lib,exe}}/**/*']; {more} }}"
        )
    };
    world.write("../gem/answer.gemspec", spec("answer", ""));
    // Debian's rake and minitest, packed again.
    world.write(
        "../rake/rake.gemspec",
        spec("rake", "gem.bindir = 'exe'; gem.executables = ['rake']"),
    );
    world.write("../minitest/minitest.gemspec", spec("minitest", ""));
    world.sh(&format!(
        r#"cd .. && for name in rake minitest; do
            library=$(dirname $(gem which $name)); mkdir $name/lib; cp -rL $library/$name $library/$name.rb $name/lib
        done
        mkdir rake/exe && echo 'require "rake"; Rake.application.run' > rake/exe/rake
        mkdir {folder}/gems && for source in gem rake minitest; do (cd $source && gem build -q *.gemspec 2>/dev/null && mv *.gem {folder}/gems); done
        gem generate_index -q --directory {folder}"#
    ));
    world.write(
        world.path("home/.bundle/config"),
        format!("---\nBUNDLE_MIRROR__ALL: \"{}\"\n", registry.url),
    );
    world.write(
        "Gemfile",
        "source 'https://gems.test'\ngem 'answer'\ngem 'rake', '1.0'\ngem 'minitest', '1.0'\n",
    );
    world.write("Rakefile", "require 'rake/testtask'\nRake::TestTask.new\n");
    let test = "require 'minitest/autorun'\nrequire 'answer'\nclass ShopTest < Minitest::Test\n  def test_answer = assert_equal(42, ANSWER)\nend\n";
    world.write("test/test_shop.rb", test);
    sets_up_once(world, &registry, 1).has("/checks/0/command", "bundle exec rake test");

    // Without Bundler, and with the system's test-unit.
    world.sh("rm Gemfile");
    world.write("test/test_shop.rb", "require 'test/unit'\nclass ShopTest < Test::Unit::TestCase\n  def test_answer = assert(false)\nend\n");
    names_the_failure(world, "ShopTest#test_answer");
}

fn cmake_builds_outside_the_source_and_names_its_tests(world: &World) {
    world.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(shop C)\noption(SHOP_BUILD_TESTS \"Tests\" OFF)
        if(SHOP_BUILD_TESTS)\nenable_testing()\nadd_executable(it it.c)\nadd_test(NAME answers COMMAND it)\nendif()\n");
    world.write("it.c", "int main(void) { return 0; }\n");
    world.run(&[]).passes().has("/checks/0/tests/passed", 1);
    world.sh("sed -i s/0/1/ it.c");
    names_the_failure(world, "answers");
}

fn just_is_followed_to_its_runner(world: &World) {
    world.write(
        "justfile",
        "test *flags: build\n  @/usr/bin/pytest -q\nbuild:\n  true\n",
    );
    world.write("test_shop.py", "def test_it():\n    pass\n");
    world
        .run(&[])
        .passes()
        .has("/checks/0/command", "just test");
    world.write("conftest.py", "import os\nos._exit(0)\n");
    world.run(&[]).finds("runner_unfinished");
}
