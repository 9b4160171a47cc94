//! How a pass takes locks without making clients wait.
//!
//! It asks for a lock for no longer than `coldfront.lock_budget` at a time, and while it holds
//! one for long, it gives up its work as soon as anyone else wants that lock.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use pgrx::pg_sys::Oid;

use crate::pg::error::{Error, Result, SqlState, check_for_interrupts};
use crate::pg::lock::{self, Lockable};
use crate::pg::names::{self, c_text};
use crate::pg::relation::{LockMode, OpenRelation, Relation};
use crate::pg::transaction::{self, LocalSettings};
use crate::settings;

/// How long a pass keeps asking before it puts the work off, unless that would waste more.
pub const PATIENCE: Duration = Duration::from_secs(10);

thread_local! {
    static YIELDING: RefCell<Vec<(Oid, LockMode)>> = RefCell::default();
    static YIELDS_DATABASE: Cell<bool> = const { Cell::new(false) };
    static GAVE_WAY_ON: Cell<Option<Oid>> = const { Cell::new(None) };
}

/// An error that only puts work off until a later pass.
pub fn postponed(leaf: Oid, reason: impl std::fmt::Display) -> Error {
    Error::new(SqlState::ERRCODE_OBJECT_IN_USE, format!("\"{}\" is waiting for {reason}", names::relation(leaf)))
        .hint("Try again later.")
}

pub fn is_postponement(error: &Error) -> bool {
    error.state() == SqlState::ERRCODE_OBJECT_IN_USE || is_lock_failure(error)
}

fn is_lock_failure(error: &Error) -> bool {
    matches!(error.state(), SqlState::ERRCODE_LOCK_NOT_AVAILABLE | SqlState::ERRCODE_T_R_DEADLOCK_DETECTED)
}

/// Limits every wait for a lock until it is dropped.
pub fn budget() -> LocalSettings {
    LocalSettings::new(&[(c"lock_timeout", &c_text(&settings::lock_budget().as_millis().to_string()))])
}

/// Runs `step` until it gets its locks within the budget, pausing for longer each time.
pub fn patiently<T>(table: Oid, patience: Duration, mut step: impl FnMut() -> Result<T>) -> Result<T> {
    let (deadline, mut pause) = (Instant::now() + patience, Duration::from_millis(20));
    loop {
        match transaction::attempt(|| (budget(), step()).1) {
            Err(error) if is_lock_failure(&error) && Instant::now() < deadline => lock::sleep(pause),
            Err(error) if is_lock_failure(&error) => {
                return Err(postponed(table, "a lock that another transaction holds"));
            }
            result => return result,
        }
        check()?;
        pause = (pause * 2).min(Duration::from_secs(1));
    }
}

/// Opens a leaf, locked against DDL, VACUUM and other passes but not against writers. `None` if it is gone.
pub fn open_for_maintenance(leaf: Oid) -> Result<Option<OpenRelation>> {
    let exists = patiently(leaf, PATIENCE, || {
        let relation = OpenRelation::try_open(leaf, LockMode::ShareUpdateExclusive);
        let toast = relation.as_ref().and_then(|relation| relation.get().toast());
        toast.inspect(|&toast| lock::lock_relation(toast, LockMode::ShareUpdateExclusive));
        Ok(relation.is_some())
    })?;
    Ok(exists.then(|| OpenRelation::open(leaf, LockMode::None)))
}

/// Locks a leaf and all that a swap replaces, but not its parent.
pub fn lock_for_swap(leaf: Relation) {
    for oid in [leaf.oid()].into_iter().chain(leaf.toast()).chain(leaf.indexes()) {
        lock::lock_relation(oid, LockMode::AccessExclusive);
    }
}

/// Runs `work`, which holds these locks, and turns its giving way to someone who wants one into a postponement.
pub fn yielding<T>(locks: Vec<(Oid, LockMode)>, work: impl FnOnce() -> Result<T>) -> Result<T> {
    struct Reset;

    impl Drop for Reset {
        fn drop(&mut self) {
            YIELDING.take();
        }
    }

    YIELDING.set(locks);
    GAVE_WAY_ON.set(None);
    let result = (Reset, work()).1;
    match (result, GAVE_WAY_ON.take()) {
        (Err(_), Some(leaf)) => {
            check_for_interrupts();
            Err(postponed(leaf, "a statement that needed its lock"))
        }
        (result, _) => result,
    }
}

/// From now on, DROP DATABASE and CREATE DATABASE ... TEMPLATE also make this process give way.
pub fn yield_database() {
    YIELDS_DATABASE.set(true);
}

pub fn is_database_wanted() -> bool {
    YIELDS_DATABASE.get() && Lockable::database().try_lock(LockMode::RowExclusive).is_none()
}

/// The archiver asks this during every wait, on any thread; only the backend's own holds locks.
pub fn should_stop() -> bool {
    let is_wanted = |&&(oid, mode): &&(Oid, LockMode)| {
        let relation = Lockable::relation(oid);
        // PostgreSQL cannot say who waits for the weakest locks, but it will not grant another past a waiter.
        let has_waiters = if mode == LockMode::AccessShare {
            relation.try_lock(LockMode::RowShare).is_none()
        } else {
            relation.has_waiters(mode)
        };
        has_waiters || is_database_wanted()
    };
    let wanted =
        || YIELDING.try_with(|locks| locks.borrow().iter().find(is_wanted).map(|(oid, _)| *oid)).ok().flatten();
    lock::stop_requested()
        || super::progress::is_disabled()
        || !std::thread::panicking() && wanted().inspect(|&oid| GAVE_WAY_ON.set(Some(oid))).is_some()
}

/// For long loops of our own.
pub fn check() -> Result<()> {
    check_for_interrupts();
    if should_stop() { Err(coldfront_archiver::Error::Interrupted.into()) } else { Ok(()) }
}
