//! Generated queries over edge values must give the same answer from DuckDB as from a plain table.
//!
//! `QUERIES` and `SEED` in the environment set the size and the seed of the run. Most queries read only a few rows,
//! because one value that sends a query back to PostgreSQL would hide what DuckDB makes of all the others.

mod expressions;
mod values;

use fastrand::Rng;

use self::expressions::{Function, Generator, ZONES, allow_list};
use self::values::DOMAINS;
use crate::harness::{Outcome, Twin, literal, number_from_environment};

/// Rows are numbered in order of time, and those from `COLD_ROWS` on are hot.
const COLD_ROWS: usize = 150;
const ROWS: usize = 160;

/// The tiered table `edge`, and `plain` with the same columns.
fn tables(rng: &mut Rng) -> Twin {
    let columns = || DOMAINS.iter().flat_map(|domain| domain.columns().map(move |column| (domain, column)));
    let declared: Vec<_> = columns().map(|(_, (name, declared))| format!("{name} {declared}")).collect();
    let row = |id| {
        let start = if id < COLD_ROWS { "2021-01-01" } else { "2099-01-01" };
        let values: Vec<_> = columns().map(|(domain, (_, declared))| domain.stored_literal(declared, rng)).collect();
        format!(
            "INSERT INTO edge VALUES ({id}, timestamptz '{start}' + {id} * interval '8 hours', {});",
            values.join(", ")
        )
    };
    let setup = format!(
        "CREATE TYPE mood AS ENUM ('sad', 'fine', 'happy');
         CREATE TABLE edge (id int, at timestamptz NOT NULL, {}) PARTITION BY RANGE (at);
         CREATE TABLE edge_jan PARTITION OF edge FOR VALUES FROM ('2021-01-01') TO ('2021-02-01');
         CREATE TABLE edge_feb PARTITION OF edge FOR VALUES FROM ('2021-02-01') TO ('2021-03-01');
         CREATE TABLE edge_now PARTITION OF edge FOR VALUES FROM ('2099-01-01') TO ('2100-01-01');
         {}
         CREATE TABLE plain AS SELECT * FROM edge WHERE id % 20 = 0;
         CREATE TABLE reversed AS SELECT * FROM edge ORDER BY id DESC;
         ANALYZE",
        declared.join(", "),
        (0..ROWS).map(row).collect::<String>()
    );
    let twin = Twin::new(&setup, &["edge"]);
    // Of equal values a group shows the one that comes first, and only hashing leaves them in their order.
    twin.run("SET coldfront.pushdown = always; SET enable_sort = off");
    twin
}

