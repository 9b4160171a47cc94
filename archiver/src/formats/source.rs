//! An open file of any format, read in parts that are independent of each other.

use std::error::Error as _;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow_array::{ArrayRef, BooleanArray, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_schema::FieldRef;
use roaring::RoaringTreemap;

use super::matching::Target;
use super::meaning::depth;
use super::{Format, MAX_DEPTH, Options, avro, csv, json, orc, parquet};
use crate::error::{Error, Fault, Result};
use crate::filter::Filter;
use crate::read::ReadCounters;
use crate::store::Object;
use crate::threads::{check_interrupt, receive, spawn_without_signals};

pub(super) type Failure = Box<dyn std::error::Error + Send + Sync>;
pub(super) type Batches = Box<dyn Iterator<Item = Result<RecordBatch, Failure>> + Send>;

/// What each format implements.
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

    /// Whether a part may have rows for a filter whose field ids are positions in `fields`.
    fn may_match(&self, _part: usize, _filter: &Filter) -> bool {
        true
    }
}

pub struct Source {
    pub(super) object: Object,
    pub(super) format: Format,
    /// False for CSV without a header.
    pub(super) has_names: bool,
    /// Positions of rows that an Iceberg table has deleted.
    pub(super) deleted: RoaringTreemap,
    reader: Box<dyn Reader>,
}

/// A row group, a stripe, or all of a file that has neither.
pub struct Part {
    source: Arc<Source>,
    index: usize,
    first_row: u64,
    pub rows: Option<u64>,
}

pub struct Rows {
    /// The position in the file of the first row, from 0.
    pub first: u64,
    pub count: usize,
    pub columns: Vec<ArrayRef>,
    /// `None` if no row has been deleted.
    pub live: Option<BooleanBuffer>,
}

impl Rows {
    pub fn without_deleted(self) -> Result<Self> {
        let Some(live) = self.live.clone() else { return Ok(self) };
        let (count, live) = (live.count_set_bits(), BooleanArray::new(live, None));
        let columns = self.columns.iter().map(|column| arrow_select::filter::filter(column, &live));
        Ok(Self { columns: columns.collect::<Result<_, _>>()?, count, live: None, ..self })
    }
}

impl Source {
    /// `targets` are the columns that the rows are for, or none if they are to be inferred.
    pub fn open(object: Object, options: &Options, targets: &[Target]) -> Result<Self> {
        let format = options.format_of(&object.url)?;
        let object = object.ready()?;
        let mut has_names = true;
        let reader = guarded(&object, || {
            Ok::<Box<dyn Reader>, _>(match format {
                Format::Parquet => Box::new(parquet::File::open(&object)?),
                Format::Orc => Box::new(orc::File::open(&object)?),
                Format::Avro => Box::new(avro::File::open(&object)?),
                Format::Json => Box::new(json::File::open(&object, options, targets)?),
                Format::Csv => {
                    let file = csv::File::open(&object, options, targets)?;
                    has_names = file.has_header();
                    Box::new(file)
                }
                Format::Iceberg => return Err(object.refuse(Fault::Unsupported, "it is a table, not a file").into()),
            })
        })?;
        if reader.fields().iter().any(|field| depth(field) > MAX_DEPTH) {
            return Err(too_deep(&object));
        }
        Ok(Self { object, format, has_names, deleted: RoaringTreemap::new(), reader })
    }

    pub fn url(&self) -> &str {
        &self.object.url
    }

    pub fn fields(&self) -> &[FieldRef] {
        self.reader.fields()
    }

    pub fn empty_rows_skipped(&self) -> u64 {
        self.reader.empty_rows_skipped()
    }

    /// The parts that may have rows for a filter whose field ids are positions in [`Self::fields`].
    pub fn parts(self: &Arc<Self>, filter: &Filter, counters: &ReadCounters) -> Vec<Part> {
        let (mut parts, mut first_row) = (Vec::new(), 0u64);
        for (index, rows) in self.reader.part_rows().into_iter().enumerate() {
            if self.reader.may_match(index, filter) {
                parts.push(Part { source: Arc::clone(self), index, first_row, rows });
            } else {
                counters.row_groups_skipped.fetch_add(1, Ordering::Relaxed);
            }
            first_row = first_row.saturating_add(rows.unwrap_or(0));
        }
        parts
    }
}

impl Part {
    /// Reads these columns, in this order. Nothing is fetched before the first batch is asked for, or after an error.
    pub fn read(self, columns: Vec<usize>) -> impl Iterator<Item = Result<Rows>> + Send + use<> {
        let mut ascending = columns.clone();
        ascending.sort_unstable();
        ascending.dedup();
        let places: Vec<_> = columns.iter().map(|column| ascending.partition_point(|other| other < column)).collect();
        let (mut batches, mut taken, mut has_failed) = (None, 0, false);
        std::iter::from_fn(move || {
            let source = &self.source;
            let next = || {
                check_interrupt()?;
                let batches = match &mut batches {
                    Some(batches) => batches,
                    None => batches.insert(source.reader.read(self.index, &ascending)?),
                };
                let batch = batches.next().transpose()?;
                let first = self.first_row + taken;
                taken += batch.as_ref().map_or(0, RecordBatch::num_rows) as u64;
                if self.rows.is_some_and(|rows| taken > rows || batch.is_none() && taken < rows) {
                    return Err("it does not hold as many rows as it says".into());
                }
                Ok(batch.map(|batch| {
                    let count = batch.num_rows();
                    let is_live = |row: usize| !source.deleted.contains(first + row as u64);
                    let live = (!source.deleted.is_empty()).then(|| BooleanBuffer::collect_bool(count, is_live));
                    Rows {
                        first,
                        count,
                        live,
                        columns: places.iter().map(|&place| batch.column(place).clone()).collect(),
                    }
                }))
            };
            let outcome = if has_failed { Ok(None) } else { guarded(&source.object, next) };
            has_failed |= outcome.is_err();
            outcome.transpose()
        })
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
    let mut cause: Option<&(dyn std::error::Error + 'static)> = Some(&*failure);
    while let Some(error) = cause {
        if let Some(ours) = error.downcast_ref::<Error>() {
            return Err(ours.clone());
        }
        cause = match error.downcast_ref::<std::io::Error>() {
            Some(wrapper) => wrapper.get_ref().map(|inner| inner as _).or(wrapper.source()),
            None => error.source(),
        };
    }
    Err(object.damaged(failure))
}

pub(super) fn too_deep(object: &Object) -> Error {
    object.refuse(Fault::Limit, format_args!("its types nest more than {MAX_DEPTH} deep"))
}

pub(super) fn too_large(object: &Object, what: impl std::fmt::Display, limit: u64) -> Error {
    object.refuse(Fault::Limit, format_args!("{what} takes more than {} MB", limit >> 20))
}
