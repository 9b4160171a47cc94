//! Reads Parquet. Of a file that this crate wrote, no byte is decoded before its block has matched its digest.

mod batches;
mod blocks;
mod evaluate;
mod footer;
mod origin;
mod output;
mod page_index;
mod prune;
mod row_group;

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

pub use batches::Batches;
use blocks::{Blocks, Request};
use footer::Footer;
use origin::Origin;
pub use output::Wanted;
use parquet::file::metadata::ParquetMetaData;

use crate::data_file::DataFile;
use crate::error::{Error, Fault, Result};
use crate::filter::{Comparison, Filter, Scalar};
use crate::schema::{FieldId, ROW_ID_FIELD, RowId};
use crate::statistics::{ColumnStatistics, FileStatistics};
use crate::store::{Object, Store};

/// Ascending ranges of rows within a file.
type Positions = Vec<Range<u64>>;

/// What a scan did. The caller counts files.
#[derive(Debug, Default)]
pub struct ReadCounters {
    pub files_read: AtomicU64,
    pub files_skipped: AtomicU64,
    /// Row groups that [`ParquetFile::select`] kept, and those that it ruled out.
    pub row_groups_read: AtomicU64,
    pub row_groups_skipped: AtomicU64,
    /// From the store and from the cache together.
    pub bytes_read: AtomicU64,
    pub bytes_cached: AtomicU64,
}

fn count(counter: &AtomicU64, amount: usize) {
    if amount > 0 {
        counter.fetch_add(amount as u64, Ordering::Relaxed);
    }
}

/// A data file. Its footer, page index and Bloom filters are loaded when first needed, and then kept.
pub struct ParquetFile {
    file: DataFile,
    origin: Origin,
    footer: OnceLock<Footer>,
}

impl std::fmt::Debug for ParquetFile {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("ParquetFile").field(&self.file.path).finish()
    }
}

impl ParquetFile {
    pub fn new(store: &Store, file: &DataFile, block_digests: Vec<u8>) -> Arc<ParquetFile> {
        let origin = Origin::Archive(Blocks::new(store, file, block_digests));
        Arc::new(ParquetFile { file: file.clone(), origin, footer: OnceLock::new() })
    }

    /// A user's file, to be read as these fields. Their ids are their places, and row ids are positions.
    ///
    /// Filters must be only on fields whose statistics hold, and which are decoded as one of our kinds.
    pub(crate) fn of_user(
        object: Object,
        metadata: Arc<ParquetMetaData>,
        fields: Vec<arrow_schema::Field>,
    ) -> Arc<ParquetFile> {
        let footer = Footer::new(metadata, (0..).zip(fields).collect(), Default::default(), |_| true);
        let rows = footer.row_groups.last().map_or(0, |rows| rows.end);
        let (path, bytes, statistics) = (object.url.clone(), object.size, FileStatistics::default());
        let file = DataFile { path, rows, bytes, first_row_id: 0, last_row_id: rows.saturating_sub(1), statistics };
        Arc::new(ParquetFile { file, origin: Origin::User(object), footer: footer.into() })
    }

    /// What a row of these fields takes on average in a row group, once decompressed.
    pub(crate) fn row_bytes(&self, row_group: usize, fields: &[FieldId]) -> Result<usize> {
        let footer = self.footer(&ReadCounters::default())?;
        let group = footer.metadata.row_group(row_group);
        let bytes = row_group::leaves(footer, fields).map(|leaf| group.column(leaf).uncompressed_size() as usize);
        Ok(bytes.fold(0, usize::saturating_add) / group.num_rows().max(1) as usize)
    }

    pub fn data_file(&self) -> &DataFile {
        &self.file
    }

    /// Whether requests take long enough to be worth starting early.
    pub fn is_remote(&self) -> bool {
        self.origin.is_remote()
    }

    pub fn memory_bytes(&self) -> usize {
        let statistics = size_of_val(self.file.statistics.columns.as_slice());
        size_of::<Self>() + statistics + self.origin.memory_bytes() + self.footer.get().map_or(0, Footer::memory_bytes)
    }

    /// Loads the footers of several files in one round trip, rather than each when it is first used.
    pub fn load_footers(files: &[Arc<ParquetFile>], counters: &ReadCounters) -> Result<()> {
        let unloaded = files.iter().filter(|file| file.footer.get().is_none());
        let requests: Vec<_> = unloaded.map(|file| Ok((file, file.request_footer()?))).collect::<Result<_>>()?;
        requests.into_iter().try_for_each(|(file, request)| file.receive_footer(request, counters).map(drop))
    }

    /// Loads what [`select`](Self::select) will need of several files in two round trips, rather than two for each.
    pub fn prepare_selects(files: &[(Arc<ParquetFile>, Filter)], counters: &ReadCounters) -> Result<()> {
        Self::load_footers(&files.iter().map(|(file, _)| Arc::clone(file)).collect::<Vec<_>>(), counters)?;
        let filters = files.iter().map(|(file, filter)| Ok(file.footer(counters)?.members.resolve(filter)));
        let filters = filters.collect::<Result<Vec<_>>>()?;
        let requests = files
            .iter()
            .zip(&filters)
            .map(|((file, _), filter)| prune::Candidates::request(file.footer(counters)?, &file.origin, filter));
        requests.collect::<Result<Vec<_>>>()?.into_iter().try_for_each(|request| request.receive(counters).map(drop))
    }

