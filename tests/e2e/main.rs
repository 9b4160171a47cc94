//! End-to-end tests: each talks SQL to a real server that has the extension installed.

#![allow(dead_code)]

#[path = "../harness/mod.rs"]
mod harness;

mod conformance;
mod fixtures;
mod secrets;
mod self_test;
