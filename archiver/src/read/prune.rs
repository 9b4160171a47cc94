//! Finds the rows that may match a filter without reading any: by row groups' statistics, then by their Bloom filters,
//! then by the statistics of pages.

use std::ops::Range;

use parquet::basic::{ConvertedType, Type as PhysicalType};
use parquet::bloom_filter::Sbbf;
use parquet::schema::types::ColumnDescriptor;

use super::blocks::Blocks;
use super::footer::{Chunk, Footer};
use super::{ReadCounters, count};
use crate::error::Result;
use crate::filter::{Filter, Scalar};

pub(super) fn select(
    footer: &Footer,
    blocks: &Blocks,
    filter: &Filter,
    counters: &ReadCounters,
) -> Result<Vec<Range<u64>>> {
    let candidates: Vec<usize> = (0..footer.row_groups.len())
        .filter(|&row_group| {
            filter.may_hold(&mut |field, condition| {
                footer.column(field).is_none_or(|column| footer.chunk(column, row_group).statistics.admits(condition))
            })
        })
        .collect();
    load_bloom_filters(footer, blocks, filter, &candidates, counters)?;

    let mut selected = Vec::new();
    let mut skipped = footer.row_groups.len();
    for row_group in candidates {
        if passes_bloom_filters(footer, filter, row_group) {
            let ranges = narrow(footer, filter, row_group, vec![footer.row_groups[row_group].clone()]);
            skipped -= usize::from(!ranges.is_empty());
            selected.extend(ranges);
        }
    }
    count(&counters.row_groups_skipped, skipped);
    count(&counters.row_groups_read, footer.row_groups.len() - skipped);
    Ok(selected)
}

/// Fetches, all at once, the Bloom filters that the filter can use and that are not loaded yet.
fn load_bloom_filters(
    footer: &Footer,
    blocks: &Blocks,
    filter: &Filter,
    row_groups: &[usize],
    counters: &ReadCounters,
) -> Result<()> {
    let mut missing: Vec<(&Chunk, Range<u64>)> = Vec::new();
    filter.for_each_condition(&mut |field, condition| {
        if let (Some(column), Some(_)) = (footer.column(field), condition.wanted_values()) {
            let chunks = row_groups.iter().map(|&row_group| footer.chunk(column, row_group));
            let unloaded = chunks.filter(|chunk| chunk.bloom_filter.get().is_none());
            missing.extend(unloaded.filter_map(|chunk| Some((chunk, chunk.bloom_filter_range.clone()?))));
        }
    });
    if missing.is_empty() {
        return Ok(());
    }
    let fetched = blocks.receive(blocks.request(missing.iter().map(|(_, range)| range.clone()))?, counters)?;
    for (chunk, range) in missing {
        let bytes = fetched.slice(range)?;
        if chunk.bloom_filter.set(Sbbf::from_bytes(&bytes).map_err(|error| blocks.damaged(error))?).is_ok() {
            footer.add_memory(bytes.len());
        }
    }
    Ok(())
}

fn passes_bloom_filters(footer: &Footer, filter: &Filter, row_group: usize) -> bool {
    filter.may_hold(&mut |field, condition| {
        let (Some(column), Some(values)) = (footer.column(field), condition.wanted_values()) else { return true };
        footer.chunk(column, row_group).bloom_filter.get().is_none_or(|bloom_filter| {
            let descriptor = footer.chunk_metadata(column, row_group).column_descr();
            values.iter().any(|value| may_contain(bloom_filter, descriptor, value))
        })
    })
}

/// The filter holds hashes of values in their physical form.
fn may_contain(bloom_filter: &Sbbf, column: &ColumnDescriptor, value: &Scalar) -> bool {
    let is_decimal = column.converted_type() == ConvertedType::DECIMAL;
    match (value, column.physical_type()) {
        (Scalar::Int(value), PhysicalType::INT32) => {
            i32::try_from(*value).is_ok_and(|value| bloom_filter.check(&value))
        }
        (Scalar::Int(value), PhysicalType::INT64) => {
            i64::try_from(*value).is_ok_and(|value| bloom_filter.check(&value))
        }
        (Scalar::Int(value), PhysicalType::FIXED_LEN_BYTE_ARRAY) if is_decimal => {
            bloom_filter.check(&value.to_be_bytes()[16 - column.type_length() as usize..])
        }
        (Scalar::Bytes(value), PhysicalType::BYTE_ARRAY | PhysicalType::FIXED_LEN_BYTE_ARRAY) if !is_decimal => {
            bloom_filter.check(value.as_slice())
        }
        _ => true,
    }
}

/// The parts of `ranges` that lie in pages which may match.
fn narrow(footer: &Footer, filter: &Filter, row_group: usize, ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    let mut narrowed = Vec::new();
    match filter {
        Filter::All(parts) => return parts.iter().fold(ranges, |ranges, part| narrow(footer, part, row_group, ranges)),
        Filter::Any(parts) => {
            let mut found: Vec<_> =
                parts.iter().flat_map(|part| narrow(footer, part, row_group, ranges.clone())).collect();
            found.sort_unstable_by_key(|range| range.start);
            found.into_iter().for_each(|range| append(&mut narrowed, range));
        }
        Filter::Compare(field, ..) | Filter::In(field, _) | Filter::IsNull(field) | Filter::IsNotNull(field) => {
            let Some(column) = footer.column(*field) else { return ranges };
            let pages = footer.pages(column, row_group);
            for range in ranges {
                let first = pages.partition_point(|(rows, _)| rows.end <= range.start);
                for (rows, statistics) in pages[first..].iter().take_while(|(rows, _)| rows.start < range.end) {
                    if statistics.admits(filter) {
                        append(&mut narrowed, rows.start.max(range.start)..rows.end.min(range.end));
                    }
                }
            }
        }
    }
    narrowed
}

/// Adds a range that starts no earlier than the last one, joining the two if they touch.
fn append(ranges: &mut Vec<Range<u64>>, range: Range<u64>) {
    match ranges.last_mut() {
        Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
        _ => ranges.push(range),
    }
}
