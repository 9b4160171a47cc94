//! Writes Iceberg metadata for a table's cold rows, exactly as one snapshot sees them.
//!
//! That is the files, less the tombstones that the snapshot sees, plus a file of the rows that it
//! sees in the deltas, which only other engines read. So they never see part of a transaction,
//! whatever was or was not flushed. A crash before the commit leaves the previous metadata current.

use coldfront_archiver::{PublishedFile, TableState};
use roaring::RoaringTreemap;

use super::compact::Goal;
use super::locks::{self, PATIENCE, postponed};
use super::tree::{Leaf, Tree};
use crate::catalog::directory::{self, Publication};
use crate::catalog::policy::Policy;
use crate::catalog::storage::{FileEntry, Storage};
use crate::cold::LeafFiles;
use crate::pg::error::Result;
use crate::pg::relation::{LockMode, OpenRelation};
use crate::pg::snapshot::{ActiveSnapshot, Snapshot};
use crate::pg::value::Timestamp;
use crate::pg::{heap, lock, record};
use crate::settings;
use crate::write::export::{BatchBuilder, Destination, RowExport};

/// With more rows than this in deltas, the previous snapshot stays until they are flushed.
const MAX_DELTA_ROWS: u64 = 1_000_000;

/// A leaf's files as a snapshot sees them, without locking it.
pub fn files_of(leaf: &Leaf, snapshot: Snapshot) -> Result<Option<LeafFiles>> {
    let storage = record::find_as_of::<Storage>(Some(snapshot), &[&leaf.oid, &leaf.filenode]).pop();
    let entries =
        |id: i64| record::find_as_of::<FileEntry>(Some(snapshot), &[&id]).into_iter().map(|entry| entry.record);
    storage.map(|storage| LeafFiles::new(storage.record.clone(), entries(storage.id))).transpose()
}

pub fn publish(policy: &Policy) -> Result<()> {
    let active = ActiveSnapshot::latest();
    let (snapshot, tree) = (active.get(), Tree::as_of(policy.table, active.get()));
    let cold = || tree.leaves.iter().filter(|leaf| leaf.is_cold);
    let deltas = cold().filter(|leaf| leaf.heap_bytes() > 0).map(open_delta).collect::<Result<Vec<_>>>()?;
    let destination = Destination::of(policy)?;
    let goal = Goal { policy, layout: destination.layout(), purge_before: Timestamp::now() };

    let mut fingerprint = blake3::Hasher::new();
    fingerprint.update(
        &serde_json::to_vec(&(destination.layout(), destination.sort_by(), destination.store.url())).expect("JSON"),
    );
    let mut lists = Vec::new();
    for leaf in cold() {
        let Some(list) = files_of(leaf, snapshot)? else { continue };
        if !list.files.iter().all(|file| goal.is_readable(leaf.oid, &list, file)) {
            return Err(postponed(leaf.oid, "its files to be rewritten for the table's new columns"));
        }
        let deleted: Vec<_> = list.files.iter().map(|file| list.deleted_rows(file, snapshot, None)).collect();
        for (file, deleted) in list.files.iter().zip(&deleted) {
            // A file's deleted rows only ever grow, so their number stands for them.
            fingerprint.update(file.data.path.as_bytes()).update(&deleted.len().to_le_bytes());
        }
        lists.push((list, deleted));
    }
    let locks = || deltas.iter().map(|delta| (delta.get().oid(), LockMode::AccessShare)).collect();
    let delta_rows =
        locks::yielding(locks(), || identify_delta_rows(&destination, &deltas, snapshot, &mut fingerprint))?;
    let (previous, fingerprint) =
        (record::find_one::<Publication>(&[&policy.directory]), fingerprint.finalize().as_bytes().to_vec());
    if previous.as_ref().is_some_and(|previous| previous.fingerprint == fingerprint) {
        return Ok(());
    } else if delta_rows > MAX_DELTA_ROWS {
        return Err(postponed(policy.table, "its deltas to be flushed before it is published again"));
    }

    let mut files = locks::yielding(locks(), || export_deltas(&destination, &deltas, snapshot))?;
    let delta_paths = files.iter().map(|it| format!("{}\n", it.file.path)).collect();
    for (list, deleted) in lists {
        for (file, deleted) in list.files.iter().zip(deleted) {
            files.push(PublishedFile {
                file: file.data.clone(),
                reader: (!deleted.is_empty()).then(|| file.reader()).transpose()?,
                deleted,
            });
        }
    }
    let layout = destination.layout();
    let state = TableState {
        uuid: policy.directory,
        fields: layout.fields(),
        last_field_id: layout.last_field_id,
        sort_by: destination.sort_by(),
        files,
    };
    let previous_path = previous.as_ref().map(|previous| previous.metadata_path.as_str());
    let written = locks::yielding(locks(), || {
        Ok(coldfront_archiver::publish(&destination.store, previous_path, &state, settings::snapshot_retention())?)
    })?;

    destination.current.record();
    let previous = previous.map(record::Stored::delete);
    let replaced_deltas = previous.iter().flat_map(|previous| previous.delta_paths.lines().map(str::to_owned));
    written.unreferenced.into_iter().chain(replaced_deltas).for_each(|path| directory::retire(policy.directory, path));
    let previous_metadata_path =
        previous.and_then(|it| if written.changed { Some(it.metadata_path) } else { it.previous_metadata_path });
    let (directory, metadata_path, published_at) = (policy.directory, written.metadata_path, Timestamp::now());
    record::insert(&Publication {
        directory,
        metadata_path,
        previous_metadata_path,
        delta_paths,
        fingerprint,
        published_at,
    });
    Ok(())
}

