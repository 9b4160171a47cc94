//! Opens Parquet files of any origin for the archive's own reader: checks the footer, works out what the columns
//! mean, and keeps from the reader the conditions that it would misjudge.

use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, TimeUnit};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{ConvertedType, LogicalType, SortOrder, Type as PhysicalType};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type, TypePtr};

use super::meaning::{Meaning, children, map_children};
use super::source::{Failure, too_deep, too_large};
use super::{MAX_BLOCK_BYTES, MAX_ROW_BYTES};
use crate::error::{Fault, Result};
use crate::filter::Filter;
use crate::read::{Batches, ParquetFile, ReadCounters};
use crate::schema::FieldId;
use crate::store::Object;
use crate::thrift::{self, Flaw};

/// Most footers fit in a first read of this size.
const TAIL_BYTES: u64 = 64 << 10;

/// The reader keeps a filter's columns for a whole row group, so a larger one is left for its caller to filter.
const MOST_FILTERED_BYTES: usize = 64 << 20;
/// What a value may take in memory, however little it takes in the file.
const VALUE_BYTES: usize = 16;

pub(super) struct File {
    object: Object,
    metadata: Arc<ParquetMetaData>,
    reader: Arc<ParquetFile>,
    pub fields: Vec<FieldRef>,
}

/// The rows of one row group that may match a filter.
pub(super) struct Selection {
    row_group: usize,
    positions: Vec<Range<u64>>,
    filter: Filter,
}

impl Selection {
    pub fn rows(&self) -> u64 {
        self.positions.iter().map(|range| range.end - range.start).sum()
    }
}

impl File {
    pub fn open(object: &Object) -> Result<Self, Failure> {
        let footer = read_footer(object)?;
        let declared = ParquetMetaDataReader::decode_schema(&footer)?;
        let schema = SchemaDescriptor::new(as_decoded(&declared.root_schema_ptr())?);
        let options = ParquetMetaDataOptions::new().with_schema(Arc::new(schema));
        let metadata =
            Arc::new(with_row_total(ParquetMetaDataReader::decode_metadata_with_options(&footer, Some(&options))?)?);

        let plain = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let found = ArrowReaderMetadata::try_new(Arc::clone(&metadata), plain)?;
        let mut variants = Vec::new();
        find_variants(declared.root_schema(), &mut variants);
        let mut leaves = declared.columns().iter();
        let fields = found.schema().fields().iter().map(|field| Arc::new(describe(field, &mut leaves, &variants)));
        let fields: Vec<_> = fields.collect();
        let unmarked = fields.iter().map(|field| Meaning::unmark(field)).collect();
        let reader = ParquetFile::of_user(object.clone(), Arc::clone(&metadata), unmarked);
        Ok(Self { object: object.clone(), metadata, reader, fields })
    }

    /// The filter's field ids are places among the fields.
    pub fn select(&self, filter: &Filter, counters: &ReadCounters) -> Result<Vec<Selection>> {
        let only = |filter: &Filter, suits: &dyn Fn(usize) -> bool| {
            filter.replace(&|condition| match *condition {
                Filter::IsNull(field) | Filter::IsNotNull(field)
                    if !self.fields[field as usize].data_type().is_nested() =>
                {
                    condition.clone()
                }
                Filter::Compare(field, ..) | Filter::In(field, _) if suits(field as usize) => condition.clone(),
                _ => Filter::TRUE,
            })
        };
        let for_statistics = only(filter, &|field| self.has_sound_bounds(field));
        let for_values =
            only(&for_statistics, &|field| !matches!(self.fields[field].data_type(), DataType::Int8 | DataType::Int16));

        let mut selected = self.reader.select(&for_statistics, counters)?;
        selected.retain(|range| !range.is_empty());
        let selections = self.reader.by_row_group(&selected, counters)?.into_iter().map(|(row_group, positions)| {
            let mut selection = Selection { row_group, positions, filter: Filter::TRUE };
            let tested = for_values.fields();
            let row_bytes =
                self.reader.row_bytes(selection.row_group, &tested)?.saturating_add(VALUE_BYTES * tested.len());
            if row_bytes.saturating_mul(selection.rows() as usize) <= MOST_FILTERED_BYTES {
                selection.filter = for_values.clone();
            }
            Ok(selection)
        });
        selections.collect()
    }

    pub fn read(&self, selection: &Selection, columns: &[usize]) -> Result<Batches> {
        let fields: Vec<_> = columns.iter().map(|&column| column as FieldId).collect();
        if self.reader.row_bytes(selection.row_group, &fields)? > MAX_ROW_BYTES {
            return Err(too_large(&self.object, "a row", MAX_ROW_BYTES as u64));
        }
        // The object counts its own bytes.
        self.reader.read(&fields, &selection.positions, Some(&selection.filter), &Arc::default())
    }

