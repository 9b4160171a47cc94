//! DDL on tiered tables, their cold partitions and `iceberg` tables does what it does on plain ones.

mod columns;
mod constraints;
mod iceberg_tables;
mod random;
mod tables;

use crate::harness::Client;

/// The URLs of the live data files.
fn files(db: &Client) -> Vec<String> {
    db.rows("SELECT path FROM coldfront.files ORDER BY 1")
}

/// The names of a table's guards, without their prefix.
fn guards(db: &Client, table: &str) -> Vec<String> {
    db.rows(&format!(
        "SELECT substr(conname, 17) FROM pg_constraint
         WHERE conrelid = '{table}'::regclass AND conname LIKE 'coldfront_guard_%' ORDER BY conname"
    ))
}

/// The tables that have a policy.
fn managed(db: &Client) -> Vec<String> {
    db.rows("SELECT table_name::text FROM coldfront.tables ORDER BY 1")
}
