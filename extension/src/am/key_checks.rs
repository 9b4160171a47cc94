//! Makes a cold leaf's unique indexes account for its file rows, which have no entries in them.
//!
//! Each backend's copy of such an index's routine is pointed at wrappers. Inserting an entry then
//! first looks for the key in the files, and a search for conflicts (one with a dirty snapshot, as
//! for ON CONFLICT) first returns the file rows that have it. Both happen before the B-tree locks
//! any page, so they may read files, wait and be cancelled.

use std::cell::RefCell;
use std::ffi::c_int;

use pgrx::pg_sys::{self, Datum, IndexScanDesc, IndexUniqueCheck, ItemPointer, Oid};
use pgrx::{pg_guard, pgrx_extern_c_guard};

use crate::cold::{self, row_id_of, tid_of};
use crate::pg::error::OrRaise;
use crate::pg::heap::call_heap;
use crate::pg::index::{Index, raise_unique_violation};
use crate::pg::lock::Lockable;
use crate::pg::relation::{LockMode, OpenRelation, Relation};
use crate::pg::slot::{RowBuffer, Slot, Values};
use crate::pg::snapshot::Snapshot;
use crate::pg::tid::Tid;
use crate::write::index_entry::{Finding, examine};
use crate::write::unique;

thread_local! {
    /// The routines that we replaced, by index access method.
    static ORIGINALS: RefCell<Vec<(Oid, pg_sys::IndexAmRoutine)>> = RefCell::default();
    /// The file rows that a search for conflicts has yet to return.
    static CONFLICTS: RefCell<(IndexScanDesc, Vec<Tid>)> = const { RefCell::new((std::ptr::null_mut(), Vec::new())) };
}

/// Wraps the indexes that this transaction is writing to. An entry that stays open stays wrapped.
pub fn watch_indexes(leaf: Relation) {
    for oid in leaf.indexes().into_iter().filter(|&oid| Lockable::relation(oid).is_held(LockMode::RowExclusive)) {
        watch(OpenRelation::open(oid, LockMode::None).get());
    }
}

pub fn watch(index: Relation) {
    // SAFETY: the routine is this cache entry's own copy.
    let routine = unsafe { &mut *(*index.raw()).rd_indam };
    let wrapper: pg_sys::aminsert_function = Some(insert_entry);
    if routine.aminsert.map(|it| it as usize) != wrapper.map(|it| it as usize) {
        let method = index.access_method();
        ORIGINALS.with_borrow_mut(|known| {
            if known.iter().all(|(oid, _)| *oid != method) {
                known.push((method, *routine));
            }
        });
        routine.aminsert = wrapper;
        if routine.amgettuple.is_some() {
            routine.amrescan = Some(start_search);
            routine.amgettuple = Some(next_match);
        }
    }
}

/// # Safety
/// `index` is open, and was wrapped.
unsafe fn original<T>(index: pg_sys::Relation, callback: fn(&pg_sys::IndexAmRoutine) -> Option<T>) -> T {
    // SAFETY: as the caller promised.
    let method = unsafe { Relation::from_raw(index) }.access_method();
    ORIGINALS
        .with_borrow(|known| known.iter().find(|(oid, _)| *oid == method).and_then(|(_, routine)| callback(routine)))
        .expect("recorded")
}

