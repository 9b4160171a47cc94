//! Cuts time into periods that carry on from a table's existing bounds.

use std::ops::Range;

use super::time_key::{DAY, TimeKey};
use crate::pg::spi;
use crate::pg::value::{Interval, Timestamp};

const HOUR: i64 = DAY / 24;
const AVERAGE_MONTH: i64 = 2_629_746_000_000;
/// Midnight of Monday, 1 January 2001, from which days, weeks, months and years are all counted.
const ORIGIN: Timestamp = Timestamp(366 * DAY);

/// `$1` is a time zone, `$2` how far local time is ahead of it, `$3` a boundary or NULL, and `$4` the period.
const BOUNDARIES: &str = "
    SELECT DISTINCT ON (1) timezone($1, local - $2), to_char(local, $7)
    FROM generate_series($5, $6) step,
         LATERAL (SELECT coalesce(timezone($1, $3) + $2, timezone('UTC', $8)) + step * $4) boundary (local)
    ORDER BY 1";

pub struct Period {
    pub times: Range<Timestamp>,
    /// Its start in local time, for a name.
    pub label: String,
}

/// A bound of an existing partition, and that partition's length.
#[derive(Clone, Copy)]
pub struct Anchor {
    pub time: Timestamp,
    pub length: i64,
}

/// A period's usual length, in microseconds.
pub fn length(period: Interval) -> i64 {
    i64::from(period.months()) * AVERAGE_MONTH + i64::from(period.days()) * DAY + period.micros()
}

/// The current period, `past` earlier ones and `future` later ones, in order.
///
/// They carry on from the anchor if its partition is one period long, and otherwise follow the calendar.
pub fn periods(
    key: TimeKey,
    period: Interval,
    time_zone: &str,
    anchor: Option<Anchor>,
    past: i64,
    future: i64,
) -> Vec<Period> {
    let (now, length) = (Timestamp::now(), length(period));
    let (zone, offset) = local_time(key, period, time_zone, anchor.map(|anchor| anchor.time));
    let origin = anchor.filter(|anchor| anchor.length.abs_diff(length) <= length as u64 / 10).map(|anchor| anchor.time);
    let format = match period {
        _ if period.micros() != 0 => "YYYY_MM_DD_HH24MI",
        _ if period.days() != 0 => "YYYY_MM_DD",
        _ if period.months() % 12 != 0 => "YYYY_MM",
        _ => "YYYY",
    };
    // The estimate can be off by a zone's distance from UTC, and by months of uneven length.
    let (current, margin) = ((now.0 - origin.unwrap_or(ORIGIN).0) / length, 3 + 14 * HOUR / length);
    let (offset, steps) = (Interval::from_micros(offset), current - past - margin..current + future + margin);
    let arguments: [&dyn crate::pg::value::ToSql; 8] =
        [&zone, &offset, &origin, &period, &steps.start, &steps.end, &format, &ORIGIN];
    let boundaries = spi::select(BOUNDARIES, &arguments, |row| (row.get::<Timestamp>(0), row.get::<String>(1)));
    let current = boundaries.partition_point(|(time, _)| *time <= now) as i64 - 1;
    let wanted =
        (0..).zip(boundaries.windows(2)).filter(|(index, _)| (current - past..=current + future).contains(index));
    wanted.map(|(_, pair)| Period { times: pair[0].0..pair[1].0, label: pair[0].1.clone() }).collect()
}

/// The time zone, and the offset from it, in which days begin: the policy's if the anchor agrees, else the fixed
/// offset at which the anchor is midnight.
fn local_time(key: TimeKey, period: Interval, time_zone: &str, anchor: Option<Timestamp>) -> (&str, i64) {
    let is_midnight =
        |time: Timestamp| spi::value("SELECT timezone($1, $2)::time = '0:00'", &[&time_zone, &time]) == Some(true);
    match anchor {
        // Local time repeats and skips hours.
        _ if !key.has_time_zone() || period.micros() != 0 => ("UTC", 0),
        Some(time) if !is_midnight(time) => {
            let since_midnight = time.0.rem_euclid(DAY);
            let is_west_of_greenwich = since_midnight < 11 * HOUR;
            ("UTC", if is_west_of_greenwich { -since_midnight } else { DAY - since_midnight })
        }
        _ => (time_zone, 0),
    }
}
