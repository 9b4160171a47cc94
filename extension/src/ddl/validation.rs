//! Checks the rows that a leaf had before it got its guards, while writers carry on.
//!
//! A value that a file holds is storable, or it would not be there. So no file is read, and an export need only show
//! us the rows that it leaves in the heap.

use super::guards::{self, Guard};
use super::set_validated;
use crate::cold::{self, ColdFile, LeafFiles};
use crate::pg::error::{Error, Result};
use crate::pg::heap;
use crate::pg::memory::Scratch;
use crate::pg::names::quoted;
use crate::pg::relation::{Column, Relation};
use crate::pg::slot::{Slot, TableSlot};
use crate::pg::snapshot::{ActiveSnapshot, Snapshot};
use crate::pg::tid::Tid;
use crate::types::Limits;

/// The leaf must stay locked against DDL.
pub struct Validation<'a> {
    leaf: Relation<'a>,
    checks: Vec<Check>,
    memory: Scratch,
}

struct Check {
    guard: String,
    column: Column,
    limits: Option<Limits>,
}

impl<'a> Validation<'a> {
    /// For each guard that is not validated yet.
    pub fn begin(leaf: Relation<'a>) -> Result<Self> {
        Self::of(leaf, guards::of(leaf.oid()).into_iter().filter(|guard| !guard.is_validated).collect())
    }

    pub(super) fn of(leaf: Relation<'a>, guards: Vec<Guard>) -> Result<Self> {
        let checks = guards.into_iter().map(|guard| {
            let column = leaf.columns().get(guard.column).expect("a guard goes with its column");
            let check = Check { guard: guard.name, limits: guards::limits(&column)?, column };
            if check.allows_older_files(leaf)? { Ok(check) } else { Err(check.violation(leaf)) }
        });
        Ok(Self { leaf, checks: checks.collect::<Result<_>>()?, memory: Scratch::new(c"ColdFront guard") })
    }

    pub fn check_heap(&mut self) -> Result<()> {
        match self.checks.is_empty() {
            true => Ok(()),
            false => heap::for_each_row(self.leaf, ActiveSnapshot::latest().get(), |row| self.check_row(row)),
        }
    }

    /// Checks those of the tuples that the snapshot sees. Any that it does not is gone, or newer than the guards.
    pub fn check_tuples(&mut self, tuples: &[Tid], snapshot: Snapshot) -> Result<()> {
        if self.checks.is_empty() || tuples.is_empty() {
            return Ok(());
        }
        let (leaf, slot) = (self.leaf, TableSlot::new(self.leaf));
        let mut seen = tuples.iter().filter(|&&tid| heap::fetch(leaf, tid, snapshot, slot.get()));
        seen.try_for_each(|_| self.check_row(slot.get()))
    }

    /// Records that every row has passed.
    pub fn finish(&self) {
        self.checks.iter().for_each(|check| set_validated(self.leaf.oid(), &check.guard, true));
    }

    fn check_row(&mut self, row: Slot) -> Result<()> {
        self.memory.reset();
        let values = row.values();
        let fails = |check: &&Check| {
            let value = values.get(check.column.number as usize - 1);
            value.zip(check.limits.as_ref()).is_some_and(|(value, limits)| !limits.allow(value))
        };
        self.memory.run(|| self.checks.iter().find(fails)).map_or(Ok(()), |check| Err(check.violation(self.leaf)))
    }
}

impl Check {
    /// Whether the value is allowed that the column has in files which were written before it was added.
    fn allows_older_files(&self, leaf: Relation) -> Result<bool> {
        let list = cold::is_cold(leaf).then(|| LeafFiles::current(leaf)).transpose()?.flatten();
        let (Some(limits), Some(list), column) = (&self.limits, list, &self.column) else { return Ok(true) };
        let has_live_rows =
            |file: &ColdFile| list.deleted_rows(file, ActiveSnapshot::latest().get(), None).len() < file.entry.rows;
        if !list.files.iter().any(|file| file.column(column.number).is_none() && has_live_rows(file)) {
            return Ok(true);
        }
        let value = list.value_in_older_files(leaf.columns(), column)?;
        Ok(value.is_none_or(|value| limits.allow(value.datum(column.type_oid))))
    }

    fn violation(&self, leaf: Relation) -> Error {
        guards::violation(leaf.oid(), &self.guard).hint(format!(
            "Change the rows WHERE NOT coldfront.is_storable({}), or set out_of_range_values to 'keep'.",
            quoted(&self.column.name)
        ))
    }
}
