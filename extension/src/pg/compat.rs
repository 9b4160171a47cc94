//! Everything that differs between PostgreSQL 15, 16, 17 and 18.
//!
//! Each function has the safety requirements of the PostgreSQL function that it calls.

use pgrx::pg_sys::{self, Oid};

pub unsafe fn attribute(columns: pg_sys::TupleDesc, index: usize) -> *mut pg_sys::FormData_pg_attribute {
    // SAFETY: the caller's index is in range.
    unsafe {
        #[cfg(feature = "pg18")]
        return (*columns)
            .compact_attrs
            .as_mut_ptr()
            .add((*columns).natts as usize)
            .cast::<pg_sys::FormData_pg_attribute>()
            .add(index);
        #[cfg(not(feature = "pg18"))]
        return (*columns).attrs.as_mut_ptr().add(index);
    }
}

unsafe extern "C" {
    #[cfg_attr(feature = "pg18", link_name = "pqsignal_be")]
    pub fn pqsignal(signal: i32, handler: unsafe extern "C" fn(i32));
}

pub fn owns_relation(relation: Oid, role: Oid) -> bool {
    // SAFETY: a catalog lookup.
    unsafe {
        #[cfg(feature = "pg15")]
        return pg_sys::pg_class_ownercheck(relation, role);
        #[cfg(not(feature = "pg15"))]
        return pg_sys::object_ownercheck(pg_sys::RelationRelationId, relation, role);
    }
}

pub fn owns_schema_of(relation: Oid, role: Oid) -> bool {
    // SAFETY: catalog lookups.
    unsafe {
        let schema = pg_sys::get_rel_namespace(relation);
        #[cfg(feature = "pg15")]
        return pg_sys::pg_namespace_ownercheck(schema, role);
        #[cfg(not(feature = "pg15"))]
        return pg_sys::object_ownercheck(pg_sys::NamespaceRelationId, schema, role);
    }
}

pub fn may_execute(function: Oid, role: Oid) -> bool {
    // SAFETY: a catalog lookup.
    let verdict = unsafe {
        #[cfg(feature = "pg15")]
        let verdict = pg_sys::pg_proc_aclcheck(function, role, pg_sys::ACL_EXECUTE);
        #[cfg(not(feature = "pg15"))]
        let verdict = pg_sys::object_aclcheck(pg_sys::ProcedureRelationId, function, role, pg_sys::ACL_EXECUTE.into());
        verdict
    };
    verdict == pg_sys::AclResult::ACLCHECK_OK
}

pub unsafe fn count_update(table: pg_sys::Relation) {
    // SAFETY: the relation is open.
    unsafe {
        #[cfg(feature = "pg15")]
        pg_sys::pgstat_count_heap_update(table, false);
        #[cfg(not(feature = "pg15"))]
        pg_sys::pgstat_count_heap_update(table, false, true);
    }
}

pub unsafe fn lock_held_by_me(tag: &pg_sys::LOCKTAG, mode: i32) -> bool {
    // SAFETY: the tag is complete.
    unsafe {
        #[cfg(any(feature = "pg15", feature = "pg16"))]
        return pg_sys::LockHeldByMe(tag, mode);
        #[cfg(not(any(feature = "pg15", feature = "pg16")))]
        return pg_sys::LockHeldByMe(tag, mode, false);
    }
}

pub unsafe fn begin_index_scan(
    table: pg_sys::Relation,
    index: pg_sys::Relation,
    snapshot: pg_sys::Snapshot,
    keys: i32,
) -> pg_sys::IndexScanDesc {
    // SAFETY: both relations are open.
    unsafe {
        #[cfg(feature = "pg18")]
        return pg_sys::index_beginscan(table, index, snapshot, std::ptr::null_mut(), keys, 0);
        #[cfg(not(feature = "pg18"))]
        return pg_sys::index_beginscan(table, index, snapshot, keys, 0);
    }
}

pub unsafe fn finish_index_inserts(index: pg_sys::Relation, info: *mut pg_sys::IndexInfo) {
    #[cfg(any(feature = "pg15", feature = "pg16"))]
    let _ = (index, info);
    #[cfg(not(any(feature = "pg15", feature = "pg16")))]
    // SAFETY: the index is open.
    unsafe {
        pg_sys::index_insert_cleanup(index, info);
    }
}

