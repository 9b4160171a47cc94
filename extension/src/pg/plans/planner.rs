//! A safe view of the planner's query and relations, valid while one of its hooks runs.

use std::sync::OnceLock;

use pgrx::pg_sys::{self, JoinType, Oid, RTEKind, RelOptKind, UpperRelationKind};
use pgrx::pgrx_extern_c_guard;

use super::expression::Expression;
use super::path::Path;
use super::syntax::optional;
use super::{list, memory};

/// One level of a query.
#[derive(Clone, Copy)]
pub struct Planner(pub(super) *mut pg_sys::PlannerInfo);

/// A table, a join or a later step of the query, as the planner knows it.
#[derive(Clone, Copy)]
pub struct Rel(pub(super) *mut pg_sys::RelOptInfo, pub(super) Planner);

/// An entry of `GROUP BY`, `DISTINCT` or `ORDER BY`.
pub struct SortClause {
    pub value: Expression,
    pub equality: Oid,
    pub order: Oid,
    pub nulls_first: bool,
}

#[derive(Clone, Copy)]
pub struct Restriction {
    pub clause: Expression,
    /// A condition may see only the rows that pass all conditions of lower levels.
    pub security_level: u32,
}

/// One way to make a join from two smaller relations.
pub struct Join {
    pub kind: JoinType::Type,
    pub left: Rel,
    pub right: Rel,
    pub on: Vec<Expression>,
    /// What is tested after an outer join has added its NULLs.
    pub afterwards: Vec<Expression>,
}

/// What the join hook leaves with a join, in the field that only a join of foreign tables has a use for.
#[repr(C)]
struct JoinNote {
    /// Tells our note from anyone else's.
    author: *const OnceLock<Hooks>,
    kind: JoinType::Type,
    sides: [*mut pg_sys::RelOptInfo; 2],
    restrictions: *mut pg_sys::List,
}

struct Hooks {
    previous_join: pg_sys::set_join_pathlist_hook_type,
    previous_upper: pg_sys::create_upper_paths_hook_type,
    finished: fn(Planner, Rel),
}

static HOOKS: OnceLock<Hooks> = OnceLock::new();

/// Has `finished` called with the last relation of every query level, once all its paths are made.
pub fn install(finished: fn(Planner, Rel)) {
    // SAFETY: hooks are set once, while the postmaster loads us.
    unsafe {
        let previous_join = std::ptr::replace(&raw mut pg_sys::set_join_pathlist_hook, Some(note_join));
        let previous_upper = std::ptr::replace(&raw mut pg_sys::create_upper_paths_hook, Some(upper_paths));
        HOOKS.get_or_init(|| Hooks { previous_join, previous_upper, finished });
    }
}

unsafe extern "C-unwind" fn upper_paths(
    root: *mut pg_sys::PlannerInfo,
    stage: UpperRelationKind::Type,
    input: *mut pg_sys::RelOptInfo,
    output: *mut pg_sys::RelOptInfo,
    extra: *mut std::ffi::c_void,
) {
    // SAFETY: this frame owns nothing that an error in the previous hook would have to drop.
    unsafe {
        HOOKS.wait().previous_upper.inspect(|previous| previous(root, stage, input, output, extra));
        if stage == UpperRelationKind::UPPERREL_FINAL {
            pgrx_extern_c_guard(|| (HOOKS.wait().finished)(Planner(root), Rel(output, Planner(root))));
        }
    }
}

