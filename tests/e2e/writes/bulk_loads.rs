//! Large loads stream to files, and still obey snapshots, command ids and rollback.

use crate::harness::{Client, Database, succeed};

const COUNT: i64 = 100_000;
/// About 100 MB in a heap, and little in a file.
const ROWS: &str = "SELECT n AS id, repeat('x', 1000) AS line FROM generate_series(1, 100000) n";

fn empty_logs() -> Database {
    let db = Database::new();
    db.run("CREATE TABLE logs (id int, line text) USING iceberg");
    db
}

#[track_caller]
fn assert_streamed(db: &Client, table: &str) {
    assert_eq!(db.value(&format!("SELECT count(*), count(DISTINCT id) FROM {table}")), format!("{COUNT}|{COUNT}"));
    let heap = db.cold_heap_bytes(table).unwrap();
    assert!(heap < COUNT * 1000 / 2, "{heap} bytes of the load are on local disk");
}

#[test]
fn insert_select_and_create_table_as_stream_to_files() {
    let db = empty_logs();
    assert_eq!(db.run(&format!("INSERT INTO logs {ROWS}")).tag, format!("INSERT 0 {COUNT}"));
    assert_streamed(&db, "logs");
    db.run("CREATE TABLE copied USING iceberg AS TABLE logs");
    assert_streamed(&db, "copied");
    db.archive("logs");
    db.assert_iceberg_agrees("logs", "id");
}

#[test]
fn copy_and_the_restore_of_a_dump_stream_to_files() {
    let db = empty_logs();
    let data = db.run(&format!("COPY ({ROWS}) TO STDOUT")).copied;
    assert_eq!(db.copy_in("COPY logs FROM STDIN", data).tag, format!("COPY {COUNT}"));
    assert_streamed(&db, "logs");

    let restored = db.sibling("restored", "");
    let dump = db.server().make_directory("warehouse/dump").join("test.dump");
    succeed(db.server().program("pg_dump").args(["--format=custom", "test", "--file"]).arg(&dump));
    succeed(db.server().program("pg_restore").args(["--exit-on-error", "--dbname=restored"]).arg(&dump));
    assert_streamed(&restored, "logs");
}

#[test]
fn a_load_is_invisible_to_other_and_older_snapshots() {
    let db = empty_logs();
    let (older, other) = (db.connect(), db.connect());
    older.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    db.run(&format!("BEGIN; INSERT INTO logs {ROWS}"));
    let counts = || [&*db, &older, &other].map(|session| session.number("SELECT count(*) FROM logs"));
    assert_eq!(counts(), [COUNT, 0, 0]);
    db.run("COMMIT");
    assert_eq!(counts(), [COUNT, 0, COUNT]);
}

#[test]
fn a_load_is_invisible_to_its_own_statement_and_earlier_cursors() {
    let db = empty_logs();
    db.run("BEGIN; DECLARE earlier CURSOR FOR SELECT count(*) FROM logs");
    let own = format!(
        "WITH load AS (INSERT INTO logs {ROWS} RETURNING id) SELECT count(*), (SELECT count(*) FROM logs) FROM load"
    );
    assert_eq!(db.value(&own), format!("{COUNT}|0"));
    assert_eq!(db.run("INSERT INTO logs TABLE logs").tag, format!("INSERT 0 {COUNT}"));
    assert_eq!(db.number("FETCH earlier"), 0);
    assert_eq!(db.run("DELETE FROM logs WHERE id = 99999").tag, "DELETE 2");
    assert_eq!(db.number("COMMIT; SELECT count(*) FROM logs"), 2 * COUNT - 2);
}

#[test]
fn a_failed_or_undone_load_leaves_no_rows() {
    let db = empty_logs();
    db.fails(&format!("INSERT INTO logs SELECT * FROM ({ROWS}) rows WHERE 1 / (id - {COUNT}) < 1"), "22012");
    db.run(&format!("BEGIN; INSERT INTO logs VALUES (0); SAVEPOINT s; INSERT INTO logs {ROWS}; ROLLBACK TO s; COMMIT"));
    assert_eq!(db.rows("SELECT id FROM logs"), ["0"]);
    assert_eq!(db.number("SELECT count(*) FROM coldfront.files"), 0);
}

#[test]
fn keys_and_row_triggers_hold_during_a_load() {
    let db = empty_logs();
    db.run("CREATE UNIQUE INDEX one_id ON logs (id)");
    db.fails(&format!("INSERT INTO logs {ROWS} UNION ALL SELECT {COUNT} - 1, ''"), "23505");

    db.run(
        "DROP INDEX one_id; CREATE SEQUENCE fired;
         CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM nextval('fired'); RETURN NULL; END $$;
         CREATE TRIGGER tally AFTER INSERT ON logs FOR EACH ROW WHEN (NEW.id % 1000 = 0) EXECUTE FUNCTION tally()",
    );
    db.run(&format!("INSERT INTO logs {ROWS}"));
    assert_eq!(db.number("SELECT currval('fired')"), COUNT / 1000);
}
