//! Indexes: their definitions, and the keys that rows have in them.

use std::ffi::c_char;
use std::panic::AssertUnwindSafe;

use pgrx::PgTryBuilder;
use pgrx::pg_sys::panic::CaughtError;
use pgrx::pg_sys::{self, AsPgCStr, Datum, Oid};

use super::list;
use super::memory::zeroed;
use super::names::owned_text;
use super::relation::Relation;
use super::slot::{RowBuffer, Slot, Values};
use super::tid::Tid;

#[derive(Clone, Copy)]
pub struct Index<'a>(pub Relation<'a>);

impl Index<'_> {
    fn definition<T>(self, read: impl FnOnce(&pg_sys::FormData_pg_index) -> T) -> T {
        // SAFETY: the entry is open, and has this row exactly if it is an index.
        read(unsafe { (*self.0.raw()).rd_index.as_ref() }.expect("an index"))
    }

    pub fn is_unique(self) -> bool {
        self.definition(|index| index.indisunique)
    }

    pub fn is_deferrable(self) -> bool {
        self.definition(|index| !index.indimmediate)
    }

    pub fn is_exclusion(self) -> bool {
        self.definition(|index| index.indisexclusion)
    }

    /// Whether writers maintain it.
    pub fn is_ready(self) -> bool {
        self.definition(|index| index.indisready)
    }

    pub fn nulls_are_equal(self) -> bool {
        self.definition(|index| index.indnullsnotdistinct)
    }

    pub fn is_btree(self) -> bool {
        self.0.access_method() == pg_sys::BTREE_AM_OID
    }

    pub fn is_new_in_transaction(self) -> bool {
        // SAFETY: the entry is open.
        unsafe { (*self.0.raw()).rd_createSubid != 0 }
    }

    pub fn key_width(self) -> usize {
        self.definition(|index| index.indnkeyatts as usize)
    }

    /// The table's column for each of the index's, included ones too; 0 for an expression.
    pub fn column_numbers(self) -> Vec<i16> {
        // SAFETY: the vector has an entry per index column.
        self.definition(|index| unsafe { index.indkey.values.as_slice(index.indnatts as usize) }.to_vec())
    }

    /// Whether it has an expression or a predicate.
    pub fn is_computed(self) -> bool {
        // SAFETY: the entry is open.
        self.column_numbers().contains(&0) || unsafe { !pg_sys::RelationGetIndexPredicate(self.0.raw()).is_null() }
    }

    /// Every column of the table that it depends on.
    pub fn columns_read(self) -> Vec<i16> {
        let mut numbers: Vec<_> = self.column_numbers().into_iter().filter(|&number| number > 0).collect();
        // SAFETY: the entry is open, and its expressions call the table 1.
        unsafe {
            for expressions in
                [pg_sys::RelationGetIndexExpressions(self.0.raw()), pg_sys::RelationGetIndexPredicate(self.0.raw())]
            {
                numbers.extend(super::expression::columns_read(expressions, 1));
            }
        }
        numbers
    }

    /// How a B-tree compares a key column.
    pub fn equality(self, position: usize) -> Equality {
        assert!(self.is_btree() && position < self.key_width());
        // SAFETY: these arrays have an entry per key column, and a B-tree family has its equality operator.
        unsafe {
            let entry = &*self.0.raw();
            let (family, input) = (*entry.rd_opfamily.add(position), *entry.rd_opcintype.add(position));
            let operator = pg_sys::get_opfamily_member(family, input, input, pg_sys::BTEqualStrategyNumber as i16);
            let (mut left, mut right) = (Oid::INVALID, Oid::INVALID);
            // The operators of arrays and records are hashable only if their elements' are.
            let key_type = self.0.columns().get(position as i16 + 1).expect("a key column").type_oid;
            let is_hashable = pg_sys::op_hashjoinable(operator, key_type)
                && pg_sys::get_op_hash_functions(operator, &mut left, &mut right);
            Equality {
                family,
                collation: *entry.rd_indcollation.add(position),
                equal: pg_sys::get_opcode(operator),
                hash: is_hashable.then_some(left),
            }
        }
    }

    /// Whether some entry could be too large for the index.
    pub fn limits_width(self) -> bool {
        // SAFETY: a type lookup.
        self.is_btree() && self.0.columns().iter().any(|column| unsafe { pg_sys::get_typlen(column.type_oid) } < 0)
    }

    /// The size of a B-tree entry, if it is more than a page can hold three of.
    pub fn excessive_width(self, entry: Values) -> Option<usize> {
        const BTREE_MAX_ITEM_BYTES: usize = 2704;
        if !self.is_btree() {
            return None;
        }
        let (datums, nulls) = entry.pointers();
        // SAFETY: callers pass this index's values.
        unsafe {
            let tuple = pg_sys::index_form_tuple(self.0.columns().raw(), datums, nulls);
            let bytes = usize::from((*tuple).t_info) & pg_sys::INDEX_SIZE_MASK as usize;
            pg_sys::pfree(tuple.cast());
            Some(bytes).filter(|&bytes| bytes > BTREE_MAX_ITEM_BYTES)
        }
    }

    /// `(a, b)=(1, 2)`, unless the user may not see these columns.
    pub fn describe(self, key: Values) -> Option<String> {
        let (datums, nulls) = key.pointers();
        // SAFETY: callers pass this index's values.
        unsafe { owned_text(pg_sys::BuildIndexValueDescription(self.0.raw(), datums, nulls)) }
    }
}

