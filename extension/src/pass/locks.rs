//! How a pass takes locks without making clients wait.
//!
//! It asks for a lock for no longer than `coldfront.lock_budget` at a time, and while it holds
//! one for long, it gives up its work as soon as anyone else wants that lock.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use pgrx::pg_sys::Oid;

use crate::pg::error::{Error, Result, SqlState, check_for_interrupts};
use crate::pg::lock::{self, Lockable};
use crate::pg::lock_watch::LockWatch;
use crate::pg::names::{self, c_text};
use crate::pg::process;
use crate::pg::relation::{LockMode, OpenRelation, Relation};
use crate::pg::transaction::{self, LocalSettings};
use crate::settings;

/// How long a pass keeps asking before it puts the work off, unless that would waste more.
pub const PATIENCE: Duration = Duration::from_secs(10);

/// How often a pause looks for someone to give way to.
const NAP: Duration = Duration::from_millis(10);

thread_local! {
    /// The tables that are being read under ACCESS SHARE.
    static READING: RefCell<Vec<Oid>> = RefCell::default();
    static YIELDS_DATABASE: Cell<bool> = const { Cell::new(false) };
    /// The table whose lock is to blame if the work is interrupted.
    static GAVE_WAY_ON: Cell<Option<Oid>> = const { Cell::new(None) };
    static MAINTAINED: Cell<Option<Oid>> = const { Cell::new(None) };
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
            Err(error) if is_lock_failure(&error) && Instant::now() < deadline => rest(pause)?,
            Err(error) if is_lock_failure(&error) => {
                return Err(postponed(table, "a lock that another transaction holds"));
            }
            result => return result,
        }
        pause = (pause * 2).min(Duration::from_secs(1));
    }
}

fn rest(duration: Duration) -> Result<()> {
    let end = Instant::now() + duration;
    while Instant::now() < end {
        process::sleep(NAP);
        check()?;
    }
    Ok(())
}

/// Runs `work` on a leaf that is locked against DDL, VACUUM and other passes but not against writers, and cancels it
/// when one of those wants the leaf. `None` if the leaf is gone.
pub fn maintain<T>(leaf: Oid, work: impl FnOnce(Relation) -> Result<T>) -> Result<Option<T>> {
    let locked = patiently(leaf, PATIENCE, || {
        let relation = OpenRelation::try_open(leaf, LockMode::ShareUpdateExclusive);
        Ok(relation.map(|relation| lock_parts(relation.get(), LockMode::ShareUpdateExclusive)))
    })?;
    let Some(parts) = locked else { return Ok(None) };
    MAINTAINED.set(Some(leaf));
    let _watch = LockWatch::begin(parts);
    work(OpenRelation::open(leaf, LockMode::None).get()).map(Some)
}

/// Locks a leaf and all that a swap replaces, but not its parent. A swap is brief, and gives way to no one.
pub fn lock_for_swap(leaf: Relation) {
    lock_parts(leaf, LockMode::AccessExclusive);
    LockWatch::end();
}

fn lock_parts(leaf: Relation, mode: LockMode) -> Vec<Oid> {
    let parts = [leaf.oid()].into_iter().chain(leaf.toast()).chain(leaf.indexes());
    parts.inspect(|&oid| lock::lock_relation(oid, mode)).collect()
}

/// Runs `work`, which holds ACCESS SHARE on these tables, and interrupts it when someone wants one to themselves.
pub fn reading<T>(tables: Vec<Oid>, work: impl FnOnce() -> Result<T>) -> Result<T> {
    struct Reset;

    impl Drop for Reset {
        fn drop(&mut self) {
            READING.take();
        }
    }

    READING.set(tables);
    (Reset, work()).1
}

/// For the outcome of a whole step: turns its having given way into a postponement.
pub fn conclude<T>(outcome: Result<T>) -> Result<T> {
    let maintained = MAINTAINED.take();
    let table = GAVE_WAY_ON.take().or(maintained.filter(|_| LockWatch::has_cancelled()));
    LockWatch::forget_cancel();
    outcome.map_err(|error| match table {
        Some(table) if super::is_cancellation(&error) => postponed(table, "a statement that needed its lock"),
        _ => error,
    })
}

/// Whether someone is waiting for this step to end, so that it must not linger to tidy up. Any thread may ask.
pub fn is_giving_way() -> bool {
    LockWatch::has_cancelled() || GAVE_WAY_ON.get().is_some()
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
    let wanted_of = |read: &RefCell<Vec<Oid>>| {
        let read = read.borrow();
        let busy = MAINTAINED.get().or(read.first().copied())?;
        if is_database_wanted() { Some(busy) } else { lock::awaited_relation(&read, LockMode::AccessExclusive) }
    };
    let wanted = || READING.try_with(wanted_of).ok().flatten();
    process::stop_requested()
        || super::progress::is_disabled()
        || !std::thread::panicking() && wanted().inspect(|&oid| GAVE_WAY_ON.set(Some(oid))).is_some()
}

/// For long loops of our own.
pub fn check() -> Result<()> {
    check_for_interrupts();
    if should_stop() { Err(coldfront_archiver::Error::Interrupted.into()) } else { Ok(()) }
}
