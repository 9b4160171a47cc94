//! The records of our catalog, as `sql/10-catalog.sql` defines them.

pub mod directory;
pub mod layout;
pub mod marks;
pub mod policy;
pub mod storage;

/// A number that was never given out before, not even to a transaction that rolled back.
fn next_serial_number() -> i64 {
    crate::pg::record::next_value(c"serial_number")
}
