//! Describes PostgreSQL's expressions as the rewriter's.
//!
//! Whatever does not depend on the row is left to PostgreSQL, which computes it once for each execution.

use coldfront_rewriter::tree::{Aggregate, Call, Expr, Key, Type};
use coldfront_rewriter::{Refusal, check_aggregate};
use pgrx::pg_sys::{self, Oid};

use super::describe::{Described, Describer, Reach};
use super::values::{self, computed_type};
use crate::pg::expression::{Expression, default_order, strategy};
use crate::pg::syntax::{AggregateCall, Application, Syntax, function_name};

/// Deeper expressions stay in PostgreSQL, which checks its stack.
const DEEPEST: usize = 32;

/// B-tree strategy numbers.
pub const LESS: i32 = 1;
pub const EQUAL: i32 = 3;
pub const GREATER: i32 = 5;

/// Where an expression stands.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub reach: Reach,
    /// Whether a `CASE` or `COALESCE` may spare it from being evaluated, and so from failing.
    guarded: bool,
    subject: Option<&'a Expr>,
    depth: usize,
}

impl Context<'_> {
    pub fn new(reach: Reach) -> Self {
        Self { reach, guarded: false, subject: None, depth: 0 }
    }
}

/// Whether the expression has one value for all rows.
pub fn is_constant(expression: Expression) -> bool {
    fn reads_no_row(expression: Expression) -> bool {
        match expression.syntax() {
            Syntax::Column { .. } | Syntax::Placeholder(_) | Syntax::Aggregate(_) => false,
            Syntax::Subquery | Syntax::NodeBound | Syntax::CaseSubject => false,
            Syntax::ArrayCast { array, .. } => reads_no_row(array),
            _ => expression.parts().into_iter().all(reads_no_row),
        }
    }
    reads_no_row(expression) && !expression.is_volatile() && !expression.returns_set()
}

/// The operator's place in the default order of the value's type.
pub fn default_strategy(operator: Oid, value: Expression) -> i32 {
    strategy(operator, default_order(value.type_oid()))
}

impl Describer {
    pub fn expression(&mut self, expression: Expression, context: Context) -> Described<Expr> {
        if context.depth > DEEPEST {
            return Err(Refusal::new("a deeply nested expression"));
        }
        let syntax = expression.syntax();
        let cannot_fail =
            || expression.parts().is_empty() && !matches!(syntax, Syntax::Parameter { is_external: false });
        if is_constant(expression) && (!context.guarded || cannot_fail()) {
            return self.constant(expression);
        }
        if let Some(column) = self.column(expression, context.reach)? {
            return Ok(Expr::Column(column));
        }
        let inner = Context { depth: context.depth + 1, ..context };
        let guarded = Context { guarded: true, ..inner };
        let ty = computed_type(expression.type_oid());
        Ok(match syntax {
            Syntax::Call(call) => Expr::Call(self.call(call, ty, inner)?),
            Syntax::Quantified { comparison, all } => {
                Expr::Quantified { comparison: self.call(comparison, ty, inner)?, all }
            }
            Syntax::Distinct(equality) => Expr::Distinct(self.call(equality, ty, inner)?),
            Syntax::NullIf(equality) => {
                let equality = self.call(equality, Type::Bool, inner)?;
                let otherwise = Box::new(equality.arguments[0].clone());
                Expr::Case { arms: vec![(Expr::Call(equality), Expr::Null(ty))], otherwise }
            }
            Syntax::And(terms) => Expr::And(self.expressions(&terms, inner)?),
            Syntax::Or(terms) => Expr::Or(self.expressions(&terms, inner)?),
            Syntax::Not(term) => Expr::Not(self.boxed(term, inner)?),
            Syntax::Is { operand, value, negated } => {
                let operand = self.boxed(operand, inner)?;
                let test = match value {
                    None => Expr::IsNull(operand),
                    Some(wanted) => {
                        Expr::Coalesce(vec![if wanted { *operand } else { Expr::Not(operand) }, Expr::Boolean(false)])
                    }
                };
                if negated { Expr::Not(Box::new(test)) } else { test }
            }
            Syntax::Case { subject, arms, otherwise } => {
                let subject = subject.map(|subject| self.expression(subject, inner)).transpose()?;
                let mut described = Vec::new();
                for (test, result) in arms {
                    let guarded_test = context.guarded || !described.is_empty();
                    let test =
                        self.expression(test, Context { subject: subject.as_ref(), guarded: guarded_test, ..inner })?;
                    described.push((test, self.expression(result, guarded)?));
                }
                Expr::Case { arms: described, otherwise: self.boxed(otherwise, guarded)? }
            }
            Syntax::CaseSubject => context.subject.cloned().ok_or_else(|| Refusal::new("a part of a CASE"))?,
            Syntax::Coalesce(values) => {
                let mut described = self.expressions(&values[..1], inner)?;
                described.extend(self.expressions(&values[1..], guarded)?);
                Expr::Coalesce(described)
            }
            Syntax::Extreme { greatest, arguments, collation } => Expr::Extreme {
                greatest,
                arguments: self.expressions(&arguments, inner)?,
                collation: values::collation(collation),
            },
            Syntax::Relabel(operand) | Syntax::ArrayCast { array: operand, only_relabels: true } => {
                Expr::Relabel(self.boxed(operand, inner)?, ty)
            }
            Syntax::CastThroughText(operand) => {
                let arguments = self.expressions(&[operand], inner)?;
                Expr::Call(Call { function: Call::CAST.into(), arguments, result: ty, collation: Default::default() })
            }
            Syntax::Array(items) => {
                let Type::Array(element) = ty else { return Err(Refusal::new("an array of this type")) };
                Expr::Array { element: *element, items: self.expressions(&items, inner)? }
            }
            Syntax::Subscript { container, index } => {
                Expr::Subscript { array: self.boxed(container, inner)?, index: self.boxed(index, inner)? }
            }
            Syntax::Slice { container, lower, upper } => Expr::Slice {
                array: self.boxed(container, inner)?,
                lower: lower.map(|bound| self.boxed(bound, inner)).transpose()?,
                upper: upper.map(|bound| self.boxed(bound, inner)).transpose()?,
            },
            Syntax::Parameter { .. } => return Err(Refusal::new("a subquery or outer column inside CASE or COALESCE")),
            Syntax::Subquery => return Err(Refusal::new("a subquery that runs for each row")),
            _ => return Err(Refusal::new("an expression of a kind that only PostgreSQL evaluates")),
        })
    }

