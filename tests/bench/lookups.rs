//! Finding a few cold rows. Every execution asks for other rows, and each figure is the median of them.

use crate::harness::{Client, Twin, literal};
use crate::measure::{median, print_heading, seconds};
use crate::peer::Peer;
use crate::targets;

const KEYS: usize = 200;
/// DuckDB takes up to a hundred times as long for each.
const KEYS_FOR_DUCKDB: usize = 25;

/// A name, a query, the columns of some row that are its parameters, and any speed-up to reach over DuckDB alone.
const LOOKUPS: [(&str, &str, &str, Option<f64>); 4] = [
    ("One row by primary key", "SELECT * FROM events WHERE id = $1 AND ts = $2", "id, ts", Some(10.0)),
    ("One row by `id` alone", "SELECT * FROM events WHERE id = $1", "id", None),
    ("Rows by `user_id`", "SELECT * FROM events WHERE user_id = $1 AND ts < '2025-01-01'", "user_id", Some(3.0)),
    (
        "The last 50 rows of a range",
        "SELECT * FROM events WHERE ts >= $1 AND ts < $2 ORDER BY ts DESC LIMIT 50",
        "ts - interval '45 days', ts",
        Some(3.0),
    ),
];

pub fn run(twin: &Twin) {
    let peer = Peer::beside(&twin.tiered).with_files_of("events");
    let columns = ["", "Cold, ms", "Prepared", "Plain table, ms", "Prepared", "DuckDB alone, ms", "Speed-up"];
    print_heading("Lookups", &columns);
    for (name, query, parameters, target) in LOOKUPS {
        let keys = twin.plain.run(&format!(
            "SELECT {parameters} FROM events WHERE ts < '2025-01-01' AND id % 7 = 0 ORDER BY hashint8(id) LIMIT {KEYS}"
        ));
        let written_out: Vec<_> = keys.values.iter().map(|key| with_literals(query, key)).collect();
        let alone = 1000.0 * median(peer.time(&written_out[..KEYS_FOR_DUCKDB], 1));
        let [cold, heap] = [&twin.tiered, &twin.plain].map(|db| simple(db, &written_out));
        let [cold_prepared, heap_prepared] = [&twin.tiered, &twin.plain].map(|db| prepared(db, query, &keys.values));
        written_out.iter().for_each(|query| drop(twin.same(query)));
        let ratio = alone / cold;
        println!(
            "| {name} | {cold:.2} | {cold_prepared:.2} | {heap:.2} | {heap_prepared:.2} | {alone:.1} | {ratio:.1} |"
        );
        target.inspect(|target| targets::at_least(&format!("{name}: speed, to DuckDB alone"), *target, ratio));
    }
}

fn with_literals(query: &str, key: &[Option<String>]) -> String {
    let values = key.iter().flatten().zip(1..);
    values.fold(query.into(), |query, (value, number)| query.replace(&format!("${number}"), &literal(value)))
}

fn simple(db: &Client, queries: &[String]) -> f64 {
    1000.0 * median(queries.iter().map(|query| seconds(|| db.attempt(query).expect_success(query))))
}

fn prepared(db: &Client, query: &str, keys: &[Vec<Option<String>>]) -> f64 {
    db.prepare("", query, &[]);
    let execute = |key: &Vec<Option<String>>| {
        let parameters: Vec<_> = key.iter().map(Option::as_deref).collect();
        seconds(|| db.execute("", &parameters).expect_success(query))
    };
    1000.0 * median(keys.iter().map(execute))
}
