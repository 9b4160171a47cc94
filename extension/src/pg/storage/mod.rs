//! Relations, their heaps and indexes, and the rows in them.

pub mod deform;
pub mod heap;
pub mod index;
pub mod key_share;
pub mod page;
pub mod record;
pub mod relation;
pub mod replication;
pub mod rewrite;
pub mod slot;
pub mod tid;
pub mod versions;

use super::*;
