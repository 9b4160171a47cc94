//! A file's metadata, in the form that pruning and reading need.
//!
//! A row group's page index is loaded only for reading a part of it: it can outweigh the columns of a narrow scan.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use arrow_schema::{DataType, Schema};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Encoding;
use parquet::bloom_filter::Sbbf;
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};

use super::blocks::Fetched;
use super::page_index::PageIndex;
use crate::data_file::{DataFile, FIELDS_KEY, FORMAT_KEY, FORMAT_VERSION, page_index_ranges};
use crate::filter::Filter;
use crate::members::{MEMBERS_KEY, StoredMembers};
use crate::schema::{Field, FieldId};
use crate::statistics::{ColumnStatistics, chunk_bounds, decode_bound};

pub(super) struct Footer {
    pub metadata: Arc<ParquetMetaData>,
    fields: Vec<(FieldId, arrow_schema::Field)>,
    pub members: StoredMembers,
    /// For each row group, what Parquet's reader needs.
    readable: Vec<OnceLock<ArrowReaderMetadata>>,
    pub row_groups: Vec<Range<u64>>,
    page_indexes: Vec<OnceLock<PageIndex>>,
    /// By ascending field id.
    columns: Vec<Column>,
    memory_bytes: AtomicUsize,
}

/// A top-level field.
pub(super) struct Column {
    pub field: FieldId,
    /// Its Parquet columns.
    pub leaves: Range<usize>,
    is_nested: bool,
    /// Parquet does not count NaNs, so if the file has one, every part of it may.
    may_have_nans: bool,
    chunks: OnceLock<Vec<Chunk>>,
}

/// What can rule out rows of one field in one row group. Here a count only tells none from some.
pub(super) struct Chunk {
    pub statistics: ColumnStatistics,
    pub bloom_filter_range: Option<Range<u64>>,
    pub bloom_filter: OnceLock<Sbbf>,
    pages: OnceLock<Vec<(Range<u64>, ColumnStatistics)>>,
}

/// The one reason not to read a footer that is no damage.
#[derive(Debug, thiserror::Error)]
#[error("has format {0}, which is newer than this library's format {FORMAT_VERSION}")]
pub(super) struct NewerFormat(u32);

impl Footer {
    pub fn parse(tail: &Bytes, file: &DataFile) -> Result<Self, Box<dyn std::error::Error>> {
        let mut reader = ParquetMetaDataReader::new();
        reader.try_parse_sized(tail, file.bytes)?;
        let metadata = reader.finish()?;

        let listed = |key: &str| {
            let mut entries = metadata.file_metadata().key_value_metadata().into_iter().flatten();
            let value = entries.find(|entry| entry.key == key).and_then(|entry| entry.value.as_deref());
            value.ok_or_else(|| format!("its footer lacks {key}"))
        };
        let version = listed(FORMAT_KEY)?.parse()?;
        if version > FORMAT_VERSION {
            return Err(NewerFormat(version).into());
        }
        let fields: Vec<Field> = serde_json::from_str(listed(FIELDS_KEY)?)?;
        let members = serde_json::from_str(listed(MEMBERS_KEY)?)?;
        let fields = fields.iter().map(|field| (field.id, field.arrow())).collect();
        let has_nans = |field| file.statistics.column(field).is_some_and(|column| column.nans > 0);
        let footer = Self::new(Arc::new(metadata), fields, members, has_nans);
        match footer.row_groups.last().map_or(0, |rows| rows.end) {
            rows if rows == file.rows => Ok(footer),
            rows => Err(format!("it has {rows} rows instead of {}", file.rows).into()),
        }
    }

    /// `may_have_nans` is asked only about fields of floats.
    pub fn new(
        metadata: Arc<ParquetMetaData>,
        fields: Vec<(FieldId, arrow_schema::Field)>,
        members: StoredMembers,
        may_have_nans: impl Fn(FieldId) -> bool,
    ) -> Self {
        let mut rows = 0;
        let row_groups = metadata.row_groups().iter().map(|group| {
            let start = rows;
            rows += group.num_rows() as u64;
            start..rows
        });
        let row_groups: Vec<_> = row_groups.collect();

        let schema = metadata.file_metadata().schema_descr();
        let roots: Vec<usize> = (0..schema.num_columns()).map(|leaf| schema.get_column_root_idx(leaf)).collect();
        let columns = fields.iter().enumerate().map(|(index, (id, field))| Column {
            field: *id,
            leaves: roots.partition_point(|&root| root < index)..roots.partition_point(|&root| root <= index),
            is_nested: field.data_type().is_nested(),
            may_have_nans: field.data_type().is_floating() && may_have_nans(*id),
            chunks: OnceLock::new(),
        });
        let mut columns: Vec<Column> = columns.collect();
        columns.sort_by_key(|column| column.field);

        let memory_bytes = AtomicUsize::new(metadata.memory_size());
        Self {
            metadata,
            fields,
            members,
            readable: row_groups.iter().map(|_| OnceLock::new()).collect(),
            page_indexes: row_groups.iter().map(|_| OnceLock::new()).collect(),
            row_groups,
            columns,
            memory_bytes,
        }
    }

