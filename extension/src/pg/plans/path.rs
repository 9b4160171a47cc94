//! A safe view of the planner's paths, and the means to make some and to exchange one for another.

use pgrx::pg_sys::{self, NodeTag};

use super::expression::Expression;
use super::list;
use super::planner::{Planner, Rel};
use super::syntax::optional;
use crate::scan;

#[derive(Clone, Copy)]
pub struct Path(pub(super) *mut pg_sys::Path, pub(super) Planner);

/// The field through which a path has one of its inputs.
#[derive(Clone, Copy)]
pub struct Place(pub(super) *mut *mut pg_sys::Path, pub(super) Planner);

/// What a path does, as far as it matters to what may take the place of its inputs.
pub enum Step {
    Projection(Place),
    Sort(Place),
    /// Its input runs in parallel workers.
    Gather(Place),
    /// The bounds are `LIMIT` and `OFFSET`, if no rows can follow them by way of `WITH TIES`.
    Limit {
        input: Place,
        bounds: Option<Vec<Expression>>,
    },
    /// Grouping or `DISTINCT`.
    Group {
        input: Place,
        sorted: bool,
    },
    /// The union of partitions, or `min` and `max` read off an index.
    Combination,
    Join {
        outer: Place,
        inner: Place,
        method: JoinMethod,
    },
    /// Takes its input's rows as they come, in an order on which it or the steps above may rely.
    Stream(Place),
    /// A scan, or something that is left alone.
    Other,
}

pub enum JoinMethod {
    Hash,
    Merge { inner_is_presorted: bool },
    NestedLoop { inner_is_stored: bool },
}

impl Place {
    pub fn get(self) -> Path {
        // SAFETY: a place holds a path.
        Path(unsafe { *self.0 }, self.1)
    }

    pub fn set(self, path: Path) {
        // SAFETY: the place is a field of a live path.
        unsafe { *self.0 = path.0 };
    }
}

impl Path {
    /// # Safety
    /// `raw` is a path for the same relation.
    pub unsafe fn sibling(self, raw: *mut pg_sys::Path) -> Self {
        Self(raw, self.1)
    }

    pub fn raw(self) -> *mut pg_sys::Path {
        self.0
    }

    fn info(&self) -> &pg_sys::Path {
        // SAFETY: the planner keeps the path.
        unsafe { &*self.0 }
    }

    pub fn rel(self) -> Rel {
        Rel(self.info().parent, self.1)
    }

    pub fn rows(self) -> f64 {
        self.info().rows
    }

    /// Up to the first row, and up to the last.
    pub fn costs(self) -> (f64, f64) {
        (self.info().startup_cost, self.info().total_cost)
    }

    pub fn is_parameterized(self) -> bool {
        !self.info().param_info.is_null()
    }

    pub fn is_sorted(self) -> bool {
        !self.info().pathkeys.is_null()
    }

    pub fn target(self) -> Vec<Expression> {
        // SAFETY: every path has a target.
        unsafe { Expression::list((*self.info().pathtarget).exprs) }
    }

