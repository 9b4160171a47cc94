//! `Custom Scan (ColdFront Scan)` reads only the files, row groups, pages and columns that it needs, and
//! skipping never changes an answer.

use crate::fixtures::parcel_twin;
use crate::harness::{Database, Twin};

/// Three leaves of one file each. `id` follows time, `token` is unique but scattered, and `payload` is most of the
/// bytes. Queries avoid the partition key, so that whatever is skipped is skipped by the scan.
fn readings(rows_per_leaf: u32) -> Database {
    let db = Database::new();
    db.run(&format!(
        "SET coldfront.pushdown = never; SET max_parallel_workers_per_gather = 0;
         CREATE TABLE reading (id int, day date, token int, payload uuid) PARTITION BY RANGE (day);
         CREATE TABLE reading_0 PARTITION OF reading FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
         CREATE TABLE reading_1 PARTITION OF reading FOR VALUES FROM ('2021-01-01') TO ('2022-01-01');
         CREATE TABLE reading_2 PARTITION OF reading FOR VALUES FROM ('2022-01-01') TO ('2023-01-01');
         INSERT INTO reading
         SELECT n, make_date(2020 + n / {rows_per_leaf}, 1, 1), n::bigint * 7919 % 1000003 * 2, md5(n::text)::uuid
         FROM generate_series(0, 3 * {rows_per_leaf} - 1) n;
         CREATE UNIQUE INDEX ON reading (token, day);
         SELECT coldfront.register_tiered_table('reading', '1 day', schedule => NULL, sort_by => '{{id}}')"
    ));
    db.flush("reading");
    db.run("ANALYZE reading");
    db
}

#[test]
fn files_are_skipped_by_constants_lists_and_parameters() {
    let db = readings(2000);
    assert!(db.plan("SELECT * FROM reading WHERE id = 7").contains("Custom Scan (ColdFront Scan)"));
    db.run("SET plan_cache_mode = force_generic_plan; PREPARE one(int) AS SELECT * FROM reading WHERE id = $1");
    for (query, files) in [
        ("SELECT * FROM reading WHERE id = 2500", 1),
        ("SELECT * FROM reading WHERE id = 2500::bigint", 1),
        ("SELECT * FROM reading WHERE 1999 < id", 2),
        ("SELECT * FROM reading WHERE id BETWEEN 100 AND 200", 1),
        ("SELECT * FROM reading WHERE id IN (1, 5999)", 2),
        ("SELECT * FROM reading WHERE id IS NULL", 0),
        ("SELECT * FROM reading WHERE id = (SELECT 4000)", 1),
        ("EXECUTE one(10)", 1),
        ("EXECUTE one(-1)", 0),
    ] {
        let counted = db.analyze(query);
        assert_eq!((counted("Files Read"), counted("Files Skipped")), (files, 3 - files), "{query}");
    }
}

#[test]
fn a_query_on_hot_partitions_has_the_plan_it_always_had() {
    let twin = parcel_twin("");
    twin.run("ANALYZE parcel");
    twin.same_in_order("EXPLAIN SELECT sum(kg) FROM parcel WHERE sent >= '2021-03-01' AND id > 1");
}

