//! Moves a leaf's rows from its heap to files. The same steps archive a hot leaf and flush a cold one's delta.
//!
//! Rows that every snapshot sees are exported while writers carry on. Then, under a short
//! exclusive lock, the leaf gets a new heap with only the rest. Files are durable before the
//! transaction that lists them commits, and that transaction also drops the old heap, so each row
//! is in exactly one place. A crash can leave unlisted files.
//!
//! No trigger is needed to learn what writers did meanwhile. They clear a page's bit in the
//! visibility map, and only VACUUM, which our lock keeps out, sets it again.

use std::time::{Duration, Instant};

use pgrx::pg_sys::{Oid, TransactionId};
use roaring::{RoaringBitmap, RoaringTreemap};

use super::heap_export::{HeapExport, Leftovers, take_export};
use super::locks::{self, PATIENCE, postponed};
use crate::catalog::policy::{Policy, Run};
use crate::catalog::storage::Storage;
use crate::cold;
use crate::ddl::validation::Validation;
use crate::pg::error::{Error, Result};
use crate::pg::index::Index;
use crate::pg::page::{Page, TupleState};
use crate::pg::relation::{LockMode, OpenRelation, Relation};
use crate::pg::rewrite::NewHeap;
use crate::pg::snapshot::{ActiveSnapshot, FullXid};
use crate::pg::{heap, process, record};
use crate::write::export::{Destination, rows_per_page};
use crate::write::index_build::refuse_unsupported;

/// The most that the swap may have to read, and to write as tuples and index entries, under its lock.
const SWAP_PAGES: u64 = 4096;
const SWAP_ENTRIES: u64 = 60_000;
const MAX_ROUNDS: usize = 4;
const OLDER_SNAPSHOT: &str = "an older transaction, which may not see its newest rows, to end";

/// The moment at which a pass began. It briefly lets transactions from before then end, so that it can archive their rows.
pub struct Start {
    first_unseen: FullXid,
    deadline: std::cell::OnceCell<Instant>,
}

impl Start {
    pub fn now() -> Self {
        Self { first_unseen: ActiveSnapshot::latest().get().first_unseen(), deadline: Default::default() }
    }

    /// For waiting until every snapshot sees this transaction.
    pub fn after(transaction: FullXid) -> Self {
        Self { first_unseen: transaction.following(), deadline: Default::default() }
    }

    /// Whether every snapshot now sees what had committed at the start. One pass waits only once.
    pub fn await_older_snapshots(&self, leaf: Relation) -> bool {
        let deadline = *self.deadline.get_or_init(|| Instant::now() + Duration::from_secs(1));
        let is_reached = || FullXid::of_recent(heap::horizon(leaf)) >= self.first_unseen;
        while !is_reached() && Instant::now() < deadline && !locks::should_stop() {
            process::sleep(Duration::from_millis(5));
        }
        is_reached()
    }
}

#[derive(Default)]
pub struct Archived {
    pub rows: u64,
    pub files: usize,
    pub bytes: u64,
}

/// Refuses a leaf that could not keep its promises if it were cold.
pub fn check_archivable(leaf: Relation) -> Result<()> {
    if leaf.class(|class| class.relpersistence as u8) != pgrx::pg_sys::RELPERSISTENCE_PERMANENT {
        return Err(Error::unsupported(format!("unlogged or temporary table \"{}\" cannot be archived", leaf.name()))
            .detail("A crash would empty its heap but not its files.")
            .hint("Make it a logged table, with ALTER TABLE ... SET LOGGED."));
    }
    if !cold::is_cold(leaf) && leaf.access_method() != pgrx::pg_sys::HEAP_TABLE_AM_OID {
        return Err(Error::unsupported(format!("\"{}\" is not a heap table, and cannot be archived", leaf.name()))
            .hint("Convert it with ALTER TABLE ... SET ACCESS METHOD heap."));
    }
    leaf.indexes()
        .into_iter()
        .try_for_each(|oid| refuse_unsupported(leaf, Index(OpenRelation::open(oid, LockMode::AccessShare).get())))
}

