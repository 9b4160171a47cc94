//! Every type is stored exactly, whatever the session's settings, and other engines see what the manual says.

mod nearest;
mod out_of_range;
mod round_trip;

use crate::fixtures::{cold_parcel, hot_parcel, parcel_twin};
use crate::harness::Database;

const ODD_SETTINGS: &str = "
    SET DateStyle = 'SQL, DMY'; SET IntervalStyle = 'sql_standard'; SET TimeZone = 'Asia/Kolkata';
    SET extra_float_digits = -5; SET bytea_output = 'escape'; SET xmloption = 'document';
    SET lc_monetary = 'C.UTF-8'; SET array_nulls = off; SET search_path = 'pg_temp', 'public'";

const SENSITIVE_COLUMNS: &str = "
    CREATE EXTENSION cube;
    CREATE TYPE bytes_range AS RANGE (subtype = bytea);
    CREATE TYPE interval_range AS RANGE (subtype = interval);
    CREATE TYPE list_range AS RANGE (subtype = text[]);
    ALTER TABLE parcel ADD days daterange DEFAULT '[2021-02-03,2021-04-05)',
        ADD stay tstzrange DEFAULT '[2021-02-03 04:05+00,)', ADD wait interval_range DEFAULT '[-1 days +02:00,)',
        ADD spot point DEFAULT '(0.30000000000000004,1)', ADD blob bytes_range DEFAULT bytes_range('\\x00ff', NULL),
        ADD list list_range DEFAULT list_range('{a,NULL}', NULL), ADD fee money DEFAULT '-1234567.89',
        ADD note xml DEFAULT 'a<b/>', ADD source regclass DEFAULT 'parcel_jan', ADD volume cube DEFAULT '(0.1234567890123)'";

#[test]
fn what_is_stored_ignores_the_writers_settings() {
    let db = hot_parcel(SENSITIVE_COLUMNS);
    db.register("parcel");
    let writer = db.connect();
    writer.run(ODD_SETTINGS);
    writer.flush("parcel");

    db.assert_iceberg_agrees("parcel", "id, days, stay, wait, spot, blob, list, fee, note, volume");
    assert_eq!(db.iceberg("parcel", "source").rows[0], db.value("SELECT 'parcel_jan'::regclass::oid"));
    assert_eq!(writer.value("SELECT daterange('2021-02-03', NULL)"), "[03/02/2021,)", "its settings are its own again");
}

#[test]
fn what_is_read_ignores_the_readers_settings() {
    let twin = parcel_twin(SENSITIVE_COLUMNS);
    twin.run(ODD_SETTINGS);
    twin.same("SELECT * FROM parcel");
    twin.same("SELECT id, spot[0] - 0.3, range_send(stay), range_send(wait), (lower(list))[2] IS NULL FROM parcel");
}

#[test]
fn values_that_name_things_follow_renames() {
    let db = cold_parcel(
        "CREATE ROLE clerk; CREATE TYPE size AS ENUM ('small', 'large'); CREATE TYPE sizes AS RANGE (subtype = size);
         ALTER TABLE parcel ADD fits sizes DEFAULT '[small,large]', ADD source regclass DEFAULT 'parcel_jan', ADD access aclitem;
         UPDATE parcel SET access = 'clerk=r/postgres'",
    );
    db.run("ALTER ROLE clerk RENAME TO agent; ALTER TYPE size RENAME VALUE 'small' TO 'tiny'");
    db.run("ALTER TABLE parcel_jan RENAME TO january");
    assert_eq!(
        db.value("SELECT fits, source, access FROM parcel WHERE id = 1"),
        "[tiny,large]|january|agent=r/postgres"
    );
}

#[test]
fn dates_count_from_1970_for_other_engines() {
    let twin = parcel_twin(
        "ALTER TABLE parcel ADD made date;
         UPDATE parcel SET made = CASE id WHEN 1 THEN date '1999-12-31' ELSE '0300-05-01 BC' END",
    );
    twin.same("SELECT id, made FROM parcel");
    assert_eq!(twin.tiered.iceberg("parcel", "id, made").rows, ["1|1999-12-31", "2|-0299-05-01", "3|-0299-05-01"]);
}

#[test]
fn unbounded_numeric_keeps_its_scale_and_special_values() {
    let db = cold_parcel(
        "ALTER TABLE parcel ADD amt numeric; UPDATE parcel SET amt = (ARRAY['NaN', 'Infinity', '1.500']::numeric[])[id]",
    );
    assert_eq!(db.rows("SELECT amt FROM parcel WHERE id < 4 ORDER BY id"), ["NaN", "Infinity", "1.500"]);
    db.assert_iceberg_agrees("parcel", "id, amt");
}

