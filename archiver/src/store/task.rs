//! Requests in progress, for callers that block.
//!
//! A request to local disk runs on the thread that waits for it. One to an object store runs on this process's
//! runtime from the moment it is made, so making several before waiting runs them in parallel.

use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, bounded};
use futures::FutureExt;
use futures::executor::block_on;
use futures::future::BoxFuture;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;

use crate::error::{Error, Result};
use crate::threads::{check_interrupt, receive, without_signals};

const NETWORK_THREADS: usize = 2;

/// Caps this process's requests in flight, and with them its sockets.
static CONNECTIONS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(48));

/// Dropping a task cancels it.
pub(crate) struct Task<T>(State<T>);

enum State<T> {
    Deferred(BoxFuture<'static, Result<T>>),
    Running { outcome: Receiver<Result<T>>, url: String, cancel: CancelOnDrop },
}

struct CancelOnDrop(Option<AbortHandle>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let Some(task) = &self.0 {
            task.abort();
        }
    }
}

impl<T: Send + 'static> Task<T> {
    pub(super) fn defer(request: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        Self(State::Deferred(request.boxed()))
    }

    pub(crate) fn spawn(
        request: impl Future<Output = Result<T>> + Send + 'static,
        url: String,
        timeout: Duration,
    ) -> Result<Self> {
        let (sender, outcome) = bounded(1);
        let named = url.clone();
        let task =
            runtime()?.spawn(async move {
                let _permit = CONNECTIONS.acquire().await;
                let answer = tokio::time::timeout(timeout, request).await;
                drop(sender.send(
                    answer.unwrap_or_else(|_| Err(Error::store(&named, format!("no answer within {timeout:?}")))),
                ));
            });
        Ok(Self(State::Running { outcome, url, cancel: CancelOnDrop(Some(task.abort_handle())) }))
    }

    pub fn wait(self) -> Result<T> {
        match self.0 {
            State::Deferred(request) => check_interrupt().and_then(|()| block_on(request)),
            State::Running { outcome, url, cancel: _cancel } => {
                receive(&outcome)?.unwrap_or_else(|| Err(Error::store(&url, "the request could not be made")))
            }
        }
    }

    /// For tidying up: ignores interrupts and the outcome, and past the deadline leaves the request running.
    pub fn settle(self, deadline: Instant) {
        match self.0 {
            State::Deferred(request) => drop(block_on(request)),
            State::Running { outcome, mut cancel, .. } => {
                cancel.0 = None;
                drop(outcome.recv_deadline(deadline));
            }
        }
    }
}

/// Only the runtime's own threads poll futures, so the threads that it adds later inherit their signal mask.
fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    if let Some(runtime) = RUNTIME.get() {
        return Ok(runtime);
    }
    let runtime = without_signals(|| {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(NETWORK_THREADS).max_blocking_threads(NETWORK_THREADS);
        builder.thread_name("coldfront-store").enable_all().build()
    })?;
    Ok(RUNTIME.get_or_init(|| runtime))
}
