//! Bounds and counts of a column's values, and what they rule out.
//!
//! A bound covers every value that is neither null nor NaN, or is absent. Bounds of long strings are cut short, so a
//! bound need not be a value that occurs.

use parquet::basic::{ConvertedType, Type as PhysicalType};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::ColumnDescriptor;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::filter::{Comparison, Filter, Scalar, compare_floats};
use crate::schema::FieldId;

/// The longest bound of a string or binary column.
pub(crate) const BOUND_BYTES: usize = 64;

const FORMAT_VERSION: u8 = 1;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct FileStatistics {
    /// The length of the file's footer, so that one request fetches it.
    pub(crate) metadata_bytes: u64,
    /// One per top-level field, by ascending id.
    pub(crate) columns: Vec<ColumnStatistics>,
}

/// Describes a top-level field in a file or in a part of one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ColumnStatistics {
    pub field: FieldId,
    /// Compressed.
    pub bytes: u64,
    pub nulls: u64,
    pub nans: u64,
    /// The number of rows that are neither null nor NaN.
    pub ordinary: u64,
    pub lower: Option<Scalar>,
    pub upper: Option<Scalar>,
}

impl FileStatistics {
    pub fn column(&self, field: FieldId) -> Option<&ColumnStatistics> {
        self.columns.binary_search_by_key(&field, |column| column.field).ok().map(|index| &self.columns[index])
    }

    pub fn may_match(&self, filter: &Filter) -> bool {
        filter.may_hold(&mut |field, condition| self.column(field).is_none_or(|column| column.admits(condition)))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = vec![FORMAT_VERSION];
        put_number(&mut out, self.metadata_bytes.into());
        put_number(&mut out, self.columns.len() as i128);
        for column in &self.columns {
            put_number(&mut out, column.field.into());
            for count in [column.bytes, column.nulls, column.nans, column.ordinary] {
                put_number(&mut out, count.into());
            }
            put_bound(&mut out, &column.lower);
            put_bound(&mut out, &column.upper);
        }
        out
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::parse(bytes).ok_or_else(|| Error::Internal("a file's statistics cannot be decoded".into()))
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let input = &mut bytes.strip_prefix(&[FORMAT_VERSION])?;
        let metadata_bytes = take_number(input)?;
        let columns = (0..take_number::<usize>(input)?).map(|_| {
            Some(ColumnStatistics {
                field: take_number(input)?,
                bytes: take_number(input)?,
                nulls: take_number(input)?,
                nans: take_number(input)?,
                ordinary: take_number(input)?,
                lower: take_bound(input)?,
                upper: take_bound(input)?,
            })
        });
        let columns = columns.collect::<Option<_>>()?;
        input.is_empty().then_some(Self { metadata_bytes, columns })
    }
}

impl ColumnStatistics {
    /// Whether some row may satisfy a filter that tests only this field.
    pub fn may_match(&self, filter: &Filter) -> bool {
        filter.may_hold(&mut |_, condition| self.admits(condition))
    }

    /// Whether some row may satisfy a condition on this field.
    pub(crate) fn admits(&self, condition: &Filter) -> bool {
        match condition {
            Filter::Compare(_, comparison, value) => self.admits_comparison(*comparison, value),
            Filter::In(_, values) => values.iter().any(|value| self.admits_comparison(Comparison::Eq, value)),
            Filter::Among(_, keys) => match (&self.lower, &self.upper) {
                (Some(Scalar::Int(lower)), Some(Scalar::Int(upper))) => keys.has_any_within(*lower, *upper),
                _ => true,
            },
            Filter::IsNull(_) => self.nulls > 0,
            Filter::IsNotNull(_) => self.ordinary + self.nans > 0,
            _ => true,
        }
    }

    /// Whether every row satisfies a condition on this field, so that testing them would rule none out.
    pub(crate) fn ensures(&self, condition: &Filter) -> bool {
        let holds = |bound: &Option<Scalar>, comparison: &Comparison, value| {
            bound.as_ref().and_then(|bound| bound.partial_cmp(value)).is_some_and(|order| comparison.holds(order))
        };
        match condition {
            Filter::Compare(_, by, value) => {
                self.nulls + self.nans == 0 && holds(&self.lower, by, value) && holds(&self.upper, by, value)
            }
            Filter::IsNotNull(_) => self.nulls == 0,
            _ => false,
        }
    }

