//! The Rust forms of the few SQL types that our own catalog and queries use.

use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{FromDatum, IntoDatum};
use uuid::Uuid;

pub use pgrx::datum::Interval;

pub trait ToSql {
    fn type_oid(&self) -> Oid;
    fn to_sql(&self) -> Option<Datum>;
}

pub trait FromSql: Sized {
    const TYPE: Oid;

    /// # Safety
    /// The datum must be a valid value of `TYPE`, or of a type with the same representation.
    unsafe fn from_sql(datum: Option<Datum>) -> Self;
}

/// A `timestamptz`: microseconds since 2000 in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp(pub i64);

impl Timestamp {
    pub const MIN: Self = Self(i64::MIN);
    pub const MAX: Self = Self(i64::MAX);
    pub const UNIX_MICROS_AT_2000: i64 = 946_684_800_000_000;

    pub fn now() -> Self {
        chrono::Utc::now().into()
    }

    pub fn ago(age: std::time::Duration) -> Self {
        (chrono::Utc::now() - age).into()
    }

    pub fn utc(self) -> chrono::DateTime<chrono::Utc> {
        chrono::DateTime::from_timestamp_micros(self.0 + Self::UNIX_MICROS_AT_2000).expect("a time from the clock")
    }
}

impl From<chrono::DateTime<chrono::Utc>> for Timestamp {
    fn from(time: chrono::DateTime<chrono::Utc>) -> Self {
        Self(time.timestamp_micros() - Self::UNIX_MICROS_AT_2000)
    }
}

macro_rules! sql_types {
    ($($rust:ty: $oid:ident, $carrier:ty, $wrap:expr, $unwrap:expr;)*) => {$(
        impl ToSql for $rust {
            fn type_oid(&self) -> Oid {
                pg_sys::$oid
            }

            fn to_sql(&self) -> Option<Datum> {
                let unwrap: fn(&$rust) -> $carrier = $unwrap;
                unwrap(self).into_datum()
            }
        }

        impl FromSql for $rust {
            const TYPE: Oid = pg_sys::$oid;

            #[inline]
            unsafe fn from_sql(datum: Option<Datum>) -> Self {
                let datum = datum.expect("a column that is never null");
                let wrap: fn($carrier) -> $rust = $wrap;
                // SAFETY: the caller vouches for the type.
                wrap(unsafe { <$carrier>::from_datum(datum, false) }.expect("a value"))
            }
        }
    )*};
}

use std::convert::identity;
sql_types! {
    bool: BOOLOID, bool, identity, Clone::clone;
    i16: INT2OID, i16, identity, Clone::clone;
    i32: INT4OID, i32, identity, Clone::clone;
    i64: INT8OID, i64, identity, Clone::clone;
    u64: INT8OID, i64, i64::cast_unsigned, |number| number.cast_signed();
    Oid: OIDOID, i64, |number| Oid::from(number as u32), |oid| oid.to_u32().into();
    Timestamp: TIMESTAMPTZOID, i64, Timestamp, |time| time.0;
    Interval: INTERVALOID, Interval, identity, Clone::clone;
    String: TEXTOID, String, identity, Clone::clone;
    Vec<u8>: BYTEAOID, Vec<u8>, identity, Clone::clone;
    Vec<String>: TEXTARRAYOID, Vec<String>, identity, Clone::clone;
    Vec<i16>: INT2ARRAYOID, Vec<i16>, identity, Clone::clone;
    Uuid: UUIDOID, pgrx::Uuid, |id| Uuid::from_bytes(*id.as_bytes()), |id| pgrx::Uuid::from_bytes(id.into_bytes());
}

impl ToSql for &str {
    fn type_oid(&self) -> Oid {
        pg_sys::TEXTOID
    }

    fn to_sql(&self) -> Option<Datum> {
        self.into_datum()
    }
}

impl<T: ToSql + FromSql> ToSql for Option<T> {
    fn type_oid(&self) -> Oid {
        T::TYPE
    }

    fn to_sql(&self) -> Option<Datum> {
        self.as_ref()?.to_sql()
    }
}

impl<T: FromSql> FromSql for Option<T> {
    const TYPE: Oid = T::TYPE;

    unsafe fn from_sql(datum: Option<Datum>) -> Self {
        // SAFETY: the caller vouches for the type.
        datum.map(|datum| unsafe { T::from_sql(Some(datum)) })
    }
}

/// Gives a type a catalog form through another one, such as an enum through its name.
macro_rules! stored_as {
    ($rust:ty, $carrier:ty, $write:expr, $read:expr) => {
        impl $crate::pg::value::ToSql for $rust {
            fn type_oid(&self) -> pgrx::pg_sys::Oid {
                <$carrier as $crate::pg::value::FromSql>::TYPE
            }

            fn to_sql(&self) -> Option<pgrx::pg_sys::Datum> {
                let write: fn(&$rust) -> $carrier = $write;
                write(self).to_sql()
            }
        }

        impl $crate::pg::value::FromSql for $rust {
            const TYPE: pgrx::pg_sys::Oid = <$carrier as $crate::pg::value::FromSql>::TYPE;

            unsafe fn from_sql(datum: Option<pgrx::pg_sys::Datum>) -> Self {
                let read: fn($carrier) -> $rust = $read;
                // SAFETY: the caller vouches for the type, which is the carrier's.
                read(unsafe { <$carrier as $crate::pg::value::FromSql>::from_sql(datum) })
            }
        }
    };
}
pub(crate) use stored_as;
