//! pip, uv, Poetry, and environments outside the tree.

use super::{follow_remedy, names_the_failure, sets_up_once, uses_the_hosts};
use crate::support::{Mood, Registry, World, tools_folder};

tests![
    pip_installs_a_project_with_its_metadata_and_its_scripts,
    the_source_is_tested_and_never_a_published_copy,
    uv_mends_an_environment_that_lacks_the_test_group,
    a_plain_project_is_installed_in_one_step_or_else_put_on_the_path,
    poetry_installs_and_its_environment_outside_the_tree_is_found,
    a_build_never_leaves_an_empty_copy_of_the_source_to_be_tested,
    a_package_that_reads_its_own_metadata_is_installed_though_pytest_is_there,
    a_named_conda_environment_is_found,
    an_installed_version_that_is_not_the_declared_one_is_not_used,
    requirements_may_name_other_files_and_the_trees_own_projects,
    an_extension_that_does_not_build_is_never_passed_over,
];

const FLIT: &str =
    "[build-system]\nrequires = ['flit_core']\nbuild-backend = 'flit_core.buildapi'\n";
const TEST: &str = "import six, shop\ndef test_answer():\n    assert shop.ANSWER == 42\n";
const INSTALLED: &str = "import importlib.metadata, subprocess\ndef test_installed():
    assert importlib.metadata.version('shop') == '1.5' and subprocess.check_output('shop') == b'42\\n'\n";

/// An index of the wheels that `tests/tools/ecosystems` has downloaded.
fn machine_with_index(world: &World) -> Registry {
    let registry = Registry::start(world);
    world.sh(&format!(
        r#"cd {} && cp {}/*.whl . && for wheel in *.whl; do
            name=$(echo ${{wheel%%-*}} | tr A-Z_ a-z-); mkdir -p simple/$name
            echo "<a href='../../$wheel#sha256=$(sha256sum $wheel | cut -c-64)'>$wheel</a>" >> simple/$name/index.html
        done"#,
        world.path("registry"),
        tools_folder("ecosystems").join("wheels").display()
    ));
    let index = format!("{}/simple", registry.url);
    world.write(
        world.path("home/.config/pip/pip.conf"),
        format!("[global]\nindex-url = {index}\nretries = 0\ndisable-pip-version-check = true\n"),
    );
    world.set("UV_DEFAULT_INDEX", &index);
    world.write(".gitignore", ".venv\n__pycache__\n");
    world.write(
        "src/shop/__init__.py",
        "ANSWER = 42\ndef main():\n    print(ANSWER)\n",
    );
    world.write("tests/test_shop.py", TEST);
    registry
}

fn pip_installs_a_project_with_its_metadata_and_its_scripts(world: &World) {
    let registry = machine_with_index(world);
    let project = "[project]\nname = 'shop'\nversion = '1.5'\ndescription = ''\nreadme = 'README.md'\ndependencies = ['six']
        optional-dependencies.test = ['pytest']\nscripts.shop = 'shop:main'";
    world.write("pyproject.toml", format!("{FLIT}{project}"));
    world.write("README.md", "A shop.");
    world.write("tests/test_installed.py", INSTALLED);
    world.commit();
    registry.set(Mood::Answers(429));
    let blocked = world.run(&[]).blocked("setup_failed").says("answered 429");
    registry.set(Mood::Up);
    sets_up_once(world, &registry, 2);

    world.sh("sed -i s/42/41/ src/shop/__init__.py && rm tests/test_installed.py");
    names_the_failure(world, "test_answer");
    world.sh("git checkout -q .");
    follow_remedy(world, &blocked);
    uses_the_hosts(world, &registry);
}

/// pytest depends on iniconfig.
fn the_source_is_tested_and_never_a_published_copy(world: &World) {
    let _registry = machine_with_index(world);
    world.write(
        "pyproject.toml",
        format!("{FLIT}[project]\nname = 'iniconfig'\nversion = '99'\ndescription = ''"),
    );
    world.write(
        "tests/test_shop.py",
        "import iniconfig\ndef test_mark():\n    assert not hasattr(iniconfig, 'BROKEN')\n",
    );
    world.sh(&format!("python3 -m zipfile -e {}/iniconfig*.whl src && rm -r src/*.dist-info && echo BROKEN = 1 >> src/iniconfig/__init__.py", world.path("registry")));
    world.sh("uv venv -q && uv pip install -q pytest && .venv/bin/python -m pytest -q");
    names_the_failure(world, "test_mark");
}

