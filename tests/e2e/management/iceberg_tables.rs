//! Tables that are cold from their first row: `USING iceberg` and `SET ACCESS METHOD`.

use crate::harness::{Database, Twin, read_parquet_column};

const ROWS: &str = "SELECT n AS id, 'line ' || n % 10 AS line FROM generate_series(1, 500) n";

/// `logs` is `USING iceberg` on the tiered side, and has been flushed.
fn logs_twin() -> Twin {
    let twin = Twin::new("", &[]);
    twin.plain.run("CREATE TABLE logs (id int PRIMARY KEY, line text)");
    twin.tiered.run("CREATE TABLE logs (id int PRIMARY KEY, line text) USING iceberg");
    twin.same(&format!("INSERT INTO logs {ROWS}"));
    twin.tiered.flush("logs");
    twin
}

#[test]
fn such_a_table_is_managed_flushed_and_published() {
    let twin = logs_twin();
    let db = &twin.tiered;
    assert_eq!(db.rows("SELECT table_name, schedule IS NOT NULL FROM coldfront.tables"), ["logs|t"]);
    assert_eq!(db.rows("SELECT partition_name, tier, file_rows FROM coldfront.partitions"), ["logs|cold|500"]);

    twin.same_error("INSERT INTO logs VALUES (7, 'again')", "23505");
    twin.same("UPDATE logs SET line = 'changed' WHERE id % 100 = 0 RETURNING *; DELETE FROM logs WHERE id < 4");
    db.run("CALL coldfront.archive()");
    twin.same("TABLE logs");
    db.assert_iceberg_agrees("logs", "id, line");
}

#[test]
fn it_takes_options_and_changes_them_later() {
    let db = Database::new();
    let location = format!("file://{}", db.server().make_directory("warehouse/chosen").display());
    db.run(&format!(
        "CREATE TABLE logs (id int, line text) USING iceberg
             WITH (out_of_range_values = 'keep', location = '{location}', sort_by = 'line, id', fillfactor = 90);
         INSERT INTO logs {ROWS}"
    ));
    db.flush("logs");
    let file = db.value("SELECT path FROM coldfront.files");
    assert!(file.starts_with(&location), "{file}");
    assert_eq!(read_parquet_column(&file, "id")[..3], ["10", "20", "30"]);

    assert_eq!(db.value("SELECT out_of_range_values FROM coldfront.tables"), "keep");
    db.run("ALTER TABLE logs OPTIONS (SET out_of_range_values 'clamp')");
    assert_eq!(db.value("SELECT out_of_range_values FROM coldfront.tables"), "clamp");

    db.refuses("ALTER TABLE logs OPTIONS (SET out_of_range_values 'ignore')").mentions("ignore");
    db.refuses("CREATE TABLE t (n int) USING iceberg WITH (sort_by = 'missing')").mentions("missing");
    db.refuses("CREATE TABLE t (n int) USING iceberg WITH (colour = 'red')").mentions("colour");
}

#[test]
fn the_access_method_changes_both_ways() {
    let twin = logs_twin();
    let db = &twin.tiered;
    twin.same("DELETE FROM logs WHERE id < 10; UPDATE logs SET line = 'changed' WHERE id = 10");
    db.run("ALTER TABLE logs SET ACCESS METHOD heap");
    assert_eq!((db.cold_leaves("logs").len(), db.number("SELECT count(*) FROM coldfront.tables")), (0, 0));
    twin.same("TABLE logs; SET enable_seqscan = off; SELECT line FROM logs WHERE id = 77");

    db.run("ALTER TABLE logs SET ACCESS METHOD iceberg");
    twin.same("TABLE logs");
    db.flush("logs");
    twin.same("TABLE logs; SELECT line FROM logs WHERE id = 77");
    db.assert_iceberg_agrees("logs", "id, line");
}

#[test]
fn a_rolled_back_creation_leaves_nothing() {
    let db = Database::new();
    db.run(&format!("BEGIN; CREATE TABLE logs USING iceberg AS {ROWS}; ROLLBACK"));
    assert_eq!(db.number("SELECT count(*) FROM coldfront.tables"), 0);
}
