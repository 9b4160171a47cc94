//! The values that Iceberg has no form for: finding them, and clamping them.

use std::ops::RangeInclusive;

use pgrx::pg_sys::{Datum, Oid, TSQUERYOID};

use super::array::{Elements, ListWriter};
use super::mapping::{Form, StoredType};
use super::numeric::Finite;
use super::value::Cell;
use super::{jsonb, time};
use crate::pg::datum::{self, Layout};
use crate::pg::error::Result;
use crate::pg::type_io::TypeIo;

/// Tells which values of one type can be stored.
pub struct Limits(Rule);

/// Moves the values of one type into the range that `out_of_range_values = 'clamp'` allows.
pub struct Clamp(Rule);

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Guarding,
    /// Also refuses what the type has gained since it was recorded, and what has no faithful text.
    Encoding,
    Clamping,
}

enum Rule {
    Decimal {
        precision: u8,
        scale: u8,
    },
    Date(RangeInclusive<i64>),
    Timestamp(RangeInclusive<i64>),
    /// The values of an enum, in ascending order.
    OneOf(Vec<u32>),
    /// A `tsquery` prints `a & (b & c)` as `a & b & c`, which reads back as a query that is not equal to it.
    QueryThatReadsBack(TypeIo),
    PrintableDocument,
    List {
        element_type: Oid,
        layout: Layout,
        aligned: bool,
        element: Option<Box<Rule>>,
    },
    /// The rules by attribute number. Attributes after `last_known` must be NULL.
    Composite {
        row_type: Oid,
        attributes: Vec<(i16, Rule)>,
        last_known: usize,
    },
}

impl Limits {
    /// `None` if Iceberg has a form for every value of the type.
    pub fn of(stored: &StoredType) -> Result<Option<Self>> {
        Ok(Rule::of(stored, Purpose::Guarding)?.map(Self))
    }

    pub(super) fn for_encoding(stored: &StoredType) -> Result<Option<Self>> {
        Ok(Rule::of(stored, Purpose::Encoding)?.map(Self))
    }

    #[inline]
    pub fn allow(&self, value: Datum) -> bool {
        match &self.0 {
            // Most tables have these, and this spares them a call.
            Rule::Timestamp(range) => range.contains(&(value.value() as i64)),
            Rule::PrintableDocument => jsonb::is_printable(value),
            rule => rule.allows(value),
        }
    }
}

impl Clamp {
    /// `None` if no value of the type needs clamping.
    pub fn of(stored: &StoredType) -> Result<Option<Self>> {
        Ok(Rule::of(stored, Purpose::Clamping)?.map(Self))
    }

    pub fn is_needed(&self, value: Datum) -> bool {
        !self.0.allows(value)
    }

    /// The nearest value that is allowed, or NULL where there is none, in the current memory context.
    pub fn apply(&self, value: Datum) -> Option<Datum> {
        self.0.clamp(value)
    }
}

impl Rule {
    fn of(stored: &StoredType, purpose: Purpose) -> Result<Option<Self>> {
        let (dates, timestamps) = match purpose {
            Purpose::Clamping => (time::CLAMPED_DATES, time::CLAMPED_TIMESTAMPS),
            _ => (time::STORABLE_DATES, time::STORABLE_TIMESTAMPS),
        };
        Ok(match &stored.form {
            &Form::Decimal { precision, scale } => Some(Self::Decimal { precision, scale }),
            Form::Date => Some(Self::Date(dates)),
            Form::Timestamp | Form::Timestamptz => Some(Self::Timestamp(timestamps)),
            Form::Enum(labels) if purpose == Purpose::Encoding => Some(Self::OneOf(labels.keys().copied().collect())),
            Form::Printed if purpose == Purpose::Encoding && stored.type_oid() == TSQUERYOID => {
                stored.io(TSQUERYOID).map(Self::QueryThatReadsBack)
            }
            Form::Jsonb if purpose == Purpose::Encoding => Some(Self::PrintableDocument),
            Form::Array(element) => Some(Self::List {
                element_type: element_type(stored)?,
                layout: element.info()?.layout,
                aligned: element.form.needs_alignment(),
                element: Self::of(element, purpose)?.map(Box::new),
            }),
            Form::Composite(known) => {
                let mut attributes = Vec::new();
                for attribute in known {
                    attributes.extend(Self::of(&attribute.stored, purpose)?.map(|rule| (attribute.number, rule)));
                }
                let last_known = known.last().map_or(0, |attribute| attribute.number as usize);
                let is_needed = purpose == Purpose::Encoding || !attributes.is_empty();
                let last_known = if purpose == Purpose::Encoding { last_known } else { usize::MAX };
                is_needed.then(|| Self::Composite { row_type: stored.type_oid(), attributes, last_known })
            }
            _ => None,
        })
    }

