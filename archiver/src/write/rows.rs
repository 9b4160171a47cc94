//! A batch on its way to a file.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array};
use arrow_buffer::ScalarBuffer;
use arrow_schema::DataType;

use crate::arrays::{add_row_bytes, detach};
use crate::error::{Error, Result};

/// The table's columns and two more, which travel with them through sorting and spilling: each row's number (its
/// ordinal as pushed, and once sorted its row id) and its size in memory.
#[derive(Clone)]
pub(super) struct Rows {
    pub arrays: Vec<ArrayRef>,
}

impl Rows {
    pub fn check(columns: &[ArrayRef], types: &[DataType], rows: usize) -> Result<()> {
        if columns.len() != types.len() {
            return Err(Error::Internal(format!("got {} columns for {} fields", columns.len(), types.len())));
        }
        match columns.iter().zip(types).find(|(column, wanted)| column.data_type() != *wanted || column.len() != rows) {
            Some((column, wanted)) => Err(Error::Internal(format!(
                "got {} values of type {} for {rows} rows of type {wanted}",
                column.len(),
                column.data_type()
            ))),
            None => Ok(()),
        }
    }

    pub fn new(mut columns: Vec<ArrayRef>, numbers: ScalarBuffer<u64>) -> Self {
        let mut sizes = vec![16; numbers.len()];
        columns.iter().for_each(|column| add_row_bytes(column, &mut sizes));
        columns.extend([to_array(numbers), to_array(sizes.into())]);
        Self { arrays: columns }
    }

    pub fn len(&self) -> usize {
        self.arrays[0].len()
    }

    /// The columns that a file stores: the table's, and the numbers.
    pub fn stored(&self) -> &[ArrayRef] {
        &self.arrays[..self.arrays.len() - 1]
    }

    pub fn numbers(&self) -> &[u64] {
        self.unsigned(self.arrays.len() - 2)
    }

    pub fn renumber(&mut self, numbers: Range<u64>) {
        let index = self.arrays.len() - 2;
        self.arrays[index] = to_array(numbers.collect());
    }

    pub fn sizes(&self) -> &[u64] {
        self.unsigned(self.arrays.len() - 1)
    }

    pub fn bytes(&self) -> u64 {
        self.sizes().iter().sum()
    }

    pub fn slice(&self, rows: Range<usize>) -> Self {
        Self { arrays: self.arrays.iter().map(|array| array.slice(rows.start, rows.len())).collect() }
    }

    /// A copy that does not keep the strings of other rows in memory.
    pub fn detach(&self) -> Self {
        Self { arrays: self.arrays.iter().map(detach).collect() }
    }

    fn unsigned(&self, index: usize) -> &[u64] {
        self.arrays[index].as_primitive::<Int64Type>().values().inner().typed_data()
    }
}

fn to_array(values: ScalarBuffer<u64>) -> ArrayRef {
    Arc::new(Int64Array::new(values.into_inner().into(), None))
}

/// Batches held in memory, with their totals.
#[derive(Default)]
pub(super) struct Held {
    pub batches: Vec<Rows>,
    pub rows: usize,
    pub bytes: u64,
}

impl Held {
    pub fn push(&mut self, rows: Rows) {
        if rows.len() > 0 {
            self.rows += rows.len();
            self.bytes += rows.bytes();
            self.batches.push(rows);
        }
    }

    /// Removes and returns the first `count` rows.
    pub fn take_first(&mut self, count: usize) -> Held {
        let mut first = Held::default();
        for batch in std::mem::take(self).batches {
            let split = batch.len().min(count - first.rows);
            first.push(batch.slice(0..split));
            self.push(batch.slice(split..batch.len()));
        }
        first
    }
}

/// How many rows of these sizes fit in `max_bytes`; at least one, however large.
pub(super) fn rows_within(sizes: impl Iterator<Item = u64>, max_bytes: u64) -> usize {
    let mut total = 0;
    let fitting = sizes.take_while(|size| {
        total += size;
        total <= max_bytes
    });
    fitting.count().max(1)
}
