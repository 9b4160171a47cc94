//! Puts row groups into files of about the target size, and takes their digests on the way to the store.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Instant;

use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use uuid::Uuid;

use super::ExportOptions;
use super::encode::Encoder;
use super::rows::Held;
use crate::data_file::{BLOCK_BYTES, DataFile, FIELDS_KEY, WrittenFile};
use crate::error::{Error, Result};
use crate::schema::{ROW_ID_FIELD, RowId};
use crate::statistics::{ColumnStatistics, FileStatistics};
use crate::store::{Store, Upload};
use crate::threads::GRACE_PERIOD;

/// Keeps the footer of a file quick to load when its rows compress to almost nothing.
const MAX_ROW_GROUPS: usize = 256;

/// Files that nothing refers to yet. They are deleted unless they are kept.
pub(super) struct Unlisted {
    store: Store,
    /// Includes a file whose last write failed, since the store may have completed it all the same.
    paths: Vec<String>,
    files: Vec<WrittenFile>,
}

impl Unlisted {
    pub fn keep(mut self) -> Vec<WrittenFile> {
        self.paths.clear();
        std::mem::take(&mut self.files)
    }
}

impl Drop for Unlisted {
    fn drop(&mut self) {
        let deadline = Instant::now() + GRACE_PERIOD;
        let deletions: Vec<_> = self.paths.iter().flat_map(|path| self.store.start_delete(path)).collect();
        deletions.into_iter().for_each(|deletion| deletion.settle(deadline));
    }
}

pub(super) struct FileSeries {
    encoder: Encoder,
    target_bytes: u64,
    open: Option<OpenFile>,
    written: Unlisted,
}

struct OpenFile {
    path: String,
    writer: SerializedFileWriter<DigestingUpload>,
    rows: u64,
    first_row_id: RowId,
    last_row_id: RowId,
    columns: Vec<ColumnStatistics>,
}

impl FileSeries {
    pub fn new(store: &Store, options: &ExportOptions) -> Result<Self> {
        let written = Unlisted { store: store.clone(), paths: Vec::new(), files: Vec::new() };
        Ok(Self { encoder: Encoder::new(options)?, target_bytes: options.target_file_bytes, open: None, written })
    }

    pub fn write(&mut self, rows: Held) -> Result<()> {
        let columns = self.encoder.encode(&rows)?;
        let (first_batch, last_batch) = (&rows.batches[0], &rows.batches[rows.batches.len() - 1]);
        let mut file = match self.open.take() {
            Some(file) => file,
            None => self.begin_file(first_batch.numbers()[0])?,
        };
        file.rows += rows.rows as u64;
        file.last_row_id = last_batch.numbers()[last_batch.len() - 1];
        drop(rows);

        let size_before = file.writer.bytes_written();
        let mut row_group = file.writer.next_row_group()?;
        for (column, total) in columns.into_iter().zip(&mut file.columns) {
            total.absorb(column.statistics);
            column.chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut row_group))?;
        }
        row_group.close()?;

        let size_with_another = 2 * file.writer.bytes_written() - size_before;
        let is_full =
            size_with_another as u64 > self.target_bytes || file.writer.flushed_row_groups().len() == MAX_ROW_GROUPS;
        self.open = Some(file);
        if is_full { self.end_file() } else { Ok(()) }
    }

    pub fn end_file(&mut self) -> Result<()> {
        let Some(OpenFile { path, mut writer, rows, first_row_id, last_row_id, mut columns }) = self.open.take() else {
            return Ok(());
        };
        let data_bytes = writer.bytes_written() as u64;
        writer.finish()?;
        let bytes = writer.bytes_written() as u64;
        self.written.paths.push(path.clone());
        let (checksum, block_digests) = writer.inner_mut().finish()?;

        columns.retain(|column| column.field != ROW_ID_FIELD);
        columns.sort_by_key(|column| column.field);
        let statistics = FileStatistics { metadata_bytes: bytes - data_bytes, columns };
        let file = DataFile { path, rows, bytes, first_row_id, last_row_id, statistics };
        self.written.files.push(WrittenFile { file, checksum, block_digests });
        Ok(())
    }

    pub fn finish(mut self) -> Result<Unlisted> {
        self.end_file()?;
        Ok(self.written)
    }

    fn begin_file(&self, first_row_id: RowId) -> Result<OpenFile> {
        let path = format!("data/{}.parquet", Uuid::now_v7());
        let fields = self.encoder.fields();
        let listed = serde_json::to_string(fields).map_err(|error| Error::Internal(error.to_string()))?;
        let properties =
            WriterProperties::builder().set_key_value_metadata(Some(vec![KeyValue::new(FIELDS_KEY.into(), listed)]));
        let upload = DigestingUpload::new(Upload::new(&self.written.store, &path));
        let writer = SerializedFileWriter::new(upload, self.encoder.schema(), Arc::new(properties.build()))?;
        let columns = fields.iter().map(|field| ColumnStatistics { field: field.id, ..Default::default() }).collect();
        Ok(OpenFile { path, writer, rows: 0, first_row_id, last_row_id: first_row_id, columns })
    }
}

struct DigestingUpload {
    /// `None` once finished or failed, so that a buffer flushed on drop does not wait for the store again.
    upload: Option<Upload>,
    block: Vec<u8>,
    whole_file: blake3::Hasher,
    block_digests: Vec<u8>,
}

impl DigestingUpload {
    fn new(upload: Upload) -> Self {
        Self { upload: Some(upload), block: Vec::new(), whole_file: blake3::Hasher::new(), block_digests: Vec::new() }
    }

    /// Hands the block on, and returns the upload for the caller to put back or to finish.
    fn end_block(&mut self) -> io::Result<Upload> {
        let mut upload = self.upload.take().ok_or(io::ErrorKind::BrokenPipe)?;
        self.whole_file.update(&self.block);
        self.block_digests.extend(blake3::hash(&self.block).as_bytes());
        upload.write_all(&self.block)?;
        self.block.clear();
        Ok(upload)
    }

    fn finish(&mut self) -> Result<([u8; 32], Vec<u8>)> {
        self.end_block()?.finish()?;
        Ok((self.whole_file.finalize().into(), std::mem::take(&mut self.block_digests)))
    }
}

impl Write for DigestingUpload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.block.len() == BLOCK_BYTES as usize && !bytes.is_empty() {
            self.upload = Some(self.end_block()?);
        }
        let taken = bytes.len().min(BLOCK_BYTES as usize - self.block.len());
        self.block.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
