//! Conditions that confine a column to a range, so that statistics can show that all rows pass them.

use std::ops::RangeInclusive;

use super::{Branch, Narrowing, reads};
use crate::Value;
use crate::allow::{self, Form};
use crate::exact::list::{EQUAL, GREATER, LESS};
use crate::tree::{Expr, Type};

/// What statistics say about a column whose values are integers in their stored form.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub nulls: u64,
    /// Both occur. `None` if all values are NULL.
    pub extremes: Option<(i128, i128)>,
}

pub struct Range {
    /// A position among the supplied columns.
    pub column: usize,
    allowed: RangeInclusive<i128>,
}

impl Range {
    /// Whether every row passes.
    pub fn covers(&self, Bounds { nulls, extremes }: &Bounds) -> bool {
        *nulls == 0
            && extremes
                .is_some_and(|(lowest, highest)| self.allowed.contains(&lowest) && self.allowed.contains(&highest))
    }
}

/// Whether values are stored as integers that are ordered as they are.
pub(super) fn is_integral(ty: &Type) -> bool {
    use Type::*;
    matches!(ty, Int2 | Int4 | Int8 | Decimal { .. } | Date | Time | Timestamp | TimestampTz)
}

/// The conditions that must all hold.
pub(super) fn terms(condition: &Expr) -> Vec<&Expr> {
    if let Expr::And(parts) = condition { parts.iter().flat_map(terms).collect() } else { vec![condition] }
}

impl Narrowing<'_> {
    /// The range that a condition amounts to, if it is no more than that.
    pub(super) fn range(&self, branch: &Branch, condition: &Expr) -> Option<Range> {
        let call = match condition {
            Expr::Not(test) => {
                let Expr::IsNull(value) = &**test else { return None };
                let column = branch.position(value).filter(|column| is_integral(&branch.scanned[*column].ty))?;
                return Some(Range { column, allowed: i128::MIN..=i128::MAX });
            }
            Expr::Call(call) => call,
            _ => return None,
        };
        let (column, constant, types, [below, above]) = match &call.arguments[..] {
            [column @ Expr::Column(own), constant @ Expr::Constant { ty, .. }] => {
                (column, constant, [&own.ty, ty], [LESS, GREATER])
            }
            [constant @ Expr::Constant { ty, .. }, column @ Expr::Column(own)] => {
                (column, constant, [ty, &own.ty], [GREATER, LESS])
            }
            _ => return None,
        };
        let are_integers = types.iter().all(|ty| matches!(ty, Type::Int2 | Type::Int4 | Type::Int8));
        let (&Value::Integer(value), Form::Compare(by)) = (self.value(constant)?, &allow::find(call, types).ok()?.form)
        else {
            return None;
        };
        let [below, equal, above] = [below, EQUAL, above].map(|outcome| by.0 & outcome != 0);
        let margin = i128::from(!equal);
        let allowed = if below { i128::MIN } else { value + margin }..=if above { i128::MAX } else { value - margin };
        let is_range = (are_integers || types[0] == types[1] && is_integral(types[0])) && !(below && above);
        Some(Range { column: branch.position(column)?, allowed }).filter(|_| is_range)
    }

    /// For each column that the query only confines to ranges, what all of these allow.
    pub(super) fn sole_ranges(&self, branch: &Branch) -> Vec<Range> {
        let terms = terms(branch.condition);
        let sole = |(position, column)| {
            let mut whole = Range { column: position, allowed: i128::MIN..=i128::MAX };
            for term in terms.iter().filter(|term| reads(term, column)) {
                let (lowest, highest) = self.range(branch, term)?.allowed.into_inner();
                whole.allowed = lowest.max(*whole.allowed.start())..=highest.min(*whole.allowed.end());
            }
            branch.projected.iter().all(|(_, value)| !reads(value, column)).then_some(whole)
        };
        branch.scanned.iter().enumerate().filter_map(sole).collect()
    }
}
