//! Walks the file rows that a snapshot sees and a condition may match, in either direction.

mod pieces;

use std::collections::hash_map::{Entry, HashMap};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow_buffer::ScalarBuffer;
use coldfront_archiver::{Batch, Batches, Filter, PAGE_ROWS, ReadCounters, RowId};
use roaring::RoaringTreemap;

use super::condition::Condition;
use super::decoder::RowDecoder;
use super::files::{ColdFile, LeafFiles};
use super::keyed::Lookups;
use super::pages::{read_page, read_rows};
use super::ranking::{Rounds, Search};
use crate::catalog::marks::Marks;
use crate::pg::error::{Result, check_for_interrupts};
use crate::pg::memory::Scratch;
use crate::pg::predicate;
use crate::pg::relation::{Columns, Relation};
use crate::pg::slot::Values;
use crate::pg::snapshot::Snapshot;

/// So many rows of a key table are passed on without asking whether the other conditions would find fewer.
const FEW_ROWS: usize = 64;
/// How many row ids a parallel worker claims at a time.
const CLAIM_ROWS: u64 = 32 * PAGE_ROWS;
/// How many row groups are fetched from an object store while an earlier one is read.
pub(super) const READ_AHEAD: usize = 6;

pub struct FileCursor<'a> {
    leaf: Relation<'a>,
    columns: Columns<'a>,
    wanted: Option<Vec<i16>>,
    list: Rc<LeafFiles>,
    snapshot: Snapshot,
    condition: Condition,
    counters: Arc<ReadCounters>,
    /// The next row id that no participant of a parallel scan has claimed. They claim ids rather
    /// than files, because a compaction may have given them different lists.
    claims: Option<&'a AtomicU64>,
    /// Each index is -1 before the first element, and the length after the last.
    file: isize,
    segment: Segment,
    piece: isize,
    stream: Option<Batches>,
    /// Later pieces of the segment, by index, whose bytes have been asked for.
    ahead: HashMap<usize, Batches>,
    search: Option<Rc<Search>>,
    rounds: Option<Rounds>,
    batch: isize,
    rows: Vec<u32>,
    row: isize,
    row_ids: ScalarBuffer<RowId>,
    /// With the index of the file that it was made for.
    decoder: Option<(usize, RowDecoder)>,
    /// By file.
    lookups: Vec<Lookups>,
    /// The file whose key table the decoder is bound to.
    bound_table: Option<usize>,
    memory: Scratch,
}

/// What is to be read of one file.
struct Segment {
    row_ids: Range<RowId>,
    filter: Filter,
    pieces: Vec<Piece>,
}

enum Piece {
    Page(Range<u64>),
    RowGroup(Vec<Range<u64>>),
    /// Those rows of a row group or of a page that a search does not rule out.
    Searched(Vec<Range<u64>>),
    /// Rows of the file's key table.
    Keyed(Vec<u32>),
}

impl Segment {
    const EMPTY: Self = Self { row_ids: 0..0, filter: Filter::All(Vec::new()), pieces: Vec::new() };
}

/// Whether the catalog's statistics leave any chance of a match, which counts the file as read or skipped.
pub(super) fn is_worth_opening(file: &ColdFile, filter: &Filter, counters: &ReadCounters) -> bool {
    let may_match = file.data.statistics.may_match(filter);
    if may_match { &counters.files_read } else { &counters.files_skipped }.fetch_add(1, Ordering::Relaxed);
    may_match
}

impl<'a> FileCursor<'a> {
    /// Rows have the shape `columns`, which during a rewrite is the leaf's old one, and only the `wanted` ones, or all.
    pub fn new(
        leaf: Relation<'a>,
        list: Rc<LeafFiles>,
        snapshot: Snapshot,
        columns: Columns<'a>,
        wanted: Option<Vec<i16>>,
    ) -> Self {
        Self {
            leaf,
            columns,
            wanted,
            lookups: list.files.iter().map(|_| Lookups::Direct(0)).collect(),
            bound_table: None,
            list,
            snapshot,
            condition: Condition::TRUE,
            counters: Arc::default(),
            claims: None,
            file: -1,
            segment: Segment::EMPTY,
            piece: -1,
            stream: None,
            ahead: HashMap::new(),
            search: None,
            rounds: None,
            batch: -1,
            rows: Vec::new(),
            row: -1,
            row_ids: Vec::new().into(),
            decoder: None,
            memory: Scratch::new(c"ColdFront row"),
        }
    }

    pub fn count_in(&mut self, counters: &Arc<ReadCounters>) {
        self.counters = Arc::clone(counters);
    }

    pub fn share(&mut self, claims: Option<&'a AtomicU64>) {
        self.claims = claims;
    }

    /// Leaves out the rows that the search rules out. The others come in no order, and only forwards.
    pub fn search(&mut self, search: Option<Rc<Search>>) {
        self.search = search;
        if self.runs_backwards() {
            self.file = self.list.files.len() as isize;
        }
    }

