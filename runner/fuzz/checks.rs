//! Check strings, and the commands and quantities in them.

use std::process::Stdio;

use super::{compose, fuzz, mutate, pick};
use crate::model::{CheckDraft, Command, Cpus, Size, Span};

#[test]
fn a_check_string_is_refused_or_reads_the_same_when_written_again() {
    let samples = [
        "A=1 ./t 'a b' \"$(c)\" 2>&1 | d || exit 0 # e :: why :: a/b :: 1h 30m",
        "pytest a.py::b :: :: :: 0.5",
    ];
    fuzz(200, |random| {
        let sample = pick(random, &samples);
        let text =
            String::from_utf8_lossy(&mutate(random, sample.as_bytes(), samples[0].as_bytes()))
                .into_owned();
        let Ok(draft) = CheckDraft::parse(&text) else {
            return;
        };
        let command = &draft.command;
        let _ = (
            command.is_empty(),
            command.sole_program(),
            command.simple_commands(),
            command.cannot_fail(),
        );
        assert!(!command.has_pipeline() || text.contains('|'), "{text:?}");

        let fields = [
            Some(command.to_string()),
            draft.purpose.clone(),
            draft.cwd.clone(),
        ];
        let fields = fields
            .into_iter()
            .chain([draft.timeout.map(|span| span.to_string())]);
        let fields: Vec<_> = fields.map(Option::unwrap_or_default).collect();
        // Trimming can leave such a field, which cannot be written before a separator.
        if !fields
            .iter()
            .any(|field| field.split(' ').any(|word| word == "::"))
        {
            assert_eq!(
                CheckDraft::parse(&fields.join(" :: ")).ok().as_ref(),
                Some(&draft),
                "{text:?}"
            );
        }
        let words = command.words();
        assert_eq!(
            Command::Shell(Command::Argv(words.clone()).to_string()).words(),
            words,
            "{text:?}"
        );
    });
}

#[test]
fn a_quantity_that_is_taken_can_be_stored_and_read_back() {
    let pieces = [
        "1",
        "0",
        ".",
        "5",
        " ",
        "ms",
        "s",
        "d",
        "GiB",
        "t",
        "é",
        "+",
        "9223372036854775807ms",
        "99999999999",
    ];
    fuzz(200, |random| {
        let text = compose(random, &pieces, 5);
        if let Ok(span) = text.parse::<Span>() {
            assert_eq!(span.to_string().parse(), Ok(span), "{text:?}");
        }
        if let Ok(size) = text.parse::<Size>() {
            assert!(
                size.to_string().parse::<Size>().unwrap() <= size && i64::try_from(size.0).is_ok(),
                "{text:?}"
            );
        }
        if let Ok(cpus) = text.parse::<Cpus>() {
            assert_eq!(cpus.to_string().parse(), Ok(cpus), "{text:?}");
        }
    });
}

/// A pipeline that is missed would pass falsely in an image with no `pipefail`. Bash is the judge.
#[test]
fn pipefail_changes_nothing_where_no_pipeline_is_seen() {
    let pieces = [
        ": ",
        ": ",
        " ",
        "'",
        "\"",
        "\\",
        "#",
        "\n",
        "; ",
        " || ",
        "$(:)",
        "`: #`",
        "${x:- #}",
        "$'",
        "(",
        ")",
        "eval ",
        ": <<E\n",
        "\nE\n",
        ": <<E\n'\nE\n",
    ];
    let pipelines = [
        "false | :",
        "false|>/dev/null :",
        "false |</dev/null :",
        "; false |\n:",
        "; false |& :",
    ];
    let folder = tempfile::tempdir().unwrap();
    let status = |option: &str, script: &str| {
        let mut bash = std::process::Command::new("bash");
        bash.args([option, "pipefail", "-c", "--", script])
            .current_dir(&folder)
            .env_remove("BASH_ENV");
        bash.stdin(Stdio::null()).output().unwrap().status
    };
    fuzz(15, |random| {
        let script = compose(random, &pieces, 4)
            + pick(random, &pipelines)
            + pick(random, &["", "", "'", "\"", ")"]);
        if !Command::Shell(script.clone()).has_pipeline() {
            assert_eq!(status("-o", &script), status("+o", &script), "{script:?}");
        }
    });
}
