//! Moving rows to files and back, by a call or on a schedule.

mod cutover;
mod exporting;
mod flushing;
mod passes;
mod worker;
