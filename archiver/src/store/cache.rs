//! Blocks of remote files on local disk, shared by every process that names the same directory.
//!
//! A block is stored under its BLAKE3 digest and checked against it when read. A torn write, a full disk, a race
//! between processes or a deleted file is therefore only a miss, and readers take no lock.
//!
//! The digest picks one of a fixed number of files, each a header and a few slots, in which the block replaces the
//! least recently used. This caps the size with no accounting between processes.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use bytes::Bytes;

use crate::data_file::BLOCK_BYTES;

/// A block of a user's file has no known digest. It is stored under a name, and followed by a hash of both.
pub(super) const NAMED_BLOCK_BYTES: u64 = BLOCK_BYTES - blake3::OUT_LEN as u64;

const MAX_SLOTS: u64 = 32;
const HEADER_BYTES: u64 = 4096;
const SUFFIX: &str = ".blocks";

/// A hit is recorded at most this often, so that reading a warm cache does not write to it.
const USE_RESOLUTION_MS: u64 = 10_000;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cache {
    directory: PathBuf,
    files: u64,
    slots: u64,
}

/// When the file was first written, then each slot's tag and last use; times in milliseconds, zero for never.
struct Header([u8; 8 + 16 * MAX_SLOTS as usize]);

impl Header {
    fn read(file: &File) -> Self {
        let mut header = Self([0; _]);
        drop(file.read_exact_at(&mut header.0, 0));
        header
    }

    fn word(&self, offset: u64) -> u64 {
        u64::from_le_bytes(std::array::from_fn(|byte| self.0[offset as usize + byte]))
    }

    fn created(&self) -> u64 {
        self.word(0)
    }

    fn last_use(&self, slot: u64) -> u64 {
        self.word(16 + 16 * slot)
    }

    fn find(&self, digest: &[u8; 32], slots: u64) -> Option<u64> {
        (0..slots).find(|slot| self.word(8 + 16 * slot).to_le_bytes() == digest[..8])
    }

    fn record_use(file: &File, slot: u64, digest: &[u8; 32]) -> io::Result<()> {
        file.write_all_at(&[&digest[..8], &now().to_le_bytes()].concat(), 8 + 16 * slot)
    }
}

impl Cache {
    /// Touches nothing on disk. A cache too small for one block holds nothing.
    pub fn new(directory: impl Into<PathBuf>, max_bytes: u64) -> Self {
        let slots = (max_bytes.saturating_sub(HEADER_BYTES) / BLOCK_BYTES).min(MAX_SLOTS);
        let files = if slots == 0 { 0 } else { max_bytes / slot_offset(slots) };
        Self { directory: directory.into(), files, slots }
    }

    /// Deletes whatever may have been cached more than `max_age` ago, which bounds how long erased rows linger, and
    /// what an earlier, larger size left.
    pub fn trim(&self, max_age: Duration) {
        for entry in fs::read_dir(&self.directory).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let Some(number) = name.to_str().and_then(|name| name.strip_suffix(SUFFIX)?.parse::<u64>().ok()) else {
                continue;
            };
            let Ok(file) = File::open(entry.path()) else { continue };
            let age = Duration::from_millis(now().abs_diff(Header::read(&file).created()));
            let too_long = file.metadata().is_ok_and(|metadata| metadata.len() > slot_offset(self.slots));
            if number >= self.files || too_long || age >= max_age {
                drop(fs::remove_file(entry.path()));
            }
        }
    }

    /// Fills `block` with the one that has this digest. Returns whether it was there, and sound.
    pub(crate) fn get(&self, digest: &[u8; 32], block: &mut [u8]) -> bool {
        self.read(digest, block).is_some() && blake3::hash(block) == *digest
    }

    pub(super) fn get_named(&self, name: &[u8; 32], length: u64) -> Option<Bytes> {
        let mut block = vec![0; length as usize + blake3::OUT_LEN];
        self.read(name, &mut block)?;
        let hash = block.split_off(length as usize);
        (blake3::keyed_hash(name, &block) == hash[..]).then(|| block.into())
    }

    pub(super) fn put_named(&self, name: &[u8; 32], block: &[u8]) {
        self.put(name, &[block, blake3::keyed_hash(name, block).as_bytes()].concat());
    }

    fn read(&self, digest: &[u8; 32], block: &mut [u8]) -> Option<()> {
        let file = File::options().read(true).write(true).open(self.path(digest)?).ok()?;
        let header = Header::read(&file);
        let slot = header.find(digest, self.slots)?;
        file.read_exact_at(block, slot_offset(slot)).ok()?;
        if now().abs_diff(header.last_use(slot)) > USE_RESOLUTION_MS {
            drop(Header::record_use(&file, slot, digest));
        }
        Some(())
    }

    pub(crate) fn put(&self, digest: &[u8; 32], block: &[u8]) {
        drop(self.try_put(digest, block));
    }

    fn try_put(&self, digest: &[u8; 32], block: &[u8]) -> io::Result<()> {
        let Some(path) = self.path(digest) else { return Ok(()) };
        let open = || File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(&path);
        let file = open()
            .or_else(|_| DirBuilder::new().recursive(true).mode(0o700).create(&self.directory).and_then(|()| open()))?;
        // The lock keeps two writers from choosing one slot. That would only lose a block, so do not wait long.
        for _ in 0..20 {
            if file.try_lock().is_ok() {
                break;
            }
            std::thread::sleep(Duration::from_micros(100));
        }
        let header = Header::read(&file);
        if header.created() == 0 {
            file.write_all_at(&now().to_le_bytes(), 0)?;
        }
        let least_used = || (0..self.slots).min_by_key(|&slot| header.last_use(slot));
        let slot = header.find(digest, self.slots).or_else(least_used).unwrap_or_default();
        file.write_all_at(block, slot_offset(slot))?;
        Header::record_use(&file, slot, digest)
    }

    fn path(&self, digest: &[u8; 32]) -> Option<PathBuf> {
        let number = u64::from_le_bytes(*digest.last_chunk()?).checked_rem(self.files)?;
        Some(self.directory.join(format!("{number}{SUFFIX}")))
    }
}

fn slot_offset(slot: u64) -> u64 {
    HEADER_BYTES + slot * BLOCK_BYTES
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}
