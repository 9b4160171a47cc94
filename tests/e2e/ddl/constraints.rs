//! New constraints and indexes are checked against cold rows.

use crate::fixtures::{cold_parcel, parcel_twin};

#[test]
fn cold_rows_fail_new_constraints() {
    let twin = parcel_twin(
        "CREATE TABLE site (name text PRIMARY KEY); INSERT INTO site VALUES ('north'), ('east');
         CREATE TABLE claim (id int, sent timestamptz); INSERT INTO claim VALUES (1, '2021-01-05');
         INSERT INTO parcel VALUES (5, '2021-01-05', 'north', 10)",
    );
    for (statement, sqlstate) in [
        ("ALTER TABLE parcel ALTER kg SET NOT NULL", "23502"),
        ("ALTER TABLE parcel_feb ALTER kg SET NOT NULL", "23502"),
        ("ALTER TABLE parcel ADD CHECK (kg > 10)", "23514"),
        ("ALTER TABLE parcel ADD UNIQUE (kg, sent)", "23505"),
        ("CREATE UNIQUE INDEX ON parcel_jan (lower(depot))", "23505"),
        ("CREATE INDEX ON parcel ((1 / (kg - 20)))", "22012"),
        ("ALTER TABLE parcel ADD FOREIGN KEY (depot) REFERENCES site", "23503"),
    ] {
        let (plain, tiered) = (twin.plain.fails(statement, sqlstate), twin.tiered.fails(statement, sqlstate));
        assert_eq!(tiered.message, plain.message);
    }
    twin.same("ALTER TABLE parcel DROP CONSTRAINT parcel_pkey");
    twin.same_error("ALTER TABLE parcel ADD PRIMARY KEY (depot, sent)", "23505");
    twin.same(
        "ALTER TABLE parcel ADD PRIMARY KEY (id, sent); ALTER TABLE claim ADD FOREIGN KEY (id, sent) REFERENCES parcel",
    );
    twin.same_error("DELETE FROM parcel WHERE id = 1", "23503");
}

#[test]
fn exclusion_constraints_are_refused_on_cold_rows() {
    let db = cold_parcel("");
    db.fails("ALTER TABLE parcel_jan ADD EXCLUDE (id WITH =)", "0A000").mentions("exclusion");
    db.run("ALTER TABLE parcel_now ADD EXCLUDE (id WITH =)");
    db.fails("ALTER TABLE parcel_now SET ACCESS METHOD iceberg", "0A000").mentions("exclusion");
    db.fails("CREATE TABLE booking (stay daterange, EXCLUDE USING gist (stay WITH &&)) USING iceberg", "0A000");
}
