//! What the status views cannot work out in SQL without locking the tables that they describe.

use pgrx::datum::TimestampWithTimeZone;
use pgrx::iter::TableIterator;
use pgrx::pg_sys::Oid;
use pgrx::{name, pg_extern};

use crate::catalog::policy::Policy;
use crate::pass::tree::Tree;
use crate::pg::value::Timestamp;
use crate::worker;

fn for_sql(time: Timestamp) -> Option<TimestampWithTimeZone> {
    time.0.try_into().ok()
}

/// Shows nothing that `pg_class` does not.
#[pg_extern]
fn leaves(
    table: Oid,
) -> TableIterator<
    'static,
    (
        name!(leaf, Oid),
        name!(filenode, Oid),
        name!(is_cold, bool),
        name!(upper_bound, Option<TimestampWithTimeZone>),
        name!(heap_bytes, i64),
        name!(is_due, bool),
    ),
> {
    let tree = Tree::of(table);
    let due: std::collections::HashSet<_> =
        Policy::find(table).iter().flat_map(|policy| tree.due(policy)).map(|leaf| leaf.oid).collect();
    let rows = tree.leaves.into_iter();
    TableIterator::new(rows.map(move |it| {
        (
            it.oid,
            it.filenode,
            it.is_cold,
            it.upper_bound.and_then(for_sql),
            it.heap_bytes() as i64,
            due.contains(&it.oid),
        )
    }))
}

#[pg_extern]
fn next_run(table: Oid) -> Option<TimestampWithTimeZone> {
    for_sql(worker::next_run(&*Policy::find(table)?)?)
}
