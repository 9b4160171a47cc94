//! Writes a file's values as the text that PostgreSQL reads for the wanted type.
//!
//! PostgreSQL refuses most values that do not fit. What it would round or cut off in silence is refused here.

use std::fmt::Write;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use arrow_cast::display::array_value_to_string;
use arrow_schema::{DataType, Field, TimeUnit};
use parquet_variant_compute::{VariantArray, unshred_variant};
use parquet_variant_json::VariantToJson;
use serde_json::value::RawValue;

use super::matching::position_by_name;
use super::meaning::{Meaning, children};
use super::printing::{self, quote_json};
use super::source::Failure;
use super::{Notation, bson, json};

/// Why a value has no text for the type.
pub type Unfit = Failure;

/// PostgreSQL's limit for an array.
const MAX_DIMENSIONS: usize = 6;

/// What matters of the wanted type.
#[derive(Debug, Clone, PartialEq)]
pub enum Shape {
    Text,
    Json,
    Bytes,
    /// Reads bytes as bare hexadecimal digits, as `uuid` and PostGIS's types do.
    Hex,
    Integer,
    Date,
    Boolean,
    /// Each keeps this many decimal places, if that is limited.
    Number(Option<i32>),
    Time(Option<i32>),
    Interval,
    Vector,
    /// With the character between its elements.
    Array(Box<Shape>, char),
    Record(Vec<(String, Shape)>),
}

/// A column of one batch, or the elements or a field of such a column.
pub struct Literals {
    array: ArrayRef,
    nulls: Option<NullBuffer>,
    name: String,
    meaning: Meaning,
    children: Vec<Literals>,
    variants: Option<VariantArray>,
}

impl Literals {
    pub fn new(field: &Field, array: &ArrayRef) -> Result<Self, Unfit> {
        let meaning = Meaning::of(field);
        let (mut array, mut variants) = (Arc::clone(array), None);
        let arrays = match array.data_type() {
            _ if meaning == Meaning::Variant => {
                variants = Some(unshred_variant(&VariantArray::try_new(&array)?)?);
                Vec::new()
            }
            DataType::Dictionary(_, values) => {
                array = arrow_cast::cast(&array, values)?;
                Vec::new()
            }
            DataType::List(_) => vec![array.as_list::<i32>().values().clone()],
            DataType::Map(..) => vec![Arc::new(array.as_map().entries().clone()) as ArrayRef],
            DataType::Struct(_) => array.as_struct().columns().to_vec(),
            DataType::Union(members, _) => members.iter().map(|(id, _)| array.as_union().child(id).clone()).collect(),
            _ => Vec::new(),
        };
        let children =
            children(field.data_type()).into_iter().zip(&arrays).map(|(field, array)| Self::new(&field, array));
        let (name, children) = (field.name().clone(), children.collect::<Result<_, _>>()?);
        Ok(Self { nulls: array.logical_nulls(), array, name, meaning, children, variants })
    }

    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Appends a value's text, or gives false for NULL.
    pub fn write(&self, row: usize, shape: &Shape, text: &mut String) -> Result<bool, Unfit> {
        if self.is_null(row) {
            return Ok(false);
        }
        let start = text.len();
        match (self.meaning, self.array.data_type(), shape) {
            (Meaning::JsonCell(notation), ..) => {
                return from_json(self.string(row).unwrap_or_default(), shape, notation, 0, text);
            }
            // Programs that quote every cell have no other way to write a missing number.
            (Meaning::CsvCell(_), ..)
                if shape.is_never_empty() && self.string(row).is_some_and(|it| it.trim_ascii().is_empty()) =>
            {
                return Ok(false);
            }
            (Meaning::CsvCell(notation), ..) if let Some(cell) = self.string(row) => {
                push_cell(cell, shape, notation, text)?
            }
            (_, _, Shape::Json) if let Some(string) = self.string(row) => text.push_str(string),
            (_, _, Shape::Json) | (Meaning::Bson | Meaning::Variant, ..) => self.write_json(row, text)?,
            (_, DataType::Union(..), _) => {
                let (member, row) = self.member(row)?;
                return member.write(row, shape, text);
            }
            (_, DataType::List(_), Shape::Array(element, comma)) => self.write_array(row, element, *comma, text)?,
            (_, DataType::Struct(_), Shape::Record(attributes)) => {
                let names = self.children.iter().map(|child| child.name.as_str());
                write_record(names, attributes, text, |place, shape, text| {
                    self.children[place].write(row, shape, text)
                })?;
            }
            (_, DataType::Struct(_), Shape::Interval) => self.write_interval(row, text)?,
            (_, nested, _) if nested.is_nested() => self.write_json(row, text)?,
            (Meaning::Plain, ..) if let Some(bytes) = self.bytes(row) => match shape {
                Shape::Bytes => printing::hex("\\x", bytes, text),
                Shape::Hex if self.string(row).is_none() => printing::hex("", bytes, text),
                _ => text.push_str(str::from_utf8(bytes).map_err(|_| "its bytes are not UTF-8 text")?),
            },
            _ => self.write_scalar(row, text)?,
        }
        fit(shape, start, text).map(|()| true)
    }