/// Notes the first pair of a join's parts that could be joined without PostgreSQL passing values between them.
unsafe extern "C-unwind" fn note_join(
    root: *mut pg_sys::PlannerInfo,
    join: *mut pg_sys::RelOptInfo,
    left: *mut pg_sys::RelOptInfo,
    right: *mut pg_sys::RelOptInfo,
    kind: JoinType::Type,
    extra: *mut pg_sys::JoinPathExtraData,
) {
    use JoinType::{JOIN_ANTI, JOIN_FULL, JOIN_INNER, JOIN_LEFT, JOIN_SEMI};
    // SAFETY: as for `upper_paths`. The note is made in the join's own memory context.
    unsafe {
        HOOKS.wait().previous_join.inspect(|previous| previous(root, join, left, right, kind, extra));
        let is_base = |rel: *mut pg_sys::RelOptInfo| (*rel).reloptkind == RelOptKind::RELOPT_BASEREL;
        let is_known = |rel: *mut pg_sys::RelOptInfo| is_base(rel) || !(*rel).fdw_private.is_null();
        let wanted = (*join).fdw_private.is_null()
            && (*join).fdwroutine.is_null()
            && matches!(kind, JOIN_INNER | JOIN_LEFT | JOIN_FULL | JOIN_SEMI | JOIN_ANTI)
            && (is_known(left) && (*left).lateral_relids.is_null())
            && (is_known(right) && ((*right).lateral_relids.is_null() || is_base(right)));
        if wanted {
            let note = pgrx_extern_c_guard(memory::zeroed::<JoinNote>);
            *note = JoinNote { author: &HOOKS, kind, sides: [left, right], restrictions: (*extra).restrictlist };
            (*join).fdw_private = note.cast();
        }
    }
}

impl Planner {
    pub(super) fn info(&self) -> &pg_sys::PlannerInfo {
        // SAFETY: the planner is at work on it.
        unsafe { &*self.0 }
    }

    /// Only its flags and numbers are of use outside this module.
    pub fn query(&self) -> &pg_sys::Query {
        // SAFETY: every level has a query.
        unsafe { &*self.info().parse }
    }

    pub fn locks_rows(self) -> bool {
        !self.info().rowMarks.is_null()
    }

    pub fn is_grouped(self) -> bool {
        self.query().hasAggs || !self.query().groupClause.is_null() || self.info().hasHavingQual
    }

    /// The share of the result that is expected to be fetched, or from 1 up the number of rows. 0 stands for all.
    pub fn tuple_fraction(self) -> f64 {
        self.info().tuple_fraction
    }

    fn clauses(self, clauses: *mut pg_sys::List) -> Vec<SortClause> {
        // SAFETY: the callers pass the query's lists of such clauses, which refer to its target list.
        let clause = |clause: *mut pg_sys::SortGroupClause| unsafe {
            let value =
                Expression::from_raw(pg_sys::get_sortgroupclause_expr(clause, self.info().processed_tlist).cast());
            SortClause { value, equality: (*clause).eqop, order: (*clause).sortop, nulls_first: (*clause).nulls_first }
        };
        // SAFETY: as above.
        unsafe { list::pointers(clauses) }.map(clause).collect()
    }

    pub fn group_by(self) -> Vec<SortClause> {
        self.clauses(self.query().groupClause)
    }

    pub fn distinct_by(self) -> Vec<SortClause> {
        self.clauses(self.query().distinctClause)
    }

    pub fn order_by(self) -> Vec<SortClause> {
        self.clauses(self.query().sortClause)
    }

    pub fn having(self) -> Vec<Expression> {
        // SAFETY: by now the condition is a list of terms.
        unsafe { Expression::list(self.query().havingQual.cast()) }
    }

    /// The share of rows that pass all these conditions. It is never zero.
    pub fn share_passing(self, conditions: &[Expression]) -> f64 {
        let clauses = list::of_pointers(conditions.iter().map(|it| it.raw()));
        // SAFETY: the conditions are of this level.
        unsafe { pg_sys::clauselist_selectivity(self.0, clauses, 0, JoinType::JOIN_INNER, std::ptr::null_mut()) }
            .max(f64::EPSILON)
    }

    /// Every table, function and subquery of this level, partitions included.
    pub fn base_rels(self) -> impl Iterator<Item = Rel> {
        // SAFETY: the array has this many entries, each null or a relation.
        let entry = move |index| unsafe { *self.info().simple_rel_array.add(index as usize) };
        (1..self.info().simple_rel_array_size).map(entry).filter(|rel| !rel.is_null()).map(move |rel| Rel(rel, self))
    }

