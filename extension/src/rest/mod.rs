//! Publishing tables to Iceberg REST catalogs.
//!
//! A catalog is told only of metadata that PostgreSQL has committed, and nothing that it says changes a table. An entry
//! is recorded before the catalog hears of it and forgotten after it is withdrawn, so a crash only repeats a request.

mod catalogs;
mod entries;

pub use entries::{synchronize, withdraw_abandoned};
