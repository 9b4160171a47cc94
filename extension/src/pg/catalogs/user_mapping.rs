//! One option of a foreign server's user mapping for `PUBLIC`, read and written without SQL, so that its value shows
//! in no statement, plan or error context.

use std::cell::Cell;
use std::ffi::CStr;

use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{PgBox, pg_guard};

use super::{list, names, transaction};

thread_local! {
    static CHANGES: Cell<u64> = const { Cell::new(0) };
}

/// Starts the count that [`changes`] returns. The postmaster calls this once, and backends inherit it.
pub fn watch() {
    #[pg_guard]
    unsafe extern "C-unwind" fn count(_argument: Datum, _cache: i32, _hash: u32) {
        CHANGES.set(CHANGES.get() + 1);
    }
    let cache = pg_sys::SysCacheIdentifier::USERMAPPINGOID as i32;
    // SAFETY: the callback lives as long as the process.
    unsafe { pg_sys::CacheRegisterSyscacheCallback(cache, Some(count), Datum::null()) };
}

/// Grows whenever any user mapping may have changed, also by a rollback or on a standby.
pub fn changes() -> u64 {
    CHANGES.get()
}

/// Makes [`changes`] grow in every backend once this transaction commits.
pub fn announce_change() {
    // SAFETY: only queues a message.
    unsafe { pg_sys::CacheInvalidateCatalog(pg_sys::UserMappingRelationId) };
}

pub struct MappingOption {
    pub server: &'static CStr,
    pub name: &'static CStr,
}

impl MappingOption {
    /// Whoever the user is.
    pub fn get(&self) -> Option<String> {
        // SAFETY: the lookup raises an error unless the mapping exists, and its options are `DefElem`s with strings.
        unsafe {
            let mapping = pg_sys::GetUserMapping(Oid::INVALID, self.server_oid());
            let mut options = list::pointers::<pg_sys::DefElem>((*mapping).options);
            names::owned_text(pg_sys::defGetString(options.find(|&it| CStr::from_ptr((*it).defname) == self.name)?))
        }
    }

    /// Makes other callers wait for the end of this transaction, and brings what they committed into view.
    pub fn lock(&self) {
        let mode = pg_sys::ExclusiveLock as pg_sys::LOCKMODE;
        // SAFETY: only takes a lock.
        unsafe { pg_sys::LockDatabaseObject(pg_sys::ForeignServerRelationId, self.server_oid(), 0, mode) };
    }

    /// The option must exist, and the user must own the server.
    pub fn set(&self, value: &str) {
        // SAFETY: builds the parse tree of `ALTER USER MAPPING FOR PUBLIC`, from strings that outlive the call.
        unsafe {
            let value = names::c_text(value);
            let text = pg_sys::makeString(value.as_ptr().cast_mut()).cast();
            let option = pg_sys::makeDefElem(self.name.as_ptr().cast_mut(), text, -1);
            (*option).defaction = pg_sys::DefElemAction::DEFELEM_SET;
            let mut user = PgBox::<pg_sys::RoleSpec>::alloc_node(pg_sys::NodeTag::T_RoleSpec);
            user.roletype = pg_sys::RoleSpecType::ROLESPEC_PUBLIC;
            pg_sys::AlterUserMapping(&mut pg_sys::AlterUserMappingStmt {
                type_: pg_sys::NodeTag::T_AlterUserMappingStmt,
                user: user.as_ptr(),
                servername: self.server.as_ptr().cast_mut(),
                options: list::of_pointers([option]),
            });
        }
        transaction::make_changes_visible();
    }

    fn server_oid(&self) -> Oid {
        // SAFETY: a cache lookup by a valid string.
        unsafe { pg_sys::get_foreign_server_oid(self.server.as_ptr(), false) }
    }
}
