//! Marks: the tombstones and row locks of rows that are in files.
//!
//! A mark is an ordinary tuple, so it commits, rolls back and replicates with the transaction that
//! made it. Row ids are grouped in chunks. A mark for one row is filed under that row; one that
//! deletes several rows of a chunk is filed under the chunk.

use std::ops::{Range, RangeInclusive};

use coldfront_archiver::RowId;
use pgrx::pg_sys::{CommandId, FrozenTransactionId, Oid, TransactionId};

use super::storage::StorageId;
use crate::pg::record::record;
use crate::pg::relation::LockMode;
use crate::pg::snapshot::{Outcome, Snapshot, precedes};
use crate::pg::tid::Tid;
use crate::pg::transaction;
use crate::pg::value::{Timestamp, stored_as};
use crate::pg::versions::{Version, VersionedTable};

pub const CHUNK_ROWS: u64 = 256;
const SLOTS_PER_CHUNK: u64 = CHUNK_ROWS + 1;

/// The first four are PostgreSQL's row locks, in its order. `sql/` counts the rest as deleted rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MarkKind {
    KeyShare,
    Share,
    NoKeyExclusive,
    Exclusive,
    /// The new version has the same key.
    Updated,
    KeyUpdated,
    Deleted,
    /// The new version is in another partition.
    Moved,
}

impl MarkKind {
    pub fn from_number(number: usize) -> Self {
        use MarkKind::*;
        [KeyShare, Share, NoKeyExclusive, Exclusive, Updated, KeyUpdated, Deleted, Moved][number]
    }

    pub fn is_tombstone(self) -> bool {
        self >= Self::Updated
    }

    /// The row lock that making the mark takes.
    pub fn lock(self) -> Self {
        if self == Self::Updated { Self::NoKeyExclusive } else { self.min(Self::Exclusive) }
    }

    /// PostgreSQL's table of conflicts between row locks is a triangle in this order.
    pub fn conflicts_with(self, other: Self) -> bool {
        self.lock() as u8 + other.lock() as u8 >= Self::Exclusive as u8
    }
}

stored_as!(MarkKind, i16, |kind| *kind as i16, |number| MarkKind::from_number(number as usize));

/// Some of the rows of one chunk.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct ChunkRows(pub [u8; CHUNK_ROWS as usize / 8]);

stored_as!(ChunkRows, Vec<u8>, |rows| rows.0.to_vec(), |bytes| ChunkRows(bytes.try_into().expect("a bit per row")));

impl ChunkRows {
    pub fn with(mut self, row: RowId) -> Self {
        self.0[(row % CHUNK_ROWS / 8) as usize] |= 1 << (row % 8);
        self
    }

    pub fn contains(&self, row: RowId) -> bool {
        self.0[(row % CHUNK_ROWS / 8) as usize] & 1 << (row % 8) != 0
    }
}

record! {
    #[derive(Clone)]
    pub struct Mark in c"row_mark" by c"row_mark_key" {
        pub storage: StorageId,
        pub slot: u64,
        pub marked_at: Timestamp,
        /// After an update, the new version in the delta, as long as the delta has this filenode.
        pub successor: Tid,
        pub successor_filenode: Oid,
        pub kind: MarkKind,
        /// Last, so that a run of deletions can extend it in place.
        pub rows: ChunkRows,
    }
}

impl Mark {
    pub fn of_row(storage: StorageId, row: RowId, kind: MarkKind) -> Self {
        Self {
            storage,
            slot: chunk_slot(row) + 1 + row % CHUNK_ROWS,
            marked_at: Timestamp::now(),
            successor: Tid::default(),
            successor_filenode: Oid::INVALID,
            kind,
            rows: ChunkRows::default().with(row),
        }
    }

    /// A mark that starts with one row, and may gain others of its chunk.
    pub fn of_chunk(storage: StorageId, row: RowId, kind: MarkKind) -> Self {
        Self { slot: chunk_slot(row), ..Self::of_row(storage, row, kind) }
    }

    pub fn row_ids(&self) -> impl Iterator<Item = RowId> + '_ {
        let first = self.slot / SLOTS_PER_CHUNK * CHUNK_ROWS;
        let bytes = (first..).step_by(8).zip(self.rows.0).filter(|&(_, byte)| byte != 0);
        bytes.flat_map(|(start, byte)| (0..8).filter(move |bit| byte >> bit & 1 != 0).map(move |bit| start + bit))
    }
}

