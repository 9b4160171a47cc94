//! The plan node `Custom Scan (ColdFront DuckDB)`: its path, its plan, and the executor's calls on it.
//!
//! Its children are one plan for each input, and last PostgreSQL's own plan for the same result. That *fallback*
//! returns the node's final rows, and is not even initialised unless it has to run.

use std::ffi::{CStr, c_int};
use std::ptr::null_mut;

use pgrx::pg_sys::{self, NodeTag, Oid};
use pgrx::{is_a, pg_guard};

use super::error::{OrRaise, Result};
use super::explain::Explain;
use super::expression::{Expression, Prepared};
use super::list;
use super::memory::{self, SwitchedTo};
use super::path::Path;
use super::relation::Relation;
use super::slot::Slot;
use super::snapshot::Snapshot;
use crate::cold::Condition;
use crate::lake::scan::TableScan;
use crate::pushdown::Execution;
use crate::scan;

const NAME: &CStr = c"ColdFront DuckDB";

/// What a path hands on to its plan.
pub struct Blueprint {
    /// Opaque to this module.
    pub design: String,
    pub constants: Vec<Expression>,
    /// The expressions whose values the node's scan row holds.
    pub outputs: Vec<Expression>,
    pub conditions: Vec<Expression>,
    pub inputs: Vec<Path>,
}

struct Methods(pg_sys::CustomPathMethods, pg_sys::CustomScanMethods, pg_sys::CustomExecMethods);

// SAFETY: the only pointers are to a constant string and to functions.
unsafe impl Sync for Methods {}

static METHODS: Methods = Methods(
    pg_sys::CustomPathMethods {
        CustomName: NAME.as_ptr(),
        PlanCustomPath: Some(plan),
        ReparameterizeCustomPathByChild: None,
    },
    pg_sys::CustomScanMethods { CustomName: NAME.as_ptr(), CreateCustomScanState: Some(create) },
    pg_sys::CustomExecMethods {
        CustomName: NAME.as_ptr(),
        BeginCustomScan: Some(begin),
        ExecCustomScan: Some(next),
        EndCustomScan: Some(end),
        ReScanCustomScan: Some(rescan),
        ExplainCustomScan: Some(explain),
        // SAFETY: the other callbacks are optional, and zero is their absence.
        ..unsafe { std::mem::zeroed() }
    },
);

pub fn install() {
    // SAFETY: the methods are static.
    unsafe { pg_sys::RegisterCustomScanMethods(&METHODS.1) };
}

