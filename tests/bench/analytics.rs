//! The workload's queries on the heap, on the tiered table under default settings, and in DuckDB alone.

use std::io::{Seek, Write};
use std::process::Command;

use serde_json::json;

use crate::harness::{Client, Twin, environment, succeed};
use crate::measure::{best_of, print_heading, seconds};

pub const RUNS: usize = 3;

/// Each query is one line, under a comment that names it.
fn named_queries(script: &str) -> Vec<(&str, &str)> {
    let lines: Vec<_> = script.lines().collect();
    let pairs = lines.windows(2).filter(|pair| pair[1].starts_with("SELECT"));
    pairs.map(|pair| (pair[0].trim_start_matches("-- "), pair[1])).collect()
}

pub fn run(twin: &Twin) {
    let queries = named_queries(include_str!("../workload/analytics.sql"));
    let time = |db: &Client, query| best_of(RUNS, |_| seconds(|| db.run(query)));
    let alone = in_duckdb_alone(&twin.tiered);

    print_heading("Analytics", &["Query", "Heap, ms", "Tiered, ms", "DuckDB alone, ms", "Heap / tiered"]);
    let mut product = 1.0;
    for ((name, query), alone) in queries.iter().zip(alone) {
        // The workload's floats are sixteenths, so even their sums do not depend on the order of addition.
        twin.same_in_order(query);
        let [heap, tiered, alone] = [time(&twin.plain, query), time(&twin.tiered, query), alone].map(|s| s * 1000.0);
        println!("| {name} | {heap:.0} | {tiered:.0} | {alone:.0} | {:.1} |", heap / tiered);
        product *= heap / tiered;
    }
    println!("\nThe geometric mean of the speed-ups is {:.1}.", product.powf(1.0 / queries.len() as f64));
}

/// The hot month is archived for the duration, so that DuckDB finds the same rows in the files.
fn in_duckdb_alone(db: &Client) -> Vec<f64> {
    db.run("CALL coldfront.archive_partition('events_2099_01')");
    let queries = named_queries(include_str!("../workload/analytics.duckdb.sql"));
    let files = db.rows("SELECT substr(path, length('file://') + 1) FROM coldfront.files");
    let times = time_in_duckdb(db, &files, &queries.iter().map(|(_, query)| *query).collect::<Vec<_>>());
    db.run("CALL coldfront.restore_partition('events_2099_01'); VACUUM ANALYZE events_2099_01");
    times
}

/// Each query's best time, with these files as `events`.
pub fn time_in_duckdb(db: &Client, files: &[String], queries: &[&str]) -> Vec<f64> {
    let request =
        json!({ "files": files, "tenants": db.run("TABLE tenants").values, "queries": queries, "runs": RUNS });
    let mut input = tempfile::tempfile().unwrap();
    write!(input, "{request}").and_then(|()| input.rewind()).unwrap();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/python/duckdb_alone.py");
    let times = succeed(Command::new(environment("COLDFRONT_PYTHON")).arg(script).stdin(input));
    times.lines().map(|line| line.parse().unwrap()).collect()
}
