//! Roles, and whose privileges they have.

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
