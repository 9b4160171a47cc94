//! Dates and timestamps, which PostgreSQL counts from 2000 and Iceberg from 1970.

use std::ops::RangeInclusive;

const MICROSECONDS_PER_DAY: i64 = 86_400_000_000;

/// What is added to PostgreSQL's count to give Iceberg's.
pub const EPOCH_DAYS: i64 = 10_957;
pub const EPOCH_MICROSECONDS: i64 = EPOCH_DAYS * MICROSECONDS_PER_DAY;

/// All but the infinities, in PostgreSQL's count.
pub const STORABLE_DATES: RangeInclusive<i64> = i32::MIN as i64 + 1..=i32::MAX as i64 - EPOCH_DAYS - 1;

/// The last microsecond that 64 bits hold is left out, because DuckDB reads it as infinity.
pub const STORABLE_TIMESTAMPS: RangeInclusive<i64> = i64::MIN + 1..=i64::MAX - EPOCH_MICROSECONDS - 1;

/// What PostgreSQL allows of what can be stored, in Iceberg's count.
pub const VALID_DATES: RangeInclusive<i64> = FIRST_DAY..=LAST_DAY;
pub const VALID_TIMES: RangeInclusive<i64> = 0..=MICROSECONDS_PER_DAY;
pub const VALID_TIMESTAMPS: RangeInclusive<i64> = FIRST_DAY * MICROSECONDS_PER_DAY..=i64::MAX - 1;

/// 4714-11-24 BC and 5874897-12-31.
const FIRST_DAY: i64 = -2_440_588;
const LAST_DAY: i64 = 2_145_042_905;

const JANUARY_4713_BC: i64 = -2_451_507;
const JANUARY_0001: i64 = -730_119;
const JANUARY_10000: i64 = 2_921_940;

pub const CLAMPED_DATES: RangeInclusive<i64> = JANUARY_4713_BC..=JANUARY_10000 - 1;
pub const CLAMPED_TIMESTAMPS: RangeInclusive<i64> =
    JANUARY_0001 * MICROSECONDS_PER_DAY..=JANUARY_10000 * MICROSECONDS_PER_DAY - 1;

/// The timestamp at which a day starts, if there is one.
pub fn midnight(date: i64) -> Option<i64> {
    date.checked_mul(MICROSECONDS_PER_DAY)
}

/// The day that starts at a timestamp, if one does.
pub fn day_starting_at(timestamp: i64) -> Option<i64> {
    (timestamp % MICROSECONDS_PER_DAY == 0).then_some(timestamp / MICROSECONDS_PER_DAY)
}
