//! An open file of any format, read in parts that are independent of each other.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow_array::RecordBatch;
use arrow_schema::FieldRef;
use roaring::RoaringTreemap;

use super::matching::Target;
use super::meaning::depth;
use super::{Format, MAX_DEPTH, Options, avro, csv, json, orc, parquet};
use crate::batch::Batch;
use crate::error::{Error, Fault, Result};
use crate::filter::Filter;
use crate::read::ReadCounters;
use crate::store::Object;
use crate::threads::{check_interrupt, receive, spawn_without_signals};

pub(super) type Failure = Box<dyn std::error::Error + Send + Sync>;
pub(super) type Batches = Box<dyn Iterator<Item = Result<RecordBatch, Failure>> + Send>;

/// What each format implements, but for Parquet, which has the archive's reader.
pub(super) trait Reader: Send + Sync {
    fn fields(&self) -> &[FieldRef];

    /// The number of rows in each part, where the file says.
    fn part_rows(&self) -> Vec<Option<u64>> {
        vec![None]
    }

    /// Reads columns, given in ascending order.
    fn read(&self, part: usize, columns: &[usize]) -> Result<Batches, Failure>;

    /// The lines of only delimiters that reading has passed over so far.
    fn empty_rows_skipped(&self) -> u64 {
        0
    }
}

pub struct Source {
    pub(super) object: Object,
    pub(super) format: Format,
    /// False for CSV without a header.
    pub(super) has_names: bool,
    /// Positions of rows that an Iceberg table has deleted.
    pub(super) deleted: RoaringTreemap,
    opened: Opened,
}

enum Opened {
    Parquet(parquet::File),
    Other(Box<dyn Reader>),
}

/// A row group, a stripe, or all of a file that has neither.
pub struct Part {
    source: Arc<Source>,
    extent: Extent,
    /// At most this many, where the file says.
    pub rows: Option<u64>,
}

enum Extent {
    Selected(parquet::Selection),
    Whole { index: usize, first_row: u64 },
}

type Reading = Box<dyn Iterator<Item = Result<Batch, Failure>> + Send>;

impl Source {
    /// `targets` are the columns that the rows are for, or none if they are to be inferred.
    pub fn open(object: Object, options: &Options, targets: &[Target]) -> Result<Self> {
        let format = options.format_of(&object.url)?;
        let object = object.ready()?;
        let mut has_names = true;
        let opened = guarded(&object, || {
            Ok(Opened::Other(match format {
                Format::Parquet => return Ok(Opened::Parquet(parquet::File::open(&object)?)),
                Format::Orc => Box::new(orc::File::open(&object)?),
                Format::Avro => Box::new(avro::File::open(&object)?),
                Format::Json => Box::new(json::File::open(&object, options, targets)?),
                Format::Csv => {
                    let file = csv::File::open(&object, options, targets)?;
                    has_names = file.has_header();
                    Box::new(file)
                }
                Format::Iceberg => return Err(object.refuse(Fault::Unsupported, "it is a table, not a file").into()),
            }))
        })?;
        let source = Self { object, format, has_names, deleted: RoaringTreemap::new(), opened };
        if source.fields().iter().any(|field| depth(field) > MAX_DEPTH) {
            return Err(too_deep(&source.object));
        }
        Ok(source)
    }

    pub fn url(&self) -> &str {
        &self.object.url
    }

    pub fn fields(&self) -> &[FieldRef] {
        match &self.opened {
            Opened::Parquet(file) => &file.fields,
            Opened::Other(reader) => reader.fields(),
        }
    }

    pub fn empty_rows_skipped(&self) -> u64 {
        if let Opened::Other(reader) = &self.opened { reader.empty_rows_skipped() } else { 0 }
    }

    /// The parts that may have rows for a filter whose field ids are positions in [`Self::fields`].
    pub fn parts(self: &Arc<Self>, filter: &Filter, counters: &ReadCounters) -> Result<Vec<Part>> {
        let part = |extent, rows| Part { source: Arc::clone(self), extent, rows };
        let reader = match &self.opened {
            Opened::Other(reader) => reader,
            Opened::Parquet(file) => {
                let selections = guarded(&self.object, || Ok(file.select(filter, counters)?))?.into_iter();
                return Ok(selections
                    .map(|it| (it.rows(), it))
                    .map(|(rows, it)| part(Extent::Selected(it), Some(rows)))
                    .collect());
            }
        };
        let (mut parts, mut first_row) = (Vec::new(), 0u64);
        for (index, rows) in reader.part_rows().into_iter().enumerate() {
            parts.push(part(Extent::Whole { index, first_row }, rows));
            first_row = first_row.saturating_add(rows.unwrap_or(0));
        }
        counters.row_groups_read.fetch_add(parts.len() as u64, Ordering::Relaxed);
        Ok(parts)
    }
}

