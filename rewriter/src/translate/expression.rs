//! Translates scalar expressions.

use super::sql::{self, Sql};
use super::{Operand, Refusal, Translated, Translator, decimal, physical};
use crate::Value;
use crate::allow::{self, Form};
use crate::engine::{Kernel, Physical, Registered, kernel};
use crate::tree::{Call, Casing, Collation, Expr, Type};

const LONGEST_SQL: usize = 200_000;

impl Translator<'_> {
    pub fn expression(&mut self, expr: &Expr) -> Translated<Operand> {
        let operand = self.comparand(expr)?;
        require_finite(&operand).map(|()| operand)
    }

    pub fn expressions<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Translated<Vec<Operand>> {
        exprs.into_iter().map(|expr| self.expression(expr)).collect()
    }

    fn conditions(&mut self, exprs: &[Expr]) -> Translated<Vec<Sql>> {
        Ok(self.expressions(exprs)?.into_iter().map(|operand| operand.sql).collect())
    }

    /// An expression that may also be an infinite constant.
    fn comparand(&mut self, expr: &Expr) -> Translated<Operand> {
        let mut operand = self.any_expression(expr)?;
        // DuckDB's own functions skip their other arguments once one is NULL for a whole batch, and with them the
        // errors that PostgreSQL would meet there. So where the result is NULL, those are evaluated after all.
        let skippable = self.skippable_arguments(expr);
        for argument in &skippable {
            let evaluated = sql::when(sql::is_null(self.expression(argument)?.sql), sql::null());
            operand = operand.map(|result| sql::call("COALESCE", [result, evaluated]));
        }
        // These can repeat their arguments, so nesting them multiplies the length.
        let repeats = !skippable.is_empty()
            || matches!(expr, Expr::Case { .. } | Expr::Coalesce(_) | Expr::Extreme { .. } | Expr::Quantified { .. });
        if repeats && operand.shown_scale.iter().chain([&operand.sql]).any(|sql| sql.to_string().len() > LONGEST_SQL) {
            return Err(Refusal::new("a very large expression"));
        }
        Ok(operand)
    }

    /// The arguments of a strict operation that can fail, and stand beside one that can be NULL for a whole batch.
    fn skippable_arguments<'e>(&self, expr: &'e Expr) -> Vec<&'e Expr> {
        let is_strict =
            matches!(expr, Expr::Call(_) | Expr::Quantified { .. } | Expr::Subscript { .. } | Expr::Slice { .. });
        let arguments = if is_strict { expr.parts() } else { Vec::new() };
        let makes_null = |part: &Expr| match part {
            Expr::Constant { slot, .. } => self.bindings.value(*slot) == Some(&Value::Null),
            other => matches!(other, Expr::Null(_) | Expr::Case { .. }),
        };
        let can_fail = |argument: &Expr| argument.contains(&|part| matches!(part, Expr::Call(_)));
        let beside_null = |argument: &Expr| {
            arguments.iter().any(|other| !std::ptr::eq(*other, argument) && other.contains(&makes_null))
        };
        arguments.iter().copied().filter(|argument| can_fail(argument) && beside_null(argument)).collect()
    }

    /// A condition whose equalities stay bare, so that DuckDB can hash by them.
    pub(super) fn join_condition(&mut self, condition: &Expr) -> Translated<Sql> {
        match condition {
            Expr::And(terms) => {
                terms.iter().map(|term| self.join_condition(term)).collect::<Translated<_>>().map(sql::and)
            }
            Expr::Call(call) => Ok(self.call(call)?.sql),
            other => Ok(self.expression(other)?.sql),
        }
    }

    fn any_expression(&mut self, expr: &Expr) -> Translated<Operand> {
        Ok(match expr {
            Expr::Column(column) => match &self.scope {
                Some(scope) => scope.get(&column.id).cloned().ok_or_else(|| Refusal::new("a column out of reach"))?,
                None => Operand::new(sql::null(), column.ty.clone()),
            },
            Expr::Constant { slot, ty } => self.constant(self.bindings.value(*slot).cloned(), ty)?,
            Expr::Value(value, ty) => self.constant(Some(value.clone()), ty)?,
            Expr::MayBeFirst(key, frontier) => {
                let (key, frontier) = (self.expression(key)?, Registered::new(frontier.clone()));
                let arguments = [self.state(frontier.number), self.order_key(key, Collation::default())?];
                self.states.frontier = Some(frontier);
                Operand::boolean(self.invoke(kernel!(inlined stateful frontier::admits).volatile(), arguments))
            }
            Expr::Boolean(value) => Operand::boolean(sql::boolean(*value)),
            Expr::Null(ty) => self.constant(Some(Value::Null), ty)?,
            Expr::Call(call) => self.call(call)?,
            Expr::Quantified { comparison, all } => self.quantified(comparison, *all)?,
            Expr::Distinct(equality) => self.distinct(equality)?,
            Expr::And(terms) => Operand::boolean(sql::and(self.conditions(terms)?)),
            Expr::Or(terms) => Operand::boolean(sql::or(self.conditions(terms)?)),
            Expr::Not(term) => self.expression(term)?.map(sql::not),
            Expr::IsNull(value) => Operand::boolean(sql::is_null(self.expression(value)?.sql)),
            Expr::Case { arms, otherwise } => {
                let tests = self.expressions(arms.iter().map(|(test, _)| test))?;
                let results = self.expressions(arms.iter().map(|(_, result)| result).chain([&**otherwise]))?;
                self.choose(results, |mut results| {
                    let otherwise = results.pop();
                    sql::case(tests.iter().map(|test| test.sql.clone()).zip(results), otherwise)
                })?
            }
            Expr::Coalesce(values) => {
                let values = self.expressions(values)?;
                self.choose(values, |values| sql::call("COALESCE", values))?
            }
            Expr::Extreme { greatest, arguments, collation } => self.extreme(*greatest, arguments, *collation)?,
            Expr::Relabel(value, ty) => relabel(self.expression(value)?, ty)?,
            Expr::Array { element, items } => self.array(element, items)?,
            Expr::Subscript { array, index } => self.subscript(array, index)?,
            Expr::Slice { array, lower, upper } => self.slice(array, lower.as_deref(), upper.as_deref())?,
        })
    }

    /// A bound value. One that is not known yet stands in as NULL.
    pub fn constant(&mut self, value: Option<Value>, ty: &Type) -> Translated<Operand> {
        let (bound, ty) = match (value.clone().unwrap_or(Value::Null), ty) {
            (number, Type::Numeric) => decimal::constant(number),
            // No finite value that can be stored is this far out.
            (Value::Infinite { positive }, _) => {
                let limit = if *ty == Type::Date { i32::MAX.into() } else { i128::from(i64::MAX) };
                (Value::Integer(if positive { limit } else { -limit }), ty.clone())
            }
            (other, _) => (other, ty.clone()),
        };
        Ok(Operand { value, ..Operand::new(self.bind(bound, physical(&ty)?), ty) })
    }

    fn call(&mut self, call: &Call) -> Translated<Operand> {
        let arguments = call.arguments.iter().map(|argument| self.comparand(argument)).collect::<Translated<_>>()?;
        self.translated_call(call, arguments)
    }

    /// The call, with these arguments in place of its own.
    pub(super) fn translated_call(&mut self, call: &Call, mut arguments: Vec<Operand>) -> Translated<Operand> {
        let entry = allow::find(call, arguments.iter().map(|argument| &argument.ty))?;
        if !matches!(entry.form, Form::Compare(_)) {
            arguments.iter().try_for_each(require_finite)?;
        }
        let (kernel, last) = match &entry.form {
            Form::Compare(comparison) => {
                let [left, right] = exactly(arguments)?;
                return self.compare(*comparison, left, right, call.collation);
            }
            Form::Custom(build) => {
                return build(self, Site { arguments, result: &call.result, collation: call.collation });
            }
            Form::Aggregate(_) => return Err(Refusal::new("an aggregate outside a grouping")),
            Form::Kernel(kernel) => (kernel, None),
            Form::KernelInZone(kernel) => (kernel, Some(self.zone(None)?)),
            Form::KernelWith(kernel, last) => (kernel, Some(last())),
        };
        arguments.extend(last.map(|sql| Operand::new(sql, Type::Opaque)));
        Ok(self.apply(*kernel, arguments, &call.result))
    }

    /// Calls one of our functions, with every `numeric` as text, and narrows its result to a type.
    pub fn apply(&mut self, kernel: Kernel, arguments: impl IntoIterator<Item = Operand>, result: &Type) -> Operand {
        let arguments: Vec<_> = arguments.into_iter().map(|argument| self.with_own_scale(argument).sql).collect();
        let returns_bigint = kernel.signature().result == Some(Physical::BigInt);
        let sql = self.invoke(kernel, arguments);
        if returns_bigint && matches!(result, Type::Int2 | Type::Int4) {
            return narrow(sql, result);
        }
        Operand::new(sql, result.clone())
    }

    /// The argument of `lower` and `upper` that says whether they may be given more than ASCII.
    pub fn casing(collation: Collation) -> Translated<Operand> {
        match collation.casing {
            Casing::Unknown => Err(Refusal::new("case conversion under this collation")),
            casing => Ok(Operand::boolean(sql::boolean(casing == Casing::Ascii))),
        }
    }
}

