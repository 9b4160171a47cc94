//! pgbench on the hot partition. The two sides take turns in short rounds, so that noise meets both alike.

use crate::harness::{Database, Twin, succeed};
use crate::measure::{median, print_heading};
use crate::targets;

const ROUNDS: usize = 31;
const TRANSACTIONS: &str = "--transactions=4000";

/// The time is a parameter, so a prepared statement leaves out the cold partitions only when it runs.
const READ: &str = r"
    \set id random(:first, :last)
    \set since 4070908800
    SELECT * FROM events WHERE id = :id AND ts >= to_timestamp(:since)";

const INSERT: &str = r#"
    \set id random(-1000000000000000, -1)
    INSERT INTO events VALUES (:id, '2099-01-31 23:59:59', 1, 2, 'view', 200, 1.50, 3, gen_random_uuid(), '/shop/toys',
                               '{t1,r2}', '{"country": "DE"}')"#;

pub fn run(twin: &Twin) {
    let columns = ["", "Protocol", "Plain table, per second", "Tiered", "Tiered / plain"];
    print_heading("pgbench on the hot partition", &columns);
    let ids = twin.plain.rows("SELECT unnest(ARRAY['first=' || min(id), 'last=' || max(id)]) FROM events_2099_01");
    for (name, script, target) in
        [("Reads by key", READ, 0.95), ("Single-row inserts, with three guards", INSERT, 0.85)]
    {
        let [simple, prepared] = ["simple", "prepared"].map(|protocol| {
            let round = |number: usize| {
                let rate = |db| rate(db, script, protocol, &ids);
                let tiered_first = (number % 2 == 1).then(|| rate(&twin.tiered));
                (rate(&twin.plain), tiered_first.unwrap_or_else(|| rate(&twin.tiered)))
            };
            let rates: Vec<_> = (0..ROUNDS).map(round).collect();
            let (plain, tiered) = (median(rates.iter().map(|it| it.0)), median(rates.iter().map(|it| it.1)));
            let ratio = median(rates.iter().map(|(plain, tiered)| tiered / plain));
            println!("| {name} | {protocol} | {plain:.0} | {tiered:.0} | {ratio:.2} |");
            ratio
        });
        targets::at_least(
            &format!("{name}: rate, to the plain table's (the worse protocol)"),
            target,
            simple.min(prepared),
        );
    }
    twin.run("DELETE FROM events_2099_01 WHERE id < 0; VACUUM (FREEZE) events_2099_01");
}

/// Transactions per second. Commits do not wait for the disk, which would hide the difference.
fn rate(db: &Database, script: &str, protocol: &str, variables: &[String]) -> f64 {
    let file = db.server().make_directory("scripts").join("pgbench.sql");
    std::fs::write(&file, script).unwrap();
    let mut pgbench = db.server().program("pgbench");
    pgbench.env("PGOPTIONS", "-c synchronous_commit=off").args(variables.iter().flat_map(|it| ["--define", it]));
    pgbench.args(["--no-vacuum", TRANSACTIONS, "--protocol", protocol, "--file"]).arg(file).arg(&db.address.database);
    let report = succeed(&mut pgbench);
    report.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next()?.parse().ok()).expect("a rate")
}
