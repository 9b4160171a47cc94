//! Reads CSV as PostgreSQL does, where only an unquoted cell can be NULL, but passes over what spreadsheets add.
//!
//! A line of only delimiters is a spreadsheet's blank line, but also a row of NULLs. It is a row wherever an export of
//! ours could have written it: see [`CsvStyle`](super::CsvStyle) for how those with a header avoid it.

use std::io::BufRead;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow_schema::FieldRef;
use csv_core::{ReadFieldResult, ReaderBuilder};

use super::dialect::Dialect;
use super::matching::Target;
use super::meaning::Meaning;
use super::source::{Batches, Failure, Reader, too_large};
use super::text::{self, Text, malformed, not_utf8};
use super::{MAX_COLUMNS, MAX_ROW_BYTES, Options};
use crate::error::{Error, Fault, Result};
use crate::store::Object;

pub(super) struct File {
    object: Object,
    options: Options,
    dialect: Dialect,
    fields: Vec<FieldRef>,
    /// Whether an export would have written a row of NULLs as more than delimiters.
    marks_null_rows: bool,
    skipped: Arc<AtomicU64>,
}

impl File {
    pub fn open(object: &Object, options: &Options, targets: &[Target]) -> Result<Self> {
        let dialect = Dialect::detect(object, options, targets)?;
        let fields = dialect.names.iter().map(|name| Meaning::CsvCell(options.notation).cells(name)).collect();
        let marks_null_rows = dialect.has_header && targets.iter().any(|target| target.shape.is_never_empty());
        let mut options = options.clone();
        options.trim = Some(dialect.trims);
        Ok(Self { object: object.clone(), options, dialect, fields, marks_null_rows, skipped: Arc::default() })
    }

    pub fn has_header(&self) -> bool {
        self.dialect.has_header
    }
}

impl Reader for File {
    fn fields(&self) -> &[FieldRef] {
        &self.fields
    }

    fn empty_rows_skipped(&self) -> u64 {
        self.skipped.load(Ordering::Relaxed)
    }

    fn read(&self, _: usize, columns: &[usize]) -> Result<Batches, Failure> {
        let mut records = Records::open(&self.object, &self.options, self.dialect.delimiter)?;
        for _ in 0..self.dialect.rows_before_data {
            records.advance()?;
        }
        let (width, null, columns) = (self.fields.len(), self.options.null.clone(), columns.to_vec());
        let fields = columns.iter().map(|&column| self.fields[column].clone()).collect();
        let (keeps, marks_null_rows, skipped) =
            (self.options.keeps_empty_rows, self.marks_null_rows, Arc::clone(&self.skipped));
        Ok(text::batches(fields, move |builders| {
            while records.advance()? {
                let is_empty = records.is_empty();
                if is_empty && width > 1 && records.cells.len() == 1 {
                    continue;
                } else if is_empty && !keeps.unwrap_or(!marks_null_rows && !records.has_returns) {
                    skipped.fetch_add(1, Ordering::Relaxed);
                    continue;
                } else if records.cells.len() != width && !records.is_padded_from(width) {
                    return Err(records.wrong_width(width));
                }
                for (builder, &column) in builders.iter_mut().zip(&columns) {
                    let (cell, is_quoted) = records.cell(column)?;
                    builder.append_option(Some(cell).filter(|cell| is_quoted || *cell != null));
                }
                return Ok(Some(records.used));
            }
            Ok(None)
        }))
    }
}

/// Splits a file into records, blank lines included.
pub(super) struct Records {
    object: Object,
    input: Text,
    parser: csv_core::Reader,
    quote: u8,
    /// The record's cells, one after another, in the first `used` bytes.
    bytes: Vec<u8>,
    used: usize,
    /// Where each cell ends, and whether it was quoted.
    cells: Vec<(usize, bool)>,
    /// Where the record starts, from 1.
    line: u64,
    blank_lines: u64,
    follows_return: bool,
    /// Whether a line has ended in a carriage return.
    has_returns: bool,
    /// What is dropped around cells.
    padding: &'static [u8],
}

impl Records {
    pub fn open(object: &Object, options: &Options, delimiter: u8) -> Result<Self> {
        let quote = options.quote();
        let escape = options.escape.filter(|&escape| escape != quote);
        let parser = ReaderBuilder::new().delimiter(delimiter).quote(quote).escape(escape).build();
        let (object, input, bytes) = (object.clone(), text::open(object, options)?, vec![0; 1024]);
        let padding: &[u8] = match delimiter {
            _ if options.trim != Some(true) => b"",
            b'\t' => b" ",
            b' ' => b"\t",
            _ => b" \t",
        };
        let cells = Vec::new();
        Ok(Self {
            object,
            input,
            parser,
            quote,
            bytes,
            used: 0,
            cells,
            line: 0,
            blank_lines: 0,
            follows_return: false,
            has_returns: false,
            padding,
        })
    }

