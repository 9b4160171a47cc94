//! End-to-end tests: each talks SQL to a real server that has the extension installed.

#[path = "../harness/mod.rs"]
mod harness;

mod bulk_loads;
mod catalog_views;
mod clients;
mod conformance;
mod cutover;
mod ddl;
mod durability;
mod exporting;
mod faults;
mod files;
mod fixtures;
mod flushing;
mod generator;
mod iceberg_tables;
mod isolation;
mod keys;
mod lifecycle;
mod lookups;
mod manual;
mod object_stores;
mod out_of_range;
mod parquet_files;
mod passes;
mod pruning;
mod publishing;
mod pushdown;
mod registration;
mod rest_catalogs;
mod secrets;
mod secure_stores;
mod self_test;
mod stress;
mod tier_views;
mod tpch;
mod traps;
mod types;
mod versions;
mod warehouse;
mod worker;
