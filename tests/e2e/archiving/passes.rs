//! Which leaves a pass archives, and moving single leaves by hand.

use crate::fixtures::{cold_parcel, hot_parcel, more_parcels, parcel_twin};
use crate::harness::{Database, Twin};

#[test]
fn the_table_stays_the_same_table() {
    let db = hot_parcel("CREATE INDEX ON parcel (depot); COMMENT ON TABLE parcel_jan IS 'January'");
    let identities = "SELECT oid, relname, relkind, obj_description(oid) FROM pg_class
                      WHERE relname ~ '^parcel' AND relkind <> 'v' ORDER BY 1";
    let before = (db.rows(identities), db.checksum("parcel"));
    db.tier("parcel");
    assert_eq!(db.cold_leaves("parcel"), ["parcel_feb", "parcel_jan"]);
    assert_eq!((db.rows(identities), db.checksum("parcel")), before);
}

#[test]
fn each_key_type_ages_by_its_upper_bound() {
    for key in ["timestamptz", "timestamp", "date"] {
        let db = Database::new();
        db.run(&format!(
            "CREATE TABLE log (at {key}) PARTITION BY RANGE (at);
             CREATE TABLE aged PARTITION OF log FOR VALUES FROM (MINVALUE) TO (current_date - 12);
             CREATE TABLE nearly PARTITION OF log FOR VALUES FROM (current_date - 12) TO (current_date - 8);
             CREATE TABLE endless PARTITION OF log FOR VALUES FROM (current_date - 8) TO (MAXVALUE);
             INSERT INTO log SELECT current_date - n FROM generate_series(0, 20) n;
             SELECT coldfront.register_tiered_table('log', hot_period => '10 days', schedule => NULL)"
        ));
        let before = db.checksum("log");
        db.flush("log");
        assert_eq!(db.cold_leaves("log"), ["aged"], "{key}");
        assert_eq!(db.checksum("log"), before, "{key}");
    }
}

#[test]
fn names_say_nothing_about_age() {
    let db = Database::new();
    db.run(
        "CREATE TABLE log (at date) PARTITION BY RANGE (at);
         CREATE TABLE log_2999_01 PARTITION OF log FOR VALUES FROM ('2001-01-01') TO ('2001-02-01');
         CREATE TABLE log_2001_01 PARTITION OF log FOR VALUES FROM ('2001-02-01') TO ('2999-01-01');
         CREATE TABLE log_1999_01 PARTITION OF log DEFAULT;
         INSERT INTO log VALUES ('1999-01-05'), ('2001-01-05'), ('2001-02-05')",
    );
    db.tier("log");
    assert_eq!(db.cold_leaves("log"), ["log_2999_01"]);
}

#[test]
fn bounds_do_not_depend_on_the_sessions_date_settings() {
    let db = hot_parcel("SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Kolkata'");
    db.tier("parcel");
    assert_eq!(db.cold_leaves("parcel"), ["parcel_feb", "parcel_jan"]);
}

#[test]
fn sub_partitions_and_longer_keys_are_archived_leaf_by_leaf() {
    let twin = Twin::new(
        "CREATE TABLE log (at date, n int, note text) PARTITION BY RANGE (at, n);
         CREATE TABLE old PARTITION OF log FOR VALUES FROM ('2020-01-01', 0) TO ('2021-01-01', 0) PARTITION BY HASH (n);
         CREATE TABLE old_0 PARTITION OF old FOR VALUES WITH (MODULUS 2, REMAINDER 0);
         CREATE TABLE old_1 (note text, gone int, n int, at date);
         ALTER TABLE old_1 DROP gone;
         ALTER TABLE old ATTACH PARTITION old_1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
         CREATE TABLE new PARTITION OF log FOR VALUES FROM ('2021-01-01', 0) TO ('2999-01-01', 0);
         INSERT INTO log SELECT date '2020-01-01' + n, n, 'note ' || n FROM generate_series(1, 400) n",
        &["log"],
    );
    assert_eq!(twin.tiered.cold_leaves("log"), ["old_0", "old_1"]);
    twin.same("SELECT tableoid::regclass::text, * FROM log; SELECT note FROM log WHERE n = 77");
    twin.tiered.assert_iceberg_agrees("log", "at, n, note");
}

#[test]
fn an_empty_leaf_goes_cold_without_a_file() {
    let db = cold_parcel("DELETE FROM parcel_feb");
    assert_eq!(db.cold_leaves("parcel"), ["parcel_feb", "parcel_jan"]);
    assert_eq!(db.rows("SELECT partition_name FROM coldfront.files"), ["parcel_jan"]);
    assert_eq!(db.number("SELECT count(*) FROM parcel_feb"), 0);
}

