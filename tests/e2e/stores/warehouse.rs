//! Where files go, and what happens when they cannot go there.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;

use crate::fixtures::{PARCEL, hot_parcel};
use crate::harness::{Client, Database};

#[track_caller]
fn assert_still_hot(session: &Client) {
    assert!(session.cold_leaves("parcel").is_empty());
    assert_eq!(session.value("SELECT count(*), sum(kg) FROM parcel"), "4|70");
}

#[test]
fn an_unset_warehouse_is_named_in_the_error() {
    let db = Database::private(&["coldfront.warehouse = ''"]);
    db.run(PARCEL);
    db.refuses("SELECT coldfront.register_tiered_table('parcel', '1 day')").mentions("coldfront.warehouse");
    assert_still_hot(&db);

    db.run(&format!(
        "ALTER SYSTEM SET coldfront.warehouse = '{}'; SELECT pg_reload_conf()",
        db.server().warehouse_url()
    ));
    db.wait_for("SELECT current_setting('coldfront.warehouse') <> ''");
    db.tier("parcel");
}

#[test]
fn an_unwritable_warehouse_fails_the_pass_and_leaves_the_heap_whole() {
    let db = hot_parcel("");
    db.register("parcel");
    let warehouse = db.server().warehouse();
    set_permissions(&warehouse, Permissions::from_mode(0o000)).unwrap();
    let report = db.refuses("CALL coldfront.archive('parcel')");
    set_permissions(&warehouse, Permissions::from_mode(0o700)).unwrap();

    report.mentions(warehouse.to_str().unwrap()).mentions("ermission denied");
    assert_still_hot(&db);
    let failing = "SELECT status LIKE 'failing%', last_error IS NOT NULL FROM coldfront.tables";
    assert_eq!(db.rows(failing), ["t|t"]);

    db.flush("parcel");
    assert_eq!(db.rows("SELECT status FROM coldfront.tables"), ["ok"]);
}

#[test]
fn a_table_may_have_a_location_of_its_own() {
    let db = hot_parcel("");
    let elsewhere = format!("file://{}", db.server().make_directory("elsewhere").display());
    db.run(&format!(
        "SELECT coldfront.register_tiered_table('parcel', '1 day', schedule => NULL, location => '{elsewhere}')"
    ));
    db.flush("parcel");
    assert_eq!(db.number(&format!("SELECT count(*) FROM coldfront.files WHERE starts_with(path, '{elsewhere}/')")), 2);
    assert!(db.stored_files().is_empty());
}

#[test]
fn an_ordinary_role_cannot_choose_where_the_server_writes() {
    let db = Database::new();
    db.run("CREATE ROLE keeper LOGIN; GRANT ALL ON SCHEMA public TO keeper");
    let (keeper, directory) = (db.connect_as("keeper"), db.server().make_directory("elsewhere"));
    let url = format!("'file://{}'", directory.display());
    keeper.run(PARCEL);
    keeper.refuses(&format!("SET coldfront.warehouse = {url}"));
    keeper.fails(&format!("SELECT coldfront.register_tiered_table('parcel', '1 day', location => {url})"), "42501");
}

#[test]
fn the_library_must_be_preloaded() {
    let server = crate::harness::Server::new(&["shared_preload_libraries = ''"]);
    server.admin().refuses("CREATE EXTENSION coldfront").mentions("shared_preload_libraries");
}
