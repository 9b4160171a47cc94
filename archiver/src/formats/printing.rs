//! Single values as PostgreSQL reads them under any setting. Only nanoseconds are rounded.

use std::fmt::{Result, Write};

use chrono::{Datelike, NaiveDate};

const MICROSECONDS_PER_DAY: i128 = 86_400_000_000;
const DAYS_PER_400_YEARS: i128 = 146_097;

pub(super) fn quote_json(string: &str, text: &mut String) {
    text.push_str(&serde_json::to_string(string).expect("any string is JSON"));
}

pub(super) fn hex(prefix: &str, bytes: &[u8], text: &mut String) {
    let digits = |byte: &u8| [byte >> 4, byte & 15].map(|half| b"0123456789abcdef"[usize::from(half)] as char);
    text.push_str(prefix);
    text.extend(bytes.iter().flat_map(digits));
}

pub(super) fn float<T: Into<f64> + std::fmt::Display + Copy>(number: T, text: &mut String) -> Result {
    match number.into() {
        f64::INFINITY => text.write_str("Infinity"),
        f64::NEG_INFINITY => text.write_str("-Infinity"),
        _ => write!(text, "{number}"),
    }
}

/// Unlike Arrow's own printing, keeps digits beyond the declared precision.
pub(super) fn decimal(unscaled: impl std::fmt::Display, scale: i8, text: &mut String) -> Result {
    let signed = unscaled.to_string();
    let Ok(scale @ 1..) = usize::try_from(scale) else {
        return write!(text, "{signed}{}", "0".repeat(scale.unsigned_abs().into()));
    };
    let digits = format!("{:0>1$}", signed.trim_start_matches('-'), scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    write!(text, "{}{whole}.{fraction}", if signed.starts_with('-') { "-" } else { "" })
}

pub(super) fn microseconds(nanoseconds: i128) -> i128 {
    (nanoseconds + 500).div_euclid(1000)
}

/// Gives what must come last: the era, if it is not ours.
fn day(days: i128, text: &mut String) -> std::result::Result<&'static str, std::fmt::Error> {
    // The calendar repeats, which brings any day within the library's range.
    let within = NaiveDate::from_epoch_days(days.rem_euclid(DAYS_PER_400_YEARS) as i32).ok_or(std::fmt::Error)?;
    let year = i128::from(within.year()) + 400 * days.div_euclid(DAYS_PER_400_YEARS);
    write!(text, "{:04}-{:02}-{:02}", if year > 0 { year } else { 1 - year }, within.month(), within.day())?;
    Ok(if year > 0 { "" } else { " BC" })
}

pub(super) fn date(days: i128, text: &mut String) -> Result {
    let era = day(days, text)?;
    text.write_str(era)
}

fn clock(microseconds: i128, text: &mut String) -> Result {
    let (seconds, fraction) = (microseconds.abs() / 1_000_000, microseconds.abs() % 1_000_000);
    let sign = if microseconds < 0 { "-" } else { "" };
    write!(text, "{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
    if fraction == 0 { Ok(()) } else { text.write_str(format!(".{fraction:06}").trim_end_matches('0')) }
}

pub(super) fn time(nanoseconds: i128, text: &mut String) -> Result {
    clock(microseconds(nanoseconds), text)
}

pub(super) fn timestamp(nanoseconds: i128, is_utc: bool, text: &mut String) -> Result {
    let instant = microseconds(nanoseconds);
    let era = day(instant.div_euclid(MICROSECONDS_PER_DAY), text)?;
    text.push(' ');
    clock(instant.rem_euclid(MICROSECONDS_PER_DAY), text)?;
    write!(text, "{}{era}", if is_utc { "+00" } else { "" })
}

pub(super) fn interval(months: i64, days: i64, nanoseconds: i128, text: &mut String) -> Result {
    write!(text, "{months:+} mons {days:+} days {:+} microseconds", microseconds(nanoseconds))
}
