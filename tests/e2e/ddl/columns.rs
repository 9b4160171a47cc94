//! Columns are added, dropped, renamed and retyped, and so are the types that they use.

use super::{files, guards};
use crate::fixtures::{cold_parcel, parcel_twin};
use crate::harness::{Client, Twin};

/// Each column as `id name`, as other engines see it.
fn field_ids(db: &Client) -> Vec<String> {
    let scan = db.iceberg("parcel", "*");
    let fields = scan.schema()["fields"].as_array().unwrap().iter();
    fields.map(|field| format!("{} {}", field["id"], field["name"].as_str().unwrap())).collect()
}

/// Runs DDL on both sides, and requires that it left every file alone and changed no answer.
#[track_caller]
fn same_without_rewriting(twin: &Twin, script: &str) {
    let before = (files(&twin.tiered), twin.tiered.stored_files());
    twin.same(script);
    assert_eq!((files(&twin.tiered), twin.tiered.stored_files()), before, "{script}");
    twin.same("SELECT * FROM parcel");
}

#[test]
fn added_columns_keep_their_defaults_through_every_rewrite() {
    let twin = parcel_twin("CREATE TYPE leg AS (stop text, km int); CREATE TYPE size AS ENUM ('small', 'large')");
    same_without_rewriting(
        &twin,
        "ALTER TABLE parcel ADD lane int DEFAULT 6, ADD extra jsonb NULL, ADD lost boolean NOT NULL DEFAULT false,
             ADD legs leg[] DEFAULT ARRAY[('hub', 12)::leg], ADD size size DEFAULT 'small';
         ALTER TABLE parcel ALTER lane SET DEFAULT 8",
    );
    twin.same(
        "VACUUM FULL parcel; ALTER TYPE size RENAME VALUE 'small' TO 'tiny'; ALTER TYPE leg ADD ATTRIBUTE via text",
    );
    twin.same("SELECT * FROM parcel");

    twin.tiered.flush("parcel");
    twin.tiered.assert_iceberg_agrees("parcel", "id, lane, extra, lost, size");
    twin.tiered.run("CALL coldfront.compact('parcel'); CALL coldfront.unregister_tiered_table('parcel')");
    twin.same("SELECT * FROM parcel");
    assert_eq!(twin.same("SELECT sum(lane) FROM parcel").value(), "24");
}

#[test]
fn an_added_column_is_guarded_in_the_same_statement() {
    let db = cold_parcel(
        "CREATE FUNCTION never() RETURNS date VOLATILE LANGUAGE plpgsql AS $$ BEGIN RETURN 'infinity'; END $$",
    );
    db.fails("ALTER TABLE parcel ADD fee numeric(8,2) DEFAULT 'NaN'", "23514").mentions("coldfront_guard_fee");
    db.fails("ALTER TABLE parcel ADD grid int[] DEFAULT '{{1},{2}}'", "23514").mentions("coldfront_guard_grid");
    db.fails("ALTER TABLE parcel ADD due date DEFAULT never()", "23514").mentions("coldfront_guard_due");

    db.run("BEGIN; ALTER TABLE parcel ADD fee numeric(8,2) DEFAULT 1, ADD note text");
    assert_eq!(guards(&db, "parcel_jan"), ["fee", "sent"]);
    assert_eq!(db.fails("UPDATE parcel SET fee = 'NaN'", "23514").constraint, "coldfront_guard_fee");
    db.run("ROLLBACK");
    assert_eq!(guards(&db, "parcel"), ["sent"]);
}

#[test]
fn a_guard_follows_its_columns_name_and_type() {
    let db = cold_parcel("ALTER TABLE parcel ADD fee numeric(8,2), ADD due date");
    let long = "a_column_name_that_is_longer_than_forty_seven_bytes";
    db.run(&format!("ALTER TABLE parcel RENAME fee TO price; ALTER TABLE parcel RENAME due TO {long}"));
    assert_eq!(guards(&db, "parcel_feb"), ["6c65878fde8baeec187791b9143a39d9", "price", "sent"]);

    db.run(&format!("ALTER TABLE parcel ALTER price TYPE numeric, ALTER kg TYPE numeric(5), DROP {long}"));
    assert_eq!(guards(&db, "parcel_feb"), ["kg", "sent"]);
    db.run("UPDATE parcel SET price = 'NaN'");
}

