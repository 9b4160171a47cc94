//! Gets rows to the engine: those of child plans batch by batch, and those of files as units for its own threads.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, RecordBatch, RecordBatchOptions};
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};
use coldfront_archiver::{KeySet, Member, ReadCounters};
use coldfront_rewriter::engine::{FED_BATCHES, ReadError, Source, Unit};
use coldfront_rewriter::{Reading, Supplied};

use super::design::{Origin, SourceDesign};
use super::join_keys;
use super::values::Carrier;
use crate::cold::{self, ArrowUnit, Condition, TestedColumn, UnitMaker};
use crate::lake::scan::FileUnit;
use crate::pg::engine_node::Child;
use crate::pg::error::Result;
use crate::pg::memory::Scratch;
use crate::pg::snapshot::Snapshot;
use crate::settings;
use crate::types::Encoder;

const BATCH_ROWS: usize = 8192;
/// The share of `memory_limit` that the batches waiting for one source may take.
const MEMORY_SHARE: usize = 16;

fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch, ArrowError> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows)).with_match_field_names(false);
    RecordBatch::try_new_with_options(schema.clone(), columns, &options)
}

/// Reads nothing until a thread of the engine asks.
fn unit(unit: ArrowUnit, schema: SchemaRef) -> Unit {
    let mut batches = None;
    let mut next = move || -> Result<Option<RecordBatch>, ReadError> {
        let batches = match &mut batches {
            Some(batches) => batches,
            None => batches.insert(unit.read()?),
        };
        let Some((columns, rows)) = batches.next().transpose()? else { return Ok(None) };
        Ok(Some(batch(&schema, columns, rows)?))
    };
    Box::new(std::iter::from_fn(move || next().transpose()))
}

/// The positions of the columns that these are made from, each once.
fn whole_columns(supplied: &[Supplied]) -> Vec<usize> {
    supplied.iter().filter_map(Supplied::column).collect::<BTreeSet<_>>().into_iter().collect()
}

/// `unit` reads the [`whole_columns`] of what is supplied.
fn foreign_unit(unit: FileUnit, supplied: Vec<Supplied>, schema: SchemaRef) -> Unit {
    let read = whole_columns(&supplied);
    Box::new(unit.read().map(move |outcome| {
        let (columns, rows) = outcome?;
        let whole = |position| &columns[read.partition_point(|other| other < position)];
        let columns = supplied.iter().map(|supplied| match supplied {
            Supplied::Column(position) => Ok(Arc::clone(whole(position))),
            Supplied::Member { column, keys, as_text } => {
                Member { keys: keys.clone(), as_text: *as_text }.of(whole(column))
            }
            Supplied::Weight => Ok(Arc::new(Int32Array::from_value(1, rows)) as ArrayRef),
        });
        Ok(batch(&schema, columns.collect::<Result<_, _>>()?, rows)?)
    }))
}

/// One source of a running statement.
pub struct Feeder {
    /// For files, this is the plan that reads the deltas of their leaves.
    child: Child,
    schema: SchemaRef,
    encoders: Vec<Encoder>,
    /// What was read before the engine asked, as [`Self::next`] gives it.
    read_early: VecDeque<Option<(RecordBatch, bool)>>,
    /// For files: the position of a column, and the only values of it that are wanted.
    pub join_keys: Vec<(usize, Arc<KeySet>)>,
}

impl Feeder {
    pub fn new(design: &SourceDesign, children: &[Child]) -> Result<Self> {
        let carriers =
            design.columns.iter().map(|(type_oid, modifier)| Carrier::of_input((*type_oid).into(), *modifier));
        let carriers = carriers.collect::<Result<Vec<_>>>()?;
        let schema = Arc::new(Schema::new(carriers.iter().map(|carrier| carrier.field.arrow()).collect::<Vec<_>>()));
        let encoders = carriers.iter().map(Carrier::encoder).collect::<Result<_>>()?;
        Ok(Self { child: children[design.input], schema, encoders, read_early: VecDeque::new(), join_keys: Vec::new() })
    }

