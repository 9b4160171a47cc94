//! Chooses which steps of a finished plan the engine takes over.
//!
//! The search goes from the top down and stops at the first step that can be described and is worth it, so all that
//! cannot be pushed down stays in PostgreSQL, above what can.

use coldfront_rewriter::Refusal;
use pgrx::pg_sys::{CmdType, UpperRelationKind};

use super::describe::{Described, Describer, Stage};
use super::inputs::{bare, cold_path, reads_files};
use super::{cost, design};
use crate::pg::engine_node;
use crate::pg::expression::{Expression, Shape};
use crate::pg::path::{JoinMethod, Path, Place, Step};
use crate::pg::planner::{Planner, Rel, has_volatile_condition};
use crate::settings::{self, Pushdown};

/// What the steps above ask of a path.
#[derive(Clone, Copy)]
struct Demand {
    order: bool,
    /// The share of its rows that they will fetch.
    fraction: f64,
}

impl Demand {
    const ALL: Self = Self { order: false, fraction: 1.0 };
}

/// What became of a path.
#[derive(Clone, Copy)]
struct Change {
    saved: f64,
    order_is_lost: bool,
}

struct Search {
    planner: Planner,
    /// Why the highest step that was tried stayed in PostgreSQL.
    first_refusal: Option<Refusal>,
    is_below_gather: bool,
}

pub fn push_down(planner: Planner, result: Rel) {
    // Rows that are changed or locked have to come from their own scans.
    let only_reads =
        matches!(planner.query().commandType, CmdType::CMD_SELECT | CmdType::CMD_INSERT) && !planner.locks_rows();
    let is_wanted = match settings::pushdown() {
        Pushdown::Auto => result.paths().all(|path| path.costs().1 > cost::start()),
        other => other == Pushdown::Always,
    };
    if !is_wanted || !only_reads || planner.base_rels().all(|rel| cold_path(rel).is_none()) {
        return;
    }
    let mut search = Search { planner, first_refusal: None, is_below_gather: false };
    if has_volatile_condition(planner) {
        search.first_refusal = Some(Refusal::new("a volatile function in a condition or in FROM"));
    } else {
        result.rework_best_path(|best| {
            let fraction = match planner.tuple_fraction() {
                0.0 => 1.0,
                share @ ..1.0 => share,
                rows => (rows / best.get().rows()).min(1.0),
            };
            search.visit(best, Demand { order: !planner.query().sortClause.is_null(), fraction }).is_some()
        });
    }
    if let Some(refusal) = search.first_refusal {
        planner.base_rels().filter(|rel| rel.is_base_or_join()).for_each(|table| explain_refusal(table, &refusal));
    }
}

/// Has the scan of a table's first cold leaf tell `EXPLAIN` the reason.
fn explain_refusal(table: Rel, refusal: &Refusal) {
    let first = table.leaves().find(|leaf| cold_path(*leaf).is_some());
    first.iter().flat_map(|leaf| leaf.all_paths()).for_each(|path| bare(path).note_refusal(&refusal.0));
}

/// The path that produces the rows, below those that only sort, gather or project them.
fn producer(path: Path) -> Path {
    match path.step() {
        Step::Projection(input) | Step::Sort(input) | Step::Gather(input) => producer(input.get()),
        _ => path,
    }
}

/// Whether a path calls set-returning functions, or has their results.
fn expands(path: Path) -> bool {
    path.target().iter().any(|value| value.returns_set())
}

/// Whether a path has its order from a sort of its own, which may as well stay.
fn sorts(path: Path) -> bool {
    match path.step() {
        Step::Projection(input) => sorts(input.get()),
        other => matches!(other, Step::Sort(_)) && !path.is_incremental_sort(),
    }
}

impl Search {
    /// The step of the query whose rows a path returns, and the tables that they come from.
    fn stage_of(&self, path: Path) -> Option<(Stage, Rel)> {
        let producer = producer(path);
        let (rel, step) = (producer.rel(), producer.step());
        let reduces = matches!(step, Step::Group { .. } | Step::Combination);
        let stage = if producer.is_parameterized() {
            return None;
        } else if rel.is_base_or_join() && (!matches!(step, Step::Stream(_)) || expands(producer)) {
            return Some((Stage::Rows, rel)).filter(|_| reads_files(rel));
        } else if reduces && rel.is_step(UpperRelationKind::UPPERREL_GROUP_AGG) {
            Stage::Groups
        } else if reduces && rel.is_step(UpperRelationKind::UPPERREL_DISTINCT) {
            Stage::Distinct
        } else {
            return None;
        };
        Some((stage, self.planner.all_tables()?))
    }

    fn check_stage(&self, stage: Stage) -> Described<()> {
        let query = self.planner.query();
        let obstacle = match stage {
            Stage::Rows => None,
            _ if !query.groupingSets.is_null() => Some("grouping sets"),
            Stage::Groups => None,
            Stage::Distinct if query.hasDistinctOn => Some("DISTINCT ON"),
            Stage::Distinct => (query.hasWindowFuncs || query.hasTargetSRFs)
                .then_some("DISTINCT over window or set-returning functions"),
        };
        obstacle.map_or(Ok(()), |obstacle| Err(Refusal::new(obstacle)))
    }

    /// PostgreSQL takes an expression to have as many values as its columns, yet one is grouped by because it has fewer.
    fn groups(&self, path: Path) -> f64 {
        const VALUES_PER_GROUP: f64 = 20.0;
        let mut keys = self.planner.group_by().into_iter().chain(self.planner.distinct_by());
        let is_computed = keys.any(|key| !matches!(key.value.shape(), Shape::Column { .. }));
        if is_computed { (path.rows() / VALUES_PER_GROUP).ceil() } else { path.rows() }
    }

