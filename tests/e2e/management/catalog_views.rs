//! What `coldfront.tables`, `partitions`, `files` and `runs` report, and to whom.

use crate::fixtures::{cold_parcel, hot_parcel};

#[test]
fn partitions_shows_each_leaf_and_its_tier() {
    let db = cold_parcel("");
    let leaves = db.rows(
        "SELECT table_name, partition_name, tier, file_rows, deleted_rows, files, file_bytes > 0, heap_bytes > 0
         FROM coldfront.partitions WHERE tier = 'cold' ORDER BY partition_name::text",
    );
    assert_eq!(leaves, ["parcel|parcel_feb|cold|1|0|1|t|f", "parcel|parcel_jan|cold|2|0|1|t|f"]);
    let hot = db.rows("SELECT partition_name, files, heap_bytes > 0 FROM coldfront.partitions WHERE tier = 'hot'");
    assert_eq!(hot, ["parcel_now|0|t"]);
}

#[test]
fn files_lists_what_is_in_the_warehouse() {
    let db = cold_parcel("");
    let listed =
        db.rows("SELECT table_name, partition_name, rows, checksum IS NOT NULL FROM coldfront.files ORDER BY 3");
    assert_eq!(listed, ["parcel|parcel_feb|1|t", "parcel|parcel_jan|2|t"]);
    for row in db.rows("SELECT path, bytes FROM coldfront.files") {
        let (url, bytes) = row.split_once('|').unwrap();
        assert!(url.starts_with(&db.server().warehouse_url()), "{url}");
        assert_eq!(std::fs::metadata(url.trim_start_matches("file://")).unwrap().len().to_string(), bytes);
    }
}

#[test]
fn tables_and_runs_record_a_pass() {
    let db = hot_parcel("");
    db.register("parcel");
    let state = "SELECT last_success IS NOT NULL, published_at IS NOT NULL, last_error, backlog_bytes > 0
                 FROM coldfront.tables";
    assert_eq!(db.rows(state), ["f|f|NULL|t"]);

    db.flush("parcel");
    assert_eq!(db.rows(state), ["t|t|NULL|f"]);
    assert_eq!(db.rows("SELECT status FROM coldfront.tables"), ["ok"]);
    let runs = "SELECT table_name, sum(rows_archived), bool_and(started_at <= finished_at), max(error)
                FROM coldfront.runs GROUP BY 1";
    assert_eq!(db.rows(runs), ["parcel|3|t|NULL"]);
}

#[test]
fn a_monitor_sees_the_state_of_every_table() {
    let db = cold_parcel("CREATE ROLE watcher LOGIN IN ROLE pg_monitor");
    assert_eq!(db.connect_as("watcher").rows("SELECT table_name, status FROM coldfront.tables"), ["parcel|ok"]);
}

#[test]
fn the_extensions_own_tables_are_closed_to_other_roles() {
    const PIPELINE: &str = r#"{"pipeline": {"owner": "clerk", "file_pattern": "", "command": "", "search_path": ""}}"#;
    let db = cold_parcel("CREATE ROLE clerk LOGIN");
    let clerk = db.connect_as("clerk");
    let tables = db.rows(
        "SELECT oid::regclass FROM pg_class WHERE relnamespace = 'coldfront'::regnamespace AND relkind IN ('r', 'm')",
    );
    assert!(!tables.is_empty());
    // An ordinary role's `pg_dump` must select from this one, which never keeps a row.
    let open = "coldfront.dumped_pipeline";
    for table in tables.iter().filter(|table| *table != open) {
        clerk.fails(&format!("TABLE {table}"), "42501");
    }
    db.run(&format!("INSERT INTO {open} VALUES ('p', '{PIPELINE}')"));
    assert_eq!(
        [db.number("SELECT count(*) FROM coldfront.pipelines"), clerk.number(&format!("SELECT count(*) FROM {open}"))],
        [1, 0]
    );
}

#[test]
fn a_dropped_table_leaves_the_views() {
    let db = cold_parcel("");
    db.run("DROP TABLE parcel");
    for view in ["tables", "partitions", "files", "iceberg_tables"] {
        assert_eq!(db.number(&format!("SELECT count(*) FROM coldfront.{view}")), 0, "{view}");
    }
}
