//! Cuts a stream of rows into row groups, and has a thread encode and store each while the next is filled.

use super::ExportOptions;
use super::files::{FileSeries, Unlisted};
use super::rows::{Held, Rows, rows_within};
use crate::data_file::PAGE_ROWS;
use crate::error::Result;
use crate::store::Store;
use crate::threads::Stage;

pub(super) const ROW_GROUP_ROWS: usize = 128 * 1024;

enum Step {
    RowGroup(Held),
    EndFile,
}

pub(super) struct RowGroupWriter {
    max_bytes: u64,
    filling: Held,
    files: Stage<Step, Unlisted>,
}

impl RowGroupWriter {
    pub fn start(store: &Store, options: &ExportOptions) -> Result<Self> {
        let mut series = FileSeries::new(store, options);
        let files = Stage::spawn("coldfront-write", 0, move |inbox| {
            while let Some(step) = inbox.next()? {
                match step {
                    // Storing keeps only one core busy, so the next row group is filled meanwhile.
                    Step::RowGroup(rows) => series.write(rows, || inbox.accept_early())?,
                    Step::EndFile => series.end_file()?,
                }
            }
            series.finish()
        })?;
        Ok(Self {
            max_bytes: options.row_group_bytes().min(options.target_file_bytes),
            filling: Held::default(),
            files,
        })
    }

    /// The rows' numbers are their ids.
    pub fn write(&mut self, rows: Rows) -> Result<()> {
        self.filling.push(rows);
        while self.filling.rows >= ROW_GROUP_ROWS || self.filling.bytes > self.max_bytes {
            let sizes = self.filling.batches.iter().flat_map(|batch| batch.sizes()).copied();
            let fitting = rows_within(sizes.take(ROW_GROUP_ROWS), self.max_bytes);
            let whole_pages = fitting - fitting % PAGE_ROWS as usize;
            let row_group = self.filling.take_first(if whole_pages > 0 { whole_pages } else { fitting });
            self.files.send(Step::RowGroup(row_group))?;
        }
        Ok(())
    }

    /// Makes the next row the first of a new file.
    pub fn end_file(&mut self) -> Result<()> {
        if self.filling.rows > 0 {
            self.files.send(Step::RowGroup(std::mem::take(&mut self.filling)))?;
        }
        self.files.send(Step::EndFile)
    }

    pub fn finish(mut self) -> Result<Unlisted> {
        self.end_file()?;
        self.files.finish()
    }
}
