//! Reads the cells of CSV and JSON files without PostgreSQL, so that any thread can.
//!
//! Only spellings that mean the same under every setting are known here. For any other the answer is `None`, and
//! PostgreSQL's input function decides.

use std::borrow::Cow;
use std::str::FromStr;
use std::sync::Arc;

use arrow_array::builder::{BooleanBuilder, FixedSizeBinaryBuilder, PrimitiveBuilder, StringViewBuilder};
use arrow_array::types::*;
use arrow_array::{ArrayRef, ListArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use chrono::NaiveDate;
use serde_json::value::RawValue;

use crate::schema::Kind;

const MICROSECONDS_PER_SECOND: i64 = 1_000_000;
const SECONDS_PER_DAY: i64 = 86_400;

/// How a cell holds its value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wrapping {
    /// As it is.
    None,
    /// As it is, but for spaces around it. An empty cell is NULL.
    Spaces,
    /// As a JSON value, in quotes or not.
    Json,
}

pub(super) fn can_hold(kind: &Kind, is_json: bool) -> bool {
    match kind {
        Kind::List(element) => is_json && !element.kind.is_nested() && can_hold(&element.kind, is_json),
        other => !matches!(other, Kind::Binary | Kind::Struct(_)),
    }
}

/// For a kind that cells [can hold](can_hold).
pub(super) fn parse<'a>(
    cells: impl Iterator<Item = Option<&'a str>>,
    wrapping: Wrapping,
    kind: &Kind,
) -> Option<ArrayRef> {
    let mut values = cells.map(|cell| match (cell, wrapping) {
        (Some(cell), Wrapping::Spaces) => Some(Some(cell.trim_matches(' ')).filter(|it| !it.is_empty()).map(Cow::from)),
        (Some(cell), Wrapping::Json) if cell.starts_with('"') && !kind.is_nested() => unquoted(cell).map(Some),
        _ => Some(cell.map(Cow::from)),
    });
    match *kind {
        Kind::Int => numbers::<Int32Type>(values, kind, |text| text.parse().ok()),
        Kind::Long => numbers::<Int64Type>(values, kind, |text| text.parse().ok()),
        Kind::Float => numbers::<Float32Type>(values, kind, |text| float(text, f32::is_normal)),
        Kind::Double => numbers::<Float64Type>(values, kind, |text| float(text, f64::is_normal)),
        Kind::Decimal { precision: ..=18, scale } => {
            numbers::<Decimal64Type>(values, kind, |text| unscaled(text, scale)?.try_into().ok())
        }
        Kind::Decimal { scale, .. } => numbers::<Decimal128Type>(values, kind, |text| unscaled(text, scale)),
        Kind::Date => numbers::<Date32Type>(values, kind, date),
        Kind::Time => numbers::<Time64MicrosecondType>(values, kind, time),
        Kind::Timestamp => numbers::<TimestampMicrosecondType>(values, kind, timestamp),
        Kind::Timestamptz => numbers::<TimestampMicrosecondType>(values, kind, instant),
        Kind::Boolean => {
            let mut column = BooleanBuilder::new();
            values.try_for_each(|value| read(value?, boolean).map(|value| column.append_option(value)))?;
            Some(Arc::new(column.finish()))
        }
        Kind::String => {
            let mut column = StringViewBuilder::new();
            values.try_for_each(|value| value.map(|value| column.append_option(value)))?;
            Some(Arc::new(column.finish()))
        }
        Kind::Uuid => {
            let mut column = FixedSizeBinaryBuilder::new(size_of::<uuid::Uuid>() as i32);
            for value in values {
                match read(value?, |text| text.parse::<uuid::fmt::Hyphenated>().ok())? {
                    Some(id) => column.append_value(id.as_uuid()).ok()?,
                    None => column.append_null(),
                }
            }
            Some(Arc::new(column.finish()))
        }
        Kind::List(ref element) => {
            let texts: Vec<_> = values.collect::<Option<_>>()?;
            let lists =
                texts.iter().map(|text| text.as_deref().map(serde_json::from_str::<Vec<&RawValue>>).transpose());
            let lists: Vec<_> = lists.collect::<Result<_, _>>().ok()?;
            let items: Vec<_> =
                lists.iter().flatten().flatten().map(|it| Some(it.get()).filter(|it| *it != "null")).collect();
            // That would be another dimension.
            if items.iter().flatten().any(|item| item.starts_with('[')) {
                return None;
            }
            let offsets = OffsetBuffer::from_lengths(lists.iter().map(|list| list.as_ref().map_or(0, Vec::len)));
            let (items, nulls) =
                (parse_items(&items, &element.kind)?, NullBuffer::from_iter(lists.iter().map(Option::is_some)));
            Some(Arc::new(ListArray::try_new(Arc::new(element.arrow()), offsets, items, Some(nulls)).ok()?))
        }
        Kind::Binary | Kind::Struct(_) => None,
    }
}

/// Gives the recursion one type of iterator.
fn parse_items(items: &[Option<&str>], kind: &Kind) -> Option<ArrayRef> {
    parse(items.iter().copied(), Wrapping::Json, kind)
}

