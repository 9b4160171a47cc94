//! PostgreSQL's `COPY` statement, with its rows coming from or going to us.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};
use std::rc::{Rc, Weak};

use pgrx::pg_guard;
use pgrx::pg_sys::{self, Datum, Oid};

use super::definition::{Setting, settings};
use super::error::{Error, OrRaise, Result};
use super::memory::tie_to_current_context;
use super::names::{self, owned_text};
use super::relation::{Column, LockMode, OpenRelation, Relation};
use super::slot::Values;
use super::{compat, list};

/// Where a `COPY FROM` gets its rows.
pub enum Feed {
    /// For PostgreSQL to parse.
    Bytes(Box<dyn std::io::Read>),
    Rows(Box<dyn RowFeed>),
}

pub trait RowFeed {
    /// The next row, in the current memory context, with a place for each of the table's columns.
    fn next_row(&mut self) -> Result<Option<Values<'_>>>;
}

thread_local! {
    /// PostgreSQL's callbacks take no argument. A trigger may start one import inside another, so the last is current.
    static FEEDS: RefCell<Vec<Weak<RefCell<Feed>>>> = RefCell::default();
}

#[derive(Clone, Copy)]
pub struct Copy {
    statement: *mut pg_sys::CopyStmt,
    parser: *mut pg_sys::ParseState,
}

/// A `COPY FROM` that is ready to run. After an error, the abort frees all of it.
#[derive(Clone, Copy)]
pub struct Import {
    pub state: pg_sys::CopyFromState,
    table: pg_sys::Relation,
    feed: *mut Option<Rc<RefCell<Feed>>>,
}

impl Copy {
    /// # Safety
    /// Both must outlive the value, and the statement must be ours to change.
    pub unsafe fn new(statement: *mut pg_sys::CopyStmt, parser: *mut pg_sys::ParseState) -> Self {
        Self { statement, parser }
    }

    fn get(&self) -> &pg_sys::CopyStmt {
        // SAFETY: as promised to `new`.
        unsafe { &*self.statement }
    }

    pub fn is_from(&self) -> bool {
        self.get().is_from
    }

    /// `None` for the client.
    pub fn file(&self) -> Option<String> {
        // SAFETY: the name is null or a string.
        unsafe { owned_text(self.get().filename) }
    }

    pub fn settings(&self) -> Vec<Setting> {
        // SAFETY: the options are a list of `DefElem`s.
        unsafe { settings(self.get().options) }
    }

    fn columns_of(&self, table: Relation) -> Vec<Column> {
        // SAFETY: the table is open, and the function returns a list of its columns' numbers.
        let numbers =
            unsafe { list::integers(pg_sys::CopyGetAttnums(table.columns().raw(), table.raw(), self.get().attlist)) };
        numbers.into_iter().filter_map(|number| table.columns().get(number as i16)).collect()
    }

    fn find_table(&self, lock: LockMode) -> Oid {
        // SAFETY: the statement names a relation, as every `COPY` does that has no query.
        unsafe { pg_sys::RangeVarGetRelidExtended(self.get().relation, lock as i32, 0, None, null_mut()) }
    }

