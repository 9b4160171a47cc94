//! The PostgreSQL types for a file's columns. Each holds every value of its column exactly.
//!
//! CSV and JSON are read to the end for this, since one late `007` makes a column of numbers text.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_schema::{DataType, Field};
use chrono::{NaiveDate, NaiveTime};
use serde_json::value::RawValue;

use super::cells::is_digits;
use super::matching::position_by_name;
use super::meaning::Meaning;
use super::{Format, MAX_COLUMNS, Notation, Source};
use crate::error::{Fault, Result};
use crate::filter::Filter;
use crate::read::ReadCounters;

const MAX_NAME_BYTES: usize = 63;
const SYSTEM_COLUMNS: [&str; 6] = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];

#[derive(Debug, Clone, PartialEq)]
pub enum SqlType {
    /// Only NULL has been seen.
    Unknown,
    Boolean,
    Smallint,
    Integer,
    Bigint,
    /// With precision and scale, if they are declared.
    Numeric(Option<(u8, i8)>),
    Real,
    Double,
    Text,
    Char(u32),
    Varchar(u32),
    Bytea,
    Date,
    Time,
    Timestamp,
    Timestamptz,
    Interval,
    Uuid,
    Json,
    Jsonb,
    Array(Box<SqlType>),
    Record(Vec<(String, SqlType)>),
}

impl SqlType {
    pub(super) fn of(field: &Field) -> Self {
        use DataType::*;
        match (Meaning::of(field), field.data_type()) {
            (Meaning::Uuid, _) => Self::Uuid,
            (Meaning::Json, _) => Self::Json,
            (Meaning::Bson | Meaning::Variant, _) => Self::Jsonb,
            (Meaning::Interval, _) | (_, Interval(_) | Duration(_)) => Self::Interval,
            (Meaning::Seconds { is_utc: true }, _) | (_, Timestamp(_, Some(_))) => Self::Timestamptz,
            (Meaning::Seconds { .. }, _) | (_, Timestamp(..)) => Self::Timestamp,
            (Meaning::Char(length @ 1..), _) => Self::Char(length),
            (Meaning::Varchar(length @ 1..), _) => Self::Varchar(length),
            (Meaning::CsvCell(_) | Meaning::JsonCell(_), _) | (_, Null) => Self::Unknown,
            (_, Boolean) => Self::Boolean,
            (_, Int8 | UInt8 | Int16) => Self::Smallint,
            (_, UInt16 | Int32) => Self::Integer,
            (_, UInt32 | Int64) => Self::Bigint,
            (_, UInt64) => Self::Numeric(Some((20, 0))),
            (_, Float16 | Float32) => Self::Real,
            (_, Float64) => Self::Double,
            (_, &(Decimal32(digits, scale) | Decimal64(digits, scale))) => Self::Numeric(Some((digits, scale))),
            (_, &(Decimal128(digits, scale) | Decimal256(digits, scale))) => {
                Self::Numeric((digits > 0).then_some((digits, scale)))
            }
            (_, Binary | BinaryView | FixedSizeBinary(_)) => Self::Bytea,
            (_, Date32) => Self::Date,
            (_, Time32(_) | Time64(_)) => Self::Time,
            (_, List(element)) if matches!(element.data_type(), List(_)) => Self::Jsonb,
            (_, List(element)) => Self::Array(Box::new(Self::of(element))),
            (_, Struct(fields)) if !fields.is_empty() => {
                let names = distinct_names(fields.iter().map(|field| field.name().clone()));
                Self::Record(names.into_iter().zip(fields.iter().map(|field| Self::of(field))).collect())
            }
            (_, Struct(_) | Map(..) | Union(..)) => Self::Jsonb,
            _ => Self::Text,
        }
    }

