//! Hash tables of whole files, for a scan that is started again and again with another key.
//!
//! A nested loop or a correlated subquery would otherwise decode the same pages for every outer row. A file's table is
//! built once its lookups have cost about what building it does, so a few lookups never pay for one. It lasts
//! as long as the scan, and holds only the rows that the scan's snapshot sees.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use coldfront_archiver::{FieldId, Filter, KeyTable, KeyTableSource, ReadCounters};
use roaring::RoaringTreemap;

use super::files::ColdFile;
use crate::pg::error::Result;
use crate::settings;

static BYTES_HELD: AtomicUsize = AtomicUsize::new(0);

/// What all the tables of a backend may take together, in bytes.
pub fn memory_for_key_tables() -> usize {
    settings::memory_limit() / 2
}

/// A part of that memory.
#[derive(Default)]
pub(super) struct Share(AtomicUsize);

impl Drop for Share {
    fn drop(&mut self) {
        BYTES_HELD.fetch_sub(*self.0.get_mut(), Relaxed);
    }
}

/// How one scan has fared with one file.
pub(super) enum Lookups {
    /// With the [`effort`] that they have taken so far.
    Direct(u64),
    Keyed {
        table: Box<KeyTable>,
        _memory: Share,
    },
    /// There was no memory for a table.
    TooLarge,
}

/// A measure of the time that decoding some rows takes: their stored bytes, and one for each value.
fn effort(file: &ColdFile, fields: &[FieldId], rows: u64) -> u64 {
    let bytes = fields.iter().filter_map(|&field| file.data.statistics.column(field)).map(|column| column.bytes);
    rows * fields.len() as u64 + rows * bytes.sum::<u64>() / file.data.rows
}

impl Lookups {
    pub fn note_decoded(&mut self, file: &ColdFile, fields: &[FieldId], rows: u64) {
        if let Self::Direct(spent) = self {
            *spent += effort(file, fields, rows);
        }
    }

    /// Whether to build a table of `fields` rather than test so many rows. The first lookup may be the only one.
    pub fn call_for_table(&self, file: &ColdFile, fields: &[FieldId], filter: &Filter, rows: u64) -> bool {
        let Self::Direct(spent @ 1..) = *self else { return false };
        let key = filter.key();
        !key.is_empty()
            && key.iter().all(|field| fields.contains(field))
            && spent + effort(file, &filter.fields(), rows) >= effort(file, fields, file.data.rows)
    }

    pub fn table(&self) -> Option<&KeyTable> {
        if let Self::Keyed { table, .. } = self { Some(table) } else { None }
    }

    /// Reads `fields`, among which is the key, of all the file's rows.
    pub fn keyed(
        file: &ColdFile,
        fields: &[FieldId],
        key: Vec<FieldId>,
        deleted: &RoaringTreemap,
        counters: &Arc<ReadCounters>,
    ) -> Result<Self> {
        let (memory, most) = (Share::default(), memory_for_key_tables());
        let reserve = |bytes| {
            memory.0.fetch_add(bytes, Relaxed);
            BYTES_HELD.fetch_add(bytes, Relaxed) + bytes <= most
        };
        let (file, threads) = (&file.reader()?, settings::max_threads());
        let table = KeyTableSource { file, deleted, reserve: &reserve, threads, counters }.read(fields, key)?;
        Ok(table.map_or(Self::TooLarge, |table| Self::Keyed { table: Box::new(table), _memory: memory }))
    }
}
