//! Rows as arrays of values, and the executor's slots that hold them.

use pgrx::pg_sys::{self, Datum, Oid};

use super::relation::{Columns, Relation};
use super::tid::Tid;

/// A row's values, by position from 0.
#[derive(Clone, Copy)]
pub struct Values<'a> {
    datums: &'a [Datum],
    nulls: &'a [bool],
}

impl<'a> Values<'a> {
    /// # Safety
    /// Both arrays hold `count` entries throughout `'a`.
    pub unsafe fn from_raw(datums: *const Datum, nulls: *const bool, count: usize) -> Self {
        // SAFETY: as the caller promised.
        unsafe {
            Self { datums: std::slice::from_raw_parts(datums, count), nulls: std::slice::from_raw_parts(nulls, count) }
        }
    }

    #[inline]
    pub fn get(self, index: usize) -> Option<Datum> {
        (!self.nulls[index]).then(|| self.datums[index])
    }

    pub fn iter(self) -> impl Iterator<Item = Option<Datum>> {
        (0..self.datums.len()).map(move |index| self.get(index))
    }

    pub(super) fn pointers(self) -> (*mut Datum, *mut bool) {
        (self.datums.as_ptr().cast_mut(), self.nulls.as_ptr().cast_mut())
    }

    /// A tuple in the current memory context, marked as visible to everyone.
    pub(super) fn frozen_tuple(self, columns: Columns, tid: Tid) -> pg_sys::HeapTuple {
        assert_eq!(self.datums.len(), columns.width());
        let (datums, nulls) = self.pointers();
        // SAFETY: there is a value for each column, and the new tuple is ours to fill in.
        unsafe {
            let tuple = pg_sys::heap_form_tuple(columns.raw(), datums, nulls);
            let header = &mut *(*tuple).t_data;
            header.t_choice.t_heap =
                pg_sys::HeapTupleFields { t_xmin: pg_sys::FrozenTransactionId, ..Default::default() };
            // Some servers mark a new tuple as a composite value with these bits, which must not reach a page.
            header.t_infomask &= !(pg_sys::HEAP_XACT_MASK as u16);
            header.t_infomask |= (pg_sys::HEAP_XMIN_FROZEN | pg_sys::HEAP_XMAX_INVALID) as u16;
            header.t_ctid = tid.into();
            (*tuple).t_self = tid.into();
            tuple
        }
    }
}

/// Room for one row's values, all NULL at first.
pub struct RowBuffer {
    datums: Vec<Datum>,
    nulls: Vec<bool>,
}

impl RowBuffer {
    pub fn new(width: usize) -> Self {
        Self { datums: vec![Datum::null(); width], nulls: vec![true; width] }
    }

    #[inline]
    pub fn set(&mut self, index: usize, value: Option<Datum>) {
        self.datums[index] = value.unwrap_or(Datum::null());
        self.nulls[index] = value.is_none();
    }

    #[inline]
    pub fn values(&self) -> Values<'_> {
        Values { datums: &self.datums, nulls: &self.nulls }
    }

    /// # Safety
    /// `tuple` is a row of `columns`, and outlives the use of the values.
    #[inline]
    pub(super) unsafe fn deform(&mut self, tuple: pg_sys::HeapTuple, columns: Columns) -> Values<'_> {
        assert_eq!(self.datums.len(), columns.width());
        // SAFETY: the arrays fit the row.
        unsafe { pg_sys::heap_deform_tuple(tuple, columns.raw(), self.datums.as_mut_ptr(), self.nulls.as_mut_ptr()) };
        self.values()
    }
}

/// A slot that someone else owns.
#[derive(Clone, Copy)]
pub struct Slot(*mut pg_sys::TupleTableSlot);

impl Slot {
    /// # Safety
    /// `raw` must stay valid while this value or a copy is used.
    pub unsafe fn from_raw(raw: *mut pg_sys::TupleTableSlot) -> Self {
        Self(raw)
    }

    pub fn raw(self) -> *mut pg_sys::TupleTableSlot {
        self.0
    }