    /// Makes the checks that PostgreSQL's own `COPY FROM` makes, and then asks for the feed, given the table's width and
    /// the columns to fill. `passed_on` are the options for PostgreSQL.
    pub fn begin_import(
        &self,
        passed_on: &[Setting],
        feed: impl FnOnce(usize, Vec<Column>) -> Result<Feed>,
    ) -> Result<Import> {
        // SAFETY: the steps of `DoCopy`, on a table that stays open until `Import::end` or an abort.
        unsafe {
            let raw = pg_sys::table_open(self.find_table(LockMode::RowExclusive), pg_sys::NoLock as i32);
            let (table, lock) = (Relation::from_raw(raw), LockMode::RowExclusive as i32);
            let item = pg_sys::addRangeTableEntryForRelation(self.parser, raw, lock, null_mut(), false, false);
            let (condition, columns) = (self.condition(item, table)?, self.columns_of(table));
            let offset = |column: &Column| i32::from(column.number) - pg_sys::FirstLowInvalidHeapAttributeNumber;
            let filled = columns.iter().fold(null_mut(), |set, column| pg_sys::bms_add_member(set, offset(column)));
            compat::check_insert_rights(self.parser, item, filled);
            if pg_sys::check_enable_rls(table.oid(), Oid::INVALID, false)
                == pg_sys::CheckEnableRlsResult::RLS_ENABLED as i32
            {
                return Err(Error::unsupported("COPY FROM not supported with row-level security")
                    .hint("Use INSERT ... SELECT from a foreign table instead."));
            } else if !(*raw).rd_islocaltemp {
                pg_sys::PreventCommandIfReadOnly(c"COPY FROM".as_ptr());
            }

            let feed = match feed(table.columns().width(), columns.clone())? {
                Feed::Rows(rows) if !compat::COPY_TAKES_ROWS => Feed::Bytes(Box::new(AsText::new(rows, &columns))),
                other => other,
            };
            let has_rows = matches!(feed, Feed::Rows(_));
            let feed = Rc::new(RefCell::new(feed));
            FEEDS.with_borrow_mut(|feeds| feeds.push(Rc::downgrade(&feed)));
            let (feed, options) =
                (tie_to_current_context(feed), list::of_pointers(passed_on.iter().map(Setting::to_node)));
            let state = pg_sys::BeginCopyFrom(
                self.parser,
                raw,
                condition,
                null(),
                false,
                Some(read_bytes),
                self.get().attlist,
                options,
            );
            if has_rows {
                compat::replace_copy_format(state, read_row);
            }
            Ok(Import { state, table: raw, feed })
        }
    }

    /// The `WHERE` clause as a list of conditions.
    unsafe fn condition(&self, item: *mut pg_sys::ParseNamespaceItem, table: Relation) -> Result<*mut pg_sys::Node> {
        super::unbound! {
            fn canonicalize_qual(condition: *mut pg_sys::Node, is_check: bool) -> *mut pg_sys::Expr;
        }
        if self.get().whereClause.is_null() {
            return Ok(null_mut());
        }
        // SAFETY: the item is this statement's table, and each step takes the expression of the one before.
        unsafe {
            pg_sys::addNSItemToQuery(self.parser, item, false, true, true);
            let parsed =
                pg_sys::transformExpr(self.parser, self.get().whereClause, pg_sys::ParseExprKind::EXPR_KIND_COPY_WHERE);
            let condition = pg_sys::coerce_to_boolean(self.parser, parsed, c"WHERE".as_ptr());
            pg_sys::assign_expr_collations(self.parser, condition);
            let read = super::expression::columns_read(list::of_pointers([condition]), 1);
            let is_generated =
                |number: i16| (*compat::attribute(table.columns().raw(), number as usize - 1)).attgenerated != 0;
            if table
                .columns()
                .iter()
                .any(|it| is_generated(it.number) && (read.contains(&it.number) || read.contains(&0)))
            {
                return Err(Error::unsupported("generated columns are not supported in COPY FROM WHERE conditions"));
            }
            let conditions = pg_sys::make_ands_implicit(canonicalize_qual(
                pg_sys::eval_const_expressions(null_mut(), condition),
                false,
            ));
            pg_sys::fix_opfuncids(conditions.cast());
            Ok(conditions.cast())
        }
    }

