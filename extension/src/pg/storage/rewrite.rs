//! Builds a new heap, with its indexes, beside a table, and then gives the table that storage.
//!
//! Unlike VACUUM FULL, most of this may happen before the table is locked, and the values of
//! columns that were added with a default stay in the catalog.

use std::ffi::{c_char, c_void};

use pgrx::pg_sys::{self, BlockNumber, HeapTuple, MultiXactId, Oid, TransactionId};

use super::compat;
use super::index::{EntryMaker, Index};
use super::lock::lock_relation;
use super::names::c_text;
use super::page::{Page, Tuple};
use super::relation::{LockMode, OpenRelation, Relation};
use super::slot::{RowBuffer, Values};
use super::snapshot::precedes;
use super::tid::Tid;
use super::transaction::make_changes_visible;

super::unbound! {
    fn make_new_heap(old: Oid, tablespace: Oid, access_method: Oid, persistence: c_char, lock: i32) -> Oid;
    fn begin_heap_rewrite(
        old: pg_sys::Relation,
        new: pg_sys::Relation,
        horizon: TransactionId,
        freeze_before: TransactionId,
        multixact_cutoff: MultiXactId,
    ) -> *mut c_void;
    fn rewrite_heap_tuple(state: *mut c_void, old: HeapTuple, new: HeapTuple);
    fn rewrite_heap_dead_tuple(state: *mut c_void, old: HeapTuple) -> bool;
    fn end_heap_rewrite(state: *mut c_void);
    fn TransferPredicateLocksToHeapRelation(relation: pg_sys::Relation);
    fn toast_get_valid_index(toast: Oid, lock: i32) -> Oid;
}

/// The table must be locked against DDL and VACUUM throughout.
pub struct NewHeap<'a> {
    table: Relation<'a>,
    heap: OpenRelation,
    /// Each of the table's indexes, with its counterpart once that is built.
    indexes: Vec<(Oid, Oid)>,
    indexed_blocks: BlockNumber,
    freeze_before: TransactionId,
    multixact_cutoff: MultiXactId,
}

impl<'a> NewHeap<'a> {
    /// Every snapshot must see the work of the transactions before `horizon`.
    pub fn create(table: Relation<'a>, horizon: TransactionId) -> Self {
        let (tablespace, persistence) = table.class(|class| (class.reltablespace, class.relpersistence));
        let (frozen, oldest_multixact) = table.class(|class| (class.relfrozenxid, class.relminmxid));
        let later = |left, right| if precedes(left, right) { right } else { left };
        // SAFETY: the table is open and locked.
        let (heap, multixact_cutoff) = unsafe {
            let heap =
                make_new_heap(table.oid(), tablespace, pg_sys::HEAP_TABLE_AM_OID, persistence, LockMode::None as i32);
            (heap, later(oldest_multixact, pg_sys::GetOldestMultiXactId()))
        };
        let heap = OpenRelation::open(heap, LockMode::AccessExclusive);
        Self {
            table,
            heap,
            indexes: Vec::new(),
            indexed_blocks: 0,
            freeze_before: later(frozen, horizon),
            multixact_cutoff,
        }
    }

    pub fn filenode(&self) -> Oid {
        self.heap.get().filenode()
    }

    /// Appends tuples through `fill`.
    pub fn append<T, E>(&self, fill: impl FnOnce(&mut Appender) -> Result<T, E>) -> Result<T, E> {
        let (old, new) = (self.table.raw(), self.heap.get().raw());
        // SAFETY: both relations stay open until the rewrite is ended.
        let state =
            unsafe { begin_heap_rewrite(old, new, self.freeze_before, self.freeze_before, self.multixact_cutoff) };
        let result =
            fill(&mut Appender { state, table: self.table, row: RowBuffer::new(self.table.columns().width()) })?;
        // SAFETY: begun above.
        unsafe { end_heap_rewrite(state) };
        Ok(result)
    }

    /// Records that a committed transaction deleted an appended row. With no link to a newer
    /// version, a writer that would have followed one gets a serialization failure.
    pub fn mark_deleted(&self, row: Tid, deleter: TransactionId, has_successor: bool) {
        Page::read(self.heap.get(), row.block, None).edit_header(row.offset, |header| {
            header.t_choice.t_heap.t_xmax = deleter;
            header.t_infomask &= !(pg_sys::HEAP_XMAX_BITS as u16);
            header.t_infomask2 |= pg_sys::HEAP_KEYS_UPDATED as u16;
            header.t_ctid = if has_successor { Tid::MOVED } else { row }.into();
            true
        });
    }