    #[inline]
    pub fn columns(&self) -> Columns<'_> {
        // SAFETY: a slot keeps its descriptor alive.
        unsafe { Columns::from_raw((*self.0).tts_tupleDescriptor) }
    }

    pub fn tid(self) -> Tid {
        // SAFETY: the slot is valid.
        unsafe { (*self.0).tts_tid.into() }
    }

    #[inline]
    pub fn set_identity(self, table: Oid, tid: Tid) {
        // SAFETY: the slot is valid.
        unsafe { ((*self.0).tts_tableOid, (*self.0).tts_tid) = (table, tid.into()) };
    }

    /// The stored row's values.
    pub fn values(&self) -> Values<'_> {
        // SAFETY: once all are extracted, the arrays hold a value per column.
        unsafe {
            pg_sys::slot_getallattrs(self.0);
            Values::from_raw((*self.0).tts_values, (*self.0).tts_isnull, self.columns().width())
        }
    }

    #[inline]
    pub fn clear(self) {
        // SAFETY: the slot is valid. One that owns nothing is emptied as PostgreSQL would, without the call.
        unsafe {
            let slot = &mut *self.0;
            let holds_tuple = slot.tts_ops != &raw const pg_sys::TTSOpsBufferHeapTuple
                || !(*self.0.cast::<pg_sys::HeapTupleTableSlot>()).tuple.is_null();
            if holds_tuple {
                pg_sys::ExecClearTuple(self.0);
            } else {
                slot.tts_flags |= pg_sys::TTS_FLAG_EMPTY as u16;
                slot.tts_nvalid = 0;
            }
        }
    }

    /// Stores values that the caller keeps alive while the slot holds them. There are no system columns but the identity.
    #[inline]
    pub fn store_values(self, values: Values) {
        let width = self.columns().width();
        assert_eq!(values.datums.len(), width);
        self.clear();
        // SAFETY: the slot's arrays have room for its columns.
        unsafe {
            let slot = &mut *self.0;
            slot.tts_values.copy_from_nonoverlapping(values.datums.as_ptr(), width);
            slot.tts_isnull.copy_from_nonoverlapping(values.nulls.as_ptr(), width);
            slot.tts_flags &= !(pg_sys::TTS_FLAG_EMPTY as u16);
            slot.tts_nvalid = width as i16;
        }
    }

    /// Stores a copy of the values as a frozen heap tuple, with every system column.
    pub fn store_tuple(self, values: Values, table: Oid, tid: Tid) {
        let tuple = values.frozen_tuple(self.columns(), tid);
        // SAFETY: the tuple was formed for this slot, which copies and then frees it.
        unsafe {
            (*tuple).t_tableOid = table;
            pg_sys::ExecForceStoreHeapTuple(tuple, self.0, true);
        }
        self.set_identity(table, tid);
    }

    /// Takes over another slot's row and identity.
    pub fn copy_from(self, source: Slot) {
        // SAFETY: both are valid, and callers pass slots of one table.
        unsafe {
            pg_sys::ExecCopySlot(self.0, source.0);
            self.set_identity((*source.0).tts_tableOid, source.tid());
        }
    }

    /// About how much room the row takes in a heap.
    pub fn stored_bytes(self) -> usize {
        let (datums, nulls) = self.values().pointers();
        // SAFETY: the values are this slot's.
        let data = unsafe { pg_sys::heap_compute_data_size(self.columns().raw(), datums, nulls) };
        data + size_of::<pg_sys::HeapTupleHeaderData>()
    }

    /// The TID in the slot's heap tuple.
    pub fn tuple_tid(self) -> Tid {
        // SAFETY: the slot holds a heap tuple, which is not copied.
        unsafe { (*pg_sys::ExecFetchSlotHeapTuple(self.0, false, std::ptr::null_mut())).t_self.into() }
    }

    /// The transaction that inserted a row of a heap scan.
    pub fn inserted_by(self) -> pg_sys::TransactionId {
        // SAFETY: the slot holds a heap tuple, which is not copied.
        unsafe {
            (*(*pg_sys::ExecFetchSlotHeapTuple(self.0, false, std::ptr::null_mut())).t_data).t_choice.t_heap.t_xmin
        }
    }

    /// Shows `locker` as the `xmax` of the slot's own copy of a heap tuple.
    pub fn show_locker(self, locker: pg_sys::TransactionId) {
        // SAFETY: after materialising, a heap slot's tuple is its private copy.
        unsafe {
            let tuple = pg_sys::ExecFetchSlotHeapTuple(self.0, true, std::ptr::null_mut());
            (*(*tuple).t_data).t_choice.t_heap.t_xmax = locker;
        }
    }
}

/// A slot for a table's rows that lasts while this does.
pub struct TableSlot(Slot);

impl TableSlot {
    pub fn new(table: Relation) -> Self {
        // SAFETY: the relation is open.
        Self(Slot(unsafe { pg_sys::table_slot_create(table.raw(), std::ptr::null_mut()) }))
    }

    pub fn get(&self) -> Slot {
        self.0
    }
}

impl Drop for TableSlot {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: we made it. After an error the abort releases what it holds.
            unsafe { pg_sys::ExecDropSingleTupleTableSlot(self.0.0) };
        }
    }
}

/// Whether two rows hold the same bytes in a column.
pub fn same_value(columns: Columns, index: usize, left: Values, right: Values) -> bool {
    match (left.get(index), right.get(index)) {
        // SAFETY: `get` checked the index, and both values are of that column's type.
        (Some(left), Some(right)) => unsafe {
            super::unbound! {
                fn datum_image_eq(left: Datum, right: Datum, by_value: bool, length: i32) -> bool;
            }
            let attribute = &*super::compat::attribute(columns.raw(), index);
            datum_image_eq(left, right, attribute.attbyval, attribute.attlen.into())
        },
        (left, right) => left.is_none() && right.is_none(),
    }
}

/// Shows `visit` the bytes of each of a row's values.
pub fn for_each_image(row: Slot, mut visit: impl FnMut(Option<&[u8]>)) {
    for (index, value) in row.values().iter().enumerate() {
        // SAFETY: the row has this column.
        let attribute = unsafe { &*super::compat::attribute(row.columns().raw(), index) };
        let word = value.map_or(0, pg_sys::Datum::value).to_le_bytes();
        visit(value.map(|value| match attribute.attlen {
            length if attribute.attbyval => &word[..length as usize],
            -1 => super::datum::payload(value),
            // SAFETY: such a value is a C string.
            -2 => unsafe { std::ffi::CStr::from_ptr(value.cast_mut_ptr()) }.to_bytes(),
            length => super::datum::fixed(value, length as usize),
        }));
    }
}
