//! An object store that misbehaves makes a query retry or fail by the file's name, and never return fewer rows.

use std::time::Duration;

use super::{assert_sound, behind_proxy, use_key};
use crate::fixtures::{PARCEL, more_parcels};
use crate::harness::object_stores::{S3_KEY, S3_READ_ONLY_KEY};
use crate::harness::proxy::{Behaviour, Proxy};
use crate::harness::{Client, Database, wait_until};

/// One is read by our own scan, and one by DuckDB.
const QUERIES: [&str; 2] = [
    "SELECT md5(string_agg(parcel::text, '' ORDER BY id)) FROM parcel",
    "SELECT count(DISTINCT depot), sum(kg) FROM parcel",
];

/// Only for statements that must fail: on a busy machine even a sound store can take this long.
const SHORT_TIMEOUT: &str = "SET coldfront.store_timeout = '1s'";

fn archived_on_s3() -> (Database, Proxy) {
    let (db, proxy) = behind_proxy(&["coldfront.pushdown = always"]);
    db.run(&format!("{PARCEL} {}", more_parcels(20_000)));
    db.tier("parcel");
    (db, proxy)
}

fn assert_hot_rows_work(db: &Client) {
    assert_eq!(db.run("UPDATE parcel SET depot = depot WHERE sent >= '2021-03-01'").tag, "UPDATE 1");
    assert_eq!(db.value("SELECT id FROM parcel_hot"), "4");
}

#[test]
fn lasting_faults_fail_by_name_and_leave_hot_rows_alone() {
    let (db, proxy) = archived_on_s3();
    let expected = QUERIES.map(|query| db.value(query));
    let answer = |status| Behaviour::Answer(status, String::new());
    for fault in [
        Behaviour::HangUp(u32::MAX),
        Behaviour::Silent,
        answer(500),
        answer(503),
        answer(403),
        answer(404),
        Behaviour::CutReadsShort,
        Behaviour::AlterReads,
    ] {
        let session = db.connect();
        session.run(SHORT_TIMEOUT);
        proxy.behave(fault.clone());
        for query in QUERIES {
            let error = session.refuses(query);
            assert!(error.message.contains(".parquet"), "{fault:?}: {}", error.message);
        }
        assert_hot_rows_work(&session);
        session.run("RESET coldfront.store_timeout");
        proxy.behave(Behaviour::Forward);
        assert_eq!(QUERIES.map(|query| session.value(query)), expected, "after {fault:?}");
    }
}

#[test]
fn passing_faults_are_retried() {
    let (db, proxy) = archived_on_s3();
    let expected = QUERIES.map(|query| db.value(query));
    for (query, expected) in QUERIES.into_iter().zip(expected) {
        let delay = Behaviour::Delay(Duration::from_millis(100));
        for (fault, when_over) in [
            (Behaviour::HangUp(2), Behaviour::HangUp(0)),
            (Behaviour::Unavailable(2), Behaviour::Unavailable(0)),
            (delay.clone(), delay),
        ] {
            proxy.behave(fault);
            assert_eq!(db.connect().value(query), expected);
            assert_eq!(proxy.behaviour(), when_over);
        }
    }
}

#[test]
fn a_query_or_a_pass_on_a_hanging_store_can_be_cancelled() {
    let (db, proxy) = archived_on_s3();
    db.run("INSERT INTO parcel VALUES (5, '2021-01-06', 'west', 1)");
    let expected = db.checksum("parcel");
    proxy.behave(Behaviour::Silent);
    for statement in [QUERIES[0], QUERIES[1], "CALL coldfront.archive('parcel')"] {
        let session = db.connect();
        session.run("SET coldfront.store_timeout = '1h'");
        session.times_out(statement);
    }
    proxy.behave(Behaviour::Forward);
    assert_eq!(db.checksum("parcel"), expected);
}

#[test]
fn a_pass_that_cannot_store_leaves_the_heap_whole() {
    let (db, proxy) = behind_proxy(&[]);
    db.run(&format!("{PARCEL} {}", more_parcels(2000)));
    db.register("parcel");
    let expected = db.checksum("parcel");
    let assert_fails_harmlessly = || {
        db.refuses("CALL coldfront.archive('parcel')").mentions("s3://");
        assert_eq!((db.checksum("parcel"), db.cold_leaves("parcel").len()), (expected.clone(), 0));
        assert_eq!(db.value("SELECT status FROM coldfront.tables"), "failing");
    };
    db.run(SHORT_TIMEOUT);
    let full = "<Error><Code>XMinioStorageFull</Code><Message>Storage backend has reached its minimum free disk threshold.</Message></Error>";
    for fault in [Behaviour::Answer(507, full.into()), Behaviour::HangUp(u32::MAX)] {
        proxy.behave(fault);
        assert_fails_harmlessly();
    }
    proxy.behave(Behaviour::Forward);
    db.run("RESET coldfront.store_timeout");
    for revoked in [S3_READ_ONLY_KEY, ("withdrawn-key", "withdrawn-secret")] {
        use_key(&db, &proxy, revoked);
        assert_fails_harmlessly();
    }
    use_key(&db, &proxy, S3_KEY);
    db.flush("parcel");
    assert_eq!((db.checksum("parcel"), db.value("SELECT status FROM coldfront.tables")), (expected, "ok".into()));
}

#[test]
fn a_lost_answer_to_a_write_that_succeeded_repeats_no_row() {
    let (db, proxy) = behind_proxy(&[]);
    db.run(&format!("{PARCEL} {}", more_parcels(2000)));
    db.register("parcel");
    let expected = db.checksum("parcel");
    proxy.behave(Behaviour::LoseWriteAnswers(3));
    // Whether the write is retried or the pass fails, the next one ends the job.
    wait_until("a pass succeeds", || db.attempt("CALL coldfront.archive('parcel')").error.is_none());
    assert_eq!(proxy.behaviour(), Behaviour::LoseWriteAnswers(0));
    assert_eq!((db.checksum("parcel"), db.cold_heap_bytes("parcel")), (expected, Some(0)));
    assert_sound(&db, "parcel");
}
