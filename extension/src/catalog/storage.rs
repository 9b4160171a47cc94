//! The files of each cold leaf.
//!
//! They are listed under the leaf and its relfilenode, so a TRUNCATE or a rewrite, which gives the
//! leaf a new one, leaves it with no files. Whoever changes a leaf's list holds SHARE UPDATE
//! EXCLUSIVE on the leaf, and advances the generation.

use coldfront_archiver::{DataFile, FileStatistics, RowId, WrittenFile};
use pgrx::pg_sys::Oid;
use roaring::RoaringTreemap;
use uuid::Uuid;

use super::directory;
use crate::pg::class;
use crate::pg::error::Result;
use crate::pg::record::{self, Stored, record};
use crate::pg::relation::Relation;
use crate::pg::snapshot::FullXid;
use crate::pg::value::{Timestamp, stored_as};

pub type StorageId = i64;

record! {
    #[derive(Clone)]
    pub struct Storage in c"storage" by c"storage_key" {
        pub leaf: Oid,
        pub filenode: Oid,
        /// Stays the same while the delta is swapped, so files and marks need not be touched then.
        pub id: StorageId,
        /// Never repeats, not even after a rollback.
        pub generation: i64,
        pub next_row_id: RowId,
        pub file_rows: u64,
        /// How densely the heap held these rows, so that ANALYZE weighs hot and cold leaves alike.
        pub rows_per_page: i32,
        /// The files are right for snapshots that see everything before `horizon`, or that see `changed_by`.
        pub horizon: FullXid,
        pub changed_by: FullXid,
        /// JSON: by column number, the values in older files of columns that were added later.
        pub added_columns: String,
    }
}

impl Storage {
    pub fn find(leaf: Relation) -> Option<Stored<Self>> {
        // pg_upgrade recreates every table empty, ours among them, and only then copies their contents.
        if record::is_being_upgraded() {
            return None;
        }
        record::find_one(&[&leaf.logical_oid(), &leaf.filenode()])
    }

    pub fn find_or_create(leaf: Relation) -> Stored<Self> {
        Self::find(leaf).unwrap_or_else(|| {
            let id = super::next_serial_number();
            record::insert(&Self {
                leaf: leaf.logical_oid(),
                filenode: leaf.filenode(),
                id,
                generation: id,
                next_row_id: 0,
                file_rows: 0,
                rows_per_page: 1,
                horizon: FullXid::default(),
                changed_by: FullXid::default(),
                added_columns: "{}".to_owned(),
            });
            Self::find(leaf).expect("just inserted")
        })
    }

    pub fn files(&self) -> Vec<Stored<FileEntry>> {
        record::find(&[&self.id])
    }
}

impl Stored<Storage> {
    /// Saves a change, and makes every backend's cached file list, size and plans stale.
    pub fn save_new_generation(&mut self) {
        self.generation = super::next_serial_number();
        self.save();
        class::announce_change(self.leaf);
    }

    /// Notes that the files now hold, or lack, what the transactions before `horizon` did.
    pub fn advance_horizon(&mut self, horizon: FullXid) {
        (self.horizon, self.changed_by) = (self.horizon.max(horizon), FullXid::current());
    }

    /// Lists a new file, whose row ids must not overlap another's.
    pub fn add_file(&mut self, written: WrittenFile, source: &FileSource, void_rows: RoaringTreemap) {
        let WrittenFile { file, checksum, block_digests } = written;
        self.next_row_id = self.next_row_id.max(file.last_row_id + 1);
        self.file_rows += file.rows - void_rows.len();
        record::insert(&BlockDigests { path: file.path.clone(), digests: block_digests });
        record::insert(&FileEntry {
            storage: self.id,
            first_row_id: file.first_row_id,
            last_row_id: file.last_row_id,
            directory: source.directory,
            path: file.path,
            schema_version: source.schema_version,
            column_numbers: source.column_numbers.clone(),
            rows: file.rows,
            bytes: file.bytes,
            checksum: checksum.to_vec(),
            statistics: file.statistics.to_bytes(),
            void_count: void_rows.len(),
            void_rows,
            loaded_by: source.loaded_by,
            load_command: source.load_command.into(),
            created_at: Timestamp::now(),
        });
    }

    /// Forgets the storage, its files and its marks.
    pub fn discard(self) {
        super::marks::Marks::for_writing(self.id).remove_all();
        self.files().into_iter().for_each(Stored::retire);
        self.delete();
    }
}

/// What the files of one export have in common.
#[derive(Clone)]
pub struct FileSource {
    pub directory: Uuid,
    pub schema_version: i64,
    pub column_numbers: Vec<i16>,
    pub loaded_by: FullXid,
    pub load_command: u32,
}

record! {
    #[derive(Clone)]
    pub struct FileEntry in c"data_file" by c"data_file_key" {
        pub storage: StorageId,
        pub first_row_id: RowId,
        pub last_row_id: RowId,
        pub directory: Uuid,
        pub path: String,
        pub schema_version: i64,
        /// For each column of the schema version, its number in the leaf.
        pub column_numbers: Vec<i16>,
        pub rows: u64,
        pub bytes: u64,
        pub checksum: Vec<u8>,
        pub statistics: Vec<u8>,
        /// Rows that changed during their export. Every version of them that matters is in the delta.
        pub void_rows: RoaringTreemap,
        pub void_count: u64,
        /// The transaction and command of a bulk load. Zero for archived rows, which every snapshot sees.
        pub loaded_by: FullXid,
        pub load_command: u64,
        pub created_at: Timestamp,
    }
}

stored_as!(
    RoaringTreemap,
    Vec<u8>,
    |rows| {
        let mut bytes = Vec::new();
        rows.serialize_into(&mut bytes).expect("writing to memory");
        bytes
    },
    |bytes| RoaringTreemap::deserialize_from(&*bytes).expect("a bitmap that we wrote")
);

impl FileEntry {
    pub fn data_file(&self) -> Result<DataFile> {
        Ok(DataFile {
            path: self.path.clone(),
            rows: self.rows,
            bytes: self.bytes,
            first_row_id: self.first_row_id,
            last_row_id: self.last_row_id,
            statistics: FileStatistics::from_bytes(&self.statistics)?,
        })
    }
}

impl Stored<FileEntry> {
    /// The digests stay until the file is deleted, as a running scan may not have opened it yet.
    pub fn retire(self) {
        let file = self.delete();
        directory::retire(file.directory, file.path);
    }
}

record! {
    /// Apart from the file list, since they are large and only needed for files that are read.
    pub struct BlockDigests in c"block_digests" by c"block_digests_key" {
        pub path: String,
        pub digests: Vec<u8>,
    }
}
