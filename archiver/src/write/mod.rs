//! Turns rows into Parquet files, in bounded memory.
//!
//! The caller's thread hands over batches. One thread puts them in order (`window`, `spill`) and cuts row groups
//! (`row_groups`); another has these encoded (`encode`) and stores them (`files`). Files are durable before they are
//! returned. On failure they are deleted; a crash can leave some, which nothing lists.

mod chunks;
mod digesting;
mod encode;
mod encoding;
mod export;
mod files;
mod members;
mod order;
mod placement;
mod row_groups;
mod rows;
mod spill;
mod window;

use std::path::PathBuf;

pub use export::{Export, Exported};
pub use placement::Placement;
use row_groups::RowGroupWriter;
use rows::Rows;

use crate::batch::Batch;
use crate::data_file::WrittenFile;
use crate::error::{Error, Result};
use crate::schema::{Field, FieldId, RowId};
use crate::store::Store;

#[derive(Debug, Clone)]
pub struct ExportOptions {
    pub fields: Vec<Field>,
    /// Ascending, nulls last, strings in byte order. May be empty.
    pub sort_by: Vec<FieldId>,
    /// Ignored for booleans, floats, lists and structs.
    pub bloom_filters: Vec<FieldId>,
    /// The fields that hold the canonical text of a `jsonb`.
    pub documents: Vec<FieldId>,
    pub first_row_id: RowId,
    pub target_file_bytes: u64,
    /// A single value that is a large part of this can exceed it, by a few times its own size.
    pub memory_limit: usize,
    /// How many columns are encoded at once.
    pub threads: usize,
    /// Takes unnamed temporary files.
    pub spill_directory: PathBuf,
}

impl ExportOptions {
    /// The unit in which memory is shared out: a little over one each for the row groups being filled and encoded,
    /// and for the reorder window; one for the encoded copy, and two for the external sort.
    fn memory_share(&self) -> u64 {
        (self.memory_limit as u64 / 8).max(64 << 10)
    }

    /// The most that a row group holds before encoding, which also bounds a reader's memory.
    fn row_group_bytes(&self) -> u64 {
        (self.memory_share() / 4 * 5).min(64 << 20)
    }
}

/// Writes rows in the order given and under the ids that they have, which must ascend. Of the options, `first_row_id`
/// is ignored, and `sort_by` only marks columns as worth statistics.
pub fn rewrite(
    store: &Store,
    options: ExportOptions,
    batches: impl Iterator<Item = Result<Batch>>,
) -> Result<Vec<WrittenFile>> {
    let mut writer = RowGroupWriter::start(store, &options)?;
    let types: Vec<_> = options.fields.iter().map(|field| field.kind.arrow()).collect();
    let mut last_id = None;
    for batch in batches {
        let batch = batch?;
        if !last_id.iter().chain(&batch.row_ids).is_sorted_by(|left, right| left < right) {
            return Err(Error::Internal("the ids of rows to rewrite do not ascend".into()));
        }
        last_id = batch.row_ids.last().copied().or(last_id);
        Rows::check(&batch.columns, &types, batch.rows())?;
        writer.write(Rows::new(batch.columns, batch.row_ids).detach())?;
    }
    Ok(writer.finish()?.keep())
}
