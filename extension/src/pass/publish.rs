//! Writes Iceberg metadata for a table's cold rows, exactly as one snapshot sees them.
//!
//! That is the files, less the tombstones that the snapshot sees, plus a file of the rows that it
//! sees in the deltas, which only other engines read. So they never see part of a transaction,
//! whatever was or was not flushed. A crash before the commit leaves the previous metadata current.

use coldfront_archiver::{PublishedFile, TableState};
use pgrx::pg_sys::Oid;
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
use crate::write::batches::BatchBuilder;
use crate::write::export::{Destination, RowExport};

/// With more rows than this in deltas, the previous snapshot stays until they are flushed.
const MAX_DELTA_ROWS: u64 = 1_000_000;

/// A leaf's files as a snapshot sees them, without locking it.
pub fn files_of(leaf: &Leaf, snapshot: Snapshot) -> Result<Option<LeafFiles>> {
    let storage = record::find_as_of::<Storage>(Some(snapshot), &[&leaf.oid, &leaf.filenode]).pop();
    let entries =
        |id: i64| record::find_as_of::<FileEntry>(Some(snapshot), &[&id]).into_iter().map(|entry| entry.record);
    storage.map(|storage| LeafFiles::new(storage.record.clone(), entries(storage.id))).transpose()
}

/// A table's cold rows as one snapshot sees them.
struct Survey {
    snapshot: ActiveSnapshot,
    destination: Destination,
    /// With the deleted rows of each file.
    lists: Vec<(LeafFiles, Vec<RoaringTreemap>)>,
    deltas: Vec<OpenRelation>,
    delta_rows: u64,
    /// Stands for the rows, whichever files hold them.
    rows_identity: String,
    /// Stands for the rows and the files.
    fingerprint: Vec<u8>,
}

/// Whether [`publish`] would write anything.
pub fn is_outdated(policy: &Policy) -> Result<bool> {
    let (fingerprint, previous) =
        (Survey::of(policy)?.fingerprint, record::find_one::<Publication>(&[&policy.directory]));
    Ok(previous.is_none_or(|previous| previous.fingerprint != fingerprint || has_expired_snapshot(&previous)))
}

fn has_expired_snapshot(publication: &Publication) -> bool {
    publication.oldest_replaced_at.is_some_and(|time| time <= Timestamp::ago(settings::snapshot_retention()))
}

pub fn publish(policy: &Policy) -> Result<()> {
    let survey = Survey::of(policy)?;
    let (store, retention) = (&survey.destination.store, settings::snapshot_retention());
    let mut previous = record::find_one::<Publication>(&[&policy.directory]);
    if let Some(unchanged) = previous.as_mut().filter(|previous| previous.fingerprint == survey.fingerprint) {
        if !has_expired_snapshot(unchanged) {
            return Ok(());
        } else if let Some(written) =
            unless_broken(coldfront_archiver::expire_snapshots(store, &unchanged.metadata_path, retention))?
        {
            note_written(unchanged, written);
            unchanged.save();
            return Ok(());
        }
    }
    if survey.delta_rows > MAX_DELTA_ROWS {
        return Err(postponed(policy.table, "its deltas to be flushed before it is published again"));
    }

    let deltas = locks::reading(oids(&survey.deltas), || {
        export_deltas(&survey.destination, &survey.deltas, survey.snapshot.get())
    })?;
    let delta_paths = deltas.iter().map(|it| format!("{}\n", it.file.path)).collect();
    let state = survey.state(policy, deltas)?;
    let previous = previous.map(record::Stored::delete);
    let written = locks::reading(oids(&survey.deltas), || {
        let publish = |previous_path| coldfront_archiver::publish(store, previous_path, &state, retention);
        // Metadata can always be made again from the catalog; only its history is lost.
        Ok(unless_broken(publish(previous.as_ref().map(|it| it.metadata_path.as_str())))?
            .map_or_else(|| publish(None), Ok)?)
    })?;

    survey.destination.current.record();
    previous
        .iter()
        .flat_map(|it| it.delta_paths.lines())
        .for_each(|path| directory::retire(policy.directory, path.to_owned()));
    let (metadata_path, previous_metadata_path) =
        previous.map(|it| (it.metadata_path, it.previous_metadata_path)).unwrap_or_default();
    let mut publication = Publication {
        directory: policy.directory,
        metadata_path,
        previous_metadata_path,
        delta_paths,
        fingerprint: survey.fingerprint.clone(),
        published_at: Timestamp::now(),
        rows: state.files.iter().map(|it| it.file.rows - it.deleted.len()).sum(),
        oldest_replaced_at: None,
    };
    note_written(&mut publication, written);
    record::insert(&publication);
    Ok(())
}

