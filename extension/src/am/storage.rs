//! The callbacks on a leaf's storage as a whole.

use pgrx::pg_guard;
use pgrx::pg_sys::{self, BlockNumber, ForkNumber, Oid, TransactionId};

use super::as_heap::as_heap;
use super::sampling::file_blocks;
use crate::catalog::storage::Storage;
use crate::cold::{LeafFiles, Outline};
use crate::pg::error::{OrRaise, Result};
use crate::pg::heap::call_heap;
use crate::pg::relation::Relation;
use crate::pg::{compat, memory};

/// Keeps a leaf's files and tombstones when its delta moves to a new filenode. Such a move may also
/// make PostgreSQL forget the values that columns were added with, so from now on we keep those.
pub fn carry_files(leaf: Relation, filenode: Oid) -> Result<()> {
    if let Some((list, mut storage)) = LeafFiles::current(leaf)?.zip(Storage::find(leaf)) {
        (storage.filenode, storage.added_columns) = (filenode, list.added_columns(leaf.columns())?);
        storage.save_new_generation();
    }
    Ok(())
}

#[pg_guard]
pub unsafe extern "C-unwind" fn truncate(leaf: pg_sys::Relation) {
    // SAFETY: PostgreSQL's arguments are valid for this call, here and in the callbacks below.
    unsafe {
        call_heap!(relation_nontransactional_truncate(leaf));
        Storage::find(Relation::from_raw(leaf)).into_iter().for_each(|storage| storage.discard());
    }
}

#[pg_guard]
pub unsafe extern "C-unwind" fn move_to_tablespace(leaf: pg_sys::Relation, destination: *const compat::FileLocator) {
    // SAFETY: as above.
    unsafe {
        call_heap!(relation_copy_data(leaf, destination));
        carry_files(Relation::from_raw(leaf), compat::filenode(&*destination)).or_raise();
    }
}

#[pg_guard]
#[expect(clippy::too_many_arguments, reason = "PostgreSQL's signature")]
pub unsafe extern "C-unwind" fn copy_for_cluster(
    old: pg_sys::Relation,
    new: pg_sys::Relation,
    index: pg_sys::Relation,
    use_sort: bool,
    horizon: TransactionId,
    freeze_before: *mut TransactionId,
    multixact_cutoff: *mut pg_sys::MultiXactId,
    rows: *mut f64,
    vacuumed: *mut f64,
    recently_dead: *mut f64,
) {
    // SAFETY: as above.
    unsafe {
        let leaf = Relation::from_raw(old);
        as_heap(leaf, || {
            call_heap!(relation_copy_for_cluster(
                old,
                new,
                index,
                use_sort,
                horizon,
                freeze_before,
                multixact_cutoff,
                rows,
                vacuumed,
                recently_dead
            ));
        });
        *rows += Storage::find(leaf).map_or(0.0, |storage| storage.file_rows as f64);
        carry_files(leaf, Relation::from_raw(new).filenode()).or_raise();
    }
}

/// ANALYZE samples by block, so it alone is told of blocks that stand for the file rows. It does
/// not say who is asking, but it has a memory context of its own.
#[pg_guard]
pub unsafe extern "C-unwind" fn size(leaf: pg_sys::Relation, fork: ForkNumber::Type) -> u64 {
    // SAFETY: as above.
    let (bytes, leaf) = unsafe { (pg_sys::table_block_relation_size(leaf, fork), Relation::from_raw(leaf)) };
    let is_sampling = fork == ForkNumber::MAIN_FORKNUM && memory::current_context_is_named(c"Analyze");
    let storage = is_sampling.then(|| Storage::find(leaf)).flatten();
    bytes + storage.map_or(0, |storage| u64::from(file_blocks(&storage)) * u64::from(pg_sys::BLCKSZ))
}

/// `pg_class` is no guide, since VACUUM counts only the delta. The pages are those that a heap would need.
#[pg_guard]
pub unsafe extern "C-unwind" fn estimate_size(
    leaf: pg_sys::Relation,
    widths: *mut i32,
    pages: *mut BlockNumber,
    rows: *mut f64,
    all_visible: *mut f64,
) {
    // SAFETY: as above.
    unsafe {
        let Some(Outline { file_rows, rows_per_page: density, .. }) = Outline::of(Relation::from_raw(leaf)) else {
            return call_heap!(relation_estimate_size(leaf, widths, pages, rows, all_visible));
        };
        *rows = file_rows + f64::from(Relation::from_raw(leaf).blocks()) * density;
        (*pages, *all_visible) = ((*rows / density).ceil() as BlockNumber, 0.0);
    }
}

/// Without this a TOAST table would inherit our access method.
pub extern "C-unwind" fn toast_method(_: pg_sys::Relation) -> Oid {
    pg_sys::HEAP_TABLE_AM_OID
}
