//! Logical replication.

use pgrx::pg_sys::{self, CommandId};

use super::compat;
use super::heap::{self, call_heap};
use super::memory::SwitchedTo;
use super::page::Page;
use super::process::current_database;
use super::relation::Relation;
use super::slot::Slot;
use super::tid::Tid;

/// Whether a publication, or a logical slot in this database, may want this table's changes. A slot
/// that is created later waits for every transaction that has an id, and skips its changes.
pub fn has_consumers(table: Relation) -> bool {
    super::unbound! {
        fn ReplicationSlotsCountDBSlots(database: pg_sys::Oid, slots: *mut i32, active: *mut i32) -> bool;
    }
    // SAFETY: the relation is open, and the calls only fill in their results.
    unsafe {
        if pg_sys::wal_level < pg_sys::WalLevel::WAL_LEVEL_LOGICAL as i32 {
            return false;
        }
        pg_sys::GetTopTransactionId();
        let mut published = pg_sys::PublicationDesc::default();
        pg_sys::RelationBuildPublicationDesc(table.raw(), &mut published);
        let pg_sys::PublicationActions { pubinsert, pubupdate, pubdelete, .. } = published.pubactions;
        pubinsert || pubupdate || pubdelete || ReplicationSlotsCountDBSlots(current_database(), &mut 0, &mut 0)
    }
}

pub fn is_applying() -> bool {
    // SAFETY: only reads this backend's state.
    unsafe { pg_sys::IsLogicalWorker() }
}

/// A heap tuple that stands for a row which is not in the heap. Logical decoding is not told of its
/// insertion, so it reports what then happens to it as happening to that row.
pub struct StandIn<'a>(Relation<'a>, Tid);

impl<'a> StandIn<'a> {
    /// Command ids that no statement reaches, so that not even our own cursors see it.
    const INSERTED: CommandId = CommandId::MAX - 2;
    const REMOVED: CommandId = CommandId::MAX - 1;

    /// `row` is one of the table's.
    pub fn insert(table: Relation<'a>, row: Slot) -> Self {
        let options = pg_sys::TABLE_INSERT_NO_LOGICAL as i32;
        // SAFETY: as documented above.
        unsafe {
            call_heap!(tuple_insert(table.raw(), row.raw(), Self::INSERTED, options, std::ptr::null_mut()));
            // Its toasted values are written under the real command id, and must be visible to be deleted.
            pg_sys::CommandCounterIncrement();
        }
        heap::count_insertions(table, -1);
        Self(table, row.tid())
    }

    pub fn delete(self) {
        let (table, mut tid, mut failure) = (self.0.raw(), self.1.into(), pg_sys::TM_FailureData::default());
        // SAFETY: no one else can see the tuple.
        let result = unsafe {
            pg_sys::heap_delete(table, &mut tid, Self::REMOVED, std::ptr::null_mut(), true, &mut failure, false)
        };
        assert_eq!(result, pg_sys::TM_Result::TM_Ok);
    }

    /// Stores `new` as if `command` had inserted it. Its index entries are the caller's business.
    pub fn update(self, new: Slot, command: CommandId) {
        let (table, mut tid, mut failure) = (self.0.raw(), self.1.into(), pg_sys::TM_FailureData::default());
        let (mut lock, mut indexes, none) = (0, compat::indexes_to_update(false), std::ptr::null_mut());
        // SAFETY: no one else can see either tuple. The set belongs to the cache entry, and is in its memory context.
        let result = unsafe {
            // The stand-in has no index entries for a HOT update to rely on, and an index on the whole row rules one out.
            let (blockers, whole_row) =
                (compat::hot_blocking_columns(table), -pg_sys::FirstLowInvalidHeapAttributeNumber);
            if (*(*table).rd_rel).relhasindex {
                let _cache = SwitchedTo::new(pg_sys::CacheMemoryContext);
                *blockers = pg_sys::bms_add_member(*blockers, whole_row);
            }
            call_heap!(tuple_update(
                table,
                &mut tid,
                new.raw(),
                Self::REMOVED,
                none,
                none,
                true,
                &mut failure,
                &mut lock,
                &mut indexes
            ))
        };
        assert_eq!(result, pg_sys::TM_Result::TM_Ok);
        assert!(indexes == compat::indexes_to_update(true) || self.0.indexes().is_empty(), "the update was HOT");
        Page::read(self.0, new.tid().block, None).edit_header(new.tid().offset, |header| {
            header.t_choice.t_heap.t_field3.t_cid = command;
            true
        });
    }
}
