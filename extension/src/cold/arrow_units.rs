//! A leaf's file rows as Arrow batches, in units that other threads can read without PostgreSQL.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::{ArrayRef, UInt32Array};
use arrow_schema::DataType;
use coldfront_archiver::{Batch, Batches, FieldId, Filter, ParquetFile, ReadCounters};
use roaring::RoaringTreemap;

use super::condition::Condition;
use super::cursor::{READ_AHEAD, by_row_group, is_worth_opening};
use super::files::{ColdFile, LeafFiles};
use crate::pg::error::Result;
use crate::pg::predicate;
use crate::pg::relation::{Column, Relation};
use crate::pg::snapshot::Snapshot;
use crate::types::{Encoder, StoredType, TypeOptions};

/// The wanted rows of one row group.
pub struct ArrowUnit {
    own: Arc<RowGroupRead>,
    /// Those to ask an object store for when this one is read.
    following: Vec<Arc<RowGroupRead>>,
}

struct RowGroupRead {
    file: Arc<FileRead>,
    ranges: Vec<Range<u64>>,
    request: Mutex<Request>,
}

enum Request {
    NotMade,
    Early(Box<Batches>),
    Taken,
}

impl RowGroupRead {
    fn start(&self) -> coldfront_archiver::Result<Batches> {
        self.file.reader.read(&self.file.fields, &self.ranges, Some(&self.file.filter), &self.file.counters)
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

    fn take(&self) -> coldfront_archiver::Result<Batches> {
        let request =
            std::mem::replace(&mut *self.request.lock().unwrap_or_else(PoisonError::into_inner), Request::Taken);
        if let Request::Early(batches) = request { Ok(*batches) } else { self.start() }
    }
}

/// Has each of the units, which will be read in about this order, fetch the next few from an object store.
pub fn read_ahead(units: &mut [ArrowUnit]) {
    for index in 0..units.len() {
        let next = units[index + 1..].iter().take(READ_AHEAD).filter(|unit| unit.own.file.reader.is_remote());
        units[index].following = next.map(|unit| Arc::clone(&unit.own)).collect();
    }
}

/// Fetches the footers and indexes of many files at a time from an object store, which [`arrow_units`] would do in turn.
pub fn load_footers(leaves: &[(Relation, Condition)], counters: &ReadCounters) -> Result<()> {
    let mut readers = Vec::new();
    for (leaf, condition) in leaves {
        let Some(list) = LeafFiles::current(*leaf)? else { continue };
        let files = list.files.iter().map(|file| (file, condition.filter_for(file)));
        for (file, filter) in files.filter(|(file, filter)| file.data.statistics.may_match(filter)) {
            readers.push((file.reader()?, filter));
            if !readers[0].0.is_remote() {
                return Ok(());
            }
        }
    }
    Ok(readers.chunks(64).try_for_each(|some| ParquetFile::prepare_selects(some, counters))?)
}

struct FileRead {
    reader: Arc<ParquetFile>,
    fields: Vec<FieldId>,
    sources: Vec<Source>,
    filter: Filter,
    deleted: RoaringTreemap,
    counters: Arc<ReadCounters>,
}

enum Source {
    /// A position in `fields`, and the type that the column has been widened to since.
    Field(usize, Option<DataType>),
    /// One value, for a column that is newer than the file.
    Constant(ArrayRef),
}

impl ArrowUnit {
    /// At most this many; tombstones and the condition drop some.
    pub fn rows(&self) -> u64 {
        self.own.ranges.iter().map(|range| range.end - range.start).sum()
    }

