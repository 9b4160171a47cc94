//! The binary form of an array, read and written as a list: one dimension, counted from 1.
//!
//! After the variable-length header come the number of dimensions, the offset of the elements (zero without NULLs),
//! the element type, a length and a lower bound per dimension, a bitmap if there are NULLs, and the elements.

use pgrx::pg_sys::{Datum, Oid};

use super::bytes_at;
use super::value::Cell;
use crate::pg::datum::{self, HEADER, Layout};

/// Where the bitmap or the elements of a list start, in the bytes after the header.
const LIST_PREFIX: usize = 20;
const MAX_ALIGNMENT: usize = 8;

/// The elements of a list, borrowed from it.
pub struct Elements<'a> {
    payload: &'a [u8],
    layout: Layout,
    pub has_nulls: bool,
    next: usize,
    count: usize,
    offset: usize,
}

impl Elements<'_> {
    /// `None` if the array is not a list. Unless `aligned`, the elements are only fit for our own code to read.
    #[inline]
    pub fn of(array: Datum, layout: Layout, aligned: bool) -> Option<Self> {
        let payload = datum::payload(if aligned { datum::untoasted(array) } else { array });
        let word = |index: usize| i32::from_le_bytes(bytes_at(payload, 4 * index));
        let (count, offset) = match word(0) {
            0 => (0, 0),
            1 if word(3) > 0 && word(4) == 1 => (word(3) as usize, word(1) as usize),
            _ => return None,
        };
        let has_nulls = offset != 0;
        let offset = if has_nulls { offset - HEADER } else { LIST_PREFIX };
        Some(Self { payload, layout, has_nulls, next: 0, count, offset })
    }
}

impl Iterator for Elements<'_> {
    type Item = Option<Datum>;

    #[inline(always)]
    fn next(&mut self) -> Option<Option<Datum>> {
        let index = (self.next < self.count).then_some(self.next)?;
        self.next += 1;
        if self.has_nulls && self.payload[LIST_PREFIX + index / 8] >> (index % 8) & 1 == 0 {
            return Some(None);
        }
        let rest = &self.payload[self.offset..];
        let length = self.layout.length.unwrap_or_else(|| datum::extent(rest).1);
        self.offset = aligned(self.offset + length, self.layout.alignment);
        Some(Some(Cell::datum_at(&rest[..length], self.layout)))
    }
}

/// Writes a list into an empty buffer, element by element.
pub struct ListWriter<'a> {
    payload: &'a mut Vec<u8>,
    layout: Layout,
    has_nulls: bool,
}

impl<'a> ListWriter<'a> {
    #[inline]
    pub fn new(payload: &'a mut Vec<u8>, element: Oid, layout: Layout, count: usize, has_nulls: bool) -> Self {
        let start = if has_nulls { aligned(LIST_PREFIX + count.div_ceil(8), MAX_ALIGNMENT) } else { LIST_PREFIX };
        let offset = if has_nulls { start + HEADER } else { 0 };
        let words = [u32::from(count > 0), offset as u32, element.to_u32(), count as u32, 1];
        payload.extend_from_slice(words.map(u32::to_le_bytes).as_flattened());
        // An empty array has no dimension, and so no length or lower bound.
        payload.resize(if count == 0 { LIST_PREFIX - 8 } else { start }, 0);
        Self { payload, layout, has_nulls }
    }

    /// Adds the element at `index`. Those that are skipped are NULL.
    #[inline]
    pub fn add(&mut self, index: usize, element: Cell) {
        if self.has_nulls {
            self.payload[LIST_PREFIX + index / 8] |= 1 << (index % 8);
        }
        element.append_to(self.payload, self.layout);
        self.payload.resize(aligned(self.payload.len(), self.layout.alignment), 0);
    }
}

/// Alignment counts from the start of the header, which an offset into the payload leaves out.
#[inline]
fn aligned(offset: usize, alignment: usize) -> usize {
    ((offset + HEADER + alignment - 1) & !(alignment - 1)) - HEADER
}
