//! Partitions that passes create.

use super::{leaves, register, registration, status};
use crate::harness::{Client, Database};

const TOLL: &str = "CREATE TABLE toll (paid timestamptz NOT NULL, gate int DEFAULT 7) PARTITION BY RANGE (paid);";
const MONTHLY: &str = "partition_period => '1 month', future_partitions => 2";

/// A statement that makes a partition between two times, which are SQL expressions.
fn partition(name: &str, from: &str, to: &str) -> String {
    format!("CREATE TABLE {name} PARTITION OF toll FOR VALUES FROM ({from}) TO ({to});")
}

fn month(offset: i32) -> String {
    format!("date_trunc('month', now()) + interval '{offset} months'")
}

fn bounds(db: &Client) -> Vec<String> {
    db.rows("SELECT pg_get_expr(relpartbound, oid) FROM pg_inherits JOIN pg_class ON oid = inhrelid WHERE inhparent = 'toll'::regclass ORDER BY 1")
}

/// The bounds between consecutive times of a series.
fn bounds_of(db: &Client, from: &str, to: &str, step: &str) -> Vec<String> {
    db.rows(&format!(
        "SELECT format('FOR VALUES FROM (%L) TO (%L)', t, t + '{step}') FROM generate_series({from}, {to}, '{step}') t ORDER BY 1"
    ))
}

#[test]
fn an_empty_table_gets_the_current_period_and_the_coming_ones() {
    for (period, unit, format) in [
        ("1 year", "year", "YYYY"),
        ("1 month", "month", "YYYY_MM"),
        ("1 week", "week", "YYYY_MM_DD"),
        ("1 day", "day", "YYYY_MM_DD"),
    ] {
        let db = Database::new();
        db.run(TOLL);
        register(&db, "toll", &format!("partition_period => '{period}'"));
        db.archive("toll");
        let start = format!("date_trunc('{unit}', now())");
        assert_eq!(bounds(&db), bounds_of(&db, &start, &format!("{start} + 3 * interval '{period}'"), period));
        let name = db.value(&format!("SELECT 'toll_p' || to_char({start}, '{format}')"));
        assert_eq!(db.value("INSERT INTO toll VALUES (now()) RETURNING tableoid::regclass"), name);

        assert!(db.run("CALL coldfront.archive('toll')").notices.is_empty());
        assert_eq!(leaves(&db, "toll").len(), 4);
    }
}

#[test]
fn gaps_are_filled_by_bounds_whatever_the_names() {
    let db = Database::new();
    db.run(&[TOLL, &partition("oldest", &month(-4), &month(-3)), &partition("next", &month(1), &month(2))].concat());
    let taken = db.value("SELECT 'toll_p' || to_char(now(), 'YYYY_MM')");
    db.run(&format!("CREATE TABLE {taken} ()"));
    register(&db, "toll", MONTHLY);
    db.archive("toll");
    assert_eq!(bounds(&db), bounds_of(&db, &month(-4), &month(2), "1 month"));
    assert!(leaves(&db, "toll").contains(&format!("{taken}_2")));
}

#[test]
fn periods_carry_on_from_the_existing_bounds() {
    let noon = "date_trunc('day', now() - interval '12 hours') + interval '12 hours'";
    let cases = [
        ("Europe/Berlin", "Europe/Berlin", month(0), "1 month", 13),
        ("Asia/Tokyo", "UTC", month(0), "1 month", 13),
        ("America/Phoenix", "Europe/Berlin", month(0), "1 month", 13),
        ("UTC", "America/New_York", "date_trunc('day', now())".into(), "1 day", 3),
        ("UTC", "UTC", "date_trunc('week', now() + '1 day') - interval '1 day'".into(), "7 days", 3),
        ("UTC", "UTC", noon.into(), "1 day", 3),
    ];
    for (bounds_zone, session_zone, start, period, future) in cases {
        let db = Database::new();
        let first = format!("{start} - interval '{period}'");
        db.run(&format!("SET TimeZone = '{bounds_zone}'; {TOLL} {}", partition("first", &first, &start)));
        let session = db.connect();
        session.run(&format!("SET TimeZone = '{session_zone}'"));
        register(&session, "toll", &format!("partition_period => '{period}', future_partitions => {future}"));
        session.run("SET TimeZone = 'Asia/Kolkata'; SET DateStyle = 'SQL, DMY'");
        session.archive("toll");
        let last = format!("{start} + {future} * interval '{period}'");
        assert_eq!(bounds(&db), bounds_of(&db, &first, &last, period), "{bounds_zone}, {session_zone}, {period}");
    }
}

