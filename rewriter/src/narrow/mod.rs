//! Rewrites a query, once the values of its slots are known, so that it asks less of files.
//!
//! The answer stays the same. Each step looks for a shape that it is sure of, and leaves any other alone.

mod members;
mod ranges;
mod summary;
mod top;

use std::sync::Arc;

pub use ranges::{Bounds, Range};
pub use summary::Summary;

use crate::stateful::frontier::Frontier;
use crate::tree::{Column, Expr, Query, Relation};
use crate::{Bindings, Value};

/// A column that a source of files is to supply.
#[derive(Clone, Debug, PartialEq)]
pub enum Supplied {
    /// One of those that the scan had at first, by its position.
    Column(usize),
    /// A part of each `jsonb` of such a column: the value under these keys as `->` or as `->>` gives it, or without
    /// keys the document itself, but `{}` for any object.
    Member { column: usize, keys: Vec<String>, as_text: bool },
    /// How many rows the row stands for, as an `integer`: 1, except in a [`Summary`].
    Weight,
}

impl Supplied {
    /// The position of the column that it comes from.
    pub fn column(&self) -> Option<usize> {
        match self {
            Self::Column(column) | Self::Member { column, .. } => Some(*column),
            Self::Weight => None,
        }
    }
}

/// What a source of files is to supply.
pub struct Reading {
    pub columns: Vec<Supplied>,
    /// All that is asked of some columns. Where their statistics lie within, any value from within will do for all rows.
    pub ranges: Vec<Range>,
    /// If rows that stand for many others will do.
    pub summary: Option<Summary>,
    /// If only the first rows by a column are wanted: its position, and which rows can still be among them.
    pub frontier: Option<(usize, Arc<Frontier>)>,
}

/// The way from a source of files up to the rest of the query: a scan, a filter and a projection.
struct Branch<'a> {
    source: usize,
    scanned: &'a mut Vec<Column>,
    condition: &'a mut Expr,
    projected: &'a mut Vec<(usize, Expr)>,
}

impl<'a> Branch<'a> {
    fn of(relation: &'a mut Relation) -> Option<Self> {
        let Relation::Project { input, columns: projected } = relation else { return None };
        if matches!(**input, Relation::Scan { .. }) {
            **input = Relation::Filter { input: input.clone(), condition: Expr::And(Vec::new()) };
        }
        let Relation::Filter { input, condition } = &mut **input else { return None };
        let Relation::Scan { source, columns: scanned } = &mut **input else { return None };
        Some(Self { source: *source, scanned, condition, projected })
    }

    fn expressions(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.projected.iter_mut().map(|(_, value)| value).chain([&mut *self.condition])
    }

    fn position(&self, value: &Expr) -> Option<usize> {
        let Expr::Column(column) = value else { return None };
        self.scanned.iter().position(|scanned| scanned.id == column.id)
    }

    /// The position of the scanned column that the projection passes on as `value`.
    fn origin(&self, value: &Expr) -> Option<usize> {
        let Expr::Column(column) = value else { return None };
        self.position(&self.projected.iter().find(|(id, _)| *id == column.id)?.1)
    }

    fn drop_unused_columns(&mut self, reading: &mut Reading) {
        let values = || self.projected.iter().map(|(_, value)| value).chain([&*self.condition]);
        let used: Vec<_> = self.scanned.iter().map(|column| values().any(|value| reads(value, column))).collect();
        let (mut for_reading, mut for_scan) = (used.iter(), used.iter());
        reading.columns.retain(|_| for_reading.next() == Some(&true));
        self.scanned.retain(|_| for_scan.next() == Some(&true));
    }
}

fn reads(value: &Expr, column: &Column) -> bool {
    value.contains(&|part| matches!(part, Expr::Column(read) if read.id == column.id))
}

struct Narrowing<'a> {
    bindings: &'a dyn Bindings,
    /// By source.
    readings: Vec<Option<Reading>>,
    next_id: usize,
}

impl Narrowing<'_> {
    fn value<'v>(&'v self, constant: &'v Expr) -> Option<&'v Value> {
        if let Expr::Constant { slot, .. } = constant { self.bindings.value(*slot) } else { None }
    }

    fn new_id(&mut self) -> usize {
        self.next_id += 1;
        self.next_id
    }

    /// The branch for the files of one table, and the table's other rows.
    fn table<'r>(&self, relation: &'r mut Relation) -> Option<(Branch<'r>, &'r mut Relation)> {
        let Relation::Union(files, others) = relation else { return None };
        Some((Branch::of(files).filter(|branch| self.readings[branch.source].is_some())?, others))
    }

    fn reading(&mut self, branch: &Branch) -> &mut Reading {
        self.readings[branch.source].as_mut().expect("the branch reads files")
    }

    fn visit(&mut self, relation: &mut Relation) {
        if let Some((mut branch, _)) = self.table(relation) {
            self.use_members(&mut branch);
            branch.drop_unused_columns(self.reading(&branch));
            self.reading(&branch).ranges = self.sole_ranges(&branch);
        }
        relation.inputs_mut().into_iter().for_each(|input| self.visit(input));
    }
}

/// Returns the query to run instead, and a reading for each source of files. `file_columns` has the number of columns
/// of each source that reads files.
pub fn narrow(query: &Query, file_columns: &[Option<usize>], bindings: &dyn Bindings) -> (Query, Vec<Option<Reading>>) {
    let whole = |width| Reading {
        columns: (0..width).map(Supplied::Column).collect(),
        ranges: Vec::new(),
        summary: None,
        frontier: None,
    };
    let readings = file_columns.iter().map(|width| width.map(whole)).collect();
    // The describer counts its ids up from 0.
    let (mut query, mut narrowing) = (query.clone(), Narrowing { bindings, readings, next_id: 1 << 30 });
    narrowing.visit(&mut query.from);
    narrowing.summarize(&mut query.from);
    narrowing.add_frontier(&mut query);
    (query, narrowing.readings)
}
