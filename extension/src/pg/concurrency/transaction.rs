//! Transactions, subtransactions, and the user and settings that code runs under.

use std::ffi::CStr;
use std::panic::AssertUnwindSafe;

use pgrx::pg_sys::{self, CommandId, Oid};
use pgrx::{PgTryBuilder, is_a};

use super::error::{Error, Result, SqlState};

/// Lets the rest of this transaction see what it has written so far.
pub fn make_changes_visible() {
    // SAFETY: does nothing where nothing was written.
    unsafe {
        if !pg_sys::IsInParallelMode() {
            pg_sys::CommandCounterIncrement();
        }
    }
}

/// The command id to write with.
pub fn writing_command() -> CommandId {
    // SAFETY: only needs a transaction.
    unsafe { pg_sys::GetCurrentCommandId(true) }
}

pub fn current_command() -> CommandId {
    // SAFETY: only reads this backend's state.
    unsafe { pg_sys::GetCurrentCommandId(false) }
}

pub fn is_parallel() -> bool {
    // SAFETY: only reads this backend's state.
    unsafe { pg_sys::IsInParallelMode() }
}

pub fn current_subtransaction() -> pg_sys::SubTransactionId {
    // SAFETY: only reads this backend's state.
    unsafe { pg_sys::GetCurrentSubTransactionId() }
}

/// Runs `body` in a subtransaction, which is rolled back if it returns or raises an error.
pub fn attempt<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    // SAFETY: PostgreSQL's documented sequence; the caller's context and owner are put back on both paths.
    unsafe {
        let (context, owner) = (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner);
        pg_sys::BeginInternalSubTransaction(std::ptr::null());
        pg_sys::CurrentMemoryContext = context;
        let result = PgTryBuilder::new(AssertUnwindSafe(body)).catch_others(|caught| Err(caught.into())).execute();
        match result {
            Ok(_) => pg_sys::ReleaseCurrentSubTransaction(),
            Err(_) => pg_sys::RollbackAndReleaseCurrentSubTransaction(),
        }
        (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner) = (context, owner);
        result
    }
}

/// Settings that hold until this is dropped, along with any made meanwhile.
pub struct LocalSettings(i32);

impl LocalSettings {
    pub fn new(settings: &[(&CStr, &CStr)]) -> Self {
        // SAFETY: opens a nesting level, which `drop` or an abort closes.
        let level = unsafe { pg_sys::NewGUCNestLevel() };
        for (name, value) in settings {
            set_for_this_level(name, value);
        }
        Self(level)
    }
}

impl Drop for LocalSettings {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: the level is the one that `new` opened.
            unsafe { pg_sys::AtEOXact_GUC(false, self.0) };
        }
    }
}

/// Changes a setting until the innermost nesting level ends.
pub fn set_for_this_level(name: &CStr, value: &CStr) {
    // SAFETY: both strings are valid, and are copied.
    unsafe {
        pg_sys::set_config_option(
            name.as_ptr(),
            value.as_ptr(),
            pg_sys::GucContext::PGC_USERSET,
            pg_sys::GucSource::PGC_S_SESSION,
            pg_sys::GucAction::GUC_ACTION_SAVE,
            true,
            0,
            false,
        );
    }
}

/// Runs `body` as PostgreSQL runs maintenance: as `owner`, in a security-restricted operation.
pub fn as_owner<T>(owner: Oid, body: impl FnOnce() -> T) -> T {
    let (mut user, mut context) = (Oid::INVALID, 0);
    // SAFETY: undone below, or by the abort after an error.
    unsafe {
        pg_sys::GetUserIdAndSecContext(&mut user, &mut context);
        pg_sys::SetUserIdAndSecContext(owner, context | pg_sys::SECURITY_RESTRICTED_OPERATION as i32);
    }
    let settings = LocalSettings::new(&[(c"search_path", c"pg_catalog, pg_temp")]);
    let result = body();
    drop(settings);
    // SAFETY: puts back what was read above.
    unsafe { pg_sys::SetUserIdAndSecContext(user, context) };
    result
}

/// Runs `body` as the role that `initdb` made. It must evaluate nothing that a user wrote.
pub fn as_superuser<T>(body: impl FnOnce() -> T) -> T {
    as_owner(Oid::from_u32(10), body)
}

pub fn current_user() -> Oid {
    // SAFETY: only reads this backend's state.
    unsafe { pg_sys::GetUserId() }
}

/// Raises PostgreSQL's own error on a standby or in a read-only transaction.
pub fn refuse_if_read_only(command: &CStr) {
    // SAFETY: the string is valid.
    unsafe {
        pg_sys::PreventCommandDuringRecovery(command.as_ptr());
        pg_sys::PreventCommandIfReadOnly(command.as_ptr());
    }
}

/// The right to end transactions, which a procedure called outside a transaction block has, and a worker.
pub struct Transactions(());

impl Transactions {
    /// # Safety
    /// `call` is the call information of the running procedure.
    pub unsafe fn of_procedure(call: pg_sys::FunctionCallInfo, name: &CStr) -> Result<Self> {
        refuse_if_read_only(name);
        // SAFETY: the node's tag is checked before it is read.
        let may_commit = unsafe {
            let context = (*call).context;
            is_a(context, pg_sys::NodeTag::T_CallContext)
                && !(*context.cast::<pg_sys::CallContext>()).atomic
                && !pg_sys::IsSubTransaction()
        };
        if !may_commit {
            let message = format!("{} cannot run inside a transaction block", name.to_string_lossy());
            return Err(Error::new(SqlState::ERRCODE_ACTIVE_SQL_TRANSACTION, message)
                .detail("It commits after each partition.")
                .hint("Send the CALL as a statement of its own, with autocommit on."));
        }
        Ok(Self::connect())
    }

    /// For a background worker that is in no transaction.
    pub fn of_worker() -> Self {
        // SAFETY: as documented above.
        unsafe { pg_sys::StartTransactionCommand() };
        Self::connect()
    }

    fn connect() -> Self {
        // SAFETY: we are in a transaction; `drop` or an abort disconnects.
        unsafe { pg_sys::SPI_connect_ext(pg_sys::SPI_OPT_NONATOMIC as i32) };
        let transactions = Self(());
        // The caller's snapshot would otherwise keep its own rows from being archived.
        transactions.commit();
        transactions
    }

    fn commit(&self) {
        // SAFETY: the connection is not atomic. The new transaction has no snapshot yet, so its level may change.
        unsafe {
            pg_sys::SPI_commit();
            pg_sys::XactIsoLevel = pg_sys::XACT_READ_COMMITTED as i32;
        }
    }

    /// Runs `body` in a transaction of its own, with no snapshot held. An error undoes it and is returned.
    pub fn run<T>(&self, body: impl FnOnce() -> Result<T>) -> Result<T> {
        let result = super::memory::Scratch::new(c"ColdFront step").run(|| attempt(body));
        self.commit();
        result
    }
}

impl Drop for Transactions {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: `connect` connected.
            unsafe { pg_sys::SPI_finish() };
        }
    }
}
