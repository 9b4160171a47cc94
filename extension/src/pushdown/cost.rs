//! What a query in the engine costs, in the planner's units.

use super::describe::Description;
use crate::pg::path::{Path, unit_costs};

/// Starting a statement takes a few milliseconds, in which PostgreSQL would handle this many rows.
const START_IN_ROWS: f64 = 60_000.0;
/// The engine filters, joins and aggregates file rows in this share of the time that PostgreSQL takes to scan them.
const SHARE_OF_SCAN: f64 = 0.15;

pub fn start() -> f64 {
    START_IN_ROWS * unit_costs().0
}

pub fn of_fraction(path: Path, fraction: f64) -> f64 {
    let (startup, total) = path.costs();
    startup + fraction * (total - startup)
}

/// The costs up to the first row and up to the last. A `blocking` query reads all its input before it returns a row.
pub fn estimate(description: &Description, returned_rows: f64, blocking: bool) -> (f64, f64) {
    let (row, operator) = unit_costs();
    let moving = |rows: f64, columns: usize| rows * (row + 2.0 * operator * columns as f64);
    let mut work = description.sources.joined_rows * operator;
    for (heap, files) in &description.sources.inputs {
        work += heap.costs().1 + moving(heap.rows(), heap.target().len());
        work +=
            files.iter().flat_map(|files| &files.leaves).map(|leaf| leaf.path.costs().1 * SHARE_OF_SCAN).sum::<f64>();
    }
    // A row that comes back costs as much as it would have in PostgreSQL's scan, and is remembered besides. Groups are
    // charged only what PostgreSQL charges for its own, since it takes most expressions to make one of every row.
    let returning = if blocking { returned_rows * row } else { 2.0 * moving(returned_rows, description.outputs.len()) };
    let start = start();
    let total = start + work + returning;
    (if blocking { total } else { start }, total)
}
