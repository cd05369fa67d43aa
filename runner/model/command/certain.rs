//! Which of a script's commands are sure to have run, once it has ended with 0.

use super::{Command, Token, is_redirection, tokens};

/// Past one of these, what runs depends on more than this reading can follow.
const CONTROL_WORDS: [&str; 10] = [
    "case", "select", "function", "{", "!", "return", "eval", "alias", "trap", "kill",
];
const BLOCK_STARTS: [&str; 4] = ["if", "for", "while", "until"];
const BLOCK_ENDS: [&str; 2] = ["fi", "done"];
/// What follows one of these and `&&` is meant to be left out at times.
const CONDITIONS: [&str; 9] = [
    "test", "[", "[[", "command", "which", "type", "hash", "grep", "false",
];
const TRANSPARENT_FILTERS: [&str; 2] = ["tee", "cat"];

#[derive(Debug, Default, PartialEq)]
pub struct SimpleCommand {
    pub words: Vec<String>,
    /// Some of its output goes to a file, or through a filter.
    pub is_redirected: bool,
}

impl Command {
    /// In order, without those in loops, branches and subshells. It only informs findings, never what is run.
    pub fn certain_commands(&self) -> Vec<SimpleCommand> {
        let script = match self {
            Self::Argv(argv) => {
                return vec![SimpleCommand {
                    words: argv.clone(),
                    is_redirected: false,
                }];
            }
            Self::Shell(script) => script,
        };
        let mut certain: Vec<SimpleCommand> = Vec::new();
        let mut is_conditional = false;
        let mut pipeline_start = 0;
        let mut depth = 0_usize;
        for (command, joiner) in simple_commands(&format!("{}\n", script.replace("\\\n", " "))) {
            let words = command.words.iter().map(String::as_str);
            let words: Vec<_> = words
                .skip_while(|word| matches!(*word, "then" | "else" | "elif" | "do"))
                .collect();
            let program = words.first().copied().unwrap_or_default();
            depth += usize::from(BLOCK_STARTS.contains(&program)) + usize::from(joiner == "(");
            let is_uncertain = is_conditional || depth > 0;
            let is_last = program == "exec";
            let is_condition = CONDITIONS.contains(&program);
            let ends_block = BLOCK_ENDS.contains(&program) || joiner == ")";
            let ends_reading = match program {
                // Had it been reached, the script would not have ended with 0.
                "exit" => {
                    !is_uncertain
                        || words
                            .get(1)
                            .is_none_or(|status| !status.starts_with(['1', '2']))
                }
                "exec" => is_uncertain || command.is_redirected,
                "cd" | "pushd" | "popd" => is_uncertain,
                _ => CONTROL_WORDS.contains(&program) || matches!(joiner.as_str(), "&" | "<<"),
            };
            if ends_reading {
                certain.truncate(pipeline_start);
                break;
            }
            if !TRANSPARENT_FILTERS.contains(&program) || command.is_redirected {
                certain[pipeline_start..]
                    .iter_mut()
                    .for_each(|earlier| earlier.is_redirected = true);
            }
            certain.extend((!is_uncertain && !program.is_empty()).then_some(command));
            depth = depth.saturating_sub(usize::from(ends_block));
            match joiner.as_str() {
                "|" | "|&" => continue,
                "&&" => is_conditional |= is_condition || ends_block,
                // The words after `$(…)` are the rest of a command that was left out.
                "||" | ")" => is_conditional = true,
                _ => is_conditional = false,
            }
            pipeline_start = certain.len();
            if is_last {
                break;
            }
        }
        certain
    }
}

/// Each with the operator that ends it.
fn simple_commands(script: &str) -> Vec<(SimpleCommand, String)> {
    let goes_on = |commands: &[(SimpleCommand, String)]| {
        commands
            .last()
            .is_some_and(|(_, joiner)| joiner.contains(['&', '|']))
    };
    let mut commands = Vec::new();
    let mut command = SimpleCommand::default();
    let mut tokens = tokens(script).into_iter();
    while let Some(token) = tokens.next() {
        match token {
            Token::Word { text, .. } => command.words.push(text),
            Token::Operator(operator) if is_redirection(&operator) && operator != "<<" => {
                command
                    .words
                    .pop_if(|descriptor| matches!(descriptor.as_str(), "1" | "2"));
                let is_merged = matches!(tokens.next(), Some(Token::Word { text, .. }) if text == "1" || text == "2");
                command.is_redirected |= operator != "<" && !(operator == ">&" && is_merged);
            }
            // A line may end after `&&` or `|`.
            Token::Operator(operator)
                if operator == "\n"
                    && command == SimpleCommand::default()
                    && goes_on(&commands) => {}
            Token::Operator(operator) => commands.push((std::mem::take(&mut command), operator)),
        }
    }
    commands
}