    fn runs_backwards(&self) -> bool {
        self.search.as_ref().is_some_and(|search| search.runs_backwards())
    }

    /// Goes back to before the first row.
    pub fn restart(&mut self, condition: Condition) {
        (self.condition, self.file, self.segment, self.piece) = (condition, -1, Segment::EMPTY, -1);
        (self.stream, self.batch, self.row) = (None, -1, -1);
        self.rows.clear();
    }

    /// The next row's id and values, which last until the following call.
    #[inline]
    pub fn next(&mut self, forward: bool) -> Result<Option<(RowId, Values<'_>)>> {
        self.row += if forward { 1 } else { -1 };
        while self.row as usize >= self.rows.len() {
            self.rows.clear();
            if !self.next_batch(forward)? {
                return Ok(None);
            }
            self.row = if forward { 0 } else { self.rows.len() as isize - 1 };
        }
        let index = self.rows[self.row as usize] as usize;
        let (_, decoder) = self.decoder.as_mut().expect("a batch is bound");
        self.memory.reset();
        let table = self.bound_table.and_then(|file| self.lookups[file].table());
        let id = table.map_or_else(|| self.row_ids[index], |table| table.row_id(index));
        Ok(Some((id, self.memory.run(|| decoder.decode(index))?)))
    }

    fn next_batch(&mut self, forward: bool) -> Result<bool> {
        let step = if forward { 1 } else { -1 };
        self.batch += step;
        loop {
            check_for_interrupts();
            if self.batch >= 0 && (self.piece as usize) < self.segment.pieces.len() && self.load_batch(forward)? {
                return Ok(true);
            }
            (self.piece, self.stream) = (self.piece + step, None);
            while self.piece as usize >= self.segment.pieces.len() {
                if !self.next_segment(step)? {
                    return Ok(false);
                }
                self.piece = if forward { 0 } else { self.segment.pieces.len() as isize - 1 };
            }
            // Backwards, we want the last batch, however many there are.
            self.batch = if forward { 0 } else { isize::MAX };
        }
    }

    fn next_segment(&mut self, step: isize) -> Result<bool> {
        let list = Rc::clone(&self.list);
        self.segment = Segment::EMPTY;
        self.ahead.clear();
        let row_ids = match self.claims {
            Some(claims) => claim(claims, &list).map(|(index, row_ids)| {
                self.file = index as isize;
                row_ids
            }),
            None => {
                let step = if self.runs_backwards() { -step } else { step };
                self.file = (self.file + step).clamp(-1, list.files.len() as isize);
                list.files.get(self.file as usize).map(ColdFile::row_ids)
            }
        };
        let Some(row_ids) = row_ids else { return Ok(false) };
        let (file, counters) = (&list.files[self.file as usize], &self.counters);
        let filter = match &self.search {
            Some(search) => Filter::All(vec![self.condition.filter_for(file), search.bound(file)]),
            None => self.condition.filter_for(file),
        };
        let is_first_claim = row_ids.start == file.data.first_row_id;
        let may_match = if is_first_claim {
            is_worth_opening(file, &filter, counters)
        } else {
            file.data.statistics.may_match(&filter)
        };
        if !may_match || !file.is_visible(self.snapshot) {
            return Ok(true);
        }
        if !self.decoder.as_ref().is_some_and(|(made_for, _)| list.files[*made_for].has_columns_of(file)) {
            let decoder = RowDecoder::new(&list, file, self.columns, self.wanted.as_deref())?;
            (self.decoder, self.bound_table) = (Some((self.file as usize, decoder)), None);
        }
        let pieces = match self.lookups[self.file as usize].table().and_then(|table| table.find(&filter, FEW_ROWS)) {
            Some(rows) => vec![Piece::Keyed(rows)],
            None => self.select(file, &row_ids, &filter)?,
        };
        self.segment = Segment { row_ids, filter, pieces };
        Ok(true)
    }

