//! Tests of the archive through its public interface. Random cases are seeded, and a failure names its seed.

mod damage;
mod fixtures;
mod interrupts;
mod model;
#[allow(dead_code, reason = "shared with the end-to-end tests")]
#[path = "../../../tests/harness/object_stores.rs"]
mod object_stores;
#[allow(dead_code, reason = "shared with the end-to-end tests")]
#[path = "../../../tests/harness/proxy.rs"]
mod proxy;
mod pruning;
mod publishing;
mod remote;
mod round_trip;
mod schedules;
mod sorting;
mod stores;
mod web_hosts;
