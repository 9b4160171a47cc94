//! `numeric` arithmetic with PostgreSQL's result scales, for finite values of up to 38 digits.

use std::fmt;

use arrow_buffer::i256;

use super::{Declined, Exact, require};

/// `digits` in units of `10^-scale`. The scale is also how many decimals PostgreSQL shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Number {
    pub digits: i128,
    pub scale: u32,
}

/// Decimals that a sum keeps. This leaves ten digits of a 128-bit total for the number of rows.
const SUM_SCALE: u32 = 28;

fn power_of_ten(exponent: u32) -> Exact<i128> {
    10i128.checked_pow(exponent).ok_or(Declined)
}

impl Number {
    /// Reads plain and scientific notation.
    pub fn parse(text: &str) -> Exact<Self> {
        let (mantissa, exponent) = match text.bytes().position(|byte| byte | 0x20 == b'e') {
            Some(at) => (&text[..at], text[at + 1..].parse::<i8>().map_err(|_| Declined)?),
            None => (text, 0),
        };
        let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        require(whole.len() + fraction.len() > 0 && fraction.len() < 100)?;
        let mut digits = 0i128;
        for byte in whole.bytes().chain(fraction.bytes()) {
            require(byte.is_ascii_digit() && digits < i128::MAX / 10)?;
            digits = digits * 10 + i128::from(byte - b'0');
        }
        let digits = if mantissa.starts_with('-') { -digits } else { digits };
        Self::with_signed_scale(digits, fraction.len() as i32 - i32::from(exponent))
    }

    fn with_signed_scale(digits: i128, scale: i32) -> Exact<Self> {
        let digits = digits.checked_mul(power_of_ten(scale.min(0).unsigned_abs())?).ok_or(Declined)?;
        Ok(Self { digits, scale: scale.max(0) as u32 })
    }

    /// The digits at another scale. Where some are cut off, `carries` gets them and their unit, and says whether to
    /// move away from zero.
    fn rescale(self, scale: i32, carries: impl Fn(i128, i128) -> bool) -> Exact<Self> {
        let shift = scale.checked_sub(self.scale as i32).ok_or(Declined)?;
        let unit = power_of_ten(shift.unsigned_abs())?;
        let digits = if shift >= 0 {
            self.digits.checked_mul(unit).ok_or(Declined)?
        } else {
            self.digits / unit + self.digits.signum() * i128::from(carries(self.digits % unit, unit))
        };
        Self::with_signed_scale(digits, scale)
    }

    /// Both numbers' digits at the larger of their scales.
    fn aligned(self, other: Self) -> Exact<(i128, i128, u32)> {
        let scale = self.scale.max(other.scale);
        Ok((truncate(self, scale as i32)?.digits, truncate(other, scale as i32)?.digits, scale))
    }

    /// The position and the value of the leading digit in base 10,000, from which a quotient's scale follows.
    fn leading_group(self) -> Exact<(i32, i128)> {
        let Some(magnitude) = self.digits.unsigned_abs().checked_ilog10() else { return Ok((0, 0)) };
        let weight = (magnitude as i32 - self.scale as i32).div_euclid(4);
        let shift = self.scale as i32 + 4 * weight;
        let (digits, unit) = (self.digits.checked_abs().ok_or(Declined)?, power_of_ten(shift.unsigned_abs())?);
        Ok((weight, if shift >= 0 { digits / unit } else { digits * unit }))
    }
}

impl fmt::Display for Number {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(self.digits.unsigned_abs());
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(self.scale as usize));
        out.write_str(if self.digits < 0 { "-" } else { "" })?;
        out.write_str(if whole.is_empty() { "0" } else { whole })?;
        if self.scale > 0 {
            write!(out, ".{fraction:0>width$}", width = self.scale as usize)?;
        }
        Ok(())
    }
}

/// The number with these digits at `scale`, showing `shown` decimals.
pub fn from_digits(digits: i128, scale: i32, shown: i32) -> Exact<Number> {
    let number = Number { digits, scale: scale as u32 };
    if scale == shown { Ok(number) } else { truncate(number, shown) }
}

pub fn digits(value: Number) -> Exact<i128> {
    Ok(value.digits)
}

pub fn multiply_digits(left: i64, right: i64) -> Exact<i128> {
    Ok(i128::from(left) * i128::from(right))
}

pub fn add(left: Number, right: Number) -> Exact<Number> {
    let (left, right, scale) = left.aligned(right)?;
    Ok(Number { digits: left.checked_add(right).ok_or(Declined)?, scale })
}

pub fn subtract(left: Number, right: Number) -> Exact<Number> {
    add(left, negate(right)?)
}

pub fn multiply(left: Number, right: Number) -> Exact<Number> {
    Ok(Number { digits: left.digits.checked_mul(right.digits).ok_or(Declined)?, scale: left.scale + right.scale })
}

