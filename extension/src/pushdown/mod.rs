//! Runs parts of queries on cold rows in DuckDB.
//!
//! PostgreSQL plans the query as usual. [`placement`] then looks for the highest step of that plan which the engine can
//! take over, and puts one node in its place. The node keeps the replaced plan, and runs it whenever the engine cannot
//! give PostgreSQL's exact answer. A query that reads no cold leaf is never touched.

mod cost;
mod describe;
mod design;
mod execution;
mod expressions;
mod feeding;
mod inputs;
mod join_keys;
mod placement;
mod returned;
mod session;
mod values;

use coldfront_rewriter::allow;
pub use execution::Execution;
use pgrx::prelude::*;

use crate::pg::{engine_node, planner};

pub fn install() {
    engine_node::install();
    planner::install(placement::push_down);
}

/// The allow-list, for the view `coldfront.pushed_functions`.
#[pg_extern]
fn allow_list() -> String {
    let describe = |entry: &allow::Entry| {
        let arguments: Vec<_> = entry.arguments.iter().map(|ty| ty.name()).collect();
        serde_json::json!({ "name": entry.name, "arguments": arguments, "result": entry.result.name(), "is_aggregate": entry.is_aggregate() })
    };
    serde_json::Value::from_iter(allow::entries().iter().map(describe)).to_string()
}
