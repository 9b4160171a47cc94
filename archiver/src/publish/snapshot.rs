//! Turns the difference between the current snapshot and the table's state into the next snapshot.
//!
//! Manifests that did not change are shared between snapshots, and small ones are merged when they pile up, so both a
//! snapshot's cost and its number of manifests stay low.

use std::collections::{BTreeMap, HashMap};

use iceberg::spec::{MAIN_BRANCH, ManifestContentType, ManifestFile, Operation, Snapshot, Summary, TableMetadata};
use uuid::Uuid;

use super::entries::{Entry, data_entry, has_widened_bounds};
use super::manifests::{self, Change, Listed};
use super::{PublishedFile, TableState, deletes};
use crate::error::Result;
use crate::store::Store;

const FINGERPRINT_KEY: &str = "coldfront.fingerprint";
const ROWS_KEY: &str = "coldfront.rows";

const MAX_MANIFEST_ENTRIES: usize = 512;
const MAX_SMALL_MANIFESTS: usize = 8;

/// A hash of all that a snapshot says, by which an unchanged table is recognised without reading its manifests.
pub(super) fn fingerprint(state: &TableState) -> String {
    let mut files: Vec<_> = state.files.iter().map(|file| (&file.file.path, deletes::identity(file))).collect();
    files.sort_unstable();
    let description = serde_json::json!([state.fields, state.sort_by, files]);
    blake3::hash(description.to_string().as_bytes()).to_hex()[..32].to_owned()
}

pub(super) fn has_fingerprint(table: &TableMetadata, fingerprint: &String) -> bool {
    noted(table, FINGERPRINT_KEY) == Some(fingerprint)
}

fn noted<'a>(table: &'a TableMetadata, key: &str) -> Option<&'a String> {
    table.current_snapshot()?.summary().additional_properties.get(key)
}

pub(super) fn add(
    store: &Store,
    table: TableMetadata,
    state: &TableState,
    fingerprint: String,
) -> Result<TableMetadata> {
    let previous = manifests::read_lists(store, table.current_snapshot().cloned().as_slice())?;
    let snapshot_id = (Uuid::new_v4().as_u64_pair().0 >> 1) as i64;
    let mut next = NextSnapshot { store, table: &table, snapshot_id, previous, manifests: vec![] };

    let by_url = state.files.iter().map(|file| (store.url_of(&file.file.path), file));
    let data = next.update(
        ManifestContentType::Data,
        by_url.collect(),
        |url| Some(url),
        |_, file| data_entry(store, &file.file, table.current_schema()).map(Some),
    )?;
    let by_identity = state.files.iter().filter_map(|file| Some((deletes::identity(file)?, file)));
    let deletions = next.update(
        ManifestContentType::Deletes,
        by_identity.collect(),
        deletes::identity_of_url,
        |identity, file| deletes::write(store, file, identity),
    )?;

    let mut summary = summarize(&data, &deletions, noted(&table, ROWS_KEY) == Some(&state.rows_identity));
    summary.additional_properties.insert(ROWS_KEY.to_owned(), state.rows_identity.clone());
    summary.additional_properties.insert(FINGERPRINT_KEY.to_owned(), fingerprint);
    // Snapshots must be in order of time, even if the clock has been set back.
    let earliest = table.current_snapshot().map_or(0, |snapshot| snapshot.timestamp_ms());
    let snapshot = Snapshot::builder()
        .with_snapshot_id(snapshot_id)
        .with_parent_snapshot_id(table.current_snapshot_id())
        .with_sequence_number(table.next_sequence_number())
        .with_timestamp_ms(chrono::Utc::now().timestamp_millis().max(earliest))
        .with_manifest_list(manifests::write_list(store, &table, snapshot_id, next.manifests)?)
        .with_summary(summary)
        .with_schema_id(table.current_schema_id())
        .build();
    Ok(table.into_builder(None).set_branch_snapshot(snapshot, MAIN_BRANCH)?.build()?.metadata)
}

struct NextSnapshot<'a> {
    store: &'a Store,
    table: &'a TableMetadata,
    snapshot_id: i64,
    previous: Vec<ManifestFile>,
    manifests: Vec<ManifestFile>,
}

