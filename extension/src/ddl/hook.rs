//! Follows each DDL statement: prepares for it, notes the relations that it touches, and then puts them in order.
//!
//! The touched relations come from PostgreSQL's object-access events rather than from the statement's text, so that
//! cascades, recursion and `REASSIGN OWNED` are followed too. All of it happens in the statement's own transaction.

use std::cell::RefCell;
use std::rc::Rc;

use pgrx::pg_sys::{Oid, SubTransactionId};

use super::alteration::Alteration;
use super::{IN_OWN_STATEMENT, adoption, guards, views};
use crate::catalog::policy::Policy;
use crate::cold;
use crate::pg::error::{Error, Result, SqlState};
use crate::pg::relation::Relation;
use crate::pg::statement::Statement;
use crate::pg::{class, names, record, transaction};

thread_local! {
    /// The statements under way, outermost first. A function or an event trigger may run one inside another.
    static UNDER_WAY: RefCell<Vec<Rc<Followed>>> = RefCell::default();
}

struct Followed {
    subtransaction: SubTransactionId,
    statement: Statement,
    alteration: Option<Alteration>,
    events: RefCell<Events>,
}

#[derive(Default)]
struct Events {
    /// The table that `CREATE TABLE` made. With `IF NOT EXISTS` there may be none.
    created: Option<Oid>,
    touched: Vec<Oid>,
    lost_columns: Vec<Oid>,
    /// The name of a cold table that has been dropped.
    dropped_cold: Option<String>,
}

/// Whether a statement that starts now is to be followed.
pub fn is_active() -> bool {
    !IN_OWN_STATEMENT.get() && is_installed()
}

/// Whether the events that happen now belong to a followed statement.
pub fn is_following() -> bool {
    !IN_OWN_STATEMENT.get() && UNDER_WAY.with_borrow(|statements| !statements.is_empty())
}

/// The script that creates the extension makes the catalog first and the access method later.
fn is_installed() -> bool {
    record::find_relation(c"policy").is_some()
}

fn innermost() -> Rc<Followed> {
    UNDER_WAY.with_borrow(|statements| statements.last().cloned()).expect("a statement is being followed")
}

pub fn before(statement: Statement) -> Result<()> {
    let alteration = match &statement {
        Statement::AlterTable { table, changes } => Some(Alteration::prepare(*table, changes)?),
        Statement::DropTables { tables, cascade } => {
            for table in tables.iter().flat_map(|&table| adoption::managed_within(table)) {
                views::drop_views(table, *cascade);
            }
            None
        }
        Statement::Refresh(view) if names::schema_of(*view) == "coldfront" => {
            return Err(crate::catalog::refresh_refused());
        }
        _ => None,
    };
    let subtransaction = transaction::current_subtransaction();
    let followed = Followed { subtransaction, statement, alteration, events: RefCell::default() };
    UNDER_WAY.with_borrow_mut(|statements| statements.push(Rc::new(followed)));
    Ok(())
}

pub fn after() -> Result<()> {
    let followed = UNDER_WAY.with_borrow_mut(Vec::pop).expect("`before` has run");
    transaction::make_changes_visible();
    if !is_installed() {
        return Ok(());
    }
    let mut events = followed.events.take();
    match (&followed.statement, events.created, &followed.alteration) {
        (Statement::CreateTable { options, copies, is_filled }, Some(table), _) => {
            if *copies {
                guards::remove(table);
            }
            adoption::finish_creating(table, options, *is_filled)?;
        }
        (Statement::AlterTable { changes, .. }, _, Some(alteration)) => alteration.finish(changes)?,
        (Statement::Grant { relations }, ..) => {
            relations
                .iter()
                .filter(|&&table| Policy::find(table).is_some())
                .for_each(|&table| views::refresh_grants(table));
        }
        _ => {}
    }
    for relations in [&mut events.lost_columns, &mut events.touched] {
        relations.sort_by_key(|oid| oid.to_u32());
        relations.dedup();
    }
    events.lost_columns.into_iter().try_for_each(|table| adoption::follow_columns(table, true))?;
    events.touched.into_iter().for_each(adoption::follow);
    Ok(())
}

/// Forgets the statements that an error has ended: those begun in this subtransaction or a later one.
pub fn abandon_from(subtransaction: SubTransactionId) {
    UNDER_WAY.with_borrow_mut(|statements| statements.retain(|followed| followed.subtransaction < subtransaction));
}

/// The relation is not yet filled. It may be the heap into which another is being rewritten.
pub fn relation_created(relation: Relation) -> Result<()> {
    let (followed, table) = (innermost(), relation.logical_oid());
    let is_rewrite = table != relation.oid();
    if class::is_table(relation.kind()) && !is_rewrite {
        followed.events.borrow_mut().created.get_or_insert(table);
    }
    // The new heap's TOAST table also names the one that it replaces.
    let alteration = followed.alteration.as_ref().filter(|_| is_rewrite && class::is_table(relation.kind()));
    alteration.map(|alteration| alteration.start_rewrite(table, relation)).transpose()?;
    if !cold::is_cold(relation) {
        return Ok(());
    }
    adoption::refuse_unless_durable(relation)?;
    // Rows stream to files only if the table has a policy when they arrive.
    match &followed.statement {
        Statement::CreateTable { options, is_filled: true, .. } => adoption::give_policy(table, options),
        _ if alteration.is_some() => adoption::give_policy(table, &[]),
        _ => Ok(()),
    }
}

pub fn relation_changed(relation: Oid) {
    innermost().events.borrow_mut().touched.push(relation);
}

pub fn column_dropped(relation: Oid) {
    innermost().events.borrow_mut().lost_columns.push(relation);
}

pub fn relation_dropped(relation: Oid) {
    if cold::is_cold_oid(relation) {
        innermost().events.borrow_mut().dropped_cold = Some(names::relation(relation));
    }
    relation_changed(relation);
}

/// What depends on an access method is dropped before it, so by now `CASCADE` has taken any cold tables.
pub fn access_method_dropped(method: Oid) -> Result<()> {
    let Some(table) = innermost().events.borrow().dropped_cold.clone().filter(|_| method == cold::access_method())
    else {
        return Ok(());
    };
    Err(Error::new(
        SqlState::ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST,
        "cannot drop extension coldfront while rows are cold",
    )
    .detail(format!("Table \"{table}\" would be dropped with it."))
    .hint("Restore each table with coldfront.unregister_tiered_table(), or drop it first."))
}
