//! Keeps values that Iceberg has no form for out of a table: by check constraints that refuse them, or by a trigger
//! that clamps them.
//!
//! A constraint stays `NOT VALID` on a partitioned table, so that adding it reads no row and any table can be attached.
//! Each leaf's copy is validated before that leaf is archived.

use pgrx::pg_sys::Oid;

use super::{digest, run};
use crate::pg::error::{OrRaise, Result, SqlState};
use crate::pg::names::{qualified, quoted};
use crate::pg::relation::{Column, LockMode, OpenRelation};
use crate::pg::row_calls::{FunctionCall, TriggerCall};
use crate::pg::{datum, spi, transaction, type_info};
use crate::types::{Clamp, Limits, StoredType, TypeOptions};

pub(super) const PREFIX: &str = "coldfront_guard_";

/// What is left of an identifier after the prefix.
const LONGEST_SUFFIX: usize = 47;

/// Triggers fire in the order of their names, and this one must see what the others leave.
pub(super) const CLAMP_TRIGGER: &str = "~coldfront_clamp";

/// A guard that a table has.
pub(super) struct Guard {
    pub name: String,
    pub column: i16,
    pub is_validated: bool,
    pub is_inherited: bool,
}

/// Gives each column that needs one its constraint, and no other column. Takes no strong lock if that is so already.
pub fn add(table: Oid) -> Result<()> {
    set_clamp_trigger(table, false);
    let mut missing = Vec::new();
    for column in stored_columns(table) {
        if Limits::of(&stored_type(&column)?)?.is_some() {
            missing.push(column);
        }
    }
    for guard in of(table) {
        match missing.iter().position(|column| column.number == guard.column) {
            Some(position) => rename(table, &guard, &name_for(&missing.remove(position).name)),
            None => drop_guard(table, &guard),
        }
    }
    for column in missing {
        add_guard(table, &name_for(&column.name), &column.name);
    }
    Ok(())
}

/// Replaces the constraints with the trigger that clamps. Takes no strong lock if that is so already.
pub fn add_clamp(table: Oid) -> Result<()> {
    drop_all(table);
    set_clamp_trigger(table, !clamps(stored_columns(table))?.is_empty());
    Ok(())
}

/// Drops the constraints and the trigger.
pub fn remove(table: Oid) -> Result<()> {
    drop_all(table);
    set_clamp_trigger(table, false);
    Ok(())
}

/// The guards of a leaf that its older rows have not been checked against.
pub fn unvalidated(leaf: Oid) -> Result<Vec<String>> {
    Ok(of(leaf).into_iter().filter(|guard| !guard.is_validated).map(|guard| guard.name).collect())
}

/// Checks a leaf's rows against one guard, as the current user, while writers carry on.
pub fn validate(leaf: Oid, name: &str) -> Result<()> {
    let statement = format!("ALTER TABLE {} VALIDATE CONSTRAINT {}", qualified(leaf), quoted(name));
    let validated = transaction::attempt(|| {
        spi::execute(&statement, &[]);
        Ok(())
    });
    validated.map_err(|error| match error.state() {
        SqlState::ERRCODE_CHECK_VIOLATION => error
            .detail("The column holds a value that Iceberg has no form for.")
            .hint("Change the rows for which coldfront.is_storable() of the column is false, or set out_of_range_values to 'keep'."),
        _ => error,
    })
}

/// The guards that a table has. A user's constraint is not one, whatever it is called or calls.
pub(super) fn of(table: Oid) -> Vec<Guard> {
    let query = "
        SELECT conname::text, conkey[1], convalidated, coninhcount > 0
        FROM pg_constraint c
        WHERE conrelid = $1 AND contype = 'c' AND starts_with(conname, $2) AND cardinality(conkey) = 1
          AND EXISTS (SELECT FROM pg_depend JOIN pg_proc p ON (p.tableoid, p.oid) = (refclassid, refobjid)
                      WHERE (classid, objid) = (c.tableoid, c.oid) AND prosrc = 'is_storable_wrapper')";
    spi::select(query, &[&table, &PREFIX], |row| Guard {
        name: row.get(0),
        column: row.get(1),
        is_validated: row.get(2),
        is_inherited: row.get(3),
    })
}