    fn string(&self, row: usize) -> Option<&str> {
        match self.array.data_type() {
            DataType::Utf8View => Some(self.array.as_string_view().value(row)),
            DataType::Utf8 => Some(self.array.as_string::<i32>().value(row)),
            _ => None,
        }
    }

    fn bytes(&self, row: usize) -> Option<&[u8]> {
        match self.array.data_type() {
            DataType::BinaryView => Some(self.array.as_binary_view().value(row)),
            DataType::Binary => Some(self.array.as_binary::<i32>().value(row)),
            DataType::FixedSizeBinary(_) => Some(self.array.as_fixed_size_binary().value(row)),
            _ => self.string(row).map(str::as_bytes),
        }
    }

    fn value<T: ArrowPrimitiveType>(&self, row: usize) -> T::Native {
        self.array.as_primitive::<T>().value(row)
    }

    /// The rows of the child that make up a list or a map.
    fn elements(&self, row: usize) -> std::ops::Range<usize> {
        let offsets =
            self.array.as_map_opt().map_or_else(|| self.array.as_list().value_offsets(), |map| map.value_offsets());
        offsets[row] as usize..offsets[row + 1] as usize
    }

    fn member(&self, row: usize) -> Result<(&Self, usize), Unfit> {
        let (union, DataType::Union(members, _)) = (self.array.as_union(), self.array.data_type()) else {
            unreachable!()
        };
        let place =
            members.iter().position(|(id, _)| id == union.type_id(row)).ok_or("its union has no such member")?;
        Ok((&self.children[place], union.value_offset(row)))
    }

