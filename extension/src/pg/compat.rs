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

pub fn owns_relation(relation: Oid, role: Oid) -> bool {
    // SAFETY: a catalog lookup.
    unsafe {
        #[cfg(feature = "pg15")]
        return pg_sys::pg_class_ownercheck(relation, role);
        #[cfg(not(feature = "pg15"))]
        return pg_sys::object_ownercheck(pg_sys::RelationRelationId, relation, role);
    }
}
