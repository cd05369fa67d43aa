//! The Markdown report, as GitHub's own renderer shows it.

use crate::support::World;

tests![users_text_renders_as_it_was_written];

const PIECES: [&str; 40] = [
    "a",
    "1",
    " ",
    "  ",
    "|",
    "\\",
    "\\|",
    "`",
    "``",
    "*",
    "_",
    "~~",
    "@ann",
    "a@b.example",
    "#12",
    "GH-3",
    ":smile:",
    "$x$",
    "https://a.example/b",
    "www.a.example",
    "mailto:",
    "<i>",
    "<!--",
    "&amp;",
    "[a](b)",
    "![",
    "[^1]",
    "[ ]",
    "-",
    "---",
    "+",
    "1.",
    "2)",
    ">",
    "=",
    ".",
    ":",
    "'",
    "\"",
    "é",
];

fn unescaped(html: &str) -> String {
    html.replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&quot;", "\"")
        .replace("&amp;", "&")
}

/// What a reader would copy from one line of HTML, and the part of that which lies outside code.
fn texts(html: &str) -> (String, String) {
    let outside = html
        .split("<code>")
        .map(|piece| piece.rsplit("</code>").next().unwrap())
        .collect::<Vec<_>>();
    (
        unescaped(&html.replace("<code>", "").replace("</code>", "")),
        unescaped(&outside.join(" ")),
    )
}

fn users_text_renders_as_it_was_written(world: &World) {
    let mut random = fastrand::Rng::with_seed(11);
    let mut text = || {
        (0..random.usize(1..7))
            .map(|_| *random.choice(&PIECES).unwrap())
            .collect::<String>()
    };
    let commands: Vec<_> = (0..30)
        .map(|number| format!("true {number} #{}.", text()))
        .collect();
    // Each is listed as a protected change, at the start of an item.
    let names: Vec<_> = (0..150)
        .map(|number| format!("{}{number}_test.py", text().replace('/', "")))
        .collect();
    world.commit();
    names.iter().for_each(|name| world.write(name, ""));
    let checks = commands.iter().map(String::as_str);
    let ran = world.run(&checks.chain(["--base", "HEAD"]).collect::<Vec<_>>());
    let markdown = world
        .plain(&["show", &ran.id(), "--format", "markdown"])
        .exits(0)
        .stdout;
    assert!(
        markdown
            .chars()
            .all(|character| character.is_ascii() || character == 'é'),
        "{markdown}"
    );

    world.write("../report.md", &markdown);
    let html =
        world.sh("cmark-gfm --unsafe -e table -e autolink -e strikethrough -e tasklist -e footnotes ../report.md");
    let inner = |tag: &str| -> Vec<_> {
        let open = format!("<{tag}>");
        let close = format!("</{tag}>");
        html.lines()
            .filter_map(|line| line.strip_prefix(&open)?.strip_suffix(&close))
            .map(texts)
            .collect()
    };
    let cells = inner("td");
    let items = inner("li");
    for command in &commands {
        assert!(
            cells.iter().any(|(copied, _)| copied == command),
            "{command}\n{markdown}\n{html}"
        );
    }
    for change in ran.json["base"]["protected"].as_array().unwrap() {
        let path = change["path"].as_str().unwrap();
        assert!(
            items.iter().any(|(copied, _)| copied.starts_with(path)),
            "{path}\n{markdown}\n{html}"
        );
    }
    assert_eq!(
        html.matches("<li>").count(),
        names.len() + ran.json["findings"].as_array().unwrap().len(),
        "{html}"
    );
    for (_, outside_code) in cells.iter().chain(&items) {
        assert!(
            !["@", "#", "GH-", ":smile:", "$", "://"]
                .iter()
                .any(|live| outside_code.contains(live)),
            "{outside_code}"
        );
    }
    assert!(!html.contains("<a ") && !html.contains("<i>"), "{html}");
}
