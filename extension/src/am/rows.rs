//! The callbacks on single rows. Each looks at the TID, and leaves a row of the delta to heap.

use std::ffi::c_int;

use pgrx::pg_sys::{
    self, CommandId, ItemPointer, LockTupleMode, LockWaitPolicy, TM_FailureData, TM_Result, TupleTableSlot,
};
use pgrx::{pg_guard, pgrx_extern_c_guard};

use super::key_checks::watch_indexes;
use crate::catalog::marks::{MarkKind, Marks};
use crate::cold::{self, LeafFiles, row_id_of, tid_of};
use crate::pg::compat::{IndexesToUpdate, indexes_to_update};
use crate::pg::error::{Error, OrRaise, SqlState};
use crate::pg::heap::{call_heap, pass_to_heap};
use crate::pg::relation::Relation;
use crate::pg::slot::Slot;
use crate::pg::snapshot::Snapshot;
use crate::pg::tid::Tid;
use crate::write::change::{Refusal, Target, Waiting, row_is_gone};
use crate::write::load;

type BulkState = *mut pg_sys::BulkInsertStateData;

#[pg_guard]
pub unsafe extern "C-unwind" fn fetch(
    leaf: pg_sys::Relation,
    tid: ItemPointer,
    snapshot: pg_sys::Snapshot,
    slot: *mut TupleTableSlot,
) -> bool {
    // SAFETY: PostgreSQL's arguments are valid for this call, here and in the callbacks below.
    unsafe {
        match row_id_of((*tid).into()) {
            Some(row) => {
                cold::fetch_into(Slot::from_raw(slot), Relation::from_raw(leaf), row, Snapshot::from_raw(snapshot))
                    .or_raise()
            }
            None => call_heap!(tuple_fetch_row_version(leaf, tid, snapshot, slot)),
        }
    }
}

#[pg_guard]
pub unsafe extern "C-unwind" fn is_valid_tid(scan: pg_sys::TableScanDesc, tid: ItemPointer) -> bool {
    // SAFETY: as above. A TID scan is heap's own.
    unsafe { row_id_of((*tid).into()).is_some() || call_heap!(tuple_tid_valid(scan, tid)) }
}

#[pg_guard]
pub unsafe extern "C-unwind" fn find_latest_version(scan: pg_sys::TableScanDesc, tid: ItemPointer) {
    // SAFETY: as above.
    unsafe {
        if let Some(row) = row_id_of((*tid).into()) {
            let (leaf, snapshot) = (Relation::from_raw((*scan).rs_rd), Snapshot::from_raw((*scan).rs_snapshot));
            let list = LeafFiles::for_statement(leaf).or_raise();
            let marks =
                list.map_or_else(Vec::new, |list| Marks::for_reading(list.storage.id).of_row(row, Some(snapshot)));
            let mut updates = marks
                .iter()
                .filter(|mark| mark.deletes_for(snapshot) && mark.record.successor_filenode == leaf.filenode());
            let Some(update) = updates.next() else { return };
            *tid = update.record.successor.into();
        }
        call_heap!(tuple_get_latest_tid(scan, tid));
    }
}

#[pg_guard]
pub unsafe extern "C-unwind" fn satisfies_snapshot(
    leaf: pg_sys::Relation,
    slot: *mut TupleTableSlot,
    snapshot: pg_sys::Snapshot,
) -> bool {
    // SAFETY: as above.
    unsafe {
        let Some(row) = row_id_of(Slot::from_raw(slot).tid()) else {
            return call_heap!(tuple_satisfies_snapshot(leaf, slot, snapshot));
        };
        let (leaf, snapshot) = (Relation::from_raw(leaf), Snapshot::from_raw(snapshot));
        let list = LeafFiles::for_statement(leaf).or_raise().filter(|list| list.file_of(row).is_some());
        let list = list.or_else(|| LeafFiles::current(leaf).or_raise());
        list.is_some_and(|list| cold::is_visible(leaf, &list, row, snapshot))
    }
}

#[pg_guard]
pub unsafe extern "C-unwind" fn insert(
    leaf: pg_sys::Relation,
    slot: *mut TupleTableSlot,
    command: CommandId,
    options: c_int,
    bulk: BulkState,
) {
    // SAFETY: as above.
    unsafe {
        if !load::offer(Relation::from_raw(leaf), Slot::from_raw(slot), command).or_raise() {
            call_heap!(tuple_insert(leaf, slot, command, options, bulk));
        }
        watch_indexes(Relation::from_raw(leaf));
    }
}

