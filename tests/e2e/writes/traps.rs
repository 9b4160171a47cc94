//! Places where PostgreSQL assumes that a table's rows are all in its heap and all in its indexes.

use crate::fixtures::{cold_parcel, hot_parcel, more_parcels, parcel_twin};
use crate::harness::Database;

const DEFERRED_KEY: &str = "ALTER TABLE parcel_jan ADD UNIQUE (kg) DEFERRABLE INITIALLY DEFERRED";
const DEFERRED_DUPLICATE: &str = "BEGIN; INSERT INTO parcel VALUES (5, '2021-01-06', 'west', 10)";
const UPSERT: &str = "INSERT INTO parcel VALUES (1, '2021-01-05', 'north', 1)
                      ON CONFLICT (id, sent) DO UPDATE SET kg = parcel.kg + 1";

#[test]
fn an_upsert_may_collide_on_a_second_unique_index() {
    let twin = parcel_twin("CREATE UNIQUE INDEX ON parcel (depot, sent)");
    twin.same("INSERT INTO parcel VALUES (2, '2021-01-20', 'South') ON CONFLICT (depot, sent) DO NOTHING");
    assert_eq!(twin.same(&format!("{UPSERT} RETURNING kg")).value(), "11");
}

#[test]
fn reindex_does_not_validate_a_unique_index_over_duplicates() {
    let twin = parcel_twin("UPDATE parcel SET kg = 1");
    twin.same_error("CREATE UNIQUE INDEX CONCURRENTLY one_weight ON parcel_jan (kg)", "23505");
    twin.same_error("REINDEX INDEX one_weight", "23505");
    assert_eq!(twin.same("SELECT indisvalid FROM pg_index WHERE indexrelid = 'one_weight'::regclass").value(), "f");
}

#[test]
fn a_unique_check_reads_no_file_while_it_holds_an_index_page() {
    let db = cold_parcel(DEFERRED_KEY);
    let files = db.rows("SELECT path FROM coldfront.files");
    db.run(DEFERRED_DUPLICATE);
    for url in files {
        std::fs::write(url.trim_start_matches("file://"), "").unwrap();
    }
    db.fails("COMMIT", "23505");
}

#[test]
fn key_share_locks_neither_block_an_update_nor_get_lost_by_it() {
    let db = cold_parcel("CREATE TABLE claim (id int, sent timestamptz, FOREIGN KEY (id, sent) REFERENCES parcel)");
    let (first, second) = (db.connect(), db.connect());
    for session in [&first, &second] {
        session.run("BEGIN; INSERT INTO claim VALUES (1, '2021-01-05')");
    }
    first.send("UPDATE parcel SET kg = 11 WHERE id = 1");
    assert!(!first.is_blocked());
    assert_eq!(first.collect().tag, "UPDATE 1");
    first.run("DELETE FROM claim; COMMIT");

    let delete = "DELETE FROM parcel WHERE id = 1";
    db.send(delete);
    assert!(db.is_blocked());
    second.run("COMMIT");
    db.collect().expect_error(delete, "23503");
}

#[test]
fn waiters_on_a_row_are_served_in_order() {
    let db = cold_parcel("");
    let lock = "SELECT FROM parcel WHERE id = 1 FOR UPDATE";
    db.run(&format!("BEGIN; {lock}"));
    let waiters: Vec<_> = (0..4).map(|_| db.connect()).collect();
    for waiter in &waiters {
        waiter.run("BEGIN");
        waiter.send(lock);
        assert!(waiter.is_blocked());
    }
    db.run("COMMIT");
    for waiter in &waiters {
        crate::harness::wait_until("a waiter is served", || waiters.iter().any(|waiter| waiter.has_finished()));
        assert!(waiter.has_finished(), "a later waiter overtook");
        waiter.collect().expect_success(lock);
        waiter.run("COMMIT");
    }
}

