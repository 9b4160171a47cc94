//! Takes a file's checksum and the digests of its blocks on its way to the store.

use std::io::{self, Write};

use parquet::file::metadata::RowGroupMetaData;

use crate::data_file::page_index_ranges;
use crate::digests::BlockDigests;
use crate::error::Result;
use crate::store::Upload;

/// Holds bytes back until it is told how they divide into parts, which Parquet's writer knows only afterwards.
pub(super) struct DigestingUpload {
    /// `None` once finished.
    upload: Option<Upload>,
    held: Vec<u8>,
    whole_file: blake3::Hasher,
    blocks: BlockDigests,
}

impl DigestingUpload {
    pub fn new(upload: Upload) -> Self {
        Self { upload: Some(upload), held: Vec::new(), whole_file: Default::default(), blocks: Default::default() }
    }

    pub fn reserve(&mut self, bytes: usize) {
        self.held.reserve_exact(bytes);
    }

    /// Sends on the row group that was just written: its column chunks, then its Bloom filters.
    pub fn send_row_group(&mut self, row_group: &RowGroupMetaData) -> io::Result<()> {
        let chunks = row_group.columns().iter().map(|chunk| chunk.byte_range()).map(|(start, length)| start + length);
        let bloom_filters = row_group.columns().iter().filter_map(|chunk| Some(chunk.bloom_filter_offset()? as u64));
        self.send(chunks.chain(bloom_filters).collect())
    }

    /// Sends on the page indexes and the footer. Returns the checksum and the digests.
    pub fn finish(&mut self, row_groups: &[RowGroupMetaData]) -> Result<([u8; 32], Vec<u8>)> {
        self.send(row_groups.iter().flat_map(page_index_ranges).map(|index| index.end).collect())?;
        self.upload.take().expect("a file is finished once").finish()?;
        Ok((self.whole_file.finalize().into(), std::mem::take(&mut self.blocks).into_bytes()))
    }

    /// `boundaries` are offsets in the file.
    fn send(&mut self, mut boundaries: Vec<u64>) -> io::Result<()> {
        let (held, start) = (std::mem::take(&mut self.held), self.blocks.covered_bytes());
        boundaries.extend([start, start + held.len() as u64]);
        boundaries.sort_unstable();
        for &[from, to] in boundaries.array_windows() {
            self.blocks.append(&held[(from - start) as usize..(to - start) as usize]);
        }
        self.whole_file.update(&held);
        self.upload.as_mut().expect("nothing follows the footer").write_all(&held)
    }
}

impl Write for DigestingUpload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.held.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