impl Generator<'_> {
    /// Up to `most` cold rows of a table, and now and then a hot one.
    fn rows(&mut self, table: &str, most: usize) -> String {
        let first = self.rng.usize(..COLD_ROWS);
        let cold = format!("{table}.id BETWEEN {first} AND {}", first + self.rng.usize(..most));
        if self.rng.usize(..4) == 0 {
            format!("({cold} OR {table}.id = {})", self.rng.usize(COLD_ROWS..ROWS))
        } else {
            cold
        }
    }

    fn of_any_type(&mut self, depth: usize) -> String {
        let ty = self.any_type();
        self.expression(ty, depth)
    }

    fn key(&mut self, depth: usize) -> String {
        let ty = self.groupable_type();
        // A bare literal would be taken for a column's position.
        format!("coalesce({}, {})", self.expression(ty, depth), self.column(ty))
    }

    fn join(&mut self) -> String {
        let (ty, other) = (self.groupable_type(), self.one_of(&["edge", "plain"]));
        let (left_rows, right_rows) =
            (self.rows("a", 20), if other == "plain" { "true".into() } else { self.rows("b", 20) });
        let (left, right) = (
            format!("(SELECT * FROM edge a WHERE {left_rows}) a"),
            format!("(SELECT * FROM {other} b WHERE {right_rows}) b"),
        );
        let own = self.of_any_type(0);
        let left_key = self.column(ty);
        self.tables = &["b"];
        let mut condition = format!("{left_key} = {}", self.column(ty));
        self.tables = &["a", "b"];
        if self.rng.bool() {
            let ty = self.ordered_type();
            condition += &format!(" {} {} <= {}", self.one_of(&["AND", "AND", "OR"]), self.column(ty), self.column(ty));
        }
        match self.one_of(&["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN", "EXISTS", "NOT EXISTS"]) {
            test if test.ends_with("EXISTS") => {
                format!("SELECT a.id, {own} FROM {left} WHERE {test} (SELECT FROM {right} WHERE {condition})")
            }
            join => format!("SELECT a.id, b.id, {} FROM {left} {join} {right} ON {condition}", self.of_any_type(1)),
        }
    }

    /// A query, and whether it says in which order its rows come.
    fn query(&mut self) -> (String, bool) {
        self.tables = &["a"];
        let (few, more) = (self.rows("a", 3), self.rows("a", 12));
        let query = match self.rng.usize(..12) {
            0 | 1 => format!("SELECT id, {} FROM edge a WHERE {few}", self.of_any_type(3)),
            2 | 3 => {
                let function = &self.functions[self.rng.usize(..self.functions.len())];
                self.query_of(function, 1).0
            }
            4 | 5 => format!("SELECT id FROM edge a WHERE CASE WHEN {few} THEN {} END", self.expression("boolean", 2)),
            6 => format!(
                "SELECT {}, {}, {} FROM edge a WHERE {more} GROUP BY 1",
                self.key(1),
                self.aggregate(0),
                self.aggregate(1)
            ),
            7 => format!("SELECT DISTINCT {}, {} FROM edge a WHERE {more}", self.key(0), self.key(1)),
            8 => {
                let (ty, direction) =
                    (self.ordered_type(), self.one_of(&["", "DESC", "NULLS FIRST", "DESC NULLS LAST"]));
                let (key, limit, offset) = (self.expression(ty, 1), self.rng.usize(1..6), self.rng.usize(..2));
                return (
                    format!(
                        "SELECT {key} AS key, id FROM edge a WHERE {more} ORDER BY key {direction}, id LIMIT {limit} OFFSET {offset}"
                    ),
                    true,
                );
            }
            9 => {
                let ty = self.one_of(&["integer[]", "text[]", "numeric[]", "timestamptz[]", "interval[]"]);
                format!("SELECT id, element FROM edge a, unnest({}) element WHERE {more}", self.column(ty))
            }
            _ => self.join(),
        };
        (query, false)
    }

    /// A query that shows a function's results, and one that is wholly pushed down only if the function is.
    fn query_of(&mut self, function: &Function, depth: usize) -> (String, String) {
        let (call, rows) = (self.call(function, depth), self.rows("a", if function.is_aggregate { 8 } else { 2 }));
        let from = format!("FROM edge a WHERE {rows}");
        let counted = if function.is_aggregate { call.clone() } else { format!("count({call})") };
        (format!("SELECT {call} {from}"), format!("SELECT {counted} {from}"))
    }

    fn change_zone(&mut self, twin: &Twin) -> &'static str {
        let zone = self.one_of(ZONES);
        twin.run(&format!("SET TimeZone = {}", literal(zone)));
        zone
    }
}

/// Where a query has several faults, which one it meets first depends on the plan.
fn both_hit_bad_data(plain: &Outcome, tiered: &Outcome) -> bool {
    [plain, tiered]
        .iter()
        .all(|outcome| outcome.sqlstate().is_some_and(|state| state.starts_with("22") || state == "0A000"))
}