#[test]
fn a_concurrent_index_build_survives_writes_to_cold_keys() {
    for build in ["CREATE UNIQUE INDEX CONCURRENTLY ON parcel_jan (depot)", "REINDEX TABLE CONCURRENTLY parcel_jan"] {
        let db = cold_parcel("");
        let (first, second, builder) = (db.connect(), db.connect(), db.connect());
        let hold = "BEGIN; LOCK TABLE parcel_jan IN ROW EXCLUSIVE MODE";
        first.run(hold);
        builder.send(build);
        assert!(builder.is_blocked());
        second.run(hold);
        first.run("COMMIT");
        db.wait_for("SELECT count(*) > 0 FROM pg_index WHERE indisready AND NOT indisvalid");

        second.run("INSERT INTO parcel_jan VALUES (2, '2021-01-20', 'South') ON CONFLICT DO NOTHING");
        second.run("UPDATE parcel SET kg = 11 WHERE id = 1; COMMIT");
        builder.collect().expect_success(build);
        assert_eq!(db.number("SELECT count(*) FROM pg_index WHERE NOT indisvalid"), 0);
        db.fails("INSERT INTO parcel VALUES (2, '2021-01-20', 'South')", "23505");
        assert_eq!(db.value(&format!("{UPSERT} RETURNING kg")), "12");
    }
}

#[test]
fn cluster_by_index_scan_copes_with_entries_for_cold_rows() {
    let twin = parcel_twin("");
    twin.same("INSERT INTO parcel VALUES (2, '2021-01-20'), (5, '2021-01-06') ON CONFLICT DO NOTHING");
    twin.same("SET enable_sort = off; CLUSTER parcel_jan USING parcel_jan_pkey; TABLE parcel");
    twin.same_error("INSERT INTO parcel VALUES (2, '2021-01-20')", "23505");
}

#[test]
fn analyze_samples_cold_rows_without_reading_blocks_that_do_not_exist() {
    let twin = parcel_twin(&more_parcels(20_000));
    twin.same(
        "SET maintenance_io_concurrency = 100; SET track_activities = off; ANALYZE parcel;
         SELECT relname, reltuples FROM pg_class WHERE relname IN ('parcel', 'parcel_jan');
         SELECT tablename, attname, null_frac, n_distinct, histogram_bounds::text FROM pg_stats WHERE tablename ~ '^parcel'",
    );
}

#[test]
fn an_index_is_not_built_over_a_cold_row_that_it_could_not_hold() {
    let twin = parcel_twin(
        "UPDATE parcel SET depot = (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 200) n) WHERE id = 2",
    );
    twin.same_error("CREATE INDEX ON parcel ((100 / (kg - 10)))", "22012");
    twin.same_error("CREATE INDEX ON parcel (id) WHERE 100 / (kg - 10) > 0", "22012");
    twin.same_error("CREATE INDEX ON parcel (depot)", "54000");
}

#[test]
fn xmax_tells_an_upserts_update_from_its_insert() {
    let twin = parcel_twin("");
    let upsert = "INSERT INTO parcel_jan VALUES (1, '2021-01-05'), (5, '2021-01-06')
                  ON CONFLICT (id, sent) DO UPDATE SET kg = 0 RETURNING id, xmax = 0";
    assert_eq!(twin.same(upsert).rows(), ["1|f", "5|t"]);
}

#[test]
fn serializable_catches_write_skew_on_cold_rows() {
    for write in ["UPDATE parcel SET kg = 0 WHERE id = $", "DELETE FROM parcel WHERE id = $"] {
        let db = cold_parcel("");
        let sessions = [db.connect(), db.connect()];
        for session in &sessions {
            session.run("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT sum(kg) FROM parcel_jan");
        }
        let mut outcomes = Vec::from([0, 1].map(|n| sessions[n].attempt(&write.replace('$', &(n + 1).to_string()))));
        outcomes.extend(sessions.iter().map(|session| session.attempt("COMMIT")));
        assert_eq!(outcomes.iter().filter_map(|outcome| outcome.sqlstate()).collect::<Vec<_>>(), ["40001"], "{write}");
    }
}

