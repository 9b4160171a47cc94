//! Names of objects, for messages and for the SQL that we write. Nothing here takes a lock.

use std::ffi::{CStr, CString, c_char};

use pgrx::pg_sys::{self, Oid};

/// The most bytes that a name can have.
pub const LONGEST: usize = 63;

/// # Safety
/// `text` is null or a NUL-terminated string.
pub unsafe fn owned_text(text: *const c_char) -> Option<String> {
    // SAFETY: as the caller promised.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

pub fn c_text(text: &str) -> CString {
    CString::new(text).expect("PostgreSQL's text holds no NUL")
}

/// The bare name, or the OID of a relation that is gone.
pub fn relation(oid: Oid) -> String {
    // SAFETY: the lookup returns null or a string.
    unsafe { owned_text(pg_sys::get_rel_name(oid)) }.unwrap_or_else(|| oid.to_u32().to_string())
}

/// The bare name of the relation's schema.
pub fn schema_of(relation: Oid) -> String {
    // SAFETY: the lookup returns null or a string.
    unsafe { owned_text(pg_sys::get_namespace_name(pg_sys::get_rel_namespace(relation))) }.unwrap_or_default()
}

/// `"schema"."name"`, ready for SQL.
pub fn qualified(oid: Oid) -> String {
    format!("{}.{}", quoted(&schema_of(oid)), quoted(&relation(oid)))
}

/// An identifier, ready for SQL.
pub fn quoted(name: &str) -> String {
    pgrx::spi::quote_identifier(name)
}

pub fn column(relation: Oid, number: i16) -> Option<String> {
    // SAFETY: the lookup returns null or a string.
    unsafe { owned_text(pg_sys::get_attname(relation, number, true)) }
}

/// The number of a relation's user column.
pub fn column_number(relation: Oid, name: &str) -> Option<i16> {
    // SAFETY: a cache lookup by a valid string.
    Some(unsafe { pg_sys::get_attnum(relation, c_text(name).as_ptr()) }).filter(|&number| number > 0)
}

/// Whether a relation or a type in the table's schema has this name.
pub fn is_taken(table: Oid, name: &str) -> bool {
    let query = "
        SELECT EXISTS (SELECT FROM pg_class WHERE relnamespace = t.relnamespace AND relname = $2::name)
            OR EXISTS (SELECT FROM pg_type WHERE typnamespace = t.relnamespace AND typname = $2::name AND typelem = 0)
        FROM pg_class t WHERE oid = $1";
    super::spi::value(query, &[&table, &name]) == Some(true)
}
