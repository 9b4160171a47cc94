//! An analysed query as plain data: typed expressions, and the relational operators over them.
//!
//! A planned tree holds no user value and no user name. Values are numbered slots, bound when the tree is translated, and
//! columns are numbers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Frontier, Value};

/// A PostgreSQL type, as far as the engine has to tell them apart. A domain is its base type.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    Bool,
    Int2,
    Int4,
    Int8,
    Float4,
    Float8,
    /// A `numeric` that travels as an integer, in units of its last digit.
    Decimal {
        /// Picks the integer's width. Arithmetic checks for overflow whatever this says.
        precision: u8,
        scale: u8,
    },
    /// A `numeric` that travels as its text, so every value has its own scale.
    Numeric,
    /// `text` and `varchar`.
    Text,
    /// `char(n)`, whose trailing spaces do not count.
    Char,
    Bytea,
    Uuid,
    Date,
    Time,
    Timestamp,
    TimestampTz,
    Interval,
    Json,
    Jsonb,
    /// An enum, travelling as its label: it has equality but no order.
    Enum,
    /// One dimension, counted from 1.
    Array(Box<Type>),
    /// Anything else. It is carried through and tested for NULL, and never looked into.
    Opaque,
}

impl Type {
    pub fn array(self) -> Self {
        Self::Array(Box::new(self))
    }

    /// The name that PostgreSQL knows the type by.
    pub fn name(&self) -> String {
        let name = match self {
            Self::Bool => "boolean",
            Self::Int2 => "smallint",
            Self::Int4 => "integer",
            Self::Int8 => "bigint",
            Self::Float4 => "real",
            Self::Float8 => "double precision",
            Self::Decimal { .. } | Self::Numeric => "numeric",
            Self::Text => "text",
            Self::Char => "bpchar",
            Self::Bytea => "bytea",
            Self::Uuid => "uuid",
            Self::Date => "date",
            Self::Time => "time",
            Self::Timestamp => "timestamp",
            Self::TimestampTz => "timestamptz",
            Self::Interval => "interval",
            Self::Json => "json",
            Self::Jsonb => "jsonb",
            Self::Enum => "anyenum",
            Self::Array(element) if **element == Self::Opaque => "anyarray",
            Self::Array(element) => return format!("{}[]", element.name()),
            Self::Opaque => "any",
        };
        name.to_owned()
    }

    pub fn is_numeric(&self) -> bool {
        matches!(self, Self::Decimal { .. } | Self::Numeric)
    }
}

/// What the engine may assume about the collation of an operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Collation {
    /// Equal strings are the same bytes.
    pub deterministic: bool,
    /// Strings sort as their bytes do.
    pub byte_order: bool,
    pub casing: Casing,
}

/// What `upper` and `lower` do under a collation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Casing {
    /// They change A to Z and nothing else.
    Ascii,
    /// They treat ASCII text as usual, and have rules of their own for the rest.
    BeyondAscii,
    /// Even ASCII differs, as in Turkish.
    #[default]
    Unknown,
}

/// A column of some relation in the tree. Its number is unique in the whole tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub id: usize,
    pub ty: Type,
}

/// A call of a built-in function, or of the function behind an operator.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// The name in `pg_catalog`, or [`Call::CAST`].
    pub function: String,
    pub arguments: Vec<Expr>,
    pub result: Type,
    pub collation: Collation,
}

impl Call {
    /// Stands for a cast that PostgreSQL makes by printing the value and reading it back.
    pub const CAST: &str = "cast";
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Expr {
    Column(Column),
    /// A value that is the same for every row of one execution.
    Constant {
        slot: usize,
        ty: Type,
    },
    /// A value that [`narrow`](crate::narrow()) has made for one execution.
    #[serde(skip)]
    Value(Value, Type),
    /// Likewise: whether a row with this sort key can be among the first.
    #[serde(skip)]
    MayBeFirst(Box<Expr>, Arc<Frontier>),
    Boolean(bool),
    Null(Type),
    Call(Call),
    /// `value op ANY (array)` or `ALL`. The call's second argument is the array.
    Quantified {
        comparison: Call,
        all: bool,
    },
    /// `IS DISTINCT FROM`, under this equality.
    Distinct(Call),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Not(Box<Expr>),
    IsNull(Box<Expr>),
    Case {
        arms: Vec<(Expr, Expr)>,
        otherwise: Box<Expr>,
    },
    Coalesce(Vec<Expr>),
    /// `GREATEST` or `LEAST`.
    Extreme {
        greatest: bool,
        arguments: Vec<Expr>,
        collation: Collation,
    },
    /// The same bytes as another type.
    Relabel(Box<Expr>, Type),
    Array {
        element: Type,
        items: Vec<Expr>,
    },
    Subscript {
        array: Box<Expr>,
        index: Box<Expr>,
    },
    Slice {
        array: Box<Expr>,
        lower: Option<Box<Expr>>,
        upper: Option<Box<Expr>>,
    },
}

/// The expressions directly inside one, borrowed as it is.
macro_rules! parts {
    ($expr:expr, $iter:ident, $as_ref:ident) => {
        match $expr {
            Expr::Column(_) | Expr::Constant { .. } | Expr::Value(..) | Expr::Boolean(_) | Expr::Null(_) => Vec::new(),
            Expr::Call(call) | Expr::Quantified { comparison: call, .. } | Expr::Distinct(call) => {
                call.arguments.$iter().collect()
            }
            Expr::And(parts)
            | Expr::Or(parts)
            | Expr::Coalesce(parts)
            | Expr::Extreme { arguments: parts, .. }
            | Expr::Array { items: parts, .. } => parts.$iter().collect(),
            Expr::Not(part) | Expr::IsNull(part) | Expr::Relabel(part, _) | Expr::MayBeFirst(part, _) => vec![part],
            Expr::Case { arms, otherwise } => {
                arms.$iter().flat_map(|(test, result)| [test, result]).chain([otherwise.$as_ref()]).collect()
            }
            Expr::Subscript { array, index } => vec![array, index],
            Expr::Slice { array, lower, upper } => {
                [array].into_iter().chain(lower).chain(upper).map(Box::$as_ref).collect()
            }
        }
    };
}

impl Expr {
    pub fn parts(&self) -> Vec<&Self> {
        parts!(self, iter, as_ref)
    }

