//! How a data file is divided into blocks, and the digest of each.
//!
//! A block is the unit of fetching, verifying and caching. Blocks end where the file's parts do (column chunks, Bloom
//! filters, page indexes and the footer), so reading one part fetches nothing of its neighbours.

use std::ops::Range;

use crate::data_file::BLOCK_BYTES;

/// Where the block ends, in little-endian order, then its BLAKE3 hash.
type Entry = [u8; 8 + blake3::OUT_LEN];

/// Held in the form that the catalog stores, which needs no decoding.
#[derive(Default)]
pub(crate) struct BlockDigests(Vec<u8>);

impl BlockDigests {
    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    pub fn memory_bytes(&self) -> usize {
        self.0.len()
    }

    /// How many bytes of the file the blocks cover.
    pub fn covered_bytes(&self) -> u64 {
        self.entries().last().map_or(0, end_of)
    }

    /// Adds the blocks of the file's next part.
    pub fn append(&mut self, part: &[u8]) {
        for block in part.chunks(BLOCK_BYTES as usize) {
            let end = self.covered_bytes() + block.len() as u64;
            self.0.extend(end.to_le_bytes());
            self.0.extend(blake3::hash(block).as_bytes());
        }
    }

    /// The numbers of the blocks that hold these bytes, unless some are not covered.
    pub fn blocks_of(&self, bytes: &Range<u64>) -> Option<Range<usize>> {
        let entries = self.entries();
        let first = entries.partition_point(|entry| end_of(entry) <= bytes.start);
        let last = entries.partition_point(|entry| end_of(entry) < bytes.end);
        (last < entries.len()).then_some(first..last + 1)
    }

    pub fn bytes_of(&self, blocks: Range<usize>) -> Range<u64> {
        let start_of = |block: usize| self.entries()[..block].last().map_or(0, end_of);
        start_of(blocks.start)..start_of(blocks.end)
    }

    pub fn length(&self, block: usize) -> usize {
        let bytes = self.bytes_of(block..block + 1);
        (bytes.end - bytes.start) as usize
    }

    pub fn digest(&self, block: usize) -> &[u8; blake3::OUT_LEN] {
        self.entries()[block].last_chunk().expect("an entry ends with a digest")
    }

    fn entries(&self) -> &[Entry] {
        self.0.as_chunks().0
    }
}

fn end_of(entry: &Entry) -> u64 {
    u64::from_le_bytes(*entry.first_chunk().expect("an entry starts with an offset"))
}
