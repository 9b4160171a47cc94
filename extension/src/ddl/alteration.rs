//! What comes before and after one `ALTER TABLE`, so that neither views nor guards are in its way.

use std::cell::RefCell;
use std::time::Duration;

use pgrx::PgLogLevel;
use pgrx::pg_sys::{self, Oid};

use super::{adoption, clamping, guards, options, views, widening};
use crate::catalog::policy::{OutOfRange, Policy};
use crate::cold;
use crate::pg::error::{Error, Result, SqlState};
use crate::pg::relation::{LockMode, Relation};
use crate::pg::statement::Change;
use crate::pg::{class, label, lock, names, process, spi, transaction};

pub(super) struct Alteration {
    table: Oid,
    /// The managed tables whose columns the statement changes, each with whether its views were dropped for that.
    reshaped: Vec<(Oid, bool)>,
    /// Found beforehand, since they are not recognised while the table has a new owner and they do not.
    views: Vec<Oid>,
    keeps_files: bool,
    /// The leaves that the statement has rewritten.
    rewritten: RefCell<Vec<Oid>>,
}

impl Alteration {
    pub fn prepare(table: Oid, changes: &[Change]) -> Result<Self> {
        let mut alteration =
            Self { table, reshaped: Vec::new(), views: Vec::new(), keeps_files: false, rewritten: RefCell::default() };
        if changes.iter().any(Change::reshapes) {
            for managed in reached_by(table).into_iter().flat_map(adoption::managed_within) {
                alteration.reshaped.push((managed, clear_the_way(managed, changes)));
            }
        }
        for change in changes {
            match change {
                Change::Naming if Policy::find(table).is_some() => alteration.views = views::lock(table),
                // A restored table has been given these again before its dump adds them.
                Change::AddConstraint(name) if name.starts_with(guards::PREFIX) => {
                    if label::is_restoring_dump() {
                        lock_all_at_once(table)?;
                    }
                    guards::drop_where(table, |guard| guard.name == *name);
                }
                Change::AddTrigger(name) if name == clamping::TRIGGER => clamping::drop_trigger(table),
                Change::Attach(partition) => prepare_attaching(table, *partition)?,
                Change::Inherit(parent) => guards::copy(*parent, table)?,
                _ => {}
            }
        }
        if !alteration.reshaped.is_empty() && changes.iter().any(|change| change.retyped_column().is_some()) {
            alteration.keeps_files = widening::prepare(table, changes)?;
        }
        Ok(alteration)
    }

    /// `new_heap` has just been made to take the leaf's rows.
    pub fn start_rewrite(&self, leaf: Oid, new_heap: Relation) -> Result<()> {
        self.rewritten.borrow_mut().push(leaf);
        if self.keeps_files { widening::hand_over_files(leaf, new_heap) } else { Ok(()) }
    }

