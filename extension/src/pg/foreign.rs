//! The foreign-data wrapper's callbacks: one way to scan a table of files.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::Arc;

use coldfront_archiver::ReadCounters;
use pgrx::pg_sys::{self, ForeignScanState, NodeTag, Oid, PlannerInfo, RelOptInfo, RestrictInfo};
use pgrx::{is_a, pg_extern, pg_guard};

use super::definition::{Setting, settings};
use super::error::OrRaise;
use super::expression::{Expression, columns_read};
use super::list;
use super::memory::{tie_to_current_context, zeroed};
use super::relation::{LockMode, OpenRelation, Relation};
use super::slot::Slot;
use crate::lake::scan::TableScan;
use crate::lake::table::{self, FileTable};
use crate::scan::pruning::Analyzer;

/// A scan that the engine reads the files for, so that it has no rows of its own. Any list marks a path as one.
const WITHOUT_ROWS: i32 = i32::MIN;

/// What opening the files is taken to cost, in the planner's units.
const STARTUP_COST: f64 = 100.0;

#[pg_extern]
fn file_table_handler() -> pgrx::Internal {
    let routine = zeroed::<pg_sys::FdwRoutine>();
    // SAFETY: the node is fresh.
    unsafe {
        *routine = pg_sys::FdwRoutine {
            type_: NodeTag::T_FdwRoutine,
            GetForeignRelSize: Some(estimate),
            GetForeignPaths: Some(add_path),
            GetForeignPlan: Some(make_plan),
            BeginForeignScan: Some(begin),
            IterateForeignScan: Some(next),
            ReScanForeignScan: Some(restart),
            EndForeignScan: Some(end),
            ExplainForeignScan: Some(explain),
            ..Default::default()
        };
    }
    Some(pg_sys::Datum::from(routine)).into()
}

#[pg_extern]
fn file_table_validator(options: Vec<String>, catalog: Oid) {
    let pairs = options.iter().filter_map(|option| option.split_once('='));
    let given: Vec<_> = pairs.map(|(name, value)| Setting::new(name, value)).collect();
    table::validate(&given, catalog == pg_sys::ForeignTableRelationId).or_raise();
}

pub fn options_of(table: Relation) -> Vec<Setting> {
    // SAFETY: the look-up raises an error or gives a list of options.
    unsafe { settings((*pg_sys::GetForeignTable(table.oid())).options) }
}

