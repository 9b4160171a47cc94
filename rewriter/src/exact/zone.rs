//! A time zone as a table of offsets. The table is read out of PostgreSQL, so the rules are its own.

use std::cell::Cell;

use super::calendar::{SECOND, ordinary};
use super::{Declined, Exact, Prepared, require};

/// Offsets east of UTC and the instants at which they start, all in seconds since 1970.
#[derive(Clone, Debug)]
pub struct Zone {
    /// Ascending, from `i64::MIN`. One longer than `offsets`: nothing is known from the last on.
    starts: Vec<i64>,
    offsets: Vec<i64>,
    /// The period found last. Rows mostly come in order of time.
    recent: Cell<usize>,
}

impl Zone {
    /// A zone that begins with `first_offset` and goes through `changes`, pairs of an instant and an offset. It is
    /// known up to the instant `horizon`.
    pub fn new(first_offset: i64, changes: impl IntoIterator<Item = (i64, i64)>, horizon: i64) -> Self {
        let (mut starts, offsets): (Vec<_>, _) = [(i64::MIN, first_offset)].into_iter().chain(changes).unzip();
        starts.push(horizon);
        Self { starts, offsets, recent: Cell::new(0) }
    }

    /// The form in which the zone is bound as a parameter.
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        self.starts.iter().chain(&self.offsets).flat_map(|number| number.to_ne_bytes()).collect()
    }

    #[inline]
    fn period(&self, seconds: i64) -> Exact<usize> {
        let recent = self.recent.get();
        if (self.starts[recent]..self.starts[recent + 1]).contains(&seconds) {
            return Ok(recent);
        }
        let period = self.starts.partition_point(|start| *start <= seconds) - 1;
        require(period < self.offsets.len())?;
        self.recent.set(period);
        Ok(period)
    }

    /// How far the clock is ahead of UTC at an instant, in microseconds.
    #[inline]
    pub(crate) fn offset(&self, instant: i64) -> Exact<i64> {
        Ok(self.offsets[self.period(ordinary(instant)?.div_euclid(SECOND))?] * SECOND)
    }

    /// The time on the clock at an instant.
    #[inline]
    pub(crate) fn clock(&self, instant: i64) -> Exact<i64> {
        Ok(instant + self.offset(instant)?)
    }

    /// The instant at which the clock shows a time. A skipped time is read with the offset from before the change, and
    /// a repeated one with the offset from after it.
    #[inline]
    pub(crate) fn instant(&self, clock: i64) -> Exact<i64> {
        let seconds = ordinary(clock)?.div_euclid(SECOND);
        // Like PostgreSQL, consider only the first change after the same time a day earlier.
        let period = self.period(seconds - 86_400)?;
        let (before, change) = (self.offsets[period], self.starts[period + 1]);
        let offset = match self.offsets.get(period + 1) {
            Some(&after) if seconds - after >= change => after,
            Some(_) => before,
            None => require(seconds + 86_400 < change).map(|()| before)?,
        };
        Ok(clock - offset * SECOND)
    }
}

impl<'a> Prepared<'a> for Zone {
    type Raw = &'a [u8];

    fn prepare(bytes: &'a [u8]) -> Exact<Self> {
        let mut starts: Vec<_> = bytes.as_chunks().0.iter().copied().map(i64::from_ne_bytes).collect();
        let offsets = starts.split_off(starts.len().div_ceil(2));
        if offsets.is_empty() { Err(Declined) } else { Ok(Self { starts, offsets, recent: Cell::new(0) }) }
    }
}