pub(super) fn name_for(column: &str) -> String {
    if column.len() <= LONGEST_SUFFIX { format!("{PREFIX}{column}") } else { format!("{PREFIX}{}", digest(column, 32)) }
}

/// PostgreSQL compiles a constraint for every statement, and no expression is shorter than one call.
pub(super) fn add_guard(table: Oid, name: &str, column: &str) {
    let (table, name, column) = (qualified(table), quoted(name), quoted(column));
    run(&format!("ALTER TABLE {table} ADD CONSTRAINT {name} CHECK (coldfront.is_storable({column})) NOT VALID"));
}

pub(super) fn drop_guard(table: Oid, guard: &Guard) {
    if !guard.is_inherited {
        run(&format!("ALTER TABLE {} DROP CONSTRAINT {}", qualified(table), quoted(&guard.name)));
    }
}

fn drop_all(table: Oid) {
    of(table).iter().for_each(|guard| drop_guard(table, guard));
}

fn rename(table: Oid, guard: &Guard, name: &str) {
    if guard.name != name && !guard.is_inherited {
        run(&format!("ALTER TABLE {} RENAME CONSTRAINT {} TO {}", qualified(table), quoted(&guard.name), quoted(name)));
    }
}

pub(super) fn set_clamp_trigger(table: Oid, wanted: bool) {
    let query = "SELECT tgparentid <> 0 FROM pg_trigger WHERE tgrelid = $1 AND tgname = $2";
    let (trigger, name) = (quoted(CLAMP_TRIGGER), qualified(table));
    match (spi::value(query, &[&table, &CLAMP_TRIGGER]), wanted) {
        (None, true) => run(&format!(
            "CREATE TRIGGER {trigger} BEFORE INSERT OR UPDATE ON {name} FOR EACH ROW EXECUTE FUNCTION coldfront.clamp_row()"
        )),
        (Some(false), false) => run(&format!("DROP TRIGGER {trigger} ON {name}")),
        _ => {}
    }
}

fn stored_columns(table: Oid) -> Vec<Column> {
    let table = OpenRelation::open(table, LockMode::AccessShare);
    table.get().columns().iter().filter(|column| column.is_stored).collect()
}

pub(super) fn stored_type(column: &Column) -> Result<StoredType> {
    StoredType::of(column.type_oid, column.typmod, &TypeOptions::default())
}

fn clamps(columns: impl IntoIterator<Item = Column>) -> Result<Vec<(Column, Clamp)>> {
    let mut clamps = Vec::new();
    for column in columns {
        clamps.extend(Clamp::of(&stored_type(&column)?)?.map(|clamp| (column, clamp)));
    }
    Ok(clamps)
}

/// `coldfront.is_storable(anyelement)`.
pub fn is_storable(call: FunctionCall) -> bool {
    let limits = call.cached(|| {
        let (type_oid, typmod) = call.argument_type();
        StoredType::of(type_oid, typmod, &TypeOptions::default()).and_then(|stored| Limits::of(&stored)).or_raise()
    });
    limits.as_ref().is_none_or(|limits| limits.allow(call.argument()))
}

/// `coldfront.clamp_row()`.
pub fn clamp_row(trigger: &mut TriggerCall) {
    let columns = trigger.columns();
    for (column, clamp) in trigger.call().cached(|| clamps(columns.iter()).or_raise()) {
        if let Some(value) = trigger.get(column.number).filter(|&value| clamp.is_needed(value)) {
            let clamped = clamp.apply(value);
            if type_info::is_domain(column.type_oid) {
                datum::check_domain(clamped, column.type_oid);
            }
            trigger.set(column.number, clamped);
        }
    }
}