    pub fn step(self) -> Step {
        macro_rules! node {
            ($type:ident) => {
                (*self.0.cast::<pg_sys::$type>())
            };
        }
        macro_rules! input {
            ($type:ident $(.$field:ident)*) => {
                Place(&raw mut node!($type)$(.$field)*, self.1)
            };
        }
        // SAFETY: each path is read as what its tag says.
        unsafe {
            let join = |method| Step::Join {
                outer: input!(JoinPath.outerjoinpath),
                inner: input!(JoinPath.innerjoinpath),
                method,
            };
            match self.info().type_ {
                NodeTag::T_ProjectionPath => Step::Projection(input!(ProjectionPath.subpath)),
                NodeTag::T_SortPath | NodeTag::T_IncrementalSortPath => Step::Sort(input!(SortPath.subpath)),
                NodeTag::T_GatherPath => Step::Gather(input!(GatherPath.subpath)),
                NodeTag::T_GatherMergePath => Step::Gather(input!(GatherMergePath.subpath)),
                NodeTag::T_LimitPath => {
                    let limit = &node!(LimitPath);
                    let bounds = optional(limit.limitCount)
                        .map(|count| [count].into_iter().chain(optional(limit.limitOffset)).collect());
                    let with_ties = limit.limitOption == pg_sys::LimitOption::LIMIT_OPTION_WITH_TIES;
                    Step::Limit { input: input!(LimitPath.subpath), bounds: bounds.filter(|_| !with_ties) }
                }
                NodeTag::T_AggPath => {
                    // An ungrouped aggregate may rely on the order too, for its own ORDER BY or DISTINCT.
                    let sorted = node!(AggPath).aggstrategy != pg_sys::AggStrategy::AGG_HASHED;
                    Step::Group { input: input!(AggPath.subpath), sorted }
                }
                NodeTag::T_GroupPath => Step::Group { input: input!(GroupPath.subpath), sorted: true },
                NodeTag::T_UpperUniquePath => Step::Group { input: input!(UpperUniquePath.subpath), sorted: true },
                NodeTag::T_AppendPath | NodeTag::T_MergeAppendPath | NodeTag::T_MinMaxAggPath => Step::Combination,
                NodeTag::T_HashPath => join(JoinMethod::Hash),
                NodeTag::T_MergePath => {
                    join(JoinMethod::Merge { inner_is_presorted: node!(MergePath).innersortkeys.is_null() })
                }
                NodeTag::T_NestPath => {
                    let inner_is_stored = (*node!(JoinPath).innerjoinpath).type_ == NodeTag::T_MaterialPath;
                    join(JoinMethod::NestedLoop { inner_is_stored })
                }
                NodeTag::T_ProjectSetPath => Step::Stream(input!(ProjectSetPath.subpath)),
                NodeTag::T_MaterialPath => Step::Stream(input!(MaterialPath.subpath)),
                NodeTag::T_MemoizePath => Step::Stream(input!(MemoizePath.subpath)),
                NodeTag::T_UniquePath => Step::Stream(input!(UniquePath.subpath)),
                NodeTag::T_WindowAggPath => Step::Stream(input!(WindowAggPath.subpath)),
                NodeTag::T_GroupingSetsPath => Step::Stream(input!(GroupingSetsPath.subpath)),
                NodeTag::T_ModifyTablePath => Step::Stream(input!(ModifyTablePath.subpath)),
                _ => Step::Other,
            }
        }
    }

    pub fn is_cold_scan(self) -> bool {
        // SAFETY: the path is valid.
        unsafe { scan::is_cold_scan(self.0) }
    }

    /// A cold leaf's scan without its files. A delta is taken to be nearly empty.
    pub fn delta_only(self) -> Self {
        assert!(self.is_cold_scan());
        // SAFETY: checked above, and the copy is ours to change.
        let delta = unsafe { &mut *scan::delta_only(self.0) };
        (delta.rows, delta.total_cost) = (1.0, delta.startup_cost);
        Self(delta, self.1)
    }

    /// Leaves with a cold leaf's scan the reason why its query is not pushed down.
    pub fn note_refusal(self, reason: &str) {
        if self.is_cold_scan() {
            // SAFETY: such a path is a custom one, whose private list is only for this.
            unsafe { (*self.0.cast::<pg_sys::CustomPath>()).custom_private = list::of_text(reason) };
        }
    }

    /// Whether it sorts input that is already in part of the order.
    pub fn is_incremental_sort(self) -> bool {
        self.info().type_ == NodeTag::T_IncrementalSortPath
    }

    /// Records that an input was exchanged for one that is cheaper by `saved`, and that no parallel worker may run.
    pub fn note_changed_input(self, saved: f64, order_is_lost: bool) {
        // SAFETY: the path is in use only in the tree that is being reworked.
        let path = unsafe { &mut *self.0 };
        path.total_cost = (path.total_cost - saved).max(1.0);
        path.startup_cost = path.startup_cost.min(path.total_cost);
        path.parallel_safe = false;
        if order_is_lost {
            path.pathkeys = std::ptr::null_mut();
        }
    }