fn difference(twin: &Twin, query: &str, in_order: bool, zone: &str) -> Option<String> {
    let (plain, tiered) = (twin.plain.attempt(query), twin.tiered.attempt(query));
    // Such as which of `1.0` and `1.00` a group shows. PostgreSQL itself then has no one answer.
    let depends_on_row_order =
        || !plain.agrees_with(&twin.plain.attempt(&query.replace("FROM edge ", "FROM reversed ")), in_order);
    let agree = plain.agrees_with(&tiered, in_order)
        || both_hit_bad_data(&plain, &tiered)
        || (plain.error.is_none() && depends_on_row_order());
    (!agree).then(|| format!("in {zone}: {query}\n  plain:  {plain}\n  tiered: {tiered}"))
}

/// The top of the plan, after running the query.
fn analyzed(twin: &Twin, query: &str) -> serde_json::Value {
    let explained = twin.tiered.attempt(&format!("EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) {query}"));
    explained.rows().first().map_or(serde_json::Value::Null, |json| {
        serde_json::from_str::<serde_json::Value>(json).unwrap()[0]["Plan"].take()
    })
}

fn was_answered_by_engine(plan: &serde_json::Value) -> bool {
    plan["Engine Runs"] == 1 && plan["Fallback Runs"] == 0
}

fn assert_none(problems: &[String]) {
    assert!(problems.is_empty(), "{}\n\n{} in all", problems[..problems.len().min(25)].join("\n\n"), problems.len());
}

#[test]
fn every_entry_of_the_allow_list_runs_in_duckdb_and_agrees() {
    const ATTEMPTS: usize = 400;
    let mut rng = Rng::with_seed(number_from_environment("SEED", 1));
    let twin = tables(&mut rng);
    let functions = allow_list(&twin.tiered);
    assert!(functions.len() > 500, "the allow-list has only {} entries", functions.len());
    let (mut generator, mut problems) = (Generator { rng, functions: &functions, tables: &["a"] }, Vec::new());
    for function in &functions {
        let zone = generator.change_zone(&twin);
        let mut has_run = |_: &usize| {
            let (shown, counted) = generator.query_of(function, 0);
            problems.extend(difference(&twin, &shown, false, zone));
            was_answered_by_engine(&analyzed(&twin, &counted))
        };
        if (0..ATTEMPTS).filter(&mut has_run).nth(1).is_none() {
            problems.push(format!("DuckDB hardly ever answered for {function:?}"));
        }
    }
    assert_none(&problems);
}

#[test]
fn generated_queries_agree() {
    const SAMPLED: u64 = 5;
    let (mut rng, count) =
        (Rng::with_seed(number_from_environment("SEED", 1)), number_from_environment("QUERIES", 1000));
    let twin = tables(&mut rng);
    let functions = allow_list(&twin.tiered);
    let (mut generator, mut problems) = (Generator { rng, functions: &functions, tables: &["a"] }, Vec::new());
    let (mut zone, mut answered) = ("UTC", 0);
    for number in 0..count {
        if number % 20 == 0 {
            zone = generator.change_zone(&twin);
        }
        let (query, in_order) = generator.query();
        problems.extend(difference(&twin, &query, in_order, zone));
        if number % SAMPLED == 0 {
            let mut plan = &analyzed(&twin, &query);
            while plan["Engine Runs"].is_null() && !plan.is_null() {
                plan = plan["Plans"].as_array().and_then(|plans| plans.last()).unwrap_or(&serde_json::Value::Null);
            }
            answered += SAMPLED * u64::from(was_answered_by_engine(plan));
            // Anything else is a statement that DuckDB could not make sense of.
            let unexpected =
                plan["Fallback Reason"].as_str().filter(|reason| reason.contains("Error") || reason.contains("error"));
            problems.extend(unexpected.map(|reason| format!("{query}\n  fell back: {reason}")));
        }
    }
    println!("{count} queries, of which DuckDB answered about {answered}");
    assert_none(&problems);
    assert!(answered > count / 2, "DuckDB answered only about {answered} of {count} queries");
}
