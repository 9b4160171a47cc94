//! Plans the scans of cold leaves.

use std::sync::OnceLock;

use pgrx::pg_sys::{self, IndexPath, List, NodeTag, Path, PlannerInfo, RelOptInfo};
use pgrx::{is_a, pg_guard};

use super::cost::{self, Estimate};
use super::ranking;
use crate::cold::{self, Outline};
use crate::pg::expression::{self, Expression, Shape};
use crate::pg::list;
use crate::pg::memory::zeroed;
use crate::pg::relation::{LockMode, OpenRelation, Relation};
use crate::pg::scans::PlannedScan;

/// Of listing and opening a foreign table's files, in units of `cpu_operator_cost`.
const LISTING_COST: f64 = 40_000.0;
/// Of a worker's reading a leaf's footers for itself, in units of `parallel_setup_cost`.
const WORKER_COST: f64 = 0.25;
/// A table that costs less than this, likewise, is read before workers would have opened its files.
const LEAST_PARALLEL_COST: f64 = 10.0;

static PREVIOUS: OnceLock<(pg_sys::set_rel_pathlist_hook_type, pg_sys::get_relation_info_hook_type)> = OnceLock::new();

static mut METHODS: pg_sys::CustomPathMethods = pg_sys::CustomPathMethods {
    CustomName: super::NAME.as_ptr(),
    PlanCustomPath: Some(plan),
    ReparameterizeCustomPathByChild: None,
};

