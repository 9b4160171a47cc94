//! Single values in the form that the heap holds: on their way into a datum, or kept in the catalog.

use pgrx::pg_sys::{self, Datum, Oid};
use serde::{Deserialize, Serialize};

use super::bytes_at;
use super::mapping::type_info;
use crate::pg::datum::{self, Layout};
use crate::pg::error::Result;
use crate::pg::type_info::TypeInfo;

/// A value that need not have been allocated yet, so that an array's elements never are.
#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Datum(Datum),
    /// A value of fixed length that is passed by reference.
    Fixed(&'a [u8]),
    /// What follows the header of a variable-length value.
    Payload(&'a [u8]),
}

impl<'a> Cell<'a> {
    /// Appends a value's bytes, without any header. [`Self::from_bytes`] is the reverse.
    pub fn write_bytes(value: Datum, layout: Layout, bytes: &mut Vec<u8>) {
        match layout.length {
            None => bytes.extend_from_slice(datum::payload(value)),
            Some(length) if layout.by_value => bytes.extend_from_slice(&value.value().to_le_bytes()[..length]),
            Some(length) => bytes.extend_from_slice(datum::fixed(value, length)),
        }
    }

    pub fn from_bytes(bytes: &'a [u8], layout: Layout) -> Self {
        match layout.length {
            None => Self::Payload(bytes),
            Some(_) if layout.by_value => Self::Datum(Self::datum_at(bytes, layout)),
            Some(_) => Self::Fixed(bytes),
        }
    }

    /// The datum for a value as it lies in an array. Unless it is passed by value, it borrows from `bytes`.
    #[inline]
    pub fn datum_at(bytes: &[u8], layout: Layout) -> Datum {
        match (layout.by_value, bytes.len()) {
            (false, _) => bytes.as_ptr().into(),
            (true, 1) => i8::from_le_bytes(bytes_at(bytes, 0)).into(),
            (true, 2) => i16::from_le_bytes(bytes_at(bytes, 0)).into(),
            (true, 4) => i32::from_le_bytes(bytes_at(bytes, 0)).into(),
            (true, _) => i64::from_le_bytes(bytes_at(bytes, 0)).into(),
        }
    }

    /// Appends the value as it lies in an array.
    #[inline]
    pub fn append_to(self, bytes: &mut Vec<u8>, layout: Layout) {
        match self {
            Self::Datum(value) if layout.length.is_some() => Self::write_bytes(value, layout, bytes),
            Self::Datum(value) => Self::Payload(datum::payload(value)).append_to(bytes, layout),
            Self::Fixed(value) => bytes.extend_from_slice(value),
            Self::Payload(payload) => {
                bytes.extend_from_slice(&datum::header(payload.len()));
                bytes.extend_from_slice(payload);
            }
        }
    }

    /// The value in the current memory context.
    #[inline]
    pub fn into_datum(self) -> Datum {
        match self {
            Self::Datum(value) => value,
            Self::Fixed(bytes) => datum::from_fixed(bytes),
            Self::Payload(payload) => datum::from_payload(payload),
        }
    }
}

/// One value kept in the catalog, such as the default that a column was added with.
///
/// It holds what a heap row would, so it lasts through whatever a heap row does: renamed enum labels, added
/// attributes, binary-compatible changes of type and `pg_upgrade`. It also follows a widening.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StoredValue {
    Word(i64),
    /// The bits of a `real`, which unlike an integer's change when it is widened.
    Real(u32),
    Fixed(Vec<u8>),
    Payload(Vec<u8>),
}

impl StoredValue {
    pub fn of(value: Datum, type_oid: Oid) -> Result<Self> {
        let TypeInfo { oid, layout, .. } = type_info(type_oid, -1)?;
        let mut bytes = Vec::new();
        Cell::write_bytes(value, layout, &mut bytes);
        Ok(match Cell::from_bytes(&bytes, layout) {
            Cell::Datum(word) if oid == pg_sys::FLOAT4OID => Self::Real(word.value() as u32),
            Cell::Datum(word) => Self::Word(word.value() as i64),
            Cell::Fixed(_) => Self::Fixed(bytes),
            Cell::Payload(_) => Self::Payload(bytes),
        })
    }

    /// The value in the current memory context, for a column that now has the type `type_oid`.
    pub fn datum(&self, type_oid: Oid) -> Datum {
        match self {
            Self::Word(word) => (*word).into(),
            Self::Real(bits) if TypeInfo::of(type_oid, -1).is_some_and(|info| info.oid == pg_sys::FLOAT8OID) => {
                f64::from(f32::from_bits(*bits)).to_bits().into()
            }
            Self::Real(bits) => (*bits as i32).into(),
            Self::Fixed(bytes) => datum::from_fixed(bytes),
            Self::Payload(payload) => datum::from_payload(payload),
        }
    }
}
