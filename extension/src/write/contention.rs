//! Decides whether a transaction may mark a file row, waiting for those in its way as heap does.

use std::sync::atomic::{AtomicU64, Ordering};

use coldfront_archiver::RowId;
use pgrx::pg_sys::{CommandId, TransactionId};

use crate::catalog::marks::{CHUNK_ROWS, Mark, MarkKind, Marks};
use crate::cold::tid_of;
use crate::pg::error::{Error, Result, SqlState};
use crate::pg::key_share::{self, Chain};
use crate::pg::lock::{self, Held, Lockable};
use crate::pg::relation::{LockMode, Relation};
use crate::pg::shared::shared;
use crate::pg::snapshot::{FullXid, Outcome};
use crate::pg::tid::Tid;
use crate::pg::versions::Version;

#[derive(Clone, Copy, PartialEq)]
pub enum Waiting {
    Block,
    Skip,
    Fail,
}

/// Why a row was not changed or locked.
pub enum Refusal {
    /// Our own transaction has already deleted or updated it.
    ChangedByUs(Version<Mark>),
    /// Another has, and committed.
    Changed(Version<Mark>),
    /// The snapshot of a foreign-key check does not see it.
    Unseen,
    WouldBlock,
}

/// The right to add a mark to a row. No one else can while this lives.
pub struct Claim {
    /// The marks of transactions that still run, ours included.
    pub holders: Vec<Version<Mark>>,
    /// The chunk's counter of writers, as we left it.
    pub writers_seen: u64,
    _chunk: Held,
    _place_in_queue: Option<Held>,
}

/// Advanced by whoever is about to read a chunk's marks in order to add one.
pub fn writers_of(leaf: pgrx::pg_sys::Oid, row: RowId) -> &'static AtomicU64 {
    let counters = &shared().mark_writers;
    &counters[(u64::from(leaf.to_u32()) * 31 + row / CHUNK_ROWS) as usize % counters.len()]
}

pub fn claim(
    leaf: Relation,
    marks: &Marks,
    row: RowId,
    wanted: MarkKind,
    waiting: Waiting,
) -> Result<Result<Claim, Refusal>> {
    let (tid, mut place_in_queue) = (tid_of(row), None);
    let us = FullXid::current().short();
    loop {
        let chunk = Lockable::tuple(leaf, Tid { offset: 0, ..tid }).lock(LockMode::Exclusive);
        let writers_seen = writers_of(leaf.oid(), row).fetch_add(1, Ordering::SeqCst) + 1;
        let mut found = marks.of_row(row, None);
        found.retain(|mark| mark.outcome != Outcome::Committed || mark.record.kind.is_tombstone());
        let is_conflict =
            |mark: &&Version<Mark>| mark.outcome == Outcome::Running && mark.record.kind.conflicts_with(wanted);
        let mut blocker = found.iter().find(is_conflict).map(|mark| mark.writer);
        let settled = found.iter().position(Version::is_settled_tombstone);
        match settled.or_else(|| found.iter().position(|mark| mark.record.kind.is_tombstone())) {
            Some(at) if found[at].outcome == Outcome::Ours => {
                return Ok(Err(Refusal::ChangedByUs(found.swap_remove(at))));
            }
            // An update that kept the key does not stand in a foreign key's way, but the lock must reach the new version.
            Some(at) if blocker.is_none() && wanted == MarkKind::KeyShare && has_live_successor(leaf, &found[at]) => {
                match key_share::lock_versions(leaf, found[at].record.successor, found[at].writer, &[us]) {
                    Chain::Locked => {}
                    Chain::HeldBy(holder) => blocker = Some(holder),
                    Chain::Gone => return Ok(Err(Refusal::Changed(found.swap_remove(at)))),
                }
            }
            Some(at) if settled.is_some() => return Ok(Err(Refusal::Changed(found.swap_remove(at)))),
            _ => {}
        }
        let Some(blocker) = blocker else {
            found.retain(|mark| mark.outcome != Outcome::Committed);
            return Ok(Ok(Claim { holders: found, writers_seen, _chunk: chunk, _place_in_queue: place_in_queue }));
        };
        drop(chunk);
        match waiting {
            Waiting::Block => {}
            Waiting::Skip => return Ok(Err(Refusal::WouldBlock)),
            Waiting::Fail => {
                let message = format!("could not obtain lock on row in relation \"{}\"", leaf.name());
                return Err(Error::new(SqlState::ERRCODE_LOCK_NOT_AVAILABLE, message));
            }
        }
        // Waiters queue, except one that already holds the row: those in the queue may be waiting for it.
        if place_in_queue.is_none() && !found.iter().any(|mark| mark.outcome == Outcome::Ours) {
            place_in_queue = Some(Lockable::tuple(leaf, tid).lock(queue_mode(wanted)));
        }
        lock::wait_for_transaction(blocker, leaf, tid);
    }
}

fn has_live_successor(leaf: Relation, tombstone: &Version<Mark>) -> bool {
    tombstone.record.kind == MarkKind::Updated && tombstone.record.successor_filenode == leaf.filenode()
}

fn queue_mode(wanted: MarkKind) -> LockMode {
    match wanted.lock() {
        MarkKind::KeyShare => LockMode::AccessShare,
        MarkKind::Share => LockMode::RowShare,
        MarkKind::NoKeyExclusive => LockMode::Exclusive,
        _ => LockMode::AccessExclusive,
    }
}

impl Claim {
    /// The strongest lock that we already hold on the row.
    pub fn our_lock(&self) -> Option<MarkKind> {
        self.holders.iter().filter(|mark| mark.outcome == Outcome::Ours).map(|mark| mark.record.kind).max()
    }

    pub fn other_holders(&self) -> Vec<TransactionId> {
        self.holders.iter().filter(|mark| mark.outcome == Outcome::Running).map(|mark| mark.writer).collect()
    }
}

impl Refusal {
    /// Whether our own change came before `command`, which then should never have found the row.
    pub fn is_stale(&self, command: CommandId) -> bool {
        matches!(self, Self::ChangedByUs(mark) if mark.command < command)
    }
}
