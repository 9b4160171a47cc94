//! The records of our catalog, as `sql/10-catalog.sql` defines them.

pub mod directory;
pub mod policy;
pub mod storage;
