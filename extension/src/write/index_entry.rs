//! Decides what becomes of an entry that is about to go into a cold leaf's index, by looking for its key in the files.

use std::cell::RefCell;
use std::collections::BTreeSet;

use pgrx::pg_sys::{IndexUniqueCheck, Oid};

use super::{index_build, unique};
use crate::cold::{self, row_id_of, tid_of};
use crate::pg::error::{Error, Result, SqlState};
use crate::pg::index::{EntryMaker, Index, UniqueViolation};
use crate::pg::relation::{LockMode, OpenRelation, Relation};
use crate::pg::slot::{TableSlot, Values};
use crate::pg::snapshot::{ActiveSnapshot, Snapshot};
use crate::pg::tid::Tid;
use crate::pg::{heap, lock};

/// A new row whose deferred key was in the files when it was written.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Deferred {
    leaf: u32,
    filenode: u32,
    index: u32,
    row: Tid,
}

thread_local! {
    static DEFERRED: RefCell<BTreeSet<Deferred>> = RefCell::default();
}

pub enum Finding {
    Unique,
    /// The executor is to check again later.
    Doubtful,
    Duplicate(UniqueViolation),
    /// The row went to a file.
    NeedsNoEntry,
}

pub fn examine(
    leaf: Relation,
    index: Index,
    entry: Values,
    row: Tid,
    check: IndexUniqueCheck::Type,
) -> Result<Finding> {
    if !cold::is_cold(leaf) {
        return Ok(Finding::Unique);
    } else if row_id_of(row).is_some() {
        return index_build::check_width(index, entry).map(|()| Finding::NeedsNoEntry);
    }
    let deferred = || Deferred {
        leaf: leaf.oid().to_u32(),
        filenode: leaf.filenode().to_u32(),
        index: index.0.oid().to_u32(),
        row,
    };
    match check {
        IndexUniqueCheck::UNIQUE_CHECK_NO => Ok(Finding::Unique),
        IndexUniqueCheck::UNIQUE_CHECK_PARTIAL if unique::holders(leaf, index, entry)?.is_empty() => {
            Ok(Finding::Unique)
        }
        IndexUniqueCheck::UNIQUE_CHECK_PARTIAL => {
            if index.is_deferrable() {
                DEFERRED.with_borrow_mut(|rows| rows.insert(deferred()));
            }
            Ok(Finding::Doubtful)
        }
        // A concurrent build offers rows that have since been deleted, and those conflict with nothing.
        _ if is_taken(leaf, index, entry)? && live_version(leaf, row, &TableSlot::new(leaf)) => {
            let detail = index.describe(entry).map(|key| format!("Key {key} already exists."));
            Ok(Finding::Duplicate(UniqueViolation::new(&duplicate_key(index), detail.as_deref())))
        }
        _ => Ok(Finding::Unique),
    }
}

fn duplicate_key(index: Index) -> String {
    format!("duplicate key value violates unique constraint \"{}\"", index.0.name())
}

/// Whether a file row has the key, once those who are deleting one have ended.
fn is_taken(leaf: Relation, index: Index, key: Values) -> Result<bool> {
    while let Some(holder) = unique::holders(leaf, index, key)?.pop() {
        let Some(deleter) = holder.pending_deleter else { return Ok(true) };
        lock::wait_for_transaction(deleter, leaf, tid_of(holder.row));
    }
    Ok(false)
}

fn live_version(leaf: Relation, row: Tid, slot: &TableSlot) -> bool {
    heap::fetch_indexed(leaf, row, Snapshot::current_state(), slot.get())
}

/// PostgreSQL's trigger for a deferred key opens the index afresh, and an invalidation at that
/// instant would unwrap it. So before a commit we check those keys again ourselves.
pub fn check_deferred_keys() -> Result<()> {
    for Deferred { leaf, filenode, index, row } in DEFERRED.take() {
        let _snapshot = ActiveSnapshot::latest();
        let open = |oid| OpenRelation::try_open(Oid::from(oid), LockMode::AccessShare);
        let Some((leaf, index)) = open(leaf).filter(|leaf| leaf.get().filenode().to_u32() == filenode).zip(open(index))
        else {
            continue;
        };
        let (leaf, index, slot) = (leaf.get(), Index(index.get()), TableSlot::new(leaf.get()));
        if row.block < leaf.blocks() && live_version(leaf, row, &slot) {
            let (mut entries, row) = (EntryMaker::new(leaf, index), slot.get());
            if entries.entry(row.values()).map_or(Ok(false), |key| is_taken(leaf, index, key))? {
                return Err(Error::new(SqlState::ERRCODE_UNIQUE_VIOLATION, duplicate_key(index)));
            }
        }
    }
    Ok(())
}

pub fn forget_deferred_keys() {
    DEFERRED.take();
}
