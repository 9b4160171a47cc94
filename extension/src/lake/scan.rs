//! A foreign table's files, for `ColdFront Scan`: as rows for PostgreSQL, or as Arrow batches for the engine.
//!
//! The files are listed once, when the first row is wanted, so that a rescan sees the same ones.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow_array::{ArrayRef, StringViewArray, UInt32Array, new_null_array};
use coldfront_archiver::ReadCounters;
use coldfront_archiver::formats::{Conversion, Part};
use pgrx::pg_sys::Oid;

use super::rows::{FileRows, Layout, Scanning};
use super::table::FileTable;
use crate::cold::Condition;
use crate::pg::datum;
use crate::pg::error::{Result, check_for_interrupts};
use crate::pg::foreign::NameTest;
use crate::pg::memory::Scratch;
use crate::pg::relation::Relation;
use crate::pg::slot::{RowBuffer, Values};

pub struct TableScan {
    pub oid: Oid,
    /// What the rows must pass, for the next start.
    pub condition: Condition,
    table: FileTable,
    layout: Arc<Layout>,
    width: usize,
    names: NameTest,
    rows: Option<FileRows>,
    memory: Scratch,
}

/// One part of a file, which any thread can read.
pub struct FileUnit {
    part: Part,
    columns: Arc<[UnitColumn]>,
}

enum UnitColumn {
    Field(usize, Conversion),
    /// One value for every row.
    Constant(ArrayRef),
}

/// Only PostgreSQL's own scan can say whether the value fits its column, and whether the query reads it.
#[derive(Debug)]
pub struct Unfit;

impl std::fmt::Display for Unfit {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("a file holds a value that only PostgreSQL can judge")
    }
}

impl std::error::Error for Unfit {}

type Failure = Box<dyn std::error::Error + Send + Sync>;

impl TableScan {
    pub fn new(relation: Relation, names: NameTest) -> Result<Self> {
        let (table, columns) = (FileTable::of(relation)?, relation.columns());
        let layout = Arc::new(Layout::new(columns.iter().filter(|it| Some(it.number) != table.name_column).collect())?);
        let (oid, width, memory) = (relation.oid(), columns.width(), Scratch::new(c"ColdFront row"));
        Ok(Self { oid, condition: Condition::TRUE, table, layout, width, names, rows: None, memory })
    }

    /// Column 0 among the `wanted` stands for all. They are the same at every call.
    fn rows(&mut self, wanted: &[i16]) -> Result<&mut FileRows> {
        if self.rows.is_none() {
            let all: Vec<_> = (1..=self.width as i16).collect();
            let (wanted, layout) = (if wanted.contains(&0) { &all } else { wanted }, Arc::clone(&self.layout));
            self.rows = Some(FileRows::new(self.table.files()?, layout, wanted, self.table.name_column, self.width)?);
        }
        Ok(self.rows.as_mut().expect("it was just made"))
    }

    /// The files whose names pass, under the current parameters.
    fn choose(&mut self, wanted: &[i16], counters: &ReadCounters) -> Result<Vec<usize>> {
        self.rows(wanted)?;
        let urls = &self.rows.as_ref().expect("it was just made").files.urls;
        let mut row = RowBuffer::new(self.width);
        let mut passes = |url: &str| {
            check_for_interrupts();
            self.table.name_column.is_none_or(|number| {
                self.names.passes(|slot| {
                    row.set(number as usize - 1, Some(datum::from_payload(url.as_bytes())));
                    slot.store_values(row.values());
                })
            })
        };
        let chosen: Vec<_> = (0..urls.len()).filter(|&index| passes(&urls[index])).collect();
        counters.files_skipped.fetch_add((urls.len() - chosen.len()) as u64, Ordering::Relaxed);
        Ok(chosen)
    }

    /// Begins at the first row.
    pub fn start(&mut self, wanted: &[i16], counters: &Arc<ReadCounters>) -> Result<()> {
        let (files, condition) =
            (self.choose(wanted, counters)?, std::mem::replace(&mut self.condition, Condition::TRUE));
        self.rows(wanted)?.scan(files, Scanning { condition, counters: Arc::clone(counters) });
        Ok(())
    }

    /// The values last until the next call. A scan that has not been started has no rows.
    pub fn next_row(&mut self) -> Result<Option<Values<'_>>> {
        let Some(rows) = self.rows.as_mut().filter(|rows| rows.is_scan()) else { return Ok(None) };
        self.memory.reset();
        self.memory.run(|| rows.next_row())
    }

    /// The units for these columns, in their stored form. `None` if some file holds one in a form that only PostgreSQL
    /// can convert.
    pub fn units(&mut self, numbers: &[i16], counters: &Arc<ReadCounters>) -> Result<Option<Vec<FileUnit>>> {
        let (chosen, layout) = (self.choose(&[], counters)?, Arc::clone(&self.layout));
        let mut units = Vec::new();
        for index in chosen {
            let file = self.rows(&[])?.files.open(index, &layout.targets, Some(counters))?;
            let column = |number: &i16| {
                let Some(position) = layout.position(*number) else {
                    return Some(UnitColumn::Constant(Arc::new(StringViewArray::from(vec![file.source.url()]))));
                };
                let (native, _) = layout.natives[position].as_ref()?;
                match file.places[position] {
                    Some(place) => {
                        native.conversion_from(&file.source.fields()[place]).map(|it| UnitColumn::Field(place, it))
                    }
                    None => Some(UnitColumn::Constant(new_null_array(&native.kind.arrow(), 1))),
                }
            };
            let Some(columns) = numbers.iter().map(column).collect::<Option<Arc<[_]>>>() else { return Ok(None) };
            let parts = file.source.parts(&layout.filter(&self.condition, &file), counters)?;
            counters.files_read.fetch_add(1, Ordering::Relaxed);
            units.extend(parts.into_iter().map(|part| FileUnit { part, columns: Arc::clone(&columns) }));
        }
        Ok(Some(units))
    }
}

impl FileUnit {
    /// Where the file does not say, 0.
    pub fn rows(&self) -> u64 {
        self.part.rows.unwrap_or(0)
    }

    /// Each batch's columns, and its number of rows.
    pub fn read(self) -> impl Iterator<Item = Result<(Vec<ArrayRef>, usize), Failure>> + Send {
        let places = self
            .columns
            .iter()
            .filter_map(|column| if let UnitColumn::Field(place, _) = column { Some(*place) } else { None });
        self.part.read(places.collect()).map(move |rows| {
            let rows = rows?;
            let mut arrays = rows.columns.iter();
            let columns = self.columns.iter().map(|column| match column {
                UnitColumn::Field(_, conversion) => {
                    Ok(arrays.next().and_then(|array| conversion.apply(array)).ok_or(Unfit)?)
                }
                UnitColumn::Constant(value) => {
                    Ok(arrow_select::take::take(value, &UInt32Array::from_value(0, rows.rows()), None)?)
                }
            });
            Ok((columns.collect::<Result<_, Failure>>()?, rows.rows()))
        })
    }
}