impl NextSnapshot<'_> {
    /// Makes the manifests of one kind list exactly the `wanted` files. These are keyed by what `key_of` makes of a
    /// listed file's URL, and `create` gives the entry of one that is not listed yet.
    fn update(
        &mut self,
        content: ManifestContentType,
        mut wanted: BTreeMap<String, &PublishedFile>,
        key_of: impl Fn(&str) -> Option<&str>,
        create: impl Fn(&str, &PublishedFile) -> Result<Option<Entry>>,
    ) -> Result<Difference> {
        let previous: Vec<_> = self.previous.iter().filter(|manifest| manifest.content == content).cloned().collect();
        let contents = manifests::read(self.store, &previous)?;
        let is_small = |files: &Vec<Listed>| files.len() < MAX_MANIFEST_ENTRIES / 2;
        let merge_small = contents.iter().filter(|files| is_small(files)).count() >= MAX_SMALL_MANIFESTS;

        let mut difference = Difference::default();
        let mut changes = Vec::new();
        for (manifest, files) in previous.into_iter().zip(contents) {
            let is_outdated = files.iter().any(|file| has_widened_bounds(&file.entry, self.table.current_schema()));
            let is_rewritten = is_outdated || files.is_empty() || (merge_small && is_small(&files));
            let mut is_wanted =
                |file: &Listed| key_of(file.entry.file_path()).and_then(|key| wanted.remove(key)).is_some();
            let (kept, removed): (Vec<_>, Vec<_>) = files.into_iter().partition(&mut is_wanted);
            kept.iter().for_each(|file| difference.total.count(&file.entry));
            removed.iter().for_each(|file| difference.removed.count(&file.entry));
            if removed.is_empty() && !is_rewritten {
                self.manifests.push(manifest);
            } else {
                changes.extend(kept.into_iter().map(Change::Kept).chain(removed.into_iter().map(Change::Removed)));
            }
        }
        for (key, file) in wanted {
            if let Some(entry) = create(&key, file)? {
                difference.added.count(&entry);
                difference.total.count(&entry);
                changes.push(Change::Added(entry));
            }
        }
        let mut changes = changes.into_iter();
        while changes.len() > 0 {
            let some = changes.by_ref().take(MAX_MANIFEST_ENTRIES);
            self.manifests.push(manifests::write(self.store, self.table, self.snapshot_id, content, some)?);
        }
        Ok(difference)
    }
}

#[derive(Default)]
struct Difference {
    added: Tally,
    removed: Tally,
    total: Tally,
}

#[derive(Default)]
struct Tally {
    files: u64,
    rows: u64,
    bytes: u64,
}

impl Tally {
    fn count(&mut self, entry: &Entry) {
        self.files += 1;
        self.rows += entry.record_count();
        self.bytes += entry.file_size_in_bytes();
    }
}

fn summarize(data: &Difference, deletes: &Difference, has_same_rows: bool) -> Summary {
    let loses_rows = data.removed.rows + deletes.added.rows > deletes.removed.rows;
    let operation = if data.removed.files + deletes.added.files + deletes.removed.files == 0 {
        Operation::Append
    } else if has_same_rows {
        Operation::Replace
    } else if data.added.files == 0 && (loses_rows || data.removed.files > 0) {
        Operation::Delete
    } else {
        Operation::Overwrite
    };
    let changes = [
        ("added-data-files", data.added.files),
        ("deleted-data-files", data.removed.files),
        ("added-records", data.added.rows),
        ("deleted-records", data.removed.rows),
        ("added-delete-files", deletes.added.files),
        ("removed-delete-files", deletes.removed.files),
        ("added-position-delete-files", deletes.added.files),
        ("removed-position-delete-files", deletes.removed.files),
        ("added-position-deletes", deletes.added.rows),
        ("removed-position-deletes", deletes.removed.rows),
        ("added-files-size", data.added.bytes + deletes.added.bytes),
        ("removed-files-size", data.removed.bytes + deletes.removed.bytes),
    ];
    let totals = [
        ("total-data-files", data.total.files),
        ("total-records", data.total.rows),
        ("total-delete-files", deletes.total.files),
        ("total-position-deletes", deletes.total.rows),
        ("total-equality-deletes", 0),
        ("total-files-size", data.total.bytes + deletes.total.bytes),
    ];
    let counts = changes.into_iter().filter(|(_, count)| *count > 0).chain(totals);
    let additional_properties: HashMap<_, _> = counts.map(|(key, count)| (key.to_owned(), count.to_string())).collect();
    Summary { operation, additional_properties }
}
