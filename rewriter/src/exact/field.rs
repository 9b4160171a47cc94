//! `date_trunc`, `extract` and `date_part`.
//!
//! The `extract` functions return the digits of a number with [`Field::scale`] decimals.

use std::rc::Rc;

use super::calendar::{Civil, DAY, HOUR, MINUTE, SECOND, ordinary, ordinary_day, weekday};
use super::interval::Interval;
use super::zone::Zone;
use super::{Declined, Exact, Prepared, require};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    Microsecond,
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
    Decade,
    Century,
    Millennium,
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    IsoYear,
    Epoch,
    Zone,
    ZoneHour,
    ZoneMinute,
}

const NAMES: &[(&[&str], Field)] = &[
    (&["microsecond", "microseconds"], Field::Microsecond),
    (&["millisecond", "milliseconds"], Field::Millisecond),
    (&["second", "seconds"], Field::Second),
    (&["minute", "minutes"], Field::Minute),
    (&["hour", "hours"], Field::Hour),
    (&["day", "days"], Field::Day),
    (&["week", "weeks"], Field::Week),
    (&["month", "months"], Field::Month),
    (&["quarter"], Field::Quarter),
    (&["year", "years"], Field::Year),
    (&["decade"], Field::Decade),
    (&["century"], Field::Century),
    (&["millennium"], Field::Millennium),
    (&["dow"], Field::DayOfWeek),
    (&["isodow"], Field::IsoDayOfWeek),
    (&["doy"], Field::DayOfYear),
    (&["isoyear"], Field::IsoYear),
    (&["epoch"], Field::Epoch),
    (&["timezone"], Field::Zone),
    (&["timezone_hour"], Field::ZoneHour),
    (&["timezone_minute"], Field::ZoneMinute),
];

impl<'a> Prepared<'a> for Field {
    type Raw = &'a str;

    fn prepare(text: &str) -> Exact<Self> {
        let found = NAMES.iter().find(|(names, _)| names.iter().any(|name| name.eq_ignore_ascii_case(text)));
        found.map(|(_, field)| *field).ok_or(Declined)
    }
}

impl Field {
    /// The decimals that `extract` shows, for every type but `date`.
    pub fn scale(self) -> u8 {
        match self {
            Self::Second | Self::Epoch => 6,
            Self::Millisecond => 3,
            _ => 0,
        }
    }

    #[inline]
    fn truncate(self, clock: i64) -> Exact<i64> {
        let days = clock.div_euclid(DAY);
        let start_of = |first: fn(Civil) -> Civil| ordinary_day(first(Civil::of(days)).days()).map(|days| days * DAY);
        match self {
            Self::Microsecond => Ok(clock),
            Self::Millisecond => Ok(clock - clock.rem_euclid(1000)),
            Self::Second => Ok(clock - clock.rem_euclid(SECOND)),
            Self::Minute => Ok(clock - clock.rem_euclid(MINUTE)),
            Self::Hour => Ok(clock - clock.rem_euclid(HOUR)),
            Self::Day => Ok(days * DAY),
            Self::Week => Ok((days - weekday(days)) * DAY),
            Self::Month => Ok((days - Civil::of(days).day + 1) * DAY),
            Self::Quarter => start_of(|date| Civil::first_of(date.year, date.month - (date.month - 1) % 3)),
            Self::Year => start_of(|date| Civil::first_of(date.year, 1)),
            Self::Decade => start_of(|date| Civil::first_of(date.year - date.year.rem_euclid(10), 1)),
            Self::Century => start_of(|date| Civil::first_of(date.year - (date.year - 1).rem_euclid(100), 1)),
            Self::Millennium => start_of(|date| Civil::first_of(date.year - (date.year - 1).rem_euclid(1000), 1)),
            _ => Err(Declined),
        }
    }

    /// A field of a time of day, or of the microseconds of an interval.
    fn of_time(self, micros: i64) -> Exact<i64> {
        match self {
            Self::Microsecond | Self::Millisecond | Self::Second => Ok(micros % MINUTE),
            Self::Minute => Ok(micros % HOUR / MINUTE),
            Self::Hour => Ok(micros / HOUR),
            _ => Err(Declined),
        }
    }

