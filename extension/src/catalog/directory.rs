//! A table's directory in the warehouse. It outlives the table, since a detached leaf keeps its files there.

use coldfront_archiver::Store;
use uuid::Uuid;

use crate::pg::error::Result;
use crate::pg::record::{self, record};
use crate::pg::value::Timestamp;

record! {
    pub struct Directory in c"directory" by c"directory_key" {
        pub id: Uuid,
        pub location: String,
    }
}

impl Directory {
    pub fn get(id: Uuid) -> Self {
        record::find_one::<Self>(&[&id]).expect("a directory is recorded while anything names it").record
    }

    pub fn open(&self) -> Result<Store> {
        crate::stores::open(&self.location)
    }
}

record! {
    /// The Iceberg table as other engines see it.
    pub struct Publication in c"publication" by c"publication_key" {
        pub directory: Uuid,
        pub metadata_path: String,
        pub previous_metadata_path: Option<String>,
        /// The files, one per line, that show other engines the rows still in deltas.
        pub delta_paths: String,
        /// A digest of what was published, which tells a pass that nothing has changed.
        pub fingerprint: Vec<u8>,
        pub published_at: Timestamp,
    }
}

record! {
    /// An object that we no longer need, but that a running scan, a standby or a backup may.
    pub struct RetiredObject in c"retired_object" by c"retired_object_key" {
        pub directory: Uuid,
        pub path: String,
        pub retired_at: Timestamp,
    }
}

pub fn retire(directory: Uuid, path: String) {
    record::insert(&RetiredObject { directory, path, retired_at: Timestamp::now() });
}
