//! Single file rows, by row id.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use coldfront_archiver::RowId;

use super::decoder::RowDecoder;
use super::files::{ColdFile, LeafFiles};
use super::pages::{pages_of, read_page, read_rows};
use crate::catalog::marks::Marks;
use crate::pg::error::Result;
use crate::pg::memory::Scratch;
use crate::pg::predicate;
use crate::pg::relation::Relation;
use crate::pg::slot::{Slot, Values};
use crate::pg::snapshot::{Outcome, Snapshot};

/// The rows that were last decoded. An UPDATE or an ANALYZE usually wants the next one from among them too.
struct Recent {
    file: u128,
    decoder: RowDecoder,
    row_ids: arrow_buffer::ScalarBuffer<RowId>,
    memory: Scratch,
}

thread_local! {
    static RECENT: Cell<Option<(pgrx::pg_sys::Oid, Recent)>> = const { Cell::new(None) };
}

pub fn forget() {
    RECENT.take();
}

/// Passes a row's values to `read`, whether or not it has a tombstone. `None` if the file has no such row.
pub fn with_row<T>(leaf: Relation, list: &LeafFiles, row: RowId, read: impl FnOnce(Values) -> T) -> Result<Option<T>> {
    let Some(file) = list.file_of(row) else { return Ok(None) };
    let mut recent = match RECENT.take().filter(|(oid, recent)| *oid == leaf.oid() && recent.file == file.identity()) {
        Some((_, recent)) => recent,
        None => Recent {
            file: file.identity(),
            decoder: RowDecoder::new(list, file, leaf.columns(), None)?,
            row_ids: Vec::new().into(),
            memory: Scratch::new(c"ColdFront fetched row"),
        },
    };
    let Some(index) = locate(&mut recent, file, row)? else { return Ok(None) };
    recent.memory.reset();
    let result = read(recent.memory.run(|| recent.decoder.decode(index))?);
    RECENT.set(Some((leaf.oid(), recent)));
    Ok(Some(result))
}

/// Binds the decoder to the row's page, and gives the row's place in it.
fn locate(recent: &mut Recent, file: &ColdFile, row: RowId) -> Result<Option<usize>> {
    if let Ok(index) = recent.row_ids.binary_search(&row) {
        return Ok(Some(index));
    }
    let Some((page, index)) = page_with(file, row)? else { return Ok(None) };
    let (batch, start) = read_rows(file, &page, index..index + 1, &recent.decoder.fields, &Arc::default())?;
    recent.decoder.bind(&batch.columns);
    recent.row_ids = batch.row_ids;
    Ok(Some(index - start))
}

/// The row's page, and its place in it.
fn page_with(file: &ColdFile, row: RowId) -> Result<Option<(Range<u64>, usize)>> {
    let (reader, counters) = (file.reader()?, Arc::default());
    for page in pages_of(&reader, &[reader.positions_of(row..row + 1, &counters)?], &counters)? {
        if let Ok(index) = read_page(file, &page, &[], &counters)?.row_ids.binary_search(&row) {
            return Ok(Some((page, index)));
        }
    }
    Ok(None)
}

/// Whether a file has the row, with or without a tombstone. A compaction leaves gaps among the ids.
pub fn is_stored(list: &LeafFiles, row: RowId) -> Result<bool> {
    let Some(file) = list.file_of(row) else { return Ok(false) };
    Ok(file.data.has_dense_row_ids() || page_with(file, row)?.is_some())
}

/// Whether the snapshot sees a row that is in the files.
pub fn is_visible(leaf: Relation, list: &LeafFiles, row: RowId, snapshot: Snapshot) -> bool {
    if snapshot.is_any() {
        return true;
    }
    let marks = Marks::for_reading(list.storage.id).of_row(row, Some(snapshot));
    if !list.file_of(row).is_some_and(|file| file.is_visible(snapshot))
        || marks.iter().any(|mark| mark.deletes_for(snapshot))
    {
        return false;
    }
    let tombstone = marks.iter().find(|mark| mark.record.kind.is_tombstone());
    if snapshot.is_dirty() {
        snapshot
            .report_pending_deleter(tombstone.filter(|mark| mark.outcome == Outcome::Running).map(|mark| mark.writer));
    } else if predicate::is_serializable() {
        predicate::read_row(leaf, super::tid_of(row), snapshot);
        tombstone.inspect(|mark| predicate::read_past(leaf, mark.writer, snapshot));
    }
    true
}

/// Stores the row in the slot if the snapshot sees it.
pub fn fetch_into(slot: Slot, leaf: Relation, row: RowId, snapshot: Snapshot) -> Result<bool> {
    let mut list = LeafFiles::for_statement(leaf)?;
    if list.as_ref().is_none_or(|list| list.file_of(row).is_none()) {
        // The caller's snapshot may be newer than the statement's, and see a load that has just committed.
        list = LeafFiles::current(leaf)?;
    }
    let Some(list) = list.filter(|list| is_visible(leaf, list, row, snapshot)) else { return Ok(false) };
    Ok(with_row(leaf, &list, row, |values| slot.store_tuple(values, leaf.oid(), super::tid_of(row)))?.is_some())
}