    /// `None` if some file can be read only by PostgreSQL.
    pub fn source(
        &self,
        origin: &Origin,
        reading: Option<&Reading>,
        snapshot: Snapshot,
        counters: &Arc<ReadCounters>,
    ) -> Result<Option<Source>> {
        let (numbers, reading) = match origin {
            Origin::Child { estimated_rows } => {
                return Ok(Some(Source {
                    schema: self.schema.clone(),
                    estimated_rows: *estimated_rows as usize,
                    units: None,
                }));
            }
            Origin::Files { column_numbers } => (column_numbers, reading.expect("every source of files has a reading")),
        };
        let field = |supplied: &Supplied| match supplied.column() {
            Some(position) => self.schema.field(position).clone(),
            None => Field::new("weight", DataType::Int32, true),
        };
        let schema = Arc::new(Schema::new(reading.columns.iter().map(field).collect::<Vec<_>>()));

        let mut files = Vec::new();
        for (leaf, condition) in self.child.cold_leaves()? {
            let (numbers, mut conditions) = (&numbers[&leaf.oid().to_u32()], vec![condition]);
            for (position, keys) in &self.join_keys {
                let column = leaf.columns().get(numbers[*position]).expect("a column of the leaf");
                conditions.push(Condition::Among(TestedColumn::new(&column)?, Arc::clone(keys)));
            }
            let Some(more) =
                cold::arrow_files(&(leaf, Condition::All(conditions)), snapshot, numbers, reading, counters)?
            else {
                return Ok(None);
            };
            files.extend(more);
        }
        let (units, summary) = UnitMaker::new(reading, &schema, counters).make(files)?;
        let mut foreign = Vec::new();
        self.child.for_each_file_table(|scan| {
            let numbers =
                whole_columns(&reading.columns).into_iter().map(|position| numbers[&scan.oid.to_u32()][position]);
            scan.units(&numbers.collect::<Vec<_>>(), counters).map(|units| foreign.push(units))
        })?;
        let Some(foreign) = foreign.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };

        let rows = units.iter().map(ArrowUnit::rows).chain(foreign.iter().flatten().map(FileUnit::rows));
        let estimated_rows = rows.fold(0, u64::saturating_add) as usize;
        let summary = summary.map(|(columns, rows)| batch(&schema, columns, rows).map_err(ReadError::from));
        let units = units.into_iter().map(|read| unit(read, schema.clone()));
        let units = units.chain(summary.map(|summary| Box::new(std::iter::once(summary)) as Unit));
        let foreign =
            foreign.into_iter().flatten().map(|read| foreign_unit(read, reading.columns.clone(), schema.clone()));
        Ok(Some(Source { units: Some(units.chain(foreign).collect()), schema, estimated_rows }))
    }

    pub fn has_cold_leaves(&self) -> Result<bool> {
        Ok(!self.child.cold_leaves()?.is_empty())
    }

    /// Reads a child plan to its end, and gives the values of one column. `None` if it has too many rows after all.
    pub fn keys(&mut self, position: usize, scratch: &mut Scratch) -> Result<Option<Arc<KeySet>>> {
        while !matches!(self.read_early.back(), Some(None | Some((_, true)))) {
            if self.read_early.len() > join_keys::MOST_ROWS / BATCH_ROWS {
                return Ok(None);
            }
            let read = self.read(scratch)?;
            self.read_early.push_back(read);
        }
        let columns = self.read_early.iter().map(|read| Some(read.as_ref()?.0.column(position)));
        Ok(columns.collect::<Option<Vec<_>>>().map(KeySet::of))
    }

    /// The next rows of a child plan, and whether they are its last. `None` if one holds a value that files could
    /// not hold either, such as an infinite date.
    pub fn next(&mut self, scratch: &mut Scratch) -> Result<Option<(RecordBatch, bool)>> {
        self.read_early.pop_front().map_or_else(|| self.read(scratch), Ok)
    }

    fn read(&mut self, scratch: &mut Scratch) -> Result<Option<(RecordBatch, bool)>> {
        let Self { child, encoders, .. } = self;
        let most_bytes = settings::memory_limit() / MEMORY_SHARE / FED_BATCHES;
        let (mut rows, mut ended, mut page) = (0, false, 0);
        while rows < BATCH_ROWS && (rows % 16 != 1 || encoders.iter().map(Encoder::bytes).sum::<usize>() < most_bytes) {
            let Some(row) = child.next() else {
                ended = true;
                break;
            };
            child.prefetch_page(&mut page);
            scratch.reset();
            for (encoder, value) in encoders.iter_mut().zip(row.values().iter()) {
                let stored =
                    scratch.run(|| value.is_none_or(|value| encoder.can_store(value)).then(|| encoder.push(value)));
                if stored.transpose()?.is_none() {
                    return Ok(None);
                }
            }
            rows += 1;
        }
        let columns = encoders.iter_mut().map(Encoder::finish).collect();
        Ok(Some((batch(&self.schema, columns, rows).expect("the encoders follow the schema"), ended)))
    }
}
