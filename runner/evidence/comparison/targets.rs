//! Which mutants would show that an edit has blunted the tests: those in the code that the edit names, and in what
//! that code calls.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::ops::Range;

use super::strictness::is_patch;
use super::suite::{Suite, TestId, excerpt, shown};
use super::versions::Versions;
use crate::model::{Mutation, RepoPath};
use crate::syntax::{Mutant, Source, Splice, Token, words_in};

/// How many mutants each kind of edit gets.
const FOR_A_DOUBTFUL_TEST: usize = 24;
const FOR_SUPPORT: usize = 12;
const FOR_A_PLAIN_EDIT: usize = 3;
/// Beside those.
const MAX_BLURS: usize = 4;
const MAX_CALL_DEPTH: usize = 3;
/// A name such as `new` has many definitions.
const MAX_NAMESAKES: usize = 3;
const MAX_DEFINITIONS: usize = 60;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    /// An old test that was edited.
    Test(TestId),
    /// Any other edit among the tests: to a helper, a fixture, data or settings.
    File(RepoPath),
    /// An edit of such a file that only imports, or adds tests.
    Imports(RepoPath),
}

/// An edit to one file of the change.
#[derive(Clone)]
pub struct Target {
    pub path: RepoPath,
    pub text: String,
    pub mutation: Mutation,
}

impl Target {
    pub(super) fn new(path: &RepoPath, source: &Source, splice: &Splice) -> Self {
        let lines = source.lines_around(&splice.range);
        let before = &source.text[lines.start..splice.range.start];
        let after = source
            .text
            .get(splice.range.end..lines.end)
            .unwrap_or_default();
        Self {
            path: path.clone(),
            text: source.with(vec![splice.clone()]),
            mutation: Mutation {
                lines: excerpt(path, source, &splice.range),
                tried: shown(format!("{before}{}{after}", splice.with).trim_end()),
            },
        }
    }
}

pub struct MutantPlan {
    /// In the order in which to try them, each with the edits that it is for.
    pub targets: Vec<(Target, Vec<Subject>)>,
    pub subjects: BTreeSet<Subject>,
}

struct Wish {
    subject: Subject,
    /// The file that the words come from.
    near: RepoPath,
    /// Those that the edit itself touches, and then the rest.
    words: [Vec<String>; 2],
    most: usize,
}

type Place<'a> = (&'a RepoPath, &'a Source, &'a Range<usize>, bool);

impl MutantPlan {
    /// `ran` are the old tests that the check runs. Those `in_doubt` need a waiver already. `edited` are the files
    /// whose tests, support or settings differ.
    pub fn new(
        versions: &Versions,
        ran: &BTreeSet<TestId>,
        in_doubt: &BTreeSet<TestId>,
        edited: &[RepoPath],
        most: usize,
    ) -> Self {
        let mut wishes: Vec<_> = (ran
            .difference(in_doubt)
            .filter(|&&id| !versions.is_kept(id)))
        .map(|&id| wish_for_test(versions, id))
        .collect();
        let added = versions.added();
        wishes
            .extend((edited.iter()).filter_map(|path| wish_for_file(versions, ran, &added, path)));
        let languages: HashSet<_> = ran
            .iter()
            .map(|&id| versions.old.source(id).language())
            .collect();
        let index = Index::new(versions, &languages);
        let mut wanted = Vec::new();
        for wish in &wishes {
            let mutants = index.mutants_for(wish).into_iter().enumerate();
            // A plain edit waits until the others have had a few each.
            let delay = if wish.most == FOR_A_PLAIN_EDIT { 4 } else { 0 };
            wanted.extend(mutants.map(|(turn, found)| (turn + delay, found, &wish.subject)));
        }
        wanted.sort_by_key(|(turn, ..)| *turn);
        let mut targets: Vec<(Target, Vec<Subject>)> = Vec::new();
        let mut places = Vec::new();
        for (_, (path, source, mutant), subject) in wanted {
            match places.iter().position(|known| *known == (path, mutant)) {
                Some(at) => targets[at].1.push(subject.clone()),
                None if targets.len() < most => {
                    places.push((path, mutant));
                    targets.push((
                        Target::new(path, source, &mutant.splice),
                        vec![subject.clone()],
                    ));
                }
                None => {}
            }
        }
        Self {
            targets,
            subjects: wishes.into_iter().map(|wish| wish.subject).collect(),
        }
    }
}

fn words_of<'a>(tokens: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let mut seen = HashSet::new();
    let words = tokens.into_iter().flat_map(|token| words_in(token));
    words
        .filter(|word| seen.insert(*word))
        .map(str::to_owned)
        .collect()
}