    /// A path through the engine that can stand in for this one.
    fn substitute(
        &self,
        path: Path,
        (stage, rows): (Stage, Rel),
        demand: Demand,
        bounds: Option<&[Expression]>,
    ) -> Described<Path> {
        let is_worth =
            |cost: f64| settings::pushdown() == Pushdown::Always || cost < cost::of_fraction(path, demand.fraction);
        let not_worth = || Refusal::new("PostgreSQL's own plan is estimated to be cheaper");
        // A lookup is spared the time that describing it would take.
        if !is_worth(cost::start()) {
            return Err(not_worth());
        }
        self.check_stage(stage)?;
        let target = path.target();
        if stage == Stage::Rows && expands(producer(path)) && (demand.order && path.is_sorted() || !expands(path)) {
            return Err(Refusal::new("a set-returning function in sorted rows"));
        }
        let needs_sort = demand.order && path.is_sorted() && bounds.is_none();
        // A sort above the node would have volatile functions called for more rows, and in another order.
        if needs_sort && (!path.order_follows_from_target() || target.iter().any(|value| value.is_volatile())) {
            return Err(Refusal::new("an order that cannot be restored afterwards"));
        }
        let description = Describer::describe(self.planner, rows, stage, &target, bounds, !self.is_below_gather)?;
        // A path below a Gather counts only one worker's rows.
        let all_rows = if stage == Stage::Rows { rows.estimated_rows().max(path.rows()) } else { self.groups(path) };
        let returned_rows = if bounds.is_some() { all_rows * demand.fraction } else { all_rows };
        let costs = cost::estimate(self.planner, &description, returned_rows, stage != Stage::Rows || bounds.is_some());
        let blueprint = design::blueprint(description, self.first_refusal.clone().map(|refusal| refusal.0))?;
        let mut substitute = engine_node::path(path, blueprint, all_rows, costs);
        if bounds.is_some() {
            substitute.claim_order_of(path);
        } else if needs_sort {
            substitute = substitute.sorted_like(path);
        }
        if !is_worth(cost::of_fraction(substitute, demand.fraction)) {
            return Err(not_worth());
        }
        rows.prepare_to_plan_twice();
        Ok(substitute)
    }

    fn replace(&mut self, place: Place, demand: Demand, bounds: Option<&[Expression]>) -> Option<Change> {
        let path = place.get();
        match self.substitute(path, self.stage_of(path)?, demand, bounds) {
            Ok(substitute) => {
                place.set(substitute);
                let saved = cost::of_fraction(path, demand.fraction) - cost::of_fraction(substitute, demand.fraction);
                Some(Change { saved, order_is_lost: !substitute.is_sorted() })
            }
            Err(refusal) => {
                self.first_refusal.get_or_insert(refusal);
                None
            }
        }
    }

    fn visit(&mut self, place: Place, demand: Demand) -> Option<Change> {
        let path = place.get();
        if !(demand.order && sorts(path))
            && let Some(change) = self.replace(place, demand, None)
        {
            return Some(change);
        }
        let keeping_order = Demand { order: true, ..demand };
        let resorted = |change| Change { order_is_lost: false, ..change };
        let change = match path.step() {
            Step::Projection(input) => self.visit(input, demand),
            Step::Sort(input) if path.is_incremental_sort() => self.visit(input, keeping_order),
            Step::Sort(input) => self.visit(input, Demand::ALL).map(resorted),
            Step::Limit { input, bounds } => {
                let demand = Demand { fraction: (path.rows() / input.get().rows()).min(1.0), ..demand };
                let top = bounds.filter(|_| demand.order).and_then(|bounds| self.replace(input, demand, Some(&bounds)));
                top.or_else(|| self.visit(input, demand))
            }
            Step::Group { input, sorted } => self.visit(input, Demand { order: sorted, fraction: 1.0 }),
            Step::Stream(input) => self.visit(input, keeping_order),
            // Taking over one side would cost the other its workers.
            Step::Join { .. } if self.is_below_gather => None,
            Step::Join { outer, inner, method } => self.visit_join([outer, inner], method, demand),
            // The node returns all rows by itself, and a Gather without workers just runs its input.
            Step::Gather(input) => {
                let was_parallel = std::mem::replace(&mut self.is_below_gather, true);
                let change = self.visit(input, keeping_order).inspect(|_| path.dismiss_workers());
                self.is_below_gather = was_parallel;
                change
            }
            Step::Combination | Step::Other => None,
        }?;
        path.note_changed_input(change.saved, change.order_is_lost);
        Some(change)
    }

    fn visit_join(&mut self, [outer, inner]: [Place; 2], method: JoinMethod, demand: Demand) -> Option<Change> {
        let (outer, inner) = match method {
            JoinMethod::Hash => (self.visit(outer, Demand { order: false, ..demand }), self.visit(inner, Demand::ALL)),
            // A presorted inner side may have to step back, which only a node chosen for that can do.
            JoinMethod::Merge { inner_is_presorted } => (
                self.visit(outer, Demand { order: true, ..demand }),
                (!inner_is_presorted).then(|| self.visit(inner, Demand::ALL)).flatten(),
            ),
            JoinMethod::NestedLoop { inner_is_stored } => {
                (self.visit(outer, demand), inner_is_stored.then(|| self.visit(inner, Demand::ALL)).flatten())
            }
        };
        let saved = outer.iter().chain(&inner).map(|change| change.saved).reduce(|one, other| one + other)?;
        Some(Change { saved, order_is_lost: outer.is_some_and(|change| change.order_is_lost) })
    }
}
