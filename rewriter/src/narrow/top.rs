//! Lets files skip the rows that cannot be among the first by a column.

use std::sync::Arc;

use super::Narrowing;
use super::ranges::is_integral;
use crate::engine::Physical;
use crate::stateful::frontier::Frontier;
use crate::translate::physical;
use crate::tree::{Expr, Query, SortKey, Type};

/// With more, keeping track of the best rows would cost what it saves.
const MOST_ROWS: i64 = 10_000;

impl Narrowing<'_> {
    pub(super) fn add_frontier(&mut self, query: &mut Query) -> Option<()> {
        let top = query.top.as_ref()?;
        let rows = top.rows(|slot| self.bindings.value(slot).cloned()).filter(|rows| (1..=MOST_ROWS).contains(rows))?;
        let SortKey { key, descending, nulls_first } = top.order.first()?;
        let (branch, _) = self.table(&mut query.from)?;
        let position = branch.origin(&key.value)?;
        let column = branch.scanned[position].clone();
        let is_float = matches!(column.ty, Type::Float4 | Type::Float8);
        if !is_float && (!is_integral(&column.ty) || physical(&column.ty) == Ok(Physical::HugeInt)) {
            return None;
        }

        let frontier = Arc::new(Frontier::new(*descending, *nulls_first, is_float, rows as usize));
        self.reading(&branch).frontier = Some((position, frontier.clone()));
        let admits = Expr::MayBeFirst(Box::new(Expr::Column(column)), frontier);
        // Only a `CASE` makes sure that the frontier sees no row that fails the conditions.
        let arms = vec![(branch.condition.clone(), admits)];
        *branch.condition = Expr::Case { arms, otherwise: Box::new(Expr::Boolean(false)) };
        Some(())
    }
}
