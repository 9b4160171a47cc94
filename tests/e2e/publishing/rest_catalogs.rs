//! Publishing to Iceberg REST catalogs: SeaweedFS's, and the stricter one in `python/rest_catalog.py`.

use serde_json::{Value, json};

use crate::fixtures::{PARCEL, more_parcels, use_s3};
use crate::harness::object_stores::{ObjectStore, S3_KEY};
use crate::harness::proxy::{Behaviour, Proxy};
use crate::harness::{Database, ask, succeed};

const NAME: [&str; 2] = ["public", "parcel"];
const PUBLISH: &str = "CALL coldfront.publish('parcel')";
const OVERWRITE: &str = "CALL coldfront.publish('parcel', overwrite => true)";
const STATUS: &str = "SELECT status, is_current FROM coldfront.tables JOIN coldfront.catalog_tables USING (table_name)";
const BEARER: &str = "token => 'hunter-token'";

/// `parcel`, archived and set to be published to the catalog `lake`, which is behind a proxy.
struct Published {
    db: Database,
    proxy: Proxy,
    /// How pyiceberg reaches the catalog.
    properties: Value,
}

impl Published {
    fn on_seaweedfs(bucket: &str) -> Self {
        let (db, store, (key_id, secret)) = (Database::new(), ObjectStore::s3(), S3_KEY);
        let endpoint = store.endpoint();
        store.create_table_bucket(bucket);
        use_s3(&db, &endpoint);
        let properties = ObjectStore::iceberg_properties(&endpoint).into_iter().chain([("prefix", bucket)]).collect();
        let options = format!("prefix => '{bucket}', key_id => '{key_id}', secret => '{secret}', signing_name => 's3'");
        Self::new(db, store.catalog_port, properties, &options)
    }

    fn on_mock() -> Self {
        let port = ask(json!({"function": "start_catalog"})).as_u64().unwrap() as u16;
        let properties = json!({"warehouse": "my lake", "token": "hunter-token"});
        Self::new(Database::new(), port, properties, &format!("warehouse => 'my lake', {BEARER}"))
    }

    fn new(db: Database, port: u16, mut properties: Value, options: &str) -> Self {
        let proxy = Proxy::new(port);
        properties["uri"] = format!("http://127.0.0.1:{port}").into();
        // The gap in the field ids and the list make a catalog number the fields differently.
        db.run(&format!(
            "{PARCEL} {} ALTER TABLE parcel ADD gone int, ADD tags int[], ADD note text",
            more_parcels(50)
        ));
        db.tier("parcel");
        db.run("ALTER TABLE parcel DROP gone; UPDATE parcel SET note = 'note ' || id");
        db.run(&format!("SELECT coldfront.set_rest_catalog('lake', '{}', {options})", proxy.endpoint()));
        db.run("SELECT coldfront.set_table_catalog('parcel', 'lake')");
        Self { db, proxy, properties }
    }

    fn sign_in_with(&self, credentials: &str) {
        let uri = self.proxy.endpoint();
        self.db.run(&format!("SELECT coldfront.set_rest_catalog('lake', '{uri}', 'my lake', {credentials})"));
    }

    /// Null if the catalog has no such table.
    fn scan(&self, name: &[&str]) -> Value {
        ask(json!({"function": "scan_rest", "properties": self.properties, "table": name}))
    }

    fn write_as_another(&self, name: &[&str], change: &str) {
        ask(json!({"function": "write_rest", "properties": self.properties, "table": name, "change": change}));
    }

    fn snapshots(&self) -> usize {
        self.scan(&NAME)["metadata"]["snapshots"].as_array().unwrap().len()
    }

    #[track_caller]
    fn assert_agrees(&self, name: &[&str]) {
        let mut theirs: Vec<String> = serde_json::from_value(self.scan(name)["rows"].take()).unwrap();
        let mut ours = self.db.rows("TABLE parcel_cold");
        theirs.sort();
        ours.sort();
        assert_eq!(theirs, ours);
        assert_eq!(self.db.value(STATUS), "ok|t");
    }

    fn writes(&self) -> usize {
        self.proxy.take_traffic().requests.iter().filter(|request| !request.starts_with("GET")).count()
    }
}

fn follows_rows_columns_and_expiry(lake: Published) {
    let changes = [
        "SELECT",
        "DELETE FROM parcel WHERE id IN (1, 101)",
        "ALTER TABLE parcel RENAME depot TO hub; ALTER TABLE parcel ALTER kg TYPE bigint, ADD fee int DEFAULT 3",
        "ALTER TABLE parcel DROP note; UPDATE parcel SET fee = 4 WHERE id = 2",
    ];
    for change in changes {
        lake.db.run(change);
        lake.db.flush("parcel");
        lake.assert_agrees(&NAME);
    }
    assert!(lake.snapshots() >= changes.len() && lake.writes() > 0);
    lake.db.archive("parcel");
    assert_eq!(lake.writes(), 0, "nothing has changed");

    lake.db.run("SET coldfront.snapshot_retention = 0; SET coldfront.file_retention = 0");
    lake.db.run("CALL coldfront.compact('parcel')");
    lake.db.archive("parcel");
    lake.assert_agrees(&NAME);
    assert_eq!(lake.snapshots(), 1);
    assert!(lake.db.rows("SELECT * FROM coldfront.verify('parcel')").is_empty());
}

