//! Logical replication.

use pgrx::pg_sys;

use super::lock::current_database;
use super::relation::Relation;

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
