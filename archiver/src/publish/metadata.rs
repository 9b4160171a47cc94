//! The table metadata file: its schema and sort order, under our own field ids.

use std::sync::Arc;

use iceberg::spec::{
    ListType, NestedField, NullOrder, PrimitiveType, Schema, SortDirection, SortField, SortOrder, StructType,
    TableMetadata, TableMetadataBuilder, Transform, Type,
};
use serde_json::json;
use uuid::Uuid;

use super::TableState;
use crate::error::{Error, Result};
use crate::schema::{Field, FieldId, Kind};
use crate::store::Store;

pub(super) fn load(store: &Store, path: &str) -> Result<TableMetadata> {
    serde_json::from_slice(&store.get(path)?).map_err(|error| Error::damaged(&store.url_of(path), error))
}

pub(super) fn save(store: &Store, table: &TableMetadata, last_field_id: FieldId) -> Result<String> {
    let mut document = serde_json::to_value(table).map_err(|error| Error::Internal(error.to_string()))?;
    // The library only knows of the ids that some published schema had.
    document["last-column-id"] = table.last_column_id().max(last_field_id).into();
    let path = format!("metadata/{:05}-{}.metadata.json", table.last_sequence_number(), Uuid::new_v4());
    store.put(&path, document.to_string())?;
    Ok(path)
}

/// Goes through JSON because the library's constructor renumbers fields.
pub(super) fn create(store: &Store, state: &TableState) -> Result<TableMetadata> {
    let schema = schema(state)?;
    let document = json!({
        "format-version": 2,
        "table-uuid": state.uuid,
        "location": store.url(),
        "last-sequence-number": 0,
        "last-updated-ms": chrono::Utc::now().timestamp_millis(),
        "last-column-id": schema.highest_field_id(),
        "current-schema-id": schema.schema_id(),
        "schemas": [schema],
        "default-spec-id": 0,
        "partition-specs": [{"spec-id": 0, "fields": []}],
        "last-partition-id": 999,
        "default-sort-order-id": 0,
        "sort-orders": [SortOrder::unsorted_order()],
        // Tells other engines' maintenance not to delete files, which belong to the database.
        "properties": {"gc.enabled": "false"},
    });
    serde_json::from_value(document).map_err(|error| Error::Internal(error.to_string()))
}

/// Makes the state's schema and sort order the current ones.
pub(super) fn evolve(table: TableMetadata, state: &TableState) -> Result<TableMetadata> {
    let is_sortable = |id: &&FieldId| state.fields.iter().any(|field| field.id == **id && !field.kind.is_nested());
    let sort_fields = state.sort_by.iter().take_while(is_sortable).map(|&source_id| SortField {
        source_id,
        transform: Transform::Identity,
        direction: SortDirection::Ascending,
        null_order: NullOrder::Last,
    });
    let sort_order = SortOrder::builder().with_fields(sort_fields.collect::<Vec<_>>()).build_unbound()?;
    let builder = table.into_builder(None).add_current_schema(schema(state)?)?.add_sort_order(sort_order)?;
    Ok(builder.set_default_sort_order(TableMetadataBuilder::LAST_ADDED.into())?.build()?.metadata)
}

fn schema(state: &TableState) -> Result<Schema> {
    Ok(Schema::builder().with_fields(state.fields.iter().map(|field| nested_field(&field.as_declared()))).build()?)
}

fn nested_field(field: &Field) -> Arc<NestedField> {
    Arc::new(NestedField::optional(field.id, &field.name, iceberg_type(&field.kind)))
}

fn iceberg_type(kind: &Kind) -> Type {
    Type::Primitive(match kind {
        Kind::Boolean => PrimitiveType::Boolean,
        Kind::Int => PrimitiveType::Int,
        Kind::Long => PrimitiveType::Long,
        Kind::Float => PrimitiveType::Float,
        Kind::Double => PrimitiveType::Double,
        Kind::Decimal { precision, scale } => {
            PrimitiveType::Decimal { precision: (*precision).into(), scale: (*scale).into() }
        }
        Kind::Date => PrimitiveType::Date,
        Kind::Time => PrimitiveType::Time,
        Kind::Timestamp => PrimitiveType::Timestamp,
        Kind::Timestamptz => PrimitiveType::Timestamptz,
        Kind::String => PrimitiveType::String,
        Kind::Binary => PrimitiveType::Binary,
        Kind::Uuid => PrimitiveType::Uuid,
        Kind::List(element) => {
            let element = NestedField::list_element(element.id, iceberg_type(&element.kind), false);
            return Type::List(ListType::new(Arc::new(element)));
        }
        Kind::Struct(fields) => return Type::Struct(StructType::new(fields.iter().map(nested_field).collect())),
    })
}
