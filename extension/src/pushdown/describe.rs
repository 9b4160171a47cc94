//! Describes one step of a query, and all that lies below it, as a query for the rewriter.
//!
//! The engine computes as much of the step's target as it can. PostgreSQL computes the rest from the engine's outputs,
//! and tests the conditions that are left over.

use std::collections::BTreeSet;

use coldfront_rewriter::tree::{Aggregate, Column, Expr, Key, Query, Relation, SortKey, TopN};
use coldfront_rewriter::{Refusal, check, check_key};

use super::expressions::{Context, EQUAL, GREATER, LESS, default_strategy, is_constant};
use super::inputs::{Inputs, Sources};
use super::values::{Values, computed_type, input_type};
use crate::pg::expression::Expression;
use crate::pg::planner::{Planner, Rel, SortClause};
use crate::pg::syntax::Syntax;

pub type Described<T> = Result<T, Refusal>;

/// The steps of a query that the engine can take it up to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Scans and joins.
    Rows,
    Groups,
    Distinct,
}

/// The columns that an expression can read.
#[derive(Clone, Copy)]
pub enum Reach {
    /// Those of the files of one input.
    Files(usize),
    /// Those of the inputs, joined.
    Rows,
    /// The results of one grouping.
    Groups(usize),
}

/// Something that a grouping returns.
enum Grouped {
    Key(Key),
    Dependent(Expr),
    Aggregate(Aggregate),
}

/// What the engine is asked for, and what PostgreSQL has to do around it.
pub struct Description {
    pub query: Query,
    pub values: Values,
    /// What fills each slot.
    pub constants: Vec<Expression>,
    /// What each output is the value of.
    pub outputs: Vec<Expression>,
    pub leftover_conditions: Vec<Expression>,
    pub sources: Sources,
    pub functions: BTreeSet<u32>,
}

pub struct Describer {
    pub planner: Planner,
    /// False below a Gather, since those cannot be nested.
    pub may_start_workers: bool,
    pub constants: Vec<Expression>,
    pub values: Values,
    pub inputs: Inputs,
    /// The OIDs of the functions that the engine stands in for.
    pub functions: BTreeSet<u32>,
    /// With the number of the grouping that each belongs to.
    grouped: Vec<(usize, Expression, Column, Grouped)>,
    columns_numbered: usize,
}

impl Describer {
    /// `bounds` are the `LIMIT` and `OFFSET` of a query that wants only its first rows.
    pub fn describe(
        planner: Planner,
        rows: Rel,
        stage: Stage,
        target: &[Expression],
        bounds: Option<&[Expression]>,
        may_start_workers: bool,
    ) -> Described<Description> {
        let mut describer = Self {
            planner,
            may_start_workers,
            constants: Vec::new(),
            values: Values::default(),
            inputs: Inputs::default(),
            functions: BTreeSet::new(),
            grouped: Vec::new(),
            columns_numbered: 0,
        };
        let mut leftover_conditions = Vec::new();
        let may_leave = |last_stage| stage == last_stage && bounds.is_none();
        let joins = describer.joins(rows, may_leave(Stage::Rows).then_some(&mut leftover_conditions))?;

        let (mut reach, mut conditions) = (Reach::Rows, Vec::new());
        if stage != Stage::Rows && planner.is_grouped() {
            reach = describer.group(&planner.group_by(), reach)?;
            let leftovers = may_leave(Stage::Groups).then_some(&mut leftover_conditions);
            conditions.push(describer.conditions(&planner.having(), reach, leftovers)?);
        }
        if stage == Stage::Distinct {
            reach = describer.group(&planner.distinct_by(), reach)?;
            conditions.push(Vec::new());
        }
        let top = bounds.map(|bounds| describer.top(bounds, reach)).transpose()?;
        let mut outputs = Vec::new();
        // A leftover condition may be a policy, so nothing is computed from rows that have yet to pass it.
        let only_columns = stage == Stage::Rows && !leftover_conditions.is_empty();
        for &needed in target.iter().chain(&leftover_conditions) {
            let parts = if only_columns { columns_of(needed) } else { vec![needed] };
            parts.into_iter().try_for_each(|part| describer.split(part, reach, &mut outputs))?;
        }

        let (mut from, sources) = describer.assemble(joins)?;
        for (grouping, conditions) in conditions.into_iter().enumerate() {
            from = filtered(describer.assemble_grouping(from, grouping), conditions);
        }
        let (outputs, described) = outputs.into_iter().unzip();
        let Self { values, constants, functions, .. } = describer;
        Ok(Description {
            query: Query { from, outputs: described, top },
            values,
            constants,
            outputs,
            leftover_conditions,
            functions,
            sources,
        })
    }

