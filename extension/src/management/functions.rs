//! `register_tiered_table` and `alter_tiered_table`.

use pgrx::pg_extern;
use pgrx::pg_sys::Oid;

use super::{PolicyChanges, check_owner};
use crate::pg::error::{Error, OrRaise, Result, SqlState};
use crate::pg::transaction::refuse_if_read_only;
use crate::pg::value::Interval;

/// The defaults by which `alter_tiered_table` tells an omitted argument from NULL, as in `sql/`.
const OMITTED_TEXT: &str = "(unchanged)";
const OMITTED_MICROSECONDS: i128 = -1;

pub fn required<T>(name: &str, argument: Option<T>) -> Result<T> {
    argument.ok_or_else(|| Error::new(SqlState::ERRCODE_NULL_VALUE_NOT_ALLOWED, format!("{name} must not be NULL")))
}

fn column_names(names: Option<Vec<Option<String>>>) -> Option<Vec<String>> {
    names.map(|names| names.into_iter().map(|name| required("a column in sort_by", name).or_raise()).collect())
}

#[pg_extern]
#[expect(clippy::too_many_arguments, reason = "the SQL interface")]
fn register_tiered_table(
    table: Option<Oid>,
    hot_period: Option<Interval>,
    retention_period: Option<Interval>,
    partition_period: Option<Interval>,
    future_partitions: Option<i32>,
    schedule: Option<String>,
    location: Option<String>,
    sort_by: Option<Vec<Option<String>>>,
    out_of_range_values: Option<String>,
    compact_deletes_after: Option<Interval>,
    confirm_drop: Option<bool>,
    compatibility_mode: Option<String>,
    epoch_unit: Option<String>,
) {
    refuse_if_read_only(c"coldfront.register_tiered_table()");
    let changes = PolicyChanges {
        hot_period: Some(required("hot_period", hot_period).or_raise()),
        retention_period: Some(retention_period),
        partition_period: Some(partition_period),
        future_partitions,
        schedule: Some(schedule),
        location,
        sort_by: column_names(sort_by),
        out_of_range_values,
        compact_deletes_after,
        compatibility_mode: Some(compatibility_mode),
        enabled: None,
        epoch_unit: epoch_unit.map(|name| name.parse().or_raise()),
        confirm_drop: confirm_drop == Some(true),
    };
    let table = required("the table", table).or_raise();
    check_owner(table).and_then(|()| super::register(table, changes)).or_raise();
}

#[pg_extern]
#[expect(clippy::too_many_arguments, reason = "the SQL interface")]
fn alter_tiered_table(
    table: Option<Oid>,
    hot_period: Option<Interval>,
    retention_period: Option<Interval>,
    partition_period: Option<Interval>,
    future_partitions: Option<i32>,
    schedule: Option<String>,
    location: Option<String>,
    sort_by: Option<Vec<Option<String>>>,
    out_of_range_values: Option<String>,
    compact_deletes_after: Option<Interval>,
    confirm_drop: Option<bool>,
    compatibility_mode: Option<String>,
    enabled: Option<bool>,
) {
    refuse_if_read_only(c"coldfront.alter_tiered_table()");
    let period = |given: Option<Interval>| {
        Some(given).filter(|given| given.is_none_or(|it| it.as_micros() != OMITTED_MICROSECONDS))
    };
    let text = |given: Option<String>| Some(given).filter(|given| given.as_deref() != Some(OMITTED_TEXT));
    let changes = PolicyChanges {
        hot_period,
        retention_period: period(retention_period),
        partition_period: period(partition_period),
        future_partitions,
        schedule: text(schedule),
        location,
        sort_by: column_names(sort_by),
        out_of_range_values,
        compact_deletes_after,
        compatibility_mode: text(compatibility_mode),
        enabled,
        epoch_unit: None,
        confirm_drop: confirm_drop == Some(true),
    };
    let table = required("the table", table).or_raise();
    check_owner(table).and_then(|()| super::alter(table, changes)).or_raise();
}
