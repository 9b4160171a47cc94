//! What the engine is to read of a leaf's files, settled while PostgreSQL can still be asked.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array};
use arrow_schema::DataType;
use coldfront_archiver::{ColumnStatistics, FieldId, Filter, Member, ParquetFile, ReadCounters, Scalar, Wanted};
use coldfront_rewriter::{Bounds, Reading, Supplied};
use roaring::RoaringTreemap;

use super::condition::Condition;
use super::cursor::is_worth_opening;
use super::files::{ColdFile, LeafFiles};
use crate::pg::error::Result;
use crate::pg::predicate;
use crate::pg::relation::{Column, Relation};
use crate::pg::snapshot::Snapshot;
use crate::types::{Encoder, StoredType, TypeOptions};

pub struct ArrowFile {
    pub reader: Arc<ParquetFile>,
    /// For each supplied column.
    pub sources: Vec<Source>,
    pub filter: Filter,
    pub deleted: RoaringTreemap,
}

#[derive(Clone)]
pub enum Source {
    /// With the type that the column has been widened to since.
    Stored(Wanted, Option<DataType>),
    /// One value for all rows, as for a column that is newer than the file.
    Constant(ArrayRef),
}

impl Source {
    pub fn field(&self) -> Option<FieldId> {
        if let Self::Stored(Wanted::Field(field), _) = self { Some(*field) } else { None }
    }
}

/// What statistics say about a column, if its values are stored as integers.
pub fn bounds(statistics: &ColumnStatistics) -> Option<Bounds> {
    let extremes = match (&statistics.lower, &statistics.upper) {
        _ if statistics.ordinary + statistics.nans == 0 => None,
        (Some(Scalar::Int(lowest)), Some(Scalar::Int(highest))) => Some((*lowest, *highest)),
        _ => return None,
    };
    Some(Bounds { nulls: statistics.nulls, extremes })
}

/// The files with rows that a snapshot sees and a condition may match. They supply their columns, which have these
/// `numbers` in the leaf, in the form that their types are stored in today. `None` if some file holds a column in a form
/// that only PostgreSQL can bring up to date.
pub fn arrow_files(
    (leaf, condition): &(Relation, Condition),
    snapshot: Snapshot,
    numbers: &[i16],
    reading: &Reading,
    counters: &ReadCounters,
) -> Result<Option<Vec<ArrowFile>>> {
    predicate::read_table(*leaf, snapshot);
    let Some(list) = LeafFiles::for_scan(*leaf, snapshot)? else { return Ok(Some(Vec::new())) };
    let mut files = Vec::new();
    for file in list.files.iter().filter(|file| file.is_visible(snapshot)) {
        let filter = condition.filter_for(file);
        if !is_worth_opening(file, &filter, counters) {
            continue;
        }
        let whole = |position: &usize| {
            source_of(*leaf, &list, file, &leaf.columns().get(numbers[*position]).expect("a column of the leaf"))
        };
        let sources = reading.columns.iter().map(|supplied| match supplied {
            Supplied::Column(position) => whole(position),
            Supplied::Member { column, keys, as_text } => whole(column)?
                .map(|source| member_of(source, Member { keys: keys.clone(), as_text: *as_text }))
                .transpose(),
            Supplied::Weight => Ok(Some(Source::Constant(Arc::new(Int32Array::from(vec![1]))))),
        });
        let Some(sources) = sources.collect::<Result<Option<_>>>()? else { return Ok(None) };
        let deleted = list.deleted_rows(file, snapshot, Some(*leaf));
        files.push(ArrowFile { reader: file.reader()?, sources, filter, deleted });
    }
    Ok(Some(files))
}

fn member_of(documents: Source, member: Member) -> Result<Source> {
    Ok(match documents {
        Source::Stored(Wanted::Field(field) | Wanted::Member(field, _), _) => {
            Source::Stored(Wanted::Member(field, member), None)
        }
        Source::Constant(document) => Source::Constant(member.of(&document)?),
    })
}

fn source_of(leaf: Relation, list: &LeafFiles, file: &ColdFile, column: &Column) -> Result<Option<Source>> {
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
    let wanted = field.kind.arrow();
    let is_same = held.stored == current || held.stored.reads_same_as(&current) && !wanted.is_nested();
    let wider = (!wanted.is_nested() && held.field.kind.arrow() != wanted).then_some(wanted);
    Ok(is_same.then_some(Source::Stored(Wanted::Field(held.field.id), wider)))
}
