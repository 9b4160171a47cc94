//! What the engine answers without reading every row: from statistics, from the first rows, and from dictionaries.

use super::*;

/// Three cold leaves of many row groups each, and a hot one.
fn readings() -> Twin {
    let twin = Twin::new(
        "CREATE TABLE reading (n int, at timestamptz, day date, level numeric(9,2), ratio float8, empty bigint, site text,
                               marks text[], codes int[]) PARTITION BY RANGE (at);
         CREATE TABLE reading_1 PARTITION OF reading FOR VALUES FROM ('2021-01-01') TO ('2021-02-01');
         CREATE TABLE reading_2 PARTITION OF reading FOR VALUES FROM ('2021-02-01') TO ('2021-03-01');
         CREATE TABLE reading_3 PARTITION OF reading FOR VALUES FROM ('2021-03-01') TO ('2021-04-01');
         CREATE TABLE reading_now PARTITION OF reading DEFAULT;
         INSERT INTO reading
         SELECT n, at, at::date, nullif(hashint4(n) % 5000, 7) / 100.0,
                CASE n % 9001 WHEN 0 THEN 'NaN' WHEN 1 THEN NULL WHEN 2 THEN '-Infinity' ELSE hashint4(-n) % 997 / 8.0::float8 END,
                NULL, (ARRAY['a', 'a site with a long name', '', 'twelve bytes', NULL])[1 + n % 5],
                CASE WHEN n % 11 > 0 THEN (ARRAY['m' || n % 7, NULL, 'k' || n % 500])[1:n % 4] END, ARRAY[n % 3, n % 1000]
         FROM generate_series(1, 330000) n, LATERAL (SELECT timestamptz '2021-01-01' + n * interval '24 seconds' AS at) t;
         ANALYZE; SET coldfront.memory_limit = '64MB'",
        &["reading"],
    );
    twin.run("RESET coldfront.memory_limit; SET coldfront.pushdown = always");
    twin
}

const EXTREMES: &str = "SELECT count(*), count(1), count(level), count(empty), min(at), max(at), min(day), max(level), min(empty) FROM reading";
const FIRST_ROWS: &[&str] = &[
    "SELECT n, level FROM reading WHERE level IS NOT NULL ORDER BY level DESC, n LIMIT 30",
    "SELECT n, level FROM reading ORDER BY level DESC, n DESC LIMIT 70",
    "SELECT n, level FROM reading ORDER BY level DESC, n LIMIT 3",
    "SELECT n, site FROM reading WHERE site = 'a' AND n % 4 = 1 ORDER BY level, n LIMIT 10 OFFSET 25",
    "SELECT n, ratio FROM reading ORDER BY ratio DESC NULLS LAST, n LIMIT 60",
    "SELECT n, ratio FROM reading ORDER BY ratio NULLS FIRST, n LIMIT 100",
    "SELECT n FROM reading ORDER BY empty, n LIMIT 5",
    "SELECT n, day FROM reading WHERE marks[1] = 'm3' ORDER BY day, n DESC LIMIT 9",
];