#[test]
fn dead_rows_stay_behind_and_toasted_values_come_along() {
    let twin = parcel_twin(
        "UPDATE parcel SET depot = (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 9000) n) WHERE id = 1;
         UPDATE parcel SET depot = repeat('compressible ', 9000) WHERE id = 3;
         DELETE FROM parcel WHERE id = 2;
         BEGIN; INSERT INTO parcel VALUES (9, '2021-01-09'); ROLLBACK",
    );
    twin.same("TABLE parcel");
    assert_eq!(twin.tiered.value("SELECT sum(rows) FROM coldfront.files"), "2");
    twin.tiered.run("CALL coldfront.restore_partition('parcel_jan')");
    twin.same("TABLE parcel");
}

#[test]
fn a_call_reports_each_partition_oldest_first() {
    let db = hot_parcel("");
    db.register("parcel");
    let notices = db.run("CALL coldfront.archive('parcel')").notices;
    let position = |leaf| notices.iter().position(|notice| notice.message.contains(leaf));
    assert!(position("parcel_jan").is_some() && position("parcel_jan") < position("parcel_feb"), "{notices:?}");
    assert_eq!(position("parcel_now"), None);
}

#[test]
fn a_call_without_a_table_covers_the_callers_own() {
    let db = hot_parcel("CREATE ROLE keeper LOGIN; GRANT ALL ON SCHEMA public TO keeper");
    db.register("parcel");
    let keeper = db.connect_as("keeper");
    for table in ["first", "second"] {
        keeper.run(&format!(
            "CREATE TABLE {table} (at date) PARTITION BY RANGE (at);
             CREATE TABLE {table}_old PARTITION OF {table} FOR VALUES FROM (MINVALUE) TO ('2020-01-01');
             INSERT INTO {table} VALUES ('2019-01-01')"
        ));
        keeper.register(table);
    }
    keeper.run("CALL coldfront.archive()");
    assert_eq!(["first", "second", "parcel"].map(|table| db.cold_leaves(table).len()), [1, 1, 0]);
}

#[test]
fn a_pass_exports_rows_that_a_policy_hides_from_the_owner() {
    let db = hot_parcel(
        "CREATE ROLE keeper LOGIN; GRANT ALL ON SCHEMA public TO keeper;
         ALTER TABLE parcel OWNER TO keeper; ALTER TABLE parcel_jan OWNER TO keeper;
         ALTER TABLE parcel_feb OWNER TO keeper; ALTER TABLE parcel_now OWNER TO keeper;
         ALTER TABLE parcel_jan ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
    );
    db.connect_as("keeper").tier("parcel");
    assert_eq!(db.number("SELECT count(*) FROM parcel_jan"), 2);
}

#[test]
fn one_partition_is_archived_whatever_its_age() {
    let db = hot_parcel("");
    db.register("parcel");
    db.run("CALL coldfront.archive_partition('parcel_now')");
    assert_eq!(db.cold_leaves("parcel"), ["parcel_now"]);
    assert_eq!(db.iceberg("parcel", "id").rows, ["4"]);
}

#[test]
fn a_restored_partition_stays_hot_until_it_is_archived_by_name() {
    let twin = parcel_twin(&more_parcels(5000));
    let db = &twin.tiered;
    db.run("CALL coldfront.restore_partition('parcel_jan')");
    db.archive("parcel");
    assert_eq!(db.cold_leaves("parcel"), ["parcel_feb"]);
    assert_eq!(db.iceberg("parcel", "id").rows, ["3"]);
    db.run("CREATE EXTENSION amcheck; SELECT bt_index_check('parcel_jan_pkey', heapallindexed => true)");
    twin.same("TABLE parcel; UPDATE parcel SET kg = 0 WHERE id = 2500");

    db.run("CALL coldfront.archive_partition('parcel_jan')");
    assert_eq!(db.cold_leaves("parcel"), ["parcel_feb", "parcel_jan"]);
    twin.same("TABLE parcel");
}

#[test]
fn cold_rows_survive_a_crash() {
    let mut db = Database::private(&[]);
    db.run(&format!("{} {}", crate::fixtures::PARCEL, more_parcels(1000)));
    let before = db.checksum("parcel");
    db.tier("parcel");
    db.server().crash();
    db.server().start();
    db.reconnect();
    assert_eq!((db.checksum("parcel"), db.cold_heap_bytes("parcel")), (before, Some(0)));
}
