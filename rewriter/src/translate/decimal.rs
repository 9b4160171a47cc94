//! Translates `numeric`, which has two forms.
//!
//! Where the scale is known, a value is an integer and DuckDB's checked integer arithmetic does the work. Elsewhere it
//! is text for the functions of [`numeric`](crate::exact::numeric). PostgreSQL shows each value with a scale of its
//! own, so a choice between an amount and a plain `0` also carries how many decimals each row shows.

use super::expression::{Site, exactly};
use super::sql::{self, Operator, Sql};
use super::{Operand, Refusal, Translated, Translator, physical};
use crate::Value;
use crate::engine::{Kernel, Physical, kernel};
use crate::exact::numeric::Number;
use crate::tree::Type;

/// The most digits that 64 and 128 bits always hold.
pub const NARROW: u8 = 18;
pub const WIDE: u8 = 38;
/// A larger scale would leave a 128-bit integer few digits before the point.
const LARGEST_SCALE: u8 = 24;

/// A constant as an integer if it can be one, and as its text otherwise.
pub fn constant(value: Value) -> (Value, Type) {
    let number = match &value {
        Value::Null => return (value, Type::Decimal { precision: 1, scale: 0 }),
        Value::Text(text) => Number::parse(text).ok().filter(|number| number.scale <= LARGEST_SCALE.into()),
        _ => None,
    };
    let Some(Number { digits, scale }) = number else { return (value, Type::Numeric) };
    let precision = digits.unsigned_abs().checked_ilog10().unwrap_or(0) + 1;
    (Value::Integer(digits), Type::Decimal { precision: precision as u8, scale: scale as u8 })
}

/// The precision and scale of an operand that is an integer and can stay one.
fn shape(operand: &Operand) -> Option<(u8, u8)> {
    match operand.ty {
        Type::Decimal { precision, scale } if scale <= LARGEST_SCALE => Some((precision, scale)),
        _ => None,
    }
}

/// How many decimals each row shows.
pub fn shown(operand: &Operand) -> Sql {
    let fixed = || sql::number(if let Type::Decimal { scale, .. } = operand.ty { scale } else { 0 });
    operand.shown_scale.clone().unwrap_or_else(fixed)
}

/// The type that holds every operand with `extra` more digits, if all are integers, and the operands in it.
fn aligned(operands: &[Operand], extra: u8) -> Option<(Type, Vec<Sql>)> {
    let shapes = operands.iter().map(shape).collect::<Option<Vec<_>>>()?;
    let scale = shapes.iter().map(|(_, scale)| *scale).max()?;
    let precision = shapes.iter().map(|(precision, own)| precision + (scale - own) + extra).max()?.min(WIDE);
    let ty = Type::Decimal { precision, scale };
    let width = physical(&ty).ok()?;
    let rescale = |(operand, (_, own)): (&Operand, (u8, u8))| match (operand.clone().into_physical(&width), scale - own)
    {
        (digits, 0) => digits,
        (digits, shift) => {
            sql::binary(digits, Operator::Multiply, sql::cast(sql::number(10i128.pow(shift.into())), &width))
        }
    };
    Some((ty, operands.iter().zip(shapes).map(rescale).collect()))
}

impl Translator<'_> {
    /// The operand, with a decimal turned into text.
    pub fn with_own_scale(&mut self, operand: Operand) -> Operand {
        let Type::Decimal { scale, .. } = operand.ty else { return operand };
        let shown = shown(&operand);
        let arguments = [operand.into_physical(&Physical::HugeInt), sql::number(scale), shown];
        Operand::new(self.invoke(kernel!(numeric::from_digits), arguments), Type::Numeric)
    }

    /// The operand in a form that one column can hold.
    pub fn single(&mut self, operand: Operand) -> Operand {
        if operand.shown_scale.is_some() { self.with_own_scale(operand) } else { operand }
    }

    /// The operands in one form, so that they can be compared or chosen between.
    pub fn unified(&mut self, operands: Vec<Operand>) -> Vec<Operand> {
        match aligned(&operands, 0) {
            Some((ty, values)) => values.into_iter().map(|sql| Operand::new(sql, ty.clone())).collect(),
            None => operands.into_iter().map(|operand| self.with_own_scale(operand)).collect(),
        }
    }

    /// One of several operands, as `pick` decides. It must pass over the same NULLs whatever it is given.
    pub fn choose(&mut self, operands: Vec<Operand>, pick: impl Fn(Vec<Sql>) -> Sql) -> Translated<Operand> {
        let unified = self.unified(operands.clone());
        let ty = unified.first().ok_or_else(|| Refusal::new("a choice between nothing"))?.ty.clone();
        unified.iter().try_for_each(|operand| physical(&operand.ty).map(drop))?;
        let differs = |operand: &Operand| operand.value != Some(Value::Null) && shown(operand) != shown(&unified[0]);
        let varies = matches!(ty, Type::Decimal { .. }) && operands.iter().any(differs);
        let scale_of = |operand: &Operand| sql::when(sql::not(sql::is_null(operand.sql.clone())), shown(operand));
        let shown_scale = varies.then(|| pick(operands.iter().map(scale_of).collect()));
        Ok(Operand { shown_scale, ..Operand::new(pick(unified.into_iter().map(|operand| operand.sql).collect()), ty) })
    }

    fn additive(&mut self, site: Site, operator: Operator, on_text: Kernel) -> Translated<Operand> {
        let Some((ty, values)) = aligned(&site.arguments, 1) else {
            return Ok(self.apply(on_text, site.arguments, &Type::Numeric));
        };
        let varies = site.arguments.iter().any(|operand| operand.shown_scale.is_some());
        let shown_scale = varies.then(|| sql::call("greatest", site.arguments.iter().map(shown)));
        let sum = values.into_iter().reduce(|left, right| sql::binary(left, operator.clone(), right));
        Ok(Operand { shown_scale, ..Operand::new(sum.unwrap_or_else(sql::null), ty) })
    }

    fn sign_change(&mut self, site: Site, on_digits: fn(Sql) -> Sql, on_text: Kernel) -> Translated<Operand> {
        let [value] = exactly(site.arguments)?;
        Ok(if value.ty == Type::Numeric { self.apply(on_text, [value], &Type::Numeric) } else { value.map(on_digits) })
    }

    /// Text whose scale is known to be `scale`, as an integer again, so that what follows is fast.
    fn known_scale(&mut self, text: Operand, scale: Option<i128>) -> Operand {
        let Some(scale) = scale.and_then(|scale| u8::try_from(scale).ok()).filter(|scale| *scale <= NARROW) else {
            return text;
        };
        Operand::new(self.invoke(kernel!(numeric::digits), [text.sql]), Type::Decimal { precision: WIDE, scale })
    }
}

