//! The backend's DuckDB instance, and its place among the few that may be at work on the server.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::rc::{Rc, Weak};
use std::sync::atomic::Ordering::Relaxed;

use coldfront_rewriter::engine::{self, Engine, Limits};

use crate::pg::error::Result;
use crate::pg::shared::shared;
use crate::pg::{process, temporary};
use crate::settings;

thread_local! {
    /// Only `close` drops it: a thread-local's destructor would run after those that DuckDB needs.
    static ENGINE: RefCell<ManuallyDrop<Option<Engine>>> = const { RefCell::new(ManuallyDrop::new(None)) };
static ENGINES_MADE: Cell<u64> = const { Cell::new(0) };
    static ADMISSION: RefCell<Weak<Admission>> = const { RefCell::new(Weak::new()) };
}

/// Counts against `max_engine_sessions`. All the statements of a backend share one, as they share its memory.
pub struct Admission(());

impl Admission {
    /// `None` while the server is full.
    pub fn request() -> Option<Rc<Self>> {
        ADMISSION.with_borrow_mut(|current| {
            current.upgrade().or_else(|| {
                let has_room =
                    |sessions: u32| (sessions < settings::max_engine_sessions() as u32).then_some(sessions + 1);
                shared().engine_sessions.fetch_update(Relaxed, Relaxed, has_room).ok()?;
                let admission = Rc::new(Self(()));
                *current = Rc::downgrade(&admission);
                Some(admission)
            })
        })
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        shared().engine_sessions.fetch_sub(1, Relaxed);
    }
}

/// The engine for the current settings.
///
/// A change of settings makes a new one, because an open cursor may be keeping the threads of the old one busy.
pub fn engine() -> Result<Engine> {
    let (directory, spill_bytes) = (temporary::directory()?, temporary::limit());
    let limits = |number: u64| Limits {
        memory_bytes: settings::memory_limit() as u64,
        threads: settings::max_threads(),
        // With this prefix, the server removes what a crash leaves behind.
        spill_directory: directory.join(format!("pgsql_tmp{}.coldfront{number}", std::process::id())),
        spill_bytes,
    };
    ENGINE.with_borrow_mut(|engine| {
        if let Some(engine) = engine.as_ref().filter(|engine| *engine.limits() == limits(ENGINES_MADE.get())) {
            return Ok(engine.clone());
        }
        if ENGINES_MADE.get() == 0 {
            process::at_process_exit(close);
        }
        ENGINES_MADE.set(ENGINES_MADE.get() + 1);
        Ok(engine.insert(Engine::new(limits(ENGINES_MADE.get()))).clone())
    })
}

/// Stops the engine's threads and removes its spill directory. Returns whether no thread of it is left.
fn close() -> bool {
    ENGINE.with(|engine| engine.try_borrow_mut().map(|mut engine| drop(engine.take())).is_ok()) && !engine::is_busy()
}