    /// Moves to the next record, if there is one.
    pub fn advance(&mut self) -> Result<bool> {
        self.cells.clear();
        self.used = 0;
        // The parser would skip blank lines.
        while let Some(&ending @ (b'\n' | b'\r')) = self.input.fill_buf()?.first() {
            self.input.consume(1);
            self.blank_lines += u64::from(ending == b'\n');
            if !(std::mem::replace(&mut self.follows_return, ending == b'\r') && ending == b'\n') {
                self.cells.push((0, false));
                return Ok(true);
            }
        }
        self.line = self.parser.line() + self.blank_lines;
        if self.input.fill_buf()?.is_empty() {
            return Ok(false);
        }
        while !self.read_cell()? {
            if self.cells.len() == MAX_COLUMNS {
                let reason = format!("line {} has more than {MAX_COLUMNS} columns", self.line);
                return Err(self.object.refuse(Fault::Limit, reason));
            }
        }
        Ok(true)
    }

    /// Gives whether it was the record's last.
    fn read_cell(&mut self) -> Result<bool> {
        let mut was_padded = false;
        while self.input.fill_buf()?.first().is_some_and(|byte| self.padding.contains(byte)) {
            self.input.consume(1);
            was_padded = true;
        }
        let next = self.input.fill_buf()?.first().copied();
        // The parser would skip a line of only padding.
        if was_padded && self.cells.is_empty() && matches!(next, None | Some(b'\n' | b'\r')) {
            self.input.consume(next.map_or(0, |_| 1));
            (self.blank_lines, self.follows_return) =
                (self.blank_lines + u64::from(next == Some(b'\n')), next == Some(b'\r'));
            self.cells.push((0, false));
            return Ok(true);
        }
        let (is_quoted, mut padding_after) = (next == Some(self.quote), 0);
        loop {
            if self.used == self.bytes.len() {
                if self.used >= MAX_ROW_BYTES {
                    return Err(too_large(&self.object, format_args!("line {}", self.line), MAX_ROW_BYTES as u64));
                }
                self.bytes.resize(2 * self.used, 0);
            }
            // A line break at the end of the file ends the record, unless a quote is still open.
            let buffered = self.input.fill_buf()?;
            let (is_at_end, input) = if buffered.is_empty() { (true, &b"\n"[..]) } else { (false, buffered) };
            let (result, read, written) = self.parser.read_field(input, &mut self.bytes[self.used..]);
            self.follows_return = input[..read].ends_with(b"\r");
            if !self.padding.is_empty() {
                let within =
                    &input[..read.saturating_sub(usize::from(matches!(result, ReadFieldResult::Field { .. })))];
                let run = within.iter().rev().take_while(|byte| self.padding.contains(byte)).count();
                padding_after = run + if run == within.len() { padding_after } else { 0 };
            }
            self.input.consume(if is_at_end { 0 } else { read });
            self.used += written;
            if let ReadFieldResult::Field { record_end } = result {
                self.used -= padding_after;
                self.has_returns |= self.follows_return;
                self.cells.push((self.used, is_quoted));
                return Ok(record_end);
            } else if is_at_end {
                return Err(malformed(&self.object, self.line, "opens a quote that is never closed")
                    .with_hint("The file may be cut short. Otherwise, set the option \"quote\" or \"escape\"."));
            }
        }
    }

    fn cell(&self, index: usize) -> Result<(&str, bool)> {
        let start = index.checked_sub(1).map_or(0, |previous| self.cells[previous].0);
        let (end, is_quoted) = self.cells[index];
        Ok((str::from_utf8(&self.bytes[start..end]).map_err(|_| not_utf8(&self.object, self.line))?, is_quoted))
    }

    pub fn to_strings(&self) -> Result<Vec<String>> {
        (0..self.cells.len()).map(|index| Ok(self.cell(index)?.0.to_owned())).collect()
    }

    /// Whether the record has no value, and is not a row of NULLs that one quoted cell marks.
    fn is_empty(&self) -> bool {
        let quoted = || self.cells.iter().filter(|(_, is_quoted)| *is_quoted).count();
        self.bytes[..self.used].trim_ascii_start().is_empty() && (quoted() == 0 || quoted() == self.cells.len().max(2))
    }

    /// Whether it has more cells than this, all of them empty.
    fn is_padded_from(&self, width: usize) -> bool {
        (1..self.cells.len()).contains(&width) && self.bytes[self.cells[width - 1].0..self.used].trim_ascii().is_empty()
    }

    /// Whether an unquoted cell has spaces around it.
    pub fn is_spaced(&self) -> bool {
        (0..self.cells.len())
            .flat_map(|index| self.cell(index))
            .any(|(cell, is_quoted)| !is_quoted && cell != cell.trim_ascii())
    }

    fn wrong_width(&self, width: usize) -> Error {
        malformed(&self.object, self.line, format_args!("has {} columns instead of {width}", self.cells.len()))
            .with_hint("Check the options \"delimiter\" and \"quote\". For rows above the header, set \"skip_rows\".")
    }
}
