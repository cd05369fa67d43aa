//! What each ecosystem's warm build saves, and what it must not hide.

use super::built_on;
use crate::judging::publish;
use crate::support::World;

tests![
    cargo_compiles_only_the_edited_crate_and_sees_what_a_macro_reads,
    pytest_keeps_bytecode_and_sees_an_edit_of_the_same_size,
    a_build_script_runs_again_in_an_empty_folder,
    cmake_compiles_only_the_edited_file,
    cmake_keeps_no_generated_source,
    bytecode_hides_no_warning,
    tsc_emits_only_what_an_edit_bears_on,
    tsc_build_sees_a_file_that_its_project_does_not_list,
    tsc_runs_cold_where_an_old_output_could_stay,
    tsc_runs_cold_when_a_global_or_an_import_goes,
    a_build_may_copy_a_program_onto_its_equal,
];

fn cargo_compiles_only_the_edited_crate_and_sees_what_a_macro_reads(world: &World) {
    let package = |name: &str, more: &str| {
        format!(
            "[package]\nname = '{name}'\nversion = '0.1.0'\nedition = '2021'\n[lib]\ndoctest = false\n{more}"
        )
    };
    world.write(
        "Cargo.toml",
        "[workspace]\nmembers = ['reader', 'shop']\nresolver = '2'",
    );
    world.write("reader/Cargo.toml", package("reader", "proc-macro = true"));
    world.write(
        "reader/src/lib.rs",
        "#[proc_macro] pub fn read(_: proc_macro::TokenStream) -> proc_macro::TokenStream {
            std::fs::read_to_string(\"answer.txt\").unwrap().parse().unwrap() }",
    );
    world.write(
        "shop/Cargo.toml",
        package("shop", "[dependencies]\nreader.path = '../reader'"),
    );
    world.write(
        "shop/src/lib.rs",
        "#[test] fn answers() { assert_eq!(reader::read!(), 42) }\n",
    );
    world.write("answer.txt", "42");
    publish(world);

    world.run(&[]).passes().never_says("Compiling");
    world.sh("sed -i s/42/41/ shop/src/lib.rs");
    world
        .run(&[])
        .outcomes(&["failed"])
        .says("Compiling shop")
        .never_says("Compiling reader");
    world.sh("git checkout -q . && echo 41 > answer.txt");
    assert!(!built_on(&world.run(&[]).outcomes(&["failed"])).is_null());
}

fn pytest_keeps_bytecode_and_sees_an_edit_of_the_same_size(world: &World) {
    world.write("shop/__init__.py", "ANSWER = 42\n");
    world.write(
        "test_shop.py",
        "import shop\n\ndef test_answers():\n    assert shop.ANSWER == 42\n",
    );
    publish(world);
    let check = ["/usr/bin/python3 -m pytest && ls shop/__pycache__"];
    world.run(&check).passes();
    world.sh("sed -i s/42/41/ shop/__init__.py");
    assert!(!built_on(&world.run(&check).outcomes(&["failed"])).is_null());
    world.sh("sed -i s/42/41/ test_shop.py");
    world.run(&check).passes();
}

fn a_build_script_runs_again_in_an_empty_folder(world: &World) {
    world.write(
        "Cargo.toml",
        "[package]\nname = 'shop-kit'\nversion = '0.1.0'\nbuild = 'gen.rs'\n[lib]\ndoctest = false",
    );
    world.write(
        "gen.rs",
        r#"fn main() { println!("cargo:rerun-if-changed=gen.rs");
            std::fs::copy("answer.md", std::env::var("OUT_DIR").unwrap() + "/made.rs").unwrap(); }"#,
    );
    world.write("src/lib.rs", r#"#[test] fn answers() { assert_eq!(include!(concat!(env!("OUT_DIR"), "/made.rs")), 42) }"#);
    world.write("answer.md", "42");
    publish(world);
    world.run(&[]).passes();
    for edit in ["echo 41 > answer.md", "sed -i s/made.rs/other.rs/ gen.rs"] {
        world.sh(&format!("git checkout -q . && {edit}"));
        assert!(!built_on(&world.run(&[]).outcomes(&["failed"])).is_null());
    }
}

fn cmake_compiles_only_the_edited_file(world: &World) {
    world.write(
        "CMakeLists.txt",
        "project(shop C)\nenable_testing()\nadd_executable(t t.c u.c)\nadd_test(t t)\n",
    );
    world.write(
        "t.c",
        "#include <stdio.h>\nint u(void);\nint main(void) { return u(); }\n",
    );
    world.write("u.c", "int u(void) { return 0; }\n");
    publish(world);
    world.sh("sed -i s/0/1/ u.c");
    world
        .run(&[])
        .outcomes(&["failed"])
        .says("t.dir/u.")
        .never_says("t.dir/t.")
        .never_says("skew");
}

fn cmake_keeps_no_generated_source(world: &World) {
    world.write(
        "CMakeLists.txt",
        "project(shop C)\nenable_testing()\nadd_executable(gen gen.c)\nadd_custom_command(\n  OUTPUT t.c COMMAND gen > t.c)
        add_executable(t t.c)\nadd_test(t t)\n",
    );
    world.write(
        "gen.c",
        "#include <stdio.h>\nint main(void) { puts(\"int main(void) { return 0; }\"); }\n",
    );
    publish(world);
    world.sh("sed -i s/0/1/ gen.c");
    world
        .run(&[])
        .outcomes(&["failed"])
        .has("/checks/0/tests/failed", 1);
}

fn bytecode_hides_no_warning(world: &World) {
    world.write("shop.py", r#"PATTERN = "\d""#);
    world.write("test_shop.py", "import shop\ndef test_it(): pass\n");
    publish(world);
    world.sh("sed -i '1i import warnings; warnings.simplefilter(\"error\")' test_shop.py");
    world
        .run(&["/usr/bin/python3 -m pytest"])
        .outcomes(&["failed"]);
}

/// Its test fails unless the answer is 42.
fn typescript_project(world: &World, script: &str, settings: &str) {
    world.write(
        "package.json",
        format!(r#"{{"scripts": {{"test": "{script} && node lib/test.js"}}}}"#),
    );
    world.write(
        "base.json",
        r#"{"compilerOptions": {"outDir": "lib", "incremental": true, "lib": ["es5"], "listEmittedFiles": true,},}"#,
    );
    world.write(
        "tsconfig.json",
        format!("\u{feff}// Shop\r\n{{\"extends\": \"./base\", {settings}}}"),
    );
    world.write(".gitignore", "lib\n*.tsbuildinfo\n");
    world.write("src/answer.ts", "export const enum Answer { Right = 42 }\n");
    world.write("src/other.ts", "export const other = 1\n");
    world.write(
        "src/test.ts",
        "import { Answer } from './answer'\nif (Answer.Right as number != 42) throw new Error('wrong')\n",
    );
    publish(world);
}

const ROOT: &str = r#""compilerOptions": {"rootDir": "src"}"#;

fn tsc_emits_only_what_an_edit_bears_on(world: &World) {
    typescript_project(world, "tsc", ROOT);
    world.sh("sed -i s/42/41/ src/answer.ts");
    world
        .run(&[])
        .outcomes(&["failed"])
        .says("/lib/test.js")
        .never_says("lib/other.js");
    world.sh("git checkout -q . && echo \"import './answer'\" >> src/other.ts");
    world
        .run(&[])
        .passes()
        .says("lib/other.js")
        .never_says("/lib/test.js");
    world.sh("rm src/test.ts");
    assert!(built_on(&world.run(&[]).outcomes(&["failed"])).is_null());
}

fn tsc_build_sees_a_file_that_its_project_does_not_list(world: &World) {
    typescript_project(
        world,
        "tsc -b",
        &format!(r#"{ROOT}, "files": ["src/test.ts"]"#),
    );
    world.sh("sed -i s/42/41/ src/answer.ts");
    assert!(!built_on(&world.run(&[]).outcomes(&["failed"])).is_null());
}

fn tsc_runs_cold_where_an_old_output_could_stay(world: &World) {
    world.write("top.ts", "export {}");
    typescript_project(world, "tsc", r#""include": ["src"]"#);
    // The outputs move to lib/src.
    world.sh("echo \"import '../top'\" >> src/other.ts");
    world
        .run(&[])
        .outcomes(&["failed"])
        .says("Cannot find module");
    typescript_project(
        world,
        "rm -rf lib && tsc",
        &format!(r#"{ROOT}, "files": ["src/test.ts"]"#),
    );
    assert!(built_on(&world.run(&[]).passes()).is_null());
}

fn tsc_runs_cold_when_a_global_or_an_import_goes(world: &World) {
    world.write("src/script.d.ts", "interface Script {}\n");
    world.write(
        "src/wide.ts",
        "export {}\ndeclare global { interface Wide {} }\n",
    );
    world.write("src/user.ts", "export let both: Script & Wide\n");
    world.write(
        "src/loader.ts",
        "import './other'\nexport type Lazy = typeof import('./lazy')\n",
    );
    world.write("src/lazy.ts", "export {}\n");
    let files = r#""files": ["src/test.ts", "src/script.d.ts", "src/wide.ts", "src/user.ts", "src/loader.ts"]"#;
    typescript_project(
        world,
        "tsc && ls lib/other.js lib/lazy.js",
        &format!("{ROOT}, {files}"),
    );
    assert!(!built_on(&world.run(&[]).passes()).is_null());
    for edit in [
        "echo 'export {}' >> src/script.d.ts",
        "sed -i 2d src/wide.ts",
        "sed -i '1s|^|// |' src/loader.ts",
        "sed -i 2d src/loader.ts",
    ] {
        world.sh(&format!("git checkout -q . && {edit}"));
        world.run(&[]).outcomes(&["failed"]);
    }
}

fn a_build_may_copy_a_program_onto_its_equal(world: &World) {
    let build = "mkdir -p out && cp /bin/true out/a && cp out/a out/b";
    world.write(
        "proctor.toml",
        format!("[checks.unit]\ncommand = 'cp out/a out/b'\nwarm = {{ command = '{build}', outputs = ['/out/'], sources = ['*.c'] }}"),
    );
    publish(world);
    world.run(&[]).passes();
}
