//! Maven, Gradle and .NET. Their toolchains are large, so `tests/large-toolchains` runs these.

use serde_json::json;

use super::{names_the_failure, sets_up_once, uses_the_hosts};
use crate::support::{Registry, World, tools_folder};

tests![
    maven_fetches_plugins_and_the_test_engine,
    gradle_fetches_what_its_tests_need,
    dotnet_restores_from_the_machines_source,
];

pub const TOOLS: &str = "large";

fn with_junit_test(world: &World, folder: &str) -> Registry {
    let test = "public class ShopTest { @org.junit.Test public void answers() { org.junit.Assert.assertEquals(42, 6 * 7); } }";
    world.write(format!("{folder}/src/test/java/ShopTest.java"), test);
    world.write(".gitignore", "target\nbuild\n.gradle\n");
    Registry::at("127.0.0.1:0", "/usr/share/maven-repo".into())
}

fn maven_fetches_plugins_and_the_test_engine(world: &World) {
    let registry = with_junit_test(world, "shop");
    let mirror = format!(
        "<mirror><id>ours</id><mirrorOf>*</mirrorOf><url>{}</url></mirror>",
        registry.url
    );
    world.write(
        world.path("home/.m2/settings.xml"),
        format!("<settings><mirrors>{mirror}</mirrors></settings>"),
    );
    let name = "<groupId>test</groupId><artifactId>all</artifactId><version>1</version>";
    let plugins = [("resources", "3.3.0"), ("compiler", "3.10.1"), ("surefire", "2.22.3")]
        .map(|(name, version)| format!("<plugin><artifactId>maven-{name}-plugin</artifactId><version>{version}</version></plugin>"));
    world.write("pom.xml", format!(
        "<project><modelVersion>4.0.0</modelVersion>{name}<packaging>pom</packaging><modules><module>shop</module></modules>
        <properties><maven.compiler.release>11</maven.compiler.release></properties><build><plugins>{}</plugins></build></project>",
        plugins.concat()
    ));
    world.write("shop/pom.xml", format!(
        "<project><modelVersion>4.0.0</modelVersion><parent>{name}</parent><artifactId>shop</artifactId><dependencies><dependency>
        <groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version></dependency></dependencies></project>"
    ));
    sets_up_once(world, &registry, 1);
    world.sh("sed -i 's/6 \\* 7/41/' shop/src/test/java/ShopTest.java");
    names_the_failure(world, "answers");
    world.sh("sed -i s/41/42/ shop/src/test/java/ShopTest.java && mvn -q -Duser.home=$HOME test");
    uses_the_hosts(world, &registry);
}

fn gradle_fetches_what_its_tests_need(world: &World) {
    let registry = with_junit_test(world, ".");
    world.set("GRADLE_USER_HOME", &world.path("home/.gradle"));
    let repository = format!(
        "allprojects {{ repositories {{ maven {{ url = '{}'; allowInsecureProtocol = true }} }} }}",
        registry.url
    );
    world.write(world.path("home/.gradle/init.gradle"), repository);
    world.write("settings.gradle", "rootProject.name = 'shop'");
    world.write(
        "build.gradle",
        "plugins { id 'java' }\ndependencies { testImplementation 'junit:junit:4.13.2' }",
    );
    world
        .run(&[])
        .passes()
        .has("/checks/0/layers/0/hosts", json!([registry.address]));
    registry.requests();
    world.sh("sed -i 's/6 \\* 7/41/' src/test/java/ShopTest.java");
    names_the_failure(world, "answers");
    assert_eq!(registry.requests(), [""; 0]);
    world.sh("sed -i s/41/42/ src/test/java/ShopTest.java && gradle -q --no-daemon test");
    uses_the_hosts(world, &registry);
}

/// No test framework can be had without NuGet's own registry, so the check is a program.
fn dotnet_restores_from_the_machines_source(world: &World) {
    let registry = Registry::start(world);
    let folder = world.path("registry");
    world.set(
        "DOTNET_ROOT",
        tools_folder(TOOLS)
            .join("conda/lib/dotnet")
            .to_str()
            .unwrap(),
    );
    world.set("DOTNET_CLI_TELEMETRY_OPTOUT", "1");
    let source = format!(
        r#"<clear /><add key="ours" value="{}/index.json" allowInsecureConnections="true" />"#,
        registry.url
    );
    world.write(
        world.path("home/.nuget/NuGet/NuGet.Config"),
        format!("<configuration><packageSources>{source}</packageSources></configuration>"),
    );
    let resources =
        json!([{ "@id": format!("{}/", registry.url), "@type": "PackageBaseAddress/3.0.0" }]);
    world.write(
        format!("{folder}/index.json"),
        json!({ "version": "3.0.0", "resources": resources }).to_string(),
    );
    world.write(
        format!("{folder}/answer/index.json"),
        r#"{ "versions": ["1.0.0"] }"#,
    );
    let project = |kind: &str, items: &str| {
        format!(
            r#"<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup><OutputType>{kind}</OutputType><UseAppHost>false</UseAppHost>
        <TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework></PropertyGroup>{items}</Project>"#
        )
    };
    world.write("../answer/answer.csproj", project("Library", ""));
    world.write(
        "../answer/Answer.cs",
        "public class Answer { public const int It = 42; }",
    );
    world.sh(&format!(
        "dotnet pack ../answer --disable-build-servers -o {folder}/answer/1.0.0"
    ));
    world.write(
        "shop.csproj",
        project(
            "Exe",
            r#"<ItemGroup><PackageReference Include="answer" Version="1.*" /></ItemGroup>"#,
        ),
    );
    world.write("Shop.cs", "System.Console.WriteLine(Answer.It);");
    let run = || world.run(&["dotnet run", "--again"]).passes().says("42");
    run().has("/checks/0/layers/0/hosts", json!([registry.address]));
    registry.requests();
    run();
    assert_eq!(registry.requests(), [""; 0]);
}
