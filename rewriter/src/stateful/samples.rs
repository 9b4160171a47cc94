//! The floats of each group, gathered once for all the percentiles that are taken of them.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::State;
use crate::engine::{Registered, lock};
use crate::exact::{Declined, Exact, percentile};

#[derive(Default)]
pub struct Samples {
    rows: AtomicUsize,
    groups: Mutex<Vec<Arc<Mutex<Vec<f64>>>>>,
}

impl Samples {
    /// Counts further rows, and returns how many there have been.
    pub fn count(&self, rows: usize) -> usize {
        self.rows.fetch_add(rows, Relaxed) + rows
    }

    /// Returns the group's number.
    pub fn keep(&self, values: Vec<f64>) -> i64 {
        // An empty group is not free, and there may be any number of them.
        self.count(8);
        let mut groups = lock(&self.groups);
        groups.push(Arc::new(values.into()));
        groups.len() as i64 - 1
    }
}

pub struct Access(Arc<Samples>);

impl State for Access {
    fn open(number: i64, _: usize) -> Exact<Self> {
        Registered::find(number).map(Self).ok_or(Declined)
    }
}

impl Access {
    fn group(&self, number: i64) -> Exact<Arc<Mutex<Vec<f64>>>> {
        lock(&self.0.groups).get(number as usize).cloned().ok_or(Declined)
    }
}

pub fn continuous(access: &mut Access, fraction: f64, group: i64) -> Exact<Option<f64>> {
    percentile::continuous(&mut lock(&*access.group(group)?), fraction)
}

pub fn discrete(access: &mut Access, fraction: f64, group: i64) -> Exact<Option<f64>> {
    percentile::discrete_of_floats(&mut lock(&*access.group(group)?), fraction)
}
