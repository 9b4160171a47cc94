//! Finds the parts of a scan's quals that files' statistics can answer.

use std::collections::HashMap;
use std::rc::Rc;

use coldfront_archiver::Comparison;
use pgrx::pg_sys::Oid;

use crate::cold::{Condition, Operand, TestedColumn};
use crate::pg::error::Result;
use crate::pg::expression::{self, Expression, Prepared, Shape};
use crate::pg::relation::Columns;

/// A condition whose operands are still to be evaluated.
pub enum Pruning<V> {
    Compare(Rc<TestedColumn>, Comparison, V, Oid),
    /// Equal to any element of an array.
    In(Rc<TestedColumn>, V),
    Null {
        number: i16,
        is_null: bool,
    },
    All(Vec<Self>),
    Any(Vec<Self>),
}

pub struct Analyzer<'a, F> {
    columns: Columns<'a>,
    relation: i32,
    prepare: F,
    tested: HashMap<i16, Rc<TestedColumn>>,
}

impl<'a, V, F: FnMut(Expression) -> V> Analyzer<'a, F> {
    /// For quals on the range table entry `relation`. Each operand is passed through `prepare`.
    pub fn new(columns: Columns<'a>, relation: i32, prepare: F) -> Self {
        Self { columns, relation, prepare, tested: HashMap::new() }
    }

    pub fn all(&mut self, quals: &[Expression]) -> Result<Pruning<V>> {
        self.conjunction(quals, false)
    }

    /// `None` if the qual prunes nothing.
    pub fn one(&mut self, qual: Expression) -> Result<Option<Pruning<V>>> {
        self.analyze(qual, false)
    }

    fn conjunction(&mut self, quals: &[Expression], is_conditional: bool) -> Result<Pruning<V>> {
        let parts = quals.iter().filter_map(|&qual| self.analyze(qual, is_conditional).transpose());
        Ok(Pruning::All(parts.collect::<Result<_>>()?))
    }

    fn analyze(&mut self, qual: Expression, is_conditional: bool) -> Result<Option<Pruning<V>>> {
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
                found.map(|(column, strategy)| {
                    let comparison = COMPARISONS[if is_reversed { COMPARISONS.len() - 1 - strategy } else { strategy }];
                    Pruning::Compare(column, comparison, (self.prepare)(operand), operand.type_oid())
                })
            }
            Shape::Any { operator, collation, left, right } => {
                let found = self.comparison(left, operator, collation, right, is_conditional)?;
                found
                    .filter(|(_, strategy)| COMPARISONS[*strategy] == Comparison::Eq)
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

    /// The column, and the operator's place in `COMPARISONS`.
    fn comparison(
        &mut self,
        column: Expression,
        operator: Oid,
        collation: Oid,
        operand: Expression,
        is_conditional: bool,
    ) -> Result<Option<(Rc<TestedColumn>, usize)>> {
        // In `$1 = 0 OR x = 10 / $1`, PostgreSQL never divides by zero, so neither may we.
        let is_usable =
            operand.is_fixed_for(self.relation) && (!is_conditional || matches!(operand.shape(), Shape::Value));
        let column = self.column_number(column).and_then(|number| self.columns.get(number));
        let Some(column) = column.filter(|_| is_usable) else { return Ok(None) };
        let tested = match self.tested.get(&column.number) {
            Some(tested) => Rc::clone(tested),
            None => Rc::clone(self.tested.entry(column.number).or_insert(TestedColumn::new(&column)?)),
        };
        let strategy = usize::try_from(expression::strategy(operator, tested.family) - 1).ok();
        Ok(strategy
            .filter(|&strategy| tested.supports(COMPARISONS[strategy], collation))
            .map(|strategy| (tested, strategy)))
    }
}

/// In the order of B-tree's strategy numbers.
const COMPARISONS: [Comparison; 5] = [Comparison::Lt, Comparison::Le, Comparison::Eq, Comparison::Ge, Comparison::Gt];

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
            Self::All(parts) => Condition::All(parts.iter().map(Self::evaluate).collect()),
            Self::Any(parts) => Condition::Any(parts.iter().map(Self::evaluate).collect()),
        }
    }
}
