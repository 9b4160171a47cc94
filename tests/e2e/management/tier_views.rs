//! The views `<table>_hot` and `<table>_cold`.

use crate::fixtures::{cold_parcel, hot_parcel};
use crate::harness::Client;

fn hot_and_cold(session: &Client) -> [String; 2] {
    ["hot", "cold"].map(|tier| session.rows(&format!("SELECT id FROM parcel_{tier} ORDER BY 1")).join(","))
}

#[test]
fn they_follow_each_leaf_between_tiers() {
    let db = hot_parcel("");
    db.register("parcel");
    db.run("PREPARE cold AS SELECT count(*) FROM parcel_cold");
    assert_eq!((hot_and_cold(&db), db.number("EXECUTE cold")), (["1,2,3,4".into(), String::new()], 0));
    db.flush("parcel");
    assert_eq!((hot_and_cold(&db), db.number("EXECUTE cold")), (["4".into(), "1,2,3".into()], 3));
    db.run("CALL coldfront.restore_partition('parcel_jan')");
    assert_eq!((hot_and_cold(&db), db.number("EXECUTE cold")), (["1,2,4".into(), "3".into()], 1));
}

#[test]
fn they_have_the_tables_columns() {
    let db = cold_parcel("ALTER TABLE parcel ADD fee numeric(8, 2)");
    assert_eq!(db.run("TABLE parcel_cold").columns, db.run("TABLE parcel").columns);
    assert_eq!(db.run("TABLE parcel_hot").columns, db.run("TABLE parcel").columns);
}

#[test]
fn they_apply_the_tables_grants_and_policies() {
    let db = cold_parcel(
        "CREATE ROLE clerk LOGIN; CREATE ROLE stranger LOGIN; GRANT SELECT ON parcel TO clerk;
         ALTER TABLE parcel ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON parcel USING (depot = 'north')",
    );
    assert_eq!(hot_and_cold(&db.connect_as("clerk")), ["", "1,3"]);
    db.connect_as("stranger").fails("TABLE parcel_cold", "42501");
    db.run("REVOKE SELECT ON parcel FROM clerk");
    db.connect_as("clerk").fails("TABLE parcel_cold", "42501");
}
