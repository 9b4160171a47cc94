//! Open relations and their columns.

use std::marker::PhantomData;
use std::ptr::NonNull;

use pgrx::pg_sys::{self, BlockNumber, Datum, Oid};

use super::names::owned_text;
use super::{compat, list};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub enum LockMode {
    /// The caller already holds a lock.
    None = 0,
    AccessShare = 1,
    RowShare = 2,
    RowExclusive = 3,
    ShareUpdateExclusive = 4,
    Exclusive = 7,
    AccessExclusive = 8,
}

/// A relation that someone else keeps open for `'a`.
#[derive(Clone, Copy)]
pub struct Relation<'a>(NonNull<pg_sys::RelationData>, PhantomData<&'a ()>);

impl<'a> Relation<'a> {
    /// # Safety
    /// `raw` must be a relcache entry that stays open throughout `'a`.
    pub unsafe fn from_raw(raw: pg_sys::Relation) -> Self {
        Self(NonNull::new(raw).expect("an open relation"), PhantomData)
    }

    pub fn raw(self) -> pg_sys::Relation {
        self.0.as_ptr()
    }

    /// Reads the entry. No reference is kept, because an invalidation may rewrite it in place.
    #[inline]
    fn entry<T>(self, read: impl FnOnce(&pg_sys::RelationData) -> T) -> T {
        // SAFETY: `from_raw` promised an open entry.
        read(unsafe { self.0.as_ref() })
    }

    /// Reads the relation's `pg_class` row.
    #[inline]
    pub fn class<T>(self, read: impl FnOnce(&pg_sys::FormData_pg_class) -> T) -> T {
        // SAFETY: an open entry has its row.
        self.entry(|entry| read(unsafe { &*entry.rd_rel }))
    }

    #[inline]
    pub fn oid(self) -> Oid {
        self.entry(|entry| entry.rd_id)
    }

    pub fn name(self) -> String {
        // SAFETY: a name is NUL-terminated.
        self.class(|class| unsafe { owned_text(class.relname.data.as_ptr()) }).unwrap_or_default()
    }

    pub fn owner(self) -> Oid {
        self.class(|class| class.relowner)
    }

    pub fn kind(self) -> u8 {
        self.class(|class| class.relkind as u8)
    }

    pub fn access_method(self) -> Oid {
        self.class(|class| class.relam)
    }

    #[inline]
    pub fn filenode(self) -> Oid {
        self.class(|class| class.relfilenode)
    }

    pub fn toast(self) -> Option<Oid> {
        Some(self.class(|class| class.reltoastrelid)).filter(|&oid| oid != Oid::INVALID)
    }

    /// The table whose rows this holds: itself, or the one that it replaces when a rewrite ends.
    pub fn logical_oid(self) -> Oid {
        Some(self.class(|class| class.relrewrite)).filter(|&oid| oid != Oid::INVALID).unwrap_or(self.oid())
    }

    #[inline]
    pub fn columns(self) -> Columns<'a> {
        // SAFETY: a locked relation's descriptor changes only through our own DDL.
        unsafe { Columns::from_raw(self.entry(|entry| entry.rd_att)) }
    }

    pub fn indexes(self) -> Vec<Oid> {
        // SAFETY: the entry is open, and the list is ours to free.
        unsafe {
            let list = pg_sys::RelationGetIndexList(self.raw());
            let oids = list::oids(list);
            pg_sys::list_free(list);
            oids
        }
    }

    /// The size of the local heap.
    pub fn blocks(self) -> BlockNumber {
        // SAFETY: the entry is open.
        let bytes = unsafe { pg_sys::table_block_relation_size(self.raw(), pg_sys::ForkNumber::MAIN_FORKNUM) };
        (bytes / u64::from(pg_sys::BLCKSZ)) as BlockNumber
    }

    /// What the access method keeps with the relation until that is invalidated.
    ///
    /// # Safety
    /// Nothing but a `T` is ever kept there.
    pub unsafe fn cached<T: Copy>(self, compute: impl FnOnce() -> T) -> T {
        // SAFETY: the entry is open, and frees the memory itself.
        unsafe {
            if (*self.raw()).rd_amcache.is_null() {
                let value = compute();
                (*self.raw()).rd_amcache = pg_sys::MemoryContextAlloc(pg_sys::CacheMemoryContext, size_of::<T>());
                (*self.raw()).rd_amcache.cast::<T>().write(value);
            }
            (*self.raw()).rd_amcache.cast::<T>().read()
        }
    }

    pub fn has_after_insert_row_trigger(self) -> bool {
        // SAFETY: the entry owns its trigger descriptor.
        self.entry(|entry| unsafe { entry.trigdesc.as_ref() }.is_some_and(|triggers| triggers.trig_insert_after_row))
    }
}

