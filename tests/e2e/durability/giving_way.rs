//! Whatever upkeep is doing with a partition, it lets go for a client's DDL.
//!
//! Each test stalls the upkeep for good, so the client's statement can only end if the upkeep gives way.

use super::behind_proxy;
use crate::fixtures::{PARCEL, cold_parcel, hot_parcel, more_parcels};
use crate::harness::proxy::Behaviour;
use crate::harness::{Client, Database, wait_until};

const ARCHIVE: &str = "CALL coldfront.archive_partition('parcel_jan')";
const RESTORE: &str = "CALL coldfront.restore_partition('parcel_jan')";

/// Statements that want the partition, its parent, and only its index.
const STATEMENTS: [&str; 4] = [
    "ANALYZE parcel_jan",
    "ALTER TABLE parcel ALTER depot SET DEFAULT 'south'",
    "ALTER TABLE parcel_jan SET (fillfactor = 90)",
    "ALTER INDEX parcel_jan_pkey SET TABLESPACE pg_default",
];

#[track_caller]
fn assert_gives_way(db: &Database, caller: &Client, statement: &str) {
    db.run(statement);
    caller.collect().expect_error(statement, "55006").mentions("a statement that needed its lock");
    assert_eq!(caller.value("SELECT 1"), "1");
}

fn await_event(db: &Database, session: &Client, event: &str) {
    db.wait_for(&format!("SELECT wait_event = '{event}' FROM pg_stat_activity WHERE pid = {}", session.pid()));
}

#[test]
fn while_it_waits_for_the_swap() {
    let db = hot_parcel("");
    db.register("parcel");
    let (reader, caller) = (db.connect(), db.connect());
    reader.run("BEGIN; TABLE parcel_jan");
    caller.send(ARCHIVE);
    assert!(caller.is_blocked());
    assert_gives_way(&db, &caller, "CREATE INDEX ON parcel_jan (kg)");
    wait_until("its files are gone", || {
        db.stored_files().iter().all(|path| path.extension().is_none_or(|it| it != "parquet"))
    });

    reader.run("COMMIT");
    caller.run(ARCHIVE);
    reader.run("BEGIN; TABLE parcel_jan");
    caller.send(RESTORE);
    assert!(caller.is_blocked());
    assert_gives_way(&db, &caller, "CREATE INDEX ON parcel_jan (depot)");
}

#[test]
fn while_it_vacuums() {
    let db = hot_parcel(&format!(
        "ALTER TABLE parcel_jan SET (fillfactor = 10); {} DELETE FROM parcel WHERE id % 2 = 0",
        more_parcels(20_000)
    ));
    db.register("parcel");
    let (reader, caller, expected) = (db.connect(), db.connect(), db.checksum("parcel"));
    // VACUUM waits for the page of the index that this cursor is on.
    reader.run(
        "BEGIN; SET enable_seqscan = off; SET enable_bitmapscan = off;
         DECLARE ids CURSOR FOR SELECT id FROM parcel_jan ORDER BY id; FETCH 1 FROM ids",
    );
    caller.send(ARCHIVE);
    await_event(&db, &caller, "BufferPin");
    assert_gives_way(&db, &caller, "CREATE INDEX ON parcel_jan (kg)");
    reader.run("COMMIT");
    caller.run(ARCHIVE);
    assert_eq!(db.checksum("parcel"), expected);
}

#[test]
fn while_a_restore_builds_indexes() {
    let db = cold_parcel(
        "CREATE FUNCTION slow(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
             PERFORM pg_sleep(coalesce(current_setting('test.seconds', true), '0')::float);
             RETURN n;
         END $$;
         CREATE INDEX ON parcel (slow(kg))",
    );
    let (caller, expected) = (db.connect(), db.checksum("parcel"));
    caller.run("SET test.seconds = 3600");
    for statement in STATEMENTS {
        caller.send(RESTORE);
        await_event(&db, &caller, "PgSleep");
        assert_gives_way(&db, &caller, statement);
    }
    assert_eq!(db.cold_leaves("parcel").len(), 2);
    caller.run(&format!("SET test.seconds = 0; {RESTORE}"));
    assert_eq!(db.checksum("parcel"), expected);
}

/// Guards are validated while the rows are exported.
#[test]
fn while_the_store_does_not_answer() {
    let (db, proxy) = behind_proxy(&["coldfront.store_timeout = '1h'"]);
    db.run(&format!("{PARCEL} {}", more_parcels(1000)));
    db.register("parcel");
    let caller = db.connect();
    let interrupt = |call: &str, statement: &str| {
        proxy.behave(Behaviour::SilentAbout(".parquet"));
        proxy.take_traffic();
        caller.send(call);
        let is_awaited = |request: &String| request.contains(".parquet") && !request.starts_with("DELETE");
        wait_until("a file is read or written", || proxy.take_traffic().requests.iter().any(is_awaited));
        // That request stays unanswered.
        proxy.behave(Behaviour::Forward);
        assert_gives_way(&db, &caller, statement);
    };
    STATEMENTS.into_iter().for_each(|statement| interrupt(ARCHIVE, statement));
    assert!(db.cold_leaves("parcel").is_empty());
    db.flush("parcel");
    db.run("DELETE FROM parcel WHERE id = 2");
    let expected = db.checksum("parcel");
    for call in [RESTORE, "CALL coldfront.compact('parcel')"] {
        interrupt(call, STATEMENTS[1]);
    }
    assert_eq!(db.checksum("parcel"), expected);

    // With nothing to compact, the call goes on to publish the delta, under a weaker lock.
    db.run("CALL coldfront.compact('parcel'); INSERT INTO parcel VALUES (5, '2021-01-06', 'west', 1)");
    interrupt("CALL coldfront.compact('parcel')", STATEMENTS[1]);
}
