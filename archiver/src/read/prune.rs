//! Finds the rows that may match a filter without reading any: by row groups' statistics, then by their Bloom filters,
//! then by the statistics of pages.

use std::ops::Range;

use parquet::basic::{ConvertedType, Type as PhysicalType};
use parquet::bloom_filter::Sbbf;
use parquet::schema::types::ColumnDescriptor;

use super::blocks::Request;
use super::footer::{Chunk, Footer};
use super::origin::Origin;
use super::{ReadCounters, count};
use crate::data_file::PAGE_ROWS;
use crate::error::Result;
use crate::filter::{Filter, Scalar};

pub(super) fn select(
    footer: &Footer,
    origin: &Origin,
    filter: &Filter,
    counters: &ReadCounters,
) -> Result<Vec<Range<u64>>> {
    let filter = &footer.members.resolve(filter);
    let mut selected = Vec::new();
    let mut skipped = footer.row_groups.len();
    for row_group in Candidates::request(footer, origin, filter)?.receive(counters)? {
        let ranges = narrow(footer, filter, row_group, vec![footer.row_groups[row_group].clone()]);
        skipped -= usize::from(!ranges.is_empty());
        selected.extend(ranges);
    }
    count(&counters.row_groups_skipped, skipped);
    count(&counters.row_groups_read, footer.row_groups.len() - skipped);
    Ok(selected)
}

/// The row groups that may match by what is loaded, and one request for all that could rule out more of their rows.
pub(super) struct Candidates<'a> {
    footer: &'a Footer,
    origin: &'a Origin,
    filter: &'a Filter,
    /// With whether the page index is wanted.
    row_groups: Vec<(usize, bool)>,
    bloom_filters: Vec<(&'a Chunk, Range<u64>)>,
    request: Request,
}

impl<'a> Candidates<'a> {
    pub fn request(footer: &'a Footer, origin: &'a Origin, filter: &'a Filter) -> Result<Self> {
        let (mut row_groups, mut bloom_filters, mut ranges) = (Vec::new(), Vec::new(), Vec::new());
        for row_group in 0..footer.row_groups.len() {
            if !passes_statistics(footer, filter, row_group) || !passes_bloom_filters(footer, filter, row_group) {
                continue;
            }
            let mut wants_pages = false;
            filter.for_each_condition(&mut |field, condition| {
                let Some(column) = footer.column(field) else { return };
                let chunk = footer.chunk(column, row_group);
                if condition.wanted_values().is_some() && chunk.bloom_filter.get().is_none() {
                    bloom_filters.extend(chunk.bloom_filter_range.clone().map(|range| (chunk, range)));
                }
                wants_pages |= footer.has_page_statistics(column, row_group) && !chunk.statistics.ensures(condition);
            });
            let rows = &footer.row_groups[row_group];
            wants_pages &= rows.end - rows.start > PAGE_ROWS;
            if wants_pages {
                ranges.extend(footer.missing_page_index(row_group));
            }
            row_groups.push((row_group, wants_pages));
        }
        let request = origin.request(ranges.into_iter().chain(bloom_filters.iter().map(|(_, range)| range.clone())))?;
        Ok(Self { footer, origin, filter, row_groups, bloom_filters, request })
    }

    /// The row groups that pass their Bloom filters too.
    pub fn receive(self, counters: &ReadCounters) -> Result<Vec<usize>> {
        let Self { footer, origin, filter, mut row_groups, .. } = self;
        let fetched = origin.receive(self.request, counters)?;
        if !self.bloom_filters.is_empty() {
            for (chunk, range) in self.bloom_filters {
                let bytes = fetched.slice(range)?;
                if chunk.bloom_filter.set(Sbbf::from_bytes(&bytes).map_err(|error| origin.damaged(error))?).is_ok() {
                    footer.add_memory(bytes.len());
                }
            }
            row_groups.retain(|&(row_group, _)| passes_bloom_filters(footer, filter, row_group));
        }
        for &(row_group, _) in row_groups.iter().filter(|(_, wants_pages)| *wants_pages) {
            footer.load_page_index(row_group, &fetched).map_err(|error| origin.damaged(error))?;
        }
        Ok(row_groups.into_iter().map(|(row_group, _)| row_group).collect())
    }
}

fn passes_statistics(footer: &Footer, filter: &Filter, row_group: usize) -> bool {
    filter.may_hold(&mut |field, condition| {
        footer.column(field).is_none_or(|column| footer.chunk(column, row_group).statistics.admits(condition))
    })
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
        condition => {
            let pages = condition.field().and_then(|field| footer.pages(footer.column(field)?, row_group));
            let Some(pages) = pages else { return ranges };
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
