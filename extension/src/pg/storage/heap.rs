//! A relation's own heap, whichever access method it has.

use pgrx::pg_sys::{self, CommandId, TransactionId};
use roaring::RoaringBitmap;

use super::compat;
use super::relation::Relation;
use super::slot::{Slot, TableSlot};
use super::snapshot::Snapshot;
use super::tid::Tid;

/// Calls one of heap's table access method callbacks.
macro_rules! call_heap {
    ($callback:ident($($argument:expr),* $(,)?)) => {{
        let callback = (*$crate::pg::heap::methods()).$callback.expect("heap has every callback");
        pgrx::pg_sys::ffi::pg_guard_ffi_boundary(|| callback($($argument),*))
    }};
}
pub(crate) use call_heap;

/// Calls one of them with no guard, so that an error keeps all its fields. It skips the caller's
/// frame, which therefore must be called by PostgreSQL directly, and own nothing.
macro_rules! pass_to_heap {
    ($callback:ident($($argument:expr),* $(,)?)) => {
        (*$crate::pg::heap::methods()).$callback.expect("heap has every callback")($($argument),*)
    };
}
pub(crate) use pass_to_heap;

pub fn methods() -> *const pg_sys::TableAmRoutine {
    unsafe extern "C" {
        safe fn GetHeapamTableAmRoutine() -> *const pg_sys::TableAmRoutine;
    }
    GetHeapamTableAmRoutine()
}

/// A sequential scan of the heap. After an error, the abort cleans up.
pub struct HeapScan(pg_sys::TableScanDesc);

impl HeapScan {
    pub fn begin(table: Relation, snapshot: Snapshot) -> Self {
        use pg_sys::ScanOptions::*;
        let flags = SO_TYPE_SEQSCAN | SO_ALLOW_STRAT | SO_ALLOW_PAGEMODE;
        let null = std::ptr::null_mut();
        // SAFETY: the scan keeps the relation open.
        Self(unsafe { pg_sys::heap_beginscan(table.raw(), snapshot.raw(), 0, null, null.cast(), flags) })
    }

    /// `slot` must be one of the table's own kind.
    #[inline]
    pub fn next(&mut self, forward: bool, slot: Slot) -> bool {
        // SAFETY: the scan is open.
        unsafe { pg_sys::heap_getnextslot(self.0, if forward { 1 } else { -1 }, slot.raw()) }
    }

    pub fn restart(&mut self) {
        // SAFETY: the scan is open.
        unsafe { pg_sys::heap_rescan(self.0, std::ptr::null_mut(), false, false, false, false) };
    }

    pub fn end(self) {
        // SAFETY: the scan is open.
        unsafe { pg_sys::heap_endscan(self.0) };
    }
}

/// Calls `visit` with each row of the heap that the snapshot sees.
pub fn for_each_row<E>(
    table: Relation,
    snapshot: Snapshot,
    mut visit: impl FnMut(Slot) -> Result<(), E>,
) -> Result<(), E> {
    let (slot, mut scan) = (TableSlot::new(table), HeapScan::begin(table, snapshot));
    let mut result = Ok(());
    while result.is_ok() && scan.next(true, slot.get()) {
        result = visit(slot.get());
    }
    scan.end();
    result
}

/// Stores the tuple at `tid`, in a block that exists, if the snapshot sees it.
pub fn fetch(table: Relation, tid: Tid, snapshot: Snapshot, slot: Slot) -> bool {
    let mut tid = tid.into();
    // SAFETY: callers pass a slot of the table's own kind.
    unsafe { call_heap!(tuple_fetch_row_version(table.raw(), &mut tid, snapshot.raw(), slot.raw())) }
}

/// Like [`fetch`] for a TID from an index, which may stand for a later version on the same page.
pub fn fetch_indexed(table: Relation, tid: Tid, snapshot: Snapshot, slot: Slot) -> bool {
    let (mut tid, mut call_again) = (tid.into(), false);
    // SAFETY: as above; the slot keeps its own pin.
    unsafe {
        let state = call_heap!(index_fetch_begin(table.raw()));
        let found = call_heap!(index_fetch_tuple(
            state,
            &mut tid,
            snapshot.raw(),
            slot.raw(),
            &mut call_again,
            std::ptr::null_mut()
        ));
        call_heap!(index_fetch_end(state));
        found
    }
}

