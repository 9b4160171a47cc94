//! The procedures that run a pass, or part of one, now.

use std::ffi::CStr;

use pgrx::pg_sys::{FunctionCallInfo, Oid};
use pgrx::{PgLogLevel, pg_extern};

use super::check_owner;
use super::functions::required;
use crate::catalog::policy::Policy;
use crate::pass::tree::Tree;
use crate::pass::{Pass, Trigger, is_cancellation, sweep_abandoned};
use crate::pg::error::{Error, OrRaise, Result, SqlState};
use crate::pg::transaction::Transactions;
use crate::pg::value::Timestamp;
use crate::pg::{class, names, record};

fn procedure(call: FunctionCallInfo, name: &CStr, body: impl FnOnce(&Transactions) -> Result<()>) {
    // SAFETY: each procedure below passes its own call information.
    unsafe { Transactions::of_procedure(call, name) }.and_then(|transactions| body(&transactions)).or_raise();
}

/// Runs steps as a pass of their own. Gives what they had to put off.
fn as_pass(transactions: &Transactions, table: Oid, steps: impl FnOnce(&mut Pass)) -> Result<Option<Error>> {
    let mut pass = Pass::begin(transactions, table, Trigger::Call).expect("a call waits its turn");
    steps(&mut pass);
    pass.finish()
}

/// Carries out a request, which has failed if any of it was put off, and then tells other engines if it can.
fn completely(transactions: &Transactions, table: Oid, request: impl FnOnce(&mut Pass)) -> Result<()> {
    let mut is_complete = false;
    let postponement = as_pass(transactions, table, |pass| {
        request(pass);
        is_complete = pass.is_complete();
        pass.publish();
    })?;
    match postponement {
        Some(reason) if is_complete => reason.report_as(PgLogLevel::WARNING),
        Some(reason) => return Err(reason),
        None => {}
    }
    Ok(())
}

pub fn owned_table(table: Option<Oid>) -> Result<Oid> {
    let table = required("the table", table)?;
    check_owner(table)?;
    Ok(Policy::get(table)?.table)
}

/// The leaf, and the managed table that it belongs to.
fn owned_leaf(leaf: Option<Oid>) -> Result<(Oid, Oid)> {
    let leaf = required("the partition", leaf)?;
    check_owner(leaf)?;
    if class::kind(leaf) != Some(pgrx::pg_sys::RELKIND_RELATION) {
        return Err(Error::new(
            SqlState::ERRCODE_WRONG_OBJECT_TYPE,
            format!("\"{}\" is not a leaf partition", names::relation(leaf)),
        )
        .hint("Name a partition that holds rows itself."));
    }
    Ok((leaf, Policy::governing(leaf).ok_or_else(|| unmanaged(leaf))?.table))
}

fn unmanaged(leaf: Oid) -> Error {
    Error::wrong_state(format!("\"{}\" is not a partition of a table that ColdFront manages", names::relation(leaf)))
        .hint("Register its table with coldfront.register_tiered_table().")
}

#[pg_extern]
fn archive(table: Option<Oid>, fcinfo: FunctionCallInfo) {
    procedure(fcinfo, c"coldfront.archive()", |transactions| {
        let tables = match table {
            Some(_) => vec![owned_table(table)?],
            None => record::find::<Policy>(&[])
                .iter()
                .filter(|policy| policy.enabled && check_owner(policy.table).is_ok())
                .map(|policy| policy.table)
                .collect(),
        };
        let mut first_error = None;
        for table in tables {
            match as_pass(transactions, table, |pass| pass.run_whole()) {
                Ok(postponement) => postponement.into_iter().for_each(|reason| reason.report_as(PgLogLevel::WARNING)),
                Err(error) if is_cancellation(&error) => return Err(error),
                Err(error) if first_error.is_some() => error.report_as(PgLogLevel::WARNING),
                Err(error) => first_error = Some(error),
            }
        }
        sweep_abandoned(transactions)?;
        first_error.map_or(Ok(()), Err)
    });
}

#[pg_extern]
fn archive_partition(leaf: Option<Oid>, fcinfo: FunctionCallInfo) {
    procedure(fcinfo, c"coldfront.archive_partition()", |transactions| {
        let (leaf, table) = owned_leaf(leaf)?;
        completely(transactions, table, |pass| pass.archive(leaf))
    });
}

#[pg_extern]
fn restore_partition(leaf: Option<Oid>, fcinfo: FunctionCallInfo) {
    procedure(fcinfo, c"coldfront.restore_partition()", |transactions| {
        let (leaf, table) = owned_leaf(leaf)?;
        completely(transactions, table, |pass| pass.restore(leaf))
    });
}

#[pg_extern]
fn compact(table: Option<Oid>, fcinfo: FunctionCallInfo) {
    procedure(fcinfo, c"coldfront.compact()", |transactions| {
        completely(transactions, owned_table(table)?, |pass| {
            pass.compact(Some(Timestamp::now()));
            pass.publish();
            pass.sweep(true);
        })
    });
}

#[pg_extern]
fn publish(table: Option<Oid>, overwrite: Option<bool>, fcinfo: FunctionCallInfo) {
    procedure(fcinfo, c"coldfront.publish()", |transactions| {
        let postponement = as_pass(transactions, owned_table(table)?, |pass| {
            pass.publish();
            pass.tell_catalog(overwrite == Some(true));
        })?;
        crate::rest::withdraw_abandoned(transactions)?;
        postponement.map_or(Ok(()), Err)
    });
}

/// Each restored leaf stays hot, so a call that was interrupted is taken up where it stopped.
#[pg_extern]
fn unregister_tiered_table(table: Option<Oid>, fcinfo: FunctionCallInfo) {
    procedure(fcinfo, c"coldfront.unregister_tiered_table()", |transactions| {
        let table = owned_table(table)?;
        completely(transactions, table, |pass| {
            let leaves = pass.attempt(|_| Ok(Tree::of(table).leaves)).unwrap_or_default();
            leaves.iter().filter(|leaf| leaf.is_cold).for_each(|leaf| pass.restore(leaf.oid));
            if pass.is_complete() {
                pass.patiently(|| super::unregister(table));
            }
        })
    });
}
