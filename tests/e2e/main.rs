//! End-to-end tests: each talks SQL to a real server that has the extension installed.

#[path = "../harness/mod.rs"]
mod harness;

mod archiving;
mod clients;
mod conformance;
mod ddl;
mod durability;
mod faults;
mod files;
mod fixtures;
mod generator;
mod lifecycle;
mod management;
mod manual;
mod publishing;
mod pushdown;
mod scans;
mod self_test;
mod stores;
mod types;
mod versions;
mod writes;