    /// The join of all the level's tables, or its only table.
    pub fn all_tables(self) -> Option<Rel> {
        let tables: Vec<_> = self.base_rels().filter(|rel| rel.is_base_or_join()).collect();
        // SAFETY: the list holds relations.
        let joins = unsafe { list::pointers(self.info().join_rel_list) }.map(|join| Rel(join, self));
        let covers_all = |rel: &Rel| rel.is_base_or_join() && tables.iter().all(|table| rel.contains(table.number()));
        tables.iter().copied().chain(joins).find(covers_all)
    }

    /// Whether a plan can be made of this level twice. Its own subplans are shared, and can be finished only once.
    fn can_be_planned_twice(self) -> bool {
        // SAFETY: these are lists of relations, and of their paths.
        let plans_min_and_max_apart = unsafe {
            list::pointers::<pg_sys::RelOptInfo>(self.info().upper_rels[UpperRelationKind::UPPERREL_GROUP_AGG as usize])
                .flat_map(|groups| list::pointers((*groups).pathlist))
                .any(|path| pgrx::is_a(path, pg_sys::NodeTag::T_MinMaxAggPath))
        };
        self.info().init_plans.is_null()
            && !self.locks_rows()
            && !plans_min_and_max_apart
            && self.base_rels().all(Rel::can_be_read_twice)
    }
}

impl Rel {
    pub(super) fn info(&self) -> &pg_sys::RelOptInfo {
        // SAFETY: the planner is at work on it.
        unsafe { &*self.0 }
    }

    /// The entry in the range table, unless this is a join or a later step.
    fn entry(&self) -> Option<&pg_sys::RangeTblEntry> {
        // SAFETY: a base relation's number is an index of this array.
        (self.info().relid != 0).then(|| unsafe { &**self.1.info().simple_rte_array.add(self.info().relid as usize) })
    }

    /// Whether it is a whole table, function or subquery, or a join of such.
    pub fn is_base_or_join(self) -> bool {
        matches!(self.info().reloptkind, RelOptKind::RELOPT_BASEREL | RelOptKind::RELOPT_JOINREL)
    }

    pub fn is_step(self, step: UpperRelationKind::Type) -> bool {
        // SAFETY: these are lists of relations.
        unsafe { list::pointers(self.1.info().upper_rels[step as usize]) }.any(|rel| rel == self.0)
    }

    /// Its number in the range table, or 0 for a join.
    pub fn number(self) -> i32 {
        self.info().relid as i32
    }

    /// The base relations that it is made of.
    pub fn members(self) -> Vec<Self> {
        // SAFETY: the set is valid, and the array has an entry for each number in it, which is null for an outer join.
        let all = unsafe {
            list::members(self.info().relids).into_iter().map(|it| *self.1.info().simple_rel_array.add(it as usize))
        };
        all.filter(|rel| !rel.is_null()).map(|rel| Self(rel, self.1)).collect()
    }

    pub fn contains(self, number: i32) -> bool {
        // SAFETY: the set is valid.
        unsafe { pg_sys::bms_is_member(number, self.info().relids) }
    }

    /// The table that it reads all of, if it is one.
    pub fn table(self) -> Option<Oid> {
        let is_whole =
            |entry: &&pg_sys::RangeTblEntry| entry.rtekind == RTEKind::RTE_RELATION && entry.tablesample.is_null();
        self.entry().filter(is_whole).map(|entry| entry.relid)
    }

    /// Whether its rows are just those of its leaves' tables, as with a table or a plain `UNION ALL` of several.
    pub fn is_made_of_tables(self) -> bool {
        let has_own_policy = |rel: Self| rel.entry().is_some_and(|entry| !entry.securityQuals.is_null());
        let is_plain = |leaf: Self| {
            leaf.table().is_some() && !std::iter::successors(Some(leaf), |rel| rel.parent()).any(has_own_policy)
        };
        self.table().is_some() || (self.entry().is_some_and(|entry| entry.inh) && self.leaves().all(is_plain))
    }