fn survives_outages_and_lost_replies(lake: Published) {
    // The namespace, the table and the first commit each arrive unacknowledged.
    lake.proxy.behave(Behaviour::LoseWriteAnswers(3));
    for _ in 0..3 {
        lake.db.fails(PUBLISH, "55006").mentions("public.parcel").mentions("lake");
    }
    lake.db.run(PUBLISH);
    assert_eq!((lake.writes(), lake.snapshots()), (3, 1));
    lake.assert_agrees(&NAME);

    for (id, outage) in [(1, Behaviour::HangUp(u32::MAX)), (2, Behaviour::Answer(503, "later".into()))] {
        lake.proxy.behave(outage);
        lake.db.run(&format!("UPDATE parcel SET kg = 0 WHERE id = {id}"));
        lake.db.flush("parcel");
        assert_eq!(lake.db.value(STATUS), "waiting|f");
    }
    lake.proxy.behave(Behaviour::Forward);
    lake.db.archive("parcel");
    lake.assert_agrees(&NAME);
}

fn reports_other_writers(lake: Published) {
    lake.db.flush("parcel");
    lake.write_as_another(&NAME, "a comment");
    lake.db.run(PUBLISH);
    for (id, change, what) in [(1, "append", "rows"), (2, "add column", "columns")] {
        lake.write_as_another(&NAME, change);
        let theirs = lake.scan(&NAME);
        lake.db.run(&format!("DELETE FROM parcel WHERE id = {id}"));
        lake.db.fails("CALL coldfront.archive('parcel')", "55000").mentions(what).mentions("overwrite => true");
        assert_eq!((lake.db.value(STATUS).as_str(), &lake.scan(&NAME)["metadata"]), ("failing|f", &theirs["metadata"]));
        lake.db.run(OVERWRITE);
        lake.assert_agrees(&NAME);
    }
    // With nothing new to publish, the catalog goes back to a snapshot that it already has.
    lake.write_as_another(&NAME, "append");
    lake.db.fails(PUBLISH, "55000");
    lake.db.run(OVERWRITE);
    lake.assert_agrees(&NAME);
    assert_eq!(lake.scan(&NAME)["metadata"]["properties"]["comment"], "a comment");

    let taken = ["public", "taken"];
    lake.write_as_another(&taken, "create");
    let theirs = lake.scan(&taken);
    lake.db.run("SELECT coldfront.set_table_catalog('parcel', 'lake', name => 'taken')");
    lake.db.fails(OVERWRITE, "42P07");
    lake.db.run(&format!("SELECT coldfront.set_table_catalog('parcel', NULL); {PUBLISH}"));
    assert_eq!((lake.scan(&taken), lake.scan(&NAME)), (theirs, Value::Null));
    assert!(lake.db.rows("SELECT * FROM coldfront.verify('parcel')").is_empty());
}

macro_rules! on_both_catalogs {
    ($($scenario:ident),*) => {$(
        mod $scenario {
            #[test]
            fn on_seaweedfs() {
                super::$scenario(super::Published::on_seaweedfs(&stringify!($scenario).replace('_', "-")));
            }

            #[test]
            fn on_mock() {
                super::$scenario(super::Published::on_mock());
            }
        }
    )*};
}

on_both_catalogs!(follows_rows_columns_and_expiry, survives_outages_and_lost_replies, reports_other_writers);

#[test]
fn each_way_to_sign_in_works_and_wrong_credentials_are_not_repeated() {
    let lake = Published::on_mock();
    let name = ["top level", "é/%2F?", "a#b+c"];
    lake.db.run("SELECT coldfront.set_table_catalog('parcel', 'lake', '{top level,é/%2F?}', 'a#b+c')");
    let oauth = "client_id => 'archiver', client_secret => 'hunter&=2'";
    let issuer = format!("{oauth}, oauth_uri => '{}/issuer'", lake.proxy.endpoint());
    let sigv4 = "key_id => 'key-id', secret => 'hunter-key', session_token => 'hunter-session', region => 'eu-west-1',
                 signing_name => 'glue'";
    for (id, credentials) in (100..).zip([sigv4, BEARER, oauth, &issuer]) {
        lake.db.run(&format!("DELETE FROM parcel WHERE id = {id}"));
        lake.sign_in_with(&credentials.replace("hunter", "hunter-wrong"));
        let report = lake.db.fails(PUBLISH, "58030");
        assert!(!report.mentions("401").to_string().contains("hunter"), "{report}");
        lake.sign_in_with(credentials);
        lake.db.run(PUBLISH);
        lake.assert_agrees(&name);
    }
    assert!(lake.proxy.take_traffic().requests.iter().any(|request| request.starts_with("POST /issuer")));
    let shown = [
        lake.db.server().log(),
        lake.db.rows("TABLE coldfront.runs").concat(),
        lake.db.value("SELECT * FROM coldfront.rest_catalogs()"),
        succeed(&mut lake.db.server().program("pg_dumpall")),
    ];
    assert!(!shown.concat().contains("hunter"));
}