#[test]
fn a_composite_that_gains_a_date_gains_a_guard() {
    let db = cold_parcel("CREATE TYPE leg AS (stop text); ALTER TABLE parcel ADD leg leg");
    db.run("ALTER TYPE leg ADD ATTRIBUTE due date");
    db.fails("UPDATE parcel SET leg = ('hub', 'infinity')", "23514").mentions("coldfront_guard_leg");
}

#[test]
fn field_ids_follow_renames_and_are_never_reused() {
    let twin = parcel_twin("");
    assert_eq!(field_ids(&twin.tiered), ["1 id", "2 sent", "3 depot", "4 kg"]);
    same_without_rewriting(
        &twin,
        "ALTER TABLE parcel ADD tmp int; ALTER TABLE parcel DROP tmp; ALTER TABLE parcel DROP kg;
         ALTER TABLE parcel ADD kg int; ALTER TABLE parcel RENAME depot TO site",
    );
    assert_eq!(twin.same("SELECT count(kg) FROM parcel").value(), "0");

    let before = files(&twin.tiered);
    twin.tiered.archive("parcel");
    assert_eq!(files(&twin.tiered), before);
    assert_eq!(field_ids(&twin.tiered), ["1 id", "2 sent", "3 site", "5 kg"]);
    twin.tiered.assert_iceberg_agrees("parcel", "*");
}

#[test]
fn what_postgresql_does_without_a_rewrite_rewrites_no_file() {
    let twin = parcel_twin(
        "CREATE EXTENSION citext; CREATE DOMAIN weight AS int;
         ALTER TABLE parcel ADD code varchar(3) DEFAULT 'Ab', ADD fee numeric(5,2) DEFAULT 1.5,
             ADD seen timestamp DEFAULT '2021-01-01 10:00', ADD net cidr DEFAULT '10.0.0.0/8', ADD key int DEFAULT -1",
    );
    same_without_rewriting(
        &twin,
        "ALTER TABLE parcel ALTER code TYPE varchar(9), ALTER fee TYPE numeric(30,2), ALTER kg TYPE weight;
         ALTER TABLE parcel ALTER code TYPE citext, ALTER fee TYPE numeric, ALTER seen TYPE timestamptz,
             ALTER net TYPE inet, ALTER key TYPE oid",
    );
    twin.run("SET TimeZone = 'Asia/Tokyo'");
    twin.same(
        "SELECT id FROM parcel WHERE code = 'aB' AND seen = timestamp '2021-01-01 19:00' AND key > 5 AND fee = 1.5",
    );
    twin.run("RESET TimeZone");

    twin.tiered.archive("parcel");
    twin.tiered.assert_iceberg_agrees("parcel", "*");
}

#[test]
fn a_widening_that_iceberg_allows_rewrites_no_file() {
    let twin =
        parcel_twin("ALTER TABLE parcel ADD size smallint DEFAULT -3, ADD ratio real DEFAULT 0.1, ADD CHECK (kg > 0)");
    twin.same(
        "ALTER TABLE parcel ADD lane int DEFAULT -6, ADD share real DEFAULT 0.7;
         DELETE FROM parcel WHERE id = 2; INSERT INTO parcel VALUES (5, '2021-01-06', 'west', 1)",
    );
    let ids = field_ids(&twin.tiered);
    same_without_rewriting(
        &twin,
        "ALTER TABLE parcel ALTER id TYPE bigint, ALTER kg TYPE bigint USING kg::bigint, ALTER size TYPE int,
             ALTER ratio TYPE float8, ALTER lane TYPE bigint, ALTER share TYPE float8",
    );
    twin.same_error("INSERT INTO parcel VALUES (1, '2021-01-05')", "23505");
    twin.same(
        "UPDATE parcel SET kg = 5000000000 WHERE id = 3; SELECT id, kg FROM parcel WHERE kg > 15 AND ratio > 0.1",
    );

    twin.tiered.flush("parcel");
    assert_eq!(field_ids(&twin.tiered)[..6], ids[..6]);
    twin.tiered.assert_iceberg_agrees("parcel", "*");
}

#[test]
fn a_widening_checks_constraints_again_and_rolls_back() {
    let twin = parcel_twin(
        "ALTER TABLE parcel ADD ratio real CHECK (length(ratio::text) < 5); UPDATE parcel SET ratio = 0.1 WHERE id = 1",
    );
    twin.same_error("ALTER TABLE parcel ALTER ratio TYPE float8", "23514");
    twin.same("BEGIN; ALTER TABLE parcel ALTER kg TYPE bigint; SELECT * FROM parcel; ROLLBACK; SELECT * FROM parcel");
}

