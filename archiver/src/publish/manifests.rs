//! Reads and writes manifests and manifest lists.
//!
//! The Iceberg library renders them into memory, and they reach the store like every other object.

use futures::executor::block_on;
use iceberg::io::FileIO;
use iceberg::spec::{
    FormatVersion, Manifest, ManifestContentType, ManifestFile, ManifestList, ManifestListWriter,
    ManifestWriterBuilder, SnapshotRef, TableMetadata, UNASSIGNED_SEQUENCE_NUMBER,
};
use uuid::Uuid;

use super::entries::Entry;
use crate::error::{Error, Result};
use crate::store::Store;

/// A file that a manifest lists as present, with what it keeps for life from the snapshot that added it.
#[derive(Clone)]
pub(super) struct Listed {
    pub entry: Entry,
    snapshot_id: i64,
    sequence_number: i64,
}

pub(super) enum Change {
    Added(Entry),
    Kept(Listed),
    Removed(Listed),
}

/// The path of an object that the metadata refers to.
pub(super) fn path_of<'a>(store: &Store, url: &'a str) -> Result<&'a str> {
    store
        .path_of(url)
        .ok_or_else(|| Error::damaged(store.url(), format!("its metadata refers to \"{url}\", outside it")))
}

/// The manifests of all these snapshots, whose lists are fetched at once.
pub(super) fn read_lists(store: &Store, snapshots: &[SnapshotRef]) -> Result<Vec<ManifestFile>> {
    let requests = snapshots.iter().map(|snapshot| store.start_get(path_of(store, snapshot.manifest_list())?));
    let mut manifests = Vec::new();
    for (request, snapshot) in requests.collect::<Result<Vec<_>>>()?.into_iter().zip(snapshots) {
        let list = ManifestList::parse_with_version(&request.wait()?, FormatVersion::V2);
        manifests.extend(list.map_err(|error| Error::damaged(snapshot.manifest_list(), error))?.consume_entries());
    }
    Ok(manifests)
}

/// The files present in each of the manifests.
pub(super) fn read(store: &Store, manifests: &[ManifestFile]) -> Result<Vec<Vec<Listed>>> {
    let mut contents = Vec::new();
    for manifests in manifests.chunks(16) {
        let requests = manifests.iter().map(|manifest| store.start_get(path_of(store, &manifest.manifest_path)?));
        for (request, manifest) in requests.collect::<Result<Vec<_>>>()?.into_iter().zip(manifests) {
            let parsed = Manifest::parse_avro(&request.wait()?)
                .map_err(|error| Error::damaged(&manifest.manifest_path, error))?;
            let present = parsed.entries().iter().filter(|entry| entry.is_alive()).map(|entry| Listed {
                entry: entry.data_file.clone(),
                snapshot_id: entry.snapshot_id.unwrap_or(manifest.added_snapshot_id),
                sequence_number: entry.sequence_number.unwrap_or(manifest.sequence_number),
            });
            contents.push(present.collect());
        }
    }
    Ok(contents)
}

pub(super) fn write(
    store: &Store,
    table: &TableMetadata,
    snapshot_id: i64,
    content: ManifestContentType,
    changes: impl Iterator<Item = Change>,
) -> Result<ManifestFile> {
    let path = format!("metadata/{}.avro", Uuid::new_v4());
    let (memory, url) = (FileIO::new_with_memory(), store.url_of(&path));
    let (schema, spec) = (table.current_schema().clone(), table.default_partition_spec().as_ref().clone());
    let builder = ManifestWriterBuilder::new(memory.new_output(&url)?, Some(snapshot_id), schema, spec);
    let mut writer = match content {
        ManifestContentType::Data => builder.build_v2_data(),
        ManifestContentType::Deletes => builder.build_v2_deletes(),
    };
    for change in changes {
        match change {
            Change::Added(entry) => writer.add_file(entry, UNASSIGNED_SEQUENCE_NUMBER)?,
            Change::Kept(Listed { entry, snapshot_id, sequence_number }) => {
                writer.add_existing_file(entry, snapshot_id, sequence_number, Some(sequence_number))?;
            }
            Change::Removed(Listed { entry, sequence_number, .. }) => {
                writer.add_delete_file(entry, sequence_number, Some(sequence_number))?;
            }
        }
    }
    let manifest = block_on(writer.write_manifest_file())?;
    store.put(&path, block_on(memory.new_input(&url)?.read())?)?;
    Ok(manifest)
}

/// Writes the list of the table's next snapshot, and returns its URL.
pub(super) fn write_list(
    store: &Store,
    table: &TableMetadata,
    snapshot_id: i64,
    manifests: Vec<ManifestFile>,
) -> Result<String> {
    let path = format!("metadata/snap-{snapshot_id}.avro");
    let (memory, url) = (FileIO::new_with_memory(), store.url_of(&path));
    let output = block_on(memory.new_output(&url)?.writer())?;
    let mut writer =
        ManifestListWriter::v2(output, snapshot_id, table.current_snapshot_id(), table.next_sequence_number());
    writer.add_manifests(manifests.into_iter())?;
    block_on(writer.close())?;
    store.put(&path, block_on(memory.new_input(&url)?.read())?)?;
    Ok(url)
}
