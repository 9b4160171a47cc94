//! The few counters that all processes of the server share.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, AtomicI64, AtomicU32, AtomicU64};

use pgrx::{pg_guard, pg_sys};

/// All zero when the server starts, and after a crash.
#[repr(C)]
pub struct Shared {
    /// Each advances when someone is about to read the marks of a chunk that hashes to it, in order to add one.
    pub mark_writers: [AtomicU64; 1024],
    /// Databases whose schedules have changed; 0 is a free place.
    pub rescheduled_databases: [AtomicU32; 64],
    /// For each worker that may run, when its database next needs it.
    pub next_visits: [AtomicI64; 3],
    /// Backends that have a query in DuckDB.
    pub engine_sessions: AtomicU32,
    pub launcher_pid: AtomicI32,
    pub passes: [crate::pass::progress::Slot; 64],
}

static mut SHARED: *const Shared = std::ptr::null();
static PREVIOUS_HOOKS: OnceLock<(pg_sys::shmem_request_hook_type, pg_sys::shmem_startup_hook_type)> = OnceLock::new();

pub fn install() {
    #[pg_guard]
    unsafe extern "C-unwind" fn request() {
        // SAFETY: called by the postmaster at the right time; an error here ends the server.
        unsafe {
            PREVIOUS_HOOKS.wait().0.inspect(|previous| previous());
            pg_sys::RequestAddinShmemSpace(size_of::<Shared>());
        }
    }

    #[pg_guard]
    unsafe extern "C-unwind" fn start() {
        let mut found = false;
        // SAFETY: as above. No other process runs yet, and zeroes are valid atomics.
        unsafe {
            PREVIOUS_HOOKS.wait().1.inspect(|previous| previous());
            let shared =
                pg_sys::ShmemInitStruct(c"ColdFront".as_ptr(), size_of::<Shared>(), &mut found).cast::<Shared>();
            if !found {
                shared.write_bytes(0, 1);
            }
            SHARED = shared;
        }
    }

    // SAFETY: hooks are set once, while the postmaster loads us.
    unsafe {
        PREVIOUS_HOOKS.get_or_init(|| (pg_sys::shmem_request_hook, pg_sys::shmem_startup_hook));
        pg_sys::shmem_request_hook = Some(request);
        pg_sys::shmem_startup_hook = Some(start);
    }
}

pub fn shared() -> &'static Shared {
    // SAFETY: set before any backend is forked, and mapped for as long as one lives.
    unsafe { SHARED.as_ref() }.expect("shared memory is set up")
}
