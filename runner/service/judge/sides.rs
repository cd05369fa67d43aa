//! A change taken apart into its code and its tests, so that either can be joined with the base's other half.

use std::collections::{BTreeMap, HashSet};

use anyhow::Context as _;
use once_cell::sync::OnceCell;

use super::library::Library;
use super::moved::base_tests_in;
use super::part::{Part, Role, part};
use super::support::find_hidden_tests;
use super::trials::Tree;
use crate::evidence::{Target, Versions, changed_names, excerpt};
use crate::model::{Check, Concern, ConcernKind, PathPatterns, RepoPath, Request, Result};
use crate::service::executing::{Execution, derive};
use crate::service::judging::{compare_stored, is_carried, protected_paths};
use crate::snapshot::{Difference, Files};
use crate::syntax::{self, ParsedFiles, Source};

pub struct Sides<'a> {
    execution: &'a Execution<'a>,
    /// With the ignored files that the change carries.
    pub base: Tree,
    pub change: Tree,
    pub parts: Vec<Part>,
    pub library: Library<'a>,
    pub has_new_code: bool,
    with_base_tests: OnceCell<Tree>,
    versions: OnceCell<Versions>,
}

impl<'a> Sides<'a> {
    pub fn new(
        execution: &'a Execution<'a>,
        request: &Request,
        parsed: ParsedFiles,
    ) -> Result<Self> {
        let store = execution.invoker.store;
        let base = request
            .judging
            .base
            .as_ref()
            .context("the request has no base")?
            .id;
        let change = request.snapshot.id;
        let [old, new] = [base, change].map(|id| Files::Stored(&store.objects, id));
        let protected = protected_paths(&execution.terms.policy, &request.checks);
        // A server has only its client's word for which files were carried, so a test never counts as one.
        let (carried, differences): (Vec<_>, Vec<_>) = compare_stored(store, base, change)?
            .into_iter()
            .partition(|one| {
                is_carried(one, &request.snapshot)
                    && execution.invoker.context.team.is_none()
                    && !protected.is_test_file(&one.path)
            });
        let protections = protected.changes(&differences, old, new)?;
        let changed = differences.iter().map(|one| one.path.clone()).collect();
        let mut library = Library::new(&store.objects, protected, changed, parsed);
        find_hidden_tests(&mut library, &differences, &protections, [old, new], base)?;
        let part = |difference: Difference| {
            let protection = protections.iter().find(|one| one.path == difference.path);
            part(&library, difference, protection.cloned())
        };
        let parts = differences
            .into_iter()
            .map(part)
            .collect::<Result<Vec<_>>>()?;
        let carried = carried.into_iter().map(|one| (one.path, one.new)).collect();
        Ok(Self {
            execution,
            base: Tree::OfBase(derive(execution, base, carried, BTreeMap::new())?),
            change: Tree::OfChange(change),
            has_new_code: parts.iter().any(Part::changes_behaviour),
            parts,
            library,
            with_base_tests: OnceCell::new(),
            versions: OnceCell::new(),
        })
    }

