//! Keeps a cold leaf's files through an `ALTER TYPE` that changes no value, although PostgreSQL rewrites the table.
//!
//! When the new heap is created, the files are listed under it instead of under the old one. The rewrite therefore
//! copies only the delta, and whatever runs after it, such as a foreign key's validation, sees every row again.

use pgrx::pg_sys::{self, Oid};

use crate::am::carry_files;
use crate::pg::error::Result;
use crate::pg::relation::{Column, LockMode, OpenRelation, Relation};
use crate::pg::statement::Change;
use crate::pg::{class, lock, names, spi};

/// The types that PostgreSQL rewrites a table for, but Iceberg does not.
const WIDENINGS: &[(Oid, Oid)] = &[
    (pg_sys::INT2OID, pg_sys::INT4OID),
    (pg_sys::INT2OID, pg_sys::INT8OID),
    (pg_sys::INT4OID, pg_sys::INT8OID),
    (pg_sys::FLOAT4OID, pg_sys::FLOAT8OID),
];

/// Locks the table as the statement is about to, and returns whether its leaves can keep their files.
pub(super) fn prepare(table: Oid, changes: &[Change]) -> Result<bool> {
    lock::lock_relation(table, LockMode::AccessExclusive);
    if !class::kind(table).is_some_and(class::is_table) || !is_widening(table, changes) {
        return Ok(false);
    }
    for leaf in class::with_descendants(table) {
        let Some(leaf) = OpenRelation::try_open(leaf, LockMode::AccessExclusive) else { continue };
        // This saves the values of added columns, which PostgreSQL is about to forget as the rewrite fills them in.
        carry_files(leaf.get(), leaf.get().filenode())?;
    }
    Ok(true)
}

pub(super) fn hand_over_files(leaf: Oid, new_heap: Relation) -> Result<()> {
    carry_files(OpenRelation::open(leaf, LockMode::None).get(), new_heap.filenode())
}

/// Whether the statement widens a column, and does nothing else that needs the rows.
fn is_widening(table: Oid, changes: &[Change]) -> bool {
    let table = OpenRelation::open(table, LockMode::None);
    let mut widens = false;
    let is_harmless = changes.iter().all(|change| match change {
        Change::ColumnType { column, plain_cast: Some((type_oid, typmod)) } => {
            let Some(old) = table.get().columns().iter().find(|old| old.name == *column) else { return false };
            let is_widened = WIDENINGS.contains(&(old.type_oid, *type_oid));
            widens |= is_widened;
            is_widened || only_relaxes(&old, *type_oid, *typmod)
        }
        other => matches!(other, Change::DropColumn { .. } | Change::Options(_) | Change::CatalogOnly),
    });
    is_harmless && widens
}

/// Whether the new type is the old one with the same limits or looser ones.
fn only_relaxes(old: &Column, type_oid: Oid, typmod: i32) -> bool {
    let is_text = |oid| matches!(oid, pg_sys::TEXTOID | pg_sys::VARCHAROID);
    let is_looser = typmod == -1 || (0..=typmod).contains(&old.typmod);
    // The low half of a numeric's modifier is its scale.
    let keeps_scale = typmod == -1 || typmod as u16 == old.typmod as u16;
    match (old.type_oid, type_oid) {
        (from, to) if is_text(from) && is_text(to) => is_looser,
        (pg_sys::NUMERICOID, pg_sys::NUMERICOID) => is_looser && keeps_scale,
        (from, to) => (from, old.typmod) == (to, typmod),
    }
}

/// Validates again the check constraints that the rewrite has tested against the delta alone.
pub(super) fn check_file_rows(leaf: Oid, changes: &[Change]) {
    let retyped: Vec<i16> =
        changes.iter().filter_map(|change| names::column_number(leaf, change.retyped_column()?)).collect();
    let query = "SELECT conname::text FROM pg_constraint WHERE conrelid = $1 AND contype = 'c' AND convalidated AND conkey && $2";
    for name in spi::select(query, &[&leaf, &retyped], |row| row.get::<String>(0)) {
        super::set_validated(leaf, &name, false);
        super::validate_constraint(leaf, &name);
    }
}
