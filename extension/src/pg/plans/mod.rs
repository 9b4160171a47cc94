//! The planner's structures, and our nodes in a plan.

pub mod engine_node;
pub mod executor;
pub mod explain;
pub mod expression;
pub mod foreign;
pub mod path;
pub mod planner;
pub mod scans;
pub mod syntax;

use super::*;
