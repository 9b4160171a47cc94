//! Converts whole columns to the form in which cold rows are stored, where no value changes on the way.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, StringViewArray, make_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, TimeUnit};

use super::meaning::Meaning;
use crate::arrays::Values;
use crate::schema::Kind;

/// A type that can be had without reading text: any value of `kind` within `range` is a valid one.
#[derive(Debug, Clone)]
pub struct Native {
    pub kind: Kind,
    /// For integers, dates and times, also as the elements of a list.
    pub range: Option<RangeInclusive<i64>>,
}

impl Native {
    pub fn accepts(&self, field: &Field) -> bool {
        accepts(&self.kind, field)
    }

    /// Whether the file's statistics for the field are in the stored form, so that filters apply to them.
    pub fn shares_statistics_with(&self, field: &Field) -> bool {
        use DataType::*;
        self.accepts(field)
            && match (&self.kind, field.data_type()) {
                (Kind::Decimal { scale, .. }, Decimal128(_, found)) => *scale as i8 == *found,
                (Kind::Decimal { .. } | Kind::Double | Kind::Float, _) => false,
                (_, Timestamp(unit, _) | Time32(unit) | Time64(unit)) => *unit == TimeUnit::Microsecond,
                _ => true,
            }
    }

    /// For a field that is accepted. `None` if some value does not fit.
    pub fn convert(&self, array: &ArrayRef) -> Option<ArrayRef> {
        self.convert_to(&self.kind, array)
    }

    fn convert_to(&self, kind: &Kind, array: &ArrayRef) -> Option<ArrayRef> {
        let wanted = kind.arrow();
        if let (Kind::List(element), DataType::List(field)) = (kind, &wanted) {
            let (_, offsets, values, nulls) = array.as_list::<i32>().clone().into_parts();
            let values = self.convert_to(&element.kind, &values)?;
            return Some(Arc::new(ListArray::try_new(Arc::clone(field), offsets, values, nulls).ok()?));
        }
        let converted = match (array.data_type(), &wanted) {
            (found, _) if *found == wanted => Arc::clone(array),
            // Only the zone's name differs.
            (DataType::Timestamp(TimeUnit::Microsecond, _), _) => {
                make_array(array.to_data().into_builder().data_type(wanted).build().ok()?)
            }
            _ => cast_with_options(array, &wanted, &CastOptions { safe: false, ..CastOptions::default() }).ok()?,
        };
        let limits = match kind {
            Kind::String => return (!has_zero_byte(converted.as_string_view())).then_some(converted),
            Kind::Decimal { precision, .. } => {
                1 - 10i128.pow((*precision).into())..=10i128.pow((*precision).into()) - 1
            }
            _ if let Some(range) = &self.range => (*range.start()).into()..=(*range.end()).into(),
            _ => return Some(converted),
        };
        let fits = match Values::of(&converted) {
            Values::I32(values) => is_within(&values, &converted, &limits),
            Values::I64(values) => is_within(&values, &converted, &limits),
            Values::I128(values) => is_within(&values, &converted, &limits),
            _ => false,
        };
        fits.then_some(converted)
    }
}

fn accepts(kind: &Kind, field: &Field) -> bool {
    use DataType::*;
    let is_plain = match Meaning::of(field) {
        Meaning::Plain | Meaning::Char(_) | Meaning::Varchar(_) => true,
        Meaning::Uuid => *kind == Kind::Uuid,
        Meaning::Json => *kind == Kind::String,
        _ => false,
    };
    is_plain
        && match (kind, field.data_type()) {
            (Kind::Boolean, Boolean) | (Kind::Date, Date32) | (Kind::Uuid, FixedSizeBinary(16)) => true,
            (Kind::Int | Kind::Long, found) => found.is_integer(),
            (Kind::Float, Float16 | Float32) | (Kind::Double, Float16 | Float32 | Float64) => true,
            (Kind::Decimal { scale, .. }, Decimal128(1.., found)) => *found == *scale as i8,
            (Kind::String, Utf8 | Utf8View) | (Kind::Binary, Binary | BinaryView) => true,
            (Kind::Time, Time32(_) | Time64(TimeUnit::Microsecond)) => true,
            (Kind::Timestamp | Kind::Timestamptz, Timestamp(unit, zone)) => {
                *unit != TimeUnit::Nanosecond && zone.is_some() == (*kind == Kind::Timestamptz)
            }
            (Kind::List(element), List(field)) => accepts(&element.kind, field),
            _ => false,
        }
}

/// The slot of a NULL may hold anything, so it is looked at again only if it matters.
fn is_within<T: Copy + Ord + Into<i128>>(values: &[T], array: &ArrayRef, limits: &RangeInclusive<i128>) -> bool {
    let fits = |value: &T| limits.contains(&(*value).into());
    let extremes =
        values.iter().copied().map(|value| (value, value)).reduce(|all, one| (all.0.min(one.0), all.1.max(one.1)));
    extremes.is_none_or(|(lowest, highest)| fits(&lowest) && fits(&highest))
        || values.iter().enumerate().all(|(row, value)| fits(value) || array.is_null(row))
}

/// PostgreSQL's text cannot hold one.
fn has_zero_byte(strings: &StringViewArray) -> bool {
    const ONES: u128 = u128::MAX / 255;
    strings.views().iter().enumerate().any(|(row, view)| match *view as u32 {
        // A short string lies in its view, after the length.
        length @ ..=12 => {
            let bytes = view >> 32 | u128::MAX << (8 * length);
            bytes.wrapping_sub(ONES) & !bytes & ONES << 7 != 0 && strings.is_valid(row)
        }
        _ => strings.is_valid(row) && strings.value(row).as_bytes().contains(&0),
    })
}
