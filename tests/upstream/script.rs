//! Reads a psql script as a list of steps. Of psql's own commands, only those that later statements depend on count.

use std::collections::BTreeMap;

use crate::harness::literal;

pub enum Step {
    Statement { text: String, copy_data: String },
    Reconnect,
}

/// `environment` is what `\getenv` finds.
pub fn parse(script: &str, environment: &[(&str, String)]) -> Vec<Step> {
    let mut variables = BTreeMap::new();
    let (mut steps, mut pending) = (Vec::new(), String::new());
    let mut lines = script.lines();
    while let Some(line) = lines.next() {
        if line.trim_start().starts_with('\\') {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["\\c" | "\\connect", ..] => steps.push(Step::Reconnect),
                ["\\getenv", name, source] => {
                    variables
                        .extend(environment.iter().find(|(key, _)| *key == source).map(|(_, v)| (name, v.clone())));
                }
                ["\\set", name, ref parts @ ..] => {
                    let value = parts.iter().map(|part| match part.strip_prefix(':') {
                        Some(variable) => variables.get(variable).map_or("", String::as_str),
                        None => part.trim_matches('\''),
                    });
                    variables.insert(name, value.collect());
                }
                _ => {}
            }
            continue;
        }
        if pending.is_empty() && (line.trim().is_empty() || line.trim_start().starts_with("--")) {
            continue;
        }

        // These commands end a statement as a semicolon does.
        let sent = ["\\gset", "\\gexec", "\\gdesc", "\\crosstabview"].iter().find_map(|end| line.split_once(end));
        pending += &format!("{}\n", sent.map_or(line, |(statement, _)| statement));
        if sent.is_some() || (line.contains(';') && is_complete(&pending)) {
            let substitute =
                |text: String, (name, value): (&&str, &String)| text.replace(&format!(":'{name}'"), &literal(value));
            let text = variables.iter().fold(std::mem::take(&mut pending), substitute).replace("\\;", ";");
            let mut copy_data = String::new();
            if is_followed_by_data(&text, lines.clone()) {
                copy_data.extend(lines.by_ref().take_while(|line| *line != "\\.").flat_map(|line| [line, "\n"]));
            }
            steps.push(Step::Statement { text, copy_data });
        }
    }
    steps
}

/// Whether the text ends in a semicolon that is outside any quotes, comments, parentheses and `BEGIN ATOMIC`.
fn is_complete(text: &str) -> bool {
    let tokens = match pg_query::scan(text) {
        Ok(scanned) => scanned.tokens,
        Err(error) => return !error.to_string().contains("unterminated"),
    };
    let words = tokens.iter().map(|token| text[token.start as usize..token.end as usize].to_lowercase());
    let words: Vec<_> = words.filter(|word| !word.starts_with("--") && !word.starts_with("/*")).collect();
    let count = |wanted| words.iter().filter(|word| *word == wanted).count();
    let in_body = count("atomic") > 0 && count("end") <= count("case");
    words.last().is_some_and(|word| word == ";") && count("(") <= count(")") && !in_body
}

/// A `COPY` that is meant to fail at once has no data after it.
fn is_followed_by_data<'a>(statement: &str, following: impl Iterator<Item = &'a str>) -> bool {
    let reads_input = |text: &str| text.to_lowercase().contains("from stdin");
    reads_input(statement) && following.take_while(|line| !reads_input(line)).any(|line| line == "\\.")
}
