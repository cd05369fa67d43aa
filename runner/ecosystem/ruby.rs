//! Ruby, with Bundler, Rake and RSpec.

use super::support::{
    Condition, Dependencies, Ecosystem, Edit, Folder, Host, Install, Probe, Protection, Registries,
    Rule, Script, folder, recipes, rule, settings,
};
use crate::model::Result;

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "ruby",
    manifests: &["Gemfile", "Rakefile"],
    tools: &["bundle", "rake", "rspec", "ruby"],
    wrappers: &["bundle exec"],
    commands: &[
        bundled(".rspec", Condition::Exists, "{}rspec"),
        bundled("Rakefile", Condition::Holds(has_test_task), "{}rake test"),
        bundled("spec/spec_helper.rb", Condition::Exists, "{}rspec"),
    ],
    test_files: &["test_*.rb", "*_test.rb", "*_spec.rb", "spec_*.rb"],
    host: Host {
        // The folders above some of these hold the key with which gems are published.
        toolchains: &[
            folder("GEM_HOME", "/var/lib/gems", ""),
            folder("", ".gem", "ruby"),
            folder("XDG_DATA_HOME", ".local/share", "gem/ruby"),
        ],
        package_folders: &[
            "specifications",
            "2.*/specifications",
            "3.*/specifications",
            "4.*/specifications",
        ],
        location_variables: &["GEM_HOME", "RBENV_ROOT"],
        search_path_variables: &["GEM_PATH"],
        version_variables: &["RBENV_VERSION"],
        ..Host::NONE
    },
    dependencies: Dependencies {
        project_files: &["Gemfile"],
        probes,
        install,
        missing_signs: &["cannot load such file", "could not find gem"],
        ..Dependencies::NONE
    },
    registries: Registries {
        variables: &["bundle_mirror__*"],
        settings: &[
            settings(folder("", ".bundle", "config")),
            settings(folder("", ".gemrc", "")),
        ],
        // Bundler asks the default source for its index under a name of its own.
        survey: r#"ruby -e 'Gem.sources.each { |url| puts url }; Gem.default_sources.each { |url| puts url, url.sub("//", "//index.") }'"#,
        ..Registries::NONE
    },
    protection: Protection {
        hooks: ".rspec .rspec-local",
        package_settings: ".rspec",
        readers: &[("Rakefile rakefile Rakefile.rb *.rake", recipes)],
        alters_runner: focuses,
        ..Protection::NONE
    },
    ..Ecosystem::NONE
};

const FOCUS_MARKS: [&str; 7] = [
    "fit ",
    "fit(",
    "fdescribe",
    "fcontext",
    "RSpec.fdescribe",
    "focus ",
    "RSpec.configure",
];

const fn bundled(file: &'static str, condition: Condition, command: &'static str) -> Rule {
    Rule {
        filling: |folder| {
            if folder.has("Gemfile") {
                "bundle exec "
            } else {
                ""
            }
            .to_owned()
        },
        ..rule(file, condition, command)
    }
}

fn has_test_task(folder: &dyn Folder, file: &str) -> Result<bool> {
    let text = folder.text(file)?.unwrap_or_default();
    let signs = [
        "TestTask",
        "task :test",
        "task(:test",
        "task test:",
        "task \"test\"",
        "task 'test'",
        "Hoe.spec",
        "application.load_tasks",
    ];
    Ok(signs.iter().any(|sign| text.contains(sign)))
}

/// Only a command under Bundler sees the gems that it installs.
fn probes(_: &dyn Folder, words: &[String]) -> Vec<Probe> {
    let uses_bundler = words.iter().any(|word| word == "bundle");
    Vec::from_iter(uses_bundler.then(|| Probe::new("bundle check")))
}

fn install(folder: &dyn Folder) -> Result<Option<Install>> {
    let inputs = "Gemfile* *.gemspec .ruby-version .bundle/ *.gem version.rb VERSION*";
    let mut fetch = Script::new(
        "bundle install",
        inputs,
        "*.rb README* LICEN[CS]E*",
        "/.proctor/bundle Gemfile.lock",
    );
    // A gemspec is a program, and one without a file for its version reads that from the library.
    let gemspecs = folder
        .names_in("")
        .into_iter()
        .filter(|name| name.ends_with(".gemspec"));
    let reads_library = |text: String| {
        !text.contains("/version") && (text.contains("::VERSION") || text.contains("File."))
    };
    if gemspecs.map(|name| folder.hint(&name)).any(reads_library) {
        fetch.inputs.push("**/lib/**/*.rb".to_owned());
    }
    Ok(Some(Install {
        fetch,
        folders: &[("BUNDLE_PATH", "", ".proctor/bundle")],
        by_hand: "bundle install".to_owned(),
        ..Install::default()
    }))
}

/// Whether a new test asks to be the only one that runs.
fn focuses(edit: &Edit) -> Result<bool> {
    Ok(edit
        .new_test("*.rb")?
        .lines()
        .map(str::trim_start)
        .any(|line| {
            FOCUS_MARKS.iter().any(|start| line.starts_with(start))
                || line.contains(", :focus")
                || line.contains(", focus: true")
        }))
}
