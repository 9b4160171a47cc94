//! Tells serializable snapshot isolation about reads and writes of rows that are not in a heap.

use pgrx::pg_sys::{self, BlockNumber, ItemPointer, TransactionId};

use super::relation::Relation;
use super::snapshot::Snapshot;
use super::tid::Tid;

super::unbound! {
    fn PredicateLockRelation(table: pg_sys::Relation, snapshot: pg_sys::Snapshot);
    fn PredicateLockTID(table: pg_sys::Relation, tid: ItemPointer, snapshot: pg_sys::Snapshot, xmin: TransactionId);
    fn CheckForSerializableConflictOut(table: pg_sys::Relation, writer: TransactionId, snapshot: pg_sys::Snapshot);
    fn CheckForSerializableConflictIn(table: pg_sys::Relation, tid: ItemPointer, block: BlockNumber);
}

#[inline]
pub fn is_serializable() -> bool {
    // SAFETY: only this thread sets it.
    unsafe { pg_sys::XactIsoLevel == pg_sys::XACT_SERIALIZABLE as i32 }
}

pub fn read_table(table: Relation, snapshot: Snapshot) {
    // SAFETY: both are valid.
    unsafe { PredicateLockRelation(table.raw(), snapshot.raw()) };
}

pub fn read_row(table: Relation, row: Tid, snapshot: Snapshot) {
    // SAFETY: all are valid.
    unsafe { PredicateLockTID(table.raw(), &mut row.into(), snapshot.raw(), pg_sys::FrozenTransactionId) };
}

/// We read what `writer`, whom our snapshot does not see, has changed.
pub fn read_past(table: Relation, writer: TransactionId, snapshot: Snapshot) {
    if is_serializable() && snapshot.is_mvcc() && !super::snapshot::is_current(writer) {
        // SAFETY: a transaction that our snapshot does not see is recent enough to have its parent recorded.
        unsafe {
            CheckForSerializableConflictOut(table.raw(), pg_sys::SubTransGetTopmostTransaction(writer), snapshot.raw())
        };
    }
}

/// We change a row, or with `None` add rows.
#[inline]
pub fn write(table: Relation, row: Option<Tid>) {
    if is_serializable() {
        let mut tid = row.map(pg_sys::ItemPointerData::from);
        let tid = tid.as_mut().map_or(std::ptr::null_mut(), std::ptr::from_mut);
        // SAFETY: the tid is null or valid.
        unsafe {
            CheckForSerializableConflictIn(table.raw(), tid, row.map_or(pg_sys::InvalidBlockNumber, |row| row.block))
        };
    }
}
