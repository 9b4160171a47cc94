//! Finds the file rows that have a given key of a unique index.
//!
//! A cold leaf's indexes cover only its delta. For the files, statistics and Bloom filters narrow a
//! key down to a few pages, a table of hashes made once per page narrows it to a few rows, and the
//! index's own equality decides.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use coldfront_archiver::{Comparison, ReadCounters, RowId};
use pgrx::pg_sys::{Datum, Oid, TransactionId};
use roaring::RoaringTreemap;

use crate::catalog::marks::Marks;
use crate::cold::{self, ColdFile, Condition, FileCursor, LeafFiles, Operand, RowDecoder, TestedColumn};
use crate::lru::Lru;
use crate::pg::error::Result;
use crate::pg::index::{EntryMaker, Equality, Index};
use crate::pg::memory::Scratch;
use crate::pg::relation::Relation;
use crate::pg::replication;
use crate::pg::slot::Values;
use crate::pg::snapshot::{Outcome, Snapshot};

const HASH_CACHE_BYTES: usize = 256 << 20;

/// A page's rows, as the hash of the key and the distance from the file's first row id, sorted.
type PageHashes = Rc<[(u32, u32)]>;

thread_local! {
    /// By index, file and first position.
    static HASHES: RefCell<Lru<(Oid, u128, u64), PageHashes>> = RefCell::new(Lru::new(HASH_CACHE_BYTES));
    /// Whether some table of hashes leaves out rows that a rollback would bring back.
    static HASHES_ARE_PROVISIONAL: Cell<bool> = const { Cell::new(false) };
    static KEYS: Cell<Vec<Rc<UniqueKey>>> = Cell::default();
}

pub fn forget_definitions() {
    KEYS.take();
}

pub fn forget_provisional_hashes() {
    if HASHES_ARE_PROVISIONAL.take() {
        HASHES.with_borrow_mut(Lru::clear);
    }
}

struct UniqueKey {
    index: Oid,
    columns: Vec<KeyColumn>,
    counters: Arc<ReadCounters>,
}

struct KeyColumn {
    equality: Equality,
    /// The table's column, unless this is an expression.
    number: Option<i16>,
    /// With the column's type, if the files' statistics can be asked about it.
    tested: Option<(Rc<TestedColumn>, Oid)>,
}

/// A file row with the key, which no transaction that has committed, nor ours, has deleted.
pub struct Holder {
    pub row: RowId,
    pub pending_deleter: Option<TransactionId>,
}

/// `key` has a value for each key column of the index.
pub fn holders(leaf: Relation, index: Index, key: Values) -> Result<Vec<Holder>> {
    let mut found = Vec::new();
    let Some(list) = LeafFiles::for_statement(leaf)? else { return Ok(found) };
    let unique = UniqueKey::of(leaf, index)?;
    if !index.nulls_are_equal() && (0..unique.columns.len()).any(|position| key.get(position).is_none()) {
        return Ok(found);
    }
    let (condition, mut filter) = (unique.condition(key), None);
    for (position, file) in list.files.iter().enumerate() {
        if position > 0 && !list.files[position - 1].has_columns_of(file) {
            filter = None;
        }
        let filter = filter.get_or_insert_with(|| condition.filter_for(file));
        if !file.data.statistics.may_match(filter) {
            continue;
        }
        let reader = file.reader()?;
        let pages = cold::pages_of(&reader, &reader.select(filter, &unique.counters)?, &unique.counters)?;
        if !pages.is_empty() {
            let probe = Probe { leaf, index, unique: &unique, list: &list, file };
            Scratch::new(c"ColdFront key probe").run(|| probe.search(&pages, key, &mut found))?;
        }
    }
    Ok(found)
}

/// The file rows to show a search for a row by an index's leading plain columns.
///
/// Only logical replication searches by less than a unique key, for a table whose replica identity is the whole row.
/// It compares each row that it is shown, so those may be more than match.
pub fn rows_matching(leaf: Relation, index: Index, key: Values) -> Result<Vec<RowId>> {
    let is_whole_key =
        key.iter().count() == index.key_width() && (index.nulls_are_equal() || key.iter().all(|it| it.is_some()));
    if index.is_unique() && is_whole_key {
        return Ok(holders(leaf, index, key)?.into_iter().map(|holder| holder.row).collect());
    }
    let Some(list) = LeafFiles::for_statement(leaf)?.filter(|_| replication::is_applying()) else {
        return Ok(Vec::new());
    };
    let mut rows = FileCursor::new(leaf, list, Snapshot::current_state(), leaf.columns(), Some(Vec::new()));
    if index.is_btree() && !index.is_computed() {
        rows.restart(UniqueKey::of(leaf, index)?.condition(key));
    }
    std::iter::from_fn(|| rows.next(true).map(|row| row.map(|(id, _)| id)).transpose()).collect()
}

impl UniqueKey {
    fn of(leaf: Relation, index: Index) -> Result<Rc<Self>> {
        let mut known = KEYS.take();
        let position = match known.iter().position(|key| key.index == index.0.oid()) {
            Some(position) => position,
            None => {
                let numbers = index.column_numbers();
                let columns = (0..index.key_width())
                    .map(|position| KeyColumn::new(leaf, index.equality(position), numbers[position]));
                let columns = columns.collect::<Result<_>>()?;
                known.push(Rc::new(Self { index: index.0.oid(), columns, counters: Arc::default() }));
                known.len() - 1
            }
        };
        let key = Rc::clone(&known[position]);
        KEYS.set(known);
        Ok(key)
    }

