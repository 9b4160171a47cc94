//! The `iceberg` table access method: heap, plus the rows that are in files.
//!
//! These are the callbacks, which only translate between PostgreSQL and `cold` or `write`. Whatever
//! is not named here is heap's own, and so concerns the delta alone.

mod as_heap;
mod index_build;
mod key_checks;
mod rows;
mod sampling;
mod scan;
mod storage;

use std::sync::LazyLock;

use pgrx::pg_sys::{self, TableAmRoutine};

pub use storage::carry_files;

use crate::pg::heap;
use crate::pg::relation::Relation;

static ROUTINE: LazyLock<TableAmRoutine> = LazyLock::new(|| TableAmRoutine {
    scan_begin: Some(scan::begin),
    scan_end: Some(scan::end),
    scan_rescan: Some(scan::rescan),
    scan_getnextslot: Some(scan::next),
    scan_set_tidrange: None,
    scan_getnextslot_tidrange: None,
    scan_analyze_next_block: Some(scan::analyze_next_block),
    scan_analyze_next_tuple: Some(scan::analyze_next_tuple),
    scan_sample_next_block: Some(scan::sample_next_block),
    scan_sample_next_tuple: Some(scan::sample_next_tuple),
    tuple_fetch_row_version: Some(rows::fetch),
    tuple_tid_valid: Some(rows::is_valid_tid),
    tuple_get_latest_tid: Some(rows::find_latest_version),
    tuple_satisfies_snapshot: Some(rows::satisfies_snapshot),
    tuple_insert: Some(rows::insert),
    tuple_insert_speculative: Some(rows::insert_speculatively),
    multi_insert: Some(rows::insert_many),
    finish_bulk_insert: Some(rows::finish_bulk_insert),
    tuple_delete: Some(rows::delete),
    tuple_update: Some(rows::update),
    tuple_lock: Some(rows::lock),
    index_fetch_begin: Some(key_checks::begin_fetch),
    index_fetch_tuple: Some(key_checks::fetch),
    index_build_range_scan: Some(index_build::build),
    index_validate_scan: Some(index_build::validate),
    relation_nontransactional_truncate: Some(storage::truncate),
    relation_copy_data: Some(storage::move_to_tablespace),
    relation_copy_for_cluster: Some(storage::copy_for_cluster),
    relation_size: Some(storage::size),
    relation_estimate_size: Some(storage::estimate_size),
    relation_toast_am: Some(storage::toast_method),
    // SAFETY: heap's routine is a constant.
    ..unsafe { *heap::methods() }
});

pub fn install() {
    as_heap::install();
}

/// Whether the relation is a table with this access method.
#[inline]
pub fn serves(relation: Relation) -> bool {
    // SAFETY: the entry is open.
    let routine = unsafe { (*relation.raw()).rd_tableam };
    std::ptr::eq(routine, &*ROUTINE) || as_heap::is_disguised(relation)
}

#[unsafe(no_mangle)]
extern "C" fn pg_finfo_iceberg_handler() -> &'static pg_sys::Pg_finfo_record {
    &pg_sys::Pg_finfo_record { api_version: 1 }
}

#[unsafe(no_mangle)]
extern "C" fn iceberg_handler(_: pg_sys::FunctionCallInfo) -> pg_sys::Datum {
    std::ptr::from_ref(&*ROUTINE).into()
}
