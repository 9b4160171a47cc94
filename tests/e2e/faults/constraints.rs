//! Constraints and row security that stopped holding for cold rows.

use crate::fixtures::{cold_parcel, parcel_twin};

#[test]
fn a_key_holds_on_a_direct_insert_into_the_partition() {
    let twin = parcel_twin("");
    let error = twin.same_error("INSERT INTO parcel_jan VALUES (1, '2021-01-05', 'again', 0)", "23505");
    assert_eq!(error.constraint, "parcel_jan_pkey");
}

#[test]
fn concurrent_upserts_of_one_cold_key_both_do_nothing() {
    let db = cold_parcel("");
    let sessions = [db.connect(), db.connect()];
    for session in &sessions {
        let upsert = "BEGIN; INSERT INTO parcel VALUES (2, '2021-01-20', 'dup', 0) ON CONFLICT DO NOTHING";
        assert_eq!(session.run(upsert).tag, "INSERT 0 0");
    }
    sessions.iter().for_each(|session| drop(session.run("COMMIT")));
    assert_eq!(db.rows("SELECT depot FROM parcel WHERE id = 2"), ["South"]);
}

#[test]
fn an_upsert_that_waited_for_the_swap_finds_the_archived_key() {
    let db = crate::fixtures::hot_parcel("");
    db.register("parcel");
    let late = db.connect();
    crate::fixtures::before_the_swap(&db, "CALL coldfront.archive_partition('parcel_jan')", "parcel_jan", |_, _| {
        late.send(
            "INSERT INTO parcel VALUES (2, '2021-01-20') ON CONFLICT (id, sent) DO UPDATE SET kg = parcel.kg + 1",
        );
        assert!(late.is_blocked());
    });
    assert_eq!(late.collect().tag, "INSERT 0 1");
    assert_eq!(db.rows("SELECT kg FROM parcel WHERE id = 2"), ["21"]);
}

#[test]
fn an_outgoing_foreign_key_holds() {
    let twin = parcel_twin(
        "CREATE TABLE site (name text PRIMARY KEY); INSERT INTO site VALUES ('north'), ('South'), ('east');
         ALTER TABLE parcel ADD FOREIGN KEY (depot) REFERENCES site ON UPDATE CASCADE",
    );
    twin.same_error("INSERT INTO parcel VALUES (5, '2021-01-06', 'nowhere', 1)", "23503");
    twin.same_error("DELETE FROM site WHERE name = 'South'", "23503");
    twin.same("UPDATE site SET name = 'polar' WHERE name = 'north'; TABLE parcel");
}

#[test]
fn an_incoming_foreign_key_holds_whenever_it_was_added() {
    let claims = "CREATE TABLE claim (id int, sent timestamptz); INSERT INTO claim VALUES (1, '2021-01-05');";
    let key = "ALTER TABLE claim ADD FOREIGN KEY (id, sent) REFERENCES parcel;";
    for (before, after) in [(key, ""), ("", key)] {
        let twin = parcel_twin(&format!("{claims} {before}"));
        twin.same(after);
        twin.same_error("DELETE FROM parcel WHERE id = 1", "23503");
        twin.same_error("INSERT INTO claim VALUES (9, '2021-01-05')", "23503");
        twin.same("INSERT INTO claim VALUES (2, '2021-01-20'); DELETE FROM parcel WHERE id = 3");
    }
}

#[test]
fn row_security_hides_cold_rows_too() {
    let db = cold_parcel(
        "CREATE ROLE clerk LOGIN; GRANT SELECT, DELETE ON parcel TO clerk;
         ALTER TABLE parcel ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON parcel USING (depot = 'north')",
    );
    let clerk = db.connect_as("clerk");
    assert_eq!(clerk.rows("SELECT id FROM parcel ORDER BY 1"), ["1", "3"]);
    clerk.fails("SELECT count(*) FROM parcel_jan", "42501");
    assert_eq!(clerk.run("DELETE FROM parcel").tag, "DELETE 2");
    assert_eq!(db.rows("SELECT id FROM parcel ORDER BY 1"), ["2", "4"]);
}

#[test]
fn a_value_that_cannot_be_stored_never_becomes_null() {
    let db = cold_parcel("ALTER TABLE parcel ADD fee numeric(8, 2) NOT NULL DEFAULT 0");
    let insert = "INSERT INTO parcel VALUES (5, '2021-01-06', 'west', 1, 'NaN')";
    db.fails(insert, "23514");
    db.run("SELECT coldfront.alter_tiered_table('parcel', out_of_range_values => 'clamp')");
    db.fails(insert, "23502");
    db.run("SELECT coldfront.alter_tiered_table('parcel', out_of_range_values => 'keep')");
    db.run(insert);
    db.archive("parcel");
    assert_eq!(db.value("SELECT fee FROM parcel WHERE id = 5"), "NaN");
}
