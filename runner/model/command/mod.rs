//! A check's command, and what can be told about it without running it.

mod certain;

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(untagged, expecting = "a command: a string, or an array of strings")]
pub enum Command {
    Shell(String),
    Argv(Vec<String>),
}

/// Words that a shell understands with no program behind them.
const SHELL_WORDS: &str = "! . : [ [[ ]] { } alias bg bind break builtin caller case cd command compgen \
    complete compopt continue coproc declare dirs disown do done echo elif else enable esac eval exec exit \
    export false fc fg fi for function getopts hash help history if in jobs kill let local logout mapfile \
    popd printf pushd pwd read readarray readonly return select set shift shopt source suspend test then \
    time times trap true type typeset ulimit umask unalias unset until wait while";

#[derive(Debug, PartialEq)]
enum Token {
    /// `literal` is false when the shell would expand part of the word.
    Word {
        text: String,
        literal: bool,
    },
    Operator(String),
}

impl Token {
    fn word(&self) -> Option<String> {
        if let Self::Word { text, .. } = self {
            Some(text.clone())
        } else {
            None
        }
    }
}

impl Default for Command {
    fn default() -> Self {
        Self::Argv(Vec::new())
    }
}

impl Command {
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Shell(script) => tokens(script)
                .iter()
                .all(|token| matches!(token, Token::Operator(_))),
            Self::Argv(argv) => argv.first().is_none_or(String::is_empty),
        }
    }

    pub fn argv(&self) -> Option<&[String]> {
        match self {
            Self::Shell(_) => None,
            Self::Argv(argv) => Some(argv),
        }
    }

    /// Every word, with its quoting removed.
    pub fn words(&self) -> Vec<String> {
        match self {
            Self::Argv(argv) => argv.clone(),
            Self::Shell(script) => tokens(script).iter().filter_map(Token::word).collect(),
        }
    }

    /// The one program that this command starts, if it is that simple.
    pub fn sole_program(&self) -> Option<String> {
        let script = match self {
            Self::Argv(argv) => return argv.first().cloned(),
            Self::Shell(script) => script,
        };
        let tokens = tokens(script.trim());
        if tokens
            .iter()
            .any(|token| matches!(token, Token::Operator(op) if !is_redirection(op)))
        {
            return None;
        }
        for token in tokens {
            let Token::Word { text, literal } = token else {
                return None;
            };
            match assigned_name(&text) {
                Some("PATH") => return None,
                Some(_) => {}
                None => {
                    // A number here is a descriptor that is being redirected.
                    let plain = literal
                        && !SHELL_WORDS.split_whitespace().any(|word| word == text)
                        && text.parse::<u32>().is_err();
                    return plain.then_some(text);
                }
            }
        }
        None
    }

    /// The words of each command in it, whether or not that is sure to run.
    pub fn simple_commands(&self) -> Vec<Vec<String>> {
        match self {
            Self::Argv(argv) => vec![argv.clone()],
            Self::Shell(script) => tokens(script)
                .split(|token| matches!(token, Token::Operator(_)))
                .map(|words| words.iter().filter_map(Token::word).collect())
                .collect(),
        }
    }

    /// Whether a shell without `pipefail` could hide a failure in this command.
    pub fn has_pipeline(&self) -> bool {
        let Self::Shell(script) = self else {
            return false;
        };
        let has_bar = |text: &str| text.replace("||", "").contains('|');
        // Inside these, quotes and `#` follow other rules, which would mislead `tokens`.
        if ["<<", "$(", "${", "$'", "`", "(("]
            .iter()
            .any(|opening| script.contains(opening))
            && has_bar(script)
        {
            return true;
        }
        let tokens = tokens(script);
        let evaluates = tokens
            .iter()
            .any(|token| matches!(token, Token::Word { text, .. } if text == "eval"));
        tokens.iter().any(|token| match token {
            Token::Operator(op) => has_bar(op),
            Token::Word { text, literal } => (evaluates || !literal) && has_bar(text),
        })
    }

    /// Whether the command ends with status 0 whatever the code under test does.
    pub fn cannot_fail(&self) -> bool {
        let always_zero = |words: &[&str]| {
            matches!(
                words,
                [
                    "true" | "/bin/true" | "/usr/bin/true" | ":" | "echo" | "printf",
                    ..
                ] | ["exit", "0"]
            )
        };
        let script = match self {
            Self::Argv(argv) => {
                return always_zero(&argv.iter().map(String::as_str).collect::<Vec<_>>());
            }
            Self::Shell(script) => script,
        };
        let tokens = tokens(script.trim().trim_end_matches(';'));
        let mut certain = false;
        let mut joiner = ";";
        let mut words = Vec::new();
        for token in tokens.iter().chain([&Token::Operator(";".to_owned())]) {
            match token {
                Token::Word { text, .. } => words.push(text.as_str()),
                // A redirection can be refused, and a group is more than this reading can follow.
                Token::Operator(op) if op == "(" || op == ")" => return false,
                Token::Operator(op) if is_redirection(op) => words.insert(0, "<redirected>"),
                Token::Operator(op) => {
                    let leaves_early = words
                        .iter()
                        .any(|word| matches!(*word, "exit" | "set" | "exec" | "trap" | "kill"));
                    let zero = always_zero(&words);
                    if leaves_early && !zero {
                        return false;
                    }
                    certain = match joiner {
                        "||" => certain || zero,
                        "&&" | "|" | "|&" => certain && zero,
                        _ => zero,
                    };
                    joiner = op;
                    words.clear();
                }
            }
        }
        certain
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shell(script) => f.write_str(script),
            Self::Argv(argv) => f.write_str(
                &argv
                    .iter()
                    .map(|word| quote(word))
                    .collect::<Vec<_>>()
                    .join(" "),
            ),
        }
    }
}

