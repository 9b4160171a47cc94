//! Runs PostgreSQL's own regression scripts and isolation specs on heap tables and on archived ones, and compares.
//!
//! It fails on a crash, and on a script or spec that differs without being listed in `docs/upstream-tests.md`.
//! Arguments are `regress`, `isolation`, or names of specs and scripts; without any it runs everything.

#[path = "../harness/mod.rs"]
mod harness;

mod isolation;
mod regress;
mod script;

use std::path::PathBuf;
use std::process::ExitCode;

use harness::{Database, Twin, environment};

const KNOWN_DIFFERENCES: &str = include_str!("../../docs/upstream-tests.md");

/// What one suite found.
struct Findings {
    suite: &'static str,
    matching: usize,
    differing: Vec<String>,
}

impl Findings {
    fn new(suite: &'static str) -> Self {
        Self { suite, matching: 0, differing: Vec::new() }
    }

    fn record(&mut self, name: &str, differences: &[String]) {
        if differences.is_empty() {
            self.matching += 1;
            return;
        }
        let directory = environment("COLDFRONT_STAGE").join("differences").join(self.suite);
        std::fs::create_dir_all(&directory).unwrap();
        std::fs::write(directory.join(name), differences.join("\n") + "\n").unwrap();
        println!("{}/{name}: {} differences, in {}", self.suite, differences.len(), directory.join(name).display());
        self.differing.push(name.into());
    }

    /// Prints the totals, and returns whether every difference is a known one.
    fn conclude(&self) -> bool {
        let is_known = |name: &&String| KNOWN_DIFFERENCES.contains(&format!("`{}/{name}`", self.suite));
        let unexpected: Vec<_> = self.differing.iter().filter(|name| !is_known(name)).collect();
        let total = self.matching + self.differing.len();
        println!("\n{}: {} of {total} match; unexpected differences: {unexpected:?}", self.suite, self.matching);
        unexpected.is_empty()
    }
}

fn test_directory(suite: &str) -> PathBuf {
    environment("UPSTREAM_SOURCE").join("src/test").join(suite)
}

/// The names in a schedule file, narrowed to those that the command line asks for.
fn scheduled(suite: &str, schedule: &str) -> Vec<String> {
    let chosen: Vec<_> = std::env::args().skip(1).collect();
    let is_chosen = |name: &&str| chosen.is_empty() || chosen.iter().any(|choice| choice == suite || choice == name);
    let text = std::fs::read_to_string(test_directory(suite).join(schedule)).unwrap();
    let names = text.lines().filter_map(|line| line.strip_prefix("test:")).flat_map(str::split_whitespace);
    names.filter(is_chosen).map(String::from).collect()
}

/// Two servers, since the scripts create roles and tablespaces.
fn start_servers() -> Twin {
    let settings = ["statement_timeout = 0", "allow_in_place_tablespaces = on", "synchronize_seqscans = off"];
    let [plain, tiered] = [(); 2].map(|()| Database::private(&settings));
    plain.run("DROP EXTENSION coldfront");
    tiered.run(include_str!("archive_everything.sql"));
    Twin { plain, tiered }
}

fn main() -> ExitCode {
    let findings = [isolation::run(), regress::run()];
    if findings.map(|found| found.conclude()) == [true, true] { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
