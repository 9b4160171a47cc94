//! Finding a few cold rows: again and again by key, or the first ones in some order.

use crate::harness::Twin;

/// Two cold leaves of several pages, one with its columns in another order, and a hot one. `id` follows `at`, which has
/// ties, and `customer` and `code` are scattered. Each cold leaf also has a file of late rows, tombstones and a delta.
fn visits() -> Twin {
    let twin = Twin::new(
        "CREATE TABLE visit (id int, at timestamp, customer bigint, code char(5), note text) PARTITION BY RANGE (at);
         CREATE TABLE visit_a (note text, code char(5), customer bigint, at timestamp, id int);
         ALTER TABLE visit ATTACH PARTITION visit_a FOR VALUES FROM (MINVALUE) TO ('2020-01-08');
         CREATE TABLE visit_b PARTITION OF visit FOR VALUES FROM ('2020-01-08') TO ('2020-01-15');
         CREATE TABLE visit_now PARTITION OF visit FOR VALUES FROM ('2020-01-15') TO (MAXVALUE);
         INSERT INTO visit
         SELECT nullif(n, n / 9000 * 9000), timestamp '2020-01-01' + n / 3 * interval '1 minute',
                nullif(n * 7919 % 5003, 17), left('é' || n % 997, n % 6), md5(n::text)
         FROM generate_series(1, 62000) n;
         CREATE INDEX ON visit (customer);
         CREATE TABLE customer AS SELECT nullif(n, 5) AS customer, ('é' || n)::char(7) AS code FROM generate_series(1, 400) n",
        &["visit"],
    );
    twin.run("UPDATE visit SET note = 'late' WHERE id % 1009 = 0");
    twin.tiered.flush("visit");
    twin.run(
        "UPDATE visit SET note = 'changed' WHERE id % 1013 = 0; DELETE FROM visit WHERE id % 11 = 0 OR id BETWEEN 60400 AND 60470;
         ANALYZE; SET coldfront.pushdown = never",
    );
    twin
}

#[test]
fn repeated_lookups_read_the_files_about_once() {
    let twin = visits();
    let per_customer = "SELECT customer, (SELECT array_agg(note ORDER BY note) FROM visit v WHERE v.customer = c.customer) FROM customer c";
    let whole = twin.tiered.analyze("SELECT customer, note FROM visit")("Bytes Read");
    assert!(twin.tiered.analyze(per_customer)("Bytes Read") < 4 * whole);

    twin.run("SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_material = off");
    twin.plain.run("CREATE INDEX ON visit (code); CREATE INDEX ON visit (note)");
    let queries = format!(
        "{per_customer};
         SELECT * FROM customer c JOIN visit v USING (customer);
         SELECT c.code, (SELECT sum(id) FROM visit v WHERE v.code = c.code) FROM customer c;
         SELECT customer, (SELECT id FROM visit WHERE note = md5(c.customer::text)) FROM customer c;
         SELECT (SELECT count(*) FROM visit v WHERE v.customer = c.customer AND v.code = c.code) FROM customer c;
         SELECT (SELECT sum(id) FROM visit v WHERE code = left(c.code, 0)::bpchar AND id BETWEEN c.customer AND c.customer + 9)
         FROM customer c WHERE customer < 60"
    );
    twin.same(&queries);
    twin.same("BEGIN ISOLATION LEVEL SERIALIZABLE; UPDATE visit v SET note = c.code FROM customer c WHERE v.customer = c.customer");
    twin.same(&format!("{per_customer}; COMMIT"));
    twin.run("SET coldfront.memory_limit = '1MB'");
    twin.same(per_customer);
}

#[test]
fn the_first_rows_of_an_order_are_the_plain_tables() {
    let twin = visits();
    for key in ["at", "id"] {
        for order in ["", "DESC", "NULLS FIRST", "DESC NULLS LAST"] {
            let order = format!("ORDER BY {key} {order}");
            twin.same_in_order(&format!(
                "SELECT * FROM visit {order}, note, customer LIMIT 50;
                 SELECT * FROM visit WHERE at < '2020-01-15' {order}, note, customer LIMIT 30 OFFSET 5000;
                 SELECT * FROM visit WHERE at BETWEEN '2020-01-07 23:50' AND '2020-01-08 00:10' {order}, note LIMIT 40;
                 SELECT * FROM visit WHERE customer = 77 {order}, note LIMIT 5;
                 SELECT * FROM visit WHERE note LIKE '%ate' {order}, customer LIMIT 25;
                 SELECT {key} FROM visit_b {order} LIMIT 1;
                 SELECT n, {key} FROM generate_series(0, 6) n,
                     LATERAL (SELECT * FROM visit WHERE id < n * 9001 {order} LIMIT n) firsts ORDER BY 1, 2"
            ));
            twin.same(&format!("SELECT * FROM visit WHERE at < '2020-01-12' {order} FETCH FIRST 4 ROWS WITH TIES"));
        }
        twin.same(&format!("SELECT min({key}), max({key}) FROM visit WHERE at < '2020-01-15' AND customer <> 1"));
    }
}

#[test]
fn the_last_rows_of_a_range_take_a_few_pages_of_one_leaf() {
    let twin = visits();
    twin.run("RESET coldfront.pushdown");
    let range = "SELECT * FROM visit WHERE at < '2020-01-14'";
    let last = format!("{range} ORDER BY at DESC LIMIT 50");
    let plan = twin.tiered.rows(&format!("EXPLAIN (ANALYZE, COSTS OFF) {last}")).join("\n");
    assert!(plan.lines().any(|line| line.contains("on visit_a") && line.contains("never executed")), "{plan}");
    assert!(twin.tiered.analyze(&last)("Actual Rows") < 1000, "{plan}");
}

#[test]
fn a_lookup_in_every_leaf_starts_neither_workers_nor_the_engine() {
    let twin = visits();
    twin.run("RESET coldfront.pushdown; SET parallel_setup_cost = 100; SET min_parallel_table_scan_size = 0");
    for condition in ["id = 40000", "customer = 77", "at BETWEEN '2020-01-07 23:00' AND '2020-01-08 01:00'"] {
        let plan = twin.tiered.plan(&format!("SELECT * FROM visit WHERE {condition}"));
        assert!(!plan.contains("Gather") && !plan.contains("DuckDB"), "{plan}");
    }
}

#[test]
fn analyze_fills_its_sample_and_counts_every_row() {
    let twin = visits();
    twin.run("SET default_statistics_target = 10; ALTER TABLE visit_a ALTER note SET STATISTICS 20");
    for (leaf, sample) in [("visit_a", 6000), ("visit_b", 3000)] {
        let rows = twin.plain.number(&format!("SELECT count(*) FROM {leaf}"));
        let notices = twin.tiered.run(&format!("ANALYZE VERBOSE {leaf}")).notices;
        let report = notices.iter().find(|notice| notice.message.contains("in sample")).unwrap();
        report.mentions(&format!(" {sample} rows in sample, {rows} estimated total rows"));
    }
}
