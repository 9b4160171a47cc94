//! A library meets SQL, a catalog or files of another version.

mod samples;

use std::fs;

use crate::fixtures::cold_parcel;
use crate::harness::Client;

const COUNT: &str = "SELECT count(*) FROM parcel";

fn pretend_version(db: &Client, version: &str) {
    db.run(&format!("UPDATE pg_extension SET extversion = '{version}' WHERE extname = 'coldfront'"));
}

/// SQL cannot change the catalog's relations, unless they pass for tables.
fn edit_catalog(db: &Client, relation: &str, script: &str) {
    let set = |kind| format!("UPDATE pg_class SET {kind} WHERE oid = 'coldfront.{relation}'::regclass");
    db.run(&set("relkind = 'r', relhasrules = false"));
    db.run(script);
    db.run(&set("relkind = 'm', relhasrules = true"));
}

#[test]
fn older_sql_is_refused_until_it_is_updated() {
    let db = cold_parcel("CREATE TABLE other (n int)");
    assert_eq!(db.value("SELECT extversion FROM pg_extension WHERE extname = 'coldfront'"), env!("CARGO_PKG_VERSION"));
    pretend_version(&db, "0.0.9");
    let session = db.connect();
    for statement in [COUNT, "DELETE FROM parcel", "CALL coldfront.archive('parcel')", "TABLE coldfront.tables"] {
        session.fails(statement, "55000").mentions("0.0.9").mentions("ALTER EXTENSION coldfront UPDATE");
    }
    session.run("INSERT INTO other VALUES (1); TABLE other; VACUUM other; TABLE parcel_now");

    let scripts = db.value("SELECT setting FROM pg_config WHERE name = 'SHAREDIR'");
    let script = format!("{scripts}/extension/coldfront--0.0.9--{}.sql", env!("CARGO_PKG_VERSION"));
    fs::write(&script, "COMMENT ON MATERIALIZED VIEW coldfront.run IS 'updated';").unwrap();
    let updated = db.connect().attempt("ALTER EXTENSION coldfront UPDATE");
    fs::remove_file(script).unwrap();
    updated.expect_success("the update");
    assert_eq!(session.number(COUNT), 4);
}

#[test]
fn newer_sql_or_a_newer_catalog_is_refused() {
    let db = cold_parcel("");
    pretend_version(&db, "0.10.0");
    db.fails(COUNT, "55000").mentions("Install ColdFront 0.10.0");
    pretend_version(&db, env!("CARGO_PKG_VERSION"));
    assert_eq!(db.number(COUNT), 4);

    edit_catalog(&db, "format", "UPDATE coldfront.format SET version = version + 1");
    db.fails(COUNT, "0A000").mentions("newer");
}
