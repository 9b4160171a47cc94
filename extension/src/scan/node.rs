//! The executor's callbacks for `ColdFront Scan`.

use std::cell::OnceCell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU64, Ordering};

use pgrx::pg_sys::{self, CustomScanState, ParallelContext, TupleTableSlot};
use pgrx::{is_a, pg_guard};

use super::pruning::{Analyzer, Pruning};
use super::ranking::Searching;
use super::reader::{Claims, LeafReader};
use crate::cold::Condition;
use crate::lake::scan::TableScan;
use crate::pg::error::{OrRaise, Result};
use crate::pg::executor::ChildScan;
use crate::pg::explain::{Explain, labelled};
use crate::pg::expression::{Expression, Prepared, columns_read};
use crate::pg::foreign::NameTest;
use crate::pg::memory::{SwitchedTo, tie_to_current_context, zeroed};
use crate::pg::relation::Relation;
use crate::pg::slot::Slot;
use crate::pg::snapshot::Snapshot;
use crate::pg::{compat, list, process};

/// Among a path's and a plan's flags, above PostgreSQL's own.
pub(super) const DELTA_ONLY: u32 = 1 << 16;

static mut SCAN_METHODS: pg_sys::CustomScanMethods =
    pg_sys::CustomScanMethods { CustomName: super::NAME.as_ptr(), CreateCustomScanState: Some(create) };

static mut EXECUTION_METHODS: pg_sys::CustomExecMethods = pg_sys::CustomExecMethods {
    CustomName: super::NAME.as_ptr(),
    BeginCustomScan: Some(begin),
    ExecCustomScan: Some(execute),
    EndCustomScan: Some(end),
    ReScanCustomScan: Some(rescan),
    MarkPosCustomScan: None,
    RestrPosCustomScan: None,
    EstimateDSMCustomScan: Some(shared_size),
    InitializeDSMCustomScan: Some(start_sharing),
    ReInitializeDSMCustomScan: Some(restart_sharing),
    InitializeWorkerCustomScan: Some(join_sharing),
    ShutdownCustomScan: Some(stop_sharing),
    ExplainCustomScan: Some(explain),
};

pub(super) fn methods() -> *const pg_sys::CustomScanMethods {
    &raw const SCAN_METHODS
}

pub fn install() {
    // SAFETY: done once, while the postmaster loads us.
    unsafe { pg_sys::RegisterCustomScanMethods(methods()) };
}

#[repr(C)]
struct Node {
    base: CustomScanState,
    state: *mut Option<State>,
}

struct State {
    reader: LeafReader<'static>,
    /// Made when first needed: most partitions of a generic plan are never read.
    pruning: OnceCell<Pruning<Prepared>>,
    shared: Option<&'static Shared>,
}

#[repr(C)]
struct Shared {
    claims: Claims,
    /// What the workers have read.
    counters: [AtomicU64; 6],
}

/// # Safety
/// `node` is one of ours that has begun and not ended.
unsafe fn state<'a>(node: *mut CustomScanState) -> &'a mut State {
    // SAFETY: the state lives as long as the query's memory context.
    unsafe { (*(*node.cast::<Node>()).state).as_mut().expect("a running scan") }
}

/// # Safety
/// As for `state`.
unsafe fn pruning(node: *mut CustomScanState, cell: &OnceCell<Pruning<Prepared>>) -> Result<&Pruning<Prepared>> {
    if cell.get().is_none() {
        // SAFETY: the quals are those of the node's plan.
        unsafe {
            let (plan, leaf) =
                (&*(*node).ss.ps.plan.cast::<pg_sys::Scan>(), Relation::from_raw((*node).ss.ss_currentRelation));
            let mut analyzer = Analyzer::new(leaf.columns(), plan.scanrelid as i32, |operand: Expression| {
                operand.prepare(node.cast())
            });
            _ = cell.set(analyzer.all(&Expression::list(plan.plan.qual))?);
        }
    }
    Ok(cell.get().expect("just set"))
}

