//! What another Iceberg engine finds through `coldfront.iceberg_tables`.

use crate::fixtures::{PARCEL_COLUMNS, before_the_swap, cold_parcel, hot_parcel, more_parcels};

#[test]
fn pyiceberg_reads_the_cold_rows() {
    let db = cold_parcel("");
    let scan = db.iceberg("parcel", "*");
    let expected = [
        "1|2021-01-05 00:00:00+00|north|10",
        "2|2021-01-20 00:00:00+00|South|20",
        "3|2021-02-10 00:00:00+00|north|NULL",
    ];
    assert_eq!(scan.rows, expected);
    assert_eq!(scan.files, db.rows(r#"SELECT path FROM coldfront.files ORDER BY path COLLATE "C""#));
    assert_eq!(scan.metadata["format-version"], 2);
}

#[test]
fn the_catalog_has_the_layout_of_icebergs_sql_catalog() {
    let db = cold_parcel("");
    let listed = db.rows(
        "SELECT catalog_name, table_namespace, table_name, metadata_location LIKE 'file://%.metadata.json'
         FROM coldfront.iceberg_tables",
    );
    assert_eq!(listed, ["test|public|parcel|t"]);
    let namespaces = "SELECT DISTINCT catalog_name, namespace FROM coldfront.iceberg_namespace_properties";
    assert_eq!(db.rows(namespaces), ["test|public"]);
}

#[test]
fn each_pass_adds_to_the_same_iceberg_table() {
    let db = cold_parcel("");
    let first = db.iceberg("parcel", "id").metadata;
    db.run(
        "CREATE TABLE parcel_dec PARTITION OF parcel FOR VALUES FROM ('2020-12-01') TO ('2021-01-01');
         INSERT INTO parcel VALUES (0, '2020-12-24')",
    );
    db.flush("parcel");
    let second = db.iceberg("parcel", "id");
    assert_eq!(second.rows, ["0", "1", "2", "3"]);
    assert_eq!(second.metadata["table-uuid"], first["table-uuid"]);
    assert!(second.metadata["last-sequence-number"].as_i64() > first["last-sequence-number"].as_i64());
}

#[test]
fn rows_changed_during_their_export_become_position_deletes() {
    let db = hot_parcel(&more_parcels(1000));
    db.register("parcel");
    before_the_swap(&db, "CALL coldfront.archive_partition('parcel_jan')", "parcel_jan", |writer, _| {
        writer.run("DELETE FROM parcel WHERE id IN (1, 500); UPDATE parcel SET kg = -1 WHERE id = 700");
    });
    assert_eq!(db.number("SELECT count(*) FROM parcel_jan"), 1000);
    assert!(!db.iceberg("parcel", "id").delete_files.is_empty());
    db.assert_iceberg_agrees("parcel", PARCEL_COLUMNS);
}
