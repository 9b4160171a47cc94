//! A store in a temporary directory, and short ways to write and read it.

use std::path::PathBuf;
use std::sync::Arc;

use coldfront_archiver::*;
use fastrand::Rng;
use tempfile::TempDir;

use crate::model::{Row, Value, to_arrays, to_rows};

pub const FIRST_ROW_ID: RowId = 1000;

pub struct Lake {
    pub store: Store,
    pub directory: TempDir,
}

impl Lake {
    pub fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let store = Store::open(&format!("file://{}/läke 100%", directory.path().display()), &StoreOptions::default());
        Self { store: store.unwrap(), directory }
    }

    pub fn on_disk(&self, path: &str) -> PathBuf {
        self.store.url_of(path).strip_prefix("file://").unwrap().into()
    }

    pub fn paths(&self) -> Vec<String> {
        self.store.list("").unwrap().into_iter().map(|object| object.path).collect()
    }

    pub fn options(&self, fields: &[Field]) -> ExportOptions {
        ExportOptions {
            fields: fields.to_vec(),
            sort_by: vec![],
            bloom_filters: vec![],
            documents: Vec::new(),
            first_row_id: FIRST_ROW_ID,
            target_file_bytes: 256 << 20,
            memory_limit: 256 << 20,
            threads: 2,
            spill_directory: self.directory.path().to_owned(),
        }
    }

    /// Pushes batches of uneven sizes.
    pub fn start_export(&self, options: &ExportOptions, mut rows: &[Row]) -> Result<Export> {
        let mut rng = Rng::with_seed(rows.len() as u64);
        let mut export = Export::start(&self.store, options.clone())?;
        while let Some(batch) =
            rows.split_off(..rng.usize(..3000).min(rows.len())).filter(|batch| batch.len() + rows.len() > 0)
        {
            export.push(std::iter::once(Ok((to_arrays(&options.fields, batch), batch.len()))))?;
        }
        Ok(export)
    }

    pub fn export(&self, options: &ExportOptions, rows: &[Row]) -> Exported {
        self.start_export(options, rows).unwrap().finish().unwrap()
    }

    pub fn export_one_file(&self, options: &ExportOptions, rows: &[Row]) -> WrittenFile {
        let [file] = self.export(options, rows).files.try_into().expect("exactly one file");
        file
    }

    pub fn open(&self, written: &WrittenFile) -> Arc<ParquetFile> {
        ParquetFile::new(&self.store, &written.file, written.block_digests.clone())
    }

    pub fn batches(&self, written: &WrittenFile, fields: &[Field], counters: &Arc<ReadCounters>) -> Result<Vec<Batch>> {
        let (file, ids) = (self.open(written), fields.iter().map(|field| field.id).collect::<Vec<_>>());
        let mut batches = Vec::new();
        for rows in file.row_groups(counters)? {
            for batch in file.read(&ids, &[rows], None, counters)? {
                batches.push(batch?);
            }
        }
        Ok(batches)
    }

    pub fn read(&self, written: &WrittenFile, fields: &[Field]) -> Vec<(RowId, Row)> {
        self.batches(written, fields, &Arc::default()).unwrap().iter().flat_map(numbered_rows).collect()
    }
}

pub fn numbered_rows(batch: &Batch) -> Vec<(RowId, Row)> {
    batch.row_ids.iter().copied().zip(to_rows(&batch.columns, batch.rows())).collect()
}

/// The rows with the ids that an export without sorting gives them.
pub fn numbered(rows: &[Row]) -> Vec<(RowId, Row)> {
    (FIRST_ROW_ID..).zip(rows.iter().cloned()).collect()
}

pub fn key_and_text() -> Vec<Field> {
    vec![Field::new(1, "key", Kind::Long), Field::new(2, "text", Kind::String)]
}

/// Rows for [`key_and_text`], whose text tells them apart and does not compress away.
pub fn rows_with_keys(keys: impl IntoIterator<Item = i64>) -> Vec<Row> {
    let text = |ordinal: u64| format!("{ordinal} {:x}", Rng::with_seed(ordinal).u128(..));
    (0..).zip(keys).map(|(ordinal, key)| vec![Value::int(key), Value::text(text(ordinal))]).collect()
}

/// Compares without printing thousands of rows.
#[track_caller]
pub fn assert_same<T: PartialEq + std::fmt::Debug>(found: &[T], expected: &[T], context: impl std::fmt::Debug) {
    let difference = found.iter().zip(expected).find(|(found, expected)| found != expected);
    assert_eq!((found.len(), difference), (expected.len(), None), "{context:?}");
}

/// Whether the condition comes to hold. The limit only stops a broken test from hanging.
pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    (0..3000).any(|attempt| {
        std::thread::sleep(std::time::Duration::from_millis(attempt.min(20)));
        condition()
    })
}
