//! Turns files into rows of a table.
//!
//! A column that converts exactly to its type's stored form is decoded as a cold partition's is. Any other is read
//! value by value by its type's input function, which is also what names a value that does not fit.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow_buffer::{BooleanBuffer, ScalarBuffer};
use coldfront_archiver::formats::{Literals, Native, Part, Shape, Spelling, Target, Unfit, read_ahead};
use coldfront_archiver::{Batch, FieldId, Filter, ReadCounters};
use pgrx::PgLogLevel;
use pgrx::pg_sys::Datum;

use super::files::{Files, OpenFile};
use crate::cold::Condition;
use crate::pg::error::{Error, Result, SqlState, check_for_interrupts};
use crate::pg::relation::Column;
use crate::pg::slot::{RowBuffer, Values};
use crate::pg::text_input::TextInput;
use crate::pg::{datum, type_info};
use crate::types::{Decoder, StoredType, TypeOptions, exchange};

/// An import decodes on a thread of its own from this many rows in a part.
const ROWS_WORTH_A_THREAD: u64 = 20_000;

/// The columns that files are matched with, whether or not a statement reads them.
pub struct Layout {
    pub columns: Vec<Column>,
    pub targets: Vec<Target>,
    pub natives: Vec<Option<(Native, StoredType)>>,
}

impl Layout {
    pub fn new(columns: Vec<Column>) -> Result<Self> {
        let (mut targets, mut natives) = (Vec::new(), Vec::new());
        for Column { name, type_oid, typmod, .. } in &columns {
            targets.push(Target { name: name.clone(), shape: exchange::shape(*type_oid, *typmod)? });
            let stored = StoredType::of(*type_oid, *typmod, &TypeOptions::default())?;
            natives.push(exchange::native(*type_oid, *typmod)?.map(|native| (native, stored)));
        }
        Ok(Self { columns, targets, natives })
    }

    pub fn position(&self, number: i16) -> Option<usize> {
        self.columns.iter().position(|column| column.number == number)
    }

    /// The part of a condition that a file's statistics can answer. Its field ids are places among the file's fields.
    pub fn filter(&self, condition: &Condition, file: &OpenFile) -> Filter {
        condition.filter_with(&|number| {
            let position = self.position(number)?;
            let ((native, stored), place) = self.natives[position].as_ref().zip(file.places[position])?;
            native.shares_statistics_with(&file.source.fields()[place]).then_some((place as FieldId, stored))
        })
    }
}

/// Reads one column.
struct Reader {
    /// In the layout.
    position: usize,
    /// In the row.
    index: usize,
    decoder: Option<Decoder>,
    input: TextInput,
    checks_nulls: bool,
    bound: Bound,
}

/// Where the current batch's values are.
enum Bound {
    Absent,
    InDecoder,
    Literals(Box<Literals>),
}

struct Current {
    file: OpenFile,
    filter: Filter,
    /// The places of the fields that are read.
    read: Vec<usize>,
    parts: VecDeque<Part>,
    batches: Box<dyn Iterator<Item = coldfront_archiver::Result<Batch>>>,
}

/// What a foreign table's scan adds to an import.
pub struct Scanning {
    pub condition: Condition,
    pub counters: Arc<ReadCounters>,
}

pub struct FileRows {
    pub files: Files,
    layout: Arc<Layout>,
    readers: Vec<Reader>,
    /// Where in the row the file's URL goes.
    name_index: Option<usize>,
    scanning: Option<Scanning>,
    waiting: VecDeque<usize>,
    current: Option<Current>,
    /// The batch's rows that are still to come, those of them that are wanted, and their places in the file.
    pending: Range<usize>,
    wanted: Option<BooleanBuffer>,
    positions: ScalarBuffer<u64>,
    row: RowBuffer,
    text: String,
}

impl FileRows {
    /// Reads the `wanted` columns of all files into rows of this width. The other columns are NULL.
    pub fn new(
        files: Files,
        layout: Arc<Layout>,
        wanted: &[i16],
        name_column: Option<i16>,
        width: usize,
    ) -> Result<Self> {
        let columns = layout.columns.iter().enumerate().filter(|(_, column)| wanted.contains(&column.number));
        let readers = columns.map(|(position, &Column { number, type_oid, typmod, .. })| {
            let decoder = layout.natives[position].as_ref().map(|(_, stored)| Decoder::new(stored, type_oid, typmod));
            let (input, checks_nulls) = (TextInput::new(type_oid, typmod), type_info::is_domain(type_oid));
            Ok(Reader {
                position,
                index: number as usize - 1,
                decoder: decoder.transpose()?,
                input,
                checks_nulls,
                bound: Bound::Absent,
            })
        });
        Ok(Self {
            readers: readers.collect::<Result<_>>()?,
            name_index: name_column.filter(|number| wanted.contains(number)).map(|number| number as usize - 1),
            waiting: (0..files.urls.len()).collect(),
            files,
            layout,
            scanning: None,
            current: None,
            pending: 0..0,
            wanted: None,
            positions: Vec::new().into(),
            row: RowBuffer::new(width),
            text: String::new(),
        })
    }

    /// Starts again, on these of the files.
    pub fn scan(&mut self, files: Vec<usize>, scanning: Scanning) {
        (self.waiting, self.scanning, self.current, self.pending) = (files.into(), Some(scanning), None, 0..0);
    }

    pub fn is_scan(&self) -> bool {
        self.scanning.is_some()
    }

