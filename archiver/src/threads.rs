//! Threads that are good guests in a server process: they take no signals, and waiting for them can be interrupted.

use std::cell::{Cell, OnceCell};
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, PoisonError, RwLock};
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, SendTimeoutError, Sender, bounded};

use crate::error::{Error, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// How long abandoned work may take to tidy up before its caller moves on without it.
const GRACE_PERIOD: Duration = Duration::from_millis(300);

static INTERRUPT_CHECK: RwLock<Option<fn() -> bool>> = RwLock::new(None);
static HASTE_CHECK: OnceLock<fn() -> bool> = OnceLock::new();

thread_local! {
    /// On a stage's thread, whether its owner has given it up.
    static ABANDONED: OnceCell<Arc<AtomicBool>> = const { OnceCell::new() };
}

/// Installs the function that every wait polls, from any thread. While it returns true, calls fail with
/// [`Error::Interrupted`].
pub fn set_interrupt_check(check: fn() -> bool) {
    *INTERRUPT_CHECK.write().unwrap_or_else(PoisonError::into_inner) = Some(check);
}

/// Installs, once, the function that says when no one may wait for abandoned work, which then tidies up unattended.
pub fn set_haste_check(check: fn() -> bool) {
    HASTE_CHECK.get_or_init(|| check);
}

pub(crate) fn grace_period() -> Duration {
    if HASTE_CHECK.get().is_some_and(|check| check()) { Duration::ZERO } else { GRACE_PERIOD }
}

pub(crate) fn check_interrupt() -> Result<()> {
    let check = *INTERRUPT_CHECK.read().unwrap_or_else(PoisonError::into_inner);
    let abandoned = ABANDONED.with(|flag| flag.get().is_some_and(|flag| flag.load(Ordering::Relaxed)));
    if abandoned || check.is_some_and(|check| check()) { Err(Error::Interrupted) } else { Ok(()) }
}

/// Runs `work` with all signals blocked, so that the threads which it starts, and theirs, never handle one.
pub fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(libc::sigset_t);
    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: the set is the one that `pthread_sigmask` filled in below.
            unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, std::ptr::null_mut()) };
        }
    }

    let (mut all, mut previous) = (MaybeUninit::zeroed(), MaybeUninit::zeroed());
    // SAFETY: both pointers are to sets on this stack, and a zeroed `sigset_t` is a valid one.
    let _restore = Restore(unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), previous.as_mut_ptr());
        previous.assume_init()
    });
    work()
}

pub fn spawn_without_signals<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    Ok(without_signals(|| std::thread::Builder::new().name(name.to_owned()).spawn(work))?)
}

/// Maps the items, beginning them in order, on this thread and up to `threads - 1` others. Stops at the first error.
pub(crate) fn in_parallel<In: Sync, Out: Send>(
    threads: usize,
    items: &[In],
    work: impl Fn(&In) -> Result<Out> + Sync,
) -> Result<Vec<Out>> {
    let (next, abandoned) = (AtomicUsize::new(0), ABANDONED.with(|cell| cell.get().cloned()));
    let take_turns = || {
        let indexes = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let done = indexes.map_while(|index| Some(work(items.get(index)?).map(|result| (index, result))));
        done.collect::<Result<Vec<_>>>().inspect_err(|_| next.store(items.len(), Ordering::Relaxed))
    };
    let help = || {
        ABANDONED.with(|cell| abandoned.clone().map(|flag| cell.set(flag)));
        take_turns()
    };
    let mut done = std::thread::scope(|scope| {
        // If one cannot be started, the others do its share.
        let spawn = |_| std::thread::Builder::new().name("coldfront-help".into()).spawn_scoped(scope, help);
        let helpers: Vec<_> = without_signals(|| (1..threads.min(items.len())).flat_map(spawn).collect());
        let mut done = take_turns()?;
        for helper in helpers {
            done.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok::<_, Error>(done)
    })?;
    done.sort_by_key(|(index, _)| *index);
    Ok(done.into_iter().map(|(_, result)| result).collect())
}

/// Waits for a message, or for the sender to go away.
pub(crate) fn receive<T>(receiver: &Receiver<T>) -> Result<Option<T>> {
    loop {
        check_interrupt()?;
        match receiver.recv_timeout(POLL_INTERVAL) {
            Ok(message) => return Ok(Some(message)),
            Err(RecvTimeoutError::Disconnected) => return Ok(None),
            Err(RecvTimeoutError::Timeout) => {}
        }
    }
}

/// One step of a pipeline: a thread that consumes messages and ends with a result. Dropping it interrupts the thread.
pub(crate) struct Stage<In, Out> {
    /// `None` marks the end of the input, so that a sender that merely went away is never taken for it.
    input: Option<Sender<Option<In>>>,
    output: Receiver<Result<Out>>,
    abandoned: Arc<AtomicBool>,
}

pub(crate) struct Inbox<In> {
    receiver: Receiver<Option<In>>,
    accepted: Cell<Option<Option<In>>>,
}

impl<In> Inbox<In> {
    /// The next message, or `None` once the stage has been told to finish.
    pub fn next(&self) -> Result<Option<In>> {
        self.accepted.take().map_or_else(|| receive(&self.receiver)?.ok_or(Error::Interrupted), Ok)
    }

    /// Takes the next message off its sender's hands, if it is there, so that the sender can carry on.
    pub fn accept_early(&self) {
        self.accepted.set(self.accepted.take().or_else(|| self.receiver.try_recv().ok()));
    }
}

impl<In: Send + 'static, Out: Send + 'static> Stage<In, Out> {
    pub fn spawn(
        name: &str,
        queue_length: usize,
        work: impl FnOnce(Inbox<In>) -> Result<Out> + Send + 'static,
    ) -> Result<Self> {
        let (input, inbox) = bounded(queue_length);
        let (outbox, output) = bounded(1);
        let abandoned = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&abandoned);
        spawn_without_signals(name, move || {
            ABANDONED.with(|cell| drop(cell.set(flag)));
            drop(outbox.send(work(Inbox { receiver: inbox, accepted: Cell::new(None) })));
        })?;
        Ok(Self { input: Some(input), output, abandoned })
    }

    /// Waits for room in the queue. If the thread has failed, returns its error.
    pub fn send(&mut self, message: In) -> Result<()> {
        self.deliver(Some(message))
    }

    pub fn finish(mut self) -> Result<Out> {
        self.deliver(None)?;
        self.result()
    }

    /// Closes the input on any failure: the message is lost, so the stage must not be able to finish.
    fn deliver(&mut self, mut message: Option<In>) -> Result<()> {
        let input = self.input.take().ok_or_else(|| Error::Internal("a failed export was used again".into()))?;
        loop {
            check_interrupt()?;
            match input.send_timeout(message, POLL_INTERVAL) {
                Ok(()) => break,
                Err(SendTimeoutError::Timeout(returned)) => message = returned,
                Err(SendTimeoutError::Disconnected(_)) => {
                    return self.result().and(Err(Error::Internal("a thread ended before its input".into())));
                }
            }
        }
        self.input = Some(input);
        Ok(())
    }

    fn result(&self) -> Result<Out> {
        receive(&self.output)?.unwrap_or_else(|| Err(Error::Internal("a thread panicked".into())))
    }
}

impl<In, Out> Drop for Stage<In, Out> {
    fn drop(&mut self) {
        self.abandoned.store(true, Ordering::Relaxed);
        self.input = None;
        drop(self.output.recv_timeout(grace_period()));
    }
}