    /// The call that it reads the results of, if that is all it does.
    pub fn function(self) -> Option<Expression> {
        let entry = self.entry().filter(|entry| entry.rtekind == RTEKind::RTE_FUNCTION && !entry.funcordinality)?;
        // SAFETY: such an entry has a list of functions.
        unsafe {
            let mut functions = list::pointers::<pg_sys::RangeTblFunction>(entry.functions);
            optional((*functions.next().filter(|_| functions.len() == 0)?).funcexpr)
        }
    }

    /// Whether it needs values from another relation's rows.
    pub fn is_lateral(self) -> bool {
        !self.info().lateral_relids.is_null()
    }

    pub fn estimated_rows(self) -> f64 {
        self.info().rows
    }

    /// Of a table, before any condition.
    pub fn stored_rows(self) -> f64 {
        self.info().tuples
    }

    /// How many different values an expression is expected to have in its rows.
    pub fn distinct_values(self, value: Expression) -> f64 {
        let (values, none) = (list::of_pointers([value.raw()]), std::ptr::null_mut());
        // SAFETY: the expression is of this level.
        unsafe { pg_sys::estimate_num_groups(self.1.0, values, self.estimated_rows(), none, none.cast()) }
    }

    pub fn restrictions(self) -> Vec<Restriction> {
        // SAFETY: the list holds these.
        let restriction = |info: *mut pg_sys::RestrictInfo| unsafe {
            let clause = Expression::from_raw((*info).clause);
            Restriction { clause, security_level: (*info).security_level }
        };
        // SAFETY: as above.
        unsafe { list::pointers(self.info().baserestrictinfo) }.map(restriction).collect()
    }

    /// What the relations above it need of it.
    pub fn columns(self) -> Vec<Expression> {
        // SAFETY: every relation has a target.
        unsafe { Expression::list((*self.info().reltarget).exprs) }
    }

    pub fn join(self) -> Option<Join> {
        // SAFETY: whatever the field points to was allocated, so it is at least as long as the first pointer of a note.
        unsafe {
            let note = self.info().fdw_private.cast::<JoinNote>();
            if self.info().reloptkind != RelOptKind::RELOPT_JOINREL
                || note.is_null()
                || !std::ptr::eq((*note).author, &HOOKS)
            {
                return None;
            }
            let JoinNote { kind, sides: [left, right], restrictions, .. } = *note;
            let (mut on, mut afterwards) = (Vec::new(), Vec::new());
            for info in list::pointers::<pg_sys::RestrictInfo>(restrictions) {
                let is_outer = !matches!(kind, JoinType::JOIN_INNER | JoinType::JOIN_SEMI);
                let pushed_down =
                    (*info).is_pushed_down || !pg_sys::bms_is_subset((*info).required_relids, self.info().relids);
                if is_outer && pushed_down { &mut afterwards } else { &mut on }
                    .push(Expression::from_raw((*info).clause));
            }
            Some(Join { kind, left: Self(left, self.1), right: Self(right, self.1), on, afterwards })
        }
    }

    /// How a partition's columns follow from its parent's.
    fn inheritance(self) -> Option<*mut pg_sys::AppendRelInfo> {
        let all = self.1.info().append_rel_array;
        // SAFETY: where the array exists, it has an entry for every base relation.
        (!all.is_null()).then(|| unsafe { *all.add(self.info().relid as usize) }).filter(|link| !link.is_null())
    }

    pub(super) fn parent(self) -> Option<Self> {
        // SAFETY: a parent is a base relation.
        self.inheritance()
            .map(|link| Self(unsafe { *self.1.info().simple_rel_array.add((*link).parent_relid as usize) }, self.1))
    }

    /// The parts that hold a base relation's rows and have not been pruned. Without partitions, that is itself.
    pub fn leaves(self) -> impl Iterator<Item = Self> {
        let is_within =
            move |rel: &Self| std::iter::successors(Some(*rel), |rel| rel.parent()).any(|above| above.0 == self.0);
        // SAFETY: the relation is valid.
        let is_leaf =
            |rel: &Self| rel.entry().is_some_and(|entry| !entry.inh) && !unsafe { pg_sys::is_dummy_rel(rel.0) };
        self.1.base_rels().filter(is_within).filter(is_leaf)
    }

