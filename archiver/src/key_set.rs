//! The integers on one side of a join, for ruling out rows of the other.

use std::sync::Arc;

use arrow_array::ArrayRef;

use crate::arrays::Values;
use crate::filter::{Filter, Scalar};
use crate::schema::FieldId;

/// So few are worth looking for in Bloom filters.
const FEW: usize = 16;
/// The bitmap should stay in a core's own cache.
const MOST_BITS: u64 = 1 << 23;

#[derive(Debug, PartialEq)]
pub struct KeySet {
    sorted: Vec<i64>,
    /// A bit for each remainder of a value by the number of bits, which is a power of two.
    bitmap: Vec<u64>,
}

impl KeySet {
    /// The values of arrays of integers, dates or timestamps, without their nulls.
    pub fn of<'a>(arrays: impl IntoIterator<Item = &'a ArrayRef>) -> Arc<Self> {
        let mut sorted = Vec::new();
        for array in arrays {
            let rows = (0..array.len()).filter(|&row| array.is_valid(row));
            match Values::of(array) {
                Values::I32(values) => sorted.extend(rows.map(|row| i64::from(values[row]))),
                Values::I64(values) => sorted.extend(rows.map(|row| values[row])),
                _ => unreachable!("keys are integers"),
            }
        }
        sorted.sort_unstable();
        sorted.dedup();
        let span = sorted.first().zip(sorted.last()).map_or(0, |(first, last)| last.abs_diff(*first));
        let mut bitmap = vec![0; (span.min(MOST_BITS - 1) / 64 + 1).next_power_of_two() as usize];
        for &value in &sorted {
            let (word, bit) = place(value, bitmap.len());
            bitmap[word] |= bit;
        }
        Arc::new(Self { sorted, bitmap })
    }

    /// The condition that a field is one of these.
    pub fn filter(self: &Arc<Self>, field: FieldId) -> Filter {
        match self.sorted.len() {
            ..=FEW => Filter::In(field, self.sorted.iter().map(|&value| Scalar::Int(value.into())).collect()),
            _ => Filter::Among(field, Arc::clone(self)),
        }
    }

    /// Quick, and true for all members and a few other values.
    pub(crate) fn tester(&self) -> impl Fn(i64) -> bool {
        let (least, greatest) = (self.sorted[0], self.sorted[self.sorted.len() - 1]);
        move |value| {
            let (word, bit) = place(value, self.bitmap.len());
            (self.bitmap[word] & bit != 0) & (least <= value) & (value <= greatest)
        }
    }

    pub(crate) fn has_any_within(&self, lower: i128, upper: i128) -> bool {
        let first = self.sorted.partition_point(|&value| i128::from(value) < lower);
        self.sorted.get(first).is_some_and(|&value| i128::from(value) <= upper)
    }
}

#[inline]
fn place(value: i64, words: usize) -> (usize, u64) {
    ((value >> 6) as usize & (words - 1), 1 << (value & 63))
}