    /// Has a Gather start no worker.
    pub fn dismiss_workers(self) {
        // SAFETY: each path is changed as what its tag says.
        unsafe {
            match self.info().type_ {
                NodeTag::T_GatherPath => {
                    let gather = &mut *self.0.cast::<pg_sys::GatherPath>();
                    (gather.num_workers, gather.single_copy) = (0, false);
                }
                NodeTag::T_GatherMergePath => (*self.0.cast::<pg_sys::GatherMergePath>()).num_workers = 0,
                _ => {}
            }
        }
    }

    /// Whether its order can be made from its target alone.
    pub fn order_follows_from_target(self) -> bool {
        let target = self.target();
        // SAFETY: the list holds path keys, and each has a class.
        unsafe {
            list::pointers::<pg_sys::PathKey>(self.info().pathkeys).map(|key| (*key).pk_eclass).all(|class| {
                let member = |value: &Expression| {
                    pg_sys::find_ec_member_matching_expr(class, value.raw().cast(), std::ptr::null_mut())
                };
                !(*class).ec_has_volatile && target.iter().any(|value| !member(value).is_null())
            })
        }
    }

    /// This path, sorted as `other` is. That order must follow from the target.
    pub fn sorted_like(self, other: Self) -> Self {
        // SAFETY: both paths are valid.
        Self(
            unsafe { pg_sys::create_sort_path(self.1.0, self.info().parent, self.0, other.info().pathkeys, -1.0) }
                .cast(),
            self.1,
        )
    }

    /// Records that this new path returns its rows in the order of `other`.
    pub fn claim_order_of(self, other: Self) {
        // SAFETY: both paths are valid.
        unsafe { (*self.0).pathkeys = other.info().pathkeys };
    }

    /// This path, returning other values.
    pub fn with_target(self, values: &[Expression]) -> Self {
        let target = target_of(self.1, values);
        // SAFETY: the target is complete.
        Self(unsafe { pg_sys::create_projection_path(self.1.0, self.info().parent, self.0, target) }.cast(), self.1)
    }

    /// All the rows of a path that parallel workers share, if they may compute its target.
    pub fn gathered(self) -> Option<Self> {
        let (&pg_sys::Path { parent, pathtarget, parallel_safe, .. }, mut rows) =
            (self.info(), self.rel().estimated_rows());
        // SAFETY: the path is valid.
        let mut gather = || unsafe {
            pg_sys::create_gather_path(self.1.0, parent, self.0, pathtarget, std::ptr::null_mut(), &mut rows)
        };
        parallel_safe.then(|| Self(gather().cast(), self.1))
    }

    /// The rows of some of a table's partitions, which are pruned again at run time. Each returns its own `values`.
    pub fn union(table: Rel, partitions: &[Self], values: &[Expression]) -> Self {
        let (paths, none) = (list::of_pointers(partitions.iter().map(|path| path.0)), std::ptr::null_mut());
        // SAFETY: the paths are of the table's partitions, and the new one is ours to change.
        unsafe {
            let union =
                pg_sys::create_append_path(table.1.0, table.0, paths, none, none, std::ptr::null_mut(), 0, false, -1.0);
            (*union).path.pathtarget = target_of(table.1, values);
            Self(union.cast(), table.1)
        }
    }
}

fn target_of(planner: Planner, values: &[Expression]) -> *mut pg_sys::PathTarget {
    // SAFETY: the target is new, and the expressions are valid.
    unsafe {
        let target = pg_sys::create_empty_pathtarget();
        (*target).exprs = list::of_pointers(values.iter().map(|value| value.raw()));
        pg_sys::set_pathtarget_cost_width(planner.0, target)
    }
}

/// The planner's settings for the cost of handling a row, and of evaluating an operator.
pub fn unit_costs() -> (f64, f64) {
    // SAFETY: settings that only the backend's thread uses.
    unsafe { (pg_sys::cpu_tuple_cost, pg_sys::cpu_operator_cost) }
}
