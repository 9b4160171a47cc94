//! Rewrites files: to merge small ones, to drop deleted rows, and to bring them up to the table's schema.
//!
//! Rows keep their ids and their order, so tombstones that are written meanwhile apply to the new
//! files unchanged, and no one is blocked. Only rows that no snapshot sees are dropped, together
//! with their tombstones.

use std::ops::Range;
use std::sync::Arc;

use coldfront_archiver::{FieldId, WrittenFile};
use pgrx::pg_sys::Oid;
use roaring::RoaringTreemap;

use super::cutover::Start;
use super::tree::Tree;
use super::{locks, progress, publish};
use crate::catalog::layout::{CurrentLayout, Layout};
use crate::catalog::marks::Marks;
use crate::catalog::policy::Policy;
use crate::catalog::storage::{FileSource, Storage};
use crate::cold::{ColdFile, FileCursor, LeafFiles};
use crate::pg::error::{Error, Result};
use crate::pg::relation::Relation;
use crate::pg::snapshot::{ActiveSnapshot, FullXid, Snapshot};
use crate::pg::value::Timestamp;
use crate::pg::{heap, names, spi};
use crate::write::batches::BatchBuilder;
use crate::write::export::{Destination, FILE_BYTES};

/// Files this small are always merged with their neighbours.
const TINY_BYTES: u64 = 1 << 20;

/// What a pass wants of a table's files.
pub struct Goal<'a> {
    pub policy: &'a Policy,
    pub layout: &'a Layout,
    /// Rows that were deleted before this must go.
    pub purge_before: Timestamp,
}

impl Goal<'_> {
    /// Whether other engines, given the file and today's schema, see the values that we do.
    pub fn is_readable(&self, leaf: Oid, list: &LeafFiles, file: &ColdFile) -> bool {
        let has_default = |number: i16| {
            let sql = "SELECT atthasmissing FROM pg_attribute WHERE attrelid = $1 AND attnum = $2";
            list.remembers_value_of(number) || spi::value(sql, &[&leaf, &number]) == Some(true)
        };
        let is_absent = |id| file.layout.columns.iter().all(|held| held.field.id != id);
        let mut columns = self.layout.columns.iter().zip(self.layout.numbers_in(leaf));
        file.entry.directory == self.policy.directory
            && columns.all(|(column, number)| match file.column(number) {
                Some(held) => held.field.id == column.field.id && held.stored.reads_same_as(&column.stored),
                None => is_absent(column.field.id) && !has_default(number),
            })
    }

    /// The runs of neighbouring files to rewrite. With no horizon, as if every committed delete were seen by all.
    pub fn plan(&self, leaf: Oid, list: &LeafFiles, horizon: Option<FullXid>) -> Vec<Range<usize>> {
        let is_settled = |file: &ColdFile| horizon.is_none_or(|horizon| file.entry.loaded_by < horizon);
        // Each run, its bytes, and whether it is worth rewriting.
        let mut runs: Vec<(Range<usize>, u64, bool)> = Vec::new();
        for (position, file) in list.files.iter().enumerate() {
            let is_due = self.has_rows_to_purge(list, file, horizon) || !self.is_readable(leaf, list, file);
            let mut run = (position..position + 1, file.data.bytes, is_due);
            // Merging only files of like size rewrites each row a logarithmic number of times.
            while let Some((files, bytes, _)) = runs.pop_if(|(files, bytes, _)| {
                let is_close = file.data.last_row_id - list.files[files.start].data.first_row_id < u32::MAX.into();
                let is_alike = *bytes <= TINY_BYTES.max(2 * run.1) && *bytes + run.1 <= FILE_BYTES / 2;
                is_close && is_alike && is_settled(file) && is_settled(&list.files[files.start])
            }) {
                run = (files.start..run.0.end, bytes + run.1, true);
            }
            runs.push(run);
        }
        runs.into_iter().filter(|(_, _, is_due)| *is_due).map(|(files, ..)| files).collect()
    }

    fn has_rows_to_purge(&self, list: &LeafFiles, file: &ColdFile, horizon: Option<FullXid>) -> bool {
        let (mut dead, rows) = (file.entry.void_count, file.row_ids());
        let mut is_overdue = dead > 0 && file.entry.created_at <= self.purge_before;
        Marks::for_reading(list.storage.id).of_chunks(rows.clone(), None, |mark| {
            if !mark.is_deleted
                && horizon.map_or(mark.is_settled_tombstone(), |horizon| mark.deletes_for_all(horizon.short()))
            {
                let count = mark.record.row_ids().filter(|row| rows.contains(row)).count() as u64;
                dead += count;
                is_overdue |= count > 0 && mark.record.marked_at <= self.purge_before;
            }
        });
        is_overdue || dead * 10 >= file.data.rows
    }
}

