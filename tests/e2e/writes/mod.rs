//! Changing cold rows, alone and among other sessions.

mod bulk_loads;
mod isolation;
mod keys;
mod stress;
mod traps;
