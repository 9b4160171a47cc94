//! The columns of a table, as Iceberg sees them, and their one Arrow form.
//!
//! Every field is optional. A field has the same Arrow type on its way into a file and out of it.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::extension::Uuid as UuidExtension;
use arrow_schema::{DataType, TimeUnit};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use serde::{Deserialize, Serialize};

/// An Iceberg field id: positive, unique within a table, and never reused.
pub type FieldId = i32;

/// Names a row of one leaf for as long as it lives, whichever file holds it.
pub type RowId = u64;

/// The id of the column that holds row ids. It is in no Iceberg schema, and below the range that Iceberg reserves.
pub const ROW_ID_FIELD: FieldId = 2_000_000_000;

/// The first of the ids that a file gives to the columns for members of its `jsonb` documents. They are its own.
pub(crate) const MEMBER_FIELDS: FieldId = ROW_ID_FIELD + 1;

/// Added to the id of a column of vectors, this gives the id of the column that sketches them, which is in no Iceberg
/// schema either.
pub const SKETCH_FIELDS: FieldId = 1_000_000_000;

/// The time zone in the Arrow type of [`Kind::Timestamptz`].
pub const UTC: &str = "+00:00";

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    pub id: FieldId,
    pub name: String,
    pub kind: Kind,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Decimal { precision: u8, scale: u8 },
    Date,
    Time,
    Timestamp,
    Timestamptz,
    String,
    Binary,
    Uuid,
    List(Box<Field>),
    Struct(Vec<Field>),
}

impl Field {
    pub fn new(id: FieldId, name: impl Into<String>, kind: Kind) -> Self {
        Self { id, name: name.into(), kind }
    }

    /// The Arrow field, with the field id in its metadata.
    pub fn arrow(&self) -> arrow_schema::Field {
        let metadata = HashMap::from([(PARQUET_FIELD_ID_META_KEY.to_owned(), self.id.to_string())]);
        let field = arrow_schema::Field::new(&self.name, self.kind.arrow(), true).with_metadata(metadata);
        if self.kind == Kind::Uuid { field.with_extension_type(UuidExtension) } else { field }
    }

    /// The field as Parquet and Iceberg declare it. Iceberg wants a decimal of one digit in 32 bits, which the Parquet
    /// writer does only from two digits on.
    pub(crate) fn as_declared(&self) -> Field {
        let kind = match &self.kind {
            Kind::Decimal { precision: 1, scale } => Kind::Decimal { precision: 2, scale: *scale },
            Kind::List(element) => Kind::List(Box::new(element.as_declared())),
            Kind::Struct(fields) => Kind::Struct(fields.iter().map(Field::as_declared).collect()),
            other => other.clone(),
        };
        Field::new(self.id, &self.name, kind)
    }
}

impl Kind {
    pub fn arrow(&self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Int => DataType::Int32,
            Self::Long => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal { precision: precision @ ..=18, scale } => DataType::Decimal64(*precision, *scale as i8),
            Self::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale as i8),
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Timestamptz => DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into())),
            Self::String => DataType::Utf8View,
            Self::Binary => DataType::BinaryView,
            Self::Uuid => DataType::FixedSizeBinary(16),
            Self::List(element) => DataType::List(Arc::new(element.arrow())),
            Self::Struct(fields) => DataType::Struct(fields.iter().map(Field::arrow).collect()),
        }
    }

    /// Lists and structs have no order, bounds or Bloom filter.
    pub fn is_nested(&self) -> bool {
        matches!(self, Self::List(_) | Self::Struct(_))
    }
}
