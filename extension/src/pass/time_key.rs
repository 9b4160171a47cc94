//! The types of partition key that tell the time, and their values as instants.
//!
//! Keys without a time zone are taken to be in UTC, so that every session agrees on a partition's age.

use pgrx::pg_sys::{self, Datum, Oid};
use uuid::Uuid;

use crate::catalog::policy::EpochUnit;
use crate::pg::bounds::{Limit, Value};
use crate::pg::value::{FromSql, Timestamp};

pub const DAY: i64 = 86_400_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TimeKey {
    Timestamptz,
    Timestamp,
    Date,
    /// An `integer` or a `bigint` that counts from 1970.
    Epoch(EpochUnit),
    /// Of version 7, which begins with the milliseconds since 1970.
    Uuid,
}

impl TimeKey {
    /// An integer is a time only if the policy says so: an ordinary id would look like one from 1970.
    pub fn of(key_type: Oid, epoch_unit: Option<EpochUnit>) -> Option<Self> {
        match key_type {
            pg_sys::TIMESTAMPTZOID => Some(Self::Timestamptz),
            pg_sys::TIMESTAMPOID => Some(Self::Timestamp),
            pg_sys::DATEOID => Some(Self::Date),
            pg_sys::UUIDOID => Some(Self::Uuid),
            pg_sys::INT4OID | pg_sys::INT8OID => epoch_unit.map(Self::Epoch),
            _ => None,
        }
    }

    /// The time of a limit's first column.
    pub fn instant(self, limit: Limit) -> Timestamp {
        match limit.values().next().expect("a key has a column") {
            Value::Lowest => Timestamp::MIN,
            Value::Highest => Timestamp::MAX,
            Value::Is(value) => self.decode(value),
        }
    }

    /// A time that every row below this upper limit is earlier than.
    pub fn end(self, upper: Limit) -> Timestamp {
        // With further columns, rows can have the first one's very value.
        let is_inclusive = !matches!(upper.values().nth(1), None | Some(Value::Lowest));
        let step = match self {
            Self::Date => DAY,
            Self::Epoch(unit) => (unit.nanoseconds() / 1000).max(1),
            Self::Uuid => 1000,
            Self::Timestamptz | Self::Timestamp => 1,
        };
        Timestamp(self.instant(upper).0.saturating_add(if is_inclusive { step } else { 0 }))
    }

    fn decode(self, value: Datum) -> Timestamp {
        let since_1970 = |micros: i128| {
            Timestamp(
                (micros - i128::from(Timestamp::UNIX_MICROS_AT_2000)).clamp(i64::MIN.into(), i64::MAX.into()) as i64
            )
        };
        // A datum holds a narrower integer sign-extended.
        let integer = value.value() as i64;
        match self {
            Self::Timestamptz | Self::Timestamp => Timestamp(integer),
            Self::Date => Timestamp(i64::from(integer as i32).saturating_mul(DAY)),
            Self::Epoch(unit) => since_1970(i128::from(integer) * i128::from(unit.nanoseconds()) / 1000),
            // SAFETY: the key's type is uuid, and so is its bound's.
            Self::Uuid => since_1970((unsafe { Uuid::from_sql(Some(value)) }.as_u128() >> 80) as i128 * 1000),
        }
    }

    /// The key's value at a time near ours, ready for SQL.
    pub fn literal(self, time: Timestamp) -> String {
        let (time, micros) = (time.utc(), time.utc().timestamp_micros());
        match self {
            Self::Timestamptz => time.format("'%F %T%.f+00'").to_string(),
            Self::Timestamp => time.format("'%F %T%.f'").to_string(),
            Self::Date => time.format("'%F'").to_string(),
            Self::Epoch(unit) => (i128::from(micros) * 1000 / i128::from(unit.nanoseconds())).to_string(),
            Self::Uuid => format!("'{}'", Uuid::from_u128(((micros / 1000) as u128) << 80)),
        }
    }

    pub fn has_time_zone(self) -> bool {
        !matches!(self, Self::Timestamp | Self::Date)
    }
}
