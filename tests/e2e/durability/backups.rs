//! Physical backups: recovery to a point in time, clones that must leave the original's files alone, and upgrades.

use std::path::PathBuf;

use super::assert_sound;
use crate::fixtures::{PARCEL, PARCEL_COLUMNS, more_parcels};
use crate::harness::{Client, Database, Server, literal, succeed};

fn archived(settings: &[&str]) -> Database {
    let db = Database::private(settings);
    db.run(&format!("{PARCEL} {}", more_parcels(1000)));
    db.tier("parcel");
    db
}

#[test]
fn recovery_to_a_point_in_time_finds_files_that_were_since_replaced() {
    let db = archived(&["wal_keep_size = '256MB'"]);
    let recovering = db.server().standby(&[]);
    recovering.stop();
    db.run("UPDATE parcel SET kg = 0 WHERE id < 500");
    db.flush("parcel");
    let (then, files_then) = (db.checksum("parcel"), db.rows("SELECT path FROM coldfront.files"));
    db.run("SELECT pg_create_restore_point('before the mistake')");
    db.run("DELETE FROM parcel WHERE id % 2 = 0; CALL coldfront.compact('parcel'); DROP TABLE parcel_feb");
    db.archive("parcel");
    assert!(db.rows("SELECT path FROM coldfront.files").iter().all(|path| !files_then.contains(path)));

    recovering.configure(&["recovery_target_name = 'before the mistake'", "recovery_target_action = promote"]);
    recovering.start();
    recovering.admin().wait_for("SELECT NOT pg_is_in_recovery()");
    let recovered = recovering.address("test").connect();
    assert_eq!(recovered.checksum("parcel"), then);
    assert_sound(&recovered, "parcel");
}

/// The clone does all that could store or delete, and then gets a copy of its own.
fn assert_leaves_the_original_alone(original: &Database, clone: &Client, own_location: &std::path::Path) {
    let (before, rows) = (original.stored_contents(), original.checksum("parcel"));
    assert_eq!(clone.checksum("parcel"), rows);
    clone.run(
        "SET coldfront.file_retention = 0; SET coldfront.snapshot_retention = 0;
         DELETE FROM parcel WHERE id % 2 = 0; UPDATE parcel SET kg = 0;
         ALTER TABLE parcel DROP CONSTRAINT parcel_pkey;
         INSERT INTO parcel SELECT n, '2021-01-09', repeat('x', 1000), n FROM generate_series(1, 20000) n;
         CALL coldfront.restore_partition('parcel_feb')",
    );
    for call in ["archive('parcel')", "compact('parcel')", "archive_partition('parcel_feb')"] {
        clone.attempt(&format!("CALL coldfront.{call}"));
    }
    assert_eq!(clone.value("SELECT status FROM coldfront.tables"), "not owner");
    assert!(original.stored_contents() == before, "the clone changed the original's files");

    let own_rows = clone.checksum("parcel");
    clone.run(&format!(
        "SELECT coldfront.claim_storage(copy_to => {})",
        literal(&format!("file://{}", own_location.display()))
    ));
    clone.flush("parcel");
    clone.assert_iceberg_agrees("parcel", PARCEL_COLUMNS);
    assert_eq!(clone.checksum("parcel"), own_rows);
    assert!(original.stored_contents() == before, "the clone changed the original's files");
    assert_eq!(original.checksum("parcel"), rows);
    original.archive("parcel");
    assert_eq!(original.value("SELECT status FROM coldfront.tables"), "ok");
}

#[test]
fn a_started_base_backup_leaves_the_originals_files_alone() {
    let db = archived(&[]);
    let clone = db.server().copy(&[]);
    assert_leaves_the_original_alone(&db, &clone.address("test").connect(), &clone.warehouse());
}

#[test]
fn a_database_made_from_a_template_leaves_the_originals_files_alone() {
    let mut db = archived(&[]);
    db.server().stop();
    db.server().start();
    let clone = db.sibling("clone", "TEMPLATE test");
    db.reconnect();
    assert_leaves_the_original_alone(&db, &clone, &db.server().make_directory("elsewhere"));
}

#[test]
fn pg_upgrade_keeps_files_tombstones_and_policies() {
    let db = archived(&[]);
    db.run(
        "CREATE SEQUENCE ticket; CREATE VIEW heavy AS SELECT id FROM parcel WHERE kg > 15;
         CREATE TABLE log USING iceberg AS SELECT generate_series(1, 10) AS line; CALL coldfront.archive('log');
         ALTER TABLE parcel ADD lane int DEFAULT 6; DELETE FROM parcel WHERE id = 2; UPDATE parcel SET kg = 0 WHERE id = 300",
    );
    let state = |db: &Client| {
        let policies = db.rows("SELECT table_name, hot_period, location, enabled FROM coldfront.tables ORDER BY 1");
        (
            [db.checksum("parcel"), db.checksum("heavy"), db.checksum("log")],
            db.rows("SELECT path FROM coldfront.files ORDER BY 1"),
            policies,
        )
    };
    let (before, new) = (state(&db), Server::new(&[]));
    db.server().stop();
    new.stop();
    let mut upgrade = new.program("pg_upgrade");
    let programs = PathBuf::from(upgrade.get_program()).with_file_name("");
    succeed(
        upgrade
            .arg("--no-sync")
            .arg("-b")
            .arg(programs)
            .arg("-d")
            .arg(db.server().data_directory())
            .arg("-D")
            .arg(new.data_directory())
            .env_remove("PGPORT"),
    );
    new.start();

    let upgraded = new.address("test").connect();
    assert_eq!(state(&upgraded), before);
    upgraded.run("SELECT coldfront.claim_storage()");
    upgraded.flush("parcel");
    upgraded.assert_iceberg_agrees("parcel", "id, kg, lane");
}