#[pg_guard]
pub unsafe extern "C-unwind" fn insert_speculatively(
    leaf: pg_sys::Relation,
    slot: *mut TupleTableSlot,
    command: CommandId,
    options: c_int,
    bulk: BulkState,
    token: u32,
) {
    // SAFETY: as above.
    unsafe {
        call_heap!(tuple_insert_speculative(leaf, slot, command, options, bulk, token));
        watch_indexes(Relation::from_raw(leaf));
    }
}

#[pg_guard]
pub unsafe extern "C-unwind" fn insert_many(
    leaf: pg_sys::Relation,
    slots: *mut *mut TupleTableSlot,
    count: c_int,
    command: CommandId,
    options: c_int,
    bulk: BulkState,
) {
    // SAFETY: as above; there are `count` slots.
    unsafe {
        let mut rest = std::slice::from_raw_parts(slots, count as usize).to_vec();
        rest.retain(|&slot| !load::offer(Relation::from_raw(leaf), Slot::from_raw(slot), command).or_raise());
        let (slots, count) = (rest.as_mut_ptr(), rest.len() as c_int);
        if count > 0 {
            call_heap!(multi_insert(leaf, slots, count, command, options, bulk));
        }
        watch_indexes(Relation::from_raw(leaf));
    }
}

#[pg_guard]
pub unsafe extern "C-unwind" fn finish_bulk_insert(leaf: pg_sys::Relation, _options: c_int) {
    // SAFETY: as above.
    let leaf = unsafe { Relation::from_raw(leaf) };
    // COPY also calls this when it merely has too many partitions open; its loads end with the statement.
    if leaf.logical_oid() != leaf.oid() || !leaf.class(|class| class.relispartition) {
        load::finish(|oid, _| oid == leaf.oid()).or_raise();
    }
}

/// # Safety
/// `leaf` stays open, and `crosscheck` is null or stays valid, while the target is used.
unsafe fn target<'a>(
    leaf: pg_sys::Relation,
    row: u64,
    command: CommandId,
    crosscheck: pg_sys::Snapshot,
    wait: bool,
) -> Target<'a> {
    let waiting = if wait { Waiting::Block } else { Waiting::Skip };
    // SAFETY: as the caller promised.
    unsafe {
        let crosscheck = (!crosscheck.is_null()).then(|| Snapshot::from_raw(crosscheck));
        Target { leaf: Relation::from_raw(leaf), row, command, waiting, crosscheck }
    }
}

/// Says what heap would in the same case.
fn report(target: &Target, verdict: Result<(), Refusal>, failure: &mut TM_FailureData) -> TM_Result::Type {
    let Err(refusal) = verdict else { return TM_Result::TM_Ok };
    (failure.ctid, failure.cmax) = (tid_of(target.row).into(), pg_sys::InvalidCommandId);
    let mark = match &refusal {
        Refusal::ChangedByUs(mark) | Refusal::Changed(mark) => mark,
        Refusal::Unseen => return TM_Result::TM_Updated,
        Refusal::WouldBlock => return TM_Result::TM_WouldBlock,
    };
    failure.xmax = mark.writer;
    match mark.record.kind {
        MarkKind::Moved => failure.ctid = Tid::MOVED.into(),
        MarkKind::Updated | MarkKind::KeyUpdated => failure.ctid = mark.record.successor.into(),
        _ => {}
    }
    match refusal {
        _ if refusal.is_stale(target.command) => TM_Result::TM_Invisible,
        Refusal::ChangedByUs(mark) => {
            failure.cmax = mark.command;
            TM_Result::TM_SelfModified
        }
        _ if mark.record.kind == MarkKind::Deleted => TM_Result::TM_Deleted,
        _ => TM_Result::TM_Updated,
    }
}

