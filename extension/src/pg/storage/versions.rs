//! A catalog table whose tuples are read together with the transaction that wrote them, whether
//! or not that has committed. Its index is on two `bigint` columns, and nothing in it is toasted.

use std::marker::PhantomData;
use std::ops::RangeInclusive;

use pgrx::pg_sys::{self, CommandId, Oid, TransactionId};

use super::compat;
use super::memory::Scratch;
use super::page::{Page, is_frozen, tuple_at};
use super::record::{Record, form_tuple, relation_oid, scan_key};
use super::relation::{LockMode, OpenRelation};
use super::slot::{RowBuffer, TableSlot};
use super::snapshot::{Outcome, Snapshot, outcome};
use super::tid::Tid;

pub struct Version<T> {
    pub record: T,
    pub place: Tid,
    /// The frozen id for a tuple that is frozen.
    pub writer: TransactionId,
    pub outcome: Outcome,
    /// Meaningful only for our own tuples.
    pub command: CommandId,
    /// Whether the MVCC snapshot given to the scan sees the tuple.
    pub is_visible: bool,
    /// Whether we, or a transaction that committed, have deleted it.
    pub is_deleted: bool,
}

pub struct VersionedTable<T> {
    table: OpenRelation,
    index: OpenRelation,
    record: PhantomData<T>,
}

impl<T: Record> VersionedTable<T> {
    pub fn open(lock: LockMode) -> Self {
        let open = |name| OpenRelation::open(relation_oid(name), lock);
        Self { table: open(T::TABLE), index: open(T::INDEX), record: PhantomData }
    }

    pub fn oid(&self) -> Oid {
        self.table.get().oid()
    }

    /// Visits every tuple with this first key whose second lies in one of the ranges.
    pub fn scan(
        &self,
        first: i64,
        ranges: &[RangeInclusive<i64>],
        snapshot: Option<Snapshot>,
        mut visit: impl FnMut(Version<T>),
    ) {
        let (table, slot) = (self.table.get(), TableSlot::new(self.table.get()));
        let mut row = RowBuffer::new(table.columns().width());
        // SAFETY: the keys outlive each rescan, and a tuple is read only while its buffer is pinned and locked.
        unsafe {
            let scan = compat::begin_index_scan(table.raw(), self.index.get().raw(), Snapshot::any().raw(), 3);
            for range in ranges {
                let mut keys = [
                    scan_key(1, pg_sys::BTEqualStrategyNumber, pg_sys::F_INT8EQ, first.into()),
                    scan_key(2, pg_sys::BTGreaterEqualStrategyNumber, pg_sys::F_INT8GE, (*range.start()).into()),
                    scan_key(2, pg_sys::BTLessEqualStrategyNumber, pg_sys::F_INT8LE, (*range.end()).into()),
                ];
                pg_sys::index_rescan(scan, keys.as_mut_ptr(), 3, std::ptr::null_mut(), 0);
                while pg_sys::index_getnext_slot(scan, pg_sys::ScanDirection::ForwardScanDirection, slot.get().raw()) {
                    let found = &*slot.get().raw().cast::<pg_sys::BufferHeapTupleTableSlot>();
                    let (tuple, buffer) = (found.base.tuple, found.buffer);
                    pg_sys::LockBuffer(buffer, pg_sys::BUFFER_LOCK_SHARE as i32);
                    let is_visible =
                        snapshot.is_some_and(|it| pg_sys::HeapTupleSatisfiesVisibility(tuple, it.raw(), buffer));
                    let header = &*(*tuple).t_data;
                    let writer =
                        if is_frozen(header) { pg_sys::FrozenTransactionId } else { header.t_choice.t_heap.t_xmin };
                    let outcome = match u32::from(header.t_infomask) & pg_sys::HEAP_XMIN_FROZEN {
                        0 => outcome(writer),
                        pg_sys::HEAP_XMIN_INVALID => Outcome::Aborted,
                        _ => Outcome::Committed,
                    };
                    let command =
                        if outcome == Outcome::Ours { pg_sys::HeapTupleHeaderGetCmin((*tuple).t_data) } else { 0 };
                    let has_deleter = u32::from(header.t_infomask) & pg_sys::HEAP_XMAX_INVALID == 0;
                    let is_deleted = has_deleter
                        && matches!(
                            super::snapshot::outcome(header.t_choice.t_heap.t_xmax),
                            Outcome::Ours | Outcome::Committed
                        );
                    let record = T::read(row.deform(tuple, table.columns()).iter());
                    pg_sys::LockBuffer(buffer, pg_sys::BUFFER_LOCK_UNLOCK as i32);
                    visit(Version {
                        record,
                        place: slot.get().tid(),
                        writer,
                        outcome,
                        command,
                        is_visible,
                        is_deleted,
                    });
                }
            }
            pg_sys::index_endscan(scan);
        }
    }

