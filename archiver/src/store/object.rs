//! A user's file as it was when it was found. If it changes while it is read, reading fails rather than mix versions.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::{Buf, Bytes};
use chrono::{DateTime, Utc};
use object_store::{GetOptions, ObjectMeta, ObjectStore};

use super::cache::NAMED_BLOCK_BYTES;
use super::web::WebFile;
use super::{Store, Task};
use crate::error::{Error, Fault, Result};
use crate::read::ReadCounters;
use crate::threads::check_interrupt;

/// The most that one request asks for, in blocks of the cache.
const BLOCKS_PER_REQUEST: u64 = 64;

/// A stream asks for little at first, since often only a header is wanted, and then for twice as much each time.
const STREAM_WINDOWS: Range<u64> = 4 << 10..8 << 20;

#[derive(Debug, Clone)]
pub struct Object {
    pub url: String,
    pub size: u64,
    pub modified: DateTime<Utc>,
    pub etag: Option<String>,
    place: Place,
    counters: Arc<ReadCounters>,
    uses_cache: bool,
}

#[derive(Debug, Clone)]
enum Place {
    /// Opened for each read, so that a scan of many files holds no descriptors.
    Disk(PathBuf),
    Spool(Arc<File>),
    Stored(Store, String),
    Web(Arc<WebFile>),
}

/// Consecutive blocks of a stored object.
enum Piece {
    Cached(Bytes),
    Requested(Range<u64>, Task<Bytes>),
}

impl Object {
    fn new(url: String, size: u64, modified: DateTime<Utc>, etag: Option<String>, place: Place) -> Self {
        Self { url, size, modified, etag, place, counters: Arc::default(), uses_cache: false }
    }

    pub(super) fn stored(store: &Store, path: String, found: ObjectMeta) -> Self {
        Self::new(store.url_of(&path), found.size, found.last_modified, found.e_tag, Place::Stored(store.clone(), path))
    }

    pub(super) fn on_web(url: String, size: u64, modified: DateTime<Utc>, etag: Option<String>, file: WebFile) -> Self {
        Self::new(url, size, modified, etag, Place::Web(Arc::new(file)))
    }

    pub(super) fn on_disk(path: &Path, found: &Metadata) -> io::Result<Self> {
        let modified: DateTime<Utc> = found.modified()?.into();
        let etag = format!("{:x}-{:x}", modified.timestamp_micros(), found.len());
        Ok(Self::new(format!("file://{}", path.display()), found.len(), modified, Some(etag), Place::Disk(path.into())))
    }

    /// The contents of a temporary file, which errors call `name`.
    pub fn spooled(name: &str, file: File) -> Result<Self> {
        Ok(Self::new(name.into(), file.metadata()?.len(), Utc::now(), None, Place::Spool(Arc::new(file))))
    }

    /// For a scan, which unlike an import is likely to be repeated: reads go through the cache, and are counted.
    pub fn for_scan(self, counters: &Arc<ReadCounters>) -> Self {
        Self { counters: Arc::clone(counters), uses_cache: true, ..self }
    }

    /// Must be called before reading. Downloads a file from the web.
    pub(crate) fn ready(self) -> Result<Self> {
        let Place::Web(file) = &self.place else { return Ok(self) };
        Ok(Self::spooled(&self.url, file.download()?)?.for_scan(&self.counters))
    }

    pub(crate) fn is_remote(&self) -> bool {
        matches!(self.place, Place::Stored(..))
    }

