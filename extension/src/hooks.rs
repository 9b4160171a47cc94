//! Tells the other modules when statements, subtransactions and transactions end, and when definitions change.

use std::ffi::{c_char, c_void};
use std::sync::OnceLock;

use pgrx::pg_sys::{self, Datum, Oid, SubTransactionId, SubXactEvent, XactEvent};
use pgrx::{pg_guard, pgrx_extern_c_guard};

use crate::pg::error::OrRaise;
use crate::pg::file_statements::{self, Interception};
use crate::pg::utility;
use crate::write::{self, index_entry, load, unique};
use crate::{catalog, cold, ddl, worker};

static PREVIOUS: OnceLock<(pg_sys::ExecutorFinish_hook_type, pg_sys::ProcessUtility_hook_type)> = OnceLock::new();

pub fn install() {
    // SAFETY: done once, while the postmaster loads us.
    unsafe {
        PREVIOUS.get_or_init(|| (pg_sys::ExecutorFinish_hook, pg_sys::ProcessUtility_hook));
        pg_sys::ExecutorFinish_hook = Some(finish_query);
        pg_sys::ProcessUtility_hook = Some(run_utility);
        pg_sys::RegisterXactCallback(Some(on_transaction), std::ptr::null_mut());
        pg_sys::RegisterSubXactCallback(Some(on_subtransaction), std::ptr::null_mut());
        pg_sys::CacheRegisterRelcacheCallback(Some(on_relation_change), Datum::null());
    }
}

/// The chained calls are not guarded, so that their errors keep every field. These frames own nothing.
unsafe extern "C-unwind" fn finish_query(query: *mut pg_sys::QueryDesc) {
    unsafe extern "C-unwind" {
        fn standard_ExecutorFinish(query: *mut pg_sys::QueryDesc);
    }
    // SAFETY: the query is running.
    unsafe {
        PREVIOUS.wait().0.unwrap_or(standard_ExecutorFinish)(query);
        if (*query).operation != pg_sys::CmdType::CMD_SELECT || (*(*query).plannedstmt).hasModifyingCTE {
            let own_command = (*(*query).estate).es_output_cid;
            pgrx_extern_c_guard(|| load::finish(|_, command| command == own_command).or_raise());
        }
    }
}

unsafe extern "C-unwind" fn run_utility(
    mut statement: *mut pg_sys::PlannedStmt,
    text: *const c_char,
    is_read_only: bool,
    context: pg_sys::ProcessUtilityContext::Type,
    parameters: pg_sys::ParamListInfo,
    environment: *mut pg_sys::QueryEnvironment,
    receiver: *mut pg_sys::DestReceiver,
    completion: *mut pg_sys::QueryCompletion,
) {
    unsafe extern "C-unwind" {
        fn standard_ProcessUtility(
            statement: *mut pg_sys::PlannedStmt,
            text: *const c_char,
            is_read_only: bool,
            context: pg_sys::ProcessUtilityContext::Type,
            parameters: pg_sys::ParamListInfo,
            environment: *mut pg_sys::QueryEnvironment,
            receiver: *mut pg_sys::DestReceiver,
            completion: *mut pg_sys::QueryCompletion,
        );
    }
    // SAFETY: PostgreSQL's arguments are passed on.
    unsafe {
        let is_copy = pgrx::is_a((*statement).utilityStmt, pg_sys::NodeTag::T_CopyStmt);
        let copy_files = |copy| {
            let rows = file_statements::run_copy(copy, text, environment);
            pgrx_extern_c_guard(|| load::finish(|_, _| true).or_raise());
            rows
        };
        let interception = file_statements::intercept(&mut statement);
        if let Interception::Instead(copy) = interception {
            let done =
                pg_sys::QueryCompletion { commandTag: pg_sys::CommandTag::CMDTAG_COPY, nprocessed: copy_files(copy) };
            return completion.as_mut().map_or((), |completion| *completion = done);
        }
        let is_followed = pgrx_extern_c_guard(|| utility::start_following(&mut statement, context));
        PREVIOUS.wait().1.unwrap_or(standard_ProcessUtility)(
            statement,
            text,
            is_read_only,
            context,
            parameters,
            environment,
            receiver,
            completion,
        );
        if is_copy {
            pgrx_extern_c_guard(|| load::finish(|_, _| true).or_raise());
        } else if is_followed {
            pgrx_extern_c_guard(|| ddl::hook::after().or_raise());
        }
        if let Interception::Afterwards(copy) = interception {
            copy_files(copy);
        }
    }
}

#[pg_guard]
extern "C-unwind" fn on_transaction(event: XactEvent::Type, _argument: *mut c_void) {
    // Some DDL commits as it goes, so only an abort ends it.
    if event == XactEvent::XACT_EVENT_ABORT {
        ddl::hook::abandon_from(0);
    }
    if matches!(event, XactEvent::XACT_EVENT_PRE_COMMIT | XactEvent::XACT_EVENT_PRE_PREPARE) {
        // Other extensions can insert without the executor.
        load::finish(|_, _| true).or_raise();
        index_entry::check_deferred_keys().or_raise();
    } else if event != XactEvent::XACT_EVENT_PARALLEL_PRE_COMMIT {
        forget_from(0);
        index_entry::forget_deferred_keys();
        cold::forget_transaction();
        worker::announce_changes(event == XactEvent::XACT_EVENT_COMMIT);
        crate::pass::progress::announce_disabled(event == XactEvent::XACT_EVENT_COMMIT);
    }
}

#[pg_guard]
extern "C-unwind" fn on_subtransaction(
    event: SubXactEvent::Type,
    ending: SubTransactionId,
    _parent: SubTransactionId,
    _argument: *mut c_void,
) {
    match event {
        SubXactEvent::SUBXACT_EVENT_PRE_COMMIT_SUB => load::finish(|_, _| true).or_raise(),
        SubXactEvent::SUBXACT_EVENT_ABORT_SUB => {
            ddl::hook::abandon_from(ending);
            forget_from(ending);
        }
        _ => {}
    }
}

fn forget_from(subtransaction: SubTransactionId) {
    load::abandon_from(subtransaction);
    unique::forget_provisional_hashes();
    on_relation_change(Datum::null(), Oid::INVALID);
}

extern "C-unwind" fn on_relation_change(_: Datum, _: Oid) {
    catalog::version::forget_check();
    cold::forget_definitions();
    write::forget_statement_state();
}
