//! Keeps a managed table's policy, guards and views in step with its definition.
//!
//! [`hook`] follows every DDL statement, and the other modules do what each kind of statement needs.

mod adoption;
mod alteration;
pub mod clamping;
pub mod guards;
pub mod hook;
pub mod options;
pub mod validation;
pub mod views;
mod widening;

use std::cell::Cell;

use pgrx::pg_sys::Oid;

pub use adoption::stop_managing;

use crate::pg::error::Result;
use crate::pg::names::{qualified, quoted};
use crate::pg::relation::{Column, LockMode, OpenRelation};
use crate::pg::{spi, transaction};
use crate::types::{StoredType, TypeOptions};

thread_local! {
    /// Set while a statement of ours runs, which the hook does not follow.
    static IN_OWN_STATEMENT: Cell<bool> = const { Cell::new(false) };
}

/// Puts back the earlier state of [`IN_OWN_STATEMENT`], also after an error.
struct OwnStatement(bool);

impl Drop for OwnStatement {
    fn drop(&mut self) {
        IN_OWN_STATEMENT.set(self.0);
    }
}

/// Runs a statement on the guards or the views.
///
/// They follow DDL that the user was allowed to run, so they must not need a privilege that the user may lack, such as
/// `CREATE` on the schema. None of these statements evaluates anything that a user wrote.
fn run(statement: &str) {
    let _own = OwnStatement(IN_OWN_STATEMENT.replace(true));
    transaction::as_superuser(|| spi::execute(statement, &[]));
}

/// Reads every row, as the current user, since a constraint may call that user's functions.
fn validate_constraint(leaf: Oid, name: &str) {
    spi::execute(&format!("ALTER TABLE {} VALIDATE CONSTRAINT {}", qualified(leaf), quoted(name)), &[]);
}

/// Changes what the catalog says of a check constraint, for which PostgreSQL has no command.
fn set_validated(leaf: Oid, name: &str, is_validated: bool) {
    let statement = "UPDATE pg_constraint SET convalidated = $3 WHERE conrelid = $1 AND conname = $2::name";
    transaction::as_superuser(|| spi::execute(statement, &[&leaf, &name, &is_validated]));
}

fn stored_columns(table: Oid) -> Vec<Column> {
    let table = OpenRelation::open(table, LockMode::AccessShare);
    table.get().columns().iter().filter(|column| column.is_stored).collect()
}

/// No option changes which values a type can store.
fn stored_type(type_oid: Oid, typmod: i32) -> Result<StoredType> {
    StoredType::of(type_oid, typmod, &TypeOptions::default())
}

/// The start of the BLAKE3 hash of a name that is too long to be part of another.
fn digest(name: &str, digits: usize) -> String {
    blake3::hash(name.as_bytes()).to_hex()[..digits].to_owned()
}
