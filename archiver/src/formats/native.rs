//! Converts whole columns to the form in which cold rows are stored, where no value changes on the way.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, Int64Array, ListArray, make_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, TimeUnit};

use super::cells::{self, Wrapping};
use super::meaning::Meaning;
use super::printing::microseconds;
use super::spelling::Spelling;
use crate::arrays::Values;
use crate::schema::Kind;
use arrow_array::types::{Decimal128Type, TimestampNanosecondType};

/// A type that can be had without PostgreSQL: any value of `kind` within `range`, in its `spelling`, is a valid one.
#[derive(Debug, Clone)]
pub struct Native {
    pub kind: Kind,
    /// For integers, dates and times, also as the elements of a list.
    pub range: Option<RangeInclusive<i64>>,
    /// For strings, likewise.
    pub spelling: Spelling,
}

/// From one field of a file.
pub struct Conversion {
    to: Native,
    /// For CSV and JSON.
    cells: Option<Wrapping>,
}

impl Conversion {
    /// `None` if some value does not fit, or if only PostgreSQL can tell.
    pub fn apply(&self, array: &ArrayRef) -> Option<ArrayRef> {
        let Native { kind, .. } = &self.to;
        match self.cells.filter(|&wrapping| wrapping != Wrapping::None) {
            Some(wrapping) => self.to.convert_to(kind, &cells::parse(array.as_string_view().iter(), wrapping, kind)?),
            None => self.to.convert_to(kind, array),
        }
    }
}

impl Native {
    pub fn conversion_from(&self, field: &Field) -> Option<Conversion> {
        let is_document = matches!(self.spelling, Spelling::Json | Spelling::Jsonb);
        let cells = match Meaning::of(field) {
            Meaning::CsvCell(_) | Meaning::JsonCell(_) if is_document => Some(Wrapping::None),
            Meaning::CsvCell(_) if self.kind == Kind::String && self.spelling != Spelling::Numeric => {
                Some(Wrapping::None)
            }
            Meaning::CsvCell(notation) if notation.has_decimal_comma => return None,
            Meaning::CsvCell(_) => Some(Wrapping::Spaces),
            Meaning::JsonCell(_) => Some(Wrapping::Json),
            _ => None,
        };
        let is_possible =
            cells.map_or_else(|| accepts(&self.kind, field), |it| cells::can_hold(&self.kind, it == Wrapping::Json));
        is_possible.then(|| Conversion { to: self.clone(), cells })
    }

    /// Whether the file's statistics for the field are in the stored form, so that filters apply to them.
    pub fn shares_statistics_with(&self, field: &Field) -> bool {
        use DataType::*;
        accepts(&self.kind, field)
            && matches!(self.spelling, Spelling::Any | Spelling::AtMost(_))
            && match (&self.kind, field.data_type()) {
                (Kind::Decimal { scale, .. }, Decimal64(_, found) | Decimal128(_, found)) => *scale as i8 == *found,
                (Kind::Decimal { .. } | Kind::Double | Kind::Float, _) | (_, Decimal128(..)) => false,
                (_, Timestamp(unit, _) | Time32(unit) | Time64(unit)) => *unit == TimeUnit::Microsecond,
                _ => true,
            }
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
            (DataType::Timestamp(TimeUnit::Nanosecond, _) | DataType::Decimal128(..), DataType::Timestamp(..)) => {
                arrow_cast::cast(&rounded(array)?, &wanted).ok()?
            }
            _ => cast_with_options(array, &wanted, &CastOptions { safe: false, ..CastOptions::default() }).ok()?,
        };
        let limits = match kind {
            Kind::String => return self.spelling.apply(converted.as_string_view()),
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
        Meaning::Seconds { is_utc } => return *kind == if is_utc { Kind::Timestamptz } else { Kind::Timestamp },
        _ => false,
    };
    is_plain
        && match (kind, field.data_type()) {
            (Kind::Boolean, Boolean) | (Kind::Date, Date32) | (Kind::Uuid, FixedSizeBinary(16)) => true,
            (Kind::Int | Kind::Long, found) => found.is_integer(),
            (Kind::Float, Float16 | Float32) | (Kind::Double, Float16 | Float32 | Float64) => true,
            (Kind::Decimal { scale, .. }, Decimal64(1.., found) | Decimal128(1.., found)) => *found == *scale as i8,
            (Kind::String, Utf8 | Utf8View) | (Kind::Binary, Binary | BinaryView) => true,
            (Kind::Time, Time32(_) | Time64(TimeUnit::Microsecond)) => true,
            (Kind::Timestamp | Kind::Timestamptz, Timestamp(_, zone)) => zone.is_some() == (*kind == Kind::Timestamptz),
            (Kind::List(element), List(field)) => accepts(&element.kind, field),
            _ => false,
        }
}

/// Microseconds, from the nanoseconds that a timestamp or a decimal counts.
fn rounded(array: &ArrayRef) -> Option<Int64Array> {
    let round = |nanoseconds: i128| i64::try_from(microseconds(nanoseconds));
    match array.as_primitive_opt::<Decimal128Type>() {
        Some(wide) => wide.try_unary(round).ok(),
        None => array.as_primitive::<TimestampNanosecondType>().try_unary(|count| round(count.into())).ok(),
    }
}

/// The slot of a NULL may hold anything, so it is looked at again only if it matters.
fn is_within<T: Copy + Ord + TryFrom<i128>>(values: &[T], array: &ArrayRef, limits: &RangeInclusive<i128>) -> bool {
    // A limit that the type cannot hold is no limit.
    let (lowest, highest) = (T::try_from(*limits.start()).ok(), T::try_from(*limits.end()).ok());
    let fits =
        |value: &T| lowest.is_none_or(|lowest| *value >= lowest) & highest.is_none_or(|highest| *value <= highest);
    // A fold with no early exit is compiled to vector instructions.
    values.iter().fold(true, |all, value| all & fits(value))
        || values.iter().enumerate().all(|(row, value)| fits(value) || array.is_null(row))
}
