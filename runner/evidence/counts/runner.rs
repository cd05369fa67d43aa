//! The test runners that proctor can read.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runner {
    Cargo,
    Ctest,
    Dotnet,
    Go,
    GoJson,
    Gotestsum,
    Gradle,
    Jest,
    Maven,
    Minitest,
    Mocha,
    Nextest,
    Node,
    Phpunit,
    Pytest,
    Rspec,
    Tap,
    Unittest,
    Vitest,
    /// A report, from any runner.
    Junit,
}

impl Runner {
    /// Its name in a result's `sources`.
    pub fn source(self) -> &'static str {
        match self {
            Self::Cargo | Self::Nextest => "cargo",
            Self::Ctest => "ctest",
            Self::Dotnet => "dotnet",
            Self::Go | Self::GoJson | Self::Gotestsum => "go",
            Self::Gradle => "gradle",
            Self::Jest => "jest",
            Self::Junit => "junit",
            Self::Maven => "maven",
            Self::Minitest => "minitest",
            Self::Mocha => "mocha",
            Self::Node | Self::Tap => "tap",
            Self::Phpunit => "phpunit",
            Self::Pytest => "pytest",
            Self::Rspec => "rspec",
            Self::Unittest => "unittest",
            Self::Vitest => "vitest",
        }
    }

    /// Its name in a message.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cargo => "cargo test",
            Self::Dotnet => "dotnet test",
            Self::Go | Self::GoJson => "go test",
            Self::Gotestsum => "gotestsum",
            Self::Nextest => "nextest",
            Self::Node => "node's test runner",
            Self::Tap => "a TAP stream",
            other => other.source(),
        }
    }
}
