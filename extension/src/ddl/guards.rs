//! Keeps values that Iceberg has no form for out of a table: by check constraints that refuse them, or else
//! through [`clamping`].
//!
//! A constraint stays `NOT VALID` on a partitioned table, so that adding it reads no row and any table can be attached.
//! Each leaf's copy is validated when that leaf is archived.

use std::cell::RefCell;
use std::rc::Rc;

use pgrx::pg_sys::{self, Oid};

use super::validation::Validation;
use super::{clamping, digest, run, stored_columns, stored_type, validate_constraint};
use crate::lru::Lru;
use crate::pg::error::{Error, OrRaise, Result, SqlState};
use crate::pg::names::{self, qualified, quoted};
use crate::pg::relation::{Column, LockMode, OpenRelation};
use crate::pg::row_calls::FunctionCall;
use crate::pg::{class, spi};
use crate::types::Limits;

pub(super) const PREFIX: &str = "coldfront_guard_";

/// What is left of an identifier after the prefix.
const LONGEST_SUFFIX: usize = 47;

type KnownLimits = Lru<(Oid, i32), Rc<Option<Limits>>>;

thread_local! {
    /// By type and modifier. Built-in types never change, and looking them up again would slow every statement.
    static BUILT_IN_LIMITS: RefCell<KnownLimits> = RefCell::new(Lru::new(256));
}

/// A guard that a table has.
pub(super) struct Guard {
    pub name: String,
    pub column: i16,
    pub is_validated: bool,
    pub is_inherited: bool,
}

/// Gives each column that needs one its constraint, and no other column. Takes no strong lock if that is so already.
pub fn add(table: Oid) -> Result<()> {
    clamping::drop_trigger(table);
    let mut missing = Vec::new();
    for column in stored_columns(table) {
        if limits(&column)?.is_some() {
            missing.push(column);
        }
    }
    for guard in of(table) {
        match missing.iter().position(|column| column.number == guard.column) {
            Some(position) => rename(table, &guard, &missing.remove(position).name),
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
    drop_where(table, |_| true);
    clamping::add_trigger(table)
}

/// Drops the constraints and the trigger.
pub fn remove(table: Oid) {
    drop_where(table, |_| true);
    clamping::drop_trigger(table);
}

/// Refuses the values that `ADD COLUMN` has given a leaf's rows, if the column's guard would.
pub(super) fn check_new_column(leaf: Oid, column: &str, was_rewritten: bool) -> Result<()> {
    let number = names::column_number(leaf, column);
    let Some(guard) = of(leaf).into_iter().find(|guard| Some(guard.column) == number && !guard.is_validated) else {
        return Ok(());
    };
    let relation = OpenRelation::open(leaf, LockMode::None);
    let columns = relation.get().columns();
    let column = columns.get(guard.column).expect("a guard goes with its column");
    match (was_rewritten, limits(&column)?) {
        (false, Some(limits)) => {
            let passes = columns.value_in_older_rows(column.number).is_none_or(|value| limits.allow(value));
            passes.then_some(()).ok_or_else(|| violation(leaf, &guard.name))
        }
        _ => Validation::of(relation.get(), vec![guard])?.check_heap(),
    }
}

/// In PostgreSQL's own words.
pub(super) fn violation(leaf: Oid, name: &str) -> Error {
    let leaf = names::relation(leaf);
    let message = format!("check constraint \"{name}\" of relation \"{leaf}\" is violated by some row");
    Error::new(SqlState::ERRCODE_CHECK_VIOLATION, message)
        .detail("The column holds a value that Iceberg has no form for.")
}

/// Gives a table that is about to become a partition or a child the guards that its parent will demand.
pub(super) fn copy(parent: Oid, child: Oid) -> Result<()> {
    let (present, columns) = (of(child), stored_columns(parent));
    let is_local =
        class::kind(child).is_some_and(|kind| class::is_table(kind) || kind == pg_sys::RELKIND_FOREIGN_TABLE);
    for guard in of(parent).into_iter().filter(|_| is_local) {
        // If the child lacks the column, PostgreSQL says so.
        let column = columns.iter().find(|column| column.number == guard.column);
        let Some(column) = column.filter(|column| names::column_number(child, &column.name).is_some()) else {
            continue;
        };
        if !present.iter().any(|it| it.name == guard.name) {
            add_guard(child, &guard.name, &column.name);
        }
        if guard.is_validated {
            validate_constraint(child, &guard.name);
        }
    }
    Ok(())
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

fn name_for(column: &str) -> String {
    if column.len() <= LONGEST_SUFFIX { format!("{PREFIX}{column}") } else { format!("{PREFIX}{}", digest(column, 32)) }
}

/// PostgreSQL compiles a constraint for every statement, and no expression is shorter than one call.
fn add_guard(table: Oid, name: &str, column: &str) {
    let (table, name, column) = (qualified(table), quoted(name), quoted(column));
    run(&format!("ALTER TABLE {table} ADD CONSTRAINT {name} CHECK (coldfront.is_storable({column})) NOT VALID"));
}

fn drop_guard(table: Oid, guard: &Guard) {
    if !guard.is_inherited {
        run(&format!("ALTER TABLE {} DROP CONSTRAINT {}", qualified(table), quoted(&guard.name)));
    }
}

pub(super) fn drop_where(table: Oid, is_unwanted: impl Fn(&Guard) -> bool) {
    of(table).iter().filter(|guard| is_unwanted(guard)).for_each(|guard| drop_guard(table, guard));
}

fn rename(table: Oid, guard: &Guard, column: &str) {
    let name = name_for(column);
    if guard.name == name || guard.is_inherited {
        return;
    }
    // PostgreSQL renames no constraint of a typed table.
    if class::read(table, |class| class.reloftype) == Some(Oid::INVALID) {
        run(&format!(
            "ALTER TABLE {} RENAME CONSTRAINT {} TO {}",
            qualified(table),
            quoted(&guard.name),
            quoted(&name)
        ));
    } else {
        drop_guard(table, guard);
        add_guard(table, &name, column);
    }
}

pub(super) fn limits(column: &Column) -> Result<Option<Limits>> {
    Limits::of(&stored_type(column.type_oid, column.typmod)?)
}

/// `coldfront.is_storable(anyelement)`.
pub fn is_storable(call: FunctionCall) -> bool {
    let limits = call.cached(|| {
        let key @ (type_oid, typmod) = call.argument_type();
        BUILT_IN_LIMITS.with_borrow_mut(|known| known.get(&key)).unwrap_or_else(|| {
            let limits = Rc::new(stored_type(type_oid, typmod).and_then(|stored| Limits::of(&stored)).or_raise());
            if type_oid.to_u32() < pg_sys::FirstNormalObjectId {
                BUILT_IN_LIMITS.with_borrow_mut(|known| known.insert(key, Rc::clone(&limits), 1));
            }
            limits
        })
    });
    Option::as_ref(limits).is_none_or(|limits| limits.allow(call.argument()))
}