/// After their files were exchanged, tells the relation cache that it is `old` whose file is new.
pub unsafe fn exchange_newness(old: pg_sys::Relation, new: pg_sys::Relation) {
    // SAFETY: both relations are open.
    unsafe {
        (*new).rd_createSubid = (*old).rd_createSubid;
        #[cfg(feature = "pg15")]
        {
            (*new).rd_newRelfilenodeSubid = (*old).rd_newRelfilenodeSubid;
            (*new).rd_firstRelfilenodeSubid = (*old).rd_firstRelfilenodeSubid;
            pg_sys::RelationAssumeNewRelfilenode(old);
        }
        #[cfg(not(feature = "pg15"))]
        {
            (*new).rd_newRelfilelocatorSubid = (*old).rd_newRelfilelocatorSubid;
            (*new).rd_firstRelfilelocatorSubid = (*old).rd_firstRelfilelocatorSubid;
            pg_sys::RelationAssumeNewRelfilelocator(old);
        }
    }
}

pub fn collation_is_c(collation: Oid) -> bool {
    #[cfg(feature = "pg18")]
    {
        /// The start of `pg_locale_struct`.
        #[repr(C)]
        struct Locale {
            provider: u8,
            deterministic: bool,
            collate_is_c: bool,
        }
        super::unbound! {
            fn pg_newlocale_from_collation(collation: Oid) -> *const Locale;
        }
        // SAFETY: the locale is cached for the life of the backend.
        unsafe { (*pg_newlocale_from_collation(collation)).collate_is_c }
    }
    #[cfg(not(feature = "pg18"))]
    {
        super::unbound! {
            fn lc_collate_is_c(collation: Oid) -> bool;
        }
        // SAFETY: a cache lookup.
        unsafe { lc_collate_is_c(collation) }
    }
}

#[cfg(not(feature = "pg15"))]
pub use pg_sys::RelFileLocator as FileLocator;
#[cfg(feature = "pg15")]
pub use pg_sys::RelFileNode as FileLocator;

pub fn filenode(locator: &FileLocator) -> Oid {
    #[cfg(feature = "pg15")]
    return locator.relNode;
    #[cfg(not(feature = "pg15"))]
    return locator.relNumber;
}

/// How an update tells the executor which indexes need an entry.
#[cfg(feature = "pg15")]
pub type IndexesToUpdate = bool;
#[cfg(not(feature = "pg15"))]
pub type IndexesToUpdate = pg_sys::TU_UpdateIndexes::Type;

pub fn indexes_to_update(all: bool) -> IndexesToUpdate {
    #[cfg(feature = "pg15")]
    return all;
    #[cfg(not(feature = "pg15"))]
    return if all { pg_sys::TU_UpdateIndexes::TU_All } else { pg_sys::TU_UpdateIndexes::TU_None };
}

/// Asks for a custom scan's rows to be held in a heap table's kind of slot. Call when its state is created.
pub unsafe fn request_heap_slot(node: *mut pg_sys::CustomScanState) {
    #[cfg(feature = "pg15")]
    let _ = node;
    #[cfg(not(feature = "pg15"))]
    // SAFETY: the node is ours.
    unsafe {
        (*node).slotOps = &raw const pg_sys::TTSOpsBufferHeapTuple;
    }
}

/// Where `request_heap_slot` cannot be honoured, replaces the slot and all that was compiled for it. Call when the scan begins.
pub unsafe fn ensure_heap_slot(node: *mut pg_sys::CustomScanState) {
    // SAFETY: the steps of `ExecInitCustomScan`, repeated.
    unsafe {
        let (scan, heap_slot) = (&raw mut (*node).ss, &raw const pg_sys::TTSOpsBufferHeapTuple);
        if (*(*scan).ss_ScanTupleSlot).tts_ops != heap_slot {
            let (state, plan) = (&raw mut (*scan).ps, (*scan).ps.plan);
            pg_sys::ExecInitScanTupleSlot((*state).state, scan, (*(*scan).ss_currentRelation).rd_att, heap_slot);
            (*state).subPlan = std::ptr::null_mut();
            pg_sys::ExecAssignScanProjectionInfo(scan);
            (*state).qual = pg_sys::ExecInitQual((*plan).qual, state);
        }
    }
}

/// Where the cache entry keeps the columns whose change rules out a HOT update, brought up to date.
pub unsafe fn hot_blocking_columns(table: pg_sys::Relation) -> *mut *mut pg_sys::Bitmapset {
    // SAFETY: the relation is open. Asking for any of the sets works out all of them.
    unsafe {
        pg_sys::bms_free(pg_sys::RelationGetIndexAttrBitmap(table, pg_sys::IndexAttrBitmapKind::INDEX_ATTR_BITMAP_KEY));
        #[cfg(feature = "pg15")]
        return &raw mut (*table).rd_indexattr;
        #[cfg(not(feature = "pg15"))]
        return &raw mut (*table).rd_hotblockingattr;
    }
}

/// Whether `ANALYZE` prefetches the blocks that it samples, without asking the access method.
pub const ANALYZE_PREFETCHES: bool = cfg!(any(feature = "pg15", feature = "pg16"));