/// The leaves that have files to rewrite, and how many. It locks none.
pub fn candidates(policy: &Policy, purge_before: Timestamp) -> Result<Vec<(Oid, usize)>> {
    let (current, snapshot) = (CurrentLayout::of(policy)?, ActiveSnapshot::latest());
    let (goal, mut leaves) = (Goal { policy, layout: &current.layout, purge_before }, Vec::new());
    for leaf in Tree::as_of(policy.table, snapshot.get()).leaves.iter().filter(|leaf| leaf.is_cold) {
        let runs =
            publish::files_of(leaf, snapshot.get())?.map(|list| goal.plan(leaf.oid, &list, None)).unwrap_or_default();
        leaves.extend((!runs.is_empty()).then(|| (leaf.oid, runs.iter().map(Range::len).sum())));
    }
    Ok(leaves)
}

/// The leaf is held by [`locks::maintain`], and the transaction has no snapshot.
pub fn compact(leaf: Relation, policy: &Policy, purge_before: Timestamp, start: &Start) -> Result<()> {
    let Some(list) = LeafFiles::current(leaf)? else { return Ok(()) };
    start.await_older_snapshots(leaf);
    let (destination, horizon) = (Destination::of(policy)?, FullXid::of_recent(heap::horizon(leaf)));
    let runs = Goal { policy, layout: destination.layout(), purge_before }.plan(leaf.oid(), &list, Some(horizon));
    runs.iter()
        .flat_map(|run| &list.files[run.clone()])
        .for_each(|file| progress::expect(file.data.rows, file.data.bytes));
    let mut rewritten = Vec::new();
    for run in runs {
        let files = &list.files[run];
        rewritten.push((files, rewrite(leaf, &destination, &list, files, horizon)?));
    }
    let (false, Some(mut storage)) = (rewritten.is_empty(), Storage::find(leaf)) else { return Ok(()) };
    let (_snapshot, source) = (ActiveSnapshot::latest(), destination.source(leaf.oid()));
    for (old, new) in rewritten {
        let rows = old[0].data.first_row_id..old[old.len() - 1].data.last_row_id + 1;
        for file in storage.files().into_iter().filter(|file| rows.contains(&file.first_row_id)) {
            storage.file_rows -= file.rows - file.void_count;
            file.retire();
        }
        // A load that some snapshot does not see is never merged, and stays hidden from it.
        let load = Some(&old[0].entry).filter(|file| file.loaded_by >= horizon);
        let (loaded_by, load_command) = load.map(|file| (file.loaded_by, file.load_command as u32)).unwrap_or_default();
        let source = FileSource { loaded_by, load_command, ..source.clone() };
        new.into_iter().for_each(|file| storage.add_file(file, &source, RoaringTreemap::new()));
        Marks::for_writing(storage.id).remove(rows, |mark| mark.deletes_for_all(horizon.short()));
    }
    storage.advance_horizon(horizon);
    storage.save_new_generation();
    Ok(())
}