    /// A type for the values of both. `otherwise` holds anything.
    fn widen(self, other: Self, otherwise: &Self) -> Self {
        use SqlType::*;
        let integers = [Smallint, Integer, Bigint];
        let rank = |integer: &Self| integers.iter().position(|listed| listed == integer);
        match (self, other) {
            (one, other) if one == other => one,
            (Unknown, known) | (known, Unknown) => known,
            (one, other) if rank(&one).and(rank(&other)).is_some() => {
                if rank(&one) < rank(&other) {
                    other
                } else {
                    one
                }
            }
            (Smallint | Integer | Bigint | Numeric(_), Smallint | Integer | Bigint | Numeric(_)) => Numeric(None),
            (Smallint | Integer | Real | Double, Smallint | Integer | Real | Double) => Double,
            (Bigint | Numeric(_), Real | Double) | (Real | Double, Bigint | Numeric(_)) => Numeric(None),
            (Date | Timestamp, Date | Timestamp) => Timestamp,
            (Array(one), Array(other)) => Array(Box::new(one.widen(*other, otherwise))),
            (one, other) if one.is_written_as_string() && other.is_written_as_string() => Text,
            (Json | Jsonb | Array(_) | Record(_), Json | Jsonb | Array(_) | Record(_)) => Jsonb,
            _ => otherwise.clone(),
        }
    }

    fn is_written_as_string(&self) -> bool {
        matches!(self, Self::Text | Self::Date | Self::Time | Self::Timestamp | Self::Timestamptz | Self::Uuid)
    }
}

/// The narrowest type that a CSV cell can be read as without changing how it reads.
pub(super) fn type_of_cell(cell: &str) -> SqlType {
    match cell.trim() {
        "" => SqlType::Unknown,
        word if ["true", "false", "t", "f"].iter().any(|listed| listed.eq_ignore_ascii_case(word)) => SqlType::Boolean,
        "NaN" | "Infinity" | "-Infinity" => SqlType::Numeric(None),
        text => type_of_number(text).unwrap_or_else(|| type_of_string(text)),
    }
}

/// Leading zeros and plus signs belong to codes and telephone numbers.
fn type_of_number(text: &str) -> Option<SqlType> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).map_or((text, None), |(left, right)| (left, Some(right)));
    let unsigned = mantissa.strip_prefix('-').unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
    // A code such as 12E345 has neither a point nor a sign after the letter.
    let is_exponent = |exponent: &str| {
        exponent.parse::<i16>().is_ok_and(|power| (-400..=400).contains(&power))
            && (unsigned.contains('.') || exponent.starts_with(['+', '-']))
    };
    let is_number = is_digits(whole) && is_digits(fraction) && (whole == "0" || !whole.starts_with('0'));
    let narrowest = || if text.parse::<i64>().is_ok() { SqlType::Bigint } else { SqlType::Numeric(None) };
    (is_number && text.len() < 1000 && exponent.is_none_or(is_exponent)).then(narrowest)
}

/// Only ISO 8601 counts: 01/02/2024 is two different days.
fn type_of_string(text: &str) -> SqlType {
    let is_time = |text: &str| {
        text.len() >= 5 && ["%H:%M:%S%.f", "%H:%M"].iter().any(|form| NaiveTime::parse_from_str(text, form).is_ok())
    };
    let is_date =
        |date: &str| date.as_bytes()[4] == b'-' && !date.starts_with("0000") && date.parse::<NaiveDate>().is_ok();
    let is_offset = |zone: &str| matches!(zone.len(), 3 | 5 | 6) && zone[1..].replace(':', "").parse::<u16>().is_ok();
    match text.split_at_checked(10).filter(|(date, _)| is_date(date)).map(|(_, rest)| rest) {
        Some("") => SqlType::Date,
        Some(rest) if rest.starts_with([' ', 'T']) => {
            match rest[1..].split_at(rest[1..].find(['+', '-', 'Z']).unwrap_or(rest.len() - 1)) {
                (time, "") if is_time(time) => SqlType::Timestamp,
                (time, zone) if is_time(time) && (zone == "Z" || is_offset(zone)) => SqlType::Timestamptz,
                _ => SqlType::Text,
            }
        }
        _ if text.len() == 36 && uuid::Uuid::try_parse(text).is_ok() => SqlType::Uuid,
        _ if text.len() >= 8 && text.as_bytes()[2] == b':' && is_time(text) => SqlType::Time,
        _ => SqlType::Text,
    }
}

