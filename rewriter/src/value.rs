//! The value of a constant or a parameter.

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Float32Type, Float64Type, Int32Type, Int64Type, Time64MicrosecondType, TimestampMicrosecondType,
};
use arrow_array::{Array, StructArray};
use arrow_schema::DataType;

use crate::Interval;

/// A value in its stored form: dates and times are integers counted from 1970, and `numeric` and `jsonb` are text.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text(String),
    Bytes(Vec<u8>),
    Interval(Interval),
    List(Vec<Value>),
    /// An infinite date or timestamp, which can only be compared.
    Infinite {
        positive: bool,
    },
}

impl Value {
    /// The value at `row`, unless it is of a type that the engine never looks into.
    pub fn from_arrow(array: &dyn Array, row: usize) -> Option<Self> {
        if array.is_null(row) {
            return Some(Self::Null);
        }
        Some(match array.data_type() {
            DataType::Boolean => Self::Bool(array.as_boolean().value(row)),
            DataType::Int32 => Self::Integer(array.as_primitive::<Int32Type>().value(row).into()),
            DataType::Int64 => Self::Integer(array.as_primitive::<Int64Type>().value(row).into()),
            DataType::Date32 => Self::Integer(array.as_primitive::<Date32Type>().value(row).into()),
            DataType::Time64(_) => Self::Integer(array.as_primitive_opt::<Time64MicrosecondType>()?.value(row).into()),
            DataType::Timestamp(..) => {
                Self::Integer(array.as_primitive_opt::<TimestampMicrosecondType>()?.value(row).into())
            }
            DataType::Float32 => Self::Float(array.as_primitive::<Float32Type>().value(row).into()),
            DataType::Float64 => Self::Float(array.as_primitive::<Float64Type>().value(row)),
            DataType::Utf8View => Self::Text(array.as_string_view().value(row).to_owned()),
            DataType::BinaryView => Self::Bytes(array.as_binary_view().value(row).to_vec()),
            DataType::FixedSizeBinary(_) => Self::Bytes(array.as_fixed_size_binary().value(row).to_vec()),
            DataType::Struct(_) => Self::Interval(interval(array.as_struct(), row)?),
            DataType::List(_) => {
                let items = array.as_list::<i32>().value(row);
                Self::List((0..items.len()).map(|item| Self::from_arrow(&items, item)).collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }
}

fn interval(array: &StructArray, row: usize) -> Option<Interval> {
    let [months, days, micros] = array.columns() else { return None };
    Some(Interval {
        months: months.as_primitive_opt::<Int32Type>()?.value(row),
        days: days.as_primitive_opt::<Int32Type>()?.value(row),
        micros: micros.as_primitive_opt::<Int64Type>()?.value(row),
    })
}