    /// The record's first two columns are its key.
    pub fn insert(&self, record: &T, command: CommandId) -> Tid {
        // A statement may write any number of these.
        Scratch::new(c"ColdFront version").run(|| self.insert_tuple(record, command))
    }

    fn insert_tuple(&self, record: &T, command: CommandId) -> Tid {
        let (table, index, values) = (self.table.get().raw(), self.index.get().raw(), record.values());
        let mut key = [0, 1].map(|column| values[column].expect("keys are not null"));
        let tuple = form_tuple(&self.table, &values);
        // SAFETY: the tuple and the key are formed for this table. A B-tree does not use the index information.
        unsafe {
            pg_sys::heap_insert(table, tuple, command, 0, std::ptr::null_mut());
            let (mut place, check) = ((*tuple).t_self, pg_sys::IndexUniqueCheck::UNIQUE_CHECK_NO);
            let nulls = &mut [false; 2];
            pg_sys::index_insert(
                index,
                key.as_mut_ptr(),
                nulls.as_mut_ptr(),
                &mut place,
                table,
                check,
                false,
                std::ptr::null_mut(),
            );
            place.into()
        }
    }

    /// Deletes a tuple that no one else deletes, and that was written before `command`.
    pub fn delete(&self, place: Tid, command: CommandId) {
        let (table, mut failure) = (self.table.get().raw(), pg_sys::TM_FailureData::default());
        // SAFETY: the place came from this table.
        let result = unsafe {
            pg_sys::heap_delete(table, &mut place.into(), command, std::ptr::null_mut(), true, &mut failure, false)
        };
        assert_eq!(result, pg_sys::TM_Result::TM_Ok);
    }
}

/// Overwrites the last bytes of a tuple that the running command inserted, if `is_allowed` says so
/// while the page is locked against readers. The table must be locked.
pub fn overwrite_tail(table: Oid, place: Tid, tail: &[u8], is_allowed: impl FnOnce() -> bool) -> bool {
    let table = OpenRelation::open(table, LockMode::None);
    let page = Page::read(table.get(), place.block, None);
    // SAFETY: the page is locked exclusively, the write stays inside the tuple's data, and it is
    // logged in a critical section with the record that heap uses for updates in place.
    page.locked(pg_sys::BUFFER_LOCK_EXCLUSIVE, |contents| unsafe {
        if !is_allowed() {
            return false;
        }
        let tuple = tuple_at(contents, table.get(), place).expect("our own tuple");
        let header_length = usize::from((*tuple.t_data).t_hoff);
        let data = tuple.t_data.cast::<u8>().add(header_length);
        let length = tuple.t_len as usize - header_length;
        let start = length.checked_sub(tail.len()).expect("a tail within the tuple");
        let mut change = compat::in_place_record(place.offset);
        pg_sys::CritSectionCount += 1;
        data.add(start).copy_from_nonoverlapping(tail.as_ptr(), tail.len());
        pg_sys::MarkBufferDirty(page.buffer);
        pg_sys::XLogBeginInsert();
        pg_sys::XLogRegisterData((&raw mut change).cast(), size_of_val(&change) as _);
        pg_sys::XLogRegisterBuffer(0, page.buffer, pg_sys::REGBUF_STANDARD as u8);
        pg_sys::XLogRegisterBufData(0, data.cast(), length as _);
        let position = pg_sys::XLogInsert(pg_sys::RmgrIds::RM_HEAP_ID as u8, compat::XLOG_HEAP_INPLACE);
        (*contents.cast::<pg_sys::PageHeaderData>()).pd_lsn =
            pg_sys::PageXLogRecPtr { xlogid: (position >> 32) as u32, xrecoff: position as u32 };
        pg_sys::CritSectionCount -= 1;
        true
    })
}