#[test]
fn a_catalog_that_is_silent_or_talks_nonsense_is_an_error() {
    let lake = Published::on_mock();
    lake.proxy.behave(Behaviour::Silent);
    lake.db.run("SET coldfront.store_timeout = '1s'");
    lake.db.fails(PUBLISH, "55006").mentions("no answer");
    lake.db.run("RESET coldfront.store_timeout");
    for (status, body) in [(200, "<html>"), (200, "{}"), (307, ""), (403, r#"{"message": "no\u0000"}"#)] {
        lake.proxy.behave(Behaviour::Answer(status, body.into()));
        lake.db.fails(PUBLISH, "58030");
    }
    lake.db.run("SELECT coldfront.drop_rest_catalog('lake')");
    lake.db.fails(PUBLISH, "42704");
}

#[test]
fn a_copy_of_the_database_leaves_the_catalog_alone_and_a_dropped_table_is_withdrawn() {
    let lake = Published::on_mock();
    lake.db.flush("parcel");
    let server = lake.db.server().copy(&[]);
    let copy = server.address("test").connect();
    copy.run("DELETE FROM parcel WHERE id = 1");
    copy.fails(OVERWRITE, "55006").mentions("not the owner");
    copy.run("SELECT coldfront.set_table_catalog('parcel', NULL); CALL coldfront.archive()");
    copy.run("SELECT coldfront.set_table_catalog('parcel', 'lake')");
    copy.run(&format!("SELECT coldfront.claim_storage(copy_to => '{}')", server.warehouse_url()));
    copy.fails(PUBLISH, "55000").mentions("another directory");
    copy.run("DROP TABLE parcel; CALL coldfront.archive()");
    lake.assert_agrees(&NAME);

    let elsewhere = lake.db.server().warehouse_url() + "/elsewhere";
    lake.db.run(&format!("SELECT coldfront.claim_storage(copy_to => '{elsewhere}'); {OVERWRITE}"));
    lake.assert_agrees(&NAME);
    assert!(lake.scan(&NAME)["files"][0].as_str().unwrap().starts_with(&elsewhere));

    lake.db.run("DROP TABLE parcel; CALL coldfront.archive()");
    assert_eq!(lake.scan(&NAME), Value::Null);
}

#[test]
fn only_privileged_roles_define_catalogs_and_publish() {
    let lake = Published::on_mock();
    lake.db
        .run("CREATE ROLE clerk LOGIN; CREATE ROLE other LOGIN IN ROLE lake_write; ALTER TABLE parcel OWNER TO clerk");
    let (clerk, other) = (lake.db.connect_as("clerk"), lake.db.connect_as("other"));
    let choose = "SELECT coldfront.set_table_catalog('parcel', 'lake')";
    for call in ["set_rest_catalog('lake', 'http://127.0.0.1:1')", "drop_rest_catalog('lake')", "rest_catalogs()"] {
        other.fails(&format!("SELECT coldfront.{call}"), "42501");
    }
    other.fails(choose, "42501").mentions("owner");
    assert!(other.rows("TABLE coldfront.catalog_tables").is_empty());
    for call in [choose, OVERWRITE] {
        clerk.fails(call, "42501").mentions("lake_write");
    }
    clerk.run(&format!("{PUBLISH}; SELECT coldfront.set_table_catalog('parcel', NULL)"));
    lake.db.run("GRANT lake_write TO clerk");
    clerk.run(&format!("{choose}; {OVERWRITE}"));
    lake.assert_agrees(&NAME);
}

#[test]
fn mistakes_are_refused_without_quoting_a_secret() {
    let lake = Published::on_mock();
    let mistakes = [
        ("set_rest_catalog('c', 'http://me:hunter@127.0.0.1:1')", "22023"),
        ("set_rest_catalog('c', '127.0.0.1:1', token => 'hunter')", "22023"),
        ("set_rest_catalog('c', 'http://127.0.0.1:1', token => E'hunter\\n')", "22023"),
        ("set_rest_catalog('c', 'http://127.0.0.1:1', token => 'hunter', key_id => 'id')", "22023"),
        ("set_rest_catalog('c', 'http://127.0.0.1:1', key_id => 'id', secret => 'hunter', region => 'a b')", "22023"),
        ("set_rest_catalog('c', 'http://127.0.0.1:1', client_secret => 'hunter')", "22004"),
        ("set_table_catalog('parcel', 'c')", "42704"),
        ("set_table_catalog('parcel', 'lake', name => '..')", "22023"),
        ("set_table_catalog('parcel', 'lake', '{}')", "22023"),
        ("set_table_catalog('parcel', 'lake', '{NULL}')", "22004"),
    ];
    for (call, sqlstate) in mistakes {
        assert!(!lake.db.fails(&format!("SELECT coldfront.{call}"), sqlstate).to_string().contains("hunter"));
    }
    assert!(!lake.db.server().log().contains("hunter"));
}
