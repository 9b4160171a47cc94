//! When files are merged and rewritten.

use super::{KEEP_NOTHING, live_files, stored_under};
use crate::fixtures::{PARCEL_COLUMNS, cold_parcel, more_parcels, parcel_twin};
use crate::harness::Client;

/// The files, rows in files and deleted rows of January.
fn january(db: &Client) -> String {
    db.value(
        "SELECT files, file_rows, deleted_rows FROM coldfront.partitions WHERE partition_name::text = 'parcel_jan'",
    )
}

#[test]
fn small_files_are_merged() {
    let twin = parcel_twin("");
    for id in 10..30 {
        twin.run(&format!(
            "INSERT INTO parcel VALUES ({id}, '2021-01-09', 'west', 1); DELETE FROM parcel WHERE id = {id} - 7"
        ));
        twin.tiered.flush("parcel");
        assert!(january(&twin.tiered).starts_with("1|"));
    }
    twin.same("TABLE parcel");
    twin.tiered.assert_iceberg_agrees("parcel", PARCEL_COLUMNS);
}

#[test]
fn a_file_is_rewritten_once_a_tenth_of_it_is_deleted() {
    let twin = parcel_twin(&more_parcels(998));
    let (db, before) = (&twin.tiered, live_files(&twin.tiered));
    twin.same("DELETE FROM parcel WHERE id BETWEEN 100 AND 198");
    db.archive("parcel");
    assert_eq!((january(db), live_files(db)), ("1|1000|99".into(), before.clone()));
    twin.same("DELETE FROM parcel WHERE id = 1");
    db.archive("parcel");
    assert_eq!((january(db), &live_files(db)[0]), ("1|900|0".into(), &before[0]), "February's file stays");
    twin.same("TABLE parcel");
    twin.same("UPDATE parcel SET kg = 0 WHERE id IN (150, 500) RETURNING *");
}

#[test]
fn an_old_deletion_is_erased_from_every_object() {
    for erase in [
        "SELECT coldfront.alter_tiered_table('parcel', compact_deletes_after => '0'); CALL coldfront.archive('parcel')",
        "CALL coldfront.compact('parcel')",
    ] {
        let db = cold_parcel(&more_parcels(100));
        db.run(KEEP_NOTHING);
        db.run("DELETE FROM parcel WHERE id = 2");
        db.archive("parcel");
        assert_eq!((january(&db), stored_under(&db, "deletes").len()), ("1|102|1".into(), 1));
        assert_eq!(db.value("SELECT oldest_pending_delete <= now() FROM coldfront.tables"), "t");
        db.run(erase);
        assert_eq!(
            (january(&db), db.value("SELECT oldest_pending_delete FROM coldfront.tables")),
            ("1|101|0".into(), "NULL".into())
        );
        assert!(stored_under(&db, "deletes").is_empty());
        for file in stored_under(&db, "data") {
            assert!(!crate::harness::read_parquet_column(file.to_str().unwrap(), "depot").contains(&"South".into()));
        }
    }
}

#[test]
fn a_compaction_is_published_as_a_replacement_only_if_no_row_changed() {
    let db = cold_parcel(&more_parcels(100));
    let published_as = |script: &str| {
        db.run(script);
        let metadata = db.iceberg("parcel", "id").metadata;
        let mut snapshots = metadata["snapshots"].as_array().unwrap().iter();
        let current = snapshots.find(|snapshot| snapshot["snapshot-id"] == metadata["current-snapshot-id"]).unwrap();
        current["summary"]["operation"].as_str().unwrap().to_owned()
    };
    assert_eq!(published_as("DELETE FROM parcel WHERE id = 2; CALL coldfront.archive('parcel')"), "delete");
    assert_eq!(published_as("CALL coldfront.compact('parcel')"), "replace");
    assert_eq!(published_as("UPDATE parcel SET kg = 0 WHERE id = 1; CALL coldfront.compact('parcel')"), "overwrite");
    db.assert_iceberg_agrees("parcel", PARCEL_COLUMNS);
}

#[test]
fn readers_and_writers_carry_on_across_a_compaction() {
    let db = cold_parcel(&format!("{} DELETE FROM parcel WHERE id = 1", more_parcels(20_000)));
    db.run("DELETE FROM parcel WHERE id BETWEEN 100 AND 5099");
    db.run(KEEP_NOTHING);
    let (reader, writer, before) = (db.connect(), db.connect(), live_files(&db));
    reader.run("BEGIN; DECLARE rows CURSOR FOR SELECT id FROM parcel_jan; FETCH 1 FROM rows");
    writer.run("BEGIN; UPDATE parcel SET kg = -1 WHERE id = 9000; DELETE FROM parcel WHERE id = 9001");
    db.run("CALL coldfront.compact('parcel')");
    assert_ne!(live_files(&db), before);
    writer.run("COMMIT");
    assert_eq!(reader.run("FETCH ALL FROM rows").tag, "FETCH 15000");
    reader.run("COMMIT");
    assert_eq!(db.value("SELECT count(*), min(kg) FROM parcel_jan"), "15000|-1");
}
