//! Builders for the parts of `sqlparser`'s syntax tree that we use.
//!
//! Printing a tree adds no parentheses, so every builder whose result is not a single term adds its own.

use sqlparser::ast::helpers::attached_token::AttachedToken;
use sqlparser::ast::{
    self, CaseWhen, CastKind, DataType, FunctionArg, FunctionArgExpr, GroupByExpr, Ident, JoinOperator, ObjectName,
    SelectItem, SetExpr, TableFactor, TableWithJoins, Value,
};
pub use sqlparser::ast::{BinaryOperator as Operator, Expr as Sql, Query};

use crate::engine::Physical;

fn nested(inner: Sql) -> Sql {
    Sql::Nested(Box::new(inner))
}

pub fn name(name: impl Into<String>) -> Sql {
    Sql::Identifier(Ident::new(name))
}

pub fn null() -> Sql {
    Sql::value(Value::Null)
}

pub fn boolean(value: bool) -> Sql {
    Sql::value(Value::Boolean(value))
}

/// A number of our own. Users' numbers are parameters.
pub fn number(value: impl Into<i128>) -> Sql {
    Sql::value(Value::Number(value.into().to_string(), false))
}

pub fn space() -> Sql {
    Sql::value(Value::SingleQuotedString(" ".into()))
}

pub fn placeholder(position: usize) -> Sql {
    Sql::value(Value::Placeholder(format!("${position}")))
}

pub fn cast(value: Sql, to: &Physical) -> Sql {
    cast_to(value, to.to_string())
}

pub fn cast_to(value: Sql, type_name: impl Into<String>) -> Sql {
    let data_type = DataType::Custom(ObjectName::from(vec![Ident::new(type_name)]), Vec::new());
    Sql::Cast { kind: CastKind::Cast, expr: Box::new(value), data_type, format: None }
}

pub fn binary(left: Sql, op: Operator, right: Sql) -> Sql {
    nested(Sql::BinaryOp { left: Box::new(left), op, right: Box::new(right) })
}

fn chain(terms: Vec<Sql>, op: Operator, empty: bool) -> Sql {
    let link = |left, right| Sql::BinaryOp { left: Box::new(left), op: op.clone(), right: Box::new(right) };
    match terms.len() {
        0 | 1 => terms.into_iter().next().unwrap_or(boolean(empty)),
        _ => nested(terms.into_iter().reduce(link).unwrap_or(boolean(empty))),
    }
}

pub fn and(terms: Vec<Sql>) -> Sql {
    chain(terms, Operator::And, true)
}

pub fn or(terms: Vec<Sql>) -> Sql {
    chain(terms, Operator::Or, false)
}

pub fn not(value: Sql) -> Sql {
    nested(Sql::UnaryOp { op: ast::UnaryOperator::Not, expr: Box::new(value) })
}

pub fn negative(value: Sql) -> Sql {
    nested(Sql::UnaryOp { op: ast::UnaryOperator::Minus, expr: Box::new(nested(value)) })
}

pub fn is_null(value: Sql) -> Sql {
    nested(Sql::IsNull(Box::new(value)))
}

pub fn is_distinct(left: Sql, right: Sql) -> Sql {
    nested(Sql::IsDistinctFrom(Box::new(left), Box::new(right)))
}

pub fn is_in(value: Sql, list: Vec<Sql>) -> Sql {
    nested(Sql::In { expr: Box::new(value), target: ast::InTarget::List(list), negated: false, global: false })
}

pub fn case(arms: impl IntoIterator<Item = (Sql, Sql)>, otherwise: Option<Sql>) -> Sql {
    Sql::Case {
        case_token: AttachedToken::empty(),
        end_token: AttachedToken::empty(),
        operand: None,
        conditions: arms.into_iter().map(|(condition, result)| CaseWhen { condition, result }).collect(),
        else_result: otherwise.map(Box::new),
    }
}

/// `value` where the condition holds, and NULL elsewhere.
pub fn when(condition: Sql, value: Sql) -> Sql {
    case([(condition, value)], None)
}

pub fn record<const N: usize>(fields: [(&str, Sql); N]) -> Sql {
    let field = |(key, value): (&str, Sql)| ast::DictionaryField { key: Ident::new(key), value: Box::new(value) };
    Sql::Dictionary(fields.map(field).into())
}

fn arguments(values: impl IntoIterator<Item = Sql>) -> Vec<FunctionArg> {
    values.into_iter().map(|value| FunctionArg::Unnamed(FunctionArgExpr::Expr(value))).collect()
}