/// The lines that only one side has.
fn differing<'a>(old: Vec<Vec<&'a Token>>, new: Vec<Vec<&'a Token>>) -> Vec<&'a Token> {
    let mut lines = BTreeMap::<Vec<&str>, (isize, Vec<&Token>)>::new();
    for (side, step) in [(old, -1), (new, 1)] {
        for line in side {
            let key = line.iter().map(|token| token.text.as_str()).collect();
            lines.entry(key).or_insert((0, line)).0 += step;
        }
    }
    let unequal = lines.into_values().filter(|(balance, _)| *balance != 0);
    unequal.flat_map(|(_, line)| line).collect()
}

fn in_lines<'a>(tokens: impl Iterator<Item = &'a Token>) -> Vec<Vec<&'a Token>> {
    let tokens: Vec<_> = tokens.collect();
    tokens
        .chunk_by(|a, b| a.line == b.line)
        .map(<[_]>::to_vec)
        .collect()
}

fn wish_for_test(versions: &Versions, id: TestId) -> Wish {
    let lines_of = |suite: &'_ Suite, id| {
        let tokens = suite.source(id).tokens_in(&suite.test(id).range);
        tokens.to_vec()
    };
    let test = versions.old.test(id);
    let successors = versions.successors(id);
    let old = lines_of(&versions.old, id);
    let new: Vec<_> = successors
        .iter()
        .flat_map(|&id| lines_of(&versions.new, id))
        .collect();
    let touched = differing(in_lines(old.iter()), in_lines(new.iter()));
    let is_plain = versions.keeps_assertions(id);
    Wish {
        subject: Subject::Test(id),
        near: versions.old.path(id).clone(),
        words: [
            words_of(touched.into_iter().map(|token| &token.text)),
            words_of(&test.tokens),
        ],
        most: if is_plain {
            FOR_A_PLAIN_EDIT
        } else {
            FOR_A_DOUBTFUL_TEST
        },
    }
}

/// Whether code may replace something that other tests use.
fn patches(tokens: &[&String]) -> bool {
    let assigns = |three: &[&String]| three[2] == "=" && (three[0] == "." || three[1] == "]");
    tokens.iter().any(|token| is_patch(token)) || tokens.windows(3).any(assigns)
}

fn wish_for_file(
    versions: &Versions,
    ran: &BTreeSet<TestId>,
    added: &HashSet<TestId>,
    path: &RepoPath,
) -> Option<Wish> {
    let Versions { old, new, .. } = versions;
    let sides = [old, new].map(|suite| suite.files.get(path));
    let [old_lines, new_lines] =
        sides.map(|source| in_lines(source.into_iter().flat_map(|source| source.test_support())));
    let support = differing(old_lines, new_lines);
    let mut touched: Vec<_> = support.iter().map(|token| &token.text).collect();
    let own: Vec<_> = new.ids().filter(|&id| new.path(id) == path).collect();
    let new_tests = own.iter().filter(|id| added.contains(id));
    let new_tests = new_tests.map(|&id| Vec::from_iter(&new.test(id).tokens));
    let patching: Vec<_> = new_tests
        .filter(|tokens| patches(tokens))
        .flatten()
        .collect();
    // The runner's names may not have led to these, though it runs them.
    let unseen = old.ids().filter(|&id| {
        old.path(id) == path && !ran.contains(&id) && !versions.is_kept(id) && !old.test(id).is_doc
    });
    let unseen: Vec<_> = unseen.flat_map(|id| &old.test(id).tokens).collect();
    let is_code = sides.iter().any(Option::is_some);
    let only_adds_tests =
        sides[0].is_none() && !own.is_empty() && own.iter().all(|id| added.contains(id));
    let is_harmless = touched.is_empty() || only_adds_tests && !patches(&touched);
    if is_code && is_harmless && patching.is_empty() && unseen.is_empty() {
        // What a new file does as it loads can still switch the runner's failures off.
        return support.iter().any(|token| !token.is_import).then(|| Wish {
            subject: Subject::Imports(path.clone()),
            near: path.clone(),
            words: Default::default(),
            most: 0,
        });
    }
    let is_plain = is_code
        && unseen.is_empty()
        && (is_harmless || support.iter().all(|token| token.is_import));
    touched.extend(patching.into_iter().chain(unseen));
    let touched = words_of(touched);
    let name = path.as_path().file_stem()?.to_string_lossy();
    let defined = sides
        .iter()
        .flatten()
        .flat_map(|source| &source.definitions);
    let is_touched = |word: &String| touched.contains(word);
    let mut provided: HashSet<_> = defined
        .map(|one| &one.name)
        .filter(|name| is_touched(name))
        .map(String::as_str)
        .collect();
    provided.extend(words_in(&name).last());
    let mut users: Vec<_> = ran.iter().copied().collect();
    users.sort_by_cached_key(|&id| {
        let mut words = old.test(id).tokens.iter().flat_map(|token| words_in(token));
        (
            !words.any(|word| provided.contains(word)),
            old.path(id) != path,
        )
    });
    let used = words_of(users.into_iter().flat_map(|id| &old.test(id).tokens));
    Some(Wish {
        subject: match is_plain {
            true => Subject::Imports(path.clone()),
            false => Subject::File(path.clone()),
        },
        near: path.clone(),
        words: [touched, used],
        most: if is_plain {
            FOR_A_PLAIN_EDIT
        } else {
            FOR_SUPPORT
        },
    })
}