/// The table's columns that a foreign key can reference.
pub fn key_columns(table: Relation) -> Vec<i16> {
    // SAFETY: the relation is open, and the set is a copy.
    unsafe {
        let set = pg_sys::RelationGetIndexAttrBitmap(table.raw(), pg_sys::IndexAttrBitmapKind::INDEX_ATTR_BITMAP_KEY);
        let members = list::members(set);
        pg_sys::bms_free(set);
        members.into_iter().map(|member| (member + pg_sys::FirstLowInvalidHeapAttributeNumber) as i16).collect()
    }
}

#[derive(Clone, Copy)]
pub struct Equality {
    pub family: Oid,
    pub collation: Oid,
    equal: Oid,
    hash: Option<Oid>,
}

impl Equality {
    /// Both values must be of the key column's type.
    pub fn holds(&self, left: Datum, right: Datum) -> bool {
        // SAFETY: the operator class's own function.
        unsafe { pg_sys::OidFunctionCall2Coll(self.equal, self.collation, left, right).value() as u8 != 0 }
    }

    /// Hashes equal values alike, and all alike if the type cannot be hashed. Lasts as long as the current memory context.
    pub fn hasher(&self) -> impl Fn(Datum) -> u32 + use<> {
        let collation = self.collation;
        let function = self.hash.map(|oid| {
            let function = zeroed::<pg_sys::FmgrInfo>();
            // SAFETY: fills in the fresh struct.
            unsafe { pg_sys::fmgr_info(oid, function) };
            function
        });
        move |value| {
            // SAFETY: the hash function of the key column's type.
            let call = |function| unsafe { pg_sys::FunctionCall1Coll(function, collation, value) };
            function.map_or(0, |function| call(function).value() as u32)
        }
    }
}

/// Works out rows' index entries. Its state is in the memory context that was current when it was made.
pub struct EntryMaker {
    column_numbers: Vec<i16>,
    computed: Option<Computed>,
    entry: RowBuffer,
}

struct Computed {
    info: *mut pg_sys::IndexInfo,
    state: *mut pg_sys::EState,
    predicate: *mut pg_sys::ExprState,
    slot: Slot,
}

impl EntryMaker {
    pub fn new(table: Relation, index: Index) -> Self {
        // SAFETY: the set-up of PostgreSQL's own index build. The slot has its own copy of the
        // descriptor, so that it holds nothing but memory.
        let computed = index.is_computed().then(|| unsafe {
            let (info, state) = (pg_sys::BuildIndexInfo(index.0.raw()), pg_sys::CreateExecutorState());
            let columns = pg_sys::CreateTupleDescCopy(table.columns().raw());
            let slot = pg_sys::MakeSingleTupleTableSlot(columns, &raw const pg_sys::TTSOpsVirtual);
            (*pg_sys::MakePerTupleExprContext(state)).ecxt_scantuple = slot;
            let predicate = pg_sys::ExecPrepareQual((*info).ii_Predicate, state);
            Computed { info, state, predicate, slot: Slot::from_raw(slot) }
        });
        let column_numbers = index.column_numbers();
        Self { entry: RowBuffer::new(column_numbers.len()), column_numbers, computed }
    }

