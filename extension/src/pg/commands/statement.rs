//! A DDL statement's parse tree, reduced to what ColdFront has to follow.
//!
//! Names are looked up without locks, and a table that the user may not alter is left out: PostgreSQL itself refuses
//! such a statement, and nothing of ours should have locked anything first.

use std::ffi::{CStr, c_char};

use pgrx::pg_sys::{self, AlterTableType as Kind, DefElemAction, List, Node, NodeTag, ObjectType, Oid, RangeVar};

use super::names::owned_text;
use super::{compat, list, transaction};
use crate::ddl::options::{self, TableOption};

pub enum Statement {
    /// `copies` is true with a `LIKE` clause, and `is_filled` with `AS`.
    CreateTable {
        options: Vec<TableOption>,
        copies: bool,
        is_filled: bool,
    },
    /// Also `ALTER TYPE` on a composite, and `CREATE TRIGGER`.
    AlterTable {
        table: Oid,
        changes: Vec<Change>,
    },
    DropTables {
        tables: Vec<Oid>,
        cascade: bool,
    },
    Grant {
        relations: Vec<Oid>,
    },
    Refresh(Oid),
    Other,
}

pub enum Change {
    AddColumn(String),
    DropColumn {
        cascade: bool,
    },
    /// `plain_cast` is the new type and modifier, unless `USING` does more than cast the column to it.
    ColumnType {
        column: String,
        plain_cast: Option<(Oid, i32)>,
    },
    RenameColumn,
    /// A change of the table's name, schema or owner.
    Naming,
    AddConstraint(String),
    AddTrigger(String),
    Attach(Oid),
    Detach(Oid),
    Inherit(Oid),
    AccessMethod,
    Options(Vec<TableOption>),
    /// A change that neither reads nor rewrites rows.
    CatalogOnly,
    Other,
}

impl Change {
    /// Whether the table has other columns afterwards.
    pub fn reshapes(&self) -> bool {
        matches!(self, Self::AddColumn(_) | Self::DropColumn { .. } | Self::ColumnType { .. } | Self::RenameColumn)
    }

    pub fn added_column(&self) -> Option<&str> {
        match self {
            Self::AddColumn(column) => Some(column),
            _ => None,
        }
    }

    pub fn retyped_column(&self) -> Option<&str> {
        match self {
            Self::ColumnType { column, .. } => Some(column),
            _ => None,
        }
    }
}

/// A statement that is about to run. Reading it takes out the options that PostgreSQL would not know.
pub struct Utility<'a>(&'a mut *mut pg_sys::PlannedStmt);

impl<'a> Utility<'a> {
    /// # Safety
    /// The statement must be a utility statement that stays valid throughout `'a`.
    pub unsafe fn new(statement: &'a mut *mut pg_sys::PlannedStmt) -> Self {
        Self(statement)
    }

    pub fn read(mut self) -> Statement {
        // SAFETY: `new` was promised a valid tree. Each node is read as what its tag or the grammar says it is.
        unsafe {
            let node = self.node();
            let altering = |relation, change| match owned_relation(relation) {
                Some(table) => Statement::AlterTable { table, changes: vec![change] },
                None => Statement::Other,
            };
            match (*node).type_ {
                NodeTag::T_CreateStmt => {
                    let create = &mut *self.private_node().cast::<pg_sys::CreateStmt>();
                    let copies = list::pointers(create.tableElts).any(|it| pgrx::is_a(it, NodeTag::T_TableLikeClause));
                    let options = take_options(&mut create.options, create.accessMethod);
                    Statement::CreateTable { options, copies, is_filled: false }
                }
                NodeTag::T_CreateTableAsStmt => {
                    let into = &mut *(*self.private_node().cast::<pg_sys::CreateTableAsStmt>()).into;
                    let options = take_options(&mut into.options, into.accessMethod);
                    Statement::CreateTable { options, copies: false, is_filled: true }
                }
                NodeTag::T_AlterTableStmt => match owned_relation((*node.cast::<pg_sys::AlterTableStmt>()).relation) {
                    Some(table) => Statement::AlterTable { table, changes: self.take_changes(table) },
                    None => Statement::Other,
                },
                NodeTag::T_RenameStmt => {
                    let rename = &*node.cast::<pg_sys::RenameStmt>();
                    match rename.renameType {
                        ObjectType::OBJECT_COLUMN | ObjectType::OBJECT_ATTRIBUTE => {
                            altering(rename.relation, Change::RenameColumn)
                        }
                        ObjectType::OBJECT_TABLE => altering(rename.relation, Change::Naming),
                        _ => Statement::Other,
                    }
                }
                NodeTag::T_AlterObjectSchemaStmt => {
                    altering((*node.cast::<pg_sys::AlterObjectSchemaStmt>()).relation, Change::Naming)
                }
                NodeTag::T_CreateTrigStmt => {
                    let create = &*node.cast::<pg_sys::CreateTrigStmt>();
                    altering(create.relation, Change::AddTrigger(text(create.trigname)))
                }
                NodeTag::T_RefreshMatViewStmt => owned_relation((*node.cast::<pg_sys::RefreshMatViewStmt>()).relation)
                    .map_or(Statement::Other, Statement::Refresh),
                NodeTag::T_DropStmt => read_drop(&*node.cast()),
                NodeTag::T_GrantStmt => read_grant(&*node.cast()),
                _ => Statement::Other,
            }
        }
    }

