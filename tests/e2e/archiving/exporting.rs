//! What an export makes of the tuples on a page, and how the files that it writes are encoded.

use crate::fixtures::{hot_parcel, parcel_twin};
use crate::harness::{Twin, ask, describe_parquet};

/// Neighbours differ in width, nulls and padding; some are toasted, and some cannot be stored.
#[test]
fn unlike_tuples_on_one_page_come_back() {
    let twin = Twin::new("", &[]);
    twin.run(
        "CREATE TABLE mixed (flag bool, at date NOT NULL, gone text, small int2, note text, code uuid, ratio float8)
             PARTITION BY RANGE (at);
         CREATE TABLE mixed_old PARTITION OF mixed FOR VALUES FROM ('2000-01-01') TO ('2020-01-01') WITH (fillfactor = 50);
         INSERT INTO mixed
         SELECT nullif(n % 3, 0) = 1, date '2000-01-01' + n, repeat('g', n % 140), nullif(-n % 5, 0),
                CASE n % 50 WHEN 0 THEN repeat('é', 9000) WHEN 1 THEN NULL
                            WHEN 2 THEN (SELECT string_agg(md5(n || ':' || k), '') FROM generate_series(1, 200) k)
                            ELSE repeat('ü', n % 90) END,
                md5(nullif(n % 7, 0)::text)::uuid, n / 7.0
         FROM generate_series(1, 6000) n;
         ALTER TABLE mixed DROP gone, ADD label text DEFAULT 'older', ADD due timestamp, ADD span interval DEFAULT '1 day',
                           ADD fee numeric, ADD details jsonb;
         ALTER TABLE mixed_old SET (fillfactor = 100);
         UPDATE mixed SET label = nullif(small, -1), fee = ratio::numeric(9,3), details = to_jsonb(ARRAY[note, label]),
                          due = CASE WHEN small = -2 AND flag THEN 'infinity' ELSE at END
         WHERE (at - date '2000-01-01') % 4 = 0;
         VACUUM mixed",
    );
    twin.tiered.run(
        "SELECT coldfront.register_tiered_table('mixed', '1 day', schedule => NULL, out_of_range_values => 'keep')",
    );
    twin.tiered.archive("mixed");
    twin.same("TABLE mixed");
    let storable = twin.plain.number("SELECT count(*) FROM mixed WHERE isfinite(due) IS NOT false");
    assert!((5800..6000).contains(&storable));
    assert_eq!(twin.tiered.number("SELECT sum(file_rows) FROM coldfront.partitions"), storable);
}

/// The text of these rows is several thousand times their size in the heap, so one batch is printed in many parts.
#[test]
fn values_whose_text_dwarfs_them_come_back() {
    let twin = parcel_twin(
        "ALTER TABLE parcel ADD huge numeric, ADD details jsonb;
         INSERT INTO parcel SELECT n, '2021-01-09', 'north', n, nullif(n % 9, 0) * 1e40000, to_jsonb(n * 1e30000)
         FROM generate_series(100, 400) n",
    );
    twin.same("SELECT id, md5(huge::text), md5(details::text) FROM parcel");
}

#[test]
fn guards_are_validated_against_rows_that_are_too_new_to_export() {
    let db = hot_parcel("ALTER TABLE parcel ADD due date");
    let reader = db.connect();
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    db.run("UPDATE parcel SET due = 'infinity' WHERE id = 1");
    db.register("parcel");
    db.fails("CALL coldfront.archive_partition('parcel_jan')", "23514").mentions("coldfront_guard_due");
    assert!(db.cold_leaves("parcel").is_empty());

    // The version that the guard would refuse stays in the heap for the reader's sake, and no longer counts.
    db.run("UPDATE parcel SET due = NULL WHERE id = 1; CALL coldfront.archive_partition('parcel_jan')");
    let validated = "SELECT bool_and(convalidated) FROM pg_constraint WHERE conrelid = 'parcel_jan'::regclass";
    assert_eq!((db.value(validated), db.cold_leaves("parcel")), ("t".into(), vec!["parcel_jan".into()]));
}

#[test]
fn columns_are_compressed_where_that_pays_and_other_engines_read_them() {
    let db = hot_parcel(
        "ALTER TABLE parcel ADD token uuid, ADD seconds float8;
         INSERT INTO parcel SELECT n, timestamptz '2021-01-01' + n * interval '1 minute', 'depot ' || n, hashint4(n) & 255,
                                   md5(n::text)::uuid, nullif(hashint4(n) & 1048575, 0) + 0.25
         FROM generate_series(100, 40000) n",
    );
    db.tier("parcel");
    let url = db.value("SELECT path FROM coldfront.files WHERE partition_name = 'parcel_jan'::regclass");
    let file = describe_parquet(&url);
    for (column, compression, encoding) in [
        ("depot", "ZSTD", "PLAIN"),
        ("kg", "UNCOMPRESSED", "RLE_DICTIONARY"),
        ("token", "UNCOMPRESSED", "PLAIN"),
        ("seconds", "ZSTD", "BYTE_STREAM_SPLIT"),
    ] {
        let chunk = file["chunks"].as_array().unwrap().iter().find(|chunk| chunk["column"] == column).unwrap();
        assert!(chunk["compression"] == compression && chunk["encodings"].to_string().contains(encoding), "{chunk}");
    }
    db.assert_iceberg_agrees("parcel", "id, sent, depot, kg, token, seconds");
    let summary =
        "SELECT concat_ws(' ', sum(id), max(depot), sum(kg), max(token::text), sum(4 * seconds)::bigint) FROM";
    let query = format!("{summary} read_parquet('{}')", url.trim_start_matches("file://"));
    let found = ask(serde_json::json!({"function": "ask_duckdb", "query": query}));
    assert_eq!(found, db.value(&format!("{summary} parcel_jan")));
}
