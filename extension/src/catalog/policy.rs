//! What the user asked for each managed table, and how its passes went.

use std::str::FromStr;

use pgrx::pg_sys::Oid;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::pg::error::{Error, Result};
use crate::pg::record::{self, Stored, record};
use crate::pg::value::{Interval, Timestamp, stored_as};
use crate::pg::{class, names};
use crate::types::TypeOptions;

record! {
    /// What is serialised travels in dumps.
    #[derive(Clone, Serialize, Deserialize)]
    pub struct Policy in c"policy" by c"policy_key" {
        #[serde(skip)]
        pub table: Oid,
        #[serde(skip)]
        pub directory: Uuid,
        /// `None` for a table that is cold from its first row.
        pub hot_period: Option<Interval>,
        pub retention_period: Option<Interval>,
        pub partition_period: Option<Interval>,
        pub future_partitions: i32,
        pub schedule: Option<String>,
        /// Column numbers, so that renaming a column changes nothing here.
        #[serde(skip)]
        pub sort_by: Vec<i16>,
        pub out_of_range_values: OutOfRange,
        pub compact_deletes_after: Interval,
        pub compatibility_mode: Option<String>,
        #[serde(skip)]
        pub enabled: bool,
        #[serde(skip)]
        pub changed_at: Timestamp,
        /// What the partition key counts, if it is an integer.
        pub epoch_unit: Option<EpochUnit>,
        /// That of the session which set `partition_period`. New partitions begin at its midnights.
        pub time_zone: String,
    }
}

impl Policy {
    /// Needs the extension to be installed in this database.
    pub fn find(table: Oid) -> Option<Stored<Self>> {
        record::find_one(&[&table])
    }

    /// The policy of the table itself, or of the nearest table that it is a partition of.
    pub fn governing(leaf: Oid) -> Option<Stored<Self>> {
        std::iter::successors(Some(leaf), |&table| class::partition_parent(table)).find_map(Self::find)
    }

    pub fn of_directory(directory: Uuid) -> Option<Stored<Self>> {
        record::find::<Self>(&[]).into_iter().find(|policy| policy.directory == directory)
    }

    pub fn type_options(&self) -> TypeOptions {
        TypeOptions { snowflake: self.compatibility_mode.as_deref() == Some("snowflake") }
    }

    pub fn get(table: Oid) -> Result<Stored<Self>> {
        Self::find(table).ok_or_else(|| {
            Error::wrong_state(format!("table \"{}\" is not managed by ColdFront", names::relation(table)))
                .hint("Register it with coldfront.register_tiered_table().")
        })
    }
}

/// What happens to values that Iceberg has no form for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutOfRange {
    Error,
    Keep,
    Clamp,
}

impl OutOfRange {
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Keep => "keep",
            Self::Clamp => "clamp",
        }
    }
}

impl FromStr for OutOfRange {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        [Self::Error, Self::Keep, Self::Clamp]
            .into_iter()
            .find(|mode| name.eq_ignore_ascii_case(mode.name()))
            .ok_or_else(|| {
                Error::invalid_parameter(format!("invalid value for out_of_range_values: \"{name}\""))
                    .hint("Use 'error', 'keep' or 'clamp'.")
            })
    }
}

stored_as!(OutOfRange, String, |mode| mode.name().to_owned(), |name| name.parse().expect("a name that we wrote"));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EpochUnit(&'static str, i64);

impl EpochUnit {
    pub fn nanoseconds(self) -> i64 {
        self.1
    }
}

impl FromStr for EpochUnit {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let units = [
            Self("seconds", 1_000_000_000),
            Self("milliseconds", 1_000_000),
            Self("microseconds", 1000),
            Self("nanoseconds", 1),
        ];
        units.into_iter().find(|unit| name.eq_ignore_ascii_case(unit.0)).ok_or_else(|| {
            Error::invalid_parameter(format!("invalid value for epoch_unit: \"{name}\""))
                .hint("Use 'seconds', 'milliseconds', 'microseconds' or 'nanoseconds'.")
        })
    }
}

stored_as!(EpochUnit, String, |unit| unit.0.to_owned(), |name| name.parse().expect("a name that we wrote"));

impl Serialize for EpochUnit {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.0)
    }
}

impl<'de> Deserialize<'de> for EpochUnit {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

record! {
    /// A partition that retention has begun to detach, and has yet to drop.
    pub struct ExpiringPartition in c"expiring_partition" by c"expiring_partition_key" {
        pub table: Oid,
        pub partition: Oid,
    }
}

record! {
    /// A leaf that passes leave hot, until its owner archives it by name.
    pub struct RestoredLeaf in c"restored_leaf" by c"restored_leaf_key" {
        pub leaf: Oid,
    }
}

record! {
    pub struct Run in c"run" by c"run_key" {
        pub table: Oid,
        pub started_at: Timestamp,
        pub finished_at: Timestamp,
        pub rows_archived: u64,
        /// What made the pass put some of its work off.
        pub waiting_for: Option<String>,
        pub error: Option<String>,
    }
}
