//! Runs statements in DuckDB. This is the only module that knows its API.
//!
//! A statement runs on a thread of its own, so the caller's thread stays free to supply the rows that only it can read
//! and to notice a cancellation. Every thread started here or by DuckDB has all signals blocked.

mod gather;
mod import;
mod instance;
mod kernel;
mod physical;
mod registry;
mod repeats;
mod scan;
mod vector;

use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{ArrowError, DataType, SchemaRef};
use crossbeam_channel::{Receiver, Select, Sender, TryRecvError, bounded};
use duckdb_neo::connection::InterruptHandle;
use duckdb_neo::error::DuckDBError;

pub(crate) use self::gather::FUNCTION as GATHER_FUNCTION;
use self::instance::Instance;
pub(crate) use self::kernel::{Function, Kernel, kernel};
pub(crate) use self::physical::Physical;
pub(crate) use self::registry::{Registered, lock};
pub(crate) use self::scan::FUNCTION as SCAN_FUNCTION;
use self::scan::Scan;
pub(crate) use self::vector::{Argument, List, Text, place_of};
use crate::Statement;

/// How many batches the caller may feed ahead, so that it can work while DuckDB is busy with another source.
pub const FED_BATCHES: usize = 128;
/// How long an abandoned statement is waited for. Only a read from a store that does not answer takes longer.
const STOP_TIMEOUT: Duration = Duration::from_millis(500);
const DRIVER_STACK_BYTES: usize = 16 << 20;

/// The threads that run statements hold a share of this.
static RUNNING: LazyLock<Arc<()>> = LazyLock::new(Arc::default);

/// Whether a statement is still running, if only because it was abandoned in the middle of a slow read.
pub fn is_busy() -> bool {
    Arc::strong_count(&RUNNING) > 1
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits {
    pub memory_bytes: u64,
    /// Includes the thread that runs the statement.
    pub threads: usize,
    /// Made when first needed, in a directory that must exist.
    pub spill_directory: PathBuf,
    pub spill_bytes: Option<u64>,
}

pub type ReadError = Box<dyn std::error::Error + Send + Sync>;

/// Batches that one thread reads from first to last.
pub type Unit = Box<dyn Iterator<Item = Result<RecordBatch, ReadError>> + Send>;

pub struct Source {
    pub schema: SchemaRef,
    pub estimated_rows: usize,
    /// Without units, the caller feeds the source through [`Run::feed`].
    pub units: Option<Vec<Unit>>,
}

/// Why a statement failed. Only `Read` can hold anything about a row.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a value needs PostgreSQL's own function")]
    Declined,
    #[error("the engine ran out of memory or of temporary space")]
    OutOfSpace,
    /// Worth translating again, with this among the varied keys.
    #[error("a text that is grouped by has too many different values to be numbered")]
    VariedKey(usize),
    #[error(transparent)]
    Read(ReadError),
    #[error("{0}")]
    Engine(String),
}

impl From<duckdb_neo::Error> for Error {
    fn from(error: duckdb_neo::Error) -> Self {
        use DuckDBError::*;
        match error.code {
            ResourceOutOfMemory => Self::OutOfSpace,
            _ if error.message.contains(gather::TOO_MANY) => Self::OutOfSpace,
            InputOutOfRange | TypeConversion | TypeDecimal | TypeDivideByZero => Self::Declined,
            _ if [kernel::DECLINED, "by zero"].iter().any(|text| error.message.contains(text)) => Self::Declined,
            _ => Self::Engine(error.message),
        }
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::Engine(error.to_string())
    }
}

/// Part of a statement's result.
pub struct Rows {
    pub count: usize,
    pub columns: Vec<ArrayRef>,
}

pub enum Event {
    Rows(Rows),
    /// This source has room for another batch.
    Hungry(usize),
    /// The time is up, and nothing has happened.
    Waiting,
    Finished,
    Failed(Error),
}

/// A DuckDB instance, which starts no thread until a statement runs.
///
/// It must not be dropped by a thread-local destructor, since closing it uses DuckDB's own thread-local state.
#[derive(Clone)]
pub struct Engine(Arc<Instance>);

enum Progress {
    Starting,
    Running(InterruptHandle),
    Abandoned,
}

/// A running statement. Dropping it stops the statement.
pub struct Run {
    results: Receiver<Event>,
    /// For each source that is still being fed. Hanging up before a batch marked as the last fails the source.
    feeds: Vec<Option<Sender<(RecordBatch, bool)>>>,
    progress: Arc<Mutex<Progress>>,
    /// Hangs up once the statement's thread has let go of everything.
    stopped: Receiver<()>,
}

