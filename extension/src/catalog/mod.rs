//! The records of our catalog, as `sql/10-catalog.sql` defines them.

pub mod directory;
pub mod layout;
pub mod marks;
pub mod policy;
pub mod storage;
pub mod version;

use crate::pg::error::{Error, SqlState};

/// A number that was never given out before, not even to a transaction that rolled back.
fn next_serial_number() -> i64 {
    crate::pg::record::next_value(c"serial_number")
}

/// The query of each catalog relation, which only `CREATE EXTENSION` may run.
#[pgrx::pg_extern]
fn no_rows() -> pgrx::iter::SetOfIterator<'static, bool> {
    if !crate::pg::record::is_being_installed() {
        refresh_refused().raise();
    }
    pgrx::iter::SetOfIterator::empty()
}

pub fn refresh_refused() -> Error {
    Error::new(SqlState::ERRCODE_WRONG_OBJECT_TYPE, "ColdFront's catalog cannot be refreshed")
        .detail(
            "These relations list the archived files, and are materialized views only so that publications skip them.",
        )
        .hint("Leave out the schema coldfront.")
}
