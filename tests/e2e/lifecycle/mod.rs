//! What passes do besides archiving, and the calls that watch over them.

mod ahead;
mod cleanup;
mod compaction;
mod inspection;
mod ownership;
mod partman;
mod retention;
mod shapes;

use std::path::PathBuf;

use crate::harness::{Client, Database, literal};

/// Registers a table with no schedule. `policy` is further arguments, such as `hot_period => '1 day'`.
#[track_caller]
fn register(db: &Client, table: &str, policy: &str) {
    db.run(&registration(table, policy));
}

fn registration(table: &str, policy: &str) -> String {
    format!("SELECT coldfront.register_tiered_table({}, schedule => NULL, {policy})", literal(table))
}

/// The table's leaves, by name.
fn leaves(db: &Client, table: &str) -> Vec<String> {
    db.rows(&format!("SELECT relid::text FROM pg_partition_tree({}) WHERE isleaf ORDER BY 1", literal(table)))
}

fn status(db: &Client) -> String {
    db.value("SELECT status FROM coldfront.tables")
}

fn on_disk(url: &str) -> PathBuf {
    url.strip_prefix("file://").unwrap().into()
}

fn live_files(db: &Client) -> Vec<PathBuf> {
    db.rows("SELECT path FROM coldfront.files ORDER BY partition_name::text, 1")
        .iter()
        .map(|url| on_disk(url))
        .collect()
}

/// The files in the warehouse that are in a subdirectory with this name.
fn stored_under(db: &Database, directory: &str) -> Vec<PathBuf> {
    db.stored_files().into_iter().filter(|path| path.parent().unwrap().ends_with(directory)).collect()
}

const KEEP_NOTHING: &str = "SET coldfront.file_retention = 0; SET coldfront.snapshot_retention = 0";
