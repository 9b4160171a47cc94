//! Decodes some rows and columns of one row group.
//!
//! A filter's columns are decoded first. If few rows pass, only the pages that hold them are fetched for the other
//! columns; if many do, skipping would cost more than decoding all and dropping some.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, UInt64Array};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use arrow_select::filter::{FilterBuilder, FilterPredicate};

use super::blocks::Request;
use super::output::{Output, Wanted};
use super::row_group::{Columns, RowGroup, row_count};
use super::{ParquetFile, ReadCounters};
use crate::arrays::native;
use crate::batch::Batch;
use crate::data_file::PAGE_ROWS;
use crate::error::{Error, Result};
use crate::filter::Filter;
use crate::schema::{FieldId, ROW_ID_FIELD};
use crate::threads::check_interrupt;

/// Skipping pays when runs of passing rows are this far apart on average.
const ROWS_PER_RUN_TO_SKIP: usize = 192;

/// Yields batches of at most 8192 rows, none of them empty, and nothing after an error.
pub struct Batches {
    source: RowGroup,
    outputs: Vec<Output>,
    state: State,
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
    /// Those of the filter's fields that are also returned.
    kept_fields: Vec<FieldId>,
    other_fields: Vec<FieldId>,
    other_request: Option<Request>,
}

/// What the filter has made of the rows of one batch.
struct Tested {
    passing: Option<FilterPredicate>,
    /// Of the rows that pass.
    columns: Vec<(FieldId, ArrayRef)>,
}

struct Decoder {
    /// The positions still to come.
    ranges: VecDeque<Range<u64>>,
    tested: VecDeque<Tested>,
    others: Option<Columns>,
}

impl Batches {
    pub(super) fn start(
        file: &Arc<ParquetFile>,
        wanted: &[Wanted],
        ranges: &[Range<u64>],
        filter: Option<&Filter>,
        counters: &Arc<ReadCounters>,
    ) -> Result<Self> {
        let ranges: Vec<Range<u64>> = ranges.iter().filter(|range| !range.is_empty()).cloned().collect();
        let mut source = RowGroup { file: Arc::clone(file), number: 0, batch_rows: 0, counters: Arc::clone(counters) };
        let (Some(first), Some(last)) = (ranges.first(), ranges.last()) else {
            return Ok(Self { source, outputs: Vec::new(), state: State::Done });
        };
        let footer = file.footer(counters)?;
        source.number = footer.row_group_of(first.start);
        let in_one_row_group = footer.row_groups.get(source.number).is_some_and(|rows| last.end <= rows.end);
        if !in_one_row_group || !ranges.is_sorted_by(|left, right| left.end <= right.start) {
            return Err(Error::Internal(format!("rows {ranges:?} do not ascend within a row group of {file:?}")));
        }
        let outputs: Vec<_> = wanted.iter().map(|wanted| Output::new(wanted, footer, source.number)).collect();
        if let Some(output) = outputs.iter().find(|output| footer.column(output.field).is_none()) {
            return Err(Error::Internal(format!("{file:?} has no field {}", output.field)));
        }

        let filter =
            filter.map(|filter| footer.open_conditions(filter, source.number)).filter(|it| *it != Filter::TRUE);
        let filter_fields = footer.in_file_order(filter.iter().flat_map(Filter::fields));
        let row_id = (!file.file.has_dense_row_ids()).then_some(ROW_ID_FIELD);
        let returned = footer.in_file_order(outputs.iter().map(|output| output.field).chain(row_id));
        let (kept_fields, other_fields): (Vec<_>, Vec<_>) =
            returned.iter().partition(|field| filter_fields.contains(field));
        source.batch_rows = source.rows_per_batch(filter_fields.iter().chain(&other_fields))?;
        if row_count(&ranges) < row_count(&footer.row_groups[source.number..=source.number]) {
            source.load_page_index(filter_fields.iter().chain(&other_fields))?;
        }

        // For a page or two, a second round trip would cost more than the bytes that it might save.
        let fetch_together = filter.is_none() || row_count(&ranges) as u64 <= 2 * PAGE_ROWS;
        let filter = filter.map(|filter| source.request(&filter_fields, &ranges).map(|it| (filter, filter_fields, it)));
        let filter = filter.transpose()?;
        let other_request = fetch_together.then(|| source.request(&other_fields, &ranges)).transpose()?;
        let state = State::Requested(Plan { ranges, filter, kept_fields, other_fields, other_request });
        Ok(Self { source, outputs, state })
    }

    /// Whether it is known to have no more batches.
    pub fn is_over(&self) -> bool {
        matches!(self.state, State::Done)
    }

