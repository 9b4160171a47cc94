//! Snapshots and transaction ids.

use pgrx::pg_sys::{self, CommandId, SnapshotType, TransactionId};

use super::value::stored_as;

/// A snapshot that someone else keeps alive.
#[derive(Clone, Copy)]
pub struct Snapshot(pg_sys::Snapshot);

impl Snapshot {
    /// # Safety
    /// `raw` must stay valid while this value or a copy is used.
    pub unsafe fn from_raw(raw: pg_sys::Snapshot) -> Self {
        Self(raw)
    }

    /// For an SQL function: that of the statement which calls it.
    pub fn of_statement() -> Self {
        // SAFETY: a function is called with a snapshot active, which outlasts the call.
        unsafe { Self::from_raw(pg_sys::GetActiveSnapshot()) }
    }

    /// Sees every version of every row.
    pub fn any() -> Self {
        Self(&raw mut pg_sys::SnapshotAnyData)
    }

    /// Sees what is committed at the moment of looking, and all of this transaction's changes.
    pub fn current_state() -> Self {
        Self(&raw mut pg_sys::SnapshotSelfData)
    }

    pub fn raw(self) -> pg_sys::Snapshot {
        self.0
    }

    fn data(&self) -> &pg_sys::SnapshotData {
        // SAFETY: every constructor has a valid snapshot.
        unsafe { &*self.0 }
    }

    pub fn is_mvcc(self) -> bool {
        self.data().snapshot_type == SnapshotType::SNAPSHOT_MVCC
    }

    pub fn is_from_recovery(self) -> bool {
        self.is_mvcc() && self.data().takenDuringRecovery
    }

    pub fn is_any(self) -> bool {
        self.data().snapshot_type == SnapshotType::SNAPSHOT_ANY
    }

    pub fn is_dirty(self) -> bool {
        self.data().snapshot_type == SnapshotType::SNAPSHOT_DIRTY
    }

    /// Through a dirty snapshot, tells the caller whose deletion of the row it must wait for.
    pub fn report_pending_deleter(self, deleter: Option<TransactionId>) {
        assert!(self.is_dirty());
        // SAFETY: a dirty snapshot exists to be written to by the visibility check.
        unsafe {
            (*self.0).xmin = TransactionId::INVALID;
            (*self.0).xmax = deleter.unwrap_or(TransactionId::INVALID);
            (*self.0).speculativeToken = 0;
        }
    }

    /// Every transaction before this one had ended when an MVCC snapshot was taken.
    pub fn oldest_running(self) -> FullXid {
        FullXid::of_recent(self.data().xmin)
    }

    /// No transaction from this one on had ended.
    pub fn first_unseen(self) -> FullXid {
        FullXid::of_recent(self.data().xmax)
    }

    pub fn command(self) -> CommandId {
        self.data().curcid
    }

    /// Whether the work of a transaction, which is ours or has committed, is visible.
    pub fn sees(self, xid: FullXid, command: CommandId) -> bool {
        if !self.is_mvcc() || xid < self.oldest_running() {
            true
        } else if is_current(xid.short()) {
            command < self.command()
        } else {
            // SAFETY: an MVCC snapshot, and an id that is not before its xmin.
            !unsafe { pg_sys::XidInMVCCSnapshot(xid.short(), self.0) }
        }
    }
}

/// The active snapshot until it is dropped.
pub struct ActiveSnapshot(());

impl ActiveSnapshot {
    pub fn latest() -> Self {
        // SAFETY: only needs a transaction. In parallel mode no snapshot may be taken, but the statement's is active.
        Self::push(Snapshot(unsafe {
            if pg_sys::IsInParallelMode() { pg_sys::GetActiveSnapshot() } else { pg_sys::GetLatestSnapshot() }
        }))
    }

    pub fn push(snapshot: Snapshot) -> Self {
        // SAFETY: pushing copies or pins the snapshot.
        unsafe { pg_sys::PushActiveSnapshot(snapshot.0) };
        Self(())
    }

    /// Valid while `self` lives; ask before pushing another.
    pub fn get(&self) -> Snapshot {
        // SAFETY: we pushed one.
        Snapshot(unsafe { pg_sys::GetActiveSnapshot() })
    }
}

impl Drop for ActiveSnapshot {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: we pushed one. After an error the abort pops it.
            unsafe { pg_sys::PopActiveSnapshot() };
        }
    }
}

/// A transaction id that does not wrap around.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FullXid(u64);

stored_as!(FullXid, u64, |xid| xid.0, FullXid);

impl FullXid {
    /// The id that the next transaction will get.
    pub fn next() -> Self {
        // SAFETY: reads shared state under its lock.
        Self(unsafe { pg_sys::ReadNextFullTransactionId() }.value)
    }

    /// The current subtransaction's id, which is assigned if it has none.
    pub fn current() -> Self {
        // SAFETY: only needs a transaction.
        Self(unsafe { pg_sys::GetCurrentFullTransactionId() }.value)
    }

    /// Widens an id that has not been frozen.
    pub fn of_recent(xid: TransactionId) -> Self {
        let next = Self::next().0;
        Self(next.saturating_add_signed(xid.into_inner().wrapping_sub(next as u32).cast_signed().into()))
    }

    pub fn following(self) -> Self {
        Self(self.0 + 1)
    }

    pub fn short(self) -> TransactionId {
        TransactionId::from_inner(self.0 as u32)
    }
}

/// Whether `earlier` came first, for ids that have not been frozen.
#[inline]
pub fn precedes(earlier: TransactionId, later: TransactionId) -> bool {
    earlier.into_inner().wrapping_sub(later.into_inner()).cast_signed() < 0
}

pub fn is_current(xid: TransactionId) -> bool {
    // SAFETY: only reads this backend's state.
    unsafe { pg_sys::TransactionIdIsCurrentTransactionId(xid) }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Ours,
    Running,
    Committed,
    Aborted,
}

/// Where a transaction stands. The order of the tests matters: it is marked committed before it stops running.
pub fn outcome(xid: TransactionId) -> Outcome {
    // SAFETY: callers pass ids from unfrozen tuples, whose status is still recorded.
    unsafe {
        if is_current(xid) {
            Outcome::Ours
        } else if pg_sys::TransactionIdIsInProgress(xid) {
            Outcome::Running
        } else if pg_sys::TransactionIdDidCommit(xid) {
            Outcome::Committed
        } else {
            Outcome::Aborted
        }
    }
}

/// Identifies what the running statement can see: between two equal moments, no transaction has
/// ended as far as its snapshot knows, and ours has written nothing new.
#[derive(Clone, Copy, PartialEq)]
pub struct Moment(TransactionId, TransactionId, u32, i32, CommandId);

impl Moment {
    #[inline]
    pub fn now() -> Option<Self> {
        // SAFETY: the active snapshot is read only if there is one.
        unsafe {
            let active = pg_sys::ActiveSnapshotSet().then(|| &*pg_sys::GetActiveSnapshot())?;
            Some(Self(active.xmin, active.xmax, active.xcnt, active.subxcnt, pg_sys::GetCurrentCommandId(false)))
        }
    }
}

/// Stops our reads of the catalog from holding back what others may clean up, until we next read it.
pub fn release_catalog_snapshot() {
    // SAFETY: it is taken again when it is needed.
    unsafe { pg_sys::InvalidateCatalogSnapshot() };
}
