//! Fetches byte ranges of a file as whole blocks, from the cache or the store, and verifies each against its digest.

use std::ops::Range;

use bytes::{Buf, Bytes};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::reader::{ChunkReader, Length};

use super::{ReadCounters, count};
use crate::data_file::{BLOCK_BYTES, DataFile};
use crate::error::{Error, Result};
use crate::store::{Store, Task};

/// Neighbouring blocks are asked for together, up to this many. Longer ranges arrive sooner as parallel requests.
const BLOCKS_PER_REQUEST: u64 = 64;

pub(super) struct Blocks {
    store: Store,
    path: String,
    size: u64,
    digests: Vec<u8>,
}

/// Blocks that have been asked for.
pub(super) struct Request {
    cached: Vec<(u64, Bytes)>,
    in_flight: Vec<Span>,
}

/// Consecutive blocks, by their numbers, and the request for them.
struct Span(Range<u64>, Task<(u64, Bytes)>);

/// Verified parts of a file, by ascending offset.
#[derive(Clone)]
pub(super) struct Fetched {
    file_size: u64,
    parts: Vec<(u64, Bytes)>,
}

impl Blocks {
    pub fn new(store: &Store, file: &DataFile, digests: Vec<u8>) -> Self {
        Self { store: store.clone(), path: file.path.clone(), size: file.bytes, digests }
    }

    pub fn is_remote(&self) -> bool {
        !self.store.is_local()
    }

    pub fn memory_bytes(&self) -> usize {
        self.digests.len()
    }

    pub fn damaged(&self, reason: impl ToString) -> Error {
        Error::damaged(&self.store.url_of(&self.path), reason)
    }

    pub fn request(&self, ranges: impl IntoIterator<Item = Range<u64>>) -> Result<Request> {
        let blocks_of = |range: Range<u64>| range.start / BLOCK_BYTES..range.end.div_ceil(BLOCK_BYTES);
        let mut wanted: Vec<u64> = ranges.into_iter().filter(|range| !range.is_empty()).flat_map(blocks_of).collect();
        wanted.sort_unstable();
        wanted.dedup();

        let mut cached = Vec::new();
        let mut missing: Vec<Range<u64>> = Vec::new();
        for block in wanted {
            let (digest, bytes) = (self.digest(block)?, self.byte_range(&(block..block + 1)));
            if let Some(found) =
                self.store.cache().and_then(|cache| cache.get(digest, (bytes.end - bytes.start) as usize))
            {
                cached.push((bytes.start, found));
            } else if let Some(span) =
                missing.last_mut().filter(|span| span.end == block && block - span.start < BLOCKS_PER_REQUEST)
            {
                span.end += 1;
            } else {
                missing.push(block..block + 1);
            }
        }
        Ok(Request { cached, in_flight: missing.into_iter().map(|blocks| self.start(blocks)).collect::<Result<_>>()? })
    }

    pub fn receive(&self, request: Request, counters: &ReadCounters) -> Result<Fetched> {
        let total = |parts: &[(u64, Bytes)]| parts.iter().map(|(_, bytes)| bytes.len()).sum();
        let mut parts = request.cached;
        count(&counters.bytes_cached, total(&parts));
        for span in request.in_flight {
            let blocks = span.0.clone();
            let bytes = self.wait_and_verify(span)?;
            if let Some(cache) = self.store.cache() {
                for (block, contents) in blocks.clone().zip(bytes.chunks(BLOCK_BYTES as usize)) {
                    cache.put(self.digest(block)?, contents);
                }
            }
            parts.push((blocks.start * BLOCK_BYTES, bytes));
        }
        count(&counters.bytes_read, total(&parts));
        parts.sort_unstable_by_key(|(offset, _)| *offset);
        Ok(Fetched { file_size: self.size, parts })
    }

    /// The hash of the whole file as the store has it.
    pub fn checksum(&self) -> Result<blake3::Hash> {
        let blocks = self.size.div_ceil(BLOCK_BYTES);
        let firsts: Vec<u64> = (0..blocks).step_by(BLOCKS_PER_REQUEST as usize).collect();
        let mut hasher = blake3::Hasher::new();
        for firsts in firsts.chunks(4) {
            let spans = firsts.iter().map(|&first| self.start(first..blocks.min(first + BLOCKS_PER_REQUEST)));
            for span in spans.collect::<Result<Vec<_>>>()? {
                hasher.update(&self.wait_and_verify(span)?);
            }
        }
        Ok(hasher.finalize())
    }

    fn start(&self, blocks: Range<u64>) -> Result<Span> {
        let task = self.store.start_get_range(&self.path, self.byte_range(&blocks), self.size)?;
        Ok(Span(blocks, task))
    }

    fn wait_and_verify(&self, Span(blocks, task): Span) -> Result<Bytes> {
        let (size, bytes) = task.wait()?;
        if size != self.size {
            return Err(self.damaged(format!("it has {size} bytes instead of {}", self.size)));
        }
        let mut contents = bytes.chunks(BLOCK_BYTES as usize);
        for block in blocks {
            if blake3::hash(contents.next().unwrap_or_default()) != *self.digest(block)? {
                return Err(self.damaged(format!("the block at byte {} fails its checksum", block * BLOCK_BYTES)));
            }
        }
        Ok(bytes)
    }

    fn byte_range(&self, blocks: &Range<u64>) -> Range<u64> {
        self.size.min(blocks.start * BLOCK_BYTES)..self.size.min(blocks.end * BLOCK_BYTES)
    }

    fn digest(&self, block: u64) -> Result<&[u8; 32]> {
        let digest = self.digests.as_chunks().0.get(block as usize);
        digest.ok_or_else(|| self.damaged(format!("no checksum is recorded for byte {}", block * BLOCK_BYTES)))
    }
}

impl Fetched {
    /// Copies only if the range spans parts.
    pub fn slice(&self, range: Range<u64>) -> ParquetResult<Bytes> {
        let first = self.parts.partition_point(|(offset, bytes)| offset + bytes.len() as u64 <= range.start);
        let mut pieces = Vec::new();
        let mut position = range.start;
        for (offset, bytes) in &self.parts[first..] {
            if position == range.end || *offset > position {
                break;
            }
            let end = range.end.min(offset + bytes.len() as u64);
            pieces.push(bytes.slice((position - offset) as usize..(end - offset) as usize));
            position = end;
        }
        if position < range.end {
            return Err(ParquetError::General(format!("bytes {range:?} were not fetched")));
        }
        Ok(if pieces.len() == 1 { pieces.remove(0) } else { pieces.concat().into() })
    }
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        self.file_size
    }
}

impl ChunkReader for Fetched {
    type T = bytes::buf::Reader<Bytes>;

    /// Only a reader without the offset index asks for an open-ended range, and our files all have one.
    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        Ok(self.slice(start..self.file_size)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        self.slice(start..start + length as u64)
    }
}
