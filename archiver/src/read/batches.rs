//! Decodes some rows and columns of one row group.
//!
//! A filter's columns are decoded first. If few rows pass, only the pages that hold them are fetched for the other
//! columns; if many do, skipping would cost more than decoding all and dropping some.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray};
use arrow_buffer::{BooleanBuffer, ScalarBuffer};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder, RowSelection, RowSelectionPolicy,
};

use super::blocks::Request;
use super::footer::{Column, Footer};
use super::{ParquetFile, ReadCounters};
use crate::arrays::native;
use crate::batch::Batch;
use crate::data_file::{BLOCK_BYTES, PAGE_ROWS};
use crate::error::{Error, Result};
use crate::filter::Filter;
use crate::schema::{FieldId, ROW_ID_FIELD};
use crate::threads::check_interrupt;

const BATCH_ROWS: usize = 8192;

/// Skipping pays when runs of passing rows are this far apart on average.
const ROWS_PER_RUN_TO_SKIP: usize = 24;

/// Yields batches of at most 8192 rows, none of them empty, and nothing after an error.
pub struct Batches {
    source: Source,
    fields: Vec<FieldId>,
    state: State,
}

struct Source {
    file: Arc<ParquetFile>,
    row_group: usize,
    counters: Arc<ReadCounters>,
}

enum State {
    Requested(Plan),
    Decoding(Decoder),
    Done,
}

/// Lists of fields are in the file's order, as Parquet's reader returns them.
struct Plan {
    ranges: Vec<Range<u64>>,
    filter: Option<(Filter, Vec<FieldId>, Request)>,
    other_fields: Vec<FieldId>,
    other_request: Option<Request>,
}

struct Decoder {
    /// The positions still to come.
    ranges: VecDeque<Range<u64>>,
    /// Whole columns, and which of their rows pass, with the number of rows already taken from them.
    decoded: Vec<(FieldId, ArrayRef)>,
    passing: Option<BooleanBuffer>,
    taken: usize,
    reader: Option<(Vec<FieldId>, ParquetRecordBatchReader)>,
}

impl Batches {
    pub(super) fn start(
        file: &Arc<ParquetFile>,
        fields: &[FieldId],
        ranges: &[Range<u64>],
        filter: Option<&Filter>,
        counters: &Arc<ReadCounters>,
    ) -> Result<Self> {
        let ranges: Vec<Range<u64>> = ranges.iter().filter(|range| !range.is_empty()).cloned().collect();
        let mut source = Source { file: Arc::clone(file), row_group: 0, counters: Arc::clone(counters) };
        let (Some(first), Some(last)) = (ranges.first(), ranges.last()) else {
            return Ok(Self { source, fields: Vec::new(), state: State::Done });
        };
        let footer = file.footer(counters)?;
        source.row_group = footer.row_groups.partition_point(|rows| rows.end <= first.start);
        let in_one_row_group = footer.row_groups.get(source.row_group).is_some_and(|rows| last.end <= rows.end);
        if !in_one_row_group || !ranges.is_sorted_by(|left, right| left.end <= right.start) {
            return Err(Error::Internal(format!("rows {ranges:?} do not ascend within a row group of {file:?}")));
        }
        if let Some(field) = fields.iter().find(|&&field| footer.column(field).is_none()) {
            return Err(Error::Internal(format!("{file:?} has no field {field}")));
        }

        let filter_fields = in_file_order(footer, filter.into_iter().flat_map(Filter::fields));
        let row_id = (!file.file.has_dense_row_ids()).then_some(ROW_ID_FIELD);
        let others = fields.iter().copied().chain(row_id).filter(|field| !filter_fields.contains(field));
        let other_fields = in_file_order(footer, others);

        if row_count(&ranges) < row_count(&footer.row_groups[source.row_group..=source.row_group]) {
            source.load_page_index(filter_fields.iter().chain(&other_fields))?;
        }

        // For a page or two, a second round trip would cost more than the bytes that it might save.
        let fetch_together = filter.is_none() || row_count(&ranges) as u64 <= 2 * PAGE_ROWS;
        let filter = filter.map(|filter| {
            source.request(&filter_fields, &ranges).map(|request| (filter.clone(), filter_fields, request))
        });
        let filter = filter.transpose()?;
        let other_request = fetch_together.then(|| source.request(&other_fields, &ranges)).transpose()?;
        let state = State::Requested(Plan { ranges, filter, other_fields, other_request });
        Ok(Self { source, fields: fields.to_vec(), state })
    }

