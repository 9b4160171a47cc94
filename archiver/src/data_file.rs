//! What is known about a data file without opening it, and the constants of its layout.

use std::ops::Range;

use parquet::file::metadata::RowGroupMetaData;

use crate::schema::RowId;
use crate::statistics::FileStatistics;

/// Pages end at multiples of this many rows, and more often where values are long. Row groups do too, unless they are
/// shorter. Reading such a stretch of rows therefore decompresses nothing else; no result depends on it.
pub const PAGE_ROWS: u64 = 4096;

/// Files are read, verified and cached in blocks of at most this size.
pub const BLOCK_BYTES: u64 = 64 * 1024;

/// Raise it when an older release would misread a new file.
pub(crate) const FORMAT_VERSION: u32 = 1;

/// The key in a file's footer for its format's version.
pub(crate) const FORMAT_KEY: &str = "coldfront.format";

/// The key in a file's footer under which its fields are listed, as JSON.
pub(crate) const FIELDS_KEY: &str = "coldfront.fields";

#[derive(Debug, Clone, PartialEq)]
pub struct DataFile {
    /// Relative to the table's directory.
    pub path: String,
    pub rows: u64,
    pub bytes: u64,
    pub first_row_id: RowId,
    /// Inclusive.
    pub last_row_id: RowId,
    pub statistics: FileStatistics,
}

#[derive(Debug, Clone)]
pub struct WrittenFile {
    pub file: DataFile,
    /// The BLAKE3 hash of the whole file.
    pub checksum: [u8; 32],
    /// Where each block ends, and its BLAKE3 hash.
    pub block_digests: Vec<u8>,
}

impl DataFile {
    /// Whether the ids have no gaps, so that a row's id follows from its position.
    pub fn has_dense_row_ids(&self) -> bool {
        self.last_row_id - self.first_row_id + 1 == self.rows
    }
}

/// Where a row group's page index lies: the statistics of its pages, if it has any, and their locations.
pub(crate) fn page_index_ranges(row_group: &RowGroupMetaData) -> impl Iterator<Item = Range<u64>> + use<> {
    let chunks = || row_group.columns().iter();
    let statistics = chunks().map(|chunk| chunk.column_index_offset().zip(chunk.column_index_length()));
    let locations = chunks().map(|chunk| chunk.offset_index_offset().zip(chunk.offset_index_length()));
    [span(statistics.flatten()), span(locations.flatten())].into_iter().flatten()
}

/// From the first to the last of some offsets with lengths.
fn span(parts: impl Iterator<Item = (i64, i32)>) -> Option<Range<u64>> {
    let parts = parts.map(|(offset, length)| offset as u64..offset as u64 + length as u64);
    parts.reduce(|first, last| first.start..last.end)
}
