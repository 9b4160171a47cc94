//! Reading the rows of a cold leaf that are in files.
//!
//! A cold leaf's rows are those in its files, minus tombstones, plus its own small heap, the delta.
//! Archived rows are visible to every snapshot, so the file list is read as it stands now, and
//! only the tombstones under the query's snapshot.

mod arrow_files;
mod arrow_units;
mod condition;
mod cursor;
mod decoder;
mod fetch;
mod files;
mod keyed;
mod outline;
mod pages;
mod ranking;

use coldfront_archiver::RowId;
use pgrx::pg_sys::{self, BlockNumber, Oid};

pub use arrow_files::arrow_files;
pub use arrow_units::{ArrowUnit, UnitMaker};
pub use condition::{Condition, Operand, TestedColumn};
pub use cursor::FileCursor;
pub use decoder::RowDecoder;
pub use fetch::{fetch_into, is_stored, is_visible, with_row};
pub use files::{ColdFile, LeafFiles};
pub use keyed::memory_for_key_tables;
pub use outline::Outline;
pub use pages::{pages_of, read_page};
pub use ranking::{Measure, Search};

use crate::catalog::marks::CHUNK_ROWS;
use crate::pg::class;
use crate::pg::relation::Relation;
use crate::pg::tid::Tid;

/// File rows take their TIDs from the upper half of the block numbers, a chunk to a block.
const FIRST_FILE_BLOCK: BlockNumber = 1 << 31;
pub const ROW_ID_LIMIT: RowId = (FIRST_FILE_BLOCK as u64 - 2) * CHUNK_ROWS;

#[inline]
pub fn tid_of(row: RowId) -> Tid {
    Tid { block: FIRST_FILE_BLOCK + (row / CHUNK_ROWS) as BlockNumber, offset: (row % CHUNK_ROWS) as u16 + 1 }
}

/// `None` for a TID in the delta. One that no file row can have gives an id that none has.
#[inline]
pub fn row_id_of(tid: Tid) -> Option<RowId> {
    let chunk = u64::from(tid.block.checked_sub(FIRST_FILE_BLOCK)?);
    let within = u64::from(tid.offset).wrapping_sub(1);
    Some(if within < CHUNK_ROWS { (chunk * CHUNK_ROWS + within).min(ROW_ID_LIMIT) } else { ROW_ID_LIMIT })
}

pub fn access_method() -> Oid {
    class::access_method(c"iceberg")
}

#[inline]
pub fn is_cold(relation: Relation) -> bool {
    crate::am::serves(relation)
}

/// Takes no lock.
pub fn is_cold_oid(relation: Oid) -> bool {
    let method =
        class::read(relation, |class| (class.relkind as u8 == pg_sys::RELKIND_RELATION).then_some(class.relam));
    method.flatten().is_some_and(|method| method != pg_sys::HEAP_TABLE_AM_OID && method == access_method())
}

/// Drops what is only kept for the length of a transaction.
pub fn forget_transaction() {
    pages::forget();
    forget_definitions();
}

/// Drops what DDL or a rollback may have made wrong.
pub fn forget_definitions() {
    files::forget_statement();
    fetch::forget();
}