    pub fn memory_bytes(&self) -> usize {
        self.memory_bytes.load(Ordering::Relaxed)
    }

    pub fn add_memory(&self, bytes: usize) {
        self.memory_bytes.fetch_add(bytes, Ordering::Relaxed);
    }

    pub fn column(&self, field: FieldId) -> Option<&Column> {
        self.columns.binary_search_by_key(&field, |column| column.field).ok().map(|index| &self.columns[index])
    }

    /// The number of row groups, for a position past the last.
    pub fn row_group_of(&self, position: u64) -> usize {
        self.row_groups.partition_point(|rows| rows.end <= position)
    }

    /// Leaves out duplicates, and fields that the file lacks.
    pub fn in_file_order(&self, fields: impl Iterator<Item = FieldId>) -> Vec<FieldId> {
        let mut columns: Vec<_> = fields.filter_map(|field| Some((self.column(field)?.leaves.start, field))).collect();
        columns.sort_unstable();
        columns.dedup();
        columns.into_iter().map(|(_, field)| field).collect()
    }

    pub fn statistics(&self, field: FieldId, row_group: usize) -> Option<&ColumnStatistics> {
        Some(&self.chunk(self.column(field)?, row_group).statistics)
    }

    /// The filter in terms of the file's own columns, less what the statistics show to hold for all of a row group.
    pub fn open_conditions(&self, filter: &Filter, row_group: usize) -> Filter {
        self.members.resolve(filter).replace(&|condition| {
            let statistics = condition.field().and_then(|field| self.statistics(field, row_group));
            if statistics.is_none_or(|statistics| statistics.ensures(condition)) {
                Filter::TRUE
            } else {
                condition.clone()
            }
        })
    }

    /// The metadata of a field's first Parquet column.
    pub fn chunk_metadata(&self, column: &Column, row_group: usize) -> &ColumnChunkMetaData {
        self.metadata.row_group(row_group).column(column.leaves.start)
    }

