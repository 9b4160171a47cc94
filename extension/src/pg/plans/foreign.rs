//! The foreign-data wrapper. It only sizes a table of files, whose scan is a `ColdFront Scan` like a cold leaf's.

use pgrx::pg_sys::{self, NodeTag, Oid, PlannerInfo, RelOptInfo, RestrictInfo};
use pgrx::{pg_extern, pg_guard};

use super::definition::{Setting, settings};
use super::error::OrRaise;
use super::expression::columns_read;
use super::list;
use super::memory::{Scratch, zeroed};
use super::relation::{LockMode, OpenRelation, Relation};
use super::slot::Slot;
use crate::lake::table::{self, FileTable};

#[pg_extern]
fn file_table_handler() -> pgrx::Internal {
    let routine = zeroed::<pg_sys::FdwRoutine>();
    // SAFETY: the node is fresh. The other callbacks are only for foreign paths, of which we make none.
    unsafe {
        *routine = pg_sys::FdwRoutine {
            type_: NodeTag::T_FdwRoutine,
            GetForeignRelSize: Some(estimate),
            GetForeignPaths: Some(add_path),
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
unsafe extern "C-unwind" fn add_path(planner: *mut PlannerInfo, rel: *mut RelOptInfo, table: Oid) {
    let table = OpenRelation::open(table, LockMode::AccessShare);
    // SAFETY: the planner passes the relation that it is planning.
    unsafe { crate::scan::add_file_table_path(planner, rel, table.get()) };
}

/// The conditions that depend on a file's name alone, and may be tested before all others.
///
/// # Safety
/// `rel` is being planned as a scan of one of our tables, with these restrictions.
pub unsafe fn conditions_on_name(
    planner: *mut PlannerInfo,
    rel: *mut RelOptInfo,
    restrictions: *mut pg_sys::List,
) -> *mut pg_sys::List {
    // SAFETY: as the caller promised; the new list is in the planner's memory.
    unsafe {
        let table = (**(*planner).simple_rte_array.add((*rel).relid as usize)).relid;
        let name_column = FileTable::of(OpenRelation::open(table, LockMode::AccessShare).get()).or_raise().name_column;
        list::of_pointers(list::pointers::<RestrictInfo>(restrictions).filter_map(|restriction| {
            let clause = (*restriction).clause.cast::<pg_sys::Node>();
            let is_safe = pg_sys::restriction_is_securely_promotable(restriction, rel)
                && !pg_sys::contain_volatile_functions(clause)
                && !pg_sys::contain_subplans(clause);
            (is_safe && columns_read(list::of_pointers([clause]), (*rel).relid) == [name_column?]).then_some(clause)
        }))
    }
}

/// Tests the conditions on a file's name.
pub struct NameTest {
    node: *mut pg_sys::ScanState,
    conditions: *mut pg_sys::ExprState,
}

impl NameTest {
    /// # Safety
    /// The node is beginning and outlives the test, and the conditions are its plan's.
    pub unsafe fn new(node: *mut pg_sys::ScanState, conditions: *mut pg_sys::List) -> Self {
        // SAFETY: as the caller promised.
        Self { node, conditions: unsafe { pg_sys::ExecInitQual(conditions, node.cast()) } }
    }

    /// `fill` stores a row with the name in the slot, in a memory context that lasts for this call.
    pub fn passes(&self, fill: impl FnOnce(Slot)) -> bool {
        // SAFETY: the node is running, and no row of its own is in its slot meanwhile.
        unsafe {
            let (context, slot) = ((*self.node).ps.ps_ExprContext, (*self.node).ss_ScanTupleSlot);
            let memory = Scratch::new(c"ColdFront file name");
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