#[test]
fn statistics_first_rows_and_dictionaries_give_the_heaps_answers() {
    let twin = readings();
    let groups = |query: &str| {
        wholly_pushed(&twin, query);
        let property = twin.tiered.analyze(query);
        (property("Row Groups Read"), property("Bytes Read"))
    };
    let (all_groups, _) = groups("SELECT sum(n) FROM reading");
    assert!(all_groups > 9);
    assert_eq!(groups(EXTREMES), (0, 0));
    assert_eq!(groups(&format!("{EXTREMES} WHERE at >= '2021-01-20' AND at < '2021-03-09' AND 0 < n")).0, 2);
    twin.run("SET coldfront.max_threads = 1");
    assert_eq!(groups("SELECT * FROM reading WHERE at < '2021-03-20' ORDER BY n DESC LIMIT 5").0, 1);
    twin.run("RESET coldfront.max_threads");
    let unconditional = groups("SELECT sum(level) FROM reading_2");
    assert_eq!(groups("SELECT sum(level) FROM reading WHERE at >= '2021-02-01' AND at < '2021-03-01'"), unconditional);

    let all_agree = || {
        for condition in [
            "true",
            "n > 100000",
            "n <= 1",
            "n < 0",
            "n = 5",
            "n <> 5",
            "level IS NOT NULL",
            "empty IS NOT NULL",
            "level > 0",
            "day BETWEEN '2021-01-09' AND '2021-02-27'",
            "at >= date '2021-02-02'",
            "site = 'a'",
            "n > 5 OR n < 3",
            "n >= 5::bigint AND n < 3000000000",
        ] {
            twin.same(&format!("{EXTREMES} WHERE {condition}"));
            twin.same(&format!("SELECT site, sum(level) FROM reading WHERE {condition} GROUP BY 1"));
        }
        twin.same(&format!(
            "{EXTREMES} HAVING count(*) > 5; SELECT count(NULL::int), count(DISTINCT day) FROM reading"
        ));
        for query in FIRST_ROWS {
            wholly_pushed(&twin, query);
        }
    };
    all_agree();
    twin.run(
        "DELETE FROM reading WHERE n IN (1, 150000) OR level = 49.99; UPDATE reading SET level = -60 WHERE n = 200000;
         ALTER TABLE reading ALTER n TYPE bigint",
    );
    all_agree();
    twin.run("ALTER TABLE reading DROP empty, ADD empty bigint DEFAULT 4");
    twin.tiered.run("CALL coldfront.compact('reading')");
    twin.run("DELETE FROM reading WHERE n = 2");
    all_agree();

    for pushdown in ["always", "never"] {
        twin.run(&format!("SET coldfront.pushdown = {pushdown}"));
        for condition in [
            "'k17' = ANY (marks)",
            "marks @> '{m1,k22}'",
            "marks && '{k3,k499,NULL}'",
            "marks @> '{}'",
            "'{m2}' <@ marks",
            "marks <@ '{m2}'",
            "marks @> '{NULL}'",
            "999 = ANY (codes)",
            "999::bigint = ANY (codes)",
            "998 < ANY (codes)",
            "codes && '{}'",
            "site IN ('', 'a site with a long name') AND n % 100 < 5",
            "site > 'a' COLLATE \"C\" AND n < 99",
        ] {
            twin.same(&format!(
                "SELECT count(*), sum(n), max(marks[3] COLLATE \"C\"), count(site) FROM reading WHERE {condition}"
            ));
        }
    }
}

#[test]
fn a_text_key_that_proves_too_varied_is_grouped_as_text() {
    let twin = sales(
        "INSERT INTO sale (id, sold, kind) SELECT n, '2021-01-05', 'kind ' || n FROM generate_series(5000, 25000) n;",
    );
    let query = "SELECT kind, doc ->> 'k', count(*), count(DISTINCT tags[1]) FROM sale GROUP BY 1, 2";
    twin.same(query);
    assert_eq!(runs(&twin.tiered, query), (2, 0));
    // Running a join twice would cost more than numbering all of its keys.
    let joined =
        "SELECT kind, count(*) FROM sale LEFT JOIN shop USING (shop) WHERE region IS DISTINCT FROM 'north' GROUP BY 1";
    twin.same(joined);
    assert_eq!(runs(&twin.tiered, joined), (1, 0));
}

#[test]
fn percentiles_that_outgrow_memory_are_left_to_postgresql() {
    let twin = sales("");
    let query = "SELECT a.kind, percentile_cont(ARRAY[0.1, 0.5, 0.99]) WITHIN GROUP (ORDER BY (a.id + b.id)::float8)
                 FROM sale a JOIN sale b USING (kind) WHERE b.id <= 2100 GROUP BY 1";
    wholly_pushed(&twin, query);
    twin.tiered.run("SET coldfront.memory_limit = '32MB'");
    assert_eq!(runs(&twin.tiered, query), (1, 1));
}
