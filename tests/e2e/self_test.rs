//! The harness must notice what the other tests rely on it to notice.

use crate::harness::{Database, Twin};

#[test]
fn a_twin_tells_apart_rows_types_tags_and_errors() {
    let twin = Twin::new("CREATE TABLE t (n int); INSERT INTO t VALUES (1), (2)", &[]);
    let agree = |plain: &str, tiered: &str, in_order| {
        twin.plain.attempt(plain).agrees_with(&twin.tiered.attempt(tiered), in_order)
    };
    assert!(agree("TABLE t", "TABLE t ORDER BY n DESC", false));
    assert!(!agree("TABLE t", "TABLE t ORDER BY n DESC", true));
    assert!(!agree("TABLE t", "SELECT n::bigint FROM t", false));
    assert!(!agree("SELECT NULL::text", "SELECT 'NULL'::text", false));
    assert!(!agree("UPDATE t SET n = n", "UPDATE t SET n = n WHERE n = 1", false));
    assert!(!agree("SELECT 1 / 0", "SELECT 'x'::int", false));
    assert!(!agree("COPY t TO STDOUT", "COPY (SELECT n + 1 FROM t) TO STDOUT", false));
}

#[test]
fn a_client_copies_binds_and_sees_itself_blocked() {
    let db = Database::new();
    db.run("CREATE TABLE t (n int)");
    assert_eq!(db.copy_in("COPY t FROM STDIN", "1\n2\n").tag, "COPY 2");
    db.prepare("find", "SELECT n, $2::text FROM t WHERE n = $1", &[]);
    assert_eq!(db.execute("find", &[Some("2"), None]).rows(), ["2|NULL"]);

    let other = db.connect();
    db.run("BEGIN; DELETE FROM t WHERE n = 1");
    other.send("DELETE FROM t WHERE n = 2");
    assert!(!other.is_blocked());
    assert_eq!(other.collect().tag, "DELETE 1");
    other.send("DELETE FROM t");
    assert!(other.is_blocked());
    db.run("COMMIT");
    assert_eq!(other.collect().tag, "DELETE 0");
}

#[test]
fn a_server_recovers_replicates_and_leaves_nothing_behind() {
    let mut db = Database::private(&[]);
    db.run("CREATE TABLE t AS SELECT 1 AS n");
    db.server().crash();
    db.server().start();
    db.reconnect();

    let standby = db.server().standby(&[]);
    db.run("INSERT INTO t VALUES (2)");
    standby.catch_up_with(db.server());
    assert_eq!(standby.address("test").connect().value("SELECT sum(n) FROM t"), "3");

    let (data, session) = (standby.data_directory(), standby.admin());
    drop(standby);
    assert!(!data.exists());
    assert!(session.attempt("SELECT").error.is_some());
}

#[test]
#[should_panic(expected = "the server crashed")]
fn a_crash_fails_the_test() {
    let db = Database::private(&[]);
    let backend = db.pid().to_string();
    crate::harness::succeed(std::process::Command::new("sh").args(["-c", "kill -ABRT $0", &backend]));
    db.server().wait_for_log("terminated by signal");
}
