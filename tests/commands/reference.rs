//! `docs/commands.md` is made from the binary's own help. `PROCTOR_TEST_UPDATE=1 cargo test reference` rewrites it.

use crate::support::World;

tests![the_reference_is_the_binarys_own_help];

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md");

fn describe(world: &World, command: &[&str], page: &mut String) {
    let help = world.plain(&[command, &["-h"]].concat()).exits(0).stdout;
    let listed = help
        .split("\n\n")
        .find_map(|part| part.strip_prefix("Commands:\n"))
        .unwrap_or_default();
    if command.is_empty() || listed.is_empty() {
        let parts = help
            .trim_end()
            .split("\n\n")
            .filter(|part| command.is_empty() || !part.starts_with("Global options:"));
        let lines = parts
            .flat_map(|part| part.lines().chain([""]))
            .filter(|line| {
                !line.starts_with("  -h, --help")
                    && !["Options:", "Print help"].contains(&line.trim())
            });
        let text = lines
            .map(str::trim_end)
            .collect::<Vec<_>>()
            .join("\n")
            .replace("\n\n\n", "\n\n");
        *page += &format!(
            "\n## {}\n\n```text\n{}\n```\n",
            [&["proctor"], command].concat().join(" "),
            text.trim_end()
        );
    }
    for name in listed
        .lines()
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name))
    {
        describe(world, &[command, &[name]].concat(), page);
    }
}

fn the_reference_is_the_binarys_own_help(world: &World) {
    let mut page = "# Commands\n\nThis page is made from `proctor COMMAND -h`.\n".to_owned();
    describe(world, &[], &mut page);
    if std::env::var_os("PROCTOR_TEST_UPDATE").is_some() {
        std::fs::write(FILE, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(FILE).unwrap() == page,
        "run `PROCTOR_TEST_UPDATE=1 cargo test reference`"
    );
}
