//! Carries out `out_of_range_values = 'clamp'`, and deals with the values that DDL writes where no guard refuses them.
//!
//! A trigger clamps the rows that statements write. `CREATE TABLE AS` and `ADD COLUMN` fire no trigger, so if they have
//! left a value out of range, the table is rewritten once more.

use pgrx::pg_sys::{Datum, Oid};

use super::{run, stored_columns, stored_type};
use crate::cold;
use crate::pg::error::{OrRaise, Result};
use crate::pg::names::{self, qualified, quoted};
use crate::pg::relation::{Column, LockMode, OpenRelation};
use crate::pg::row_calls::{FunctionCall, TriggerCall};
use crate::pg::{class, datum, spi, type_info};
use crate::types::{Clamp, Limits};

/// Triggers fire in the order of their names, and this one must see what the others leave.
pub(super) const TRIGGER: &str = "~coldfront_clamp";

/// How to clamp the values of one type.
struct Clamping {
    clamp: Clamp,
    domain: Option<Oid>,
}

impl Clamping {
    fn of(type_oid: Oid, typmod: i32) -> Result<Option<Self>> {
        let domain = type_info::is_domain(type_oid).then_some(type_oid);
        Ok(Clamp::of(&stored_type(type_oid, typmod)?)?.map(|clamp| Self { clamp, domain }))
    }

    fn of_columns(columns: impl IntoIterator<Item = Column>) -> Result<Vec<(Column, Self)>> {
        let mut found = Vec::new();
        for column in columns {
            found.extend(Self::of(column.type_oid, column.typmod)?.map(|clamping| (column, clamping)));
        }
        Ok(found)
    }

    /// What the value becomes, if it changes.
    fn replacement(&self, value: Datum) -> Option<Option<Datum>> {
        let clamped = self.clamp.is_needed(value).then(|| self.clamp.apply(value))?;
        self.domain.inspect(|&domain| datum::check_domain(clamped, domain));
        Some(clamped)
    }
}

/// `coldfront.clamp(anyelement)`.
pub fn clamp_value(call: FunctionCall) -> Option<Datum> {
    let clamping = call.cached(|| {
        let (type_oid, typmod) = call.argument_type();
        Clamping::of(type_oid, typmod).or_raise()
    });
    clamping.as_ref().and_then(|clamping| clamping.replacement(call.argument())).unwrap_or(Some(call.argument()))
}

/// `coldfront.clamp_row()`.
pub fn clamp_row(trigger: &mut TriggerCall) {
    let columns = trigger.columns();
    for (column, clamping) in trigger.call().cached(|| Clamping::of_columns(columns.iter()).or_raise()) {
        if let Some(clamped) = trigger.get(column.number).and_then(|value| clamping.replacement(value)) {
            trigger.set(column.number, clamped);
        }
    }
}

/// Gives the table the trigger if any of its columns can need it, and otherwise takes it away.
pub(super) fn add_trigger(table: Oid) -> Result<()> {
    if Clamping::of_columns(stored_columns(table))?.is_empty() {
        drop_trigger(table);
    } else if has_own_trigger(table).is_none() {
        let (trigger, table) = (quoted(TRIGGER), qualified(table));
        run(&format!(
            "CREATE TRIGGER {trigger} BEFORE INSERT OR UPDATE ON {table} FOR EACH ROW EXECUTE FUNCTION coldfront.clamp_row()"
        ));
    }
    Ok(())
}

pub(super) fn drop_trigger(table: Oid) {
    if has_own_trigger(table) == Some(true) {
        run(&format!("DROP TRIGGER {} ON {}", quoted(TRIGGER), qualified(table)));
    }
}

/// `None` without the trigger, and false if it is a copy of a parent's.
fn has_own_trigger(table: Oid) -> Option<bool> {
    spi::value("SELECT tgparentid = 0 FROM pg_trigger WHERE tgrelid = $1 AND tgname = $2", &[&table, &TRIGGER])
}

/// Clamps what a statement has just written to those columns that `is_new` picks.
pub(super) fn clamp_columns(table: Oid, is_new: impl Fn(&str) -> bool) -> Result<()> {
    let columns = Clamping::of_columns(stored_columns(table).into_iter().filter(|column| is_new(&column.name)))?;
    let changes = |column: &Column| {
        let (name, table) = (quoted(&column.name), qualified(table));
        let query = format!(
            "SELECT true FROM {table} WHERE record_image_ne(ROW({name}), ROW(coldfront.clamp({name}))) LIMIT 1"
        );
        spi::value::<bool>(&query, &[]).is_some()
    };
    let columns: Vec<_> =
        columns.into_iter().map(|(column, _)| column).filter(changes).map(|column| column.number).collect();
    rewrite(table, columns, "coldfront.clamp(%1$I)");
    Ok(())
}

/// The same for new columns. Unless the table was rewritten, all its rows have the same defaults.
pub(super) fn clamp_new_columns(table: Oid, new: &[&str], was_rewritten: bool) -> Result<()> {
    let needs_clamping = |column: &Column, default| {
        Ok(Clamping::of(column.type_oid, column.typmod)?.is_some_and(|it| it.clamp.is_needed(default)))
    };
    if was_rewritten || any_default(class::with_descendants(table), new, needs_clamping)? {
        clamp_columns(table, |column| new.contains(&column))?;
    }
    Ok(())
}

/// Under `keep`, moves the archived rows to the delta if a new column's default is one that no file can hold.
pub(super) fn keep_new_columns(table: Oid, new: &[&str]) -> Result<()> {
    let cold_leaves = class::with_descendants(table).into_iter().filter(|&leaf| cold::is_cold_oid(leaf));
    let is_refused = |column: &Column, default| {
        Ok(Limits::of(&stored_type(column.type_oid, column.typmod)?)?.is_some_and(|limits| !limits.allow(default)))
    };
    if any_default(cold_leaves, new, is_refused)? {
        // The column itself, but in a form that PostgreSQL does not see through.
        rewrite(
            table,
            new.iter().filter_map(|name| names::column_number(table, name)).collect(),
            "CASE WHEN num_nulls(%1$I) = 0 THEN %1$I END",
        );
    }
    Ok(())
}

/// Whether, in any of the leaves, the value that older rows have for one of these columns passes the test.
fn any_default(
    leaves: impl IntoIterator<Item = Oid>,
    new: &[&str],
    test: impl Fn(&Column, Datum) -> Result<bool>,
) -> Result<bool> {
    for leaf in leaves {
        let leaf = OpenRelation::open(leaf, LockMode::AccessShare);
        let columns = leaf.get().columns();
        for column in columns.iter().filter(|column| new.contains(&column.name.as_str())) {
            if columns.value_in_older_rows(column.number).map_or(Ok(false), |default| test(&column, default))? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Passes columns through an expression, in which `%1$I` stands for each. Unlike `UPDATE`, this fires no trigger.
fn rewrite(table: Oid, columns: Vec<i16>, expression: &str) {
    let query = "
        SELECT string_agg(format('ALTER %I TYPE %s %s USING ' || $3, attname, format_type(atttypid, atttypmod),
                                 'COLLATE ' || nullif(attcollation, 0)::regcollation), ', ')
        FROM pg_attribute WHERE attrelid = $1 AND attnum = ANY ($2) AND attgenerated = ''";
    if let Some(Some(changes)) = spi::value::<Option<String>>(query, &[&table, &columns, &expression]) {
        spi::execute(&format!("ALTER TABLE {} {changes}", qualified(table)), &[]);
    }
}