    pub(crate) fn read(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.read_each(&[range])?.remove(0))
    }

    /// Requests to an object store run side by side.
    pub(crate) fn read_each(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        check_interrupt()?;
        if ranges.iter().any(|range| range.start > range.end || range.end > self.size) {
            return Err(self.damaged("it refers to bytes past its end"));
        }
        self.counters.bytes_read.fetch_add(ranges.iter().map(|range| range.end - range.start).sum(), Ordering::Relaxed);
        let failed = |error: io::Error| Error::store(&self.url, error);
        let from = |file: &File| {
            let read = |range: &Range<u64>| {
                let mut bytes = vec![0; (range.end - range.start) as usize];
                file.read_exact_at(&mut bytes, range.start).map(|()| bytes.into()).map_err(failed)
            };
            ranges.iter().map(read).collect()
        };
        match &self.place {
            Place::Spool(file) => from(file),
            Place::Disk(path) => {
                let file = File::open(path).map_err(failed)?;
                let now = file.metadata().and_then(|now| Ok((now.len(), now.modified()?.into()))).map_err(failed)?;
                if now == (self.size, self.modified) { from(&file) } else { Err(self.changed()) }
            }
            Place::Stored(store, path) => {
                let requests = ranges.iter().map(|range| self.request(store, path, range));
                let requests = requests.collect::<Result<Vec<_>>>()?;
                requests.into_iter().zip(ranges).map(|(pieces, range)| self.receive(store, pieces, range)).collect()
            }
            Place::Web(_) => Err(Error::Internal(format!("{} has not been downloaded", self.url))),
        }
    }

    pub(crate) fn stream_from(&self, position: u64) -> ObjectStream {
        let window = if self.is_remote() { 64 * STREAM_WINDOWS.start } else { STREAM_WINDOWS.start };
        ObjectStream { object: self.clone(), position, window, buffer: Bytes::new() }
    }

    fn block_bytes(&self, blocks: &Range<u64>) -> Range<u64> {
        blocks.start * NAMED_BLOCK_BYTES..self.size.min(blocks.end * NAMED_BLOCK_BYTES)
    }

    /// Without an entity tag, nothing would tell a cached block from one of a newer file.
    fn block_name(&self, block: u64) -> Option<[u8; 32]> {
        let etag = self.etag.as_ref().filter(|_| self.uses_cache)?;
        Some(blake3::hash(format!("{}\0{etag}\0{}\0{block}", self.url, self.size).as_bytes()).into())
    }

    fn request(&self, store: &Store, path: &str, range: &Range<u64>) -> Result<Vec<Piece>> {
        let fetch = |blocks: Range<u64>| {
            let options =
                GetOptions::new().with_range(Some(self.block_bytes(&blocks))).with_if_match(self.etag.clone());
            let task = store.start(path, |objects, key| async move {
                match objects.get_opts(&key, options).await {
                    Err(object_store::Error::Precondition { .. }) => Ok(Bytes::new()),
                    answer => answer?.bytes().await,
                }
            });
            Ok::<_, Error>(Piece::Requested(blocks, task?))
        };
        let end = if range.is_empty() { 0 } else { range.end.div_ceil(NAMED_BLOCK_BYTES) };
        let first = range.start / NAMED_BLOCK_BYTES;
        let (mut pieces, mut missing_from) = (Vec::new(), first);
        for block in first..end {
            let bytes = self.block_bytes(&(block..block + 1));
            let place = store.cache().zip(self.block_name(block));
            if let Some(found) = place.and_then(|(cache, name)| cache.get_named(&name, bytes.end - bytes.start)) {
                pieces.extend((missing_from < block).then(|| fetch(missing_from..block)).transpose()?);
                pieces.push(Piece::Cached(found));
                self.counters
                    .bytes_cached
                    .fetch_add(bytes.end.min(range.end) - bytes.start.max(range.start), Ordering::Relaxed);
            } else if block + 1 == end || block + 1 - missing_from == BLOCKS_PER_REQUEST {
                pieces.push(fetch(missing_from..block + 1)?);
            } else {
                continue;
            }
            missing_from = block + 1;
        }
        Ok(pieces)
    }

    fn receive(&self, store: &Store, pieces: Vec<Piece>, range: &Range<u64>) -> Result<Bytes> {
        let mut parts = Vec::new();
        for piece in pieces {
            parts.push(match piece {
                Piece::Cached(bytes) => bytes,
                Piece::Requested(blocks, task) => {
                    let (bytes, expected) = (task.wait()?, self.block_bytes(&blocks));
                    if bytes.len() as u64 != expected.end - expected.start {
                        return Err(self.changed());
                    }
                    for (block, contents) in blocks.zip(bytes.chunks(NAMED_BLOCK_BYTES as usize)) {
                        if let Some((cache, name)) = store.cache().zip(self.block_name(block)) {
                            cache.put_named(&name, contents);
                        }
                    }
                    bytes
                }
            });
        }
        let whole = if parts.len() == 1 { parts.remove(0) } else { parts.concat().into() };
        let start = if range.is_empty() { 0 } else { (range.start % NAMED_BLOCK_BYTES) as usize };
        Ok(whole.slice(start..start + (range.end - range.start) as usize))
    }

    fn changed(&self) -> Error {
        Error::store(&self.url, "it changed while it was being read")
    }

    pub(crate) fn refuse(&self, fault: Fault, reason: impl std::fmt::Display) -> Error {
        Error::File { fault, message: format!("cannot read \"{}\": {reason}", self.url), hint: None }
    }

    pub(crate) fn damaged(&self, reason: impl std::fmt::Display) -> Error {
        self.refuse(Fault::Damaged, reason).with_hint("The file is damaged, cut short, or in another format.")
    }
}

pub(crate) struct ObjectStream {
    object: Object,
    /// Of the byte after the buffer.
    position: u64,
    window: u64,
    buffer: Bytes,
}

impl BufRead for ObjectStream {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.buffer.is_empty() && self.position < self.object.size {
            let end = self.object.size.min(self.position + self.window);
            self.buffer = self.object.read(self.position..end).map_err(io::Error::other)?;
            (self.position, self.window) = (end, (2 * self.window).min(STREAM_WINDOWS.end));
        }
        Ok(&self.buffer)
    }

    fn consume(&mut self, amount: usize) {
        self.buffer.advance(amount);
    }
}

impl Read for ObjectStream {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        let taken = self.fill_buf()?.read(target)?;
        self.consume(taken);
        Ok(taken)
    }
}
