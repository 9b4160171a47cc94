//! Decoded pages of files, kept until the transaction ends, so that lookups near each other, and the
//! several reads that one UPDATE makes of a row, decode them once.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{ArrayRef, UInt64Array};
use coldfront_archiver::{Batch, FieldId, PAGE_ROWS, ParquetFile, ROW_ID_FIELD, ReadCounters};

use super::files::ColdFile;
use crate::lru::Lru;
use crate::pg::error::Result;

const CACHE_BYTES: usize = 64 << 20;

thread_local! {
    /// By file, first position and field.
    static PAGES: RefCell<Lru<(u128, u64, FieldId), ArrayRef>> = RefCell::new(Lru::new(CACHE_BYTES));
}

pub fn forget() {
    PAGES.with_borrow_mut(Lru::clear);
}

/// The whole pages that cover these ascending ranges of positions.
pub fn pages_of(reader: &ParquetFile, ranges: &[Range<u64>], counters: &ReadCounters) -> Result<Vec<Range<u64>>> {
    let mut pages: Vec<Range<u64>> = Vec::new();
    if ranges.is_empty() {
        return Ok(pages);
    }
    let groups = reader.row_groups(counters)?;
    for range in ranges {
        let mut position = range.start.max(pages.last().map_or(0, |page| page.end));
        while position < range.end {
            let (group, start) =
                (&groups[groups.partition_point(|group| group.end <= position)], position / PAGE_ROWS * PAGE_ROWS);
            position = group.end.min(start + PAGE_ROWS);
            pages.push(group.start.max(start)..position);
        }
    }
    Ok(pages)
}

/// `page` is one that [`pages_of`] gave.
pub fn read_page(
    file: &ColdFile,
    page: &Range<u64>,
    fields: &[FieldId],
    counters: &Arc<ReadCounters>,
) -> Result<Batch> {
    let key = |field| (file.identity(), page.start, field);
    let wanted = || fields.iter().copied().chain([ROW_ID_FIELD]);
    let mut arrays: Vec<_> = PAGES.with_borrow_mut(|pages| wanted().map(|field| pages.get(&key(field))).collect());
    if arrays.iter().any(Option::is_none) {
        let missing: Vec<_> =
            fields.iter().zip(&arrays).filter(|(_, array)| array.is_none()).map(|(&field, _)| field).collect();
        let mut batches = file.reader()?.read(&missing, std::slice::from_ref(page), None, counters)?;
        let batch = batches.next().expect("a page has rows")?;
        assert_eq!(batch.rows() as u64, page.end - page.start, "a page is one batch");
        let mut read = batch.columns.into_iter().chain([Arc::new(UInt64Array::new(batch.row_ids, None)) as ArrayRef]);
        for (field, place) in wanted().zip(&mut arrays).filter(|(_, place)| place.is_none()) {
            let array = place.insert(read.next().expect("an array per field"));
            PAGES.with_borrow_mut(|pages| pages.insert(key(field), Arc::clone(array), array.get_array_memory_size()));
        }
    }
    let mut columns: Vec<_> = arrays.into_iter().flatten().collect();
    let row_ids = columns.pop().expect("the row ids").as_primitive::<UInt64Type>().values().clone();
    Ok(Batch { columns, row_ids })
}