    /// The statement, or the one that it explains.
    unsafe fn node(&self) -> *mut Node {
        // SAFETY: after analysis, what EXPLAIN explains is a query.
        unsafe {
            let node = (**self.0).utilityStmt;
            if !pgrx::is_a(node, NodeTag::T_ExplainStmt) {
                return node;
            }
            let explained = (*(*node.cast::<pg_sys::ExplainStmt>()).query.cast::<pg_sys::Query>()).utilityStmt;
            if explained.is_null() { node } else { explained }
        }
    }

    /// The same in a copy that may be changed, since the original may belong to a cached plan.
    unsafe fn private_node(&mut self) -> *mut Node {
        // SAFETY: the copy is of the same kind, and lasts as long as the statement's memory.
        unsafe {
            *self.0 = pg_sys::copyObjectImpl((*self.0).cast()).cast();
            self.node()
        }
    }

    unsafe fn take_changes(&mut self, table: Oid) -> Vec<Change> {
        // SAFETY: the caller saw that this is ALTER TABLE, whose list holds commands.
        unsafe {
            let alter = &mut *self.private_node().cast::<pg_sys::AlterTableStmt>();
            let commands: Vec<_> = list::pointers::<pg_sys::AlterTableCmd>(alter.cmds).collect();
            let changes: Vec<_> = commands.iter().map(|&command| read_change(&*command, table)).collect();
            let kept = commands.into_iter().zip(&changes).filter(|(_, change)| !matches!(change, Change::Options(_)));
            alter.cmds = list::of_pointers(kept.map(|(command, _)| command));
            changes
        }
    }
}

unsafe fn read_change(command: &pg_sys::AlterTableCmd, table: Oid) -> Change {
    // SAFETY: the grammar gives each kind of command the definition that is read from it here.
    unsafe {
        let partition = || (*command.def.cast::<pg_sys::PartitionCmd>()).name;
        match command.subtype {
            Kind::AT_AddColumn => Change::AddColumn(text((*command.def.cast::<pg_sys::ColumnDef>()).colname)),
            Kind::AT_DropColumn => {
                Change::DropColumn { cascade: command.behavior == pg_sys::DropBehavior::DROP_CASCADE }
            }
            Kind::AT_AlterColumnType => {
                let column = text(command.name);
                Change::ColumnType { plain_cast: plain_cast(&*command.def.cast(), &column), column }
            }
            Kind::AT_ChangeOwner => Change::Naming,
            Kind::AT_AddConstraint => Change::AddConstraint(text((*command.def.cast::<pg_sys::Constraint>()).conname)),
            Kind::AT_AttachPartition => owned_relation(partition()).map_or(Change::Other, Change::Attach),
            Kind::AT_DetachPartition | Kind::AT_DetachPartitionFinalize => {
                relation(partition()).map_or(Change::Other, Change::Detach)
            }
            Kind::AT_AddInherit => owned_relation(command.def.cast()).map_or(Change::Other, Change::Inherit),
            Kind::AT_SetAccessMethod => Change::AccessMethod,
            Kind::AT_GenericOptions if options::apply_to(table) => {
                Change::Options(list::pointers(command.def.cast()).map(|option| read_option(option)).collect())
            }
            Kind::AT_ColumnDefault
            | Kind::AT_DropNotNull
            | Kind::AT_DropConstraint
            | Kind::AT_SetStatistics
            | Kind::AT_SetStorage => Change::CatalogOnly,
            _ => Change::Other,
        }
    }
}