fn unless_broken<T>(outcome: coldfront_archiver::Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(coldfront_archiver::Error::Missing { .. } | coldfront_archiver::Error::Damaged { .. }) => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}

fn note_written(publication: &mut Publication, written: coldfront_archiver::Publication) {
    written.unreferenced.into_iter().for_each(|path| directory::retire(publication.directory, path));
    publication.oldest_replaced_at = written.oldest_replaced_at.map(Timestamp::from);
    if written.changed {
        let previous = std::mem::replace(&mut publication.metadata_path, written.metadata_path);
        publication.previous_metadata_path = Some(previous).filter(|path| !path.is_empty());
    }
}

impl Survey {
    fn of(policy: &Policy) -> Result<Self> {
        let snapshot = ActiveSnapshot::latest();
        let tree = Tree::as_of(policy.table, snapshot.get());
        let cold = || tree.leaves.iter().filter(|leaf| leaf.is_cold);
        let mut deltas = Vec::new();
        for leaf in cold().filter(|leaf| leaf.heap_bytes() > 0) {
            deltas.push(locks::reading(oids(&deltas), || open_delta(leaf))?);
        }
        let destination = Destination::of(policy)?;
        let goal = Goal { policy, layout: destination.layout(), purge_before: Timestamp::now() };

        let (mut rows, mut fingerprint) = (blake3::Hasher::new(), blake3::Hasher::new());
        let definition = (destination.layout(), destination.sort_by(), destination.store.url());
        rows.update(&serde_json::to_vec(&definition).expect("JSON"));
        let mut lists = Vec::new();
        for leaf in cold() {
            let Some(list) = files_of(leaf, snapshot.get())? else { continue };
            if !list.files.iter().all(|file| goal.is_readable(leaf.oid, &list, file)) {
                return Err(postponed(leaf.oid, "its files to be rewritten for the table's new columns"));
            }
            let deleted: Vec<_> = list.files.iter().map(|file| list.deleted_rows(file, snapshot.get(), None)).collect();
            let mut live_rows = 0;
            for (file, deleted) in list.files.iter().zip(&deleted) {
                // A file's deleted rows only ever grow, so their number stands for them.
                fingerprint.update(file.data.path.as_bytes()).update(&deleted.len().to_le_bytes());
                live_rows += file.data.rows - deleted.len();
            }
            // Likewise a leaf gains rows only under new ids.
            rows.update(
                [list.storage.id as u64, list.storage.next_row_id, live_rows].map(u64::to_le_bytes).as_flattened(),
            );
            lists.push((list, deleted));
        }
        let delta_rows =
            locks::reading(oids(&deltas), || identify_delta_rows(&destination, &deltas, snapshot.get(), &mut rows))?;
        let rows_identity = rows.finalize().to_hex()[..32].to_owned();
        let fingerprint = fingerprint.update(rows_identity.as_bytes()).finalize().as_bytes().to_vec();
        Ok(Self { snapshot, destination, lists, deltas, delta_rows, rows_identity, fingerprint })
    }

    /// `files` are those with the deltas' rows.
    fn state(&self, policy: &Policy, mut files: Vec<PublishedFile>) -> Result<TableState> {
        for (file, deleted) in self.lists.iter().flat_map(|(list, deleted)| list.files.iter().zip(deleted)) {
            let reader = (!deleted.is_empty()).then(|| file.reader()).transpose()?;
            files.push(PublishedFile { file: file.data.clone(), reader, deleted: deleted.clone() });
        }
        let (layout, sort_by) = (self.destination.layout(), self.destination.sort_by());
        Ok(TableState {
            uuid: policy.directory,
            fields: layout.fields(),
            last_field_id: layout.last_field_id,
            sort_by,
            rows_identity: self.rows_identity.clone(),
            files,
        })
    }
}

fn oids(deltas: &[OpenRelation]) -> Vec<Oid> {
    deltas.iter().map(|delta| delta.get().oid()).collect()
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

/// Adds the identity of each row that other engines could be shown to the hash, and counts them.
fn identify_delta_rows(
    destination: &Destination,
    deltas: &[OpenRelation],
    snapshot: Snapshot,
    hash: &mut blake3::Hasher,
) -> Result<u64> {
    let mut rows = 0;
    for leaf in deltas.iter().map(OpenRelation::get) {
        let mut builder = BatchBuilder::new(destination.layout(), leaf.oid())?;
        heap::for_each_row(leaf, snapshot, |row| {
            if builder.can_store(row.values()) {
                let identity =
                    [leaf.filenode().to_u32().into(), row.tid().to_bits(), row.inserted_by().into_inner().into()];
                hash.update(identity.map(u64::to_le_bytes).as_flattened());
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
