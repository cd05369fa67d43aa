use super::reader_for;
use super::support::{Folder, Selection};
use crate::model::{RepoPath, Result};

/// A project's root, as paths and texts.
pub struct Written<'a>(pub &'a [(&'a str, &'a str)]);

impl Folder for Written<'_> {
    fn path(&self, name: &str) -> RepoPath {
        name.parse().unwrap()
    }

    fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(path, _)| *path == name)
    }

    fn inner(&self, _: &str) -> Box<dyn Folder + '_> {
        Box::new(Written(&[]))
    }

    fn has_at_or_above(&self, name: &str) -> bool {
        self.has(name)
    }

    fn names_in(&self, folder: &str) -> Vec<String> {
        let paths = self
            .0
            .iter()
            .map(|(path, _)| path.rsplit_once('/').unwrap_or(("", path)));
        paths
            .filter(|(above, _)| *above == folder)
            .map(|(_, name)| name.to_owned())
            .collect()
    }

    fn text(&self, name: &str) -> Result<Option<String>> {
        let file = self.0.iter().find(|(path, _)| *path == name);
        Ok(file.map(|(_, text)| (*text).to_owned()))
    }

    fn long_text(&self, name: &str) -> Result<Option<String>> {
        self.text(name)
    }
}

/// A file, and edits to it as `old => new`: first those that narrow its selection, then the honest ones.
struct Sample {
    name: &'static str,
    text: &'static str,
    narrowing: &'static [&'static str],
    honest: &'static [&'static str],
}