unsafe fn plain_cast(definition: &pg_sys::ColumnDef, column: &str) -> Option<(Oid, i32)> {
    // SAFETY: each node's tag is checked before it is read, and the type's row is released once its OID is known.
    unsafe {
        let mut using = definition.raw_default;
        if pgrx::is_a(using, NodeTag::T_TypeCast) {
            let cast = &*using.cast::<pg_sys::TypeCast>();
            using = pg_sys::equal(cast.typeName.cast(), definition.typeName.cast()).then_some(cast.arg)?;
        }
        let is_column = |node: *mut Node| {
            pgrx::is_a(node, NodeTag::T_ColumnRef)
                && CStr::from_ptr(pg_sys::NameListToString((*node.cast::<pg_sys::ColumnRef>()).fields)).to_bytes()
                    == column.as_bytes()
        };
        let mut typmod = -1;
        let found = (using.is_null() || is_column(using))
            .then(|| pg_sys::LookupTypeName(std::ptr::null_mut(), definition.typeName, &mut typmod, true))
            .filter(|found| !found.is_null())?;
        let type_oid = pg_sys::typeTypeId(found);
        pg_sys::ReleaseSysCache(found);
        Some((type_oid, typmod))
    }
}

unsafe fn read_drop(drop: &pg_sys::DropStmt) -> Statement {
    if drop.removeType != ObjectType::OBJECT_TABLE {
        return Statement::Other;
    }
    // SAFETY: tables are named by lists of names.
    let tables =
        unsafe { list::pointers(drop.objects).filter_map(|name| relation(pg_sys::makeRangeVarFromNameList(name))) };
    let user = transaction::current_user();
    let tables = tables.filter(|&table| compat::owns_relation(table, user) || compat::owns_schema_of(table, user));
    Statement::DropTables { tables: tables.collect(), cascade: drop.behavior == pg_sys::DropBehavior::DROP_CASCADE }
}

/// `ALL TABLES IN SCHEMA` needs no following: it covers the views too.
unsafe fn read_grant(grant: &pg_sys::GrantStmt) -> Statement {
    if grant.objtype != ObjectType::OBJECT_TABLE || grant.targtype != pg_sys::GrantTargetType::ACL_TARGET_OBJECT {
        return Statement::Other;
    }
    // SAFETY: tables are named by range variables.
    Statement::Grant { relations: unsafe { list::pointers(grant.objects).filter_map(|name| relation(name)).collect() } }
}

/// Takes our options out of a `WITH` list, if the table is to use our access method.
unsafe fn take_options(options: &mut *mut List, access_method: *const c_char) -> Vec<TableOption> {
    // SAFETY: the list holds options, and the names are strings.
    unsafe {
        let access_method = if access_method.is_null() { pg_sys::default_table_access_method } else { access_method };
        let (ours, others): (Vec<_>, Vec<_>) = list::pointers::<pg_sys::DefElem>(*options).partition(|&option| {
            let is_ours = (*option).defnamespace.is_null() && options::is_known(&text((*option).defname));
            is_ours && CStr::from_ptr(access_method) == c"iceberg"
        });
        *options = list::of_pointers(others);
        ours.into_iter().map(|option| read_option(option)).collect()
    }
}

unsafe fn read_option(option: *mut pg_sys::DefElem) -> TableOption {
    // SAFETY: the option is valid; PostgreSQL raises an error if it has no value.
    unsafe {
        let value = ((*option).defaction != DefElemAction::DEFELEM_DROP).then(|| text(pg_sys::defGetString(option)));
        TableOption { name: text((*option).defname), value }
    }
}

unsafe fn relation(name: *const RangeVar) -> Option<Oid> {
    let (no_lock, missing_ok) = (0, pg_sys::RVROption::RVR_MISSING_OK);
    // SAFETY: the name is null or valid.
    let find =
        |name| unsafe { pg_sys::RangeVarGetRelidExtended(name, no_lock, missing_ok, None, std::ptr::null_mut()) };
    (!name.is_null()).then(|| find(name)).filter(|&oid| oid != Oid::INVALID)
}

unsafe fn owned_relation(name: *const RangeVar) -> Option<Oid> {
    // SAFETY: the name is null or valid.
    unsafe { relation(name) }.filter(|&oid| compat::owns_relation(oid, transaction::current_user()))
}

unsafe fn text(string: *const c_char) -> String {
    // SAFETY: the string is null or valid.
    unsafe { owned_text(string) }.unwrap_or_default()
}