    fn write_scalar(&self, row: usize, text: &mut String) -> Result<(), Unfit> {
        use {DataType::*, TimeUnit::*};
        let bytes = self.bytes(row).unwrap_or_default();
        match (self.meaning, self.array.data_type()) {
            (Meaning::Uuid, _) => write!(text, "{}", uuid::Uuid::from_slice(bytes)?),
            (Meaning::Interval, _) => {
                let [months, days, milliseconds] = [0, 1, 2].map(|part| u32::from_le_bytes(bytes.as_chunks().0[part]));
                printing::interval(months.into(), days.into(), i128::from(milliseconds) * 1_000_000, text)
            }
            (Meaning::Seconds { is_utc }, _) => printing::timestamp(self.value::<Decimal128Type>(row), is_utc, text),
            (_, Utf8 | Utf8View) => text.write_str(self.string(row).unwrap_or_default()),
            (_, Binary | BinaryView | FixedSizeBinary(_)) => {
                printing::hex("\\x", bytes, text);
                Ok(())
            }
            (_, Int32) => write!(text, "{}", self.value::<Int32Type>(row)),
            (_, Int64) => write!(text, "{}", self.value::<Int64Type>(row)),
            (_, Float16) => printing::float(self.value::<Float16Type>(row).to_f32(), text),
            (_, Float32) => printing::float(self.value::<Float32Type>(row), text),
            (_, Float64) => printing::float(self.value::<Float64Type>(row), text),
            (_, Decimal64(_, scale)) => printing::decimal(self.value::<Decimal64Type>(row), *scale, text),
            (_, Decimal128(_, scale)) => printing::decimal(self.value::<Decimal128Type>(row), *scale, text),
            (_, Decimal256(_, scale)) => printing::decimal(self.value::<Decimal256Type>(row), *scale, text),
            (_, Date32) => printing::date(self.value::<Date32Type>(row).into(), text),
            (_, Time32(Millisecond)) => {
                printing::time(i128::from(self.value::<Time32MillisecondType>(row)) * 1_000_000, text)
            }
            (_, Time64(Microsecond)) => {
                printing::time(i128::from(self.value::<Time64MicrosecondType>(row)) * 1000, text)
            }
            (_, Time64(_)) => printing::time(self.value::<Time64NanosecondType>(row).into(), text),
            (_, Timestamp(unit, zone)) => {
                let (count, nanoseconds) = match unit {
                    Second => (self.value::<TimestampSecondType>(row), 1_000_000_000),
                    Millisecond => (self.value::<TimestampMillisecondType>(row), 1_000_000),
                    Microsecond => (self.value::<TimestampMicrosecondType>(row), 1000),
                    Nanosecond => (self.value::<TimestampNanosecondType>(row), 1),
                };
                printing::timestamp(i128::from(count) * nanoseconds, zone.is_some(), text)
            }
            (_, Interval(arrow_schema::IntervalUnit::MonthDayNano)) => {
                let span = self.value::<IntervalMonthDayNanoType>(row);
                printing::interval(span.months.into(), span.days.into(), span.nanoseconds.into(), text)
            }
            _ => text.write_str(&array_value_to_string(&self.array, row)?),
        }?;
        Ok(())
    }

    /// From the struct that an interval is stored as.
    fn write_interval(&self, row: usize, text: &mut String) -> Result<(), Unfit> {
        for part in self.children.iter().filter(|part| !part.is_null(row)) {
            let mut count = String::new();
            part.write(row, &Shape::Integer, &mut count)?;
            write!(text, "{:+} {} ", count.parse::<i64>()?, part.name)?;
        }
        Ok(())
    }

    fn write_array(&self, row: usize, element: &Shape, comma: char, text: &mut String) -> Result<(), Unfit> {
        let child = &self.children[0];
        let is_dimension = matches!(child.array.data_type(), DataType::List(_)) && !element.takes_lists();
        join(['{', comma, '}'], self.elements(row), text, |index, text| match is_dimension && !child.is_null(index) {
            true => child.write_array(index, element, comma, text),
            false => write_quoted("NULL", text, |text| child.write(index, element, text)),
        })
    }

