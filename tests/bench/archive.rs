//! Archiving the aged partitions, beside the least that any exporter must do: reading them out with `COPY`.

use std::sync::OnceLock;

use crate::harness::Database;
use crate::measure::{MEGABYTE, best_of, cost, print_heading, seconds};
use crate::targets;

pub struct Ratios {
    /// Of a whole pass, to `COPY`.
    speed: f64,
    /// Of heap and indexes, to the files.
    size: f64,
    seconds: f64,
}

static SECONDS: OnceLock<f64> = OnceLock::new();

/// Of the pass over the event log.
pub fn seconds_taken() -> f64 {
    *SECONDS.get().expect("this benchmark runs first")
}

pub fn run(db: &Database) {
    print_columns("Archiving");
    let Ratios { speed, size, seconds } = archive(db, "events");
    SECONDS.get_or_init(|| seconds);
    targets::at_least("A whole pass: speed, to binary `COPY`", 1.55, speed);
    targets::at_least("Size of heap and indexes, to the files", 7.0, size);
}

pub fn print_columns(title: &str) {
    let speeds = ["Table", "Rows", "`COPY`, ms", "Pass, ms", "Speed-up", "Peak memory, MB"];
    print_heading(title, &[&speeds[..], &["Heap and indexes, MB", "Files, MB", "Times smaller"]].concat());
}

/// Registers a table, archives it in one pass, and prints a row.
pub fn archive(db: &Database, table: &str) -> Ratios {
    let checksum = db.checksum(table);
    db.register(table);
    let aged = format!("FROM coldfront.plan('{table}') WHERE action = 'archive'");
    let leaves = db.rows(&format!("SELECT partition_name {aged}"));
    let heap_bytes = db.number(&format!("SELECT sum(pg_total_relation_size(partition_name::text)) {aged}"));
    let copy = |leaf| drop(db.run(&format!("COPY {leaf} TO '/dev/null' (FORMAT binary)")));
    let copying = best_of(2, |_| seconds(|| leaves.iter().for_each(copy)));

    let pass = cost(&db.connect(), &format!("CALL coldfront.archive('{table}')"));
    assert_eq!((db.checksum(table), db.cold_heap_bytes(table)), (checksum, Some(0)));
    let total = |column| {
        db.number(&format!("SELECT sum({column}) FROM coldfront.files WHERE table_name = '{table}'::regclass"))
    };
    let (rows, [before, after]) = (total("rows"), [heap_bytes, total("bytes")].map(|bytes| bytes as f64 / MEGABYTE));
    let (speed, size) = (copying / pass.seconds, before / after);
    println!(
        "| `{table}` | {rows} | {:.0} | {:.0} | {speed:.2} | {:.0} | {before:.1} | {after:.1} | {size:.1} |",
        1000.0 * copying,
        1000.0 * pass.seconds,
        pass.peak_megabytes
    );
    Ratios { speed, size, seconds: pass.seconds }
}
