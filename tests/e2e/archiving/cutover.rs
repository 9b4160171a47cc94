//! Archiving and restoring a leaf while others use it: nothing is lost or repeated, and only the leaf is locked.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};

use crate::fixtures::{WIDE_LOCK_BUDGET, before_the_swap, cold_parcel, hot_parcel, more_parcels};
use crate::harness::{Client, Database, wait_until};

const ARCHIVE: &str = "CALL coldfront.archive_partition('parcel_jan')";
const RESTORE: &str = "CALL coldfront.restore_partition('parcel_jan')";

/// A table in the state that `call` starts from, with a plain copy named `model`.
fn ready_for(call: &str) -> Database {
    let db =
        hot_parcel(&format!("{} CREATE TABLE model AS TABLE parcel; CREATE INDEX ON model (id)", more_parcels(3000)));
    if call == RESTORE {
        db.tier("parcel")
    } else {
        db.register("parcel")
    }
    db
}

/// Deletes, updates and inserts a row, in the table and in its model. No two rounds touch the same row.
fn write(session: &Client, round: i64) {
    for table in ["parcel", "model"] {
        session.run(&format!(
            "DELETE FROM {table} WHERE id = 100 + 2 * {round};
             UPDATE {table} SET kg = -kg WHERE id = 101 + 2 * {round};
             INSERT INTO {table} VALUES (-{round}, '2021-01-15', 'new', {round})"
        ));
    }
}

#[track_caller]
fn assert_matches_model(session: &Client) {
    assert_eq!(session.checksum("parcel"), session.checksum("model"));
    for id in [-1, 102, 103, 104, 105, 3000] {
        let [ours, model] = ["parcel", "model"].map(|t| session.rows(&format!("SELECT * FROM {t} WHERE id = {id}")));
        assert_eq!(ours, model);
    }
}

fn old_snapshot(db: &Database) -> Client {
    let reader = db.connect();
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    reader
}

fn writes_before_and_during(call: &str) {
    let db = ready_for(call);
    let oldest = old_snapshot(&db);
    write(&db, 1);
    let older = old_snapshot(&db);
    before_the_swap(&db, call, "parcel_jan", |writer, _| {
        write(writer, 2);
        writer.run("SAVEPOINT undone");
        write(writer, 3);
        writer.run("ROLLBACK TO undone");
    });
    assert_eq!(db.cold_leaves("parcel").contains(&"parcel_jan".into()), call == ARCHIVE);
    for session in [&oldest, &older, &db] {
        assert_matches_model(session);
    }
    assert_eq!(oldest.number("SELECT count(*) FROM parcel WHERE kg < 0 OR id < 0"), 0);
}

#[test]
fn archiving_keeps_every_snapshots_rows() {
    writes_before_and_during(ARCHIVE);
}

#[test]
fn restoring_keeps_every_snapshots_rows() {
    writes_before_and_during(RESTORE);
}

fn racing_writers(call: &str) {
    let db = ready_for(call);
    let reader = old_snapshot(&db);
    db.run(WIDE_LOCK_BUDGET);
    let (rounds, done) = (AtomicI64::new(0), AtomicBool::new(false));
    std::thread::scope(|scope| {
        for writer in [db.connect(), db.connect()] {
            let (rounds, done) = (&rounds, &done);
            scope.spawn(move || {
                while !done.load(Relaxed) && rounds.load(Relaxed) < 1400 {
                    writer.run("BEGIN");
                    write(&writer, rounds.fetch_add(1, Relaxed));
                    writer.run("COMMIT");
                }
            });
        }
        wait_until("the writers are under way", || rounds.load(Relaxed) > 10);
        let outcome = db.attempt(call);
        done.store(true, Relaxed);
        outcome.expect_success(call);
    });
    assert_eq!(db.cold_leaves("parcel").contains(&"parcel_jan".into()), call == ARCHIVE);
    assert_matches_model(&reader);
    assert_matches_model(&db);
}

#[test]
fn archiving_under_racing_writers_loses_and_repeats_nothing() {
    racing_writers(ARCHIVE);
}

#[test]
fn restoring_under_racing_writers_loses_and_repeats_nothing() {
    racing_writers(RESTORE);
}

#[test]
fn only_the_leaf_is_locked() {
    for call in [ARCHIVE, RESTORE] {
        let db = ready_for(call);
        before_the_swap(&db, call, "parcel_jan", |_, caller| {
            let locked = db.rows(&format!(
                "SELECT DISTINCT relname FROM pg_locks JOIN pg_class c ON c.oid = relation
                 WHERE pid = {} AND relname ~ '^parcel' AND relkind IN ('r', 'p') AND mode <> 'AccessShareLock'",
                caller.pid()
            ));
            assert_eq!(locked, ["parcel_jan"], "{call}");
            db.run("INSERT INTO parcel VALUES (5, '2021-03-05'); UPDATE parcel SET kg = 0 WHERE sent >= '2021-03-01'");
        });
    }
}

#[test]
fn clients_get_past_a_pass_that_is_waiting_for_its_lock() {
    let db = ready_for(ARCHIVE);
    let (holder, caller) = (db.connect(), db.connect());
    holder.run("BEGIN; LOCK TABLE parcel_jan IN ACCESS SHARE MODE");
    caller.send(ARCHIVE);
    assert!(caller.is_blocked());
    // These queue behind the pass's request, so they finish only because it gives way.
    write(&db, 1);
    holder.run("COMMIT");
    caller.collect().expect_success(ARCHIVE);
    assert_matches_model(&db);
}

#[test]
fn a_cancelled_call_changes_nothing_and_can_be_repeated() {
    for call in [ARCHIVE, RESTORE] {
        let db = ready_for(call);
        let (holder, caller, cold) = (db.connect(), db.connect(), db.cold_leaves("parcel"));
        holder.run("BEGIN; LOCK TABLE parcel_jan IN ACCESS SHARE MODE");
        caller.run("SET coldfront.lock_budget = '60s'");
        caller.send(call);
        assert!(caller.is_blocked());
        db.run(&format!("SELECT pg_cancel_backend({})", caller.pid()));
        caller.collect().expect_error(call, "57014");
        holder.run("COMMIT");
        assert_eq!(db.cold_leaves("parcel"), cold);
        assert_eq!(db.number(&format!("SELECT count(*) FROM pg_locks WHERE pid = {}", caller.pid())), 0);

        db.run(call);
        assert_ne!(db.cold_leaves("parcel"), cold);
        assert_matches_model(&db);
    }
}

#[test]
fn two_passes_on_one_table_do_not_collide() {
    let db = ready_for(ARCHIVE);
    let (pass, second) = ("CALL coldfront.archive('parcel')", db.connect());
    before_the_swap(&db, pass, "parcel_jan", |_, _| {
        second.send(pass);
        assert!(second.is_blocked());
    });
    second.collect().expect_success(pass);
    assert_eq!(db.value("SELECT count(*), sum(rows) FROM coldfront.files"), "2|3003");
    assert_matches_model(&db);
}

#[test]
fn an_open_cursor_delays_the_swap_and_keeps_its_rows() {
    let db = cold_parcel("");
    before_the_swap(&db, RESTORE, "parcel_jan", |reader, _| {
        reader.run("DECLARE ids CURSOR FOR SELECT id FROM parcel_jan");
        assert_eq!(reader.rows("FETCH ALL ids"), ["1", "2"]);
    });
}
