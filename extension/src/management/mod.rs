//! Taking a table under management, changing its policy, and letting it go.

mod changes;
pub mod dump;
mod functions;
mod inspection;
mod locations;
mod procedures;
mod status;
mod storage;

pub use changes::{PolicyChanges, default_policy};
pub use functions::required;
pub use procedures::owned_table;

use pgrx::PgLogLevel;
use pgrx::pg_sys::{self, Oid};
use uuid::Uuid;

use self::locations::{new_directory, warehouse, writable_location};
use crate::catalog::directory::Directory;
use crate::catalog::layout::CurrentLayout;
use crate::catalog::policy::{ExpiringPartition, OutOfRange, Policy, RestoredLeaf, Run};
use crate::pass::tree::Tree;
use crate::pass::{self, check_archivable};
use crate::pg::error::{Error, Result, SqlState};
use crate::pg::lock::lock_relation;
use crate::pg::relation::{LockMode, OpenRelation, Relation};
use crate::pg::{class, compat, label, names, process, record, transaction};
use crate::{ddl, worker};

/// Refuses anyone but the table's owner. Ask before locking, or anyone could block any table.
pub fn check_owner(table: Oid) -> Result<()> {
    if !class::exists(table) {
        return Err(Error::new(
            SqlState::ERRCODE_UNDEFINED_TABLE,
            format!("relation with OID {} does not exist", table.to_u32()),
        ));
    } else if !compat::owns_relation(table, transaction::current_user()) {
        return Err(Error::new(
            SqlState::ERRCODE_INSUFFICIENT_PRIVILEGE,
            format!("must be owner of table {}", names::relation(table)),
        ));
    }
    Ok(())
}

/// Registers a partitioned table for tiering.
pub fn register(table: Oid, changes: PolicyChanges) -> Result<()> {
    lock_relation(table, LockMode::ShareUpdateExclusive);
    // A partition that was made cold before its table was registered has had a policy of its own.
    let is_standing_in = |&leaf: &Oid| leaf != table && Policy::find(leaf).is_some_and(|it| it.hot_period.is_none());
    Tree::of(table).members.into_iter().filter(is_standing_in).for_each(ddl::stop_managing);
    let policy = record_policy(table, changes)?;
    add_guards(&policy)?;
    ddl::views::create(table)?;
    Error::new(
        SqlState::ERRCODE_SUCCESSFUL_COMPLETION,
        format!("physical backups will not hold the archived rows of \"{}\"", names::relation(table)),
    )
    .detail(format!("They will be stored only in {}.", Directory::get(policy.directory).location))
    .hint("Back that location up too. pg_dump still writes every row.")
    .report_as(PgLogLevel::NOTICE);
    Ok(())
}

/// Gives a locked table its policy and directory, but neither guards nor views. With no `hot_period` it is cold throughout.
pub fn record_policy(table: Oid, changes: PolicyChanges) -> Result<Policy> {
    let (tree, confirm_drop) = (Tree::with_epoch_unit(table, changes.epoch_unit), changes.confirm_drop);
    check_manageable(OpenRelation::open(table, LockMode::None).get(), &tree, changes.hot_period.is_some())?;
    let directory = new_directory(changes.location.as_deref())?;
    let mut policy = default_policy(table, directory.id);
    policy.sort_by.extend(tree.time_key.as_ref().and_then(|key| names::column_number(table, key)));
    changes.apply(&mut policy, &tree)?;
    if !confirm_drop {
        pass::refuse_to_drop_rows(&tree, &policy, None)?;
    }
    insert(policy, &directory)
}

/// Gives a cold leaf that has left its table that table's options, and a directory beside that table's.
pub fn inherit_policy(leaf: Oid, parent: &Policy) -> Result<Policy> {
    let (id, beside) = (Uuid::new_v4(), Directory::get(parent.directory));
    let location = beside.location.rsplit_once('/').map(|(base, _)| format!("{base}/{id}")).unwrap_or_default();
    let columns = CurrentLayout::of(parent)?.layout.columns;
    let in_leaf = |number| names::column_number(leaf, &columns.iter().find(|it| it.number == number)?.field.name);
    let policy = Policy {
        schedule: parent.schedule.clone(),
        sort_by: parent.sort_by.iter().copied().filter_map(in_leaf).collect(),
        out_of_range_values: parent.out_of_range_values,
        compact_deletes_after: parent.compact_deletes_after,
        compatibility_mode: parent.compatibility_mode.clone(),
        enabled: parent.enabled,
        ..default_policy(leaf, id)
    };
    insert(policy, &Directory { id, location, owner: beside.owner.clone(), swept_at: None })
}

fn insert(policy: Policy, directory: &Directory) -> Result<Policy> {
    record::insert(directory);
    record::insert(&policy);
    CurrentLayout::of(&policy)?.record();
    dump::write_label(&policy);
    worker::note_schedule_change();
    Ok(policy)
}

