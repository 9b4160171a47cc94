//! A leaf's file list, and the open readers of its files, cached in each backend.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use coldfront_archiver::{DataFile, ParquetFile, RowId};
use pgrx::pg_sys::{Oid, TransactionId};
use roaring::RoaringTreemap;

use crate::catalog::directory::Directory;
use crate::catalog::layout::{Layout, StoredColumn};
use crate::catalog::marks::Marks;
use crate::catalog::storage::{BlockDigests, FileEntry, Storage};
use crate::lru::Lru;
use crate::pg::error::{Error, Result, SqlState};
use crate::pg::relation::{Column, Columns, Relation};
use crate::pg::snapshot::{FullXid, Moment, Snapshot};
use crate::pg::{predicate, record};
use crate::stores::Configuration;
use crate::types::StoredValue;

const LIST_CACHE_BYTES: usize = 32 << 20;
const READER_CACHE_BYTES: usize = 128 << 20;

/// A leaf, its filenode, and when its list was last checked.
type Checked = (Oid, Oid, Moment);

thread_local! {
    static LISTS: RefCell<Lru<Oid, Rc<LeafFiles>>> = RefCell::new(Lru::new(LIST_CACHE_BYTES));
    static READERS: RefCell<Lru<String, Arc<ParquetFile>>> = RefCell::new(Lru::new(READER_CACHE_BYTES));
    /// Readers hold credentials, so they are made again when a secret or a setting changes.
    static READERS_MADE_UNDER: Cell<Option<Configuration>> = const { Cell::new(None) };
    static STATEMENT: Cell<Vec<(Checked, Option<Rc<LeafFiles>>)>> = Cell::default();
}

pub fn forget_statement() {
    STATEMENT.take();
}

pub struct LeafFiles {
    pub storage: Storage,
    /// In the order of their row ids.
    pub files: Vec<ColdFile>,
    added_columns: BTreeMap<i16, StoredValue>,
}

impl LeafFiles {
    pub fn new(storage: Storage, entries: impl IntoIterator<Item = FileEntry>) -> Result<Self> {
        Ok(Self {
            files: entries.into_iter().map(ColdFile::new).collect::<Result<_>>()?,
            added_columns: serde_json::from_str(&storage.added_columns).expect("values that we wrote"),
            storage,
        })
    }

    /// The list as it is now. Take the snapshot first: a list older than the snapshot could still
    /// have rows whose tombstones were compacted away.
    pub fn current(leaf: Relation) -> Result<Option<Rc<Self>>> {
        crate::write::load::finish_before_reading(leaf)?;
        let Some(storage) = Storage::find(leaf) else { return Ok(None) };
        let cached = LISTS.with_borrow_mut(|lists| lists.get(&leaf.oid()));
        if let Some(list) = cached.filter(|list| list.storage.generation == storage.generation) {
            return Ok(Some(list));
        }
        let entries = storage.files().into_iter().map(|entry| entry.record);
        let list = Rc::new(Self::new(storage.record, entries)?);
        let bytes = 512 + list.files.iter().map(|file| 512 + 3 * file.entry.statistics.len()).sum::<usize>();
        LISTS.with_borrow_mut(|lists| lists.insert(leaf.oid(), Rc::clone(&list), bytes));
        Ok(Some(list))
    }

    /// For callbacks that run per row: checks the list again only when the statement's snapshot has changed.
    pub fn for_statement(leaf: Relation) -> Result<Option<Rc<Self>>> {
        const LEAVES_REMEMBERED: usize = 32;
        let Some(key) = Moment::now().map(|moment| (leaf.oid(), leaf.filenode(), moment)) else {
            return Self::current(leaf);
        };
        let mut known = STATEMENT.take();
        let list = match known.iter().find(|(checked, _)| *checked == key) {
            Some((_, list)) => list.clone(),
            None => {
                let list = Self::current(leaf)?;
                known.retain(|(checked, _)| checked.2 == key.2);
                known.truncate(LEAVES_REMEMBERED);
                known.insert(0, (key, list.clone()));
                list
            }
        };
        STATEMENT.set(known);
        Ok(list)
    }

    pub fn for_scan(leaf: Relation, snapshot: Snapshot) -> Result<Option<Rc<Self>>> {
        let Some(list) = Self::current(leaf)? else { return Ok(None) };
        // The primary's horizon covers its own snapshots, and a standby's only with feedback.
        let Storage { horizon, changed_by, .. } = list.storage;
        if snapshot.is_from_recovery() && snapshot.oldest_running() < horizon && !snapshot.sees(changed_by, 0) {
            let message = format!("partition \"{}\" was archived after this snapshot was taken", leaf.name());
            return Err(Error::new(SqlState::ERRCODE_T_R_SERIALIZATION_FAILURE, message)
                .hint("Retry the transaction. Turning on hot_standby_feedback prevents this."));
        }
        for file in list.files.iter().filter(|file| !file.is_visible(snapshot)) {
            predicate::read_past(leaf, file.entry.loaded_by.short(), snapshot);
        }
        Ok(Some(list))
    }

    /// The file whose range has this row id, unless the row is void.
    pub fn file_of(&self, row: RowId) -> Option<&ColdFile> {
        let file = self.files.get(self.files.partition_point(|file| file.data.last_row_id < row))?;
        (file.data.first_row_id <= row && !file.entry.void_rows.contains(row)).then_some(file)
    }

