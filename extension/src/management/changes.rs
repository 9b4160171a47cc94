//! The settings of a policy: their defaults, and which values are allowed.

use coldfront_archiver::Schedule;
use pgrx::pg_sys::Oid;
use uuid::Uuid;

use crate::catalog::layout::CurrentLayout;
use crate::catalog::policy::{EpochUnit, OutOfRange, Policy};
use crate::pass::time_key::TimeKey;
use crate::pass::tree::Tree;
use crate::pg::error::{Error, Result, SqlState};
use crate::pg::names;
use crate::pg::spi;
use crate::pg::value::{Interval, Timestamp};

/// `None` leaves a setting as it is, or at its default.
#[derive(Default)]
pub struct PolicyChanges {
    pub hot_period: Option<Interval>,
    pub retention_period: Option<Option<Interval>>,
    pub partition_period: Option<Option<Interval>>,
    pub future_partitions: Option<i32>,
    pub schedule: Option<Option<String>>,
    pub location: Option<String>,
    pub sort_by: Option<Vec<String>>,
    pub out_of_range_values: Option<String>,
    pub compact_deletes_after: Option<Interval>,
    pub compatibility_mode: Option<Option<String>>,
    pub enabled: Option<bool>,
    pub epoch_unit: Option<EpochUnit>,
    pub confirm_drop: bool,
}

pub fn default_policy(table: Oid, directory: Uuid) -> Policy {
    Policy {
        table,
        directory,
        hot_period: None,
        retention_period: None,
        partition_period: None,
        future_partitions: 3,
        schedule: Some("*/5 * * * *".to_owned()),
        sort_by: Vec::new(),
        out_of_range_values: OutOfRange::Error,
        compact_deletes_after: Interval::from_days(7),
        compatibility_mode: None,
        enabled: true,
        changed_at: Timestamp::now(),
        epoch_unit: None,
        time_zone: "UTC".to_owned(),
    }
}

impl PolicyChanges {
    /// All but the location, which is the directory's.
    pub fn apply(self, policy: &mut Policy, tree: &Tree) -> Result<()> {
        fn set<T>(setting: &mut T, change: Option<T>) {
            change.into_iter().for_each(|value| *setting = value);
        }
        set(&mut policy.hot_period, self.hot_period.map(Some));
        set(&mut policy.retention_period, self.retention_period);
        set(&mut policy.partition_period, self.partition_period);
        let time_zone = |_| spi::value("SELECT current_setting('TimeZone')", &[]);
        set(&mut policy.time_zone, self.partition_period.flatten().and_then(time_zone));
        set(&mut policy.epoch_unit, self.epoch_unit.map(Some));
        set(&mut policy.future_partitions, self.future_partitions);
        set(&mut policy.schedule, self.schedule);
        set(&mut policy.out_of_range_values, self.out_of_range_values.map(|name| name.parse()).transpose()?);
        set(&mut policy.compact_deletes_after, self.compact_deletes_after);
        set(&mut policy.compatibility_mode, self.compatibility_mode.map(|mode| mode.map(|mode| mode.to_lowercase())));
        set(&mut policy.enabled, self.enabled);
        let sort_by = self.sort_by.map(|names| sort_columns(policy, &names)).transpose()?;
        set(&mut policy.sort_by, sort_by);
        policy.changed_at = Timestamp::now();
        validate(policy)?;
        validate_lifecycle(policy, tree)
    }
}

/// The checks that do not depend on the partitions.
pub fn validate(policy: &Policy) -> Result<()> {
    /// Far more than any policy needs, and little enough that subtracting it from now cannot overflow.
    const MAX_MICROSECONDS: i128 = 1000 * 366 * 86_400_000_000;
    for (name, period) in [
        ("hot_period", policy.hot_period),
        ("retention_period", policy.retention_period),
        ("partition_period", policy.partition_period),
        ("compact_deletes_after", Some(policy.compact_deletes_after)),
    ] {
        if period.is_some_and(|period| !(0..=MAX_MICROSECONDS).contains(&period.as_micros())) {
            return Err(Error::invalid_parameter(format!("{name} must be between zero and 1000 years")));
        }
    }
    if !(0..=1000).contains(&policy.future_partitions) {
        return Err(Error::invalid_parameter("future_partitions must be between 0 and 1000"));
    }
    if let Some(mode) = policy.compatibility_mode.as_deref().filter(|&mode| mode != "snowflake") {
        return Err(Error::invalid_parameter(format!("invalid value for compatibility_mode: \"{mode}\""))
            .hint("Use 'snowflake', or NULL."));
    }
    policy.schedule.as_deref().map(Schedule::parse).transpose()?;
    Ok(())
}

fn validate_lifecycle(policy: &Policy, tree: &Tree) -> Result<()> {
    const MINUTE: i128 = 60_000_000;
    let (key, partition) = (tree.timelines.first().map(|timeline| timeline.key), policy.partition_period);
    let is_retention = |test: fn(i128, i128) -> bool, other: Option<Interval>| {
        policy
            .retention_period
            .zip(other)
            .is_some_and(|(retention, other)| test(retention.as_micros(), other.as_micros()))
    };
    let problem = if policy.hot_period.is_none() && policy.retention_period.or(partition).is_some() {
        "retention_period and partition_period need a table that is registered with a hot_period"
    } else if policy.epoch_unit.is_some() && !matches!(key, Some(TimeKey::Epoch(_))) {
        "epoch_unit is only for a table that is partitioned by ranges of an integer"
    } else if is_retention(|retention, hot| retention <= hot, policy.hot_period) {
        "retention_period must be longer than hot_period"
    } else if is_retention(|retention, partition| retention < partition, partition) {
        "retention_period must not be shorter than partition_period"
    } else if partition.is_some_and(|it| it.as_micros() < MINUTE || it.months() < 0 || it.days() < 0 || it.micros() < 0)
    {
        "partition_period must be at least a minute, and have no negative part"
    } else if key == Some(TimeKey::Date) && partition.is_some_and(|it| it.micros() != 0) {
        "partition_period must be in days, months or years for a key of type date"
    } else if partition.is_some_and(|it| it.months() > 120 || it.days() > 3660 || it.micros() > 3660 * 86_400_000_000) {
        "partition_period must not be longer than 10 years"
    } else {
        return Ok(());
    };
    Err(Error::invalid_parameter(problem).hint("Note that a number without a unit, such as '30', means seconds."))
}

fn sort_columns(policy: &Policy, wanted: &[String]) -> Result<Vec<i16>> {
    let (layout, table, mut numbers) = (CurrentLayout::of(policy)?.layout, names::relation(policy.table), Vec::new());
    for name in wanted {
        let column = layout.columns.iter().find(|column| column.field.name == *name).ok_or_else(|| {
            Error::new(
                SqlState::ERRCODE_UNDEFINED_COLUMN,
                format!("column \"{name}\" named in sort_by is not a stored column of \"{table}\""),
            )
        })?;
        if column.field.kind.is_nested() {
            return Err(Error::invalid_parameter(format!(
                "files of \"{table}\" cannot be sorted by column \"{name}\""
            ))
            .hint("Choose columns that are not arrays, composites or intervals."));
        }
        numbers.extend(Some(column.number).filter(|number| !numbers.contains(number)));
    }
    Ok(numbers)
}