    pub fn expressions(&mut self, expressions: &[Expression], context: Context) -> Described<Vec<Expr>> {
        expressions.iter().map(|expression| self.expression(*expression, context)).collect()
    }

    fn boxed(&mut self, expression: Expression, context: Context) -> Described<Box<Expr>> {
        self.expression(expression, context).map(Box::new)
    }

    pub fn constant(&mut self, expression: Expression) -> Described<Expr> {
        let ty = computed_type(expression.type_oid());
        Ok(Expr::Constant { slot: self.slot(expression)?, ty })
    }

    pub fn slot(&mut self, expression: Expression) -> Described<usize> {
        let known = match expression.syntax() {
            Syntax::Constant(datum) => {
                let value = values::value(datum, expression.type_oid());
                Some(value.ok_or_else(|| Refusal::new("a constant that has no form in the engine"))?)
            }
            _ => None,
        };
        self.constants.push(expression);
        self.values.0.push(known);
        Ok(self.constants.len() - 1)
    }

    fn call(&mut self, application: Application, result: Type, context: Context) -> Described<Call> {
        let (function, is_built_in) = function_name(application.function);
        if !is_built_in {
            return Err(Refusal::new(format!("function {function}")));
        }
        self.functions.insert(application.function.to_u32());
        let arguments = self.expressions(&application.arguments, context)?;
        Ok(Call { function, arguments, result, collation: values::collation(application.collation) })
    }

    pub fn key(&mut self, value: Expression, reach: Reach) -> Described<Key> {
        let is_padded = matches!(value.syntax(), Syntax::Column { .. })
            && value.type_oid() == pg_sys::BPCHAROID
            && value.type_modifier() >= 0;
        let collation = values::collation(value.collation());
        Ok(Key { value: self.expression(value, Context::new(reach))?, collation, is_padded })
    }

    /// An aggregate over the rows that are in `reach`.
    pub fn aggregate(&mut self, call: AggregateCall, result: Oid, reach: Reach) -> Described<Aggregate> {
        let last = call.application.arguments.last().copied();
        let is_default =
            |operator: &Oid, wanted| last.is_some_and(|value| default_strategy(*operator, value) == wanted);
        // The order of the input matters to no other aggregate that can be pushed down.
        let is_ascending = !call.is_ordered_set || call.order_by.iter().all(|operator| is_default(operator, LESS));
        if !is_ascending || !call.distinct_by.iter().all(|operator| is_default(operator, EQUAL)) {
            return Err(Refusal::new("an aggregate over an order other than the default"));
        }
        let context = Context::new(reach);
        let aggregate = Aggregate {
            filter: call.filter.map(|filter| self.expression(filter, context)).transpose()?,
            distinct: call.distinct_by.is_some(),
            call: self.call(
                call.application,
                computed_type(result),
                Context { guarded: call.filter.is_some(), ..context },
            )?,
        };
        check_aggregate(&aggregate, &self.values).map(|()| aggregate)
    }
}
