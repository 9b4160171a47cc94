//! Index builds. Heap indexes the delta, and the file rows are checked on the side.

use std::ffi::c_void;

use pgrx::pg_sys::{self, BlockNumber};
use pgrx::{pg_guard, pgrx_extern_c_guard};

use super::as_heap::as_heap;
use super::key_checks::watch;
use super::scan::into_delta_scan;
use crate::cold::LeafFiles;
use crate::pg::error::OrRaise;
use crate::pg::heap::call_heap;
use crate::pg::index::{Index, UniqueViolation, raise_unique_violation};
use crate::pg::process;
use crate::pg::relation::Relation;
use crate::pg::snapshot::{ActiveSnapshot, Snapshot};
use crate::write::index_build::check_file_rows;

pub unsafe extern "C-unwind" fn build(
    table: pg_sys::Relation,
    index: pg_sys::Relation,
    info: *mut pg_sys::IndexInfo,
    allow_sync: bool,
    any_visible: bool,
    progress: bool,
    first_block: BlockNumber,
    blocks: BlockNumber,
    callback: pg_sys::IndexBuildCallback,
    state: *mut c_void,
    scan: pg_sys::TableScanDesc,
) -> f64 {
    // SAFETY: PostgreSQL's arguments are valid for this call, and heap ends the scan that it is given.
    let index_and_check = || unsafe {
        let (leaf, scan) = (Relation::from_raw(table), into_delta_scan(scan));
        let delta_rows = as_heap(leaf, || {
            call_heap!(index_build_range_scan(
                table,
                index,
                info,
                allow_sync,
                any_visible,
                progress,
                first_block,
                blocks,
                callback,
                state,
                scan
            ))
        });
        // BRIN summarises ranges of blocks through here, and a parallel build comes once per process.
        if blocks != pg_sys::InvalidBlockNumber || process::is_parallel_worker() {
            return delta_rows;
        }
        let latest = (*info).ii_Concurrent.then(ActiveSnapshot::latest);
        let snapshot = latest.as_ref().map_or(Snapshot::current_state(), ActiveSnapshot::get);
        check_file_rows(leaf, Index(Relation::from_raw(index)), (*info).ii_Unique, snapshot).or_raise();
        delta_rows + LeafFiles::current(leaf).or_raise().map_or(0.0, |list| list.storage.file_rows as f64)
    };
    // SAFETY: likewise. This frame owns nothing, so errors may skip it.
    unsafe {
        pgrx_extern_c_guard(|| UniqueViolation::catch(index_and_check))
            .unwrap_or_else(|violation| raise_unique_violation(table, index, violation))
    }
}

#[pg_guard]
pub unsafe extern "C-unwind" fn validate(
    table: pg_sys::Relation,
    index: pg_sys::Relation,
    info: *mut pg_sys::IndexInfo,
    snapshot: pg_sys::Snapshot,
    state: *mut pg_sys::ValidateIndexState,
) {
    // SAFETY: PostgreSQL's arguments are valid for this call.
    unsafe {
        watch(Relation::from_raw(index));
        as_heap(Relation::from_raw(table), || call_heap!(index_validate_scan(table, index, info, snapshot, state)));
    }
}