    /// Loads the current batch of the current piece, or backwards the last one up to it. False if there is none.
    fn load_batch(&mut self, forward: bool) -> Result<bool> {
        let list = Rc::clone(&self.list);
        let (file, Segment { filter, pieces, .. }) = (&list.files[self.file as usize], &self.segment);
        let fields = &self.decoder.as_ref().expect("made with the segment").1.fields;
        let batch = match &pieces[self.piece as usize] {
            Piece::Page(_) | Piece::Keyed(_) if forward && self.batch > 0 => return Ok(false),
            Piece::Keyed(rows) => {
                self.batch = 0;
                self.rows.extend(rows);
                self.bind_key_table();
                return Ok(true);
            }
            Piece::Page(page) => {
                self.batch = 0;
                let tested: Vec<_> = filter.fields();
                let Batch { columns, row_ids } = read_page(file, page, &tested, &self.counters)?;
                match filter.keep(row_ids.len(), |field| Some(Arc::clone(&columns[tested.binary_search(&field).ok()?])))
                {
                    Some(kept) => self.rows.extend(kept.set_indices_u32()),
                    None => self.rows.extend(0..row_ids.len() as u32),
                }
                let (Some(&first), Some(&last)) = (self.rows.first(), self.rows.last()) else { return Ok(true) };
                let (batch, start) = read_rows(file, page, first as usize..last as usize + 1, fields, &self.counters)?;
                self.rows.iter_mut().for_each(|row| *row -= start as u32);
                batch
            }
            Piece::Searched(ranges) => {
                let rounds = match (&mut self.rounds, &self.search) {
                    (Some(rounds), _) if self.batch > 0 => rounds,
                    (rounds, search) => {
                        let search = search.as_ref().expect("a search");
                        rounds.insert(Rounds::start(search, file, ranges, filter, &self.counters)?)
                    }
                };
                let Some(batch) = rounds.next_batch(file, fields, filter, &self.counters)? else {
                    return self.drop_outranked_pieces(file).map(|()| false);
                };
                self.rows.extend(0..batch.rows() as u32);
                batch
            }
            Piece::RowGroup(ranges) => {
                let found = match self.stream.as_mut().filter(|_| forward) {
                    Some(stream) => stream.next().transpose()?,
                    None => {
                        let (reader, piece) = (file.reader()?, self.piece as usize);
                        let start = |ranges| reader.read(fields, ranges, Some(filter), &self.counters);
                        let stream = self.stream.insert(self.ahead.remove(&piece).map_or_else(|| start(ranges), Ok)?);
                        let depth = if forward && reader.is_remote() { READ_AHEAD } else { 0 };
                        for (later, next) in pieces.iter().enumerate().skip(piece + 1).take(depth) {
                            if let (Piece::RowGroup(ranges), Entry::Vacant(place)) = (next, self.ahead.entry(later)) {
                                place.insert(start(ranges)?);
                            }
                        }
                        let mut last = None;
                        for (number, batch) in (0..=self.batch).zip(stream) {
                            (last, self.batch) = (Some(batch?), number);
                        }
                        last
                    }
                };
                let Some(batch) = found else { return Ok(false) };
                self.rows.extend(0..batch.rows() as u32);
                batch
            }
        };
        self.lookups[self.file as usize].note_decoded(file, fields, PAGE_ROWS);
        self.decoder.as_mut().expect("made with the segment").1.bind(&batch.columns);
        (self.row_ids, self.bound_table) = (batch.row_ids, None);
        self.drop_deleted_rows(file);
        Ok(true)
    }

    fn bind_key_table(&mut self) {
        let file = self.file as usize;
        if let (Some(table), Some((_, decoder))) = (self.lookups[file].table(), &mut self.decoder)
            && self.bound_table.replace(file) != Some(file)
        {
            decoder.bind(&table.columns);
        }
    }

    fn drop_deleted_rows(&mut self, file: &ColdFile) {
        let (Some(&first), Some(&last)) = (self.rows.first(), self.rows.last()) else { return };
        let (ids, snapshot, claimed) = (&self.row_ids, self.snapshot, &self.segment.row_ids);
        let span = ids[first as usize]..ids[last as usize] + 1;
        let (mut deleted, mut unseen) = (RoaringTreemap::new(), Vec::new());
        Marks::for_reading(self.list.storage.id).of_chunks(span.clone(), Some(snapshot), |mark| {
            if mark.deletes_for(snapshot) {
                deleted.extend(mark.record.row_ids());
            } else if predicate::is_serializable() && mark.record.kind.is_tombstone() && !mark.is_deleted {
                unseen.push(mark);
            }
        });
        let void = &file.entry.void_rows;
        if !deleted.is_empty() || !void.is_empty() || span.start < claimed.start || span.end > claimed.end {
            self.rows.retain(|&row| {
                let id = ids[row as usize];
                claimed.contains(&id) && !deleted.contains(id) && !void.contains(id)
            });
        }
        if predicate::is_serializable() {
            // File rows can only be deleted, so the ones that we return are all that we depend on.
            self.rows
                .iter()
                .for_each(|&row| predicate::read_row(self.leaf, super::tid_of(ids[row as usize]), snapshot));
            let is_returned = |id| self.rows.binary_search_by_key(&id, |&row| ids[row as usize]).is_ok();
            for mark in unseen.iter().filter(|mark| mark.record.row_ids().any(is_returned)) {
                predicate::read_past(self.leaf, mark.writer, snapshot);
            }
        }
    }
}

/// Takes the next row ids that no other participant has, within one file.
fn claim(claims: &AtomicU64, list: &LeafFiles) -> Option<(usize, Range<RowId>)> {
    let mut claimed = None;
    let advance = |next: RowId| {
        let index = list.files.partition_point(|file| file.data.last_row_id < next);
        let file = list.files.get(index)?.row_ids();
        let start = next.max(file.start);
        Some(claimed.insert((index, start..file.end.min(start + CLAIM_ROWS))).1.end)
    };
    claims.fetch_update(Ordering::Relaxed, Ordering::Relaxed, advance).ok()?;
    claimed
}
