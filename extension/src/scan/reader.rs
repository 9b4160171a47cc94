//! Produces a cold leaf's rows for the scan node: the files' first, then the delta's.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use coldfront_archiver::ReadCounters;

use super::pruning::Pruning;
use super::ranking::Searching;
use crate::cold::{Condition, FileCursor, LeafFiles, tid_of};
use crate::lake::scan::TableScan;
use crate::pg::error::Result;
use crate::pg::executor::ChildScan;
use crate::pg::expression::Prepared;
use crate::pg::heap::HeapScan;
use crate::pg::memory::Scratch;
use crate::pg::predicate;
use crate::pg::relation::Relation;
use crate::pg::slot::{Slot, Values};
use crate::pg::snapshot::Snapshot;
use crate::pg::tid::Tid;

/// What the processes of a parallel scan share. It starts as zeroes.
#[repr(C)]
pub struct Claims {
    next_row_id: AtomicU64,
    delta_is_taken: AtomicBool,
}

impl Claims {
    pub fn reset(&self) {
        self.next_row_id.store(0, Ordering::Relaxed);
        self.delta_is_taken.store(false, Ordering::Relaxed);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    NotStarted,
    Files,
    Delta { is_ours: bool },
}

pub struct LeafReader<'a> {
    pub leaf: Relation<'a>,
    pub snapshot: Snapshot,
    pub counters: Arc<ReadCounters>,
    pub claims: Option<&'a Claims>,
    pub searching: Option<Searching>,
    /// For a foreign table, which has these files and nothing else.
    pub foreign: Option<Box<TableScan>>,
    reads_files: bool,
    /// The columns that the plan reads: 0 for all, and negative for system columns.
    columns: Vec<i16>,
    /// Whether the plan reads `xmin` or its kin, which only a heap tuple has.
    needs_tuples: bool,
    files: Option<Option<FileCursor<'a>>>,
    operands: Option<Scratch>,
    search: Option<ChildScan>,
    sweep: Option<HeapScan>,
    /// Rows added after the snapshot are invisible, so an empty delta stays empty for this scan.
    delta_is_empty: Option<bool>,
    phase: Phase,
}

impl<'a> LeafReader<'a> {
    pub fn new(
        leaf: Relation<'a>,
        snapshot: Snapshot,
        columns: Vec<i16>,
        search: Option<ChildScan>,
        reads_files: bool,
    ) -> Self {
        use pgrx::pg_sys::{SelfItemPointerAttributeNumber, TableOidAttributeNumber};
        let is_in_header = |&number: &i16| {
            number < 0 && ![SelfItemPointerAttributeNumber, TableOidAttributeNumber].contains(&number.into())
        };
        Self {
            leaf,
            snapshot,
            counters: Arc::default(),
            claims: None,
            searching: None,
            foreign: None,
            reads_files,
            needs_tuples: columns.iter().any(is_in_header),
            columns,
            files: None,
            operands: None,
            search,
            sweep: None,
            delta_is_empty: None,
            phase: Phase::NotStarted,
        }
    }

    pub fn is_started(&self) -> bool {
        self.phase != Phase::NotStarted
    }

    /// The condition for the current parameters. It lasts until this is called again.
    pub fn condition(&mut self, pruning: &Pruning<Prepared>) -> Condition {
        let operands = self.operands.get_or_insert_with(|| Scratch::new(c"ColdFront operands"));
        operands.reset();
        operands.run(|| pruning.evaluate())
    }

    /// Begins at the first row. `pruning` is asked for only if there are files.
    pub fn start<'p>(&mut self, pruning: impl FnOnce() -> Result<&'p Pruning<Prepared>>) -> Result<()> {
        self.phase = Phase::Files;
        if let Some(mut foreign) = self.foreign.take_if(|_| self.reads_files) {
            foreign.condition = self.condition(pruning()?);
            return self.foreign.insert(foreign).start(&self.columns, &self.counters);
        } else if self.files.is_none() {
            let list = if self.reads_files { LeafFiles::for_scan(self.leaf, self.snapshot)? } else { None };
            let wanted = Some(self.columns.clone()).filter(|columns| !columns.contains(&0));
            self.files =
                Some(list.map(|list| FileCursor::new(self.leaf, list, self.snapshot, self.leaf.columns(), wanted)));
        }
        if let Some(mut files) = self.files.as_mut().and_then(Option::take) {
            files.restart(self.condition(pruning()?));
            files.search(self.searching.as_mut().and_then(Searching::restart));
            files.count_in(&self.counters);
            files.share(self.claims.map(|claims| &claims.next_row_id));
            self.files = Some(Some(files));
        }
        Ok(())
    }

    pub fn rewind(&mut self) {
        self.phase = Phase::NotStarted;
    }

    /// Stores the next row in `slot`, or empties it.
    #[inline]
    pub fn next(&mut self, forward: bool, slot: Slot) -> Result<()> {
        if let Some(foreign) = &mut self.foreign {
            slot.clear();
            if let Some(values) = foreign.next_row()? {
                store(slot, values, self.needs_tuples, self.leaf, Tid { block: u32::MAX, offset: 0 });
            }
            return Ok(());
        }
        loop {
            if let Phase::Delta { is_ours } = self.phase {
                if is_ours && self.next_in_delta(forward, slot) {
                    return Ok(());
                } else if forward {
                    break;
                }
                self.phase = Phase::Files;
            }
            if let Some(Some(files)) = &mut self.files
                && let Some((row, values)) = files.next(forward)?
            {
                store(slot, values, self.needs_tuples, self.leaf, tid_of(row));
                return Ok(());
            } else if !forward {
                break;
            }
            self.enter_delta();
        }
        slot.clear();
        Ok(())
    }

    fn enter_delta(&mut self) {
        // A serializable scan must run even over nothing, to leave its predicate locks.
        let is_empty =
            *self.delta_is_empty.get_or_insert_with(|| self.leaf.blocks() == 0 && !predicate::is_serializable());
        let is_ours =
            !is_empty && self.claims.is_none_or(|claims| !claims.delta_is_taken.swap(true, Ordering::Relaxed));
        self.phase = Phase::Delta { is_ours };
        match (&self.search, &mut self.sweep) {
            _ if !is_ours => {}
            (Some(search), _) => search.restart(),
            (None, Some(sweep)) => sweep.restart(),
            (None, None) => self.sweep = Some(HeapScan::begin(self.leaf, self.snapshot)),
        }
    }

    fn next_in_delta(&mut self, forward: bool, slot: Slot) -> bool {
        match (&self.search, &mut self.sweep) {
            (Some(search), _) => search.next().map(|row| slot.copy_from(row)).is_some(),
            (None, sweep) => sweep.as_mut().expect("the delta was entered").next(forward, slot),
        }
    }

    pub fn end(self) {
        self.sweep.into_iter().for_each(HeapScan::end);
        self.search.into_iter().for_each(ChildScan::end);
    }
}

#[inline]
fn store(slot: Slot, values: Values, as_tuple: bool, table: Relation, tid: Tid) {
    if as_tuple {
        slot.store_tuple(values, table.oid(), tid);
    } else {
        slot.store_values(values);
        slot.set_identity(table.oid(), tid);
    }
}