fn uv_mends_an_environment_that_lacks_the_test_group(world: &World) {
    let registry = machine_with_index(world);
    let project = "[project]\nname = 'shop'\nversion = '1'\ndescription = ''\nrequires-python = '>=3.11'\ndependencies = ['six']
        [dependency-groups]\ntests = ['pytest']\n[tool.uv]\nenvironments = [\"sys_platform == 'linux'\"]";
    world.write("pyproject.toml", format!("{FLIT}{project}"));
    world.sh("uv sync -q && rm -r ~/.cache");
    world.commit();
    sets_up_once(world, &registry, 1).has("/checks/0/command", "uv run pytest");
    world.sh("uv sync -q --group tests");
    uses_the_hosts(world, &registry);
}

fn a_plain_project_is_installed_in_one_step_or_else_put_on_the_path(world: &World) {
    let registry = machine_with_index(world);
    let project =
        "[project]\nname = 'shop'\nversion = '1.5'\ndescription = ''\nrequires-python = '>=3.11'
        dependencies = ['six', 'pytest']\nscripts.shop = 'shop:main'\nreadme = 'README.md'
        [tool.uv]\nenvironments = [\"sys_platform == 'linux'\"]";
    world.write("pyproject.toml", format!("{FLIT}{project}"));
    world.write("README.md", "A shop.");
    world.write("tests/test_installed.py", INSTALLED);
    world.sh("uv lock -q && rm -r ~/.cache");
    world.commit();
    let ran = sets_up_once(world, &registry, 2);
    assert_eq!(
        ran.json["environment"]["setup"].as_array().unwrap().len(),
        1
    );
    world.sh("sed -i s/42/41/ src/shop/__init__.py && rm tests/test_installed.py");
    names_the_failure(world, "test_answer");
    assert_eq!(registry.requests(), [""; 0]);

    // The step does not see a readme of this name.
    world.sh(
        "git checkout -q src && mv README.md intro.md && sed -i s/README/intro/ pyproject.toml",
    );
    let ran = sets_up_once(world, &registry, 1);
    world
        .plain(&["logs", &ran.id(), "--setup"])
        .says("only put on the path");
}

fn a_build_never_leaves_an_empty_copy_of_the_source_to_be_tested(world: &World) {
    let _registry = machine_with_index(world);
    world.write("pyproject.toml", "[build-system]\nrequires = ['hatchling']\nbuild-backend = 'hatchling.build'
        [project]\nname = 'shop'\nversion = '1'\nrequires-python = '>=3.11'\ndependencies = ['pytest']
        [tool.uv]\nenvironments = [\"sys_platform == 'linux'\"]");
    world.write("hatch.toml", "[build.targets.wheel]\npackages = ['src/shop', 'lib/till']\nforce-include.'copied/scales' = 'scales'");
    for package in ["lib/till", "copied/scales"] {
        world.write(format!("{package}/__init__.py"), "ANSWER = 42\n");
    }
    world.sh("uv lock -q");
    let run = |code: &str| {
        world.run(&[
            "--setup",
            "--env",
            "UV_NO_EDITABLE=1",
            &format!("python -c '{code}'"),
        ])
    };
    run("from till import ANSWER").passes();
    run("import scales")
        .outcomes(&["failed"])
        .says("No module named");
}

fn a_package_that_reads_its_own_metadata_is_installed_though_pytest_is_there(world: &World) {
    let registry = machine_with_index(world);
    world.write("pyproject.toml", format!("{FLIT}[project]\nname = 'shop'\nversion = '1'\ndescription = ''\ndependencies = ['six', 'pytest']"));
    world.sh("mv src/shop . && uv lock -q && uv venv -q && uv pip install -q pytest six");
    let module = r#"ANSWER = 42
from importlib.metadata import version
__version__ = version("shop")"#;
    world.write("shop/__init__.py", module);
    world.run(&["python -m pytest"]).passes().has(
        "/checks/0/layers/0/hosts",
        serde_json::json!([registry.address]),
    );
    world.write("shop/__init__.py", "ANSWER = 42");
    world
        .run(&["python -m pytest"])
        .passes()
        .has("/environment/setup", serde_json::json!([]));
}

fn poetry_installs_and_its_environment_outside_the_tree_is_found(world: &World) {
    let registry = machine_with_index(world);
    let project = format!(
        "[build-system]\nrequires = ['poetry-core']\nbuild-backend = 'poetry.core.masonry.api'
        [tool.poetry]\nname = 'shop'\nversion = '1.5'\ndependencies = {{ python = '^3.11', six = '*' }}
        group.dev.dependencies.pytest = '*'\nsource = [{{ name = 'ours', url = '{}/simple' }}]",
        registry.url
    );
    world.write("pyproject.toml", project);
    world.set("POETRY_KEYRING_ENABLED", "false");
    world.write(
        "tests/test_installed.py",
        INSTALLED.split(" and ").next().unwrap(),
    );
    world.sh("poetry install -q && mv ~/.cache ~/away");
    world.commit();
    sets_up_once(world, &registry, 2);
    world.sh("rm -rf ~/.cache && mv ~/away ~/.cache");
    let ran = uses_the_hosts(world, &registry);
    assert!(
        ran.text("/environment/variables/VIRTUAL_ENV")
            .contains("pypoetry"),
        "{ran}"
    );
    world
        .run(&["poetry run pytest"])
        .passes()
        .has("/environment/setup", serde_json::json!([]));
}

/// A virtual environment stands in for conda's, whose Python is too large to serve.
fn a_named_conda_environment_is_found(world: &World) {
    let registry = machine_with_index(world);
    world.write(
        "environment.yml",
        "name: shop\ndependencies: [python, pytest, six]\n",
    );
    world.write("pytest.ini", "[pytest]\npythonpath = src\n");
    world.sh("at=~/.conda/envs/shop && uv venv -q $at && mkdir $at/conda-meta && uv pip install -q --python $at pytest six");
    uses_the_hosts(world, &registry).has(
        "/environment/variables/CONDA_PREFIX",
        world.path("home/.conda/envs/shop"),
    );
}

fn an_installed_version_that_is_not_the_declared_one_is_not_used(world: &World) {
    let registry = machine_with_index(world);
    world.write("pytest.ini", "[pytest]\npythonpath = src\n");
    world.write("requirements.txt", "six>=1\n");
    world.sh("uv venv -q && uv pip install -q pytest six");
    uses_the_hosts(world, &registry);
    world.write("requirements.txt", "six>=99\n");
    world.run(&[]).blocked("setup_failed");
    world.write("requirements.txt", "six\n");
    world.write(
        "poetry.lock",
        "[[package]]\nname = \"six\"\nversion = \"99\"\n",
    );
    world
        .run(&["--policy", &world.policy("setup.network = 'deny'")])
        .blocked("setup_failed");
}

fn requirements_may_name_other_files_and_the_trees_own_projects(world: &World) {
    let registry = machine_with_index(world);
    let project =
        "[project]\nname = 'shop'\nversion = '1'\ndescription = ''\ndependencies = ['six']";
    world.sh("mkdir -p libs/shop pins && mv src libs/shop");
    world.write("libs/shop/pyproject.toml", format!("{FLIT}{project}"));
    world.write("requirements.txt", "-r pins/all.in\r\n");
    world.sh("echo '-e ./libs/shop' | iconv -t UTF-16 > pins/all.in");
    sets_up_once(world, &registry, 1);
    world.sh("sed -i s/42/41/ libs/shop/src/shop/__init__.py");
    names_the_failure(world, "test_answer");
}

fn an_extension_that_does_not_build_is_never_passed_over(world: &World) {
    let _registry = machine_with_index(world);
    world.write("requirements.txt", "six\n");
    world.write("setup.py", "from setuptools import *\nsetup(name='shop', package_dir={'': 'src'}, ext_modules=[Extension('shop.fast', ['fast.c'])])");
    world.write("fast.c", "#include \"body.inc\"\n");
    world.write("body.inc", "int answer = 42;\n");
    world.run(&[]).passes();
    world.write("body.inc", "no C\n");
    world.run(&[]).blocked("setup_failed");
}