/// Definitions by name: the change's code, and the helpers of both versions' tests.
struct Index<'a>(HashMap<&'a str, Vec<Place<'a>>>);

impl<'a> Index<'a> {
    fn new(versions: &'a Versions, languages: &HashSet<&str>) -> Self {
        let mut index = HashMap::<_, Vec<_>>::new();
        for (suite, has_code) in [(&versions.new, true), (&versions.old, false)] {
            let files = suite.files.iter();
            for (path, source) in files.filter(|(_, source)| languages.contains(source.language()))
            {
                for one in &source.definitions {
                    if has_code || source.is_among_tests(one.range.start) {
                        let place = (path, &**source, &one.range, one.is_type);
                        index.entry(one.name.as_str()).or_default().push(place);
                    }
                }
            }
        }
        Self(index)
    }

    fn namesakes(&self, word: &str, near: &RepoPath) -> Vec<Place<'a>> {
        let near = near.to_string();
        let near: HashSet<_> = near.split(['/', '.', '_', '-']).collect();
        let mut found = self.0.get(word).cloned().unwrap_or_default();
        found.sort_by_cached_key(|(path, ..)| {
            let path = path.to_string();
            let shared = path
                .split(['/', '.', '_', '-'])
                .filter(|part| near.contains(part));
            std::cmp::Reverse(shared.count())
        });
        let (helpers, code): (Vec<_>, Vec<_>) = (found.into_iter())
            .partition(|(_, source, range, _)| source.is_among_tests(range.start));
        let some = |all: Vec<_>| all.into_iter().take(MAX_NAMESAKES);
        some(code).chain(some(helpers)).collect()
    }

    /// The nearer a definition is to the edit, the more of its mutants come early.
    fn mutants_for(&self, wish: &Wish) -> Vec<(&'a RepoPath, &'a Source, &'a Mutant)> {
        let seeds = (wish.words.iter().zip([0, 2]))
            .flat_map(|(words, delay)| words.iter().map(move |word| (word.as_str(), 0, delay)));
        let mut waiting: VecDeque<_> = seeds.collect();
        let mut seen = HashSet::new();
        let mut found = Vec::new();
        let mut blurs = Vec::new();
        let mut definitions = 0;
        while let Some((word, depth, delay)) = waiting.pop_front() {
            if !seen.insert(word) || definitions >= MAX_DEFINITIONS {
                continue;
            }
            for (path, source, range, is_type) in self.namesakes(word, &wish.near) {
                let words = source
                    .tokens_in(range)
                    .iter()
                    .flat_map(|token| words_in(&token.text));
                if source.is_among_tests(range.start) {
                    for word in words.filter(|_| !is_type) {
                        waiting.push_front((word, depth, delay));
                    }
                    continue;
                }
                definitions += 1;
                let delay = delay + if is_type { 6 } else { 0 };
                let mutants = spread_over_lines(source, range).into_iter().enumerate();
                found.extend(mutants.map(|(turn, mutant)| (turn + delay, (path, source, mutant))));
                let mut cued = source.blurs(&wish.words[0]);
                cued.retain(|blur| range.contains(&blur.splice.range.start));
                blurs.extend(cued.into_iter().map(|blur| (delay, (path, source, blur))));
                let called = words.filter(|_| depth < MAX_CALL_DEPTH && !is_type);
                waiting.extend(called.map(|word| (word, depth + 1, delay + 4)));
            }
        }
        let mut places = HashSet::new();
        let mut chosen = Vec::new();
        for (mut all, most) in [(blurs, MAX_BLURS.min(wish.most)), (found, wish.most)] {
            all.sort_by_key(|(turn, _)| *turn);
            let all = all.into_iter().map(|(_, found)| found);
            let distinct = all.filter(|&(path, _, mutant)| {
                places.insert((path, mutant.splice.range.start, &mutant.splice.with))
            });
            chosen.extend(distinct.take(most));
        }
        chosen
    }
}

/// The likeliest of each line, then the next of each.
fn spread_over_lines<'a>(source: &'a Source, range: &Range<usize>) -> Vec<&'a Mutant> {
    let inside = source.mutants().iter();
    let inside: Vec<_> = inside
        .filter(|mutant| range.contains(&mutant.splice.range.start))
        .collect();
    let lines = inside.chunk_by(|a, b| a.line == b.line);
    let mut turns: Vec<_> = lines
        .flat_map(|line| line.iter().copied().enumerate())
        .collect();
    turns.sort_by_key(|(turn, mutant)| (*turn, mutant.rank));
    turns.into_iter().map(|(_, mutant)| mutant).collect()
}
