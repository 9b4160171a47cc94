//! The settings of a policy: their defaults, and which values are allowed.

use coldfront_archiver::{Kind, Schedule};
use pgrx::pg_sys::Oid;
use uuid::Uuid;

use crate::catalog::layout::CurrentLayout;
use crate::catalog::policy::{OutOfRange, Policy};
use crate::pg::error::{Error, Result, SqlState};
use crate::pg::names;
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
    }
}

impl PolicyChanges {
    /// All but the location, which is the directory's.
    pub fn apply(self, policy: &mut Policy) -> Result<()> {
        fn set<T>(setting: &mut T, change: Option<T>) {
            change.into_iter().for_each(|value| *setting = value);
        }
        set(&mut policy.hot_period, self.hot_period.map(Some));
        set(&mut policy.retention_period, self.retention_period);
        set(&mut policy.partition_period, self.partition_period);
        set(&mut policy.future_partitions, self.future_partitions);
        set(&mut policy.schedule, self.schedule);
        set(&mut policy.out_of_range_values, self.out_of_range_values.map(|name| name.parse()).transpose()?);
        set(&mut policy.compact_deletes_after, self.compact_deletes_after);
        set(&mut policy.compatibility_mode, self.compatibility_mode.map(|mode| mode.map(|mode| mode.to_lowercase())));
        set(&mut policy.enabled, self.enabled);
        let sort_by = self.sort_by.map(|names| sort_columns(policy, &names)).transpose()?;
        set(&mut policy.sort_by, sort_by);
        policy.changed_at = Timestamp::now();
        validate(policy)
    }
}

fn validate(policy: &Policy) -> Result<()> {
    /// Far more than any policy needs, and little enough that subtracting it from now cannot overflow.
    const MAX_MICROSECONDS: i128 = 1000 * 366 * 86_400_000_000;
    for (name, period) in
        [("hot_period", policy.hot_period), ("compact_deletes_after", Some(policy.compact_deletes_after))]
    {
        if period.is_some_and(|period| !(0..=MAX_MICROSECONDS).contains(&period.as_micros())) {
            return Err(Error::invalid_parameter(format!("{name} must be between zero and 1000 years")));
        }
    }
    for (name, period) in [("retention_period", policy.retention_period), ("partition_period", policy.partition_period)]
    {
        if period.is_some() {
            return Err(Error::unsupported(format!("{name} is not supported yet")).hint("Leave it NULL."));
        }
    }
    if policy.future_partitions < 0 {
        return Err(Error::invalid_parameter("future_partitions must not be negative"));
    }
    if let Some(mode) = policy.compatibility_mode.as_deref().filter(|&mode| mode != "snowflake") {
        return Err(Error::invalid_parameter(format!("invalid value for compatibility_mode: \"{mode}\""))
            .hint("Use 'snowflake', or NULL."));
    }
    policy.schedule.as_deref().map(Schedule::parse).transpose()?;
    Ok(())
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
        if matches!(column.field.kind, Kind::List(_) | Kind::Struct(_)) {
            return Err(Error::invalid_parameter(format!(
                "files of \"{table}\" cannot be sorted by column \"{name}\""
            ))
            .hint("Choose columns that are not arrays, composites or intervals."));
        }
        numbers.extend(Some(column.number).filter(|number| !numbers.contains(number)));
    }
    Ok(numbers)
}