    pub fn new_column(&mut self, ty: coldfront_rewriter::tree::Type) -> Column {
        self.columns_numbered += 1;
        Column { id: self.columns_numbered, ty }
    }

    /// Runs `attempt`, and forgets all that it asked for if it is refused.
    pub fn tentatively<T>(&mut self, attempt: impl FnOnce(&mut Self) -> Described<T>) -> Described<T> {
        let (constants, grouped, inputs) = (self.constants.len(), self.grouped.len(), self.inputs.mark());
        attempt(self).inspect_err(|_| {
            self.constants.truncate(constants);
            self.values.0.truncate(constants);
            self.grouped.truncate(grouped);
            self.inputs.forget_since(inputs);
        })
    }

    /// An expression that the rewriter is known to take.
    pub fn checked(&mut self, expression: Expression, reach: Reach) -> Described<Expr> {
        self.tentatively(|describer| {
            let described = describer.expression(expression, Context::new(reach))?;
            check(&described, &describer.values).map(|()| described)
        })
    }

    /// The conditions that the engine can test. The others go to `leftovers`, if there is such a place.
    pub fn conditions(
        &mut self,
        conditions: &[Expression],
        reach: Reach,
        mut leftovers: Option<&mut Vec<Expression>>,
    ) -> Described<Vec<Expr>> {
        let mut described = Vec::new();
        for &condition in conditions {
            match (self.checked(condition, reach), &mut leftovers) {
                (Err(_), Some(leftovers)) => leftovers.push(condition),
                (outcome, _) => described.push(outcome?),
            }
        }
        Ok(described)
    }

    /// The column that holds an expression's value, if one does or has to.
    pub fn column(&mut self, expression: Expression, reach: Reach) -> Described<Option<Column>> {
        let grouping = match reach {
            Reach::Files(input) => return self.file_column(input, expression),
            Reach::Rows => return self.input_column(expression),
            Reach::Groups(grouping) => grouping,
        };
        if let Some(known) = self.grouped_column(expression, grouping) {
            return Ok(Some(known));
        }
        let below = grouping.checked_sub(1).map_or(Reach::Rows, Reach::Groups);
        let grouped = match expression.syntax() {
            Syntax::Aggregate(call) if grouping == 0 => {
                Grouped::Aggregate(self.aggregate(call, expression.type_oid(), below)?)
            }
            // PostgreSQL has made sure that a column which is not grouped by is determined by those that are.
            Syntax::Column { .. } | Syntax::Placeholder(_) => Grouped::Dependent(self.checked(expression, below)?),
            _ => return Ok(None),
        };
        self.add_grouped(grouping, expression, grouped).map(Some)
    }

    fn grouped_column(&self, expression: Expression, grouping: usize) -> Option<Column> {
        let mut candidates = self.grouped.iter().filter(|(owner, ..)| *owner == grouping);
        candidates.find(|(_, known, ..)| known.is_same_as(expression)).map(|(_, _, column, _)| column.clone())
    }

    fn add_grouped(&mut self, grouping: usize, expression: Expression, grouped: Grouped) -> Described<Column> {
        let is_column = matches!(expression.syntax(), Syntax::Column { .. });
        let column =
            self.new_column(if is_column { input_type(expression)? } else { computed_type(expression.type_oid()) });
        self.grouped.push((grouping, expression, column.clone(), grouped));
        Ok(column)
    }

