//! Sorts a stream that is usually almost in order already, as a heap is by time.
//!
//! Rows wait in a window, and the lowest leave in order when it is full. Those that come too late for that, or far too
//! early, go to an external sort and follow as a second sequence. If the first window shows no order at all, every
//! row goes there, and there is one sequence. So there is for an input that fits the window.

use super::ExportOptions;
use super::order::{Keys, SortKey, Sorted};
use super::row_groups::ROW_GROUP_ROWS;
use super::rows::{Held, Rows};
use super::spill::ExternalSort;
use crate::error::Result;

/// A row group's worth leaves at a time, and a fifth of the window stays.
const WINDOW_ROWS: usize = ROW_GROUP_ROWS / 4 * 5 + ROW_GROUP_ROWS / 16;

pub(super) struct ReorderWindow {
    key: SortKey,
    max_bytes: u64,
    waiting: Held,
    last_released: Option<Keys>,
    is_bypassed: bool,
    stragglers: ExternalSort,
}

impl ReorderWindow {
    pub fn new(key: SortKey, options: &ExportOptions) -> Self {
        Self {
            stragglers: ExternalSort::new(key.clone(), options),
            key,
            max_bytes: options.row_group_bytes() / 4 * 5,
            waiting: Held::default(),
            last_released: None,
            is_bypassed: false,
        }
    }

    pub fn push(&mut self, rows: Rows, sink: &mut impl FnMut(Rows) -> Result<()>) -> Result<()> {
        if self.is_bypassed {
            return self.stragglers.push(rows);
        }
        self.waiting.push(rows);
        while self.waiting.rows >= WINDOW_ROWS || self.waiting.bytes >= self.max_bytes {
            self.release(false, sink)?;
        }
        Ok(())
    }

    /// Ends the first sequence, and returns what holds the second.
    pub fn finish(mut self, sink: &mut impl FnMut(Rows) -> Result<()>) -> Result<ExternalSort> {
        if self.waiting.rows > 0 {
            self.release(true, sink)?;
        }
        Ok(self.stragglers)
    }

    fn release(&mut self, is_last: bool, sink: &mut impl FnMut(Rows) -> Result<()>) -> Result<()> {
        let sorted = Sorted::new(std::mem::take(&mut self.waiting).batches, &self.key)?;
        let count = sorted.len();
        let late = self.last_released.as_ref().map_or(Ok(0), |last| sorted.count_below(last))?;

        // The stream has got as far as its typical recent row. Going by the highest instead would let a few rows
        // from the far future make all that follows late.
        let recent: Vec<usize> = sorted.ranks_of_newest(count.div_ceil(64)).filter(|&rank| rank >= late).collect();
        let front = recent.get(recent.len() / 2).map_or(count, |rank| rank + 1);
        self.is_bypassed = !is_last && self.last_released.is_none() && front < count / 3 * 2;
        let margin = count / 5;
        let (released_end, kept_end) = match (is_last, self.is_bypassed) {
            (true, _) => (count, count),
            (_, true) => (0, 0),
            _ => (front.saturating_sub(margin).max(late), count.min(front + margin)),
        };

        let batch_bytes = self.max_bytes / 8;
        sorted.emit(late..released_end, batch_bytes, |rows| {
            self.last_released = Some(self.key.of_last(&rows));
            sink(rows)
        })?;
        sorted.emit(released_end..kept_end, batch_bytes, |rows| {
            self.waiting.push(rows.detach());
            Ok(())
        })?;
        for ranks in [0..late, kept_end..count] {
            sorted.emit(ranks, batch_bytes, |rows| self.stragglers.push(rows.detach()))?;
        }
        Ok(())
    }
}
