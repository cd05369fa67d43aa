//! C#, F# and Visual Basic, with .NET.

use super::support::xml::{elements, is_test_engine};
use super::support::{
    Condition, Ecosystem, Host, Manifest, Protection, Selection, code, folder, rule,
};

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "dotnet",
    manifests: &[".csproj", ".fsproj"],
    tools: &["dotnet"],
    commands: &[
        rule("*.sln", Condition::Exists, "dotnet test"),
        rule("*.csproj", Condition::Exists, "dotnet test"),
        rule("*.fsproj", Condition::Exists, "dotnet test"),
    ],
    offline: &[("DOTNET_CLI_TELEMETRY_OPTOUT", "1")],
    host: Host {
        caches: &[folder("NUGET_PACKAGES", ".nuget/packages", "")],
        location_variables: &["NUGET_PACKAGES"],
        ..Host::NONE
    },
    protection: Protection {
        tests: "*.Tests/ *Tests.cs",
        hooks: "*.runsettings xunit.runner.json testconfig.json",
        scripts: "Directory.Build.rsp",
        test_projects: "*.csproj *.fsproj *.vbproj",
        readers: &[
            ("*.csproj *.fsproj *.vbproj", msbuild),
            (
                "Directory.Build.props Directory.Build.targets Directory.Packages.props",
                msbuild,
            ),
            ("*.slnx *.proj", project_list),
            ("*.sln", solution),
            ("*.slnf", |text| {
                Some(
                    Manifest::json(text)?
                        .members("/solution/projects")
                        .selection,
                )
            }),
        ],
        package_files: "*proj",
        ..Protection::NONE
    },
    ..Ecosystem::NONE
};

const MSBUILD_SETTINGS: [&str; 9] = [
    "test",
    "runsettings",
    "enabledefault",
    "defaultitemexcludes",
    "defineconstants",
    "import",
    "target/",
    "custombefore",
    "customafter",
];

fn msbuild(text: &str) -> Option<Selection> {
    let mut selection = Selection::default();
    for element in elements(text)? {
        let steps: Vec<_> = element
            .path
            .iter()
            .skip(1)
            .filter_map(|step| step.split(' ').next())
            .collect();
        let path = steps.join("/").to_lowercase();
        let is_version = path.ends_with("version");
        match element.tag() {
            "PackageReference" if element.attribute("Remove").is_some() => {
                selection.fixed.push(element.fact())
            }
            "PackageReference" if element.attribute("Include").is_some_and(is_test_engine) => {
                selection.included.insert(element.fact());
            }
            "Compile"
                if element
                    .attribute("Remove")
                    .or(element.attribute("Exclude"))
                    .is_some() =>
            {
                selection.excluded.insert(element.fact());
            }
            "Compile"
                if element
                    .attribute("Include")
                    .is_some_and(|file| file.to_lowercase().contains("test")) =>
            {
                selection.included.insert(element.fact());
            }
            "Target" => selection.fixed.push(element.fact()),
            _ if !is_version
                && MSBUILD_SETTINGS
                    .iter()
                    .any(|setting| path.contains(setting)) =>
            {
                selection.fixed.push(element.fact())
            }
            _ => {}
        }
    }
    Some(selection)
}

/// A solution in XML, or a project that only lists others.
fn project_list(text: &str) -> Option<Selection> {
    let mut selection = Selection::default();
    for element in elements(text)? {
        match (
            element.tag(),
            element.attribute("Path").or(element.attribute("Include")),
        ) {
            ("Project" | "ProjectReference", Some(path))
                if element.attribute("Exclude").is_none() =>
            {
                let conditions: Vec<_> = element
                    .path
                    .iter()
                    .filter(|step| step.contains(" if "))
                    .collect();
                selection.included.insert(format!("{path} {conditions:?}"));
            }
            ("Folder" | "File" | "ItemGroup", _) => {}
            _ => selection.fixed.push(element.fact()),
        }
    }
    Some(selection)
}

/// A project is tested if the solution names it, and builds it in the configuration.
fn solution(text: &str) -> Option<Selection> {
    let projects =
        code(text, "#").filter(|line| line.starts_with("Project(") && line.contains("proj\""));
    let projects = projects
        .filter_map(|line| line.split(',').nth(1))
        .map(str::trim);
    let builds = code(text, "#").filter(|line| line.contains(".Build.0"));
    Some(Selection {
        included: projects.chain(builds).map(str::to_owned).collect(),
        ..Selection::default()
    })
}
