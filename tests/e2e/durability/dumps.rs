//! A dump holds every row and the policy. What is restored from it is paused, and shares no file with the original.

use crate::fixtures::{PARCEL, PARCEL_COLUMNS, cold_parcel, more_parcels};
use crate::harness::{Client, Database, succeed};

const POLICIES: &str = "
    SELECT table_name, hot_period, retention_period, partition_period, future_partitions, schedule, sort_by,
           out_of_range_values, compact_deletes_after, compatibility_mode
    FROM coldfront.tables ORDER BY table_name::text";
const GUARDS: &str =
    "SELECT conrelid::regclass::text, conname FROM pg_constraint WHERE conname ~ '^coldfront_guard' ORDER BY 1, 2";

/// Every option, a dropped and a renamed column, a column that is all NULL, deltas and tombstones.
fn original() -> Database {
    let db = Database::new();
    db.run(&format!(
        "{PARCEL} {} ALTER TABLE parcel ADD junk int, ADD unused bigint, ADD label text DEFAULT 'it''s'; ALTER TABLE parcel DROP junk;
         SELECT coldfront.register_tiered_table('parcel', hot_period => '1 month 2 days', retention_period => '500 years',
             future_partitions => 5, schedule => '1 2 3 4 *', sort_by => '{{label,sent}}', compact_deletes_after => '36 hours',
             compatibility_mode => 'snowflake');
         ALTER TABLE parcel RENAME label TO \"odd \"\"name\"\"\";
         CREATE TABLE log (line int, at date) USING iceberg WITH (out_of_range_values = 'keep', sort_by = 'at');
         INSERT INTO log VALUES (1, '2020-01-01'), (2, 'infinity')",
        more_parcels(1000)
    ));
    db.flush("parcel");
    db.run("CALL coldfront.archive('log'); DELETE FROM parcel WHERE id = 2; UPDATE parcel SET kg = 0 WHERE id = 300");
    db
}

fn dump_and_restore(from: &Database, dump_options: &[&str], into: &Database, restore_options: &[&str]) {
    let file = from.server().make_directory("dumps").join(&into.address.database);
    // The server may have served another test.
    drop(std::fs::remove_dir_all(&file));
    succeed(from.server().program("pg_dump").args(["-Fd", "test", "-f"]).arg(&file).args(dump_options));
    succeed(
        into.server()
            .program("pg_restore")
            .args(["--exit-on-error", "-d", &into.address.database])
            .args(restore_options)
            .arg(&file),
    );
}

fn assert_paused_copy(db: &Client, copy: &Client, tables: &[&str]) {
    for table in tables {
        assert_eq!(copy.checksum(table), db.checksum(table));
    }
    let policies = db.rows(POLICIES).into_iter().filter(|policy| tables.iter().any(|table| policy.starts_with(table)));
    assert_eq!(copy.rows(POLICIES), policies.collect::<Vec<_>>());
    assert_eq!(copy.rows("SELECT DISTINCT status, enabled, next_run FROM coldfront.tables"), ["paused|f|NULL"]);
    assert_eq!((copy.cold_leaves("parcel"), copy.rows(GUARDS)), (db.cold_leaves("parcel"), db.rows(GUARDS)));
}

fn assert_works_on_its_own(db: &Client, copy: &Client) {
    copy.run("SELECT coldfront.alter_tiered_table('parcel', enabled => true)");
    copy.flush("parcel");
    copy.assert_iceberg_agrees("parcel", PARCEL_COLUMNS);
    assert_eq!(
        (copy.checksum("parcel"), copy.checksum("parcel_cold")),
        (db.checksum("parcel"), db.checksum("parcel_cold"))
    );
    let directory = db.value("SELECT location FROM coldfront.tables WHERE table_name = 'parcel'::regclass");
    assert!(copy.rows("SELECT path FROM coldfront.files").iter().all(|path| !path.starts_with(&directory)));
}