    /// Indexes what has been appended so far. Uniqueness already held in the table, and is not checked again.
    ///
    /// Append deleted versions only after this. PostgreSQL assumes that no other session's snapshot can need a
    /// heap created in this transaction, and would leave them out.
    pub fn build_indexes(&mut self) {
        let heap = self.heap.get();
        for oid in self.table.indexes() {
            let original = OpenRelation::open(oid, LockMode::AccessShare);
            if !Index(original.get()).is_ready() {
                continue;
            }
            let tablespace = original.get().class(|class| class.reltablespace);
            let name = c_text(&format!("pg_temp_{}", oid.to_u32()));
            // SAFETY: the new heap has the table's columns, so the definition fits it.
            unsafe {
                let copy = pg_sys::index_concurrently_create_copy(heap.raw(), oid, tablespace, name.as_ptr());
                make_changes_visible();
                let index = OpenRelation::open(copy, LockMode::AccessExclusive);
                let info = pg_sys::BuildIndexInfo(index.get().raw());
                (*info).ii_Unique = false;
                pg_sys::index_build(heap.raw(), index.get().raw(), info, true, false);
                self.indexes.push((oid, copy));
            }
        }
        self.indexed_blocks = heap.blocks();
    }

    /// Adds what was appended since the indexes were built. A rewritten heap has no HOT chains.
    fn update_indexes(&self) {
        let (heap, check) = (self.heap.get(), pg_sys::IndexUniqueCheck::UNIQUE_CHECK_NO);
        let mut row = RowBuffer::new(heap.columns().width());
        for &(_, copy) in &self.indexes {
            let index = OpenRelation::open(copy, LockMode::None);
            let mut entries = EntryMaker::new(heap, Index(index.get()));
            // SAFETY: the index is open.
            let (index, info) = (index.get().raw(), unsafe { pg_sys::BuildIndexInfo(index.get().raw()) });
            for block in self.indexed_blocks..heap.blocks() {
                for tuple in Page::read(heap, block, None).tuples(self.freeze_before) {
                    if let Some((datums, nulls)) =
                        entries.entry(tuple.values(heap.columns(), &mut row)).map(Values::pointers)
                    {
                        // SAFETY: the entry was made for this index.
                        unsafe {
                            pg_sys::index_insert(
                                index,
                                datums,
                                nulls,
                                &mut tuple.tid().into(),
                                heap.raw(),
                                check,
                                false,
                                info,
                            )
                        };
                    }
                }
            }
            // SAFETY: as above.
            unsafe { compat::finish_index_inserts(index, info) };
        }
    }

    /// Gives the table this storage and `access_method`, and drops its old storage at commit. The
    /// table must be locked exclusively, and be open only for our caller.
    pub fn swap_in(self, access_method: Oid, rows: u64) {
        self.update_indexes();
        let (table, heap, blocks) = (self.table, self.heap.get(), self.heap.get().blocks());
        let (old_method, old_toast, new_toast) = (table.access_method(), table.toast(), heap.toast());
        // SAFETY: the catalog changes of PostgreSQL's own swap, for a table that no one else is using.
        unsafe {
            pg_sys::CheckTableNotInUse(table.raw(), c"move".as_ptr());
            TransferPredicateLocksToHeapRelation(table.raw());
            for &(original, copy) in &self.indexes {
                let (original, copy) =
                    (OpenRelation::open(original, LockMode::AccessExclusive), OpenRelation::open(copy, LockMode::None));
                TransferPredicateLocksToHeapRelation(original.get().raw());
                exchange(original.get(), copy.get(), |original, copy| {
                    (original.relpages, original.reltuples) = (copy.relpages, copy.reltuples);
                });
            }
            exchange(table, heap, |table, heap| {
                std::mem::swap(&mut table.reltoastrelid, &mut heap.reltoastrelid);
                (table.relam, table.relfrozenxid, table.relminmxid) =
                    (access_method, self.freeze_before, self.multixact_cutoff);
                (table.relpages, table.reltuples, table.relallvisible) = (blocks as i32, rows as f32, 0);
            });
            let (class, methods) = (pg_sys::RelationRelationId, pg_sys::AccessMethodRelationId);
            if old_method != access_method {
                pg_sys::changeDependencyFor(class, table.oid(), methods, old_method, access_method);
            }
            for (toast, from, to) in [(old_toast, table, heap), (new_toast, heap, table)] {
                if let Some(toast) = toast {
                    lock_relation(toast, LockMode::AccessExclusive);
                    pg_sys::changeDependencyFor(class, toast, class, from.oid(), to.oid());
                }
            }
            make_changes_visible();
            let old_storage = pg_sys::ObjectAddress { classId: class, objectId: heap.oid(), objectSubId: 0 };
            drop(self.heap);
            pg_sys::performDeletion(
                &old_storage,
                pg_sys::DropBehavior::DROP_RESTRICT,
                pg_sys::PERFORM_DELETION_INTERNAL as i32,
            );
            if let Some(toast) = new_toast {
                let (name, index) =
                    (format!("pg_toast_{}", table.oid().to_u32()), toast_get_valid_index(toast, LockMode::None as i32));
                pg_sys::RenameRelationInternal(toast, c_text(&name).as_ptr(), true, false);
                pg_sys::RenameRelationInternal(index, c_text(&format!("{name}_index")).as_ptr(), true, true);
                make_changes_visible();
                pg_sys::ResetRelRewrite(toast);
            }
        }
        make_changes_visible();
        assert_eq!(table.access_method(), access_method);
    }
}