    /// Runs the query of a `COPY TO`, or reads its table as a query would. `start` gets the columns of the result.
    pub fn export<S: RowSink>(&self, start: impl FnOnce(Vec<Column>) -> Result<S>) -> Result<(S, u64)> {
        // SAFETY: the steps by which `BeginCopyTo` and `DoCopyTo` run a query. The receiver outlives the run.
        unsafe {
            let (query, text) = match self.get().query {
                query if query.is_null() => {
                    let text = pg_sys::pstrdup(names::c_text(&self.query_for_table()).as_ptr()).cast_const();
                    let parsed = pg_sys::raw_parser(text, pg_sys::RawParseMode::RAW_PARSE_DEFAULT);
                    (list::pointers(parsed).next().expect("one statement"), text)
                }
                stmt => {
                    let raw = super::memory::zeroed::<pg_sys::RawStmt>();
                    *raw = pg_sys::RawStmt { type_: pg_sys::NodeTag::T_RawStmt, stmt, stmt_location: -1, stmt_len: 0 };
                    (raw, (*self.parser).p_sourcetext)
                }
            };
            let environment = (*self.parser).p_queryEnv;
            let rewritten = pg_sys::pg_analyze_and_rewrite_fixedparams(query, text, null(), 0, environment);
            let query = match list::pointers::<pg_sys::Query>(rewritten).collect::<Vec<_>>()[..] {
                [query] if (*query).querySource == pg_sys::QuerySource::QSRC_ORIGINAL && returns_rows(&*query) => query,
                [query] if (*query).querySource == pg_sys::QuerySource::QSRC_INSTEAD_RULE && returns_rows(&*query) => {
                    query
                }
                _ => {
                    return Err(Error::unsupported("COPY needs one query that returns rows")
                        .hint("Use SELECT without INTO, or add a RETURNING clause."));
                }
            };
            let plan = pg_sys::pg_plan_query(query, text, pg_sys::CURSOR_OPT_PARALLEL_OK as i32, null_mut());
            pg_sys::PushCopiedSnapshot(pg_sys::GetActiveSnapshot());
            pg_sys::UpdateActiveSnapshotCommandId();

            let base = pg_sys::DestReceiver { receiveSlot: Some(receive::<S>), ..*pg_sys::None_Receiver };
            let mut receiver = Receiver::<S> { base, sink: None, rows: 0 };
            let receiver = &raw mut receiver;
            let (snapshot, none) = (pg_sys::GetActiveSnapshot(), null_mut());
            let running =
                pg_sys::CreateQueryDesc(plan, text, snapshot, none, receiver.cast(), null_mut(), environment, 0);
            pg_sys::ExecutorStart(running, 0);
            (*receiver).sink = Some(start(super::relation::Columns::from_raw((*running).tupDesc).iter().collect())?);
            compat::run_to_the_end(running);
            pg_sys::ExecutorFinish(running);
            pg_sys::ExecutorEnd(running);
            pg_sys::FreeQueryDesc(running);
            pg_sys::PopActiveSnapshot();
            Ok(((*receiver).sink.take().expect("it was set above"), (*receiver).rows))
        }
    }

    /// Leaves out a table's children, as `COPY` does, but not its partitions.
    fn query_for_table(&self) -> String {
        let table = OpenRelation::open(self.find_table(LockMode::AccessShare), LockMode::AccessShare);
        let columns: Vec<_> = self.columns_of(table.get()).iter().map(|column| names::quoted(&column.name)).collect();
        let only = if table.get().kind() == pg_sys::RELKIND_PARTITIONED_TABLE { "" } else { "ONLY" };
        format!("SELECT {} FROM {only} {}", columns.join(", "), names::qualified(table.get().oid()))
    }
}

fn returns_rows(query: &pg_sys::Query) -> bool {
    query.utilityStmt.is_null() && (query.commandType == pg_sys::CmdType::CMD_SELECT || !query.returningList.is_null())
}

impl Import {
    /// # Safety
    /// The import has run, and is not used again.
    pub unsafe fn end(self) {
        // SAFETY: as the caller promised; the feed's memory context is still the statement's.
        unsafe {
            pg_sys::EndCopyFrom(self.state);
            pg_sys::table_close(self.table, pg_sys::NoLock as i32);
            drop((*self.feed).take());
        }
    }
}

