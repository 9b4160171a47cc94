//! Casts from and to text. Only spellings that every PostgreSQL version reads alike, under any settings, are taken.

use std::fmt::Write;
use std::rc::Rc;
use std::str::FromStr;

use super::calendar::{Civil, DAY, HOUR, MINUTE, SECOND};
use super::numeric::Number;
use super::zone::Zone;
use super::{Declined, Exact, require};

fn parse<T: FromStr>(text: &str) -> Exact<T> {
    text.trim_matches(' ').parse().map_err(|_| Declined)
}

pub fn integer(text: &str) -> Exact<i64> {
    parse(text)
}

pub fn numeric(text: &str) -> Exact<Number> {
    Number::parse(text.trim_matches(' '))
}

pub fn float<F: FromStr + Into<f64> + Copy>(text: &str) -> Exact<F> {
    let value: F = parse(text)?;
    let is_zero = || !text.bytes().any(|byte| matches!(byte, b'1'..=b'9'));
    let ordinary = match value.into() {
        0.0 => is_zero(),
        wide => wide.is_finite() || matches!(text, "NaN" | "Infinity" | "-Infinity"),
    };
    require(ordinary).map(|()| value)
}

pub fn boolean(text: &str) -> Exact<bool> {
    let among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let is_true = among(["true", "t", "yes", "on", "1"]);
    require(is_true || among(["false", "f", "no", "off", "0"])).map(|()| is_true)
}

pub fn uuid(text: &str) -> Exact<Vec<u8>> {
    require(text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && !text.starts_with('+'))?;
    let value = u128::from_str_radix(&text.replace('-', ""), 16).map_err(|_| Declined)?;
    Ok(value.to_be_bytes().to_vec())
}

pub fn print_uuid(bytes: &[u8]) -> Exact<String> {
    let mut text = String::with_capacity(36);
    for (index, byte) in bytes.iter().enumerate() {
        let dash = if matches!(index, 4 | 6 | 8 | 10) { "-" } else { "" };
        write!(text, "{dash}{byte:02x}").map_err(|_| Declined)?;
    }
    Ok(text)
}

/// Takes `prefix` and then `width` digits, whose value must be below `limit`, off the front of the text.
fn take(text: &mut &str, prefix: &str, width: usize, limit: i64) -> Exact<i64> {
    let (digits, rest) = text.strip_prefix(prefix).and_then(|rest| rest.split_at_checked(width)).ok_or(Declined)?;
    let value = parse(digits)?;
    require(digits.bytes().all(|byte| byte.is_ascii_digit()) && value < limit)?;
    *text = rest;
    Ok(value)
}

/// Reads ISO 8601: the time on the clock, and the offset from UTC if one is given.
fn iso_8601(mut text: &str) -> Exact<(i64, Option<i64>)> {
    let text = &mut text;
    let date = Civil { year: take(text, "", 4, 10_000)?, month: take(text, "-", 2, 13)?, day: take(text, "-", 2, 32)? };
    require(date.year > 0 && date.month > 0 && Civil::of(date.days()) == date)?;
    let mut clock = date.days() * DAY;
    if text.is_empty() {
        return Ok((clock, None));
    }
    clock += take(text, if text.starts_with('T') { "T" } else { " " }, 2, 24)? * HOUR;
    clock += take(text, ":", 2, 60)? * MINUTE + take(text, ":", 2, 60)? * SECOND;
    if let Some(fraction) = text.strip_prefix('.') {
        let width = fraction.bytes().take_while(u8::is_ascii_digit).count().min(6);
        clock += take(text, ".", width, SECOND)? * 10i64.pow(6 - width as u32);
    }
    let offset = match *text {
        "" => return Ok((clock, None)),
        "Z" => return Ok((clock, Some(0))),
        _ => {
            let (prefix, sign) = if text.starts_with('-') { ("-", -1) } else { ("+", 1) };
            let hours = take(text, prefix, 2, 16)?;
            sign * (hours * HOUR + if text.is_empty() { 0 } else { take(text, ":", 2, 60)? * MINUTE })
        }
    };
    require(text.is_empty()).map(|()| (clock, Some(offset)))
}

pub fn date(text: &str) -> Exact<i32> {
    super::time::to_date(timestamp(text)?)
}

pub fn timestamp(text: &str) -> Exact<i64> {
    Ok(iso_8601(text)?.0)
}

pub fn timestamptz(text: &str, zone: Rc<Zone>) -> Exact<i64> {
    match iso_8601(text)? {
        (clock, Some(offset)) => Ok(clock - offset),
        (clock, None) => zone.instant(clock),
    }
}