pub fn add(translator: &mut Translator, site: Site) -> Translated<Operand> {
    translator.additive(site, Operator::Plus, kernel!(numeric::add))
}

pub fn subtract(translator: &mut Translator, site: Site) -> Translated<Operand> {
    translator.additive(site, Operator::Minus, kernel!(numeric::subtract))
}

pub fn multiply(translator: &mut Translator, site: Site) -> Translated<Operand> {
    let [left, right] = exactly(site.arguments)?;
    let shapes = shape(&left).zip(shape(&right)).filter(|((_, left), (_, right))| left + right <= LARGEST_SCALE);
    let Some(((left_digits, left_scale), (right_digits, right_scale))) = shapes else {
        return Ok(translator.apply(kernel!(numeric::multiply), [left, right], &Type::Numeric));
    };
    let ty = Type::Decimal { precision: (left_digits + right_digits).min(WIDE), scale: left_scale + right_scale };
    let varies = left.shown_scale.is_some() || right.shown_scale.is_some();
    let shown_scale = varies.then(|| sql::binary(shown(&left), Operator::Plus, shown(&right)));
    let width = physical(&ty)?;
    let product = if width == Physical::HugeInt && left_digits.max(right_digits) <= NARROW {
        translator.invoke(kernel!(numeric::multiply_digits), [left.sql, right.sql])
    } else {
        sql::binary(left.into_physical(&width), Operator::Multiply, right.into_physical(&width))
    };
    Ok(Operand { shown_scale, ..Operand::new(product, ty) })
}

pub fn negate(translator: &mut Translator, site: Site) -> Translated<Operand> {
    translator.sign_change(site, sql::negative, kernel!(numeric::negate))
}

pub fn abs(translator: &mut Translator, site: Site) -> Translated<Operand> {
    translator.sign_change(site, |digits| sql::call("abs", [digits]), kernel!(numeric::abs))
}

pub fn from_integer(_: &mut Translator, site: Site) -> Translated<Operand> {
    let [value] = exactly(site.arguments)?;
    let precision = if value.ty == Type::Int8 { NARROW } else { 10 };
    Ok(Operand::new(value.into_physical(&Physical::BigInt), Type::Decimal { precision, scale: 0 }))
}

pub fn to_float(translator: &mut Translator, site: Site) -> Translated<Operand> {
    let [value] = exactly(site.arguments)?;
    let Type::Decimal { scale, .. } = value.ty else {
        return Ok(translator.apply(kernel!(input::float::<f64>), [value], site.result));
    };
    let arguments = [value.into_physical(&Physical::HugeInt), sql::number(scale)];
    Ok(Operand::new(translator.invoke(kernel!(numeric::digits_to_float), arguments), Type::Float8))
}

/// The cast to `numeric(p,s)`.
pub fn fit(translator: &mut Translator, site: Site) -> Translated<Operand> {
    let scale = match site.arguments.last().and_then(|modifier| modifier.value.as_ref()) {
        Some(Value::Integer(modifier)) => Some((modifier - 4) & 0xffff),
        _ => None,
    };
    let text = translator.apply(kernel!(numeric::fit), site.arguments, &Type::Numeric);
    Ok(translator.known_scale(text, scale))
}
