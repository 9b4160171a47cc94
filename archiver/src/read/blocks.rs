//! Fetches byte ranges of a file as whole blocks, from the cache or the store, and verifies each against its digest.

use std::io::Read;
use std::ops::Range;

use bytes::{Buf, Bytes};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::reader::{ChunkReader, Length};

use super::{ReadCounters, count};
use crate::data_file::DataFile;
use crate::digests::BlockDigests;
use crate::error::{Error, Result};
use crate::store::{Cache, Object, Store, Task};

/// Neighbouring blocks are asked for together, up to this many. Longer ranges arrive sooner as parallel requests.
const BLOCKS_PER_REQUEST: usize = 64;

pub(super) struct Blocks {
    store: Store,
    path: String,
    size: u64,
    digests: BlockDigests,
}

/// Blocks that have been asked for.
#[derive(Default)]
pub(super) struct Request {
    cached: Vec<(u64, Bytes)>,
    in_flight: Vec<Span>,
    /// Of a user's file, which is asked for them only when they are wanted.
    pub later: Vec<Range<u64>>,
}

impl Request {
    pub fn for_later(later: Vec<Range<u64>>) -> Self {
        Self { later, ..Self::default() }
    }
}

/// Consecutive blocks, by their numbers, and the request for them.
struct Span(Range<usize>, Task<(u64, Bytes)>);

/// Parts of a file, by ascending offset.
#[derive(Clone)]
pub(super) struct Fetched {
    file_size: u64,
    parts: Vec<(u64, Bytes)>,
    /// A user's file, whose other parts are read when they are needed.
    rest: Option<Object>,
}

impl Blocks {
    pub fn new(store: &Store, file: &DataFile, digests: Vec<u8>) -> Self {
        Self {
            store: store.clone(),
            path: file.path.clone(),
            size: file.bytes,
            digests: BlockDigests::from_bytes(digests),
        }
    }

    pub fn is_remote(&self) -> bool {
        !self.store.is_local()
    }

    pub fn memory_bytes(&self) -> usize {
        self.digests.memory_bytes()
    }

    pub fn damaged(&self, reason: impl ToString) -> Error {
        Error::damaged(&self.store.url_of(&self.path), reason)
    }

    pub fn request(&self, ranges: impl IntoIterator<Item = Range<u64>>) -> Result<Request> {
        let mut request = Request::default();
        for run in self.runs(ranges)? {
            let missing = match self.store.cache() {
                Some(cache) => self.read_cached(cache, run, &mut request.cached),
                None => vec![run],
            };
            for blocks in missing {
                request.in_flight.push(self.start(blocks)?);
            }
        }
        Ok(request)
    }

    pub fn receive(&self, request: Request, counters: &ReadCounters) -> Result<Fetched> {
        let total = |parts: &[(u64, Bytes)]| parts.iter().map(|(_, bytes)| bytes.len()).sum();
        let mut parts = request.cached;
        count(&counters.bytes_cached, total(&parts));
        for span in request.in_flight {
            let blocks = span.0.clone();
            let bytes = self.wait_and_verify(span)?;
            if let Some(cache) = self.store.cache() {
                for (block, contents) in self.split(blocks.clone(), &bytes) {
                    cache.put(self.digests.digest(block), contents);
                }
            }
            parts.push((self.digests.bytes_of(blocks).start, bytes));
        }
        count(&counters.bytes_read, total(&parts));
        parts.sort_unstable_by_key(|(offset, _)| *offset);
        Ok(Fetched { file_size: self.size, parts, rest: None })
    }

    /// The hash of the whole file as the store has it.
    pub fn checksum(&self) -> Result<blake3::Hash> {
        let mut hasher = blake3::Hasher::new();
        for runs in self.runs(std::iter::once(0..self.size))?.chunks(4) {
            for span in runs.iter().map(|run| self.start(run.clone())).collect::<Result<Vec<_>>>()? {
                hasher.update(&self.wait_and_verify(span)?);
            }
        }
        Ok(hasher.finalize())
    }

    /// The blocks that hold these bytes, as ascending runs that each suit one request.
    fn runs(&self, ranges: impl IntoIterator<Item = Range<u64>>) -> Result<Vec<Range<usize>>> {
        let mut wanted = Vec::new();
        for range in ranges.into_iter().filter(|range| !range.is_empty()) {
            let unrecorded = || self.damaged(format!("no checksum is recorded for byte {}", range.end - 1));
            wanted.extend(self.digests.blocks_of(&range).ok_or_else(unrecorded)?);
        }
        wanted.sort_unstable();
        wanted.dedup();
        let runs = wanted.chunk_by(|left, right| left + 1 == *right).flat_map(|run| run.chunks(BLOCKS_PER_REQUEST));
        Ok(runs.map(|run| run[0]..run[0] + run.len()).collect())
    }