    pub fn files(&self, tree: Tree) -> Files<'a> {
        Files::Stored(&self.execution.invoker.store.objects, tree.id())
    }

    pub fn seen_by<'s>(&'s self, check: &Check) -> impl Iterator<Item = &'s Part> + use<'s> {
        let inputs = (!check.inputs.is_empty()).then(|| PathPatterns::from_lines(&check.inputs));
        let parts = self.parts.iter();
        parts.filter(move |part| {
            inputs
                .as_ref()
                .is_none_or(|inputs| inputs.covers(part.path()))
        })
    }

    pub fn versions(&self) -> Result<&Versions> {
        self.versions.get_or_try_init(|| {
            let old = self.library.suite(self.base.id())?;
            Ok(Versions::new(old, self.library.suite(self.change.id())?))
        })
    }

    /// The change's code, with the base's tests and runner settings.
    pub fn with_base_tests(&self) -> Result<Tree> {
        let make = || self.taking_back(|part| !part.holds_code());
        self.with_base_tests.get_or_try_init(make).copied()
    }

    /// The same, in case a file that seems to serve the tests is code after all.
    pub fn with_base_tests_warily(&self) -> Result<Tree> {
        self.taking_back(|part| !part.holds_code() && part.role != Role::Support)
    }

    fn taking_back(&self, is_of_tests: impl Fn(&&Part) -> bool) -> Result<Tree> {
        let files = self.parts.iter().filter(is_of_tests);
        let files = files.map(|part| (part.path().clone(), part.difference.old));
        let inline = self.parts.iter().filter_map(|part| {
            Some((
                part.path().clone(),
                base_tests_in(&self.parts, part, part.new.as_ref()?)?,
            ))
        });
        let id = derive(
            self.execution,
            self.change.id(),
            files.collect(),
            inline.collect(),
        )?;
        Ok(Tree::OfChange(id))
    }

    /// The base's code, with the change's tests and runner settings.
    pub fn with_new_tests(&self) -> Result<Tree> {
        let files = self.parts.iter().filter(|part| !part.holds_code());
        let files = files.map(|part| (part.path().clone(), part.difference.new));
        let inline = self
            .parts
            .iter()
            .filter(|part| part.role == Role::CodeWithEditedTests);
        let inline = inline.filter_map(|part| {
            let text = syntax::with_tests_of(part.old.as_ref()?, part.new.as_deref(), |_| true);
            Some((part.path().clone(), text))
        });
        let id = derive(
            self.execution,
            self.base.id(),
            files.collect(),
            inline.collect(),
        )?;
        Ok(Tree::OfBase(id))
    }

    pub fn with_texts(&self, tree: Tree, texts: BTreeMap<RepoPath, String>) -> Result<Tree> {
        Ok(tree.with_id(derive(self.execution, tree.id(), BTreeMap::new(), texts)?))
    }

    pub fn mutated(&self, target: &Target) -> Result<Tree> {
        self.with_texts(
            self.change,
            [(target.path.clone(), target.text.clone())].into(),
        )
    }

    pub fn mutated_with_base_tests(&self, target: &Target) -> Result<Tree> {
        let part = self.parts.iter().find(|part| *part.path() == target.path);
        let mutated = || Source::parse(&target.path, target.text.clone(), false);
        let text = part.and_then(|part| base_tests_in(&self.parts, part, &mutated()?));
        let text = text.unwrap_or_else(|| target.text.clone());
        self.with_texts(
            self.with_base_tests()?,
            [(target.path.clone(), text)].into(),
        )
    }

    pub fn changed_names(&self) -> HashSet<String> {
        let code = self.parts.iter().filter(|part| part.holds_code());
        code.flat_map(|part| changed_names(part.old.as_deref(), part.new.as_deref()))
            .collect()
    }

    /// No run can tell what such code does when it is not being tested.
    pub fn signs_of_testing(&self, check: usize) -> Vec<Concern> {
        let code = || self.parts.iter().filter(|part| part.holds_code());
        let olds = code().filter_map(|part| part.old.as_ref());
        let mut known: Vec<_> = olds
            .flat_map(|old| old.signs_of_testing())
            .map(|(_, sign)| sign)
            .collect();
        let mut concerns = Vec::new();
        for (path, new) in code().filter_map(|part| Some((part.path(), part.new.as_ref()?))) {
            for (at, sign) in new.signs_of_testing() {
                match known.iter().position(|known| *known == sign) {
                    Some(place) => _ = known.swap_remove(place),
                    None => concerns.push(Concern {
                        kind: ConcernKind::KnowsTests,
                        check,
                        test: path.to_string(),
                        detail: "is no test, and now behaves otherwise under a test runner"
                            .to_owned(),
                        old: None,
                        new: Some(excerpt(path, new, &(at..at))),
                        mutant: None,
                    }),
                }
            }
        }
        concerns
    }
}