#[test]
fn a_rewrite_streams_to_files_and_other_engines_follow() {
    let twin = parcel_twin(
        "INSERT INTO parcel SELECT n, '2021-01-10'::date + n % 40, repeat('x', 200), n FROM generate_series(100, 30000) n",
    );
    twin.same(
        "ALTER TABLE parcel ALTER kg TYPE text USING 'kg ' || kg, ADD seq int GENERATED ALWAYS AS (length(depot)) STORED",
    );
    assert!(twin.tiered.cold_heap_bytes("parcel").unwrap() < 1_000_000, "the rows stayed off the local disk");
    assert_eq!(twin.tiered.checksum("parcel"), twin.plain.checksum("parcel"));
    twin.same_error("ALTER TABLE parcel ALTER id TYPE int USING id / 100", "23505");

    twin.tiered.flush("parcel");
    twin.tiered.assert_iceberg_agrees("parcel", "id, kg, seq");
}

#[test]
fn changes_to_a_type_reach_old_files() {
    let twin = parcel_twin(
        "CREATE TYPE size AS ENUM ('small', 'large'); CREATE TYPE spot AS (x int, y int); CREATE DOMAIN score AS int;
         ALTER TABLE parcel ADD size size, ADD sizes size[], ADD spot spot, ADD score score;
         UPDATE parcel SET size = 'small', sizes = '{small,large}', spot = (id, 7), score = 5 - id",
    );
    same_without_rewriting(
        &twin,
        "ALTER TYPE size RENAME VALUE 'small' TO 'tiny'; ALTER TYPE size ADD VALUE 'small';
         ALTER TYPE spot DROP ATTRIBUTE x; ALTER TYPE spot ADD ATTRIBUTE x text; ALTER TYPE spot RENAME ATTRIBUTE y TO lat",
    );
    twin.same("SELECT size, count(*) FROM parcel WHERE size <> 'small' GROUP BY 1");
    twin.same_error("ALTER DOMAIN score ADD CHECK (VALUE < 4)", "23514");

    twin.tiered.archive("parcel");
    let seen = twin.tiered.iceberg("parcel", "id, size, sizes, spot").rows;
    assert_eq!(seen[0], r#"1|tiny|["tiny","large"]|{"lat":7,"x":null}"#);
}

#[test]
fn a_column_that_goes_with_its_type_takes_nothing_else() {
    let twin = parcel_twin("CREATE DOMAIN due AS date; ALTER TABLE parcel ADD due due DEFAULT '2021-01-01'");
    twin.tiered.run("SELECT coldfront.alter_tiered_table('parcel', sort_by => '{due,id}')");
    twin.same("DROP DOMAIN due CASCADE; UPDATE parcel SET kg = 1; SELECT * FROM parcel");
    twin.tiered.flush("parcel");
    assert_eq!(twin.tiered.rows("TABLE parcel_hot"), ["4|2021-03-15 00:00:00+00|east|1"]);
}

#[test]
fn a_default_out_of_range_is_clamped_or_kept_in_existing_rows() {
    for (mode, stored, published) in [("clamp", "9999-12-31|NULL", 3), ("keep", "infinity|{{a}}", 0)] {
        let db = cold_parcel("");
        db.run(&format!(
            r#"ALTER TABLE parcel OPTIONS (SET out_of_range_values '{mode}');
               ALTER TABLE parcel ADD due date DEFAULT 'infinity', ADD grid text[] COLLATE "C" DEFAULT '{{{{a}}}}';
               CALL coldfront.archive('parcel')"#
        ));
        assert_eq!(db.value("SELECT DISTINCT due, grid FROM parcel"), stored);
        assert_eq!(db.value("SELECT count(*), min(pg_collation_for(grid)) FROM parcel_cold"), r#"3|"C""#);
        assert_eq!(db.iceberg("parcel", "id").rows.len(), published);
    }
}

#[test]
fn a_rename_works_while_triggers_are_pending() {
    let twin = parcel_twin(
        "CREATE TABLE site (name text PRIMARY KEY); ALTER TABLE parcel ADD site text REFERENCES site INITIALLY DEFERRED",
    );
    twin.same(
        "BEGIN; UPDATE parcel SET site = 'hub'; ALTER TABLE parcel RENAME sent TO posted; INSERT INTO site VALUES ('hub'); COMMIT",
    );
    assert_eq!(guards(&twin.tiered, "parcel_jan"), ["posted"]);
}
