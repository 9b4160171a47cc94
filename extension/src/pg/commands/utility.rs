//! How DDL reaches [`crate::ddl::hook`]: the start of a statement, and the events on objects while it runs.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use pgrx::pg_sys::{self, ObjectAccessType, Oid, ProcessUtilityContext};
use pgrx::pgrx_extern_c_guard;

use super::error::OrRaise;
use super::relation::{LockMode, OpenRelation};
use super::statement::Utility;
use crate::ddl::hook;

static NEXT_OBJECT_ACCESS: OnceLock<pg_sys::object_access_hook_type> = OnceLock::new();

pub fn install_object_hook() {
    // SAFETY: the library is being loaded, on the only thread.
    NEXT_OBJECT_ACCESS
        .get_or_init(|| unsafe { std::ptr::replace(&raw mut pg_sys::object_access_hook, Some(object_access)) });
}

/// Prepares for a statement, which it may replace. If it returns true, [`hook::after`] is due when that has run.
///
/// # Safety
/// The arguments must be those of the utility hook.
pub unsafe fn start_following(statement: &mut *mut pg_sys::PlannedStmt, context: ProcessUtilityContext::Type) -> bool {
    // SAFETY: as the caller promised.
    unsafe {
        let node = (**statement).utilityStmt;
        // A step of a larger statement is dealt with when that ends, except for a table in CREATE SCHEMA.
        let is_step = context == ProcessUtilityContext::PROCESS_UTILITY_SUBCOMMAND
            && !pgrx::is_a(node, pg_sys::NodeTag::T_CreateStmt);
        let is_ddl = pg_sys::GetCommandLogLevel(node) == pg_sys::LogStmtLevel::LOGSTMT_DDL;
        // pg_upgrade recreates every object as it was, and copies our catalog itself.
        let is_followed = is_ddl && !is_step && !pg_sys::IsBinaryUpgrade && hook::is_active();
        if is_followed {
            hook::before(Utility::new(statement).read()).or_raise();
        }
        is_followed
    }
}

unsafe extern "C-unwind" fn object_access(
    access: ObjectAccessType::Type,
    class: Oid,
    object: Oid,
    column: c_int,
    argument: *mut c_void,
) {
    let report = || match (class, access, column) {
        _ if !hook::is_following() => {}
        (pg_sys::RelationRelationId, ObjectAccessType::OAT_POST_CREATE, 0) => {
            // The new relation is not in the catalog's caches yet, but its creator holds it open.
            hook::relation_created(OpenRelation::open(object, LockMode::None).get()).or_raise();
        }
        (pg_sys::RelationRelationId, ObjectAccessType::OAT_POST_ALTER, 0) => hook::relation_changed(object),
        (pg_sys::RelationRelationId, ObjectAccessType::OAT_DROP, 0) => hook::relation_dropped(object),
        (pg_sys::RelationRelationId, ObjectAccessType::OAT_DROP, _) => hook::column_dropped(object),
        (pg_sys::AccessMethodRelationId, ObjectAccessType::OAT_DROP, _) => {
            hook::access_method_dropped(object).or_raise()
        }
        _ => {}
    };
    // SAFETY: the arguments are PostgreSQL's own, and the guard has returned before they are passed on.
    unsafe {
        pgrx_extern_c_guard(report);
        if let Some(next) = NEXT_OBJECT_ACCESS.get().copied().flatten() {
            next(access, class, object, column, argument);
        }
    }
}
