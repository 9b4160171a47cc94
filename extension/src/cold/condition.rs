//! What a scan knows about the rows that it wants, in PostgreSQL's terms.
//!
//! Files differ in their field ids and stored types, so each gets a filter of its own. A filter
//! may keep too much, never too little: the executor checks every row again.

use std::rc::Rc;
use std::sync::Arc;

use coldfront_archiver::{Comparison, FieldId, Filter, KeySet, Scalar};
use pgrx::pg_sys::{self, Datum, Oid};

use super::files::ColdFile;
use crate::pg::error::Result;
use crate::pg::relation::Column;
use crate::pg::{datum, expression};
use crate::types::{Order, StoredType, TypeOptions};

/// In the order of B-tree's strategy numbers.
const COMPARISONS: [Comparison; 5] = [Comparison::Lt, Comparison::Le, Comparison::Eq, Comparison::Ge, Comparison::Gt];

/// A column, or the elements of its arrays.
pub struct TestedColumn {
    pub number: i16,
    stored: StoredType,
    /// For `char(n)`, the number of characters that every value is padded to.
    padded_to: Option<usize>,
    /// The operator family whose order the files' statistics follow.
    pub family: Oid,
}

impl TestedColumn {
    pub fn new(column: &Column) -> Result<Rc<Self>> {
        let stored = StoredType::of(column.type_oid, column.typmod, &TypeOptions::default())?;
        let length = usize::try_from(column.typmod - pg_sys::VARHDRSZ as i32).ok();
        let padded_to = length.filter(|_| column.type_oid == pg_sys::BPCHAROID);
        Ok(Rc::new(Self {
            number: column.number,
            stored,
            padded_to,
            family: expression::default_order(column.type_oid),
        }))
    }

    /// `None` unless the column holds arrays.
    pub fn of_elements(column: &Column) -> Result<Option<Rc<Self>>> {
        let element = StoredType::of(column.type_oid, column.typmod, &TypeOptions::default())?.element().cloned();
        let tested = |stored: StoredType| Self {
            number: column.number,
            family: expression::default_order(stored.type_oid()),
            stored,
            padded_to: None,
        };
        Ok(element.map(tested).map(Rc::new))
    }

    /// What an operator amounts to between stored values.
    pub fn comparison(&self, operator: Oid, collation: Oid) -> Option<Comparison> {
        let strategy = usize::try_from(expression::strategy(operator, self.family) - 1).ok()?;
        Some(COMPARISONS[strategy]).filter(|comparison| self.supports(*comparison, collation))
    }

    /// Whether this comparison, from the column's operator family, holds exactly when it does between stored values.
    pub fn supports(&self, comparison: Comparison, collation: Oid) -> bool {
        match self.stored.order() {
            Order::Same => true,
            Order::Bytes if comparison == Comparison::Eq => expression::equates_bytes(collation),
            Order::Bytes => expression::orders_bytes(collation),
            Order::None => {
                self.padded_to.is_some() && comparison == Comparison::Eq && expression::equates_bytes(collation)
            }
        }
    }

    /// The operand in the form of a file that holds the column as `stored`.
    fn scalar(&self, stored: &StoredType, operand: &Operand) -> Option<Scalar> {
        let Some(length) = self.padded_to else { return stored.scalar(operand.value, operand.type_oid) };
        let text = str::from_utf8(datum::payload(operand.value)).ok()?.trim_end_matches(' ');
        Some(Scalar::Bytes([text, &" ".repeat(length.saturating_sub(text.chars().count()))].concat().into()))
    }
}

/// A value that is not NULL. It must outlive the condition.
#[derive(Clone, Copy)]
pub struct Operand {
    pub value: Datum,
    pub type_oid: Oid,
}

pub enum Condition {
    Compare(Rc<TestedColumn>, Comparison, Operand),
    In(Rc<TestedColumn>, Vec<Operand>),
    Null {
        number: i16,
        is_null: bool,
    },
    /// Some element equals one of the values.
    Has(Rc<TestedColumn>, Vec<Operand>),
    /// For a column of integers, dates or timestamps.
    Among(Rc<TestedColumn>, Arc<KeySet>),
    /// As [`Filter::Member`].
    Member {
        number: i16,
        keys: Vec<String>,
        among: Option<Vec<String>>,
    },
    IsNoObject(i16),
    All(Vec<Condition>),
    Any(Vec<Condition>),
}

impl Condition {
    pub const TRUE: Self = Self::All(Vec::new());
    pub const FALSE: Self = Self::Any(Vec::new());

    pub fn filter_for(&self, file: &ColdFile) -> Filter {
        self.filter_with(&|number| file.column(number).map(|column| (column.field.id, &column.stored)))
    }

    /// `held` gives the field that holds a column in some file, and its type there.
    pub fn filter_with<'a>(&self, held: &impl Fn(i16) -> Option<(FieldId, &'a StoredType)>) -> Filter {
        let comparable =
            |column: &TestedColumn| held(column.number).filter(|(_, stored)| stored.compares_like(&column.stored));
        let each = |conditions: &[Self]| conditions.iter().map(|condition| condition.filter_with(held)).collect();
        let scalars = |column: &TestedColumn, stored: &StoredType, operands: &[Operand]| {
            operands.iter().map(|operand| column.scalar(stored, operand)).collect::<Option<_>>()
        };
        let filter = match self {
            Self::Compare(column, comparison, operand) => comparable(column)
                .and_then(|(field, stored)| Some(Filter::Compare(field, *comparison, column.scalar(stored, operand)?))),
            Self::In(column, operands) => comparable(column)
                .and_then(|(field, stored)| Some(Filter::In(field, scalars(column, stored, operands)?))),
            Self::Among(column, keys) => comparable(column).filter(|it| it.1.is_integer()).map(|it| keys.filter(it.0)),
            Self::Has(column, operands) => held(column.number).and_then(|(field, stored)| {
                let element = stored.element().filter(|element| element.compares_like(&column.stored))?;
                Some(Filter::Has(field, scalars(column, element, operands)?))
            }),
            Self::Member { number, keys, among } => {
                held(*number).map(|(field, _)| Filter::Member(field, keys.clone(), among.clone()))
            }
            Self::IsNoObject(number) => held(*number).map(|(field, _)| Filter::IsNoObject(field)),
            Self::Null { number, is_null: true } => held(*number).map(|(field, _)| Filter::IsNull(field)),
            Self::Null { number, is_null: false } => held(*number).map(|(field, _)| Filter::IsNotNull(field)),
            Self::All(conditions) => Some(Filter::All(each(conditions))),
            Self::Any(conditions) => Some(Filter::Any(each(conditions))),
        };
        filter.unwrap_or(Filter::TRUE)
    }
}
