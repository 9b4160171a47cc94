//! What roles may do, and what a session's text and names mean.

use pgrx::pg_sys::{self, Oid};

use super::names::{c_text, owned_text};

/// Whether `role` has the privileges of `other`, as a superuser has everyone's.
pub fn acts_as(role: Oid, other: Oid) -> bool {
    // SAFETY: a catalog look-up, which takes any OIDs.
    unsafe { pg_sys::has_privs_of_role(role, other) }
}

pub fn has_privileges_of(role: Oid, name: &str) -> bool {
    acts_as(role, find(name).unwrap_or(Oid::INVALID))
}

pub fn find(name: &str) -> Option<Oid> {
    // SAFETY: a catalog look-up by a valid string.
    Some(unsafe { pg_sys::get_role_oid(c_text(name).as_ptr(), true) }).filter(|&role| role != Oid::INVALID)
}

pub fn is_superuser(role: Oid) -> bool {
    // SAFETY: a catalog look-up, which takes any OID.
    unsafe { pg_sys::superuser_arg(role) }
}

/// The name, or the OID of a role that is gone.
pub fn name(role: Oid) -> String {
    // SAFETY: the look-up returns null or a string.
    unsafe { owned_text(pg_sys::GetUserNameFromId(role, true)) }.unwrap_or_else(|| role.to_u32().to_string())
}

pub fn search_path() -> String {
    // SAFETY: the setting exists, and has a string for its value.
    unsafe { owned_text(pg_sys::GetConfigOption(c"search_path".as_ptr(), false, false)) }.unwrap_or_default()
}

pub fn database_is_utf8() -> bool {
    // SAFETY: fixed once the backend has connected.
    unsafe { pg_sys::GetDatabaseEncoding() == pg_sys::pg_enc::PG_UTF8 as i32 }
}
