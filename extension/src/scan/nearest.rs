//! Recognises `ORDER BY <column> <distance> <vector> LIMIT <count>` on one table, and tells its scan.
//!
//! The plan stays a sort and a limit over the scan. The scan merely leaves out rows that the limit would discard.

use std::ffi::CStr;
use std::rc::Rc;

use pgrx::is_a;
use pgrx::pg_sys::{self, NodeTag, Oid, PlannerInfo, RelOptInfo};

use crate::cold::Nearest;
use crate::pg::error::Result;
use crate::pg::expression::{Expression, Prepared, Shape};
use crate::pg::memory::Scratch;
use crate::pg::relation::Columns;
use crate::pg::{list, names};
use crate::types::{Metric, StoredType, TypeOptions};

/// Among a plan's flags: only the leader of a parallel query can evaluate the search's expressions.
const LEADER_ONLY: u32 = 1 << 17;

/// With a larger limit most pages are read anyway.
const MOST_WANTED: i64 = 10_000;

/// pgvector's operators.
const METRICS: [(&CStr, Metric); 3] =
    [(c"<->", Metric::Euclidean), (c"<#>", Metric::NegativeInnerProduct), (c"<=>", Metric::Cosine)];

/// If the query is such a search, gives the scan of `relation` the distance, the limit and any offset.
///
/// # Safety
/// `scan` is the plan being made for `relation`, a cold leaf of the query `root`.
pub(super) unsafe fn plan(
    root: *mut PlannerInfo,
    relation: *mut RelOptInfo,
    scan: &mut pg_sys::CustomScan,
) -> Option<()> {
    // SAFETY: the planner's structures are valid, each node's tag is checked before it is read, and only copies change.
    unsafe {
        let query = &*(*root).parse;
        let order = list::pointers::<pg_sys::SortGroupClause>(query.sortClause).next()?;
        let is_ascending = (*order).sortop == Oid::from(pg_sys::Float8LessOperator) && !(*order).nulls_first;
        if !is_ascending || !limits_scanned_rows(query) || list::members((*root).all_baserels).len() != 1 {
            return None;
        }
        let distance = pg_sys::copyObjectImpl(pg_sys::get_sortgroupclause_expr(order, (*root).processed_tlist).cast());
        let Search { column, from, .. } = Search::of(Expression::from_raw(distance.cast()))?;
        let column = &mut *column.raw().cast::<pg_sys::Var>();
        let table = |position: usize| &**(*root).simple_rte_array.add(position);
        let named = table(column.varno as usize);
        if named.rtekind != pg_sys::RTEKind::RTE_RELATION || !from.is_fixed_for(column.varno) {
            return None;
        }
        let name = names::owned_text(pg_sys::get_attname(named.relid, column.varattno, true))?;
        column.varattno = names::column_number(table((*relation).relid as usize).relid, &name)?;
        column.varno = (*relation).relid as i32;

        let counts = [query.limitCount, query.limitOffset].into_iter().filter(|count| !count.is_null());
        if !counts.clone().all(|count| Expression::from_raw(count.cast()).is_fixed_for(column.varno)) {
            return None;
        }
        scan.custom_exprs =
            list::of_pointers([distance].into_iter().chain(counts.map(|it| pg_sys::copyObjectImpl(it.cast()))));
        scan.flags &= !pg_sys::CUSTOMPATH_SUPPORT_BACKWARD_SCAN;
        if !pg_sys::is_parallel_safe(root, scan.custom_exprs.cast()) {
            scan.flags |= LEADER_ONLY;
        }
        Some(())
    }
}

/// Whether the query's limit counts rows just as its scans return them.
fn limits_scanned_rows(query: &pg_sys::Query) -> bool {
    let reshaping = [query.groupClause, query.groupingSets, query.distinctClause, query.rowMarks];
    !query.limitCount.is_null()
        && reshaping.iter().all(|clause| clause.is_null())
        && query.havingQual.is_null()
        && !(query.hasAggs || query.hasWindowFuncs || query.hasTargetSRFs)
}

