//! A safe view of what the planner knows when it weighs the scan of one table.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, QualCost};

use super::expression::{Expression, columns_read};
use super::list;
use super::planner::{Planner, Rel};
use super::syntax::optional;

/// A condition, with what the planner has noted about it.
#[derive(Clone, Copy)]
pub struct Clause(*mut pg_sys::RestrictInfo);

/// A scan of a table, perhaps on the inner side of a nested loop.
#[derive(Clone, Copy)]
pub struct PlannedScan {
    pub rel: Rel,
    parameters: *mut pg_sys::ParamPathInfo,
}

impl Clause {
    pub fn expression(self) -> Expression {
        // SAFETY: the planner keeps both.
        unsafe { Expression::from_raw((*self.0).clause) }
    }
}

impl PlannedScan {
    /// # Safety
    /// `table` is a base relation of the level that `root` is planning, and `parameters` is null or one of its own.
    pub unsafe fn from_raw(
        root: *mut pg_sys::PlannerInfo,
        table: *mut pg_sys::RelOptInfo,
        parameters: *mut pg_sys::ParamPathInfo,
    ) -> Self {
        Self { rel: Rel(table, Planner(root)), parameters }
    }

    pub fn planner(self) -> Planner {
        self.rel.1
    }

    fn parameters(&self) -> Option<&pg_sys::ParamPathInfo> {
        // SAFETY: as promised to `from_raw`.
        unsafe { self.parameters.as_ref() }
    }

    /// That one run returns.
    pub fn rows(self) -> f64 {
        self.parameters().map_or(self.rel.estimated_rows(), |it| it.ppi_rows)
    }

    pub fn target(&self) -> &pg_sys::PathTarget {
        // SAFETY: every relation has a target.
        unsafe { &*self.rel.info().reltarget }
    }

    pub fn target_length(self) -> usize {
        // SAFETY: the target has a list of expressions.
        unsafe { list::pointers::<()>(self.target().exprs) }.len()
    }

    pub fn own_clauses(self) -> impl Iterator<Item = Clause> {
        // SAFETY: the list holds these.
        unsafe { list::pointers(self.rel.info().baserestrictinfo) }.map(Clause)
    }

    /// Those that take values from the outer side.
    pub fn join_clauses(self) -> impl Iterator<Item = Clause> {
        // SAFETY: the list holds these.
        unsafe { list::pointers(self.parameters().map_or(null_mut(), |it| it.ppi_clauses)) }.map(Clause)
    }

    /// Of testing its own clauses, and of those of the join.
    pub fn clause_costs(self) -> (QualCost, QualCost) {
        let mut joins = QualCost::default();
        if let Some(parameters) = self.parameters() {
            // SAFETY: the clauses are of this level.
            unsafe { pg_sys::cost_qual_eval(&mut joins, parameters.ppi_clauses, self.planner().0) };
        }
        (self.rel.info().baserestrictcost, joins)
    }

    /// The share of the table's rows that pass them all.
    pub fn share_passing(self, clauses: &[Clause]) -> f64 {
        let (clauses, join) = (list::of_pointers(clauses.iter().map(|it| it.0)), pg_sys::JoinType::JOIN_INNER);
        // SAFETY: the clauses are of this level.
        unsafe { pg_sys::clauselist_selectivity(self.planner().0, clauses, self.rel.number(), join, null_mut()) }
    }

    /// The columns that its own clauses and its target read.
    pub fn columns_read(self) -> Vec<i16> {
        // SAFETY: these are lists of expressions, and the first is a new one.
        unsafe {
            let conditions = pg_sys::extract_actual_clauses(self.rel.info().baserestrictinfo, false);
            columns_read(pg_sys::list_concat(conditions, self.target().exprs), self.rel.info().relid)
        }
    }

    /// The tables that it takes values from.
    pub fn outer_tables(self) -> impl Iterator<Item = Rel> {
        // SAFETY: the set is null or valid.
        let numbers = unsafe { list::members(self.parameters().map_or(null_mut(), |it| it.ppi_req_outer)) };
        let (all, size) = (self.planner().info().simple_rel_array, self.planner().info().simple_rel_array_size);
        // SAFETY: the array has an entry, which may be null, for each number below its size.
        let tables = numbers.into_iter().filter(move |&it| it < size).map(move |it| unsafe { *all.add(it as usize) });
        tables.filter(|table| !table.is_null()).map(move |table| Rel(table, self.planner()))
    }

    /// Whether the clause has a value from the current row of an outer query.
    pub fn is_correlated(self, clause: Clause) -> bool {
        // SAFETY: the levels above are being planned too, and have noted what this one wants of their rows.
        unsafe {
            let above = self.planner().info().parent_root.as_ref();
            std::iter::successors(above, |level| level.parent_root.as_ref()).any(|level| !level.plan_params.is_null())
                && !pg_sys::pull_paramids((*clause.0).clause).is_null()
        }
    }

    /// How many partitions of its parent are left after pruning, itself included.
    pub fn partitions_alike(self) -> i32 {
        // SAFETY: the set is valid.
        self.rel.parent().map_or(1, |parent| unsafe { pg_sys::bms_num_members(parent.info().live_parts) }).max(1)
    }

    /// The table that the query names, if this is that or part of it, and the query reads no other.
    pub fn only_table(self) -> Option<Rel> {
        // SAFETY: the set is valid.
        let is_alone = unsafe { pg_sys::bms_num_members(self.planner().info().all_baserels) } == 1;
        let named = std::iter::successors(Some(self.rel), |rel| rel.parent()).last();
        named.filter(|named| is_alone && named.table().is_some())
    }
}

impl Planner {
    /// The level's `LIMIT` and `OFFSET`, whichever it has.
    pub fn limit_and_offset(self) -> Vec<Expression> {
        // SAFETY: each is null or an expression.
        [self.query().limitCount, self.query().limitOffset]
            .into_iter()
            .filter_map(|it| unsafe { optional(it) })
            .collect()
    }

    /// Their sum as far as it is known, and otherwise negative.
    pub fn rows_wanted(self) -> f64 {
        self.info().limit_tuples
    }
}
