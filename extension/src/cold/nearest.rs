//! Reads only those file rows that may be among the nearest to a vector.
//!
//! A row group's sketches give each row a least possible distance. Rows are read in rounds, the most promising first,
//! and the scan reports the true distance of each one that passes its quals. A row is skipped only once enough rows
//! are known to be strictly nearer, so the sort above the scan returns what it would without this, ties included.

use std::cell::RefCell;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use coldfront_archiver::{Batch, Batches, FieldId, Filter, ReadCounters};

use super::files::ColdFile;
use crate::pg::error::Result;
use crate::types::Probe;

/// If the rows of one round do not settle the search, the next reads this many times more.
const ROUND_GROWTH: usize = 4;

/// One search of one leaf.
pub struct Nearest {
    column: i16,
    probe: Probe,
    wanted: usize,
    /// The least distances reported so far, as [`ordered`] gives them.
    best: RefCell<BinaryHeap<i64>>,
}

impl Nearest {
    pub fn new(column: i16, probe: Probe, wanted: usize) -> Self {
        Self { column, probe, wanted, best: RefCell::default() }
    }

    /// Takes note of a row that the query will sort. NaN sorts after every number, and so proves nothing.
    pub fn report(&self, distance: f64) {
        let mut best = self.best.borrow_mut();
        best.extend((!distance.is_nan()).then(|| ordered(distance)));
        if best.len() > self.wanted {
            best.pop();
        }
    }

    /// No row that is farther than this is needed.
    fn limit(&self) -> i64 {
        let best = self.best.borrow();
        best.peek().copied().filter(|_| best.len() == self.wanted).unwrap_or(i64::MAX)
    }

    /// `None` for a file that is older than the column.
    pub(super) fn sketch_field(&self, file: &ColdFile) -> Option<FieldId> {
        file.column(self.column).and_then(|held| held.stored.sketch_field(&held.field)).map(|field| field.id)
    }
}

/// An integer that sorts as the number does, the two zeros alike.
fn ordered(number: f64) -> i64 {
    let magnitude = number.abs().to_bits() as i64;
    if number < 0.0 { -magnitude } else { magnitude }
}

/// The search within one row group.
pub(super) struct Rounds {
    search: Rc<Nearest>,
    /// The least distance and the position of each row not yet read, the most promising last.
    candidates: Vec<(i64, u64)>,
    size: usize,
    round: Option<Batches>,
}

impl Rounds {
    pub fn start(
        search: &Rc<Nearest>,
        file: &ColdFile,
        ranges: &[Range<u64>],
        counters: &Arc<ReadCounters>,
    ) -> Result<Self> {
        let field = search.sketch_field(file).expect("only files with sketches are searched");
        let (mut positions, mut candidates, limit) = (ranges.iter().cloned().flatten(), Vec::new(), search.limit());
        for batch in file.reader()?.read(&[field], ranges, None, counters)? {
            let batch = batch?;
            // A NULL sorts after every distance.
            let least = batch.columns[0].as_binary_view().iter();
            let least =
                least.map(|sketch| sketch.map_or(i64::MAX, |sketch| ordered(search.probe.least_distance(sketch))));
            candidates.extend(least.zip(&mut positions).filter(|&(least, _)| least <= limit));
        }
        candidates.sort_unstable_by(|left, right| right.cmp(left));
        Ok(Self { search: Rc::clone(search), candidates, size: search.wanted, round: None })
    }

    /// The rows of the batch before must have been reported.
    pub fn next_batch(
        &mut self,
        file: &ColdFile,
        fields: &[FieldId],
        filter: &Filter,
        counters: &Arc<ReadCounters>,
    ) -> Result<Option<Batch>> {
        loop {
            if let Some(batch) = self.round.as_mut().and_then(Iterator::next) {
                return Ok(Some(batch?));
            }
            let limit = self.search.limit();
            let too_far = self.candidates.partition_point(|&(least, _)| least > limit);
            let first = too_far.max(self.candidates.len().saturating_sub(self.size));
            let mut positions: Vec<u64> = self.candidates.drain(first..).map(|(_, position)| position).collect();
            if positions.is_empty() {
                return Ok(None);
            }
            positions.sort_unstable();
            let runs = positions.chunk_by(|left, right| left + 1 == *right);
            let ranges: Vec<_> = runs.map(|run| run[0]..run[0] + run.len() as u64).collect();
            self.round = Some(file.reader()?.read(fields, &ranges, Some(filter), counters)?);
            self.size *= ROUND_GROWTH;
        }
    }
}
