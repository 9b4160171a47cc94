//! Where a file's bytes come from. The archive's own files are verified block by block; a user's have no digests.

use std::ops::Range;

use super::ReadCounters;
use super::blocks::{Blocks, Fetched, Request};
use crate::error::{Error, Result};
use crate::store::Object;

/// A user's row group may be of any size. This much of it is fetched at once, and the rest page by page.
const REMOTE_BYTES_AT_ONCE: u64 = 64 << 20;
const LOCAL_BYTES_AT_ONCE: u64 = 4 << 20;

pub(super) enum Origin {
    Archive(Blocks),
    User(Object),
}

impl Origin {
    pub fn is_remote(&self) -> bool {
        match self {
            Self::Archive(blocks) => blocks.is_remote(),
            Self::User(object) => object.is_remote(),
        }
    }

    pub fn memory_bytes(&self) -> usize {
        if let Self::Archive(blocks) = self { blocks.memory_bytes() } else { 0 }
    }

    pub fn damaged(&self, reason: impl ToString) -> Error {
        match self {
            Self::Archive(blocks) => blocks.damaged(reason),
            Self::User(object) => object.damaged(reason.to_string()),
        }
    }

    /// Passes on what kept a user's file from being read, which Parquet's reader would have us take for damage.
    pub fn explain(&self, error: impl std::error::Error + Send + Sync + 'static) -> Error {
        Error::among_causes(&error).unwrap_or_else(|| self.damaged(error))
    }

    pub fn request(&self, ranges: impl IntoIterator<Item = Range<u64>>) -> Result<Request> {
        match self {
            Self::Archive(blocks) => blocks.request(ranges),
            Self::User(_) => Ok(Request::for_later(ranges.into_iter().filter(|range| !range.is_empty()).collect())),
        }
    }

    pub fn receive(&self, request: Request, counters: &ReadCounters) -> Result<Fetched> {
        let object = match self {
            Self::Archive(blocks) => return blocks.receive(request, counters),
            Self::User(object) => object,
        };
        let (mut wanted, mut runs) = (request.later, Vec::<Range<u64>>::new());
        let mut budget = if object.is_remote() { REMOTE_BYTES_AT_ONCE } else { LOCAL_BYTES_AT_ONCE };
        wanted.sort_unstable_by_key(|range| range.start);
        for range in wanted {
            let Some(left) = budget.checked_sub(range.end - range.start) else { continue };
            budget = left;
            match runs.last_mut() {
                Some(run) if range.start <= run.end => run.end = run.end.max(range.end),
                _ => runs.push(range),
            }
        }
        Ok(Fetched::of_user(object, runs.iter().map(|run| run.start).zip(object.read_each(&runs)?).collect()))
    }

    /// The hash of the whole file as the store has it.
    pub fn checksum(&self) -> Result<blake3::Hash> {
        match self {
            Self::Archive(blocks) => blocks.checksum(),
            Self::User(object) => Err(Error::Internal(format!("{} has no checksum", object.url))),
        }
    }
}
