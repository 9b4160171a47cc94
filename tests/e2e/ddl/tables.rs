//! Whole tables and partitions are renamed, moved, attached, detached and dropped. The policy, the catalog entry, the
//! views and the guards follow, and block none of it.

use super::{files, guards, managed};
use crate::fixtures::{PARCEL, cold_parcel, parcel_twin};
use crate::harness::{Client, Database};

fn views(db: &Client) -> Vec<String> {
    db.rows("SELECT oid::regclass::text FROM pg_class WHERE relkind = 'v' AND relname ~ '_(hot|cold)$' ORDER BY 1")
}

#[test]
fn the_views_and_the_catalog_entry_follow_name_schema_and_owner() {
    let db = cold_parcel("CREATE SCHEMA depot; CREATE ROLE clerk");
    db.run("CREATE VIEW heavy AS SELECT id FROM parcel_cold WHERE kg > 15");
    db.run("ALTER TABLE parcel RENAME TO packet; ALTER TABLE packet SET SCHEMA depot; ALTER TABLE depot.packet OWNER TO clerk");

    assert_eq!(views(&db), ["depot.packet_cold", "depot.packet_hot"]);
    assert_eq!(db.rows("SELECT DISTINCT viewowner FROM pg_views WHERE schemaname = 'depot'"), ["clerk"]);
    assert_eq!(db.value("SELECT table_namespace, table_name FROM coldfront.iceberg_tables"), "depot|packet");
    db.assert_iceberg_agrees("depot.packet", "*");
    assert_eq!(db.value("TABLE heavy"), "2");
    db.run("REASSIGN OWNED BY clerk TO postgres; DROP ROLE clerk");
}

#[test]
fn a_taken_name_does_not_block_a_rename() {
    let db = cold_parcel("CREATE TABLE packet_hot ()");
    db.run("ALTER TABLE parcel RENAME TO packet").notices[0].mentions("packet_hot");
    assert_eq!(views(&db), ["packet_cold", "parcel_hot"]);
    db.run("DROP TABLE packet");
    assert!(views(&db).is_empty());
}

#[test]
fn long_names_that_start_alike_get_views_of_their_own() {
    let db = Database::new();
    for suffix in ["a", "b"] {
        let table = format!("{}{suffix}", "é".repeat(31));
        db.run(&format!("CREATE TABLE {table} (at date) PARTITION BY RANGE (at)"));
        db.register(&table);
    }
    assert_eq!(views(&db).len(), 4);
}

#[test]
fn the_views_follow_columns_and_grants_for_an_owner_who_cannot_create_them() {
    let db = cold_parcel("CREATE ROLE keeper LOGIN; CREATE ROLE clerk LOGIN");
    for table in ["parcel", "parcel_jan", "parcel_feb", "parcel_now"] {
        db.run(&format!("ALTER TABLE {table} OWNER TO keeper"));
    }
    let (keeper, clerk) = (db.connect_as("keeper"), db.connect_as("clerk"));
    clerk.fails("TABLE parcel_hot", "42501");
    clerk.fails("ALTER TABLE parcel DROP kg", "42501");
    clerk.fails("DROP TABLE parcel", "42501");

    keeper.run(
        "GRANT SELECT ON parcel TO clerk; ALTER TABLE parcel DROP depot, ALTER kg TYPE bigint USING kg * 1000;
         ALTER TABLE parcel RENAME kg TO grams; ALTER TABLE parcel ADD lane int DEFAULT 6",
    );
    let hot = clerk.run("TABLE parcel_hot");
    assert_eq!(
        hot.columns.iter().map(|column| column.name.as_str()).collect::<Vec<_>>(),
        ["id", "sent", "grams", "lane"]
    );
    assert_eq!(hot.value(), "4|2021-03-15 00:00:00+00|40000|6");

    keeper.run("REVOKE SELECT ON parcel FROM clerk");
    assert_eq!(db.value("SELECT has_table_privilege('clerk', 'parcel_cold', 'SELECT')"), "f");
    db.run("DROP ROLE clerk");
}

