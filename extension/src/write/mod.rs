//! Changing the rows of a cold leaf.
//!
//! New rows and new versions go to the delta, and a file row is deleted by a tombstone, so a write
//! is ordinary heap work that commits, rolls back and replicates like any other. Only a bulk load
//! writes files.

pub mod batches;
pub mod change;
mod contention;
mod deletion_run;
pub mod export;
pub mod index_build;
pub mod index_entry;
pub mod load;
pub mod unique;

/// Drops what a rollback, or the end of the transaction, has made wrong.
pub fn forget_statement_state() {
    deletion_run::forget();
    unique::forget_definitions();
}