#[test]
fn a_new_period_goes_back_to_the_calendar() {
    let db = Database::new();
    let (day, next) = (format!("{} + '9 days'", month(-1)), format!("{} + '10 days'", month(-1)));
    db.run(&[TOLL, &partition("daily", &day, &next)].concat());
    register(&db, "toll", MONTHLY);
    db.archive("toll");
    assert_eq!(bounds(&db)[2..], bounds_of(&db, &month(0), &month(2), "1 month"));
    db.run(&format!("INSERT INTO toll VALUES ({next})"));
}

#[test]
fn a_long_gap_is_filled_only_so_far_back() {
    let db = Database::new();
    db.run(&[TOLL, &partition("ancient", "MINVALUE", "'1971-01-01'")].concat());
    register(&db, "toll", "hot_period => '100 years', partition_period => '1 hour', future_partitions => 0");
    db.archive("toll");
    assert_eq!(leaves(&db, "toll").len(), 102);
}

#[test]
fn a_new_partition_is_like_one_that_its_owner_would_make() {
    let db = Database::new();
    let long = "Zoll über die Brücke; ".repeat(2) + "'und' noch mehr";
    let table = crate::harness::identifier(&long);
    db.run(&format!(
        "CREATE ROLE keeper LOGIN; GRANT CREATE ON SCHEMA public TO keeper; SET ROLE keeper;
         CREATE TABLE gate (id int PRIMARY KEY); INSERT INTO gate VALUES (7);
         CREATE TABLE {table} (id int GENERATED ALWAYS AS IDENTITY, dropped int, paid date DEFAULT now(),
                               gate int DEFAULT 7 REFERENCES gate, cents int CHECK (cents > 0),
                               euros numeric GENERATED ALWAYS AS (cents / 100.0) STORED, PRIMARY KEY (id, paid))
             PARTITION BY RANGE (paid);
         ALTER TABLE {table} DROP dropped, REPLICA IDENTITY FULL; RESET ROLE;
         SET default_table_access_method = iceberg"
    ));
    register(&db, &table, MONTHLY);
    db.archive(&table);
    let made = "SELECT DISTINCT relowner::regrole, relreplident, relhasindex, amname
                FROM pg_class c JOIN pg_am a ON a.oid = relam WHERE relispartition AND relkind = 'r'";
    assert_eq!(db.rows(made), ["keeper|f|t|heap"]);
    assert_eq!(db.value(&format!("INSERT INTO {table} (cents) VALUES (250) RETURNING id, round(euros, 1)")), "1|2.5");
    db.fails(&format!("INSERT INTO {table} (cents) VALUES (0)"), "23514");
    db.fails(&format!("INSERT INTO {table} (gate) VALUES (8)"), "23503");
}

#[test]
fn creating_waits_for_no_writer_or_reader() {
    let db = Database::new();
    db.run(&[TOLL, &partition("current", &month(0), &month(1))].concat());
    register(&db, "toll", MONTHLY);
    let writer = db.connect();
    writer.run("BEGIN; INSERT INTO toll VALUES (now()); SELECT count(*) FROM toll");
    db.archive("toll");
    writer.run(&format!("INSERT INTO toll VALUES ({}); COMMIT", month(2)));
    assert_eq!((leaves(&db, "toll").len(), status(&db)), (3, "ok".into()));
}

#[test]
fn rows_in_the_default_partition_hold_their_period_up() {
    let db = Database::new();
    db.run(&format!("{TOLL} CREATE TABLE rest PARTITION OF toll DEFAULT; INSERT INTO toll VALUES ({})", month(1)));
    register(&db, "toll", MONTHLY);
    db.archive("toll");
    assert_eq!((leaves(&db, "toll").len(), status(&db)), (2, "waiting".into()));
    assert!(db.value("SELECT reason FROM coldfront.tables").contains("default partition \"rest\""));
    db.run("DELETE FROM rest");
    db.archive("toll");
    assert_eq!((leaves(&db, "toll").len(), status(&db)), (4, "ok".into()));
}

#[test]
fn periods_that_cannot_work_are_refused() {
    let db = Database::new();
    db.run("CREATE TABLE toll (paid date) PARTITION BY RANGE (paid)");
    for policy in [
        "partition_period => '30'",
        "partition_period => '12 hours'",
        "partition_period => '1 month -1 day'",
        "partition_period => '11 years'",
        "partition_period => '1 day', future_partitions => 1001",
    ] {
        db.fails(&registration("toll", policy), "22023").mentions("partition");
    }
}
