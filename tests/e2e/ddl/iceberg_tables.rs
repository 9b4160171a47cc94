//! Tables become and stop being `iceberg` tables, and take options.

use super::{files, guards, managed};
use crate::fixtures::{cold_parcel, parcel_twin};
use crate::harness::{Database, literal, read_parquet_column};

#[test]
fn options_stand_beside_storage_parameters_and_can_be_changed() {
    let db = Database::new();
    let location = format!("file://{}", db.server().make_directory("elsewhere").display());
    db.run(&format!(
        r#"CREATE TABLE logs (id int, "Due" date) USING iceberg
               WITH (fillfactor = 70, out_of_range_values = keep, sort_by = '"Due", id', location = {});
           INSERT INTO logs VALUES (1, '2021-02-01'), (2, '2021-01-01'), (3, 'infinity');
           CALL coldfront.archive('logs')"#,
        literal(&location)
    ));
    assert_eq!(db.value("SELECT reloptions FROM pg_class WHERE relname = 'logs'"), "{fillfactor=70}");
    assert!(files(&db)[0].starts_with(&location));
    assert_eq!(read_parquet_column(&files(&db)[0], "id"), ["2", "1"]);

    db.run("ALTER TABLE logs OPTIONS (SET out_of_range_values 'clamp')");
    assert_eq!(db.value(r#"INSERT INTO logs VALUES (4, 'infinity') RETURNING "Due""#), "9999-12-31");
    db.run("ALTER TABLE logs OPTIONS (DROP out_of_range_values, DROP sort_by), ADD note text");
    db.fails("INSERT INTO logs VALUES (5, 'infinity')", "23514");
    db.fails("ALTER TABLE logs OPTIONS (ADD colour 'red')", "22023").mentions("colour");
    db.fails("ALTER TABLE logs OPTIONS (SET out_of_range_values 'ignore')", "22023");
}

#[test]
fn other_tables_take_none_of_the_options() {
    let db = cold_parcel("CREATE TABLE plain (id int)");
    db.fails("CREATE TABLE logs (id int) WITH (sort_by = id)", "22023");
    db.fails("ALTER TABLE plain OPTIONS (ADD sort_by 'id')", "42809");
    db.fails("CREATE TABLE rest PARTITION OF parcel DEFAULT USING iceberg WITH (sort_by = id)", "22023")
        .mentions("parcel");
}

#[test]
fn every_way_of_creating_one_makes_it_managed() {
    let db = Database::new();
    db.run(
        "CREATE TABLE a USING iceberg WITH (sort_by = n) AS SELECT 1 n;
         EXPLAIN ANALYZE CREATE TABLE b USING iceberg WITH (sort_by = n) AS SELECT 1 n;
         CREATE SCHEMA s CREATE TABLE c (n int) USING iceberg WITH (sort_by = n);
         CREATE TABLE IF NOT EXISTS a (n int) USING iceberg WITH (sort_by = missing);
         CREATE PROCEDURE make() LANGUAGE plpgsql AS $$ BEGIN
             DROP TABLE IF EXISTS d; CREATE TABLE d (due date) USING iceberg WITH (out_of_range_values = keep);
         END $$;
         CALL make(); CALL make();
         SET default_table_access_method = iceberg; SELECT 1 n INTO e; CREATE TABLE f (LIKE d) WITH (sort_by = due)",
    );
    assert_eq!(managed(&db), ["a", "b", "d", "e", "f", "s.c"]);
    assert_eq!((guards(&db, "d").len(), guards(&db, "f").len()), (0, 1));
}

#[test]
fn create_table_as_streams_and_obeys_out_of_range_values() {
    let db = Database::new();
    db.run("CREATE TABLE big USING iceberg AS SELECT n, repeat('x', 1000) FROM generate_series(1, 50000) n");
    assert!(db.cold_heap_bytes("big").unwrap() < 20_000_000, "most rows stayed off the local disk");
    assert_eq!(db.number("SELECT sum(n) FROM big"), 1_250_025_000);

    let query = "AS SELECT date 'infinity' due, '{{1}}'::int[] grid";
    db.fails(&format!("CREATE TABLE refused USING iceberg {query}"), "23514");
    db.run(&format!("CREATE TABLE clamped USING iceberg WITH (out_of_range_values = clamp) {query}"));
    db.run(&format!("CREATE TABLE kept USING iceberg WITH (out_of_range_values = keep) {query}"));
    assert_eq!(db.rows("TABLE clamped UNION ALL TABLE kept"), ["9999-12-31|NULL", "infinity|{{1}}"]);
}

#[test]
fn the_access_method_changes_both_ways() {
    let db = Database::new();
    db.run("CREATE TABLE logs (id int PRIMARY KEY, due date); INSERT INTO logs VALUES (1, '2021-01-01'), (2, NULL)");
    let before = db.checksum("logs");

    db.run("ALTER TABLE logs SET ACCESS METHOD iceberg");
    db.flush("logs");
    assert_eq!((managed(&db), guards(&db, "logs")), (vec!["logs".into()], vec!["due".into()]));
    db.assert_iceberg_agrees("logs", "*");
    db.fails("INSERT INTO logs VALUES (1)", "23505");

    db.run("ALTER TABLE logs SET ACCESS METHOD heap");
    assert_eq!(db.checksum("logs"), before);
    assert!(managed(&db).is_empty() && guards(&db, "logs").is_empty());
    db.run("DROP EXTENSION coldfront");
}

#[test]
fn a_partition_stays_in_the_tier_that_it_was_put_in() {
    let twin = parcel_twin("");
    let db = &twin.tiered;
    db.run("ALTER TABLE parcel_jan SET ACCESS METHOD heap; ALTER TABLE parcel_now SET ACCESS METHOD iceberg");
    db.flush("parcel");
    assert_eq!(db.cold_leaves("parcel"), ["parcel_feb", "parcel_now"]);
    assert_eq!(managed(db), ["parcel"]);
    twin.same("SELECT * FROM parcel");
    db.assert_iceberg_agrees("parcel", "*");
}

#[test]
fn what_cannot_be_cold_is_refused() {
    let db = cold_parcel("CREATE UNLOGGED TABLE scratch (id int); CREATE MATERIALIZED VIEW summary AS SELECT 1");
    for (statement, reason) in [
        ("CREATE UNLOGGED TABLE t (id int) USING iceberg", "unlogged"),
        ("CREATE TEMP TABLE t USING iceberg AS SELECT 1", "temporary"),
        ("CREATE TABLE pg_temp.t (id int) USING iceberg", "temporary"),
        ("CREATE MATERIALIZED VIEW t USING iceberg AS SELECT 1", "materialized view"),
        ("ALTER TABLE parcel_jan SET UNLOGGED", "unlogged"),
        ("ALTER TABLE scratch SET ACCESS METHOD iceberg", "unlogged"),
        ("ALTER MATERIALIZED VIEW summary SET ACCESS METHOD iceberg", "materialized view"),
    ] {
        db.fails(statement, "0A000").mentions(reason);
    }
}

#[test]
fn changes_reach_it_from_a_parent_or_a_type() {
    let db = Database::new();
    db.run(
        "CREATE TYPE shape AS (n int, due date); CREATE TABLE typed OF shape USING iceberg;
         CREATE TABLE base (n int, due date); CREATE TABLE child () INHERITS (base) USING iceberg;
         CREATE TABLE whole (n int, due date) PARTITION BY RANGE (due);
         CREATE TABLE part PARTITION OF whole FOR VALUES FROM (MINVALUE) TO ('2022-01-01') USING iceberg",
    );
    let tables = ["child", "part", "typed"];
    assert_eq!(managed(&db), tables);
    for table in tables {
        db.run(&format!("INSERT INTO {table} VALUES (1, '2021-01-01')"));
        db.flush(table);
    }
    let before = files(&db);
    db.run(
        "ALTER TYPE shape ADD ATTRIBUTE seen date CASCADE; ALTER TYPE shape RENAME ATTRIBUTE due TO day CASCADE;
         ALTER TABLE base ALTER n TYPE bigint; ALTER TABLE base ADD seen date; ALTER TABLE base RENAME due TO day;
         ALTER TABLE whole ALTER n TYPE bigint; ALTER TABLE whole ADD seen date; ALTER TABLE whole RENAME due TO day;
         CALL coldfront.archive()",
    );
    assert_eq!(files(&db), before);
    for table in tables {
        assert_eq!(guards(&db, table), ["day", "seen"]);
        assert_eq!(db.iceberg(table, "n, day, seen").rows, ["1|2021-01-01|NULL"]);
    }

    db.tier("whole");
    assert_eq!(managed(&db), ["child", "typed", "whole"]);
    db.assert_iceberg_agrees("whole", "*");
}