    /// The positions of each row group's rows.
    pub fn row_groups(&self, counters: &ReadCounters) -> Result<Vec<Range<u64>>> {
        Ok(self.footer(counters)?.row_groups.clone())
    }

    /// Splits ascending ranges, none of which crosses a row group, and gives each part its row group's number.
    pub fn by_row_group(&self, ranges: &[Range<u64>], counters: &ReadCounters) -> Result<Vec<(usize, Positions)>> {
        let footer = self.footer(counters)?;
        let parts = ranges.chunk_by(|left, right| footer.row_group_of(left.start) == footer.row_group_of(right.start));
        Ok(parts.map(|part| (footer.row_group_of(part[0].start), part.to_vec())).collect())
    }

    /// `None` before the footer is loaded. The count of nulls is exact for a field that has bounds or only nulls.
    pub fn row_group_statistics(&self, row_group: usize, field: FieldId) -> Option<&ColumnStatistics> {
        self.footer.get()?.statistics(field, row_group)
    }

    /// The positions, ascending, of the rows that may match. No range crosses a row group.
    pub fn select(&self, filter: &Filter, counters: &ReadCounters) -> Result<Vec<Range<u64>>> {
        prune::select(self.footer(counters)?, &self.origin, filter, counters)
    }

    /// Positions that include those of all rows with these ids.
    pub fn positions_of(&self, row_ids: Range<RowId>, counters: &ReadCounters) -> Result<Range<u64>> {
        let (first, end) = (self.file.first_row_id, self.file.last_row_id + 1);
        let row_ids = row_ids.start.clamp(first, end)..row_ids.end.clamp(first, end);
        if row_ids.is_empty() {
            return Ok(0..0);
        }
        if self.file.has_dense_row_ids() {
            return Ok(row_ids.start - first..row_ids.end - first);
        }
        let bound = |comparison, id: RowId| Filter::Compare(ROW_ID_FIELD, comparison, Scalar::Int(id.into()));
        let filter = Filter::All(vec![bound(Comparison::Ge, row_ids.start), bound(Comparison::Lt, row_ids.end)]);
        let ranges = prune::select(self.footer(counters)?, &self.origin, &filter, &ReadCounters::default())?;
        Ok(ranges.first().zip(ranges.last()).map_or(0..0, |(first, last)| first.start..last.end))
    }

    /// Reads `fields`, in that order, at ascending positions within one row group, without the rows that certainly
    /// fail the filter.
    ///
    /// Requests to an object store start now, and decoding when the result is iterated, so calling this early for the
    /// next row groups prefetches them.
    pub fn read(
        self: &Arc<Self>,
        fields: &[FieldId],
        ranges: &[Range<u64>],
        filter: Option<&Filter>,
        counters: &Arc<ReadCounters>,
    ) -> Result<Batches> {
        self.read_wanted(&fields.iter().copied().map(Wanted::Field).collect::<Vec<_>>(), ranges, filter, counters)
    }

    /// The same, where a column may also be a member of a field's documents.
    pub fn read_wanted(
        self: &Arc<Self>,
        wanted: &[Wanted],
        ranges: &[Range<u64>],
        filter: Option<&Filter>,
        counters: &Arc<ReadCounters>,
    ) -> Result<Batches> {
        Batches::start(self, wanted, ranges, filter, counters)
    }

    /// Reads all of the file from the store, past the cache, and checks its size, digests, checksum and row count.
    pub fn verify(&self, checksum: &[u8; 32]) -> Result<()> {
        if self.origin.checksum()? != *checksum {
            return Err(self.damaged("its checksum is not the recorded one"));
        }
        self.footer(&ReadCounters::default()).map(drop)
    }

    fn footer(&self, counters: &ReadCounters) -> Result<&Footer> {
        match self.footer.get() {
            Some(footer) => Ok(footer),
            None => self.receive_footer(self.request_footer()?, counters),
        }
    }

    fn footer_range(&self) -> Range<u64> {
        self.file.bytes.saturating_sub(self.file.statistics.metadata_bytes)..self.file.bytes
    }

    fn request_footer(&self) -> Result<Request> {
        self.origin.request([self.footer_range()])
    }

    fn receive_footer(&self, request: Request, counters: &ReadCounters) -> Result<&Footer> {
        let tail = self.origin.receive(request, counters)?.slice(self.footer_range())?;
        let footer = Footer::parse(&tail, &self.file).map_err(|reason| match self.damaged(&reason) {
            Error::Damaged { url, .. } if reason.is::<footer::NewerFormat>() => Error::File {
                fault: Fault::Unsupported,
                message: format!("file \"{url}\" {reason}"),
                hint: Some("Install the release of ColdFront that wrote it, or a later one.".into()),
            },
            damaged => damaged,
        })?;
        Ok(self.footer.get_or_init(|| footer))
    }

    fn damaged(&self, reason: impl ToString) -> Error {
        self.origin.damaged(reason)
    }
}
