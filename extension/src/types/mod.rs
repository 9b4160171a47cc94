//! PostgreSQL's values as Iceberg's, exactly and in both directions.
//!
//! [`mapping`] decides the form that a type takes, and a [`StoredType`] records that decision beside each file. An
//! [`Encoder`] turns datums into Arrow arrays of that form, and a [`Decoder`] turns those into datums of whatever the
//! column's type has become since. No session setting affects either.

mod array;
mod decoder;
mod encoder;
mod evolution;
pub mod exchange;
mod jsonb;
mod limits;
mod mapping;
mod money;
mod numeric;
mod output;
mod scalar;
mod sketch;
mod strings;
mod time;
mod unprinted;
mod value;
mod vector;

pub use decoder::Decoder;
pub use encoder::Encoder;
pub use limits::{Clamp, Limits};
pub use mapping::{StoredType, TypeOptions};
pub use scalar::Order;
pub use sketch::{Metric, Probe};
pub use unprinted::{Printing, Unprinted};
pub use value::StoredValue;

const UUID_LENGTH: usize = 16;

/// An interval is microseconds, days and months, in that order.
const INTERVAL_LENGTH: usize = 16;

/// A `name` without the zero bytes that pad it.
fn name_text<'a>(value: pgrx::pg_sys::Datum) -> &'a [u8] {
    let padded = crate::pg::datum::fixed(value, pgrx::pg_sys::NAMEDATALEN as usize);
    &padded[..memchr::memchr(0, padded).unwrap_or(padded.len())]
}

/// The first `N` bytes from `offset`, for `from_le_bytes`.
#[inline]
fn bytes_at<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    *bytes[offset..].first_chunk().expect("a value is as long as its header says")
}