    fn advance(&mut self) -> Result<Option<Batch>> {
        let mut decoder = match std::mem::replace(&mut self.state, State::Done) {
            State::Requested(plan) => plan.carry_out(&self.source)?,
            State::Decoding(decoder) => decoder,
            State::Done => return Ok(None),
        };
        while !decoder.ranges.is_empty() {
            check_interrupt()?;
            let batch = decoder.next_batch(&self.source, &self.fields)?;
            if batch.rows() > 0 {
                self.state = State::Decoding(decoder);
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }
}

impl Iterator for Batches {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().transpose()
    }
}

impl Plan {
    fn carry_out(self, source: &Source) -> Result<Decoder> {
        let Plan { mut ranges, filter, other_fields, other_request } = self;
        let mut decoded = Vec::new();
        let mut passing = None;
        if let Some((filter, fields, request)) = filter {
            let rows = row_count(&ranges);
            if !fields.is_empty() {
                let mut reader = source.reader(&fields, &ranges, request, rows)?;
                decoded.extend(fields.into_iter().zip(source.decode(&mut reader, rows)?));
            }
            passing = filter.keep(rows, |field| find(&decoded, field));
            let most_runs = rows / ROWS_PER_RUN_TO_SKIP + 1;
            if let Some(marks) = passing.take_if(|marks| marks.set_slices().nth(most_runs).is_none()) {
                ranges = marked_ranges(&ranges, &marks);
                let marks = BooleanArray::new(marks, None);
                for (_, column) in &mut decoded {
                    *column = arrow_select::filter::filter(column, &marks)?;
                }
            }
        }
        let mut reader = None;
        if !other_fields.is_empty() && !ranges.is_empty() {
            let request = other_request.map_or_else(|| source.request(&other_fields, &ranges), Ok)?;
            let others = source.reader(&other_fields, &ranges, request, BATCH_ROWS.min(row_count(&ranges)))?;
            reader = Some((other_fields, others));
        }
        Ok(Decoder { ranges: ranges.into(), decoded, passing, taken: 0, reader })
    }
}

impl Decoder {
    fn next_batch(&mut self, source: &Source, fields: &[FieldId]) -> Result<Batch> {
        let file = &source.file.file;
        let mut dense_ids = Vec::new();
        while let Some(range) = self.ranges.front_mut().filter(|_| dense_ids.len() < BATCH_ROWS) {
            let end = range.end.min(range.start + (BATCH_ROWS - dense_ids.len()) as u64);
            dense_ids.extend(file.first_row_id + range.start..file.first_row_id + end);
            range.start = end;
            self.ranges.pop_front_if(|range| range.is_empty());
        }
        let (offset, rows) = (self.taken, dense_ids.len());
        self.taken += rows;

        let mut columns: Vec<_> = self.decoded.iter().map(|(id, column)| (*id, column.slice(offset, rows))).collect();
        if let Some((fields, reader)) = &mut self.reader {
            columns.extend(fields.iter().copied().zip(source.decode(reader, rows)?));
        }
        let column = |field| find(&columns, field);
        let batch = Batch {
            columns: fields.iter().map(|&field| column(field).expect("every field is decoded or read")).collect(),
            row_ids: column(ROW_ID_FIELD).map_or_else(|| ScalarBuffer::from(dense_ids), |stored| native(&stored)),
        };
        match &self.passing {
            Some(passing) => batch.keep(passing.slice(offset, rows)),
            None => Ok(batch),
        }
    }
}

impl Source {
    /// Unless the columns are so small that the index could save no block.
    fn load_page_index<'a>(&self, mut fields: impl Iterator<Item = &'a FieldId>) -> Result<()> {
        let (footer, blocks) = (self.file.footer(&self.counters)?, &self.file.blocks);
        let is_large = |column: &Column| {
            column.leaves.len() > 1 || footer.chunk_metadata(column, self.row_group).byte_range().1 > BLOCK_BYTES
        };
        if !fields.any(|&field| footer.column(field).is_some_and(is_large)) {
            return Ok(());
        }
        let fetched = blocks.receive(blocks.request(footer.missing_page_index(self.row_group))?, &self.counters)?;
        footer.load_page_index(self.row_group, &fetched).map_err(|error| self.file.damaged(error))
    }

