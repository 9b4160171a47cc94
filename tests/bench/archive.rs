//! Archiving the aged partitions, beside the least that any exporter must do: reading them out with `COPY`.

use std::sync::OnceLock;

use crate::harness::Database;
use crate::measure::{MEGABYTE, best_of, cost, print_heading, seconds};
use crate::targets;

struct Ratios {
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

/// Archives every table of `shapes.sql`, and copies of them: the first rows of each, and some in random order.
pub fn other_shapes(db: &Database) {
    let mut tables = db.rows("SELECT partrelid::regclass::text FROM pg_partitioned_table ORDER BY 1");
    let small = tables.iter().map(|table| (table.as_str(), "small", "ORDER BY at LIMIT 10000"));
    let shuffled = ["ledger", "metrics"].map(|table| (table, "shuffled", "ORDER BY hashtext(at::text)"));
    let copies = shuffled.into_iter().chain(small).map(|(table, kind, order)| {
        let copy = format!("{table}_{kind}");
        db.run(&format!(
            "CREATE TABLE {copy} (LIKE {table} INCLUDING ALL) PARTITION BY RANGE (at);
             CREATE TABLE {copy}_0 PARTITION OF {copy} FOR VALUES FROM ('2024-01-01') TO ('2025-01-01');
             INSERT INTO {copy} SELECT * FROM {table} {order};
             VACUUM (ANALYZE, FREEZE) {copy}"
        ));
        copy
    });
    tables.extend(copies.collect::<Vec<_>>());
    db.run("CHECKPOINT");
    print_columns("Archiving other shapes");
    tables.iter().for_each(|table| _ = archive(db, table));
}

fn print_columns(title: &str) {
    let speeds = ["Table", "Rows", "`COPY`, ms", "Pass, ms", "Speed-up", "Peak memory, MB"];
    print_heading(title, &[&speeds[..], &["Heap and indexes, MB", "Files, MB", "Times smaller"]].concat());
}

/// Registers a table, archives it in one pass, and prints a row.
fn archive(db: &Database, table: &str) -> Ratios {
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
