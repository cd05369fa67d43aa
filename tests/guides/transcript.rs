//! The `console` blocks of a page, as commands and what each must give.
//!
//! A command follows `$ `. It goes on past a line that ends with `\`, and to the end of a `<<'EOF'` document. The lines
//! after it are its output, with stdout and stderr joined. A last line such as `[1]` is its exit status, if not 0.

pub struct Step {
    /// Where the command is in the page, from 1.
    pub line: usize,
    pub command: String,
    /// In the form that `as_shown` gives.
    pub shown: String,
}

pub fn steps(page: &str) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut lines = (1..).zip(page.lines()).peekable();
    while lines.any(|(_, text)| text == "```console") {
        while let Some((line, text)) = lines.next_if(|(_, text)| *text != "```") {
            let first = text
                .strip_prefix("$ ")
                .unwrap_or_else(|| panic!("line {line} is the output of no command"));
            let mut command = first.to_owned();
            while is_unfinished(&command) {
                let (_, more) = lines
                    .next()
                    .unwrap_or_else(|| panic!("the command of line {line} never ends"));
                command = format!("{command}\n{more}");
            }
            let mut shown = String::new();
            while let Some((_, text)) =
                lines.next_if(|(_, text)| *text != "```" && !text.starts_with("$ "))
            {
                shown = format!("{shown}{text}\n");
            }
            steps.push(Step {
                line,
                command,
                shown,
            });
        }
    }
    let mut fences = page.lines().filter(|text| text.contains("```console"));
    assert!(
        fences.all(|text| text == "```console"),
        "an indented `console` block would not be run"
    );
    steps
}

fn is_unfinished(command: &str) -> bool {
    command.ends_with('\\') || command.contains("<<'EOF'") && !command.ends_with("\nEOF")
}

/// What a page would show for this output and exit status.
pub fn as_shown(output: &str, status: u8) -> String {
    let mut shown = String::new();
    for line in output.lines() {
        shown += line.trim_end();
        shown += "\n";
    }
    if status != 0 {
        shown += &format!("[{status}]\n");
    }
    shown
}
