//! An external merge sort: sorted runs in one unnamed temporary file, which is only made once memory runs out.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;

use super::ExportOptions;
use super::order::{Keys, SortKey, Sorted};
use super::rows::{Held, Rows};
use crate::error::Result;

/// Sorting more at once would delay a cancellation.
const MAX_RUN_ROWS: usize = 1 << 21;

pub(super) struct ExternalSort {
    key: SortKey,
    max_bytes: u64,
    directory: PathBuf,
    held: Held,
    file: Option<Arc<File>>,
    runs: VecDeque<Run>,
}

/// An Arrow stream in the temporary file.
struct Run {
    file: Arc<File>,
    offset: u64,
    largest_batch_bytes: u64,
}

impl ExternalSort {
    pub fn new(key: SortKey, options: &ExportOptions) -> Self {
        let (max_bytes, directory) = (2 * options.memory_share(), options.spill_directory.clone());
        Self { key, max_bytes, directory, held: Held::default(), file: None, runs: VecDeque::new() }
    }

    pub fn push(&mut self, rows: Rows) -> Result<()> {
        self.held.push(rows);
        if self.held.bytes >= self.max_bytes || self.held.rows >= MAX_RUN_ROWS { self.spill() } else { Ok(()) }
    }

    pub fn finish(mut self, sink: &mut impl FnMut(Rows) -> Result<()>) -> Result<()> {
        if self.runs.is_empty() {
            let batch_bytes = self.max_bytes / 16;
            return sort_into(self.held.batches, &self.key, batch_bytes, sink);
        }
        self.spill()?;
        loop {
            // A merge holds two batches of each run.
            let mut needed = 0;
            let fitting = self.runs.iter().take_while(|run| {
                needed += 2 * run.largest_batch_bytes;
                needed <= self.max_bytes
            });
            let fan_in = fitting.count().max(2).min(self.runs.len());
            let runs: Vec<Run> = self.runs.drain(..fan_in).collect();
            let (key, batch_bytes) = (self.key.clone(), self.batch_bytes());
            if self.runs.is_empty() {
                return merge(runs, &key, batch_bytes, sink);
            }
            self.write_run(|mut sink| merge(runs, &key, batch_bytes, &mut sink))?;
        }
    }

    fn batch_bytes(&self) -> u64 {
        (self.max_bytes / 256).max(16 << 10)
    }

    fn spill(&mut self) -> Result<()> {
        let (batches, key, batch_bytes) =
            (std::mem::take(&mut self.held).batches, self.key.clone(), self.batch_bytes());
        self.write_run(|mut sink| sort_into(batches, &key, batch_bytes, &mut sink))
    }

    fn write_run(&mut self, produce: impl FnOnce(&mut dyn FnMut(Rows) -> Result<()>) -> Result<()>) -> Result<()> {
        let file = match &self.file {
            Some(file) => Arc::clone(file),
            None => Arc::clone(self.file.insert(Arc::new(tempfile::tempfile_in(&self.directory)?))),
        };
        let mut run = Run { offset: file.as_ref().stream_position()?, file: Arc::clone(&file), largest_batch_bytes: 0 };
        let mut stream = None;
        produce(&mut |rows| {
            run.largest_batch_bytes = run.largest_batch_bytes.max(rows.bytes());
            let batch = RecordBatch::try_from_iter_with_nullable(
                rows.detach().arrays.into_iter().map(|array| ("", array, true)),
            )?;
            let stream = match &mut stream {
                Some(stream) => stream,
                absent => absent.insert(StreamWriter::try_new(BufWriter::new(file.as_ref()), batch.schema_ref())?),
            };
            Ok(stream.write(&batch)?)
        })?;
        if let Some(stream) = stream {
            stream.into_inner()?.into_inner().map_err(io::IntoInnerError::into_error)?;
            self.runs.push_back(run);
        }
        Ok(())
    }
}

impl Read for Run {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read_at(buffer, self.offset)?;
        self.offset += length as u64;
        Ok(length)
    }
}

fn sort_into(
    batches: Vec<Rows>,
    key: &SortKey,
    batch_bytes: u64,
    sink: &mut impl FnMut(Rows) -> Result<()>,
) -> Result<()> {
    if batches.is_empty() {
        return Ok(());
    }
    let sorted = Sorted::new(batches, key)?;
    sorted.emit(0..sorted.len(), batch_bytes, sink)
}

/// The next rows of a run.
struct Cursor {
    /// `None` once all of the run is loaded.
    stream: Option<StreamReader<BufReader<Run>>>,
    loaded: VecDeque<Rows>,
}

impl Cursor {
    fn load(&mut self) -> Result<()> {
        while let Some(stream) = self.stream.as_mut().filter(|_| self.loaded.len() < 2) {
            match stream.next().transpose()? {
                Some(batch) => self.loaded.push_back(Rows { arrays: batch.columns().to_vec() }),
                None => self.stream = None,
            }
        }
        Ok(())
    }

    /// Moves the loaded rows that do not sort after `bound` to `ready`.
    fn take_through(&mut self, bound: &Keys, key: &SortKey, ready: &mut Vec<Rows>) -> Result<()> {
        while let Some(rows) = self.loaded.pop_front() {
            let compare = key.of(&rows).comparator(bound)?;
            let count = (0..rows.len()).take_while(|&row| compare(row, 0).is_le()).count();
            ready.extend((count > 0).then(|| rows.slice(0..count)));
            if count < rows.len() {
                self.loaded.push_front(rows.slice(count..rows.len()));
                break;
            }
        }
        Ok(())
    }
}

/// Merges many rows at a step: nothing still on disk sorts before the lowest of the runs' last loaded keys.
fn merge(runs: Vec<Run>, key: &SortKey, batch_bytes: u64, sink: &mut impl FnMut(Rows) -> Result<()>) -> Result<()> {
    let open = |run| Ok(Cursor { stream: Some(StreamReader::try_new_buffered(run, None)?), loaded: VecDeque::new() });
    let mut cursors: Vec<Cursor> = runs.into_iter().map(open).collect::<Result<_>>()?;
    loop {
        let mut bound: Option<Keys> = None;
        for cursor in &mut cursors {
            cursor.load()?;
            if let (Some(_), Some(rows)) = (&cursor.stream, cursor.loaded.back()) {
                let last = key.of_last(rows);
                bound = match bound {
                    Some(lowest) if lowest.comparator(&last)?(0, 0).is_le() => Some(lowest),
                    _ => Some(last),
                };
            }
        }
        let Some(bound) = bound else {
            return sort_into(cursors.into_iter().flat_map(|cursor| cursor.loaded).collect(), key, batch_bytes, sink);
        };
        let mut ready = Vec::new();
        cursors.iter_mut().try_for_each(|cursor| cursor.take_through(&bound, key, &mut ready))?;
        sort_into(ready, key, batch_bytes, sink)?;
    }
}
