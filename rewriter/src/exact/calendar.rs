//! The proleptic Gregorian calendar, over days and microseconds since 1970.

use super::{Exact, require};

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

const DAYS_IN_400_YEARS: i64 = 146_097;
/// Days from 1 March of year 0 to 1970. Years that start in March have their leap day last.
const EPOCH_FROM_MARCH: i64 = 719_468;

/// Lets through the days from 4700 BC to about AD 270,000. PostgreSQL's own limits lie a little further out, so
/// whatever is computed from these is neither out of its range nor overflows.
#[inline]
pub fn ordinary_day(days: i64) -> Exact<i64> {
    require((-2_435_000..100_000_000).contains(&days)).map(|()| days)
}

/// Lets through the instants of the days that [`ordinary_day`] does.
#[inline]
pub fn ordinary(micros: i64) -> Exact<i64> {
    ordinary_day(micros / DAY).map(|_| micros)
}

/// Days since the last Monday.
pub fn weekday(days: i64) -> i64 {
    (days + 3).rem_euclid(7)
}

/// A date. Year 0 is 1 BC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Civil {
    pub year: i64,
    pub month: i64,
    pub day: i64,
}

impl Civil {
    #[inline]
    pub fn of(days: i64) -> Self {
        let quarter_days = 4 * (days + EPOCH_FROM_MARCH) + 3;
        let century = quarter_days.div_euclid(DAYS_IN_400_YEARS);
        let in_century = quarter_days.rem_euclid(DAYS_IN_400_YEARS) as u32 | 3;
        let (year, day_of_year) = (in_century / 1461, in_century % 1461 / 4);
        // From March on, every five months have 153 days.
        let month = (5 * day_of_year + 2) / 153;
        Self {
            year: 100 * century + i64::from(year) + i64::from(month >= 10),
            month: i64::from((month + 2) % 12 + 1),
            day: i64::from(day_of_year - (153 * month + 2) / 5 + 1),
        }
    }

    /// The first day of a month, which may be counted on past either end of the year.
    #[inline]
    pub fn first_of(year: i64, month: i64) -> Self {
        Self { year: year + (month - 1).div_euclid(12), month: (month - 1).rem_euclid(12) + 1, day: 1 }
    }

    #[inline]
    pub fn days(self) -> i64 {
        let (year, month) = if self.month > 2 { (self.year, self.month - 3) } else { (self.year - 1, self.month + 9) };
        let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
        365 * year + leap_days + (153 * month + 2) / 5 + self.day - 1 - EPOCH_FROM_MARCH
    }

    /// The same day of another month, or that month's last day.
    pub fn days_after_months(self, months: i64) -> i64 {
        let first = |months| Self::first_of(self.year, self.month + months).days();
        (first(months) + self.day - 1).min(first(months + 1) - 1)
    }
}