/// Inserts the slot's row, and gives the slot its identity. Indexes are the caller's business.
pub fn insert(table: Relation, row: Slot, command: CommandId) {
    // SAFETY: callers pass a row of this table.
    unsafe { call_heap!(tuple_insert(table.raw(), row.raw(), command, 0, std::ptr::null_mut())) };
}

/// These three correct the table's statistics for what did not happen in its heap.
pub fn count_insertions(table: Relation, rows: i64) {
    // SAFETY: the relation is open.
    unsafe { pg_sys::pgstat_count_heap_insert(table.raw(), rows) };
}

pub fn count_deletion(table: Relation) {
    // SAFETY: the relation is open.
    unsafe { pg_sys::pgstat_count_heap_delete(table.raw()) };
}

pub fn count_update(table: Relation) {
    // SAFETY: the relation is open.
    unsafe { compat::count_update(table.raw()) };
}

/// The oldest transaction whose work some snapshot may not see. Our own snapshots count.
pub fn horizon(table: Relation) -> TransactionId {
    super::snapshot::release_catalog_snapshot();
    // SAFETY: the relation is open.
    unsafe { pg_sys::GetOldestNonRemovableTransactionId(table.raw()) }
}

/// The pages that may have changed since VACUUM last found all their rows visible to everyone.
pub fn pages_not_all_visible(table: Relation) -> RoaringBitmap {
    const HEADER_BYTES: usize = std::mem::offset_of!(pg_sys::PageHeaderData, pd_linp);
    const MAP_BYTES: usize = pg_sys::BLCKSZ as usize - HEADER_BYTES;
    const BLOCKS_PER_BYTE: u32 = 4;
    /// The lower of each block's two bits.
    const ALL_VISIBLE: u8 = 0b0101_0101;
    let (blocks, mut pages) = (table.blocks(), RoaringBitmap::new());
    for first in (0..blocks).step_by(MAP_BYTES * BLOCKS_PER_BYTE as usize) {
        let (mut buffer, mut map) = (pg_sys::InvalidBuffer as pg_sys::Buffer, [0; MAP_BYTES]);
        // SAFETY: asking about one block pins its map page, if that exists; we copy the page under its lock.
        unsafe {
            pg_sys::visibilitymap_get_status(table.raw(), first, &mut buffer);
            if buffer != pg_sys::InvalidBuffer as pg_sys::Buffer {
                pg_sys::LockBuffer(buffer, pg_sys::BUFFER_LOCK_SHARE as i32);
                map = pg_sys::BufferGetPage(buffer).add(HEADER_BYTES).cast::<[u8; MAP_BYTES]>().read();
                pg_sys::UnlockReleaseBuffer(buffer);
            }
        }
        for (start, byte) in (first..blocks)
            .step_by(BLOCKS_PER_BYTE as usize)
            .zip(map)
            .filter(|(_, byte)| byte & ALL_VISIBLE != ALL_VISIBLE)
        {
            pages.extend(
                (start..blocks.min(start + BLOCKS_PER_BYTE)).filter(|block| byte >> (2 * (block - start)) & 1 == 0),
            );
        }
    }
    pages
}

/// A plain VACUUM within this transaction, which must hold SHARE UPDATE EXCLUSIVE and a snapshot.
pub fn vacuum(table: Relation) {
    let mut options = pg_sys::VacuumParams {
        options: pg_sys::VACOPT_VACUUM,
        freeze_min_age: -1,
        freeze_table_age: -1,
        multixact_freeze_min_age: -1,
        multixact_freeze_table_age: -1,
        log_min_duration: -1,
        // Pages with dead line pointers are not all-visible until the indexes are cleaned.
        index_cleanup: pg_sys::VacOptValue::VACOPTVALUE_ENABLED,
        // Truncating would take an exclusive lock.
        truncate: pg_sys::VacOptValue::VACOPTVALUE_DISABLED,
        nworkers: -1,
        ..Default::default()
    };
    // SAFETY: the relation is open and locked.
    unsafe {
        let ring = pg_sys::GetAccessStrategy(pg_sys::BufferAccessStrategyType::BAS_VACUUM);
        pg_sys::heap_vacuum_rel(table.raw(), &mut options, ring);
    }
}

/// The size of the heap at `pg_relation_filepath`'s path. Unlike `pg_relation_size`, it needs no lock.
pub fn bytes_on_disk(path: &str) -> u64 {
    let later_segments = (1..).map(|segment| format!("{path}.{segment}"));
    let segments = std::iter::once(path.to_owned()).chain(later_segments);
    segments.map_while(|segment| std::fs::metadata(segment).ok()).map(|segment| segment.len()).sum()
}
