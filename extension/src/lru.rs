//! A cache that forgets what was used least recently once it is too heavy.

use std::collections::HashMap;
use std::hash::Hash;

pub struct Lru<K, V> {
    entries: HashMap<K, Entry<V>>,
    clock: u64,
    bytes: usize,
    capacity: usize,
}

struct Entry<V> {
    value: V,
    bytes: usize,
    used_at: u64,
}

impl<K: Hash + Eq, V: Clone> Lru<K, V> {
    pub fn new(capacity: usize) -> Self {
        Self { entries: HashMap::new(), clock: 0, bytes: 0, capacity }
    }

    pub fn get(&mut self, key: &K) -> Option<V> {
        let entry = self.entries.get_mut(key)?;
        self.clock += 1;
        entry.used_at = self.clock;
        Some(entry.value.clone())
    }

    /// The newest entry is kept whatever it weighs.
    pub fn insert(&mut self, key: K, value: V, bytes: usize) {
        if self.bytes + bytes > self.capacity && !self.entries.is_empty() {
            // Dropping the older half at once keeps the cost per insertion constant.
            let mut uses: Vec<_> = self.entries.values().map(|entry| entry.used_at).collect();
            let median = *uses.select_nth_unstable(self.entries.len() / 2).1;
            self.entries.retain(|_, entry| entry.used_at > median);
            self.bytes = self.entries.values().map(|entry| entry.bytes).sum();
        }
        self.clock += 1;
        let replaced = self.entries.insert(key, Entry { value, bytes, used_at: self.clock });
        self.bytes = self.bytes + bytes - replaced.map_or(0, |entry| entry.bytes);
    }

    pub fn clear(&mut self) {
        if !self.entries.is_empty() {
            *self = Self::new(self.capacity);
        }
    }
}
