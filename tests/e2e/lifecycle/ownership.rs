//! Copies of a server leave its files alone, and files can move.

use std::process::Command;

use super::{KEEP_NOTHING, live_files, on_disk, status};
use crate::fixtures::{PARCEL_COLUMNS, cold_parcel};
use crate::harness::{Client, Database, succeed};

const CHANGE: &str = "DELETE FROM parcel WHERE id = 1; INSERT INTO parcel VALUES (5, '2021-02-11', 'west', 1)";

/// Does all that would store or delete on a server that owned the files.
#[track_caller]
fn assert_only_reads(original: &Database, copy: &Client) {
    let before = original.stored_contents();
    assert_eq!(status(copy), "not owner");
    copy.run(&format!("{KEEP_NOTHING}; {CHANGE}; ALTER TABLE parcel DROP CONSTRAINT parcel_pkey"));
    copy.run("INSERT INTO parcel SELECT 9, '2021-01-10', repeat('x', 1500) FROM generate_series(1, 12000)");
    copy.run("DELETE FROM parcel WHERE id = 9; VACUUM parcel");
    let notices = copy.run("CALL coldfront.archive('parcel')").notices;
    assert!(
        notices.iter().any(|notice| notice.message.contains("not the owner") && notice.hint.contains("claim_storage"))
    );
    copy.fails("CALL coldfront.compact('parcel')", "55006").mentions("not the owner");
    assert_eq!((copy.number("SELECT sum(id) FROM parcel"), status(copy)), (14, "not owner".into()));
    assert!(original.stored_contents() == before);
}

#[test]
fn a_database_made_from_a_template_stores_and_deletes_nothing() {
    let mut db = cold_parcel("");
    let template = db.sibling("bystander", "");
    db = template;
    let copy = db.sibling("copy", "TEMPLATE test");
    assert_only_reads(&db, &copy);

    let before = db.stored_contents();
    copy.run("DROP TABLE parcel CASCADE; CALL coldfront.archive()");
    assert!(db.stored_contents() == before);
    assert_eq!(status(&db.server().address("test").connect()), "ok");
}

#[test]
fn a_started_backup_can_take_over() {
    let db = cold_parcel("");
    let backup = db.server().copy(&[]);
    let copy = backup.address("test").connect();
    assert_only_reads(&db, &copy);

    copy.run("RESET coldfront.file_retention; SELECT coldfront.claim_storage()");
    copy.flush("parcel");
    assert_eq!(status(&copy), "ok");
    copy.assert_iceberg_agrees("parcel", PARCEL_COLUMNS);
    db.archive("parcel");
    assert_eq!((status(&db), db.number("SELECT sum(id) FROM parcel")), ("not owner".into(), 10));
}

#[test]
fn a_started_backup_can_get_a_copy_of_its_own() {
    let db = cold_parcel("");
    let (backup, before) = (db.server().copy(&[]), db.stored_contents());
    let copy = backup.address("test").connect();
    let claim = |url: String| format!("SELECT coldfront.claim_storage(copy_to => '{url}')");
    copy.fails(&claim(db.server().warehouse_url()), "55006").mentions("not the owner");
    copy.run(&claim(backup.warehouse_url()));
    copy.assert_iceberg_agrees("parcel", PARCEL_COLUMNS);
    copy.run(&format!("{KEEP_NOTHING}; {CHANGE}"));
    copy.flush("parcel");
    assert!(live_files(&copy).iter().all(|path| path.starts_with(backup.warehouse())));
    assert!(db.stored_contents() == before && status(&copy) == "ok" && status(&db) == "ok");
}

#[test]
fn a_promoted_standby_is_the_owner_only_within_a_named_cluster() {
    for (variables, expected) in [(&[][..], "not owner"), (&[("COLDFRONT_OWNER", "north")], "ok")] {
        let mut db = Database::private(&[]);
        db.run(crate::fixtures::PARCEL);
        db.tier("parcel");
        db.server().stop();
        db.server().start_with_environment(variables);
        db.reconnect();
        db.archive("parcel");
        let standby = db.server().standby(&[]);
        standby.stop();
        standby.start_with_environment(variables);
        assert_eq!(status(&standby.address("test").connect()), "ok");
        standby.promote();
        let promoted = standby.address("test").connect();
        promoted.run(CHANGE);
        promoted.archive("parcel");
        assert_eq!(
            (status(&promoted), promoted.cold_heap_bytes("parcel") == Some(0)),
            (expected.into(), expected == "ok")
        );
    }
}

#[test]
fn only_a_superuser_may_claim() {
    let db = cold_parcel("CREATE ROLE keeper LOGIN; ALTER TABLE parcel OWNER TO keeper");
    db.connect_as("keeper").fails("SELECT coldfront.claim_storage('parcel')", "42501");
}

#[test]
fn a_table_follows_its_files_once_they_are_checked() {
    let db = cold_parcel("CREATE ROLE keeper LOGIN; ALTER TABLE parcel OWNER TO keeper");
    let (old, target) =
        (on_disk(&db.value("SELECT location FROM coldfront.tables")), db.server().make_directory("new home"));
    let relocate = format!("SELECT coldfront.alter_tiered_table('parcel', location => 'file://{}')", target.display());
    let earlier_session = db.connect();
    earlier_session.run("TABLE parcel");

    let keeper = db.connect_as("keeper");
    assert!(keeper.fails(&relocate, "42501").detail.contains("lake_write"));
    db.run("GRANT lake_write TO keeper");
    assert!(keeper.fails(&relocate, "42501").detail.contains("pg_write_server_files"));
    db.run("GRANT pg_write_server_files TO keeper");
    assert!(keeper.fails(&relocate, "58P01").hint.contains("Copy all of"));

    succeed(Command::new("cp").arg("-a").arg(&old).arg(&target));
    let copied = target.join(live_files(&db)[0].strip_prefix(old.parent().unwrap()).unwrap());
    let sound = std::fs::read(&copied).unwrap();
    std::fs::write(&copied, sound.iter().rev().copied().collect::<Vec<_>>()).unwrap();
    keeper.fails(&relocate, "XX001").mentions(copied.to_str().unwrap());
    std::fs::write(&copied, sound).unwrap();

    keeper.run(&relocate);
    std::fs::remove_dir_all(old).unwrap();
    assert_eq!(earlier_session.number("SELECT sum(kg) FROM parcel"), 70);
    db.assert_iceberg_agrees("parcel", PARCEL_COLUMNS);
    db.run(&format!("{KEEP_NOTHING}; {CHANGE}"));
    db.flush("parcel");
    assert!(db.stored_files().is_empty() && db.rows("SELECT * FROM coldfront.verify('parcel')").is_empty());
}

#[test]
fn two_tables_never_share_a_directory() {
    let db = cold_parcel("CREATE TABLE toll (paid date) PARTITION BY RANGE (paid)");
    super::register(&db, "toll", &format!("location => '{}'", db.value("SELECT location FROM coldfront.tables")));
    db.archive("toll");
    db.run(&format!("{KEEP_NOTHING}; CALL coldfront.archive()"));
    assert_eq!(db.number("SELECT count(DISTINCT location) FROM coldfront.tables"), 2);
    assert!(
        db.rows("SELECT * FROM coldfront.verify('toll') UNION ALL SELECT * FROM coldfront.verify('parcel')").is_empty()
    );
}
