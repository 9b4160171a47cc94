//! Every pair of write, lock and foreign-key operations on one row, at each isolation level, against a plain twin.
//!
//! Both sessions take their snapshots, the first runs its operation, and the second runs its own before or after the
//! first ends. Results, who waited, and the final rows must be the same when the row is in a file as in the heap.

use crate::harness::{Client, Database, Outcome, Twin};

/// `$` is the row's id.
const OPERATIONS: [&str; 17] = [
    "UPDATE account SET n = n + 1 WHERE id = $ RETURNING n",
    "UPDATE account SET n = n + 1 WHERE id = $ AND n = 0 RETURNING n",
    "UPDATE account SET id = -id WHERE id = $ RETURNING n",
    "UPDATE account SET day = '2021-01-01' WHERE id = $ RETURNING n",
    "UPDATE account SET day = '2099-01-01' WHERE id = $ RETURNING n",
    "DELETE FROM account WHERE id = $ RETURNING n",
    "SELECT n FROM account WHERE id = $ FOR UPDATE",
    "SELECT n FROM account WHERE id = $ FOR NO KEY UPDATE",
    "SELECT n FROM account WHERE id = $ FOR SHARE",
    "SELECT n FROM account WHERE id = $ FOR KEY SHARE",
    "SELECT n FROM account WHERE id = $ FOR NO KEY UPDATE NOWAIT",
    "SELECT n FROM account WHERE id = $ FOR SHARE SKIP LOCKED",
    "INSERT INTO account VALUES ($, '2020-01-01', 7)",
    "INSERT INTO account VALUES ($, '2020-01-01', 7) ON CONFLICT DO NOTHING",
    "INSERT INTO account VALUES ($, '2020-01-01', 7) ON CONFLICT (id, day) DO UPDATE SET n = account.n + 10 RETURNING n",
    "MERGE INTO account USING (SELECT) one ON id = $ WHEN MATCHED THEN UPDATE SET n = n + 100
     WHEN NOT MATCHED THEN INSERT VALUES ($, '2020-01-01', 7)",
    "INSERT INTO entry VALUES ($, '2020-01-01')",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum FirstSession {
    CommitsBefore,
    CommitsAfter,
    RollsBackAfter,
}

#[derive(Debug)]
struct Schedule {
    first: &'static str,
    second: &'static str,
    ending: FirstSession,
}

fn schedules() -> Vec<Schedule> {
    let endings = [FirstSession::CommitsBefore, FirstSession::CommitsAfter, FirstSession::RollsBackAfter];
    let pairs = OPERATIONS.iter().flat_map(|first| OPERATIONS.map(|second| (*first, second)));
    pairs.flat_map(|(first, second)| endings.map(|ending| Schedule { first, second, ending })).collect()
}

/// Each schedule gets a row of its own, so that one archiving serves them all.
fn setup(rows: usize) -> String {
    format!(
        "CREATE TABLE account (id int, day date, n int, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
         CREATE TABLE account_2020 PARTITION OF account FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
         CREATE TABLE account_2021 PARTITION OF account FOR VALUES FROM ('2021-01-01') TO ('2022-01-01');
         CREATE TABLE account_2099 PARTITION OF account FOR VALUES FROM ('2099-01-01') TO ('2100-01-01');
         CREATE TABLE entry (id int, day date, FOREIGN KEY (id, day) REFERENCES account);
         CREATE INDEX ON entry (id);
         INSERT INTO account SELECT id, '2020-01-01', 0 FROM generate_series(1, {rows}) id"
    )
}

fn summary(outcome: Outcome) -> String {
    outcome.sqlstate().map_or_else(|| format!("{} {:?}", outcome.tag, outcome.rows()), String::from)
}

/// Plays a schedule on the row `id`, and returns all that the sessions saw.
fn play(schedule: &Schedule, id: usize, [first, second]: &[Client; 2]) -> Vec<String> {
    let on_row = |operation: &str| operation.replace('$', &id.to_string());
    let end_first =
        || first.attempt(if schedule.ending == FirstSession::RollsBackAfter { "ROLLBACK" } else { "COMMIT" });
    for session in [first, second] {
        session.attempt("BEGIN; SELECT").expect_success("BEGIN");
    }

    let mut seen = vec![summary(first.attempt(&on_row(schedule.first)))];
    if schedule.ending == FirstSession::CommitsBefore {
        seen.push(summary(end_first()));
        second.send(&on_row(schedule.second));
    } else {
        second.send(&on_row(schedule.second));
        seen.push(if second.is_blocked() { "waits" } else { "does not wait" }.into());
        seen.push(summary(end_first()));
    }
    seen.push(summary(second.collect()));
    seen.push(summary(second.attempt("COMMIT")));
    seen.push(summary(first.attempt(&on_row(
        "SELECT *, (SELECT count(*) FROM entry WHERE id = $) FROM account WHERE id IN ($, -$) ORDER BY 1, 2",
    ))));
    seen
}

fn every_pair_at(level: &str) {
    let schedules = schedules();
    let twin = Twin::new(&setup(schedules.len()), &["account"]);
    let sessions = |db: &Database| {
        let pair = [db.connect(), db.connect()];
        pair.iter().for_each(|session| drop(session.run(&format!("SET default_transaction_isolation = '{level}'"))));
        pair
    };
    let (plain, tiered) = (sessions(&twin.plain), sessions(&twin.tiered));

    let mut differences = Vec::new();
    for (id, schedule) in (1..).zip(&schedules) {
        let (expected, actual) = (play(schedule, id, &plain), play(schedule, id, &tiered));
        if expected != actual {
            differences.push(format!("{schedule:?}\n  plain:  {expected:?}\n  tiered: {actual:?}"));
        }
    }
    let shown = differences[..differences.len().min(12)].join("\n");
    assert!(differences.is_empty(), "{shown}\n{} of {} schedules differ", differences.len(), schedules.len());
}

#[test]
fn read_committed() {
    every_pair_at("read committed");
}

#[test]
fn repeatable_read() {
    every_pair_at("repeatable read");
}

#[test]
fn serializable() {
    every_pair_at("serializable");
}
