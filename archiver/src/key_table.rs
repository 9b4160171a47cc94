//! A whole file in memory, with a hash table that finds its rows by the values of some columns.
//!
//! Like a filter it may find too much, never too little: rows whose keys merely hash alike are found too.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_buffer::ScalarBuffer;
use arrow_select::coalesce::BatchCoalescer;
use roaring::RoaringTreemap;

use crate::arrays::{Values, native};
use crate::error::Result;
use crate::filter::{Comparison, Filter, Scalar};
use crate::read::{ParquetFile, ReadCounters};
use crate::schema::{FieldId, ROW_ID_FIELD, RowId};
use crate::threads::in_parallel;

const END: u32 = u32::MAX;
/// A smaller file is decoded before a thread has started.
const ROWS_PER_THREAD: usize = 50_000;

pub struct KeyTable {
    key: Vec<FieldId>,
    /// Whole columns, in the order that they were asked for.
    pub columns: Vec<ArrayRef>,
    first_row_id: RowId,
    /// Unless they have no gaps.
    row_ids: Option<ScalarBuffer<RowId>>,
    chains: Chains,
}

/// How to read a file into a table.
pub struct KeyTableSource<'a> {
    pub file: &'a Arc<ParquetFile>,
    pub deleted: &'a RoaringTreemap,
    /// Is told of the bytes that are needed as they come, and says whether they may be had.
    pub reserve: &'a (dyn Fn(usize) -> bool + Sync),
    pub threads: usize,
    pub counters: &'a Arc<ReadCounters>,
}

impl KeyTableSource<'_> {
    /// A table of `fields`, among which is the `key`. `None` if memory was refused.
    pub fn read(&self, fields: &[FieldId], key: Vec<FieldId>) -> Result<Option<KeyTable>> {
        let data = self.file.data_file();
        if !(self.reserve)(data.rows as usize * KeyTable::OVERHEAD_PER_ROW) {
            return Ok(None);
        }
        // One thread reads the key and links the rows, while the others read a column each.
        let indexed = key.iter().copied().chain((!data.has_dense_row_ids()).then_some(ROW_ID_FIELD)).collect();
        let others = fields.iter().filter(|field| !key.contains(field)).map(|&field| vec![field]);
        let parts: Vec<Vec<_>> = [indexed].into_iter().chain(others).collect();
        let read = in_parallel(self.threads.min(data.rows as usize / ROWS_PER_THREAD), &parts, |part| {
            let Some(columns) = self.whole_columns(part)? else { return Ok(None) };
            let table = (*part == parts[0]).then(|| self.index(&key, &columns));
            Ok(Some((columns, table)))
        })?;
        let Some(read) = read.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
        let (columns, mut tables): (Vec<_>, Vec<_>) = read.into_iter().unzip();
        let (read_fields, columns) = (parts.concat(), columns.concat());
        let column = |field| Arc::clone(&columns[read_fields.iter().position(|it| it == field).expect("each is read")]);
        Ok(tables.swap_remove(0).map(|table| KeyTable { columns: fields.iter().map(column).collect(), ..table }))
    }

    fn whole_columns(&self, fields: &[FieldId]) -> Result<Option<Vec<ArrayRef>>> {
        let (rows, mut whole) = (self.file.data_file().rows as usize, None);
        for group in self.file.row_groups(self.counters)? {
            for batch in self.file.read(fields, &[group], None, self.counters)? {
                let batch =
                    RecordBatch::try_from_iter_with_nullable(batch?.columns.into_iter().map(|it| ("", it, true)))?;
                if !(self.reserve)(batch.get_array_memory_size()) {
                    return Ok(None);
                }
                whole.get_or_insert_with(|| BatchCoalescer::new(batch.schema(), rows)).push_batch(batch)?;
            }
        }
        Ok(whole.and_then(|mut whole| whole.next_completed_batch()).map(|batch| batch.into_parts().1))
    }

    /// A table without its columns, from those of the key and any row ids after them.
    fn index(&self, key: &[FieldId], columns: &[ArrayRef]) -> KeyTable {
        let (first_row_id, row_ids) =
            (self.file.data_file().first_row_id, columns.get(key.len()).map(|ids| native(ids)));
        let mut table =
            KeyTable { key: key.to_vec(), columns: Vec::new(), first_row_id, row_ids, chains: Chains::default() };
        let has_deletions = !self.deleted.is_empty();
        table.chains =
            Chains::new(&columns[..key.len()], |row| !(has_deletions && self.deleted.contains(table.row_id(row))));
        table
    }
}

