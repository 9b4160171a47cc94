//! Sequential scans, which return the files' rows and then the delta's, and sampling scans.
//!
//! Queries use `ColdFront Scan` instead. This is for what bypasses the planner: COPY, validation and rewrites.

use std::ffi::c_int;

use pgrx::pg_guard;
use pgrx::pg_sys::{self, ScanOptions, TableScanDesc, TupleTableSlot};

use super::sampling::Sampler;
use crate::cold::{FileCursor, LeafFiles, tid_of};
use crate::pg::compat;
use crate::pg::error::{Error, OrRaise};
use crate::pg::heap::call_heap;
use crate::pg::memory::{tie_to_current_context, zeroed};
use crate::pg::relation::{Columns, Relation};
use crate::pg::slot::Slot;
use crate::pg::snapshot::Snapshot;
use crate::pg::transaction;

/// Tells our scans from heap's own, which we hand out for TID and bitmap scans.
const IS_OURS: u32 = 1 << 30;

#[repr(C)]
struct Scan {
    base: pg_sys::TableScanDescData,
    delta: TableScanDesc,
    state: *mut Option<State>,
}

#[derive(Default)]
struct State {
    /// Made at the first row, when the slot shows what shape rows must have.
    files: Option<Option<FileCursor<'static>>>,
    is_in_delta: bool,
    sampler: Option<Sampler<'static>>,
}

/// # Safety
/// `scan` came from `begin`, and is open.
unsafe fn ours<'a>(scan: TableScanDesc) -> Option<&'a mut Scan> {
    // SAFETY: the flag is set only on our own struct.
    unsafe { ((*scan).rs_flags & IS_OURS != 0).then(|| &mut *scan.cast()) }
}

/// Ends our part of a scan, and gives heap's.
///
/// # Safety
/// `scan` is null, or came from `begin` and is not used again.
pub(super) unsafe fn into_delta_scan(scan: TableScanDesc) -> TableScanDesc {
    // SAFETY: as the caller promised; the state lives as long as the scan's memory context.
    unsafe {
        let Some(scan) = scan.as_mut().and_then(|scan| ours(scan)) else { return scan };
        (*scan.state).take();
        scan.delta
    }
}

impl Scan {
    /// # Safety
    /// As for `ours`, and the scan is of a kind that we wrap.
    unsafe fn parts<'a>(scan: TableScanDesc) -> (Relation<'static>, Snapshot, TableScanDesc, &'a mut State) {
        // SAFETY: heap's scan keeps the relation open, and our caller the snapshot. ANALYZE has none.
        unsafe {
            let Scan { base, delta, state } = ours(scan).expect("one of our scans");
            let snapshot = if base.rs_snapshot.is_null() {
                Snapshot::current_state()
            } else {
                Snapshot::from_raw(base.rs_snapshot)
            };
            (Relation::from_raw(base.rs_rd), snapshot, *delta, (**state).as_mut().expect("an open scan"))
        }
    }

    /// # Safety
    /// As for `parts`.
    unsafe fn sampler<'a>(scan: TableScanDesc) -> &'a mut Sampler<'static> {
        // SAFETY: as the caller promised.
        let (leaf, snapshot, _, state) = unsafe { Self::parts(scan) };
        state.sampler.get_or_insert_with(|| Sampler::new(leaf, snapshot).or_raise())
    }
}

#[pg_guard]
pub unsafe extern "C-unwind" fn begin(
    leaf: pg_sys::Relation,
    snapshot: pg_sys::Snapshot,
    key_count: c_int,
    keys: *mut pg_sys::ScanKeyData,
    parallel: pg_sys::ParallelTableScanDesc,
    flags: u32,
) -> TableScanDesc {
    if key_count > 0 {
        Error::unsupported("a cold table cannot be scanned with scan keys").raise();
    }
    if flags & ScanOptions::SO_TYPE_ANALYZE != 0 && compat::ANALYZE_PREFETCHES {
        // These versions would prefetch the blocks that stand for file rows.
        transaction::set_for_this_level(c"maintenance_io_concurrency", c"0");
    }
    // SAFETY: heap's arguments are passed on, and our struct starts with a copy of its descriptor.
    unsafe {
        let delta = call_heap!(scan_begin(leaf, snapshot, key_count, keys, parallel, flags));
        if flags & (ScanOptions::SO_TYPE_SEQSCAN | ScanOptions::SO_TYPE_ANALYZE | ScanOptions::SO_TYPE_SAMPLESCAN) == 0
        {
            return delta;
        }
        let scan = zeroed::<Scan>();
        scan.write(Scan { base: delta.read(), delta, state: tie_to_current_context(State::default()) });
        (*scan).base.rs_flags |= IS_OURS;
        scan.cast()
    }
}

