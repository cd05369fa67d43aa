//! Warm builds for the TypeScript compiler, where a project compiles incrementally.

use std::collections::BTreeSet;

use jsonc_parser::cst::CstRootNode;
use serde_json::{Map, Value};
use tree_sitter_typescript::{LANGUAGE_TSX, LANGUAGE_TYPESCRIPT};

use crate::ecosystem::support::{
    Build, Builds, Changed, Folder, Notice, Outputs, Started, strings,
};
use crate::model::{PathPatterns, RepoPath};

pub const BUILDS: Builds = Builds {
    build: |_, started, root| build(started, root),
    notices,
    variable: None,
    kind: Outputs::Steps { scraps: &[] },
    is_resumable: true,
};

const SOURCES: [&str; 4] = ["*.ts", "*.tsx", "*.mts", "*.cts"];
/// Directives that bring in other files, and the export of a global.
const REACHING_OUT: [&str; 3] = ["<reference", "@jsx", "as namespace"];
const LAUNCHERS: [&str; 4] = ["npm", "pnpm", "yarn", "cd"];
const PATH_OPTIONS: [&str; 3] = ["outDir", "declarationDir", "rootDir"];
const MAX_CONFIGS: usize = 200;
/// As package managers give it to a script.
const WITH_INSTALLED_PROGRAMS: &str = r#"env() {
    folder=$PWD programs=
    while [ "${#folder}" -ge "${#top}" ]; do programs=$programs$folder/node_modules/.bin: folder=${folder%/*}; done
    PATH=$programs$PATH command env "$@"
}"#;

/// Compiler options, in which each path starts from the root.
type Options = Map<String, Value>;

/// tsc compares contents. But it keeps the output of a file that has left the program, and does not check again
/// those that used a global which has gone. A new file can take the place of an old one.
fn notices(changed: &Changed) -> Notice {
    let keeps_the_program = || {
        let [old, new] = (changed.texts)()?;
        let imports = |text| imports_of_plain_module(text, changed.is_any_of(&["*.tsx"]));
        imports(&old)?.is_subset(&imports(&new)?).then_some(())
    };
    if changed.is_prose()
        || changed.noticed_in(&SOURCES) == Notice::ByDate && keeps_the_program().is_some()
    {
        Notice::ByDate
    } else {
        Notice::Never
    }
}

/// `None` for a file that may declare anything beyond itself, or that cannot be parsed.
fn imports_of_plain_module(text: &str, has_jsx: bool) -> Option<BTreeSet<&str>> {
    let mut parser = tree_sitter::Parser::new();
    let grammar = if has_jsx {
        LANGUAGE_TSX
    } else {
        LANGUAGE_TYPESCRIPT
    };
    parser.set_language(&grammar.into()).ok()?;
    let tree = parser.parse(text, None)?;
    let root = tree.root_node();
    let mut cursor = root.walk();
    let is_module = (root.children(&mut cursor))
        .any(|top| ["import_statement", "export_statement"].contains(&top.kind()));
    if root.has_error() || !is_module || REACHING_OUT.iter().any(|sign| text.contains(sign)) {
        return None;
    }
    let mut imports = BTreeSet::new();
    let mut unread = vec![root];
    while let Some(node) = unread.pop() {
        let names_modules = match node.kind() {
            "ambient_declaration" if ["global", "module"].contains(&node.child(1)?.kind()) => {
                return None;
            }
            "import_statement" | "export_statement" | "import_require_clause" => true,
            "arguments" => node
                .prev_sibling()
                .is_some_and(|callee| callee.kind() == "import"),
            _ => false,
        };
        for child in node.children(&mut cursor) {
            if names_modules && child.kind().ends_with("string") {
                imports.insert(&text[child.byte_range()]);
            }
            unread.push(child);
        }
    }
    Some(imports)
}

fn is_tsc(words: &[String]) -> bool {
    (words.first()).is_some_and(|program| program.rsplit('/').next() == Some("tsc"))
}

/// Only what the check compiles before all else: tsc would not notice that another command had removed an output.
fn build(started: &[Started], root: &dyn Folder) -> Option<Build> {
    let is_leading = |command: &&Started| {
        is_tsc(&command.words)
            || (command.words.first()).is_none_or(|program| LAUNCHERS.contains(&program.as_str()))
    };
    let leading = &started[..started.iter().take_while(is_leading).count()];
    let mut projects = Projects {
        root,
        configs: Vec::new(),
        outputs: Vec::new(),
    };
    for command in leading.iter().filter(|command| is_tsc(&command.words)) {
        projects.add_command(&command.cwd, &command.words[1..])?;
    }
    let mut build = Build::of_each(leading, "*.tsbuildinfo", |words| {
        is_tsc(words).then(|| words.to_vec())
    })?;
    build.script = format!("{WITH_INSTALLED_PROGRAMS}\n{}", build.script);
    build.outputs.extend(projects.outputs);
    // `--build` looks only at the files that a project lists, unless its settings look new.
    build.dated_with_edits = projects.configs;
    Some(build)
}

/// Each method gives `None` for a project whose warm build would save nothing, or could differ from a cold one.
struct Projects<'a> {
    root: &'a dyn Folder,
    configs: Vec<RepoPath>,
    outputs: Vec<String>,
}

impl Projects<'_> {
    fn add_command(&mut self, cwd: &RepoPath, arguments: &[String]) -> Option<()> {
        let is_build = matches!(
            arguments.first().map(String::as_str),
            Some("-b" | "--build")
        );
        let mut words = arguments.iter().skip(usize::from(is_build));
        let mut named = Vec::new();
        let mut given = Options::new();
        while let Some(word) = words.next() {
            match word.strip_prefix("--").unwrap_or(word) {
                "-p" | "project" => named.push(words.next()?.as_str()),
                _ if is_build && !word.starts_with('-') => named.push(word),
                "-i" => drop(given.insert("incremental".to_owned(), true.into())),
                name if PATH_OPTIONS.contains(&name) => {
                    let path = cwd.resolve(words.next()?.as_bytes())?;
                    given.insert(name.to_owned(), path.as_path().to_str()?.into());
                }
                // The value of any other option is taken for a file, and leaves the check cold.
                name if word.starts_with("--") => drop(given.insert(name.to_owned(), true.into())),
                _ => return None,
            }
        }
        named.extend(named.is_empty().then_some("."));
        (named.into_iter()).try_for_each(|name| self.add(cwd, name, &given, is_build))
    }

    fn add(&mut self, from: &RepoPath, name: &str, given: &Options, is_build: bool) -> Option<()> {
        let mut config = from.resolve(name.as_bytes())?;
        if !name.ends_with(".json") {
            config = config.join(b"tsconfig.json");
        }
        if is_build && self.configs.contains(&config) {
            return Some(());
        }
        (self.configs.len() < MAX_CONFIGS).then(|| self.configs.push(config.clone()))?;
        let folder = config.parent()?;
        let settings = self.read(&config)?;
        let references = settings["references"].as_array().filter(|_| is_build);
        for reference in references.into_iter().flatten() {
            self.add(&folder, reference["path"].as_str()?, given, true)?;
        }
        if settings["files"] == Value::Array(Vec::new()) && settings["include"].is_null() {
            return Some(());
        }

        let mut options = self.options(&config, &folder, &mut MAX_CONFIGS.clone())?;
        options.extend(given.clone());
        let is_on = |name: &str| options.get(name).is_some_and(|value| value == true);
        // Without a root, an edit can move every output, and leave the old ones where tests look.
        let has_fixed_outputs = is_on("noEmit")
            || options.contains_key("outDir")
                && (options.contains_key("rootDir") || is_on("composite"));
        let is_incremental = is_on("incremental") || is_on("composite");
        if !is_incremental
            || !has_fixed_outputs
            || is_on("assumeChangesOnlyAffectDirectDependencies")
        {
            return None;
        }
        for name in ["outDir", "declarationDir"] {
            if let Some(path) = options.get(name) {
                let path = RepoPath::root().resolve(path.as_str()?.as_bytes());
                let path = path.filter(|path| !folder.is_within(path))?;
                self.outputs.push(PathPatterns::exactly(&path));
            }
        }
        Some(())
    }

    /// Those of a file and of the files that it extends. A package's are not read: shared settings name no folders.
    fn options(&self, config: &RepoPath, project: &RepoPath, left: &mut usize) -> Option<Options> {
        *left = left.checked_sub(1)?;
        let folder = config.parent()?;
        let settings = self.read(config)?;
        let extended = settings["extends"].as_str().into_iter();
        let extended = extended.chain(strings(settings.get("extends")));
        let mut options = Options::new();
        for name in extended.filter(|name| name.starts_with('.')) {
            let file = format!("{}.json", name.trim_end_matches(".json"));
            options.extend(self.options(&folder.resolve(file.as_bytes())?, project, left)?);
        }
        for (name, value) in settings["compilerOptions"]
            .as_object()
            .into_iter()
            .flatten()
        {
            let mut value = value.clone();
            if PATH_OPTIONS.contains(&name.as_str()) {
                let text = value.as_str()?;
                let path = match text.strip_prefix("${configDir}") {
                    Some(rest) => project.resolve(format!(".{rest}").as_bytes()),
                    None => folder.resolve(text.as_bytes()),
                };
                value = path?.as_path().to_str()?.into();
            }
            options.insert(name.clone(), value);
        }
        Some(options)
    }

    fn read(&self, config: &RepoPath) -> Option<Value> {
        let text = self.root.text(config.as_path().to_str()?).ok()??;
        CstRootNode::parse(&text, &Default::default())
            .ok()?
            .to_serde_value()
    }
}
