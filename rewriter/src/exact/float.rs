//! Floating-point arithmetic, which in PostgreSQL reports overflow, underflow and division by zero.

use std::ops::{Add, Div, Mul, Sub};

use super::{Exact, require};

pub trait Float:
    Copy + Into<f64> + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
}
impl Float for f32 {}
impl Float for f64 {}

fn without_overflow<F: Float>(result: F, left: F, right: F) -> Exact<F> {
    require(!result.into().is_infinite() || left.into().is_infinite() || right.into().is_infinite()).map(|()| result)
}

pub fn add<F: Float>(left: F, right: F) -> Exact<F> {
    without_overflow(left + right, left, right)
}

pub fn subtract<F: Float>(left: F, right: F) -> Exact<F> {
    without_overflow(left - right, left, right)
}

pub fn multiply<F: Float>(left: F, right: F) -> Exact<F> {
    let product = left * right;
    require(product.into() != 0.0 || left.into() == 0.0 || right.into() == 0.0)?;
    without_overflow(product, left, right)
}

pub fn divide<F: Float>(left: F, right: F) -> Exact<F> {
    let quotient = left / right;
    require(right.into() != 0.0 && (quotient.into() != 0.0 || left.into() == 0.0))?;
    without_overflow(quotient, left, right)
}

pub fn round(value: f64) -> Exact<f64> {
    Ok(value.round_ties_even())
}

pub fn sign(value: f64) -> Exact<f64> {
    Ok(f64::from(i8::from(value > 0.0) - i8::from(value < 0.0)))
}

pub fn sqrt(value: f64) -> Exact<f64> {
    require(value >= 0.0).map(|()| value.sqrt())
}

pub fn ln(value: f64) -> Exact<f64> {
    require(value > 0.0).map(|()| value.ln())
}

pub fn exp(value: f64) -> Exact<f64> {
    let result = value.exp();
    require(result.is_normal()).map(|()| result)
}

pub fn power(base: f64, exponent: f64) -> Exact<f64> {
    let result = base.powf(exponent);
    let ordinary = result.is_normal() || (base == 0.0 && exponent > 0.0);
    require(base.is_finite() && exponent.is_finite() && ordinary).map(|()| result)
}

pub fn to_integer(value: f64) -> Exact<i64> {
    let rounded = value.round_ties_even();
    require((i64::MIN as f64..-(i64::MIN as f64)).contains(&rounded)).map(|()| rounded as i64)
}

pub fn to_real(value: f64) -> Exact<f32> {
    let narrow = value as f32;
    require(narrow.is_infinite() == value.is_infinite() && (narrow == 0.0) == (value == 0.0)).map(|()| narrow)
}

/// Lets through every value but minus zero. The engine takes that for zero, and PostgreSQL shows whichever came first.
pub fn unambiguous<F: Float>(value: F) -> Exact<F> {
    require(value.into().to_bits() != (-0.0f64).to_bits()).map(|()| value)
}

/// Lets through what PostgreSQL can add up, along with the squares that `avg` keeps, in any order without overflow.
pub fn summand(value: f64) -> Exact<f64> {
    require(value.abs() < 1e130 || !value.is_finite())?;
    unambiguous(value)
}

/// An integer that sorts as PostgreSQL sorts the value: the zeros together, and NaN above infinity.
pub fn sort_key(value: f64) -> Exact<i64> {
    let magnitude = if value.is_nan() { i64::MAX } else { value.abs().to_bits() as i64 };
    Ok(if value < 0.0 { -magnitude } else { magnitude })
}

pub fn of_sort_key(key: i64) -> f64 {
    f64::from_bits(key.unsigned_abs()).copysign(key as f64)
}
