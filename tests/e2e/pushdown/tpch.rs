//! The 22 queries of TPC-H give the plain tables' answers, however they are planned.

use crate::harness::{Database, tpch};

#[test]
fn tpch_has_the_plain_tables_answers() {
    let twin = tpch::twin(Database::new().sibling("plain", ""), 0.02);
    let compare_all = |pushdown: &str| {
        twin.tiered.run(&format!("SET coldfront.pushdown = {pushdown}"));
        for (name, query) in tpch::queries() {
            // Rows that tie in query 11 may come in any order.
            let outcome = if name.starts_with("11") { twin.same(query) } else { twin.same_in_order(query) };
            assert!(outcome.values.iter().flatten().any(Option::is_some), "query {name} found nothing");
        }
    };
    assert_eq!(tpch::queries().count(), 22);
    ["never", "always"].into_iter().for_each(compare_all);

    twin.tiered
        .run("CALL coldfront.restore_partition('orders_1995'); CALL coldfront.restore_partition('lineitem_1996')");
    twin.same(
        "UPDATE lineitem SET l_quantity = l_quantity + 1 WHERE l_orderkey % 97 = 0;
         DELETE FROM orders WHERE o_custkey % 41 = 0",
    );
    ["auto", "always"].into_iter().for_each(compare_all);
}
