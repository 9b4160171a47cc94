//! How good the first sort key of a row has to be for it to stand a chance of being among the first rows.
//!
//! The statement shows it every row of files that passes the conditions, once. Their readers ask it what to skip.

use std::sync::{Arc, Mutex};

use super::State;
use crate::Value;
use crate::engine::{Registered, lock};
use crate::exact::{Declined, Exact, float};

/// A key's place in the order. The lower, the earlier.
type Rank = i128;

#[derive(Debug)]
pub struct Frontier {
    pub descending: bool,
    pub nulls_first: bool,
    is_float: bool,
    wanted_rows: usize,
    /// The ranks of the best rows so far, the worst of them last once there are enough.
    best: Mutex<Vec<Rank>>,
}

/// The rows that can still be among the first.
#[derive(Debug, PartialEq)]
pub enum Chance {
    All,
    /// Those whose key is this or comes before it.
    UpTo(Value),
    OnlyNulls,
}

impl PartialEq for Frontier {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Frontier {
    pub(crate) fn new(descending: bool, nulls_first: bool, is_float: bool, wanted_rows: usize) -> Self {
        Self { descending, nulls_first, is_float, wanted_rows, best: Mutex::default() }
    }

    #[inline(always)]
    fn rank(&self, key: Option<i64>) -> Rank {
        match key {
            Some(key) if self.descending => -Rank::from(key),
            Some(key) => key.into(),
            None if self.nulls_first => Rank::MIN,
            None => Rank::MAX,
        }
    }

    fn worst(&self) -> Rank {
        lock(&self.best).get(self.wanted_rows - 1).copied().unwrap_or(Rank::MAX)
    }

    pub fn chance(&self) -> Chance {
        let key = match self.worst() {
            Rank::MAX => return Chance::All,
            Rank::MIN => return Chance::OnlyNulls,
            rank if self.descending => -rank,
            rank => rank,
        };
        Chance::UpTo(if self.is_float { Value::Float(float::of_sort_key(key as i64)) } else { Value::Integer(key) })
    }
}

pub struct Access {
    frontier: Arc<Frontier>,
    worst: Rank,
    better: Vec<Rank>,
}

impl State for Access {
    fn open(number: i64, _: usize) -> Exact<Self> {
        let frontier = Registered::<Frontier>::find(number).ok_or(Declined)?;
        Ok(Self { worst: frontier.worst(), frontier, better: Vec::new() })
    }
}

impl Drop for Access {
    fn drop(&mut self) {
        let (mut best, wanted) = (lock(&self.frontier.best), self.frontier.wanted_rows);
        best.extend(&self.better);
        if !self.better.is_empty() && best.len() >= wanted {
            best.select_nth_unstable(wanted - 1);
            best.truncate(wanted);
        }
    }
}

/// Whether the row can be among the first. A tie can, since later keys may favour it.
#[inline(always)]
pub fn admits(access: &mut Access, key: Option<i64>) -> Exact<bool> {
    let rank = access.frontier.rank(key);
    if rank < access.worst {
        access.better.push(rank);
    }
    Ok(rank <= access.worst)
}
