//! Logical replication, with cold rows on either side.

use crate::fixtures::{PARCEL, more_parcels};
use crate::harness::{Database, literal, wait_until};

fn publisher(script: &str) -> Database {
    let db = Database::private(&["wal_level = logical", "wal_retrieve_retry_interval = '50ms'"]);
    db.run(&format!("{PARCEL} {script}"));
    db
}

/// Both are on one server, so the slot must be made first.
fn subscribe(subscriber: &Database, publisher: &Database, copies: bool) {
    publisher.run(
        "CREATE PUBLICATION everything FOR ALL TABLES; SELECT pg_create_logical_replication_slot('copy', 'pgoutput')",
    );
    let source = literal(&publisher.address.conninfo());
    subscriber.run(&format!("CREATE SUBSCRIPTION copy CONNECTION {source} PUBLICATION everything WITH (create_slot = false, copy_data = {copies})"));
}

fn assert_converges(subscriber: &Database, publisher: &Database) {
    wait_until("the subscriber has the publisher's rows", || {
        assert!(!publisher.server().log().contains("ERROR"), "{}", publisher.server().log());
        subscriber.checksum("parcel") == publisher.checksum("parcel")
    });
}

const WRITES: &str = "
    UPDATE parcel SET kg = 11 WHERE id = 1;
    UPDATE parcel SET id = 7, depot = (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 500) n) WHERE id = 2;
    UPDATE parcel SET depot = 'late' WHERE id = 3;
    UPDATE parcel SET sent = '2021-04-01' WHERE id = 100;
    DELETE FROM parcel WHERE id BETWEEN 150 AND 160;
    INSERT INTO parcel VALUES (101, '2021-01-02 00:00:01', 'again', 0) ON CONFLICT (id, sent) DO UPDATE SET kg = -1";

#[test]
fn moving_rows_is_no_change_and_an_update_is_an_update() {
    let db = publisher(
        "ALTER TABLE parcel_jan REPLICA IDENTITY FULL; UPDATE parcel SET depot = repeat(md5(depot), 40000) WHERE id = 2",
    );
    db.register("parcel");
    db.run("SELECT pg_create_logical_replication_slot('changes', 'test_decoding')");
    let changes = || {
        db.rows("SELECT left(data, 230) FROM pg_logical_slot_get_changes('changes', NULL, NULL) WHERE data LIKE 'table public.%'")
    };
    db.run("CALL coldfront.archive('parcel'); CALL coldfront.restore_partition('parcel_feb'); CALL coldfront.archive_partition('parcel_feb')");
    assert_eq!(changes(), [""; 0]);

    db.run("BEGIN; DECLARE early CURSOR FOR SELECT kg FROM parcel WHERE id = 3; UPDATE parcel SET kg = 5 WHERE id = 3");
    assert_eq!(
        (db.value("FETCH ALL early"), db.value("SELECT kg FROM parcel WHERE id = 3")),
        ("NULL".into(), "5".into())
    );
    db.run("COMMIT; DELETE FROM parcel WHERE id = 2; UPDATE parcel SET kg = 11 WHERE id = 1");
    let seen = changes();
    assert!(seen.len() == 3 && seen[1].starts_with("table public.parcel_jan: DELETE: id[integer]:2 "), "{seen:?}");
    assert!(
        seen[0].starts_with("table public.parcel_feb: UPDATE: id[integer]:3 ") && seen[0].ends_with("kg[integer]:5"),
        "{seen:?}"
    );
    assert!(
        seen[2].contains("UPDATE: old-key: id[integer]:1 ") && seen[2].contains("kg[integer]:10 new-tuple"),
        "{seen:?}"
    );
    db.fails("INSERT INTO parcel VALUES (3, '2021-02-10')", "23505");

    db.flush("parcel");
    assert_eq!(changes(), [""; 0]);
}

#[test]
fn a_publication_of_all_tables_reaches_a_subscriber_without_the_extension() {
    let db = publisher(&more_parcels(500));
    db.tier("parcel");
    let subscriber = db.sibling("subscriber", "");
    subscriber.run(&format!("{PARCEL} TRUNCATE parcel"));
    subscribe(&subscriber, &db, true);
    assert_eq!(db.rows("SELECT DISTINCT schemaname FROM pg_publication_tables"), ["public"]);
    assert_converges(&subscriber, &db);

    db.run(WRITES);
    db.archive("parcel");
    // Large enough to stream to files, were no one listening.
    db.run("ALTER TABLE parcel_jan REPLICA IDENTITY FULL; ALTER TABLE parcel DROP CONSTRAINT parcel_pkey");
    db.run("INSERT INTO parcel SELECT n, '2021-01-09', repeat('x', 1000), n FROM generate_series(1000, 20000) n");
    assert_converges(&subscriber, &db);
}

#[test]
fn a_subscriber_applies_changes_to_its_cold_rows() {
    let whole_rows = "ALTER TABLE parcel_jan REPLICA IDENTITY FULL; ALTER TABLE parcel_feb REPLICA IDENTITY FULL; ALTER TABLE parcel_now REPLICA IDENTITY FULL;";
    let keyless = "ALTER TABLE parcel DROP CONSTRAINT parcel_pkey;";
    for (on_publisher, on_subscriber) in [
        ("", String::new()),
        (whole_rows, keyless.into()),
        (whole_rows, format!("{keyless} CREATE INDEX ON parcel (kg, sent)")),
    ] {
        let db = publisher(&format!("{} {on_publisher}", more_parcels(500)));
        let subscriber = db.sibling("subscriber", "");
        subscriber.run(&format!("CREATE EXTENSION coldfront; {PARCEL} {} {on_subscriber}", more_parcels(500)));
        subscriber.tier("parcel");
        subscribe(&subscriber, &db, false);
        db.run(WRITES);
        assert_converges(&subscriber, &db);
    }
}