    /// Old writers ordered bytes as signed, and some let a NaN into a float's bounds.
    fn has_sound_bounds(&self, field: usize) -> bool {
        let schema = self.metadata.file_metadata().schema_descr();
        let leaf = (0..schema.num_columns()).find(|&leaf| schema.get_column_root_idx(leaf) == field);
        leaf.filter(|_| !self.fields[field].data_type().is_nested()).is_some_and(|leaf| {
            let mut recorded = self.metadata.row_groups().iter().filter_map(|group| group.column(leaf).statistics());
            match schema.column(leaf).physical_type() {
                PhysicalType::INT32 | PhysicalType::INT64 => schema.column(leaf).sort_order() == SortOrder::SIGNED,
                PhysicalType::BYTE_ARRAY | PhysicalType::FIXED_LEN_BYTE_ARRAY => {
                    recorded.all(|it| !it.is_min_max_deprecated() || it.min_bytes_opt().is_none())
                }
                _ => false,
            }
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
    match thrift::check(&footer) {
        Ok(()) => Ok(footer),
        Err(Flaw::Damaged) => Err(object.damaged("its footer makes no sense")),
        Err(Flaw::TooDeep) => Err(too_deep(object)),
    }
}

/// Some writers leave the file's own count at zero, and the library would then read no row of any row group.
fn with_row_total(metadata: ParquetMetaData) -> Result<ParquetMetaData, Failure> {
    let mut counts = metadata.row_groups().iter().map(|group| group.num_rows());
    let rows = counts.try_fold(0i64, |sum, rows| sum.checked_add(rows).filter(|_| rows >= 0));
    let rows = rows.ok_or("its numbers of rows make no sense")?;
    let file = metadata.file_metadata();
    let (writer, orders) = (file.created_by().map(str::to_owned), file.column_orders().cloned());
    let file = FileMetaData::new(file.version(), rows, writer, None, file.schema_descr_ptr(), orders);
    Ok(ParquetMetaData::new(file, metadata.into_builder().take_row_groups()))
}

/// The library would drop an interval's months, so it is told that these are plain bytes. It checks that text is
/// UTF-8 only in plain strings, so it is told that enums and JSON are those.
fn as_decoded(node: &TypePtr) -> ParquetResult<TypePtr> {
    let basic_info = node.get_basic_info().clone();
    Ok(Arc::new(match &**node {
        Type::GroupType { fields, .. } => {
            Type::GroupType { basic_info, fields: fields.iter().map(as_decoded).collect::<ParquetResult<_>>()? }
        }
        _ if basic_info.converted_type() == ConvertedType::INTERVAL => {
            let bytes = Type::primitive_type_builder(node.name(), PhysicalType::FIXED_LEN_BYTE_ARRAY);
            bytes.with_length(12).with_repetition(basic_info.repetition()).build()?
        }
        _ if matches!(basic_info.converted_type(), ConvertedType::ENUM | ConvertedType::JSON) => {
            let text = Type::primitive_type_builder(node.name(), PhysicalType::BYTE_ARRAY);
            let text = text.with_converted_type(ConvertedType::UTF8).with_repetition(basic_info.repetition());
            text.with_id(basic_info.has_id().then(|| basic_info.id())).build()?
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
    let is_narrow = leaf.physical_type() != PhysicalType::BYTE_ARRAY && leaf.type_length() <= 8;
    let (meaning, data_type) = match (leaf.converted_type(), field.data_type()) {
        (ConvertedType::INTERVAL, bytes) => (Meaning::Interval, bytes.clone()),
        (ConvertedType::BSON, _) => (Meaning::Bson, DataType::BinaryView),
        (ConvertedType::JSON, _) => (Meaning::Json, DataType::Utf8View),
        (_, DataType::Utf8) => (Meaning::Plain, DataType::Utf8View),
        (_, DataType::Binary) => (Meaning::Plain, DataType::BinaryView),
        (_, &DataType::Decimal128(precision @ ..=18, scale)) if is_narrow && leaf.path().parts().len() == 1 => {
            (Meaning::Plain, DataType::Decimal64(precision, scale))
        }
        // Nanoseconds would overflow before 1677 and after 2262.
        _ if leaf.physical_type() == PhysicalType::INT96 => {
            (Meaning::Plain, DataType::Timestamp(TimeUnit::Microsecond, None))
        }
        (_, other) => (Meaning::Plain, other.clone()),
    };
    meaning.mark(field.clone().with_data_type(data_type))
}