#[test]
fn waiting_behind_two_updates_loses_neither() {
    let db = cold_parcel("");
    let (locker, writer) = (db.connect(), db.connect());
    db.run("BEGIN; SELECT FROM parcel WHERE id = 1 FOR UPDATE; UPDATE parcel SET kg = kg + 1 WHERE id = 1");
    db.run("UPDATE parcel SET kg = kg + 1 WHERE id = 1");
    locker.send("SELECT id FROM parcel WHERE id = 1 FOR KEY SHARE");
    writer.send(
        "WITH twice AS (UPDATE parcel SET kg = kg + 100 WHERE id = 1)
         UPDATE parcel SET kg = kg + 100 WHERE id = 1 RETURNING kg",
    );
    assert!(locker.is_blocked() && writer.is_blocked());
    db.run("COMMIT");
    assert_eq!((locker.collect().value(), writer.collect().value()), ("1".into(), "112".into()));
    assert_eq!(db.value("SELECT kg FROM parcel WHERE id = 1"), "112");
}

#[test]
fn a_cursor_without_scroll_still_fetches_backward() {
    let twin = parcel_twin(&more_parcels(20_000));
    twin.same("DELETE FROM parcel WHERE id IN (1, 2); INSERT INTO parcel VALUES (50000, '2021-01-30')");
    twin.same_in_order(
        "BEGIN; DECLARE c CURSOR FOR SELECT id FROM parcel_jan WHERE id % 3 <> 0;
         FETCH 3 c; FETCH BACKWARD 2 c; MOVE ALL c; FETCH BACKWARD 9000 c; FETCH 2 c; FETCH BACKWARD ALL c; COMMIT",
    );
}

#[test]
fn a_flush_keeps_a_fast_default_in_rows_stored_elsewhere() {
    let twin = parcel_twin("");
    twin.same(
        "ALTER TABLE parcel ADD lane int DEFAULT 6;
         CREATE TABLE keepsake AS SELECT p AS kept FROM parcel_jan p;
         INSERT INTO parcel VALUES (5, '2021-01-06')",
    );
    twin.tiered.flush("parcel");
    twin.same(
        "SELECT (kept).lane FROM keepsake; TABLE parcel;
         SELECT attmissingval::text FROM pg_attribute WHERE attrelid = 'parcel_jan'::regclass AND attname = 'lane'",
    );
}

#[test]
fn a_unique_check_waits_for_no_lock_while_it_holds_an_index_page() {
    let db = cold_parcel(DEFERRED_KEY);
    let lock_the_catalog = db.value(
        "SELECT string_agg(format('REINDEX TABLE %s', oid::regclass), '; ') FROM pg_class
         WHERE relnamespace = 'coldfront'::regnamespace AND relhasindex",
    );
    db.run(DEFERRED_DUPLICATE);
    let locker = db.connect();
    locker.send(&format!("BEGIN; {lock_the_catalog}"));
    locker.is_blocked();
    // A wait under a page lock could not be interrupted, and would never time out.
    db.run("SET LOCAL lock_timeout = '50ms'");
    let check = db.attempt("SET CONSTRAINTS ALL IMMEDIATE");
    assert!(matches!(check.sqlstate(), Some("23505" | "55P03")), "{check}");
}

#[test]
fn unlogged_and_temporary_tables_cannot_be_cold() {
    let db = hot_parcel("");
    db.register("parcel");
    db.run("ALTER TABLE parcel_jan SET UNLOGGED");
    db.refuses("CALL coldfront.archive_partition('parcel_jan')").mentions("nlogged");
    db.run("CALL coldfront.archive_partition('parcel_feb')");
    db.fails("ALTER TABLE parcel_feb SET UNLOGGED", "0A000");
    assert_eq!(db.cold_leaves("parcel"), ["parcel_feb"]);

    let db = Database::new();
    db.fails("CREATE UNLOGGED TABLE t (n int) USING iceberg", "0A000");
    db.fails("CREATE TEMP TABLE t (n int) USING iceberg", "0A000");
}
