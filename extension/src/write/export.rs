//! Feeds rows to the archiver's pipeline as Arrow batches. Sorting, encoding and storing happen on its threads.

use coldfront_archiver::{Export, ExportOptions, Exported, FieldId, RowId, Store};
use pgrx::pg_sys::Oid;

use super::batches::BatchBuilder;
use crate::catalog::directory::Directory;
use crate::catalog::layout::{CurrentLayout, Layout};
use crate::catalog::policy::Policy;
use crate::catalog::storage::FileSource;
use crate::pg::deform::Deformed;
use crate::pg::error::Result;
use crate::pg::index::Index;
use crate::pg::page::Tuple;
use crate::pg::relation::{Columns, LockMode, OpenRelation, Relation};
use crate::pg::slot::{RowBuffer, Values};
use crate::pg::snapshot::FullXid;
use crate::pg::temporary;
use crate::settings;

pub const FILE_BYTES: u64 = 256 << 20;

/// Where a table's new files go, and in what form.
pub struct Destination {
    pub store: Store,
    pub current: CurrentLayout,
    policy: Policy,
}

impl Destination {
    /// Until the transaction ends, no sweep takes what is written here for an orphan, and the directory does not move.
    pub fn of(policy: &Policy) -> Result<Self> {
        Directory::writers(policy.directory).lock(LockMode::RowExclusive).keep_until_commit();
        Ok(Self {
            store: Directory::get(policy.directory).open()?,
            current: CurrentLayout::of(policy)?,
            policy: policy.clone(),
        })
    }

    pub fn layout(&self) -> &Layout {
        &self.current.layout
    }

    pub fn sort_by(&self) -> Vec<FieldId> {
        self.layout().field_ids(&self.policy.sort_by)
    }

    /// For files that no lookup of ours will read, pass no leaf: they need no Bloom filters.
    pub fn options(&self, leaf: Option<Relation>, first_row_id: RowId) -> Result<ExportOptions> {
        let sort_by = self.sort_by();
        let mut bloom_filters = leaf.map_or_else(Vec::new, |leaf| self.key_fields(leaf));
        // Bounds already find a value of the column that comes first in the order.
        bloom_filters.retain(|field| Some(field) != sort_by.first());
        Ok(ExportOptions {
            fields: self.layout().file_fields().map(|(_, field)| field).collect(),
            sort_by,
            bloom_filters,
            documents: self.layout().columns.iter().filter(|it| it.stored.is_jsonb()).map(|it| it.field.id).collect(),
            first_row_id,
            target_file_bytes: FILE_BYTES,
            memory_limit: settings::memory_limit() / 4,
            threads: settings::max_threads(),
            spill_directory: temporary::directory()?,
        })
    }

    /// The fields of unique keys, and those that lead any other index.
    fn key_fields(&self, leaf: Relation) -> Vec<FieldId> {
        let mut keys = Vec::new();
        for oid in leaf.indexes() {
            let relation = OpenRelation::open(oid, LockMode::AccessShare);
            let index = Index(relation.get());
            keys.extend(index.column_numbers().into_iter().take(if index.is_unique() { index.key_width() } else { 1 }));
        }
        let columns = self.layout().columns.iter().zip(self.layout().numbers_in(leaf.oid()));
        columns.filter(|(_, number)| keys.contains(number)).map(|(column, _)| column.field.id).collect()
    }

    /// Records the layout, for files that every snapshot may see.
    pub fn source(&self, leaf: Oid) -> FileSource {
        FileSource {
            directory: self.policy.directory,
            schema_version: self.current.record(),
            column_numbers: self.layout().numbers_in(leaf),
            loaded_by: FullXid::default(),
            load_command: 0,
        }
    }
}

pub struct RowExport {
    batch: BatchBuilder,
    export: Export,
    /// How many rows it has taken.
    pub rows: u64,
}

impl RowExport {
    pub fn start(destination: &Destination, leaf: Oid, options: ExportOptions) -> Result<Self> {
        Ok(Self {
            batch: BatchBuilder::new(destination.layout(), leaf)?,
            export: Export::start(&destination.store, options)?,
            rows: 0,
        })
    }

    /// Carries on with the rows of another leaf.
    pub fn switch_to(&mut self, destination: &Destination, leaf: Oid) -> Result<()> {
        self.send()?;
        self.batch = BatchBuilder::new(destination.layout(), leaf)?;
        Ok(())
    }

    /// Takes the row, unless it cannot be stored exactly.
    #[inline]
    pub fn offer(&mut self, row: Values) -> Result<bool> {
        if !self.batch.can_store(row) {
            return Ok(false);
        }
        self.rows += 1;
        if self.batch.push(row)? {
            self.send()?;
        }
        Ok(true)
    }

    /// Like [`Self::offer`] for each of a heap's tuples, and much quicker. Returns the indexes of those that it refused.
    pub fn offer_all(&mut self, tuples: &[&Tuple], columns: Columns, deformed: &mut Deformed) -> Result<Vec<usize>> {
        deformed.fill(tuples.iter().copied());
        let (mut next, mut refused, mut row) = (0, Vec::new(), RowBuffer::new(columns.width()));
        for single in self.batch.find_exceptions(deformed).into_iter().chain([tuples.len()]) {
            while next < single {
                let end = single.min(next + self.batch.room());
                self.rows += (end - next) as u64;
                if self.batch.push_all(deformed, next..end)? {
                    self.send()?;
                }
                next = end;
            }
            if single < tuples.len() && !self.offer(tuples[single].values(columns, &mut row))? {
                refused.push(single);
            }
            next += 1;
        }
        Ok(refused)
    }

    fn send(&mut self) -> Result<()> {
        Ok(self.export.push(self.batch.take())?)
    }

    /// The files are durable once this returns.
    pub fn finish(mut self) -> Result<Exported> {
        self.send()?;
        Ok(self.export.finish()?)
    }
}

/// How many rows of this average size a heap page holds.
pub fn rows_per_page(rows: u64, bytes: u64) -> i32 {
    (rows * u64::from(pgrx::pg_sys::BLCKSZ) / bytes.max(1)).clamp(1, 290) as i32
}
