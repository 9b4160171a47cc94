//! Options as statements carry them, and `CREATE [FOREIGN] TABLE` statements whose columns come from a file.

use std::ffi::c_char;
use std::ptr::null_mut;

use pgrx::is_a;
use pgrx::pg_sys::{self, DefElem, NodeTag, Oid};

use super::list;
use super::memory::zeroed;
use super::names::{c_text, owned_text};

/// One option. One without a value is `true`, and `*` is itself.
#[derive(Clone, Debug)]
pub struct Setting {
    pub name: String,
    pub value: String,
    /// The value, if it is a list of columns.
    pub columns: Vec<String>,
    node: *mut DefElem,
}

impl Setting {
    pub fn new(name: &str, value: &str) -> Self {
        // SAFETY: both nodes take strings that last as long as they do.
        let node = unsafe { pg_sys::makeDefElem(kept(name), pg_sys::makeString(kept(value)).cast(), -1) };
        Self { name: name.into(), value: value.into(), columns: Vec::new(), node }
    }

    /// Only for the statement in which the setting was made or read.
    pub(super) fn to_node(&self) -> *mut DefElem {
        self.node
    }
}

fn kept(text: &str) -> *mut c_char {
    // SAFETY: the string is valid, and is copied to the current memory context.
    unsafe { pg_sys::pstrdup(c_text(text).as_ptr()) }
}

/// # Safety
/// `options` is null or a list of `DefElem`s.
pub unsafe fn settings(options: *const pg_sys::List) -> Vec<Setting> {
    // SAFETY: as the caller promised; an option's list holds strings.
    unsafe {
        let read = |node: *mut DefElem| {
            let (name, argument) = (owned_text((*node).defname).unwrap_or_default(), (*node).arg);
            let value = if argument.is_null() { Some("true".into()) } else { owned_text(pg_sys::defGetString(node)) };
            let listed = if is_a(argument, NodeTag::T_List) { argument.cast() } else { null_mut() };
            let columns = list::pointers::<pg_sys::String>(listed).filter_map(|column| owned_text((*column).sval));
            Setting { name, value: value.unwrap_or_default(), columns: columns.collect(), node }
        };
        list::pointers(options).map(read).collect()
    }
}

pub struct NewTable {
    statement: *mut pg_sys::CreateStmt,
    /// `WITH (...)`, or a foreign table's `OPTIONS (...)`.
    options: *mut *mut pg_sys::List,
}

impl NewTable {
    /// # Safety
    /// The node must outlive the value. It is changed only by the methods that take `&mut self`.
    pub unsafe fn of(node: *mut pg_sys::Node) -> Option<Self> {
        // SAFETY: the node is read as what its tag says. The foreign statement begins with the plain one.
        unsafe {
            let options = match (*node).type_ {
                NodeTag::T_CreateStmt => &raw mut (*node.cast::<pg_sys::CreateStmt>()).options,
                NodeTag::T_CreateForeignTableStmt => &raw mut (*node.cast::<pg_sys::CreateForeignTableStmt>()).options,
                _ => return None,
            };
            Some(Self { statement: node.cast(), options })
        }
    }

    fn get(&self) -> &pg_sys::CreateStmt {
        // SAFETY: as promised to `of`.
        unsafe { &*self.statement }
    }

    /// The name of a foreign table's wrapper.
    pub fn wrapper(&self) -> Option<String> {
        // SAFETY: the statement's kind is checked, and the look-ups give null or a valid entry.
        unsafe {
            let foreign = (self.get().type_ == NodeTag::T_CreateForeignTableStmt).then_some(self.statement)?;
            let server =
                pg_sys::GetForeignServerByName((*foreign.cast::<pg_sys::CreateForeignTableStmt>()).servername, true);
            owned_text((*pg_sys::GetForeignDataWrapper(server.as_ref()?.fdwid)).fdwname)
        }
    }

    pub fn is_foreign(&self) -> bool {
        self.get().type_ == NodeTag::T_CreateForeignTableStmt
    }

    pub fn settings(&self) -> Vec<Setting> {
        // SAFETY: the options are a list of `DefElem`s.
        unsafe { settings(*self.options) }
    }

    /// Whether the statement gives or inherits columns.
    pub fn has_columns(&self) -> bool {
        // SAFETY: the elements are nodes.
        let mut elements = unsafe { list::pointers::<pg_sys::Node>(self.get().tableElts).map(|node| (*node).type_) };
        elements.any(|kind| kind != NodeTag::T_Constraint)
            || !self.get().inhRelations.is_null()
            || !self.get().ofTypename.is_null()
    }

    /// Whether the statement itself defines this column.
    pub fn defines(&self, name: &str) -> bool {
        // SAFETY: an element is read as a column only if it is one.
        unsafe {
            let columns = list::pointers::<pg_sys::ColumnDef>(self.get().tableElts)
                .filter(|node| is_a(node.cast(), NodeTag::T_ColumnDef));
            columns.into_iter().any(|column| owned_text((*column).colname).as_deref() == Some(name))
        }
    }

    pub fn is_partition(&self) -> bool {
        !self.get().partbound.is_null()
    }

    /// Checks the right to create the table, and gives its schema unless the name is taken.
    pub fn free_place(&mut self) -> Option<Oid> {
        let mut existing = Oid::INVALID;
        // SAFETY: the statement's own name, which the function may mark as temporary.
        let schema = unsafe {
            pg_sys::RangeVarGetAndCheckCreationNamespace(self.get().relation, pg_sys::NoLock as i32, &mut existing)
        };
        (existing == Oid::INVALID).then_some(schema)
    }

    pub fn set_settings(&mut self, settings: &[Setting]) {
        // SAFETY: the statement is ours to change.
        unsafe { *self.options = list::of_pointers(settings.iter().map(Setting::to_node)) };
    }

    /// `type_name` is SQL.
    pub fn add_column(&mut self, name: &str, type_name: &str) {
        // SAFETY: in this mode the parser gives one type name or raises an error. The statement is ours to change.
        unsafe {
            let column = pg_sys::makeColumnDef(kept(name), pg_sys::TEXTOID, -1, Oid::INVALID);
            let parsed = pg_sys::raw_parser(kept(type_name), pg_sys::RawParseMode::RAW_PARSE_TYPE_NAME);
            (*column).typeName = list::pointers(parsed).next().expect("one type name");
            (*self.statement).tableElts = pg_sys::lappend(self.get().tableElts, column.cast());
        }
    }

    /// The `COPY` that fills the table once it exists in `schema`.
    pub fn copy_from(&self, schema: Oid, url: &str, settings: &[Setting]) -> *mut pg_sys::CopyStmt {
        let (statement, options) = (zeroed(), list::of_pointers(settings.iter().map(Setting::to_node)));
        // SAFETY: the node is fresh, and all that it points to is in the same memory context.
        unsafe {
            let relation = pg_sys::makeRangeVar(pg_sys::get_namespace_name(schema), (*self.get().relation).relname, -1);
            let (type_, filename) = (NodeTag::T_CopyStmt, kept(url));
            *statement = pg_sys::CopyStmt { type_, relation, is_from: true, filename, options, ..Default::default() };
        }
        statement
    }
}
