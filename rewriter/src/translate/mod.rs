//! Turns a [`tree`](crate::tree) into a DuckDB statement, or refuses it.
//!
//! A tree is translated twice: while planning, to learn whether it can be, and for each execution, when the values of
//! its parameters are known. Values are always bound and names are always generated, so the SQL holds no user's text.

pub(crate) mod aggregate;
pub(crate) mod array;
pub(crate) mod compare;
pub(crate) mod decimal;
pub(crate) mod expression;
mod relation;
pub(crate) mod sql;

use std::collections::BTreeMap;

use self::sql::Sql;
use crate::engine::{Kernel, Physical, kernel};
use crate::stateful::States;
use crate::tree::{Aggregate, Expr, Key, Query, Type};
use crate::{Interval, Value, Zone};

/// Why something cannot be pushed down, in words for `EXPLAIN`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

impl Refusal {
    pub fn new(reason: impl Into<String>) -> Self {
        Self(reason.into())
    }
}

pub(crate) type Translated<T> = Result<T, Refusal>;

/// What the session contributes to a statement.
pub trait Bindings {
    /// The value in a slot. While planning, a parameter has none yet, and the statement must not be run.
    fn value(&self, slot: usize) -> Option<&Value>;

    /// The rules of a named time zone, or of the session's.
    fn zone(&self, name: Option<&str>) -> Option<Zone>;
}

pub struct Statement {
    pub sql: String,
    /// These follow the sources' numbers, which are the first parameters.
    pub(crate) parameters: Vec<(Value, Physical)>,
    pub(crate) kernels: Vec<Kernel>,
    pub(crate) states: States,
}

/// Translates a query whose scans read the sources `0..sources`. `varied_keys` has a key for each time that an earlier run
/// has failed for it with [`VariedKey`](crate::engine::Error::VariedKey).
pub fn translate(
    query: &Query,
    sources: usize,
    bindings: &dyn Bindings,
    varied_keys: &[usize],
) -> Result<Statement, Refusal> {
    let mut translator = Translator { varied_keys: varied_keys.to_vec(), ..Translator::new(sources, bindings) };
    let sql = translator.query(query)?;
    Ok(translator.finish(&sql))
}

/// Whether an expression can be translated.
pub fn check(expr: &Expr, bindings: &dyn Bindings) -> Result<(), Refusal> {
    Translator::new(0, bindings).expression(expr).map(drop)
}

/// Whether an aggregate can be translated.
pub fn check_aggregate(aggregate: &Aggregate, bindings: &dyn Bindings) -> Result<(), Refusal> {
    Translator::new(0, bindings).aggregate(aggregate).map(drop)
}

/// Whether rows can be sorted by a key.
pub fn check_key(key: &Key, bindings: &dyn Bindings) -> Result<(), Refusal> {
    let mut translator = Translator::new(0, bindings);
    let value = translator.expression(&key.value)?;
    translator.order_key(value, key.collation).map(drop)
}

/// A translated expression.
#[derive(Clone)]
pub(crate) struct Operand {
    pub sql: Sql,
    pub ty: Type,
    /// For a decimal whose rows do not all show the type's scale, how many decimals each shows.
    pub shown_scale: Option<Sql>,
    /// For a constant whose value is known.
    pub value: Option<Value>,
}

impl Operand {
    pub fn new(sql: Sql, ty: Type) -> Self {
        Self { sql, ty, shown_scale: None, value: None }
    }

    pub fn boolean(sql: Sql) -> Self {
        Self::new(sql, Type::Bool)
    }

    /// Another value of the same type and scale.
    pub fn map(self, change: impl FnOnce(Sql) -> Sql) -> Self {
        Self { sql: change(self.sql), value: None, ..self }
    }

    /// The SQL, as another physical type. DuckDB's casts between integers fail on overflow.
    pub fn into_physical(self, wanted: &Physical) -> Sql {
        if physical(&self.ty).as_ref() == Ok(wanted) { self.sql } else { sql::cast(self.sql, wanted) }
    }
}

/// What a type travels as, if the engine can make values of it.
pub(crate) fn physical(ty: &Type) -> Translated<Physical> {
    Ok(match ty {
        Type::Bool => Physical::Boolean,
        Type::Int2 | Type::Int4 | Type::Date => Physical::Integer,
        Type::Int8 | Type::Time | Type::Timestamp | Type::TimestampTz => Physical::BigInt,
        Type::Decimal { precision: ..=decimal::NARROW, .. } => Physical::BigInt,
        Type::Decimal { .. } => Physical::HugeInt,
        Type::Float4 => Physical::Float,
        Type::Float8 => Physical::Double,
        Type::Numeric | Type::Text | Type::Char | Type::Json | Type::Jsonb | Type::Enum => Physical::Varchar,
        Type::Bytea | Type::Uuid => Physical::Blob,
        Type::Interval => Physical::Interval,
        // Inside an array, these two stay in their stored form.
        Type::Array(element) if !matches!(**element, Type::Decimal { .. } | Type::Interval) => {
            Physical::List(Box::new(physical(element)?))
        }
        Type::Array(_) | Type::Opaque => return Err(Refusal::new("a value of a type that is only carried through")),
    })
}

