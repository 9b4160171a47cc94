//! Joins whose small side rules out file rows, or that leave a condition to PostgreSQL, and hot leaves with workers.

use super::*;

const PICKS: &str = "
    CREATE TABLE pick AS SELECT nullif(n * 13, 26)::bigint AS id, n % 3 AS rank, timestamptz '2021-01-01' + n * interval '50 minutes' AS at
    FROM generate_series(-5, 100) n;
    INSERT INTO pick VALUES (13, 7), (3200, 7), (9000000000, 7);
    ANALYZE pick;";

#[test]
fn the_keys_of_a_small_table_skip_files() {
    let twin = sales(PICKS);
    twin.same("DELETE FROM sale WHERE id % 5 = 0; UPDATE sale SET amount = 1 WHERE id % 7 = 0");
    for picks in ["pick", "(SELECT * FROM pick WHERE rank = 7) pick", "(SELECT * FROM pick WHERE id < 0) pick"] {
        let query = format!("SELECT count(*), sum(amount) FROM sale JOIN {picks} USING (id)");
        wholly_pushed(&twin, &query);
        assert!(twin.tiered.analyze(&query)("Files Skipped") >= 1, "{query}");
    }
    for join in ["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"] {
        for on in ["s.id = p.id", "s.sold = p.at", "s.id = p.id AND p.rank = 1"] {
            wholly_pushed(&twin, &format!("SELECT count(*), sum(s.id), sum(p.rank) FROM sale s {join} pick p ON {on}"));
        }
    }
    for query in [
        "SELECT count(*) FROM sale s WHERE {} (SELECT FROM pick p WHERE p.id = s.id)",
        "SELECT count(*) FROM pick p WHERE {} (SELECT FROM sale s WHERE p.id = s.id)",
        "SELECT count(*), count(s.id) FROM shop LEFT JOIN sale s USING (shop) WHERE {} (SELECT FROM pick p WHERE p.id = s.id)",
    ] {
        ["EXISTS", "NOT EXISTS"].iter().for_each(|test| drop(wholly_pushed(&twin, &query.replace("{}", test))));
    }
}

#[test]
fn a_small_table_may_turn_out_large() {
    let twin = sales(PICKS);
    twin.run(
        "CREATE FUNCTION many() RETURNS SETOF int STABLE ROWS 5 LANGUAGE plpgsql
         AS 'BEGIN RETURN QUERY SELECT generate_series(300000, 1, -1); END'",
    );
    wholly_pushed(&twin, "SELECT count(*), sum(amount) FROM sale JOIN many() id USING (id)");
}

#[test]
fn an_inner_join_leaves_to_postgresql_what_only_that_can_test() {
    let twin = sales(PICKS);
    for condition in
        ["s.kind || p.rank ~ 'd[01]'", "s.amount > (SELECT avg(amount) FROM sale_now n WHERE n.shop = p.rank + s.shop)"]
    {
        let query =
            format!("SELECT s.id, region FROM sale s JOIN pick p USING (id) JOIN shop USING (shop) WHERE {condition}");
        wholly_pushed(&twin, &query);
        twin.same(&format!(
            "SELECT s.id, p.rank FROM sale s LEFT JOIN pick p ON s.id = p.id AND {condition} WHERE s.id < 99"
        ));
    }
}

#[test]
fn workers_read_a_hot_leaf_for_the_engine() {
    let twin = sales("");
    twin.run("SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0");
    let query = "SELECT doc ->> 'k', count(*) FROM sale WHERE shop > (SELECT min(shop) FROM shop) GROUP BY 1";
    wholly_pushed(&twin, query);
    assert!(twin.tiered.plan(query).contains("Parallel Seq Scan on sale_now"), "{}", twin.tiered.plan(query));
    answered_by_engine(&twin, "SELECT kind, var_samp(shop) FROM sale WHERE doc ? 'k' GROUP BY 1");
}
