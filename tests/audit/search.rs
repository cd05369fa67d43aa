//! Filtering, paging and exporting the list of requests.

use serde_json::Value;

use crate::support::World;

tests![
    each_filter_chooses_its_requests_page_by_page,
    users_text_stays_text_in_every_format
];

/// Follows the cursor, one request at a time.
fn ids(world: &World, filter: &[&str]) -> Vec<String> {
    let mut ids: Vec<String> = Vec::new();
    loop {
        let before = ids
            .last()
            .map(|last| vec!["--before", last])
            .unwrap_or_default();
        let page = world
            .proctor(&[&["list", "--limit", "1"], filter, &before].concat())
            .exits(0);
        ids.extend(
            page.json
                .pointer("/requests/0/id")
                .and_then(Value::as_str)
                .map(str::to_owned),
        );
        if page.json["next"].is_null() {
            return ids;
        }
    }
}

fn each_filter_chooses_its_requests_page_by_page(world: &World) {
    let commit = world.commit();
    let mut all = vec![world.run(&["true"]), world.run(&["false", "exit 2"])];
    world.write("top.txt", "edited");
    world.set("USER", "ada");
    all.extend([world.run(&["true", "false"]), world.create(&["true"])]);
    let snapshot = &all[2].text("/snapshot/id")[..8];
    let time = all[2].text("/created_at");
    let cases: [(&[&str], &[usize]); 14] = [
        (&[], &[3, 2, 1, 0]),
        (&["--outcome", "failed"], &[2, 1]),
        (&["--outcome", "not_run"], &[3]),
        (&["--verdict", "pass"], &[0]),
        (&["--verdict", "fail", "--outcome", "succeeded"], &[2]),
        (&["--requester", "ada"], &[3, 2]),
        (&["--requester", "tester", "--outcome", "failed"], &[1]),
        (&["--snapshot", snapshot], &[3, 2]),
        (&["--commit", &commit[..7]], &[1, 0]),
        (&["--commit", &commit, "--verdict", "fail"], &[1]),
        (&["--since", time], &[3, 2]),
        (&["--since", "1h", "--until", time], &[1, 0]),
        (&["--since", "2001-01-31", "--outcome", "failed"], &[2, 1]),
        (&["--until", "2001-01-31 09:00+01:00"], &[]),
    ];
    for (filter, expected) in cases {
        assert_eq!(
            ids(world, filter),
            expected.iter().map(|&at| all[at].id()).collect::<Vec<_>>(),
            "{filter:?}"
        );
    }
    for time in ["01/02/2030", "2030", "yesterday"] {
        world
            .proctor(&["list", "--since", time])
            .invalid("invalid_usage")
            .says("2030-01-31");
    }
    world
        .proctor(&["list", "--commit", "main"])
        .invalid("invalid_id");
    world
        .proctor(&["list", "--outcome", "green"])
        .invalid("invalid_usage")
        .says("succeeded");
}

fn users_text_stays_text_in_every_format(world: &World) {
    world.set("USER", "@ada\x1b[2J");
    let command = "=1+1 # \"é\",;\n\u{9b}\u{202e}";
    world.run(&[&format!("{command} :: -2+3"), "true"]);
    world.run(&["true"]);
    let list = |format| {
        world
            .plain(&["list", "--format", format])
            .never_says("\x1b")
            .never_says("\u{9b}")
            .never_says("\u{202e}")
            .stdout
    };
    assert!(list("text").contains("@ada\\u{1b}"));

    let lines: Vec<Value> = list("jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(
        (&lines[1]["checks"][0]["command"], lines.len()),
        (&command.into(), 2)
    );
    assert_eq!(
        world.proctor(&["list"]).json["requests"],
        Value::Array(lines)
    );

    assert!(
        world
            .sh("! ../../proctor list --format csv 2>&1 > /dev/full")
            .contains("No space left")
    );
    let text = list("csv");
    let rows: Vec<std::collections::BTreeMap<String, String>> =
        csv::Reader::from_reader(text.as_bytes())
            .deserialize()
            .map(Result::unwrap)
            .collect();
    let cells = [
        "requester",
        "command",
        "purpose",
        "check",
        "outcome",
        "exit_code",
    ]
    .map(|column| rows[1][column].as_str());
    assert_eq!(
        cells,
        [
            "'@ada\\u{1b}[2J",
            "'=1+1 # \"é\",;\\n\\u{9b}\\u{202e}",
            "'-2+3",
            "1",
            "failed",
            "127"
        ]
    );
    assert_eq!(
        (
            rows.len(),
            world
                .plain(&["list", "--format", "csv", "--limit", "1"])
                .stdout
                .lines()
                .count()
        ),
        (3, 2)
    );
}
