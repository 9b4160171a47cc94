//! Wrong query results that users met in similar products.

use crate::fixtures::{PARCEL, parcel_twin};
use crate::harness::{Database, Twin};

/// The rows, which are the plain table's under every setting.
#[track_caller]
fn rows(twin: &Twin, query: &str) -> Vec<String> {
    let in_mode = |mode| {
        twin.run(&format!("SET coldfront.pushdown = {mode}"));
        twin.same(query).rows()
    };
    ["never", "auto", "always"].map(in_mode).into_iter().last().unwrap()
}

#[test]
fn text_is_compared_by_its_collation() {
    if !Database::new().has_icu() {
        return;
    }
    let twin = parcel_twin(r#"ALTER TABLE parcel ALTER depot TYPE text COLLATE "en-x-icu";"#);
    assert_eq!(rows(&twin, "SELECT id FROM parcel WHERE depot > 'p'"), ["2"]);
    assert_eq!(rows(&twin, "SELECT max(depot) FROM parcel"), ["South"]);
    assert_eq!(rows(&twin, "SELECT depot FROM parcel ORDER BY depot DESC LIMIT 1"), ["South"]);
}

#[test]
fn text_is_compared_by_the_databases_collation() {
    let db = Database::new();
    if !db.has_icu() {
        return;
    }
    let english = db.sibling("english", "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-US'");
    english.run(&format!("CREATE EXTENSION coldfront; {PARCEL} SET coldfront.pushdown = always"));
    english.tier("parcel");
    assert_eq!(english.rows("SELECT id FROM parcel WHERE depot > 'p'"), ["2"]);
    assert_eq!(english.value("SELECT max(depot) FROM parcel"), "South");
    assert_eq!(super::runs(&english, "SELECT count(*) FROM parcel WHERE depot <> 'east' GROUP BY depot"), (1, 0));
}

#[test]
fn deleted_rows_stay_deleted_under_is_null() {
    let twin = parcel_twin("");
    twin.same("DELETE FROM parcel WHERE id = 3");
    assert_eq!(rows(&twin, "SELECT count(*) FROM parcel WHERE kg IS NULL"), ["0"]);
}

#[test]
fn live_rows_survive_very_many_deletes() {
    let twin = parcel_twin("INSERT INTO parcel SELECT n, '2021-01-10', 'bulk', n FROM generate_series(100, 60099) n;");
    twin.same("DELETE FROM parcel WHERE id >= 107; DELETE FROM parcel WHERE kg IS NULL");
    assert_eq!(rows(&twin, "SELECT count(*) FROM parcel"), ["10"]);
    twin.tiered.archive("parcel");
    twin.tiered.assert_iceberg_agrees("parcel", "id, sent, depot, kg");
}

#[test]
fn unnest_of_composites_gives_their_fields() {
    let twin = parcel_twin(
        "CREATE TYPE leg AS (stop text, km int); ALTER TABLE parcel ADD legs leg[] DEFAULT ARRAY[('hub', 12)::leg];",
    );
    assert_eq!(rows(&twin, "SELECT l.stop, l.km FROM parcel p, unnest(p.legs) l WHERE p.id = 1"), ["hub|12"]);
}

#[test]
fn arithmetic_and_casts_are_postgresqls() {
    let twin = parcel_twin("");
    let sums = "SELECT sum(9000000000000000000 + id), sum((kg / 4.0)::int) FROM parcel WHERE id < 3";
    assert_eq!(rows(&twin, sums), ["18000000000000000003|8"]);
    assert_eq!(super::runs(&twin.tiered, sums), (1, 0));
    twin.same_error("SELECT kg / (id - 1) FROM parcel WHERE id = 1", "22012");
}
