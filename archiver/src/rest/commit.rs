//! Works out the commit that takes a catalog's table to our current snapshot.

use std::collections::HashMap;

use iceberg::spec::{MAIN_BRANCH, Schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{CatalogError, Result};
use crate::error::Error;
use crate::store::Store;

/// The directory that the table is published from. A copy of the database has another, but the same UUID.
const PUBLISHER: &str = "coldfront.directory";
/// What our last commit left current.
const SNAPSHOT: &str = "coldfront.snapshot-id";
const SCHEMA: &str = "coldfront.schema-id";

/// In an update, stands for the schema that the same commit has added.
const LAST_ADDED: i32 = -1;

/// Only what a commit depends on, so that nothing else which another writer has done keeps it from being read.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Metadata {
    pub location: String,
    table_uuid: String,
    last_updated_ms: i64,
    last_column_id: i32,
    #[serde(default)]
    last_sequence_number: i64,
    #[serde(default)]
    current_schema_id: i32,
    #[serde(default)]
    schemas: Vec<Value>,
    current_snapshot_id: Option<i64>,
    snapshots: Option<Vec<Snapshot>>,
    properties: Option<HashMap<String, String>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Snapshot {
    snapshot_id: i64,
    timestamp_ms: i64,
    #[serde(default)]
    sequence_number: i64,
    #[serde(default)]
    manifest_list: String,
    schema_id: Option<i32>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Metadata {
    pub fn read(store: &Store, path: &str) -> Result<Self> {
        let parsed = serde_json::from_slice::<Self>(&store.get(path)?).ok();
        let whole = parsed.filter(|table| table.current_schema().is_some() && table.current_snapshot().is_some());
        Ok(whole.ok_or_else(|| Error::damaged(&store.url_of(path), "it is not the metadata that was written"))?)
    }

    pub fn publisher(&self) -> Option<&str> {
        self.property(PUBLISHER)
    }

    pub fn check_is_ours(&self, location: &str, overwrite: bool) -> Result<()> {
        let change = if self.publisher().ok_or(CatalogError::NameTaken)? != location {
            "it was published from another directory"
        } else if self.current_snapshot_id() != self.property(SNAPSHOT).and_then(|id| id.parse().ok()) {
            "another writer has changed its rows"
        } else if self.property(SCHEMA).is_some_and(|id| id != self.current_schema_id.to_string()) {
            "another writer has changed its columns"
        } else {
            return Ok(());
        };
        if overwrite { Ok(()) } else { Err(CatalogError::Changed(change.into())) }
    }

    fn property(&self, key: &str) -> Option<&str> {
        self.properties.as_ref()?.get(key).map(String::as_str)
    }

    /// Java writes -1 for none.
    fn current_snapshot_id(&self) -> Option<i64> {
        self.current_snapshot_id.filter(|&id| id != -1)
    }

    fn current_snapshot(&self) -> Option<&Snapshot> {
        self.snapshot(self.current_snapshot_id()?)
    }

    fn snapshot(&self, id: i64) -> Option<&Snapshot> {
        self.snapshots.iter().flatten().find(|snapshot| snapshot.snapshot_id == id)
    }

    fn schemas(&self) -> impl Iterator<Item = Schema> {
        self.schemas.iter().filter_map(|schema| serde_json::from_value(schema.clone()).ok())
    }

    fn current_schema(&self) -> Option<Schema> {
        self.schemas().find(|schema| schema.schema_id() == self.current_schema_id)
    }
}

/// The table's location in the catalog, where that and other writers put their files. It holds none of ours, so a
/// catalog that purges a dropped table's location deletes no archived row.
fn catalog_location(ours: &Metadata) -> String {
    format!("{}/catalog", ours.location)
}

/// A catalog renumbers the fields of a new table. The first commit gives them our ids back.
pub(super) fn creation(name: &str, ours: &Metadata) -> Value {
    json!({
        "name": name,
        "location": catalog_location(ours),
        "schema": ours.current_schema(),
        "properties": {
            PUBLISHER: ours.location,
            "format-version": "2",
            "gc.enabled": "false",
            "write.metadata.delete-after-commit.enabled": "true",
        },
    })
}

/// The requirements and updates, or `None` if the catalog is up to date.
pub(super) fn between(theirs: &Metadata, ours: &Metadata) -> Option<Value> {
    let mut updates = Vec::new();
    let schema_id = update_schema(theirs, ours, &mut updates);
    let snapshot_id = update_snapshots(theirs, ours, schema_id, &mut updates);
    if theirs.publisher() != Some(&ours.location) {
        updates.push(json!({"action": "set-location", "location": catalog_location(ours)}));
    }
    let marks =
        [(PUBLISHER, ours.location.clone()), (SNAPSHOT, snapshot_id.to_string()), (SCHEMA, schema_id.to_string())];
    if updates.is_empty() && marks.iter().all(|(key, value)| theirs.property(key) == Some(value)) {
        return None;
    }
    updates.push(json!({"action": "set-properties", "updates": HashMap::from(marks)}));
    let requirements = json!([
        {"type": "assert-table-uuid", "uuid": theirs.table_uuid},
        {"type": "assert-ref-snapshot-id", "ref": MAIN_BRANCH, "snapshot-id": theirs.current_snapshot_id()},
        {"type": "assert-current-schema-id", "current-schema-id": theirs.current_schema_id},
    ]);
    Some(json!({"requirements": requirements, "updates": updates}))
}

/// Returns the id that our current schema has in the catalog.
fn update_schema(theirs: &Metadata, ours: &Metadata, updates: &mut Vec<Value>) -> i32 {
    let wanted = ours.current_schema().expect("checked when it was read");
    let is_wanted = |schema: &Schema| schema.as_struct() == wanted.as_struct();
    if theirs.current_schema().as_ref().is_some_and(is_wanted) {
        return theirs.current_schema_id;
    } else if let Some(known) = theirs.schemas().find(is_wanted) {
        updates.push(json!({"action": "set-current-schema", "schema-id": known.schema_id()}));
        return known.schema_id();
    }
    let next_id =
        theirs.schemas.iter().filter_map(|schema| schema["schema-id"].as_i64()).max().unwrap_or(-1) as i32 + 1;
    let mut schema = json!(wanted);
    schema["schema-id"] = next_id.into();
    let last_column_id = theirs.last_column_id.max(ours.last_column_id);
    updates.push(json!({"action": "add-schema", "schema": schema, "last-column-id": last_column_id}));
    updates.push(json!({"action": "set-current-schema", "schema-id": LAST_ADDED}));
    next_id
}

/// Returns the id of our current snapshot.
fn update_snapshots(theirs: &Metadata, ours: &Metadata, schema_id: i32, updates: &mut Vec<Value>) -> i64 {
    let current = ours.current_snapshot().expect("checked when it was read");
    let id = current.snapshot_id;
    if theirs.snapshot(id).is_none() {
        // A catalog takes no snapshot from before its last change. Readers go by the numbers in the manifest list.
        let snapshot = Snapshot {
            sequence_number: current.sequence_number.max(theirs.last_sequence_number + 1),
            timestamp_ms: chrono::Utc::now().timestamp_millis().max(theirs.last_updated_ms),
            schema_id: Some(schema_id),
            ..current.clone()
        };
        updates.push(json!({"action": "add-snapshot", "snapshot": snapshot}));
    }
    if theirs.current_snapshot_id() != Some(id) {
        updates
            .push(json!({"action": "set-snapshot-ref", "ref-name": MAIN_BRANCH, "type": "branch", "snapshot-id": id}));
    }
    let our_lists = format!("{}/metadata/", ours.location);
    for snapshot in theirs.snapshots.iter().flatten() {
        if snapshot.manifest_list.starts_with(&our_lists) && ours.snapshot(snapshot.snapshot_id).is_none() {
            updates.push(json!({"action": "remove-snapshots", "snapshot-ids": [snapshot.snapshot_id]}));
        }
    }
    id
}
