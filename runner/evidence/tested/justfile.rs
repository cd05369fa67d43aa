//! The commands that a plain justfile runs for a recipe.

/// With those of the recipes that it depends on. A line with an expression ends the reading of its recipe.
pub fn commands(text: &str, recipe: &str) -> Vec<String> {
    let text = text.replace("\\\n", " ");
    let moves = text.contains("working-directory") || text.contains("set shell");
    let mut names = Vec::from_iter((!moves).then_some(recipe));
    let mut commands = Vec::new();
    let mut at = 0;
    while let Some(&name) = names.get(at) {
        at += 1;
        let mut lines = text.lines();
        let needs = lines.find_map(|line| {
            let (heading, needs) = line.split_once(':')?;
            let is_it = heading.trim_start_matches('@').split(' ').next() == Some(name);
            (is_it && !needs.starts_with('=')).then(|| needs.split('#').next())?
        });
        for need in needs.into_iter().flat_map(str::split_whitespace) {
            names.extend((!names.contains(&need)).then_some(need));
        }
        let body = lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t']));
        // A recipe that begins with `#!` is a script in any language.
        let body = body
            .map(str::trim)
            .take_while(|line| !line.contains("{{") && !line.starts_with("#!"));
        commands.extend(body.map(|line| line.trim_start_matches(['@', '-']).to_owned()));
    }
    commands
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_recipe_runs_its_lines_and_those_that_it_depends_on() {
        let text = "test := 'x'\nbuild: test\n  cc a.c\n@test: build # all\n  @pytest\n  go {{flags}}\n  never\nother:\n  never";
        assert_eq!(super::commands(text, "test"), ["pytest", "cc a.c"]);
    }
}
