//! The ecosystems, as data. `docs/projects.md` says which have been proved on real projects.

pub struct Profile {
    pub name: &'static str,
    /// Manifests that show it to be in use. One that begins with a dot is a name's ending.
    pub manifests: &'static [&'static str],
    /// Programs that show a command to use it.
    pub tools: &'static [&'static str],
    /// The first rule whose file is there, and passes its test, gives the command.
    pub commands: &'static [Rule],
    /// Default variables, most of which tell its tools that there is no network. A setup step that has one goes
    /// without them.
    pub offline: &'static [(&'static str, &'static str)],
    /// Package caches on the host, shown copy-on-write.
    pub caches: &'static [HostFolder],
    /// Toolchains on the host that `PATH` may not lead to, shown read-only.
    pub toolchains: &'static [HostFolder],
    /// The first whose file is there installs the dependencies.
    pub installers: &'static [Installer],
}

pub struct Rule {
    pub file: &'static str,
    pub test: Test,
    pub command: &'static str,
}

pub enum Test {
    Exists,
    /// The `package.json` beside it has a real test script.
    NodeScript,
    ValidToml,
    /// The file has a line that declares this target.
    MakeTarget(&'static str),
}

/// `inside` the folder that `variable` names, or else inside `usual` under the home folder.
pub struct HostFolder {
    pub variable: &'static str,
    pub usual: &'static str,
    pub inside: &'static str,
}

pub struct Installer {
    pub file: &'static str,
    pub command: &'static str,
    /// All that it sees of the snapshot, as in `.gitignore`.
    pub inputs: &'static [&'static str],
    pub output: Output,
}

