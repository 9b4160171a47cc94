//! The files as pyarrow finds them.

use std::collections::BTreeSet;

use crate::fixtures::{cold_parcel, hot_parcel, more_parcels};
use crate::harness::{Client, describe_parquet, read_parquet_column};

/// Rows whose order in the heap has nothing to do with any column's.
const SHUFFLED: &str = "
    INSERT INTO parcel SELECT n, timestamptz '2021-01-01' + n * interval '1 minute', 'depot ' || n % 7, n * 7919 % 20011
    FROM generate_series(100, 20000) n ORDER BY md5(n::text);";

fn january_file(db: &Client) -> String {
    db.value("SELECT path FROM coldfront.files WHERE partition_name = 'parcel_jan'::regclass")
}

#[test]
fn they_are_zstd_with_statistics_a_page_index_and_bloom_filters_on_keys() {
    let db = cold_parcel(&more_parcels(20_000));
    let file = describe_parquet(&january_file(&db));
    assert_eq!(file["rows"], 20_002);

    let mut with_bloom_filter = BTreeSet::new();
    for chunk in file["chunks"].as_array().unwrap() {
        assert!(chunk["compression"] == "ZSTD", "{chunk}");
        assert!(chunk["has_bounds"] == true && chunk["has_page_index"] == true, "{chunk}");
        if chunk["has_bloom_filter"] == true {
            with_bloom_filter.insert(chunk["column"].as_str().unwrap());
        }
    }
    assert!(with_bloom_filter.contains("id") && !with_bloom_filter.contains("kg"), "{with_bloom_filter:?}");
}

#[test]
fn their_field_ids_are_those_of_the_iceberg_schema() {
    let db = cold_parcel("ALTER TABLE parcel DROP depot, ADD tags text[]");
    let file = describe_parquet(&january_file(&db));
    let scan = db.iceberg("parcel", "id");
    let fields = scan.schema()["fields"].as_array().unwrap();
    assert_eq!(fields.iter().map(|field| &field["name"]).collect::<Vec<_>>(), ["id", "sent", "kg", "tags"]);
    for field in fields {
        assert_eq!(file["field_ids"][field["name"].as_str().unwrap()], field["id"], "{field}");
    }
}

#[test]
fn they_are_sorted_by_the_partition_key() {
    let db = cold_parcel(SHUFFLED);
    assert!(read_parquet_column(&january_file(&db), "sent") == db.rows("SELECT sent FROM parcel_jan ORDER BY 1"));
}

#[test]
fn they_are_sorted_by_sort_by() {
    let db = hot_parcel(SHUFFLED);
    db.run("SELECT coldfront.register_tiered_table('parcel', '1 day', schedule => NULL, sort_by => '{depot,kg,id}')");
    db.flush("parcel");
    let expected = db.rows(r#"SELECT id FROM parcel_jan ORDER BY depot COLLATE "C", kg, id"#);
    assert!(read_parquet_column(&january_file(&db), "id") == expected);
}

#[test]
fn a_damaged_short_or_missing_file_is_an_error_that_names_it() {
    let db = cold_parcel(&more_parcels(20_000));
    let url = january_file(&db);
    let (path, name) = (url.trim_start_matches("file://"), url.rsplit('/').next().unwrap());
    let sound = std::fs::read(path).unwrap();
    let read_fails = || {
        let outcome = db.connect().attempt("COPY parcel_jan TO STDOUT");
        outcome.error.expect("the read succeeded").mentions(name);
    };

    let mut flipped = sound.clone();
    flipped[1000] ^= 1;
    for damaged in [&flipped, &sound[..sound.len() / 2]] {
        std::fs::write(path, damaged).unwrap();
        read_fails();
    }
    std::fs::remove_file(path).unwrap();
    read_fails();
    assert_eq!(db.rows("SELECT id FROM parcel WHERE sent >= '2021-02-01' ORDER BY 1"), ["3", "4"]);
}