struct Cutover<'a> {
    leaf: Relation<'a>,
    destination: Destination,
    export: HeapExport,
    horizon: FullXid,
    leftovers: Leftovers,
    validation: Validation<'a>,
}

/// The leaf is held by [`locks::maintain`], and the transaction has no snapshot and no id.
pub fn archive(leaf: Relation, policy: &Policy, start: &Start) -> Result<Archived> {
    check_archivable(leaf)?;
    let (began, destination, storage) = (Instant::now(), Destination::of(policy)?, Storage::find(leaf));
    let export = HeapExport::new(&destination, storage.as_ref().map_or(0, |storage| storage.next_row_id));
    let horizon = storage.map(|storage| storage.horizon).unwrap_or_default();
    let mut validation = Validation::begin(leaf)?;
    // A row that a guard refuses fails every pass until it is changed, and must not cost each of them an export.
    if record::find::<Run>(&[&policy.table]).last().is_some_and(|run| run.error.is_some()) {
        validation.check_heap()?;
    }
    let mut cutover = Cutover { leaf, destination, export, horizon, leftovers: Leftovers::default(), validation };
    let is_locked = cutover.export_and_lock(start, began)?;
    cutover.validation.finish();
    if is_locked { cutover.swap() } else { Ok(Archived::default()) }
}

