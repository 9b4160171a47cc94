//! Regression scripts: on the tiered side, every table is archived after each write outside a transaction block.

use crate::harness::{Client, Outcome, Report, Twin};
use crate::script::{self, Step};
use crate::{Findings, scheduled, start_servers, test_directory};

/// A statement that contains one of these reports on plans, storage, the catalog or the moment, which differ by
/// design. It is run, but not compared.
const INCOMPARABLE: [&str; 16] = [
    "explain",
    "pg_",
    "information_schema",
    "ctid",
    "xmin",
    "xmax",
    "cmin",
    "cmax",
    "oid",
    "txid_",
    "random",
    "now",
    "current_",
    "localtime",
    "clock_timestamp",
    "tablesample",
];

/// Some scripts rely on an index to finish in reasonable time.
const SESSION_SETTINGS: &str = "SET statement_timeout = '10s'; SET TimeZone = 'America/Los_Angeles'";

struct Run {
    twin: Twin,
    archiver: Client,
    compared: usize,
}

pub fn run() -> Findings {
    let mut findings = Findings::new("regress");
    let names = scheduled("regress", "parallel_schedule");
    if names.is_empty() {
        return findings;
    }
    let twin = start_servers();
    let archiver = twin.tiered.connect();
    // The scripts' own event triggers must not see the archiver's statements.
    archiver.run("SET session_replication_role = replica; SET lock_timeout = '100ms'; SET statement_timeout = '60s'");

    let mut run = Run { twin, archiver, compared: 0 };
    for name in names {
        findings.record(&name, &run.script(&name));
    }
    let passes = run.archiver.value("SELECT count(*) FROM upstream.seen WHERE bytes > 0");
    println!("\nregress: {} statements compared, with {passes} archivings between them", run.compared);
    findings
}

impl Run {
    fn script(&mut self, name: &str) -> Vec<String> {
        let directory = test_directory("regress");
        let text = std::fs::read(directory.join(format!("sql/{name}.sql"))).unwrap();
        let [plain_steps, tiered_steps] = [&self.twin.plain, &self.twin.tiered].map(|db| {
            let scratch = db.server().make_directory("results").with_file_name("");
            let paths = [("PG_ABS_SRCDIR", &directory), ("PG_LIBDIR", &directory), ("PG_ABS_BUILDDIR", &scratch)];
            let mut environment = Vec::from(paths.map(|(name, path)| (name, path.display().to_string())));
            environment.push(("PG_DLSUFFIX", ".so".into()));
            script::parse(&String::from_utf8_lossy(&text), &environment)
        });

        self.reconnect();
        let mut differences = Vec::new();
        for steps in plain_steps.into_iter().zip(tiered_steps) {
            let (Step::Statement { text: plain_text, .. }, Step::Statement { text, copy_data }) = steps else {
                self.reconnect();
                continue;
            };
            let plain = self.twin.plain.copy_in(&plain_text, copy_data.clone());
            let tiered = self.twin.tiered.copy_in(&text, copy_data);
            assert!(!tiered.error.as_ref().is_some_and(ended_the_session), "{name}: the server went away in {text}");
            differences.extend(self.compare(&text, &plain, &tiered));
            if tiered.error.is_none() && may_have_written(&tiered) && !self.twin.tiered.is_in_transaction() {
                differences.extend(self.archive(&text));
            }
        }
        differences
    }

    fn reconnect(&mut self) {
        for db in [&mut self.twin.plain, &mut self.twin.tiered] {
            db.reconnect();
            db.run(SESSION_SETTINGS);
        }
    }

    fn compare(&mut self, statement: &str, plain: &Outcome, tiered: &Outcome) -> Option<String> {
        let lower_case = statement.to_lowercase();
        let is_internal_error = tiered.sqlstate() == Some("XX000");
        if INCOMPARABLE.iter().any(|word| lower_case.contains(word)) && !is_internal_error {
            return None;
        }
        self.compared += 1;
        (!plain.agrees_with(tiered, false)).then(|| {
            format!(
                "  {:.300}\n    plain:  {:.300}\n    tiered: {:.300}",
                statement.trim(),
                plain.to_string(),
                tiered.to_string()
            )
        })
    }

    /// A prepared transaction may hold a lock, and then the table waits for the next turn.
    fn archive(&self, after: &str) -> Option<String> {
        let error = self.archiver.attempt("CALL upstream.archive_everything()").error?;
        assert!(!ended_the_session(&error), "the server went away while archiving after {after}");
        (error.sqlstate != "55P03").then(|| format!("  archiving failed after {:.300}\n    {error}", after.trim()))
    }
}

fn ended_the_session(error: &Report) -> bool {
    error.severity != "ERROR"
}

fn may_have_written(outcome: &Outcome) -> bool {
    let command = outcome.tag.split(' ').next().unwrap();
    let made_a_table = command == "SELECT" && outcome.columns.is_empty();
    made_a_table || ["INSERT", "UPDATE", "MERGE", "COPY", "COMMIT", "DO", "CALL"].contains(&command)
}