#[test]
fn only_a_users_own_view_blocks_a_change() {
    let db = cold_parcel("");
    db.run("CREATE VIEW heavy AS SELECT id FROM parcel_cold WHERE kg > 15");
    db.run("ALTER TABLE parcel ADD lane int; ALTER TABLE parcel RENAME kg TO weight");
    db.fails("ALTER TABLE parcel DROP weight", "2BP01").mentions("heavy");
    db.fails("DROP TABLE parcel", "2BP01").mentions("heavy");
    db.run("ALTER TABLE parcel DROP weight CASCADE");
    assert_eq!(db.value("SELECT to_regclass('heavy'), count(*) FROM parcel_cold"), "NULL|3");
}

#[test]
fn a_reader_of_a_view_is_not_deadlocked_by_a_new_column() {
    let db = cold_parcel("");
    let (holder, reader) = (db.connect(), db.connect());
    holder.run("BEGIN; TABLE parcel");
    db.send("ALTER TABLE parcel ADD lane int");
    assert!(db.is_blocked());
    reader.send("SELECT count(lane) FROM parcel_hot");
    assert!(reader.is_blocked());
    holder.run("COMMIT");
    db.collect().expect_success("ALTER TABLE");
    assert_eq!(reader.collect().value(), "0");
}

#[test]
fn a_new_partition_is_made_as_on_any_table() {
    let twin = parcel_twin("");
    twin.same("CREATE TABLE parcel_far PARTITION OF parcel FOR VALUES FROM ('2999-01-01') TO (MAXVALUE)");
    assert_eq!(twin.same("SELECT relkind FROM pg_class WHERE oid = 'parcel'::regclass").value(), "p");
    twin.tiered.fails("INSERT INTO parcel VALUES (5, 'infinity')", "23514").mentions("coldfront_guard_sent");
}

#[test]
fn any_table_can_be_attached_and_gets_its_guards() {
    let twin = parcel_twin("");
    twin.same(
        "CREATE TABLE parcel_old (kg int, depot text, sent timestamptz NOT NULL, id int NOT NULL) PARTITION BY LIST (id);
         CREATE TABLE parcel_old_rest PARTITION OF parcel_old DEFAULT;
         INSERT INTO parcel_old VALUES (1, 'old', '2020-01-01', 0);
         ALTER TABLE parcel ATTACH PARTITION parcel_old FOR VALUES FROM (MINVALUE) TO ('2021-01-01');
         CREATE TABLE stranger (id int)",
    );
    twin.same_error("ALTER TABLE parcel ATTACH PARTITION stranger DEFAULT", "42804");
    assert_eq!(guards(&twin.tiered, "parcel_old_rest"), ["sent"]);
    twin.tiered.flush("parcel");
    twin.same("SELECT tableoid::regclass::text, * FROM parcel");
    assert_eq!(twin.tiered.iceberg("parcel", "id, depot").rows[0], "0|old");
}

#[test]
fn a_detached_cold_partition_is_an_iceberg_table_until_it_is_attached_again() {
    for concurrently in ["", "CONCURRENTLY"] {
        let twin = parcel_twin("");
        let db = &twin.tiered;
        for leaf in ["parcel_jan", "parcel_now"] {
            twin.same(&format!("ALTER TABLE parcel DETACH PARTITION {leaf} {concurrently}"));
        }
        assert_eq!(managed(db), ["parcel", "parcel_jan"]);
        assert!(guards(db, "parcel_now").is_empty());

        twin.same("UPDATE parcel_jan SET kg = 0 WHERE id = 1; ALTER TABLE parcel_jan ADD lane int DEFAULT 6");
        for table in ["parcel", "parcel_jan"] {
            db.flush(table);
            db.assert_iceberg_agrees(table, "*");
        }

        twin.same(
            "ALTER TABLE parcel_jan DROP lane;
             ALTER TABLE parcel ATTACH PARTITION parcel_jan FOR VALUES FROM ('2021-01-01') TO ('2021-02-01');
             SELECT * FROM parcel",
        );
        assert_eq!(managed(db), ["parcel"]);
        db.flush("parcel");
        db.assert_iceberg_agrees("parcel", "*");
    }
}

#[test]
fn a_detached_partition_outlives_its_table() {
    let db = Database::private(&["coldfront.file_retention = 0"]);
    db.run(PARCEL);
    db.tier("parcel");
    db.run("ALTER TABLE parcel DETACH PARTITION parcel_jan; DROP TABLE parcel; CALL coldfront.archive(); CALL coldfront.archive()");
    assert_eq!(db.connect().rows("SELECT id FROM parcel_jan ORDER BY 1"), ["1", "2"]);
    db.assert_iceberg_agrees("parcel_jan", "*");
}

