//! Reads Parquet files of any origin, a row group at a time.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Schema, TimeUnit};
use bytes::{Buf, Bytes};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::{ConvertedType, LogicalType, SortOrder, Type as PhysicalType};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
};
use parquet::file::reader::{ChunkReader, Length};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type, TypePtr};

use super::meaning::{Meaning, children, map_children};
use super::parquet_footer::{self, Flaw};
use super::source::{Batches, Failure, Reader, too_deep, too_large};
use super::{BATCH_BYTES, BATCH_ROWS, MAX_BLOCK_BYTES, MAX_ROW_BYTES};
use crate::error::{Fault, Result};
use crate::filter::Filter;
use crate::statistics::{ColumnStatistics, chunk_bounds};
use crate::store::Object;

/// Most footers fit in a first read of this size.
const TAIL_BYTES: u64 = 64 << 10;

/// How much of a row group is fetched from an object store at once. The rest comes page by page.
const PREFETCH_BYTES: u64 = 64 << 20;

pub(super) struct File {
    object: Object,
    metadata: ArrowReaderMetadata,
    fields: Vec<FieldRef>,
}

impl File {
    pub fn open(object: &Object) -> Result<Self, Failure> {
        let footer = read_footer(object)?;
        let declared = ParquetMetaDataReader::decode_schema(&footer)?;
        let schema = SchemaDescriptor::new(without_intervals(&declared.root_schema_ptr())?);
        let options = ParquetMetaDataOptions::new().with_schema(Arc::new(schema));
        let metadata =
            Arc::new(with_row_total(ParquetMetaDataReader::decode_metadata_with_options(&footer, Some(&options))?));

        let plain = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let found = ArrowReaderMetadata::try_new(Arc::clone(&metadata), plain.clone())?;
        let mut variants = Vec::new();
        find_variants(declared.root_schema(), &mut variants);
        let mut leaves = declared.columns().iter();
        let fields = found.schema().fields().iter().map(|field| Arc::new(describe(field, &mut leaves, &variants)));
        let fields: Vec<_> = fields.collect();
        let wanted = Schema::new(fields.iter().map(|field| Meaning::unmark(field)).collect::<Vec<_>>());
        let metadata = ArrowReaderMetadata::try_new(metadata, plain.with_schema(Arc::new(wanted)))?;
        Ok(Self { object: object.clone(), metadata, fields })
    }

    fn chunks(&self, part: usize, column: usize) -> impl Iterator<Item = &ColumnChunkMetaData> {
        let schema = self.metadata.parquet_schema();
        let chunks = self.metadata.metadata().row_group(part).columns().iter().enumerate();
        chunks.filter(move |(leaf, _)| schema.get_column_root_idx(*leaf) == column).map(|(_, chunk)| chunk)
    }
}

impl Reader for File {
    fn fields(&self) -> &[FieldRef] {
        &self.fields
    }

    fn part_rows(&self) -> Vec<Option<u64>> {
        self.metadata.metadata().row_groups().iter().map(|group| Some(group.num_rows() as u64)).collect()
    }

    fn read(&self, part: usize, columns: &[usize]) -> Result<Batches, Failure> {
        let chunks: Vec<_> = columns.iter().flat_map(|&column| self.chunks(part, column)).collect();
        let rows = self.metadata.metadata().row_group(part).num_rows().max(1) as usize;
        let row_bytes =
            chunks.iter().map(|chunk| chunk.uncompressed_size() as usize / rows).fold(1, usize::saturating_add);
        if row_bytes > MAX_ROW_BYTES {
            return Err(too_large(&self.object, "a row", MAX_ROW_BYTES as u64).into());
        }
        let mut budget = if self.object.is_remote() { PREFETCH_BYTES } else { 0 };
        let ranges = chunks.iter().map(|chunk| chunk.byte_range()).map(|(start, length)| start..start + length);
        let mut take =
            |range: &Range<u64>| budget.checked_sub(range.end - range.start).map(|left| budget = left).is_some();
        let ranges: Vec<_> = ranges.filter(|range| take(range)).collect();
        let prefetched = ranges.iter().map(|range| range.start).zip(self.object.read_each(&ranges)?).collect();

        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(
            Pages { object: self.object.clone(), prefetched },
            self.metadata.clone(),
        );
        let reader = reader
            .with_row_groups(vec![part])
            .with_projection(ProjectionMask::roots(self.metadata.parquet_schema(), columns.iter().copied()))
            .with_batch_size((BATCH_BYTES / row_bytes).clamp(1, BATCH_ROWS));
        Ok(Box::new(reader.build()?.map(|batch| Ok(batch?))))
    }

