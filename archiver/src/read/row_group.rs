//! Fetches columns of one row group, and has Parquet's reader decode them.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder, RowSelection, RowSelectionPolicy,
};

use super::blocks::Request;
use super::footer::{Column, Footer};
use super::origin::Origin;
use super::{ParquetFile, ReadCounters};
use crate::data_file::BLOCK_BYTES;
use crate::error::Result;
use crate::schema::FieldId;

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 8 << 20;

pub(super) struct RowGroup {
    pub file: Arc<ParquetFile>,
    pub number: usize,
    pub batch_rows: usize,
    pub counters: Arc<ReadCounters>,
}

/// Some columns at some positions, a batch at a time.
pub(super) struct Columns {
    file: Arc<ParquetFile>,
    fields: Vec<FieldId>,
    reader: Option<ParquetRecordBatchReader>,
}

pub(super) fn row_count(ranges: &[Range<u64>]) -> usize {
    ranges.iter().map(|range| (range.end - range.start) as usize).sum()
}

pub(super) fn leaves(footer: &Footer, fields: &[FieldId]) -> impl Iterator<Item = usize> {
    fields.iter().filter_map(|&field| footer.column(field)).flat_map(|column| column.leaves.clone())
}

impl RowGroup {
    /// The archive ends a row group early if its rows are long. A user's file need not, so its batches get shorter.
    pub fn rows_per_batch<'a>(&self, fields: impl Iterator<Item = &'a FieldId>) -> Result<usize> {
        let Origin::User(_) = self.file.origin else { return Ok(BATCH_ROWS) };
        let row_bytes = self.file.row_bytes(self.number, &fields.copied().collect::<Vec<_>>())?;
        Ok((BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS))
    }

    /// Unless the columns are so small that the index could save no block.
    pub fn load_page_index<'a>(&self, mut fields: impl Iterator<Item = &'a FieldId>) -> Result<()> {
        let (footer, origin) = (self.file.footer(&self.counters)?, &self.file.origin);
        let is_large = |column: &Column| {
            column.leaves.len() > 1 || footer.chunk_metadata(column, self.number).byte_range().1 > BLOCK_BYTES
        };
        if !fields.any(|&field| footer.column(field).is_some_and(is_large)) {
            return Ok(());
        }
        let fetched = origin.receive(origin.request(footer.missing_page_index(self.number))?, &self.counters)?;
        footer.load_page_index(self.number, &fetched).map_err(|error| self.file.origin.explain(error))
    }

    pub fn request(&self, fields: &[FieldId], ranges: &[Range<u64>]) -> Result<Request> {
        let footer = self.file.footer(&self.counters)?;
        self.file.origin.request(leaves(footer, fields).flat_map(|leaf| footer.byte_ranges(self.number, leaf, ranges)))
    }

    /// `fields` are in the file's order, and `request` was made for them at these positions or more.
    pub fn columns(&self, fields: Vec<FieldId>, ranges: &[Range<u64>], request: Request) -> Result<Columns> {
        let footer = self.file.footer(&self.counters)?;
        let fetched = self.file.origin.receive(request, &self.counters)?;
        let offset = |position: u64| (position - footer.row_groups[self.number].start) as usize;
        let selected = ranges.iter().map(|range| offset(range.start)..offset(range.end));
        let end = ranges.last().map_or(0, |range| offset(range.end));
        let reader = (!fields.is_empty()).then(|| {
            let (metadata, row_group) = footer.for_reading(self.number)?;
            ParquetRecordBatchReaderBuilder::new_with_metadata(fetched, metadata.clone())
                .with_row_groups(vec![row_group])
                .with_projection(ProjectionMask::leaves(metadata.parquet_schema(), leaves(footer, &fields)))
                .with_row_selection(RowSelection::from_consecutive_ranges(selected, end))
                // The other policy also decodes pages between the selected rows, which were not fetched.
                .with_row_selection_policy(RowSelectionPolicy::Selectors)
                .with_batch_size(self.batch_rows.min(row_count(ranges)))
                .build()
        });
        Ok(Columns {
            reader: reader.transpose().map_err(|error| self.file.origin.explain(error))?,
            file: Arc::clone(&self.file),
            fields,
        })
    }
}

impl Columns {
    /// `rows` is how many the next batch must have.
    pub fn next(&mut self, rows: usize) -> Result<Vec<(FieldId, ArrayRef)>> {
        let Some(reader) = &mut self.reader else { return Ok(Vec::new()) };
        match reader.next().transpose().map_err(|error| self.file.origin.explain(error))? {
            Some(batch) if batch.num_rows() == rows => {
                Ok(self.fields.iter().copied().zip(batch.into_parts().1).collect())
            }
            _ => Err(self.file.damaged("a row group has fewer rows than its footer says")),
        }
    }
}
