//! What a file's statistics say about PostgreSQL's comparisons.

use coldfront_archiver::Scalar;
use pgrx::pg_sys::{Datum, Oid};

use super::mapping::{Form, StoredType, built_in_form};
use super::numeric::Finite;
use super::time;
use crate::pg::datum;
use crate::pg::type_info::TypeInfo;

/// How stored values compare, against the type's default B-tree operator class.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Same,
    /// Equality is the same under a deterministic collation, and order under one that compares bytes.
    Bytes,
    None,
}

impl StoredType {
    /// For an array.
    pub fn element(&self) -> Option<&Self> {
        if let Form::Array(element) = &self.form { Some(element) } else { None }
    }

    pub fn is_jsonb(&self) -> bool {
        self.form == Form::Jsonb
    }

    pub fn order(&self) -> Order {
        use Form::*;
        match self.form {
            Boolean | Smallint | Integer | Bigint | Oid | Real | Double | Decimal { .. } => Order::Same,
            Bytea | Uuid | Date | Time | Timestamp | Timestamptz => Order::Same,
            Text | Name => Order::Bytes,
            _ => Order::None,
        }
    }

    /// Whether a file of this type can be pruned by comparisons on a column that has since become `current`.
    pub fn compares_like(&self, current: &Self) -> bool {
        let is_numeric = |form: &Form| matches!(form, Form::Decimal { .. } | Form::Numeric);
        self.form == current.form || self.widens_to(current) || is_numeric(&self.form) && is_numeric(&current.form)
    }

    /// Whether [`Self::integer`] is the value itself, as opposed to a decimal's digits or nothing at all.
    pub fn is_integer(&self) -> bool {
        use Form::*;
        matches!(self.form, Smallint | Integer | Bigint | Date | Timestamp | Timestamptz)
    }

    /// The integer that a value of this type is stored as, if there is one.
    pub fn integer(&self, value: Datum) -> Option<i64> {
        let Scalar::Int(stored) = self.scalar(value, self.type_oid())? else { return None };
        stored.try_into().ok()
    }

    /// What a column of this type is compared with, in the column's stored form. `None` if it has no exact one.
    ///
    /// A date stands for an instant in the session's time zone, so the result must not outlive the statement.
    pub fn scalar(&self, value: Datum, value_type: Oid) -> Option<Scalar> {
        use Form::*;
        let operand = built_in_form(value_type).or_else(|| built_in_form(TypeInfo::of(value_type, -1)?.oid))?;
        let word = value.value();
        let count = |count: i64| Some(Scalar::Int(count.into()));
        let day = |day: i64| time::STORABLE_DATES.contains(&day).then(|| count(day + time::EPOCH_DAYS))?;
        let instant =
            |at: i64| time::STORABLE_TIMESTAMPS.contains(&at).then(|| count(at + time::EPOCH_MICROSECONDS))?;
        match (&self.form, operand) {
            (Boolean, Boolean) => Some(Scalar::Bool(word as u8 != 0)),
            (Smallint | Integer | Bigint, Smallint) => count((word as i16).into()),
            (Smallint | Integer | Bigint, Integer) => count((word as i32).into()),
            (Smallint | Integer | Bigint, Bigint) | (Time, Time) => count(word as i64),
            (Oid, Oid) => count((word as u32).into()),
            (Real | Double, Real) => Some(Scalar::Float(f32::from_bits(word as u32).into())),
            (Real | Double, Double) => Some(Scalar::Float(f64::from_bits(word as u64))),
            (&Decimal { precision, scale }, Numeric) => {
                Finite::read(datum::payload(value))?.unscaled(precision, scale).map(Scalar::Int)
            }
            (Text | Name, Text) | (Bytea, Bytea) => Some(Scalar::Bytes(datum::payload(value).to_vec())),
            (Text | Name, Name) => Some(Scalar::Bytes(super::name_text(value).to_vec())),
            (Uuid, Uuid) => Some(Scalar::Bytes(datum::fixed(value, super::UUID_LENGTH).to_vec())),
            (Date, Date) => day((word as i32).into()),
            (Date, Timestamp) => day(time::day_starting_at(word as i64)?),
            (Timestamp, Timestamp) | (Timestamptz, Timestamptz) => instant(word as i64),
            (Timestamp, Date) => instant(time::midnight((word as i32).into())?),
            (Timestamptz, Date) => instant(datum::start_of_day(word as i32)?),
            _ => None,
        }
    }
}
