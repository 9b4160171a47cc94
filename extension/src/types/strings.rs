//! Strings or binary values, one after another, on their way into an Arrow array of views.

use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryViewArray};
use arrow_buffer::{NullBuffer, ScalarBuffer};
use arrow_data::MAX_INLINE_VIEW_LEN;

/// What Arrow keeps for each value, beside the bytes of a long one.
const VIEW_LENGTH: usize = 16;

const MOST_RESERVED: usize = 16 << 20;

pub struct Strings {
    is_text: bool,
    bytes: Vec<u8>,
    /// Where each value starts, and then where the last ends.
    offsets: Vec<usize>,
    /// How many values have passed [`Self::check`].
    checked: usize,
}

/// What would make a whole file unreadable.
pub enum Flaw {
    NotUtf8,
    TooLong,
}

impl std::fmt::Display for Flaw {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::NotUtf8 => "not valid UTF-8",
            Self::TooLong => "longer than 2 GB",
        })
    }
}

impl Strings {
    pub fn new(is_text: bool) -> Self {
        Self { is_text, bytes: Vec::new(), offsets: vec![0], checked: 0 }
    }

    /// Makes room for about this many bytes.
    pub fn reserve(&mut self, bytes: usize) {
        self.bytes.reserve((bytes + bytes / 16 + VIEW_LENGTH).min(MOST_RESERVED));
    }

    /// Adds what `write` appends, which is nothing for a null.
    #[inline]
    pub fn add(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.bytes);
        self.offsets.push(self.bytes.len());
    }

    pub fn length(&self) -> usize {
        self.bytes.len()
    }

    pub fn memory(&self) -> usize {
        self.bytes.len() + self.offsets.len() * VIEW_LENGTH
    }

    /// Checks the values that were added since the last call. That is much quicker for many together.
    #[inline]
    pub fn check(&mut self) -> Result<(), Flaw> {
        let offsets = &self.offsets[self.checked..];
        let added = &self.bytes[offsets[0]..];
        if self.bytes.len() > i32::MAX as usize {
            return Err(Flaw::TooLong);
        }
        if self.is_text && !added.is_ascii() {
            let text = simdutf8::basic::from_utf8(added).map_err(|_| Flaw::NotUtf8)?;
            offsets
                .iter()
                .all(|offset| text.is_char_boundary(offset - offsets[0]))
                .then_some(())
                .ok_or(Flaw::NotUtf8)?;
        }
        self.checked = self.offsets.len() - 1;
        Ok(())
    }

    pub fn finish(&mut self, nulls: Option<NullBuffer>) -> ArrayRef {
        let count = std::mem::take(&mut self.checked);
        assert!(count == self.offsets.len() - 1 && nulls.as_ref().is_none_or(|nulls| nulls.len() == count));
        let length = self.bytes.len();
        let mut bytes = std::mem::take(&mut self.bytes);
        bytes.extend([0; VIEW_LENGTH]);
        let views: ScalarBuffer<u128> = self.offsets.windows(2).map(|pair| view(&bytes, pair[0], pair[1])).collect();
        self.offsets.truncate(1);
        bytes.truncate(length);
        bytes.shrink_to(length + length / 10);
        // SAFETY: each view describes its value in the one buffer, and `check` has found text to be UTF-8.
        unsafe {
            let array = BinaryViewArray::new_unchecked(views, vec![bytes.into()], nulls);
            if self.is_text { Arc::new(array.to_string_view_unchecked()) } else { Arc::new(array) }
        }
    }
}

/// The length, and then either the value or its first four bytes, its buffer and its offset. Arrow's own function
/// branches on the length, which is rarely predictable.
#[inline]
fn view(padded: &[u8], start: usize, end: usize) -> u128 {
    let (length, first_bytes) = ((end - start) as u32, u128::from_le_bytes(super::bytes_at(padded, start)));
    let is_inline = length <= MAX_INLINE_VIEW_LEN;
    let (kept, offset) = if is_inline { (length, 0) } else { (4, start as u128) };
    u128::from(length) | (first_bytes & ((1 << (8 * kept)) - 1)) << 32 | offset << 96
}
