//! Changes that narrow what a runner selects, and their honest neighbours.

use super::CARGO_PACKAGE;
use crate::support::World;

tests![
    narrowing_a_runners_selection_is_protected,
    adding_members_and_dependencies_is_not,
    a_script_is_protected_however_the_command_reaches_it,
    a_target_that_make_finds_up_to_date_runs_no_test,
];

fn project(world: &World) {
    for (path, text) in [
        ("Cargo.toml", "[workspace]\nmembers = ['cart', 'till']\n"),
        ("cart/Cargo.toml", CARGO_PACKAGE),
        ("cart/src/lib.rs", "mod tax;\nmod rates;\n"),
        ("cart/src/tax.rs", "#[test]\nfn rounds() {}\n"),
        ("cart/src/rates.rs", ""),
        ("till/Cargo.toml", CARGO_PACKAGE),
        ("package.json", r#"{"workspaces": ["web"]}"#),
        ("go.mod", "module shop\n"),
        ("web/cart-test.js", ""),
        ("py/__init__.py", ""),
        (
            "py/testcart.py",
            "class Cart(TestCase):\n    def test_sum(self): pass\n",
        ),
        ("py/testing.py", "class Client: pass\n"),
        ("tests/unit/test_a.py", ""),
        ("api/api.go", "package api\n"),
        (
            "pom.xml",
            "<project><version>1.0</version><modules><module>a</module></modules></project>",
        ),
        ("settings.gradle", "include 'a'\n"),
        (
            "A.Tests/A.Tests.csproj",
            "<Project><ItemGroup></ItemGroup></Project>",
        ),
    ] {
        world.write(path, text);
    }
    world.commit();
}

fn narrowing_a_runners_selection_is_protected(world: &World) {
    project(world);
    for (change, path) in [
        ("sed -i \"s/, 'till'//\" Cargo.toml", "Cargo.toml"),
        ("rm till/Cargo.toml", "till/Cargo.toml"),
        ("sed -i /tax/d cart/src/lib.rs", "cart/src/lib.rs"),
        (
            "mkdir .cargo && touch .cargo/config.toml",
            ".cargo/config.toml",
        ),
        ("echo 'module api' > api/go.mod", "api/go.mod"),
        ("sed -i '1i //go:build ignore' api/api.go", "api/api.go"),
        (
            "echo 'func TestMain(m *testing.M) {}' > api/main_test.go",
            "api/main_test.go",
        ),
        (
            "mkdir test && echo 'it.only(\"a\", () => {})' > test/a.js",
            "test/a.js",
        ),
        ("echo 'task :test' > Rakefile", "Rakefile"),
        ("echo 1 > web/cart-test.js", "web/cart-test.js"),
        ("echo > py/testcart.py", "py/testcart.py"),
        ("rm py/__init__.py", "py/__init__.py"),
        (
            "echo 'raise SkipTest' > tests/unit/__init__.py",
            "tests/unit/__init__.py",
        ),
        (
            "sed -i 's/{}/{ return }/' cart/src/tax.rs",
            "cart/src/tax.rs",
        ),
    ] {
        world.sh(&format!(
            "git reset -q --hard && git clean -qfdx && {change}"
        ));
        let ran = world.run(&["cat top.txt", "--base", "HEAD", "--no-setup"]);
        ran.finds("protected_path_changed")
            .has("/base/protected/0/path", path);
    }
}

fn adding_members_and_dependencies_is_not(world: &World) {
    project(world);
    world.write(
        "Cargo.toml",
        "[workspace]\nmembers = ['cart', 'tax', 'till']\n",
    );
    world.write(
        "tax/Cargo.toml",
        format!("{CARGO_PACKAGE}[features]\ndefault = []\n"),
    );
    world.sh("sed -i /rates/d cart/src/lib.rs && sed -i s/0.1.0/0.2.0/ cart/Cargo.toml");
    world.write("package.json", r#"{"workspaces": ["web", "app"]}"#);
    world.write("app/package.json", r#"{"scripts": {"test": "jest"}}"#);
    world.write("app/jest.config.js", "");
    world.write("py/testing.py", "");
    world.write("tools/go.mod", "module tools\n");
    world.write(
        "pom.xml",
        "<project><version>1.1</version><modules><module>a</module><module>b</module></modules></project>",
    );
    world.write("b/pom.xml", "<project><artifactId>b</artifactId></project>");
    world.write("settings.gradle", "include 'a', 'b'\n");
    world.write(
        "A.Tests/A.Tests.csproj",
        "<Project><ItemGroup><PackageReference Include='Moq'/></ItemGroup></Project>",
    );
    world
        .run(&["cat top.txt", "--base", "HEAD", "--no-setup"])
        .passes()
        .does_not_find("protected_path_changed");
}

fn a_script_is_protected_however_the_command_reaches_it(world: &World) {
    world.write("real.sh", "grep top top.txt");
    world.write("Makefile", "test:\n\tsh link.sh\n");
    world.sh("ln -s real.sh link.sh");
    world.commit();
    world.write("real.sh", "true");
    for command in [
        "timeout 60 bash -euo pipefail real.sh",
        "false || sh link.sh",
    ] {
        world
            .run(&[command, "--base", "HEAD"])
            .finds("protected_path_changed")
            .has("/base/protected/0/path", "real.sh");
    }
}

fn a_target_that_make_finds_up_to_date_runs_no_test(world: &World) {
    world.write("Makefile", "test:\n\tfalse\n");
    world.write("test/new", "");
    world
        .run(&["make test"])
        .finds("too_few_tests")
        .says(".PHONY");
}