/// Defines the access method's callback of this name, given the way from a scan to its sampler.
macro_rules! analyze_next_block {
    ($sampler:path) => {
        #[cfg(any(feature = "pg15", feature = "pg16"))]
        #[pg_guard]
        pub unsafe extern "C-unwind" fn analyze_next_block(
            scan: pg_sys::TableScanDesc,
            block: pg_sys::BlockNumber,
            _strategy: pg_sys::BufferAccessStrategy,
        ) -> bool {
            // SAFETY: the scan is open.
            unsafe { $sampler(scan) }.enter(block);
            true
        }

        #[cfg(not(any(feature = "pg15", feature = "pg16")))]
        #[pg_guard]
        pub unsafe extern "C-unwind" fn analyze_next_block(
            scan: pg_sys::TableScanDesc,
            stream: *mut pg_sys::ReadStream,
        ) -> bool {
            // SAFETY: the scan is open.
            let sampler = unsafe { $sampler(scan) };
            // SAFETY: the stream is open. We take block numbers from it, never buffers.
            let block = unsafe { pg_sys::read_stream_next_block(stream, &mut std::ptr::null_mut()) };
            (block != pg_sys::InvalidBlockNumber).then(|| sampler.enter(block)).is_some()
        }
    };
}
pub(crate) use analyze_next_block;

/// The same in every version, but pgrx binds it only for 18.
pub const XLOG_HEAP_INPLACE: u8 = 0x70;

/// The body of that WAL record, for a change that invalidates no cache.
pub fn in_place_record(offset: pg_sys::OffsetNumber) -> impl Sized {
    #[cfg(feature = "pg18")]
    return pg_sys::xl_heap_inplace { offnum: offset, ..Default::default() };
    #[cfg(not(feature = "pg18"))]
    return offset;
}

/// Raises PostgreSQL's own error unless the user may insert into these columns of the item's table.
pub unsafe fn check_insert_rights(
    parser: *mut pg_sys::ParseState,
    item: *mut pg_sys::ParseNamespaceItem,
    columns: *mut pg_sys::Bitmapset,
) {
    // SAFETY: the item was just added to the parser's range table.
    unsafe {
        #[cfg(feature = "pg15")]
        let rights = (*item).p_rte;
        #[cfg(not(feature = "pg15"))]
        let rights = (*item).p_perminfo;
        ((*rights).requiredPerms, (*rights).insertedCols) = (pg_sys::ACL_INSERT as _, columns);
        #[cfg(feature = "pg15")]
        pg_sys::ExecCheckRTPerms((*parser).p_rtable, true);
        #[cfg(not(feature = "pg15"))]
        pg_sys::ExecCheckPermissions((*parser).p_rtable, (*parser).p_rteperminfos, true);
    }
}

pub unsafe fn run_to_the_end(query: *mut pg_sys::QueryDesc) {
    // SAFETY: the query has been started.
    unsafe {
        #[cfg(feature = "pg18")]
        pg_sys::ExecutorRun(query, pg_sys::ScanDirection::ForwardScanDirection, 0);
        #[cfg(not(feature = "pg18"))]
        pg_sys::ExecutorRun(query, pg_sys::ScanDirection::ForwardScanDirection, 0, true);
    }
}

/// Whether `COPY FROM` has formats that can be replaced. Before that, it takes rows only as text to parse.
pub const COPY_TAKES_ROWS: bool = cfg!(feature = "pg18");

type ReadRow =
    unsafe extern "C-unwind" fn(pg_sys::CopyFromState, *mut pg_sys::ExprContext, *mut pg_sys::Datum, *mut bool) -> bool;

/// The start of `CopyFromStateData` in PostgreSQL 18.
#[repr(C)]
struct CopyFromStart {
    format: *mut CopyFormat,
    source: [usize; 3],
    encodings: [u32; 4],
    arguments: [usize; 5],
    options: pg_sys::CopyFormatOptions,
    selection: [usize; 3],
    line: u64,
}

/// `CopyFromRoutine`.
#[repr(C)]
struct CopyFormat {
    preparations: [usize; 2],
    read_row: ReadRow,
    end: usize,
}

/// Only where [`COPY_TAKES_ROWS`].
pub unsafe fn replace_copy_format(state: pg_sys::CopyFromState, read_row: ReadRow) {
    let (state, format) = (state.cast::<CopyFromStart>(), super::memory::zeroed());
    // SAFETY: the state has begun, and the copy of its format lasts as long as the statement.
    unsafe {
        *format = CopyFormat { read_row, ..*(*state).format };
        (*state).format = format;
    }
}

/// For the context of errors. Only where [`COPY_TAKES_ROWS`].
pub unsafe fn count_copied_line(state: pg_sys::CopyFromState) {
    // SAFETY: the state is running.
    unsafe { (*state.cast::<CopyFromStart>()).line += 1 };
}
