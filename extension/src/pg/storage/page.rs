//! Heap pages in shared buffers, and the tuples on them.

use pgrx::pg_sys::{self, BlockNumber, HTSV_Result, OffsetNumber, TransactionId};

use super::relation::{Columns, Relation};
use super::slot::{RowBuffer, Values};
use super::snapshot::precedes;
use super::tid::Tid;

/// A pinned page. Its tuples' data stay put while it is pinned; their headers only while it is locked.
pub struct Page<'a> {
    table: Relation<'a>,
    block: BlockNumber,
    pub(super) buffer: pg_sys::Buffer,
}

/// Reads through a small ring of buffers, so that an export does not empty the cache.
pub struct BulkRead(pg_sys::BufferAccessStrategy);

impl BulkRead {
    /// Lasts as long as the current memory context.
    pub fn new() -> Self {
        // SAFETY: only allocates.
        Self(unsafe { pg_sys::GetAccessStrategy(pg_sys::BufferAccessStrategyType::BAS_BULKREAD) })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TupleState {
    /// Every snapshot sees it.
    VisibleToAll,
    /// Some snapshot may see it, now or later.
    Unsettled,
    Dead,
}

#[derive(Clone, Copy)]
pub struct Tuple<'page> {
    pub(super) data: pg_sys::HeapTupleData,
    pub state: TupleState,
    /// Unchanged by freezing, so with the offset it tells a tuple from a later one in the same place.
    pub inserted_by: TransactionId,
    page: std::marker::PhantomData<&'page ()>,
}

impl<'a> Page<'a> {
    pub fn read(table: Relation<'a>, block: BlockNumber, ring: Option<&BulkRead>) -> Self {
        let ring = ring.map_or(std::ptr::null_mut(), |ring| ring.0);
        let (fork, mode) = (pg_sys::ForkNumber::MAIN_FORKNUM, pg_sys::ReadBufferMode::RBM_NORMAL);
        // SAFETY: the relation is open; a block past its end is an error.
        Self { table, block, buffer: unsafe { pg_sys::ReadBufferExtended(table.raw(), fork, block, mode, ring) } }
    }

    pub fn block(&self) -> BlockNumber {
        self.block
    }

    pub(super) fn locked<T>(&self, mode: u32, body: impl FnOnce(pg_sys::Page) -> T) -> T {
        // SAFETY: the buffer is pinned. After an error the abort releases the lock.
        unsafe {
            pg_sys::LockBuffer(self.buffer, mode as i32);
            let result = body(pg_sys::BufferGetPage(self.buffer));
            pg_sys::LockBuffer(self.buffer, pg_sys::BUFFER_LOCK_UNLOCK as i32);
            result
        }
    }

    pub fn last_offset(&self) -> OffsetNumber {
        // SAFETY: the page is locked.
        self.locked(pg_sys::BUFFER_LOCK_SHARE, |page| unsafe { last_offset(page) })
    }

    /// Brings the page into the processor's cache, for a caller that will soon read all of it.
    pub fn warm(&self) {
        const CACHE_LINE: usize = 64;
        // SAFETY: the buffer is pinned. The bytes are not used, so it does not matter that they may be changing.
        unsafe {
            let page = pg_sys::BufferGetPage(self.buffer);
            (0..pg_sys::BLCKSZ as usize).step_by(CACHE_LINE).for_each(|offset| _ = page.add(offset).read_volatile());
        }
    }

    /// The page's tuples, judged against the oldest transaction that any snapshot may not see.
    pub fn tuples(&self, horizon: TransactionId) -> Vec<Tuple<'_>> {
        // SAFETY: the page is locked while its line pointers and tuple headers are read.
        self.locked(pg_sys::BUFFER_LOCK_SHARE, |page| unsafe {
            let header = &*page.cast::<pg_sys::PageHeaderData>();
            let all_visible = header.pd_flags & pg_sys::PD_ALL_VISIBLE as u16 != 0;
            let (last, table) = (last_offset(page), self.table.oid());
            let mut tuples = Vec::with_capacity(last.into());
            for offset in 1..last + 1 {
                let Some(data) = tuple_within(page, table, Tid { block: self.block, offset }) else { continue };
                let inserted_by = (*data.t_data).t_choice.t_heap.t_xmin;
                let state = if all_visible { TupleState::VisibleToAll } else { self.judge(data, horizon) };
                tuples.push(Tuple { data, state, inserted_by, page: std::marker::PhantomData });
            }
            tuples
        })
    }