#[test]
fn composites_keep_quotes_and_may_be_empty() {
    let twin = parcel_twin(
        r#"CREATE TYPE memo AS (t text); CREATE TYPE nothing AS ();
           ALTER TABLE parcel ADD m memo DEFAULT ROW('a"b\c'), ADD n nothing, ADD keys int2vector DEFAULT '1 2';
           UPDATE parcel SET n = '()' WHERE id = 1"#,
    );
    assert_eq!(twin.same("SELECT length((m).t) FROM parcel WHERE id = 1").value(), "5");
    twin.same("SELECT * FROM parcel; ALTER TYPE nothing ADD ATTRIBUTE something int; SELECT * FROM parcel");
}

#[test]
fn a_query_that_its_text_would_change_stays_in_the_heap() {
    let db = hot_parcel(
        "ALTER TABLE parcel ADD search tsquery;
         UPDATE parcel SET search = (ARRAY['a & (b & c)', 'a & b & c', '']::tsquery[])[id]",
    );
    db.register("parcel");
    db.archive("parcel");
    assert_eq!(db.rows("SELECT id FROM parcel_cold WHERE search IN ('a & (b & c)', '') ORDER BY 1"), ["1", "3"]);
    assert_eq!(db.value("SELECT sum(file_rows) FROM coldfront.partitions"), "1");
}

#[test]
fn a_document_that_is_too_long_to_print_stays_in_the_heap() {
    let db = hot_parcel(
        r#"ALTER TABLE parcel ADD doc jsonb;
           UPDATE parcel SET doc = format('{"a": [%s0]}', repeat((ARRAY['1e131071,', '1e3,', '0e-16383,'])[id], 70000))::jsonb"#,
    );
    db.register("parcel");
    db.archive("parcel");
    assert_eq!(db.value("SELECT sum(file_rows) FROM coldfront.partitions"), "1");
    assert_eq!(db.rows("SELECT length(doc #>> '{a,69999}') FROM parcel_cold ORDER BY id"), ["131072", "4", "16385"]);
}

#[test]
fn deeply_nested_jsonb_reads_back() {
    let twin = parcel_twin(
        r#"ALTER TABLE parcel ADD doc jsonb;
           UPDATE parcel SET doc = (repeat('{"a": [', 4000) || id || repeat(']}', 4000))::jsonb"#,
    );
    twin.same("SELECT id, md5(doc::text) FROM parcel");
}

#[test]
fn values_of_hundreds_of_megabytes_read_back() {
    let db = hot_parcel(
        "SELECT set_config(name, enumvals[cardinality(enumvals)], false) -- lz4 if the server has it, to save time
         FROM pg_settings WHERE name = 'default_toast_compression';
         ALTER TABLE parcel ADD body text;
         UPDATE parcel SET body = repeat(repeat('0123456789', 1000), 21000) WHERE id = 2",
    );
    let summary = "SELECT id, octet_length(body), hashtext(body) FROM parcel ORDER BY id";
    let before = db.rows(summary);
    db.tier("parcel");
    assert_eq!(db.rows(summary), before);
    assert!(before[1].starts_with("2|210000000|"));
}

#[test]
fn snowflake_mode_stores_a_nested_uuid_as_a_string() {
    let db = Database::new();
    db.run(
        "CREATE TYPE owner AS (key uuid);
         CREATE TABLE tagged (tag uuid, tags uuid[], owner owner) USING iceberg WITH (compatibility_mode = 'snowflake');
         INSERT INTO tagged SELECT u, ARRAY[u, NULL], ROW(u)::owner FROM gen_random_uuid() u",
    );
    let before = db.rows("TABLE tagged");
    db.flush("tagged");
    assert_eq!(db.rows("TABLE tagged"), before);
    assert_eq!(round_trip::iceberg_types(&db.iceberg("tagged", "*")), ["uuid", "list<string>", "struct<string>"]);
}

#[test]
fn postgis_geometry_is_wkb_with_its_srid() {
    let db = hot_parcel("");
    db.run(
        "CREATE EXTENSION postgis;
         ALTER TABLE parcel ADD route geometry, ADD stops geometry[], ADD spot geography(Point);
         UPDATE parcel SET route = (ARRAY['SRID=3857;LINESTRING Z(0.1 0 1,1 2 3)', 'POLYGON EMPTY', 'POINT(1 2)'])[id];
         UPDATE parcel SET stops = ARRAY[route, NULL], spot = ST_Point(id / 3.0, 50)",
    );
    let before = db.rows("SELECT * FROM parcel ORDER BY id");
    db.tier("parcel");
    assert_eq!(db.rows("SELECT * FROM parcel ORDER BY id"), before);
    let expected = db.rows("SELECT id, ST_AsEWKB(route) FROM parcel WHERE id < 4 ORDER BY id");
    assert_eq!(db.iceberg("parcel", "id, route").rows, expected);
}
