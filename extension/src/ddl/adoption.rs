//! Which tables have a policy, and what follows from that for their guards and views.
//!
//! Every cold leaf is governed by exactly one policy: that of a table it is a partition of, or else its own. A policy
//! of a leaf's own comes and goes with the need for it.

use pgrx::PgLogLevel;
use pgrx::pg_sys::{self, Oid};

use super::options::{self, TableOption};
use super::validation::Validation;
use super::{clamping, guards, views};
use crate::catalog::layout::CurrentLayout;
use crate::catalog::policy::{OutOfRange, Policy, RestoredLeaf};
use crate::pg::error::{Error, Result};
use crate::pg::relation::{LockMode, OpenRelation, Relation};
use crate::pg::{class, label, names, record};
use crate::{cold, management};

/// The managed tables among a table and its partitions or children.
pub(super) fn managed_within(table: Oid) -> Vec<Oid> {
    class::with_descendants(table).into_iter().filter(|&member| Policy::find(member).is_some()).collect()
}

/// Refuses a new relation of our access method whose rows PostgreSQL may discard without telling us.
pub(super) fn refuse_unless_durable(relation: Relation) -> Result<()> {
    let table = relation.logical_oid();
    let (name, kind) = if table == relation.oid() {
        (relation.name(), Some(relation.kind()))
    } else {
        (names::relation(table), class::kind(table))
    };
    let (what, reason) = match (kind, relation.class(|class| class.relpersistence as u8)) {
        (Some(pg_sys::RELKIND_MATVIEW), _) => ("materialized view", "Each refresh would replace all of its files."),
        (_, pg_sys::RELPERSISTENCE_UNLOGGED) => ("unlogged table", "A crash would empty its heap but not its files."),
        (_, pg_sys::RELPERSISTENCE_TEMP) => ("temporary table", "No pass could reach its rows."),
        _ => return Ok(()),
    };
    Err(Error::unsupported(format!("{what} \"{name}\" cannot use the access method iceberg"))
        .detail(reason)
        .hint("Use the access method heap for it."))
}

/// Gives a cold table a policy of its own, unless one governs it. That alone is safe while a statement is using it.
pub(super) fn give_policy(table: Oid, options: &[TableOption]) -> Result<()> {
    if Policy::governing(table).is_none() {
        management::record_policy(table, options::changes(options)?)?;
    }
    options::refuse_on_partition(table, options)
}

/// `is_filled` says that the table got rows before it had guards.
pub(super) fn finish_creating(table: Oid, options: &[TableOption], is_filled: bool) -> Result<()> {
    if !cold::is_cold_oid(table) {
        return options.first().map_or(Ok(()), |option| {
            Err(Error::invalid_parameter(format!("a partitioned table does not take the option \"{}\"", option.name))
                .hint("Create it without, then call coldfront.register_tiered_table()."))
        });
    }
    give_policy(table, options)?;
    // A dump adds the guards that the table had, and may hold rows that they would refuse.
    let Some(policy) = Policy::find(table).filter(|_| is_filled || !label::is_restoring_dump()) else { return Ok(()) };
    management::add_guards(&policy)?;
    if is_filled && policy.out_of_range_values == OutOfRange::Clamp {
        clamping::clamp_columns(table, |_| true)?;
    }
    let relation = OpenRelation::open(table, LockMode::ShareUpdateExclusive);
    let mut validation = Validation::begin(relation.get())?;
    validation.check_heap().map(|()| validation.finish())
}

/// Takes away a table's policy, and all that came with it.
pub fn stop_managing(table: Oid) {
    views::remove(table);
    guards::remove(table);
    management::forget(table);
}

/// Puts a relation in order that a statement has changed or dropped.
pub(super) fn follow(relation: Oid) {
    match class::kind(relation) {
        None => management::forget(relation),
        Some(pg_sys::RELKIND_PARTITIONED_TABLE) if Policy::find(relation).is_some() => views::refresh(relation),
        _ => {}
    }
}

/// Brings a table's guards, sort order and views up to date with its columns.
pub(super) fn follow_columns(table: Oid, lost_views: bool) -> Result<()> {
    let Some(mut policy) = class::kind(table).and_then(|_| Policy::find(table)) else { return Ok(()) };
    management::add_guards(&policy)?;
    let (columns, before) = (CurrentLayout::of(&policy)?.layout.columns, policy.sort_by.len());
    policy.sort_by.retain(|&number| columns.iter().any(|it| it.number == number && !it.field.kind.is_nested()));
    if policy.sort_by.len() != before {
        policy.save();
    }
    management::dump::write_label(&policy);
    if lost_views && policy.hot_period.is_some() {
        // Another relation may have taken a view's name, which is no reason to refuse the user's statement.
        views::create(table).unwrap_or_else(|clash| clash.report_as(PgLogLevel::WARNING));
    }
    views::refresh(table);
    Ok(())
}

/// Gives the cold leaves of a detached partition policies like their parent's, and frees the others of its guards.
pub(super) fn follow_detached(partition: Oid, parent: Oid) -> Result<()> {
    let (Some(inherited), None) = (Policy::governing(parent), Policy::governing(partition)) else { return Ok(()) };
    // A cold leaf keeps its guards, and so need not be validated again.
    if !cold::is_cold_oid(partition) {
        guards::remove(partition);
    }
    for member in class::with_descendants(partition) {
        set_stays_hot(member, false);
        if cold::is_cold_oid(member) {
            management::add_guards(&management::inherit_policy(member, &inherited)?)?;
        }
    }
    Ok(())
}

/// After `SET ACCESS METHOD`.
pub(super) fn follow_access_method(table: Oid) -> Result<()> {
    let Some(policy) = Policy::governing(table).filter(|_| class::kind(table) == Some(pg_sys::RELKIND_RELATION)) else {
        return Ok(());
    };
    match (policy.table == table, cold::is_cold_oid(table)) {
        (true, true) => management::add_guards(&policy)?,
        (true, false) => stop_managing(table),
        (false, is_cold) => set_stays_hot(table, !is_cold),
    }
    Ok(())
}

fn set_stays_hot(leaf: Oid, stays_hot: bool) {
    match (record::find_one::<RestoredLeaf>(&[&leaf]), stays_hot) {
        (None, true) => record::insert(&RestoredLeaf { leaf }),
        (Some(restored), false) => _ = restored.delete(),
        _ => {}
    }
}
