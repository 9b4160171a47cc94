//! Transactions, snapshots and locks.

pub mod lock;
pub mod predicate;
pub mod snapshot;
pub mod transaction;

use super::*;
