//! What the end-to-end tests and the benchmarks share: private servers, a client, a plain twin to compare
//! with, and independent readers of the archive. `docs/development.md` shows how to use them.
//!
//! Everything here panics when it fails, since that is how a test fails.

#![allow(dead_code, unused_imports, reason = "the tests and the benchmarks each use a part")]

mod client;
mod database;
mod icu;
pub mod object_stores;
mod outcome;
pub mod proxy;
mod readers;
mod server;
pub mod tpch;
mod twin;
mod wire;

use std::time::{Duration, Instant};

pub use client::{Address, Client, split_statements};
pub use database::Database;
pub use outcome::{Column, Outcome, Report};
pub use readers::{IcebergScan, ask, describe_parquet, python, read_parquet_column};
pub use server::{Server, succeed};
pub use twin::Twin;

/// A generous bound on anything that should happen soon. It only stops a broken test from hanging.
pub const PATIENCE: Duration = Duration::from_secs(150);

/// Returns once `condition` holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(1), Duration::from_millis(200)));
    }
}

/// Quotes text as an SQL literal.
pub fn literal(text: &str) -> String {
    postgres_protocol::escape::escape_literal(text)
}

/// Quotes text as an SQL identifier.
pub fn identifier(name: &str) -> String {
    postgres_protocol::escape::escape_identifier(name)
}

/// The names and queries of a script in which each query follows a comment that names it.
pub fn named_queries(script: &str) -> impl Iterator<Item = (&str, &str)> {
    let sections = script.split("\n-- ").filter_map(|section| section.split_once('\n'));
    sections.map(|(name, query)| (name, query.trim())).filter(|(_, query)| !query.is_empty())
}

/// A number from the environment, by which a test can be run for longer or with another seed.
pub fn number_from_environment(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

/// A path that `scripts/env.sh` exports.
pub fn environment(name: &str) -> std::path::PathBuf {
    std::env::var_os(name).unwrap_or_else(|| panic!("{name} is not set: run `make e2e T=<filter>`")).into()
}
