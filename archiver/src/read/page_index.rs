//! One row group's page index: where its pages lie, and the bounds of their values.

use std::ops::Range;
use std::sync::Arc;

use parquet::DecodeResult;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::data_type::AsBytes;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataPushDecoder,
};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::reader::Length;

use super::blocks::Fetched;

pub(super) struct PageIndex {
    /// Describes a file of this row group alone, because Parquet's reader has the index of all or of none.
    pub arrow: ArrowReaderMetadata,
    rows: Range<u64>,
}

impl PageIndex {
    pub fn parse(file: &ArrowReaderMetadata, row_group: usize, rows: Range<u64>, fetched: &Fetched) -> Result<Self> {
        let (whole, row_group) = (file.metadata().file_metadata(), file.metadata().row_group(row_group));
        if !fetched.is_verified() {
            row_group.columns().iter().try_for_each(|chunk| check(chunk, fetched))?;
        }
        let alone =
            FileMetaData::new(whole.version(), row_group.num_rows(), None, None, whole.schema_descr_ptr(), None);
        let metadata = ParquetMetaData::new(alone, vec![row_group.clone()]);
        // Asked for both halves at once, the decoder would want all that lies between them too.
        let metadata = decode(metadata, PageIndexPolicy::Optional, PageIndexPolicy::Skip, fetched)?;
        let metadata = decode(metadata, PageIndexPolicy::Skip, PageIndexPolicy::Required, fetched)?;
        let options = ArrowReaderOptions::new().with_schema(Arc::clone(file.schema()));
        Ok(Self { arrow: ArrowReaderMetadata::try_new(Arc::new(metadata), options)?, rows })
    }

    /// The positions and the bytes of each page of a Parquet column.
    pub fn pages(&self, leaf: usize) -> impl Iterator<Item = (Range<u64>, Range<u64>)> {
        let pages = self.arrow.metadata().offset_index().expect("it was required")[0][leaf].page_locations();
        let first_row = |page: &PageLocation| self.rows.start + page.first_row_index as u64;
        pages.iter().enumerate().map(move |(number, page)| {
            let rows = first_row(page)..pages.get(number + 1).map_or(self.rows.end, first_row);
            (rows, page.offset as u64..page.offset as u64 + page.compressed_page_size as u64)
        })
    }

    pub fn nulls(&self, leaf: usize, page: usize) -> Option<u64> {
        self.statistics(leaf).null_count(page).map(|nulls| nulls as u64)
    }

    /// A page's lower and upper bound, in Parquet's plain encoding.
    pub fn bounds(&self, leaf: usize, page: usize) -> [Option<&[u8]>; 2] {
        macro_rules! plain {
            ($index:ident) => {
                [$index.min_value(page), $index.max_value(page)].map(|bound| bound.map(AsBytes::as_bytes))
            };
        }
        match self.statistics(leaf) {
            ColumnIndexMetaData::BOOLEAN(index) => plain!(index),
            ColumnIndexMetaData::INT32(index) => plain!(index),
            ColumnIndexMetaData::INT64(index) => plain!(index),
            ColumnIndexMetaData::FLOAT(index) => plain!(index),
            ColumnIndexMetaData::DOUBLE(index) => plain!(index),
            ColumnIndexMetaData::BYTE_ARRAY(index) | ColumnIndexMetaData::FIXED_LEN_BYTE_ARRAY(index) => plain!(index),
            ColumnIndexMetaData::NONE | ColumnIndexMetaData::INT96(_) => [None, None],
        }
    }

    fn statistics(&self, leaf: usize) -> &ColumnIndexMetaData {
        self.arrow.metadata().column_index().map_or(&ColumnIndexMetaData::NONE, |index| &index[0][leaf])
    }
}

fn check(chunk: &ColumnChunkMetaData, fetched: &Fetched) -> Result<()> {
    let halves = [
        chunk.column_index_offset().zip(chunk.column_index_length()),
        chunk.offset_index_offset().zip(chunk.offset_index_length()),
    ];
    halves.into_iter().flatten().try_for_each(|(offset, length)| {
        let bytes = fetched.slice(offset as u64..(offset as u64).saturating_add(length as u64))?;
        crate::thrift::check(&bytes).map_err(|_| ParquetError::General("its page index makes no sense".into()))
    })
}

fn decode(
    metadata: ParquetMetaData,
    statistics: PageIndexPolicy,
    locations: PageIndexPolicy,
    fetched: &Fetched,
) -> Result<ParquetMetaData> {
    let mut decoder = ParquetMetaDataPushDecoder::try_new_with_metadata(fetched.len(), metadata)?
        .with_column_index_policy(statistics)
        .with_offset_index_policy(locations);
    loop {
        match decoder.try_decode()? {
            DecodeResult::NeedsData(ranges) => {
                ranges.into_iter().try_for_each(|range| decoder.push_range(range.clone(), fetched.slice(range)?))?;
            }
            DecodeResult::Data(metadata) => return Ok(metadata),
            DecodeResult::Finished => return Err(ParquetError::General("the page index is missing".into())),
        }
    }
}
