//! Searching cold vectors.

use crate::harness::{Client, Twin};
use crate::measure::{best_of, print_heading, seconds};

/// The floats in each table of vectors, for every row per month.
const FLOATS_PER_ROW: u64 = 300;

pub fn run(twin: &Twin, rows_per_month: u64) {
    twin.run("SET synchronous_commit = off; SET max_parallel_workers_per_gather = 0; CREATE EXTENSION vector");
    let sides = [&*twin.plain, &*twin.tiered];
    print_heading("The ten nearest vectors, in one process", &["", "Heap, ms", "Cold, ms", "Heap / cold"]);
    for dimensions in [128, 384, 1536] {
        let rows = rows_per_month * FLOATS_PER_ROW / dimensions;
        let vectors = format!(
            "SELECT id, ARRAY(SELECT random() - random() + 0 * id FROM generate_series(1, {dimensions}))::vector v
             FROM generate_series(1, {rows}) id"
        );
        for (db, method) in sides.into_iter().zip(["heap", "iceberg"]) {
            db.run(&format!(
                "SELECT setseed(0); CREATE TABLE vectors USING {method} AS {vectors}; VACUUM ANALYZE vectors"
            ));
        }
        twin.tiered.flush("vectors");
        let from = twin.plain.value("SELECT v FROM vectors WHERE id = 7");
        for operator in ["<=>", "<->", "<#>"] {
            let [(heap, expected), (cold, found)] = sides.map(|db| search(db, operator, &from));
            assert_eq!(found, expected);
            println!(
                "| {rows} of {dimensions} dimensions, `{operator}` | {heap:.1} | {cold:.1} | {:.1} |",
                heap / cold
            );
        }
        twin.run("DROP TABLE vectors");
    }
}

/// Milliseconds, and the ids found.
fn search(db: &Client, operator: &str, from: &str) -> (f64, Vec<String>) {
    db.prepare("", &format!("SELECT id FROM vectors ORDER BY v {operator} $1 LIMIT 10"), &[]);
    let execute = || db.execute("", &[Some(from)]).expect_success("a search").rows();
    (1000.0 * best_of(5, |_| seconds(execute)), execute())
}
