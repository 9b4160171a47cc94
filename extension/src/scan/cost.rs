//! What reading a cold leaf costs, in the planner's units.

use coldfront_archiver::{Comparison, KeyTable, PAGE_ROWS};
use pgrx::pg_sys::{self, PlannerInfo, RelOptInfo, RestrictInfo};

use super::pruning::{Analyzer, Pruning};
use crate::cold::{self, Outline};
use crate::pg::error::OrRaise;
use crate::pg::expression::{Expression, columns_read};
use crate::pg::relation::Relation;
use crate::pg::{list, statistics};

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
pub(super) fn decoding(scanned: &RelOptInfo, rows: f64) -> f64 {
    // SAFETY: a relation has a target, and only this thread uses the setting.
    let (columns, unit) =
        unsafe { (list::pointers::<()>((*scanned.reltarget).exprs).len() + 1, pg_sys::cpu_operator_cost) };
    rows.min(scanned.tuples) * columns as f64 * DECODING_COST * unit
}

/// Of one page, spread over the table's leaves: a clustered column has a value, or its first rows, in only one of them.
///
/// # Safety
/// `scanned` is being planned.
pub(super) unsafe fn one_page_of_table(root: *mut PlannerInfo, scanned: &RelOptInfo) -> f64 {
    // SAFETY: a partition's parent is a base relation.
    let parent = unsafe {
        let link = (!(*root).append_rel_array.is_null()).then(|| *(*root).append_rel_array.add(scanned.relid as usize));
        link.and_then(|link| link.as_ref()).map(|link| &**(*root).simple_rel_array.add(link.parent_relid as usize))
    };
    // SAFETY: the set is valid.
    let leaves = parent.map_or(1, |parent| unsafe { pg_sys::bms_num_members(parent.live_parts) });
    decoding(scanned, PAGE) / f64::from(leaves.max(1))
}

/// The conditions that statistics can answer.
#[derive(Default)]
struct Conditions {
    clustered: Vec<*mut RestrictInfo>,
    scattered: Vec<*mut RestrictInfo>,
    /// How often the scan runs with another value for an equality, if it does.
    keyed_runs: Option<f64>,
}

/// # Safety
/// `relation` is being planned as a scan of `leaf`, and `parameters` is null or one of its own.
pub(super) unsafe fn estimate(
    root: *mut PlannerInfo,
    relation: *mut RelOptInfo,
    leaf: Relation,
    parameters: *mut pg_sys::ParamPathInfo,
) -> Estimate {
    // SAFETY: as the caller promised.
    unsafe {
        let (scanned, parameters, unit) = (&*relation, parameters.as_ref(), pg_sys::cpu_operator_cost);
        let rows = parameters.map_or(scanned.rows, |it| it.ppi_rows);
        let joining = parameters.map_or(std::ptr::null_mut(), |it| it.ppi_clauses);
        let (mut conditions, mut all_prune) = (Conditions::default(), true);
        let mut analyzer = Analyzer::new(leaf.columns(), scanned.relid as i32, drop);
        let own = list::pointers::<RestrictInfo>(scanned.baserestrictinfo).map(|clause| (clause, None));
        let clauses = own.chain(list::pointers(joining).map(|clause| (clause, parameters)));
        // Of a single page nothing can be skipped, and a table may have thousands of such leaves.
        for (clause, outer) in clauses.filter(|_| scanned.tuples > PAGE) {
            let Some(pruning) = analyzer.one(Expression::from_raw((*clause).clause)).or_raise() else {
                all_prune = false;
                continue;
            };
            if matches!(pruning, Pruning::Compare(_, Comparison::Eq, ..)) {
                let runs = outer.map(|it| outer_rows(root, it.ppi_req_outer)).or_else(|| subquery_runs(root, clause));
                conditions.keyed_runs = runs.or(conditions.keyed_runs);
            }
            let is_clustered = pruning.column().is_some_and(|column| is_clustered(leaf, column));
            if is_clustered { &mut conditions.clustered } else { &mut conditions.scattered }.push(clause);
        }
        let Conditions { clustered, scattered, keyed_runs } = conditions;
        let passing = |clauses: &[*mut RestrictInfo]| {
            let (clauses, join) = (list::of_pointers(clauses.iter().copied()), pg_sys::JoinType::JOIN_INNER);
            pg_sys::clauselist_selectivity(root, clauses, scanned.relid as i32, join, std::ptr::null_mut())
        };
        let spanned = match (clustered.is_empty(), all_prune && scattered.is_empty()) {
            (true, _) => scanned.tuples,
            (false, true) => rows,
            (false, false) => scanned.tuples * passing(&clustered),
        };
        let candidates = if all_prune { rows } else { (spanned * passing(&scattered)).max(1.0) };

        let tested = if scattered.is_empty() { 0.0 } else { spanned.min(candidates * ROW_GROUP) };
        // At worst each candidate is on a page of its own.
        let mut reading = tested * DECODING_COST * unit + decoding(scanned, spanned.min(candidates * PAGE));
        if !clustered.is_empty() {
            reading += one_page_of_table(root, scanned);
        }
        let target = &*scanned.reltarget;
        let table_bytes = scanned.tuples * (2 * target.width as usize + KeyTable::OVERHEAD_PER_ROW) as f64;
        if let Some(runs) = keyed_runs.filter(|_| table_bytes < cold::memory_for_key_tables() as f64) {
            // The lookups before the table is built cost as much again.
            let building = decoding(scanned, scanned.tuples) + scanned.tuples * INDEXING_COST * unit;
            reading = reading.min(2.0 * building / runs + decoding(scanned, candidates));
        }

        let mut joins = pg_sys::QualCost::default();
        if !joining.is_null() {
            pg_sys::cost_qual_eval(&mut joins, joining, root);
        }
        let per_candidate = pg_sys::cpu_tuple_cost
            + long_bytes(scanned, leaf) * BYTE_COST * unit
            + scanned.baserestrictcost.per_tuple
            + joins.per_tuple;
        let startup = OPENING_COST * unit + scanned.baserestrictcost.startup + joins.startup + target.cost.startup;
        Estimate { rows, startup, run: reading + candidates * per_candidate + rows * target.cost.per_tuple }
    }
}