    /// An expression over the topmost parent's columns, over this partition's instead.
    pub fn inherit(self, expression: Expression) -> Expression {
        let Some((parent, mut link)) = self.parent().zip(self.inheritance()) else { return expression };
        // SAFETY: the link is this partition's, and the result is a new expression.
        unsafe {
            Expression::from_raw(
                pg_sys::adjust_appendrel_attrs(self.1.0, parent.inherit(expression).raw(), 1, &mut link).cast(),
            )
        }
    }

    /// Whether it can be planned a second time, and reading it again has no effect and gives the same rows.
    pub fn can_be_read_twice(self) -> bool {
        let Some(entry) = self.entry() else { return self.members().into_iter().all(Self::can_be_read_twice) };
        // SAFETY: each is null or a tree of nodes.
        let is_stable = |nodes: *mut pg_sys::Node| !unsafe { pg_sys::contain_volatile_functions(nodes) };
        match entry.rtekind {
            RTEKind::RTE_RELATION => entry.tablesample.is_null(),
            RTEKind::RTE_SUBQUERY if entry.inh => self.leaves().all(Self::can_be_read_twice),
            RTEKind::RTE_SUBQUERY => {
                let level = self.info().subroot;
                is_stable(entry.subquery.cast()) && (level.is_null() || Planner(level).can_be_planned_twice())
            }
            RTEKind::RTE_CTE => !entry.self_reference,
            _ => [entry.functions.cast(), entry.values_lists.cast(), entry.tablefunc.cast()].into_iter().all(is_stable),
        }
    }

    /// Finishing a plan renumbers its level's list of partitions in place, which must not happen twice. By then only
    /// `EXPLAIN` has a use for the list, to name a partition's columns after its parent.
    pub fn prepare_to_plan_twice(self) {
        for subquery in self
            .members()
            .into_iter()
            .flat_map(Self::leaves)
            .map(|leaf| leaf.info().subroot)
            .filter(|level| !level.is_null())
        {
            // SAFETY: the subquery's paths are all made.
            unsafe { (*subquery).append_rel_list = std::ptr::null_mut() };
            Planner(subquery).base_rels().filter(|rel| rel.is_base_or_join()).for_each(Self::prepare_to_plan_twice);
        }
    }

    fn listed(self, paths: *mut pg_sys::List) -> impl Iterator<Item = Path> {
        // SAFETY: the callers pass lists of paths.
        unsafe { list::pointers(paths) }.map(move |path| Path(path, self.1))
    }

    /// Its paths that need no values from outside, cheapest first.
    pub fn paths(self) -> impl Iterator<Item = Path> {
        self.listed(self.info().pathlist).filter(|path| !path.is_parameterized())
    }

    /// Its cheapest path that parallel workers can share.
    pub fn partial_path(self) -> Option<Path> {
        self.listed(self.info().partial_pathlist).next()
    }

    /// Including those for nested loops and for parallel workers.
    pub fn all_paths(self) -> impl Iterator<Item = Path> {
        self.listed(self.info().pathlist).chain(self.listed(self.info().partial_pathlist))
    }

    /// Lets `change` rework the path that the planner would choose. If it does, that is the only one left.
    pub fn rework_best_path(self, change: impl FnOnce(super::path::Place) -> bool) {
        // SAFETY: the relation has paths, and `best` outlives its place.
        unsafe {
            pg_sys::set_cheapest(self.0);
            let mut best = pg_sys::get_cheapest_fractional_path(self.0, self.1.tuple_fraction());
            if change(super::path::Place(&raw mut best, self.1)) {
                (*self.0).pathlist = list::of_pointers([best]);
                (*self.0).partial_pathlist = std::ptr::null_mut();
            }
        }
    }
}

/// Whether the query's conditions hold a volatile function, which could not be evaluated again.
pub fn has_volatile_condition(planner: Planner) -> bool {
    // SAFETY: the join tree is valid.
    unsafe { pg_sys::contain_volatile_functions(planner.query().jointree.cast()) }
}