/// Exchanges two relations' files, and lets `also` change their `pg_class` rows further.
///
/// # Safety
/// Both are locked exclusively, and `new` was created in this transaction.
unsafe fn exchange(
    old: Relation,
    new: Relation,
    also: impl FnOnce(&mut pg_sys::FormData_pg_class, &mut pg_sys::FormData_pg_class),
) {
    let catalog = OpenRelation::open(pg_sys::RelationRelationId, LockMode::RowExclusive);
    // SAFETY: the rows are our own copies.
    unsafe {
        let cache = pg_sys::SysCacheIdentifier::RELOID as i32;
        let none = pg_sys::Datum::null();
        let rows =
            [old, new].map(|relation| pg_sys::SearchSysCacheCopy(cache, relation.oid().into(), none, none, none));
        let [old_class, new_class] =
            rows.map(|row| &mut *pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_class>(row));
        std::mem::swap(&mut old_class.relfilenode, &mut new_class.relfilenode);
        also(old_class, new_class);
        compat::exchange_newness(old.raw(), new.raw());
        for row in rows {
            pg_sys::CatalogTupleUpdate(catalog.get().raw(), &raw mut (*row).t_self, row);
        }
    }
}

pub struct Appender<'a> {
    state: *mut c_void,
    table: Relation<'a>,
    row: RowBuffer,
}

impl Appender<'_> {
    /// Copies a tuple of the table, with its visibility and its links to later versions.
    pub fn carry(&mut self, tuple: &Tuple) {
        let (columns, mut old) = (self.table.columns(), tuple.data);
        tuple.values(columns, &mut self.row);
        for index in (0..columns.width()).filter(|&index| columns.get(index as i16 + 1).is_none()) {
            self.row.set(index, None);
        }
        let new = self.row.values().frozen_tuple(columns, tuple.tid());
        // SAFETY: the old tuple's page is pinned; the new one is copied, and so is ours to free.
        unsafe {
            rewrite_heap_tuple(self.state, &mut old, new);
            pg_sys::heap_freetuple(new);
        }
    }

    /// Lets go of earlier versions that were waiting for this dead tuple.
    pub fn skip_dead(&mut self, tuple: &Tuple) {
        // SAFETY: the tuple's page is pinned.
        unsafe { rewrite_heap_dead_tuple(self.state, &mut { tuple.data }) };
    }

    /// Adds a row that everyone sees, or that the given committed transaction inserted.
    pub fn add(&mut self, values: Values, inserted_by: Option<TransactionId>) -> Tid {
        let new = values.frozen_tuple(self.table.columns(), Tid { block: 0, offset: 1 });
        // SAFETY: only the header of the old tuple is read, and that is a copy of the new one's.
        unsafe {
            let mut header = std::ptr::read((*new).t_data);
            if let Some(xid) = inserted_by {
                header.t_choice.t_heap.t_xmin = xid;
                header.t_infomask &= !(pg_sys::HEAP_XMIN_FROZEN as u16);
            }
            rewrite_heap_tuple(self.state, &mut pg_sys::HeapTupleData { t_data: &mut header, ..*new }, new);
            let tid = (*new).t_self.into();
            pg_sys::heap_freetuple(new);
            tid
        }
    }
}
