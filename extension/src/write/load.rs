//! Streams a large INSERT or COPY into files, so that it needs no local disk.
//!
//! A command's first rows go to the delta. Once it has shown itself large, the rest go to files,
//! which are listed when it ends, under its transaction and command id. If it fails, nothing
//! lists them. One transaction at a time streams into a leaf; others use the delta.

use std::cell::RefCell;

use pgrx::pg_sys::{CommandId, Oid, SubTransactionId};
use roaring::RoaringTreemap;

use super::export::{Destination, RowExport, rows_per_page};
use crate::catalog::directory::Directory;
use crate::catalog::policy::Policy;
use crate::catalog::storage::{FileSource, Storage};
use crate::cold::{ROW_ID_LIMIT, tid_of};
use crate::pg::error::{Error, Result};
use crate::pg::index::Index;
use crate::pg::relation::{LockMode, OpenRelation, Relation};
use crate::pg::slot::Slot;
use crate::pg::snapshot::FullXid;
use crate::pg::{heap, lock, predicate, replication, transaction};
use crate::stores::ownership;

/// What a command writes to a leaf's delta before it tries to stream.
const DELTA_BYTES: u64 = 16 << 20;
/// The same for a rewrite, which may reach thousands of leaves before its transaction frees any space.
const REWRITE_DELTA_BYTES: u64 = 64 << 10;
/// Each stream has its own buffers and threads.
const MAX_STREAMS: usize = 4;

struct Load {
    leaf: Oid,
    subtransaction: SubTransactionId,
    command: CommandId,
    /// Since the command began, or last tried to stream.
    bytes: u64,
    stream: Option<Stream>,
}

struct Stream {
    destination: Destination,
    export: RowExport,
}

thread_local! {
    /// The most recently used is last.
    static LOADS: RefCell<Vec<Load>> = RefCell::default();
}

/// Takes one out, so that no borrow is held while it calls PostgreSQL, and an error drops it.
fn take(is_wanted: impl Fn(&Load) -> bool) -> Option<Load> {
    LOADS.with_borrow_mut(|loads| loads.iter().rposition(is_wanted).map(|position| loads.remove(position)))
}

/// Takes a new row into a file, or returns false if it belongs in the delta.
pub fn offer(leaf: Relation, row: Slot, command: CommandId) -> Result<bool> {
    let subtransaction = transaction::current_subtransaction();
    let is_ours = |load: &Load| (load.leaf, load.subtransaction, load.command) == (leaf.oid(), subtransaction, command);
    let mut load = take(is_ours).unwrap_or_else(|| {
        take(|load| load.leaf == leaf.oid() && load.stream.is_none());
        Load { leaf: leaf.oid(), subtransaction, command, bytes: 0, stream: None }
    });
    load.bytes += row.stored_bytes() as u64;
    let allowance = if leaf.logical_oid() == leaf.oid() { DELTA_BYTES } else { REWRITE_DELTA_BYTES };
    if load.stream.is_none() && load.bytes > allowance {
        (load.stream, load.bytes) = (start(leaf, subtransaction)?, 0);
    }
    let is_taken = load.stream.as_mut().map_or(Ok(false), |stream| stream.export.offer(row.values()))?;
    if is_taken {
        // Row ids are given out after sorting.
        row.set_identity(leaf.oid(), tid_of(ROW_ID_LIMIT));
    }
    LOADS.with_borrow_mut(|loads| loads.push(load));
    Ok(is_taken)
}

