//! Reading cold rows with `ColdFront Scan`.

mod lookups;
mod pruning;
