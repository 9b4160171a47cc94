//! Privileges and row security hold for rows that DuckDB reads.

use super::*;

/// A clerk may see every shop but 0.
fn as_clerk() -> Twin {
    let twin = sales("");
    twin.tiered.run("CREATE ROLE clerk");
    twin.run(
        "ALTER TABLE sale ENABLE ROW LEVEL SECURITY;
         CREATE POLICY shops ON sale USING (shop::text <> current_setting('app.hidden'));
         CREATE VIEW barrier WITH (security_barrier) AS SELECT id, shop FROM sale WHERE shop::text <> '0';
         GRANT SELECT (id, shop, kind) ON sale TO clerk;
         GRANT SELECT ON shop, barrier TO clerk;
         SET app.hidden = '0';
         SET ROLE clerk",
    );
    twin
}

#[test]
fn no_pushed_expression_sees_a_hidden_row() {
    let twin = as_clerk();
    // Had the engine divided by a hidden zero, it would have fallen back.
    for query in [
        "SELECT count(*) FROM sale WHERE 12 / shop > 2",
        "SELECT 12 / shop, count(*) FROM sale GROUP BY 1",
        "SELECT id FROM sale ORDER BY 12 / shop, id LIMIT 5",
        "SELECT count(*) FROM sale JOIN shop s ON 12 / sale.shop = s.shop AND s.shop = 4",
        "SELECT count(*) FROM barrier WHERE 12 / shop > 2",
    ] {
        answered_by_engine(&twin, query);
    }
    twin.same("SELECT shop, count(*) FROM (SELECT shop FROM sale UNION ALL SELECT shop FROM shop) t GROUP BY 1");
    twin.run("PREPARE shops AS SELECT DISTINCT shop FROM sale; EXECUTE shops; SET app.hidden = '5'");
    assert!(!answered_by_engine(&twin, "EXECUTE shops").rows().contains(&"5".into()));
}

#[test]
fn a_policy_that_stays_in_postgresql_comes_before_all_expressions() {
    let twin = as_clerk();
    twin.run("RESET ROLE; ALTER POLICY shops ON sale USING (shop::text ~ '[1-9]'); SET ROLE clerk");
    for query in ["SELECT 12 / shop FROM sale WHERE 12 / shop > 2", "SELECT sum(12 / shop) FROM sale"] {
        assert!(!verbose_plan(&twin.tiered, query).contains(" // "), "{query}");
        answered_by_engine(&twin, query);
    }
}

#[test]
fn privileges_are_checked_as_on_a_plain_table() {
    let twin = as_clerk();
    wholly_pushed(&twin, "SELECT kind, count(*) FROM sale GROUP BY 1");
    twin.same_error("SELECT sum(amount) FROM sale", "42501");
    twin.same_error("SELECT count(*) FROM sale_jan", "42501");
    twin.run("RESET ROLE; REVOKE EXECUTE ON FUNCTION reverse(text), max(integer) FROM PUBLIC; SET ROLE clerk");
    twin.same_error("SELECT count(reverse(kind)) FROM sale", "42501");
    twin.same_error("SELECT max(id) FROM sale GROUP BY kind", "42501");
}
