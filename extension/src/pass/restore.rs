//! Moves a cold leaf's rows back to a heap: the cutover in reverse.
//!
//! File rows are copied as frozen, and indexed, while writers carry on. Under a short exclusive
//! lock the delta and the newer tombstones follow with their own transaction ids, so that every
//! snapshot, however old, sees what it saw before. A crash leaves the leaf cold.

use std::time::Instant;

use pgrx::pg_sys::{HEAP_TABLE_AM_OID, TransactionId};

use super::disk_array::DiskArray;
use super::locks::{self, PATIENCE};
use crate::catalog::marks::{MarkKind, Marks};
use crate::cold::{FileCursor, LeafFiles};
use crate::pg::error::{Error, Result};
use crate::pg::heap;
use crate::pg::page::{Page, TupleState};
use crate::pg::relation::Relation;
use crate::pg::rewrite::{Appender, NewHeap};
use crate::pg::snapshot::{ActiveSnapshot, FullXid, Snapshot};
use crate::pg::tid::Tid;

/// By row id, where the row is in the new heap.
type Places = DiskArray<8>;

/// The leaf is held by [`locks::maintain`]. Returns how many rows left the files.
pub fn restore(leaf: Relation) -> Result<u64> {
    let (began, list) = (Instant::now(), LeafFiles::current(leaf)?);
    let horizon =
        FullXid::of_recent(heap::horizon(leaf)).max(list.as_ref().map(|list| list.storage.horizon).unwrap_or_default());
    let _snapshot = ActiveSnapshot::latest();
    let (mut new, mut places) = (NewHeap::create(leaf, horizon.short()), Places::default());
    let restored =
        new.append(|new| list.as_ref().map_or(Ok(0), |list| copy_files(leaf, list, horizon, new, &mut places)))?;
    new.build_indexes();

    locks::patiently(leaf.oid(), (3 * PATIENCE).max(began.elapsed()), || {
        locks::lock_for_swap(leaf);
        Ok(())
    })?;
    let carried = new.append(|new| Ok::<_, Error>(copy_delta(leaf, horizon.short(), new)))?;
    let mut tombstones = Vec::new();
    if let Some(list) = &list {
        Marks::for_reading(list.storage.id).of_chunks(0..list.storage.next_row_id, None, |mark| {
            tombstones.extend(Some(mark).filter(|mark| {
                mark.is_settled_tombstone() && !mark.is_deleted && !mark.deletes_for_all(horizon.short())
            }));
        });
    }
    for mark in tombstones {
        for row in mark.record.row_ids() {
            let place = Tid::from_bits(u64::from_le_bytes(places.get(row)?));
            if place != Tid::default() {
                new.mark_deleted(place, mark.writer, mark.record.kind != MarkKind::Deleted);
            }
        }
    }
    // With its new filenode the leaf has no files. Forgetting the old ones need not happen under this lock.
    new.swap_in(HEAP_TABLE_AM_OID, restored + carried);
    Ok(restored)
}

fn copy_files(
    leaf: Relation,
    list: &LeafFiles,
    horizon: FullXid,
    new: &mut Appender,
    places: &mut Places,
) -> Result<u64> {
    let mut copied = 0;
    for file in &list.files {
        let dead = list.dead_rows(file, horizon.short());
        let inserted_by = (file.entry.loaded_by >= horizon).then(|| file.entry.loaded_by.short());
        let mut rows =
            FileCursor::new(leaf, list.part(std::slice::from_ref(file))?, Snapshot::any(), leaf.columns(), None);
        while let Some((row, values)) = rows.next(true)? {
            if !dead.contains(row) {
                places.set(row, new.add(values, inserted_by).to_bits().to_le_bytes())?;
                copied += 1;
            }
        }
    }
    Ok(copied)
}

fn copy_delta(leaf: Relation, horizon: TransactionId, new: &mut Appender) -> u64 {
    let mut carried = 0;
    for block in 0..leaf.blocks() {
        for tuple in Page::read(leaf, block, None).tuples(horizon) {
            if tuple.state == TupleState::Dead {
                new.skip_dead(&tuple);
            } else {
                new.carry(&tuple);
                carried += 1;
            }
        }
    }
    carried
}