    fn allows(&self, value: Datum) -> bool {
        match self {
            &Self::Decimal { precision, scale } => decimal(value, precision, scale).is_some(),
            Self::Date(range) => range.contains(&(value.value() as i32).into()),
            Self::Timestamp(range) => range.contains(&(value.value() as i64)),
            Self::OneOf(values) => values.binary_search(&(value.value() as u32)).is_ok(),
            Self::QueryThatReadsBack(io) => {
                // Reading an empty one would send every scan's client a notice.
                let text = io.write(value);
                !text.is_empty() && datum::queries_are_equal(value, io.read(text))
            }
            Self::PrintableDocument => jsonb::is_printable(value),
            Self::List { layout, aligned, element, .. } => Elements::of(value, *layout, *aligned)
                .is_some_and(|list| element.as_ref().is_none_or(|rule| list.flatten().all(|value| rule.allows(value)))),
            Self::Composite { attributes, last_known, .. } => {
                let values = datum::attributes(value);
                let allows = |(number, rule): &(i16, Rule)| values[*number as usize - 1].is_none_or(|v| rule.allows(v));
                attributes.iter().all(allows) && values.iter().skip(*last_known).all(Option::is_none)
            }
        }
    }

    fn clamp(&self, value: Datum) -> Option<Datum> {
        let nearest = |count: i64, range: &RangeInclusive<i64>| count.clamp(*range.start(), *range.end()).into();
        match self {
            _ if self.allows(value) => Some(value),
            Self::Date(range) => Some(nearest((value.value() as i32).into(), range)),
            Self::Timestamp(range) => Some(nearest(value.value() as i64, range)),
            Self::List { element_type, layout, aligned, element: Some(rule) } => {
                let elements = Elements::of(value, *layout, *aligned)?;
                let clamped: Vec<_> = elements.map(|element| rule.clamp(element?)).collect();
                let mut payload = Vec::new();
                let has_nulls = clamped.iter().any(Option::is_none);
                let mut list = ListWriter::new(&mut payload, *element_type, *layout, clamped.len(), has_nulls);
                for (index, element) in clamped.into_iter().enumerate() {
                    element.into_iter().for_each(|element| list.add(index, Cell::Datum(element)));
                }
                Some(datum::from_payload(&payload))
            }
            Self::Composite { row_type, attributes, .. } => {
                let mut values = datum::attributes(value);
                for (number, rule) in attributes {
                    let value = &mut values[*number as usize - 1];
                    *value = value.and_then(|value| rule.clamp(value));
                }
                let present = (1..).zip(values).filter_map(|(number, value)| Some((number, value?)));
                Some(datum::from_attributes(*row_type, &present.collect::<Vec<_>>()))
            }
            _ => None,
        }
    }
}

/// The type that an array's header names, which unlike that of its stored elements may be a domain.
fn element_type(array: &StoredType) -> Result<Oid> {
    Ok(array.info()?.element().expect("the type was recorded as an array"))
}

/// A `numeric` as the unscaled value of a decimal, if it would come back the same, display scale included.
#[inline]
pub(super) fn decimal(value: Datum, precision: u8, scale: u8) -> Option<i128> {
    Finite::read(datum::payload(value)).filter(|number| number.scale == u16::from(scale))?.unscaled(precision, scale)
}
