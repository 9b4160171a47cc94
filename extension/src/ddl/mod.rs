//! Keeps a managed table's guards, views and catalog entries in step with its definition.

pub mod guards;
pub mod views;

use pgrx::pg_sys::Oid;

use crate::pg::{spi, transaction};

/// The role that `initdb` made.
const BOOTSTRAP_SUPERUSER: Oid = Oid::from_u32(10);

/// Runs a statement on the guards or the views.
///
/// They follow DDL that the user was allowed to run, so they must not need a privilege that the user may lack, such as
/// `CREATE` on the schema. None of these statements evaluates anything that a user wrote.
fn run(statement: &str) {
    transaction::as_owner(BOOTSTRAP_SUPERUSER, || spi::execute(statement, &[]));
}

/// The start of the BLAKE3 hash of a name that is too long to be part of another.
fn digest(name: &str, digits: usize) -> String {
    blake3::hash(name.as_bytes()).to_hex()[..digits].to_owned()
}
