//! Notices the rows of a chunk that have the same string as an earlier one, so that a function runs once for them all.
//!
//! The strings that come from one entry of a file's dictionary are stored alike, however long they are.

use super::vector::{View, place_of};

const PLACES: usize = 512;
/// Searching stops once this many more rows have been new than repeated.
const PATIENCE: isize = 128;

pub(super) struct Repeats<'a> {
    strings: View<'a>,
    /// The last new string with each hash, and its row. No string is all ones.
    seen: [(u128, usize); PLACES],
    credit: isize,
}

impl<'a> Repeats<'a> {
    /// For the arguments of a call, of which the first is a text, if no other varies.
    pub fn among(arguments: &[View<'a>]) -> Option<Self> {
        let (strings, others) = arguments.split_first()?;
        if !others.iter().all(|other| other.is_constant()) {
            return None;
        }
        Some(Self { strings: *strings, seen: [(u128::MAX, 0); PLACES], credit: PATIENCE })
    }

    /// An earlier row with the same string. Each row must be asked about in turn.
    #[inline(always)]
    pub fn earlier(&mut self, row: usize) -> Option<usize> {
        let stored = (self.credit > 0).then(|| self.strings.stored_text(row))??;
        let seen = &mut self.seen[place_of(stored, PLACES)];
        if seen.0 == stored {
            self.credit += 1;
            return Some(seen.1);
        }
        (*seen, self.credit) = ((stored, row), self.credit - 1);
        None
    }
}
