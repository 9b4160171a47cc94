//! A search for the nearest vectors skips most of them, and finds what a heap's sequential scan finds.

use crate::harness::Twin;

const OPERATORS: [&str; 3] = ["<->", "<#>", "<=>"];

/// Two cold leaves, one with its columns in another order, and a hot one. `component` may use `id`.
fn documents(rows: usize, dimensions: usize, component: &str) -> Twin {
    let setup = format!(
        "CREATE EXTENSION vector; SELECT setseed(0.1);
         CREATE TABLE doc (id int, at int, day date, v vector, h halfvec) PARTITION BY RANGE (day);
         CREATE TABLE doc_a (h halfvec, v vector, day date, at int, id int);
         ALTER TABLE doc ATTACH PARTITION doc_a FOR VALUES FROM (MINVALUE) TO ('2020-01-02');
         CREATE TABLE doc_b PARTITION OF doc FOR VALUES FROM ('2020-01-02') TO ('2020-01-10');
         CREATE TABLE doc_now PARTITION OF doc FOR VALUES FROM ('2020-01-10') TO (MAXVALUE);
         INSERT INTO doc SELECT id, id % 100, date '2020-01-01' + id % 10,
             ARRAY(SELECT {component} + 0 * id FROM generate_series(1, {dimensions}))
         FROM generate_series(1, {rows}) id;
         UPDATE doc SET h = v WHERE vector_norm(v) < 60000"
    );
    Twin::new(&setup, &["doc"])
}

#[test]
fn every_form_of_search_is_exact() {
    let twin = documents(3000, 24, "random() - 0.5");
    twin.same(
        "DELETE FROM doc WHERE id % 7 = 1; UPDATE doc SET v = v + v WHERE id % 50 = 0; UPDATE doc SET v = NULL WHERE id % 31 = 0;
         SET plan_cache_mode = force_generic_plan",
    );
    for operator in OPERATORS {
        let from = "(SELECT v FROM doc WHERE id = 42)";
        let nearest = format!("SELECT id, v {operator} {from} FROM doc");
        twin.same_in_order(&format!(
            "{nearest} ORDER BY 2, 1 LIMIT 10;
             {nearest} ORDER BY 2, 1 LIMIT 5 OFFSET 40;
             {nearest} WHERE at = 3 ORDER BY 2, 1 LIMIT 10;
             {nearest} WHERE id % 31 = 0 OR id = 2 ORDER BY 2, 1 LIMIT 10;
             {nearest} ORDER BY 2 DESC, 1 LIMIT 10;
             {nearest} ORDER BY 2 NULLS FIRST, 1 LIMIT 10;
             {nearest} ORDER BY 2, 1 LIMIT NULL;
             {nearest} WHERE id IN (SELECT generate_series(1, 3000, 97)) ORDER BY 2, 1 LIMIT 10;
             SELECT count(*) OVER (), id FROM doc ORDER BY v {operator} {from}, id LIMIT 3;
             SELECT id FROM doc ORDER BY {from}::halfvec {operator} h, id LIMIT 10;
             SELECT d.id, n.id FROM doc d, LATERAL (SELECT id FROM doc ORDER BY v {operator} d.v, id LIMIT 1 + d.id % 3) n
                 WHERE d.id BETWEEN 27 AND 33 ORDER BY 1, 2"
        ));
        let from = twin.plain.value(from);
        let answers = [&twin.plain, &twin.tiered].map(|db| {
            db.prepare("", &format!("SELECT id FROM doc ORDER BY v {operator} $1, id LIMIT $2"), &[]);
            [Some(from.as_str()), None].map(|from| db.execute("", &[from, Some("7")]).expect_success("a search").rows())
        });
        assert_eq!(answers[0], answers[1]);
    }
    twin.same_error("SELECT id FROM doc_b ORDER BY v <-> '[1]' LIMIT 1", "22000");
    twin.run("SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0");
    twin.same_in_order("SELECT id FROM doc ORDER BY v <=> (SELECT v FROM doc WHERE id = 2), id LIMIT 10");
    twin.tiered.archive("doc");
    twin.tiered.assert_iceberg_agrees("doc", "id, at");
}

#[test]
fn ties_zeros_and_extreme_magnitudes_are_exact() {
    let components = [
        "floor(random() * 2)",
        "1000 + random() / 1000",
        "(random() - 0.5) * 10 ^ (id % 76 - 38)",
        "(random() - 0.5) * 10 ^ (random() * 30 - 25)",
    ];
    for component in components {
        let twin = documents(1500, 4, component);
        for (operator, id) in OPERATORS.into_iter().flat_map(|operator| [1, 15, 38, 50, 75].map(|id| (operator, id))) {
            let distance = format!("v {operator} (SELECT v FROM doc WHERE id = {id})");
            twin.same(&format!("SELECT id, {distance} FROM doc ORDER BY 2 FETCH FIRST 5 ROWS WITH TIES"));
        }
    }
}

#[test]
fn a_search_reads_a_fraction_of_the_vectors() {
    let twin = documents(20_000, 96, "random() - 0.5");
    let from = twin.plain.value("SELECT v FROM doc WHERE id = 2");
    let read =
        |limit| twin.tiered.analyze(&format!("SELECT id FROM doc_b ORDER BY v <=> '{from}' {limit}"))("Bytes Read");
    let (some, all) = (read("LIMIT 5"), read(""));
    assert!(some < all * 2 / 3, "the search read {some} bytes of {all}");
}
