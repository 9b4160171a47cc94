//! Turns a file's columns into rows of the leaf as it is today.

use arrow_array::ArrayRef;
use coldfront_archiver::FieldId;

use super::files::{ColdFile, LeafFiles};
use crate::pg::error::Result;
use crate::pg::memory::Scratch;
use crate::pg::relation::Columns;
use crate::pg::slot::{RowBuffer, Values};
use crate::types::Decoder;

pub struct RowDecoder {
    /// The fields to read, in the order that `bind` takes them.
    pub fields: Vec<FieldId>,
    decoders: Vec<(usize, Decoder)>,
    row: RowBuffer,
    /// Holds the values of columns that are newer than the file.
    _constants: Option<Scratch>,
}

impl RowDecoder {
    /// Decodes the `wanted` columns, or all; the others are NULL. It serves any file with the same columns.
    pub fn new(list: &LeafFiles, file: &ColdFile, columns: Columns, wanted: Option<&[i16]>) -> Result<Self> {
        let (mut fields, mut decoders, mut constants) = (Vec::new(), Vec::new(), None);
        let mut row = RowBuffer::new(columns.width());
        for column in (1..=columns.width() as i16)
            .filter(|it| wanted.is_none_or(|wanted| wanted.contains(it)))
            .filter_map(|it| columns.get(it))
        {
            let index = column.number as usize - 1;
            if let Some(held) = file.column(column.number) {
                fields.push(held.field.id);
                decoders.push((index, Decoder::new(&held.stored, column.type_oid, column.typmod)?));
            } else if let Some(value) = list.value_in_older_files(columns, &column)? {
                let memory: &Scratch = constants.get_or_insert_with(|| Scratch::new(c"ColdFront added columns"));
                row.set(index, Some(memory.run(|| value.datum(column.type_oid))));
            }
        }
        Ok(Self { fields, decoders, row, _constants: constants })
    }

    pub fn bind(&mut self, arrays: &[ArrayRef]) {
        self.decoders.iter_mut().zip(arrays).for_each(|((_, decoder), array)| decoder.bind(array));
    }

    /// A row of the bound arrays, in the current memory context.
    #[inline]
    pub fn decode(&mut self, row: usize) -> Result<Values<'_>> {
        for (index, decoder) in &self.decoders {
            self.row.set(*index, decoder.get(row)?);
        }
        Ok(self.row.values())
    }
}