/// A relation that we opened. Its lock lasts until the transaction ends.
pub struct OpenRelation(Relation<'static>);

impl OpenRelation {
    pub fn open(oid: Oid, lock: LockMode) -> Self {
        // SAFETY: the entry stays open until `drop`.
        Self(unsafe { Relation::from_raw(pg_sys::relation_open(oid, lock as i32)) })
    }

    /// `None` if the relation is gone.
    pub fn try_open(oid: Oid, lock: LockMode) -> Option<Self> {
        // SAFETY: the entry stays open until `drop`.
        unsafe {
            let raw = pg_sys::try_relation_open(oid, lock as i32);
            (!raw.is_null()).then(|| Self(Relation::from_raw(raw)))
        }
    }

    #[inline]
    pub fn get(&self) -> Relation<'_> {
        self.0
    }
}

impl Drop for OpenRelation {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: we opened it. After an error the abort closes it.
            unsafe { pg_sys::relation_close(self.0.raw(), LockMode::None as i32) };
        }
    }
}

/// A row's columns.
#[derive(Clone, Copy)]
pub struct Columns<'a>(pg_sys::TupleDesc, PhantomData<&'a ()>);

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub number: i16,
    pub name: String,
    pub type_oid: Oid,
    pub typmod: i32,
    pub collation: Oid,
    /// False for a virtual generated column, which is computed on reading and is NULL in storage.
    pub is_stored: bool,
}

impl Columns<'_> {
    /// # Safety
    /// `raw` must stay valid while this value or a copy is used.
    pub unsafe fn from_raw(raw: pg_sys::TupleDesc) -> Self {
        Self(raw, PhantomData)
    }

    pub fn raw(self) -> pg_sys::TupleDesc {
        self.0
    }

    /// The number of attributes, dropped ones included.
    #[inline]
    pub fn width(self) -> usize {
        // SAFETY: `from_raw` promised a valid descriptor.
        unsafe { (*self.0).natts as usize }
    }

    /// `None` for a dropped column, or one that does not exist.
    pub fn get(self, number: i16) -> Option<Column> {
        let index = usize::try_from(number - 1).ok().filter(|&index| index < self.width())?;
        // SAFETY: the index is in range, and a name is NUL-terminated.
        unsafe {
            let attribute = &*compat::attribute(self.0, index);
            (!attribute.attisdropped).then(|| Column {
                number,
                name: owned_text(attribute.attname.data.as_ptr()).unwrap_or_default(),
                type_oid: attribute.atttypid,
                typmod: attribute.atttypmod,
                collation: attribute.attcollation,
                is_stored: attribute.attgenerated as u8 != b'v',
            })
        }
    }

    pub fn iter(self) -> impl Iterator<Item = Column> {
        (1..=self.width() as i16).filter_map(move |number| self.get(number))
    }

    /// The column's value in rows that were stored before it was added. It lives as long as the descriptor.
    pub fn value_in_older_rows(self, number: i16) -> Option<Datum> {
        assert!((1..=self.width()).contains(&(number as usize)));
        let mut is_null = false;
        // SAFETY: the number is in range.
        let datum = unsafe { pg_sys::getmissingattr(self.0, number.into(), &mut is_null) };
        (!is_null).then_some(datum)
    }
}
