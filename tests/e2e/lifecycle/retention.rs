//! Partitions that passes drop.

use super::{KEEP_NOTHING, leaves, register, registration, status, stored_under};
use crate::fixtures::{PARCEL_COLUMNS, cold_parcel, hot_parcel};
use crate::harness::{Client, Database};

/// A retention period that reaches back to this day of 2021.
fn back_to(db: &Client, day: &str) -> String {
    format!("retention_period => '{}'", db.value(&format!("SELECT now() - timestamptz '2021-{day}'")))
}

fn expire_january(db: &Client) {
    db.run(&format!("SELECT coldfront.alter_tiered_table('parcel', {}, confirm_drop => true)", back_to(db, "02-28")));
}

fn ids(db: &Client) -> String {
    db.value("SELECT string_agg(id::text, ' ' ORDER BY id) FROM parcel")
}

#[test]
fn only_a_partition_that_is_wholly_older_goes_and_then_its_files() {
    let db = cold_parcel("");
    expire_january(&db);
    let notices = db.run("CALL coldfront.archive('parcel')").notices;
    assert!(notices.iter().any(|notice| notice.message.starts_with("dropped \"parcel_jan\"")), "{notices:?}");
    assert_eq!((ids(&db), db.value("SELECT to_regclass('parcel_jan')")), ("3 4".into(), "NULL".into()));
    db.assert_iceberg_agrees("parcel", PARCEL_COLUMNS);
    assert_eq!(stored_under(&db, "data").len(), 2);

    db.run(KEEP_NOTHING);
    db.archive("parcel");
    assert_eq!(stored_under(&db, "data"), super::live_files(&db));
}

#[test]
fn a_hot_partition_expires_without_being_archived() {
    let db = hot_parcel("");
    register(&db, "parcel", &format!("{}, confirm_drop => true", back_to(&db, "02-28")));
    db.archive("parcel");
    assert_eq!((ids(&db), stored_under(&db, "data").len()), ("3 4".into(), 1));
}

#[test]
fn a_wide_partition_with_young_rows_stays() {
    let db = Database::new();
    db.run(
        "CREATE TABLE toll (paid date) PARTITION BY RANGE (paid);
         CREATE TABLE toll_old PARTITION OF toll FOR VALUES FROM ('2001-01-01') TO ('2999-01-01');
         INSERT INTO toll VALUES ('2002-06-01'), (current_date)",
    );
    register(&db, "toll", "retention_period => '1 year', partition_period => '1 month'");
    db.archive("toll");
    assert_eq!(db.number("SELECT count(*) FROM toll"), 2);
}

#[test]
fn an_idle_table_survives_losing_every_partition() {
    let db = hot_parcel("DROP TABLE parcel_now");
    let policy =
        "hot_period => '1 day', retention_period => '1 month', partition_period => '1 month', confirm_drop => true";
    register(&db, "parcel", policy);
    db.archive("parcel");
    db.archive("parcel");
    db.run("INSERT INTO parcel VALUES (5, now(), 'west', 1)");
    assert_eq!((ids(&db), status(&db)), ("5".into(), "ok".into()));
    assert!(leaves(&db, "parcel").len() <= 6);
}

#[test]
fn dropping_rows_at_once_must_be_confirmed() {
    let db = hot_parcel("");
    let refusal = db.fails(&registration("parcel", &back_to(&db, "03-02")), "22023");
    assert!(
        refusal.detail.contains("2, of which the newest is \"parcel_feb\"") && refusal.hint.contains("confirm_drop")
    );
    db.fails(&registration("parcel", "hot_period => '0', retention_period => '30'"), "22023").mentions("would drop");

    register(&db, "parcel", &format!("{}, confirm_drop => true", back_to(&db, "02-02")));
    let alter = |arguments: &str| format!("SELECT coldfront.alter_tiered_table('parcel', {arguments})");
    db.run(&alter(&back_to(&db, "02-03")));
    db.fails(&alter(&back_to(&db, "03-02")), "22023");
    db.run(&alter("enabled => false"));
    db.fails(&alter("enabled => true"), "22023").mentions("would drop");
    db.run("TRUNCATE parcel_jan");
    db.run(&alter("enabled => true"));
}

#[test]
fn a_period_that_is_too_short_is_refused() {
    let db = hot_parcel("");
    for (policy, cause) in [
        ("retention_period => '30'", "hot_period"),
        ("hot_period => '1 year', retention_period => '12 months'", "hot_period"),
        ("hot_period => '0', retention_period => '30', partition_period => '1 day'", "partition_period"),
        ("retention_period => '-1 year'", "between"),
    ] {
        db.fails(&registration("parcel", &format!("{policy}, confirm_drop => true")), "22023").mentions(cause);
    }
}

#[test]
fn the_parent_is_not_locked_and_older_queries_finish() {
    let db = cold_parcel("");
    expire_january(&db);
    let (reader, writer, pass) = (db.connect(), db.connect(), db.connect());
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM parcel");
    writer.run("BEGIN; INSERT INTO parcel VALUES (5, now(), 'west', 1)");
    pass.run("SET coldfront.lock_budget = '60s'");
    pass.send("CALL coldfront.archive('parcel')");
    assert!(pass.is_blocked());
    assert_eq!((ids(&db), ids(&reader)), ("3 4".into(), "1 2 3 4".into()));
    reader.run("COMMIT");
    pass.collect().expect_success("the pass");
    writer.run("COMMIT");
    assert_eq!((ids(&db), leaves(&db, "parcel").len()), ("3 4 5".into(), 2));
}

#[test]
fn a_drop_that_was_interrupted_is_finished() {
    let db = cold_parcel("");
    expire_january(&db);
    let (reader, pass) = (db.connect(), db.connect());
    reader.run("BEGIN; SELECT count(*) FROM parcel");
    pass.run("SET coldfront.lock_budget = '60s'");
    pass.send("CALL coldfront.archive('parcel')");
    assert!(pass.is_blocked());
    db.run(&format!("SELECT pg_cancel_backend({})", pass.pid()));
    pass.collect().expect_error("the pass", "57014");
    reader.run("COMMIT");
    db.archive("parcel");
    assert_eq!(db.value("SELECT to_regclass('parcel_jan')"), "NULL");
    db.assert_iceberg_agrees("parcel", PARCEL_COLUMNS);
}

#[test]
fn what_depends_on_a_partition_keeps_it_and_its_rows() {
    let dependents = [
        ("CREATE VIEW january AS TABLE parcel_jan", "DROP VIEW january", "2BP01"),
        ("CREATE TABLE copies (whole parcel_jan)", "DROP TABLE copies", "2BP01"),
        (
            "CREATE TABLE claim (id int, sent timestamptz, FOREIGN KEY (id, sent) REFERENCES parcel ON DELETE CASCADE);
             INSERT INTO claim VALUES (1, '2021-01-05')",
            "DELETE FROM claim",
            "23503",
        ),
    ];
    for (dependent, remedy, sqlstate) in dependents {
        let db = cold_parcel("");
        db.run(dependent);
        let both =
            format!("SELECT coldfront.alter_tiered_table('parcel', {}, confirm_drop => true)", back_to(&db, "03-02"));
        db.run(&both);
        assert!(db.fails("CALL coldfront.archive('parcel')", sqlstate).hint.contains("parcel_jan"));
        assert_eq!((ids(&db), status(&db)), ("1 2 4".into(), "failing".into()));
        db.run(remedy);
        db.archive("parcel");
        assert_eq!((ids(&db), status(&db)), ("4".into(), "ok".into()));
    }
}
