//! What the status views cannot work out in SQL without locking the tables that they describe.

use pgrx::datum::TimestampWithTimeZone;
use pgrx::iter::TableIterator;
use pgrx::pg_sys::Oid;
use pgrx::{name, pg_extern};

use crate::catalog::directory::Directory;
use crate::catalog::policy::Policy;
use crate::pass::progress;
use crate::pass::tree::Tree;
use crate::pg::value::Timestamp;
use crate::pg::{process, record, spi};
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

/// Only those who may see a table's location know its directory's id.
#[pg_extern]
fn other_owner(directory: pgrx::Uuid) -> Option<String> {
    let directory = record::find_one::<Directory>(&[&uuid::Uuid::from_bytes(*directory.as_bytes())])?;
    (!process::is_standby() && !directory.owner.is_this_server()).then(|| directory.owner.to_string())
}

#[pg_extern]
#[expect(clippy::type_complexity, reason = "pgrx reads the columns from this type")]
fn running_passes() -> TableIterator<
    'static,
    (
        name!(table_name, Oid),
        name!(partition_name, Option<Oid>),
        name!(phase, &'static str),
        name!(rows_done, i64),
        name!(rows_total, i64),
        name!(bytes_done, i64),
        name!(bytes_total, i64),
        name!(started_at, Option<TimestampWithTimeZone>),
        name!(pid, i32),
    ),
> {
    let may_see =
        "SELECT pg_has_role(relowner, 'USAGE') OR pg_has_role('pg_monitor', 'USAGE') FROM pg_class WHERE oid = $1";
    let mut passes = progress::running();
    passes.retain(|pass| spi::value(may_see, &[&pass.table]) == Some(true));
    TableIterator::new(passes.into_iter().map(|it| {
        let ([rows_done, rows_total], [bytes_done, bytes_total]) =
            (it.rows.map(u64::cast_signed), it.bytes.map(u64::cast_signed));
        (it.table, it.leaf, it.phase, rows_done, rows_total, bytes_done, bytes_total, for_sql(it.started_at), it.pid)
    }))
}
