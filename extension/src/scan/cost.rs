//! What reading a cold leaf costs, in the planner's units.

use coldfront_archiver::{Comparison, KeyTable, PAGE_ROWS};

use super::pruning::{Analyzer, Pruning};
use crate::cold::{self, Outline};
use crate::pg::error::OrRaise;
use crate::pg::path::unit_costs;
use crate::pg::relation::Relation;
use crate::pg::scans::{Clause, PlannedScan};
use crate::pg::statistics;

/// Of decompressing one value, in units of `cpu_operator_cost`.
const DECODING_COST: f64 = 0.8;
/// Of each stored byte of a long value, and of looking at it, likewise.
const BYTE_COST: f64 = 1.5;
/// Of putting a row in a key table, likewise.
const INDEXING_COST: f64 = 2.0;
/// Of finding the files and the tombstones, likewise.
const OPENING_COST: f64 = 400.0;

const PAGE: f64 = PAGE_ROWS as f64;
/// Bloom filters rule out whole row groups, which have about this many rows.
const ROW_GROUP: f64 = 32.0 * PAGE;
/// How often a correlated subquery is taken to run. It is planned before that is known.
const SUBQUERY_RUNS: f64 = 1000.0;
/// A column that follows the order of the rows this closely has pages whose bounds hardly overlap.
const CLUSTERED_CORRELATION: f64 = 0.99;

pub(super) struct Estimate {
    pub rows: f64,
    pub startup: f64,
    pub run: f64,
}

/// Whether neighbouring values of the column are in the same page.
pub(super) fn is_clustered(leaf: Relation, column: i16) -> bool {
    Outline::of(leaf).is_some_and(|files| files.sorted_by == Some(column))
        || statistics::correlation(leaf.oid(), column).is_some_and(|it| it.abs() >= CLUSTERED_CORRELATION)
}

/// Of decoding what the query needs of so many rows.
fn decoding(scan: PlannedScan, rows: f64) -> f64 {
    rows.min(scan.rel.stored_rows()) * (scan.target_length() + 1) as f64 * DECODING_COST * unit_costs().1
}

/// Of one page, spread over the table's leaves: a clustered column has a value, or its first rows, in only one of them.
pub(super) fn one_page_of_table(scan: PlannedScan) -> f64 {
    decoding(scan, PAGE) / f64::from(scan.partitions_alike())
}

/// The conditions that statistics can answer.
#[derive(Default)]
struct Conditions {
    clustered: Vec<Clause>,
    scattered: Vec<Clause>,
    /// Whether there is also one that they cannot.
    has_others: bool,
    /// How often the scan runs with another value for an equality, if it does.
    keyed_runs: Option<f64>,
}

impl Conditions {
    fn of(scan: PlannedScan, leaf: Relation) -> Self {
        let (mut found, mut analyzer) = (Self::default(), Analyzer::new(leaf.columns(), scan.rel.number(), drop));
        let clauses = scan.own_clauses().map(|it| (it, false)).chain(scan.join_clauses().map(|it| (it, true)));
        // Of a single page nothing can be skipped, and a table may have thousands of such leaves.
        for (clause, is_join) in clauses.filter(|_| scan.rel.stored_rows() > PAGE) {
            let Some(pruning) = analyzer.one(clause.expression()).or_raise() else {
                found.has_others = true;
                continue;
            };
            if matches!(pruning, Pruning::Compare(_, Comparison::Eq, ..)) {
                let runs =
                    if is_join { Some(loops(scan)) } else { scan.is_correlated(clause).then_some(SUBQUERY_RUNS) };
                found.keyed_runs = runs.or(found.keyed_runs);
            }
            let is_clustered = pruning.column().is_some_and(|column| is_clustered(leaf, column));
            if is_clustered { &mut found.clustered } else { &mut found.scattered }.push(clause);
        }
        found
    }
}

pub(super) fn estimate(scan: PlannedScan, leaf: Relation) -> Estimate {
    let (rows, stored, target, (per_row, unit)) = (scan.rows(), scan.rel.stored_rows(), scan.target(), unit_costs());
    let Conditions { clustered, scattered, has_others, keyed_runs } = Conditions::of(scan, leaf);
    let spanned = match (clustered.is_empty(), !has_others && scattered.is_empty()) {
        (true, _) => stored,
        (false, true) => rows,
        (false, false) => stored * scan.share_passing(&clustered),
    };
    let candidates = if has_others { (spanned * scan.share_passing(&scattered)).max(1.0) } else { rows };

    let tested = if scattered.is_empty() { 0.0 } else { spanned.min(candidates * ROW_GROUP) };
    // At worst each candidate is on a page of its own.
    let mut reading = tested * DECODING_COST * unit + decoding(scan, spanned.min(candidates * PAGE));
    if !clustered.is_empty() {
        reading += one_page_of_table(scan);
    }
    let table_bytes = stored * (2 * target.width as usize + KeyTable::OVERHEAD_PER_ROW) as f64;
    if let Some(runs) = keyed_runs.filter(|_| table_bytes < cold::memory_for_key_tables() as f64) {
        // The lookups before the table is built cost as much again.
        let building = decoding(scan, stored) + stored * INDEXING_COST * unit;
        reading = reading.min(2.0 * building / runs + decoding(scan, candidates));
    }

    let (own, joins) = scan.clause_costs();
    let per_candidate = per_row + long_bytes(scan, leaf) * BYTE_COST * unit + own.per_tuple + joins.per_tuple;
    let startup = OPENING_COST * unit + own.startup + joins.startup + target.cost.startup;
    Estimate { rows, startup, run: reading + candidates * per_candidate + rows * target.cost.per_tuple }
}

/// The stored bytes of the long values that a query reads in each row.
fn long_bytes(scan: PlannedScan, leaf: Relation) -> f64 {
    let Some(long @ [Some(_), ..]) = Outline::of(leaf).map(|files| files.long_columns) else { return 0.0 };
    let read = scan.columns_read();
    long.into_iter().flatten().filter(|(number, _)| read.contains(number)).map(|(_, bytes)| bytes).sum()
}

/// As for an index, the planner's best guess at how often a nested loop runs is the smallest of its outer tables.
fn loops(scan: PlannedScan) -> f64 {
    scan.outer_tables().map(|table| table.estimated_rows()).reduce(f64::min).unwrap_or(1.0).max(1.0)
}
