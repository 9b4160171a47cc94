//! What a query in the engine costs, in the planner's units.

use super::describe::Description;
use crate::pg::path::{Path, unit_costs};
use crate::pg::planner::Planner;

/// Starting a statement takes a few milliseconds, in which PostgreSQL would handle this many rows.
const START_IN_ROWS: f64 = 60_000.0;
/// The engine filters, joins and aggregates file rows in this share of the time that PostgreSQL takes to scan them.
const SHARE_OF_SCAN: f64 = 0.15;
/// Rows from PostgreSQL are fed to the engine while its threads are at work on the files.
const SHARE_WHILE_FEEDING: f64 = 0.5;
/// In a short lookup nearly all the time goes into decoding, which is no faster for the engine.
const STARTS_TO_ONLY_FILTER: f64 = 4.0;

pub fn start() -> f64 {
    START_IN_ROWS * unit_costs().0
}

pub fn of_fraction(path: Path, fraction: f64) -> f64 {
    let (startup, total) = path.costs();
    startup + fraction * (total - startup)
}

/// The costs up to the first row and up to the last. A `blocking` query reads all its input before it returns a row.
pub fn estimate(planner: Planner, description: &Description, kept_rows: f64, blocking: bool) -> (f64, f64) {
    let (row, operator) = unit_costs();
    let moving = |rows: f64, columns: usize| rows * (row + 2.0 * operator * columns as f64);
    let (mut work, mut scanning, mut file_rows) = (description.sources.joined_rows * operator, 0.0, 1.0);
    for (heap, files) in &description.sources.inputs {
        work += heap.costs().1 + SHARE_WHILE_FEEDING * moving(heap.rows(), heap.target().len());
        for leaf in files.iter().flat_map(|files| &files.leaves) {
            (scanning, file_rows) = (scanning + leaf.path.costs().1, file_rows + leaf.path.rel().stored_rows());
        }
    }
    work += scanning * SHARE_OF_SCAN;
    // A row that comes back costs as much as it would have in PostgreSQL's scan, and is remembered besides. Groups are
    // charged only what PostgreSQL charges for its own, since it takes most expressions to make one of every row.
    let returned_rows = kept_rows / planner.share_passing(&description.leftover_conditions);
    let returning = match blocking {
        true => returned_rows * row,
        false => scanning * (returned_rows / file_rows).min(1.0) + moving(returned_rows, description.outputs.len()),
    };
    let start = if blocking { start() } else { STARTS_TO_ONLY_FILTER * start() };
    let total = start + work + returning;
    (if blocking { total } else { start }, total)
}
