//! Recognises `ORDER BY ... LIMIT` on one table, by a vector's distance or by a clustered column, and tells its scans.
//!
//! The plan stays a sort and a limit over the scan. The scan merely leaves out rows that the limit would discard.

use std::rc::Rc;

use pgrx::pg_sys::{self, Oid};

use super::cost;
use crate::cold::{Measure, Search};
use crate::pg::error::Result;
use crate::pg::expression::{Expression, Prepared, Shape, default_order, strategy};
use crate::pg::memory::Scratch;
use crate::pg::planner::SortClause;
use crate::pg::process;
use crate::pg::relation::{Columns, Relation};
use crate::pg::scans::PlannedScan;
use crate::pg::syntax::{Syntax, operator_name_in};
use crate::types::{Metric, StoredType, TypeOptions};

/// Among a plan's flags: only the leader of a parallel query can evaluate the search's expressions.
pub(super) const LEADER_ONLY: u32 = 1 << 17;
/// Among a path's and a plan's flags: rows are ranked by a column's value, in the order that the next two give.
const BY_VALUE: u32 = 1 << 18;
const DESCENDING: u32 = 1 << 19;
const NULLS_FIRST: u32 = 1 << 20;

/// With a larger limit most pages are read anyway.
const MOST_WANTED: i64 = 10_000;

/// pgvector's operators.
const METRICS: [(&str, Metric); 3] =
    [("<->", Metric::Euclidean), ("<#>", Metric::NegativeInnerProduct), ("<=>", Metric::Cosine)];

/// A query that wants only its first rows, as one of its leaves sees it.
struct FirstRows {
    /// The first key, over the leaf's columns: a column or a distance.
    key: SortClause,
    /// The limit, and any offset.
    counts: Vec<Expression>,
}

impl FirstRows {
    fn of(scan: PlannedScan) -> Option<Self> {
        let planner = Some(scan.planner()).filter(|planner| limits_scanned_rows(planner.query()))?;
        let (key, table) = (planner.order_by().into_iter().next()?, scan.only_table()?.number());
        let (distance, counts) = (Distance::of(key.value), planner.limit_and_offset());
        let column = distance.as_ref().map_or(key.value, |distance| distance.column);
        let is_column = matches!(column.syntax(), Syntax::Column { relation, number: 1.. } if relation == table);
        let mut operands = counts.iter().copied().chain(distance.map(|it| it.from));
        (is_column && operands.all(|it| it.is_fixed_for(table)))
            .then(|| Self { key: SortClause { value: scan.rel.inherit(key.value), ..key }, counts })
    }
}

/// If the query wants its first rows by a clustered column: that column, and the flags of a scan for just those rows.
pub(super) fn by_value(scan: PlannedScan, leaf: Relation) -> Option<(Expression, u32)> {
    let SortClause { value, order, nulls_first, .. } = FirstRows::of(scan)?.key;
    let Shape::Column { number, .. } = value.shape() else { return None };
    let direction = match strategy(order, default_order(value.type_oid())) as u32 {
        pg_sys::BTLessStrategyNumber => 0,
        pg_sys::BTGreaterStrategyNumber => DESCENDING,
        _ => return None,
    };
    let is_worthwhile = scan.planner().rows_wanted() <= MOST_WANTED as f64
        && cost::is_clustered(leaf, number)
        && StoredType::of(value.type_oid(), -1, &TypeOptions::default()).ok()?.is_integer();
    is_worthwhile.then_some((value, BY_VALUE | direction | if nulls_first { NULLS_FIRST } else { 0 }))
}

/// If a scan with these flags is to search: the first key, the limit and any offset.
pub(super) fn expressions(scan: PlannedScan, flags: u32) -> Option<Vec<Expression>> {
    let FirstRows { key, counts } = FirstRows::of(scan)?;
    let is_ascending = key.order == Oid::from(pg_sys::Float8LessOperator) && !key.nulls_first;
    let searches = flags & BY_VALUE != 0 || is_ascending && Distance::of(key.value).is_some();
    searches.then(|| [key.value].into_iter().chain(counts).map(Expression::copy).collect())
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
        let name = operator_name_in(c"vector", operator)?;
        let &(_, metric) = METRICS.iter().find(|(listed, _)| *listed == name)?;
        let is_column = |side: Expression| matches!(side.syntax(), Syntax::Column { .. });
        let (column, from) = if is_column(left) { (left, right) } else { (right, left) };
        is_column(column).then_some(Self { metric, column, from })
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
    /// From the flags and the [`expressions`] of a plan, and the columns of its leaf.
    pub fn of(
        flags: u32,
        expressions: &[Expression],
        columns: Columns,
        prepare: impl Fn(Expression) -> Prepared,
    ) -> Result<Option<Self>> {
        let may_evaluate = flags & LEADER_ONLY == 0 || !process::is_parallel_worker();
        let (&[sorted_by, ref counts @ ..], true) = (expressions, may_evaluate) else { return Ok(None) };
        let distance = Distance::of(sorted_by);
        let Shape::Column { number, .. } = distance.as_ref().map_or(sorted_by, |it| it.column).shape() else {
            return Ok(None);
        };
        let Some(column) = columns.get(number) else { return Ok(None) };
        let stored = StoredType::of(column.type_oid, column.typmod, &TypeOptions::default())?;
        Ok(if distance.is_some() { stored.is_vector() } else { stored.is_integer() }.then(|| Self {
            flags,
            column: number,
            stored,
            from: distance.map(|distance| (distance.metric, prepare(distance.from))),
            sorted_by: prepare(sorted_by),
            counts: counts.iter().copied().map(&prepare).collect(),
            current: None,
            memory: Scratch::new(c"ColdFront rank"),
        }))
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