    fn write_json(&self, row: usize, text: &mut String) -> Result<(), Unfit> {
        let member = |key: &str, value: &Self, row, text: &mut String| {
            quote_json(key, text);
            text.push(':');
            value.write_json(row, text)
        };
        match (self.meaning, self.array.data_type()) {
            _ if self.is_null(row) => text.push_str("null"),
            _ if let Some(variants) = &self.variants => text.push_str(&variants.try_value(row)?.to_json_string()?),
            (Meaning::Bson, _) => bson::write_json(self.bytes(row).unwrap_or_default(), text)?,
            (Meaning::Json, _) => {
                text.push_str(serde_json::from_str::<&RawValue>(self.string(row).unwrap_or_default())?.get())
            }
            (_, DataType::List(_)) => {
                join(['[', ',', ']'], self.elements(row), text, |index, text| {
                    self.children[0].write_json(index, text)
                })?;
            }
            (_, DataType::Struct(_)) => {
                join(['{', ',', '}'], &self.children, text, |field, text| member(&field.name, field, row, text))?
            }
            (_, DataType::Map(..)) => {
                let [keys, values] = &self.children[0].children[..] else { return Err("its map has no values".into()) };
                let (mut key, mut seen) = (String::new(), std::collections::HashSet::new());
                join(['{', ',', '}'], self.elements(row), text, |index, text| {
                    key.clear();
                    keys.write(index, &Shape::Text, &mut key)?;
                    // `jsonb` would keep only one of the values.
                    let is_new = seen.insert(key.clone());
                    if is_new {
                        member(&key, values, index, text)
                    } else {
                        Err(format!("its map has the key \"{key}\" twice").into())
                    }
                })?;
            }
            (_, DataType::Union(..)) => self.member(row).and_then(|(member, row)| member.write_json(row, text))?,
            (meaning, data_type) => {
                let mut scalar = String::new();
                self.write_scalar(row, &mut scalar)?;
                let is_number = data_type.is_numeric()
                    && meaning == Meaning::Plain
                    && scalar.ends_with(|last: char| last.is_ascii_digit());
                if is_number || *data_type == DataType::Boolean {
                    text.push_str(&scalar)
                } else {
                    quote_json(&scalar, text)
                }
            }
        }
        Ok(())
    }
}

impl Shape {
    /// Whether the type has no value whose text is empty, so that an empty cell of CSV can only be NULL.
    pub fn is_never_empty(&self) -> bool {
        !matches!(self, Self::Text | Self::Bytes)
    }

    /// Whether a list is one value of this type, rather than another dimension of an array of it.
    fn takes_lists(&self) -> bool {
        matches!(self, Self::Json | Self::Vector | Self::Array(..))
    }
}

fn push_cell(cell: &str, shape: &Shape, notation: Notation, text: &mut String) -> Result<(), Unfit> {
    text.push_str(notation.standardize(shape, cell)?.as_deref().unwrap_or(cell));
    Ok(())
}

fn from_json(
    value: &str,
    shape: &Shape,
    notation: Notation,
    dimensions: usize,
    text: &mut String,
) -> Result<bool, Unfit> {
    let start = text.len();
    match (value.as_bytes()[0], shape) {
        (b'n', _) => return Ok(false),
        (_, Shape::Json) => text.push_str(value),
        (b'"', _) => push_cell(&serde_json::from_str::<String>(value)?, shape, notation, text)?,
        (b'[', Shape::Array(..)) if dimensions == MAX_DIMENSIONS => return Err("its arrays nest too deeply".into()),
        (b'[', Shape::Array(element, comma)) => {
            join(['{', *comma, '}'], serde_json::from_str::<Vec<&RawValue>>(value)?, text, |item, text| {
                match item.get().starts_with('[') && !element.takes_lists() {
                    true => from_json(item.get(), shape, notation, dimensions + 1, text).map(drop),
                    false => write_quoted("NULL", text, |text| from_json(item.get(), element, notation, 0, text)),
                }
            })?
        }
        (b'{', Shape::Record(attributes)) => {
            let members = json::members(value)?;
            let keys = members.iter().map(|(key, _)| &**key);
            write_record(keys, attributes, text, |place, shape, text| {
                from_json(members[place].1.get(), shape, notation, 0, text)
            })?;
        }
        _ => text.push_str(value),
    }
    fit(shape, start, text).map(|()| true)
}

fn join<T>(
    [opening, comma, closing]: [char; 3],
    items: impl IntoIterator<Item = T>,
    text: &mut String,
    mut write: impl FnMut(T, &mut String) -> Result<(), Unfit>,
) -> Result<(), Unfit> {
    text.push(opening);
    for (index, item) in items.into_iter().enumerate() {
        text.extend((index > 0).then_some(comma));
        write(item, text)?;
    }
    text.push(closing);
    Ok(())
}