fn type_of_json(value: &str, notation: Notation, is_element: bool) -> SqlType {
    match value.as_bytes()[0] {
        b'n' => SqlType::Unknown,
        b't' | b'f' => SqlType::Boolean,
        b'"' => notation.type_of(&value[1..value.len() - 1], type_of_string),
        b'[' if !is_element => {
            let elements: Vec<&RawValue> = serde_json::from_str(value).unwrap_or_default();
            let types = elements.iter().map(|element| type_of_json(element.get(), notation, true));
            match types.fold(SqlType::Unknown, |all, one| all.widen(one, &SqlType::Jsonb)) {
                SqlType::Jsonb => SqlType::Jsonb,
                element => SqlType::Array(Box::new(element)),
            }
        }
        b'[' | b'{' => SqlType::Jsonb,
        _ => type_of_number(value).unwrap_or(SqlType::Numeric(None)),
    }
}

/// Names that PostgreSQL takes as they are: not empty, not too long and not repeated.
pub(super) fn distinct_names(written: impl Iterator<Item = String>) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for (index, name) in written.enumerate() {
        let name = if name.is_empty() { format!("column{}", index + 1) } else { name.replace('\0', "") };
        let candidates = (1..).map(|attempt| {
            let suffix = if attempt == 1 { String::new() } else { format!("_{attempt}") };
            format!("{}{suffix}", &name[..name.floor_char_boundary(MAX_NAME_BYTES - suffix.len())])
        });
        names.extend(candidates.into_iter().find(|candidate| !names.contains(candidate)));
    }
    names
}

/// What a table can call the column. A system column's name, such as a bounding box's `xmin`, gets an underscore.
pub(super) fn column_name(written: &str) -> String {
    let name = written.replace('\0', "");
    let is_taken = SYSTEM_COLUMNS.contains(&name.as_str());
    format!("{}{}", &name[..name.floor_char_boundary(MAX_NAME_BYTES)], if is_taken { "_" } else { "" })
}

pub(super) fn column_names(source: &Source) -> Vec<String> {
    distinct_names(source.fields().iter().map(|field| column_name(field.name())))
}

/// People type headers in any case, and SQL folds what is not quoted.
pub(super) fn inferred_names(source: &Source) -> Vec<String> {
    let fold = |name: &String| if source.format == Format::Csv { name.to_lowercase() } else { name.clone() };
    distinct_names(source.fields().iter().map(|field| column_name(&fold(field.name()))))
}

/// Adds a file's columns to those of the files before it. Gives whether it has names for them.
pub fn infer_columns(source: Source, notation: Notation, columns: &mut Vec<(String, SqlType)>) -> Result<bool> {
    if source.fields().len() > MAX_COLUMNS {
        return Err(source.object.refuse(Fault::Limit, format_args!("it has more than {MAX_COLUMNS} columns")));
    }
    let source = Arc::new(source);
    let otherwise = if source.format == Format::Json { SqlType::Jsonb } else { SqlType::Text };
    let mut types: Vec<_> = source.fields().iter().map(|field| SqlType::of(field)).collect();
    let is_text = matches!(source.format, Format::Csv | Format::Json);
    for part in source.parts(&Filter::All(Vec::new()), &ReadCounters::default())?.into_iter().filter(|_| is_text) {
        for rows in part.read((0..types.len()).collect()) {
            for (cells, so_far) in rows?.columns.iter().zip(&mut types).filter(|(_, so_far)| **so_far != otherwise) {
                let of = |cell| match source.format {
                    Format::Json => type_of_json(cell, notation, false),
                    _ => notation.type_of(cell, type_of_cell),
                };
                let seen = cells.as_string_view().iter().flatten().map(of);
                *so_far = seen.fold(so_far.clone(), |all, one| all.widen(one, &otherwise));
            }
        }
    }
    let earlier = columns.len();
    for (name, found) in inferred_names(&source).into_iter().zip(types) {
        match position_by_name(columns[..earlier].iter().map(|(name, _)| name.as_str()), &name) {
            Some(place) => columns[place].1 = columns[place].1.clone().widen(found, &otherwise),
            None => columns.push((name, found)),
        }
    }
    Ok(source.has_names)
}
