//! Valid SQL that crashed other products, or failed in their engines. Each runs with and without pushdown.

use crate::fixtures::{PARCEL, hot_parcel, parcel_twin};
use crate::harness::{Database, Twin};

fn in_each_mode(check: impl Fn(&Twin)) {
    for mode in ["always", "never"] {
        let twin = parcel_twin("");
        twin.tiered.run(&format!("SET coldfront.pushdown = {mode}"));
        check(&twin);
    }
}

#[test]
fn an_error_in_a_transaction_leaves_nothing_behind() {
    in_each_mode(|twin| {
        for query in ["SELECT depot::int FROM parcel", "SELECT sum(depot::int) FROM parcel"] {
            twin.run("BEGIN");
            twin.same_error(query, "22P02");
            assert_eq!(twin.same("ROLLBACK; SELECT count(*) FROM parcel").value(), "4");
        }
    });
}

#[test]
fn explain_analyze_applies_an_update_once() {
    in_each_mode(|twin| {
        twin.run("EXPLAIN ANALYZE UPDATE parcel SET kg = kg + 1 WHERE id = 1");
        assert_eq!(twin.same("SELECT kg FROM parcel WHERE id = 1").value(), "11");
    });
}

#[test]
fn a_large_temporary_table_joins_cold_rows() {
    in_each_mode(|twin| {
        twin.run("CREATE TEMP TABLE pick AS SELECT generate_series(1, 250000) AS id");
        assert_eq!(twin.same("SELECT count(*) FROM parcel JOIN pick USING (id)").value(), "4");
    });
}

#[test]
fn an_array_of_several_dimensions_is_refused_or_kept() {
    let db = hot_parcel("ALTER TABLE parcel ADD grid int[]; UPDATE parcel SET grid = '{{1,2},{3,4}}' WHERE id = 1");
    db.register("parcel");
    db.fails("CALL coldfront.archive('parcel')", "23514").mentions("coldfront_guard_grid");
    db.run("SELECT coldfront.alter_tiered_table('parcel', out_of_range_values => 'keep'); CALL coldfront.archive('parcel')");
    db.run("SET coldfront.pushdown = always");
    assert_eq!(db.rows("SELECT grid, count(*) FROM parcel_cold GROUP BY 1 ORDER BY 1"), ["{{1,2},{3,4}}|1", "NULL|2"]);
}

#[test]
fn syntax_that_only_postgresql_has_stays_in_postgresql() {
    in_each_mode(|twin| {
        if twin.plain.number("SHOW server_version_num") >= 160_000 {
            assert_eq!(twin.same("SELECT count(*) FROM parcel WHERE depot IS NOT JSON").value(), "4");
        }
        assert_eq!(twin.same("SELECT 7, grouping(7), count(*) FROM parcel GROUP BY 1").value(), "7|0|4");
    });
}

#[test]
fn a_standby_sees_updates_and_ddl_on_cold_rows() {
    let db = Database::private(&[]);
    db.run(PARCEL);
    db.tier("parcel");
    let standby = db.server().standby(&[]);
    let reader = standby.address("test").connect();
    assert_eq!(reader.value("SELECT kg FROM parcel WHERE id = 1"), "10");

    assert_eq!(db.run("UPDATE parcel SET kg = 99 WHERE id = 1").tag, "UPDATE 1");
    db.run("ALTER TABLE parcel ADD lane int DEFAULT 6; ALTER TABLE parcel ALTER kg TYPE bigint");
    standby.catch_up_with(db.server());
    assert_eq!(reader.rows("SELECT kg, lane FROM parcel WHERE id < 3 ORDER BY id"), ["99|6", "20|6"]);
}
