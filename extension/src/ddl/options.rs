//! The options of `CREATE TABLE ... USING iceberg WITH (...)` and `ALTER TABLE ... OPTIONS (...)`.
//!
//! They are settings of the table's policy, and are kept nowhere else.

use pgrx::pg_sys::Oid;
use uuid::Uuid;

use crate::catalog::policy::Policy;
use crate::management::{self, PolicyChanges, default_policy};
use crate::pg::error::{Error, Result};
use crate::pg::{class, names, spi};

pub struct TableOption {
    pub name: String,
    /// `None` asks for the default.
    pub value: Option<String>,
}

/// Notes an option's value, or else the one that the given default policy has.
type Setter = fn(&mut PolicyChanges, Option<String>, Policy) -> Result<()>;

const OPTIONS: &[(&str, Setter)] = &[
    ("compact_deletes_after", |changes, value, default| {
        let period = value.and_then(|text| spi::value("SELECT $1::interval", &[&text]));
        changes.compact_deletes_after = period.or(Some(default.compact_deletes_after));
        Ok(())
    }),
    ("compatibility_mode", |changes, value, _| {
        changes.compatibility_mode = Some(value);
        Ok(())
    }),
    ("location", |changes, value, _| {
        changes.location = Some(value.unwrap_or_default());
        Ok(())
    }),
    ("out_of_range_values", |changes, value, default| {
        changes.out_of_range_values = value.or(Some(default.out_of_range_values.name().to_owned()));
        Ok(())
    }),
    ("schedule", |changes, value, default| {
        changes.schedule = Some(value.or(default.schedule).filter(|schedule| !schedule.is_empty()));
        Ok(())
    }),
    ("sort_by", |changes, value, _| {
        changes.sort_by = Some(column_names(&value.unwrap_or_default())?);
        Ok(())
    }),
];

pub fn is_known(name: &str) -> bool {
    OPTIONS.iter().any(|(known, _)| *known == name)
}

/// Whether `OPTIONS` on this relation is ours to deal with. On a foreign table it never is.
pub fn apply_to(relation: Oid) -> bool {
    class::kind(relation).is_some_and(class::is_table) && Policy::governing(relation).is_some()
}

pub(super) fn changes(options: &[TableOption]) -> Result<PolicyChanges> {
    let mut changes = PolicyChanges::default();
    for (position, TableOption { name, value }) in options.iter().enumerate() {
        let Some((_, set)) = OPTIONS.iter().find(|(known, _)| known == name) else {
            let known: Vec<_> = OPTIONS.iter().map(|(known, _)| *known).collect();
            return Err(Error::invalid_parameter(format!("unrecognized option \"{name}\""))
                .hint(format!("The options are {}.", known.join(", "))));
        };
        if options[..position].iter().any(|earlier| earlier.name == *name) {
            return Err(Error::invalid_parameter(format!("option \"{name}\" is given more than once")));
        }
        set(&mut changes, value.clone(), default_policy(Oid::INVALID, Uuid::nil()))?;
    }
    Ok(changes)
}

pub(super) fn alter(table: Oid, options: &[TableOption]) -> Result<()> {
    refuse_on_partition(table, options)?;
    management::alter(table, changes(options)?)
}

/// Refuses options for a table that is governed by another's policy.
pub(super) fn refuse_on_partition(table: Oid, options: &[TableOption]) -> Result<()> {
    let parent = Policy::governing(table).filter(|policy| policy.table != table && !options.is_empty());
    parent.map_or(Ok(()), |policy| {
        let (partition, parent) = (names::relation(table), names::relation(policy.table));
        Err(Error::invalid_parameter(format!("partition \"{partition}\" has no options of its own"))
            .hint(format!("Set them on \"{parent}\".")))
    })
}

/// Takes `a, "B"`, or an array as `register_tiered_table` does.
fn column_names(list: &str) -> Result<Vec<String>> {
    if list.starts_with('{') {
        return Ok(spi::select("SELECT unnest(array_remove($1::text[], NULL))", &[&list], |row| row.get(0)));
    }
    class::split_names(list).ok_or_else(|| {
        Error::invalid_parameter(format!("invalid value for sort_by: \"{list}\""))
            .hint("Separate column names by commas.")
    })
}
