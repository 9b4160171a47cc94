//! Files' rows as Arrow batches, in units that other threads can read without PostgreSQL.
//!
//! Statistics stand in for values wherever the statement's [`Reading`] allows it.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::{ArrayRef, UInt32Array};
use arrow_schema::{DataType, Schema};
use coldfront_archiver::{
    Batches, ColumnStatistics, FieldId, Filter, ParquetFile, ReadCounters, Result, Scalar, array_of_integers,
};
use coldfront_rewriter::{Chance, Frontier, Reading, Supplied, Value};

use super::arrow_files::{ArrowFile, Source, bounds};
use super::cursor::READ_AHEAD;

/// How many files' footers and indexes are fetched from an object store at a time.
const FILES_AT_ONCE: usize = 64;

/// Some rows, as a column for each one supplied, and their number.
pub type Rows = (Vec<ArrayRef>, usize);

/// The wanted rows of one row group.
pub struct ArrowUnit {
    own: Arc<RowGroupRead>,
    /// Those to ask an object store for when this one is read.
    following: Vec<Arc<RowGroupRead>>,
}

struct RowGroupRead {
    file: Arc<ArrowFile>,
    ranges: Vec<Range<u64>>,
    sources: Vec<Source>,
    /// The first sort key's statistics here, and which of its values can still be among the first.
    contender: Option<(ColumnStatistics, Arc<Frontier>)>,
    counters: Arc<ReadCounters>,
    request: Mutex<Request>,
}

enum Request {
    NotMade,
    Early(Box<Batches>),
    Taken,
}

fn chance_as_filter(field: FieldId, frontier: &Frontier) -> Filter {
    let value = match frontier.chance() {
        Chance::OnlyNulls => return Filter::IsNull(field),
        Chance::UpTo(Value::Integer(value)) => Scalar::Int(value),
        Chance::UpTo(Value::Float(value)) => Scalar::Float(value),
        Chance::UpTo(_) | Chance::All => return Filter::TRUE,
    };
    Filter::sorted_up_to(field, value, frontier.descending, frontier.nulls_first)
}

impl RowGroupRead {
    fn start(&self) -> Result<Batches> {
        let (mut filter, mut ranges) = (self.file.filter.clone(), &self.ranges[..]);
        if let Some((statistics, frontier)) = &self.contender {
            let chance = chance_as_filter(statistics.field, frontier);
            ranges = if statistics.may_match(&chance) { ranges } else { &[] };
            filter = Filter::All(vec![filter, chance]);
        }
        let stored = self.sources.iter().filter_map(|source| match source {
            Source::Stored(wanted, _) => Some(wanted.clone()),
            Source::Constant(_) => None,
        });
        self.file.reader.read_wanted(&stored.collect::<Vec<_>>(), ranges, Some(&filter), &self.counters)
    }

    /// A failure is left for whoever reads the row group to meet again.
    fn start_early(&self) {
        if let Ok(mut request) = self.request.try_lock()
            && matches!(*request, Request::NotMade)
            && let Ok(batches) = self.start()
        {
            *request = Request::Early(Box::new(batches));
        }
    }

    fn take(&self) -> Result<Batches> {
        let request =
            std::mem::replace(&mut *self.request.lock().unwrap_or_else(PoisonError::into_inner), Request::Taken);
        if let Request::Early(batches) = request { Ok(*batches) } else { self.start() }
    }

    /// Puts first the row groups whose values reach furthest towards the start of the order.
    fn by_promise(&self, other: &Self) -> Ordering {
        let best = |read: &Self| {
            let (statistics, frontier) = read.contender.as_ref()?;
            let bound = if frontier.descending { &statistics.upper } else { &statistics.lower };
            let key = match bound.as_ref()? {
                Scalar::Int(value) => *value as f64,
                Scalar::Float(value) => *value,
                _ => return None,
            };
            Some(if frontier.descending { -key } else { key })
        };
        best(self).unwrap_or(f64::MIN).total_cmp(&best(other).unwrap_or(f64::MIN))
    }
}

impl ArrowUnit {
    /// At most this many; tombstones and the condition drop some.
    pub fn rows(&self) -> u64 {
        self.own.ranges.iter().map(|range| range.end - range.start).sum()
    }

    /// Some of the rows may fail the condition.
    pub fn read(&self) -> Result<impl Iterator<Item = Result<Rows>> + Send + use<>> {
        let (own, batches) = (Arc::clone(&self.own), self.own.take()?);
        self.following.iter().for_each(|next| next.start_early());
        if own.contender.is_some() && batches.is_over() {
            own.counters.row_groups_read.fetch_sub(1, Relaxed);
            own.counters.row_groups_skipped.fetch_add(1, Relaxed);
        }
        Ok(batches.map(move |batch| {
            let batch = batch?.without(&own.file.deleted)?;
            let (rows, mut stored) = (batch.rows(), batch.columns.into_iter());
            let columns = own.sources.iter().map(|source| match source {
                Source::Stored(_, None) => Ok(stored.next().expect("a column for each")),
                Source::Stored(_, Some(wider)) => arrow_cast::cast(&stored.next().expect("a column for each"), wider),
                Source::Constant(value) => arrow_select::take::take(value, &UInt32Array::from_value(0, rows), None),
            });
            Ok((columns.collect::<Result<_, _>>()?, rows))
        }))
    }
}

