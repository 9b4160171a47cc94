//! Finds the parts of a scan's quals that files' statistics can answer.

use std::collections::HashMap;
use std::rc::Rc;

use coldfront_archiver::Comparison;
use pgrx::pg_sys::Oid;

use super::contents::{self, Contents};
use crate::cold::{Condition, Operand, TestedColumn};
use crate::pg::error::Result;
use crate::pg::expression::{Expression, Prepared, Shape};
use crate::pg::relation::{Column, Columns};

/// A condition whose operands are still to be evaluated.
pub enum Pruning<V> {
    Compare(Rc<TestedColumn>, Comparison, V, Oid),
    /// Equal to any element of an array.
    In(Rc<TestedColumn>, V),
    Null {
        number: i16,
        is_null: bool,
    },
    Contents(Contents<V>),
    All(Vec<Self>),
    Any(Vec<Self>),
}

pub struct Analyzer<'a, F> {
    columns: Columns<'a>,
    relation: i32,
    prepare: F,
    tested: HashMap<i16, Rc<TestedColumn>>,
    looks_inside: bool,
}

/// An analyzer at one qual, which PostgreSQL may or may not be sure to evaluate.
struct AtQual<'s, 'a, F> {
    analyzer: &'s mut Analyzer<'a, F>,
    is_conditional: bool,
}

impl<V, F: FnMut(Expression) -> V> contents::Context<V> for AtQual<'_, '_, F> {
    fn column(&self, expression: Expression) -> Option<Column> {
        self.analyzer.columns.get(self.analyzer.column_number(expression)?)
    }

    fn operand(&mut self, operand: Expression) -> Option<V> {
        self.analyzer.is_usable(operand, self.is_conditional).then(|| (self.analyzer.prepare)(operand))
    }
}

impl<'a, V, F: FnMut(Expression) -> V> Analyzer<'a, F> {
    /// For quals on the range table entry `relation`. Each operand is passed through `prepare`.
    pub fn new(columns: Columns<'a>, relation: i32, prepare: F) -> Self {
        Self { columns, relation, prepare, tested: HashMap::new(), looks_inside: false }
    }

    pub fn all(&mut self, quals: &[Expression]) -> Result<Pruning<V>> {
        self.looks_inside = true;
        self.conjunction(quals, false)
    }

    /// `None` if the qual may prune nothing. One that looks inside a value prunes only some files, so it is not counted on.
    pub fn one(&mut self, qual: Expression) -> Result<Option<Pruning<V>>> {
        self.analyze(qual, false)
    }

    fn conjunction(&mut self, quals: &[Expression], is_conditional: bool) -> Result<Pruning<V>> {
        let parts = quals.iter().filter_map(|&qual| self.analyze(qual, is_conditional).transpose());
        Ok(Pruning::All(parts.collect::<Result<_>>()?))
    }

    fn analyze(&mut self, qual: Expression, is_conditional: bool) -> Result<Option<Pruning<V>>> {
        match self.on_whole_values(qual, is_conditional)? {
            None if self.looks_inside => {
                Ok(contents::analyze(qual, &mut AtQual { analyzer: self, is_conditional })?.map(Pruning::Contents))
            }
            found => Ok(found),
        }
    }

    fn on_whole_values(&mut self, qual: Expression, is_conditional: bool) -> Result<Option<Pruning<V>>> {
        Ok(match qual.shape() {
            Shape::And(parts) => Some(self.conjunction(&parts, is_conditional)?),
            Shape::Or(parts) => {
                parts.iter().map(|&part| self.analyze(part, true)).collect::<Result<Option<_>>>()?.map(Pruning::Any)
            }
            Shape::NullTest { operand, is_null } => {
                self.column_number(operand).map(|number| Pruning::Null { number, is_null })
            }
            Shape::Operator { operator, collation, left, right } => {
                let is_reversed = self.column_number(left).is_none();
                let (column, operand) = if is_reversed { (right, left) } else { (left, right) };
                let found = self.comparison(column, operator, collation, operand, is_conditional)?;
                found.map(|(column, comparison)| {
                    let comparison = if is_reversed { comparison.reversed() } else { comparison };
                    Pruning::Compare(column, comparison, (self.prepare)(operand), operand.type_oid())
                })
            }
            Shape::Any { operator, collation, left, right } => {
                let found = self.comparison(left, operator, collation, right, is_conditional)?;
                found
                    .filter(|(_, comparison)| *comparison == Comparison::Eq)
                    .map(|(column, _)| Pruning::In(column, (self.prepare)(right)))
            }
            _ => None,
        })
    }

    fn column_number(&self, expression: Expression) -> Option<i16> {
        match expression.shape() {
            Shape::Column { relation, number } if relation == self.relation && number > 0 => Some(number),
            _ => None,
        }
    }

    /// In `$1 = 0 OR x = 10 / $1`, PostgreSQL never divides by zero, so neither may we.
    fn is_usable(&self, operand: Expression, is_conditional: bool) -> bool {
        operand.is_fixed_for(self.relation) && (!is_conditional || matches!(operand.shape(), Shape::Value))
    }

    fn comparison(
        &mut self,
        column: Expression,
        operator: Oid,
        collation: Oid,
        operand: Expression,
        is_conditional: bool,
    ) -> Result<Option<(Rc<TestedColumn>, Comparison)>> {
        let column = self.column_number(column).and_then(|number| self.columns.get(number));
        let Some(column) = column.filter(|_| self.is_usable(operand, is_conditional)) else { return Ok(None) };
        let tested = match self.tested.get(&column.number) {
            Some(tested) => Rc::clone(tested),
            None => Rc::clone(self.tested.entry(column.number).or_insert(TestedColumn::new(&column)?)),
        };
        Ok(tested.comparison(operator, collation).map(|comparison| (tested, comparison)))
    }
}

impl<V> Pruning<V> {
    /// The one column that is compared with values, if that is all there is to it.
    pub fn column(&self) -> Option<i16> {
        match self {
            Self::Compare(column, ..) | Self::In(column, _) => Some(column.number),
            _ => None,
        }
    }
}

impl Pruning<Prepared> {
    /// The condition's values are in the current memory context.
    pub fn evaluate(&self) -> Condition {
        match self {
            // B-tree operators are strict, so nothing compares with NULL.
            Self::Compare(column, comparison, operand, type_oid) => {
                operand.evaluate().map_or(Condition::FALSE, |value| {
                    Condition::Compare(Rc::clone(column), *comparison, Operand { value, type_oid: *type_oid })
                })
            }
            Self::In(column, array) => array.evaluate_array().map_or(Condition::FALSE, |(type_oid, values)| {
                Condition::In(Rc::clone(column), values.into_iter().map(|value| Operand { value, type_oid }).collect())
            }),
            &Self::Null { number, is_null } => Condition::Null { number, is_null },
            Self::Contents(contents) => contents.evaluate(),
            Self::All(parts) => Condition::All(parts.iter().map(Self::evaluate).collect()),
            Self::Any(parts) => Condition::Any(parts.iter().map(Self::evaluate).collect()),
        }
    }
}
