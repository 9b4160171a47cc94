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
/// Reading one row takes about as long as decoding whole pages of this many stored bytes.
const BYTES_PER_VISIT: u64 = 256 << 10;

/// A file, some positions within one of its pages, and a field.
type Part = (u128, Range<u64>, FieldId);
/// How often other rows of a page were asked for, and the last of them.
type Visits = (u64, Range<usize>);

thread_local! {
    static PAGES: RefCell<Lru<Part, ArrayRef>> = RefCell::new(Lru::new(CACHE_BYTES));
    /// By file and first position.
    static VISITS: RefCell<Lru<(u128, u64), Visits>> = RefCell::new(Lru::new(CACHE_BYTES / 64));
}

pub fn forget() {
    PAGES.with_borrow_mut(Lru::clear);
    VISITS.with_borrow_mut(Lru::clear);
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
    read_part(file, page, 0..(page.end - page.start) as usize, fields, counters)
}

/// Reads these rows of a page, or all of it once that is quicker than coming back for more. Also says where in the page
/// the batch starts.
pub fn read_rows(
    file: &ColdFile,
    page: &Range<u64>,
    rows: Range<usize>,
    fields: &[FieldId],
    counters: &Arc<ReadCounters>,
) -> Result<(Batch, usize)> {
    let key = (file.identity(), page.start);
    let earlier_visits = VISITS.with_borrow_mut(|visits| {
        let count = visits.get(&key).map_or(0, |(count, last)| count + u64::from(last != rows));
        visits.insert(key, (count, rows.clone()), size_of::<Visits>() + size_of_val(&key));
        count
    });
    if earlier_visits * BYTES_PER_VISIT > PAGE_ROWS * file.data.bytes / file.data.rows {
        return Ok((read_page(file, page, fields, counters)?, 0));
    }
    Ok((read_part(file, page, rows.clone(), fields, counters)?, rows.start))
}

fn read_part(
    file: &ColdFile,
    page: &Range<u64>,
    rows: Range<usize>,
    fields: &[FieldId],
    counters: &Arc<ReadCounters>,
) -> Result<Batch> {
    let part = page.start + rows.start as u64..page.start + rows.end as u64;
    let key = |field| (file.identity(), part.clone(), field);
    let wanted = || fields.iter().copied().chain([ROW_ID_FIELD]);
    let mut arrays: Vec<_> = PAGES.with_borrow_mut(|pages| {
        let cached = |field| {
            let whole = |pages: &mut Lru<_, ArrayRef>| pages.get(&(file.identity(), page.clone(), field));
            pages.get(&key(field)).or_else(|| Some(whole(pages)?.slice(rows.start, rows.len())))
        };
        wanted().map(cached).collect()
    });
    if arrays.iter().any(Option::is_none) {
        let missing: Vec<_> =
            fields.iter().zip(&arrays).filter(|(_, array)| array.is_none()).map(|(&field, _)| field).collect();
        let mut batches = file.reader()?.read(&missing, std::slice::from_ref(&part), None, counters)?;
        let batch = batches.next().expect("a page has rows")?;
        assert_eq!(batch.rows(), rows.len(), "a page is one batch");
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
