//! Translates relational operators into nested `SELECT`s, and values into and out of their stored form.

use sqlparser::ast::{JoinConstraint, JoinOperator};

use super::array::element_type;
use super::sql::{self, Sql, Table};
use super::{Operand, Refusal, Scope, Translated, Translator, physical};
use crate::Value;
use crate::engine::{Physical, SCAN_FUNCTION, kernel};
use crate::tree::{Column, Expr, JoinKind, Query, Relation, TopN, Type};

/// A `SELECT` that is still being put together, so that a filter and a projection need no level of their own.
struct Select {
    from: Table,
    filter: Option<Sql>,
    group_by: Option<Vec<Sql>>,
    /// Each column in terms of `from`.
    columns: Scope,
}

fn column_name(id: usize) -> String {
    format!("c{id}")
}

impl Select {
    fn of(from: Table, columns: Scope) -> Self {
        Self { from, filter: None, group_by: None, columns }
    }

    /// The finished query, and its columns as seen from outside.
    fn close(self) -> (sql::Query, Scope) {
        let outside =
            |(id, inside): (&usize, &Operand)| (*id, Operand::new(sql::name(column_name(*id)), inside.ty.clone()));
        let scope = self.columns.iter().map(outside).collect();
        let columns = self.columns.into_iter().map(|(id, value)| (column_name(id), value.sql)).collect();
        (sql::select(columns, self.from, self.filter, self.group_by.unwrap_or_default()), scope)
    }

    fn nested(self) -> Self {
        let (query, columns) = self.close();
        Self::of(Table::subquery(query), columns)
    }

    /// Itself if it does not group yet, so that further expressions can be added.
    fn ungrouped(self) -> Self {
        if self.group_by.is_some() { self.nested() } else { self }
    }
}

