//! What a file says about a column that its Arrow type does not. It travels in the field's metadata.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef};
use serde::{Deserialize, Serialize};

use super::Notation;

const KEY: &str = "coldfront.meaning";

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Meaning {
    Plain,
    Uuid,
    Json,
    Bson,
    Variant,
    /// Twelve bytes: months, days and milliseconds.
    Interval,
    /// A timestamp as a decimal number of seconds, which has room for every year.
    Seconds {
        is_utc: bool,
    },
    Char(u32),
    Varchar(u32),
    /// Text as PostgreSQL reads it, of any type.
    CsvCell(Notation),
    /// A JSON value, of any type.
    JsonCell(Notation),
}

impl Meaning {
    pub fn of(field: &Field) -> Self {
        let marked = field.metadata().get(KEY).and_then(|text| serde_json::from_str(text).ok());
        marked.unwrap_or(match (field.extension_type_name(), field.data_type()) {
            (Some("arrow.uuid"), DataType::FixedSizeBinary(16)) => Self::Uuid,
            (Some("arrow.json"), DataType::Utf8View) => Self::Json,
            _ => Self::Plain,
        })
    }

    pub fn mark(self, mut field: Field) -> Field {
        if self != Self::Plain {
            field.metadata_mut().insert(KEY.into(), serde_json::to_string(&self).expect("a meaning is plain data"));
        }
        field
    }

    /// The field and its children as a library knows them.
    pub fn unmark(field: &Field) -> Field {
        let mut field = map_children(field, Self::unmark);
        field.metadata_mut().remove(KEY);
        field
    }

    /// A column of CSV or JSON cells.
    pub fn cells(self, name: &str) -> FieldRef {
        Arc::new(self.mark(Field::new(name, DataType::Utf8View, true)))
    }
}

pub(super) fn children(data_type: &DataType) -> Vec<FieldRef> {
    match data_type {
        DataType::List(child) | DataType::Map(child, _) => vec![Arc::clone(child)],
        DataType::Struct(fields) => fields.to_vec(),
        DataType::Union(fields, _) => fields.iter().map(|(_, field)| Arc::clone(field)).collect(),
        _ => Vec::new(),
    }
}

/// The field with each of its children replaced, in order.
pub(super) fn map_children(field: &Field, mut change: impl FnMut(&Field) -> Field) -> Field {
    let mut change = |child: &FieldRef| Arc::new(change(child));
    field.clone().with_data_type(match field.data_type() {
        DataType::List(child) => DataType::List(change(child)),
        DataType::Map(child, is_sorted) => DataType::Map(change(child), *is_sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(change).collect()),
        DataType::Union(fields, mode) => {
            DataType::Union(fields.iter().map(|(id, child)| (id, change(child))).collect(), *mode)
        }
        other => other.clone(),
    })
}

pub(super) fn depth(field: &Field) -> usize {
    children(field.data_type()).iter().map(|child| 1 + depth(child)).max().unwrap_or(0)
}
