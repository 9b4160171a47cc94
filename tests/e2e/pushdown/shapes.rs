//! What is pushed down, and what stays above it.

use super::*;

#[track_caller]
fn all_wholly_pushed(twin: &Twin, queries: &str) {
    queries.split(';').for_each(|query| drop(wholly_pushed(twin, query)));
}

#[test]
fn filters_groups_and_top_rows_span_files_deltas_and_hot_rows() {
    let twin = sales("");
    twin.same(
        "DELETE FROM sale WHERE id % 50 = 0;
         UPDATE sale SET amount = amount + 1000, kind = 'moved' WHERE id % 70 = 0;
         INSERT INTO sale VALUES (9000, '2021-01-15', 3, 'late', 5)",
    );
    all_wholly_pushed(
        &twin,
        "SELECT id, amount * 2, upper(kind) FROM sale WHERE shop = 3 AND kind LIKE '%e%';
         SELECT kind, count(*), sum(amount), avg(amount), min(sold), max(id) FROM sale GROUP BY kind HAVING count(*) > 1;
         SELECT count(DISTINCT shop), sum(DISTINCT amount), bool_and(id > 1), bool_or(shop = 4) FILTER (WHERE id < 9) FROM sale;
         SELECT kind, percentile_cont(0.3) WITHIN GROUP (ORDER BY id), percentile_disc(ARRAY[0.1, 0.9]) WITHIN GROUP (ORDER BY amount)
         FROM sale GROUP BY 1;
         SELECT DISTINCT kind, shop FROM sale;
         SELECT DISTINCT count(*) FROM sale GROUP BY shop;
         SELECT id, kind, count(*) FROM sale GROUP BY id, sold;
         SELECT * FROM sale ORDER BY amount DESC, id LIMIT 7 OFFSET 2;
         SELECT shop, sum(amount) FROM sale GROUP BY 1 HAVING min(id) > 1 ORDER BY sum(amount) / count(*), 1 LIMIT 3;
         SELECT count(*), sum(amount) FROM sale_feb",
    );
}

#[test]
fn joins_of_every_kind() {
    all_wholly_pushed(
        &sales(""),
        "SELECT region, sum(amount) FROM sale JOIN shop USING (shop) GROUP BY 1;
         SELECT region, count(*) FROM sale LEFT JOIN shop USING (shop) GROUP BY 1;
         SELECT s.shop, count(id) FROM shop s LEFT JOIN sale ON sale.shop = s.shop AND doc ? 'p' AND id < 99 GROUP BY 1;
         SELECT shop, count(*), count(doc ->> 'k') FROM sale FULL JOIN shop USING (shop) GROUP BY 1;
         SELECT count(*) FROM sale WHERE shop IN (SELECT shop FROM shop WHERE region ~ '^n');
         SELECT shop FROM shop s WHERE NOT EXISTS (SELECT FROM sale WHERE sale.shop = s.shop);
         SELECT a.kind, count(*) FROM sale a JOIN sale b ON b.id = a.id + 1 JOIN shop s ON s.shop = b.shop GROUP BY 1;
         SELECT count(*) FROM sale JOIN (SELECT max(shop) AS shop FROM shop WHERE shop < 9 GROUP BY region) top USING (shop);
         SELECT count(*) FROM sale JOIN (SELECT shop, avg(amount) AS usual FROM sale GROUP BY 1) s USING (shop) WHERE amount > usual;
         SELECT n, count(id) FROM generate_series(9, 13) n LEFT JOIN sale ON shop = n GROUP BY 1",
    );
}

