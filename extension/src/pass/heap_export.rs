//! Copies the rows that every snapshot sees from a heap to files, and remembers which they were.

use coldfront_archiver::{Exported, RowId, Store, WrittenFile};
use pgrx::pg_sys::{BLCKSZ, BlockNumber, OffsetNumber, TransactionId};
use roaring::RoaringBitmap;

use super::disk_array::DiskArray;
use super::{locks, progress};
use crate::ddl::validation::Validation;
use crate::pg::deform::Deformed;
use crate::pg::error::Result;
use crate::pg::page::{BulkRead, Page, Tuple, TupleState};
use crate::pg::relation::Relation;
use crate::pg::snapshot::ActiveSnapshot;
use crate::pg::tid::Tid;
use crate::write::export::{Destination, RowExport};

/// A snapshot keeps the toasted values of these pages' rows from being vacuumed away while we read
/// them. Renewing it keeps a long export from holding back VACUUM everywhere else.
const PAGES_PER_SNAPSHOT: usize = 256;

/// So many pages are pinned, and their tuples taken apart together.
const PAGES_AT_ONCE: usize = 8;

/// The rounds of one leaf's export. Until `into_files` is called, dropping it deletes their files.
pub struct HeapExport {
    store: Store,
    rounds: Vec<Round>,
    pub next_row_id: RowId,
    pub rows: u64,
    /// The room that those rows took in the heap.
    pub heap_bytes: u64,
}

struct Round {
    /// By block: the ordinal of its first exported tuple, shifted left by 16, plus their number.
    pages: DiskArray<8>,
    /// By ordinal: the tuple's identity on its page.
    tuples: DiskArray<8>,
    exported: Exported,
}

/// A tuple that was exported.
pub struct Export {
    identity: u64,
    round: usize,
    ordinal: u64,
}

fn identity(offset: OffsetNumber, inserted_by: TransactionId) -> u64 {
    u64::from(offset) << 32 | u64::from(inserted_by.into_inner())
}

/// Takes the tuple's entry out of a page's exports, if it has one. A later tuple in the same place has another inserter.
#[inline]
pub fn take_export(exports: &mut Vec<Export>, tuple: &Tuple) -> Option<Export> {
    let wanted = identity(tuple.tid().offset, tuple.inserted_by);
    exports.iter().rposition(|export| export.identity == wanted).map(|position| exports.remove(position))
}

/// What a round leaves behind on the pages that it visited.
#[derive(Default)]
pub struct Leftovers {
    /// Pages with a tuple that someone may see and that is not in a file, or with an exported row that has changed.
    pub pages: RoaringBitmap,
    /// Pages with a row that Iceberg has no form for, and how many such rows there are.
    pub unstorable_pages: RoaringBitmap,
    pub unstorable_rows: u64,
}

/// A round that is under way.
#[derive(Default)]
struct Log {
    pages: DiskArray<8>,
    tuples: DiskArray<8>,
    leftovers: Leftovers,
}

impl Log {
    /// Records the tuples that were exported from some whole pages, the first of them with this ordinal.
    fn add(&mut self, mut ordinal: u64, exported: &[&Tuple]) -> Result<()> {
        for on_page in exported.chunk_by(|left, right| left.tid().block == right.tid().block) {
            self.pages.set(on_page[0].tid().block.into(), (ordinal << 16 | on_page.len() as u64).to_le_bytes())?;
            let identities = on_page.iter().map(|tuple| identity(tuple.tid().offset, tuple.inserted_by));
            self.tuples.set_many(ordinal, identities.map(u64::to_le_bytes))?;
            ordinal += on_page.len() as u64;
        }
        Ok(())
    }
}

impl HeapExport {
    pub fn new(destination: &Destination, next_row_id: RowId) -> Self {
        Self { store: destination.store.clone(), rounds: Vec::new(), next_row_id, rows: 0, heap_bytes: 0 }
    }

