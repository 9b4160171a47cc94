//! Scans a foreign table: as rows for PostgreSQL, or as Arrow batches for the engine.
//!
//! The files are listed once, when the first row is wanted, so that a rescan sees the same ones.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow_array::{ArrayRef, StringViewArray, UInt32Array, new_null_array};
use coldfront_archiver::ReadCounters;
use coldfront_archiver::formats::{Native, Part};
use pgrx::pg_sys::Oid;

use super::files::Files;
use super::rows::{FileRows, Layout, Scanning};
use super::table::FileTable;
use crate::cold::Condition;
use crate::pg::datum;
use crate::pg::error::{Result, check_for_interrupts};
use crate::pg::expression::Prepared;
use crate::pg::foreign::NameTest;
use crate::pg::memory::Scratch;
use crate::pg::relation::Relation;
use crate::pg::slot::{RowBuffer, Values};
use crate::scan::pruning::Pruning;

pub struct TableScan {
    pub oid: Oid,
    table: FileTable,
    layout: Arc<Layout>,
    wanted: Vec<i16>,
    width: usize,
    pruning: Pruning<Prepared>,
    names: NameTest,
    operands: Scratch,
    rows: Option<FileRows>,
    is_started: bool,
}

/// One part of a file, which any thread can read.
pub struct FileUnit {
    part: Part,
    columns: Arc<[UnitColumn]>,
}

enum UnitColumn {
    Field(usize, Native),
    /// One value for every row.
    Constant(ArrayRef),
}

/// Some value does not fit its column. Only PostgreSQL's own scan can say which, and whether the query reads it.
#[derive(Debug)]
pub struct Unfit;

impl std::fmt::Display for Unfit {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("a file holds a value that does not fit its column")
    }
}

impl std::error::Error for Unfit {}

type Failure = Box<dyn std::error::Error + Send + Sync>;

impl TableScan {
    /// Column 0 among the `wanted` stands for all.
    pub fn new(relation: Relation, mut wanted: Vec<i16>, pruning: Pruning<Prepared>, names: NameTest) -> Result<Self> {
        let (table, columns) = (FileTable::of(relation)?, relation.columns());
        if wanted.contains(&0) {
            wanted = columns.iter().map(|column| column.number).collect();
        }
        let layout = Arc::new(Layout::new(columns.iter().filter(|it| Some(it.number) != table.name_column).collect())?);
        let (oid, width, operands) = (relation.oid(), columns.width(), Scratch::new(c"ColdFront operands"));
        Ok(Self { oid, table, layout, wanted, width, pruning, names, operands, rows: None, is_started: false })
    }

    pub fn restart(&mut self) {
        self.is_started = false;
    }

    fn rows(&mut self) -> Result<&mut FileRows> {
        if self.rows.is_none() {
            let (files, layout) = (self.table.files()?, Arc::clone(&self.layout));
            self.rows = Some(FileRows::new(files, layout, &self.wanted, self.table.name_column, self.width)?);
        }
        Ok(self.rows.as_mut().expect("it was just made"))
    }

    /// The files whose names pass, and the condition on their rows, for the current parameters.
    fn choose(&mut self, counters: &ReadCounters) -> Result<(Vec<usize>, Condition)> {
        self.rows()?;
        let Files { urls, .. } = &self.rows.as_ref().expect("it was just made").files;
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
        self.operands.reset();
        Ok((chosen, self.operands.run(|| self.pruning.evaluate())))
    }

    pub fn next_row(&mut self, counters: &Arc<ReadCounters>) -> Result<Option<Values<'_>>> {
        if !self.is_started {
            let (files, condition) = self.choose(counters)?;
            self.rows()?.scan(files, Scanning { condition, counters: Arc::clone(counters) });
            self.is_started = true;
        }
        self.rows()?.next_row()
    }

    /// The units for these columns, in their stored form. `None` if some file holds one in a form that only PostgreSQL
    /// can convert.
    pub fn units(&mut self, numbers: &[i16], counters: &Arc<ReadCounters>) -> Result<Option<Vec<FileUnit>>> {
        let ((chosen, condition), layout) = (self.choose(counters)?, Arc::clone(&self.layout));
        let mut units = Vec::new();
        for index in chosen {
            let file = self.rows()?.files.open(index, &layout.targets, Some(counters))?;
            let column = |number: &i16| {
                let Some(position) = layout.position(*number) else {
                    return Some(UnitColumn::Constant(Arc::new(StringViewArray::from(vec![file.source.url()]))));
                };
                let (native, _) = layout.natives[position].as_ref()?;
                match file.places[position] {
                    Some(place) => {
                        native.accepts(&file.source.fields()[place]).then(|| UnitColumn::Field(place, native.clone()))
                    }
                    None => Some(UnitColumn::Constant(new_null_array(&native.kind.arrow(), 1))),
                }
            };
            let Some(columns) = numbers.iter().map(column).collect::<Option<Arc<[_]>>>() else { return Ok(None) };
            let parts = file.source.parts(&layout.filter(&condition, &file), counters);
            counters.files_read.fetch_add(1, Ordering::Relaxed);
            counters.row_groups_read.fetch_add(parts.len() as u64, Ordering::Relaxed);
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
            let rows = rows?.without_deleted()?;
            let mut arrays = rows.columns.iter();
            let columns = self.columns.iter().map(|column| match column {
                UnitColumn::Field(_, native) => {
                    Ok(arrays.next().and_then(|array| native.convert(array)).ok_or(Unfit)?)
                }
                UnitColumn::Constant(value) => {
                    Ok(arrow_select::take::take(value, &UInt32Array::from_value(0, rows.count), None)?)
                }
            });
            Ok((columns.collect::<Result<_, Failure>>()?, rows.count))
        })
    }
}
