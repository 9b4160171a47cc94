//! Physical standbys read cold rows, and one can take over.

use super::assert_sound;
use crate::fixtures::{PARCEL, PARCEL_COLUMNS, more_parcels};
use crate::harness::{Client, Database, Server};

const TOTALS: &str = "SELECT depot, count(*), sum(kg) FROM parcel GROUP BY depot ORDER BY depot";

fn with_standby(settings: &[&str]) -> (Database, Server) {
    let db = Database::private(&[]);
    db.run(&format!("{PARCEL} {}", more_parcels(1000)));
    db.register("parcel");
    let standby = db.server().standby(settings);
    (db, standby)
}

fn session_on(server: &Server) -> Client {
    server.address("test").connect()
}

#[test]
fn a_standby_follows_archiving_writes_and_restores() {
    let (db, standby) = with_standby(&["coldfront.pushdown = always"]);
    let reader = session_on(&standby);
    for change in [
        "CALL coldfront.archive('parcel')",
        "UPDATE parcel SET kg = 99 WHERE id = 1; DELETE FROM parcel WHERE id BETWEEN 200 AND 700",
        "CALL coldfront.archive('parcel')",
        "CALL coldfront.restore_partition('parcel_feb')",
    ] {
        db.run(change);
        standby.catch_up_with(db.server());
        assert_eq!(
            (reader.checksum("parcel"), reader.rows(TOTALS)),
            (db.checksum("parcel"), db.rows(TOTALS)),
            "after {change}"
        );
    }
    assert!(reader.plan(TOTALS).contains("ColdFront DuckDB"));
    assert_eq!(reader.value("SELECT kg FROM parcel WHERE id = 1"), "99");
    reader.fails("CALL coldfront.archive('parcel')", "25006");
}

/// Archives rows that a snapshot on the standby does not see, and gives that snapshot's session.
fn archive_behind_a_snapshot(db: &Database, standby: &Server, is_known_to_primary: bool) -> (Client, String) {
    let (old, before) = (session_on(standby), db.checksum("parcel"));
    standby.catch_up_with(db.server());
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT");
    if is_known_to_primary {
        db.wait_for("SELECT backend_xmin IS NOT NULL FROM pg_stat_replication");
    }
    db.run("INSERT INTO parcel VALUES (5, '2021-01-06', 'west', 1); DELETE FROM parcel WHERE id = 2");
    db.archive("parcel");
    standby.catch_up_with(db.server());
    (old, before)
}

#[test]
fn with_feedback_an_old_snapshot_keeps_its_rows() {
    let (db, standby) = with_standby(&["hot_standby_feedback = on", "wal_receiver_status_interval = 1"]);
    let (old, before) = archive_behind_a_snapshot(&db, &standby, true);
    assert_eq!(db.cold_leaves("parcel").len(), 2);
    assert_eq!(old.checksum("parcel"), before);
}

#[test]
fn without_feedback_an_old_snapshot_must_retry() {
    let (db, standby) = with_standby(&["max_standby_streaming_delay = 0"]);
    let (old, _) = archive_behind_a_snapshot(&db, &standby, false);
    let outcome = old.attempt(TOTALS);
    assert!(matches!(outcome.sqlstate(), Some("40001" | "08006")), "{outcome}");
    assert_eq!(session_on(&standby).checksum("parcel"), db.checksum("parcel"));
}

#[test]
fn a_promoted_standby_takes_over_when_told() {
    let (db, standby) = with_standby(&[]);
    db.flush("parcel");
    standby.catch_up_with(db.server());
    let expected = db.checksum("parcel");
    db.server().crash();
    standby.promote();

    let (new, files) = (session_on(&standby), db.stored_files());
    assert_eq!(new.checksum("parcel"), expected);
    new.run("UPDATE parcel SET kg = 0 WHERE id < 500");
    new.attempt("CALL coldfront.archive('parcel')");
    assert_eq!((new.value("SELECT status FROM coldfront.tables"), db.stored_files()), ("not owner".into(), files));
    new.run("SELECT coldfront.claim_storage()");
    new.flush("parcel");
    new.assert_iceberg_agrees("parcel", PARCEL_COLUMNS);
    assert_sound(&new, "parcel");
}

#[test]
fn members_of_a_named_cluster_take_over_by_themselves() {
    let (mut db, standby) = with_standby(&[]);
    for server in [db.server(), &standby] {
        server.stop();
        server.start_with_environment(&[("COLDFRONT_OWNER", "orders")]);
    }
    db.reconnect();
    db.flush("parcel");
    standby.catch_up_with(db.server());
    db.server().crash();
    standby.promote();

    let new = session_on(&standby);
    new.run("UPDATE parcel SET kg = 0 WHERE id < 500");
    new.flush("parcel");
    assert_eq!(new.value("SELECT status FROM coldfront.tables"), "ok");
    new.assert_iceberg_agrees("parcel", PARCEL_COLUMNS);
}