impl Translator<'_> {
    pub(super) fn query(&mut self, query: &Query) -> Translated<sql::Query> {
        let select = self.enter(&query.from)?;
        let outputs = self.expressions(&query.outputs)?;
        let Some(TopN { order, bounds }) = &query.top else { return Ok(self.results(outputs, select)) };
        let count = bounds.iter().try_fold(0, |count, slot| match self.bindings.value(*slot) {
            Some(Value::Integer(bound @ 0..0x7fff_ffff)) => Ok(count + bound),
            Some(_) => Err(Refusal::new("a LIMIT or OFFSET that is NULL, negative or huge")),
            None => Ok(count),
        })?;
        let count = self.bind(Value::Integer(count), Physical::BigInt);
        let mut columns: Scope = outputs.into_iter().map(|output| self.single(output)).enumerate().collect();
        let (width, mut keys) = (columns.len(), Vec::new());
        for sort in order {
            let value = self.expression(&sort.key.value)?;
            keys.push(sql::sort_by(sql::name(format!("k{}", keys.len())), sort.descending, sort.nulls_first));
            columns.insert(columns.len(), Operand::new(self.order_key(value, sort.key.collation)?, Type::Opaque));
        }
        // Only the rows that are kept are brought into their stored form.
        let name =
            |position: usize| position.checked_sub(width).map_or(format!("t{position}"), |key| format!("k{key}"));
        let outputs =
            (0..width).map(|position| Operand::new(sql::name(name(position)), columns[&position].ty.clone())).collect();
        let columns = columns.into_iter().map(|(position, value)| (name(position), value.sql)).collect();
        let kept =
            sql::ordered(sql::select(columns, select.from, select.filter, Vec::new()), keys.clone(), Some(count));
        Ok(sql::ordered(self.results(outputs, Select::of(Table::subquery(kept), Scope::new())), keys, None))
    }

    fn results(&mut self, outputs: Vec<Operand>, select: Select) -> sql::Query {
        let outputs =
            outputs.into_iter().enumerate().map(|(position, output)| (format!("r{position}"), self.stored(output)));
        sql::select(outputs.collect(), select.from, select.filter, Vec::new())
    }

    /// Translates a relation, and brings its columns into reach.
    fn enter(&mut self, relation: &Relation) -> Translated<Select> {
        let select = self.relation(relation)?.ungrouped();
        self.scope = Some(select.columns.clone());
        Ok(select)
    }

    fn relation(&mut self, relation: &Relation) -> Translated<Select> {
        Ok(match relation {
            Relation::Scan { source, columns } => {
                let read = |(position, column): (usize, &Column)| {
                    (column.id, self.loaded(sql::name(format!("f{position}")), &column.ty))
                };
                let columns = columns.iter().enumerate().map(read).collect();
                Select::of(Table::function(SCAN_FUNCTION, sql::placeholder(source + 1)), columns)
            }
            Relation::Filter { input, condition } => {
                let select = self.enter(input)?;
                let conditions = select.filter.into_iter().chain([self.expression(condition)?.sql]).collect();
                Select { filter: Some(sql::and(conditions)), ..select }
            }
            Relation::Project { input, columns } => {
                let select = self.enter(input)?;
                Select { columns: self.columns(columns)?, ..select }
            }
            Relation::Union(left, right) => {
                let ((left, columns), (right, _)) = (self.relation(left)?.close(), self.relation(right)?.close());
                Select::of(Table::subquery(sql::union_all(left, right)), columns)
            }
            Relation::Join { kind, left, right, condition } => self.join(*kind, left, right, condition)?,
            Relation::Unnest { input, array, element } => {
                let mut select = self.enter(input)?;
                let array = self.expression(array)?;
                let ty = element_type(&array)?.clone();
                select.columns.insert(*element, Operand::new(sql::call("unnest", [array.sql]), Type::Opaque));
                let mut select = select.nested();
                select.columns.insert(*element, self.element(sql::name(column_name(*element)), &ty));
                select
            }
            Relation::Group { input, keys, dependents, aggregates } => {
                let select = self.enter(input)?;
                let (mut group_by, mut columns) = (Vec::new(), Scope::new());
                for (id, key) in keys {
                    let (compared, shown) = self.grouping(key, keys.len() == 1)?;
                    group_by.push(compared.sql.clone());
                    columns.insert(*id, shown.unwrap_or(compared));
                }
                for (id, value) in self.columns(dependents)? {
                    columns.insert(id, value.map(|value| sql::call("first", [value])));
                }
                for (id, aggregate) in aggregates {
                    let value = self.aggregate(aggregate)?;
                    columns.insert(*id, self.single(value));
                }
                if keys.is_empty() && columns.is_empty() {
                    // Without an aggregate, DuckDB would return every row rather than one.
                    columns.insert(usize::MAX, Operand::new(sql::call("count_star", []), Type::Int8));
                }
                Select { group_by: Some(group_by), columns, ..select }
            }
        })
    }

    fn columns(&mut self, columns: &[(usize, Expr)]) -> Translated<Scope> {
        let column = |(id, expr): &(usize, Expr)| self.expression(expr).map(|value| (*id, self.single(value)));
        columns.iter().map(column).collect()
    }

    fn join(&mut self, kind: JoinKind, left: &Relation, right: &Relation, condition: &Expr) -> Translated<Select> {
        let ((left, left_columns), (right, right_columns)) =
            (self.relation(left)?.close(), self.relation(right)?.close());
        let both: Scope = left_columns.clone().into_iter().chain(right_columns).collect();
        (self.scope, self.has_join) = (Some(both.clone()), true);
        let on = JoinConstraint::On(self.join_condition(condition)?);
        let (operator, columns) = match kind {
            JoinKind::Inner => (JoinOperator::Join(on), both),
            JoinKind::Left => (JoinOperator::Left(on), both),
            JoinKind::Full => (JoinOperator::FullOuter(on), both),
            JoinKind::Semi => (JoinOperator::Semi(on), left_columns),
            JoinKind::Anti => (JoinOperator::Anti(on), left_columns),
        };
        Ok(Select::of(Table::subquery(left).join(operator, right), columns))
    }

    pub(super) fn interval_from_parts(&mut self, stored: Sql) -> Operand {
        let parts = [1, 2, 3].map(|field| sql::call("struct_extract_at", [stored.clone(), sql::number(field)]));
        Operand::new(self.invoke(kernel!(interval::of), parts), Type::Interval)
    }

    /// A column of a source, in the form that its type has in expressions.
    fn loaded(&mut self, stored: Sql, ty: &Type) -> Operand {
        match ty {
            Type::Interval => self.interval_from_parts(stored),
            _ if physical(ty) == Ok(Physical::HugeInt) => {
                Operand::new(sql::cast(stored, &Physical::HugeInt), ty.clone())
            }
            _ => Operand::new(stored, ty.clone()),
        }
    }

    fn stored(&mut self, value: Operand) -> Sql {
        if value.ty != Type::Interval {
            return self.with_own_scale(value).sql;
        }
        let parts = [
            ("months", kernel!(interval::months)),
            ("days", kernel!(interval::days)),
            ("microseconds", kernel!(interval::micros)),
        ];
        let record = sql::record(parts.map(|(name, part)| (name, self.invoke(part, [value.sql.clone()]))));
        sql::when(sql::not(sql::is_null(value.sql)), record)
    }
}
