//! An array in a temporary file, for bookkeeping that grows with a partition.

use crate::pg::temporary;
use std::fs::File;
use std::io::Result;
use std::os::unix::fs::FileExt;

const BUFFER_BYTES: usize = 256 << 10;

/// Elements of `N` bytes, set in ascending order. Those never set are zero.
#[derive(Default)]
pub struct DiskArray<const N: usize> {
    /// Made when the buffer first overflows.
    file: Option<File>,
    /// The index of the buffer's first element.
    start: u64,
    buffer: Vec<[u8; N]>,
}

impl<const N: usize> DiskArray<N> {
    #[inline]
    pub fn set(&mut self, index: u64, element: [u8; N]) -> Result<()> {
        self.set_many(index, [element])
    }

    /// Sets the element at `index` and a few after it.
    #[inline]
    pub fn set_many(&mut self, index: u64, elements: impl IntoIterator<Item = [u8; N]>) -> Result<()> {
        if index - self.start >= (BUFFER_BYTES / N) as u64 {
            let file = match &self.file {
                Some(file) => file,
                None => self.file.insert(tempfile::tempfile_in(temporary::directory()?)?),
            };
            file.write_all_at(self.buffer.as_flattened(), self.start * N as u64)?;
            if index > self.start + self.buffer.len() as u64 {
                file.set_len(index * N as u64)?;
            }
            self.start = index;
            self.buffer.clear();
        }
        self.buffer.resize((index - self.start) as usize, [0; N]);
        self.buffer.extend(elements);
        Ok(())
    }

    pub fn get_many(&self, first: u64, count: usize) -> Result<Vec<[u8; N]>> {
        let mut elements = vec![[0; N]; count];
        let (on_disk, buffered) = elements.split_at_mut(self.start.saturating_sub(first).min(count as u64) as usize);
        if let Some(file) = &self.file {
            file.read_exact_at(on_disk.as_flattened_mut(), first * N as u64)?;
        }
        let held = self.buffer.iter().skip(first.saturating_sub(self.start) as usize);
        buffered.iter_mut().zip(held).for_each(|(element, held)| *element = *held);
        Ok(elements)
    }

    pub fn get(&self, index: u64) -> Result<[u8; N]> {
        Ok(self.get_many(index, 1)?[0])
    }
}
