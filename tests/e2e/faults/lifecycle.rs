//! Rows lost or repeated as they move between tiers.

use crate::fixtures::{PARCEL_COLUMNS, parcel_twin};

#[test]
fn a_cold_row_moves_into_the_hot_range() {
    let twin = parcel_twin("");
    assert_eq!(twin.same("UPDATE parcel SET sent = '2021-03-02' WHERE id = 1").tag, "UPDATE 1");
    assert_eq!(twin.same("SELECT count(*), count(*) FILTER (WHERE sent >= '2021-03-01') FROM parcel").value(), "4|2");
}

#[test]
fn a_hot_row_moves_into_a_cold_range() {
    let twin = parcel_twin("");
    assert_eq!(twin.same("UPDATE parcel SET sent = '2021-01-09' WHERE id = 4").tag, "UPDATE 1");
    assert_eq!(twin.same("SELECT id FROM parcel WHERE sent < '2021-02-01' ORDER BY 1").rows(), ["1", "2", "4"]);
}

#[test]
fn every_row_moves_once_when_all_change_partition() {
    let twin = parcel_twin("");
    twin.same("UPDATE parcel SET sent = sent + interval '1 month' RETURNING *; TABLE parcel");
    twin.tiered.flush("parcel");
    twin.same("UPDATE parcel SET sent = sent - interval '1 month' RETURNING *; TABLE parcel");
}

#[test]
fn deletes_outlast_the_joining_of_small_files() {
    let twin = parcel_twin("");
    for id in [5, 6] {
        twin.same(&format!("INSERT INTO parcel VALUES ({id}, '2021-01-06', 'west', 1)"));
        twin.tiered.flush("parcel");
    }
    twin.same("DELETE FROM parcel WHERE id IN (1, 5)");
    twin.tiered.flush("parcel");
    assert_eq!(twin.same("SELECT id FROM parcel ORDER BY 1").rows(), ["2", "3", "4", "6"]);
    twin.tiered.assert_iceberg_agrees("parcel", PARCEL_COLUMNS);
}

#[test]
fn a_source_is_evaluated_once_for_both_tiers() {
    let db = crate::fixtures::cold_parcel("");
    db.run(
        "SELECT setseed(0.5);
         INSERT INTO parcel SELECT n, timestamptz '2021-02-01' + random() * interval '55 days', 'x', 1
         FROM generate_series(100, 599) n",
    );
    assert_eq!(db.value("SELECT count(*), count(DISTINCT id) FROM parcel WHERE id >= 100"), "500|500");
}
