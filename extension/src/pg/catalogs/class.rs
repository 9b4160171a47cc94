//! What the catalog's caches say about a relation. Nothing here takes a lock, so any answer may be out of date.

use pgrx::pg_sys::{self, Oid};

use super::{list, names, unbound};

unbound! {
    fn find_all_inheritors(parent: Oid, lock: i32, parent_counts: *mut *mut pg_sys::List) -> *mut pg_sys::List;
}

/// `pg_class.relkind`, or `None` if the relation is gone.
pub fn kind(relation: Oid) -> Option<u8> {
    read(relation, |class| class.relkind as u8)
}

pub fn exists(relation: Oid) -> bool {
    kind(relation).is_some()
}

pub fn is_table(kind: u8) -> bool {
    matches!(kind, pg_sys::RELKIND_RELATION | pg_sys::RELKIND_PARTITIONED_TABLE)
}

/// The table itself, then its partitions or children at every level.
pub fn with_descendants(table: Oid) -> Vec<Oid> {
    // SAFETY: a catalog scan that returns a list of OIDs.
    unsafe { list::oids(find_all_inheritors(table, 0, std::ptr::null_mut())) }
}

/// The columns of `sort_by = 'a, "B"'`, or `None` if that is not a list of names.
pub fn split_names(text: &str) -> Option<Vec<String>> {
    let mut names = std::ptr::null_mut();
    // SAFETY: the function splits its own copy in place, and lists pointers into it.
    unsafe {
        let copy = pg_sys::pstrdup(names::c_text(text).as_ptr());
        pg_sys::SplitIdentifierString(copy, b',' as _, &mut names)
            .then(|| list::pointers(names).filter_map(|name| names::owned_text(name)).collect())
    }
}

/// Makes every backend read a relation's definition again once this transaction commits.
pub fn announce_change(oid: Oid) {
    // SAFETY: PostgreSQL checks that the relation exists.
    unsafe { pg_sys::CacheInvalidateRelcacheByRelid(oid) };
}

pub fn partition_parent(relation: Oid) -> Option<Oid> {
    super::unbound! {
        fn get_partition_parent(partition: Oid, even_if_detached: bool) -> Oid;
    }
    // SAFETY: catalog lookups; the second is made only for a partition.
    unsafe { pg_sys::get_rel_relispartition(relation).then(|| get_partition_parent(relation, true)) }
}

/// Reads a relation's `pg_class` row; `None` if it is gone.
pub fn read<T>(relation: Oid, look: impl FnOnce(&pg_sys::FormData_pg_class) -> T) -> Option<T> {
    // SAFETY: the cached row is released after it is read.
    unsafe {
        let row = pg_sys::SearchSysCache1(pg_sys::SysCacheIdentifier::RELOID as i32, relation.into());
        (!row.is_null()).then(|| {
            let result = look(&*pg_sys::heap_tuple_get_struct(row));
            pg_sys::ReleaseSysCache(row);
            result
        })
    }
}

/// The OID of a table access method, or the invalid one.
pub fn access_method(name: &std::ffi::CStr) -> Oid {
    // SAFETY: a cache lookup by a valid string.
    unsafe { pg_sys::get_am_oid(name.as_ptr(), true) }
}