    fn may_match(&self, part: usize, filter: &Filter) -> bool {
        let rows = self.metadata.metadata().row_group(part).num_rows() as u64;
        filter.may_hold(&mut |column, condition| {
            let is_flat = !self.fields[column as usize].data_type().is_nested();
            let chunk = self.chunks(part, column as usize).next().filter(|_| is_flat);
            let Some((chunk, recorded)) = chunk.and_then(|chunk| Some((chunk, chunk.statistics()?))) else {
                return true;
            };
            let nulls = recorded.null_count_opt();
            let ordinary = rows.saturating_sub(nulls.unwrap_or(0));
            let mut statistics = ColumnStatistics { nulls: nulls.unwrap_or(rows), ordinary, ..Default::default() };
            // Old writers ordered bytes as signed, and some let a NaN into a float's bounds.
            let bounds_hold = match chunk.column_type() {
                PhysicalType::INT32 | PhysicalType::INT64 => chunk.column_descr().sort_order() == SortOrder::SIGNED,
                PhysicalType::BYTE_ARRAY | PhysicalType::FIXED_LEN_BYTE_ARRAY => !recorded.is_min_max_deprecated(),
                _ => false,
            };
            if bounds_hold {
                (statistics.lower, statistics.upper) = chunk_bounds(chunk);
            }
            statistics.admits(condition)
        })
    }
}

fn read_footer(object: &Object) -> Result<Bytes> {
    let tail = object.read(object.size.saturating_sub(TAIL_BYTES)..object.size)?;
    let length = match tail.last_chunk() {
        Some(&[a, b, c, d, b'P', b'A', b'R', b'1']) => u64::from(u32::from_le_bytes([a, b, c, d])),
        Some([.., b'P', b'A', b'R', b'E']) => return Err(object.refuse(Fault::Unsupported, "it is encrypted")),
        _ => return Err(object.damaged("it does not end as a Parquet file does")),
    };
    let start = object.size.checked_sub(length + 8).ok_or_else(|| object.damaged("it is shorter than its footer"))?;
    let footer = match tail.len().checked_sub(length as usize + 8) {
        Some(offset) => tail.slice(offset..tail.len() - 8),
        None if length > MAX_BLOCK_BYTES => return Err(too_large(object, "its footer", MAX_BLOCK_BYTES)),
        None => object.read(start..start + length)?,
    };
    match parquet_footer::check(&footer) {
        Ok(()) => Ok(footer),
        Err(Flaw::Damaged) => Err(object.damaged("its footer makes no sense")),
        Err(Flaw::TooDeep) => Err(too_deep(object)),
    }
}

/// Some writers leave the file's own count at zero, and the library would then read no row of any row group.
fn with_row_total(metadata: ParquetMetaData) -> ParquetMetaData {
    let rows = metadata.row_groups().iter().map(|group| group.num_rows()).fold(0, i64::saturating_add);
    let file = metadata.file_metadata();
    let (writer, orders) = (file.created_by().map(str::to_owned), file.column_orders().cloned());
    let file = FileMetaData::new(file.version(), rows, writer, None, file.schema_descr_ptr(), orders);
    ParquetMetaData::new(file, metadata.into_builder().take_row_groups())
}

