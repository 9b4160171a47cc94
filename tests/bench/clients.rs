//! The longest that a client waits while a partition moves.

use std::time::Duration;

use crate::harness::Database;
use crate::measure::{print_heading, seconds};

/// It locks every leaf, as a generic plan does, and reads none.
const PROBE: &str = "DO $$ BEGIN LOCK TABLE events IN ACCESS SHARE MODE; END $$";
const LONG_READER: &str = "DO $$ BEGIN LOCK TABLE events_2024_06 IN ACCESS SHARE MODE; PERFORM pg_sleep(5); END $$";

pub fn run(db: &Database) {
    let (client, reader) = (db.connect(), db.connect());
    print_heading("The longest wait of a client, ms", &["", "`restore_partition`", "`archive_partition`"]);
    for (name, has_reader) in [("The swap alone", false), ("Behind a long reader of the partition", true)] {
        let [restoring, archiving] = ["restore_partition", "archive_partition"].map(|procedure| {
            let (call, mut longest) = (format!("CALL coldfront.{procedure}('events_2024_06')"), 0.0_f64);
            reader.send(if has_reader { LONG_READER } else { "SELECT" });
            db.send(&call);
            while !db.has_finished() {
                longest = longest.max(seconds(|| client.run(PROBE)));
                std::thread::sleep(Duration::from_millis(1));
            }
            db.collect().expect_success(&call);
            reader.collect();
            longest * 1000.0
        });
        println!("| {name} | {restoring:.0} | {archiving:.0} |");
    }
}
