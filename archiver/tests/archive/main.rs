//! Tests of the archive through its public interface. Random cases are seeded, and a failure names its seed.

mod damage;
mod fixtures;
mod interrupts;
mod model;
mod pruning;
mod publishing;
mod round_trip;
mod schedules;
mod sorting;
mod stores;
