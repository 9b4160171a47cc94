//! Archiving the aged partitions, beside the least that any exporter must do: reading them out with `COPY`.

use crate::harness::Database;
use crate::measure::{Cost, MEGABYTE, cost, print_heading};
use crate::targets;

pub fn run(db: &Database) {
    let aged = "FROM pg_partition_tree('events') WHERE isleaf AND relid::text ~ '2024'";
    let copies =
        db.value(&format!("SELECT string_agg(format('COPY %s TO ''/dev/null'' (FORMAT binary)', relid), ';') {aged}"));
    let heap_bytes = db.number(&format!("SELECT sum(pg_total_relation_size(relid)) {aged}"));
    let rows = db.number("SELECT count(*) FROM events WHERE ts < '2025-01-01'");
    let checksum = db.checksum("events");
    db.register("events");

    print_heading("Archiving", &["", "Seconds", "Million rows/s", "Peak memory, MB"]);
    for (name, statement) in
        [("`COPY ... TO (FORMAT binary)`", &*copies), ("`coldfront.archive()`", "CALL coldfront.archive('events')")]
    {
        let Cost { seconds, peak_megabytes } = cost(&db.connect(), statement);
        println!("| {name} | {seconds:.2} | {:.2} | {peak_megabytes:.0} |", rows as f64 / seconds / 1e6);
    }

    assert_eq!((db.checksum("events"), db.cold_heap_bytes("events")), (checksum, Some(0)));
    let [before, after] =
        [heap_bytes, db.number("SELECT sum(bytes) FROM coldfront.files")].map(|n| n as f64 / MEGABYTE);
    println!("\n{rows} rows: {before:.0} MB of heap and indexes became {after:.0} MB of Parquet.");
    targets::at_least("Size of heap and indexes, to the files", 7.0, before / after);
}