impl KeyTable {
    /// What a row takes besides its values.
    pub const OVERHEAD_PER_ROW: usize = 2 * size_of::<u32>();

    #[inline]
    pub fn row_id(&self, row: usize) -> RowId {
        self.row_ids.as_ref().map_or(self.first_row_id + row as u64, |ids| ids[row])
    }

    /// The rows that may match, ascending. `None` if they are more than `most`, or the filter has another key.
    pub fn find(&self, filter: &Filter, most: usize) -> Option<Vec<u32>> {
        let (mut hash, mut key, mut is_same) = (0, self.key.iter(), true);
        filter.for_each_key_part(&mut |field, word| {
            (hash, is_same) = (mix(hash, word), is_same && key.next() == Some(&field))
        });
        let rows: Vec<_> = (is_same && key.len() == 0).then(|| self.chains.of(hash).take(most + 1))?.collect();
        (rows.len() <= most).then_some(rows)
    }
}

/// A chain of rows for each hash.
#[derive(Default)]
struct Chains {
    first: Vec<u32>,
    next: Vec<u32>,
}

impl Chains {
    /// Links the rows that are `wanted` and have no null in their key.
    fn new(key: &[ArrayRef], wanted: impl Fn(usize) -> bool) -> Self {
        // Each place holds its row's hash until the row is linked.
        let mut next = vec![0; key[0].len()];
        for column in key {
            match Values::of(column) {
                Values::I32(values) => mix_all(&mut next, |row| values[row] as u64),
                Values::I64(values) => mix_all(&mut next, |row| values[row] as u64),
                Values::I128(values) => mix_all(&mut next, |row| values[row] as u64),
                Values::Variable(values) => mix_all(&mut next, |row| digest(values.value(row))),
                Values::Fixed(values) => mix_all(&mut next, |row| digest(values.value(row))),
                _ => unreachable!("a filter's key has only integers and bytes"),
            }
        }
        let nulls: Vec<_> = key.iter().filter_map(|column| column.nulls()).collect();
        let mut first = vec![END; next.len().max(1)];
        for row in (0..next.len()).rev().filter(|&row| nulls.iter().all(|nulls| nulls.is_valid(row)) && wanted(row)) {
            let chain = chain_of(next[row], first.len());
            next[row] = std::mem::replace(&mut first[chain], row as u32);
        }
        Self { first, next }
    }

    fn of(&self, hash: u32) -> impl Iterator<Item = u32> {
        let present = |row| Some(row).filter(|&row| row != END);
        let first = present(self.first[chain_of(hash, self.first.len())]);
        std::iter::successors(first, move |&row| present(self.next[row as usize]))
    }
}

impl Filter {
    /// The fields that must equal some integer or string of bytes.
    pub fn key(&self) -> Vec<FieldId> {
        let mut fields = Vec::new();
        self.for_each_key_part(&mut |field, _| fields.push(field));
        fields
    }

    fn for_each_key_part(&self, visit: &mut impl FnMut(FieldId, u64)) {
        match self {
            Self::All(parts) => parts.iter().for_each(|part| part.for_each_key_part(visit)),
            Self::Compare(field, Comparison::Eq, Scalar::Int(value)) => visit(*field, *value as u64),
            Self::Compare(field, Comparison::Eq, Scalar::Bytes(value)) => visit(*field, digest(value)),
            _ => {}
        }
    }
}

fn digest(bytes: &[u8]) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(bytes)
}

/// Fibonacci hashing, which spreads consecutive integers evenly.
#[inline]
fn mix(hash: u32, word: u64) -> u32 {
    ((word ^ u64::from(hash) << 16).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}

fn mix_all(hashes: &mut [u32], word: impl Fn(usize) -> u64) {
    hashes.iter_mut().enumerate().for_each(|(row, hash)| *hash = mix(*hash, word(row)));
}

#[inline]
fn chain_of(hash: u32, chains: usize) -> usize {
    (hash as usize * chains) >> 32
}
