//! What the catalog's caches say about a relation. Nothing here takes a lock, so any answer may be out of date.

use pgrx::pg_sys::{self, Oid};

use super::{list, names, unbound};

unbound! {
    fn find_all_inheritors(parent: Oid, lock: i32, parent_counts: *mut *mut pg_sys::List) -> *mut pg_sys::List;
}

/// `pg_class.relkind`, or `None` if the relation is gone.
pub fn kind(relation: Oid) -> Option<u8> {
    names::with_class(relation, |class| class.relkind as u8)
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
