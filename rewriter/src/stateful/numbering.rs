//! Gives each different string a number, so that DuckDB groups by integers, which takes a third of the time.
//!
//! That pays only while strings repeat. A numbering that runs out of [`Room`] fails the statement, which is then run
//! again with more room, or without the numbering.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use ahash::RandomState;

use super::State;
use crate::engine::{Registered, Text, lock, place_of};
use crate::exact::{Declined, Exact};

/// Beyond this many strings, each must come [`REPEATS`] times on average.
const FEW: usize = 4096;
const REPEATS: usize = 32;
const MOST_BYTES: usize = 8 << 20;
/// What a string costs in the tables, beside its own bytes.
const OVERHEAD: usize = 64;

/// A power of two.
const RECENT: usize = 2048;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Room {
    /// The numbers fit a byte, and DuckDB finds groups in an array rather than by hashing.
    Byte,
    WhileRepeating,
    /// For a statement that would cost too much to run again for less reason.
    WhileMemoryLasts,
}

pub struct Numbering {
    pub room: Room,
    gave_up: AtomicBool,
    rows: AtomicUsize,
    table: Mutex<Table>,
    spare_caches: Mutex<Vec<Box<Cache>>>,
}

#[derive(Default)]
struct Table {
    texts: Vec<Arc<str>>,
    numbers: HashMap<Arc<str>, i32, RandomState>,
    bytes: usize,
}

/// The part of the table that one thread has met.
struct Cache {
    /// Short strings, each in the one place that it can have. No string is all ones.
    recent: [(u128, i32); RECENT],
    short: HashMap<u128, i32, RandomState>,
    long: HashMap<Arc<str>, i32, RandomState>,
}

impl Numbering {
    pub fn new(room: Room) -> Self {
        Self { room, gave_up: false.into(), rows: 0.into(), table: Mutex::default(), spare_caches: Mutex::default() }
    }

    pub fn gave_up(&self) -> bool {
        self.gave_up.load(Relaxed)
    }

    fn look_up(&self, text: &str) -> Exact<(Arc<str>, i32)> {
        let mut table = lock(&self.table);
        if let Some((text, number)) = table.numbers.get_key_value(text) {
            return Ok((text.clone(), *number));
        }
        let count = table.texts.len();
        table.bytes += text.len() + OVERHEAD;
        let is_full = match self.room {
            Room::Byte => count > u8::MAX.into(),
            Room::WhileRepeating => count > FEW && count * REPEATS > self.rows.load(Relaxed),
            Room::WhileMemoryLasts => false,
        };
        if is_full || table.bytes > MOST_BYTES {
            self.gave_up.store(true, Relaxed);
            return Err(Declined);
        }
        let text = Arc::<str>::from(text);
        table.texts.push(text.clone());
        table.numbers.insert(text.clone(), count as i32);
        Ok((text, count as i32))
    }
}

pub struct Access {
    numbering: Arc<Numbering>,
    /// Taken only when it is dropped.
    cache: Option<Box<Cache>>,
}

impl State for Access {
    fn open(number: i64, rows: usize) -> Exact<Self> {
        let numbering = Registered::<Numbering>::find(number).ok_or(Declined)?;
        let empty = || {
            Box::new(Cache { recent: [(u128::MAX, 0); RECENT], short: HashMap::default(), long: HashMap::default() })
        };
        let cache = lock(&numbering.spare_caches).pop().unwrap_or_else(empty);
        numbering.rows.fetch_add(rows, Relaxed);
        Ok(Self { numbering, cache: Some(cache) })
    }
}

impl Drop for Access {
    fn drop(&mut self) {
        lock(&self.numbering.spare_caches).extend(self.cache.take());
    }
}

impl Cache {
    #[cold]
    #[inline(never)]
    fn search(&mut self, numbering: &Numbering, text: &str, packed: Option<u128>) -> Exact<i32> {
        let known = packed.map_or_else(|| self.long.get(text), |packed| self.short.get(&packed)).copied();
        let number = match known {
            Some(number) => number,
            None => {
                let (shared, number) = numbering.look_up(text)?;
                packed.map_or_else(|| self.long.insert(shared, number), |packed| self.short.insert(packed, number));
                number
            }
        };
        if let Some(packed) = packed {
            self.recent[place_of(packed, RECENT)] = (packed, number);
        }
        Ok(number)
    }
}

#[inline(always)]
pub fn number(access: &mut Access, Text { text, packed }: Text) -> Exact<i32> {
    let cache = access.cache.as_mut().ok_or(Declined)?;
    match packed.map(|packed| (packed, cache.recent[place_of(packed, RECENT)])) {
        Some((packed, (recent, number))) if recent == packed => Ok(number),
        _ => cache.search(&access.numbering, text, packed),
    }
}

/// For a numbering whose room is [`Room::Byte`].
#[inline(always)]
pub fn byte(access: &mut Access, text: Text) -> Exact<u8> {
    number(access, text).map(|number| number as u8)
}

pub fn text(access: &mut Access, number: i32) -> Exact<String> {
    lock(&access.numbering.table).texts.get(number as usize).map(|text| text.to_string()).ok_or(Declined)
}