#[test]
fn inside_views_common_table_expressions_and_subqueries() {
    let twin = sales(
        "CREATE VIEW paid AS SELECT * FROM sale WHERE kind = 'paid';
         CREATE VIEW totals AS SELECT shop, sum(amount) AS total FROM sale GROUP BY 1;",
    );
    wholly_pushed(&twin, "SELECT shop, count(*) FROM paid GROUP BY 1");
    let both = "(SELECT shop, kind FROM sale UNION ALL SELECT shop, region FROM shop) both_tables";
    wholly_pushed(&twin, &format!("SELECT kind, count(*) FROM {both} WHERE shop > 3 GROUP BY 1"));
    twin.same(
        "SELECT a, count(*) FROM (SELECT id, shop FROM sale UNION ALL SELECT shop, id FROM sale) t (a, b) GROUP BY 1;
               SELECT a, count(*) FROM (SELECT shop + 1 FROM sale UNION ALL SELECT shop FROM shop) t (a) GROUP BY 1;
               SELECT sum(a) FROM (SELECT amount FROM sale UNION ALL SELECT shop / 8.0 FROM shop) t (a)",
    );
    for query in [
        "SELECT max(total) FROM totals",
        "WITH t AS MATERIALIZED (SELECT kind, count(*) FROM sale GROUP BY 1) SELECT * FROM t a, t b",
        "SELECT * FROM shop WHERE shop < (SELECT avg(shop) FROM sale)",
        "SELECT kind FROM sale GROUP BY 1 UNION ALL SELECT region FROM shop",
    ] {
        answered_by_engine(&twin, query);
    }
    twin.run("CREATE TABLE copied (kind text, sales bigint)");
    let insert = "INSERT INTO copied SELECT kind, count(*) FROM sale GROUP BY 1 RETURNING *";
    answered_by_engine(&twin, insert);
}

#[test]
fn jsonb_time_and_arrays() {
    let twin = sales("");
    let prices = wholly_pushed(&twin, "SELECT DISTINCT doc ->> 'p' FROM sale WHERE doc @> '{\"p\": 1.5}'");
    assert_eq!(prices.rows(), ["1.50"]);
    twin.run("SET TimeZone = 'Australia/Lord_Howe'");
    all_wholly_pushed(
        &twin,
        r#"SELECT doc -> 'in', doc #>> '{list,-1}', sum((doc ->> 'p')::numeric), max((doc -> 'list' -> 1)::int) FROM sale GROUP BY 1, 2;
           SELECT doc ? kind, doc #> tags, doc ?| tags, doc ?& tags, doc -> 'list' <@ '[1, 2]', count(*) FROM sale GROUP BY 1, 2, 3, 4, 5;
           SELECT jsonb_typeof(doc -> 'k'), sum(jsonb_array_length(jsonb_extract_path(doc, 'list'))) FROM sale GROUP BY 1;
           SELECT date_bin('7 hours', sold, '2001-01-01'), date_trunc('week', sold), sold::date, count(*) FROM sale GROUP BY 1, 2, 3;
           SELECT extract(hour FROM sold + interval '3 months 1 day'), avg(sold - '2021-01-01') FROM sale GROUP BY 1;
           SELECT tags[2], tags[:2], cardinality(tags), array_length(tags, 1), count(*) FROM sale GROUP BY 1, 2, 3, 4;
           SELECT count(*) FROM sale WHERE 'b' = ANY (tags) AND kind <> ALL (tags) AND tags @> '{a}' AND tags && '{c,d}';
           SELECT upper(unnest(tags)), id, unnest(tags) ~ 'a' FROM sale WHERE shop = 3;
           SELECT unnest(tags), count(*) FROM sale GROUP BY 1;
           SELECT tag, count(*) FROM sale, unnest(tags) tag WHERE tag <> 'b' GROUP BY 1"#,
    );
}

#[test]
fn the_rest_runs_in_postgresql_above_the_node() {
    let twin = sales("");
    for query in [
        "SELECT jsonb_build_object('kind', kind, 'sales', count(*)) FROM sale GROUP BY kind",
        "SELECT kind, jsonb_agg(doc -> 'p' ORDER BY id) FROM sale WHERE doc @> '{\"k\": \"k1\"}' GROUP BY 1",
        "SELECT id FROM sale WHERE kind ~ '^p' AND doc ->> 'k' = 'k2'",
        "SELECT kind, count(*) FROM sale GROUP BY 1 HAVING kind ~ 'i'",
        "SELECT shop, rank() OVER (ORDER BY sum(amount)) FROM sale GROUP BY 1",
        "SELECT region, kind, count(*) FROM sale JOIN shop USING (shop) GROUP BY ROLLUP (1, 2)",
        "SELECT unnest(tags), generate_series(1, 2), region FROM sale JOIN shop USING (shop) WHERE id < 99",
        "SELECT DISTINCT ON (shop) shop, id FROM sale ORDER BY shop, amount, id",
        "SELECT kind, grouping(kind), count(*) FROM sale GROUP BY 1",
    ] {
        answered_by_engine(&twin, query);
    }
}

