//! Faults that users met in similar products. Each is checked against a plain twin, and against its known answer.

mod constraints;
mod drivers;
mod engine_errors;
mod lifecycle;
mod transactions;
mod wrong_rows;