#[test]
fn a_copy_made_with_like_is_a_plain_table() {
    let twin = parcel_twin("");
    twin.same("CREATE TABLE copy (LIKE parcel INCLUDING ALL); CREATE TABLE leaf_copy (LIKE parcel_jan INCLUDING ALL)");
    twin.same("INSERT INTO copy VALUES (1, 'infinity'); INSERT INTO leaf_copy TABLE copy");
    assert_eq!(managed(&twin.tiered), ["parcel"]);
}

#[test]
fn maintenance_commands_keep_every_row() {
    let twin = parcel_twin("");
    twin.same("DELETE FROM parcel WHERE id = 2; UPDATE parcel SET kg = 0 WHERE id = 3");
    let before = files(&twin.tiered);
    for command in [
        "VACUUM FULL parcel",
        "CLUSTER parcel USING parcel_pkey",
        "REINDEX TABLE parcel",
        "REINDEX TABLE CONCURRENTLY parcel_jan",
        "BEGIN; TRUNCATE parcel; ROLLBACK",
    ] {
        twin.same(&format!("{command}; SELECT * FROM parcel"));
        twin.same_error("INSERT INTO parcel VALUES (1, '2021-01-05')", "23505");
    }
    assert_eq!(files(&twin.tiered), before);

    twin.same("TRUNCATE parcel_jan; SELECT * FROM parcel");
    twin.tiered.flush("parcel");
    twin.tiered.assert_iceberg_agrees("parcel", "*");
}

#[test]
fn dropped_files_wait_out_their_retention() {
    for drop in
        ["DROP TABLE parcel", "DROP SCHEMA public CASCADE", "TRUNCATE parcel", "DROP TABLE parcel_jan, parcel_feb"]
    {
        let db = cold_parcel("");
        let paths = files(&db);
        let remaining = || paths.iter().filter(|path| std::path::Path::new(&path["file://".len()..]).exists()).count();
        db.run(&format!("BEGIN; {drop}; ROLLBACK"));
        assert_eq!(db.number("SELECT count(*) FROM parcel_cold"), 3);

        db.run(&format!("{drop}; CALL coldfront.archive()"));
        assert_eq!((files(&db).len(), remaining()), (0, 2), "{drop}");
        assert_eq!(managed(&db).len(), db.rows("SELECT FROM pg_class WHERE relname = 'parcel'").len());
        db.run("SET coldfront.file_retention = 0; SET coldfront.snapshot_retention = 0");
        db.run("CALL coldfront.archive(); CALL coldfront.archive()");
        assert_eq!(remaining(), 0, "{drop}");
    }
}

#[test]
fn the_extension_cannot_be_dropped_while_rows_are_cold() {
    let db = cold_parcel("");
    db.fails("DROP EXTENSION coldfront", "2BP01");
    for statement in ["DROP EXTENSION coldfront CASCADE", "DROP SCHEMA coldfront CASCADE"] {
        db.fails(statement, "2BP01");
    }
    db.fails("DROP EXTENSION coldfront CASCADE", "2BP01").mentions("unregister_tiered_table");
    db.run("CALL coldfront.unregister_tiered_table('parcel'); DROP EXTENSION coldfront");
    assert_eq!(db.number("SELECT count(*) FROM parcel"), 4);
}

#[test]
fn errors_pass_through_the_hook_whole() {
    let db = cold_parcel("");
    let error = db.fails("DO $$ BEGIN ALTER TABLE parcel ADD CONSTRAINT light CHECK (kg < 15); END $$", "23514");
    assert_eq!(error.constraint, "light");
    db.run(
        "DO $$ BEGIN
             BEGIN ALTER TABLE parcel ALTER kg TYPE bigint, ALTER missing TYPE bigint; EXCEPTION WHEN undefined_column THEN END;
             ALTER TABLE parcel ALTER kg TYPE bigint USING kg * 2;
         END $$",
    );
    assert_eq!(db.value("SELECT count(*), sum(kg) FROM parcel_cold"), "3|60");
}
