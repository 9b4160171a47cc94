//! Isolation specs: on the tiered side, every table is archived after each permutation's setup.

use std::io::{Seek, Write};
use std::process::Command;

use crate::harness::{Database, environment, succeed};
use crate::{Findings, scheduled, start_servers, test_directory};

pub fn run() -> Findings {
    let mut findings = Findings::new("isolation");
    let names = scheduled("isolation", "isolation_schedule");
    if names.is_empty() {
        return findings;
    }
    let twin = start_servers();
    for name in names {
        let spec = std::fs::read_to_string(test_directory("isolation").join(format!("specs/{name}.spec"))).unwrap();
        let (plain, tiered) = (run_spec(&twin.plain, &spec), run_spec(&twin.tiered, &with_archiving(&spec)));
        let count = plain.len().max(tiered.len());
        let differences: Vec<_> = (0..count).filter_map(|n| first_difference(plain.get(n), tiered.get(n))).collect();
        findings.record(&name, &differences);
    }
    findings
}

/// Adds a last block to the spec's common setup.
fn with_archiving(spec: &str) -> String {
    let end_of_setup = ["\nteardown", "\nsession"].iter().filter_map(|keyword| spec.find(keyword)).min().unwrap();
    let (setup, rest) = spec.split_at(end_of_setup);
    format!("{setup}\nsetup {{ CALL upstream.archive_everything() }}{rest}")
}

/// Runs a spec in a database of its own, and returns the output's lines for each permutation.
fn run_spec(template: &Database, spec: &str) -> Vec<Vec<String>> {
    template.run("CREATE DATABASE spec TEMPLATE test");
    let mut input = tempfile::tempfile().unwrap();
    write!(input, "{spec}").and_then(|()| input.rewind()).unwrap();
    let output = Command::new(tester())
        .arg(template.server().address("spec").conninfo())
        .env("PG_TEST_TIMEOUT_DEFAULT", "10")
        .env("PGOPTIONS", "-c client_min_messages=notice")
        .stdin(input)
        .output()
        .unwrap();
    template.run("DROP DATABASE spec WITH (FORCE)");

    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    text.split("\nstarting ").skip(1).map(comparable_lines).collect()
}

fn tester() -> String {
    let libraries = succeed(Command::new(environment("PGRX_PG_CONFIG_PATH")).arg("--pkglibdir"));
    format!("{}/pgxs/src/test/isolation/isolationtester", libraries.trim())
}

/// Sorts each result's rows, whose order is free without `ORDER BY`. Leaves out plans and the archiver's notices.
fn comparable_lines(output: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for line in output.lines().filter(|line| !(line.starts_with("NOTICE:") && line.contains("archiv"))) {
        let count = line.strip_prefix('(').and_then(|rest| rest.split_once(" row")?.0.parse::<usize>().ok());
        let Some(heading) = count.and_then(|count| lines.len().checked_sub(count + 2)) else {
            lines.push(line.into());
            continue;
        };
        if lines[heading].starts_with("QUERY PLAN") {
            lines.truncate(heading);
        } else {
            lines[heading + 2..].sort();
            lines.push(line.into());
        }
    }
    lines
}

fn first_difference(plain: Option<&Vec<String>>, tiered: Option<&Vec<String>>) -> Option<String> {
    let (Some(plain), Some(tiered)) = (plain, tiered) else {
        return Some("  only one side ran this permutation".into());
    };
    let at = (0..plain.len().max(tiered.len())).find(|&at| plain.get(at) != tiered.get(at))?;
    let step = plain[..at].iter().rfind(|line| line.starts_with("step")).map_or("", String::as_str);
    let [expected, actual] =
        [plain, tiered].map(|lines| lines[at..].iter().take(3).cloned().collect::<Vec<_>>().join(" / "));
    Some(format!("  {}\n    after:  {step:.200}\n    plain:  {expected:.300}\n    tiered: {actual:.300}", plain[0]))
}
