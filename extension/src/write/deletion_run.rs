//! Makes deleting neighbouring file rows as cheap as in a heap: they share one tombstone, which is extended in place.
//!
//! Extending takes no lock but the page's. It is safe while no one else has looked at the chunk
//! with a view to marking it: they advance its counter first, and then read our tombstone under
//! that page lock. So either they see our new row, or we see their counter and start over.

use std::cell::Cell;
use std::sync::atomic::Ordering;

use coldfront_archiver::RowId;
use pgrx::pg_sys::{CommandId, Oid, SubTransactionId};

use super::contention::{Claim, writers_of};
use crate::catalog::marks::{CHUNK_ROWS, ChunkRows, Mark, MarkKind, Marks};
use crate::catalog::storage::StorageId;
use crate::pg::relation::Relation;
use crate::pg::snapshot::Outcome;
use crate::pg::tid::Tid;
use crate::pg::{transaction, versions};

/// Deletions can share a tombstone only if they would have been written alike.
#[derive(Clone, Copy, PartialEq)]
pub struct Deleter(Oid, SubTransactionId, CommandId, MarkKind);

#[derive(Clone, Copy)]
struct Run {
    table: Oid,
    place: Tid,
    rows: ChunkRows,
    /// Rows that had a mark when the run began.
    marked: ChunkRows,
    writers_seen: u64,
}

thread_local! {
    /// The last deletion, and its tombstone if that can be extended.
    static LAST: Cell<Option<(Deleter, RowId, Option<Run>)>> = const { Cell::new(None) };
}

pub fn forget() {
    LAST.set(None);
}

impl Deleter {
    pub fn new(leaf: Relation, command: CommandId, kind: MarkKind) -> Self {
        Self(leaf.oid(), transaction::current_subtransaction(), command, kind)
    }

    /// Deletes the row by adding it to the last tombstone, if that is possible.
    pub fn extend(self, row: RowId) -> bool {
        let Some((deleter, last, Some(run))) = LAST.get() else { return false };
        if deleter != self
            || last / CHUNK_ROWS != row / CHUNK_ROWS
            || run.rows.contains(row)
            || run.marked.contains(row)
        {
            return false;
        }
        let rows = run.rows.with(row);
        let is_undisturbed = || writers_of(self.0, row).load(Ordering::SeqCst) == run.writers_seen;
        let is_extended = versions::overwrite_tail(run.table, run.place, &rows.0, is_undisturbed);
        LAST.set(Some((self, row, is_extended.then_some(Run { rows, ..run }))));
        is_extended
    }

    /// Writes a new tombstone, which starts a run if the last deletion was close by.
    pub fn write(self, marks: &Marks, storage: StorageId, row: RowId, claim: &Claim) {
        let Self(_, _, command, kind) = self;
        let is_near = LAST.get().is_some_and(|(deleter, last, _)| deleter == self && last.abs_diff(row) < CHUNK_ROWS);
        // A row that we locked first, as for a trigger, disturbs the run each time.
        let run = if is_near && claim.our_lock().is_none() {
            let mut marked = ChunkRows::default();
            marks.of_chunks(row..row + 1, None, |mark| {
                if mark.outcome != Outcome::Committed || mark.record.kind.is_tombstone() {
                    marked = mark.record.row_ids().fold(marked, ChunkRows::with);
                }
            });
            let mark = Mark::of_chunk(storage, row, kind);
            let place = marks.insert(&mark, command);
            Some(Run { table: marks.table_oid(), place, rows: mark.rows, marked, writers_seen: claim.writers_seen })
        } else {
            marks.insert(&Mark::of_row(storage, row, kind), command);
            None
        };
        LAST.set(Some((self, row, run)));
    }
}