/// Writes an element of an array or an attribute of a record.
fn write_quoted(
    null: &str,
    text: &mut String,
    write: impl FnOnce(&mut String) -> Result<bool, Unfit>,
) -> Result<(), Unfit> {
    let start = text.len();
    if !write(text)? {
        text.push_str(null);
        return Ok(());
    }
    if text[start..].contains(['"', '\\']) {
        let inner = text.split_off(start);
        // Each level of nesting doubles the backslashes of those inside it.
        if inner.len() > 2 * super::MAX_ROW_BYTES {
            return Err("it is too large".into());
        }
        text.push_str(&inner.replace('\\', "\\\\").replace('"', "\\\""));
    }
    text.insert(start, '"');
    text.push('"');
    Ok(())
}

/// Pairs attributes with fields by name. An attribute without a field is NULL, unless none has one.
fn write_record<'a>(
    fields: impl Iterator<Item = &'a str> + Clone,
    attributes: &[(String, Shape)],
    text: &mut String,
    write: impl Fn(usize, &Shape, &mut String) -> Result<bool, Unfit>,
) -> Result<(), Unfit> {
    let names: Vec<String> = super::inference::distinct_names(fields.map(str::to_owned));
    let places: Vec<_> =
        attributes.iter().map(|(name, _)| position_by_name(names.iter().map(String::as_str), name)).collect();
    if !names.is_empty() && !places.is_empty() && places.iter().all(Option::is_none) {
        return Err(format!("its fields ({}) are not the type's attributes", names.join(", ")).into());
    }
    join(['(', ',', ')'], places.into_iter().zip(attributes), text, |(place, (_, shape)), text| {
        write_quoted("", text, |text| place.map_or(Ok(false), |place| write(place, shape, text)))
    })
}

/// Checks that the value from `start` loses no digits, and drops the zeros that an integer does not take.
fn fit(shape: &Shape, start: usize, text: &mut String) -> Result<(), Unfit> {
    let value = &text[start..];
    let is_significant = |digit: char| ('1'..='9').contains(&digit);
    let is_cut = match shape {
        Shape::Integer => {
            if let Some((whole, _)) =
                value.split_once('.').filter(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0'))
            {
                text.truncate(start + whole.len());
            }
            return Ok(());
        }
        Shape::Date => value.find(':').is_some_and(|colon| {
            let time = value.get(colon.saturating_sub(2)..).unwrap_or(value);
            time.split(['+', '-']).next().is_some_and(|time| time.contains(is_significant))
        }),
        Shape::Number(Some(kept)) | Shape::Time(Some(kept)) => {
            decimal_places(value).is_some_and(|needed| needed > i64::from(*kept))
        }
        _ => false,
    };
    if is_cut { Err(format!("the type would cut \"{value}\" short").into()) } else { Ok(()) }
}

/// How many places after the point a number or a time needs; negative for a multiple of ten.
fn decimal_places(value: &str) -> Option<i64> {
    let fraction = value
        .split_once('.')
        .map_or("", |(_, rest)| rest.split(|next: char| !next.is_ascii_digit()).next().unwrap_or(""));
    let places = fraction.trim_end_matches('0').len() as i64;
    if value.trim().parse::<f64>().is_err() {
        return Some(places);
    }
    let (mantissa, exponent) = value.trim().split_once(['e', 'E']).unwrap_or((value.trim(), "0"));
    let whole = mantissa.split('.').next()?;
    let places = if places > 0 {
        places
    } else {
        whole.rfind(|digit: char| ('1'..='9').contains(&digit))? as i64 + 1 - whole.len() as i64
    };
    places.checked_sub(exponent.parse().ok()?)
}
