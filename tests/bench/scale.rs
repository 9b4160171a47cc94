//! A table of 2,000 cold partitions, and a single large one.

use crate::harness::{Client, Database, Twin};
use crate::measure::{Cost, MEGABYTE, best_of, cost, print_heading, seconds};
use crate::targets;

const DAYS: u32 = 2000;
const ROWS_PER_DAY: u32 = 200;

pub fn many_partitions() {
    let twin = Twin::beside(Database::private(&["max_locks_per_transaction = 512", "statement_timeout = 0"]));
    twin.run("CREATE TABLE readings (id bigint, day date, sensor int, value float8, PRIMARY KEY (id, day)) PARTITION BY RANGE (day)");
    for day in 0..DAYS {
        let (from, to) = (format!("date '2015-01-01' + {day}"), format!("date '2015-01-02' + {day}"));
        twin.run(&format!("CREATE TABLE readings_{day} PARTITION OF readings FOR VALUES FROM ({from}) TO ({to})"));
    }
    twin.run(&format!(
        "INSERT INTO readings SELECT n, date '2015-01-01' + n / {ROWS_PER_DAY}, n % 50, n FROM generate_series(0, {DAYS} * {ROWS_PER_DAY} - 1) n;
         VACUUM ANALYZE readings"
    ));
    let archiving = seconds(|| twin.tiered.tier("readings"));
    let idle = best_of(3, |_| seconds(|| twin.tiered.archive("readings")));

    let by_id = format!("SELECT * FROM readings WHERE id = {}", DAYS * ROWS_PER_DAY / 3);
    let columns = ["", "Planning, ms: plain", "Cold", "Ratio", "Running, ms: plain", "Cold"];
    print_heading(&format!("{DAYS} daily partitions of {ROWS_PER_DAY} rows"), &columns);
    let mut worst = 0.0_f64;
    for (name, query) in [
        ("One row by `id` alone", by_id.as_str()),
        ("One day", "SELECT * FROM readings WHERE day = '2017-03-04'"),
        ("An aggregate of all", "SELECT sensor, max(value) FROM readings GROUP BY 1"),
    ] {
        let [plain, cold] = [&twin.plain, &twin.tiered].map(|db| timing(db, "SUMMARY", query, "Planning Time"));
        let [plain_run, cold_run] =
            [&twin.plain, &twin.tiered].map(|db| timing(db, "ANALYZE, TIMING OFF", query, "Execution Time"));
        println!("| {name} | {plain:.3} | {cold:.3} | {:.2} | {plain_run:.2} | {cold_run:.2} |", cold / plain);
        worst = worst.max(cold / plain);
    }
    targets::at_most(
        &format!("Planning time with {DAYS} cold partitions, to the plain table: the highest"),
        1.5,
        worst,
    );
    let counter = twin.tiered.analyze(&by_id);
    let (read, skipped) = (counter("Files Read"), counter("Files Skipped"));
    println!("\nThe lookup by `id` alone read {read} of {} files.", read + skipped);
    println!("Archiving them all took {archiving:.1} s, and an idle pass takes {idle:.2} s.");
}

/// In milliseconds.
fn timing(db: &Client, options: &str, query: &str, name: &str) -> f64 {
    best_of(15, |_| {
        let explained = db.value(&format!("EXPLAIN ({options}, COSTS OFF, FORMAT JSON) {query}"));
        serde_json::from_str::<serde_json::Value>(&explained).unwrap()[0][name].as_f64().unwrap()
    })
}

/// Its rows are in no order of time, so they go through the external sort.
pub fn large_partition(gigabytes: u64) {
    let db = Database::private(&["wal_level = minimal", "max_wal_senders = 0", "statement_timeout = 0"]);
    db.run(&format!(
        "BEGIN;
         CREATE TABLE notes (id bigint, written timestamptz, body text) PARTITION BY RANGE (written);
         CREATE TABLE notes_2024 PARTITION OF notes FOR VALUES FROM ('2024-01-01') TO ('2025-01-01');
         INSERT INTO notes_2024
         SELECT n, timestamptz '2024-01-01' + (n * 7919 % 31000000) * interval '1 second', repeat(md5(n::text), 30)
         FROM (SELECT generate_series(1, {gigabytes}::bigint << 20)) numbers (n);
         COMMIT"
    ));
    let heap_megabytes = db.number("SELECT pg_relation_size('notes_2024')") as f64 / MEGABYTE;
    db.register("notes");
    let Cost { seconds, peak_megabytes } = cost(&db.connect(), "CALL coldfront.archive('notes')");
    assert_eq!(
        (db.cold_heap_bytes("notes"), db.number("SELECT count(id) FROM notes")),
        (Some(0), (gigabytes << 20) as i64)
    );
    print_heading(
        "One large partition, in random order",
        &["Heap, MB", "Seconds", "Peak memory, MB", "`memory_limit`"],
    );
    println!(
        "| {heap_megabytes:.0} | {seconds:.0} | {peak_megabytes:.0} | {} |",
        db.value("SHOW coldfront.memory_limit")
    );
}