fn start(leaf: Relation, subtransaction: SubTransactionId) -> Result<Option<Stream>> {
    let is_unique = |oid| Index(OpenRelation::open(oid, LockMode::AccessShare).get()).is_unique();
    // All three would need to find the new row again by its TID.
    if leaf.has_after_insert_row_trigger()
        || leaf.indexes().into_iter().any(is_unique)
        || replication::has_consumers(leaf)
    {
        return Ok(None);
    }
    let Some(policy) = Policy::governing(leaf.logical_oid()) else { return Ok(None) };
    let (streams, is_streaming) = LOADS.with_borrow(|loads| {
        let streams = loads.iter().filter(|load| load.stream.is_some());
        (streams.clone().count(), { streams }.any(|load| load.leaf == leaf.oid()))
    });
    if is_streaming || !lock::try_lock_relation(leaf.oid(), LockMode::ShareUpdateExclusive) {
        return Ok(None);
    }
    if streams >= MAX_STREAMS {
        let can_finish = |load: &Load| load.stream.is_some() && load.subtransaction == subtransaction;
        let oldest =
            LOADS.with_borrow_mut(|loads| loads.iter().position(can_finish).map(|position| loads.remove(position)));
        let Some(oldest) = oldest.filter(|_| !transaction::is_parallel()) else { return Ok(None) };
        oldest.finish()?;
    }
    let Some(_not_moving) = Directory::writers(policy.directory).try_lock(LockMode::RowExclusive) else {
        return Ok(None);
    };
    let directory = Directory::get(policy.directory);
    if !directory.has_location() {
        return Ok(None);
    }
    let destination = Destination::of(&policy)?;
    if !ownership::establish(&directory, &destination.store)?.is_this_server() {
        return Ok(None);
    }
    let first_row_id = Storage::find(leaf).map_or(0, |storage| storage.next_row_id);
    let export = RowExport::start(&destination, leaf.oid(), destination.options(Some(leaf), first_row_id)?)?;
    Ok(Some(Stream { destination, export }))
}

impl Load {
    fn finish(self) -> Result<()> {
        let Some(Stream { destination, export }) = self.stream else { return Ok(()) };
        let (relation, rows) = (OpenRelation::open(self.leaf, LockMode::None), export.rows);
        let files = export.finish()?.files;
        let source =
            FileSource { loaded_by: FullXid::current(), load_command: self.command, ..destination.source(self.leaf) };
        let mut storage = Storage::find_or_create(relation.get());
        files.into_iter().for_each(|file| storage.add_file(file, &source, RoaringTreemap::new()));
        storage.rows_per_page = rows_per_page(rows, self.bytes);
        storage.save_new_generation();
        predicate::write(relation.get(), None);
        heap::count_insertions(relation.get(), rows as i64);
        Ok(())
    }
}

/// Lists the files of the current subtransaction's loads that `is_done` picks by leaf and command.
pub fn finish(is_done: impl Fn(Oid, CommandId) -> bool) -> Result<()> {
    if LOADS.with_borrow(Vec::is_empty) {
        return Ok(());
    }
    let subtransaction = transaction::current_subtransaction();
    std::iter::from_fn(|| take(|load| load.subtransaction == subtransaction && is_done(load.leaf, load.command)))
        .try_for_each(Load::finish)
}

/// A function that a load calls sees the rows loaded so far, so they must be listed before it reads.
pub fn finish_before_reading(leaf: Relation) -> Result<()> {
    let is_earlier =
        |load: &Load| load.leaf == leaf.oid() && load.stream.is_some() && load.command < transaction::current_command();
    match take(is_earlier) {
        Some(load) if load.subtransaction != transaction::current_subtransaction() => {
            // Listed now, the files would be lost with a rollback that does not undo the load.
            LOADS.with_borrow_mut(|loads| loads.push(load));
            Err(Error::unsupported(format!(
                "cannot read \"{}\" in a subtransaction while a bulk load fills it",
                leaf.name()
            ))
            .hint("Read it outside the exception block, or load it in smaller statements."))
        }
        load => load.map_or(Ok(()), Load::finish),
    }
}

/// Abandons the loads of a subtransaction that aborts, and of those within it.
pub fn abandon_from(subtransaction: SubTransactionId) {
    LOADS.with_borrow_mut(|loads| loads.retain(|load| load.subtransaction < subtransaction));
}