    /// Begins a grouping of what is in reach, and returns the reach above it.
    fn group(&mut self, keys: &[SortClause], reach: Reach) -> Described<Reach> {
        let grouping = if let Reach::Groups(below) = reach { below + 1 } else { 0 };
        for clause in keys {
            if default_strategy(clause.equality, clause.value) != EQUAL {
                return Err(Refusal::new("grouping by an equality other than the default"));
            }
            let key = self.key(clause.value, reach)?;
            self.add_grouped(grouping, clause.value, Grouped::Key(key))?;
        }
        Ok(Reach::Groups(grouping))
    }

    fn assemble_grouping(&mut self, input: Relation, grouping: usize) -> Relation {
        let (mut keys, mut dependents, mut aggregates) = (Vec::new(), Vec::new(), Vec::new());
        for (_, _, column, grouped) in self.grouped.extract_if(.., |(owner, ..)| *owner == grouping) {
            match grouped {
                Grouped::Key(key) => keys.push((column.id, key)),
                Grouped::Dependent(value) => dependents.push((column.id, value)),
                Grouped::Aggregate(aggregate) => aggregates.push((column.id, aggregate)),
            }
        }
        Relation::Group { input: Box::new(input), keys, dependents, aggregates }
    }

    fn top(&mut self, bounds: &[Expression], reach: Reach) -> Described<TopN> {
        let mut order = Vec::new();
        for clause in self.planner.order_by() {
            let direction = default_strategy(clause.order, clause.value);
            if direction != LESS && direction != GREATER {
                return Err(Refusal::new("ordering by an operator other than the default"));
            }
            let key = self.key(clause.value, reach)?;
            check_key(&key, &self.values)?;
            order.push(SortKey { key, descending: direction == GREATER, nulls_first: clause.nulls_first });
        }
        if !bounds.iter().all(|bound| is_constant(*bound)) {
            return Err(Refusal::new("a LIMIT or OFFSET that is volatile"));
        }
        Ok(TopN { order, bounds: bounds.iter().map(|bound| self.slot(*bound)).collect::<Described<_>>()? })
    }

    /// Adds the outputs from which PostgreSQL can compute an expression.
    fn split(&mut self, expression: Expression, reach: Reach, outputs: &mut Vec<(Expression, Expr)>) -> Described<()> {
        if is_constant(expression) || outputs.iter().any(|(output, _)| output.is_same_as(expression)) {
            return Ok(());
        }
        let syntax = expression.syntax();
        let is_indivisible = match reach {
            _ if matches!(
                syntax,
                Syntax::Column { .. }
                    | Syntax::Placeholder(_)
                    | Syntax::Aggregate(_)
                    | Syntax::Expansion(_)
                    | Syntax::NodeBound
            ) =>
            {
                true
            }
            Reach::Groups(grouping) => self.grouped_column(expression, grouping).is_some(),
            _ => false,
        };
        // Groups are few, so PostgreSQL may as well finish them: it never has to decline.
        if is_indivisible || matches!(reach, Reach::Rows) {
            match self.checked(expression, reach) {
                Ok(described) => {
                    outputs.push((expression, described));
                    return Ok(());
                }
                Err(refusal) if is_indivisible => return Err(refusal),
                Err(_) => {}
            }
        }
        // Only a call is sure to evaluate all its parts, and to give them no values of its own making.
        let is_transparent = matches!(syntax, Syntax::Call(_) | Syntax::Array(_)) || !matches!(reach, Reach::Rows);
        let parts = if is_transparent { expression.parts() } else { columns_of(expression) };
        parts.into_iter().try_for_each(|part| self.split(part, reach, outputs))
    }
}

fn columns_of(expression: Expression) -> Vec<Expression> {
    match expression.syntax() {
        Syntax::Column { .. } | Syntax::Placeholder(_) | Syntax::Expansion(_) => vec![expression],
        _ => expression.parts().into_iter().flat_map(columns_of).collect(),
    }
}

pub fn filtered(input: Relation, conditions: Vec<Expr>) -> Relation {
    if conditions.is_empty() {
        input
    } else {
        Relation::Filter { input: Box::new(input), condition: Expr::And(conditions) }
    }
}
