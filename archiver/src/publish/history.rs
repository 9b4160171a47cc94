//! Expires snapshots, and tells which objects the remaining ones need.
//!
//! History is a single line, and a manifest or delete file that one snapshot drops never returns. So whatever an
//! expired snapshot shares with any kept one, it shares with the oldest of them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use chrono::{DateTime, Utc};
use iceberg::spec::{DataContentType, ManifestFile, SnapshotRef, TableMetadata};

use super::manifests::{self, Listed, path_of};
use super::{PublishedContents, metadata};
use crate::error::Result;
use crate::store::Store;

fn oldest_first(table: &TableMetadata) -> Vec<SnapshotRef> {
    let mut snapshots: Vec<_> = table.snapshots().cloned().collect();
    snapshots.sort_by_key(|snapshot| snapshot.sequence_number());
    snapshots
}

/// A snapshot's age counts from when the next one replaced it, since a reader may have begun on it until then.
pub(super) fn expired(table: &TableMetadata, retention: Duration) -> Vec<SnapshotRef> {
    let now = Utc::now().timestamp_millis();
    let is_old = |time: i64| Duration::from_millis((now - time).max(0) as u64) >= retention;
    let snapshots = oldest_first(table);
    snapshots.windows(2).take_while(|pair| is_old(pair[1].timestamp_ms())).map(|pair| pair[0].clone()).collect()
}

/// When the snapshot that has this many older ones was replaced.
pub(super) fn replacement_time(table: &TableMetadata, older: usize) -> Option<DateTime<Utc>> {
    DateTime::from_timestamp_millis(oldest_first(table).get(older + 1)?.timestamp_ms())
}

/// Removes snapshots, and the schemas that only they used.
pub(super) fn forget(table: TableMetadata, expired: &[SnapshotRef]) -> Result<TableMetadata> {
    let expired: Vec<i64> = expired.iter().map(|snapshot| snapshot.snapshot_id()).collect();
    let kept = table.snapshots().filter(|snapshot| !expired.contains(&snapshot.snapshot_id()));
    let used: BTreeSet<i32> =
        kept.filter_map(|snapshot| snapshot.schema_id()).chain([table.current_schema_id()]).collect();
    let unused: Vec<i32> =
        table.schemas_iter().map(|schema| schema.schema_id()).filter(|id| !used.contains(id)).collect();
    Ok(table.into_builder(None).remove_snapshots(&expired).remove_schemas(&unused)?.build()?.metadata)
}

/// What only the expired snapshots need: their lists, manifests and delete files, and apart from those, data files.
pub(super) fn released_by(
    store: &Store,
    table: &TableMetadata,
    expired: &[SnapshotRef],
) -> Result<(Vec<String>, Vec<String>)> {
    if expired.is_empty() {
        return Ok(Default::default());
    }
    let mut dropped = manifests_of(store, expired)?;
    let mut kept = manifests_of(store, &oldest_first(table)[expired.len()..=expired.len()])?;
    // A file is in one manifest of a snapshot, so one that both sides have holds nothing that is released.
    kept.retain(|url, _| dropped.remove(url).is_none());

    let mut files = files_in(store, &dropped)?;
    for url in files_in(store, &kept)?.keys() {
        files.remove(url);
    }
    let (data, deletes): (Vec<_>, Vec<_>) =
        files.iter().partition(|(_, file)| file.entry.content_type() == DataContentType::Data);
    let lists = expired.iter().map(|snapshot| snapshot.manifest_list());
    let others = dropped.keys().chain(deletes.into_iter().map(|(url, _)| url)).map(String::as_str);
    Ok((paths(store, lists.chain(others))?, paths(store, data.into_iter().map(|(url, _)| url.as_str()))?))
}

/// Reads all of some published metadata, so it fails if a part is missing or damaged.
pub fn inspect_publication(store: &Store, metadata_path: &str) -> Result<PublishedContents> {
    let table = metadata::load(store, metadata_path)?;
    let snapshots = oldest_first(&table);
    let manifests = manifests_of(store, &snapshots)?;
    let files = files_in(store, &manifests)?;
    let lists = snapshots.iter().map(|snapshot| snapshot.manifest_list());
    let urls = lists.chain(manifests.keys().chain(files.keys()).map(String::as_str));
    let mut contents = PublishedContents { referenced: paths(store, urls)?, ..PublishedContents::default() };
    contents.referenced.insert(metadata_path.to_owned());

    let mut deleted_rows = 0;
    for (url, file) in files_in(store, &manifests_of(store, &snapshots[snapshots.len().saturating_sub(1)..])?)? {
        if file.entry.content_type() == DataContentType::Data {
            contents.data_files.insert(path_of(store, &url)?.to_owned());
            contents.rows += file.entry.record_count();
        } else {
            deleted_rows += file.entry.record_count();
        }
    }
    contents.rows = contents.rows.saturating_sub(deleted_rows);
    Ok(contents)
}

/// By URL.
fn manifests_of(store: &Store, snapshots: &[SnapshotRef]) -> Result<BTreeMap<String, ManifestFile>> {
    let mut found = BTreeMap::new();
    for some in snapshots.chunks(16) {
        let listed = manifests::read_lists(store, some)?;
        found.extend(listed.into_iter().map(|manifest| (manifest.manifest_path.clone(), manifest)));
    }
    Ok(found)
}

/// By URL.
fn files_in(store: &Store, manifests: &BTreeMap<String, ManifestFile>) -> Result<BTreeMap<String, Listed>> {
    let mut found = BTreeMap::new();
    for some in manifests.values().cloned().collect::<Vec<_>>().chunks(16) {
        let files = manifests::read(store, some)?.into_iter().flatten();
        found.extend(files.map(|file| (file.entry.file_path().to_owned(), file)));
    }
    Ok(found)
}

fn paths<'a, T: FromIterator<String>>(store: &Store, urls: impl Iterator<Item = &'a str>) -> Result<T> {
    urls.map(|url| Ok(path_of(store, url)?.to_owned())).collect()
}