/// If the node is one of ours and its reader is wanted: that reader, and what its quals say about the rows under the
/// current parameters. The condition lasts until the node is rescanned or this is called again.
///
/// # Safety
/// `node` has begun and not ended, and outlives the results.
unsafe fn scanned<'a>(
    node: *mut pg_sys::PlanState,
    is_wanted: fn(&LeafReader) -> bool,
) -> Result<Option<(&'a mut LeafReader<'static>, Condition)>> {
    // SAFETY: the node's kind is checked first.
    unsafe {
        if !is_a(node.cast(), pg_sys::NodeTag::T_CustomScanState)
            || (*node.cast::<CustomScanState>()).methods != &raw const EXECUTION_METHODS
            || !is_wanted(&state(node.cast()).reader)
        {
            return Ok(None);
        }
        let State { reader, pruning: cell, .. } = state(node.cast());
        let condition = reader.condition(pruning(node.cast(), cell)?);
        Ok(Some((reader, condition)))
    }
}

/// # Safety
/// As for [`scanned`].
pub unsafe fn scanned_leaf<'a>(node: *mut pg_sys::PlanState) -> Result<Option<(Relation<'a>, Condition)>> {
    // SAFETY: as the caller promised.
    let found = unsafe { scanned(node, |reader| reader.foreign.is_none()) }?;
    Ok(found.map(|(reader, condition)| (reader.leaf, condition)))
}

/// # Safety
/// As for [`scanned`], and the scan is not borrowed elsewhere during `'a`.
pub unsafe fn scanned_file_table<'a>(node: *mut pg_sys::PlanState) -> Result<Option<&'a mut TableScan>> {
    // SAFETY: as the caller promised.
    let found = unsafe { scanned(node, |reader| reader.foreign.is_some()) }?;
    Ok(found.and_then(|(reader, condition)| {
        let table = reader.foreign.as_deref_mut()?;
        table.condition = condition;
        Some(table)
    }))
}

#[pg_guard]
unsafe extern "C-unwind" fn create(_plan: *mut pg_sys::CustomScan) -> *mut pg_sys::Node {
    let node = zeroed::<Node>().cast::<CustomScanState>();
    // SAFETY: the fresh node is ours to fill in.
    unsafe {
        ((*node).ss.ps.type_, (*node).methods) = (pg_sys::NodeTag::T_CustomScanState, &raw const EXECUTION_METHODS);
        compat::request_heap_slot(node);
    }
    node.cast()
}

#[pg_guard]
unsafe extern "C-unwind" fn begin(node: *mut CustomScanState, executor: *mut pg_sys::EState, flags: c_int) {
    // SAFETY: the executor's arguments are valid, here and below, and it keeps the relation and the snapshot until the node ends.
    unsafe {
        compat::ensure_heap_slot(node);
        let plan = &*(*node).ss.ps.plan.cast::<pg_sys::CustomScan>();
        let search = list::pointers(plan.custom_plans).next().map(|child| pg_sys::ExecInitNode(child, executor, flags));
        (*node).custom_ps = list::of_pointers(search);
        let columns = [plan.scan.plan.targetlist, plan.scan.plan.qual, plan.custom_exprs]
            .into_iter()
            .flat_map(|list| columns_read(list, plan.scan.scanrelid));
        let (leaf, snapshot) =
            (Relation::from_raw((*node).ss.ss_currentRelation), Snapshot::from_raw((*executor).es_snapshot));
        let search = search.map(|search| ChildScan::from_raw(search));
        let mut reader = LeafReader::new(leaf, snapshot, columns.collect(), search, plan.flags & DELTA_ONLY == 0);
        if leaf.kind() == pg_sys::RELKIND_FOREIGN_TABLE {
            reader.foreign =
                Some(Box::new(TableScan::new(leaf, NameTest::new(node.cast(), plan.custom_exprs)).or_raise()));
        } else {
            let (expressions, prepare) =
                (Expression::list(plan.custom_exprs), |it: Expression| it.prepare(node.cast()));
            reader.searching = Searching::of(plan.flags, &expressions, leaf.columns(), prepare).or_raise();
        }
        (*node.cast::<Node>()).state = tie_to_current_context(State { reader, pruning: OnceCell::new(), shared: None });
    }
}

