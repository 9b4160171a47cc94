//! The few DuckDB types that values travel as.
//!
//! Dates, times and decimals are plain integers to DuckDB, so none of its own rules for them can reach an answer.

use std::fmt;

use duckdb_neo::connection::{Connection, FFILink};
use duckdb_neo::logical_type::LogicalType;
use duckdb_neo::types::HugeInt;
use duckdb_neo::value::{Value as EngineValue, ValueInput};

use super::Error;
use crate::Value;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Physical {
    Boolean,
    Byte,
    Integer,
    BigInt,
    HugeInt,
    Hash,
    Float,
    Double,
    Varchar,
    Blob,
    Interval,
    List(Box<Physical>),
}

impl fmt::Display for Physical {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Boolean => "BOOLEAN",
            Self::Byte => "UTINYINT",
            Self::Integer => "INTEGER",
            Self::BigInt => "BIGINT",
            Self::HugeInt => "HUGEINT",
            Self::Hash => "UBIGINT",
            Self::Float => "FLOAT",
            Self::Double => "DOUBLE",
            Self::Varchar => "VARCHAR",
            Self::Blob => "BLOB",
            Self::Interval => "INTERVAL",
            Self::List(element) => return write!(out, "{element}[]"),
        })
    }
}

impl Physical {
    pub(super) fn logical(&self, connection: &Connection) -> Result<LogicalType, Error> {
        Ok(LogicalType::from_text(connection, &self.to_string())?)
    }

    /// The value as a parameter of this type.
    pub(super) fn bind(&self, value: &Value, connection: &Connection) -> Result<EngineValue, Error> {
        let mismatch = || Error::Engine(format!("a parameter is not of type {self}"));
        let input = match (value, self) {
            (Value::Null, _) => return Ok(EngineValue::null(connection, &self.logical(connection)?)?),
            (Value::List(items), Self::List(element)) => {
                let children =
                    items.iter().map(|item| element.bind(item, connection)).collect::<Result<Vec<_>, _>>()?;
                let list = ValueInput::List { child_type: &element.logical(connection)?, children: &children };
                return Ok(connection.create_value(list)?);
            }
            (&Value::Bool(value), Self::Boolean) => ValueInput::Bool(value),
            (&Value::Integer(value), Self::Integer) => ValueInput::Int(value.try_into().map_err(|_| mismatch())?),
            (&Value::Integer(value), Self::BigInt) => ValueInput::BigInt(value.try_into().map_err(|_| mismatch())?),
            (&Value::Integer(value), Self::HugeInt) => {
                ValueInput::HugeInt(HugeInt { lower: value as u64, upper: (value >> 64) as i64 })
            }
            (&Value::Float(value), Self::Float) => ValueInput::Float(value as f32),
            (&Value::Float(value), Self::Double) => ValueInput::Double(value),
            (Value::Text(text), Self::Varchar) => ValueInput::Varchar(text),
            (Value::Bytes(bytes), Self::Blob) => ValueInput::Blob(bytes),
            _ => return Err(mismatch()),
        };
        Ok(connection.create_value(input)?)
    }
}
