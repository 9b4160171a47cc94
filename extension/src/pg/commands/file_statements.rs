//! Takes the statements that involve users' files out of PostgreSQL's hands, in whole or in part.
//!
//! These functions are called unguarded and own nothing, so that an error of a constraint or a trigger keeps every field.

use std::ffi::c_char;

use pgrx::pg_sys::{self, CopyStmt, PlannedStmt};
use pgrx::{is_a, pgrx_extern_c_guard};

use super::copy::Copy;
use super::definition::{NewTable, settings};
use super::error::OrRaise;
use super::names::owned_text;
use crate::lake;

#[derive(Clone, Copy)]
pub enum Interception {
    None,
    /// A `COPY` to [`run_copy`] in place of the statement.
    Instead(*mut CopyStmt),
    /// One to run once the statement has created its table.
    Afterwards(*mut CopyStmt),
}

/// May replace the statement by a changed copy.
///
/// # Safety
/// The statement is a utility statement that is about to run.
pub unsafe fn intercept(statement: &mut *mut PlannedStmt) -> Interception {
    let look = || {
        // SAFETY: the node is read as what its tag says, and only a copy is changed.
        unsafe {
            let node = (**statement).utilityStmt;
            if is_a(node, pg_sys::NodeTag::T_CopyStmt) {
                let copy = &*node.cast::<CopyStmt>();
                if !copy.is_program
                    && lake::copy::is_ours(owned_text(copy.filename).as_deref(), &settings(copy.options))
                {
                    return Interception::Instead(pg_sys::copyObjectImpl(node.cast()).cast());
                }
            } else if NewTable::of(node).is_some_and(|table| lake::definition::is_ours(&table)) {
                *statement = pg_sys::copyObjectImpl(statement.cast()).cast();
                let table = NewTable::of((**statement).utilityStmt).expect("a copy is of the same kind");
                return lake::definition::complete(table)
                    .or_raise()
                    .map_or(Interception::None, Interception::Afterwards);
            }
            Interception::None
        }
    };
    // SAFETY: PostgreSQL called us, and no frame in between owns anything.
    unsafe { pgrx_extern_c_guard(std::panic::AssertUnwindSafe(look)) }
}

/// Gives the number of rows.
///
/// # Safety
/// The statement comes from [`intercept`], and the rest are the arguments of the utility hook.
pub unsafe fn run_copy(
    statement: *mut CopyStmt,
    text: *const c_char,
    environment: *mut pg_sys::QueryEnvironment,
) -> u64 {
    unsafe extern "C-unwind" {
        fn CopyFrom(state: pg_sys::CopyFromState) -> u64;
    }
    // SAFETY: as the caller promised. The import is run once and then ended.
    unsafe {
        let copy = pgrx_extern_c_guard(|| {
            let parser = pg_sys::make_parsestate(std::ptr::null_mut());
            ((*parser).p_sourcetext, (*parser).p_queryEnv) = (text, environment);
            Copy::new(statement, parser)
        });
        if !copy.is_from() {
            return pgrx_extern_c_guard(|| lake::copy::export(copy).or_raise());
        }
        let import = pgrx_extern_c_guard(|| lake::copy::begin_import(copy).or_raise());
        let rows = CopyFrom(import.state);
        pgrx_extern_c_guard(|| import.end());
        rows
    }
}
