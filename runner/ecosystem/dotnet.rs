//! C#, F# and Visual Basic, with .NET.

use super::support::xml::{elements, is_test_engine};
use super::support::{
    Condition, Dependencies, Ecosystem, Folder, Host, Install, Manifest, Probe, Protection,
    Registries, Script, Selection, code, folder, rule, settings,
};
use crate::model::Result;

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "dotnet",
    manifests: &[".csproj", ".fsproj"],
    tools: &["dotnet"],
    commands: &[
        rule("*.sln", Condition::Exists, "dotnet test"),
        rule("*.slnx", Condition::Exists, "dotnet test"),
        rule("*.csproj", Condition::Exists, "dotnet test"),
        rule("*.fsproj", Condition::Exists, "dotnet test"),
    ],
    test_files: &["*[Tt]est*.[cf]s", "*[Tt]est*proj"],
    offline: &[
        ("DOTNET_CLI_TELEMETRY_OPTOUT", "1"),
        ("DOTNET_NOLOGO", "1"),
        ("NuGetAudit", "false"),
    ],
    host: Host {
        caches: &[folder("NUGET_PACKAGES", ".nuget/packages", "")],
        installation_markers: &["sdk"],
        location_variables: &["NUGET_PACKAGES", "DOTNET_ROOT"],
        ..Host::NONE
    },
    dependencies: Dependencies {
        project_files: &["*.sln", "*.slnx", "*.csproj", "*.fsproj", "*.vbproj"],
        is_workspace: |folder| {
            folder
                .names_in("")
                .iter()
                .any(|name| name.ends_with(".sln") || name.ends_with(".slnx"))
        },
        probes: |_, _| vec![Probe::new(PROBE)],
        install,
        missing_signs: &["error nu1301", "error nu1101"],
        ..Dependencies::NONE
    },
    registries: Registries {
        settings: &[settings(folder("", ".nuget/NuGet", "NuGet.Config"))],
        survey: "DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_NOLOGO=1 dotnet nuget list source --format short",
        ..Registries::NONE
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

/// NuGet's codes for a package or a source that cannot be had. Any other error is the check's own.
const PROBE: &str = r#"command -v dotnet || exit 127
said=$(dotnet restore --disable-build-servers 2>&1) || case $said in *NU110* | *NU130*) exit 1 ;; *) exit 127 ;; esac"#;
const FETCH: &str = "unset RestoreSources
DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_NOLOGO=1 NuGetAudit=false NUGET_CERT_REVOCATION_MODE=offline dotnet restore --disable-build-servers &&
    mkdir -p \"$NUGET_PACKAGES\"";
const INPUTS: &str = "*.sln *.slnx *proj *.props *.targets [Nn]u[Gg]et.[Cc]onfig global.json packages.lock.json *.nupkg";

fn install(_: &dyn Folder) -> Result<Option<Install>> {
    Ok(Some(Install {
        fetch: Script::new(FETCH, INPUTS, "", "/.proctor/nuget"),
        // A check restores again, and for a range of versions that asks a source.
        folders: &[
            ("NUGET_PACKAGES", "", ".proctor/nuget"),
            ("RestoreSources", "", ".proctor/nuget"),
        ],
        by_hand: "dotnet restore".to_owned(),
        ..Install::default()
    }))
}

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