    pub fn chunk<'a>(&self, column: &'a Column, row_group: usize) -> &'a Chunk {
        let chunks = column.chunks.get_or_init(|| {
            self.add_memory(self.row_groups.len() * size_of::<Chunk>());
            (0..self.row_groups.len()).map(|row_group| self.describe_chunk(column, row_group)).collect()
        });
        &chunks[row_group]
    }

    /// The bytes that [`load_page_index`](Self::load_page_index) needs, which are none once it has run.
    pub fn missing_page_index(&self, row_group: usize) -> impl Iterator<Item = Range<u64>> {
        self.can_load_page_index(row_group)
            .then(|| page_index_ranges(self.metadata.row_group(row_group)))
            .into_iter()
            .flatten()
    }

    /// A user's file may have none.
    fn can_load_page_index(&self, row_group: usize) -> bool {
        let mut chunks = self.metadata.row_group(row_group).columns().iter();
        self.page_indexes[row_group].get().is_none() && chunks.all(|chunk| chunk.offset_index_offset().is_some())
    }

    pub fn load_page_index(&self, row_group: usize, fetched: &Fetched) -> ParquetResult<()> {
        if self.can_load_page_index(row_group) {
            let index = PageIndex::parse(
                self.without_page_index(row_group)?,
                row_group,
                self.row_groups[row_group].clone(),
                fetched,
            )?;
            self.add_memory(index.arrow.metadata().memory_size());
            self.page_indexes[row_group].get_or_init(|| index);
        }
        Ok(())
    }

    /// The rows and statistics of each page. `None` unless the page index is loaded and has statistics for the field.
    pub fn pages<'a>(&self, column: &'a Column, row_group: usize) -> Option<&'a [(Range<u64>, ColumnStatistics)]> {
        let index = self.page_indexes[row_group].get().filter(|_| self.has_page_statistics(column, row_group))?;
        Some(self.chunk(column, row_group).pages.get_or_init(|| {
            let (leaf, descriptor) = (column.leaves.start, self.chunk_metadata(column, row_group).column_descr());
            let pages = index.pages(leaf).enumerate().map(|(page, (rows, _))| {
                let mut statistics = column.counts(&rows, index.nulls(leaf, page));
                [statistics.lower, statistics.upper] =
                    index.bounds(leaf, page).map(|bytes| decode_bound(descriptor, bytes?));
                (rows, statistics)
            });
            let pages: Vec<_> = pages.collect();
            self.add_memory(size_of_val(pages.as_slice()));
            pages
        }))
    }

    pub fn has_page_statistics(&self, column: &Column, row_group: usize) -> bool {
        !column.is_nested && self.chunk_metadata(column, row_group).column_index_offset().is_some()
    }

    /// The bytes of a Parquet column that reading these ascending positions needs: its dictionary and some pages, or
    /// without the page index all of it.
    pub fn byte_ranges(&self, row_group: usize, leaf: usize, positions: &[Range<u64>]) -> Vec<Range<u64>> {
        let chunk = self.metadata.row_group(row_group).column(leaf);
        let (start, length) = chunk.byte_range();
        let Some(index) = self.page_indexes[row_group].get() else {
            return std::iter::once(start..start + length).collect();
        };
        let pages = index.pages(leaf).filter(|(rows, _)| {
            let next = positions.partition_point(|wanted| wanted.end <= rows.start);
            positions.get(next).is_some_and(|wanted| wanted.start < rows.end)
        });
        std::iter::once(start..chunk.data_page_offset() as u64).chain(pages.map(|(_, bytes)| bytes)).collect()
    }

    /// What Parquet's reader needs for a row group, and the row group's number in that.
    pub fn for_reading(&self, row_group: usize) -> ParquetResult<(&ArrowReaderMetadata, usize)> {
        match self.page_indexes[row_group].get() {
            Some(index) => Ok((&index.arrow, 0)),
            None => Ok((self.without_page_index(row_group)?, row_group)),
        }
    }

    fn without_page_index(&self, row_group: usize) -> ParquetResult<&ArrowReaderMetadata> {
        if let Some(known) = self.readable[row_group].get() {
            return Ok(known);
        }
        let fields = self.fields.iter().map(|(id, field)| {
            let chunk = self.chunk_metadata(self.column(*id).expect("a listed field"), row_group);
            let has_dictionary =
                chunk.page_encoding_stats_mask().is_some_and(|pages| pages.is_only(Encoding::RLE_DICTIONARY));
            if has_dictionary { with_dictionary(field) } else { field.clone() }
        });
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        // Row groups are mostly encoded alike.
        let readable = match self.readable.iter().filter_map(OnceLock::get).find(|known| *known.schema() == schema) {
            Some(known) => known.clone(),
            None => {
                ArrowReaderMetadata::try_new(Arc::clone(&self.metadata), ArrowReaderOptions::new().with_schema(schema))?
            }
        };
        Ok(self.readable[row_group].get_or_init(|| readable))
    }

    fn describe_chunk(&self, column: &Column, row_group: usize) -> Chunk {
        let metadata = self.chunk_metadata(column, row_group);
        let recorded = metadata.statistics().filter(|_| !column.is_nested);
        let mut statistics =
            column.counts(&self.row_groups[row_group], recorded.and_then(|found| found.null_count_opt()));
        if recorded.is_some() {
            (statistics.lower, statistics.upper) = chunk_bounds(metadata);
        }
        let bloom_filter = metadata.bloom_filter_offset().zip(metadata.bloom_filter_length());
        let bloom_filter_range = bloom_filter.map(|(offset, length)| offset as u64..offset as u64 + length as u64);
        Chunk { statistics, bloom_filter_range, bloom_filter: OnceLock::new(), pages: OnceLock::new() }
    }
}

/// A field of strings, or of lists of them, as it is decoded from a dictionary. Any other stays as it is.
fn with_dictionary(field: &arrow_schema::Field) -> arrow_schema::Field {
    let dictionary = || DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8));
    field.clone().with_data_type(match field.data_type() {
        DataType::Utf8View => dictionary(),
        DataType::List(element) if *element.data_type() == DataType::Utf8View => {
            DataType::List(Arc::new(with_dictionary(element)))
        }
        other => other.clone(),
    })
}

impl Column {
    fn counts(&self, rows: &Range<u64>, nulls: Option<u64>) -> ColumnStatistics {
        let rows = rows.end - rows.start;
        let ordinary = rows - nulls.unwrap_or(0);
        let nans = if self.may_have_nans { ordinary } else { 0 };
        ColumnStatistics { field: self.field, nulls: nulls.unwrap_or(rows), nans, ordinary, ..Default::default() }
    }
}
