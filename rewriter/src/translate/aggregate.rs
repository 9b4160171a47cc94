//! Translates aggregates and grouping keys.

use super::array::kernel_for;
use super::compare::has_one_spelling;
use super::decimal::WIDE;
use super::expression::narrow;
use super::sql::{self, Operator, Sql};
use super::{Operand, Refusal, Translated, Translator, physical};
use crate::Value;
use crate::allow::{self, Form};
use crate::engine::{GATHER_FUNCTION, Kernel, Physical, Registered, kernel};
use crate::stateful::numbering::{Numbering, Room};
use crate::stateful::samples::Samples;
use crate::tree::{Aggregate, Collation, Key, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Count,
    Sum,
    Average,
    Least,
    Greatest,
    PercentileContinuous,
    PercentileDiscrete,
}

/// A number that tells apart the ways in which equal values are written.
fn spelling(value: Sql) -> Sql {
    sql::call("hash", [sql::cast(value, &Physical::Varchar)])
}

impl Translator<'_> {
    /// What to group by, and how a group shows its key if that is not the value grouped by.
    pub(super) fn grouping(&mut self, key: &Key, is_sole_key: bool) -> Translated<(Operand, Option<Operand>)> {
        let value = self.expression(&key.value)?;
        let value = self.single(value);
        let value = self.without_minus_zero(value);
        let ty = if key.is_padded { Type::Text } else { value.ty.clone() };
        let compared = self.key(Operand { ty, ..value.clone() }, key.collation, false)?;
        let numbered = self.numbered(&compared, &value.ty, is_sole_key);
        if compared == value.sql {
            let Some((numbering, number)) = numbered else { return Ok((value, None)) };
            let text = self.invoke(kernel!(stateful numbering::text), [numbering, number.clone()]);
            return Ok((Operand::new(number, Type::Opaque), Some(value.map(|_| text))));
        }
        let compared = numbered.map_or(compared, |(_, number)| number);
        let bounds = ["min", "max"].map(|bound| sql::call(bound, [spelling(value.sql.clone())]));
        let settled = self.invoke(kernel!(unambiguous), bounds);
        Ok((
            Operand::new(compared, Type::Opaque),
            Some(value.map(|value| sql::when(settled, sql::call("first", [value])))),
        ))
    }

    /// For the key of a text, unless it has proved too varied: a numbering, and the number that stands for the key.
    fn numbered(&mut self, key: &Sql, ty: &Type, is_sole_key: bool) -> Option<(Sql, Sql)> {
        if !matches!(ty, Type::Text | Type::Char | Type::Enum | Type::Jsonb) {
            return None;
        }
        let place = self.text_keys.iter().position(|(known, _)| known == key).unwrap_or_else(|| {
            let rooms: &[_] = match (self.has_join, is_sole_key) {
                (true, _) => &[Room::WhileMemoryLasts],
                (false, true) => &[Room::Byte, Room::WhileRepeating],
                (false, false) => &[Room::WhileRepeating],
            };
            let failures = self.varied_keys.iter().filter(|place| **place == self.text_keys.len()).count();
            self.states.numberings.push(Registered::new(Numbering::new(rooms[failures.min(rooms.len() - 1)])));
            self.text_keys.push((key.clone(), failures < rooms.len()));
            self.text_keys.len() - 1
        });
        let numbering = self.text_keys[place].1.then(|| &self.states.numberings[place])?;
        let (number, room) = (numbering.number, numbering.room);
        let numbering = self.state(number);
        let kernel = if room == Room::Byte {
            kernel!(inlined stateful numbering::byte)
        } else {
            kernel!(inlined stateful numbering::number)
        };
        Some((numbering.clone(), self.invoke(kernel, [numbering, key.clone()])))
    }

    pub(super) fn aggregate(&mut self, aggregate: &Aggregate) -> Translated<Operand> {
        let Aggregate { call, distinct, filter } = aggregate;
        let mut arguments = self.expressions(&call.arguments)?;
        let entry = allow::find(call, arguments.iter().map(|argument| &argument.ty))?;
        let Form::Aggregate(reduction) = entry.form else {
            return Err(Refusal::new("a function used as an aggregate"));
        };
        let filter = filter.as_ref().map(|filter| self.expression(filter)).transpose()?.map(|filter| filter.sql);
        let mut value = match arguments.pop() {
            Some(value) => value,
            None if filter.is_none() => return Ok(Operand::new(sql::call("count_star", []), Type::Int8)),
            None => Operand::boolean(sql::boolean(true)),
        };
        // Every aggregate here passes over NULL, and unlike DuckDB's FILTER this computes nothing for the other rows.
        if let Some(filter) = filter {
            value = value.map(|value| sql::when(filter.clone(), value));
            value.shown_scale = value.shown_scale.map(|scale| sql::when(filter, scale));
        }
        if *distinct && matches!(reduction, Reduction::Sum | Reduction::Average) {
            let is_float = matches!(value.ty, Type::Float4 | Type::Float8);
            if !(has_one_spelling(&value.ty) || is_float) || value.shown_scale.is_some() {
                return Err(Refusal::new(format!("{}(DISTINCT) of values whose spelling varies", entry.name)));
            }
        }
        match reduction {
            Reduction::Count => {
                let mut counted = value.sql.clone();
                if *distinct {
                    let key = self.key(value.clone(), call.collation, false)?;
                    counted = self.numbered(&key, &value.ty, false).map_or(key, |(_, number)| number);
                }
                Ok(Operand::new(sql::aggregate("count", *distinct, [counted]), Type::Int8))
            }
            Reduction::Sum => Ok(self.sum(value, *distinct, &call.result)),
            Reduction::Average => Ok(self.average(value, *distinct, &call.result)),
            Reduction::Least => self.extremum("min", value, call.collation),
            Reduction::Greatest => self.extremum("max", value, call.collation),
            Reduction::PercentileContinuous | Reduction::PercentileDiscrete => {
                let fractions = arguments.pop().ok_or_else(|| Refusal::new("a percentile without a fraction"))?;
                self.percentile(reduction, fractions, value, call.collation)
            }
        }
    }

    fn sum(&mut self, value: Operand, distinct: bool, result: &Type) -> Operand {
        let total = |value| sql::aggregate("sum", distinct, [value]);
        let mut total_of = |part: Kernel| total(self.invoke(part, [value.sql.clone()]));
        match value.ty {
            Type::Float4 if *result == Type::Float4 => {
                let group = sql::aggregate("list", distinct, [self.without_minus_zero(value).sql]);
                Operand::new(self.invoke(kernel!(list::sum_of_reals), [group]), Type::Float4)
            }
            Type::Float4 | Type::Float8 => Operand::new(total_of(kernel!(float::summand)), Type::Float8),
            Type::Interval => {
                let parts =
                    [kernel!(interval::months), kernel!(interval::days), kernel!(interval::micros)].map(total_of);
                Operand::new(self.invoke(kernel!(interval::of), parts), Type::Interval)
            }
            Type::Numeric => {
                let [whole, fraction] = [kernel!(numeric::whole_part), kernel!(numeric::fraction_part)].map(total_of);
                let scale = sql::call("max", [self.invoke(kernel!(numeric::scale), [value.sql])]);
                Operand::new(self.invoke(kernel!(numeric::total), [whole, fraction, scale]), Type::Numeric)
            }
            Type::Decimal { scale, .. } => {
                let is_present = sql::not(sql::is_null(value.sql.clone()));
                let shown_scale = value.shown_scale.map(|shown| sql::call("max", [sql::when(is_present, shown)]));
                let digits = sql::cast(total(value.sql), &Physical::HugeInt);
                Operand { shown_scale, ..Operand::new(digits, Type::Decimal { precision: WIDE, scale }) }
            }
            _ if result.is_numeric() => Operand::new(total(value.sql), Type::Decimal { precision: WIDE, scale: 0 }),
            _ => narrow(total(value.sql), result),
        }
    }

    /// The sum over the count. Over no rows the sum is NULL, so nothing is divided by zero.
    fn average(&mut self, value: Operand, distinct: bool, result: &Type) -> Operand {
        let count = sql::aggregate("count", distinct, [value.sql.clone()]);
        let sum = self.sum(value, distinct, result);
        let (divide, count) = match result {
            Type::Float8 => (kernel!(float::divide::<f64>), sql::cast(count, &Physical::Double)),
            Type::Interval => (kernel!(interval::divide), sql::cast(count, &Physical::Double)),
            _ => (kernel!(numeric::divide), sql::cast(count, &Physical::Varchar)),
        };
        self.apply(divide, [sum, Operand::new(count, Type::Opaque)], result)
    }

    fn extremum(&mut self, function: &str, value: Operand, collation: Collation) -> Translated<Operand> {
        let value = self.single(value);
        let value = self.without_minus_zero(value);
        let key = self.key(value.clone(), collation, true)?;
        if key == value.sql {
            return Ok(value.map(|value| sql::call(function, [value])));
        }
        // Break ties by spelling in both directions: if both pick the same, the equal values were all spelled alike.
        let forwards = spelling(value.sql.clone());
        let backwards =
            sql::binary(sql::cast(sql::number(u64::MAX), &Physical::Hash), Operator::Minus, forwards.clone());
        let [one, another] = [forwards, backwards].map(|tie_break| {
            let order =
                sql::when(sql::not(sql::is_null(value.sql.clone())), sql::call("row", [key.clone(), tie_break]));
            sql::call(&format!("arg_{function}"), [value.sql.clone(), order])
        });
        let settled = self.invoke(kernel!(unambiguous), [spelling(one.clone()), spelling(another)]);
        Ok(value.map(|_| sql::when(settled, one)))
    }

    fn percentile(
        &mut self,
        kind: Reduction,
        fractions: Operand,
        value: Operand,
        collation: Collation,
    ) -> Translated<Operand> {
        let value = self.single(value);
        let (kernel, samples, group) = if value.ty == Type::Float8 {
            let number = self.states.samples.get_or_insert_with(|| Registered::new(Samples::default())).number;
            let samples = self.state(number);
            let kernel = match kind {
                Reduction::PercentileContinuous => kernel!(stateful samples::continuous),
                _ => kernel!(stateful samples::discrete),
            };
            (kernel, Some(samples.clone()), sql::call(GATHER_FUNCTION, [samples, value.sql]))
        } else if kind == Reduction::PercentileDiscrete && self.key(value.clone(), collation, true)? == value.sql {
            (kernel_for!(percentile::discrete, physical(&value.ty)?)?, None, sql::call("list", [value.sql]))
        } else {
            return Err(Refusal::new(format!("a percentile of {} whose spelling varies", value.ty.name())));
        };
        let at = |translator: &mut Self, fraction: Operand| {
            let arguments = samples.iter().cloned().chain([fraction.sql, group.clone()]);
            Operand::new(translator.invoke(kernel, arguments), value.ty.clone())
        };
        if fractions.ty == Type::Float8 {
            return Ok(at(self, fractions));
        }
        let Some(Value::List(fractions)) = fractions.value else {
            return Err(Refusal::new("percentiles whose fractions are not a constant array"));
        };
        let mut results = Vec::new();
        for fraction in fractions {
            let fraction = self.constant(Some(fraction), &Type::Float8)?;
            let result = at(self, fraction);
            results.push(self.with_own_scale(result).sql);
        }
        let ty = if value.ty.is_numeric() { Type::Numeric } else { value.ty.clone() }.array();
        let list = sql::cast(sql::call("list_value", results), &physical(&ty)?);
        // Over no values the result is NULL, and not an array of NULLs.
        Ok(Operand::new(
            sql::when(sql::not(sql::is_null(at(self, Operand::new(sql::number(0), Type::Float8)).sql)), list),
            ty,
        ))
    }
}
