//! Lets a statement's SQL name a Rust value, by a number that is valid for as long as the value is registered.

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

static VALUES: Mutex<BTreeMap<i64, Arc<dyn Any + Send + Sync>>> = Mutex::new(BTreeMap::new());
static NEXT_NUMBER: AtomicI64 = AtomicI64::new(0);

/// None of our locks guards anything that a panic could leave half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Registered<T> {
    pub number: i64,
    value: Arc<T>,
}

impl<T: Any + Send + Sync> Registered<T> {
    pub fn new(value: impl Into<Arc<T>>) -> Self {
        let (number, value) = (NEXT_NUMBER.fetch_add(1, Ordering::Relaxed), value.into());
        lock(&VALUES).insert(number, value.clone());
        Self { number, value }
    }

    pub fn find(number: i64) -> Option<Arc<T>> {
        lock(&VALUES).get(&number).cloned()?.downcast().ok()
    }
}

impl<T> Deref for Registered<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Drop for Registered<T> {
    fn drop(&mut self) {
        lock(&VALUES).remove(&self.number);
    }
}
