//! Position-delete files: one per data file, listing all of its deleted rows.
//!
//! A delete file's name begins with a hash of what it deletes, so the manifests alone show whether it is still right.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{Int64Array, RecordBatch, StringArray};
use arrow_schema::Schema;
use iceberg::metadata_columns::{RESERVED_FIELD_ID_DELETE_FILE_PATH, RESERVED_FIELD_ID_DELETE_FILE_POS};
use iceberg::spec::{DataContentType, Datum};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::WriterProperties;
use roaring::RoaringTreemap;
use uuid::Uuid;

use super::PublishedFile;
use super::entries::{Entry, parquet_entry};
use crate::error::{Error, Result};
use crate::schema::{Field, Kind, RowId};
use crate::store::Store;

const DIRECTORY: &str = "deletes/";

/// The deleted ids within the file's range.
fn deleted_ids(file: &PublishedFile) -> impl Iterator<Item = RowId> {
    let mut ids = file.deleted.iter();
    ids.advance_to(file.file.first_row_id);
    ids.take_while(|&id| id <= file.file.last_row_id)
}

/// Names this data file with these deletions, or is `None` if there are none.
pub(super) fn identity(file: &PublishedFile) -> Option<String> {
    let mut ids = deleted_ids(file).peekable();
    ids.peek()?;
    let mut hasher = blake3::Hasher::new();
    hasher.update(file.file.path.as_bytes());
    while ids.peek().is_some() {
        hasher.update(ids.by_ref().take(8192).map(RowId::to_le_bytes).collect::<Vec<_>>().as_flattened());
    }
    Some(hasher.finalize().to_hex()[..32].to_owned())
}

pub(super) fn identity_of_url(url: &str) -> Option<&str> {
    Some(url.rsplit_once(DIRECTORY)?.1.split_once('-')?.0)
}

/// Writes the delete file, unless none of the ids is in the data file.
pub(super) fn write(store: &Store, file: &PublishedFile, identity: &str) -> Result<Option<Entry>> {
    let positions = positions(file)?;
    let (Some(first), Some(last)) = (positions.min(), positions.max()) else { return Ok(None) };
    let data_url = store.url_of(&file.file.path);
    let bytes = encode(&data_url, &positions)?;
    // The random part keeps a path from coming back after it has been reported as unreferenced.
    let path = format!("{DIRECTORY}{identity}-{}.parquet", Uuid::new_v4().simple());
    let bounds = |position: u64| {
        HashMap::from([
            (RESERVED_FIELD_ID_DELETE_FILE_PATH, Datum::string(&data_url)),
            (RESERVED_FIELD_ID_DELETE_FILE_POS, Datum::long(position as i64)),
        ])
    };
    let (url, size) = (store.url_of(&path), bytes.len() as u64);
    store.put(&path, bytes)?;
    let entry = parquet_entry(DataContentType::PositionDeletes, url, positions.len(), size, |builder| {
        builder.lower_bounds(bounds(first)).upper_bounds(bounds(last)).referenced_data_file(Some(data_url.clone()));
    });
    entry.map(Some)
}

fn positions(file: &PublishedFile) -> Result<RoaringTreemap> {
    if file.file.has_dense_row_ids() {
        return Ok(deleted_ids(file).map(|id| id - file.file.first_row_id).collect());
    }
    let missing = || Error::Internal(format!("publishing the deletions in \"{}\" needs its reader", file.file.path));
    let reader = file.reader.as_ref().ok_or_else(missing)?;
    let counters = Arc::default();
    let mut positions = RoaringTreemap::new();
    for rows in reader.row_groups(&counters)? {
        let mut next = rows.start;
        for batch in reader.read(&[], &[rows], None, &counters)? {
            let ids = batch?.row_ids;
            positions
                .extend((next..).zip(&ids).filter(|(_, id)| file.deleted.contains(**id)).map(|(position, _)| position));
            next += ids.len() as u64;
        }
    }
    Ok(positions)
}

fn encode(data_url: &str, positions: &RoaringTreemap) -> Result<Vec<u8>> {
    let required = |id, name, kind| Field::new(id, name, kind).arrow().with_nullable(false);
    let schema = Arc::new(Schema::new(vec![
        required(RESERVED_FIELD_ID_DELETE_FILE_PATH, "file_path", Kind::String)
            .with_data_type(arrow_schema::DataType::Utf8),
        required(RESERVED_FIELD_ID_DELETE_FILE_POS, "pos", Kind::Long),
    ]));
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_column_dictionary_enabled("pos".into(), false)
        .set_statistics_truncate_length(None);
    let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), Arc::clone(&schema), options)?;
    let mut positions = positions.iter().map(|position| position as i64).peekable();
    while positions.peek().is_some() {
        crate::threads::check_interrupt()?;
        let some = Int64Array::from_iter_values(positions.by_ref().take(8192));
        let urls = StringArray::new_repeated(data_url, some.len());
        writer.write(&RecordBatch::try_new(Arc::clone(&schema), vec![Arc::new(urls), Arc::new(some)])?)?;
    }
    Ok(writer.into_inner()?)
}
