//! Previewing, watching, stopping and checking passes.

use std::fs;

use super::{KEEP_NOTHING, live_files, on_disk, register, status, stored_under};
use crate::fixtures::{PARCEL_COLUMNS, before_the_swap, cold_parcel, hot_parcel, more_parcels};
use crate::harness::Client;

fn plan(db: &Client) -> Vec<String> {
    db.rows("SELECT concat_ws(' ', action, partition_name) FROM coldfront.plan('parcel')")
}

fn problems(db: &Client) -> Vec<String> {
    db.rows("SELECT partition_name, path, problem FROM coldfront.verify('parcel')")
}

#[test]
fn the_plan_is_what_the_pass_then_does() {
    let db = hot_parcel("DROP TABLE parcel_now");
    let retention = db.value("SELECT now() - timestamptz '2021-02-15'");
    let policy = format!("retention_period => '{retention}', confirm_drop => true");
    register(&db, "parcel", &policy);
    assert_eq!(plan(&db), ["drop parcel_jan", "archive parcel_feb", "publish"]);
    assert!(db.stored_files().is_empty());
    db.flush("parcel");
    assert!(plan(&db).is_empty());

    db.run("UPDATE parcel SET kg = 1");
    assert_eq!(plan(&db), ["flush parcel_feb", "compact parcel_feb", "publish"]);
    db.flush("parcel");
    db.run(KEEP_NOTHING);
    assert_eq!(plan(&db), ["publish", "delete"]);
    db.archive("parcel");
    assert!(plan(&db).is_empty());

    db.run("SELECT coldfront.alter_tiered_table('parcel', partition_period => '1 year', future_partitions => 0)");
    let planned = db.rows("SELECT partition_name, detail FROM coldfront.plan('parcel') ORDER BY 1");
    db.archive("parcel");
    let made =
        "SELECT relname, pg_get_expr(relpartbound, oid) FROM pg_class WHERE relname ~ '^parcel_p[0-9]+$' ORDER BY 1";
    let normalised =
        |rows: Vec<String>| rows.iter().map(|row| row.replace("::timestamp with time zone", "")).collect::<Vec<_>>();
    assert_eq!(normalised(planned), db.rows(made));
}

#[test]
fn progress_shows_the_running_pass_to_those_who_may_see_its_table() {
    let db = hot_parcel(&format!("{} ANALYZE parcel; CREATE ROLE clerk LOGIN", more_parcels(998)));
    db.register("parcel");
    before_the_swap(&db, "CALL coldfront.archive('parcel')", "parcel_jan", |_, caller| {
        let shown = "SELECT table_name, partition_name, phase, rows_done, rows_total, bytes_done = bytes_total, pid FROM coldfront.progress";
        assert_eq!(db.value(shown), format!("parcel|parcel_jan|archiving|1000|1000|t|{}", caller.pid()));
        assert!(db.connect_as("clerk").rows(shown).is_empty());
    });
    assert!(db.rows("TABLE coldfront.progress").is_empty());
}

#[test]
fn a_killed_pass_leaves_no_progress() {
    let db = hot_parcel("");
    db.register("parcel");
    let (holder, caller) = (db.connect(), db.connect());
    holder.run("BEGIN; LOCK parcel_jan");
    caller.run("SET coldfront.lock_budget = '60s'");
    caller.send("CALL coldfront.archive('parcel')");
    assert!(caller.is_blocked());
    assert_eq!(db.value("SELECT pg_terminate_backend(pid, 60000) FROM coldfront.progress"), "t");
    assert!(db.rows("TABLE coldfront.progress").is_empty());
}

