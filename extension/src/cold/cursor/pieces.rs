//! Chooses how a cursor reads one file: by pages, by row groups, by a search, or from a key table.

use std::ops::Range;

use coldfront_archiver::{Filter, PAGE_ROWS, ReadCounters, RowId};

use super::{FEW_ROWS, FileCursor, Piece};
use crate::cold::files::ColdFile;
use crate::cold::keyed::Lookups;
use crate::cold::pages::pages_of;
use crate::pg::error::Result;
use crate::pg::predicate;

/// A selection this small is a lookup, and goes through the page cache. Anything larger is streamed.
const LOOKUP_ROWS: u64 = 8 * PAGE_ROWS;
/// Testing a row in the executor takes as long as filtering this many in their page.
const ROWS_FILTERED_PER_ROW_TESTED: usize = 8;

impl FileCursor<'_> {
    /// Chooses how to read those of the current file's rows with these ids that may match.
    pub(super) fn select(&mut self, file: &ColdFile, row_ids: &Range<RowId>, filter: &Filter) -> Result<Vec<Piece>> {
        let (reader, counters, uncounted) = (file.reader()?, &self.counters, ReadCounters::default());
        let is_first_claim = row_ids.start == file.data.first_row_id;
        let mut ranges = reader.select(filter, if is_first_claim { counters } else { &uncounted })?;
        if *row_ids != file.row_ids() {
            let claimed = reader.positions_of(row_ids.clone(), counters)?;
            ranges = ranges
                .iter()
                .map(|it| it.start.max(claimed.start)..it.end.min(claimed.end))
                .filter(|it| !it.is_empty())
                .collect();
        }
        let selected: u64 = ranges.iter().map(|range| range.end - range.start).sum();
        if let Some(search) = self.search.as_ref().filter(|search| search.field(file).is_some()) {
            return Ok(search.parts(&reader, &ranges, counters)?.into_iter().map(Piece::Searched).collect());
        }
        let lookups = &mut self.lookups[self.file as usize];
        let fields = &self.decoder.as_ref().expect("made with the segment").1.fields;
        if self.claims.is_none() && lookups.call_for_table(file, fields, filter, selected) {
            predicate::read_table(self.leaf, self.snapshot);
            let deleted = self.list.deleted_rows(file, self.snapshot, Some(self.leaf));
            *lookups = Lookups::keyed(file, fields, filter.key(), &deleted, counters)?;
        }
        let most = FEW_ROWS.max(selected as usize / ROWS_FILTERED_PER_ROW_TESTED);
        if let Some(rows) = lookups.table().and_then(|table| table.find(filter, most)) {
            return Ok(vec![Piece::Keyed(rows)]);
        }
        // Even a lookup that statistics answer takes some time.
        lookups.note_decoded(file, &filter.fields(), selected.max(PAGE_ROWS / 8));
        Ok(if selected <= LOOKUP_ROWS {
            pages_of(&reader, &ranges, counters)?.into_iter().map(Piece::Page).collect()
        } else {
            reader.by_row_group(&ranges, counters)?.into_iter().map(|(_, part)| Piece::RowGroup(part)).collect()
        })
    }

    /// Forgets the pieces after the current one that statistics show to have no row within the search's limit.
    pub(super) fn drop_outranked_pieces(&mut self, file: &ColdFile) -> Result<()> {
        let bound = self.search.as_ref().expect("a search").bound(file);
        let within = file.reader()?.select(&bound, &ReadCounters::default())?;
        let overlaps = |range: &Range<u64>| {
            within.get(within.partition_point(|it| it.end <= range.start)).is_some_and(|it| it.start < range.end)
        };
        let is_outranked = |piece: &mut Piece| matches!(piece, Piece::Searched(ranges) if !ranges.iter().any(overlaps));
        self.segment.pieces.extract_if(self.piece as usize + 1.., is_outranked).for_each(drop);
        Ok(())
    }
}
