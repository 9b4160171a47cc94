//! Remembers the rows that the engine has returned, so that PostgreSQL's plan can take over midway and skip them.

use std::collections::HashMap;

use crate::pg::engine_node::for_each_image;
use crate::pg::slot::Slot;
use crate::settings;

type Digest = [u8; 16];

/// The share of `memory_limit` that the digests may take. Counting them afterwards takes about three times that.
const MEMORY_SHARE: usize = 8;

#[derive(Default)]
pub struct Returned {
    digests: Vec<Digest>,
    /// Whether more rows were returned than could be remembered.
    overflowed: bool,
    image: Vec<u8>,
}

impl Returned {
    fn digest(&mut self, row: Slot) -> Digest {
        self.image.clear();
        for_each_image(row, |value| {
            self.image.extend(value.map_or(u32::MAX, |bytes| bytes.len() as u32).to_le_bytes());
            self.image.extend(value.unwrap_or_default());
        });
        *blake3::hash(&self.image).as_bytes().first_chunk().expect("a hash is longer than a digest")
    }

    pub fn remember(&mut self, row: Slot) {
        if self.digests.len() * size_of::<Digest>() >= settings::memory_limit() / MEMORY_SHARE {
            *self = Self { overflowed: true, ..Self::default() };
        }
        if !self.overflowed {
            let digest = self.digest(row);
            self.digests.push(digest);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.digests.is_empty() && !self.overflowed
    }

    /// The rows to skip, if they are known.
    pub fn into_skipped(mut self) -> Option<Skipped> {
        let mut remaining = HashMap::new();
        for digest in std::mem::take(&mut self.digests) {
            *remaining.entry(digest).or_default() += 1;
        }
        (!self.overflowed).then_some(Skipped { remaining, digester: self })
    }
}

#[derive(Default)]
pub struct Skipped {
    remaining: HashMap<Digest, u32>,
    digester: Returned,
}

impl Skipped {
    /// Whether this row was returned already. Each is skipped as often as it was returned.
    pub fn take(&mut self, row: Slot) -> bool {
        if self.remaining.is_empty() {
            return false;
        }
        let digest = self.digester.digest(row);
        let count = self.remaining.remove(&digest);
        self.remaining.extend(count.filter(|count| *count > 1).map(|count| (digest, count - 1)));
        count.is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.remaining.is_empty()
    }
}