pub fn call(function: &str, values: impl IntoIterator<Item = Sql>) -> Sql {
    aggregate(function, false, values)
}

pub fn aggregate(function: &str, distinct: bool, values: impl IntoIterator<Item = Sql>) -> Sql {
    let duplicate_treatment = distinct.then_some(ast::DuplicateTreatment::Distinct);
    let list = ast::FunctionArgumentList { duplicate_treatment, args: arguments(values), clauses: Vec::new() };
    Sql::Function(ast::Function {
        name: ObjectName::from(vec![Ident::new(function)]),
        uses_odbc_syntax: false,
        parameters: ast::FunctionArguments::None,
        args: ast::FunctionArguments::List(list),
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: None,
    })
}

/// What a `SELECT` reads.
pub struct Table(TableWithJoins);

impl Table {
    fn of(relation: TableFactor) -> Self {
        Self(TableWithJoins { relation, joins: Vec::new() })
    }

    pub fn function(function: &str, argument: Sql) -> Self {
        let (name, args) = (ObjectName::from(vec![Ident::new(function)]), arguments([argument]));
        Self::of(TableFactor::Function { lateral: false, name, args, with_ordinality: false, alias: None })
    }

    pub fn subquery(query: Query) -> Self {
        Self::of(TableFactor::Derived { lateral: false, subquery: Box::new(query), alias: None, sample: None })
    }

    pub fn join(mut self, join_operator: JoinOperator, right: Query) -> Self {
        self.0.joins.push(ast::Join { relation: Self::subquery(right).0.relation, global: false, join_operator });
        self
    }
}

fn query(body: SetExpr) -> Query {
    Query {
        with: None,
        body: Box::new(body),
        order_by: None,
        limit_clause: None,
        fetch: None,
        locks: Vec::new(),
        for_clause: None,
        settings: None,
        format_clause: None,
        pipe_operators: Vec::new(),
    }
}

/// A `SELECT` of named values. With none, it selects a constant, so that its rows can be counted.
pub fn select(columns: Vec<(String, Sql)>, from: Table, filter: Option<Sql>, group_by: Vec<Sql>) -> Query {
    let item = |(alias, expr): (String, Sql)| match &expr {
        Sql::Identifier(name) if name.value == alias => SelectItem::UnnamedExpr(expr),
        _ => SelectItem::ExprWithAlias { expr, alias: Ident::new(alias) },
    };
    let filler = columns.is_empty().then(|| SelectItem::UnnamedExpr(boolean(true)));
    query(SetExpr::Select(Box::new(ast::Select {
        select_token: AttachedToken::empty(),
        optimizer_hints: Vec::new(),
        distinct: None,
        select_modifiers: None,
        top: None,
        top_before_distinct: false,
        projection: columns.into_iter().map(item).chain(filler).collect(),
        exclude: None,
        into: None,
        from: vec![from.0],
        lateral_views: Vec::new(),
        prewhere: None,
        selection: filter,
        connect_by: Vec::new(),
        group_by: GroupByExpr::Expressions(group_by, Vec::new()),
        cluster_by: Vec::new(),
        distribute_by: Vec::new(),
        sort_by: Vec::new(),
        having: None,
        named_window: Vec::new(),
        qualify: None,
        window_before_qualify: false,
        value_table_mode: None,
        flavor: ast::SelectFlavor::Standard,
    })))
}

pub fn union_all(left: Query, right: Query) -> Query {
    let (op, set_quantifier) = (ast::SetOperator::Union, ast::SetQuantifier::All);
    query(SetExpr::SetOperation { left: left.body, op, set_quantifier, right: right.body })
}

pub fn sort_by(expr: Sql, descending: bool, nulls_first: bool) -> ast::OrderByExpr {
    let sort = Some(if descending { ast::OrderBySort::Desc } else { ast::OrderBySort::Asc });
    ast::OrderByExpr { expr, options: ast::OrderByOptions { sort, nulls_first: Some(nulls_first) }, with_fill: None }
}

pub fn ordered(query: Query, order: Vec<ast::OrderByExpr>, limit: Option<Sql>) -> Query {
    Query {
        order_by: Some(ast::OrderBy { kind: ast::OrderByKind::Expressions(order), interpolate: None }),
        limit_clause: limit.is_some().then(|| ast::LimitClause::LimitOffset {
            limit,
            offset: None,
            limit_by: Vec::new(),
        }),
        ..query
    }
}
