//! A pass moves writes on cold leaves into files, and shows them to other engines whole or not at all.

use crate::fixtures::{PARCEL_COLUMNS, cold_parcel, more_parcels, parcel_twin};
use crate::harness::Client;

fn sequence_number(db: &Client) -> i64 {
    db.iceberg("parcel", "id").metadata["last-sequence-number"].as_i64().unwrap()
}

#[test]
fn pyiceberg_agrees_after_each_pass() {
    let twin = parcel_twin(&more_parcels(2000));
    for write in [
        "DELETE FROM parcel WHERE id % 50 = 0",
        "INSERT INTO parcel VALUES (5, '2021-01-06', 'west', 1), (6, '2021-02-06', 'west', 1)",
        "UPDATE parcel SET kg = -kg WHERE id % 30 = 5",
        "UPDATE parcel SET sent = sent + interval '1 month' WHERE id < 110",
        "UPDATE parcel SET sent = '2021-01-31' WHERE id = 4",
        "DELETE FROM parcel_feb",
        "TRUNCATE parcel_jan",
    ] {
        twin.same(write);
        twin.tiered.flush("parcel");
        twin.same("TABLE parcel");
        twin.tiered.assert_iceberg_agrees("parcel", PARCEL_COLUMNS);
    }
}

#[test]
fn a_few_deletes_are_published_without_rewriting_the_file() {
    let db = cold_parcel(&more_parcels(2000));
    let files = db.iceberg("parcel", "id").files;
    db.run("DELETE FROM parcel WHERE id IN (1, 777)");
    db.archive("parcel");
    let scan = db.iceberg("parcel", "id");
    assert_eq!((scan.files, scan.delete_files.len(), scan.rows.len()), (files, 1, 2001));
    assert_eq!(db.number("SELECT sum(deleted_rows) FROM coldfront.partitions"), 2);
}

#[test]
fn an_update_whose_new_row_cannot_be_flushed_is_not_published_by_half() {
    let db = cold_parcel(&more_parcels(100));
    let before = db.iceberg("parcel", PARCEL_COLUMNS).rows;
    let reader = db.connect();
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    db.run("UPDATE parcel SET sent = '2021-02-05' WHERE id = 1");
    db.archive("parcel");
    if db.iceberg("parcel", PARCEL_COLUMNS).rows != before {
        db.assert_iceberg_agrees("parcel", PARCEL_COLUMNS);
    }
    assert_eq!(reader.value("SELECT sent FROM parcel WHERE id = 1"), "2021-01-05 00:00:00+00");

    reader.run("COMMIT");
    db.flush("parcel");
    db.assert_iceberg_agrees("parcel", PARCEL_COLUMNS);
}

#[test]
fn many_writes_make_one_snapshot() {
    let db = cold_parcel(&more_parcels(2000));
    let (files, sequence) = (db.stored_files(), sequence_number(&db));
    for id in 100..130 {
        db.run(&format!("UPDATE parcel SET kg = 0 WHERE id = {id}"));
    }
    assert_eq!(db.stored_files(), files, "a write reached the store");
    db.archive("parcel");
    assert_eq!(sequence_number(&db), sequence + 1);
}

#[test]
fn a_trickle_of_writes_does_not_breed_small_files() {
    let db = cold_parcel("");
    for id in 100..140 {
        db.run(&format!("INSERT INTO parcel VALUES ({id}, '2021-01-06')"));
        db.archive("parcel");
    }
    assert!(db.number("SELECT count(*) FROM coldfront.files") <= 10);
    db.assert_iceberg_agrees("parcel", PARCEL_COLUMNS);
}

#[test]
fn an_idle_table_costs_a_pass_no_lock_and_no_object() {
    let db = cold_parcel(&more_parcels(2000));
    db.run("DELETE FROM parcel WHERE id = 1; UPDATE parcel SET kg = 0 WHERE id = 2");
    db.flush("parcel");
    let (files, holder, pass) = (db.stored_files(), db.connect(), "CALL coldfront.archive('parcel')");
    holder.run("BEGIN; LOCK TABLE parcel IN EXCLUSIVE MODE");
    db.send(pass);
    assert!(!db.is_blocked());
    db.collect().expect_success(pass);
    assert_eq!(db.stored_files(), files);
}

#[test]
fn a_file_that_is_compacted_again_and_again_keeps_its_last_rows() {
    let twin = parcel_twin(&more_parcels(40));
    for spared in [0, 1, 2, 3, 0, 1] {
        twin.same(&format!("UPDATE parcel_jan SET kg = kg + 1 WHERE id % 4 <> {spared}"));
        twin.tiered.flush("parcel");
        twin.same("TABLE parcel");
    }
}
