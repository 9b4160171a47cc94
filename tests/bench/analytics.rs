//! The workload's queries under default settings: on the cold rows against DuckDB alone over the same files, and on the
//! whole table against the plain one.

use crate::harness::{Twin, named_queries};
use crate::measure::{RUNS, geometric_mean, heap_and_tiered, milliseconds, print_heading};
use crate::peer::Peer;
use crate::{chart, targets};

pub fn run(twin: &Twin) {
    let (names, queries): (Vec<_>, Vec<_>) = named_queries(include_str!("../workload/analytics.sql")).unzip();
    let for_duckdb: Vec<_> = named_queries(include_str!("../workload/analytics.duckdb.sql")).map(|it| it.1).collect();
    let alone = Peer::beside(&twin.tiered).with_files_of("events").with_copy_of("tenants").time(&for_duckdb, RUNS);
    twin.plain.run("CREATE VIEW events_cold AS SELECT * FROM events WHERE ts < '2025-01-01'");

    let columns =
        ["Query", "`events_cold`, ms", "DuckDB alone, ms", "Speed-up", "`events`, ms", "Plain table, ms", "Speed-up"];
    print_heading("Analytics", &columns);
    let (mut over_duckdb, mut over_heap) = (Vec::new(), Vec::new());
    for ((name, query), alone) in names.iter().zip(queries).zip(alone) {
        let on_cold_rows = query.replace("FROM events", "FROM events_cold");
        // The workload's floats are sixteenths, so even their sums do not depend on the order of addition.
        twin.same_in_order(&on_cold_rows);
        let (cold, alone) = (milliseconds(&twin.tiered, &on_cold_rows, RUNS), 1000.0 * alone);
        let [heap, tiered] = heap_and_tiered(twin, query);
        let (first, second) = (over_duckdb.push_mut(alone / cold), over_heap.push_mut(heap / tiered));
        println!("| {name} | {cold:.1} | {alone:.1} | {first:.2} | {tiered:.1} | {heap:.0} | {second:.1} |");
    }
    twin.plain.run("DROP VIEW events_cold");

    let least = over_duckdb.iter().copied().fold(f64::INFINITY, f64::min);
    let what = "Speed of the analytic queries on";
    targets::at_least(&format!("{what} `events_cold`, to DuckDB alone: mean"), 2.0, geometric_mean(&over_duckdb));
    targets::at_least(&format!("{what} `events_cold`, to DuckDB alone: the lowest"), 0.8, least);
    targets::at_least(&format!("{what} `events`, to the plain table: mean"), 8.0, geometric_mean(&over_heap));

    let panels =
        [("Times as fast as DuckDB alone", &over_duckdb[..]), ("Times as fast as the plain table", &over_heap[..])];
    let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/performance.svg");
    std::fs::write(path, chart::draw(&names, &panels)).unwrap();
    println!("\nThe chart is in {path}");
}