#[test]
fn explain_shows_the_sql_or_what_kept_a_query_back() {
    let twin = sales("");
    let pushed = verbose_plan(&twin.tiered, "SELECT count(*) FROM sale WHERE kind = 'secret'");
    let sql = pushed.lines().find_map(|line| line.trim().strip_prefix("DuckDB SQL: ")).unwrap();
    assert!(sql.contains("count_star()") && !sql.contains("secret") && !sql.contains("kind"), "{sql}");

    let partly = verbose_plan(&twin.tiered, "SELECT var_samp(id) FROM sale");
    assert!(partly.contains("Not Pushed Down: function var_samp(integer)"), "{partly}");
    let sampled = verbose_plan(&twin.tiered, "SELECT count(*) FROM sale WHERE random() < 0.5");
    assert!(sampled.contains("Not Pushed Down: a volatile function") && !sampled.contains(NODE), "{sampled}");

    let reads = twin.tiered.analyze("SELECT sum(amount) FROM sale WHERE id < 100");
    assert_eq!((reads("Files Read"), reads("Files Skipped")), (1, 1));
}

#[test]
fn by_default_only_large_queries_are_pushed() {
    let twin = sales(
        "INSERT INTO sale (id, sold, shop) SELECT n, '2021-01-09', n % 9 FROM generate_series(5000, 150000) n; ANALYZE;",
    );
    twin.tiered.run("RESET coldfront.pushdown");
    wholly_pushed(&twin, "SELECT shop, count(*) FROM sale GROUP BY 1");
    for cheap in ["SELECT count(*) FROM sale WHERE id = 7", "SELECT * FROM sale LIMIT 5", "SELECT * FROM sale"] {
        assert!(!twin.tiered.plan(cheap).contains(NODE), "{cheap}");
    }
    twin.tiered.run("SET coldfront.pushdown = never");
    assert!(!twin.tiered.plan("SELECT shop, count(*) FROM sale GROUP BY 1").contains(NODE));
}

#[test]
fn a_hot_read_has_the_plan_that_it_has_without_the_extension() {
    let twin = sales("");
    for query in [
        "SELECT kind, count(*) FROM sale WHERE sold > '2050-01-01' GROUP BY 1",
        "SELECT region, max(id) FROM sale JOIN shop USING (shop) WHERE sold > '2050-01-01' GROUP BY 1",
        "SELECT * FROM sale_now ORDER BY id LIMIT 3",
    ] {
        twin.same_in_order(&format!("EXPLAIN (VERBOSE) {query}"));
    }
}

#[test]
fn the_views_over_one_tier_are_pushed_only_if_it_is_cold() {
    let twin = sales("");
    let (cold, hot) =
        (twin.tiered.plan("SELECT count(*) FROM sale_cold"), twin.tiered.plan("SELECT count(*) FROM sale_hot"));
    assert!(cold.starts_with(NODE) && !cold.contains("sale_now"), "{cold}");
    assert!(!hot.contains("ColdFront"), "{hot}");
    assert_eq!(twin.tiered.number("SELECT count(*) FROM sale_cold"), 3000);
    assert_eq!(twin.same("SELECT count(*) FROM sale WHERE tableoid = 'sale_jan'::regclass").value(), "1785");
}

#[test]
fn samples_and_estimates_cover_cold_rows() {
    let twin = sales("");
    for method in ["SYSTEM", "BERNOULLI"] {
        assert_eq!(twin.same(&format!("SELECT count(*) FROM sale TABLESAMPLE {method} (100)")).value(), "3300");
    }
    let half =
        twin.tiered.number("SELECT count(*) FROM sale TABLESAMPLE BERNOULLI (50) REPEATABLE (1) WHERE id <= 3000");
    assert!((1300..1700).contains(&half), "{half}");

    twin.run("ANALYZE sale; SET coldfront.pushdown = never");
    let estimate = |session: &Client| {
        let json = session.value("EXPLAIN (FORMAT JSON) SELECT * FROM sale WHERE kind = 'paid'");
        serde_json::from_str::<serde_json::Value>(&json).unwrap()[0]["Plan"]["Plan Rows"].as_u64()
    };
    assert_eq!((estimate(&twin.tiered), estimate(&twin.plain)), (Some(1100), Some(1100)));
}
