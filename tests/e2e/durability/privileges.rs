//! Tiering gives no one a right that they lacked, and asks for none.

use crate::fixtures::{PARCEL, hot_parcel};
use crate::harness::{Client, Database};

/// `owner` has made the table, and `other` is a stranger.
fn with_owner() -> (Database, Client, Client) {
    let db = Database::new();
    db.run("CREATE ROLE owner LOGIN; CREATE ROLE other LOGIN; GRANT CREATE ON SCHEMA public TO owner");
    let (owner, other) = (db.connect_as("owner"), db.connect_as("other"));
    owner.run(PARCEL);
    (db, owner, other)
}

#[test]
fn only_its_owner_manages_a_table() {
    let (_db, owner, other) = with_owner();
    owner.run("GRANT ALL ON parcel, parcel_jan TO other");
    other.fails("SELECT coldfront.register_tiered_table('parcel')", "42501");
    owner.tier("parcel");
    for call in [
        "archive('parcel')",
        "compact('parcel')",
        "archive_partition('parcel_jan')",
        "restore_partition('parcel_jan')",
        "unregister_tiered_table('parcel')",
    ] {
        other.fails(&format!("CALL coldfront.{call}"), "42501");
    }
    for function in [
        "alter_tiered_table('parcel', enabled => false)",
        "verify('parcel')",
        "plan('parcel')",
        "claim_storage('parcel')",
    ] {
        other.fails(&format!("SELECT coldfront.{function}"), "42501");
    }
    other.fails("SECURITY LABEL FOR coldfront ON TABLE parcel IS '{}'", "42501");
    owner.fails("SET coldfront.max_threads = 257", "22023");
    owner.fails("SET coldfront.warehouse = 'file:///tmp'", "42501");
    owner.run("CALL coldfront.restore_partition('parcel_jan'); CALL coldfront.unregister_tiered_table('parcel')");
}

#[test]
fn a_strangers_view_is_not_taken_for_one_of_the_tables_own() {
    let (db, owner, other) = with_owner();
    db.run("GRANT CREATE ON SCHEMA public TO other");
    owner.run("CREATE TABLE logs (id int) USING iceberg; CREATE TABLE wages AS SELECT 1 AS amount");
    other.run(
        "CREATE VIEW of_logs AS SELECT amount FROM wages LEFT JOIN logs coldfront_hot ON true;
         CREATE VIEW of_parcel AS SELECT amount FROM wages LEFT JOIN parcel coldfront_cold ON true",
    );
    owner.run("GRANT SELECT ON logs, parcel TO other");
    other.fails("TABLE of_logs", "42501");
    owner.tier("parcel");
    other.fails("TABLE of_parcel", "42501");
    assert_eq!(other.number("SELECT count(*) FROM parcel_cold"), 3);

    db.run("CREATE ROLE heir; ALTER TABLE parcel OWNER TO heir, ADD fee int");
    let owners = "SELECT viewname, viewowner FROM pg_views WHERE schemaname = 'public' ORDER BY 1";
    assert_eq!(db.rows(owners), ["of_logs|other", "of_parcel|other", "parcel_cold|heir", "parcel_hot|heir"]);
    assert_eq!(db.run("TABLE parcel_cold").columns, db.run("TABLE parcel").columns);
}

#[test]
fn an_application_needs_no_new_grant() {
    let (db, owner, other) = with_owner();
    owner.run("GRANT SELECT, INSERT, UPDATE, DELETE ON parcel TO other");
    owner.tier("parcel");
    db.run("REVOKE USAGE ON SCHEMA coldfront FROM PUBLIC");
    other.run(
        "SET coldfront.pushdown = always; INSERT INTO parcel VALUES (5, '2021-01-06', 'west', 1); UPDATE parcel SET kg = 2 WHERE id = 1;
         DELETE FROM parcel WHERE id = 2; SELECT FROM parcel FOR UPDATE",
    );
    assert_eq!(other.value("SELECT count(*), sum(kg) FROM parcel_cold"), "3|3");
}

