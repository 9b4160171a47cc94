//! Transactions, snapshots and locks.

pub mod lock;
pub mod lock_watch;
pub mod predicate;
pub mod snapshot;
pub mod transaction;

use super::*;