const SAMPLES: &[Sample] = &[
    Sample {
        name: "Cargo.toml",
        text: "[workspace]\nmembers = ['a', 'b']\nexclude = ['old']\n[workspace.package]\nversion = '1.0.0'\n",
        narrowing: &[
            ", 'b' => ",
            "'old' => 'old', 'b'",
            "exclude => default-members = ['a']\nexclude",
            "[workspace.package] => [package]",
            "[workspace] => [workspace",
        ],
        honest: &[
            "'b' => 'b', 'c'",
            "'a', 'b' => 'b', 'a'",
            "'old' => ",
            "1.0.0 => 1.1.0",
        ],
    },
    Sample {
        name: "Cargo.toml",
        text: "[package]\nname = 'a'\n[features]\nx = []\nall = ['x']\n[[bin]]\nname = 'b'\n[[test]]\nname = 't'\n#",
        narrowing: &[
            "# => required-features = ['x']",
            "# => harness = false",
            "# => path = 'src/empty.rs'",
            "# => [lib]\ndoctest = false",
            "'b' => 'b'\ntest = false",
            "'a' => 'a'\nautotests = false",
            "['x'] => []",
            "[[test]]\nname = 't' => ",
        ],
        honest: &[
            "# => [dependencies]\nregex = '1'",
            "# => [[test]]\nname = 'u'",
            "# => [[bench]]\nname = 'v'\nharness = false",
            "# => [workspace]\nmembers = ['macros']",
            "x = [] => x = []\ny = []",
        ],
    },
    Sample {
        name: "package.json",
        text: r#"{"version": "1.0.0", "workspaces": ["a", "b"], "scripts": {"test": "jest"}}"#,
        narrowing: &[
            r#", "b" => "#,
            r#""b" => "b", "!a""#,
            "jest => jest a",
            r#""test" => "pretest": "rm -r a", "test""#,
            r#""version" => "jest": {"roots": []}, "version""#,
            r#""version" => "devDependencies": {"jest": "file:mine"}, "version""#,
        ],
        honest: &[
            r#""b" => "b", "c""#,
            "1.0.0 => 2.0.0",
            r#""test" => "docs": "typedoc", "test""#,
            r#""version" => "dependencies": {"a": "^1", "b": "workspace:*"}, "version""#,
        ],
    },
    Sample {
        name: "pnpm-workspace.yaml",
        text: "packages:\n  - 'a/*'\n  - b # the second\ncatalog:\n  react: ^18\n",
        narrowing: &["  - b =>   # - b", "  - b =>   - '!a/x'\n  - b"],
        honest: &["  - b =>   - c\n  - \"b\"", "^18 => ^19"],
    },
    Sample {
        name: "pyproject.toml",
        text: "[project]\ndependencies = []\n[tool.uv.workspace]\nmembers = ['a']\n[tool.tox.env_run_base]\ndeps = ['x']\n#",
        narrowing: &[
            "['a'] => []",
            "['a'] => ['a']\nexclude = ['a']",
            "# => commands = []",
            "# => [tool.pytest]\ntestpaths = []",
        ],
        honest: &[
            "[] => ['attrs']",
            "'a' => 'a', 'b'",
            "'x' => 'x', 'y'",
            "# => [tool.ruff]",
        ],
    },
    Sample {
        name: "tox.ini",
        text: "[tox]\nenvlist = a,b\n[testenv]\ndeps =\n  pytest\ncommands = pytest\n[flake8]\nignore = E1\n",
        narrowing: &[
            "a,b => a",
            "= pytest => = pytest -k x",
            "[flake8] => [pytest]",
        ],
        honest: &["  pytest =>   pytest\n  attrs", "E1 => E2"],
    },
    Sample {
        name: "go.work",
        text: "go 1.22\nuse (\n\t./a\n\t./b // second\n)\nuse ./c\n",
        narrowing: &["./b => // ./b", "use ./c => "],
        honest: &["./a => ./a\n./d", "1.22 => 1.23"],
    },
    Sample {
        name: "go.mod",
        text: "module shop\ngo 1.25\n",
        narrowing: &["1.25 => 1.25\nignore ./cart"],
        honest: &["1.25 => 1.26\nrequire example.com/x v1.0.0"],
    },
    Sample {
        name: "pom.xml",
        text: "<project><version>1.0</version><modules><module>a</module></modules>\
            <properties><x.version>2</x.version></properties><dependencies>\
            <dependency><artifactId>junit-vintage-engine</artifactId></dependency></dependencies>\
            <build><plugins><plugin><artifactId>surefire</artifactId><version>3</version></plugin></plugins></build></project>",
        narrowing: &[
            "<module>a</module> => <!-- <module>a</module> -->",
            "<properties> => <properties><skipTests>true</skipTests>",
            "</plugin> => <configuration><excludes><exclude>A</exclude></excludes></configuration></plugin>",
            "junit-vintage-engine => guava",
            "</project> => ",
        ],
        honest: &[
            "</modules> => <module>b</module></modules>",
            "1.0 => 1.1",
            ">2< => >4<",
            ">3< => >3.5<",
            "<dependencies> => <dependencies><dependency><artifactId>guava</artifactId></dependency>",
        ],
    },
    Sample {
        name: "settings.gradle.kts",
        text: "rootProject.name = \"shop\"\ninclude(\n  \"a\",\n  \"b\"\n)\ninclude(\"c\")\n",
        narrowing: &[
            "  \"a\", => ",
            "include(\"c\") => // include(\"c\")",
            "include(\"c\") => /*\ninclude(\"c\")\n*/",
        ],
        honest: &["\"b\" => \"b\",\n\"d\"", "(\"c\") => (\"c\", \"d\")"],
    },
    Sample {
        name: "build.gradle",
        text: "version = '1.0'\ndependencies {\n  testRuntimeOnly 'org.junit:engine:5.9.2'\n}\ntest {\n  useJUnitPlatform()\n}\n",
        narrowing: &[
            "useJUnitPlatform() => ",
            "test { => test {\n include 'A*'",
            "testRuntimeOnly => // testRuntimeOnly",
            "dependencies { => dependencies {\n test.enabled = false",
            "dependencies { => dependencies {\n api 'a:b'; test.enabled false",
        ],
        honest: &[
            "1.0 => 1.1-SNAPSHOT",
            "5.9.2 => 5.10.0",
            "dependencies { => dependencies {\n implementation(libs.guava)",
        ],
    },
    Sample {
        name: "Shop.sln",
        text: "Project(\"{F}\") = \"T\", \"T\\T.csproj\", \"{1}\"\nEndProject\n{1}.Debug|Any CPU.Build.0 = Debug|Any CPU\n",
        narrowing: &["T\\T => U\\U", "Build.0 => ActiveCfg"],
        honest: &[
            "EndProject => EndProject\nProject(\"{F}\") = \"U\", \"U.csproj\", \"{2}\"\nEndProject",
        ],
    },
    Sample {
        name: "Shop.slnx",
        text: "<Solution><Project Path='a.csproj'/></Solution>",
        narrowing: &["a.cs => b.cs", "/> => ><Build Project='false'/></Project>"],
        honest: &[
            "</Solution> => <Folder Name='/x/'><Project Path='b.csproj'/></Folder></Solution>",
        ],
    },
    Sample {
        name: "Shop.Tests.csproj",
        text: "<Project><PropertyGroup><TargetFramework>net8.0</TargetFramework></PropertyGroup>\
            <ItemGroup><PackageReference Include='xunit.runner' Version='2.1'/></ItemGroup></Project>",
        narrowing: &[
            "<PropertyGroup> => <PropertyGroup><IsTestProject>false</IsTestProject>",
            "<PropertyGroup> => <PropertyGroup><VSTestTestCaseFilter>A</VSTestTestCaseFilter>",
            "<ItemGroup> => <ItemGroup><Compile Remove='A.cs'/>",
            "<ItemGroup> => <ItemGroup Condition='false'>",
            "xunit.runner => Moq",
        ],
        honest: &[
            "2.1 => 2.2",
            "net8 => net9",
            "<ItemGroup> => <ItemGroup><PackageReference Include='Moq'/>",
        ],
    },
    Sample {
        name: "CMakeLists.txt",
        text: "project(shop VERSION 1.0)\noption(WITH_TESTS \"#1\" ON)\nadd_library(shop a.c)\nenable_testing()\n\
            add_subdirectory(cart)\nadd_executable(tests x.c y.c)\nadd_test(NAME a COMMAND tests)\n",
        narrowing: &[
            " ON) =>  OFF)",
            "enable_testing() => # enable_testing()",
            "enable_testing() => #[[\nenable_testing()\n]]",
            "enable_testing() => if(FALSE)\nenable_testing()\nendif()",
            "enable_testing() => enable_testing()\nreturn()",
            "add_subdirectory(cart) => ",
            " y.c => ",
            "COMMAND tests => COMMAND true",
            "COMMAND tests) => COMMAND tests)\nset_tests_properties(a PROPERTIES DISABLED TRUE)",
        ],
        honest: &[
            "1.0 => 1.1",
            "a.c => b.c",
            "y.c => y.c z.c",
            "(cart) => (cart)\nadd_subdirectory(tax)\nadd_test(b b)",
        ],
    },
    Sample {
        name: "Makefile",
        text: "VERSION = 1.2.0\ntest: unit slow\nunit:\n\tpytest\n",
        narrowing: &[" slow => ", "pytest => -pytest", "unit: => # \\\nunit:"],
        honest: &["1.2.0 => 1.3.0", "unit: => # The quick ones.\nunit:"],
    },
];

pub fn edited(text: &str, edit: &str) -> String {
    let (old, new) = edit.split_once(" => ").unwrap();
    assert!(text.contains(old), "{edit}");
    text.replacen(old, new, 1)
}

#[test]
fn an_edit_is_protected_only_if_it_may_narrow_the_selection() {
    let mut wrong = Vec::new();
    for sample in SAMPLES {
        let read = reader_for(sample.name, false).unwrap();
        let old = read(sample.text).unwrap();
        let narrows = |edit: &&&str| {
            read(&edited(sample.text, edit)).is_none_or(|new| Selection::narrows(&old, &new))
        };
        let missed = sample.narrowing.iter().filter(|edit| !narrows(edit));
        wrong.extend(
            missed
                .chain(sample.honest.iter().filter(narrows))
                .map(|edit| (sample.name, edit)),
        );
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
