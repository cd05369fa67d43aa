//! Every relative link in the manual leads to a file, and to a heading if it names one.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::{files_in, in_checkout, read};
use crate::support::World;

tests![
    every_link_and_anchor_resolves,
    a_broken_link_or_anchor_is_caught,
    the_readme_lists_every_page
];

static CODE_SPAN: LazyLock<Regex> = LazyLock::new(|| Regex::new("`[^`]*`").unwrap());
/// `[text](target)`, or the definition `[name]: target`.
static LINK: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?:\]\(|^\[[^\]]+\]: +)([^)\s]+)").unwrap());

fn every_link_and_anchor_resolves(_: &World) {
    let mut broken = Vec::new();
    for page in pages().into_iter().chain([in_checkout("README.md")]) {
        broken.extend(
            broken_links(&page)
                .iter()
                .map(|link| format!("{}: {link}", page.display())),
        );
    }
    assert!(
        broken.is_empty(),
        "these lead nowhere:\n{}",
        broken.join("\n")
    );
}

fn a_broken_link_or_anchor_is_caught(world: &World) {
    world.write(
        "other.md",
        "# Bases and `--rev`\n## Twice\n## Twice\n```sh\n# A comment\n```\n",
    );
    let sound = "[a](other.md#bases-and---rev) [b](other.md#twice-1) [c](#top) [d](src) `[e](code)` [f](https://a.invalid)";
    let broken = "[a](gone.md) [b](other.md#a-comment) [c](#gone)\n[d]: gone.png";
    world.write("page.md", format!("# Top\n{sound}\n{broken}\n"));
    assert_eq!(
        broken_links(&world.tree.join("page.md")),
        ["gone.md", "other.md#a-comment", "#gone", "gone.png"]
    );
}

fn the_readme_lists_every_page(_: &World) {
    let listed: Vec<_> = links(&in_checkout("README.md"))
        .iter()
        .map(|link| in_checkout(link))
        .collect();
    let mut unlisted = pages();
    unlisted.retain(|page| !listed.contains(page));
    assert!(unlisted.is_empty(), "README.md has no link to {unlisted:?}");
}

/// Every page of the manual but the README.
fn pages() -> Vec<PathBuf> {
    let mut pages = files_in(&in_checkout("docs"));
    pages.retain(|file| file.extension().is_some_and(|extension| extension == "md"));
    pages.extend(["CHANGELOG.md", "CONTRIBUTING.md", "SECURITY.md"].map(in_checkout));
    pages
}

fn broken_links(page: &Path) -> Vec<String> {
    links(page)
        .into_iter()
        .filter(|link| !link.contains(':') && !resolves(page, link))
        .collect()
}

fn links(page: &Path) -> Vec<String> {
    let mut links = Vec::new();
    for line in prose(&read(page)) {
        let line = CODE_SPAN.replace_all(line, "");
        links.extend(LINK.captures_iter(&line).map(|link| link[1].to_owned()));
    }
    links
}

fn resolves(page: &Path, link: &str) -> bool {
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if path.is_empty() {
        page.to_owned()
    } else {
        page.parent().unwrap().join(path)
    };
    if anchor.is_empty() {
        return target.exists();
    }
    target.is_file() && anchors(&read(&target)).iter().any(|known| known == anchor)
}

/// The lines outside code blocks.
fn prose(page: &str) -> Vec<&str> {
    let mut lines = Vec::new();
    let mut is_code = false;
    for line in page.lines() {
        if line.trim_start().starts_with("```") {
            is_code = !is_code;
        } else if !is_code {
            lines.push(line);
        }
    }
    lines
}

/// As GitHub makes them: a heading that is repeated gets a number.
fn anchors(page: &str) -> Vec<String> {
    let mut anchors = Vec::new();
    for line in prose(page).into_iter().filter(|line| line.starts_with('#')) {
        let mut plain = line
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-");
        plain.retain(|letter| letter.is_alphanumeric() || matches!(letter, '-' | '_'));
        let mut anchor = plain.clone();
        let mut repeats = 0;
        while anchors.contains(&anchor) {
            repeats += 1;
            anchor = format!("{plain}-{repeats}");
        }
        anchors.push(anchor);
    }
    anchors
}
