//! Equality and order.
//!
//! DuckDB compares a *key* of each value, which is equal and ordered exactly where PostgreSQL says that the values are.
//! For most types the key is the value. For some, equal values can be spelled differently, as `1.0` and `1.00` are.

use super::expression::exactly;
use super::sql::{self, Operator, Sql};
use super::{Operand, Refusal, Translated, Translator};
use crate::allow::{self, Form};
use crate::engine::kernel;
use crate::exact::list::{EQUAL, GREATER, LESS};
use crate::tree::{Call, Collation, Expr, Type};

/// A comparison operator, as the outcomes for which it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Comparison(pub i32);

impl Comparison {
    pub const EQUAL: Self = Self(EQUAL);

    /// Each with the letters that the names of PostgreSQL's functions have for it.
    pub const ALL: [(&str, Self); 6] = [
        ("eq", Self(EQUAL)),
        ("ne", Self(LESS | GREATER)),
        ("lt", Self(LESS)),
        ("le", Self(LESS | EQUAL)),
        ("gt", Self(GREATER)),
        ("ge", Self(GREATER | EQUAL)),
    ];

    pub fn negated(self) -> Self {
        Self(self.0 ^ (LESS | EQUAL | GREATER))
    }

    pub fn needs_order(self) -> bool {
        self != Self::EQUAL && self != Self::EQUAL.negated()
    }

    fn operator(self) -> Operator {
        match (self.0 & LESS != 0, self.0 & EQUAL != 0, self.0 & GREATER != 0) {
            (true, false, false) => Operator::Lt,
            (true, true, false) => Operator::LtEq,
            (false, false, true) => Operator::Gt,
            (false, true, true) => Operator::GtEq,
            (true, false, true) => Operator::NotEq,
            _ => Operator::Eq,
        }
    }
}

/// Whether equal values of the type are the same value.
pub fn has_one_spelling(ty: &Type) -> bool {
    use Type::*;
    match ty {
        Bool | Int2 | Int4 | Int8 | Decimal { .. } | Text | Bytea | Uuid | Enum => true,
        Date | Time | Timestamp | TimestampTz => true,
        Array(element) => has_one_spelling(element),
        Float4 | Float8 | Numeric | Char | Interval | Json | Jsonb | Opaque => false,
    }
}

/// Refuses unless keys of the type can be tested for equality or, if `ordered`, for order.
pub fn check_comparable(ty: &Type, collation: Collation, ordered: bool) -> Translated<()> {
    let refuse = |what: &str| Err(Refusal::new(format!("{} {what}", if ordered { "ordering" } else { "comparing" })));
    match ty {
        Type::Text | Type::Char if !collation.deterministic => refuse("text under a nondeterministic collation"),
        Type::Text | Type::Char if ordered && !collation.byte_order => refuse("text under a linguistic collation"),
        Type::Array(element) if !ordered && has_one_spelling(element) => check_comparable(element, collation, false),
        Type::Jsonb | Type::Enum if !ordered => Ok(()),
        Type::Jsonb | Type::Json | Type::Array(_) => refuse(&format!("values of type {}", ty.name())),
        Type::Enum | Type::Opaque => refuse("values of this type"),
        _ => Ok(()),
    }
}

impl Translator<'_> {
    pub fn key(&mut self, operand: Operand, collation: Collation, ordered: bool) -> Translated<Sql> {
        check_comparable(&operand.ty, collation, ordered)?;
        let kernel = match operand.ty {
            Type::Numeric => kernel!(numeric::sort_key),
            Type::Char => kernel!(text::unpadded),
            Type::Interval => kernel!(interval::span),
            Type::Jsonb => kernel!(jsonb::equality_key),
            _ => return Ok(operand.sql),
        };
        Ok(self.invoke(kernel, [operand.sql]))
    }

    /// DuckDB rebuilds a column from its sort key, which for a float has lost the sign of zero.
    pub fn order_key(&mut self, operand: Operand, collation: Collation) -> Translated<Sql> {
        match operand.ty {
            Type::Float4 | Type::Float8 => Ok(self.invoke(kernel!(float::sort_key), [operand.sql])),
            _ => self.key(operand, collation, true),
        }
    }

    /// The operand, failing on any float that equals another but is spelled differently.
    pub fn without_minus_zero(&mut self, operand: Operand) -> Operand {
        let kernel = match operand.ty {
            Type::Float4 => kernel!(float::unambiguous::<f32>),
            Type::Float8 => kernel!(float::unambiguous::<f64>),
            _ => return operand,
        };
        operand.map(|value| self.invoke(kernel, [value]))
    }

    /// Keys that can be compared with each other.
    pub fn keys(&mut self, mut operands: Vec<Operand>, collation: Collation, ordered: bool) -> Translated<Vec<Sql>> {
        // A date is compared with a timestamp, and either with an instant, after being cast to the other's type.
        for (from, to) in [(Type::Date, Type::Timestamp), (Type::Timestamp, Type::TimestampTz)] {
            let is_later = |operand: &Operand| operand.ty == to || operand.ty == Type::TimestampTz;
            if operands.iter().any(is_later) {
                for operand in operands.iter_mut().filter(|operand| operand.ty == from) {
                    let value = operand.sql.clone();
                    let cast = if from == Type::Date {
                        self.invoke(kernel!(time::midnight), [value])
                    } else {
                        let zone = self.zone(None)?;
                        self.invoke(kernel!(time::to_instant), [value, zone])
                    };
                    *operand = Operand::new(cast, to.clone());
                }
            }
        }
        self.unified(operands).into_iter().map(|operand| self.key(operand, collation, ordered)).collect()
    }

    fn key_pair(&mut self, operands: [Operand; 2], collation: Collation, ordered: bool) -> Translated<[Sql; 2]> {
        let keys = self.keys(operands.into(), collation, ordered)?;
        Ok(keys.try_into().expect("each operand has a key"))
    }

    pub fn compare(
        &mut self,
        by: Comparison,
        left: Operand,
        right: Operand,
        collation: Collation,
    ) -> Translated<Operand> {
        let [left, right] = self.key_pair([left, right], collation, by.needs_order())?;
        Ok(Operand::boolean(sql::binary(left, by.operator(), right)))
    }

    pub(super) fn distinct(&mut self, equality: &Call) -> Translated<Operand> {
        let operands = self.expressions(&equality.arguments)?;
        let entry = allow::find(equality, operands.iter().map(|operand| &operand.ty))?;
        if !matches!(entry.form, Form::Compare(Comparison::EQUAL)) {
            return Err(Refusal::new(format!("IS DISTINCT FROM by {}", entry.name)));
        }
        let [left, right] = self.key_pair(exactly(operands)?, equality.collation, false)?;
        Ok(Operand::boolean(sql::is_distinct(left, right)))
    }

    /// `GREATEST` or `LEAST`.
    pub(super) fn extreme(&mut self, greatest: bool, arguments: &[Expr], collation: Collation) -> Translated<Operand> {
        let operands = self.expressions(arguments)?;
        let keys = self.keys(operands.clone(), collation, true)?;
        let best = sql::call(if greatest { "greatest" } else { "least" }, keys.clone());
        if has_one_spelling(&operands[0].ty) && !operands[0].ty.is_numeric() {
            return Ok(Operand::new(best, operands[0].ty.clone()));
        }
        // Of equal arguments, PostgreSQL returns the first.
        let is_best = |key: &Sql| sql::binary(key.clone(), Operator::Eq, best.clone());
        self.choose(operands, |values| sql::case(keys.iter().map(is_best).zip(values), None))
    }
}
