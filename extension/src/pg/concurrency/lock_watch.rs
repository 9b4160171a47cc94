//! Cancels this backend's work as soon as another session waits for a lock that it holds.
//!
//! PostgreSQL does that for autovacuum alone. A timer does it here, so that it also stops PostgreSQL's own long
//! routines, such as VACUUM and the building of an index, which ask nothing but whether they were cancelled.

use std::cell::OnceCell;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr};

use pgrx::pg_sys::{self, Oid, TimestampTz};

use super::lock::awaited_relation;
use super::process::stop_requested;
use super::relation::LockMode;

const PERIOD_MS: i32 = 10;

static WATCHED: AtomicPtr<Vec<Oid>> = AtomicPtr::new(null_mut());
static HAS_CANCELLED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static TIMER: OnceCell<u32> = const { OnceCell::new() };
}

super::unbound! {
    fn RegisterTimeout(id: u32, handler: extern "C" fn()) -> u32;
    fn enable_timeout_every(id: u32, first: TimestampTz, period_ms: i32);
    fn disable_timeout(id: u32, keep_indicator: bool);
}

/// Watches until it is dropped, which must be before the transaction ends, or until [`LockWatch::end`].
pub struct LockWatch(());

impl LockWatch {
    /// Each relation is locked in SHARE UPDATE EXCLUSIVE mode already.
    pub fn begin(relations: Vec<Oid>) -> Self {
        Self::end();
        HAS_CANCELLED.store(false, SeqCst);
        WATCHED.store(Box::into_raw(Box::new(relations)), SeqCst);
        // SAFETY: the timer is registered.
        unsafe { enable_timeout_every(timer(), pg_sys::GetCurrentTimestamp(), PERIOD_MS) };
        Self(())
    }

    /// Also withdraws a cancel that the watch asked for and that nothing has acted on.
    pub fn end() {
        let relations = WATCHED.swap(null_mut(), SeqCst);
        if relations.is_null() {
            return;
        }
        // SAFETY: `begin` made the box, and the handler, which runs on this thread, can no longer reach it.
        unsafe {
            drop(Box::from_raw(relations));
            disable_timeout(timer(), false);
            if Self::has_cancelled() {
                (&raw mut pg_sys::QueryCancelPending).write_volatile(0);
            }
        }
    }

    /// Any thread may ask. It stays true until [`forget_cancel`](Self::forget_cancel) or the next watch.
    pub fn has_cancelled() -> bool {
        HAS_CANCELLED.load(SeqCst)
    }

    pub fn forget_cancel() {
        HAS_CANCELLED.store(false, SeqCst);
    }
}

impl Drop for LockWatch {
    fn drop(&mut self) {
        Self::end();
    }
}

fn timer() -> u32 {
    // SAFETY: any id above PostgreSQL's own asks for a free one, and the handler is fit for a signal.
    TIMER.with(|timer| *timer.get_or_init(|| unsafe { RegisterTimeout(i32::MAX as u32, look_for_waiters) }))
}

/// Runs in a signal handler.
extern "C" fn look_for_waiters() {
    // SAFETY: the list lives until `end` has taken it, and the flags are those that PostgreSQL's own handlers set.
    unsafe {
        let Some(relations) = WATCHED.load(SeqCst).as_ref().filter(|_| !LockWatch::has_cancelled()) else { return };
        if awaited_relation(relations, LockMode::ShareUpdateExclusive).is_some() && !stop_requested() {
            HAS_CANCELLED.store(true, SeqCst);
            (&raw mut pg_sys::QueryCancelPending).write_volatile(1);
            (&raw mut pg_sys::InterruptPending).write_volatile(1);
        }
    }
}
