//! Arithmetic and casts on dates and timestamps, all counted from 1970.

use std::rc::Rc;

use super::calendar::{Civil, DAY, ordinary, ordinary_day};
use super::interval::{self, Interval};
use super::zone::Zone;
use super::{Declined, Exact};

#[inline]
pub fn bin(stride: Interval, at: i64, origin: i64) -> Exact<i64> {
    let past_start = (ordinary(at)? - ordinary(origin)?).rem_euclid(interval::stride(stride)?);
    ordinary(at.checked_sub(past_start).ok_or(Declined)?)
}

pub fn to_date(clock: i64) -> Exact<i32> {
    Ok(clock.div_euclid(DAY) as i32)
}

pub fn to_time(clock: i64) -> Exact<i64> {
    Ok(clock.rem_euclid(DAY))
}

pub fn midnight(date: i32) -> Exact<i64> {
    Ok(ordinary_day(date.into())? * DAY)
}

pub fn to_clock(instant: i64, zone: Rc<Zone>) -> Exact<i64> {
    zone.clock(instant)
}

pub fn to_instant(clock: i64, zone: Rc<Zone>) -> Exact<i64> {
    zone.instant(clock)
}

pub fn add_days(date: i32, days: i32) -> Exact<i32> {
    Ok(ordinary_day(i64::from(date) + i64::from(days))? as i32)
}

pub fn subtract_days(date: i32, days: i32) -> Exact<i32> {
    add_days(date, days.checked_neg().ok_or(Declined)?)
}

pub fn date_at(date: i32, time: i64) -> Exact<i64> {
    Ok(midnight(date)? + time)
}

pub fn difference(later: i64, earlier: i64) -> Exact<Interval> {
    let micros = later.checked_sub(earlier).ok_or(Declined)?;
    interval::of(0, (micros / DAY).into(), (micros % DAY).into())
}

/// Adds the months, then the days, each to the date on the clock, and last the microseconds to the instant.
fn shift(
    mut at: i64,
    by: Interval,
    clock: impl Fn(i64) -> Exact<i64>,
    instant: impl Fn(i64) -> Exact<i64>,
) -> Exact<i64> {
    let move_date = |at, to: &dyn Fn(i64) -> i64| {
        let clock = clock(at)?;
        instant(ordinary_day(to(clock.div_euclid(DAY)))? * DAY + clock.rem_euclid(DAY))
    };
    if by.months != 0 {
        at = move_date(at, &|days| Civil::of(days).days_after_months(by.months.into()))?;
    }
    if by.days != 0 {
        at = move_date(at, &|days| days + i64::from(by.days))?;
    }
    ordinary(at.checked_add(by.micros).ok_or(Declined)?)
}

pub fn add(clock: i64, by: Interval) -> Exact<i64> {
    shift(clock, by, Ok, Ok)
}

pub fn subtract(clock: i64, by: Interval) -> Exact<i64> {
    add(clock, interval::negate(by)?)
}

pub fn add_in_zone(instant: i64, by: Interval, zone: Rc<Zone>) -> Exact<i64> {
    shift(instant, by, |instant| zone.clock(instant), |clock| zone.instant(clock))
}

pub fn subtract_in_zone(instant: i64, by: Interval, zone: Rc<Zone>) -> Exact<i64> {
    add_in_zone(instant, interval::negate(by)?, zone)
}

pub fn add_to_time(time: i64, by: Interval) -> Exact<i64> {
    to_time(time.checked_add(by.micros).ok_or(Declined)?)
}

pub fn subtract_from_time(time: i64, by: Interval) -> Exact<i64> {
    add_to_time(time, interval::negate(by)?)
}

pub fn time_difference(later: i64, earlier: i64) -> Exact<Interval> {
    interval::of(0, 0, (later - earlier).into())
}