    /// Adds what the cache has of a run to `parts`, and returns the rest. Neighbours share a buffer, so that a page
    /// which spans them need not be copied.
    fn read_cached(&self, cache: &Cache, run: Range<usize>, parts: &mut Vec<(u64, Bytes)>) -> Vec<Range<usize>> {
        let whole = self.digests.bytes_of(run.clone());
        let within = |blocks| {
            let bytes = self.digests.bytes_of(blocks);
            (bytes.start - whole.start) as usize..(bytes.end - whole.start) as usize
        };
        let mut buffer = vec![0; (whole.end - whole.start) as usize];
        let lookups =
            run.map(|block| (block, cache.get(self.digests.digest(block), &mut buffer[within(block..block + 1)])));
        let lookups: Vec<(usize, bool)> = lookups.collect();

        let (buffer, mut missing) = (Bytes::from(buffer), Vec::new());
        for alike in lookups.chunk_by(|left, right| left.1 == right.1) {
            let (first, is_cached) = alike[0];
            let blocks = first..first + alike.len();
            if is_cached {
                parts.push((self.digests.bytes_of(blocks.clone()).start, buffer.slice(within(blocks))));
            } else {
                missing.push(blocks);
            }
        }
        missing
    }

    fn start(&self, blocks: Range<usize>) -> Result<Span> {
        let task = self.store.start_get_range(&self.path, self.digests.bytes_of(blocks.clone()), self.size)?;
        Ok(Span(blocks, task))
    }

    fn wait_and_verify(&self, Span(blocks, task): Span) -> Result<Bytes> {
        let (size, bytes) = task.wait()?;
        if size != self.size {
            return Err(self.damaged(format!("it has {size} bytes instead of {}", self.size)));
        }
        let wanted = self.digests.bytes_of(blocks.clone());
        if bytes.len() as u64 != wanted.end - wanted.start {
            return Err(self.damaged(format!("{} bytes arrived for the range {wanted:?}", bytes.len())));
        }
        for (block, contents) in self.split(blocks, &bytes) {
            if blake3::hash(contents) != *self.digests.digest(block) {
                let start = self.digests.bytes_of(block..block).start;
                return Err(self.damaged(format!("the block at byte {start} fails its checksum")));
            }
        }
        Ok(bytes)
    }

    /// Each of some blocks, given the bytes of them all.
    fn split<'a>(&self, blocks: Range<usize>, mut bytes: &'a [u8]) -> impl Iterator<Item = (usize, &'a [u8])> {
        blocks.map_while(move |block| Some((block, bytes.split_off(..self.digests.length(block))?)))
    }
}

impl Fetched {
    pub fn of_user(object: &Object, parts: Vec<(u64, Bytes)>) -> Self {
        Self { file_size: object.size, parts, rest: Some(object.clone()) }
    }

    pub fn is_verified(&self) -> bool {
        self.rest.is_none()
    }

    /// Copies only if the range spans parts.
    pub fn slice(&self, range: Range<u64>) -> ParquetResult<Bytes> {
        let mut pieces = Vec::new();
        let mut position = range.start;
        for (offset, bytes) in &self.parts[self.first_part_from(range.start)..] {
            if position == range.end || *offset > position {
                break;
            }
            let end = range.end.min(offset + bytes.len() as u64);
            pieces.push(bytes.slice((position - offset) as usize..(end - offset) as usize));
            position = end;
        }
        if position < range.end {
            let object = self.rest.as_ref().ok_or_else(|| not_fetched(position))?;
            return object.read(range).map_err(|error| ParquetError::External(error.into()));
        }
        Ok(if pieces.len() == 1 { pieces.remove(0) } else { pieces.concat().into() })
    }

    fn first_part_from(&self, position: u64) -> usize {
        self.parts.partition_point(|(offset, bytes)| offset + bytes.len() as u64 <= position)
    }
}

fn not_fetched(position: u64) -> ParquetError {
    ParquetError::General(format!("byte {position} was not fetched"))
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        self.file_size
    }
}

impl ChunkReader for Fetched {
    type T = Box<dyn Read>;

    /// Without the page index, Parquet's reader asks for this to find a page's header, which lies in at most two parts.
    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        let rest_of_part = |position: u64| {
            let (offset, bytes) = self.parts.get(self.first_part_from(position))?;
            Some(bytes.slice(position.checked_sub(*offset)? as usize..))
        };
        if let Some(object) = &self.rest {
            let first = rest_of_part(start).unwrap_or_default();
            let rest = object.stream_from(start + first.len() as u64);
            return Ok(Box::new(first.reader().chain(rest)));
        }
        let first = rest_of_part(start).ok_or_else(|| not_fetched(start))?;
        let second = rest_of_part(start + first.len() as u64).unwrap_or_default();
        Ok(Box::new(Buf::chain(first, second).reader()))
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        self.slice(start..start + length as u64)
    }
}