#[pg_guard]
unsafe extern "C-unwind" fn estimate(planner: *mut PlannerInfo, rel: *mut RelOptInfo, table: Oid) {
    let table = OpenRelation::open(table, LockMode::AccessShare);
    // SAFETY: the planner passes the relation that it is sizing.
    unsafe {
        (*rel).tuples = FileTable::of(table.get()).or_raise().estimated_rows();
        pg_sys::set_baserel_size_estimates(planner, rel);
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn add_path(planner: *mut PlannerInfo, rel: *mut RelOptInfo, _table: Oid) {
    // SAFETY: a fresh node, filled in as `create_foreignscan_path` would, whose arguments differ by version.
    unsafe {
        let node = zeroed::<pg_sys::ForeignPath>();
        let per_row = 2.0 * pg_sys::cpu_tuple_cost + (*rel).baserestrictcost.per_tuple;
        (*node).path = pg_sys::Path {
            type_: NodeTag::T_ForeignPath,
            pathtype: NodeTag::T_ForeignScan,
            parent: rel,
            pathtarget: (*rel).reltarget,
            param_info: pg_sys::get_baserel_parampathinfo(planner, rel, (*rel).lateral_relids),
            rows: (*rel).rows,
            startup_cost: STARTUP_COST,
            total_cost: STARTUP_COST + (*rel).tuples * per_row,
            ..Default::default()
        };
        pg_sys::add_path(rel, node.cast());
    }
}

/// The plan lists the columns to read, and the conditions that depend on a file's name alone.
#[pg_guard]
unsafe extern "C-unwind" fn make_plan(
    _planner: *mut PlannerInfo,
    rel: *mut RelOptInfo,
    table: Oid,
    path: *mut pg_sys::ForeignPath,
    targets: *mut pg_sys::List,
    restrictions: *mut pg_sys::List,
    outer: *mut pg_sys::Plan,
) -> *mut pg_sys::ForeignScan {
    let name_column = FileTable::of(OpenRelation::open(table, LockMode::AccessShare).get()).or_raise().name_column;
    // SAFETY: the planner passes this relation's restrictions, and the new lists are in its memory.
    unsafe {
        let (index, conditions) = ((*rel).relid, pg_sys::extract_actual_clauses(restrictions, false));
        let on_name = list::pointers::<RestrictInfo>(restrictions).filter_map(|restriction| {
            let clause = (*restriction).clause.cast::<pg_sys::Node>();
            let is_safe = pg_sys::restriction_is_securely_promotable(restriction, rel)
                && !pg_sys::contain_volatile_functions(clause)
                && !pg_sys::contain_subplans(clause);
            (is_safe && columns_read(list::of_pointers([clause]), index) == [name_column?]).then_some(clause)
        });
        let mut columns = [columns_read((*(*rel).reltarget).exprs, index), columns_read(conditions, index)]
            .concat()
            .into_iter()
            .map(i32::from)
            .collect::<Vec<_>>();
        if !(*path).fdw_private.is_null() {
            columns = vec![WITHOUT_ROWS];
        }
        let columns = columns.into_iter().fold(null_mut(), |list, number| pg_sys::lappend_int(list, number));
        pg_sys::make_foreignscan(
            targets,
            conditions,
            index,
            list::of_pointers(on_name),
            columns,
            null_mut(),
            null_mut(),
            outer,
        )
    }
}

/// Tests the conditions on a file's name.
pub struct NameTest {
    node: *mut ForeignScanState,
    conditions: *mut pg_sys::ExprState,
}

impl NameTest {
    /// `fill` stores a row with the name in the slot, in a memory context that lasts for this call.
    pub fn passes(&self, fill: impl FnOnce(Slot)) -> bool {
        // SAFETY: the node is running, and no row of its own is in its slot meanwhile.
        unsafe {
            let (context, slot) = ((*self.node).ss.ps.ps_ExprContext, (*self.node).ss.ss_ScanTupleSlot);
            let memory = super::memory::Scratch::new(c"ColdFront file name");
            let (saved, mut is_null) = (std::mem::replace(&mut (*context).ecxt_scantuple, slot), false);
            let passes = self.conditions.is_null()
                || memory.run(|| {
                    fill(Slot::from_raw(slot));
                    pg_sys::ExecEvalExpr(self.conditions, context, &mut is_null).value() != 0
                });
            (*context).ecxt_scantuple = saved;
            Slot::from_raw(slot).clear();
            passes
        }
    }
}

struct State {
    scan: TableScan,
    has_rows: bool,
    counters: Arc<ReadCounters>,
}

unsafe fn state<'a>(node: *mut ForeignScanState) -> &'a mut State {
    // SAFETY: `begin` stored it, and it lasts until `end`.
    unsafe { (*(*node).fdw_state.cast::<Option<State>>()).as_mut().expect("the scan has not ended") }
}

#[pg_guard]
unsafe extern "C-unwind" fn begin(node: *mut ForeignScanState, _flags: c_int) {
    // SAFETY: the plan is the one that `make_plan` made, and its relation is open while the node runs.
    unsafe {
        let (parent, table) = (&raw mut (*node).ss.ps, Relation::from_raw((*node).ss.ss_currentRelation));
        let plan = &*(*parent).plan.cast::<pg_sys::ForeignScan>();
        let mut analyzer =
            Analyzer::new(table.columns(), plan.scan.scanrelid as i32, |operand: Expression| operand.prepare(parent));
        let pruning = analyzer.all(&Expression::list(plan.scan.plan.qual)).or_raise();
        let names = NameTest { node, conditions: pg_sys::ExecInitQual(plan.fdw_exprs, parent) };
        let columns = list::integers(plan.fdw_private);
        let (has_rows, counters) = (columns != [WITHOUT_ROWS], Arc::default());
        let scan = TableScan::new(
            table,
            columns.into_iter().map(|number| number as i16).filter(|_| has_rows).collect(),
            pruning,
            names,
        )
        .or_raise();
        (*node).fdw_state = tie_to_current_context(State { scan, has_rows, counters }).cast();
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn next(node: *mut ForeignScanState) -> *mut pg_sys::TupleTableSlot {
    // SAFETY: the node is running. The executor has switched to memory that lasts until the next row.
    let (state, slot) = unsafe { (state(node), Slot::from_raw((*node).ss.ss_ScanTupleSlot)) };
    slot.clear();
    if state.has_rows
        && let Some(row) = state.scan.next_row(&state.counters).or_raise()
    {
        slot.store_values(row);
    }
    slot.raw()
}

#[pg_guard]
unsafe extern "C-unwind" fn restart(node: *mut ForeignScanState) {
    // SAFETY: the node is running.
    unsafe { state(node) }.scan.restart();
}

#[pg_guard]
unsafe extern "C-unwind" fn end(node: *mut ForeignScanState) {
    // SAFETY: `begin` stored it.
    drop(unsafe { (*(*node).fdw_state.cast::<Option<State>>()).take() });
}

#[pg_guard]
unsafe extern "C-unwind" fn explain(node: *mut ForeignScanState, output: *mut pg_sys::ExplainState) {
    // SAFETY: the node has begun, and the output is the running EXPLAIN's.
    unsafe {
        if (*output).analyze && state(node).has_rows {
            crate::scan::explain_reads(&state(node).counters, output);
        }
    }
}

fn is_our_routine(routine: *const pg_sys::FdwRoutine) -> bool {
    let ours: unsafe extern "C-unwind" fn(_, _) = begin;
    // SAFETY: a routine is null or valid for as long as its relation is planned or scanned.
    unsafe { routine.as_ref() }
        .and_then(|routine| routine.BeginForeignScan)
        .is_some_and(|found| std::ptr::fn_addr_eq(found, ours))
}

/// Whether a path scans a table of ours whose files the engine can read.
///
/// # Safety
/// The path is valid.
pub unsafe fn is_engine_readable(planner: *mut PlannerInfo, path: *mut pg_sys::Path) -> bool {
    // SAFETY: as the caller promised; such a path belongs to a base relation.
    unsafe {
        is_a(path.cast(), NodeTag::T_ForeignPath) && is_our_routine((*(*path).parent).fdwroutine) && {
            let table = (**(*planner).simple_rte_array.add((*(*path).parent).relid as usize)).relid;
            FileTable::of(OpenRelation::open(table, LockMode::AccessShare).get())
                .is_ok_and(|table| table.has_typed_files())
        }
    }
}

/// A copy of such a path that only tells the engine what to read.
///
/// # Safety
/// The path is one of ours.
pub unsafe fn without_rows(path: *mut pg_sys::Path) -> *mut pg_sys::Path {
    let copy = zeroed::<pg_sys::ForeignPath>();
    // SAFETY: as the caller promised; the copy is fresh.
    unsafe {
        *copy = pg_sys::ForeignPath { fdw_private: pg_sys::lappend_int(null_mut(), WITHOUT_ROWS), ..*path.cast() }
    };
    copy.cast()
}

/// The scan, if the node runs a path from [`without_rows`].
///
/// # Safety
/// The node is running, and its scan is not borrowed elsewhere during `'a`.
pub unsafe fn scan_for_engine<'a>(node: *mut pg_sys::PlanState) -> Option<&'a mut TableScan> {
    // SAFETY: the node's kind is checked first.
    unsafe {
        let is_ours = is_a(node.cast(), NodeTag::T_ForeignScanState)
            && is_our_routine((*node.cast::<ForeignScanState>()).fdwroutine);
        is_ours.then(|| state(node.cast())).filter(|state| !state.has_rows).map(|state| &mut state.scan)
    }
}
