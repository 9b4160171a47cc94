//! Storage secrets: who may set them, and where they must not show.

use crate::harness::{Database, succeed};

const SET: &str = "SELECT coldfront.set_storage_secret('hunter-id', 'hunter2', endpoint => '127.0.0.1:1')";
const LIST: &str = "SELECT * FROM coldfront.storage_secrets()";

#[test]
fn each_scope_has_one_secret() {
    let db = Database::new();
    db.run(SET);
    db.run(
        r#"SELECT coldfront.set_storage_secret('a', 'b', '127.0.0.1:2', scope => 's3://lake/old/');
           SELECT coldfront.set_storage_secret('a', 'b', '127.0.0.1:3', use_ssl => false, scope => 's3://lake//old');
           SELECT coldfront.set_storage_secret_gcs('{"private_key": "it''s \"quoted\", =é"}', 'http://127.0.0.1:4');
           SELECT coldfront.set_storage_secret_azure('account', sas_token => 'sig=x', scope => 'az://box')"#,
    );
    let all =
        ["az://box|NULL", "gs://|http://127.0.0.1:4", "s3://|https://127.0.0.1:1", "s3://lake/old|http://127.0.0.1:3"];
    assert_eq!(db.connect().rows(LIST), all);

    db.run("BEGIN; SELECT coldfront.drop_storage_secret('s3://'); ROLLBACK");
    assert_eq!(
        db.value("SELECT coldfront.drop_storage_secret('az://box/'), coldfront.drop_storage_secret('az://')"),
        "t|f"
    );
    assert_eq!(db.rows(LIST), all[1..]);
}

#[test]
fn concurrent_changes_are_all_kept() {
    let db = Database::new();
    let other = db.connect();
    db.run(&format!("BEGIN; {SET}"));
    other.run("BEGIN ISOLATION LEVEL REPEATABLE READ");
    other.send("SELECT coldfront.set_storage_secret_azure('account', 'a2V5')");
    assert!(other.is_blocked());
    db.run("COMMIT");
    other.collect().expect_success("the second secret");
    other.run("COMMIT");
    assert_eq!(db.rows(LIST).len(), 2);
}

#[test]
fn a_mistake_is_refused_and_the_secret_stays_out_of_the_error_and_the_log() {
    let db = Database::new();
    let mistakes = [
        ("('id', 'hunter2', url_style => 'other')", "22023", "url_style"),
        ("(NULL, 'hunter2')", "22004", "key_id"),
        ("('id', E'hunter2\\n')", "22023", "printable"),
        ("('id', 'hunter2', region => 'a/b')", "22023", "region"),
        ("('id', 'hunter2', endpoint => 'me:hunter2@127.0.0.1')", "22023", "endpoint"),
        ("('id', 'hunter2', scope => 'gs://bucket')", "22023", "s3://"),
        ("('id', 'hunter2', scope => 'bucket')", "22023", "s3://"),
        ("_gcs('hunter2')", "22023", "service account key"),
        ("_azure('account', 'hunter2', 'hunter2')", "22023", "exactly one"),
    ];
    for (call, sqlstate, cause) in mistakes {
        let report = db.fails(&format!("SELECT coldfront.set_storage_secret{call}"), sqlstate);
        assert!(!format!("{:?}", report.mentions(cause)).contains("hunter"), "{report:?}");
    }
    db.run("BEGIN READ ONLY");
    db.fails(SET, "25006");
    db.run("ROLLBACK");
    assert!(db.server().log().contains("url_style") && !db.server().log().contains("hunter"));
    assert!(db.rows(LIST).is_empty());
}

#[test]
fn other_roles_cannot_read_secrets_and_set_them_only_when_granted() {
    let db = Database::new();
    db.run(&format!("{SET}; CREATE ROLE clerk LOGIN IN ROLE lake_write, pg_monitor"));
    let clerk = db.connect_as("clerk");
    for statement in [SET, LIST, "SELECT coldfront.drop_storage_secret('s3://')", "TABLE pg_user_mapping"] {
        clerk.fails(statement, "42501");
    }
    db.run("GRANT EXECUTE ON FUNCTION coldfront.set_storage_secret TO clerk");
    clerk.run(SET);
    assert_eq!(clerk.rows("SELECT umoptions FROM pg_user_mappings"), ["NULL"]);
    assert!(clerk.rows("TABLE information_schema.user_mapping_options").is_empty());
}

#[test]
fn secrets_are_not_dumped_and_go_with_the_extension() {
    let db = Database::new();
    db.run(SET);
    let dump = succeed(&mut db.server().program("pg_dumpall"));
    assert!(dump.contains("CREATE EXTENSION IF NOT EXISTS coldfront") && !dump.contains("hunter"));

    db.run("DROP EXTENSION coldfront; CREATE EXTENSION coldfront");
    assert!(db.rows(LIST).is_empty());
}
