//! Batches whose `jsonb` and `numeric` columns still hold PostgreSQL's binary form. Printing that is the dearest part of
//! encoding a row, and needs nothing of PostgreSQL, so any thread can do it.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryViewArray};
use coldfront_archiver::{Batch, Error, Place, Result, RowId};

use super::mapping::Form;
use super::strings::Strings;
use super::{jsonb, numeric};

/// Text can be thousands of times as long as the binary form, so a batch is passed on in parts of about this much.
const PART_BYTES: usize = 8 << 20;

#[derive(Clone, Copy)]
pub enum Printing {
    Jsonb,
    Numeric,
}

impl Printing {
    pub(super) fn of(form: &Form) -> Option<Self> {
        match form {
            Form::Jsonb => Some(Self::Jsonb),
            Form::Numeric => Some(Self::Numeric),
            _ => None,
        }
    }
}

/// Yields the finished columns of a batch, with their number of rows, in one part or several.
pub struct Unprinted {
    columns: Vec<(ArrayRef, Option<Printing>)>,
    rows: usize,
    done: usize,
}

impl Unprinted {
    pub fn new(columns: Vec<(ArrayRef, Option<Printing>)>, rows: usize) -> Self {
        Self { columns, rows, done: 0 }
    }

    pub fn with_row_ids(self, row_ids: Vec<RowId>) -> impl Iterator<Item = Result<Batch>> {
        let mut row_ids = row_ids.into_iter();
        self.map(move |part| {
            part.map(|(columns, rows)| Batch { columns, row_ids: row_ids.by_ref().take(rows).collect() })
        })
    }

    fn next_part(&mut self) -> Result<(Vec<ArrayRef>, usize)> {
        let sources =
            self.columns.iter().filter_map(|(array, printing)| printing.map(|it| (array.as_binary_view(), it)));
        let mut texts: Vec<_> = sources.map(|source| (source, Strings::new(true))).collect();
        let (start, mut printer) = (self.done, jsonb::Printer::default());
        for ((array, _), text) in &mut texts {
            text.reserve(array.data_buffers().iter().map(|buffer| buffer.len()).sum());
        }
        while self.done < self.rows && texts.iter().map(|(_, text)| text.memory()).sum::<usize>() < PART_BYTES {
            let row = self.done;
            self.done += 1;
            for ((array, printing), text) in &mut texts {
                text.add(|out| match printing {
                    _ if array.is_null(row) => {}
                    Printing::Jsonb => printer.write_text(with_what_follows(array, row), out),
                    Printing::Numeric => numeric::write_text(array.value(row), out),
                });
            }
        }
        let (rows, mut texts) = (self.done - start, texts.into_iter());
        let columns = self.columns.iter().map(|(array, printing)| {
            let part = array.slice(start, rows);
            let Some((_, mut text)) = printing.and_then(|_| texts.next()) else { return Ok(part) };
            text.check().map_err(|flaw| Error::Internal(format!("the text of a jsonb value is {flaw}")))?;
            Ok(text.finish(part.nulls().cloned()))
        });
        Ok((columns.collect::<Result<_>>()?, rows))
    }
}

#[inline]
fn with_what_follows(array: &BinaryViewArray, row: usize) -> &[u8] {
    let Place { bytes, offset, .. } = Place::of(array, row);
    &bytes[offset..]
}

impl Iterator for Unprinted {
    type Item = Result<(Vec<ArrayRef>, usize)>;

    fn next(&mut self) -> Option<Self::Item> {
        (self.done < self.rows).then(|| self.next_part())
    }
}
