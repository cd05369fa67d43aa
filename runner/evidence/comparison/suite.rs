//! The tests that a tree's files hold, and which of them a runner means by a name.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use super::inventory::Inventory;
use crate::model::plain::shortened;
use crate::model::{Excerpt, RepoPath};
use crate::syntax::{Source, Test, is_literal, without_generics, words_in};

const MAX_EXCERPT_CHARS: usize = 2000;
/// A title that is worked out as the test runs is known by what comes before this.
const PLACEHOLDERS: [char; 2] = ['$', '%'];
const MIN_TITLE_START: usize = 3;

/// A test's place in its suite.
pub type TestId = usize;

pub struct Suite {
    pub files: BTreeMap<RepoPath, Arc<Source>>,
    tests: Vec<(RepoPath, Arc<Source>, usize)>,
    by_title: HashMap<String, Vec<TestId>>,
    templates: Vec<TestId>,
}

/// The names in one run, by the test that each stands for.
#[derive(Default)]
pub struct Located<'a> {
    pub by_test: BTreeMap<TestId, Vec<&'a str>>,
    /// Such as those that a macro makes, or in another language.
    pub others: Vec<&'a str>,
}

impl Suite {
    pub fn new(files: BTreeMap<RepoPath, Arc<Source>>) -> Self {
        let mut tests = Vec::new();
        let mut by_title = HashMap::<_, Vec<_>>::new();
        let mut templates = Vec::new();
        for (path, source) in &files {
            for (at, test) in source.tests.iter().enumerate() {
                by_title
                    .entry(test.title.clone())
                    .or_default()
                    .push(tests.len());
                templates.extend(test.title.contains(PLACEHOLDERS).then_some(tests.len()));
                tests.push((path.clone(), source.clone(), at));
            }
        }
        Self {
            files,
            tests,
            by_title,
            templates,
        }
    }

    pub fn ids(&self) -> Range<TestId> {
        0..self.tests.len()
    }

    pub fn test(&self, id: TestId) -> &Test {
        let (_, source, at) = &self.tests[id];
        &source.tests[*at]
    }

    pub fn path(&self, id: TestId) -> &RepoPath {
        &self.tests[id].0
    }

    pub fn source(&self, id: TestId) -> &Source {
        &self.tests[id].1
    }

    /// Its tokens, and those of each call to a helper in its file, so that extracting a helper loses none.
    pub fn tokens_with_helpers(&self, id: TestId) -> Vec<&str> {
        let source = self.source(id);
        let own = &self.test(id).tokens;
        let calls = own
            .windows(2)
            .filter(|pair| pair[1] == "(" || pair[1] == "!");
        let helpers = calls.filter_map(|pair| {
            let mut definitions = source.definitions.iter();
            definitions.find(|one| one.name == pair[0] && source.is_among_tests(one.range.start))
        });
        // The word that defines a helper diverts nothing.
        let helpers = helpers.flat_map(|helper| source.tokens_in(&helper.range).iter().skip(1));
        let all = own.iter().chain(helpers.map(|token| &token.text));
        let values = self.rows(id).filter(|token| is_literal(token));
        all.map(String::as_str).chain(values).collect()
    }

    /// The tokens of its cases that lie outside it: in a loop around it, or in a table that it names.
    pub fn rows(&self, id: TestId) -> impl Iterator<Item = &str> {
        let (source, test) = (self.source(id), self.test(id));
        let around = test.rows.iter().flat_map(|rows| source.tokens_in(rows));
        let uncalled = test.tokens.windows(2).filter(|two| two[1] != "(");
        let names: HashSet<_> = uncalled.map(|two| &two[0]).collect();
        let tables = source.definitions.iter().filter(move |one| {
            !one.is_type && names.contains(&one.name) && source.is_among_tests(one.range.start)
        });
        let tables = tables.flat_map(|table| source.tokens_in(&table.range));
        around.chain(tables).map(|token| token.text.as_str())
    }

    pub fn excerpt(&self, id: TestId) -> Excerpt {
        excerpt(self.path(id), self.source(id), &self.test(id).range)
    }

    pub fn locate_all<'a>(&self, names: impl Iterator<Item = &'a str>) -> Located<'a> {
        let mut located = Located::default();
        for name in names {
            match self.locate(name) {
                Some(id) => located.by_test.entry(id).or_default().push(name),
                None => located.others.push(name),
            }
        }
        located
    }

    /// The tests that ran, and were not skipped.
    pub fn locate_run<'a>(&self, run: &'a Inventory) -> Located<'a> {
        let ran = run.tests.iter().filter(|(_, tally)| tally.ran() > 0);
        self.locate_all(ran.map(|(name, _)| name.as_str()))
    }

    pub fn locate(&self, name: &str) -> Option<TestId> {
        let titled = |title: &str| self.by_title.get(title).into_iter().flatten().copied();
        let is_in = |id: TestId, language| self.source(id).language() == language;
        if let Some((file, item)) = name.split_once(".rs -") {
            let item = without_generics(item.trim());
            let item = item.rsplit("::").next()?;
            let file = format!("{file}.rs");
            let fits =
                |id: &TestId| self.test(*id).is_doc && self.path(*id).to_string().ends_with(&file);
            return titled(item).chain(titled("")).find(fits);
        }
        let words: Vec<_> = words_in(name.split('[').next()?).collect();
        let last = words.last().copied().unwrap_or_default();
        let by_word = words.iter().flat_map(|word| titled(word)).filter(|&id| {
            let test = self.test(id);
            let is_python_doc = || is_in(id, "python") && test.title == last;
            !is_in(id, "script") && (!test.is_doc || is_python_doc())
        });
        let titles: Vec<_> = name.split(" > ").collect();
        let by_template = self.templates.iter().copied().filter(|&id| {
            let start = self
                .test(id)
                .title
                .split(PLACEHOLDERS)
                .next()
                .unwrap_or_default();
            start.len() >= MIN_TITLE_START && titles.iter().any(|title| title.starts_with(start))
        });
        let by_title = titles.iter().flat_map(|title| titled(title));
        let known: HashSet<_> = words.iter().chain(&titles).copied().collect();
        let fit = |&id: &TestId| {
            let test = self.test(id);
            let scopes = test
                .scopes
                .iter()
                .map(|scope| known.contains(scope.as_str()));
            let scopes: isize = scopes.map(|is_named| if is_named { 1 } else { -1 }).sum();
            let path = self.path(id).to_string();
            let place = words_in(&path).filter(|word| known.contains(word)).count();
            let is_last = test.title == last || titles.last() == Some(&test.title.as_str());
            (!test.is_doc, is_last, scopes, place, std::cmp::Reverse(id))
        };
        let of_scripts = by_title
            .chain(by_template)
            .filter(|&id| is_in(id, "script"));
        of_scripts.chain(by_word).max_by_key(fit)
    }
}

pub fn excerpt(path: &RepoPath, source: &Source, range: &Range<usize>) -> Excerpt {
    let text = &source.text[source.lines_around(range)];
    let line = source.line_at(range.start);
    Excerpt {
        path: path.clone(),
        line,
        last_line: line + text.matches('\n').count(),
        text: shown(text),
    }
}

pub fn shown(text: &str) -> String {
    shortened(&text.replace('\r', ""), MAX_EXCERPT_CHARS)
}
