//! Tables whose partitions pg_partman makes and removes.

use super::KEEP_NOTHING;
use crate::harness::{Database, Twin};

const MAINTAIN: &str = "CALL partman.run_maintenance_proc()";
const PARTITIONS: &str = "SELECT relid::text FROM pg_partition_tree('toll') ORDER BY 1";

/// Ten rows in each of the last six years, which both databases have pg_partman look after.
fn managed() -> Twin {
    let twin = Twin::beside(Database::new());
    twin.run(
        "CREATE SCHEMA partman; CREATE EXTENSION pg_partman SCHEMA partman;
         CREATE TABLE toll (id int, paid timestamptz NOT NULL, fee numeric(6, 2), PRIMARY KEY (id, paid))
             PARTITION BY RANGE (paid);
         SELECT partman.create_parent('public.toll', 'paid', '1 year', p_premake => 1,
                                      p_start_partition => (now() - interval '6 years')::text);
         INSERT INTO toll SELECT n, date_trunc('year', now()) - n / 10 * interval '1 year', n FROM generate_series(0, 69) n",
    );
    twin.tiered.run(&format!(
        "SELECT coldfront.register_tiered_table('toll', hot_period => '1 year', schedule => NULL); {KEEP_NOTHING}"
    ));
    twin.tiered.flush("toll");
    assert_eq!(twin.tiered.cold_leaves("toll").len(), 5);
    twin
}

fn assert_alike_after_a_pass(twin: &Twin) {
    twin.tiered.flush("toll");
    twin.same(PARTITIONS);
    twin.same("TABLE toll");
    twin.tiered.assert_iceberg_agrees("toll", "id, paid, fee");
    assert_eq!(twin.tiered.value("SELECT DISTINCT status FROM coldfront.tables"), "ok");
}

#[test]
fn it_makes_partitions_ahead_and_for_rows_in_the_default_one() {
    let twin = managed();
    twin.run(&format!("UPDATE partman.part_config SET premake = 3; {MAINTAIN}"));
    assert_eq!(twin.tiered.rows(PARTITIONS).len(), 12);
    twin.run(
        "INSERT INTO toll VALUES (100, date_trunc('year', now()) - interval '9 years', 1);
         CALL partman.partition_data_proc('public.toll', p_wait => 0)",
    );
    assert_alike_after_a_pass(&twin);
    assert_eq!(twin.tiered.cold_leaves("toll").len(), 6);
    twin.same_error("INSERT INTO toll SELECT * FROM toll WHERE id = 100", "23505");
}

#[test]
fn its_retention_detaches_or_drops_cold_partitions() {
    let twin = managed();
    let oldest = twin.tiered.cold_leaves("toll").remove(0);
    twin.run(&format!("UPDATE partman.part_config SET retention = '5 years', retention_keep_table = true; {MAINTAIN}"));
    assert_alike_after_a_pass(&twin);
    assert_eq!(twin.same(&format!("TABLE {oldest}")).tag, "SELECT 10");

    twin.run(&format!(
        "UPDATE partman.part_config SET retention = '3 years', retention_keep_table = false; {MAINTAIN}"
    ));
    assert_alike_after_a_pass(&twin);
    assert_eq!(twin.tiered.cold_leaves("toll").len(), 2);
    assert_eq!(twin.tiered.connect().number(&format!("SELECT count(fee) FROM {oldest}")), 10);
}

#[test]
fn it_constrains_old_partitions_by_their_cold_rows() {
    let twin = managed();
    twin.run(
        "UPDATE partman.part_config SET constraint_cols = '{id}', optimize_constraint = 1;
         CALL partman.reapply_constraints_proc('public.toll', p_apply_constraints => true)",
    );
    let constraints = twin.same("SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conname ~ '^partmanconstr'");
    assert!(constraints.rows().concat().contains("(id >= 60) AND (id <= 69)"), "{constraints}");
    assert_alike_after_a_pass(&twin);
}