fn fed_unit(batches: Receiver<(RecordBatch, bool)>) -> Unit {
    let mut has_ended = false;
    Box::new(std::iter::from_fn(move || {
        let received = (!has_ended).then(|| batches.recv())?;
        has_ended = matches!(received, Ok((_, true)));
        Some(received.map(|(batch, _)| batch).map_err(ReadError::from))
    }))
}

/// Starts a thread that inherits a mask of all signals, so that the process's handlers never run on it.
fn spawn_without_signals(work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    // SAFETY: Both sets are initialised before they are read, and the calling thread's mask is put back.
    unsafe {
        let (mut all, mut previous) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut previous);
        let spawned =
            std::thread::Builder::new().name("coldfront-query".into()).stack_size(DRIVER_STACK_BYTES).spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, &previous, std::ptr::null_mut());
        spawned.map(drop)
    }
}

impl Engine {
    pub fn new(limits: Limits) -> Self {
        Self(Arc::new(Instance::new(limits)))
    }

    pub fn limits(&self) -> &Limits {
        &self.0.limits
    }

    /// Starts a statement, whose columns come back as `types`.
    pub fn start(&self, statement: Statement, sources: Vec<Source>, types: Vec<DataType>) -> Result<Run, Error> {
        let open = |source: Source| {
            let (feed, batches) = bounded(FED_BATCHES);
            let feed = source.units.is_none().then_some(feed);
            let units = source.units.unwrap_or_else(|| vec![fed_unit(batches)]);
            (feed, Scan::open(&source.schema, source.estimated_rows, units))
        };
        let (feeds, scans): (Vec<_>, Vec<_>) = sources.into_iter().map(open).unzip();
        let ((events, results), (stopping, stopped)) = (bounded(2), bounded(0));
        let progress = Arc::new(Mutex::new(Progress::Starting));
        let (instance, shared, running) = (self.0.clone(), progress.clone(), RUNNING.clone());
        let work = move || {
            let started = |handle| {
                let mut progress = lock(&shared);
                matches!(std::mem::replace(&mut *progress, Progress::Running(handle)), Progress::Starting)
            };
            let deliver = |rows| events.send(Event::Rows(rows)).is_ok();
            let last = match instance.run(&statement, &scans, &types, started, deliver) {
                Ok(()) => Event::Finished,
                Err(error) => {
                    let unread = scans.iter().find_map(|scan| scan.take_error()).map(Error::Read);
                    let varied = statement.states.numberings.iter().position(|numbering| numbering.gave_up());
                    Event::Failed(unread.or(varied.map(Error::VariedKey)).unwrap_or(error))
                }
            };
            drop((scans, statement, instance, running));
            // Nobody is listening if the statement was abandoned.
            events.send(last).ok();
            drop::<Sender<()>>(stopping);
        };
        spawn_without_signals(work).map_err(|error| Error::Engine(error.to_string()))?;
        Ok(Run { results, feeds, progress, stopped })
    }
}

impl Run {
    /// The next thing for the caller to do. Results come first, so nothing is read ahead of a reader that may stop.
    pub fn wait(&mut self, timeout: Duration) -> Event {
        let open_feeds = || self.feeds.iter().enumerate().filter_map(|(source, feed)| Some((source, feed.as_ref()?)));
        let mut select = Select::new();
        select.recv(&self.results);
        for (_, feed) in open_feeds() {
            select.send(feed);
        }
        select.ready_timeout(timeout).ok();
        match self.results.try_recv() {
            Ok(event) => event,
            Err(TryRecvError::Disconnected) => Event::Failed(Error::Engine("the statement's thread panicked".into())),
            Err(TryRecvError::Empty) => {
                let emptiest = open_feeds().filter(|(_, feed)| !feed.is_full()).min_by_key(|(_, feed)| feed.len());
                emptiest.map_or(Event::Waiting, |(source, _)| Event::Hungry(source))
            }
        }
    }

    /// Answers [`Event::Hungry`] with the source's next batch.
    pub fn feed(&mut self, source: usize, batch: RecordBatch, is_last: bool) {
        let accepted = self.feeds[source].as_ref().is_some_and(|feed| feed.send((batch, is_last)).is_ok());
        if is_last || !accepted {
            self.feeds[source] = None;
        }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if let Progress::Running(handle) = std::mem::replace(&mut *lock(&self.progress), Progress::Abandoned) {
            // This fails only if the statement is over already.
            handle.interrupt().ok();
        }
        self.feeds.clear();
        self.results = crossbeam_channel::never();
        self.stopped.recv_timeout(STOP_TIMEOUT).ok();
    }
}
