//! The ways to join a server's value for a setting with a team's, so that the stricter holds.

use std::collections::BTreeMap;

use crate::model::matches_name;

pub fn min<T: Ord + Copy>(floor: &T, team: &T) -> T {
    *floor.min(team)
}

pub fn max<T: Ord + Copy>(floor: &T, team: &T) -> T {
    *floor.max(team)
}

/// For a permission.
pub fn if_both(floor: &bool, team: &bool) -> bool {
    *floor && *team
}

/// For a demand.
pub fn if_either(floor: &bool, team: &bool) -> bool {
    *floor || *team
}

pub fn floors<T: Clone>(floor: &T, _: &T) -> T {
    floor.clone()
}

pub fn merged(
    floor: &BTreeMap<String, String>,
    team: &BTreeMap<String, String>,
) -> BTreeMap<String, String> {
    team.clone().into_iter().chain(floor.clone()).collect()
}

/// For what a team that says nothing still needs, such as the tolerations of the floor's nodes.
pub fn in_both_or_floors<T: Clone + PartialEq>(floor: &[T], team: &[T]) -> Vec<T> {
    if team.is_empty() {
        floor.to_vec()
    } else {
        in_both(floor, team)
    }
}

/// `None` is no limit.
pub fn lower_limit<T: Ord + Copy>(floor: &Option<T>, team: &Option<T>) -> Option<T> {
    floor.iter().chain(team).min().copied()
}

/// For a choice of which no value is stricter than another.
pub fn first_stated<T: Clone>(floor: &Option<T>, team: &Option<T>) -> Option<T> {
    floor.as_ref().or(team.as_ref()).cloned()
}

pub fn in_both<T: Clone + PartialEq>(floor: &[T], team: &[T]) -> Vec<T> {
    team.iter()
        .filter(|item| floor.contains(item))
        .cloned()
        .collect()
}

pub fn in_either<T: Clone + PartialEq>(floor: &[T], team: &[T]) -> Vec<T> {
    team.iter()
        .chain(floor.iter().filter(|item| !team.contains(item)))
        .cloned()
        .collect()
}

/// The patterns of either list that are surely within one of the other's.
pub fn names_in_both(floor: &[String], team: &[String]) -> Vec<String> {
    let within =
        |list: &[String], pattern: &String| list.iter().any(|wide| is_within(pattern, wide));
    let teams: Vec<_> = team
        .iter()
        .filter(|pattern| within(floor, pattern))
        .cloned()
        .collect();
    let floors = floor
        .iter()
        .filter(|pattern| within(team, pattern) && !within(&teams, pattern));
    teams.iter().chain(floors).cloned().collect()
}

/// Whether every name that `narrow` matches is sure to match `wide`.
fn is_within(narrow: &str, wide: &str) -> bool {
    let is_a_name = !narrow.contains(['*', '?', '[', '\\']);
    // Here only a star of `wide` can match a wildcard of `narrow`. A `**/` may stand for nothing, slash and all.
    let has_plain_wildcards = !narrow.contains(['[', '\\'])
        && !narrow.contains("**/")
        && !wide.contains(['?', '[', '\\']);
    narrow == wide
        || ["*", "**"].contains(&wide)
        || (is_a_name || has_plain_wildcards) && matches_name(&[wide.to_owned()], narrow)
}

fn lines(patterns: &[String]) -> Vec<String> {
    patterns
        .iter()
        .flat_map(|pattern| pattern.lines())
        .map(str::to_owned)
        .collect()
}

/// A byte order mark before the first line is passed over.
fn is_exception(line: &str) -> bool {
    line.trim_start_matches('\u{feff}').starts_with('!')
}

/// For lists as in .gitignore, where the last line that matches decides.
pub fn paths_in_both(floor: &[String], team: &[String]) -> Vec<String> {
    if floor == team {
        return team.to_vec();
    }
    let floor = lines(floor);
    let team = lines(team);
    let mut both = in_both(&floor, &team);
    both.retain(|line| !is_exception(line));
    if !both.is_empty() {
        both.extend(
            in_either(&floor, &team)
                .into_iter()
                .filter(|line| is_exception(line)),
        );
    }
    both
}

pub fn paths_in_either(floor: &[String], team: &[String]) -> Vec<String> {
    if floor == team || floor.is_empty() {
        return team.to_vec();
    } else if team.is_empty() {
        return floor.to_vec();
    }
    let floor = lines(floor);
    let team = lines(team);
    let exceptions = in_both(&floor, &team)
        .into_iter()
        .filter(|line| is_exception(line));
    exceptions
        .chain(
            in_either(&floor, &team)
                .into_iter()
                .filter(|line| !is_exception(line)),
        )
        .collect()
}

/// The team's lines that match more than the floor's.
pub fn added_paths(floor: &[String], team: &[String]) -> Vec<String> {
    let floor = lines(floor);
    lines(team)
        .into_iter()
        .filter(|line| !is_exception(line) && !floor.contains(line))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{PathPatterns, RepoPath};

    fn words(random: &mut fastrand::Rng, pieces: &[&str]) -> Vec<String> {
        let mut word = |_| {
            (0..random.usize(1..4))
                .map(|_| *random.choice(pieces).unwrap())
                .collect()
        };
        (0..3).map(&mut word).collect()
    }

    #[test]
    fn joined_patterns_allow_no_more_and_protect_no_less_than_either_list() {
        let mut random = fastrand::Rng::with_seed(11);
        let pieces = ["a", "b", "/", "*", "**/", "?", "[ab]", "!", "!a", "\n"];
        for _ in 0..3000 {
            let floor = words(&mut random, &pieces);
            let mut team = [&floor[..random.usize(..=3)], &words(&mut random, &pieces)].concat();
            random.shuffle(&mut team);
            let names = names_in_both(&floor, &team);
            let lists = [
                &floor,
                &team,
                &paths_in_both(&floor, &team),
                &paths_in_either(&floor, &team),
            ];
            let lists = lists.map(|list| PathPatterns::from_lines(list));
            for name in ["a", "b", "ab", "a/b", "b/a", "a/a/b", "ab/a"] {
                let case = format!("{name} under {floor:?} and {team:?}");
                assert!(
                    !matches_name(&names, name)
                        || matches_name(&floor, name) && matches_name(&team, name),
                    "{case}"
                );
                let path: RepoPath = name.parse().unwrap();
                let [by_floor, by_team, by_both, by_either] =
                    lists.each_ref().map(|list| list.covers(&path));
                assert!(!by_both || by_floor && by_team, "{case}");
                assert!(by_either || !by_floor && !by_team, "{case}");
            }
        }
    }
}
