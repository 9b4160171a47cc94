//! A table's directory in the warehouse. It outlives the table, since a detached leaf keeps its files there.

use coldfront_archiver::Store;
use uuid::Uuid;

use crate::pg::error::{Error, Result};
use crate::pg::lock::Lockable;
use crate::pg::record::{self, Stored, record};
use crate::pg::relation::LockMode;
use crate::pg::snapshot::FullXid;
use crate::pg::value::{Timestamp, stored_as};
use crate::stores::ownership::Owner;

record! {
    pub struct Directory in c"directory" by c"directory_key" {
        pub id: Uuid,
        pub location: String,
        /// As the store last said, or will be told.
        pub owner: Owner,
        pub swept_at: Option<Timestamp>,
    }
}

stored_as!(Owner, String, Owner::to_json, |json| Owner::parse(json.as_bytes()).expect("an owner that we wrote"));

impl Directory {
    pub fn get(id: Uuid) -> Self {
        record::find_one::<Self>(&[&id]).expect("a directory is recorded while anything names it").record
    }

    /// Whoever writes objects holds this in a shared mode until they are in the catalog.
    pub fn writers(id: Uuid) -> Lockable {
        Lockable::object(record::relation_oid(c"data_file"), id.as_fields().0.into())
    }

    /// Gives the record for changing, and keeps others from changing it until the transaction ends.
    pub fn lock_for_upkeep(id: Uuid) -> Option<Stored<Self>> {
        Lockable::object(record::relation_oid(c"directory"), id.as_fields().0.into())
            .lock(LockMode::Exclusive)
            .keep_until_commit();
        record::find_one(&[&id])
    }

    /// False for a table that was restored from a dump on a server with no warehouse, until it is enabled.
    pub fn has_location(&self) -> bool {
        !self.location.is_empty()
    }

    pub fn open(&self) -> Result<Store> {
        if !self.has_location() {
            return Err(Error::wrong_state(
                "this table was restored from a dump while coldfront.warehouse was not set",
            )
            .hint("Set it, then call coldfront.alter_tiered_table(..., enabled => true)."));
        }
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
        pub rows: u64,
        /// When the oldest kept snapshot was replaced. `None` if it is the current one.
        pub oldest_replaced_at: Option<Timestamp>,
    }
}

record! {
    /// The table's name in a REST catalog.
    pub struct CatalogEntry in c"catalog_entry" by c"catalog_entry_key" {
        pub directory: Uuid,
        pub catalog: String,
        pub namespace: Vec<String>,
        pub name: String,
        /// True of at most one entry of a directory. The others have yet to be withdrawn.
        pub is_wanted: bool,
        /// What the catalog was last seen to show.
        pub metadata_path: Option<String>,
        pub published_at: Option<Timestamp>,
    }
}

record! {
    /// An object that we no longer need, but that a running scan, a standby or a backup may.
    pub struct RetiredObject in c"retired_object" by c"retired_object_key" {
        pub directory: Uuid,
        pub path: String,
        pub retired_at: Timestamp,
        /// Zero for an object that was never in use.
        pub retired_by: FullXid,
    }
}

pub fn retire(directory: Uuid, path: String) {
    record::insert(&RetiredObject { directory, path, retired_at: Timestamp::now(), retired_by: FullXid::current() });
}