    /// The value of a column in files that were written before it was added; `None` for NULL.
    pub fn value_in_older_files(&self, columns: Columns, column: &Column) -> Result<Option<StoredValue>> {
        match self.added_columns.get(&column.number) {
            Some(value) => Ok(Some(value.clone())),
            None => {
                columns.value_in_older_rows(column.number).map(|it| StoredValue::of(it, column.type_oid)).transpose()
            }
        }
    }

    pub fn remembers_value_of(&self, number: i16) -> bool {
        self.added_columns.contains_key(&number)
    }

    /// The new contents of `Storage::added_columns`, for when PostgreSQL is about to forget these values.
    pub fn added_columns(&self, columns: Columns) -> Result<String> {
        let mut values = BTreeMap::new();
        for column in columns.iter() {
            values.extend(self.value_in_older_files(columns, &column)?.map(|value| (column.number, value)));
        }
        Ok(serde_json::to_string(&values).expect("JSON"))
    }

    /// The rows of a file that no snapshot sees.
    pub fn dead_rows(&self, file: &ColdFile, horizon: TransactionId) -> RoaringTreemap {
        let (mut dead, range) = (file.entry.void_rows.clone(), file.row_ids());
        Marks::for_reading(self.storage.id).of_chunks(range.clone(), None, |mark| {
            // A removed tombstone's row has already left the file, though its id may lie within the range.
            if !mark.is_deleted && mark.deletes_for_all(horizon) {
                dead.extend(mark.record.row_ids().filter(|row| range.contains(row)));
            }
        });
        dead
    }

    /// The list of just some of the files.
    pub fn part(&self, files: &[ColdFile]) -> Result<Rc<Self>> {
        Self::new(self.storage.clone(), files.iter().map(|file| file.entry.clone())).map(Rc::new)
    }

    /// The rows of a file that a snapshot does not see. A serializable reader of all the others passes the leaf.
    pub fn deleted_rows(&self, file: &ColdFile, snapshot: Snapshot, reader_of: Option<Relation>) -> RoaringTreemap {
        let (mut deleted, range) = (file.entry.void_rows.clone(), file.row_ids());
        Marks::for_reading(self.storage.id).of_chunks(range.clone(), Some(snapshot), |mark| {
            if mark.deletes_for(snapshot) {
                deleted.extend(mark.record.row_ids().filter(|row| range.contains(row)));
            } else if let Some(leaf) = reader_of.filter(|_| mark.record.kind.is_tombstone() && !mark.is_deleted) {
                predicate::read_past(leaf, mark.writer, snapshot);
            }
        });
        deleted
    }
}

pub struct ColdFile {
    pub entry: FileEntry,
    pub data: DataFile,
    pub layout: Rc<Layout>,
}

impl ColdFile {
    fn new(entry: FileEntry) -> Result<Self> {
        Ok(Self { data: entry.data_file()?, layout: Layout::of_version(entry.directory, entry.schema_version), entry })
    }

    pub fn row_ids(&self) -> Range<RowId> {
        self.data.first_row_id..self.data.last_row_id + 1
    }

    /// Tells this file from every other.
    pub fn identity(&self) -> u128 {
        u128::from_le_bytes(*self.entry.checksum.first_chunk().expect("a digest"))
    }

    /// How the file holds a column of the leaf; `None` if the column is newer than the file.
    pub fn column(&self, number: i16) -> Option<&StoredColumn> {
        self.entry.column_numbers.iter().position(|&it| it == number).map(|position| &self.layout.columns[position])
    }

    pub fn has_columns_of(&self, other: &Self) -> bool {
        self.entry.schema_version == other.entry.schema_version
            && self.entry.column_numbers == other.entry.column_numbers
    }

    pub fn is_visible(&self, snapshot: Snapshot) -> bool {
        self.entry.loaded_by == FullXid::default()
            || snapshot.sees(self.entry.loaded_by, self.entry.load_command as u32)
    }

    pub fn reader(&self) -> Result<Arc<ParquetFile>> {
        let configuration = Some(Configuration::current());
        if READERS_MADE_UNDER.replace(configuration) != configuration {
            READERS.with_borrow_mut(Lru::clear);
        }
        if let Some(reader) = READERS.with_borrow_mut(|readers| readers.get(&self.data.path)) {
            return Ok(reader);
        }
        let digests = record::find_one::<BlockDigests>(&[&self.data.path]).ok_or_else(|| {
            let message = format!("file \"{}\" was replaced and deleted while this statement ran", self.data.path);
            Error::new(SqlState::ERRCODE_T_R_SERIALIZATION_FAILURE, message).hint("Retry the statement.")
        })?;
        // The footer and the Bloom filters are loaded later, and grow with the rows.
        let bytes = (64 << 10) + digests.digests.len() + 2 * self.data.rows as usize;
        let reader =
            ParquetFile::new(&Directory::get(self.entry.directory).open()?, &self.data, digests.record.digests);
        READERS.with_borrow_mut(|readers| readers.insert(self.data.path.clone(), Arc::clone(&reader), bytes));
        Ok(reader)
    }
}