fn quote(word: &str) -> Cow<'_, str> {
    if !word.is_empty()
        && word
            .chars()
            .all(|c| c.is_alphanumeric() || "_-./:=@%+,".contains(c))
    {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''")).into()
    }
}

fn is_redirection(operator: &str) -> bool {
    operator.contains(['<', '>'])
}

fn assigned_name(word: &str) -> Option<&str> {
    let name = word.split_once('=')?.0.trim_end_matches('+');
    super::text::is_variable_name(name).then_some(name)
}

/// Splits a script roughly as a shell would. It only informs warnings and refusals, never what is run.
fn tokens(script: &str) -> Vec<Token> {
    let mut tokens = Vec::new();
    let mut characters = script.chars().peekable();
    let is_operator = |c: char| "|&;<>()\n".contains(c);
    while let Some(&first) = characters.peek() {
        if first == ' ' || first == '\t' {
            characters.next();
        } else if first == '#' {
            while characters.next_if(|&c| c != '\n').is_some() {}
        } else if is_operator(first) {
            characters.next();
            let mut operator = String::from(first);
            if "|&<>".contains(first) {
                operator.extend(characters.next_if(|&c| "|&<>".contains(c)));
            }
            tokens.push(Token::Operator(operator));
        } else {
            let mut text = String::new();
            let mut literal = true;
            let mut quote = None;
            while let Some(c) = characters
                .next_if(|&c| quote.is_some() || !(is_operator(c) || c == ' ' || c == '\t'))
            {
                match (quote, c) {
                    (Some(open), _) if open == c => quote = None,
                    (Some('\''), _) => text.push(c),
                    (None, '\'' | '"') => quote = Some(c),
                    (_, '\\') => {
                        literal = false;
                        text.extend(characters.next());
                    }
                    _ => {
                        literal &= !("$`".contains(c) || quote.is_none() && "*?[{~".contains(c));
                        text.push(c);
                    }
                }
            }
            tokens.push(Token::Word { text, literal });
        }
    }
    tokens
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str) -> Command {
        Command::Shell(script.to_owned())
    }

    #[test]
    fn only_a_simple_command_names_its_program() {
        for (script, program) in [
            ("pytest -k 'a or b'", Some("pytest")),
            ("RUST_LOG=1 cargo test 2>&1", Some("cargo")),
            ("'./my script' x", Some("./my script")),
            ("make && make test", None),
            ("$CC main.c", None),
            ("~/bin/tool", None),
            ("PATH=bin tool", None),
            ("[[ -f x ]]", None),
            ("2>log tool", None),
            ("exit 127", None),
        ] {
            assert_eq!(shell(script).sole_program().as_deref(), program, "{script}");
        }
    }

    #[test]
    fn pipelines_are_found_wherever_the_shell_would_run_them() {
        for script in [
            "false | tail -1",
            "a|b",
            "x=\"$(a | b)\"",
            "x=`a|b`",
            "eval 'a | b'",
            "a |& b",
        ] {
            assert!(shell(script).has_pipeline(), "{script}");
        }
        for script in [
            "a |>log b",
            "a |<in b",
            "cat <<E\nit's\nE\na | b",
            "echo $(a)#1; b | c",
            "a ${b:- #} | c",
        ] {
            assert!(shell(script).has_pipeline(), "{script}");
        }
        for script in ["a || b", "grep 'a|b' f", "grep \"a|b\" f", "a # b | c"] {
            assert!(!shell(script).has_pipeline(), "{script}");
        }
    }

    #[test]
    fn commands_that_always_pass_are_noticed() {
        for script in [
            "true",
            "echo ok",
            "x || true",
            "x >log || :",
            "make; echo done",
            "x || exit 0",
            "x || true;",
        ] {
            assert!(shell(script).cannot_fail(), "{script}");
        }
        for script in [
            "make && echo ok",
            "x | true",
            "set -e; x; echo ok",
            "x || exit 1; true",
            "true && x",
            "echo a >f",
        ] {
            assert!(!shell(script).cannot_fail(), "{script}");
        }
    }

    #[test]
    fn a_comment_alone_is_no_command() {
        assert!(shell("  # make test\n").is_empty());
    }
}
