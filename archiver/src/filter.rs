//! Conditions that let a reader skip files, row groups, pages and rows.
//!
//! A filter is always used conservatively: what it cannot rule out is kept, and the caller checks the rows again.

use std::cmp::Ordering;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::key_set::KeySet;
use crate::schema::FieldId;

/// A value in its stored form: the 1970 epoch, unscaled decimals, UTF-8 bytes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Scalar {
    Bool(bool),
    /// An integer, date, time, timestamp or unscaled decimal. It may lie outside the column's range.
    Int(i128),
    /// In PostgreSQL's order: NaN is above everything and equal to itself, and the two zeros are equal.
    Float(f64),
    /// A string, binary value or UUID, in byte order.
    Bytes(Vec<u8>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Lt,
    Le,
    Eq,
    Ge,
    Gt,
}

/// A condition on top-level fields. A field that a file lacks, or a value of the wrong kind, may match.
#[derive(Debug, Clone, PartialEq)]
pub enum Filter {
    /// `field <comparison> value`.
    Compare(FieldId, Comparison, Scalar),
    In(FieldId, Vec<Scalar>),
    /// Like `In`, for many integers. It lets a few others through.
    Among(FieldId, Arc<KeySet>),
    IsNull(FieldId),
    IsNotNull(FieldId),
    /// Some element of a list is one of the values.
    Has(FieldId, Vec<Scalar>),
    /// A `jsonb` has a value under these keys, each within the one before, which is one of any that are spelled out.
    Member(FieldId, Vec<String>, Option<Vec<String>>),
    /// A `jsonb` is something other than an object.
    IsNoObject(FieldId),
    /// True when empty.
    All(Vec<Filter>),
    /// False when empty.
    Any(Vec<Filter>),
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

/// Values of different variants have no order.
impl PartialOrd for Scalar {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Bool(left), Self::Bool(right)) => Some(left.cmp(right)),
            (Self::Int(left), Self::Int(right)) => Some(left.cmp(right)),
            (Self::Float(left), Self::Float(right)) => Some(compare_floats(*left, *right)),
            (Self::Bytes(left), Self::Bytes(right)) => Some(left.cmp(right)),
            _ => None,
        }
    }
}

pub(crate) fn compare_floats(left: f64, right: f64) -> Ordering {
    left.partial_cmp(&right).unwrap_or_else(|| left.is_nan().cmp(&right.is_nan()))
}

impl Comparison {
    /// The comparison with its two sides exchanged.
    pub fn reversed(self) -> Self {
        match self {
            Self::Lt => Self::Gt,
            Self::Le => Self::Ge,
            Self::Eq => Self::Eq,
            Self::Ge => Self::Le,
            Self::Gt => Self::Lt,
        }
    }

    /// Whether the comparison holds for a left side that orders so against the right side.
    pub fn holds(self, ordering: Ordering) -> bool {
        match self {
            Self::Lt => ordering.is_lt(),
            Self::Le => ordering.is_le(),
            Self::Eq => ordering.is_eq(),
            Self::Ge => ordering.is_ge(),
            Self::Gt => ordering.is_gt(),
        }
    }
}

impl Filter {
    pub const TRUE: Self = Self::All(Vec::new());

    /// The rows that an order by the field does not put after this value.
    pub fn sorted_up_to(field: FieldId, value: Scalar, descending: bool, nulls_first: bool) -> Self {
        let within = Self::Compare(field, if descending { Comparison::Ge } else { Comparison::Le }, value);
        Self::Any([within].into_iter().chain(nulls_first.then_some(Self::IsNull(field))).collect())
    }

    /// The fields that the filter tests, ascending and each once.
    pub fn fields(&self) -> Vec<FieldId> {
        let mut fields = Vec::new();
        self.for_each_condition(&mut |field, _| fields.push(field));
        fields.sort_unstable();
        fields.dedup();
        fields
    }

    /// Whether the filter may hold, given whether each of its conditions on one field may.
    pub(crate) fn may_hold(&self, condition_may_hold: &mut impl FnMut(FieldId, &Filter) -> bool) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.may_hold(condition_may_hold)),
            Self::Any(parts) => parts.iter().any(|part| part.may_hold(condition_may_hold)),
            condition => condition.field().is_none_or(|field| condition_may_hold(field, condition)),
        }
    }

    /// Visits each condition on one field.
    pub(crate) fn for_each_condition(&self, visit: &mut impl FnMut(FieldId, &Filter)) {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().for_each(|part| part.for_each_condition(visit)),
            condition => condition.field().into_iter().for_each(|field| visit(field, condition)),
        }
    }

    /// The field whose own values decide a condition. One on a `jsonb` has none until a file has resolved it.
    pub(crate) fn field(&self) -> Option<FieldId> {
        match self {
            Self::Compare(field, ..) | Self::In(field, _) | Self::Has(field, _) => Some(*field),
            Self::Among(field, _) | Self::IsNull(field) | Self::IsNotNull(field) => Some(*field),
            Self::Member(..) | Self::IsNoObject(_) | Self::All(_) | Self::Any(_) => None,
        }
    }

    /// The filter with other conditions in place of its own, and without the parts that then rule nothing out.
    pub(crate) fn replace(&self, replacement: &impl Fn(&Filter) -> Filter) -> Filter {
        let is_true = |part: &Filter| *part == Self::TRUE;
        match self {
            Self::All(parts) => {
                Self::All(parts.iter().map(|part| part.replace(replacement)).filter(|part| !is_true(part)).collect())
            }
            Self::Any(parts) => {
                let parts: Vec<_> = parts.iter().map(|part| part.replace(replacement)).collect();
                if parts.iter().any(is_true) { Self::TRUE } else { Self::Any(parts) }
            }
            condition => replacement(condition),
        }
    }

    /// For an equality or a list, the values that the field must be one of.
    pub(crate) fn wanted_values(&self) -> Option<&[Scalar]> {
        match self {
            Self::Compare(_, Comparison::Eq, value) => Some(std::slice::from_ref(value)),
            Self::In(_, values) => Some(values),
            _ => None,
        }
    }
}