    /// The batches, with a column for each one asked for. Some rows may fail the condition.
    pub fn read(
        &self,
    ) -> coldfront_archiver::Result<impl Iterator<Item = coldfront_archiver::Result<Batch>> + Send + use<>> {
        let (file, batches) = (Arc::clone(&self.own.file), self.own.take()?);
        self.following.iter().for_each(|next| next.start_early());
        Ok(batches.map(move |batch| {
            let batch = batch?.without(&file.deleted)?;
            let columns = file.sources.iter().map(|source| match source {
                Source::Field(position, None) => Ok(Arc::clone(&batch.columns[*position])),
                Source::Field(position, Some(wider)) => arrow_cast::cast(&batch.columns[*position], wider),
                Source::Constant(value) => {
                    arrow_select::take::take(value, &UInt32Array::from_value(0, batch.rows()), None)
                }
            });
            Ok(Batch { columns: columns.collect::<Result<_, _>>()?, row_ids: batch.row_ids })
        }))
    }
}

/// The units for these columns of the rows that a snapshot sees, in the form that their types are stored in today.
/// `None` if some file holds a column in a form that only PostgreSQL can bring up to date.
pub fn arrow_units(
    leaf: Relation,
    snapshot: Snapshot,
    numbers: &[i16],
    condition: &Condition,
    counters: &Arc<ReadCounters>,
) -> Result<Option<Vec<ArrowUnit>>> {
    predicate::read_table(leaf, snapshot);
    let Some(list) = LeafFiles::for_scan(leaf, snapshot)? else { return Ok(Some(Vec::new())) };
    let visible =
        list.files.iter().filter(|file| file.is_visible(snapshot)).map(|file| (file, condition.filter_for(file)));
    let files: Vec<_> = visible.filter(|(file, filter)| is_worth_opening(file, filter, counters)).collect();
    let readers = files.iter().map(|(file, _)| file.reader()).collect::<Result<Vec<_>>>()?;
    ParquetFile::load_footers(&readers, counters)?;
    let mut units = Vec::new();
    for ((file, filter), reader) in files.into_iter().zip(readers) {
        let (mut fields, mut sources) = (Vec::new(), Vec::new());
        for &number in numbers {
            let column = leaf.columns().get(number).expect("a column of the leaf");
            let Some(source) = source_of(leaf, &list, file, &column, &mut fields)? else { return Ok(None) };
            sources.push(source);
        }
        let groups = by_row_group(&reader, &reader.select(&filter, counters)?, counters)?;
        let deleted = list.deleted_rows(file, snapshot, Some(leaf));
        let file = Arc::new(FileRead { reader, fields, sources, filter, deleted, counters: Arc::clone(counters) });
        units.extend(groups.into_iter().map(|ranges| {
            let own = RowGroupRead { file: Arc::clone(&file), ranges, request: Mutex::new(Request::NotMade) };
            ArrowUnit { own: Arc::new(own), following: Vec::new() }
        }));
    }
    Ok(Some(units))
}

fn source_of(
    leaf: Relation,
    list: &LeafFiles,
    file: &ColdFile,
    column: &Column,
    fields: &mut Vec<FieldId>,
) -> Result<Option<Source>> {
    let current = StoredType::of(column.type_oid, column.typmod, &TypeOptions::default())?;
    let field = current.field(&column.name, None, &mut 0);
    let Some(held) = file.column(column.number) else {
        let value = list.value_in_older_files(leaf.columns(), column)?.map(|value| value.datum(column.type_oid));
        let mut encoder = Encoder::new(&current, &field)?;
        if value.is_some_and(|value| !encoder.can_store(value)) {
            return Ok(None);
        }
        encoder.push(value)?;
        return Ok(Some(Source::Constant(encoder.finish())));
    };
    let wanted = field.arrow().data_type().clone();
    let is_same = held.stored == current || held.stored.reads_same_as(&current) && !wanted.is_nested();
    let position = fields.iter().position(|&id| id == held.field.id).unwrap_or_else(|| {
        fields.push(held.field.id);
        fields.len() - 1
    });
    Ok(is_same.then(|| {
        Source::Field(position, (!wanted.is_nested() && *held.field.arrow().data_type() != wanted).then_some(wanted))
    }))
}