/// The columns that are in reach, by id.
pub(crate) type Scope = BTreeMap<usize, Operand>;

pub(crate) struct Translator<'a> {
    bindings: &'a dyn Bindings,
    sources: usize,
    parameters: Vec<(Value, Physical)>,
    kernels: Vec<Kernel>,
    states: States,
    /// Each text that is grouped by or counted, in the order met, and whether it is numbered. Keys are places here.
    text_keys: Vec<(Sql, bool)>,
    varied_keys: Vec<usize>,
    has_join: bool,
    /// Absent while a lone expression is checked: then every column is what it says it is.
    scope: Option<Scope>,
}

impl<'a> Translator<'a> {
    fn new(sources: usize, bindings: &'a dyn Bindings) -> Self {
        Self {
            bindings,
            sources,
            parameters: Vec::new(),
            kernels: Vec::new(),
            states: States::default(),
            text_keys: Vec::new(),
            varied_keys: Vec::new(),
            has_join: false,
            scope: None,
        }
    }

    /// Prints the statement. Parameters that did not reach it are dropped, since DuckDB wants no more than it uses.
    fn finish(self, query: &sql::Query) -> Statement {
        let printed = query.to_string();
        let mut pieces = printed.split('$');
        let (mut sql, mut used) = (pieces.next().unwrap_or_default().to_owned(), Vec::new());
        for piece in pieces {
            let rest = piece.trim_start_matches(|character: char| character.is_ascii_digit());
            let mut position: usize = piece[..piece.len() - rest.len()].parse().expect("only placeholders hold a $");
            if let Some(index) = position.checked_sub(self.sources + 1) {
                let earlier = used.iter().position(|other| *other == index);
                position = self.sources + 1 + earlier.unwrap_or(used.len());
                used.extend(earlier.is_none().then_some(index));
            }
            sql.extend(["$", &position.to_string(), rest]);
        }
        let parameters = used.into_iter().map(|index| self.parameters[index].clone()).collect();
        Statement { sql, parameters, kernels: self.kernels, states: self.states }
    }

    /// DuckDB takes equal constants for the same, so those that have several spellings are put together from others.
    pub fn bind(&mut self, value: Value, physical: Physical) -> Sql {
        match value {
            Value::Interval(Interval { months, days, micros }) => {
                let parts = [months.into(), days.into(), micros.into()];
                let parts = parts.map(|part| self.parameter(Value::Integer(part), Physical::HugeInt));
                self.invoke(kernel!(interval::of), parts)
            }
            Value::Float(zero @ 0.0) if zero.is_sign_negative() => {
                sql::negative(self.parameter(Value::Float(0.0), physical))
            }
            Value::List(items) if items.contains(&Value::Float(0.0)) => {
                let items: Vec<_> = items.into_iter().map(|item| self.bind(item, Physical::Double)).collect();
                sql::cast(sql::call("list_value", items), &physical)
            }
            _ => self.parameter(value, physical),
        }
    }

    /// Equal values share a number, so that DuckDB can see that two expressions are the same.
    fn parameter(&mut self, value: Value, physical: Physical) -> Sql {
        let parameter = (value, physical);
        let known = self.parameters.iter().position(|other| *other == parameter);
        let index = known.unwrap_or_else(|| {
            self.parameters.push(parameter);
            self.parameters.len() - 1
        });
        sql::cast(sql::placeholder(self.sources + 1 + index), &self.parameters[index].1)
    }

    /// The first argument of a function that keeps the state with this number.
    pub fn state(&mut self, number: i64) -> Sql {
        self.parameter(Value::Integer(number.into()), Physical::BigInt)
    }

    /// A call of one of our functions.
    pub fn invoke(&mut self, kernel: Kernel, arguments: impl IntoIterator<Item = Sql>) -> Sql {
        if self.kernels.iter().all(|known| known.path != kernel.path) {
            self.kernels.push(kernel);
        }
        sql::call(&kernel.name(), arguments)
    }

    /// The session's time zone, or the one that a constant names.
    pub fn zone(&mut self, name: Option<&Operand>) -> Translated<Sql> {
        let name = match name.map(|name| &name.value) {
            None => None,
            Some(Some(Value::Text(name))) => Some(name.as_str()),
            Some(_) => return Err(Refusal::new("a time zone that is not a constant")),
        };
        let zone = self.bindings.zone(name).ok_or_else(|| Refusal::new("a time zone abbreviation or unknown name"))?;
        Ok(self.bind(Value::Bytes(zone.to_bytes()), Physical::Blob))
    }
}