pub enum Output {
    /// Every folder of this name.
    Anywhere(&'static str),
    /// A virtual environment, which is then activated.
    VirtualEnvironment(&'static str),
    /// A folder, and the variable that leads tools to it.
    Home { variable: &'static str, folder: &'static str },
}

const fn rule(file: &'static str, test: Test, command: &'static str) -> Rule {
    Rule { file, test, command }
}

const fn folder(variable: &'static str, usual: &'static str, inside: &'static str) -> HostFolder {
    HostFolder { variable, usual, inside }
}

const fn node_installer(file: &'static str, command: &'static str) -> Installer {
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
    Installer { file, command, inputs, output: Output::Anywhere("node_modules") }
}

const fn python_installer(file: &'static str) -> Installer {
    let inputs = &[
        "pyproject.toml",
        "setup.cfg",
        "*requirements*.txt",
        "requirements/",
        "constraints*.txt",
        "*.whl",
        ".python-version",
    ];
    Installer { file, command: include_str!("scripts/python.sh"), inputs, output: Output::VirtualEnvironment(".venv") }
}

/// The profiles that have rules beyond this table. A dependency layer bears its profile's name.
pub const CARGO: &str = "cargo";
pub const NODE: &str = "node";
pub const PYTHON: &str = "python";

pub const CARGO_INPUTS: &[&str] = &["Cargo.toml", "Cargo.lock", ".cargo/", "rust-toolchain", "rust-toolchain.toml"];
const PYTEST: &str = "python3 -m pytest";

const NONE: Profile = Profile {
    name: "",
    manifests: &[],
    tools: &[],
    commands: &[],
    offline: &[],
    caches: &[],
    toolchains: &[],
    installers: &[],
};

/// In the order in which a command is looked for. Make is last, because so many projects also have one.
pub static PROFILES: [Profile; 8] = [
    Profile {
        name: CARGO,
        manifests: &["Cargo.toml"],
        tools: &["cargo"],
        commands: &[rule("Cargo.toml", Test::ValidToml, "cargo test")],
        offline: &[("CARGO_NET_OFFLINE", "true")],
        caches: &[folder("CARGO_HOME", ".cargo", "registry"), folder("CARGO_HOME", ".cargo", "git")],
        // A mirror named here decides where in the cache a crate is.
        toolchains: &[folder("CARGO_HOME", ".cargo", "config.toml")],
        installers: &[Installer {
            file: "Cargo.toml",
            command: "cargo fetch",
            inputs: CARGO_INPUTS,
            output: Output::Home { variable: "CARGO_HOME", folder: ".proctor/cargo" },
        }],
    },
    Profile {
        name: NODE,
        manifests: &["package.json"],
        tools: &["npm", "npx", "pnpm", "yarn", "node", "jest", "vitest", "mocha"],
        commands: &[
            rule("pnpm-lock.yaml", Test::NodeScript, "pnpm test"),
            rule("yarn.lock", Test::NodeScript, "yarn test"),
            rule("package.json", Test::NodeScript, "npm test"),
        ],
        offline: &[
            ("npm_config_offline", "true"),
            ("npm_config_update_notifier", "false"),
            ("COREPACK_ENABLE_NETWORK", "0"),
        ],
        caches: &[
            folder("", ".npm", "_cacache"),
            folder("COREPACK_HOME", ".cache/node/corepack", ""),
            folder("PNPM_HOME", ".local/share/pnpm", "store"),
            folder("", ".yarn/berry", "cache"),
        ],
        toolchains: &[folder("PNPM_HOME", ".local/share/pnpm", ".tools")],
        // The project's own scripts would want its source, which a cached step must not see.
        installers: &[
            node_installer("pnpm-lock.yaml", "pnpm install --frozen-lockfile --ignore-scripts && pnpm rebuild"),
            node_installer("yarn.lock", "yarn install --frozen-lockfile"),
            node_installer("package-lock.json", "npm ci --ignore-scripts --no-audit --no-fund && npm rebuild"),
            node_installer("package.json", "npm install --ignore-scripts --no-audit --no-fund && npm rebuild"),
        ],
    },
    Profile {
        name: PYTHON,
        manifests: &["pyproject.toml", "setup.py", "setup.cfg", "requirements.txt"],
        tools: &["python", "python3", "pytest", "uv"],
        commands: &[
            rule("uv.lock", Test::Exists, "uv run pytest"),
            rule("pyproject.toml", Test::ValidToml, PYTEST),
            rule("pytest.ini", Test::Exists, PYTEST),
            rule("setup.py", Test::Exists, PYTEST),
            rule("setup.cfg", Test::Exists, PYTEST),
            rule("conftest.py", Test::Exists, PYTEST),
            rule("requirements.txt", Test::Exists, PYTEST),
        ],
        offline: &[("PIP_NO_INDEX", "1"), ("UV_OFFLINE", "1"), ("UV_NO_SYNC", "1")],
        caches: &[folder("UV_CACHE_DIR", ".cache/uv", "")],
        toolchains: &[
            folder("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", ""),
            folder("PYENV_ROOT", ".pyenv", "versions"),
            folder("", ".local/lib", ""),
        ],
        installers: &[
            python_installer("pyproject.toml"),
            python_installer("requirements.txt"),
            python_installer("setup.cfg"),
            python_installer("setup.py"),
        ],
    },
    Profile {
        name: "go",
        manifests: &["go.mod"],
        tools: &["go"],
        commands: &[rule("go.mod", Test::Exists, "go test ./...")],
        // Only a verbose test program names its tests, which is how they are counted.
        offline: &[("GOPROXY", "off"), ("GOFLAGS", "-test.v")],
        caches: &[folder("GOPATH", "go", "pkg/mod")],
        ..NONE
    },
    Profile {
        name: "maven",
        manifests: &["pom.xml"],
        tools: &["mvn", "./mvnw"],
        commands: &[
            rule("mvnw", Test::Exists, "./mvnw --offline test"),
            rule("pom.xml", Test::Exists, "mvn --offline test"),
        ],
        offline: &[("MAVEN_ARGS", "--offline")],
        caches: &[folder("", ".m2", "repository"), folder("", ".m2", "wrapper")],
        ..NONE
    },
    Profile {
        name: "gradle",
        manifests: &["build.gradle", "build.gradle.kts"],
        tools: &["gradle", "./gradlew"],
        commands: &[
            rule("gradlew", Test::Exists, "./gradlew --offline test"),
            rule("build.gradle", Test::Exists, "gradle --offline test"),
            rule("build.gradle.kts", Test::Exists, "gradle --offline test"),
        ],
        caches: &[folder("GRADLE_USER_HOME", ".gradle", "caches"), folder("GRADLE_USER_HOME", ".gradle", "wrapper")],
        ..NONE
    },
    Profile {
        name: "dotnet",
        manifests: &[".csproj", ".fsproj"],
        tools: &["dotnet"],
        commands: &[
            rule("*.sln", Test::Exists, "dotnet test"),
            rule("*.csproj", Test::Exists, "dotnet test"),
            rule("*.fsproj", Test::Exists, "dotnet test"),
        ],
        offline: &[("DOTNET_CLI_TELEMETRY_OPTOUT", "1")],
        caches: &[folder("NUGET_PACKAGES", ".nuget/packages", "")],
        ..NONE
    },
    Profile {
        name: "make",
        commands: &[
            rule("Makefile", Test::MakeTarget("test"), "make test"),
            rule("Makefile", Test::MakeTarget("check"), "make check"),
            rule("makefile", Test::MakeTarget("test"), "make test"),
            rule("makefile", Test::MakeTarget("check"), "make check"),
            rule("GNUmakefile", Test::MakeTarget("test"), "make test"),
            rule("GNUmakefile", Test::MakeTarget("check"), "make check"),
        ],
        ..NONE
    },
];