#[test]
fn skipping_agrees_with_postgresql_on_awkward_values() {
    let columns = [
        ("float8", vec!["NaN", "Infinity", "-Infinity", "0", "-0", "1.5"]),
        ("numeric", vec!["NaN", "10", "9", "9.0", "-0.001", "1e30"]),
        ("numeric(6,2)", vec!["-1.25", "0", "1.25", "9999.99"]),
        ("smallint", vec!["-32768", "0", "32767"]),
        (r#"text COLLATE "C""#, vec!["", "a", "Z", "é", "\u{10FFFF}"]),
        (r#"text COLLATE "en-x-icu""#, vec!["a", "B", "c", "é", "Z"]),
        ("char(4)", vec!["a", "a  ", "a\t", "b"]),
        ("uuid", vec!["00000000-0000-0000-0000-000000000001", "ff000000-0000-0000-0000-000000000000"]),
        ("bytea", vec!["", "\\x00", "\\x7f", "\\xff"]),
        ("timestamp", vec!["0001-01-01 BC", "1969-12-31 23:59:59.999999", "2000-01-01"]),
        ("interval", vec!["1 month", "30 days", "-1 second"]),
    ];
    for (type_name, values) in columns {
        // A leaf for each value makes that value both bounds of a file.
        let mut setup = format!("CREATE TABLE t (day date, v {type_name}, UNIQUE (v, day)) PARTITION BY RANGE (day);");
        for (year, value) in (2000..).zip(values.iter().map(|value| format!("'{value}'")).chain(["NULL".into()])) {
            setup += &format!(
                "CREATE TABLE t_{year} PARTITION OF t FOR VALUES FROM ('{year}-01-01') TO ('{year}-02-01');
                 INSERT INTO t VALUES ('{year}-01-01', {value});"
            );
        }
        let twin = Twin::new("", &[]);
        twin.run(&twin.plain.with_available_collations(&setup));
        twin.tiered.tier("t");
        twin.same("SELECT day FROM t WHERE v IS NULL; SELECT day FROM t WHERE v IS NOT NULL");
        for value in values {
            for operator in ["=", "<>", "<", "<=", ">", ">="] {
                twin.same(&format!("SELECT day, v FROM t WHERE v {operator} '{value}'"));
            }
        }
    }
}

#[test]
fn a_subquery_that_no_row_reaches_is_not_run_for_pruning() {
    let twin = Twin::new(
        "CREATE TABLE t (day date, v int) PARTITION BY RANGE (day);
         CREATE TABLE t_old PARTITION OF t FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
         INSERT INTO t VALUES ('2020-01-01', 1), ('2020-01-02', 2)",
        &["t"],
    );
    assert_eq!(twin.same("SELECT v FROM t WHERE v > 0 OR v = (SELECT 1 / (random() * 0)::int)").values.len(), 2);
}

#[test]
fn a_nested_loop_prunes_for_each_outer_row() {
    let db = readings(20_000);
    db.run("CREATE TABLE wanted (id int); INSERT INTO wanted VALUES (5), (45000), (NULL); ANALYZE wanted");
    let join = "SELECT id, token FROM wanted JOIN reading USING (id) ORDER BY 1";
    db.run("SET enable_hashjoin = off; SET enable_mergejoin = off");
    assert_eq!(db.rows(join), ["5|79190", "45000|707864"]);
    let counted = db.analyze(join);
    assert_eq!(counted("Files Read"), 2, "{}", db.plan(join));
}

#[test]
fn row_groups_pages_and_columns_are_skipped() {
    let db = readings(300_000);
    let whole = db.analyze("SELECT * FROM reading_1 WHERE id >= 0");
    assert!(whole("Row Groups Read") > 1 && whole("Row Groups Skipped") == 0);

    let narrow = db.analyze("SELECT id FROM reading_1 WHERE id >= 0");
    assert!(narrow("Bytes Read") * 3 < whole("Bytes Read"), "other columns were read");

    let point = db.analyze("SELECT * FROM reading_1 WHERE id = 350000");
    assert_eq!((point("Row Groups Read"), point("Row Groups Skipped")), (1, whole("Row Groups Read") - 1));
    assert!(point("Bytes Read") * 2 < whole("Bytes Read") / whole("Row Groups Read"), "other pages were read");

    // Tokens are even and span every row group, so only a Bloom filter can rule out an odd one.
    let probes = (0..10).map(|n| db.analyze(&format!("SELECT * FROM reading_1 WHERE token = {}", 900_001 + 2 * n)));
    let read: u64 = probes.map(|counted| counted("Row Groups Read")).sum();
    assert!(read < 2 * whole("Row Groups Read"), "ten absent keys read {read} row groups");
}
