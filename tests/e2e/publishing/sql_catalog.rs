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

#[test]
fn pyiceberg_prunes_by_our_bounds_and_loses_no_row() {
    // Longer than a bound may be, so the upper bound is cut and rounded up.
    let long = "z".repeat(80);
    let db = cold_parcel(&format!(
        "ALTER TABLE parcel ADD fee numeric(8, 2), ADD score float8, ADD due date;
         UPDATE parcel SET fee = (id - 2) * 1.25, score = id, due = date '1969-12-29' + id;
         UPDATE parcel SET score = 'NaN' WHERE id = 2;
         UPDATE parcel SET depot = '{long}' WHERE id = 1"
    ));
    for (filter, ids, files) in [
        ("id = 3", "3", 1),
        ("id > 3", "", 0),
        ("sent < '2021-01-20T00:00:00+00:00'", "1", 1),
        ("sent >= '2021-01-20T00:00:00+00:00'", "2,3", 2),
        ("depot = 'South'", "2", 1),
        (&format!("depot = '{long}'"), "1", 1),
        ("kg IS NULL", "3", 1),
        ("fee < 0.00", "1", 1),
        ("fee >= 1.25", "3", 1),
        ("score < 2.0", "1", 1),
        ("due < '1970-01-01'", "1,2", 1),
    ] {
        let scan = db.iceberg_with("parcel", "id", filter, &[]);
        assert_eq!((scan.rows.join(",").as_str(), scan.files.len()), (ids, files), "{filter}");
    }
    // Only the plan is ours to get right: pyarrow then loses the row by Parquet's bounds, as it does in its own files.
    let january = db.rows("SELECT path FROM coldfront.files WHERE partition_name = 'parcel_jan'::regclass");
    assert_eq!(db.iceberg_with("parcel", "id", "score IS NAN", &[]).files, january);
}