fn open_delta(leaf: &Leaf) -> Result<OpenRelation> {
    locks::patiently(leaf.oid, PATIENCE, || {
        lock::lock_relation(leaf.oid, LockMode::AccessShare);
        Ok(())
    })?;
    let relation =
        OpenRelation::try_open(leaf.oid, LockMode::None).filter(|relation| relation.get().filenode() == leaf.filenode);
    relation.ok_or_else(|| postponed(leaf.oid, "the next pass, as it was rewritten during this one"))
}

/// Adds the identity of each row that other engines could be shown to the fingerprint, and counts them.
fn identify_delta_rows(
    destination: &Destination,
    deltas: &[OpenRelation],
    snapshot: Snapshot,
    fingerprint: &mut blake3::Hasher,
) -> Result<u64> {
    let mut rows = 0;
    for leaf in deltas.iter().map(OpenRelation::get) {
        let mut builder = BatchBuilder::new(destination.layout(), leaf.oid())?;
        heap::for_each_row(leaf, snapshot, |row| {
            if builder.can_store(row.values()) {
                let identity =
                    [leaf.filenode().to_u32().into(), row.tid().to_bits(), row.inserted_by().into_inner().into()];
                fingerprint.update(identity.map(u64::to_le_bytes).as_flattened());
                rows += 1;
            }
            if rows % 4096 == 1 { locks::check() } else { Ok(()) }
        })?;
    }
    Ok(rows)
}

fn export_deltas(destination: &Destination, deltas: &[OpenRelation], snapshot: Snapshot) -> Result<Vec<PublishedFile>> {
    let Some(first) = deltas.first() else { return Ok(Vec::new()) };
    let mut export = RowExport::start(destination, first.get().oid(), destination.options(None, 0)?)?;
    for leaf in deltas.iter().map(OpenRelation::get) {
        export.switch_to(destination, leaf.oid())?;
        heap::for_each_row(leaf, snapshot, |row| export.offer(row.values()).map(drop))?;
    }
    let files = export.finish()?.files.into_iter();
    Ok(files
        .map(|written| PublishedFile { file: written.file, deleted: RoaringTreemap::new(), reader: None })
        .collect())
}