/// The parts of a distance.
struct Search {
    metric: Metric,
    column: Expression,
    from: Expression,
}

impl Search {
    fn of(distance: Expression) -> Option<Self> {
        let Shape::Operator { operator, left, right, .. } = distance.shape() else { return None };
        // SAFETY: catalog look-ups, and tests of the tags of valid nodes.
        unsafe {
            let pgvector = pg_sys::get_extension_oid(c"vector".as_ptr(), true);
            if pgvector == Oid::INVALID
                || pg_sys::getExtensionOfObject(pg_sys::OperatorRelationId, operator) != pgvector
            {
                return None;
            }
            let name = CStr::from_ptr(pg_sys::get_opname(operator));
            let &(_, metric) = METRICS.iter().find(|(listed, _)| *listed == name)?;
            let (column, from) = if is_a(left.raw(), NodeTag::T_Var) { (left, right) } else { (right, left) };
            is_a(column.raw(), NodeTag::T_Var).then_some(Self { metric, column, from })
        }
    }
}

/// A scan's part in a search.
pub(super) struct Searching {
    metric: Metric,
    column: i16,
    stored: StoredType,
    from: Prepared,
    distance: Prepared,
    /// The limit, and any offset.
    counts: Vec<Prepared>,
    current: Option<Rc<Nearest>>,
    memory: Scratch,
}

impl Searching {
    /// # Safety
    /// `node` is one of ours that has begun, and outlives the result. `columns` are its leaf's.
    pub unsafe fn of(node: *mut pg_sys::CustomScanState, columns: Columns) -> Result<Option<Self>> {
        // SAFETY: the expressions are those of the node's plan.
        unsafe {
            let plan = &*(*node).ss.ps.plan.cast::<pg_sys::CustomScan>();
            let may_evaluate = plan.flags & LEADER_ONLY == 0 || pg_sys::ParallelWorkerNumber < 0;
            let (&[distance, ref counts @ ..], true) = (&Expression::list(plan.custom_exprs)[..], may_evaluate) else {
                return Ok(None);
            };
            let Some(Search { metric, column, from }) = Search::of(distance) else { return Ok(None) };
            let Some(column) = columns.get((*column.raw().cast::<pg_sys::Var>()).varattno) else { return Ok(None) };
            let stored = StoredType::of(column.type_oid, column.typmod, &TypeOptions::default())?;
            Ok(stored.is_vector().then(|| Self {
                metric,
                column: column.number,
                stored,
                from: from.prepare(node.cast()),
                distance: distance.prepare(node.cast()),
                counts: counts.iter().map(|count| count.prepare(node.cast())).collect(),
                current: None,
                memory: Scratch::new(c"ColdFront distance"),
            }))
        }
    }

    /// Begins a search under the current parameters, unless they make it pointless.
    pub fn restart(&mut self) -> Option<Rc<Nearest>> {
        self.memory.reset();
        self.current = self.memory.run(|| {
            let count = |count: &Prepared| count.evaluate().map(|value| value.value() as i64);
            let wanted = count(&self.counts[0])?.checked_add(self.counts.get(1).and_then(count).unwrap_or(0))?;
            let from = (1..=MOST_WANTED).contains(&wanted).then(|| self.from.evaluate())??;
            Some(Rc::new(Nearest::new(self.column, self.stored.probe(from, self.metric), wanted as usize)))
        });
        self.current.clone()
    }

    /// The row in the scan's slot has passed the quals.
    pub fn report_row(&mut self) {
        self.memory.reset();
        if let Some((search, distance)) =
            self.current.as_ref().and_then(|it| Some((it, self.memory.run(|| self.distance.evaluate())?)))
        {
            search.report(f64::from_bits(distance.value() as u64));
        }
    }
}
