//! When snapshots expire and objects are deleted.

use std::fs;

use super::{KEEP_NOTHING, live_files, on_disk, stored_under};
use crate::fixtures::{PARCEL_COLUMNS, cold_parcel};
use crate::harness::{Client, Database, wait_until};

const REWRITE_JANUARY: &str = "DELETE FROM parcel WHERE id = 1; CALL coldfront.archive('parcel')";

fn snapshots(db: &Client) -> usize {
    db.iceberg("parcel", "id").metadata["snapshots"].as_array().unwrap().len()
}

fn directory(db: &Client) -> std::path::PathBuf {
    on_disk(&db.value("SELECT location FROM coldfront.tables"))
}

#[test]
fn a_replaced_file_outlives_the_retention() {
    let db = cold_parcel("");
    let old = live_files(&db).remove(1);
    db.run("SET coldfront.snapshot_retention = 0");
    db.run(REWRITE_JANUARY);
    db.run("CALL coldfront.compact('parcel')");
    assert!(old.exists() && !live_files(&db).contains(&old));
    db.run("SET coldfront.file_retention = '1s'");
    wait_until("the old file is deleted", || (db.archive("parcel"), !old.exists()).1);
    db.assert_iceberg_agrees("parcel", PARCEL_COLUMNS);
    assert_eq!(db.number("SELECT count(*) FROM coldfront.block_digests"), 2);
}

#[test]
fn a_kept_snapshot_keeps_its_files_until_it_expires_on_an_idle_table() {
    let db = cold_parcel("");
    let old = live_files(&db).remove(1);
    db.run("SET coldfront.file_retention = 0");
    db.run(REWRITE_JANUARY);
    assert!(old.exists() && snapshots(&db) == 2);
    db.run("SET coldfront.snapshot_retention = 0");
    db.archive("parcel");
    assert!(!old.exists() && snapshots(&db) == 1);
    assert_eq!(stored_under(&db, "metadata").len(), 3, "the metadata, a manifest list and a manifest");
}

#[test]
fn a_running_query_keeps_the_files_that_it_has_yet_to_open() {
    let db = cold_parcel("");
    db.run("DELETE FROM parcel WHERE id = 1");
    let (old, reader) = (live_files(&db).remove(1), db.connect());
    reader.run("BEGIN; DECLARE rows CURSOR FOR SELECT id FROM parcel_jan");
    db.run(KEEP_NOTHING);
    db.archive("parcel");
    assert!(old.exists() && !live_files(&db).contains(&old));
    assert_eq!(reader.rows("FETCH ALL FROM rows"), ["2"]);
    reader.run("COMMIT");
    db.archive("parcel");
    assert!(!old.exists());
}

#[test]
fn what_a_failed_pass_left_is_deleted_and_nothing_else() {
    let db = cold_parcel("");
    let [orphan, unfinished, foreign] =
        ["data/orphan.parquet", "metadata/half.avro#1", "notes.txt"].map(|path| directory(&db).join(path));
    for path in [&orphan, &unfinished, &foreign] {
        fs::File::create(path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    db.run("CALL coldfront.compact('parcel')");
    assert!(orphan.exists(), "its time counts from when it was found");
    db.run(KEEP_NOTHING);
    db.archive("parcel");
    assert_eq!([orphan, unfinished, foreign].map(|path| path.exists()), [false, false, true]);
    assert!(db.rows("SELECT * FROM coldfront.verify('parcel')").is_empty());
}

#[test]
fn the_files_of_a_load_that_has_not_committed_are_no_orphans() {
    let db = cold_parcel("ALTER TABLE parcel DROP CONSTRAINT parcel_pkey");
    let load = "INSERT INTO parcel SELECT n, '2021-01-10', repeat('x', 1500), n FROM generate_series(1, 15000) n";
    let loader = db.connect();
    db.run(KEEP_NOTHING);
    for (ending, rows) in [("ROLLBACK", 4), ("COMMIT", 15_004)] {
        loader.run(&format!("BEGIN; {load}"));
        let written = stored_under(&db, "data");
        assert!(written.len() > 2);
        db.run("CALL coldfront.compact('parcel')");
        assert!(written.iter().all(|path| path.exists()));
        loader.run(ending);
        db.flush("parcel");
        assert_eq!(db.connect().number("SELECT count(depot) FROM parcel"), rows);
        assert_eq!(stored_under(&db, "data").len(), live_files(&db).len());
    }
}

#[test]
fn a_dropped_table_leaves_only_what_a_detached_partition_needs() {
    let db = cold_parcel("");
    let (directory, january) = (directory(&db), live_files(&db).remove(1));
    db.run("ALTER TABLE parcel DETACH PARTITION parcel_jan; DROP TABLE parcel CASCADE");
    // A pass of its own would rewrite the partition's file into its new directory.
    db.run("SELECT coldfront.alter_tiered_table('parcel_jan', enabled => false); CALL coldfront.archive()");
    assert_eq!(stored_under(&db, "data").len(), 2);
    db.run(KEEP_NOTHING);
    db.run("CALL coldfront.archive()");
    assert_eq!(db.stored_files(), [january, directory.join("owner")]);
    assert_eq!(db.connect().number("SELECT sum(kg) FROM parcel_jan"), 30);

    db.run("DROP TABLE parcel_jan; CALL coldfront.archive()");
    assert!(!directory.exists());
    for table in ["directory", "schema_version", "retired_object", "block_digests", "publication"] {
        assert_eq!(db.number(&format!("SELECT count(*) FROM coldfront.{table}")), 0, "{table}");
    }
}

#[test]
fn metadata_stays_small_over_many_passes() {
    let db = Database::new();
    db.run(crate::fixtures::PARCEL);
    db.run(KEEP_NOTHING);
    db.tier("parcel");
    for id in 10..160 {
        db.run(&format!(
            "INSERT INTO parcel VALUES ({id}, '2021-0{}-09', 'west', 1); CALL coldfront.archive('parcel')",
            1 + id % 2
        ));
    }
    let metadata = stored_under(&db, "metadata");
    let bytes: u64 = metadata.iter().map(|path| path.metadata().unwrap().len()).sum();
    assert!(metadata.len() <= 11 && bytes < 64 << 10, "{bytes} bytes in {metadata:?}");
    assert!(db.number("SELECT count(*) FROM coldfront.runs") <= 101);
    db.assert_iceberg_agrees("parcel", PARCEL_COLUMNS);
}
