//! Shows ANALYZE and TABLESAMPLE a cold leaf as blocks: first ones that stand for runs of file
//! rows, as dense as the heap was, and then the delta's.

use std::rc::Rc;

use coldfront_archiver::RowId;
use pgrx::pg_sys::{BlockNumber, OffsetNumber};
use roaring::RoaringTreemap;

use crate::catalog::marks::Marks;
use crate::catalog::storage::Storage;
use crate::cold::{self, LeafFiles};
use crate::pg::error::Result;
use crate::pg::page::Page;
use crate::pg::relation::Relation;
use crate::pg::slot::Slot;
use crate::pg::snapshot::Snapshot;
use crate::pg::tid::Tid;
use crate::pg::{heap, predicate, statistics};

pub fn file_blocks(storage: &Storage) -> BlockNumber {
    storage.next_row_id.div_ceil(storage.rows_per_page as u64).min(i32::MAX as u64) as BlockNumber
}

pub struct Sampler<'a> {
    leaf: Relation<'a>,
    snapshot: Snapshot,
    list: Option<Rc<LeafFiles>>,
    file_blocks: BlockNumber,
    delta_blocks: BlockNumber,
    block: Option<BlockNumber>,
    offset: OffsetNumber,
    last_offset: OffsetNumber,
    deleted: RoaringTreemap,
    share_shown: Option<f64>,
}

impl<'a> Sampler<'a> {
    pub fn new(leaf: Relation<'a>, snapshot: Snapshot) -> Result<Self> {
        let list = LeafFiles::for_scan(leaf, snapshot)?;
        let (file_blocks, delta_blocks) = (list.as_ref().map_or(0, |list| file_blocks(&list.storage)), leaf.blocks());
        Ok(Self {
            leaf,
            snapshot,
            list,
            file_blocks,
            delta_blocks,
            block: None,
            offset: 0,
            last_offset: 0,
            deleted: RoaringTreemap::new(),
            share_shown: None,
        })
    }

    pub fn blocks(&self) -> BlockNumber {
        self.file_blocks + self.delta_blocks
    }

    pub fn block(&self) -> Option<BlockNumber> {
        self.block
    }

    pub fn last_offset(&self) -> OffsetNumber {
        self.last_offset
    }

    pub fn enter(&mut self, block: BlockNumber) {
        (self.block, self.offset, self.last_offset) = (Some(block), 0, 0);
        self.deleted.clear();
        if let Some(list) = self.list.as_ref().filter(|_| block < self.file_blocks) {
            let rows = list.storage.rows_per_page as u64;
            self.last_offset = rows as OffsetNumber;
            Marks::for_reading(list.storage.id).of_chunks(
                u64::from(block) * rows..u64::from(block + 1) * rows,
                Some(self.snapshot),
                |mark| {
                    if mark.deletes_for(self.snapshot) {
                        self.deleted.extend(mark.record.row_ids());
                    } else if mark.record.kind.is_tombstone() && !mark.is_deleted {
                        predicate::read_past(self.leaf, mark.writer, self.snapshot);
                    }
                },
            );
        } else if block < self.blocks() {
            self.last_offset = Page::read(self.leaf, block - self.file_blocks, None).last_offset();
        }
    }

    /// Stores the row at this offset of the current block, if the snapshot sees one there.
    pub fn fetch(&self, offset: OffsetNumber, slot: Slot) -> Result<bool> {
        let Some((list, row)) = self.file_row(offset) else {
            let block = self.block.expect("a block was entered") - self.file_blocks;
            return Ok(heap::fetch(self.leaf, Tid { block, offset }, self.snapshot, slot));
        };
        let store = |values: crate::pg::slot::Values| slot.store_tuple(values, self.leaf.oid(), cold::tid_of(row));
        Ok(self.sees(list, row) && cold::with_row(self.leaf, list, row, store)?.is_some())
    }

    /// `None` in a block of the delta.
    fn file_row(&self, offset: OffsetNumber) -> Option<(&LeafFiles, RowId)> {
        let (list, block) = self.list.as_deref().zip(self.block.filter(|&block| block < self.file_blocks))?;
        Some((list, u64::from(block) * u64::from(self.last_offset) + u64::from(offset) - 1))
    }

    fn sees(&self, list: &LeafFiles, row: RowId) -> bool {
        !self.deleted.contains(row) && list.file_of(row).is_some_and(|file| file.is_visible(self.snapshot))
    }

    /// Stores the next row of the current block that ANALYZE is to choose among, and counts all that it passes.
    pub fn fetch_next(&mut self, slot: Slot, live_rows: &mut f64) -> Result<bool> {
        let share = *self.share_shown.get_or_insert_with(|| share_shown(self.leaf, self.list.as_deref()));
        while self.offset < self.last_offset {
            self.offset += 1;
            let is_shown = statistics::random_fraction() < share;
            let is_live = match self.file_row(self.offset) {
                Some((list, row)) if !is_shown => self.sees(list, row) && cold::is_stored(list, row)?,
                _ => self.fetch(self.offset, slot)?,
            };
            *live_rows += f64::from(u8::from(is_live));
            if is_live && is_shown {
                return Ok(true);
            }
        }
        slot.clear();
        Ok(false)
    }
}

/// ANALYZE keeps about one row for each block that it reads, and decoding a row is dear. So it is shown a random part of
/// them, large enough to fill its sample.
fn share_shown(leaf: Relation, list: Option<&LeafFiles>) -> f64 {
    const MARGIN: f64 = 2.0;
    const FEW_ROWS: u64 = 20_000;
    let Some(storage) = list.map(|list| &list.storage).filter(|storage| storage.file_rows > FEW_ROWS) else {
        return 1.0;
    };
    let (wanted, blocks) = (statistics::rows_to_sample(leaf.oid()), f64::from(file_blocks(storage)));
    MARGIN * wanted / (storage.file_rows as f64 * (wanted / blocks).min(1.0)).max(1.0)
}
