//! This process, as the postmaster, a backend or a background worker.

use std::ffi::{CStr, c_int};

use pgrx::pg_sys::{self, Oid};

use super::compat::pqsignal;
use super::names::{c_text, owned_text};
use super::relation::{LockMode, OpenRelation};

/// Whether the postmaster is loading `shared_preload_libraries`.
pub fn is_preloading() -> bool {
    // SAFETY: a flag that only this thread sets.
    unsafe { pg_sys::process_shared_preload_libraries_in_progress }
}

/// Makes it an error to set anything under this prefix that has not been defined.
pub fn reserve_settings(prefix: &CStr) {
    // SAFETY: the string is valid, and is copied.
    unsafe { pg_sys::MarkGUCPrefixReserved(prefix.as_ptr()) };
}

/// Connects to a database, or with `None` to the shared catalogs alone, and starts taking signals as a backend does.
pub fn start_worker(database: Option<Oid>) {
    unsafe extern "C" {
        fn die(signal: c_int);
        fn SignalHandlerForConfigReload(signal: c_int);
    }
    // SAFETY: the documented start of a background worker.
    unsafe {
        pqsignal(libc::SIGTERM, die);
        pqsignal(libc::SIGHUP, SignalHandlerForConfigReload);
        pg_sys::BackgroundWorkerUnblockSignals();
        pg_sys::BackgroundWorkerInitializeConnectionByOid(database.unwrap_or(Oid::INVALID), Oid::INVALID, 0);
    }
}

/// Reads the configuration files again if the server was told to, and returns whether it was.
pub fn reload_settings_if_asked() -> bool {
    // SAFETY: called between transactions.
    unsafe {
        let is_asked = std::ptr::replace(&raw mut pg_sys::ConfigReloadPending, 0) != 0;
        if is_asked {
            pg_sys::ProcessConfigFile(pg_sys::GucContext::PGC_SIGHUP);
        }
        is_asked
    }
}

/// The databases that accept connections. Call outside a transaction.
pub fn connectable_databases() -> Vec<Oid> {
    const BEING_DROPPED: i32 = -2;
    let mut databases = Vec::new();
    // SAFETY: a catalog scan in a transaction of its own.
    unsafe {
        pg_sys::StartTransactionCommand();
        let catalog = OpenRelation::open(pg_sys::DatabaseRelationId, LockMode::AccessShare);
        let scan = pg_sys::table_beginscan_catalog(catalog.get().raw(), 0, std::ptr::null_mut());
        while let Some(row) = pg_sys::heap_getnext(scan, pg_sys::ScanDirection::ForwardScanDirection).as_mut() {
            let database = &*pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_database>(row);
            databases.extend((database.datallowconn && database.datconnlimit != BEING_DROPPED).then_some(database.oid));
        }
        pg_sys::heap_endscan(scan);
        drop(catalog);
        pg_sys::CommitTransactionCommand();
    }
    databases
}

pub fn is_standby() -> bool {
    // SAFETY: reads shared state.
    unsafe { pg_sys::RecoveryInProgress() }
}

pub fn own_pid() -> i32 {
    std::process::id() as i32
}

/// Sets the latch of another of the server's processes, if it still runs.
pub fn wake(pid: i32) {
    // SAFETY: process entries are never freed, so at worst another process wakes for nothing.
    unsafe { pg_sys::BackendPidGetProc(pid).as_mut().map(|process| pg_sys::SetLatch(&mut process.procLatch)) };
}

/// Shows in `pg_stat_activity`.
pub fn report_activity(activity: &str) {
    // SAFETY: the text is copied.
    unsafe { pg_sys::pgstat_report_activity(pg_sys::BackendState::STATE_RUNNING, c_text(activity).as_ptr()) };
}

pub fn host_name() -> String {
    let mut name = [0; 256];
    // SAFETY: the buffer's last byte stays NUL.
    unsafe {
        libc::gethostname(name.as_mut_ptr(), name.len() - 1);
        owned_text(name.as_ptr()).unwrap_or_default()
    }
}

/// The timeline that the server writes, or on a standby the one that it replays.
pub fn timeline() -> u32 {
    super::unbound! {
        fn GetWALInsertionTimeLine() -> u32;
        fn GetXLogReplayRecPtr(timeline: *mut u32) -> u64;
    }
    let mut replayed = 0;
    // SAFETY: both read shared state, the first only after recovery.
    unsafe { if is_standby() { (GetXLogReplayRecPtr(&mut replayed), replayed).1 } else { GetWALInsertionTimeLine() } }
}

/// Has `callback` run when the process ends, while it still has shared memory.
pub fn before_exit(callback: fn()) {
    unsafe extern "C-unwind" fn call(_code: c_int, callback: pg_sys::Datum) {
        // SAFETY: the argument is the function that was passed below.
        unsafe { std::mem::transmute::<usize, fn()>(callback.value())() }
    }
    // SAFETY: only registers it.
    unsafe { pg_sys::before_shmem_exit(Some(call), (callback as usize).into()) };
}

pub fn current_database() -> Oid {
    // SAFETY: fixed once the backend has connected.
    unsafe { pg_sys::MyDatabaseId }
}

/// Sleeps, but wakes for a cancel, a shutdown or a set latch.
pub fn sleep(duration: std::time::Duration) {
    let events = pg_sys::WL_LATCH_SET | pg_sys::WL_TIMEOUT | pg_sys::WL_EXIT_ON_PM_DEATH;
    // SAFETY: our own latch.
    unsafe {
        pg_sys::WaitLatch(pg_sys::MyLatch, events as i32, duration.as_millis() as i64, pg_sys::PG_WAIT_EXTENSION);
        pg_sys::ResetLatch(pg_sys::MyLatch);
    }
    super::error::check_for_interrupts();
}

/// Whether the backend was asked to cancel or to exit. Any thread may ask.
pub fn stop_requested() -> bool {
    // SAFETY: flags that signal handlers set; a stale value only delays the stop.
    unsafe {
        (&raw const pg_sys::QueryCancelPending).read_volatile() != 0
            || (&raw const pg_sys::ProcDiePending).read_volatile() != 0
    }
}

pub fn search_path() -> String {
    // SAFETY: the setting exists, and has a string for its value.
    unsafe { owned_text(pg_sys::GetConfigOption(c"search_path".as_ptr(), false, false)) }.unwrap_or_default()
}

pub fn database_is_utf8() -> bool {
    // SAFETY: fixed once the backend has connected.
    unsafe { pg_sys::GetDatabaseEncoding() == pg_sys::pg_enc::PG_UTF8 as i32 }
}

/// Has `close` run once the process has left shared memory. If that returns false, threads are still at work in DuckDB,
/// and the process ends without running the library's destructors under them.
pub fn at_process_exit(close: fn() -> bool) {
    unsafe extern "C-unwind" fn call(code: c_int, close: pg_sys::Datum) {
        // SAFETY: the argument is the function that was passed below, and all that is shared has been let go of.
        unsafe {
            if !std::mem::transmute::<usize, fn() -> bool>(close.value())() {
                libc::_exit(code);
            }
        }
    }
    // SAFETY: only registers it.
    unsafe { pg_sys::on_proc_exit(Some(call), (close as usize).into()) };
}

pub fn is_parallel_worker() -> bool {
    // SAFETY: fixed once the process has started.
    unsafe { pg_sys::ParallelWorkerNumber >= 0 }
}