#[pg_guard]
pub unsafe extern "C-unwind" fn end(scan: TableScanDesc) {
    // SAFETY: PostgreSQL is done with the scan.
    unsafe {
        let delta = into_delta_scan(scan);
        call_heap!(scan_end(delta));
    }
}

#[pg_guard]
pub unsafe extern "C-unwind" fn rescan(
    scan: TableScanDesc,
    keys: *mut pg_sys::ScanKeyData,
    set: bool,
    ring: bool,
    sync: bool,
    by_page: bool,
) {
    // SAFETY: the scan is open.
    unsafe {
        let delta = ours(scan).map_or(scan, |scan| {
            *scan.state = Some(State::default());
            scan.delta
        });
        call_heap!(scan_rescan(delta, keys, set, ring, sync, by_page));
    }
}

#[pg_guard]
pub unsafe extern "C-unwind" fn next(
    scan: TableScanDesc,
    direction: pg_sys::ScanDirection::Type,
    slot: *mut TupleTableSlot,
) -> bool {
    // SAFETY: the scan is open, and callers keep one slot, and so its descriptor, for a whole scan.
    let ((leaf, snapshot, delta, state), slot, columns, is_parallel) = unsafe {
        let columns = Columns::from_raw((*slot).tts_tupleDescriptor);
        (Scan::parts(scan), Slot::from_raw(slot), columns, !(*scan).rs_parallel.is_null())
    };
    if is_parallel {
        Error::unsupported(format!("cold table \"{}\" cannot be read by a parallel sequential scan", leaf.name()))
            .raise();
    }
    let files = state.files.get_or_insert_with(|| {
        LeafFiles::for_scan(leaf, snapshot).or_raise().map(|list| FileCursor::new(leaf, list, snapshot, columns, None))
    });
    let forward = direction >= 0;
    loop {
        if state.is_in_delta {
            // SAFETY: heap's scan is open.
            let found = unsafe { pg_sys::heap_getnextslot(delta, direction, slot.raw()) };
            if found || forward {
                return found;
            }
        } else if let Some((row, values)) = files.as_mut().and_then(|files| files.next(forward).or_raise()) {
            if snapshot.is_dirty() {
                snapshot.report_pending_deleter(None);
            }
            slot.store_tuple(values, leaf.oid(), tid_of(row));
            return true;
        } else if !forward {
            slot.clear();
            return false;
        }
        state.is_in_delta = forward;
    }
}

compat::analyze_next_block!(Scan::sampler);

#[pg_guard]
pub unsafe extern "C-unwind" fn analyze_next_tuple(
    scan: TableScanDesc,
    _horizon: pg_sys::TransactionId,
    live_rows: *mut f64,
    _dead_rows: *mut f64,
    slot: *mut TupleTableSlot,
) -> bool {
    // SAFETY: all are valid for this call.
    let (sampler, live_rows, slot) = unsafe { (Scan::sampler(scan), &mut *live_rows, Slot::from_raw(slot)) };
    sampler.fetch_next(slot, live_rows).or_raise()
}

#[pg_guard]
pub unsafe extern "C-unwind" fn sample_next_block(scan: TableScanDesc, node: *mut pg_sys::SampleScanState) -> bool {
    // SAFETY: the scan is open, and the sampling method belongs to the node.
    unsafe {
        let sampler = Scan::sampler(scan);
        let blocks = sampler.blocks();
        let block = match (*(*node).tsmroutine).NextSampleBlock.filter(|_| blocks > 0) {
            Some(choose) => pg_sys::ffi::pg_guard_ffi_boundary(|| choose(node, blocks)),
            None => sampler.block().map_or(0, |block| block + 1),
        };
        if block < blocks {
            sampler.enter(block);
        }
        block < blocks
    }
}

#[pg_guard]
pub unsafe extern "C-unwind" fn sample_next_tuple(
    scan: TableScanDesc,
    node: *mut pg_sys::SampleScanState,
    slot: *mut TupleTableSlot,
) -> bool {
    // SAFETY: as above.
    unsafe {
        let (sampler, slot) = (Scan::sampler(scan), Slot::from_raw(slot));
        let choose = (*(*node).tsmroutine).NextSampleTuple.expect("every method has it");
        let (block, last_offset) = (sampler.block().expect("a block was chosen"), sampler.last_offset());
        loop {
            match pg_sys::ffi::pg_guard_ffi_boundary(|| choose(node, block, last_offset)) {
                0 => break,
                offset if sampler.fetch(offset, slot).or_raise() => return true,
                _ => {}
            }
        }
        slot.clear();
        false
    }
}