impl Part {
    /// Reads these columns, in this order. The row ids are positions in the file, and some rows may fail the filter.
    ///
    /// Nothing is fetched before the first batch is asked for, or after an error.
    pub fn read(self, columns: Vec<usize>) -> impl Iterator<Item = Result<Batch>> + Send + use<> {
        let (mut batches, mut has_failed) = (None, false);
        std::iter::from_fn(move || {
            let next = || {
                check_interrupt()?;
                let batches = match &mut batches {
                    Some(batches) => batches,
                    None => batches.insert(self.start(&columns)?),
                };
                batches.next().map(|batch| Ok(batch?.without(&self.source.deleted)?)).transpose()
            };
            let outcome = if has_failed { Ok(None) } else { guarded(&self.source.object, next) };
            has_failed |= outcome.is_err();
            outcome.transpose()
        })
    }

    fn start(&self, columns: &[usize]) -> Result<Reading, Failure> {
        let (reader, index, first_row) = match (&self.source.opened, &self.extent) {
            (Opened::Other(reader), &Extent::Whole { index, first_row }) => (reader, index, first_row),
            (Opened::Parquet(file), Extent::Selected(rows)) => {
                return Ok(Box::new(file.read(rows, columns)?.map(|batch| Ok(batch?))));
            }
            _ => unreachable!("a part is of its source's kind"),
        };
        let mut ascending = columns.to_vec();
        ascending.sort_unstable();
        ascending.dedup();
        let places: Vec<_> = columns.iter().map(|column| ascending.partition_point(|other| other < column)).collect();
        let (mut batches, expected, mut taken) = (reader.read(index, &ascending)?, self.rows, 0);
        let mut next = move || {
            let (batch, first) = (batches.next().transpose()?, first_row + taken);
            taken += batch.as_ref().map_or(0, RecordBatch::num_rows) as u64;
            if expected.is_some_and(|rows| taken > rows || batch.is_none() && taken < rows) {
                return Err("it does not hold as many rows as it says".into());
            }
            Ok(batch.map(|batch| Batch {
                columns: places.iter().map(|&place| batch.column(place).clone()).collect(),
                row_ids: (first..first_row + taken).collect(),
            }))
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }
}

/// Has a thread produce the next item while the caller works on this one.
pub fn read_ahead<T: Send + 'static>(
    mut items: impl Iterator<Item = Result<T>> + Send + 'static,
) -> Result<impl Iterator<Item = Result<T>>> {
    let (sender, receiver) = crossbeam_channel::bounded(1);
    spawn_without_signals("coldfront-read", move || {
        if items.all(|item| sender.send(Some(item)).is_ok()) {
            drop(sender.send(None));
        }
    })?;
    Ok(std::iter::from_fn(move || match receive(&receiver) {
        Ok(Some(item)) => item,
        Ok(None) => Some(Err(Error::Internal("a thread panicked".into()))),
        Err(error) => Some(Err(error)),
    })
    .fuse())
}

/// Runs a library on a file's bytes. Its errors and panics are put down to the file, unless one of ours caused them.
pub(super) fn guarded<T>(object: &Object, work: impl FnOnce() -> Result<T, Failure>) -> Result<T> {
    let failure = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(result)) => return Ok(result),
        Ok(Err(failure)) => failure,
        Err(_) => return Err(object.damaged("its contents contradict each other")),
    };
    // Some libraries pass an error on as text only.
    check_interrupt()?;
    let ours = Error::among_causes(&*failure).filter(|error| !matches!(error, Error::Internal(_)));
    Err(ours.unwrap_or_else(|| object.damaged(failure)))
}

pub(super) fn too_deep(object: &Object) -> Error {
    object.refuse(Fault::Limit, format_args!("its types nest more than {MAX_DEPTH} deep"))
}

pub(super) fn too_large(object: &Object, what: impl std::fmt::Display, limit: u64) -> Error {
    object.refuse(Fault::Limit, format_args!("{what} takes more than {} MB", limit >> 20))
}