unsafe extern "C-unwind" fn insert_entry(
    index: pg_sys::Relation,
    values: *mut Datum,
    nulls: *mut bool,
    tid: ItemPointer,
    table: pg_sys::Relation,
    check: IndexUniqueCheck::Type,
    is_unchanged: bool,
    info: *mut pg_sys::IndexInfo,
) -> bool {
    // SAFETY: PostgreSQL's arguments are valid for this call. This frame owns nothing, so errors may skip it.
    unsafe {
        let finding = pgrx_extern_c_guard(|| {
            let (leaf, index) = (Relation::from_raw(table), Index(Relation::from_raw(index)));
            examine(leaf, index, Values::from_raw(values, nulls, index.0.columns().width()), (*tid).into(), check)
                .or_raise()
        });
        match finding {
            Finding::NeedsNoEntry => return true,
            Finding::Duplicate(violation) => raise_unique_violation(table, index, violation),
            Finding::Unique | Finding::Doubtful => {}
        }
        original(index, |it| it.aminsert)(index, values, nulls, tid, table, check, is_unchanged, info)
            && matches!(finding, Finding::Unique)
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn start_search(
    scan: IndexScanDesc,
    keys: pg_sys::ScanKey,
    key_count: c_int,
    order: pg_sys::ScanKey,
    order_count: c_int,
) {
    // SAFETY: PostgreSQL's arguments are valid for this call; there are `key_count` keys.
    unsafe {
        let start = original((*scan).indexRelation, |it| it.amrescan);
        pg_sys::ffi::pg_guard_ffi_boundary(|| start(scan, keys, key_count, order, order_count));
        let (table, index) = ((*scan).heapRelation, Index(Relation::from_raw((*scan).indexRelation)));
        let seeks_conflicts = !table.is_null() && Snapshot::from_raw((*scan).xs_snapshot).is_dirty() && !keys.is_null();
        if seeks_conflicts && cold::is_cold(Relation::from_raw(table)) {
            let mut key = RowBuffer::new(key_count as usize);
            for (position, part) in std::slice::from_raw_parts(keys, key_count as usize).iter().enumerate() {
                key.set(position, (part.sk_flags as u32 & pg_sys::SK_ISNULL == 0).then_some(part.sk_argument));
            }
            let rows = unique::rows_matching(Relation::from_raw(table), index, key.values()).or_raise();
            CONFLICTS.set((scan, rows.into_iter().map(tid_of).collect()));
        } else {
            CONFLICTS.with_borrow_mut(|(owner, rows)| rows.retain(|_| *owner != scan));
        }
    }
}

unsafe extern "C-unwind" fn next_match(scan: IndexScanDesc, direction: pg_sys::ScanDirection::Type) -> bool {
    let conflict = CONFLICTS.with_borrow_mut(|(owner, rows)| rows.pop_if(|_| *owner == scan));
    // SAFETY: the scan is open. This frame owns nothing.
    unsafe {
        let Some(row) = conflict else { return original((*scan).indexRelation, |it| it.amgettuple)(scan, direction) };
        ((*scan).xs_heaptid, (*scan).xs_recheck) = (row.into(), false);
        true
    }
}

#[pg_guard]
pub unsafe extern "C-unwind" fn begin_fetch(leaf: pg_sys::Relation) -> *mut pg_sys::IndexFetchTableData {
    // SAFETY: the relation is open.
    unsafe {
        // A B-tree also comes here with a page locked, when we must not touch the catalog.
        if pg_sys::InterruptHoldoffCount == 0 {
            watch_indexes(Relation::from_raw(leaf));
        }
        call_heap!(index_fetch_begin(leaf))
    }
}

#[pg_guard]
pub unsafe extern "C-unwind" fn fetch(
    state: *mut pg_sys::IndexFetchTableData,
    tid: ItemPointer,
    snapshot: pg_sys::Snapshot,
    slot: *mut pg_sys::TupleTableSlot,
    call_again: *mut bool,
    all_dead: *mut bool,
) -> bool {
    // SAFETY: PostgreSQL's arguments are valid for this call; `all_dead` may be null.
    unsafe {
        let Some(row) = row_id_of((*tid).into()) else {
            return call_heap!(index_fetch_tuple(state, tid, snapshot, slot, call_again, all_dead));
        };
        [call_again, all_dead].into_iter().filter_map(|flag| flag.as_mut()).for_each(|flag| *flag = false);
        cold::fetch_into(Slot::from_raw(slot), Relation::from_raw((*state).rel), row, Snapshot::from_raw(snapshot))
            .or_raise()
    }
}