/// The library would drop an interval's months, so it is told that these are plain bytes.
fn without_intervals(node: &TypePtr) -> ParquetResult<TypePtr> {
    let basic_info = node.get_basic_info().clone();
    Ok(Arc::new(match &**node {
        Type::GroupType { fields, .. } => {
            Type::GroupType { basic_info, fields: fields.iter().map(without_intervals).collect::<ParquetResult<_>>()? }
        }
        _ if basic_info.converted_type() == ConvertedType::INTERVAL => {
            let bytes = Type::primitive_type_builder(node.name(), PhysicalType::FIXED_LEN_BYTE_ARRAY);
            bytes.with_length(12).with_repetition(basic_info.repetition()).build()?
        }
        _ => return Ok(Arc::clone(node)),
    }))
}

fn find_variants<'a>(node: &'a Type, names: &mut Vec<&'a str>) {
    if matches!(node.get_basic_info().logical_type_ref(), Some(LogicalType::Variant { .. })) {
        names.push(node.name());
    } else if node.is_group() {
        node.get_fields().iter().for_each(|child| find_variants(child, names));
    }
}

/// Chooses the Arrow types to read a field as, and notes what they mean. `leaves` are its Parquet columns, in order.
fn describe<'a>(field: &Field, leaves: &mut impl Iterator<Item = &'a ColumnDescPtr>, variants: &[&str]) -> Field {
    if field.data_type().is_nested() {
        let has_metadata = children(field.data_type()).iter().any(|child| child.name() == "metadata");
        let is_variant = has_metadata && variants.contains(&field.name().as_str());
        let field = map_children(field, |child| describe(child, leaves, variants));
        return if is_variant { Meaning::Variant.mark(field) } else { field };
    }
    let Some(leaf) = leaves.next() else { return field.clone() };
    let (meaning, data_type) = match (leaf.converted_type(), field.data_type()) {
        (ConvertedType::INTERVAL, bytes) => (Meaning::Interval, bytes.clone()),
        (ConvertedType::BSON, _) => (Meaning::Bson, DataType::BinaryView),
        (ConvertedType::JSON, _) => (Meaning::Json, DataType::Utf8View),
        (ConvertedType::ENUM, _) | (_, DataType::Utf8) => (Meaning::Plain, DataType::Utf8View),
        (_, DataType::Binary) => (Meaning::Plain, DataType::BinaryView),
        // Nanoseconds would overflow before 1677 and after 2262.
        _ if leaf.physical_type() == PhysicalType::INT96 => {
            (Meaning::Plain, DataType::Timestamp(TimeUnit::Microsecond, None))
        }
        (_, other) => (Meaning::Plain, other.clone()),
    };
    meaning.mark(field.clone().with_data_type(data_type))
}

/// Serves the library's reads, from what was prefetched where it can.
struct Pages {
    object: Object,
    prefetched: Vec<(u64, Bytes)>,
}

impl Pages {
    /// From a position to the end of its column chunk.
    fn prefetched_from(&self, position: u64) -> Option<Bytes> {
        let holds = |(start, bytes): &&(u64, Bytes)| (*start..start + bytes.len() as u64).contains(&position);
        self.prefetched.iter().find(holds).map(|(start, bytes)| bytes.slice((position - start) as usize..))
    }
}

impl Length for Pages {
    fn len(&self) -> u64 {
        self.object.size
    }
}

impl ChunkReader for Pages {
    type T = Box<dyn Read>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        Ok(match self.prefetched_from(start) {
            Some(bytes) => Box::new(bytes.reader()),
            None => Box::new(self.object.stream_from(start)),
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        match self.prefetched_from(start).filter(|bytes| bytes.len() >= length) {
            Some(bytes) => Ok(bytes.slice(..length)),
            None => {
                self.object.read(start..start + length as u64).map_err(|error| ParquetError::External(error.into()))
            }
        }
    }
}