fn unquoted(string: &str) -> Option<Cow<'_, str>> {
    if string.contains('\\') {
        serde_json::from_str::<String>(string).ok().map(Cow::from)
    } else {
        Some(string[1..string.len() - 1].into())
    }
}

/// `Some(None)` for NULL.
fn read<T>(value: Option<Cow<str>>, parse: impl Fn(&str) -> Option<T>) -> Option<Option<T>> {
    value.map_or(Some(None), |text| parse(&text).map(Some))
}

fn numbers<'a, T: ArrowPrimitiveType>(
    values: impl Iterator<Item = Option<Option<Cow<'a, str>>>>,
    kind: &Kind,
    parse: impl Fn(&str) -> Option<T::Native>,
) -> Option<ArrayRef> {
    let mut column = PrimitiveBuilder::<T>::with_capacity(values.size_hint().0).with_data_type(kind.arrow());
    for value in values {
        column.append_option(read(value?, &parse)?);
    }
    Some(Arc::new(column.finish()))
}

fn boolean(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 4]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_among(["t", "true", "yes", "1"]) { Some(true) } else { is_among(["f", "false", "no", "0"]).then_some(false) }
}

/// PostgreSQL refuses a number that would become infinite or zero.
fn float<T: FromStr + Copy>(text: &str, is_normal: fn(T) -> bool) -> Option<T> {
    let is_special =
        || ["NaN", "Infinity", "-Infinity"].contains(&text) || text.bytes().all(|byte| b"-0.".contains(&byte));
    text.parse().ok().filter(|&number| is_normal(number) || is_special())
}

pub(super) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The number times ten to the power `scale`, unless it has more places than that.
fn unscaled(text: &str, scale: u8) -> Option<i128> {
    let (sign, unsigned) = text.strip_prefix('-').map_or((1, text), |unsigned| (-1, unsigned));
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let fraction = fraction.trim_end_matches('0');
    let append = |number: i128, digit: char| number.checked_mul(10)?.checked_add(digit.to_digit(10)?.into());
    let digits = whole.chars().chain(fraction.chars()).try_fold(0, append).filter(|_| !whole.is_empty())?;
    (sign * digits).checked_mul(10i128.checked_pow(usize::from(scale).checked_sub(fraction.len())? as u32)?)
}

fn two_digits(digits: [u8; 2]) -> Option<u32> {
    Some(char::from(digits[0]).to_digit(10)? * 10 + char::from(digits[1]).to_digit(10)?)
}

fn date(text: &str) -> Option<i32> {
    let &[a, b, c, d, b'-', e, f, b'-', g, h] = text.as_bytes() else { return None };
    let year = Some(two_digits([a, b])? * 100 + two_digits([c, d])?).filter(|&year| year > 0)?;
    Some(NaiveDate::from_ymd_opt(year as i32, two_digits([e, f])?, two_digits([g, h])?)?.to_epoch_days())
}

fn time(text: &str) -> Option<i64> {
    let (clock, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let parts = match *clock.as_bytes() {
        [a, b, b':', c, d, b':', e, f] => [[a, b], [c, d], [e, f]],
        [a, b, b':', c, d] if clock == text => [[a, b], [c, d], *b"00"],
        _ => return None,
    };
    let [Some(hour @ ..24), Some(minute @ ..60), Some(second @ ..60)] = parts.map(two_digits) else { return None };
    let missing_places = 6usize.checked_sub(fraction.len()).filter(|_| is_digits(fraction))?;
    let microseconds = fraction.parse::<i64>().ok()? * 10i64.pow(missing_places as u32);
    Some(i64::from((hour * 60 + minute) * 60 + second) * MICROSECONDS_PER_SECOND + microseconds)
}

fn timestamp(text: &str) -> Option<i64> {
    let (day, rest) = text.split_at_checked("YYYY-MM-DD".len())?;
    let time = if rest.is_empty() { 0 } else { time(rest.strip_prefix([' ', 'T'])?)? };
    Some(i64::from(date(day)?) * SECONDS_PER_DAY * MICROSECONDS_PER_SECOND + time)
}

/// Without an offset, it would depend on the session's time zone.
fn instant(text: &str) -> Option<i64> {
    let (local, zone) = text.split_at(text.rfind(['+', '-', 'Z']).filter(|&start| start > "YYYY-MM-DD".len())?);
    let (sign, parts) = match *zone.as_bytes() {
        [b'Z'] => return timestamp(local),
        [sign @ (b'+' | b'-'), a, b] => (sign, [[a, b], *b"00"]),
        [sign @ (b'+' | b'-'), a, b, b':', c, d] | [sign @ (b'+' | b'-'), a, b, c, d] => (sign, [[a, b], [c, d]]),
        _ => return None,
    };
    let [Some(hours @ ..16), Some(minutes @ ..60)] = parts.map(two_digits) else { return None };
    let offset = i64::from(hours * 60 + minutes) * 60 * MICROSECONDS_PER_SECOND;
    Some(timestamp(local)? + if sign == b'+' { -offset } else { offset })
}
