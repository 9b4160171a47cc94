//! Gathers a leaf's rows into Arrow batches of a layout.

use std::ops::Range;

use coldfront_archiver::{Field, PAGE_ROWS};
use pgrx::pg_sys::Oid;

use crate::catalog::layout::Layout;
use crate::pg::deform::Deformed;
use crate::pg::error::Result;
use crate::pg::memory::Scratch;
use crate::pg::slot::Values;
use crate::types::{Encoder, Printing, StoredType, Unprinted};

const BATCH_ROWS: usize = PAGE_ROWS as usize;
const BATCH_BYTES: usize = 8 << 20;

pub struct BatchBuilder {
    fields: Vec<FieldBuilder>,
    /// The fields that cannot take every value.
    selective: Vec<usize>,
    rows: usize,
    memory: Scratch,
}

struct FieldBuilder {
    /// The position of its column in the leaf's rows.
    index: usize,
    encoder: Encoder,
    printing: Option<Printing>,
}

impl BatchBuilder {
    pub fn new(layout: &Layout, leaf: Oid) -> Result<Self> {
        let numbers = layout.numbers_in(leaf);
        Self::of_fields(layout.file_fields().map(|(position, field)| {
            let index = usize::try_from(numbers[position] - 1).expect("a leaf has its table's columns");
            (index, &layout.columns[position].stored, field)
        }))
    }

    /// Each field comes with the position of its column in the rows.
    pub fn of_fields<'a>(fields: impl Iterator<Item = (usize, &'a StoredType, Field)>) -> Result<Self> {
        let fields = fields.map(|(index, stored, field)| {
            let (encoder, printing) = Encoder::deferring(stored, &field)?;
            Ok(FieldBuilder { index, encoder, printing })
        });
        let fields: Vec<_> = fields.collect::<Result<_>>()?;
        let selective = (0..fields.len()).filter(|&position| fields[position].encoder.may_refuse()).collect();
        Ok(Self { fields, selective, rows: 0, memory: Scratch::new(c"ColdFront encoding") })
    }

    /// Whether Iceberg has an exact form for every value of the row.
    #[inline]
    pub fn can_store(&mut self, row: Values) -> bool {
        self.first_refused(row).is_none()
    }

    /// The position of a value that it has none for.
    #[inline]
    pub fn first_refused(&mut self, row: Values) -> Option<usize> {
        self.memory.reset();
        let mut fields = self.selective.iter().map(|&position| &self.fields[position]);
        let is_refused =
            |field: &&FieldBuilder| row.get(field.index).is_some_and(|value| !field.encoder.can_store(value));
        self.memory.run(|| fields.find(is_refused)).map(|field| field.index)
    }

    /// Adds a row that [`Self::can_store`] has just accepted, and returns whether the batch is full.
    #[inline]
    pub fn push(&mut self, row: Values) -> Result<bool> {
        self.memory.run(|| self.fields.iter_mut().try_for_each(|field| field.encoder.push(row.get(field.index))))?;
        self.rows += 1;
        // Only a row that needed memory, as for detoasting, can be large.
        let may_be_large = self.rows.is_multiple_of(64) || !self.memory.is_empty();
        Ok(self.room() == 0 || may_be_large && self.is_large())
    }

    /// The rows, in ascending order, that must be taken one by one: they may be large, or cannot be stored.
    pub fn find_exceptions(&mut self, rows: &Deformed) -> Vec<usize> {
        let mut is_exception: Vec<bool> = rows.toasted().collect();
        for FieldBuilder { index, encoder, .. } in self.selective.iter().map(|&position| &self.fields[position]) {
            self.memory.reset();
            self.memory.run(|| {
                for (is_exception, value) in is_exception.iter_mut().zip(rows.column(*index)) {
                    *is_exception = *is_exception || value.is_some_and(|value| !encoder.can_store(value));
                }
            });
        }
        (0..is_exception.len()).filter(|&row| is_exception[row]).collect()
    }

    /// Adds rows that are not exceptions and that there is room for, and returns whether the batch is full.
    pub fn push_all(&mut self, rows: &Deformed, range: Range<usize>) -> Result<bool> {
        self.memory.reset();
        let push = |field: &mut FieldBuilder| field.encoder.push_all(&rows.column(field.index)[range.clone()]);
        self.memory.run(|| self.fields.iter_mut().try_for_each(push))?;
        self.rows += range.len();
        Ok(self.room() == 0 || self.is_large())
    }

    /// For how many more rows.
    pub fn room(&self) -> usize {
        BATCH_ROWS - self.rows
    }

    fn is_large(&self) -> bool {
        self.fields.iter().map(|field| field.encoder.bytes()).sum::<usize>() >= BATCH_BYTES
    }

    pub fn take(&mut self) -> Unprinted {
        let columns = self.fields.iter_mut().map(|field| (field.encoder.finish(), field.printing));
        Unprinted::new(columns.collect(), std::mem::take(&mut self.rows))
    }
}
