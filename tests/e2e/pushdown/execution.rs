//! Plans that run more than once, in pieces, or not in the engine after all.

use super::*;

#[test]
fn prepared_statements_under_every_plan_cache_mode() {
    let twin = sales("");
    twin.run(
        "PREPARE q(numeric, text[], text, int) AS
         SELECT shop, sum(amount * $1) FROM sale WHERE kind = ANY ($2) AND doc ? $3 GROUP BY 1 ORDER BY 2, 1 LIMIT $4",
    );
    for mode in ["auto", "force_custom_plan", "force_generic_plan"] {
        twin.run(&format!("SET plan_cache_mode = {mode}"));
        for arguments in
            ["1.5, '{new}', 'p', 3", "0.001, '{paid,void,NULL}', 'k', 20", "NULL, '{new}', 'in', 1"].repeat(3)
        {
            let execute = format!("EXECUTE q({arguments})");
            twin.same_in_order(&execute);
            assert!(matches!(runs(&twin.tiered, &execute), (1, 0)), "{mode}: {execute}");
        }
        twin.same_in_order("EXECUTE q('NaN', '{{new},{paid}}', 'p', NULL)");
        twin.same_error("EXECUTE q(1, '{new}', 'p', -1)", "2201W");
    }
}

#[test]
fn a_hot_execution_starts_no_engine_and_reads_no_file() {
    let twin = sales("");
    let session = twin.tiered.connect();
    session.run(
        "SET coldfront.pushdown = always; SET plan_cache_mode = force_generic_plan;
         PREPARE since(timestamptz) AS SELECT count(*) FROM sale WHERE sold >= $1",
    );
    for query in [
        "EXECUTE since('2050-01-01')",
        "SELECT count(*) FROM sale WHERE sold >= now()",
        "SELECT count(*) FROM sale WHERE sold >= current_date",
        "SELECT count(*) FROM sale WHERE sold >= (SELECT timestamptz '2050-01-01')",
    ] {
        assert_eq!(session.number(query), 300);
        let property = session.analyze(query);
        assert_eq!((property("Engine Runs"), property("Files Read"), property("Bytes Read")), (0, 0, 0), "{query}");
    }
    assert_eq!(threads(&session).len(), 1);
    assert_eq!(session.number("EXECUTE since('2021-01-01')"), 3300);
    assert_eq!(runs(&session, "EXECUTE since('2021-01-01')"), (1, 0));
}

#[test]
fn a_cached_plan_follows_the_time_zone_and_changes_of_tier() {
    let twin = sales("");
    twin.run("PREPARE days AS SELECT sold::date, count(*) FROM sale GROUP BY 1");
    answered_by_engine(&twin, "EXECUTE days");
    twin.run("SET TimeZone = 'Asia/Kathmandu'");
    answered_by_engine(&twin, "EXECUTE days");
    twin.tiered.run("CALL coldfront.restore_partition('sale_jan')");
    answered_by_engine(&twin, "EXECUTE days");
    twin.tiered.run("CALL coldfront.restore_partition('sale_feb')");
    assert!(!twin.tiered.plan("EXECUTE days").contains("ColdFront"));
    twin.tiered.run("CALL coldfront.archive_partition('sale_jan')");
    answered_by_engine(&twin, "EXECUTE days");
}

#[test]
fn rescans_take_up_new_parameters() {
    let twin = sales("");
    let correlated =
        "SELECT shop, (SELECT sum(amount) FROM sale WHERE sale.shop = s.shop AND doc ? 'p') FROM shop s WHERE shop < 8";
    twin.same(correlated);
    assert_eq!(runs(&twin.tiered, correlated), (6, 0));
    // Some of these divide by zero in the engine's order of evaluation, and some prune every file.
    twin.same("SELECT shop, (SELECT count(*) FROM sale WHERE id > s.shop * 250 AND (id % 4 = 0 OR 8 / (id % 4) > 2) IS TRUE) FROM shop s");
    twin.same("SELECT shop, t.* FROM shop s, LATERAL (SELECT id FROM sale WHERE shop = s.shop ORDER BY amount, id LIMIT s.shop) t");
}