fn current_feed() -> Rc<RefCell<Feed>> {
    FEEDS.with_borrow_mut(|feeds| {
        feeds.retain(|feed| feed.strong_count() > 0);
        feeds.last().and_then(Weak::upgrade).expect("an import is running")
    })
}

#[pg_guard]
unsafe extern "C-unwind" fn read_bytes(buffer: *mut c_void, _least: c_int, most: c_int) -> c_int {
    let feed = current_feed();
    let Feed::Bytes(bytes) = &mut *feed.borrow_mut() else { unreachable!("rows are read by `read_row`") };
    // SAFETY: PostgreSQL offers this much room.
    let buffer = unsafe { std::slice::from_raw_parts_mut(buffer.cast(), most as usize) };
    bytes.read(buffer).map_err(|error| coldfront_archiver::Error::from(error).into()).or_raise() as c_int
}

#[pg_guard]
unsafe extern "C-unwind" fn read_row(
    state: pg_sys::CopyFromState,
    _context: *mut pg_sys::ExprContext,
    datums: *mut Datum,
    nulls: *mut bool,
) -> bool {
    let feed = current_feed();
    let Feed::Rows(rows) = &mut *feed.borrow_mut() else { unreachable!("bytes are read by `read_bytes`") };
    // SAFETY: the state is the running one, and both arrays have a place for each of the table's columns.
    unsafe {
        compat::count_copied_line(state);
        let Some(row) = rows.next_row().or_raise() else { return false };
        for (index, value) in row.iter().enumerate() {
            (*datums.add(index), *nulls.add(index)) = (value.unwrap_or(Datum::null()), value.is_none());
        }
    }
    true
}

/// Rows in `COPY`'s text format, for a PostgreSQL that takes them in no other way.
struct AsText {
    rows: Box<dyn RowFeed>,
    columns: Vec<(usize, super::type_io::TypeIo)>,
    line: std::collections::VecDeque<u8>,
}

impl AsText {
    fn new(rows: Box<dyn RowFeed>, columns: &[Column]) -> Self {
        let columns = columns.iter().map(|it| (it.number as usize - 1, super::type_io::TypeIo::printer(it.type_oid)));
        Self { rows, columns: columns.collect(), line: Default::default() }
    }
}

impl std::io::Read for AsText {
    fn read(&mut self, target: &mut [u8]) -> std::io::Result<usize> {
        if self.line.is_empty()
            && let Some(row) = self.rows.next_row().or_raise()
        {
            for (place, (index, printer)) in self.columns.iter().enumerate() {
                self.line.extend((place > 0).then_some(b'\t'));
                match row.get(*index).map(|value| printer.write(value)) {
                    None => self.line.extend(b"\\N"),
                    Some(text) => text.iter().for_each(|&byte| match byte {
                        b'\\' | b'\t' | b'\n' | b'\r' => self.line.extend(byte.escape_ascii()),
                        plain => self.line.push_back(plain),
                    }),
                }
            }
            self.line.push_back(b'\n');
        }
        self.line.read(target)
    }
}

pub trait RowSink {
    fn take_row(&mut self, row: Values) -> Result<()>;
}

#[repr(C)]
struct Receiver<S> {
    base: pg_sys::DestReceiver,
    sink: Option<S>,
    rows: u64,
}

#[pg_guard]
unsafe extern "C-unwind" fn receive<S: RowSink>(
    slot: *mut pg_sys::TupleTableSlot,
    receiver: *mut pg_sys::DestReceiver,
) -> bool {
    // SAFETY: the executor passes its slot, and the receiver that `export` made.
    let (slot, receiver) = unsafe { (super::slot::Slot::from_raw(slot), &mut *receiver.cast::<Receiver<S>>()) };
    receiver.sink.as_mut().expect("the query has started").take_row(slot.values()).or_raise();
    receiver.rows += 1;
    true
}
