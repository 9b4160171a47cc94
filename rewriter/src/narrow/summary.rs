//! Answers `count`, `min` and `max` from the statistics of files.
//!
//! Two rows stand for a whole file or row group: one with each column's lowest value, which weighs as much as all its
//! rows, and one with the highest, which weighs nothing. That needs every row to pass the conditions, so those must be
//! ranges that the statistics lie within.

use super::ranges::{Bounds, Range, is_integral, terms};
use super::{Branch, Narrowing, Supplied};
use crate::Value;
use crate::tree::{Aggregate, Call, Column, Expr, Relation, Type};

pub struct Summary {
    ranges: Vec<Range>,
    /// For each weight, the position of the column whose values it counts, if it does not count rows.
    counted: Vec<Option<usize>>,
}

impl Summary {
    /// The two values for each column and then each weight, if they can stand for `rows` rows with these bounds.
    pub fn rows(&self, rows: u64, columns: &[Bounds]) -> Option<Vec<[Option<i128>; 2]>> {
        let values = columns.iter().map(|column| <[_; 2]>::from(column.extremes.unzip()));
        let weight = |counted: &Option<usize>| [rows - counted.map_or(0, |position| columns[position].nulls), 0];
        let weights = self.counted.iter().map(|counted| weight(counted).map(|weight| Some(weight.into())));
        (rows <= i32::MAX as u64 && self.ranges.iter().all(|range| range.covers(&columns[range.column])))
            .then(|| values.chain(weights).collect())
    }
}

impl Narrowing<'_> {
    /// For each `count`, what it counts. `None` if some aggregate needs more than statistics.
    fn counted(&self, branch: &Branch, aggregates: &[(usize, Aggregate)]) -> Option<Vec<Option<usize>>> {
        let mut counted = Vec::new();
        for (_, Aggregate { call, distinct, filter }) in aggregates {
            match (call.function.as_str(), &call.arguments[..]) {
                _ if *distinct || filter.is_some() => return None,
                ("count", []) => counted.push(None),
                ("count", [value]) if self.value(value).is_some_and(|value| *value != Value::Null) => {
                    counted.push(None)
                }
                ("count", [value]) => counted.push(Some(branch.origin(value)?)),
                ("min" | "max", [value]) => drop(branch.origin(value)?),
                _ => return None,
            }
        }
        Some(counted)
    }

    pub(super) fn summarize(&mut self, relation: &mut Relation) -> Option<()> {
        let (input, aggregates) = match relation {
            Relation::Filter { input, .. } => return self.summarize(input),
            Relation::Group { input, keys, aggregates, .. } if keys.is_empty() => (input, aggregates),
            _ => return None,
        };
        let (branch, others) = self.table(input)?;
        let ranges =
            terms(branch.condition).into_iter().map(|term| self.range(&branch, term)).collect::<Option<_>>()?;
        let counted = self.counted(&branch, aggregates)?;
        let only_passes_on = branch.projected.iter().all(|(_, value)| branch.position(value).is_some());
        if !only_passes_on || !branch.scanned.iter().all(|column| is_integral(&column.ty)) {
            return None;
        }

        let pass_on = |id: usize, ty: Type| (id, Expr::Column(Column { id, ty }));
        let type_of = |value: &Expr| branch.scanned[branch.position(value).expect("a scanned column")].ty.clone();
        let mut of_others: Vec<_> = branch.projected.iter().map(|(id, value)| pass_on(*id, type_of(value))).collect();
        let mut results = Vec::new();
        for (id, aggregate) in aggregates {
            if aggregate.call.function != "count" {
                results.push(pass_on(*id, aggregate.call.result.clone()));
                continue;
            }
            let (scanned, weight) =
                (Column { id: self.new_id(), ty: Type::Int4 }, Column { id: self.new_id(), ty: Type::Int4 });
            branch.scanned.push(scanned.clone());
            branch.projected.push((weight.id, Expr::Column(scanned)));
            of_others.push((weight.id, Expr::Value(Value::Integer(1), Type::Int4)));
            self.reading(&branch).columns.push(Supplied::Weight);

            let counted = aggregate.call.arguments.pop().filter(|value| matches!(value, Expr::Column(_)));
            aggregate.filter = counted.map(|value| Expr::Not(Box::new(Expr::IsNull(Box::new(value)))));
            aggregate.call =
                Call { function: "sum".into(), arguments: vec![Expr::Column(weight)], ..aggregate.call.clone() };
            let sum = Column { id: self.new_id(), ty: Type::Int8 };
            let count = vec![Expr::Column(sum.clone()), Expr::Value(Value::Integer(0), Type::Int8)];
            results.push((std::mem::replace(id, sum.id), Expr::Coalesce(count)));
        }
        self.reading(&branch).summary = Some(Summary { ranges, counted });
        *others = Relation::Project { input: Box::new(others.clone()), columns: of_others };
        *relation = Relation::Project { input: Box::new(relation.clone()), columns: results };
        Some(())
    }
}