    /// The next row, in the current memory context.
    pub fn next_row(&mut self) -> Result<Option<Values<'_>>> {
        let row = loop {
            match self.pending.next() {
                Some(row) if self.wanted.as_ref().is_none_or(|wanted| wanted.value(row)) => break row,
                Some(_) => {}
                None if self.next_batch()? => {}
                None => return Ok(None),
            }
        };
        let url = self.current.as_ref().map_or("", |current| current.file.source.url());
        for reader in &self.readers {
            let value = match (&reader.bound, &reader.decoder) {
                (Bound::InDecoder, Some(decoder)) => decoder.get(row)?,
                _ => {
                    let Target { name, shape } = &self.layout.targets[reader.position];
                    reader.read_text(row, shape, &mut self.text).map_err(|error| {
                        error.within(format!(
                            "cannot read \"{url}\": row {}, column \"{name}\"",
                            self.positions[row] + 1
                        ))
                    })?
                }
            };
            self.row.set(reader.index, value);
        }
        if let Some(index) = self.name_index {
            self.row.set(index, Some(datum::from_payload(url.as_bytes())));
        }
        Ok(Some(self.row.values()))
    }

    fn next_batch(&mut self) -> Result<bool> {
        loop {
            check_for_interrupts();
            let Some(current) = &mut self.current else {
                let Some(index) = self.waiting.pop_front() else { return Ok(false) };
                self.current = Some(self.open(index)?);
                continue;
            };
            if let Some(rows) = current.batches.next() {
                return self.bind(rows?).map(|()| true);
            }
            let Some(part) = current.parts.pop_front() else {
                if let (count @ 1.., None) = (current.file.source.empty_rows_skipped(), &self.scanning) {
                    let message = format!(
                        "rows without any value that were skipped in \"{}\": {count}",
                        current.file.source.url()
                    );
                    Error::new(SqlState::ERRCODE_SUCCESSFUL_COMPLETION, message)
                        .hint("To load them as NULLs, set the option \"empty_rows\" to 'keep'.")
                        .report_as(PgLogLevel::NOTICE);
                }
                self.current = None;
                continue;
            };
            let is_large = part.rows.is_none_or(|rows| rows >= ROWS_WORTH_A_THREAD);
            let batches = part.read(current.read.clone());
            current.batches = match &self.scanning {
                None if is_large => Box::new(read_ahead(batches)?),
                _ => Box::new(batches),
            };
        }
    }

    fn open(&mut self, index: usize) -> Result<Current> {
        let (counters, unseen) = (self.scanning.as_ref().map(|scan| &scan.counters), Arc::default());
        let file = self.files.open(index, &self.layout.targets, counters)?;
        let filter = self.layout.filter(self.scanning.as_ref().map_or(&Condition::TRUE, |scan| &scan.condition), &file);
        let counters = counters.unwrap_or(&unseen);
        counters.files_read.fetch_add(1, Ordering::Relaxed);
        let read = self.readers.iter().filter_map(|reader| file.places[reader.position]).collect();
        let parts = file.source.parts(&filter, counters)?.into();
        Ok(Current { file, filter, read, parts, batches: Box::new(std::iter::empty()) })
    }

    fn bind(&mut self, rows: Batch) -> Result<()> {
        let Current { file, filter, .. } = self.current.as_ref().expect("a file is open");
        let (mut arrays, mut converted) = (rows.columns.iter(), Vec::new());
        for reader in &mut self.readers {
            let Some((place, array)) = file.places[reader.position].and_then(|place| Some((place, arrays.next()?)))
            else {
                reader.bound = Bound::Absent;
                continue;
            };
            let field = &file.source.fields()[place];
            // Respelling `jsonb` only to parse it again would be slower than its input function.
            let native = self.layout.natives[reader.position].as_ref().filter(|(it, _)| it.spelling != Spelling::Jsonb);
            reader.bound = match native
                .and_then(|(native, _)| native.conversion_from(field)?.apply(array))
                .zip(reader.decoder.as_mut())
            {
                Some((array, decoder)) => {
                    decoder.bind(&array);
                    converted.push((place as FieldId, array));
                    Bound::InDecoder
                }
                None => Bound::Literals(Box::new(Literals::new(field, array).map_err(|reason| {
                    unfit(reason).within(format!("cannot read \"{}\": column \"{}\"", file.source.url(), field.name()))
                })?)),
            };
        }
        let column = |id| converted.iter().find(|(place, _)| *place == id).map(|(_, array)| array.clone());
        self.wanted = filter.keep(rows.rows(), column);
        (self.pending, self.positions) = (0..rows.rows(), rows.row_ids);
        Ok(())
    }
}

fn unfit(reason: Unfit) -> Error {
    match reason.downcast::<coldfront_archiver::Error>() {
        Ok(explained) => (*explained).into(),
        Err(reason) => Error::new(SqlState::ERRCODE_DATA_EXCEPTION, reason.to_string().replace('\0', "")),
    }
}

impl Reader {
    fn read_text(&self, row: usize, shape: &Shape, text: &mut String) -> Result<Option<Datum>> {
        text.clear();
        match &self.bound {
            Bound::Literals(literals) if literals.write(row, shape, text).map_err(unfit)? => {
                self.input.read(Some(text)).map(Some)
            }
            _ if self.checks_nulls => self.input.read(None).map(|_| None),
            _ => Ok(None),
        }
    }
}