#[test]
fn cursors_and_functions() {
    let twin = sales(
        "CREATE FUNCTION spent(wanted int) RETURNS numeric LANGUAGE plpgsql STABLE PARALLEL SAFE AS
             $$ BEGIN RETURN (SELECT sum(amount) FROM sale WHERE shop = wanted); END $$;",
    );
    twin.same_in_order(
        "BEGIN;
         DECLARE kinds SCROLL CURSOR FOR SELECT id, kind FROM sale ORDER BY amount, id LIMIT 9;
         DECLARE held CURSOR WITH HOLD FOR SELECT shop, count(*) FROM sale GROUP BY 1 ORDER BY 1;
         FETCH 4 FROM kinds; FETCH 2 FROM held; SELECT spent(3); FETCH BACKWARD 2 FROM kinds; FETCH LAST FROM kinds;
         COMMIT;
         FETCH ALL FROM held",
    );
    // The function starts a second statement while the first is waiting for rows.
    answered_by_engine(&twin, "SELECT count(*) FROM sale JOIN shop USING (shop) WHERE spent(length(region)) > 0");
}

#[test]
fn parallel_plans_run_beside_the_node_and_as_its_fallback() {
    let twin = sales(
        "INSERT INTO sale (id, sold, amount) VALUES (0, '2099-01-01', 1); ALTER TABLE shop ADD opened date DEFAULT 'infinity';",
    );
    twin.run("SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0");
    wholly_pushed(&twin, "SELECT region, sum(amount) FROM sale JOIN shop USING (shop) GROUP BY 1");
    let falls_back = "SELECT opened, sum(amount) FROM sale JOIN shop USING (shop) GROUP BY 1";
    twin.same(falls_back);
    assert!(twin.tiered.analyze(falls_back)("Workers Planned") > 0);
}

#[test]
fn what_the_engine_cannot_do_exactly_falls_back() {
    let twin = sales(
        "ALTER TABLE sale ADD weight float8 DEFAULT 0, ADD price numeric DEFAULT 1.0;
         UPDATE sale SET weight = '-0', price = 'NaN', kind = 'Ärger' WHERE id = 5;",
    );
    for query in [
        "SELECT sum(price) FROM sale",
        "SELECT count(DISTINCT lower(kind)) FROM sale",
        "SELECT min(weight) FROM sale WHERE id = 5",
        "SELECT sum(amount * 1e36) FROM sale",
        "SELECT count(*) FILTER (WHERE (shop <> 0 AND 9 / shop > 1) IS TRUE) FROM sale",
    ] {
        twin.same(query);
        assert_eq!(runs(&twin.tiered, query), (1, 1), "{query}");
    }
    twin.same_error("SELECT sum(9 / shop) FROM sale", "22012");
    wholly_pushed(&twin, "SELECT count(*) FROM sale");
}

/// 400,000 cold rows in order, of which only the last holds a value that the engine declines.
fn late_surprise() -> Twin {
    let twin = Twin::new(
        "CREATE TABLE reading (id int, taken date, value text) PARTITION BY RANGE (taken);
         CREATE TABLE reading_2021 PARTITION OF reading FOR VALUES FROM ('2021-01-01') TO ('2022-01-01');
         INSERT INTO reading SELECT n, '2021-01-01', n % 1000 FROM generate_series(1, 399999) n;
         INSERT INTO reading VALUES (400000, '2021-12-31', 'NaN')",
        &["reading"],
    );
    twin.run("SET coldfront.pushdown = always; SET coldfront.max_threads = 1");
    twin
}

#[test]
fn results_stream_and_a_late_fallback_returns_each_row_once() {
    let twin = late_surprise();
    let query = "SELECT value::numeric, repeat('x', id % 2) FROM reading";
    let first = format!("{query} LIMIT 10");
    assert_eq!(runs(&twin.tiered, &first), (1, 0), "the first rows came before the last was read");
    assert_eq!(runs(&twin.tiered, query), (1, 1));
    assert_eq!(twin.same(query).values.len(), 400_000);

    twin.tiered.run("SET coldfront.memory_limit = '16MB'");
    assert_eq!(twin.same(query).values.len(), 400_000, "the record of returned rows went to disk");
    twin.tiered.run("SET temp_file_limit = '1MB'");
    twin.tiered.fails(query, "0A000").mentions("Set coldfront.pushdown to never");
}

#[test]
fn a_missing_file_is_reported_by_name() {
    let twin = sales("");
    let file =
        twin.tiered.stored_files().into_iter().find(|path| path.extension().is_some_and(|it| it == "parquet")).unwrap();
    answered_by_engine(&twin, "SELECT sum(amount) FROM sale");
    std::fs::remove_file(&file).unwrap();
    let session = twin.tiered.connect();
    session.run("SET coldfront.pushdown = always");
    session.fails("SELECT sum(amount) FROM sale", "58P01").mentions(file.file_name().unwrap().to_str().unwrap());
    assert_eq!(session.number("SELECT count(*) FROM sale_now"), 300);
}