#[test]
fn a_stranger_learns_nothing_of_the_rows() {
    let (db, owner, other) = with_owner();
    owner.run("UPDATE parcel SET depot = 'confidential'; GRANT INSERT (id, sent), SELECT (kg) ON parcel TO other");
    owner.tier("parcel");
    for view in db.rows(
        "SELECT oid::regclass FROM pg_class WHERE relnamespace = 'coldfront'::regnamespace AND relkind IN ('v', 'm')
         EXCEPT SELECT 'coldfront.pushed_functions'",
    ) {
        assert!(other.attempt(&format!("TABLE {view}")).values.is_empty(), "{view} shows a stranger something");
    }
    db.run("ANALYZE");
    assert_eq!(other.number("SELECT count(*) FROM pg_stats WHERE schemaname = 'coldfront'"), 0);
    other.fails("EXPLAIN SELECT max(depot) FROM parcel", "42501");
    other.fails("SELECT depot FROM parcel_cold", "42501");
    assert_eq!(other.fails("INSERT INTO parcel (id, sent) VALUES (1, '2021-01-05')", "23505").detail, "");
    let plan =
        other.rows("SET coldfront.pushdown = always; EXPLAIN (ANALYZE, VERBOSE) SELECT sum(kg) FROM parcel").join("\n");
    assert!(!plan.contains("confidential") && !plan.contains("file://"), "{plan}");
}

#[test]
fn an_owners_code_never_runs_with_the_callers_rights() {
    let (db, owner, _other) = with_owner();
    owner.run(
        "CREATE FUNCTION witness(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
             IF current_user <> 'owner' THEN RAISE 'ran as %', current_user; END IF;
             BEGIN
                 SET ROLE postgres;
                 RAISE 'became a superuser';
             EXCEPTION WHEN insufficient_privilege OR feature_not_supported THEN
                 RETURN n;
             END;
         END $$;
         CREATE INDEX ON parcel (witness(kg));
         CREATE FUNCTION trap(oid, oid) RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN RAISE 'a look-alike ran'; END $$;
         CREATE OPERATOR public.= (leftarg = oid, rightarg = oid, function = trap);
         CREATE FUNCTION public.clock_timestamp() RETURNS timestamptz LANGUAGE plpgsql AS $$ BEGIN RAISE 'a look-alike ran'; END $$",
    );
    owner.register("parcel");
    db.run("SET search_path = public, pg_catalog");
    crate::fixtures::before_the_swap(
        &db,
        "CALL coldfront.archive_partition('parcel_jan')",
        "parcel_jan",
        |holder, _| {
            holder.run("SET LOCAL ROLE owner; UPDATE parcel_jan SET kg = 7");
        },
    );
    db.run("CALL coldfront.archive('parcel'); CALL coldfront.restore_partition('parcel_jan'); CALL coldfront.unregister_tiered_table('parcel')");
    assert_eq!(owner.number("SELECT sum(kg) FROM parcel"), 54);
}

#[test]
fn without_preloading_cold_rows_are_refused_and_hot_ones_are_not_harmed() {
    let mut db = Database::private(&[]);
    db.run(PARCEL);
    db.tier("parcel");
    let expected = db.checksum("parcel");
    for (libraries, is_preloaded) in [("", false), ("coldfront", true)] {
        db.server().stop();
        db.server().configure(&[&format!("shared_preload_libraries = '{libraries}'")]);
        db.server().start();
        db.reconnect();
        if is_preloaded {
            assert_eq!(db.checksum("parcel"), expected);
            continue;
        }
        // Twice, since a library that failed to start stays mapped.
        for statement in [
            "TABLE parcel",
            "TABLE parcel",
            "DELETE FROM parcel_jan",
            "COPY parcel_jan TO STDOUT",
            "REFRESH MATERIALIZED VIEW coldfront.data_file",
        ] {
            db.fails(statement, "55000").mentions("shared_preload_libraries");
        }
        assert_eq!(db.value("SELECT id FROM parcel_now"), "4");
    }
}

#[test]
fn a_read_only_transaction_cannot_register() {
    let db = hot_parcel("SET default_transaction_read_only = on");
    db.fails("SELECT coldfront.register_tiered_table('parcel')", "25006");
}
