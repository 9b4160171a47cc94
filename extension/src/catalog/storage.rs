//! The files of each cold leaf.
//!
//! They are listed under the leaf and its relfilenode, so a TRUNCATE or a rewrite, which gives the
//! leaf a new one, leaves it with no files. Whoever changes a leaf's list holds SHARE UPDATE
//! EXCLUSIVE on the leaf, and advances the generation.

use coldfront_archiver::{DataFile, FileStatistics, RowId};
use pgrx::pg_sys::Oid;
use roaring::RoaringTreemap;
use uuid::Uuid;

use super::directory;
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
        /// The files are right only for snapshots that saw everything before this transaction end.
        pub horizon: FullXid,
        /// JSON: by column number, the values in older files of columns that were added later.
        pub added_columns: String,
    }
}

impl Storage {
    pub fn find(leaf: Relation) -> Option<Stored<Self>> {
        record::find_one(&[&leaf.logical_oid(), &leaf.filenode()])
    }

    pub fn find_or_create(leaf: Relation) -> Stored<Self> {
        Self::find(leaf).unwrap_or_else(|| {
            let id = record::next_value(c"storage_id");
            record::insert(&Self {
                leaf: leaf.logical_oid(),
                filenode: leaf.filenode(),
                id,
                generation: id,
                next_row_id: 0,
                file_rows: 0,
                rows_per_page: 1,
                horizon: FullXid::default(),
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
    /// Saves a change, and makes every backend's cached file list stale.
    pub fn save_new_generation(&mut self) {
        self.generation = record::next_value(c"storage_id");
        self.save();
    }

    /// Forgets the storage, its files and its marks.
    pub fn discard(self) {
        self.files().into_iter().for_each(Stored::retire);
        self.delete();
    }
}

record! {
    #[derive(Clone)]
    pub struct FileEntry in c"data_file" by c"data_file_key" {
        pub storage: StorageId,
        pub first_row_id: RowId,
        pub last_row_id: RowId,
        pub directory: Uuid,
        pub path: String,
        pub schema_version: i32,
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