    fn advance(&mut self) -> Result<Option<Batch>> {
        let mut decoder = match std::mem::replace(&mut self.state, State::Done) {
            State::Requested(plan) => plan.carry_out(&self.source)?,
            State::Decoding(decoder) => decoder,
            State::Done => return Ok(None),
        };
        while !decoder.ranges.is_empty() {
            check_interrupt()?;
            let batch = decoder.next_batch(&self.source, &mut self.outputs)?;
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

/// The batches that so many rows come in.
fn batch_ranges(rows: usize, batch_rows: usize) -> impl Iterator<Item = Range<usize>> {
    (0..rows).step_by(batch_rows).map(move |start| start..rows.min(start + batch_rows))
}

fn keep(passing: &Option<FilterPredicate>, column: ArrayRef) -> Result<ArrayRef> {
    Ok(if let Some(passing) = passing { passing.filter(&column)? } else { column })
}

fn find(columns: &[(FieldId, ArrayRef)], field: FieldId) -> Option<ArrayRef> {
    columns.iter().find(|(id, _)| *id == field).map(|(_, column)| Arc::clone(column))
}

impl Plan {
    fn carry_out(self, source: &RowGroup) -> Result<Decoder> {
        let Plan { mut ranges, filter, kept_fields, other_fields, other_request } = self;
        let mut tested = VecDeque::new();
        if let Some((filter, fields, request)) = filter {
            let rows = row_count(&ranges);
            let (mut reader, mut marks) = (source.columns(fields, &ranges, request)?, BooleanBufferBuilder::new(rows));
            for batch in batch_ranges(rows, source.batch_rows) {
                let mut columns = reader.next(batch.len())?;
                let passing = filter.keep(batch.len(), |field| find(&columns, field));
                marks.append_buffer(&passing.clone().unwrap_or_else(|| BooleanBuffer::new_set(batch.len())));
                let passing =
                    passing.map(|marks| FilterBuilder::new(&BooleanArray::new(marks, None)).optimize().build());
                columns.retain(|(field, _)| kept_fields.contains(field));
                let columns = columns.into_iter().map(|(field, column)| Ok((field, keep(&passing, column)?)));
                tested.push_back(Tested { columns: columns.collect::<Result<_>>()?, passing });
            }
            let marks = marks.finish();
            if marks.count_set_bits() < rows && marks.set_slices().nth(rows / ROWS_PER_RUN_TO_SKIP + 1).is_none() {
                ranges = marked_ranges(&ranges, &marks);
                tested = regroup(&tested, row_count(&ranges), source.batch_rows)?;
            }
        }
        let mut others = None;
        if !other_fields.is_empty() && !ranges.is_empty() {
            let request = other_request.map_or_else(|| source.request(&other_fields, &ranges), Ok)?;
            others = Some(source.columns(other_fields, &ranges, request)?);
        }
        Ok(Decoder { ranges: ranges.into(), tested, others })
    }
}

/// Puts the rows that have passed, of which there are `rows`, into full batches.
fn regroup(tested: &VecDeque<Tested>, rows: usize, batch_rows: usize) -> Result<VecDeque<Tested>> {
    let whole = tested[0].columns.iter().enumerate().map(|(index, (field, _))| {
        let parts: Vec<_> = tested.iter().map(|batch| batch.columns[index].1.as_ref()).collect();
        Ok((*field, arrow_select::concat::concat(&parts)?))
    });
    let whole = whole.collect::<Result<Vec<_>>>()?;
    let part =
        |rows: Range<usize>| whole.iter().map(|(id, column)| (*id, column.slice(rows.start, rows.len()))).collect();
    Ok(batch_ranges(rows, batch_rows).map(|rows| Tested { passing: None, columns: part(rows) }).collect())
}

impl Decoder {
    fn next_batch(&mut self, source: &RowGroup, outputs: &mut [Output]) -> Result<Batch> {
        let first_row_id = source.file.file.first_row_id;
        let mut dense_ids = Vec::new();
        while let Some(range) = self.ranges.front_mut().filter(|_| dense_ids.len() < source.batch_rows) {
            let end = range.end.min(range.start + (source.batch_rows - dense_ids.len()) as u64);
            dense_ids.extend(first_row_id + range.start..first_row_id + end);
            range.start = end;
            self.ranges.pop_front_if(|range| range.is_empty());
        }
        let Tested { passing, mut columns } =
            self.tested.pop_front().unwrap_or(Tested { passing: None, columns: Vec::new() });
        if let Some(others) = &mut self.others {
            for (field, column) in others.next(dense_ids.len())? {
                columns.push((field, keep(&passing, column)?));
            }
        }
        let row_ids =
            find(&columns, ROW_ID_FIELD).map_or_else(|| keep(&passing, Arc::new(UInt64Array::from(dense_ids))), Ok)?;
        let finish = |output: &mut Output| output.finish(find(&columns, output.field).expect("every field is decoded"));
        Ok(Batch { columns: outputs.iter_mut().map(finish).collect::<Result<_>>()?, row_ids: native(&row_ids) })
    }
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
