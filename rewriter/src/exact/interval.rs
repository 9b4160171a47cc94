//! Arithmetic on intervals, whose months, days and microseconds stay apart.

use super::calendar::{DAY, SECOND};
use super::{Declined, Exact, float, require};

/// Laid out as the engine's own interval, which only carries it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

/// The interval with these parts. Recent PostgreSQL versions reserve the extreme values for infinity.
pub fn of(months: i128, days: i128, micros: i128) -> Exact<Interval> {
    require(months.abs() < i32::MAX.into() && days.abs() < i32::MAX.into() && micros.abs() < i64::MAX.into())?;
    Ok(Interval { months: months as i32, days: days as i32, micros: micros as i64 })
}

pub fn months(value: Interval) -> Exact<i32> {
    Ok(value.months)
}

pub fn days(value: Interval) -> Exact<i32> {
    Ok(value.days)
}

pub fn micros(value: Interval) -> Exact<i64> {
    Ok(value.micros)
}

/// What intervals are compared by: their length if every month had 30 days of 24 hours.
pub fn span(value: Interval) -> Exact<i128> {
    Ok((i128::from(value.months) * 30 + i128::from(value.days)) * i128::from(DAY) + i128::from(value.micros))
}

pub fn add(left: Interval, right: Interval) -> Exact<Interval> {
    let sum = |left: i64, right: i64| i128::from(left) + i128::from(right);
    let (months, days) = (sum(left.months.into(), right.months.into()), sum(left.days.into(), right.days.into()));
    of(months, days, sum(left.micros, right.micros))
}

pub fn negate(value: Interval) -> Exact<Interval> {
    of(-i128::from(value.months), -i128::from(value.days), -i128::from(value.micros))
}

pub fn subtract(left: Interval, right: Interval) -> Exact<Interval> {
    add(left, negate(right)?)
}

pub fn multiply(value: Interval, factor: f64) -> Exact<Interval> {
    require(factor.is_finite())?;
    scaled(value, |part| part * factor)
}

pub fn divide(value: Interval, divisor: f64) -> Exact<Interval> {
    require(divisor.is_finite() && divisor != 0.0)?;
    scaled(value, |part| part / divisor)
}

/// Scales each part. A fraction of a month spills into days, and one of a day into seconds, each rounded to six
/// decimals on the way.
fn scaled(value: Interval, scale: impl Fn(f64) -> f64) -> Exact<Interval> {
    let six_decimals = |value: f64| (value * 1e6).round_ties_even() / 1e6;
    let (months, days) = (scale(value.months.into()), scale(value.days.into()));
    require(months.abs() < 2e9 && days.abs() < 2e9)?;
    let spilled_days = six_decimals(months.fract() * 30.0);
    let seconds = six_decimals((days.fract() + spilled_days - spilled_days.trunc()) * 86_400.0);
    let carried_days = (seconds / 86_400.0).trunc();
    let micros = scale(value.micros as f64) + (seconds - carried_days * 86_400.0) * SECOND as f64;
    let days = days.trunc() + carried_days + spilled_days.trunc();
    of(months as i128, days as i128, float::to_integer(micros)?.into())
}

/// The length of a `date_bin` stride.
#[inline]
pub fn stride(value: Interval) -> Exact<i64> {
    let micros = i64::from(value.days).checked_mul(DAY).and_then(|days| days.checked_add(value.micros));
    micros.filter(|micros| *micros > 0 && value.months == 0).ok_or(Declined)
}