#[test]
fn disabling_a_table_stops_its_running_pass() {
    let db = hot_parcel("");
    db.register("parcel");
    let (holder, caller) = (db.connect(), db.connect());
    holder.run("BEGIN; LOCK parcel_jan IN ACCESS SHARE MODE");
    caller.send("CALL coldfront.archive('parcel')");
    db.wait_for("SELECT rows_done = 2 FROM coldfront.progress");
    db.run("BEGIN; SELECT coldfront.alter_tiered_table('parcel', enabled => false); ROLLBACK");
    assert!(!caller.has_finished());
    db.run("SELECT coldfront.alter_tiered_table('parcel', enabled => false)");
    let notices = caller.collect().expect_success("the pass").notices;
    assert!(notices.iter().any(|notice| notice.hint.contains("disabled")), "{notices:?}");
    assert!(db.cold_leaves("parcel").is_empty() && status(&db) == "paused");

    holder.run("COMMIT");
    caller.flush("parcel");
    assert_eq!(db.cold_leaves("parcel").len(), 2, "a call that names the table still works");
}

#[test]
fn verify_names_each_missing_or_damaged_data_file() {
    let db = cold_parcel("CREATE ROLE clerk LOGIN; GRANT SELECT ON parcel TO clerk");
    assert!(problems(&db).is_empty());
    db.connect_as("clerk").fails("SELECT coldfront.verify('parcel')", "42501");

    let [february, january] = live_files(&db).try_into().unwrap();
    let mut bytes = fs::read(&january).unwrap();
    bytes[10] ^= 1;
    fs::write(&january, &bytes).unwrap();
    fs::remove_file(&february).unwrap();
    let [damaged, missing] = problems(&db).try_into().unwrap();
    assert!(damaged.starts_with(&format!("parcel_jan|file://{}|", january.display())) && damaged.contains("checksum"));
    assert!(missing.starts_with(&format!("parcel_feb|file://{}|", february.display())) && missing.contains("missing"));
    fs::write(&january, &bytes[1..]).unwrap();
    assert!(problems(&db)[0].contains("bytes instead of"));
}

#[test]
fn verify_compares_the_published_rows() {
    let db = cold_parcel("");
    db.run("DELETE FROM parcel WHERE id = 1; CALL coldfront.archive('parcel')");
    let locations = db.value("SELECT previous_metadata_location, metadata_location FROM coldfront.iceberg_tables");
    let (previous, current) = locations.split_once('|').unwrap();
    fs::copy(on_disk(previous), on_disk(current)).unwrap();
    assert_eq!(problems(&db), [format!("NULL|{current}|it shows other engines 3 rows instead of 2")]);
}

#[test]
fn broken_metadata_is_found_and_written_again() {
    let db = cold_parcel(&more_parcels(100));
    db.run("DELETE FROM parcel WHERE id = 1; CALL coldfront.archive('parcel')");
    let metadata = || on_disk(&db.value("SELECT metadata_location FROM coldfront.iceberg_tables"));
    let manifests = || stored_under(&db, "metadata").into_iter().filter(|path| path.extension().unwrap() == "avro");
    let breakages: [(&dyn Fn(), &str); 3] = [
        (&|| fs::remove_file(&stored_under(&db, "deletes")[0]).unwrap(), "CALL coldfront.compact('parcel')"),
        (&|| manifests().for_each(|path| fs::write(path, "junk").unwrap()), "CALL coldfront.compact('parcel')"),
        (&|| fs::remove_file(metadata()).unwrap(), "DELETE FROM parcel WHERE id = 2; CALL coldfront.archive('parcel')"),
    ];
    for (damage, repair) in breakages {
        damage();
        assert_eq!(problems(&db).len(), 1);
        db.run(repair);
        assert_eq!(problems(&db), [""; 0]);
        db.assert_iceberg_agrees("parcel", PARCEL_COLUMNS);
    }
}

#[test]
fn the_documented_query_finds_tables_that_need_attention() {
    let query = &crate::manual::code_blocks("docs/operations.md", "sql")[0];
    let db = hot_parcel("CREATE ROLE watcher LOGIN IN ROLE pg_monitor");
    db.register("parcel");
    let watcher = db.connect_as("watcher");
    assert!(watcher.value(query).starts_with("parcel|behind|"));
    db.flush("parcel");
    assert!(watcher.rows(query).is_empty());
    db.run("SELECT coldfront.alter_tiered_table('parcel', enabled => false)");
    assert!(watcher.value(query).starts_with("parcel|paused|"));
}
