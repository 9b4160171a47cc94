//! Describes a table's files to other engines, as Iceberg metadata of format version 2.
//!
//! The caller says what the table holds now, and the difference from the previous metadata becomes one snapshot.
//! Objects are never changed once written, and the metadata file is written last. Nothing is published until the
//! caller records that file's path; a failure before then leaves objects that nothing refers to.

mod deletes;
mod entries;
mod history;
mod manifests;
mod metadata;
mod snapshot;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use iceberg::spec::TableMetadata;
use roaring::RoaringTreemap;
use uuid::Uuid;

use crate::data_file::DataFile;
use crate::error::Result;
use crate::read::ParquetFile;
use crate::schema::{Field, FieldId};
use crate::store::Store;

pub use history::inspect_publication;

#[derive(Debug, Clone)]
pub struct TableState {
    pub uuid: Uuid,
    pub fields: Vec<Field>,
    pub last_field_id: FieldId,
    pub sort_by: Vec<FieldId>,
    /// The same as in the previous state only if the rows are, which marks a change of files as a mere `replace`.
    pub rows_identity: String,
    pub files: Vec<PublishedFile>,
}

#[derive(Debug, Clone)]
pub struct PublishedFile {
    pub file: DataFile,
    /// Row ids. Those that the file does not hold are ignored.
    pub deleted: RoaringTreemap,
    /// Needed when `deleted` is not empty and the file's ids have gaps.
    pub reader: Option<Arc<ParquetFile>>,
}

/// Paths are relative to the table's directory.
#[derive(Debug, Clone, Default)]
pub struct Publication {
    pub metadata_path: String,
    pub changed: bool,
    /// Metadata, manifests and delete files that no kept snapshot needs any more. Each is reported once.
    pub unreferenced: Vec<String>,
    /// Data files that only the snapshots which have now expired listed.
    pub unreferenced_data: Vec<String>,
    /// When the oldest kept snapshot was replaced, from which its retention counts. `None` if it is the current one.
    pub oldest_replaced_at: Option<DateTime<Utc>>,
}

/// What some metadata tells other engines.
#[derive(Debug, Clone, Default)]
pub struct PublishedContents {
    /// The data files of the current snapshot.
    pub data_files: BTreeSet<String>,
    /// The rows of the current snapshot, less the deleted ones.
    pub rows: u64,
    /// Every object that any kept snapshot needs, and the metadata file itself.
    pub referenced: BTreeSet<String>,
}

/// Publishes `state`, and expires the snapshots that were replaced at least `snapshot_retention` ago. If there is
/// neither to do, it reads one object and writes none.
///
/// Metadata holds absolute URLs, so a table that has moved to another directory starts a new history.
pub fn publish(
    store: &Store,
    previous_metadata: Option<&str>,
    state: &TableState,
    snapshot_retention: Duration,
) -> Result<Publication> {
    let previous = previous_metadata.map(|path| metadata::load(store, path)).transpose()?;
    let mut table = match previous.filter(|table| table.location() == store.url() && table.uuid() == state.uuid) {
        Some(table) => table,
        None => metadata::create(store, state)?,
    };
    let fingerprint = snapshot::fingerprint(state);
    let is_current = snapshot::has_fingerprint(&table, &fingerprint);
    if !is_current {
        table = snapshot::add(store, metadata::evolve(table, state)?, state, fingerprint)?;
    }
    conclude(store, table, previous_metadata, !is_current, state.last_field_id, snapshot_retention)
}

/// The second half of [`publish`] alone, for a table that is known not to have changed.
pub fn expire_snapshots(store: &Store, metadata_path: &str, snapshot_retention: Duration) -> Result<Publication> {
    conclude(store, metadata::load(store, metadata_path)?, Some(metadata_path), false, 0, snapshot_retention)
}

fn conclude(
    store: &Store,
    table: TableMetadata,
    previous_metadata: Option<&str>,
    has_new_snapshot: bool,
    last_field_id: FieldId,
    snapshot_retention: Duration,
) -> Result<Publication> {
    let expired = history::expired(&table, snapshot_retention);
    let oldest_replaced_at = history::replacement_time(&table, expired.len());
    if let Some(path) = previous_metadata.filter(|_| !has_new_snapshot && expired.is_empty()) {
        return Ok(Publication { metadata_path: path.to_owned(), oldest_replaced_at, ..Publication::default() });
    }
    let (mut unreferenced, unreferenced_data) = history::released_by(store, &table, &expired)?;
    unreferenced.extend(previous_metadata.map(str::to_owned));
    let metadata_path = metadata::save(store, &history::forget(table, &expired)?, last_field_id)?;
    Ok(Publication { metadata_path, changed: true, unreferenced, unreferenced_data, oldest_replaced_at })
}
