//! What each running pass is doing, in shared memory, and the request that it stop.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicI64, AtomicU32, AtomicU64, AtomicUsize};

use pgrx::pg_sys::Oid;

use crate::pg::process;
use crate::pg::shared::shared;
use crate::pg::value::Timestamp;

#[derive(Clone, Copy)]
pub enum Phase {
    Preparing,
    CreatingPartitions,
    DroppingPartitions,
    Archiving,
    Restoring,
    Compacting,
    Publishing,
    DeletingFiles,
}

const PHASE_NAMES: [&str; 8] = [
    "preparing",
    "creating partitions",
    "dropping partitions",
    "archiving",
    "restoring",
    "compacting",
    "publishing",
    "deleting files",
];

/// Free while `pid` is zero.
#[repr(C)]
pub struct Slot {
    pid: AtomicI32,
    database: AtomicU32,
    table: AtomicU32,
    leaf: AtomicU32,
    phase: AtomicUsize,
    started_at: AtomicI64,
    /// Done and in total.
    rows: [AtomicU64; 2],
    bytes: [AtomicU64; 2],
    is_disabled: AtomicBool,
}

/// Not thread-local, since an export's threads also ask whether to stop.
static OWN_SLOT: AtomicUsize = AtomicUsize::new(usize::MAX);

thread_local! {
    static DISABLED_TABLES: Cell<Vec<Oid>> = Cell::default();
}

fn own_slot() -> Option<&'static Slot> {
    shared().passes.get(OWN_SLOT.load(SeqCst))
}

/// Shows a pass until it is dropped. One that finds no free slot runs unseen.
pub struct Report(());

impl Report {
    pub fn begin(table: Oid) -> Self {
        static ON_EXIT: std::sync::Once = std::sync::Once::new();
        ON_EXIT.call_once(|| process::before_exit(release));
        let is_won = |slot: &Slot| slot.pid.compare_exchange(0, process::own_pid(), SeqCst, SeqCst).is_ok();
        OWN_SLOT.store(shared().passes.iter().position(is_won).unwrap_or(usize::MAX), SeqCst);
        enter(Phase::Preparing, None);
        if let Some(slot) = own_slot() {
            slot.is_disabled.store(false, SeqCst);
            slot.started_at.store(Timestamp::now().0, SeqCst);
            slot.table.store(table.to_u32(), SeqCst);
            slot.database.store(process::current_database().to_u32(), SeqCst);
        }
        Self(())
    }
}

impl Drop for Report {
    fn drop(&mut self) {
        release();
    }
}

fn release() {
    if let Some(slot) = shared().passes.get(OWN_SLOT.swap(usize::MAX, SeqCst)) {
        slot.database.store(0, SeqCst);
        slot.pid.store(0, SeqCst);
    }
}

pub fn enter(phase: Phase, leaf: Option<Oid>) {
    if let Some(slot) = own_slot() {
        slot.rows.iter().chain(&slot.bytes).for_each(|count| count.store(0, SeqCst));
        slot.leaf.store(leaf.map_or(0, Oid::to_u32), SeqCst);
        slot.phase.store(phase as usize, SeqCst);
    }
}

/// Adds to the work that this phase has to do.
pub fn expect(rows: u64, bytes: u64) {
    add(1, rows, bytes);
}

/// Adds to the work that it has done.
pub fn advance(rows: u64, bytes: u64) {
    add(0, rows, bytes);
}

fn add(index: usize, rows: u64, bytes: u64) {
    if let Some(slot) = own_slot() {
        slot.rows[index].fetch_add(rows, SeqCst);
        slot.bytes[index].fetch_add(bytes, SeqCst);
    }
}

/// Has the table's running pass stop once this transaction commits.
pub fn note_disabled(table: Oid) {
    let mut tables = DISABLED_TABLES.take();
    tables.push(table);
    DISABLED_TABLES.set(tables);
}

/// Call when a transaction ends.
pub fn announce_disabled(has_committed: bool) {
    for table in DISABLED_TABLES.take().into_iter().filter(|_| has_committed) {
        let passes = slots_of_database().filter(|slot| slot.table.load(SeqCst) == table.to_u32());
        passes.for_each(|slot| slot.is_disabled.store(true, SeqCst));
    }
}

/// Whether our pass's table was disabled while it ran. Any thread may ask.
pub fn is_disabled() -> bool {
    own_slot().is_some_and(|slot| slot.is_disabled.load(SeqCst))
}

fn slots_of_database() -> impl Iterator<Item = &'static Slot> {
    shared().passes.iter().filter(|slot| slot.database.load(SeqCst) == process::current_database().to_u32())
}

pub struct Progress {
    pub pid: i32,
    pub table: Oid,
    pub leaf: Option<Oid>,
    pub phase: &'static str,
    pub started_at: Timestamp,
    /// Done and in total.
    pub rows: [u64; 2],
    pub bytes: [u64; 2],
}

/// The passes that are running in this database.
pub fn running() -> Vec<Progress> {
    // A total may be an estimate, and is never shown as less than what is done.
    let counts = |[done, total]: &[AtomicU64; 2]| [done.load(SeqCst), total.load(SeqCst).max(done.load(SeqCst))];
    let read = |slot: &Slot| Progress {
        pid: slot.pid.load(SeqCst),
        table: slot.table.load(SeqCst).into(),
        leaf: Some(slot.leaf.load(SeqCst).into()).filter(|&leaf| leaf != Oid::INVALID),
        phase: PHASE_NAMES[slot.phase.load(SeqCst)],
        started_at: Timestamp(slot.started_at.load(SeqCst)),
        rows: counts(&slot.rows),
        bytes: counts(&slot.bytes),
    };
    slots_of_database().map(read).collect()
}
