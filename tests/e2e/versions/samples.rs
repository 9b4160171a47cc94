//! An archived table as each release stored it, which every later one must read. `make sample` writes this release's.
//!
//! A sample in `tests/samples` is the table's SQL, its data files, and its rows in our catalog. It names no OID and no
//! path, so that it loads into any server.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::edit_catalog;
use crate::harness::{Client, Database, Twin, literal, succeed};

/// The relations that hold what cannot be made again.
const CATALOG: &str = "
    SELECT relname FROM pg_class WHERE relnamespace = 'coldfront'::regnamespace AND relkind = 'm'
       AND relname NOT IN ('format', 'publication', 'retired_object', 'run')";

const OIDS: &str = "
    SELECT 'OID of ' || relid, relid::oid FROM pg_partition_tree('sample') UNION ALL
    SELECT 'file node of ' || relid, pg_relation_filenode(relid) FROM pg_partition_tree('sample') WHERE isleaf";

fn sample_of(release: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("samples").join(release)
}

fn script(release: &str, name: &str) -> String {
    fs::read_to_string(sample_of(release).join(name)).unwrap()
}

fn copy_data_files(from: &Path, to: &Path) {
    succeed(Command::new("cp").arg("-r").arg(from.join("data")).arg(to));
    succeed(Command::new("chown").arg("-R").arg("--reference").args([to, to]));
}

fn directory_of(db: &Client) -> PathBuf {
    db.value("SELECT substr(location, length('file://') + 1) FROM coldfront.tables").into()
}

fn store(release: &str, target: &Path) {
    // A new server has used few transaction ids, which whoever loads the sample has to get past.
    let db = Database::private(&["coldfront.file_retention = 0", "coldfront.snapshot_retention = 0"]);
    db.run(&script(release, "table.sql"));
    db.tier("sample");
    db.run(&script(release, "changes.sql"));
    db.flush("sample");
    assert_eq!(db.value("SELECT count(*) > 0 FROM coldfront.row_mark"), "t");
    assert_eq!(db.value("SELECT count(DISTINCT schema_version) FROM coldfront.data_file"), "2");

    let mut relations = json!({});
    for relation in db.rows(CATALOG) {
        let rows = db.value(&format!(
            "SELECT coalesce(jsonb_agg((
                 SELECT jsonb_object_agg(key, CASE atttypid WHEN 'oid'::regtype THEN to_jsonb(coalesce(name, '0')) ELSE value END)
                 FROM jsonb_each(to_jsonb(stored))
                 JOIN pg_attribute ON (attrelid, attname) = (stored.tableoid, key)
                 LEFT JOIN ({OIDS}) oids (name, oid) ON value = to_jsonb(oids.oid)
                 WHERE key NOT IN ('location', 'owner'))), '[]')
             FROM coldfront.{relation} stored"
        ));
        relations[relation] = serde_json::from_str(&rows).unwrap();
    }
    let (transaction, serial) =
        (db.number("SELECT pg_current_xact_id()"), db.number("SELECT nextval('coldfront.serial_number')"));
    let catalog = json!({"relations": relations, "transaction": transaction, "serial_number": serial});
    fs::write(target.join("catalog.json"), format!("{catalog:#}\n")).unwrap();
    _ = fs::remove_dir_all(target.join("data"));
    copy_data_files(&directory_of(&db), target);
}

/// Makes the table with empty cold leaves, and then puts the sample's catalog and files in the place of its own.
fn load(db: &Database, source: &Path) {
    db.run("TRUNCATE sample");
    db.tier("sample");
    copy_data_files(source, &directory_of(db));
    let mut text = fs::read_to_string(source.join("catalog.json")).unwrap();
    for row in db.rows(OIDS) {
        let (name, oid) = row.split_once('|').unwrap();
        text = text.replace(&format!("\"{name}\""), oid);
    }
    let mut catalog: Value = serde_json::from_str(&text).unwrap();
    for key in ["location", "owner"] {
        catalog["relations"]["directory"][0][key] = db.value(&format!("SELECT {key} FROM coldfront.directory")).into();
    }
    while db.number("SELECT pg_current_xact_id()") < catalog["transaction"].as_i64().unwrap() {}
    db.run(&format!("SELECT setval('coldfront.serial_number', {})", catalog["serial_number"]));
    for (name, rows) in catalog["relations"].as_object().unwrap() {
        let (table, rows) = (format!("coldfront.{name}"), literal(&rows.to_string()));
        let replace = format!(
            "DELETE FROM {table}; INSERT INTO {table} SELECT * FROM jsonb_populate_recordset(NULL::{table}, {rows})"
        );
        edit_catalog(db, name, &replace);
    }
}

fn assert_usable(release: &str, source: &Path) {
    let mut twin = Twin::new(&(script(release, "table.sql") + &script(release, "changes.sql")), &[]);
    load(&twin.tiered, source);
    twin.tiered.reconnect();
    assert_eq!(twin.tiered.cold_heap_bytes("sample"), Some(0));
    for mode in ["never", "always"] {
        twin.run(&format!("SET coldfront.pushdown = {mode}"));
        assert_eq!(twin.same("TABLE sample").values.len(), 1982);
        twin.same(
            "SELECT * FROM sample WHERE id IN (101, 102, 5000000000);
             SELECT doc->>'country', count(note), sum(amount), max(at) FROM sample WHERE day < '1970-01-10' GROUP BY 1",
        );
    }
    assert!(twin.tiered.rows("SELECT * FROM coldfront.verify('sample')").is_empty());
    twin.same_error("INSERT INTO sample SELECT * FROM sample WHERE id = 7", "23505");
    twin.same("UPDATE sample SET note = 'changed' WHERE id % 500 = 0");
    twin.tiered.flush("sample");
    twin.same("TABLE sample");
    twin.tiered.assert_iceberg_agrees("sample", "id, category, amount, note");
}

#[test]
fn a_new_sample_can_be_stored_and_used() {
    let (release, scratch) = (env!("CARGO_PKG_VERSION"), tempfile::tempdir().unwrap());
    let target = std::env::var_os("KEEP_SAMPLE").map_or(scratch.path().to_owned(), |_| sample_of(release));
    store(release, &target);
    assert_usable(release, &target);
}

/// Until 0.1.0 is released, a change of format is answered with `make sample`.
#[test]
fn the_sample_of_0_1_0_is_usable() {
    assert_usable("0.1.0", &sample_of("0.1.0"));
}
