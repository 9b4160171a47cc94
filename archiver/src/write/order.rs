//! Sorts batches that are in memory. Rows that are already in order are not copied.

use std::cmp::Ordering;
use std::ops::Range;

use arrow_array::{Array, ArrayRef};
use arrow_ord::ord::{DynComparator, make_comparator};
use arrow_schema::SortOptions;
use arrow_select::concat::concat;
use arrow_select::interleave::interleave;

use super::rows::{Rows, rows_within};
use crate::arrays::Values;
use crate::error::Result;
use crate::threads::check_interrupt;

const BATCH_ROWS: usize = 8192;

/// Fewer rows in order than this are copied, since each batch has its own cost.
const SHORTEST_RUN: usize = 512;

/// The positions of the columns to sort by; not empty.
#[derive(Clone)]
pub(super) struct SortKey(pub Vec<usize>);

/// The key columns of some rows.
#[derive(Clone)]
pub(super) struct Keys(Vec<ArrayRef>);

impl SortKey {
    pub fn of(&self, rows: &Rows) -> Keys {
        Keys(self.0.iter().map(|&column| rows.arrays[column].clone()).collect())
    }

    pub fn of_last(&self, rows: &Rows) -> Keys {
        Keys(self.0.iter().map(|&column| rows.arrays[column].slice(rows.len() - 1, 1)).collect())
    }
}

impl Keys {
    /// The rows' positions in sorted order. Equal keys keep theirs.
    fn order(&self) -> Result<Vec<u32>> {
        // The usual key is one time or number, which needs no call for each comparison.
        let is_simple = self.0.len() == 1 && self.0[0].null_count() == 0;
        Ok(match Values::of(&self.0[0]) {
            Values::I32(values) if is_simple => order_of_integers(&values),
            Values::I64(values) if is_simple => order_of_integers(&values),
            _ => {
                let (mut order, compare) = (Vec::from_iter(0..self.0[0].len() as u32), self.comparator(self)?);
                order.sort_by(|&left, &right| compare(left as usize, right as usize));
                order
            }
        })
    }

    /// Compares a row of these keys with a row of the others.
    pub fn comparator(&self, other: &Keys) -> Result<impl Fn(usize, usize) -> Ordering + use<>> {
        let options = SortOptions { descending: false, nulls_first: false };
        let columns = self.0.iter().zip(&other.0).map(|(left, right)| Ok(make_comparator(left, right, options)?));
        let columns: Vec<DynComparator> = columns.collect::<Result<_>>()?;
        Ok(move |left, right| {
            columns.iter().map(|compare| compare(left, right)).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
        })
    }
}

fn order_of_integers<T: Copy + Ord>(keys: &[T]) -> Vec<u32> {
    let mut order = Vec::from_iter(0..keys.len() as u32);
    if keys.array_windows().filter(|[left, right]| left > right).count() <= keys.len() / 16 {
        order.sort_by_key(|&row| keys[row as usize]);
        return order;
    }
    // Far from their order, keys would be fetched from all over memory, so they move with their positions.
    let mut pairs: Vec<_> = keys.iter().copied().zip(order).collect();
    pairs.sort_by_key(|&(key, _)| key);
    pairs.into_iter().map(|(_, row)| row).collect()
}

/// Batches and the order of their rows. A row's arrival is its index over all the batches, its rank its sorted one.
pub(super) struct Sorted {
    batches: Vec<Rows>,
    /// The arrival of each batch's first row.
    starts: Vec<usize>,
    keys: Keys,
    arrivals_by_rank: Vec<u32>,
}

impl Sorted {
    /// There must be at least one batch, and no empty one.
    pub fn new(batches: Vec<Rows>, key: &SortKey) -> Result<Self> {
        let keys = key.0.iter().map(|&column| Ok(concat(&column_of(&batches, column))?));
        let keys = Keys(keys.collect::<Result<_>>()?);
        let starts = batches.iter().scan(0, |next, batch| Some(std::mem::replace(next, *next + batch.len()))).collect();
        Ok(Self { batches, starts, arrivals_by_rank: keys.order()?, keys })
    }

    pub fn len(&self) -> usize {
        self.arrivals_by_rank.len()
    }

    /// How many rows sort before the single row of `bound`.
    pub fn count_below(&self, bound: &Keys) -> Result<usize> {
        let compare = self.keys.comparator(bound)?;
        Ok(self.arrivals_by_rank.partition_point(|&arrival| compare(arrival as usize, 0).is_lt()))
    }

    /// The ranks, ascending, of the `count` rows that arrived last.
    pub fn ranks_of_newest(&self, count: usize) -> impl Iterator<Item = usize> {
        (0..self.len()).filter(move |&rank| self.arrivals_by_rank[rank] as usize + count >= self.len())
    }

    /// Passes on the rows of these ranks, in order, in batches of at most `max_bytes` or of one row.
    pub fn emit(&self, ranks: Range<usize>, max_bytes: u64, mut sink: impl FnMut(Rows) -> Result<()>) -> Result<()> {
        let sizes: Vec<&[u64]> = self.batches.iter().map(Rows::sizes).collect();
        let mut rest = &self.arrivals_by_rank[ranks];
        while !rest.is_empty() {
            check_interrupt()?;
            let (batch, first) = self.locate(rest[0]);
            let next = &rest[..BATCH_ROWS.min(rest.len())];
            let runs = || next.chunk_by(|left, right| left + 1 == *right).map(<[u32]>::len);
            let rows = if let Some(run) = runs().next().filter(|&run| run >= SHORTEST_RUN.min(next.len())) {
                let within_batch = run.min(self.batches[batch].len() - first);
                let count = rows_within(sizes[batch][first..first + within_batch].iter().copied(), max_bytes);
                self.batches[batch].slice(first..first + count)
            } else {
                let scattered = runs().take_while(|&run| run < SHORTEST_RUN).sum();
                let mut places: Vec<_> = next[..scattered].iter().map(|&arrival| self.locate(arrival)).collect();
                places.truncate(rows_within(places.iter().map(|&(batch, row)| sizes[batch][row]), max_bytes));
                self.gather(&places)?
            };
            rest = &rest[rows.len()..];
            sink(rows)?;
        }
        Ok(())
    }

    fn locate(&self, arrival: u32) -> (usize, usize) {
        let batch = self.starts.partition_point(|&start| start <= arrival as usize) - 1;
        (batch, arrival as usize - self.starts[batch])
    }

    fn gather(&self, places: &[(usize, usize)]) -> Result<Rows> {
        let columns = 0..self.batches[0].arrays.len();
        let arrays = columns.map(|column| Ok(interleave(&column_of(&self.batches, column), places)?));
        Ok(Rows { arrays: arrays.collect::<Result<_>>()? })
    }
}

fn column_of(batches: &[Rows], column: usize) -> Vec<&dyn Array> {
    batches.iter().map(|batch| batch.arrays[column].as_ref()).collect()
}
