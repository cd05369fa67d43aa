//! The commands that a plain makefile runs for a target.

use std::collections::{BTreeMap, BTreeSet};

const MAX_EXPANSIONS: usize = 32;
const MAX_LINE_BYTES: usize = 64 << 10;
const MAX_TARGETS: usize = 200;

#[derive(Default)]
pub struct Makefile {
    variables: BTreeMap<String, String>,
    rules: BTreeMap<String, Rule>,
    default_target: Option<String>,
}

#[derive(Default)]
struct Rule {
    prerequisites: Vec<String>,
    recipe: Vec<String>,
}

impl Makefile {
    /// Whatever is conditional is left out. `overrides` are the variables that make was given.
    pub fn parse(text: &str, overrides: &BTreeMap<String, String>) -> Self {
        let mut makefile = Self::default();
        let mut targets: Vec<String> = Vec::new();
        let mut conditional_depth = 0_usize;
        let mut uncertain = BTreeSet::new();
        for line in text
            .replace("\\\n", " ")
            .lines()
            .filter(|_| !text.contains(".ONESHELL"))
        {
            if let Some(command) = line.strip_prefix('\t') {
                for target in targets.iter().filter(|_| conditional_depth == 0) {
                    let command = command
                        .trim_start_matches(['@', '-', '+', ' ', '\t'])
                        .to_owned();
                    makefile
                        .rules
                        .entry(target.clone())
                        .or_default()
                        .recipe
                        .push(command);
                }
                continue;
            }
            let line = line.split('#').next().unwrap_or_default().trim();
            match line.split([' ', '(']).next() {
                Some("ifeq" | "ifneq" | "ifdef" | "ifndef" | "define") => conditional_depth += 1,
                Some("endif" | "endef") => conditional_depth = conditional_depth.saturating_sub(1),
                _ => {}
            }
            if let Some((name, value)) = line.split_once('=') {
                let is_appended = name.ends_with('+');
                let name = name
                    .trim_end_matches([':', '?', '+'])
                    .trim()
                    .trim_start_matches("export ");
                let known = makefile.variables.entry(name.to_owned()).or_default();
                *known = if is_appended {
                    format!("{known} {value}")
                } else {
                    value.trim().to_owned()
                };
                uncertain.extend((conditional_depth > 0).then(|| name.to_owned()));
                targets.clear();
            } else if let Some((names, prerequisites)) = line.split_once(':') {
                let names = names.split_whitespace().filter(|_| conditional_depth == 0);
                targets = names.take(MAX_TARGETS).map(str::to_owned).collect();
                let (prerequisites, command) =
                    prerequisites.split_once(';').unwrap_or((prerequisites, ""));
                for target in &targets {
                    let rule = makefile.rules.entry(target.clone()).or_default();
                    rule.prerequisites
                        .extend(prerequisites.split_whitespace().map(str::to_owned));
                    rule.recipe
                        .push(command.trim_start_matches(['@', ' ']).to_owned());
                }
                let first = targets
                    .iter()
                    .find(|target| !target.starts_with('.'))
                    .cloned();
                makefile.default_target = makefile.default_target.take().or(first);
            }
        }
        makefile
            .variables
            .retain(|name, _| !uncertain.contains(name));
        makefile
            .variables
            .insert("MAKE".to_owned(), "make".to_owned());
        makefile.variables.extend(overrides.clone());
        makefile
    }

    /// A target that `may_be_up_to_date` is left out, with all that it needs.
    pub fn commands(
        &self,
        goals: &[&str],
        may_be_up_to_date: &dyn Fn(&str) -> bool,
    ) -> Vec<String> {
        let default = self
            .variables
            .get(".DEFAULT_GOAL")
            .or(self.default_target.as_ref());
        let mut waiting: Vec<&str> = goals.to_vec();
        waiting.extend(default.filter(|_| goals.is_empty()).map(String::as_str));
        let is_phony = |target: &str| {
            self.rules
                .get(".PHONY")
                .is_some_and(|phony| phony.prerequisites.iter().any(|name| name == target))
        };
        let mut seen = BTreeSet::new();
        let mut commands = Vec::new();
        while let Some(target) = waiting.pop() {
            let Some(rule) = self.rules.get(target) else {
                continue;
            };
            if seen.len() < MAX_TARGETS
                && seen.insert(target)
                && (is_phony(target) || !may_be_up_to_date(target))
            {
                waiting.extend(rule.prerequisites.iter().map(String::as_str));
                commands.extend(rule.recipe.iter().map(|command| self.expand(command)));
            }
        }
        commands
    }

    /// What it does not know stays as it is written, where the reading of the command then ends.
    fn expand(&self, command: &str) -> String {
        let mut command = command.to_owned();
        for _ in 0..MAX_EXPANSIONS {
            let known = command.match_indices('$').find_map(|(start, _)| {
                let (name, _) = command[start + 1..]
                    .strip_prefix(['(', '{'])?
                    .split_once([')', '}'])?;
                Some((
                    start..start + name.len() + "$()".len(),
                    self.variables.get(name)?,
                ))
            });
            let Some((reference, value)) = known.filter(|_| command.len() < MAX_LINE_BYTES) else {
                break;
            };
            command.replace_range(reference, value);
        }
        command.replace("$$", "$")
    }
}