    fn admits_comparison(&self, comparison: Comparison, value: &Scalar) -> bool {
        let holds = |bound: &Option<Scalar>, comparison: Comparison| {
            bound.as_ref().and_then(|bound| bound.partial_cmp(value)).is_none_or(|order| comparison.holds(order))
        };
        let within_bounds = match comparison {
            Comparison::Lt | Comparison::Le => holds(&self.lower, comparison),
            Comparison::Gt | Comparison::Ge => holds(&self.upper, comparison),
            Comparison::Eq => holds(&self.lower, Comparison::Le) && holds(&self.upper, Comparison::Ge),
        };
        let nan_matches = || match value {
            Scalar::Float(value) => comparison.holds(compare_floats(f64::NAN, *value)),
            _ => true,
        };
        (self.ordinary > 0 && within_bounds) || (self.nans > 0 && nan_matches())
    }

    /// Widens these statistics to cover further rows.
    pub(crate) fn absorb(&mut self, other: Self) {
        if self.ordinary == 0 {
            (self.lower, self.upper) = (other.lower, other.upper);
        } else if other.ordinary > 0 {
            self.lower = self.lower.take().zip(other.lower).map(|(old, new)| if new < old { new } else { old });
            self.upper = self.upper.take().zip(other.upper).map(|(old, new)| if new > old { new } else { old });
        }
        self.bytes += other.bytes;
        self.nulls += other.nulls;
        self.nans += other.nans;
        self.ordinary += other.ordinary;
    }
}

/// The lower and upper bound that Parquet recorded for a column chunk.
pub(crate) fn chunk_bounds(chunk: &ColumnChunkMetaData) -> (Option<Scalar>, Option<Scalar>) {
    let Some(statistics) = chunk.statistics() else { return (None, None) };
    let decode = |bytes: Option<&[u8]>| decode_bound(chunk.column_descr(), bytes?);
    (decode(statistics.min_bytes_opt()), decode(statistics.max_bytes_opt()))
}

/// Reads a bound in Parquet's plain encoding.
pub(crate) fn decode_bound(column: &ColumnDescriptor, bytes: &[u8]) -> Option<Scalar> {
    Some(match column.physical_type() {
        PhysicalType::BOOLEAN => Scalar::Bool(*bytes.first()? != 0),
        PhysicalType::INT32 => Scalar::Int(i32::from_le_bytes(bytes.try_into().ok()?).into()),
        PhysicalType::INT64 => Scalar::Int(i64::from_le_bytes(bytes.try_into().ok()?).into()),
        PhysicalType::FLOAT => Scalar::Float(f32::from_le_bytes(bytes.try_into().ok()?).into()),
        PhysicalType::DOUBLE => Scalar::Float(f64::from_le_bytes(bytes.try_into().ok()?)),
        _ if column.converted_type() == ConvertedType::DECIMAL => {
            let (first, rest) = bytes.split_first()?;
            Scalar::Int(rest.iter().fold(i128::from(*first as i8), |value, byte| value << 8 | i128::from(*byte)))
        }
        // Parquet keeps the whole value when no shorter upper bound exists.
        _ if bytes.len() > BOUND_BYTES => return None,
        _ => Scalar::Bytes(bytes.to_vec()),
    })
}

/// Zigzag, then seven bits to a byte.
fn put_number(out: &mut Vec<u8>, number: i128) {
    let mut rest = ((number << 1) ^ (number >> 127)) as u128;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

fn take_number<T: TryFrom<i128>>(input: &mut &[u8]) -> Option<T> {
    let length = input.iter().position(|byte| byte & 0x80 == 0)? + 1;
    let zigzag = input.split_off(..length)?.iter().rfold(0, |value: u128, byte| value << 7 | u128::from(byte & 0x7f));
    T::try_from((zigzag >> 1) as i128 ^ -((zigzag & 1) as i128)).ok()
}

fn put_bound(out: &mut Vec<u8>, bound: &Option<Scalar>) {
    let (tag, number, bytes) = match bound {
        None => return out.push(0),
        Some(Scalar::Bool(value)) => (1, i128::from(*value), &[][..]),
        Some(Scalar::Int(value)) => (2, *value, &[][..]),
        Some(Scalar::Float(value)) => (3, value.to_bits().into(), &[][..]),
        Some(Scalar::Bytes(value)) => (4, value.len() as i128, &value[..]),
    };
    out.push(tag);
    put_number(out, number);
    out.extend_from_slice(bytes);
}

fn take_bound(input: &mut &[u8]) -> Option<Option<Scalar>> {
    Some(Some(match input.split_off_first()? {
        0 => return Some(None),
        1 => Scalar::Bool(take_number::<u8>(input)? != 0),
        2 => Scalar::Int(take_number(input)?),
        3 => Scalar::Float(f64::from_bits(take_number(input)?)),
        4 => {
            let length = take_number(input)?;
            Scalar::Bytes(input.split_off(..length)?.to_vec())
        }
        _ => return None,
    }))
}
