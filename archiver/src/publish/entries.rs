//! A data file as a manifest describes it.

use std::collections::HashMap;

use iceberg::spec::{DataContentType, DataFileBuilder, DataFileFormat, Datum, PrimitiveType, Schema};

use crate::data_file::DataFile;
use crate::error::{Error, Result};
use crate::filter::Scalar;
use crate::statistics::ColumnStatistics;
use crate::store::Store;

pub(super) type Entry = iceberg::spec::DataFile;

pub(super) fn parquet_entry(
    content: DataContentType,
    url: String,
    rows: u64,
    bytes: u64,
    add_details: impl FnOnce(&mut DataFileBuilder),
) -> Result<Entry> {
    let mut builder = DataFileBuilder::default();
    builder.content(content).file_format(DataFileFormat::Parquet).file_path(url);
    add_details(builder.record_count(rows).file_size_in_bytes(bytes));
    builder.build().map_err(|error| Error::Internal(error.to_string()))
}

/// Gives counts and bounds for the primitive top-level fields that are still in the schema.
pub(super) fn data_entry(store: &Store, file: &DataFile, schema: &Schema) -> Result<Entry> {
    let typed = |column: &ColumnStatistics| schema.field_by_id(column.field)?.field_type.as_primitive_type();
    let columns: Vec<_> = file.statistics.columns.iter().filter_map(|column| Some((column, typed(column)?))).collect();
    fn by_field<T>(
        columns: &[(&ColumnStatistics, &PrimitiveType)],
        value: impl Fn(&ColumnStatistics, &PrimitiveType) -> Option<T>,
    ) -> HashMap<i32, T> {
        columns.iter().filter_map(|(column, kind)| Some((column.field, value(column, kind)?))).collect()
    }
    parquet_entry(DataContentType::Data, store.url_of(&file.path), file.rows, file.bytes, |builder| {
        builder
            .column_sizes(by_field(&columns, |column, _| Some(column.bytes)))
            .value_counts(by_field(&columns, |_, _| Some(file.rows)))
            .null_value_counts(by_field(&columns, |column, _| Some(column.nulls)))
            .nan_value_counts(by_field(&columns, |column, kind| {
                matches!(kind, PrimitiveType::Float | PrimitiveType::Double).then_some(column.nans)
            }))
            .lower_bounds(by_field(&columns, |column, kind| datum(column.lower.as_ref()?, kind)))
            .upper_bounds(by_field(&columns, |column, kind| datum(column.upper.as_ref()?, kind)));
    })
}

/// Whether a field's type has been widened since the entry's manifest was written. Some readers take the types of
/// bounds from the manifest's own schema, and then skip files that match.
pub(super) fn has_widened_bounds(entry: &Entry, schema: &Schema) -> bool {
    entry.lower_bounds().iter().any(|(id, bound)| {
        schema.field_by_id(*id).is_some_and(|field| field.field_type.as_primitive_type() != Some(bound.data_type()))
    })
}

/// A bound in the field's current type, which may be wider than the one that the file was written with.
fn datum(bound: &Scalar, kind: &PrimitiveType) -> Option<Datum> {
    let bytes = match (bound, kind) {
        (Scalar::Bool(value), _) => vec![u8::from(*value)],
        (Scalar::Int(value), PrimitiveType::Decimal { .. }) => value.to_be_bytes().to_vec(),
        (Scalar::Int(value), PrimitiveType::Int | PrimitiveType::Date) => {
            i32::try_from(*value).ok()?.to_le_bytes().to_vec()
        }
        (Scalar::Int(value), _) => i64::try_from(*value).ok()?.to_le_bytes().to_vec(),
        (Scalar::Float(value), PrimitiveType::Float) => (*value as f32).to_le_bytes().to_vec(),
        (Scalar::Float(value), _) => value.to_le_bytes().to_vec(),
        (Scalar::Bytes(value), _) => value.clone(),
    };
    Datum::try_from_bytes(&bytes, kind.clone()).ok()
}
