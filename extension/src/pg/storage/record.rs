//! Reads and writes our catalog the way PostgreSQL does its own: directly, whoever the user is,
//! and by default as committed at this moment rather than under the query's snapshot.

use std::ffi::CStr;

use pgrx::pg_sys::{self, Datum, Oid};

use super::error::{Error, OrRaise};
use super::relation::{LockMode, OpenRelation};
use super::snapshot::{ActiveSnapshot, Snapshot};
use super::transaction::make_changes_visible;
use super::value::{FromSql, ToSql};
use crate::catalog::version;

/// A row of a table in the schema `coldfront`, with an index named `<table>_key`.
pub trait Record: Sized {
    const TABLE: &'static CStr;
    const INDEX: &'static CStr;

    /// # Safety
    /// The values must be a row of `TABLE`.
    unsafe fn read(values: impl Iterator<Item = Option<Datum>>) -> Self;
    fn values(&self) -> Vec<Option<Datum>>;
}

/// Declares a struct whose fields are the columns of a table, in order and of the same types.
macro_rules! record {
    ($(#[$meta:meta])* pub struct $name:ident in $table:literal by $index:literal {
        $($(#[$field_meta:meta])* pub $field:ident: $type:ty,)*
    }) => {
        $(#[$meta])*
        pub struct $name {
            $($(#[$field_meta])* pub $field: $type,)*
        }

        impl $crate::pg::record::Record for $name {
            const TABLE: &'static std::ffi::CStr = $table;
            const INDEX: &'static std::ffi::CStr = $index;

            unsafe fn read(mut values: impl Iterator<Item = Option<pgrx::pg_sys::Datum>>) -> Self {
                // SAFETY: the fields mirror the table's columns.
                unsafe { Self { $($field: $crate::pg::value::FromSql::from_sql(values.next().expect("a column")),)* } }
            }

            fn values(&self) -> Vec<Option<pgrx::pg_sys::Datum>> {
                vec![$($crate::pg::value::ToSql::to_sql(&self.$field),)*]
            }
        }
    };
}
pub(crate) use record;

/// A record, and where it is stored.
pub struct Stored<T> {
    pub record: T,
    place: pg_sys::ItemPointerData,
}

impl<T> std::ops::Deref for Stored<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.record
    }
}

impl<T> std::ops::DerefMut for Stored<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.record
    }
}

/// The OID of one of our relations; `None` in a database without the extension.
pub fn find_relation(name: &CStr) -> Option<Oid> {
    // SAFETY: cache lookups by valid strings.
    unsafe {
        // A user's schema of the same name proves nothing; only a superuser can create the access method.
        if pg_sys::get_am_oid(c"iceberg".as_ptr(), true) == Oid::INVALID {
            return None;
        }
        let schema = pg_sys::get_namespace_oid(c"coldfront".as_ptr(), true);
        Some(pg_sys::get_relname_relid(name.as_ptr(), schema)).filter(|&oid| oid != Oid::INVALID)
    }
}

pub fn is_being_installed() -> bool {
    // SAFETY: only this thread sets it.
    unsafe { pg_sys::creating_extension }
}

pub fn is_being_upgraded() -> bool {
    // SAFETY: fixed when the server starts.
    unsafe { pg_sys::IsBinaryUpgrade }
}

/// The version of our SQL in this database, as `pg_extension` has it.
pub fn extension_version() -> Option<String> {
    let table = OpenRelation::open(pg_sys::ExtensionRelationId, LockMode::AccessShare);
    let (relation, columns, mut is_null) = (table.get().raw(), table.get().columns(), false);
    let name = Datum::from(c"coldfront".as_ptr());
    let mut key =
        scan_key(pg_sys::Anum_pg_extension_extname as i16, pg_sys::BTEqualStrategyNumber, pg_sys::F_NAMEEQ, name);
    // SAFETY: the key outlives the scan, and the column is text that is never null.
    unsafe {
        let index = pg_sys::ExtensionNameIndexId.into();
        let scan = pg_sys::systable_beginscan(relation, index, true, std::ptr::null_mut(), 1, &mut key);
        let version = pg_sys::systable_getnext(scan).as_mut().map(|tuple| {
            let column = pg_sys::Anum_pg_extension_extversion as i32;
            String::from_sql(Some(pg_sys::heap_getattr(tuple, column, columns.raw(), &mut is_null)))
        });
        pg_sys::systable_endscan(scan);
        version
    }
}

/// Raises an error unless the catalog is there, and is the one that this library was made for.
pub fn relation_oid(name: &CStr) -> Oid {
    version::check().or_raise();
    relation_oid_in_any_version(name)
}

fn relation_oid_in_any_version(name: &CStr) -> Oid {
    let missing = || {
        Error::wrong_state(format!("ColdFront's catalog lacks \"{}\"", name.to_string_lossy()))
            .hint("Run CREATE EXTENSION coldfront in this database.")
    };
    find_relation(name).ok_or_else(missing).or_raise()
}

/// The next value of one of our sequences, whoever the user is.
pub fn next_value(sequence: &CStr) -> i64 {
    super::unbound! {
        fn nextval_internal(sequence: Oid, check_permissions: bool) -> i64;
    }
    // SAFETY: PostgreSQL checks that the relation is a sequence.
    unsafe { nextval_internal(relation_oid(sequence), false) }
}

/// The records whose first columns equal `key`, in the index's order.
pub fn find<T: Record>(key: &[&dyn ToSql]) -> Vec<Stored<T>> {
    find_as_of(None, key)
}

pub fn find_one<T: Record>(key: &[&dyn ToSql]) -> Option<Stored<T>> {
    find(key).pop()
}

pub fn find_as_of<T: Record>(snapshot: Option<Snapshot>, key: &[&dyn ToSql]) -> Vec<Stored<T>> {
    version::check().or_raise();
    find_in_any_version(snapshot, key)
}

pub fn find_in_any_version<T: Record>(snapshot: Option<Snapshot>, key: &[&dyn ToSql]) -> Vec<Stored<T>> {
    let oid = relation_oid_in_any_version(T::TABLE);
    let table = OpenRelation::open(oid, LockMode::AccessShare);
    let mut keys: Vec<_> = key.iter().zip(1..).map(|(value, column)| equal_to(column, *value)).collect();
    let (relation, columns) = (table.get().raw(), table.get().columns());
    let (mut values, mut nulls) = (vec![Datum::null(); columns.width()], vec![false; columns.width()]);
    let mut found = Vec::new();
    // SAFETY: the keys outlive the scan, and the arrays fit the table's rows. Given no snapshot, the
    // scan registers a fresh one, which also covers reading toasted values.
    unsafe {
        let snapshot = snapshot.map_or(std::ptr::null_mut(), Snapshot::raw);
        let index = relation_oid_in_any_version(T::INDEX);
        let scan = pg_sys::systable_beginscan(relation, index, true, snapshot, keys.len() as i32, keys.as_mut_ptr());
        while let Some(tuple) = pg_sys::systable_getnext(scan).as_mut() {
            pg_sys::heap_deform_tuple(tuple, columns.raw(), values.as_mut_ptr(), nulls.as_mut_ptr());
            let row = values.iter().zip(&nulls).map(|(&value, &is_null)| (!is_null).then_some(value));
            found.push(Stored { record: T::read(row), place: tuple.t_self });
        }
        pg_sys::systable_endscan(scan);
        drop(table);
        pg_sys::UnlockRelationOid(oid, LockMode::AccessShare as i32);
    }
    found
}

fn equal_to(column: i16, value: &dyn ToSql) -> pg_sys::ScanKeyData {
    let function = match value.type_oid() {
        Oid::TYPE => pg_sys::F_OIDEQ,
        i32::TYPE => pg_sys::F_INT4EQ,
        i64::TYPE => pg_sys::F_INT8EQ,
        String::TYPE => pg_sys::F_TEXTEQ,
        uuid::Uuid::TYPE => pg_sys::F_UUID_EQ,
        other => unreachable!("no catalog key has type {other}"),
    };
    scan_key(column, pg_sys::BTEqualStrategyNumber, function, value.to_sql().expect("keys are not null"))
}

pub(super) fn scan_key(column: i16, strategy: u32, function: u32, value: Datum) -> pg_sys::ScanKeyData {
    let mut key = pg_sys::ScanKeyData::default();
    // SAFETY: only fills in the key.
    unsafe { pg_sys::ScanKeyInit(&mut key, column, strategy as u16, function.into(), value) };
    key
}

/// A tuple of `table` in the current memory context.
pub(super) fn form_tuple(table: &OpenRelation, values: &[Option<Datum>]) -> pg_sys::HeapTuple {
    let columns = table.get().columns();
    assert_eq!(values.len(), columns.width(), "the catalog does not match the library");
    let (mut values, mut nulls): (Vec<_>, Vec<_>) =
        values.iter().map(|value| (value.unwrap_or(Datum::null()), value.is_none())).unzip();
    // SAFETY: there is one value per column, of its type.
    unsafe { pg_sys::heap_form_tuple(columns.raw(), values.as_mut_ptr(), nulls.as_mut_ptr()) }
}

fn write<T: Record>(change: impl FnOnce(&OpenRelation)) {
    // Toasting needs a snapshot.
    let snapshot = ActiveSnapshot::latest();
    change(&OpenRelation::open(relation_oid(T::TABLE), LockMode::RowExclusive));
    drop(snapshot);
    make_changes_visible();
}

pub fn insert<T: Record>(record: &T) {
    // SAFETY: the tuple is formed for this table, whose indexes are on plain columns.
    write::<T>(|table| unsafe { pg_sys::CatalogTupleInsert(table.get().raw(), form_tuple(table, &record.values())) });
}

/// Writers of one record must exclude each other with a lock, as in PostgreSQL's own catalog.
impl<T: Record> Stored<T> {
    pub fn save(&mut self) {
        // SAFETY: as for `insert`; `place` came from a scan of this table.
        write::<T>(|table| unsafe {
            let tuple = form_tuple(table, &self.record.values());
            pg_sys::CatalogTupleUpdate(table.get().raw(), &mut self.place, tuple);
            self.place = (*tuple).t_self;
        });
    }

    pub fn delete(mut self) -> T {
        // SAFETY: `place` came from a scan of this table.
        write::<T>(|table| unsafe { pg_sys::CatalogTupleDelete(table.get().raw(), &mut self.place) });
        self.record
    }
}