impl Version<Mark> {
    /// Whether it deletes its rows for a reader that waits for no one.
    pub fn is_settled_tombstone(&self) -> bool {
        self.record.kind.is_tombstone() && matches!(self.outcome, Outcome::Ours | Outcome::Committed)
    }

    /// Whether it deletes its rows for every snapshot, all of which see what came before `horizon`.
    pub fn deletes_for_all(&self, horizon: TransactionId) -> bool {
        self.is_settled_tombstone() && (self.writer == FrozenTransactionId || precedes(self.writer, horizon))
    }

    /// Whether it deletes its rows for the snapshot that the scan was given.
    pub fn deletes_for(&self, snapshot: Snapshot) -> bool {
        match snapshot.is_mvcc() {
            true => self.record.kind.is_tombstone() && self.is_visible,
            false => !snapshot.is_any() && self.is_settled_tombstone(),
        }
    }
}

fn chunk_slot(row: RowId) -> u64 {
    row / CHUNK_ROWS * SLOTS_PER_CHUNK
}

/// The marks of one storage. Those of transactions that aborted are never shown.
pub struct Marks {
    table: VersionedTable<Mark>,
    storage: StorageId,
}

impl Marks {
    pub fn for_reading(storage: StorageId) -> Self {
        Self { table: VersionedTable::open(LockMode::AccessShare), storage }
    }

    pub fn for_writing(storage: StorageId) -> Self {
        Self { table: VersionedTable::open(LockMode::RowExclusive), storage }
    }

    pub fn table_oid(&self) -> Oid {
        self.table.oid()
    }

    fn scan(&self, slots: &[RangeInclusive<i64>], snapshot: Option<Snapshot>, mut visit: impl FnMut(Version<Mark>)) {
        self.table.scan(self.storage, slots, snapshot.filter(|snapshot| snapshot.is_mvcc()), |mark| {
            if mark.outcome != Outcome::Aborted {
                visit(mark);
            }
        });
    }

    pub fn of_row(&self, row: RowId, snapshot: Option<Snapshot>) -> Vec<Version<Mark>> {
        let slots = [chunk_slot(row), chunk_slot(row) + 1 + row % CHUNK_ROWS].map(|slot| slot as i64..=slot as i64);
        let mut marks = Vec::new();
        self.scan(&slots, snapshot, |mark| marks.extend(Some(mark).filter(|mark| mark.record.rows.contains(row))));
        marks
    }

    /// Visits the marks of every chunk that has a row in the range.
    pub fn of_chunks(&self, rows: Range<RowId>, snapshot: Option<Snapshot>, visit: impl FnMut(Version<Mark>)) {
        if !rows.is_empty() {
            self.scan(
                &[chunk_slot(rows.start) as i64..=(chunk_slot(rows.end - 1) + CHUNK_ROWS) as i64],
                snapshot,
                visit,
            );
        }
    }

    pub fn insert(&self, mark: &Mark, command: CommandId) -> Tid {
        let place = self.table.insert(mark, command);
        if !mark.kind.is_tombstone() {
            // A lock counts only while its transaction runs. Deleting it now leaves the rest to VACUUM.
            self.table.delete(place, command + 1);
        }
        place
    }

    /// Removes the tombstones that `is_spent` picks, for rows that are leaving the files.
    pub fn remove(&self, rows: Range<RowId>, is_spent: impl Fn(&Version<Mark>) -> bool) {
        let (command, mut remainders) = (transaction::writing_command(), Vec::new());
        self.of_chunks(rows.clone(), None, |mark| {
            if mark.is_settled_tombstone()
                && !mark.is_deleted
                && is_spent(&mark)
                && mark.record.row_ids().any(|row| rows.contains(&row))
            {
                self.table.delete(mark.place, command);
                // A chunk can span two files.
                let others =
                    mark.record.row_ids().filter(|row| !rows.contains(row)).fold(ChunkRows::default(), ChunkRows::with);
                remainders.extend((others != ChunkRows::default()).then_some(Mark { rows: others, ..mark.record }));
            }
        });
        remainders.iter().for_each(|mark| _ = self.insert(mark, command));
        transaction::make_changes_visible();
    }

    pub fn remove_all(&self) {
        transaction::make_changes_visible();
        self.remove(0..crate::cold::ROW_ID_LIMIT, |_| true);
    }
}