    fn request(&self, fields: &[FieldId], ranges: &[Range<u64>]) -> Result<Request> {
        let footer = self.file.footer(&self.counters)?;
        self.file
            .blocks
            .request(leaves(footer, fields).flat_map(|leaf| footer.byte_ranges(self.row_group, leaf, ranges)))
    }

    fn reader(
        &self,
        fields: &[FieldId],
        ranges: &[Range<u64>],
        request: Request,
        batch_rows: usize,
    ) -> Result<ParquetRecordBatchReader> {
        let footer = self.file.footer(&self.counters)?;
        let fetched = self.file.blocks.receive(request, &self.counters)?;
        let offset = |position: u64| (position - footer.row_groups[self.row_group].start) as usize;
        let selected = ranges.iter().map(|range| offset(range.start)..offset(range.end));
        let end = ranges.last().map_or(0, |range| offset(range.end));
        let (metadata, row_group) = footer.for_reading(self.row_group);
        ParquetRecordBatchReaderBuilder::new_with_metadata(fetched, metadata.clone())
            .with_row_groups(vec![row_group])
            .with_projection(ProjectionMask::leaves(metadata.parquet_schema(), leaves(footer, fields)))
            .with_row_selection(RowSelection::from_consecutive_ranges(selected, end))
            // The other policy also decodes pages between the selected rows, which were not fetched.
            .with_row_selection_policy(RowSelectionPolicy::Selectors)
            .with_batch_size(batch_rows)
            .build()
            .map_err(|error| self.file.damaged(error))
    }

    fn decode(&self, reader: &mut ParquetRecordBatchReader, rows: usize) -> Result<Vec<ArrayRef>> {
        match reader.next().transpose().map_err(|error| self.file.damaged(error))? {
            Some(batch) if batch.num_rows() == rows => Ok(batch.into_parts().1),
            _ => Err(self.file.damaged("a row group has fewer rows than its footer says")),
        }
    }
}

fn find(columns: &[(FieldId, ArrayRef)], field: FieldId) -> Option<ArrayRef> {
    columns.iter().find(|(id, _)| *id == field).map(|(_, column)| Arc::clone(column))
}

/// Leaves out duplicates, and fields that the file lacks.
fn in_file_order(footer: &Footer, fields: impl Iterator<Item = FieldId>) -> Vec<FieldId> {
    let mut columns: Vec<_> = fields.filter_map(|field| Some((footer.column(field)?.leaves.start, field))).collect();
    columns.sort_unstable();
    columns.dedup();
    columns.into_iter().map(|(_, field)| field).collect()
}

fn leaves(footer: &Footer, fields: &[FieldId]) -> impl Iterator<Item = usize> {
    fields.iter().filter_map(|&field| footer.column(field)).flat_map(|column| column.leaves.clone())
}

fn row_count(ranges: &[Range<u64>]) -> usize {
    ranges.iter().map(|range| (range.end - range.start) as usize).sum()
}

/// The positions that are marked, where `marks` has a bit for each position in `ranges`.
fn marked_ranges(ranges: &[Range<u64>], marks: &BooleanBuffer) -> Vec<Range<u64>> {
    let mut marked = Vec::new();
    let mut offset = 0;
    for range in ranges {
        let length = (range.end - range.start) as usize;
        let position = |index: usize| range.start + index as u64;
        marked.extend(marks.slice(offset, length).set_slices().map(|(start, end)| position(start)..position(end)));
        offset += length;
    }
    marked
}