/// The stored bytes of the long values that a query reads in each row.
///
/// # Safety
/// `scanned` is being planned as a scan of `leaf`.
unsafe fn long_bytes(scanned: &RelOptInfo, leaf: Relation) -> f64 {
    let Some(long @ [Some(_), ..]) = Outline::of(leaf).map(|files| files.long_columns) else { return 0.0 };
    // SAFETY: these are lists of expressions.
    let read = unsafe {
        let conditions = pg_sys::extract_actual_clauses(scanned.baserestrictinfo, false);
        columns_read(pg_sys::list_concat(conditions, (*scanned.reltarget).exprs), scanned.relid)
    };
    long.into_iter().flatten().filter(|(number, _)| read.contains(number)).map(|(_, bytes)| bytes).sum()
}

/// As for an index, the planner's best guess at how often a nested loop runs is the smallest of its outer tables.
///
/// # Safety
/// The relations are of this query, and their sizes are estimated.
unsafe fn outer_rows(root: *mut PlannerInfo, outer: pg_sys::Relids) -> f64 {
    // SAFETY: the array has an entry, which may be null, for each number below its size.
    unsafe {
        let numbers = list::members(outer).into_iter().filter(|&number| number < (*root).simple_rel_array_size);
        let tables = numbers.filter_map(|number| (*(*root).simple_rel_array.add(number as usize)).as_ref());
        tables.map(|table| table.rows).reduce(f64::min).unwrap_or(1.0).max(1.0)
    }
}

/// `None` unless the condition has a value from the current row of an outer query.
///
/// # Safety
/// `clause` is a condition of this query.
unsafe fn subquery_runs(root: *mut PlannerInfo, clause: *mut RestrictInfo) -> Option<f64> {
    // SAFETY: the levels above are being planned too, and have noted what this one wants of their rows.
    unsafe {
        let mut outer = std::iter::successors((*root).parent_root.as_ref(), |level| level.parent_root.as_ref());
        let is_correlated = outer.any(|level| !level.plan_params.is_null());
        (is_correlated && !pg_sys::pull_paramids((*clause).clause).is_null()).then_some(SUBQUERY_RUNS)
    }
}