pub fn alter(table: Oid, changes: PolicyChanges) -> Result<()> {
    // Before the table is locked, since it waits for a running pass, which may need that lock.
    changes.location.as_deref().map(|url| storage::relocate(&*Policy::get(table)?, url)).transpose()?;
    lock_relation(table, LockMode::ShareUpdateExclusive);
    let mut policy = Policy::get(table)?;
    if changes.hot_period.is_some() && policy.hot_period.is_none() {
        return Err(Error::invalid_parameter(format!(
            "\"{}\" is cold throughout, and so has no hot_period",
            names::relation(table)
        )));
    }
    let (previous, tree, confirm_drop) = (policy.record.clone(), Tree::of(table), changes.confirm_drop);
    changes.apply(&mut policy, &tree)?;
    if !confirm_drop {
        pass::refuse_to_drop_rows(&tree, &policy, Some(&previous))?;
    }
    if previous.enabled && !policy.enabled {
        pass::progress::note_disabled(table);
    }
    policy.save();
    dump::write_label(&policy);
    worker::note_schedule_change();
    if policy.enabled && !previous.enabled {
        resume(&policy)?;
    }
    add_guards(&policy)
}

/// Gives a table that came from a dump what that may have lacked: a location, and its views.
fn resume(policy: &Policy) -> Result<()> {
    if !Directory::get(policy.directory).has_location() {
        let mut directory = Directory::lock_for_upkeep(policy.directory).expect("a managed table has a directory");
        directory.location = writable_location(&warehouse()?, directory.id)?;
        directory.save();
    }
    if policy.hot_period.is_some() { ddl::views::create(policy.table) } else { Ok(()) }
}

/// Drops the policy of a table that is gone, or has no cold rows left.
pub fn forget(table: Oid) {
    if let Some(policy) = Policy::find(table) {
        policy.delete();
        label::set(table, None);
    }
    record::find::<ExpiringPartition>(&[&table]).into_iter().for_each(|it| _ = it.delete());
    record::find::<Run>(&[&table]).into_iter().for_each(|run| _ = run.delete());
}

/// Undoes `register`, for a table with no cold leaves.
fn unregister(table: Oid) -> Result<()> {
    lock_relation(table, LockMode::ShareUpdateExclusive);
    ddl::views::remove(table);
    ddl::guards::remove(table);
    for leaf in Tree::of(table).leaves {
        if leaf.is_cold {
            return Err(Error::wrong_state(format!(
                "\"{}\" became cold while its table was being restored",
                names::relation(leaf.oid)
            ))
            .hint("Try again."));
        }
        record::find::<RestoredLeaf>(&[&leaf.oid]).into_iter().for_each(|restored| _ = restored.delete());
    }
    forget(table);
    Ok(())
}

/// Makes the table deal with values that Iceberg has no form for as its policy says. Takes no lock if it already does.
pub fn add_guards(policy: &Policy) -> Result<()> {
    match policy.out_of_range_values {
        OutOfRange::Error => ddl::guards::add(policy.table)?,
        OutOfRange::Clamp => ddl::guards::add_clamp(policy.table)?,
        OutOfRange::Keep => ddl::guards::remove(policy.table),
    }
    Ok(())
}

fn check_manageable(table: Relation, tree: &Tree, is_tiered: bool) -> Result<()> {
    let name = table.name();
    if let Some(policy) =
        tree.members.iter().find_map(|&member| Policy::find(member)).or_else(|| Policy::governing(table.oid()))
    {
        return Err(Error::new(
            SqlState::ERRCODE_DUPLICATE_OBJECT,
            format!("table \"{}\" is already managed by ColdFront", names::relation(policy.table)),
        )
        .hint("Change its policy with coldfront.alter_tiered_table()."));
    }
    if is_tiered && table.kind() != pg_sys::RELKIND_PARTITIONED_TABLE {
        return Err(Error::new(SqlState::ERRCODE_WRONG_OBJECT_TYPE, format!("\"{name}\" is not a partitioned table"))
            .detail("ColdFront archives whole partitions, by the age of their bounds.")
            .hint("Partition it by time first; docs/partitioning.md has a recipe that copies no rows."));
    }
    if is_tiered && tree.time_key.is_none() {
        return Err(Error::unsupported(format!("table \"{name}\" is not partitioned by time"))
            .detail("It, or its partitions, must be partitioned by RANGE on a timestamptz, a timestamp, a date, a uuid of version 7, or an integer that counts from 1970.")
            .hint("For an integer, pass epoch_unit, such as 'seconds'. See docs/partitioning.md."));
    }
    if table.class(|class| class.relpersistence as u8) == pg_sys::RELPERSISTENCE_TEMP {
        return Err(Error::unsupported(format!("temporary table \"{name}\" cannot be archived")));
    }
    if !process::database_is_utf8() {
        return Err(Error::unsupported(format!("table \"{name}\" is in a database whose encoding is not UTF8"))
            .detail("Iceberg's strings are UTF-8.")
            .hint("Dump the database and restore it into one with ENCODING 'UTF8'."));
    }
    tree.leaves.iter().try_for_each(|leaf| check_archivable(OpenRelation::open(leaf.oid, LockMode::AccessShare).get()))
}
