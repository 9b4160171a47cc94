//! Rows as they come out of a file.

use arrow_array::{ArrayRef, BooleanArray, UInt64Array};
use arrow_buffer::{BooleanBuffer, ScalarBuffer};
use arrow_select::filter::FilterBuilder;
use roaring::RoaringTreemap;

use crate::arrays::native;
use crate::error::Result;
use crate::schema::RowId;

#[derive(Debug, Clone)]
pub struct Batch {
    pub columns: Vec<ArrayRef>,
    /// Ascending.
    pub row_ids: ScalarBuffer<RowId>,
}

impl Batch {
    pub fn rows(&self) -> usize {
        self.row_ids.len()
    }

    /// Drops the rows whose ids are in `deleted`.
    pub fn without(self, deleted: &RoaringTreemap) -> Result<Batch> {
        let Some(&first) = self.row_ids.first() else { return Ok(self) };
        let mut deleted = deleted.iter();
        deleted.advance_to(first);
        let mut next = deleted.next();
        if next.is_none_or(|next| next > self.row_ids[self.rows() - 1]) {
            return Ok(self);
        }
        let kept = BooleanBuffer::collect_bool(self.rows(), |row| {
            let id = self.row_ids[row];
            if next.is_some_and(|next| next < id) {
                next = deleted.next();
            }
            if next.is_some_and(|next| next < id) {
                deleted.advance_to(id);
                next = deleted.next();
            }
            next != Some(id)
        });
        self.keep(kept)
    }

    pub(crate) fn keep(self, kept: BooleanBuffer) -> Result<Batch> {
        let filter = FilterBuilder::new(&BooleanArray::new(kept, None)).optimize().build();
        Ok(Batch {
            columns: self.columns.iter().map(|column| Ok(filter.filter(column)?)).collect::<Result<_>>()?,
            row_ids: native(&filter.filter(&UInt64Array::new(self.row_ids, None))?),
        })
    }
}