impl Cutover<'_> {
    /// Exports until little is left, and locks the leaf. False if there is nothing to swap.
    fn export_and_lock(&mut self, start: &Start, began: Instant) -> Result<bool> {
        let leaf = self.leaf;
        for round in 0..MAX_ROUNDS {
            self.export_round(round == 0, start)?;
            if self.export.rows == 0 && cold::is_cold(leaf) && self.has_leftovers() {
                // Rows written since the pass began are the next one's business.
                let is_held_back = !self.leftovers.pages.is_empty() && !start.await_older_snapshots(leaf);
                return if is_held_back { Err(postponed(leaf.oid(), OLDER_SNAPSHOT)) } else { Ok(false) };
            }
            let lock_if_small =
                || self.is_swap_small().inspect(|&is_small| _ = is_small.then(|| locks::lock_for_swap(leaf)));
            if locks::patiently(leaf.oid(), PATIENCE.max(began.elapsed()), lock_if_small)? {
                return Ok(true);
            }
        }
        Err(postponed(leaf.oid(), "writes to it to slow down"))
    }

    fn has_leftovers(&self) -> bool {
        !self.leftovers.pages.is_empty() || self.leftovers.unstorable_rows > 0
    }

    fn most_rows_to_carry(&self) -> u64 {
        SWAP_ENTRIES / (1 + self.leaf.indexes().len() as u64)
    }

    fn advance_horizon(&mut self) -> TransactionId {
        self.horizon = self.horizon.max(FullXid::of_recent(heap::horizon(self.leaf)));
        self.horizon.short()
    }

    /// Every page on which something may be left to do.
    fn unfinished_pages(&self) -> RoaringBitmap {
        heap::pages_not_all_visible(self.leaf) | &self.leftovers.pages | &self.leftovers.unstorable_pages
    }

    fn export_round(&mut self, is_first: bool, start: &Start) -> Result<()> {
        let is_unhindered = self.unfinished_pages().is_empty() || start.await_older_snapshots(self.leaf);
        // While we hold this, our VACUUM cannot set the bit of a page that changes after we look.
        let snapshot = ActiveSnapshot::latest();
        let mut pages = self.unfinished_pages();
        let needs_vacuum = pages.len() > SWAP_PAGES / 4;
        if is_first {
            pages.insert_range(0..self.leaf.blocks());
        }
        if needs_vacuum {
            heap::vacuum(self.leaf);
        }
        drop(snapshot);
        let horizon = self.advance_horizon();
        if is_first && !is_unhindered && !self.is_unsettled_part_small(horizon) {
            return Err(postponed(self.leaf.oid(), OLDER_SNAPSHOT));
        }
        self.leftovers = self.export.run_round(self.leaf, &self.destination, &pages, horizon, &mut self.validation)?;
        Ok(())
    }

    /// Before anything is exported: whether what cannot be is little enough to carry over.
    fn is_unsettled_part_small(&self, horizon: TransactionId) -> bool {
        let pages = heap::pages_not_all_visible(self.leaf);
        let unsettled = |block| {
            Page::read(self.leaf, block, None)
                .tuples(horizon)
                .iter()
                .filter(|it| it.state == TupleState::Unsettled)
                .count()
        };
        pages.len() <= SWAP_PAGES && pages.iter().map(unsettled).sum::<usize>() as u64 <= self.most_rows_to_carry()
    }

    /// Rows that can never be exported do not count, as no further round would help.
    fn is_swap_small(&self) -> Result<bool> {
        let pages = self.unfinished_pages();
        if pages.len() > SWAP_PAGES + self.leftovers.unstorable_pages.len() {
            return Ok(false);
        }
        let mut rows = 0;
        for block in pages {
            let (page, mut exports) = (Page::read(self.leaf, block, None), self.export.exports_on(block)?);
            for tuple in page.tuples(self.horizon.short()).iter().filter(|tuple| tuple.state != TupleState::Dead) {
                rows += u64::from(take_export(&mut exports, tuple).is_none() || tuple.state == TupleState::Unsettled);
            }
        }
        Ok(rows <= self.most_rows_to_carry() + self.leftovers.unstorable_rows)
    }

    /// The leaf is locked exclusively, so no transaction that wrote to it is still running.
    fn swap(mut self) -> Result<Archived> {
        let (leaf, horizon, _snapshot) = (self.leaf, self.advance_horizon(), ActiveSnapshot::latest());
        let (mut new, mut void, mut carried) = (NewHeap::create(leaf, horizon), RoaringTreemap::new(), 0);
        new.build_indexes();
        new.append(|new| {
            for block in self.unfinished_pages() {
                let (page, mut exports) = (Page::read(leaf, block, None), self.export.exports_on(block)?);
                for tuple in page.tuples(horizon) {
                    match tuple.state {
                        TupleState::VisibleToAll if take_export(&mut exports, &tuple).is_some() => {}
                        TupleState::Dead => new.skip_dead(&tuple),
                        _ => {
                            new.carry(&tuple);
                            carried += 1;
                        }
                    }
                }
                for changed in &exports {
                    void.insert(self.export.row_id(changed)?);
                }
            }
            Ok::<_, Error>(())
        })?;
        let (archived, file_rows) = self.list_files(new.filenode(), &void);
        new.swap_in(cold::access_method(), file_rows + carried);
        Ok(archived)
    }

    fn list_files(self, filenode: Oid, void: &RoaringTreemap) -> (Archived, u64) {
        let (mut storage, source) = (Storage::find_or_create(self.leaf), self.destination.source(self.leaf.oid()));
        if self.export.rows > storage.file_rows {
            storage.rows_per_page = rows_per_page(self.export.rows, self.export.heap_bytes);
        }
        let mut archived = Archived { rows: self.export.rows - void.len(), ..Archived::default() };
        for written in self.export.into_files() {
            (archived.files, archived.bytes) = (archived.files + 1, archived.bytes + written.file.bytes);
            let void = void
                .iter()
                .filter(|row| (written.file.first_row_id..=written.file.last_row_id).contains(row))
                .collect();
            storage.add_file(written, &source, void);
        }
        storage.filenode = filenode;
        storage.advance_horizon(self.horizon);
        storage.save_new_generation();
        (archived, storage.file_rows)
    }
}
