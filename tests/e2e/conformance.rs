//! Runs the suites in `tests/conformance` on a plain and on a tiered database, and reports every case that differs.
//!
//! A suite is a setup section and `-- case: NAME [flag]...` sections. In the setup, `-- tier: TABLE` names a table
//! to archive. Each case runs in a transaction that is rolled back, once for each value of `coldfront.pushdown`.
//! The flags are:
//!
//! - `[ordered]`: row order is compared too.
//! - `[push]`: under `always`, the last statement must be planned in DuckDB.
//! - `[error]`: the case ends in an error.
//! - `[min=N]`: the case needs PostgreSQL N.
//!
//! The environment variable `CASE` runs only the cases whose names contain it.

use crate::harness::{Client, Outcome, Twin, literal, split_statements};

const PUSHDOWN_MODES: [&str; 3] = ["auto", "always", "never"];

struct Case<'a> {
    name: &'a str,
    flags: Vec<&'a str>,
    statements: Vec<&'a str>,
}

impl<'a> Case<'a> {
    fn parse(section: &'a str) -> Self {
        let (title, body) = section.split_once('\n').unwrap();
        let mut words = title.split_whitespace();
        let name = words.next().unwrap();
        let flags = words.filter_map(|word| word.strip_prefix('[')?.strip_suffix(']')).collect();
        Self { name, flags, statements: split_statements(body) }
    }

    fn has(&self, flag: &str) -> bool {
        self.flags.contains(&flag)
    }

    fn oldest_server(&self) -> i64 {
        self.flags.iter().find_map(|flag| flag.strip_prefix("min=")?.parse().ok()).unwrap_or(0)
    }

    /// Stops at the first error. `last_prefix` is put before the last statement.
    fn run(&self, session: &Client, mode: &str, last_prefix: &str) -> Vec<Outcome> {
        session.run(&format!("BEGIN; SET LOCAL coldfront.pushdown = {mode}"));
        let mut outcomes: Vec<Outcome> = Vec::new();
        for (index, statement) in self.statements.iter().enumerate() {
            let prefix = if index + 1 == self.statements.len() { last_prefix } else { "" };
            outcomes.push(session.attempt(&format!("{prefix}{statement}")));
            if outcomes[index].error.is_some() {
                break;
            }
        }
        session.attempt("ROLLBACK; DEALLOCATE ALL").expect_success(self.name);
        outcomes
    }

    fn difference(&self, twin: &Twin) -> Option<String> {
        for mode in PUSHDOWN_MODES {
            let (expected, actual) = (self.run(&twin.plain, mode, ""), self.run(&twin.tiered, mode, ""));
            let last = expected.last().unwrap();
            if last.error.is_some() != self.has("error") {
                return Some(format!("the plain table itself gave {last}"));
            }
            for ((statement, plain), tiered) in self.statements.iter().zip(&expected).zip(&actual) {
                if !plain.agrees_with(tiered, self.has("ordered")) {
                    return Some(format!("pushdown = {mode}: {statement:.300}\n  plain:  {plain}\n  tiered: {tiered}"));
                }
            }
        }
        None
    }

    fn missed_pushdown(&self, twin: &Twin) -> Option<String> {
        if !self.has("push") {
            return None;
        }
        let explained = self.run(&twin.tiered, "always", "EXPLAIN (VERBOSE, COSTS OFF) ").pop().unwrap();
        let plan = explained.error.as_ref().map_or_else(|| explained.rows().join("\n"), ToString::to_string);
        (!plan.contains("Custom Scan (ColdFront DuckDB)")).then(|| format!("not planned in DuckDB:\n{plan:.1500}"))
    }
}

fn directives<'a>(setup: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    setup.lines().filter_map(move |line| line.strip_prefix(prefix))
}

/// Archives the suite's tables. Only their partitions for 2099 may stay hot.
fn tier(session: &Client, setup: &str) {
    for table in directives(setup, "-- tier: ") {
        session.tier(table);
        let misplaced = session.rows(&format!(
            "SELECT relid FROM pg_partition_tree({}) JOIN pg_class c ON c.oid = relid JOIN pg_am a ON a.oid = relam
             WHERE isleaf AND (pg_get_expr(relpartbound, c.oid) ~ '2099') <> (amname = 'heap')",
            literal(table)
        ));
        assert!(misplaced.is_empty(), "these leaves are in the wrong tier: {misplaced:?}");
    }
}

/// Applies `check` to each case of a suite, and fails with all that it found.
fn run_suite(name: &str, prepare: fn(&Client), check: fn(&Case, &Twin) -> Option<String>) {
    let text = std::fs::read_to_string(format!("{}/conformance/{name}.sql", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let twin = Twin::new("", &[]);
    let text = twin.plain.with_available_collations(&text);
    let mut sections = text.split("\n-- case: ");
    let setup = sections.next().unwrap();
    prepare(&twin.tiered);
    twin.run(setup);
    tier(&twin.tiered, setup);

    let server = twin.plain.number("SHOW server_version_num") / 10000;
    let filter = std::env::var("CASE").unwrap_or_default();
    let cases: Vec<_> = sections
        .map(Case::parse)
        .filter(|case| case.oldest_server() <= server && case.name.contains(&filter))
        .collect();
    let problems: Vec<_> =
        cases.iter().filter_map(|case| Some(format!("{name}/{}: {}", case.name, check(case, &twin)?))).collect();
    assert!(problems.is_empty(), "{}\n\n{} of {} cases failed", problems.join("\n\n"), problems.len(), cases.len());
}

fn on_disk(_: &Client) {}

fn on_s3(session: &Client) {
    crate::fixtures::use_s3(session, &crate::harness::object_stores::ObjectStore::s3().endpoint());
}

/// One test for each suite named.
macro_rules! suites {
    ($module:ident, $check:ident, $prepare:ident: $($suite:ident),*) => {
        mod $module {
            $(#[test]
            fn $suite() {
                super::run_suite(stringify!($suite), super::$prepare, |case, twin| case.$check(twin));
            })*
        }
    };
}

suites!(same_answers, difference, on_disk: arrays, ddl, expressions, jsonb, queries, time, types, vectors, writes);
suites!(same_answers_on_s3, difference, on_s3: arrays, ddl, expressions, jsonb, queries, time, types, vectors, writes);
suites!(pushed_down, missed_pushdown, on_disk: arrays, expressions, jsonb, queries, time);