    /// Replaces the outermost expressions for which there is a replacement.
    pub fn rewrite(&mut self, replacement: &mut impl FnMut(&Self) -> Option<Self>) {
        if let Some(replacement) = replacement(self) {
            *self = replacement;
        } else {
            let parts: Vec<&mut Self> = parts!(self, iter_mut, as_mut);
            parts.into_iter().for_each(|part| part.rewrite(replacement));
        }
    }

    /// Whether the test holds for this expression, or for one at any depth inside it.
    pub fn contains(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.parts().into_iter().any(|part| part.contains(test))
    }
}

/// An aggregate call. An ordered-set aggregate's arguments are the direct ones, then the sorted one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Aggregate {
    pub call: Call,
    pub distinct: bool,
    pub filter: Option<Expr>,
}

/// An expression that rows are grouped or sorted by, under its type's default operators.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Key {
    pub value: Expr,
    pub collation: Collation,
    /// For `char(n)`: all values are padded to one length, so equal ones are the same bytes.
    pub is_padded: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SortKey {
    pub key: Key,
    pub descending: bool,
    pub nulls_first: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JoinKind {
    Inner,
    Left,
    Full,
    Semi,
    Anti,
}

/// A set of rows. The numbers beside expressions are the ids of the columns that they define.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Relation {
    /// The batches of one of the statement's sources. No two scans may share a source.
    Scan {
        source: usize,
        columns: Vec<Column>,
    },
    Filter {
        input: Box<Relation>,
        condition: Expr,
    },
    Project {
        input: Box<Relation>,
        columns: Vec<(usize, Expr)>,
    },
    /// The rows of two relations with the same columns.
    Union(Box<Relation>, Box<Relation>),
    Join {
        kind: JoinKind,
        left: Box<Relation>,
        right: Box<Relation>,
        condition: Expr,
    },
    /// Each row once for every element of its array.
    Unnest {
        input: Box<Relation>,
        array: Expr,
        element: usize,
    },
    Group {
        input: Box<Relation>,
        keys: Vec<(usize, Key)>,
        /// Values that the keys determine, such as the other columns of a table grouped by its primary key.
        dependents: Vec<(usize, Expr)>,
        aggregates: Vec<(usize, Aggregate)>,
    },
}

impl Relation {
    pub fn inputs_mut(&mut self) -> Vec<&mut Self> {
        match self {
            Self::Scan { .. } => Vec::new(),
            Self::Filter { input, .. } | Self::Project { input, .. } => vec![input],
            Self::Unnest { input, .. } | Self::Group { input, .. } => vec![input],
            Self::Union(left, right) | Self::Join { left, right, .. } => vec![left, right],
        }
    }
}

/// The first rows in some order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TopN {
    pub order: Vec<SortKey>,
    /// The slots of `LIMIT` and `OFFSET`. The rows that `OFFSET` skips are returned too.
    pub bounds: Vec<usize>,
}

impl TopN {
    /// How many rows are returned at most, unless a bound is unknown, NULL or negative.
    pub fn rows(&self, value: impl Fn(usize) -> Option<Value>) -> Option<i64> {
        self.bounds.iter().try_fold(0, |sum: i64, slot| match value(*slot)? {
            Value::Integer(bound @ 0..) => sum.checked_add(bound as i64),
            _ => None,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Query {
    pub from: Relation,
    /// Each comes back in its stored form, except that every `numeric` comes back as text.
    pub outputs: Vec<Expr>,
    pub top: Option<TopN>,
}