/// Not guarded, so that an error in a qual keeps all its fields.
unsafe extern "C-unwind" fn execute(node: *mut CustomScanState) -> *mut TupleTableSlot {
    type Scan = *mut pg_sys::ScanState;
    unsafe extern "C-unwind" {
        fn ExecScan(
            node: Scan,
            next: pg_sys::ExecScanAccessMtd,
            recheck: pg_sys::ExecScanRecheckMtd,
        ) -> *mut TupleTableSlot;
    }
    extern "C-unwind" fn needs_no_recheck(_: Scan, _: *mut TupleTableSlot) -> bool {
        true
    }
    // SAFETY: as above. This frame owns nothing.
    unsafe {
        let row = ExecScan(node.cast(), Some(next_row), Some(needs_no_recheck));
        if let Some(searching) = &mut state(node).reader.searching
            && row.as_ref().is_some_and(|row| u32::from(row.tts_flags) & pg_sys::TTS_FLAG_EMPTY == 0)
        {
            // Without a qual or a projection, the executor has not set this.
            (*(*node).ss.ps.ps_ExprContext).ecxt_scantuple = (*node).ss.ss_ScanTupleSlot;
            pgrx::pgrx_extern_c_guard(|| searching.report_row());
        }
        row
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn next_row(scan: *mut pg_sys::ScanState) -> *mut TupleTableSlot {
    // SAFETY: as above.
    unsafe {
        let (State { reader, pruning: cell, .. }, executor) = (state(scan.cast()), &*(*scan).ps.state);
        let _query = SwitchedTo::new(executor.es_query_cxt);
        if !reader.is_started() {
            reader.start(|| pruning(scan.cast(), cell)).or_raise();
        }
        reader.next(executor.es_direction >= 0, Slot::from_raw((*scan).ss_ScanTupleSlot)).or_raise();
        (*scan).ss_ScanTupleSlot
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn rescan(node: *mut CustomScanState) {
    // SAFETY: as above.
    unsafe {
        state(node).reader.rewind();
        pg_sys::ExecScanReScan(node.cast());
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn end(node: *mut CustomScanState) {
    // SAFETY: as above. The slot is emptied first, as it may point into our memory.
    unsafe {
        Slot::from_raw((*node).ss.ss_ScanTupleSlot).clear();
        (*(*node.cast::<Node>()).state).take().into_iter().for_each(|state| state.reader.end());
    }
}

extern "C-unwind" fn shared_size(_: *mut CustomScanState, _: *mut ParallelContext) -> usize {
    size_of::<Shared>()
}

#[pg_guard]
unsafe extern "C-unwind" fn start_sharing(
    node: *mut CustomScanState,
    _context: *mut ParallelContext,
    shared: *mut c_void,
) {
    // SAFETY: the area has the size that we asked for, and zeroes are valid for it.
    unsafe {
        shared.cast::<Shared>().write_bytes(0, 1);
        join_sharing(node, std::ptr::null_mut(), shared);
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn restart_sharing(
    node: *mut CustomScanState,
    _context: *mut ParallelContext,
    shared: *mut c_void,
) {
    // SAFETY: `start_sharing` set it up.
    unsafe {
        (*shared.cast::<Shared>()).claims.reset();
        join_sharing(node, std::ptr::null_mut(), shared);
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn join_sharing(
    node: *mut CustomScanState,
    _contents: *mut pg_sys::shm_toc,
    shared: *mut c_void,
) {
    // SAFETY: the area is mapped until after `stop_sharing`.
    let (state, shared) = unsafe { (state(node), &*shared.cast::<Shared>()) };
    (state.shared, state.reader.claims) = (Some(shared), Some(&shared.claims));
}

#[pg_guard]
unsafe extern "C-unwind" fn stop_sharing(node: *mut CustomScanState) {
    // SAFETY: as above.
    let state = unsafe { state(node) };
    let Some(shared) = state.shared.take() else { return };
    for ((_, own), pooled) in labelled(&state.reader.counters).into_iter().zip(&shared.counters) {
        let (from, to) = if process::is_parallel_worker() { (own, pooled) } else { (pooled, own) };
        to.fetch_add(from.swap(0, Ordering::Relaxed), Ordering::Relaxed);
    }
    state.reader.claims = None;
}

#[pg_guard]
unsafe extern "C-unwind" fn explain(
    node: *mut CustomScanState,
    _ancestors: *mut pg_sys::List,
    output: *mut pg_sys::ExplainState,
) {
    // SAFETY: as above.
    let (output, state, flags, refusal) = unsafe {
        let refusal = list::text((*(*node).ss.ps.plan.cast::<pg_sys::CustomScan>()).custom_private);
        (Explain::from_raw(output), state(node), (*node).flags, refusal)
    };
    if flags & DELTA_ONLY != 0 {
        return output.text(c"Reads", "delta only");
    } else if output.options().analyze {
        output.reads(&state.reader.counters);
    }
    if let Some(reason) = refusal.filter(|_| output.options().verbose) {
        output.text(c"Not Pushed Down", &reason);
    }
}
