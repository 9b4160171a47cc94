//! Security labels of the provider `coldfront`. `pg_dump` writes a table's labels out with the table.

use std::ffi::{CStr, c_char};
use std::sync::OnceLock;

use pgrx::pg_guard;
use pgrx::pg_sys::{self, Oid};

use super::error::{Error, OrRaise, Result};
use super::names::{c_text, owned_text};

const PROVIDER: &CStr = c"coldfront";

type Handler = fn(Oid, Option<&str>) -> Result<()>;

static HANDLER: OnceLock<Handler> = OnceLock::new();

/// Has `handler` called when a relation's owner is about to label it.
pub fn provide(handler: Handler) {
    #[pg_guard]
    unsafe extern "C-unwind" fn relabel(object: *const pg_sys::ObjectAddress, label: *const c_char) {
        // SAFETY: PostgreSQL passes an object, and a string or null.
        let (object, label) = unsafe { (*object, owned_text(label)) };
        if object.classId != pg_sys::RelationRelationId || object.objectSubId != 0 {
            Error::invalid_parameter("only a table can have a label for coldfront").raise();
        } else if !super::record::is_being_upgraded() {
            HANDLER.wait()(object.objectId, label.as_deref()).or_raise();
        }
    }

    HANDLER.get_or_init(|| handler);
    // SAFETY: done once, while the postmaster loads us.
    unsafe { pg_sys::register_label_provider(PROVIDER.as_ptr(), Some(relabel)) };
}

/// Sets or removes a relation's label, without calling the handler.
pub fn set(relation: Oid, label: Option<&str>) {
    let object = pg_sys::ObjectAddress { classId: pg_sys::RelationRelationId, objectId: relation, objectSubId: 0 };
    let (label, _snapshot) = (label.map(c_text), super::snapshot::ActiveSnapshot::latest());
    // SAFETY: the strings are copied.
    unsafe {
        pg_sys::SetSecurityLabel(&object, PROVIDER.as_ptr(), label.as_ref().map_or(std::ptr::null(), |it| it.as_ptr()))
    };
    super::transaction::make_changes_visible();
}

/// Every dump starts by turning this setting off.
pub fn is_restoring_dump() -> bool {
    // SAFETY: only this thread sets it.
    !unsafe { pg_sys::check_function_bodies }
}
