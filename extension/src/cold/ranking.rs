//! Reads only those file rows that may be among the first few in some order.
//!
//! One column gives each row the least rank that it can have: a vector's sketch, or the very value that is sorted by.
//! Rows are read in rounds, the most promising first, and the scan reports the true rank of each one that passes its
//! quals. A row is skipped only once enough rows are known to come strictly before it, so the sort above the scan
//! returns what it would without this, ties included.

use std::cell::RefCell;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_schema::DataType;
use coldfront_archiver::{Batch, Batches, FieldId, Filter, ParquetFile, ReadCounters, Scalar};
use pgrx::pg_sys::Datum;

use super::files::ColdFile;
use super::pages::pages_of;
use crate::pg::error::Result;
use crate::types::{Probe, StoredType};

/// If the rows of one round do not settle the search, the next reads this many times more.
const ROUND_GROWTH: usize = 4;
/// In a clustered column, these usually hold all that is wanted.
const PAGES_SEARCHED_SINGLY: usize = 2;
const LAST: i64 = i64::MAX;

/// What rows are ranked by.
pub enum Measure {
    /// From a vector.
    Distance(Probe),
    /// Of a type that is stored as an integer in the same order.
    Value { stored: StoredType, descending: bool, nulls_first: bool },
}

/// One search of one leaf.
pub struct Search {
    column: i16,
    measure: Measure,
    wanted: usize,
    /// The least ranks reported so far.
    best: RefCell<BinaryHeap<i64>>,
}

impl Search {
    pub fn new(column: i16, measure: Measure, wanted: usize) -> Self {
        Self { column, measure, wanted, best: RefCell::default() }
    }

    /// Takes note of a row that the query will sort, by what it is sorted by. NaN and infinite times prove nothing.
    pub fn report(&self, sorted_by: Option<Datum>) {
        let rank = match (&self.measure, sorted_by) {
            (_, None) => Some(self.rank_of_value(None)),
            (Measure::Distance(_), Some(distance)) => {
                Some(f64::from_bits(distance.value() as u64)).filter(|it| !it.is_nan()).map(rank_of_distance)
            }
            (Measure::Value { stored, .. }, Some(value)) => {
                stored.integer(value).map(|value| self.rank_of_value(Some(value)))
            }
        };
        let mut best = self.best.borrow_mut();
        best.extend(rank);
        if best.len() > self.wanted {
            best.pop();
        }
    }

    /// No row that ranks after this is needed.
    fn limit(&self) -> i64 {
        let best = self.best.borrow();
        best.peek().copied().filter(|_| best.len() == self.wanted).unwrap_or(LAST)
    }

    /// Whether the rows that were stored last are the most promising.
    pub(super) fn runs_backwards(&self) -> bool {
        matches!(self.measure, Measure::Value { descending: true, .. })
    }

    /// Divides a selection into the parts to search, each within a row group, the most promising first.
    pub(super) fn parts(
        &self,
        reader: &ParquetFile,
        ranges: &[Range<u64>],
        counters: &ReadCounters,
    ) -> Result<Vec<Vec<Range<u64>>>> {
        let by_row_group = |ranges: &[Range<u64>]| -> Result<Vec<_>> {
            Ok(reader.by_row_group(ranges, counters)?.into_iter().map(|(_, part)| part).collect())
        };
        if let Measure::Distance(_) = self.measure {
            return by_row_group(ranges);
        }
        let mut pages = pages_of(reader, ranges, counters)?;
        let edge = PAGES_SEARCHED_SINGLY.min(pages.len());
        let edge = if self.runs_backwards() { pages.len() - edge..pages.len() } else { 0..edge };
        let single: Vec<_> = pages.drain(edge).map(|page| vec![page]).collect();
        let mut parts = [single, by_row_group(&pages)?];
        if self.runs_backwards() {
            parts.iter_mut().for_each(|parts| parts.reverse());
        }
        Ok(parts.concat())
    }

    /// The field that ranks a file's rows. `None` for a file that is older than the column, or than its type.
    pub(super) fn field(&self, file: &ColdFile) -> Option<FieldId> {
        let held = file.column(self.column)?;
        match &self.measure {
            Measure::Distance(_) => held.stored.sketch_field(&held.field).map(|field| field.id),
            Measure::Value { stored, .. } => (held.stored == *stored).then_some(held.field.id),
        }
    }

    /// What a file's rows must pass to be within the limit, so that statistics can rule out the rest.
    pub(super) fn bound(&self, file: &ColdFile) -> Filter {
        let limit = self.limit();
        let field = self.field(file).filter(|_| limit != LAST);
        let (&Measure::Value { descending, nulls_first, .. }, Some(field)) = (&self.measure, field) else {
            return Filter::TRUE;
        };
        let value = if descending { !limit } else { limit };
        Filter::sorted_up_to(field, Scalar::Int(value.into()), descending, nulls_first)
    }

    fn rank_of_value(&self, value: Option<i64>) -> i64 {
        match (&self.measure, value) {
            (Measure::Value { nulls_first: true, .. }, None) => i64::MIN,
            (_, None) => LAST,
            (_, Some(value)) if self.runs_backwards() => !value,
            (_, Some(value)) => value,
        }
    }

    fn least_ranks(&self, column: &ArrayRef) -> Vec<i64> {
        if let Measure::Distance(probe) = &self.measure {
            let rank = |sketch| rank_of_distance(probe.least_distance(sketch));
            return column.as_binary_view().iter().map(|sketch| sketch.map_or(LAST, rank)).collect();
        }
        let values = arrow_cast::cast(column, &DataType::Int64).expect("integers, dates or times");
        values.as_primitive::<Int64Type>().iter().map(|value| self.rank_of_value(value)).collect()
    }
}

/// An integer that sorts as the number does, the two zeros alike.
fn rank_of_distance(number: f64) -> i64 {
    let magnitude = number.abs().to_bits() as i64;
    if number < 0.0 { -magnitude } else { magnitude }
}

/// The search within some rows of one row group.
pub(super) struct Rounds {
    search: Rc<Search>,
    /// The least rank and the position of each row not yet read, the most promising last.
    candidates: Vec<(i64, u64)>,
    size: usize,
    round: Option<Batches>,
}

impl Rounds {
    pub fn start(
        search: &Rc<Search>,
        file: &ColdFile,
        ranges: &[Range<u64>],
        filter: &Filter,
        counters: &Arc<ReadCounters>,
    ) -> Result<Self> {
        let field = search.field(file).expect("only files that can be ranked are searched");
        let (mut positions, mut candidates, limit) = (ranges.iter().cloned().flatten(), Vec::new(), search.limit());
        let fields: Vec<_> = [field].into_iter().chain(filter.fields()).collect();
        for batch in file.reader()?.read(&fields, ranges, None, counters)? {
            let columns = batch?.columns;
            let column = |tested| Some(Arc::clone(&columns[fields.iter().position(|&it| it == tested)?]));
            let kept = filter.keep(columns[0].len(), column);
            let is_kept = |row| kept.as_ref().is_none_or(|kept| kept.value(row));
            let ranked = search.least_ranks(&columns[0]).into_iter().zip(&mut positions).enumerate();
            candidates.extend(ranked.filter(|&(row, (least, _))| least <= limit && is_kept(row)).map(|it| it.1));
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
