//! What a scan knows about the rows that it wants, in PostgreSQL's terms.
//!
//! Files differ in their field ids and stored types, so each gets a filter of its own. A filter
//! may keep too much, never too little: the executor checks every row again.

use std::rc::Rc;

use coldfront_archiver::{Comparison, Filter};
use pgrx::pg_sys::{Datum, Oid};

use super::files::ColdFile;
use crate::pg::error::Result;
use crate::pg::expression;
use crate::pg::relation::Column;
use crate::types::{Order, StoredType, TypeOptions};

pub struct TestedColumn {
    number: i16,
    stored: StoredType,
    /// The operator family whose order the files' statistics follow.
    pub family: Oid,
}

impl TestedColumn {
    pub fn new(column: &Column) -> Result<Rc<Self>> {
        let stored = StoredType::of(column.type_oid, column.typmod, &TypeOptions::default())?;
        Ok(Rc::new(Self { number: column.number, stored, family: expression::default_order(column.type_oid) }))
    }

    /// Whether this comparison, from the column's operator family, holds exactly when it does between stored values.
    pub fn supports(&self, comparison: Comparison, collation: Oid) -> bool {
        match self.stored.order() {
            Order::Same => true,
            Order::Bytes if comparison == Comparison::Eq => expression::equates_bytes(collation),
            Order::Bytes => expression::orders_bytes(collation),
            Order::None => false,
        }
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
    Null { number: i16, is_null: bool },
    All(Vec<Condition>),
    Any(Vec<Condition>),
}

impl Condition {
    pub const TRUE: Self = Self::All(Vec::new());
    pub const FALSE: Self = Self::Any(Vec::new());

    pub fn filter_for(&self, file: &ColdFile) -> Filter {
        let comparable =
            |column: &TestedColumn| file.column(column.number).filter(|it| it.stored.compares_like(&column.stored));
        let each = |conditions: &[Self]| conditions.iter().map(|condition| condition.filter_for(file)).collect();
        let filter = match self {
            Self::Compare(column, comparison, operand) => comparable(column).and_then(|column| {
                Some(Filter::Compare(
                    column.field.id,
                    *comparison,
                    column.stored.scalar(operand.value, operand.type_oid)?,
                ))
            }),
            Self::In(column, operands) => comparable(column).and_then(|column| {
                let values = operands.iter().map(|operand| column.stored.scalar(operand.value, operand.type_oid));
                Some(Filter::In(column.field.id, values.collect::<Option<_>>()?))
            }),
            Self::Null { number, is_null: true } => file.column(*number).map(|column| Filter::IsNull(column.field.id)),
            Self::Null { number, is_null: false } => {
                file.column(*number).map(|column| Filter::IsNotNull(column.field.id))
            }
            Self::All(conditions) => Some(Filter::All(each(conditions))),
            Self::Any(conditions) => Some(Filter::Any(each(conditions))),
        };
        filter.unwrap_or(Filter::All(Vec::new()))
    }
}