    /// `None` if the index leaves the row out. The entry lasts until the next call.
    pub fn entry(&mut self, row: Values) -> Option<Values<'_>> {
        let Some(Computed { info, state, predicate, slot }) = self.computed else {
            for (position, &number) in self.column_numbers.iter().enumerate() {
                self.entry.set(position, row.get(number as usize - 1));
            }
            return Some(self.entry.values());
        };
        slot.store_values(row);
        let (datums, nulls) = self.entry.values().pointers();
        // SAFETY: everything was prepared together by `new`, and the buffer has room for the entry.
        unsafe {
            let context = (*state).es_per_tuple_exprcontext;
            pg_sys::MemoryContextReset((*context).ecxt_per_tuple_memory);
            pg_sys::ExecQual(predicate, context)
                .then(|| pg_sys::FormIndexDatum(info, slot.raw(), state, datums, nulls))?;
        }
        Some(self.entry.values())
    }
}

/// Sorts entries as the build of a unique B-tree does, and so raises the same error at a duplicate.
pub struct DuplicateFinder<'a>(*mut pg_sys::Tuplesortstate, Index<'a>);

impl<'a> DuplicateFinder<'a> {
    pub fn new(table: Relation, index: Index<'a>) -> Self {
        let (table, equal_nulls, serial) = (table.raw(), index.nulls_are_equal(), std::ptr::null_mut());
        // SAFETY: both relations are open.
        let sort = unsafe {
            pg_sys::tuplesort_begin_index_btree(
                table,
                index.0.raw(),
                true,
                equal_nulls,
                pg_sys::maintenance_work_mem,
                serial,
                0,
            )
        };
        Self(sort, index)
    }

    pub fn add(&mut self, row: Tid, entry: Values) {
        let (datums, nulls) = entry.pointers();
        // SAFETY: callers pass this index's values, which are copied.
        unsafe { pg_sys::tuplesort_putindextuplevalues(self.0, self.1.0.raw(), &mut row.into(), datums, nulls) };
    }

    pub fn finish(self) {
        // SAFETY: the sort is open. Its last merge, which may find a duplicate, runs as the entries are read.
        unsafe {
            pg_sys::tuplesort_performsort(self.0);
            while !pg_sys::tuplesort_getindextuple(self.0, true).is_null() {}
            pg_sys::tuplesort_end(self.0);
        }
    }
}

/// The texts of an error, in PostgreSQL's memory, so that whoever holds them owns nothing.
#[derive(Clone, Copy)]
pub struct UniqueViolation {
    message: *const c_char,
    detail: *const c_char,
}

impl UniqueViolation {
    pub fn new(message: &str, detail: Option<&str>) -> Self {
        Self { message: message.as_pg_cstr(), detail: detail.map_or(std::ptr::null(), |it| it.as_pg_cstr()) }
    }

    /// Runs `work`, and gives the violation that it raises. The caller must raise that again at once.
    pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Self> {
        let describe = |caught| match caught {
            CaughtError::PostgresError(report) => Err(Self::new(report.message(), report.detail())),
            other => other.rethrow(),
        };
        PgTryBuilder::new(AssertUnwindSafe(|| Ok(work())))
            .catch_when(super::error::SqlState::ERRCODE_UNIQUE_VIOLATION, describe)
            .execute()
    }
}

/// Raises an error of B-tree's, with the fields that clients read the constraint's name from.
///
/// # Safety
/// This does not unwind, so no Rust frame that it skips may be guarded or own anything.
pub unsafe fn raise_unique_violation(
    table: pg_sys::Relation,
    index: pg_sys::Relation,
    violation: UniqueViolation,
) -> ! {
    unsafe extern "C-unwind" {
        fn errstart(level: i32, domain: *const c_char) -> bool;
        fn errcode(code: i32) -> i32;
        fn errmsg(format: *const c_char, ...) -> i32;
        fn errdetail(format: *const c_char, ...) -> i32;
        fn errtableconstraint(table: pg_sys::Relation, name: *const c_char) -> i32;
        fn errfinish(file: *const c_char, line: i32, function: *const c_char);
    }
    let UniqueViolation { message, detail } = violation;
    // SAFETY: the expansion of `ereport`, with open relations.
    unsafe {
        let name = (*(*index).rd_rel).relname.data.as_ptr();
        errstart(pg_sys::PGERROR as i32, std::ptr::null());
        errcode(super::error::SqlState::ERRCODE_UNIQUE_VIOLATION as i32);
        errmsg(c"%s".as_ptr(), message);
        if !detail.is_null() {
            errdetail(c"%s".as_ptr(), detail);
        }
        errtableconstraint(table, name);
        errfinish(c"index.rs".as_ptr(), line!() as i32, c"raise_unique_violation".as_ptr());
    }
    unreachable!("an ERROR does not return")
}
