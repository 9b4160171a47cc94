//! Recognises `ORDER BY ... LIMIT` on one table, by a vector's distance or by a clustered column, and tells its scans.
//!
//! The plan stays a sort and a limit over the scan. The scan merely leaves out rows that the limit would discard.

use std::ffi::CStr;
use std::rc::Rc;

use pgrx::is_a;
use pgrx::pg_sys::{self, NodeTag, Oid, PlannerInfo, RelOptInfo};

use super::cost;
use crate::cold::{Measure, Search};
use crate::pg::error::Result;
use crate::pg::expression::{Expression, Prepared, Shape, default_order, strategy};
use crate::pg::memory::{Scratch, zeroed};
use crate::pg::relation::{Columns, Relation};
use crate::pg::{list, names};
use crate::types::{Metric, StoredType, TypeOptions};

/// Among a plan's flags: only the leader of a parallel query can evaluate the search's expressions.
const LEADER_ONLY: u32 = 1 << 17;
/// Among a path's and a plan's flags: rows are ranked by a column's value, in the order that the next two give.
const BY_VALUE: u32 = 1 << 18;
const DESCENDING: u32 = 1 << 19;
const NULLS_FIRST: u32 = 1 << 20;

/// With a larger limit most pages are read anyway.
const MOST_WANTED: i64 = 10_000;

/// pgvector's operators.
const METRICS: [(&CStr, Metric); 3] =
    [(c"<->", Metric::Euclidean), (c"<#>", Metric::NegativeInnerProduct), (c"<=>", Metric::Cosine)];

/// A query that wants only its first rows, as one of its leaves sees it.
struct FirstRows {
    order: pg_sys::SortGroupClause,
    /// The first key, over the leaf's columns: a column or a distance.
    sorted_by: Expression,
    /// The limit, and any offset.
    counts: Vec<*mut pg_sys::Node>,
}

impl FirstRows {
    /// # Safety
    /// `relation` is a cold leaf of the query `root`.
    unsafe fn of(root: *mut PlannerInfo, relation: *mut RelOptInfo) -> Option<Self> {
        // SAFETY: the planner's structures are valid, each node's tag is checked before it is read, and only copies change.
        unsafe {
            let query = &*(*root).parse;
            let order = list::pointers::<pg_sys::SortGroupClause>(query.sortClause).next()?;
            if !limits_scanned_rows(query) || list::members((*root).all_baserels).len() != 1 {
                return None;
            }
            let key = pg_sys::get_sortgroupclause_expr(order, (*root).processed_tlist);
            let sorted_by = Expression::from_raw(pg_sys::copyObjectImpl(key.cast()).cast());
            let distance = Distance::of(sorted_by);
            let column = distance.as_ref().map_or(sorted_by, |distance| distance.column).raw();
            let column = is_a(column, NodeTag::T_Var).then(|| &mut *column.cast::<pg_sys::Var>())?;
            let table = |position: usize| &**(*root).simple_rte_array.add(position);
            let named = table(column.varno as usize);
            let counts: Vec<_> = [query.limitCount, query.limitOffset].into_iter().filter(|it| !it.is_null()).collect();
            let mut operands =
                counts.iter().map(|it| Expression::from_raw(it.cast())).chain(distance.map(|it| it.from));
            if named.rtekind != pg_sys::RTEKind::RTE_RELATION || !operands.all(|it| it.is_fixed_for(column.varno)) {
                return None;
            }
            let name = names::column(named.relid, column.varattno)?;
            column.varattno = names::column_number(table((*relation).relid as usize).relid, &name)?;
            column.varno = (*relation).relid as i32;
            Some(Self { order: *order, sorted_by, counts })
        }
    }
}