/// The quotient has at least sixteen significant digits, and no fewer decimals than either operand.
pub fn divide(left: Number, right: Number) -> Exact<Number> {
    require(right.digits != 0)?;
    let ((left_weight, left_group), (right_weight, right_group)) = (left.leading_group()?, right.leading_group()?);
    let weight = left_weight - right_weight - i32::from(left_group <= right_group);
    let scale = ((16 - 4 * weight).max(0) as u32).max(left.scale).max(right.scale);
    // One digit more than is kept decides the rounding.
    let shift = i256::from_i128(10).checked_pow(scale + 1 + right.scale - left.scale);
    let dividend = shift.and_then(|shift| shift.checked_mul(i256::from_i128(left.digits))).ok_or(Declined)?;
    let digits = (dividend / i256::from_i128(right.digits)).to_i128().ok_or(Declined)?;
    round(Number { digits, scale: scale + 1 }, scale as i32)
}

pub fn remainder(left: Number, right: Number) -> Exact<Number> {
    let (left, right, scale) = left.aligned(right)?;
    Ok(Number { digits: left.checked_rem(right).ok_or(Declined)?, scale })
}

pub fn negate(value: Number) -> Exact<Number> {
    Ok(Number { digits: value.digits.checked_neg().ok_or(Declined)?, ..value })
}

pub fn abs(value: Number) -> Exact<Number> {
    if value.digits < 0 { negate(value) } else { Ok(value) }
}

pub fn sign(value: Number) -> Exact<Number> {
    Ok(Number { digits: value.digits.signum(), scale: 0 })
}

pub fn round(value: Number, scale: i32) -> Exact<Number> {
    value.rescale(scale, |rest, unit| rest.abs() >= unit / 2)
}

pub fn truncate(value: Number, scale: i32) -> Exact<Number> {
    value.rescale(scale, |_, _| false)
}

pub fn ceil(value: Number) -> Exact<Number> {
    value.rescale(0, |rest, _| rest > 0)
}

pub fn floor(value: Number) -> Exact<Number> {
    value.rescale(0, |rest, _| rest < 0)
}

/// The cast to `numeric(p,s)`, which PostgreSQL packs into one type modifier.
pub fn fit(value: Number, modifier: i32) -> Exact<Number> {
    require(modifier >= 4)?;
    let (precision, scale) = ((modifier - 4) >> 16, (modifier - 4) & 0xffff);
    require(scale <= precision)?;
    let rounded = round(value, scale)?;
    require(rounded.digits.unsigned_abs().checked_ilog10().is_none_or(|magnitude| (magnitude as i32) < precision))?;
    Ok(rounded)
}

pub fn to_integer(value: Number) -> Exact<i64> {
    round(value, 0)?.digits.try_into().map_err(|_| Declined)
}

pub fn digits_to_float(digits: i128, scale: i32) -> Exact<f64> {
    if digits.unsigned_abs() < 1 << f64::MANTISSA_DIGITS && scale <= 18 {
        // Both operands are exact, so the division rounds once, as reading the text would.
        return Ok(digits as i64 as f64 / 10i64.pow(scale as u32) as f64);
    }
    super::input::float(&Number { digits, scale: scale as u32 }.to_string())
}

/// PostgreSQL keeps the fifteen significant digits that every `double precision` has.
pub fn from_float(value: f64) -> Exact<Number> {
    let printed = format!("{value:.14e}");
    let (mantissa, exponent) = printed.split_once('e').ok_or(Declined)?;
    Number::parse(&format!("{}e{exponent}", mantissa.trim_end_matches('0')))
}

/// A sum of numbers of any scale is kept as three aggregates: of these, of [`fraction_part`] and of [`scale`].
pub fn whole_part(value: Number) -> Exact<i128> {
    Ok(truncate(value, 0)?.digits)
}

pub fn fraction_part(value: Number) -> Exact<i128> {
    require(value.scale <= SUM_SCALE)?;
    Ok(value.digits % power_of_ten(value.scale)? * power_of_ten(SUM_SCALE - value.scale)?)
}

pub fn scale(value: Number) -> Exact<i32> {
    Ok(value.scale as i32)
}

pub fn total(whole: i128, fraction: i128, scale: i32) -> Exact<Number> {
    add(Number { digits: whole, scale: 0 }, from_digits(fraction, SUM_SCALE as i32, scale)?)
}

/// Bytes that compare as the printed numbers do, whatever their size or scale.
pub fn sort_key(text: &str) -> Exact<Vec<u8>> {
    let (negative, unsigned) = text.strip_prefix('-').map_or((false, text), |rest| (true, rest));
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    let whole_length = match unsigned {
        "NaN" => u32::MAX,
        "Infinity" => u32::MAX - 1,
        _ => whole.len() as u32,
    };
    let mut key = Vec::with_capacity(text.len() + 6);
    key.push(0xff);
    key.extend(whole_length.to_be_bytes());
    key.extend(whole.bytes().chain(fraction.bytes()));
    key.push(0);
    if negative {
        key.iter_mut().for_each(|byte| *byte = !*byte);
    }
    Ok(key)
}
