//! Finds the joins whose small side can rule out most rows of some files, before those are decoded.
//!
//! PostgreSQL reads that side first, and its keys become one more condition on the files. The join stays as it is, so
//! the condition may keep too much.

use coldfront_rewriter::tree::{Column, Expr, JoinKind, Type};
use serde::{Deserialize, Serialize};

/// With more rows on the small side, the engine would be kept waiting for too long.
pub const MOST_ROWS: usize = 250_000;
/// Testing the key of every row pays if at most this share of them is expected to pass.
const MOST_PASSING: f64 = 0.25;

/// A column of one input, by its position among those of the input's source.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Place {
    pub input: usize,
    pub column: usize,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct JoinKey {
    /// In the rows from PostgreSQL.
    pub keys: Place,
    /// In the rows of files.
    pub tested: Place,
}

/// The columns of a condition that says only that two integers, or two dates or times of one type, are equal.
pub fn equated(condition: &Expr) -> Option<[&Column; 2]> {
    let Expr::Call(call) = condition else { return None };
    let [Expr::Column(left), Expr::Column(right)] = &call.arguments[..] else { return None };
    let is_integer = |column: &Column| matches!(column.ty, Type::Int2 | Type::Int4 | Type::Int8);
    let are_times = left.ty == right.ty && matches!(left.ty, Type::Date | Type::Timestamp | Type::TimestampTz);
    (call.function.ends_with("eq") && (are_times || is_integer(left) && is_integer(right))).then_some([left, right])
}

/// Whether a row on this side of a join has no bearing on the result unless it satisfies the join's condition.
pub fn needs_partner(kind: JoinKind, is_on_right: bool) -> bool {
    match kind {
        JoinKind::Inner | JoinKind::Semi => true,
        JoinKind::Left | JoinKind::Anti => is_on_right,
        JoinKind::Full => false,
    }
}

pub fn is_worth_testing(keys: f64, distinct_values: f64) -> bool {
    keys <= (MOST_ROWS as f64).min(MOST_PASSING * distinct_values)
}