    fn of_date(self, days: i64) -> Exact<i64> {
        // Years, centuries and millennia have no number 0.
        let skip_zero = |number: i64| number - i64::from(number <= 0);
        let day_of_year = |days| days - Civil::first_of(Civil::of(days).year, 1).days();
        // An ISO week belongs to the year of its Thursday.
        let thursday = || days - weekday(days) + 3;
        let date = || Civil::of(days);
        Ok(match self {
            Self::Day => date().day,
            Self::Week => day_of_year(thursday()) / 7 + 1,
            Self::Month => date().month,
            Self::Quarter => (date().month + 2) / 3,
            Self::Year => skip_zero(date().year),
            Self::Decade => date().year.div_euclid(10),
            Self::Century => skip_zero((date().year + 99).div_euclid(100)),
            Self::Millennium => skip_zero((date().year + 999).div_euclid(1000)),
            Self::DayOfWeek => (weekday(days) + 1) % 7,
            Self::IsoDayOfWeek => weekday(days) + 1,
            Self::DayOfYear => day_of_year(days) + 1,
            Self::IsoYear => skip_zero(Civil::of(thursday()).year),
            _ => return Err(Declined),
        })
    }
}

pub fn truncate(field: Rc<Field>, clock: i64) -> Exact<i64> {
    field.truncate(ordinary(clock)?)
}

pub fn truncate_in_zone(field: Rc<Field>, instant: i64, zone: Rc<Zone>) -> Exact<i64> {
    let offset = zone.offset(instant)?;
    let clock = field.truncate(instant + offset)?;
    // Below a day the offset is kept, so an hour that the clock repeats stays two hours.
    if *field < Field::Day { Ok(clock - offset) } else { zone.instant(clock) }
}

pub fn of_date(field: Rc<Field>, date: i32) -> Exact<i64> {
    let days = ordinary_day(date.into())?;
    if *field == Field::Epoch { Ok(days * 86_400) } else { field.of_date(days) }
}

pub fn of_time(field: Rc<Field>, time: i64) -> Exact<i64> {
    if *field == Field::Epoch { Ok(time) } else { field.of_time(time) }
}

pub fn of_timestamp(field: Rc<Field>, clock: i64) -> Exact<i64> {
    match *field {
        Field::Epoch => ordinary(clock),
        _ if *field < Field::Day => field.of_time(clock.rem_euclid(DAY)),
        _ => field.of_date(ordinary(clock)?.div_euclid(DAY)),
    }
}

pub fn of_instant(field: Rc<Field>, instant: i64, zone: Rc<Zone>) -> Exact<i64> {
    match *field {
        Field::Epoch => ordinary(instant),
        Field::Zone => Ok(zone.offset(instant)? / SECOND),
        Field::ZoneHour => Ok(zone.offset(instant)? / HOUR),
        Field::ZoneMinute => Ok(zone.offset(instant)? % HOUR / MINUTE),
        _ => of_timestamp(field, zone.clock(instant)?),
    }
}

/// The seconds that `epoch` counts for an interval's years, its other months and its days.
fn calendar_seconds(value: Interval) -> [i64; 3] {
    let months = i64::from(value.months);
    [months / 12 * 31_557_600, months % 12 * 30 * 86_400, i64::from(value.days) * 86_400]
}

pub fn of_interval(field: Rc<Field>, value: Interval) -> Exact<i64> {
    match *field {
        Field::Epoch => {
            let micros = calendar_seconds(value).iter().sum::<i64>().checked_mul(SECOND);
            micros.and_then(|micros| micros.checked_add(value.micros)).ok_or(Declined)
        }
        Field::Day => Ok(value.days.into()),
        Field::Month => Ok((value.months % 12).into()),
        Field::Year => Ok((value.months / 12).into()),
        _ => field.of_time(value.micros),
    }
}

/// What `date_part` returns where `extract` returns these digits. It rounds in its own steps.
pub fn to_float(field: Rc<Field>, digits: i64) -> Exact<f64> {
    let (seconds, micros) = ((digits / SECOND) as f64, (digits % SECOND) as f64);
    Ok(match *field {
        Field::Epoch => digits as f64 / 1e6,
        Field::Second => seconds + micros / 1e6,
        Field::Millisecond => seconds * 1e3 + micros / 1e3,
        _ => digits as f64,
    })
}

pub fn float_of_interval(field: Rc<Field>, value: Interval) -> Exact<f64> {
    if *field != Field::Epoch {
        return to_float(field.clone(), of_interval(field, value)?);
    }
    let seconds = calendar_seconds(value);
    require(seconds[0].abs() < 1 << f64::MANTISSA_DIGITS)?;
    Ok(seconds.iter().fold(value.micros as f64 / 1e6, |sum, part| sum + *part as f64))
}