/// A call that an entry of the allow-list translates itself.
pub(crate) struct Site<'a> {
    pub arguments: Vec<Operand>,
    pub result: &'a Type,
    pub collation: Collation,
}

pub(crate) fn exactly<const N: usize>(arguments: Vec<Operand>) -> Translated<[Operand; N]> {
    arguments.try_into().map_err(|_| Refusal::new("a call with an unexpected number of arguments"))
}

fn require_finite(operand: &Operand) -> Translated<()> {
    match operand.value {
        Some(Value::Infinite { .. }) => Err(Refusal::new("an infinite date or time outside a comparison")),
        _ => Ok(()),
    }
}

/// An integer as one of PostgreSQL's integer types, failing if it does not fit.
pub(crate) fn narrow(value: Sql, to: &Type) -> Operand {
    let sql = match to {
        Type::Int2 => sql::cast(sql::cast_to(value, "SMALLINT"), &Physical::Integer),
        Type::Int4 => sql::cast(value, &Physical::Integer),
        _ => sql::cast(value, &Physical::BigInt),
    };
    Operand::new(sql, to.clone())
}

fn relabel(value: Operand, to: &Type) -> Translated<Operand> {
    match (&value.ty, to) {
        (Type::Text, Type::Char) => Ok(Operand { ty: Type::Char, ..value }),
        (from, _) if from.name() == to.name() && !matches!(to, Type::Opaque) => Ok(value),
        _ => Err(Refusal::new(format!("a cast from {} to {}", value.ty.name(), to.name()))),
    }
}