    pub fn finish(&self, changes: &[Change]) -> Result<()> {
        self.views.iter().for_each(|&view| views::follow_owner(view, self.table));
        let rewritten = self.rewritten.take();
        if self.keeps_files {
            let cold_leaves = rewritten.iter().filter(|&&leaf| cold::is_cold_oid(leaf));
            cold_leaves.for_each(|&leaf| widening::check_file_rows(leaf, changes));
        }
        for &(table, lost_views) in &self.reshaped {
            adoption::follow_columns(table, lost_views)?;
        }
        let new_columns: Vec<_> = changes.iter().filter_map(Change::added_column).collect();
        if !new_columns.is_empty() {
            self.follow_new_columns(&new_columns, &rewritten)?;
        }
        for change in changes {
            match change {
                Change::Detach(partition) => adoption::follow_detached(*partition, self.table)?,
                Change::AccessMethod => adoption::follow_access_method(self.table)?,
                Change::Options(changed) => options::alter(self.table, changed)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Applies `out_of_range_values` to what the columns' defaults have put in the existing rows.
    fn follow_new_columns(&self, columns: &[&str], rewritten: &[Oid]) -> Result<()> {
        if class::kind(self.table) == Some(pg_sys::RELKIND_COMPOSITE_TYPE) {
            return users_of_composites().into_iter().try_for_each(|table| adoption::follow_columns(table, false));
        }
        for leaf in self.reshaped.iter().flat_map(|&(table, _)| class::with_descendants(table)) {
            columns.iter().try_for_each(|column| guards::check_new_column(leaf, column, rewritten.contains(&leaf)))?;
        }
        match Policy::find(self.table).map(|policy| policy.out_of_range_values) {
            Some(OutOfRange::Clamp) => clamping::clamp_new_columns(self.table, columns, !rewritten.is_empty()),
            Some(OutOfRange::Keep) => clamping::keep_new_columns(self.table, columns),
            _ => Ok(()),
        }
    }
}

/// Locks a table and its partitions without ever waiting while it holds some. A parallel restore adds a guard while
/// it is still loading partitions, and each load locks its partition before the parent.
fn lock_all_at_once(table: Oid) -> Result<()> {
    let members = class::with_descendants(table);
    loop {
        let lock_each = || match members.iter().all(|&it| lock::try_lock_relation(it, LockMode::AccessExclusive)) {
            true => Ok(()),
            false => Err(Error::new(SqlState::ERRCODE_LOCK_NOT_AVAILABLE, "a partition is in use")),
        };
        match transaction::attempt(lock_each) {
            Err(error) if error.state() == SqlState::ERRCODE_LOCK_NOT_AVAILABLE => {
                process::sleep(Duration::from_millis(100))
            }
            outcome => return outcome,
        }
    }
}

/// The table, or for a composite type the tables that are declared `OF` it.
fn reached_by(relation: Oid) -> Vec<Oid> {
    if class::kind(relation) != Some(pg_sys::RELKIND_COMPOSITE_TYPE) {
        return vec![relation];
    }
    let query = "SELECT typed.oid FROM pg_class typed JOIN pg_class c ON c.reltype = typed.reloftype WHERE c.oid = $1";
    spi::select(query, &[&relation], |row| row.get(0))
}

/// The managed tables that have a column of a type in which a composite may be nested.
fn users_of_composites() -> Vec<Oid> {
    let query = "
        SELECT DISTINCT attrelid FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
        WHERE atttypid >= 16384 AND NOT attisdropped AND (typtype IN ('c', 'd') OR typelem <> 0) ORDER BY 1";
    spi::select(query, &[], |row| row.get(0)).into_iter().filter(|&table| Policy::find(table).is_some()).collect()
}

/// Drops what PostgreSQL would refuse to change under, or would read every row for. Returns whether views went.
fn clear_the_way(table: Oid, changes: &[Change]) -> bool {
    // A query locks a view before its table, so we must too.
    views::lock(table);
    let retyped: Vec<_> =
        changes.iter().filter_map(|change| names::column_number(table, change.retyped_column()?)).collect();
    let drops = changes.iter().any(|change| matches!(change, Change::DropColumn { .. }));
    let cascades = changes.iter().any(|change| matches!(change, Change::DropColumn { cascade: true }));
    let lost_views = (drops || !retyped.is_empty()) && views::drop_views(table, cascades);
    guards::drop_where(table, |guard| retyped.contains(&guard.column));
    lost_views
}

/// A partition must have its parent's check constraints, and may not have a policy beside its parent's.
fn prepare_attaching(parent: Oid, partition: Oid) -> Result<()> {
    let is_managed = Policy::governing(parent).is_some();
    // Anything else PostgreSQL refuses, in its own words.
    if parent == partition
        || class::partition_parent(partition).is_some()
        || !is_managed && guards::of(parent).is_empty()
    {
        return Ok(());
    }
    // In the order in which the statement itself locks them.
    lock::lock_relation(parent, LockMode::ShareUpdateExclusive);
    for table in adoption::managed_within(partition).into_iter().filter(|_| is_managed) {
        if Policy::get(table)?.hot_period.is_some() {
            let message = format!("\"{}\" now follows the policy of its parent", names::relation(table));
            Error::new(SqlState::ERRCODE_SUCCESSFUL_COMPLETION, message).report_as(PgLogLevel::NOTICE);
        }
        adoption::stop_managing(table);
    }
    guards::copy(parent, partition)
}
