//! Functions on arrays.

use super::{Exact, float};
use crate::engine::{Argument, List};

/// A bit for each outcome of a comparison.
pub const LESS: i32 = 1;
pub const EQUAL: i32 = 2;
pub const GREATER: i32 = 4;

/// `value op ANY (array)`, where the operator holds for the outcomes in `accepted`.
#[inline]
pub fn any<'a, T: Argument<'a> + Ord>(value: Option<T>, array: List<'a, T>, accepted: i32) -> Exact<Option<bool>> {
    let mut answer = Some(false);
    for element in array {
        let (Some(value), Some(element)) = (&value, &element?) else {
            answer = None;
            continue;
        };
        let holds =
            if accepted == EQUAL { value == element } else { accepted >> (value.cmp(element) as i32 + 1) & 1 == 1 };
        if holds {
            return Ok(Some(true));
        }
    }
    Ok(answer)
}

/// A NULL equals nothing here, so it is never found.
fn has<'a, T: Argument<'a> + Ord>(array: &List<'a, T>, wanted: Option<T>) -> Exact<bool> {
    Ok(any(wanted, array.clone(), EQUAL)? == Some(true))
}

pub fn contains<'a, T: Argument<'a> + Ord>(array: List<'a, T>, mut wanted: List<'a, T>) -> Exact<bool> {
    wanted.try_fold(true, |so_far, element| Ok(so_far && has(&array, element?)?))
}

pub fn overlaps<'a, T: Argument<'a> + Ord>(array: List<'a, T>, mut other: List<'a, T>) -> Exact<bool> {
    other.try_fold(false, |so_far, element| Ok(so_far || has(&array, element?)?))
}

pub fn equal<'a, T: Argument<'a> + Ord>(left: List<'a, T>, right: List<'a, T>) -> Exact<bool> {
    let same_length = left.len() == right.len();
    left.zip(right).try_fold(same_length, |so_far, (left, right)| Ok(so_far && left? == right?))
}

/// `array_length` and `array_upper`, given the number of elements. An empty array has no dimension.
pub fn length(elements: i64, dimension: i32) -> Exact<Option<i32>> {
    Ok((elements > 0 && dimension == 1).then_some(elements as i32))
}

/// The engine counts negative subscripts from the end, and finds nothing at 0.
pub fn subscript(index: Option<i32>) -> Exact<i64> {
    Ok(index.map_or(0, |index| index.max(0).into()))
}

pub fn slice_bound(bound: i32, lowest: i32) -> Exact<i64> {
    Ok(bound.max(lowest).into())
}

/// PostgreSQL adds up `real` in single precision, which DuckDB's `sum` does not.
pub fn sum_of_reals(group: List<'_, f32>) -> Exact<Option<f32>> {
    let mut values = group.filter_map(Result::transpose);
    values.next().map(|first| values.try_fold(first?, |sum, value| float::add(sum, value?))).transpose()
}
