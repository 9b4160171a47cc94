//! Strings or binary values, one after another, on their way into an Arrow array of views.

use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryViewArray};
use arrow_buffer::{NullBuffer, ScalarBuffer};
use coldfront_archiver::view_of;

/// What Arrow keeps for each value, beside the bytes of a long one.
const VIEW_LENGTH: usize = 16;

/// A view cannot reach further.
const MOST_BYTES: usize = i32::MAX as usize;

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
        self.bytes.reserve((bytes + bytes / 16).min(MOST_RESERVED));
    }

    /// Adds what `write` appends, which is nothing for a null.
    #[inline]
    pub fn add(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        // Once the check is bound to fail, an array of numbers with huge exponents must not take more memory.
        if self.bytes.len() <= MOST_BYTES {
            write(&mut self.bytes);
        }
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
        if self.bytes.len() > MOST_BYTES {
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
        let views: ScalarBuffer<u128> =
            self.offsets.windows(2).map(|pair| view_of(&bytes, 0, pair[0]..pair[1])).collect();
        self.offsets.truncate(1);
        bytes.shrink_to(length + length / 10);
        // SAFETY: each view describes its value in the one buffer, and `check` has found text to be UTF-8.
        unsafe {
            let array = BinaryViewArray::new_unchecked(views, vec![bytes.into()], nulls);
            if self.is_text { Arc::new(array.to_string_view_unchecked()) } else { Arc::new(array) }
        }
    }
}
