//! Percentiles of a group's values, which are reordered in place.

use std::cmp::Ordering;

use super::{Exact, require};
use crate::engine::{Argument, List};

/// The first value with at least `fraction` of the group at or before it.
fn first_reaching<T: Copy>(values: &mut [T], fraction: f64, order: impl Fn(&T, &T) -> Ordering) -> Exact<Option<T>> {
    require((0.0..=1.0).contains(&fraction))?;
    let index = ((fraction * values.len() as f64).ceil() as usize).saturating_sub(1);
    Ok((!values.is_empty()).then(|| *values.select_nth_unstable_by(index, order).1))
}

pub fn discrete<'a, T: Argument<'a> + Ord + Copy>(fraction: f64, group: Option<List<'a, T>>) -> Exact<Option<T>> {
    let mut values = group.into_iter().flatten().filter_map(Result::transpose).collect::<Exact<Vec<_>>>()?;
    first_reaching(&mut values, fraction, T::cmp)
}

/// Makes the total order of floats PostgreSQL's, or declines if equal values could be spelled differently.
fn normalize(values: &mut [f64]) -> Exact<()> {
    let mut has_minus_zero = false;
    for value in values {
        has_minus_zero |= value.to_bits() == (-0.0f64).to_bits();
        *value = if value.is_nan() { f64::NAN.abs() } else { *value };
    }
    require(!has_minus_zero)
}

pub fn discrete_of_floats(values: &mut [f64], fraction: f64) -> Exact<Option<f64>> {
    normalize(values)?;
    first_reaching(values, fraction, f64::total_cmp)
}

pub fn continuous(values: &mut [f64], fraction: f64) -> Exact<Option<f64>> {
    require((0.0..=1.0).contains(&fraction))?;
    normalize(values)?;
    let Some(last) = values.len().checked_sub(1) else { return Ok(None) };
    let position = fraction * last as f64;
    let (_, &mut below, higher) = values.select_nth_unstable_by(position as usize, f64::total_cmp);
    let above = (position.fract() > 0.0).then(|| higher.iter().copied().min_by(f64::total_cmp)).flatten();
    Ok(Some(above.map_or(below, |above| below + position.fract() * (above - below))))
}