/// Turns files into units for one statement.
pub struct UnitMaker<'a> {
    reading: &'a Reading,
    types: Vec<DataType>,
    counters: &'a Arc<ReadCounters>,
    /// By column, the rows that stand for the files and row groups that need not be read.
    summaries: Vec<Vec<Option<i128>>>,
}

impl<'a> UnitMaker<'a> {
    pub fn new(reading: &'a Reading, schema: &Schema, counters: &'a Arc<ReadCounters>) -> Self {
        let types: Vec<_> = schema.fields().iter().map(|field| field.data_type().clone()).collect();
        Self { reading, summaries: vec![Vec::new(); types.len()], types, counters }
    }

    /// The units in the order to read them, and the rows that stand for all that they leave out.
    pub fn make(mut self, mut files: Vec<ArrowFile>) -> Result<(Vec<ArrowUnit>, Option<Rows>)> {
        files.retain(|file| {
            let data = file.reader.data_file();
            let is_summarized =
                file.deleted.is_empty() && self.summarize(file, data.rows, |field| data.statistics.column(field));
            self.counters.files_read.fetch_sub(is_summarized.into(), Relaxed);
            self.counters.files_skipped.fetch_add(is_summarized.into(), Relaxed);
            !is_summarized
        });
        let remote = files.iter().filter(|file| file.reader.is_remote());
        let remote: Vec<_> = remote.map(|file| (Arc::clone(&file.reader), file.filter.clone())).collect();
        remote.chunks(FILES_AT_ONCE).try_for_each(|some| ParquetFile::prepare_selects(some, self.counters))?;

        let mut reads = Vec::new();
        for file in files.into_iter().map(Arc::new) {
            self.add_row_groups(&file, &mut reads)?;
        }
        reads.sort_by(|one, other| one.by_promise(other));
        let units = (0..reads.len()).map(|index| {
            let next = reads[index + 1..].iter().take(READ_AHEAD).filter(|read| read.file.reader.is_remote());
            ArrowUnit { own: Arc::clone(&reads[index]), following: next.cloned().collect() }
        });
        let summaries =
            self.types.iter().zip(&self.summaries).map(|(data_type, values)| array_of_integers(data_type, values));
        let summaries =
            self.summaries.first().map(Vec::len).filter(|rows| *rows > 0).map(|rows| (summaries.collect(), rows));
        Ok((units.collect(), summaries))
    }

    fn add_row_groups(&mut self, file: &Arc<ArrowFile>, reads: &mut Vec<Arc<RowGroupRead>>) -> Result<()> {
        let (reader, counters) = (&file.reader, self.counters);
        let (groups, data) = (reader.row_groups(counters)?, reader.data_file());
        for (group, ranges) in reader.by_row_group(&reader.select(&file.filter, counters)?, counters)? {
            let statistics = |field| reader.row_group_statistics(group, field);
            let Range { start, end } = groups[group];
            let ids =
                if data.has_dense_row_ids() { data.first_row_id + start..data.first_row_id + end } else { 0..u64::MAX };
            // Pages that the filter has ruled out hold rows that fail it, so a summary must not count them.
            let is_whole = ranges[0] == groups[group] && file.deleted.range_cardinality(ids) == 0;
            if is_whole && self.summarize(file, end - start, statistics) {
                counters.row_groups_read.fetch_sub(1, Relaxed);
                counters.row_groups_skipped.fetch_add(1, Relaxed);
                continue;
            }
            let mut sources = file.sources.clone();
            for range in &self.reading.ranges {
                let bounds = sources[range.column].field().and_then(statistics).and_then(bounds);
                if let Some((lowest, _)) =
                    bounds.filter(|bounds| range.covers(bounds)).and_then(|bounds| bounds.extremes)
                {
                    sources[range.column] =
                        Source::Constant(array_of_integers(&self.types[range.column], &[Some(lowest)]));
                }
            }
            let contender = self.reading.frontier.as_ref().and_then(|(column, frontier)| {
                Some((statistics(sources[*column].field()?)?.clone(), Arc::clone(frontier)))
            });
            let (file, counters, request) = (Arc::clone(file), Arc::clone(counters), Mutex::new(Request::NotMade));
            reads.push(Arc::new(RowGroupRead { file, ranges, sources, contender, counters, request }));
        }
        Ok(())
    }

    /// Adds the rows that stand for `rows` others with these statistics, if any can.
    fn summarize<'s>(
        &mut self,
        file: &ArrowFile,
        rows: u64,
        statistics: impl Fn(FieldId) -> Option<&'s ColumnStatistics>,
    ) -> bool {
        let columns =
            file.sources.iter().zip(&self.reading.columns).filter(|(_, supplied)| **supplied != Supplied::Weight);
        let summary = self.reading.summary.as_ref().and_then(|summary| {
            summary.rows(
                rows,
                &columns.map(|(source, _)| bounds(statistics(source.field()?)?)).collect::<Option<Vec<_>>>()?,
            )
        });
        self.summaries.iter_mut().zip(summary.iter().flatten()).for_each(|(column, values)| column.extend(values));
        summary.is_some() && !self.summaries.is_empty()
    }
}