/// If the query wants its first rows by a clustered column: a sort of just those rows of a scan.
///
/// Such a path lets the planner take the partitions in order, and leave the later ones unread.
///
/// # Safety
/// `scan` is a path of `leaf`, in the query `root`.
pub(super) unsafe fn sorted_path(
    root: *mut PlannerInfo,
    leaf: Relation,
    scan: *mut pg_sys::CustomPath,
) -> Option<*mut pg_sys::Path> {
    // SAFETY: as the caller promised. The scan is copied shallowly, as the planner does it.
    unsafe {
        let (relation, key) = ((*scan).path.parent, list::pointers::<pg_sys::PathKey>((*root).query_pathkeys).next()?);
        let FirstRows { order, sorted_by, .. } = FirstRows::of(root, relation)?;
        let Shape::Column { number, .. } = sorted_by.shape() else { return None };
        let direction = match strategy(order.sortop, default_order(sorted_by.type_oid())) as u32 {
            pg_sys::BTLessStrategyNumber => 0,
            pg_sys::BTGreaterStrategyNumber => DESCENDING,
            _ => return None,
        };
        let is_key =
            !pg_sys::find_ec_member_matching_expr((*key).pk_eclass, sorted_by.raw().cast(), (*relation).relids)
                .is_null();
        if !is_key
            || (*root).limit_tuples > MOST_WANTED as f64
            || !cost::is_clustered(leaf, number)
            || !StoredType::of(sorted_by.type_oid(), -1, &TypeOptions::default()).ok()?.is_integer()
        {
            return None;
        }
        let ranked = zeroed::<pg_sys::CustomPath>();
        ranked.write(scan.read());
        (*ranked).flags |= BY_VALUE | direction | if order.nulls_first { NULLS_FIRST } else { 0 };
        let sort = &mut (*pg_sys::create_sort_path(root, relation, ranked.cast(), list::of_pointers([key]), -1.0)).path;
        // Like an index's, its cost grows with the rows that are wanted. All of them are cheaper by the plain scan.
        sort.startup_cost = (*scan).path.startup_cost + cost::one_page_of_table(root, &*relation);
        sort.total_cost = sort.startup_cost + 2.0 * (*scan).path.total_cost;
        Some(sort)
    }
}

/// If the scan of `relation` is to search, gives it the first key, the limit and any offset.
///
/// # Safety
/// `scan` is the plan being made for `relation`, a cold leaf of the query `root`.
pub(super) unsafe fn plan(
    root: *mut PlannerInfo,
    relation: *mut RelOptInfo,
    scan: &mut pg_sys::CustomScan,
) -> Option<()> {
    // SAFETY: as the caller promised.
    unsafe {
        let FirstRows { order, sorted_by, counts } = FirstRows::of(root, relation)?;
        let is_nearest_first = order.sortop == Oid::from(pg_sys::Float8LessOperator) && !order.nulls_first;
        if scan.flags & BY_VALUE == 0 && !(is_nearest_first && Distance::of(sorted_by).is_some()) {
            return None;
        }
        let counts = counts.into_iter().map(|count| pg_sys::copyObjectImpl(count.cast()).cast());
        scan.custom_exprs = list::of_pointers([sorted_by.raw()].into_iter().chain(counts));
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
struct Distance {
    metric: Metric,
    column: Expression,
    from: Expression,
}

impl Distance {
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
    flags: u32,
    column: i16,
    stored: StoredType,
    /// For a distance: its kind, and the vector that it is from.
    from: Option<(Metric, Prepared)>,
    sorted_by: Prepared,
    /// The limit, and any offset.
    counts: Vec<Prepared>,
    current: Option<Rc<Search>>,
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
            let (&[sorted_by, ref counts @ ..], true) = (&Expression::list(plan.custom_exprs)[..], may_evaluate) else {
                return Ok(None);
            };
            let distance = Distance::of(sorted_by);
            let Shape::Column { number, .. } = distance.as_ref().map_or(sorted_by, |it| it.column).shape() else {
                return Ok(None);
            };
            let Some(column) = columns.get(number) else { return Ok(None) };
            let stored = StoredType::of(column.type_oid, column.typmod, &TypeOptions::default())?;
            Ok(if distance.is_some() { stored.is_vector() } else { stored.is_integer() }.then(|| Self {
                flags: plan.flags,
                column: number,
                stored,
                from: distance.map(|distance| (distance.metric, distance.from.prepare(node.cast()))),
                sorted_by: sorted_by.prepare(node.cast()),
                counts: counts.iter().map(|count| count.prepare(node.cast())).collect(),
                current: None,
                memory: Scratch::new(c"ColdFront rank"),
            }))
        }
    }

    /// Begins a search under the current parameters, unless they make it pointless.
    pub fn restart(&mut self) -> Option<Rc<Search>> {
        self.memory.reset();
        self.current = self.memory.run(|| {
            let count = |count: &Prepared| count.evaluate().map(|value| value.value() as i64);
            let wanted = count(&self.counts[0])?.checked_add(self.counts.get(1).and_then(count).unwrap_or(0))?;
            let measure = match (1..=MOST_WANTED).contains(&wanted).then_some(&self.from)? {
                Some((metric, from)) => Measure::Distance(self.stored.probe(from.evaluate()?, *metric)),
                None => Measure::Value {
                    stored: self.stored.clone(),
                    descending: self.flags & DESCENDING != 0,
                    nulls_first: self.flags & NULLS_FIRST != 0,
                },
            };
            Some(Rc::new(Search::new(self.column, measure, wanted as usize)))
        });
        self.current.clone()
    }

    /// The row in the scan's slot has passed the quals.
    pub fn report_row(&mut self) {
        self.memory.reset();
        self.current.iter().for_each(|search| self.memory.run(|| search.report(self.sorted_by.evaluate())));
    }
}
