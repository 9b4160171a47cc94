//! Takes rows in any order, and gives sorted files and the id that each row got.

use arrow_array::ArrayRef;

use super::ExportOptions;
use super::files::Unlisted;
use super::order::SortKey;
use super::placement::{Placement, PlacementRecorder};
use super::row_groups::RowGroupWriter;
use super::rows::Rows;
use super::window::ReorderWindow;
use crate::data_file::WrittenFile;
use crate::error::{Error, Result};
use crate::store::Store;
use crate::threads::{Inbox, Stage};

/// Dropping an export stops its threads and deletes what it wrote.
pub struct Export {
    sorter: Stage<Input, (Unlisted, Placement)>,
}

/// Batches, each with an array per field and its number of rows.
type Input = Box<dyn Iterator<Item = Result<(Vec<ArrayRef>, usize)>> + Send>;

#[derive(Debug)]
pub struct Exported {
    /// By ascending row ids, which run on without a gap from `first_row_id`.
    pub files: Vec<WrittenFile>,
    pub placement: Placement,
}

impl Export {
    pub fn start(store: &Store, options: ExportOptions) -> Result<Export> {
        let position = |id| {
            let found = options.fields.iter().position(|field| field.id == id);
            found.ok_or_else(|| Error::Internal(format!("cannot sort by field {id}, which is not exported")))
        };
        let key = SortKey(options.sort_by.iter().copied().map(position).collect::<Result<_>>()?);
        let writer = RowGroupWriter::start(store, &options)?;
        let sorter = Stage::spawn("coldfront-sort", 2, move |inbox| sort_and_write(inbox, key, writer, &options))?;
        Ok(Export { sorter })
    }

    /// Takes batches, each of one array per field and a number of rows, and waits while the other threads are behind.
    /// It is one of those that runs the iterator.
    pub fn push(
        &mut self,
        batches: impl Iterator<Item = Result<(Vec<ArrayRef>, usize)>> + Send + 'static,
    ) -> Result<()> {
        self.sorter.send(Box::new(batches))
    }

    /// Returns once every file is durable.
    pub fn finish(self) -> Result<Exported> {
        let (files, placement) = self.sorter.finish()?;
        Ok(Exported { files: files.keep(), placement })
    }
}

fn sort_and_write(
    inbox: Inbox<Input>,
    key: SortKey,
    writer: RowGroupWriter,
    options: &ExportOptions,
) -> Result<(Unlisted, Placement)> {
    let mut output = Output { writer, placement: PlacementRecorder::new(options) };
    let mut window = (!key.0.is_empty()).then(|| ReorderWindow::new(key, options));
    let mut pushed = 0;
    let types: Vec<_> = options.fields.iter().map(|field| field.kind.arrow()).collect();
    while let Some(batches) = inbox.next()? {
        for batch in batches {
            let (columns, count) = batch?;
            Rows::check(&columns, &types, count)?;
            let rows = Rows::new(columns, (pushed..pushed + count as u64).collect());
            pushed += count as u64;
            match &mut window {
                Some(window) => window.push(rows, &mut |rows| output.write(rows))?,
                None => output.write(rows)?,
            }
        }
    }
    if let Some(window) = window {
        let stragglers = window.finish(&mut |rows| output.write(rows))?;
        output.writer.end_file()?;
        stragglers.finish(&mut |rows| output.write(rows))?;
    }
    let placement = output.placement.finish()?;
    Ok((output.writer.finish()?, placement))
}

struct Output {
    writer: RowGroupWriter,
    placement: PlacementRecorder,
}

impl Output {
    fn write(&mut self, mut rows: Rows) -> Result<()> {
        let first = self.placement.assign(rows.numbers())?;
        rows.renumber(first..first + rows.len() as u64);
        self.writer.write(rows)
    }
}