    /// # Safety
    /// The tuple is on this page, which is locked.
    #[inline(never)]
    unsafe fn judge(&self, mut tuple: pg_sys::HeapTupleData, horizon: TransactionId) -> TupleState {
        // SAFETY: as the caller promised.
        unsafe {
            let is_old = is_frozen(&*tuple.t_data) || precedes((*tuple.t_data).t_choice.t_heap.t_xmin, horizon);
            match pg_sys::HeapTupleSatisfiesVacuum(&mut tuple, horizon, self.buffer) {
                HTSV_Result::HEAPTUPLE_LIVE if is_old => TupleState::VisibleToAll,
                HTSV_Result::HEAPTUPLE_DEAD => TupleState::Dead,
                _ => TupleState::Unsettled,
            }
        }
    }

    /// Changes a tuple's header, with WAL, while the page is locked. `change` returns whether it did.
    pub(super) fn edit_header(
        &self,
        offset: OffsetNumber,
        change: impl FnOnce(&mut pg_sys::HeapTupleHeaderData) -> bool,
    ) {
        // SAFETY: the change is made to generic WAL's copy of the locked page, which is then applied or dropped.
        self.locked(pg_sys::BUFFER_LOCK_EXCLUSIVE, |_| unsafe {
            let log = pg_sys::GenericXLogStart(self.table.raw());
            let copy = pg_sys::GenericXLogRegisterBuffer(log, self.buffer, 0);
            let tuple = tuple_at(copy, self.table, Tid { block: self.block, offset });
            if tuple.is_some_and(|tuple| change(&mut *tuple.t_data)) {
                pg_sys::GenericXLogFinish(log);
            } else {
                pg_sys::GenericXLogAbort(log);
            }
        });
    }
}

impl Drop for Page<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: we pinned it. After an error the abort unpins it.
            unsafe { pg_sys::ReleaseBuffer(self.buffer) };
        }
    }
}

impl Tuple<'_> {
    #[inline]
    pub fn tid(&self) -> Tid {
        self.data.t_self.into()
    }

    /// The room that it takes on its page.
    #[inline]
    pub fn bytes(&self) -> u64 {
        u64::from(self.data.t_len).next_multiple_of(8) + size_of::<pg_sys::ItemIdData>() as u64
    }

    /// `columns` must be those of the page's table.
    #[inline]
    pub fn values<'row>(&'row self, columns: Columns, row: &'row mut RowBuffer) -> Values<'row> {
        let mut data = self.data;
        // SAFETY: the page is pinned for as long as `self` lives.
        unsafe { row.deform(&mut data, columns) }
    }
}

pub(super) fn is_frozen(header: &pg_sys::HeapTupleHeaderData) -> bool {
    // SAFETY: tuples in a heap use this member of the union.
    let xmin = unsafe { header.t_choice.t_heap.t_xmin };
    u32::from(header.t_infomask) & pg_sys::HEAP_XMIN_FROZEN == pg_sys::HEAP_XMIN_FROZEN
        || xmin == pg_sys::FrozenTransactionId
}

/// # Safety
/// `page` is a locked heap page.
unsafe fn last_offset(page: pg_sys::Page) -> OffsetNumber {
    // SAFETY: every page starts with a header.
    let lower = usize::from(unsafe { (*page.cast::<pg_sys::PageHeaderData>()).pd_lower });
    let pointers = lower.saturating_sub(std::mem::offset_of!(pg_sys::PageHeaderData, pd_linp));
    (pointers / size_of::<pg_sys::ItemIdData>()) as OffsetNumber
}

/// # Safety
/// `page` is the locked page of `table` that `tid` names, or a copy of it.
pub(super) unsafe fn tuple_at(page: pg_sys::Page, table: Relation, tid: Tid) -> Option<pg_sys::HeapTupleData> {
    // SAFETY: the offset is checked.
    unsafe { (1..=last_offset(page)).contains(&tid.offset).then(|| tuple_within(page, table.oid(), tid))? }
}

/// # Safety
/// As for [`tuple_at`], and the page has a line pointer at that offset.
#[inline(always)]
unsafe fn tuple_within(page: pg_sys::Page, table: pg_sys::Oid, tid: Tid) -> Option<pg_sys::HeapTupleData> {
    // SAFETY: a normal line pointer leads to a tuple on the page.
    unsafe {
        let pointers = (&raw const (*page.cast::<pg_sys::PageHeaderData>()).pd_linp).cast::<u32>();
        // The generated accessors of these bit fields take them a bit at a time.
        let pointer = pointers.add(usize::from(tid.offset) - 1).read();
        let (start, flags, length) = (pointer & 0x7fff, pointer >> 15 & 3, pointer >> 17);
        (flags == pg_sys::LP_NORMAL).then(|| pg_sys::HeapTupleData {
            t_len: length,
            t_self: tid.into(),
            t_tableOid: table,
            t_data: page.add(start as usize).cast(),
        })
    }
}