    fn condition(&self, key: Values) -> Condition {
        let parts = self.columns.iter().zip(key.iter()).filter_map(|(column, value)| match value {
            None => Some(Condition::Null { number: column.number?, is_null: true }),
            Some(value) => {
                let (tested, type_oid) = column.tested.clone()?;
                Some(Condition::Compare(tested, Comparison::Eq, Operand { value, type_oid }))
            }
        });
        Condition::All(parts.collect())
    }

    /// Lasts as long as the current memory context.
    fn hasher(&self) -> impl Fn(Values) -> u32 + use<> {
        let hashers: Vec<_> = self.columns.iter().map(|column| column.equality.hasher()).collect();
        move |key| {
            hashers
                .iter()
                .enumerate()
                .fold(0, |hash: u32, (at, hasher)| hash.rotate_left(5) ^ key.get(at).map_or(0, hasher))
        }
    }

    fn is_same(&self, left: Values, right: Values) -> bool {
        let equal = |column: &KeyColumn, left: Option<Datum>, right: Option<Datum>| match left.zip(right) {
            Some((left, right)) => column.equality.holds(left, right),
            None => left.is_none() && right.is_none(),
        };
        self.columns.iter().enumerate().all(|(position, column)| equal(column, left.get(position), right.get(position)))
    }
}

impl KeyColumn {
    fn new(leaf: Relation, equality: Equality, number: i16) -> Result<Self> {
        let Some(column) = leaf.columns().get(number) else { return Ok(Self { equality, number: None, tested: None }) };
        let tested = TestedColumn::new(&column)?;
        let is_usable = tested.family == equality.family && tested.supports(Comparison::Eq, equality.collation);
        Ok(Self { equality, number: Some(number), tested: is_usable.then_some((tested, column.type_oid)) })
    }
}

struct Probe<'a> {
    leaf: Relation<'a>,
    index: Index<'a>,
    unique: &'a UniqueKey,
    list: &'a LeafFiles,
    file: &'a ColdFile,
}

impl Probe<'_> {
    fn search(&self, pages: &[Range<u64>], key: Values, found: &mut Vec<Holder>) -> Result<()> {
        let hash = self.unique.hasher()(key);
        for page in pages {
            let hashes = self.hashes(page)?;
            let candidates =
                hashes[hashes.partition_point(|&(it, _)| it < hash)..].iter().take_while(|&&(it, _)| it == hash);
            for row in candidates.map(|&(_, distance)| self.file.data.first_row_id + u64::from(distance)) {
                let marks = Marks::for_reading(self.list.storage.id).of_row(row, None);
                if !marks.iter().any(|mark| mark.is_settled_tombstone()) && self.has_key(page, row, key)? {
                    let pending_deleter =
                        marks.iter().find(|mark| mark.record.kind.is_tombstone()).map(|mark| mark.writer);
                    found.push(Holder { row, pending_deleter });
                }
            }
        }
        Ok(())
    }

    fn decode(&self, page: &Range<u64>) -> Result<(RowDecoder, arrow_buffer::ScalarBuffer<RowId>)> {
        let numbers = self.index.columns_read();
        let wanted = Some(&numbers[..]).filter(|numbers| !numbers.contains(&0));
        let mut decoder = RowDecoder::new(self.list, self.file, self.leaf.columns(), wanted)?;
        let batch = cold::read_page(self.file, page, &decoder.fields, &self.unique.counters)?;
        decoder.bind(&batch.columns);
        Ok((decoder, batch.row_ids))
    }

    fn has_key(&self, page: &Range<u64>, row: RowId, key: Values) -> Result<bool> {
        let (mut decoder, row_ids) = self.decode(page)?;
        let values = decoder.decode(row_ids.binary_search(&row).expect("a row of this page"))?;
        Ok(EntryMaker::new(self.leaf, self.index).entry(values).is_some_and(|entry| self.unique.is_same(entry, key)))
    }

    fn hashes(&self, page: &Range<u64>) -> Result<PageHashes> {
        let cache_key = (self.unique.index, self.file.identity(), page.start);
        if let Some(hashes) = HASHES.with_borrow_mut(|cache| cache.get(&cache_key)) {
            return Ok(hashes);
        }
        let (mut decoder, row_ids) = self.decode(page)?;
        let gone = self.rows_gone(row_ids[0]..row_ids[row_ids.len() - 1] + 1);
        let (mut entries, hasher) = (EntryMaker::new(self.leaf, self.index), self.unique.hasher());
        let (mut hashes, mut memory) = (Vec::with_capacity(row_ids.len()), Scratch::new(c"ColdFront key"));
        for (index, &row) in row_ids.iter().enumerate().filter(|&(_, &row)| !gone.contains(row)) {
            let hash = memory.run(|| decoder.decode(index).map(|values| entries.entry(values).map(&hasher)))?;
            let distance =
                u32::try_from(row - self.file.data.first_row_id).expect("a file's row ids are close together");
            hashes.extend(hash.map(|hash| (hash, distance)));
            memory.reset();
        }
        hashes.sort_unstable();
        let hashes = PageHashes::from(hashes);
        HASHES.with_borrow_mut(|cache| cache.insert(cache_key, Rc::clone(&hashes), size_of_val(&*hashes)));
        Ok(hashes)
    }

    /// The rows that were deleted for good, or by us before we made the index. Its expressions may fail on those.
    fn rows_gone(&self, rows: Range<RowId>) -> RoaringTreemap {
        let mut gone = self.file.entry.void_rows.clone();
        let skips_ours = self.index.is_new_in_transaction();
        HASHES_ARE_PROVISIONAL.set(HASHES_ARE_PROVISIONAL.get() || skips_ours);
        Marks::for_reading(self.list.storage.id).of_chunks(rows, None, |mark| {
            if mark.is_settled_tombstone() && (skips_ours || mark.outcome == Outcome::Committed) {
                gone.extend(mark.record.row_ids());
            }
        });
        gone
    }
}
