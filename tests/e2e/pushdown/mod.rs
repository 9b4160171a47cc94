//! Queries that run in DuckDB: which do, what they leave to PostgreSQL, and the limits that they keep to.

mod execution;
mod faults;
mod joins;
mod limits;
mod members;
mod security;
mod shapes;
mod shortcuts;
mod tpch;

use crate::harness::{Client, Outcome, Twin};

const NODE: &str = "Custom Scan (ColdFront DuckDB)";

/// 3,000 cold and 300 hot sales, and a small plain table.
const SALES: &str = r#"
    CREATE TABLE sale (id int, sold timestamptz, shop int, kind text, amount numeric(10,2), tags text[], doc jsonb,
                       PRIMARY KEY (id, sold)) PARTITION BY RANGE (sold);
    CREATE TABLE sale_jan PARTITION OF sale FOR VALUES FROM ('2021-01-01') TO ('2021-02-01');
    CREATE TABLE sale_feb (doc jsonb, tags text[], amount numeric(10,2), kind text, shop int, sold timestamptz NOT NULL,
                           id int NOT NULL);
    ALTER TABLE sale ATTACH PARTITION sale_feb FOR VALUES FROM ('2021-02-01') TO ('2021-03-01');
    CREATE TABLE sale_now PARTITION OF sale FOR VALUES FROM ('2021-03-01') TO ('2999-01-01');
    INSERT INTO sale
    SELECT n, CASE WHEN n <= 3000 THEN timestamptz '2021-01-01' ELSE '2098-01-01' END + n * interval '25 minutes',
           nullif(n % 12, 11), (ARRAY['new', 'paid', 'void'])[1 + n % 3], nullif(n % 500, 7) / 4.0,
           (ARRAY['a', 'b', 'c'])[1:n % 4],
           format('{"p": %s.50, "k": "k%s", "list": [1, %s], "in": {"ok": %s}}', n % 5, n % 7, n % 3, (n % 2 = 0)::text)::jsonb
    FROM generate_series(1, 3300) n;
    CREATE TABLE shop (shop int PRIMARY KEY, region text);
    INSERT INTO shop SELECT n, (ARRAY['north', 'south'])[1 + n % 2] FROM generate_series(2, 14) n;
    ANALYZE;"#;

/// [`SALES`], changed by `script` and then archived, with everything pushed down that can be.
#[track_caller]
fn sales(script: &str) -> Twin {
    let twin = Twin::new(&format!("{SALES} {script}"), &["sale"]);
    twin.run("SET coldfront.pushdown = always");
    twin
}

fn verbose_plan(session: &Client, query: &str) -> String {
    session.rows(&format!("EXPLAIN (VERBOSE, COSTS OFF) {query}")).join("\n")
}

/// How often a query started the engine, and how often it went on to PostgreSQL's plan.
#[track_caller]
fn runs(session: &Client, query: &str) -> (u64, u64) {
    let property = session.analyze(query);
    (property("Engine Runs"), property("Fallback Runs"))
}

/// The query has the plain table's answer, and DuckDB gave it.
#[track_caller]
fn answered_by_engine(twin: &Twin, query: &str) -> Outcome {
    let plan = verbose_plan(&twin.tiered, query);
    assert!(plan.contains(NODE), "{query}\n{plan}");
    assert!(matches!(runs(&twin.tiered, query), (1.., 0)), "{query} fell back");
    let outcome = if query.contains("LIMIT") { twin.same_in_order(query) } else { twin.same(query) };
    assert!(!outcome.values.is_empty(), "{query} returns nothing");
    outcome
}

/// The same, and PostgreSQL does nothing above the node but sort or cut its rows.
#[track_caller]
fn wholly_pushed(twin: &Twin, query: &str) -> Outcome {
    let plan = twin.tiered.plan(query);
    let above = plan.split(NODE).next().unwrap();
    let only_arranges = |line: &str| ["Limit", "Sort", "->"].iter().any(|word| line.trim_start().starts_with(word));
    let is_whole =
        above.lines().all(only_arranges) && !["Aggregate", "Join", "Loop"].iter().any(|step| above.contains(step));
    assert!(is_whole, "{query}\n{}", verbose_plan(&twin.tiered, query));
    answered_by_engine(twin, query)
}

/// The status of each of the backend's threads, as Linux shows it.
fn threads(session: &Client) -> Vec<String> {
    let tasks = std::fs::read_dir(format!("/proc/{}/task", session.pid())).unwrap();
    tasks.filter_map(|task| std::fs::read_to_string(task.unwrap().path().join("status")).ok()).collect()
}