/// A path with the rows of `fallback`, in no order. The costs are those up to the first row and up to the last.
pub fn path(fallback: Path, blueprint: Blueprint, rows: f64, (startup_cost, total_cost): (f64, f64)) -> Path {
    let listed =
        |expressions: &Vec<Expression>| list::of_pointers(expressions.iter().map(|expression| expression.raw()));
    let path = memory::zeroed::<pg_sys::CustomPath>();
    // SAFETY: the path is new.
    unsafe {
        let pg_sys::Path { parent, pathtarget, .. } = *fallback.raw();
        let (type_, pathtype) = (NodeTag::T_CustomPath, NodeTag::T_CustomScan);
        (*path).path =
            pg_sys::Path { type_, pathtype, parent, pathtarget, rows, startup_cost, total_cost, ..Default::default() };
        (*path).custom_paths = list::of_pointers(blueprint.inputs.iter().chain([&fallback]).map(|input| input.raw()));
        let [constants, outputs, conditions] =
            [&blueprint.constants, &blueprint.outputs, &blueprint.conditions].map(listed);
        (*path).custom_private = list::of_pointers([list::of_text(&blueprint.design), constants, outputs, conditions]);
        (*path).methods = &METHODS.0;
        fallback.sibling(path.cast())
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn plan(
    _root: *mut pg_sys::PlannerInfo,
    _rel: *mut pg_sys::RelOptInfo,
    path: *mut pg_sys::CustomPath,
    target: *mut pg_sys::List,
    _clauses: *mut pg_sys::List,
    children: *mut pg_sys::List,
) -> *mut pg_sys::Plan {
    // SAFETY: `path` made these lists, and the plan is new.
    unsafe {
        let private = pg_sys::copyObjectImpl((*path).custom_private.cast()).cast();
        let [carried, constants, outputs, conditions] = list::pointers::<pg_sys::List>(private).collect::<Vec<_>>()[..]
        else {
            unreachable!("a path carries four lists")
        };
        let entry = |(value, number)| pg_sys::makeTargetEntry(value, number, null_mut(), false);
        let plan = &mut *memory::zeroed::<pg_sys::CustomScan>();
        plan.scan.plan =
            pg_sys::Plan { type_: NodeTag::T_CustomScan, targetlist: target, qual: conditions, ..Default::default() };
        plan.custom_scan_tlist = list::of_pointers(list::pointers(outputs).zip(1..).map(entry));
        (plan.custom_plans, plan.custom_exprs, plan.custom_private, plan.methods) =
            (children, constants, carried, &METHODS.1);
        &raw mut plan.scan.plan
    }
}

#[repr(C)]
struct State {
    node: pg_sys::CustomScanState,
    execution: *mut Option<Execution>,
    flags: c_int,
}

#[pg_guard]
unsafe extern "C-unwind" fn create(_plan: *mut pg_sys::CustomScan) -> *mut pg_sys::Node {
    // SAFETY: the state is new.
    let state = unsafe { &mut *memory::zeroed::<State>() };
    (state.node.ss.ps.type_, state.node.methods) = (NodeTag::T_CustomScanState, &METHODS.2);
    (&raw mut *state).cast()
}

/// # Safety
/// `node` is ours and has begun, and no other reference to its execution is in use.
unsafe fn execution<'a>(node: *mut pg_sys::CustomScanState) -> &'a mut Execution {
    // SAFETY: as the caller promised.
    unsafe { (*(*node.cast::<State>()).execution).as_mut().expect("the node has not ended") }
}

#[pg_guard]
unsafe extern "C-unwind" fn begin(node: *mut pg_sys::CustomScanState, _estate: *mut pg_sys::EState, flags: c_int) {
    let node = Node(node.cast());
    // SAFETY: `create` made the state, and the query's memory context is current.
    unsafe {
        (*node.0).flags = flags;
        let inputs = node.plans().len() - 1;
        let inputs = (0..inputs).map(|index| node.start_child(index)).collect();
        (*node.0).execution = memory::tie_to_current_context(Execution::new(node, inputs).or_raise());
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn next(node: *mut pg_sys::CustomScanState) -> *mut pg_sys::TupleTableSlot {
    // SAFETY: the executor calls only after `begin`.
    unsafe { execution(node) }.next().or_raise().map_or(null_mut(), Slot::raw)
}

#[pg_guard]
unsafe extern "C-unwind" fn rescan(node: *mut pg_sys::CustomScanState) {
    // SAFETY: as for `next`. A child whose parameters have changed rescans itself when it is next read.
    unsafe {
        execution(node).restart();
        for child in list::pointers::<pg_sys::PlanState>((*node).custom_ps) {
            pg_sys::UpdateChangedParamSet(child, (*node).ss.ps.chgParam);
            if (*child).chgParam.is_null() {
                pg_sys::ExecReScan(child);
            }
        }
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn end(node: *mut pg_sys::CustomScanState) {
    // SAFETY: as for `next`.
    unsafe {
        *(*node.cast::<State>()).execution = None;
        list::pointers((*node).custom_ps).for_each(|child| pg_sys::ExecEndNode(child));
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn explain(
    node: *mut pg_sys::CustomScanState,
    _ancestors: *mut pg_sys::List,
    output: *mut pg_sys::ExplainState,
) {
    // SAFETY: as for `next`.
    unsafe { execution(node).explain(Explain::from_raw(output)) };
}

/// The running node.
#[derive(Clone, Copy)]
pub struct Node(*mut State);

/// A running child plan.
#[derive(Clone, Copy)]
pub struct Child(*mut pg_sys::PlanState);

impl Node {
    pub fn raw(self) -> *mut pg_sys::PlanState {
        self.0.cast()
    }

    fn state(&self) -> &pg_sys::PlanState {
        // SAFETY: the node is running.
        unsafe { &*self.raw() }
    }

    fn plan(&self) -> &pg_sys::CustomScan {
        // SAFETY: the plan outlives its execution.
        unsafe { &*self.state().plan.cast() }
    }

    fn plans(self) -> Vec<*mut pg_sys::Plan> {
        // SAFETY: the list holds plans.
        unsafe { list::pointers(self.plan().custom_plans) }.collect()
    }

    fn start_child(self, index: usize) -> Child {
        // SAFETY: the child lives in the query's memory, and `end` ends it.
        unsafe {
            let _query = SwitchedTo::new((*self.state().state).es_query_cxt);
            let child = pg_sys::ExecInitNode(self.plans()[index], self.state().state, (*self.0).flags);
            (*self.0).node.custom_ps = pg_sys::lappend((*self.0).node.custom_ps, child.cast());
            Child(child)
        }
    }

    /// To be called at most once.
    pub fn start_fallback(self) -> Child {
        self.start_child(self.plans().len() - 1)
    }

    pub fn design(self) -> String {
        // SAFETY: `path` made the list.
        unsafe { list::text(self.plan().custom_private) }.unwrap_or_default()
    }

    /// Each with its type.
    pub fn constants(self) -> Vec<(Prepared, Oid)> {
        // SAFETY: the list holds the node's own expressions.
        unsafe {
            Expression::list(self.plan().custom_exprs)
                .into_iter()
                .map(|it| (it.prepare(self.raw()), it.type_oid()))
                .collect()
        }
    }

    pub fn snapshot(self) -> Snapshot {
        // SAFETY: the executor keeps its snapshot registered.
        unsafe { Snapshot::from_raw((*self.state().state).es_snapshot) }
    }

    /// Where the engine's row goes.
    pub fn scan_slot(self) -> Slot {
        // SAFETY: both belong to the node.
        unsafe {
            (*self.state().ps_ExprContext).ecxt_scantuple = (*self.0).node.ss.ss_ScanTupleSlot;
            Slot::from_raw((*self.0).node.ss.ss_ScanTupleSlot)
        }
    }

    /// Frees the last row's values, and runs `body` in their memory.
    pub fn with_row_memory<T>(self, body: impl FnOnce() -> T) -> T {
        // SAFETY: the context belongs to the node.
        let _row = unsafe {
            let context = (*self.state().ps_ExprContext).ecxt_per_tuple_memory;
            pg_sys::MemoryContextReset(context);
            SwitchedTo::new(context)
        };
        body()
    }

    /// The final row for what is in the scan slot, if that passes the node's conditions.
    pub fn finish_row(self) -> Option<Slot> {
        let (state, scanned) = (self.state(), self.scan_slot());
        // SAFETY: the executor prepared the conditions and the projection for the scan slot.
        unsafe {
            let passes = pg_sys::ExecQual(state.qual, state.ps_ExprContext);
            passes.then(|| {
                if state.ps_ProjInfo.is_null() {
                    scanned
                } else {
                    Slot::from_raw(pg_sys::ExecProject(state.ps_ProjInfo))
                }
            })
        }
    }

    /// The fallback's row, in the kind of slot that the nodes above were prepared for.
    pub fn pass_on(self, row: Slot) -> Slot {
        // SAFETY: the node has a result slot, with the fallback's columns.
        let result = unsafe { Slot::from_raw(self.state().ps_ResultTupleSlot) };
        result.store_values(row.values());
        result
    }
}

impl Child {
    pub fn next(self) -> Option<Slot> {
        // SAFETY: the child is running, and its slot stays valid until it is next read.
        unsafe {
            let slot = pg_sys::ExecProcNode(self.0);
            (!slot.is_null() && u32::from((*slot).tts_flags) & pg_sys::TTS_FLAG_EMPTY == 0)
                .then(|| Slot::from_raw(slot))
        }
    }

    /// Goes back to before the first row.
    pub fn restart(self) {
        // SAFETY: the child is running.
        unsafe { pg_sys::ExecReScan(self.0) };
    }

    /// If the last row came from another heap page than `known`, has the processor fetch the rest of that page. Its own
    /// guesses fail there, because rows lie backwards and at uneven steps, and a scan would spend half its time waiting.
    #[inline]
    pub fn prefetch_page(self, known: &mut pg_sys::Buffer) {
        // SAFETY: each node is running and is read as what its tag says, and a slot keeps its buffer pinned.
        unsafe {
            let mut node = self.0;
            if is_a(node.cast(), NodeTag::T_AppendState) {
                let union = &*node.cast::<pg_sys::AppendState>();
                node = if (0..union.as_nplans).contains(&union.as_whichplan) {
                    *union.appendplans.add(union.as_whichplan as usize)
                } else {
                    node
                };
            }
            if !is_a(node.cast(), NodeTag::T_SeqScanState) {
                return;
            }
            let slot = (*node.cast::<pg_sys::ScanState>()).ss_ScanTupleSlot;
            if (*slot).tts_ops == &raw const pg_sys::TTSOpsBufferHeapTuple {
                let buffer = (*slot.cast::<pg_sys::BufferHeapTupleTableSlot>()).buffer;
                if buffer > 0 && std::mem::replace(known, buffer) != buffer {
                    memory::prefetch_backwards(pg_sys::BufferGetPage(buffer).cast(), pg_sys::BLCKSZ as usize);
                }
            }
        }
    }

    /// Tells a sort how many rows will be fetched at most, or with a negative number that all may be.
    pub fn expect_at_most(self, rows: i64) {
        // SAFETY: the child is running.
        unsafe { pg_sys::ExecSetTupleBound(rows, self.0) };
    }

    /// The cold leaves that it scans, after pruning by the parameters, and what their rows must pass.
    pub fn cold_leaves(&self) -> Result<Vec<(Relation<'_>, Condition)>> {
        // SAFETY: each node is running.
        self.nodes().into_iter().filter_map(|node| unsafe { scan::scanned_leaf(node) }.transpose()).collect()
    }

    /// Shows `visit` each scan of a foreign table, with its condition brought up to date.
    pub fn for_each_file_table(&self, mut visit: impl FnMut(&mut TableScan) -> Result<()>) -> Result<()> {
        // SAFETY: each node is running, and its scan is borrowed only for the visit.
        let mut tables =
            self.nodes().into_iter().filter_map(|node| unsafe { scan::scanned_file_table(node) }.transpose());
        tables.try_for_each(|table| visit(table?))
    }

    fn nodes(&self) -> Vec<*mut pg_sys::PlanState> {
        let (mut found, mut nodes) = (Vec::new(), vec![self.0]);
        while let Some(node) = nodes.pop() {
            // SAFETY: each node is running, and is read as what its tag says.
            unsafe {
                if is_a(node.cast(), NodeTag::T_AppendState) {
                    let union = &*node.cast::<pg_sys::AppendState>();
                    nodes.extend((0..union.as_nplans as usize).rev().map(|index| *union.appendplans.add(index)));
                }
                nodes.extend(Some((*node).lefttree).filter(|input| !input.is_null()));
            }
            found.push(node);
        }
        found
    }
}