fn rewrite(
    leaf: Relation,
    destination: &Destination,
    list: &LeafFiles,
    files: &[ColdFile],
    horizon: FullXid,
) -> Result<Vec<WrittenFile>> {
    let dead = files.iter().fold(RoaringTreemap::new(), |dead, file| dead | list.dead_rows(file, horizon.short()));
    // A count would not do: tombstones outlast the rows that an earlier compaction dropped.
    let remaining = files.iter().filter(|file| !dead.contains_range(file.row_ids()));
    let remaining = LeafFiles::new(list.storage.clone(), remaining.map(|file| file.entry.clone()))?;
    let (layout, numbers) = (destination.layout(), destination.layout().numbers_in(leaf.oid()));
    if remaining.files.iter().all(|file| file.layout.columns == layout.columns && file.entry.column_numbers == numbers)
    {
        copy_batches(leaf, destination, &remaining.files, &dead)
    } else {
        convert_rows(leaf, destination, remaining, &dead)
    }
}

/// For files that have today's columns, whose values need not pass through PostgreSQL.
fn copy_batches(
    leaf: Relation,
    destination: &Destination,
    files: &[ColdFile],
    dead: &RoaringTreemap,
) -> Result<Vec<WrittenFile>> {
    let fields: Vec<FieldId> = destination.layout().file_fields().map(|(_, field)| field.id).collect();
    let (counters, mut row_groups) = (Arc::default(), Vec::new());
    for file in files {
        let reader = file.reader()?;
        row_groups.extend(reader.row_groups(&counters)?.into_iter().map(|rows| (Arc::clone(&reader), rows)));
    }
    let batches = row_groups.into_iter().flat_map(|(reader, rows)| {
        let (file, count) = (reader.data_file(), rows.end - rows.start);
        progress::advance(count, file.bytes * count / file.rows);
        batches_or_error(reader.read(&fields, &[rows], None, &counters))
    });
    Ok(coldfront_archiver::rewrite(
        &destination.store,
        destination.options(Some(leaf), 0)?,
        batches.map(|batch| batch?.without(dead)),
    )?)
}

fn convert_rows(
    leaf: Relation,
    destination: &Destination,
    remaining: LeafFiles,
    dead: &RoaringTreemap,
) -> Result<Vec<WrittenFile>> {
    let mut rows = FileCursor::new(leaf, remaining.into(), Snapshot::any(), leaf.columns(), None);
    let mut builder = BatchBuilder::new(destination.layout(), leaf.oid())?;
    let mut next_batches = || {
        locks::check()?;
        let mut row_ids = Vec::new();
        while let Some((row, values)) = rows.next(true)? {
            if dead.contains(row) {
                continue;
            } else if !builder.can_store(values) {
                return Err(unstorable_default(leaf.oid()));
            }
            row_ids.push(row);
            if builder.push(values)? {
                break;
            }
        }
        progress::advance(row_ids.len() as u64, 0);
        Ok((!row_ids.is_empty()).then(|| builder.take().with_row_ids(row_ids)))
    };
    // The archiver knows only its own errors, so ours waits here while one of those ends the rewrite.
    let mut failure = None;
    let batches = std::iter::from_fn(|| {
        let stop = |error| {
            failure = Some(error);
            coldfront_archiver::Error::Interrupted
        };
        next_batches().map_err(stop).transpose()
    });
    let batches = batches.flat_map(batches_or_error);
    let written = coldfront_archiver::rewrite(&destination.store, destination.options(Some(leaf), 0)?, batches);
    failure.map_or(Ok(written), Err)?.map_err(Error::from)
}

fn batches_or_error<T, E>(
    outcome: Result<impl Iterator<Item = Result<T, E>>, E>,
) -> impl Iterator<Item = Result<T, E>> {
    let (batches, error) = outcome.map_or_else(|error| (None, Some(Err(error))), |batches| (Some(batches), None));
    batches.into_iter().flatten().chain(error)
}

fn unstorable_default(leaf: Oid) -> Error {
    Error::wrong_state(format!("the files of \"{}\" cannot be brought up to date", names::relation(leaf)))
        .detail("A column was added with a default that Iceberg has no form for.")
        .hint("Update that column in the archived rows, or drop it.")
}
