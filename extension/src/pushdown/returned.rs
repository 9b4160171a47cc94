//! Remembers the rows that the engine has returned, so that PostgreSQL's plan can take over midway and skip them.
//!
//! Each row is a digest. Those that do not fit in memory go to a temporary file.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use crate::pg::error::{Result, check_for_interrupts};
use crate::pg::slot::{self, Slot};
use crate::pg::temporary;
use crate::settings;

type Digest = [u8; 16];
/// A digest, and how many of its rows are still to be skipped. All zeroes in a free place.
type Entry = [u8; size_of::<Digest>() + size_of::<u64>()];

/// The share of `memory_limit` that the digests may take. Counting them afterwards takes three times that.
const MEMORY_SHARE: usize = 8;

#[derive(Default)]
pub struct Returned {
    rows: u64,
    newest: Vec<Digest>,
    older: Option<File>,
    /// Whether there was no room on disk. That fails the query only if PostgreSQL has to take over.
    is_incomplete: bool,
    image: Vec<u8>,
}

fn digest(row: Slot, image: &mut Vec<u8>) -> Digest {
    image.clear();
    slot::for_each_image(row, |value| {
        image.extend(value.map_or(u32::MAX, |bytes| bytes.len() as u32).to_le_bytes());
        image.extend(value.unwrap_or_default());
    });
    *blake3::hash(image).as_bytes().first_chunk().expect("a hash is longer than a digest")
}

/// Fails if a temporary file may not have this size.
fn allow(bytes: u64) -> io::Result<()> {
    let is_allowed = temporary::limit().is_none_or(|limit| bytes <= limit);
    is_allowed.then_some(()).ok_or_else(|| io::ErrorKind::QuotaExceeded.into())
}

fn temporary_file() -> io::Result<File> {
    tempfile::tempfile_in(temporary::directory()?)
}

impl Returned {
    pub fn remember(&mut self, row: Slot) {
        if size_of_val(&self.newest[..]) >= settings::memory_limit() / MEMORY_SHARE && self.spill().is_err() {
            (self.is_incomplete, self.older, self.newest) = (true, None, Vec::new());
        }
        self.rows += 1;
        if !self.is_incomplete {
            self.newest.push(digest(row, &mut self.image));
        }
    }

    fn spill(&mut self) -> io::Result<()> {
        allow(self.rows * size_of::<Digest>() as u64)?;
        let file = self.older.take().map_or_else(temporary_file, Ok)?;
        self.older.insert(file).write_all(self.newest.as_flattened())?;
        self.newest.clear();
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// The rows to skip, if they are known.
    pub fn into_skipped(mut self) -> Result<Option<Skipped>> {
        let places = 2 * self.rows;
        let entries = match self.older {
            _ if self.is_incomplete => return Ok(None),
            None => Entries::InMemory(vec![Entry::default(); places as usize]),
            Some(_) if allow(places * size_of::<Entry>() as u64).is_err() => return Ok(None),
            Some(_) => {
                let file = temporary_file()?;
                file.set_len(places * size_of::<Entry>() as u64)?;
                Entries::OnDisk(file)
            }
        };
        let mut skipped = Skipped { entries, places, remaining: 0, image: self.image };
        let mut unread = self.rows - self.newest.len() as u64;
        loop {
            self.newest.iter().try_for_each(|digest| skipped.add(digest))?;
            let (Some(file), 1..) = (&self.older, unread) else { return Ok(Some(skipped)) };
            self.newest.resize(self.newest.capacity().min(unread as usize), Digest::default());
            unread -= self.newest.len() as u64;
            file.read_exact_at(self.newest.as_flattened_mut(), unread * size_of::<Digest>() as u64)?;
        }
    }
}

enum Entries {
    InMemory(Vec<Entry>),
    OnDisk(File),
}

/// A hash table with linear probing, at most half full.
pub struct Skipped {
    entries: Entries,
    places: u64,
    remaining: u64,
    image: Vec<u8>,
}

impl Skipped {
    pub const NONE: Self = Self { entries: Entries::InMemory(Vec::new()), places: 0, remaining: 0, image: Vec::new() };

    /// Whether this row was returned already. Each is skipped as often as it was returned.
    pub fn take(&mut self, row: Slot) -> Result<bool> {
        if self.is_empty() {
            return Ok(false);
        }
        let digest = digest(row, &mut self.image);
        let (place, count @ 1..) = self.find(&digest)? else { return Ok(false) };
        self.remaining -= 1;
        self.put(place, &digest, count - 1).map(|()| true)
    }

    pub fn is_empty(&self) -> bool {
        self.remaining == 0
    }

    fn add(&mut self, digest: &Digest) -> Result<()> {
        check_for_interrupts();
        let (place, count) = self.find(digest)?;
        self.remaining += 1;
        self.put(place, digest, count + 1)
    }

    /// The digest's place, or the free one that it would take, and its count.
    fn find(&self, digest: &Digest) -> Result<(u64, u64)> {
        let (mut place, mut entry) = (u128::from_le_bytes(*digest) as u64 % self.places, Entry::default());
        loop {
            match &self.entries {
                Entries::InMemory(entries) => entry = entries[place as usize],
                Entries::OnDisk(file) => file.read_exact_at(&mut entry, place * size_of::<Entry>() as u64)?,
            }
            if entry.starts_with(digest) || entry == Entry::default() {
                return Ok((place, u64::from_le_bytes(*entry.last_chunk().expect("a count"))));
            }
            place = (place + 1) % self.places;
        }
    }

    fn put(&mut self, place: u64, digest: &Digest, count: u64) -> Result<()> {
        let entry: Entry = [&digest[..], &count.to_le_bytes()].concat().try_into().expect("a digest and a count");
        match &mut self.entries {
            Entries::InMemory(entries) => entries[place as usize] = entry,
            Entries::OnDisk(file) => file.write_all_at(&entry, place * size_of::<Entry>() as u64)?,
        }
        Ok(())
    }
}