pub unsafe extern "C-unwind" fn delete(
    leaf: pg_sys::Relation,
    tid: ItemPointer,
    command: CommandId,
    snapshot: pg_sys::Snapshot,
    crosscheck: pg_sys::Snapshot,
    wait: bool,
    failure: *mut TM_FailureData,
    is_moving: bool,
) -> TM_Result::Type {
    // SAFETY: as above. This frame owns nothing.
    unsafe {
        let Some(row) = row_id_of((*tid).into()) else {
            return pass_to_heap!(tuple_delete(leaf, tid, command, snapshot, crosscheck, wait, failure, is_moving));
        };
        pgrx_extern_c_guard(|| {
            let target = target(leaf, row, command, crosscheck, wait);
            report(&target, target.delete(is_moving).or_raise(), &mut *failure)
        })
    }
}

#[pg_guard]
#[expect(clippy::too_many_arguments, reason = "PostgreSQL's signature")]
pub unsafe extern "C-unwind" fn update(
    leaf: pg_sys::Relation,
    tid: ItemPointer,
    slot: *mut TupleTableSlot,
    command: CommandId,
    snapshot: pg_sys::Snapshot,
    crosscheck: pg_sys::Snapshot,
    wait: bool,
    failure: *mut TM_FailureData,
    lock_mode: *mut LockTupleMode::Type,
    indexes: *mut IndexesToUpdate,
) -> TM_Result::Type {
    // SAFETY: as above.
    unsafe {
        watch_indexes(Relation::from_raw(leaf));
        let Some(row) = row_id_of((*tid).into()) else {
            return call_heap!(tuple_update(
                leaf, tid, slot, command, snapshot, crosscheck, wait, failure, lock_mode, indexes
            ));
        };
        let (target, new) = (target(leaf, row, command, crosscheck, wait), Slot::from_raw(slot));
        let kind = target.update_kind(new).or_raise();
        let result = report(&target, target.update(new, kind).or_raise(), &mut *failure);
        (*lock_mode, *indexes) = (kind.lock() as LockTupleMode::Type, indexes_to_update(result == TM_Result::TM_Ok));
        result
    }
}

#[pg_guard]
#[expect(clippy::too_many_arguments, reason = "PostgreSQL's signature")]
pub unsafe extern "C-unwind" fn lock(
    leaf: pg_sys::Relation,
    tid: ItemPointer,
    snapshot: pg_sys::Snapshot,
    slot: *mut TupleTableSlot,
    command: CommandId,
    mode: LockTupleMode::Type,
    policy: LockWaitPolicy::Type,
    flags: u8,
    failure: *mut TM_FailureData,
) -> TM_Result::Type {
    // SAFETY: as above.
    unsafe {
        if Tid::from(*tid).offset == 0 {
            // Logical replication locks a copy of the slot that it found, and such a copy of a file row keeps only its tuple's TID.
            tid.write(Slot::from_raw(slot).tuple_tid().into());
        }
        let lock_in_delta = || call_heap!(tuple_lock(leaf, tid, snapshot, slot, command, mode, policy, flags, failure));
        let Some(row) = row_id_of((*tid).into()) else { return lock_in_delta() };
        let waiting = match policy {
            LockWaitPolicy::LockWaitBlock => Waiting::Block,
            LockWaitPolicy::LockWaitSkip => Waiting::Skip,
            _ => Waiting::Fail,
        };
        let target = Target { waiting, ..target(leaf, row, command, std::ptr::null_mut(), true) };
        let verdict = target.lock(MarkKind::from_number(mode as usize)).or_raise();
        if let Err(Refusal::Changed(mark)) = &verdict
            && u32::from(flags) & pg_sys::TUPLE_LOCK_FLAG_FIND_LAST_VERSION != 0
            && mark.record.kind != MarkKind::Deleted
        {
            if mark.record.kind == MarkKind::Moved {
                let message = "tuple to be locked was already moved to another partition due to concurrent update";
                Error::new(SqlState::ERRCODE_T_R_SERIALIZATION_FAILURE, message).raise();
            } else if mark.record.successor_filenode != target.leaf.filenode() {
                row_is_gone(target.leaf).raise();
            }
            tid.write(mark.record.successor.into());
            let result = lock_in_delta();
            (*failure).traversed = true;
            return result;
        }
        (*failure).traversed = false;
        let result = report(&target, verdict, &mut *failure);
        if result != TM_Result::TM_WouldBlock
            && !cold::fetch_into(Slot::from_raw(slot), target.leaf, row, Snapshot::any()).or_raise()
        {
            row_is_gone(target.leaf).raise();
        }
        result
    }
}
