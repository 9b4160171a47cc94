//! Puts row groups into files of about the target size.

use std::sync::Arc;

use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use uuid::Uuid;

use super::ExportOptions;
use super::digesting::DigestingUpload;
use super::encode::Encoder;
use super::rows::Held;
use crate::data_file::{DataFile, WrittenFile, page_index_ranges};
use crate::error::Result;
use crate::schema::{ROW_ID_FIELD, RowId};
use crate::statistics::{ColumnStatistics, FileStatistics};
use crate::store::{Store, Upload};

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
        self.store.discard(self.paths.iter().map(String::as_str));
    }
}

pub(super) struct FileSeries {
    options: ExportOptions,
    open: Option<OpenFile>,
    written: Unlisted,
}

struct OpenFile {
    path: String,
    encoder: Encoder,
    writer: SerializedFileWriter<DigestingUpload>,
    rows: u64,
    first_row_id: RowId,
    last_row_id: RowId,
    columns: Vec<ColumnStatistics>,
}

impl FileSeries {
    pub fn new(store: &Store, options: &ExportOptions) -> Self {
        let written = Unlisted { store: store.clone(), paths: Vec::new(), files: Vec::new() };
        Self { options: options.clone(), open: None, written }
    }

    /// Calls `before_storing` once the rows are encoded and freed.
    pub fn write(&mut self, rows: Held, before_storing: impl FnOnce()) -> Result<()> {
        let last_batch = &rows.batches[rows.batches.len() - 1];
        let mut file = match self.open.take() {
            Some(file) => file,
            None => self.begin_file(&rows)?,
        };
        let columns = file.encoder.encode(&rows)?;
        file.rows += rows.rows as u64;
        file.last_row_id = last_batch.numbers()[last_batch.len() - 1];
        drop(rows);
        before_storing();

        let size_before = file.writer.bytes_written();
        file.writer.inner_mut().reserve(columns.iter().map(|column| column.statistics.bytes as usize).sum());
        let mut row_group = file.writer.next_row_group()?;
        for (column, total) in columns.into_iter().zip(&mut file.columns) {
            total.absorb(column.statistics);
            column.chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut row_group))?;
        }
        row_group.close()?;
        file.writer.flush()?;
        let written = file.writer.flushed_row_groups().last().expect("one was just closed").clone();
        file.writer.inner_mut().send_row_group(&written)?;

        let size_with_another = 2 * file.writer.bytes_written() - size_before;
        let is_full = size_with_another as u64 > self.options.target_file_bytes
            || file.writer.flushed_row_groups().len() == MAX_ROW_GROUPS;
        self.open = Some(file);
        if is_full { self.end_file() } else { Ok(()) }
    }

    pub fn end_file(&mut self) -> Result<()> {
        let Some(OpenFile { path, mut writer, rows, first_row_id, last_row_id, mut columns, .. }) = self.open.take()
        else {
            return Ok(());
        };
        let metadata = writer.finish()?;
        let footer_start = metadata.row_groups().iter().flat_map(page_index_ranges).map(|index| index.end).max();
        let bytes = writer.bytes_written() as u64;
        self.written.paths.push(path.clone());
        let (checksum, block_digests) = writer.inner_mut().finish(metadata.row_groups())?;

        columns.retain(|column| column.field < ROW_ID_FIELD);
        columns.sort_by_key(|column| column.field);
        let statistics = FileStatistics { metadata_bytes: bytes - footer_start.expect("a file has rows"), columns };
        let file = DataFile { path, rows, bytes, first_row_id, last_row_id, statistics };
        self.written.files.push(WrittenFile { file, checksum, block_digests });
        Ok(())
    }

    pub fn finish(mut self) -> Result<Unlisted> {
        self.end_file()?;
        Ok(self.written)
    }

    fn begin_file(&self, first_rows: &Held) -> Result<OpenFile> {
        let path = format!("data/{}.parquet", Uuid::now_v7());
        let (encoder, first_row_id) = (Encoder::new(&self.options, first_rows)?, first_rows.batches[0].numbers()[0]);
        let properties = WriterProperties::builder().set_key_value_metadata(Some(encoder.description()));
        let upload = DigestingUpload::new(Upload::new(&self.written.store, &path));
        let writer = SerializedFileWriter::new(upload, encoder.schema(), Arc::new(properties.build()))?;
        let columns =
            encoder.fields().iter().map(|field| ColumnStatistics { field: field.id, ..Default::default() }).collect();
        Ok(OpenFile { path, encoder, writer, rows: 0, first_row_id, last_row_id: first_row_id, columns })
    }
}
