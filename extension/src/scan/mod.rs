//! `Custom Scan (ColdFront Scan)`: how queries read a cold leaf, or a foreign table, which is like one without a delta.
//!
//! It decodes only the columns that are needed, and skips files, row groups and pages. It replaces
//! every other way to scan the leaf, since its indexes cover only the delta.
//!
//! `paths`, `node` and `tier` are the callbacks of the planner and the executor. The other modules are safe code.

mod contents;
mod cost;
mod node;
mod paths;
mod pruning;
mod ranking;
mod reader;
mod tier;

pub use node::{scanned_file_table, scanned_leaf};
pub use paths::{add_file_table_path, delta_only, is_cold_scan};

const NAME: &std::ffi::CStr = c"ColdFront Scan";

pub fn install() {
    paths::install();
    node::install();
}