    /// Exports the rows of these pages that were visible to everyone at `horizon` and are not exported yet, and has
    /// the others validated.
    pub fn run_round(
        &mut self,
        leaf: Relation,
        destination: &Destination,
        blocks: &RoaringBitmap,
        horizon: TransactionId,
        validation: &mut Validation,
    ) -> Result<Leftovers> {
        let mut export = RowExport::start(destination, leaf.oid(), destination.options(Some(leaf), self.next_row_id)?)?;
        let (ring, mut deformed, mut log) = (BulkRead::new(), Deformed::new(leaf.columns()), Log::default());
        let rows_per_block = leaf.class(|class| f64::from(class.reltuples) / f64::from(class.relpages.max(1)));
        progress::expect((rows_per_block * blocks.len() as f64).round() as u64, blocks.len() * u64::from(BLCKSZ));
        let mut blocks = blocks.iter().peekable();
        while blocks.peek().is_some() {
            locks::check()?;
            let snapshot = ActiveSnapshot::latest();
            for _ in 0..PAGES_PER_SNAPSHOT / PAGES_AT_ONCE {
                let pages = blocks.by_ref().take(PAGES_AT_ONCE).map(|block| Page::read(leaf, block, Some(&ring)));
                let (pages, before): (Vec<_>, _) = (pages.collect(), export.rows);
                pages.iter().for_each(Page::warm);
                let tuples: Vec<_> = pages.iter().map(|page| page.tuples(horizon)).collect();
                let (mut offered, mut left) = (Vec::new(), Vec::new());
                for (page, tuples) in pages.iter().zip(&tuples) {
                    if self.sort_out(page.block(), tuples, &mut offered, &mut left)? {
                        log.leftovers.pages.insert(page.block());
                    }
                }
                for index in export.offer_all(&offered, leaf.columns(), &mut deformed)?.into_iter().rev() {
                    let refused = offered.remove(index).tid();
                    log.leftovers.unstorable_pages.insert(refused.block);
                    log.leftovers.unstorable_rows += 1;
                    left.push(refused);
                }
                log.add(before, &offered)?;
                self.heap_bytes += offered.iter().map(|tuple| tuple.bytes()).sum::<u64>();
                validation.check_tuples(&left, snapshot.get())?;
                progress::advance(export.rows - before, pages.len() as u64 * u64::from(BLCKSZ));
            }
        }
        self.rows += export.rows;
        self.next_row_id += export.rows;
        self.rounds.push(Round { pages: log.pages, tuples: log.tuples, exported: export.finish()? });
        Ok(log.leftovers)
    }

    /// Finds a page's tuples that are due for export and those that cannot be exported yet. Returns whether the page
    /// has any of the latter, or an exported row that has changed.
    fn sort_out<'t, 'page>(
        &self,
        block: BlockNumber,
        tuples: &'t [Tuple<'page>],
        due: &mut Vec<&'t Tuple<'page>>,
        unsettled: &mut Vec<Tid>,
    ) -> Result<bool> {
        let (mut earlier, mut is_left) = (self.exports_on(block)?, false);
        for tuple in tuples {
            let was_exported = take_export(&mut earlier, tuple).is_some();
            match tuple.state {
                TupleState::VisibleToAll if was_exported => {}
                TupleState::VisibleToAll => due.push(tuple),
                TupleState::Dead => is_left |= was_exported,
                TupleState::Unsettled => {
                    unsettled.push(tuple.tid());
                    is_left = true;
                }
            }
        }
        Ok(is_left || !earlier.is_empty())
    }

    /// In descending order of offset within a round, which is how `take_export` is quickest.
    pub fn exports_on(&self, block: BlockNumber) -> Result<Vec<Export>> {
        let mut exports = Vec::new();
        for (round, Round { pages, tuples, .. }) in self.rounds.iter().enumerate() {
            let page = u64::from_le_bytes(pages.get(block.into())?);
            let identities = tuples.get_many(page >> 16, page as u16 as usize)?.into_iter().map(u64::from_le_bytes);
            exports.extend(identities.zip(page >> 16..).map(|(identity, ordinal)| Export { identity, round, ordinal }));
        }
        exports.reverse();
        Ok(exports)
    }

    pub fn row_id(&self, export: &Export) -> Result<RowId> {
        Ok(self.rounds[export.round].exported.placement.row_id(export.ordinal)?)
    }

    /// From here on the caller answers for the files.
    pub fn into_files(mut self) -> Vec<WrittenFile> {
        self.rounds.drain(..).flat_map(|round| round.exported.files).collect()
    }
}

impl Drop for HeapExport {
    fn drop(&mut self) {
        let files = self.rounds.iter().flat_map(|round| &round.exported.files);
        self.store.discard(files.map(|written| written.file.path.as_str()));
    }
}