#[test]
fn a_database_is_restored_whole_and_paused() {
    let db = original();
    for (name, jobs) in [("serial", "-j1"), ("parallel", "-j3")] {
        let copy = db.sibling(name, "");
        dump_and_restore(&db, &[jobs], &copy, &[jobs]);
        assert_paused_copy(&db, &copy, &["log", "parcel"]);
        assert_works_on_its_own(&db, &copy);
    }
}

#[test]
fn one_table_is_restored_with_its_policy() {
    let db = original();
    let copy = db.sibling("copy", "");
    copy.run("CREATE EXTENSION coldfront");
    dump_and_restore(&db, &["-t", "parcel", "-t", "parcel_(jan|feb|now)"], &copy, &[]);
    assert_paused_copy(&db, &copy, &["parcel"]);
    assert_works_on_its_own(&db, &copy);
}

#[test]
fn a_server_with_no_warehouse_restores_every_row() {
    let (db, copy) = (original(), Database::private(&["coldfront.warehouse = ''"]));
    dump_and_restore(&db, &[], &copy, &[]);
    assert_paused_copy(&db, &copy, &["log", "parcel"]);
    copy.fails("SELECT coldfront.alter_tiered_table('parcel', enabled => true)", "55000")
        .mentions("coldfront.warehouse");
    copy.run(&format!("SET coldfront.warehouse = '{}'", copy.server().warehouse_url()));
    assert_works_on_its_own(&db, &copy);
}

#[test]
fn a_large_restore_streams_to_files() {
    let db = cold_parcel(
        "INSERT INTO parcel SELECT n, '2021-01-09', repeat(md5(n::text), 30), n FROM generate_series(10, 50000) n",
    );
    let copy = db.sibling("copy", "");
    dump_and_restore(&db, &[], &copy, &[]);
    assert_eq!(copy.checksum("parcel"), db.checksum("parcel"));
    assert!(copy.number("SELECT sum(file_rows) FROM coldfront.partitions") > 25_000);
    copy.fails("INSERT INTO parcel VALUES (49000, '2021-01-09')", "23505");
}

#[test]
fn a_dump_names_no_file_and_an_unregistered_table_has_no_policy() {
    let db = cold_parcel("");
    let dump = || succeed(db.server().program("pg_dump").arg("test"));
    assert!(dump().contains("SECURITY LABEL") && !dump().contains("file://") && !dump().contains(".parquet"));
    db.fails("SECURITY LABEL FOR coldfront ON TABLE parcel IS 'nonsense'", "22023");
    db.run("CALL coldfront.unregister_tiered_table('parcel')");
    assert!(!dump().contains("SECURITY LABEL"));
}

#[test]
fn a_label_cannot_set_what_registration_refuses() {
    let db = cold_parcel("");
    let relabel = db.value(
        "SELECT format('SECURITY LABEL FOR coldfront ON TABLE parcel IS %L',
                       jsonb_set(label::jsonb, '{policy,future_partitions}', '1001'))
         FROM pg_seclabel",
    );
    db.fails(&relabel, "22023").mentions("future_partitions");
}

#[test]
fn a_dumps_guard_does_not_deadlock_with_a_partition_that_is_loading() {
    let db = cold_parcel("");
    let (loader, guard) = (db.connect(), "coldfront_guard_sent CHECK (coldfront.is_storable(sent)) NOT VALID");
    loader.run("BEGIN; LOCK TABLE parcel_feb IN ROW EXCLUSIVE MODE");
    db.run("SET check_function_bodies = off");
    db.send(&format!("ALTER TABLE parcel ADD CONSTRAINT {guard}"));
    db.connect().wait_for(&format!(
        "SELECT wait_event_type IN ('Lock', 'Extension') FROM pg_stat_activity WHERE pid = {}",
        db.pid()
    ));
    loader.run("INSERT INTO parcel_feb VALUES (5, '2021-02-02'); COMMIT");
    db.collect().expect_success("the guard");
}
