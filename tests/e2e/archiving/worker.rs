//! The background archiver.

use crate::fixtures::{PARCEL, hot_parcel};
use crate::harness::{Client, Database, wait_until};

fn schedule_every_minute(session: &Client, table: &str) {
    session.run(&format!("SELECT coldfront.register_tiered_table('{table}', '1 day', schedule => '* * * * *')"));
}

/// A table `name` with one aged leaf, holding one row.
fn small_table(name: &str, due: &str) -> String {
    format!(
        "CREATE TABLE {name} (at date, due date) PARTITION BY RANGE (at);
         CREATE TABLE {name}_old PARTITION OF {name} FOR VALUES FROM (MINVALUE) TO ('2020-01-01');
         INSERT INTO {name} VALUES ('2019-01-01', '{due}');"
    )
}

/// A schedule fires once a minute at most, so this one test covers all that needs it to.
#[test]
fn it_runs_each_due_table_of_each_database_as_its_owner_and_then_leaves() {
    let db = Database::private(&["coldfront.run_schedules = on"]);
    let other = db.sibling("other", "");
    other.run(&format!("CREATE EXTENSION coldfront; {PARCEL}"));
    schedule_every_minute(&other, "parcel");

    db.run("CREATE ROLE keeper LOGIN; GRANT ALL ON SCHEMA public TO keeper");
    let keeper = db.connect_as("keeper");
    // A row that cannot be exported is indexed again by the pass, which runs the owner's function.
    keeper.run(&format!(
        "{}
         CREATE FUNCTION witness(date) RETURNS date IMMUTABLE LANGUAGE plpgsql AS
             $$ BEGIN RAISE LOG 'session of % ran as %.', session_user, current_user; RETURN $1; END $$;
         CREATE INDEX ON witnessed (witness(due));
         SELECT coldfront.register_tiered_table('witnessed', '1 day', schedule => '* * * * *', out_of_range_values => 'keep')",
        small_table("witnessed", "infinity")
    ));
    for (table, due) in [("broken", "infinity"), ("sound", "2020-01-01"), ("paused", "2020-01-01")] {
        keeper.run(&format!("BEGIN; {}", small_table(table, due)));
        schedule_every_minute(&keeper, table);
        keeper
            .run(&format!("SELECT coldfront.alter_tiered_table('{table}', enabled => {}); COMMIT", table != "paused"));
    }
    keeper.run(&small_table("manual", "2020-01-01"));
    keeper.register("manual");

    for (session, tables) in [(&db, 2), (&other, 1)] {
        session.wait_for(&format!("SELECT count(*) = {tables} FROM coldfront.tables WHERE last_success IS NOT NULL"));
    }
    db.wait_for("SELECT last_error IS NOT NULL FROM coldfront.tables WHERE table_name = 'broken'::regclass");
    assert_eq!(other.cold_leaves("parcel"), ["parcel_feb", "parcel_jan"]);
    assert_eq!(["sound", "broken", "paused", "manual"].map(|table| db.cold_leaves(table).len()), [1, 0, 0, 0]);
    let failing = "SELECT table_name FROM coldfront.tables WHERE status LIKE 'failing%' AND last_error ~ 'guard_due'";
    assert_eq!(db.rows(failing), ["broken"]);
    assert_eq!(db.rows("SELECT DISTINCT table_name FROM coldfront.runs WHERE error IS NOT NULL"), ["broken"]);
    let log = db.server().log();
    assert!(log.contains("session of postgres ran as keeper.") && !log.contains("ran as postgres."));

    drop(other);
    wait_until("no worker is connected", || db.rows("SELECT FROM pg_stat_activity WHERE datname = 'other'").is_empty());
    db.run("CREATE DATABASE clone TEMPLATE other; DROP DATABASE other");
}

#[test]
fn schedules_mean_what_they_mean_in_standard_cron() {
    let db = hot_parcel("");
    db.register("parcel");
    db.archive("parcel");
    for (schedule, fires_at) in [
        ("30 4 * * 0", "extract(dow FROM t) = 0"),
        ("30 4 * * 7", "extract(dow FROM t) = 0"),
        ("30 4 * * 1-5", "extract(dow FROM t) BETWEEN 1 AND 5"),
        ("30 4 13 * 5", "extract(day FROM t) = 13 OR extract(dow FROM t) = 5"),
        ("30 4 29 2 *", "to_char(t, 'MM-DD') = '02-29'"),
    ] {
        db.run(&format!("SELECT coldfront.alter_tiered_table('parcel', schedule => '{schedule}')"));
        let expected = db.value(&format!(
            "SELECT min(t) FROM generate_series(current_date + timetz '04:30+00', now() + '9 years', '1 day') t
             WHERE t > now() AND ({fires_at})"
        ));
        assert_eq!(db.value("SELECT next_run FROM coldfront.tables"), expected, "{schedule}");
    }
}