pub fn install() {
    // SAFETY: done once, while the postmaster loads us.
    unsafe {
        PREVIOUS.get_or_init(|| (pg_sys::set_rel_pathlist_hook, pg_sys::get_relation_info_hook));
        pg_sys::set_rel_pathlist_hook = Some(replace_paths);
        pg_sys::get_relation_info_hook = Some(describe_relation);
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn describe_relation(
    root: *mut PlannerInfo,
    oid: pg_sys::Oid,
    is_parent: bool,
    relation: *mut RelOptInfo,
) {
    // SAFETY: the planner's arguments are valid for this call, here and in the callbacks below.
    unsafe {
        PREVIOUS
            .wait()
            .1
            .inspect(|previous| pg_sys::ffi::pg_guard_ffi_boundary(|| previous(root, oid, is_parent, relation)));
        if !(*relation).indexlist.is_null() && cold::is_cold_oid(oid) {
            // Keeps the planner from taking the delta's least and greatest keys for the leaf's.
            list::pointers::<pg_sys::IndexOptInfo>((*relation).indexlist)
                .for_each(|index| (*index).hypothetical = true);
        }
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn replace_paths(
    root: *mut PlannerInfo,
    relation: *mut RelOptInfo,
    position: pg_sys::Index,
    entry: *mut pg_sys::RangeTblEntry,
) {
    // SAFETY: as above.
    unsafe {
        PREVIOUS
            .wait()
            .0
            .inspect(|previous| pg_sys::ffi::pg_guard_ffi_boundary(|| previous(root, relation, position, entry)));
        if (*entry).inh {
            return keep_lookups_serial(root, relation);
        }
        let is_plain_scan = (*entry).rtekind == pg_sys::RTEKind::RTE_RELATION && (*entry).tablesample.is_null();
        if !is_plain_scan || !cold::is_cold_oid((*entry).relid) || pg_sys::is_dummy_rel(relation) {
            return;
        }
        let leaf = OpenRelation::open((*entry).relid, LockMode::None);
        let heap_paths: Vec<*mut Path> = list::pointers((*relation).pathlist).collect();
        let index_paths: Vec<_> = heap_paths.iter().filter_map(|&path| index_search(path)).collect();
        (*relation).pathlist =
            list::of_pointers(heap_paths.into_iter().filter(|&path| is_a(path.cast(), NodeTag::T_TidPath)));
        (*relation).partial_pathlist = std::ptr::null_mut();
        let mut restrictions = list::pointers::<pg_sys::RestrictInfo>((*relation).baserestrictinfo);
        if restrictions.any(|it| is_a((*it).clause.cast(), NodeTag::T_CurrentOfExpr)) {
            return;
        }
        add_sort_column_joins(root, relation, leaf.get());
        let unparameterized = pg_sys::get_baserel_parampathinfo(root, relation, (*relation).lateral_relids);
        let parameterized = list::pointers((*relation).ppilist).filter(|&parameters| parameters != unparameterized);
        for parameters in std::iter::once(unparameterized).chain(parameterized).collect::<Vec<_>>() {
            let path = scan_path(root, relation, leaf.get(), parameters, 0);
            let searches = index_paths.iter().filter(|&&search| (*search).path.param_info == parameters);
            if let Some(&search) =
                searches.min_by(|&&left, &&right| (*left).indextotalcost.total_cmp(&(*right).indextotalcost))
            {
                search_delta_by(path, search);
            }
            let sorted = parameters.is_null().then(|| sorted_path(root, leaf.get(), path)).flatten();
            pg_sys::add_path(relation, path.cast());
            sorted.inspect(|&sorted| pg_sys::add_path(relation, sorted));
        }
        if (*relation).consider_parallel && unparameterized.is_null() {
            let workers = pg_sys::compute_parallel_worker(
                relation,
                (*relation).pages.into(),
                -1.0,
                pg_sys::max_parallel_workers_per_gather,
            );
            let path = (workers > 0).then(|| scan_path(root, relation, leaf.get(), unparameterized, workers));
            path.inspect(|path| pg_sys::add_partial_path(relation, path.cast()));
        }
    }
}

/// Nothing is known of a foreign table's files yet, so the path counts on skipping none of their rows.
///
/// # Safety
/// `relation` is being planned as a scan of `table`, a foreign table of ours.
pub unsafe fn add_file_table_path(root: *mut PlannerInfo, relation: *mut RelOptInfo, table: Relation) {
    // SAFETY: as the caller promised.
    unsafe {
        let parameters = pg_sys::get_baserel_parampathinfo(root, relation, (*relation).lateral_relids);
        let custom = &mut *scan_path(root, relation, table, parameters, 0);
        let per_row = 2.0 * pg_sys::cpu_tuple_cost + (*relation).baserestrictcost.per_tuple;
        custom.flags &= !pg_sys::CUSTOMPATH_SUPPORT_BACKWARD_SCAN;
        custom.path.startup_cost += LISTING_COST * pg_sys::cpu_operator_cost;
        custom.path.total_cost = custom.path.startup_cost + (*relation).tuples * per_row;
        pg_sys::add_path(relation, &raw mut custom.path);
    }
}

/// Takes the parallel plans from a table with cold leaves that is quickly read.
///
/// # Safety
/// `table` has just been given the paths that join its partitions.
unsafe fn keep_lookups_serial(root: *mut PlannerInfo, table: *mut RelOptInfo) {
    // SAFETY: as the caller promised. Paths are listed cheapest first.
    unsafe {
        let Some(best) = list::pointers::<Path>((*table).pathlist).next() else { return };
        if (*best).total_cost < LEAST_PARALLEL_COST * pg_sys::parallel_setup_cost
            && !(*table).partial_pathlist.is_null()
            && is_a(best.cast(), NodeTag::T_AppendPath)
            && list::pointers((*best.cast::<pg_sys::AppendPath>()).subpaths).any(|leaf| is_cold_scan(leaf))
        {
            (*table).partial_pathlist = std::ptr::null_mut();
            // The paths of a query's only table are made once more, for its select list, from those of its partitions.
            if pg_sys::bms_equal((*table).relids, (*root).all_baserels) {
                let all = std::slice::from_raw_parts((*root).simple_rel_array, (*root).simple_rel_array_size as usize);
                for part in all.iter().filter_map(|part| part.as_mut()) {
                    (part.consider_parallel, part.partial_pathlist) = (false, std::ptr::null_mut());
                }
            }
        }
    }
}

/// The planner has noted the joins that an index could serve. This adds those on the column that the files are sorted by.
///
/// # Safety
/// `relation` is being planned as a scan of `leaf`.
unsafe fn add_sort_column_joins(root: *mut PlannerInfo, relation: *mut RelOptInfo, leaf: Relation) {
    unsafe extern "C-unwind" fn is_column(
        _: *mut PlannerInfo,
        relation: *mut RelOptInfo,
        _: *mut pg_sys::EquivalenceClass,
        member: *mut pg_sys::EquivalenceMember,
        wanted: *mut std::ffi::c_void,
    ) -> bool {
        // SAFETY: the planner's arguments, and our own column number.
        unsafe {
            let wanted = ((*relation).relid as i32, *wanted.cast::<i16>());
            matches!(Expression::from_raw((*member).em_expr).shape(), Shape::Column { relation, number } if (relation, number) == wanted)
        }
    }

    // SAFETY: as the caller promised.
    unsafe {
        let scanned = &*relation;
        let is_joined = scanned.has_eclass_joins || !scanned.joininfo.is_null();
        let Some(mut number) = is_joined.then(|| Outline::of(leaf)?.sorted_by).flatten() else { return };
        let equalities = match scanned.has_eclass_joins {
            true => pg_sys::generate_implied_equalities_for_column(
                root,
                relation,
                Some(is_column),
                (&raw mut number).cast(),
                scanned.lateral_referencers,
            ),
            false => std::ptr::null_mut(),
        };
        let others = list::pointers::<pg_sys::RestrictInfo>(scanned.joininfo).filter(|&clause| {
            pg_sys::join_clause_is_movable_to(clause, relation)
                && expression::columns_read((*clause).clause.cast(), scanned.relid) == [number]
        });
        for clause in list::pointers(equalities).chain(others) {
            let outer = pg_sys::bms_del_member(
                pg_sys::bms_union((*clause).clause_relids, scanned.lateral_relids),
                scanned.relid as i32,
            );
            pg_sys::get_baserel_parampathinfo(root, relation, outer);
        }
    }
}

/// The B-tree search that a path of the heap makes, if it makes just one.
///
/// # Safety
/// `path` is a path.
unsafe fn index_search(path: *mut Path) -> Option<*mut IndexPath> {
    // SAFETY: each node is read as what its tag says.
    unsafe {
        let path = if is_a(path.cast(), NodeTag::T_BitmapHeapPath) {
            (*path.cast::<pg_sys::BitmapHeapPath>()).bitmapqual
        } else {
            path
        };
        let search = is_a(path.cast(), NodeTag::T_IndexPath).then(|| path.cast::<IndexPath>())?;
        (!(*search).indexclauses.is_null() && (*(*search).indexinfo).relam == pg_sys::BTREE_AM_OID).then_some(search)
    }
}

/// # Safety
/// Both are paths of one relation, with the same parameters.
unsafe fn search_delta_by(path: *mut pg_sys::CustomPath, search: *mut IndexPath) {
    let copy = zeroed::<IndexPath>();
    // SAFETY: a shallow copy, as the planner makes them.
    unsafe {
        copy.write(search.read());
        ((*copy).path.pathtype, (*copy).path.pathkeys) = (NodeTag::T_IndexScan, std::ptr::null_mut());
        (*copy).indexscandir = pg_sys::ScanDirection::ForwardScanDirection;
        ((*copy).path.startup_cost, (*copy).path.total_cost, (*copy).path.rows) = (0.0, (*path).path.startup_cost, 1.0);
        (*path).custom_paths = list::of_pointers([copy]);
    }
}

/// # Safety
/// `relation` is being planned as a scan of `leaf`, and `parameters` is null or one of its own.
unsafe fn scan_path(
    root: *mut PlannerInfo,
    relation: *mut RelOptInfo,
    leaf: Relation,
    parameters: *mut pg_sys::ParamPathInfo,
    workers: i32,
) -> *mut pg_sys::CustomPath {
    // SAFETY: as the caller promised.
    unsafe {
        let scanned = &*relation;
        let Estimate { rows, startup: startup_cost, run: run_cost } =
            cost::estimate(PlannedScan::from_raw(root, relation, parameters), leaf);
        let run_cost = run_cost + f64::from(workers) * WORKER_COST * pg_sys::parallel_setup_cost;
        // As the planner reckons it: the leader does less of the work the more workers it has.
        let processes = (f64::from(workers) + (1.0 - 0.3 * f64::from(workers)).max(0.0)).max(1.0);

        let custom = &mut *zeroed::<pg_sys::CustomPath>();
        (custom.flags, custom.methods) =
            (pg_sys::CUSTOMPATH_SUPPORT_BACKWARD_SCAN | pg_sys::CUSTOMPATH_SUPPORT_PROJECTION, &raw const METHODS);
        let path = &mut custom.path;
        (path.type_, path.pathtype, path.parent, path.pathtarget) =
            (NodeTag::T_CustomPath, NodeTag::T_CustomScan, relation, scanned.reltarget);
        (path.param_info, path.parallel_safe, path.parallel_aware, path.parallel_workers) =
            (parameters, scanned.consider_parallel, workers > 0, workers);
        (path.rows, path.startup_cost, path.total_cost) =
            (pg_sys::clamp_row_est(rows / processes), startup_cost, startup_cost + run_cost / processes);
        custom
    }
}

/// If the query wants its first rows by a clustered column: a sort of just those rows of a scan.
///
/// Such a path lets the planner take the partitions in order, and leave the later ones unread.
///
/// # Safety
/// `scan` is a path of `leaf`, in the query `root`.
unsafe fn sorted_path(root: *mut PlannerInfo, leaf: Relation, scan: *mut pg_sys::CustomPath) -> Option<*mut Path> {
    // SAFETY: as the caller promised. The scan is copied shallowly, as the planner does it.
    unsafe {
        let (relation, key) = ((*scan).path.parent, list::pointers::<pg_sys::PathKey>((*root).query_pathkeys).next()?);
        let planned = PlannedScan::from_raw(root, relation, (*scan).path.param_info);
        let (column, flags) = ranking::by_value(planned, leaf)?;
        if pg_sys::find_ec_member_matching_expr((*key).pk_eclass, column.raw().cast(), (*relation).relids).is_null() {
            return None;
        }
        let ranked = zeroed::<pg_sys::CustomPath>();
        ranked.write(scan.read());
        (*ranked).flags |= flags;
        let sort = &mut (*pg_sys::create_sort_path(root, relation, ranked.cast(), list::of_pointers([key]), -1.0)).path;
        // Like an index's, its cost grows with the rows that are wanted. All of them are cheaper by the plain scan.
        sort.startup_cost = (*scan).path.startup_cost + cost::one_page_of_table(planned);
        sort.total_cost = sort.startup_cost + 2.0 * (*scan).path.total_cost;
        Some(sort)
    }
}

/// # Safety
/// `path` is a path.
pub unsafe fn is_cold_scan(path: *mut Path) -> bool {
    // SAFETY: the tag is checked first.
    unsafe {
        is_a(path.cast(), NodeTag::T_CustomPath) && (*path.cast::<pg_sys::CustomPath>()).methods == &raw const METHODS
    }
}

/// A copy of one of our paths that returns only the delta's rows.
///
/// # Safety
/// [`is_cold_scan`] holds for `path`.
pub unsafe fn delta_only(path: *mut Path) -> *mut Path {
    let copy = zeroed::<pg_sys::CustomPath>();
    // SAFETY: a shallow copy, as the planner makes them.
    unsafe {
        copy.write(path.cast::<pg_sys::CustomPath>().read());
        (*copy).flags |= super::node::DELTA_ONLY;
    }
    copy.cast()
}

#[pg_guard]
unsafe extern "C-unwind" fn plan(
    root: *mut PlannerInfo,
    relation: *mut RelOptInfo,
    path: *mut pg_sys::CustomPath,
    targets: *mut List,
    clauses: *mut List,
    children: *mut List,
) -> *mut pg_sys::Plan {
    // SAFETY: as above; our only child is an index scan, perhaps under a node that tests constant quals.
    unsafe {
        let searches = list::pointers::<pg_sys::Plan>(children).map(|child| {
            let search = if is_a(child.cast(), NodeTag::T_Result) { (*child).lefttree } else { child };
            // We take its raw rows, and test and project them ourselves.
            ((*search).targetlist, (*search).qual) = (std::ptr::null_mut(), std::ptr::null_mut());
            search
        });
        let node = &mut *zeroed::<pg_sys::CustomScan>();
        (node.scan.plan.type_, node.scan.scanrelid) = (NodeTag::T_CustomScan, (*relation).relid);
        (node.scan.plan.targetlist, node.scan.plan.qual) = (targets, pg_sys::extract_actual_clauses(clauses, false));
        (node.flags, node.custom_private, node.custom_plans) =
            ((*path).flags, (*path).custom_private, list::of_pointers(searches));
        node.methods = super::node::methods();
        let planned = PlannedScan::from_raw(root, relation, (*path).path.param_info);
        if !(*relation).fdwroutine.is_null() {
            node.custom_exprs = crate::pg::foreign::conditions_on_name(root, relation, clauses);
        } else if let Some(search) = ranking::expressions(planned, node.flags) {
            node.custom_exprs = list::of_pointers(search.into_iter().map(Expression::raw));
            node.flags &= !pg_sys::CUSTOMPATH_SUPPORT_BACKWARD_SCAN;
            if !pg_sys::is_parallel_safe(root, node.custom_exprs.cast()) {
                node.flags |= ranking::LEADER_ONLY;
            }
        }
        &raw mut node.scan.plan
    }
}
