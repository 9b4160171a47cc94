//! Summer time in ORC timestamps from 2100 on.
//!
//! ORC stores a timestamp as an instant in the writer's time zone. The library's tables of zones end with 2099, so it
//! would read a later summer's clock an hour off.

use arrow_array::cast::AsArray;
use arrow_array::types::Decimal128Type;
use arrow_array::{Array, ArrayRef, make_array};
use arrow_schema::{ArrowError, Field};
use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Offset, TimeZone};

use super::meaning::{Meaning, children};

const NANOSECONDS: i128 = 1_000_000_000;
const YEAR_2100: i128 = 4_102_444_800 * NANOSECONDS;

pub(super) fn has_local_times(field: &Field) -> bool {
    Meaning::of(field) == (Meaning::Seconds { is_utc: false })
        || children(field.data_type()).iter().any(|child| has_local_times(child))
}

pub(super) fn correct(field: &Field, array: ArrayRef, zone: &impl TimeZone) -> Result<ArrayRef, ArrowError> {
    if !has_local_times(field) {
        return Ok(array);
    } else if let Some(times) = array.as_primitive_opt::<Decimal128Type>() {
        let corrected =
            times.unary::<_, Decimal128Type>(|time| time + missed_seconds(time, zone).unwrap_or(0) * NANOSECONDS);
        return Ok(make_array(corrected.with_data_type(array.data_type().clone()).into_data()));
    }
    let (data, fields) = (array.to_data(), children(field.data_type()));
    let parts = fields.iter().zip(data.child_data());
    let parts = parts.map(|(field, part)| Ok(correct(field, make_array(part.clone()), zone)?.to_data()));
    let parts = parts.collect::<Result<_, ArrowError>>()?;
    Ok(make_array(data.into_builder().child_data(parts).build()?))
}

/// The rules stay as they were last, so an earlier year with the same calendar has the right offset.
fn missed_seconds(local: i128, zone: &impl TimeZone) -> Option<i128> {
    let seconds = (local >= YEAR_2100).then(|| i64::try_from(local / NANOSECONDS).ok())??;
    let offset_at = |instant: &NaiveDateTime| zone.offset_from_utc_datetime(instant).fix();
    let local = DateTime::from_timestamp(seconds, 0)?.naive_utc();
    let instant = local.checked_sub_offset(offset_at(&local))?;
    let calendar = |year| NaiveDate::from_yo_opt(year, 1).map(|first| (first.weekday(), first.leap_year()));
    let alike = (2070..2100).find(|&year| calendar(year) == calendar(instant.year()))?;
    Some((offset_at(&instant.with_year(alike)?).local_minus_utc() - offset_at(&local).local_minus_utc()).into())
}
