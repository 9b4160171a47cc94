//! Snapshots, open transactions and errors that met a change of tier.

use crate::fixtures::{cold_parcel, hot_parcel, parcel_twin};
use crate::harness::Database;

#[test]
fn an_older_snapshot_keeps_a_row_deleted_before_archiving() {
    let db = hot_parcel("");
    db.register("parcel");
    let reader = db.connect();
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    db.run("DELETE FROM parcel WHERE id = 1");
    db.archive("parcel");
    assert_eq!((reader.number("SELECT count(*) FROM parcel"), db.number("SELECT count(*) FROM parcel")), (4, 3));
}

#[test]
fn a_row_inserted_during_archiving_is_kept() {
    let db = hot_parcel("");
    db.register("parcel");
    let (writer, pass) = (db.connect(), "CALL coldfront.archive('parcel')");
    writer.run("BEGIN; INSERT INTO parcel VALUES (5, '2021-01-06', 'west', 1)");
    db.send(pass);
    assert!(db.is_blocked());
    writer.run("COMMIT");
    db.collect().expect_success(pass);
    assert_eq!(db.cold_leaves("parcel"), ["parcel_feb", "parcel_jan"]);
    assert_eq!(db.number("SELECT count(*) FROM parcel"), 5);
}

#[test]
fn conversions_deadlock_neither_with_readers_nor_with_each_other() {
    let db = cold_parcel("");
    std::thread::scope(|scope| {
        let converters = [db.connect(), db.connect()].map(|session| {
            scope.spawn(move || {
                for call in ["restore_partition", "archive_partition"].repeat(5) {
                    session.run(&format!("CALL coldfront.{call}('parcel_jan'); CALL coldfront.{call}('parcel_feb')"));
                }
            })
        });
        while !converters.iter().all(|converter| converter.is_finished()) {
            assert_eq!(db.number("SELECT count(*) FROM parcel"), 4);
        }
    });
}

#[test]
fn a_transaction_sees_its_own_cold_writes_and_rolls_them_back() {
    let twin = parcel_twin("");
    twin.same("BEGIN; UPDATE parcel SET kg = 11 WHERE id = 1; SAVEPOINT s; DELETE FROM parcel WHERE id IN (1, 2)");
    twin.same_error("SELECT 1 / 0", "22012");
    assert_eq!(twin.same("ROLLBACK TO s; SELECT kg FROM parcel WHERE id < 3 ORDER BY id").rows(), ["11", "20"]);
    assert_eq!(twin.same("ROLLBACK; SELECT kg FROM parcel WHERE id = 1").value(), "10");
}

#[test]
fn rolling_back_to_a_savepoint_wakes_a_waiter() {
    let db = cold_parcel("");
    let waiter = db.connect();
    db.run("BEGIN; SAVEPOINT s; DELETE FROM parcel WHERE id = 1");
    waiter.send("UPDATE parcel SET kg = kg + 1 WHERE id = 1 RETURNING kg");
    assert!(waiter.is_blocked());
    db.run("ROLLBACK TO s");
    assert_eq!(waiter.collect().value(), "11");
}

#[test]
fn a_prepared_transaction_keeps_its_cold_writes_and_locks_through_a_crash() {
    let mut db = Database::private(&[]);
    db.run(crate::fixtures::PARCEL);
    db.tier("parcel");
    db.run(
        "BEGIN; UPDATE parcel SET kg = 11 WHERE id = 1; SELECT FROM parcel WHERE id = 2 FOR UPDATE; PREPARE TRANSACTION 'kept';
         BEGIN; DELETE FROM parcel WHERE id = 3; PREPARE TRANSACTION 'undone'",
    );
    db.server().crash();
    db.server().start();
    db.reconnect();
    assert_eq!(db.rows("SELECT id FROM parcel FOR SHARE SKIP LOCKED"), ["4"]);
    assert_eq!(db.value("SELECT count(*), sum(kg) FROM parcel"), "4|70");
    db.run("COMMIT PREPARED 'kept'; ROLLBACK PREPARED 'undone'");
    assert_eq!(db.value("SELECT count(*), sum(kg) FROM parcel"), "4|71");
}

#[test]
fn a_failed_insert_leaves_no_row_and_no_file() {
    let db = cold_parcel("");
    let files = db.stored_files();
    db.fails(
        "INSERT INTO parcel SELECT n, '2021-01-10', 'bulk', 1 / (n - 9000) FROM generate_series(100, 9000) n",
        "22012",
    );
    db.archive("parcel");
    assert_eq!((db.number("SELECT count(*) FROM parcel"), db.stored_files()), (4, files));
}
