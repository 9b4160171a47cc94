//! What drivers and ORMs rely on: command tags, prepared statements and new connections.

use crate::fixtures::{cold_parcel, hot_parcel, parcel_twin};

#[test]
fn command_tags_count_cold_rows() {
    let twin = parcel_twin("");
    assert_eq!(twin.same("DELETE FROM parcel WHERE sent < '2021-02-01'").tag, "DELETE 2");
    let update = twin.same("UPDATE parcel SET kg = 1 WHERE id = 3 RETURNING id");
    assert_eq!((update.value().as_str(), update.tag.as_str()), ("3", "UPDATE 1"));
}

#[test]
fn a_prepared_statement_follows_a_change_of_tier() {
    let db = hot_parcel(
        "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off;
         PREPARE weight(int) AS SELECT count(*), (SELECT kg FROM parcel WHERE id = $1) FROM parcel",
    );
    let other = db.connect();
    other.register("parcel");
    for call in ["SELECT", "CALL coldfront.archive('parcel')", "CALL coldfront.restore_partition('parcel_jan')"] {
        other.run(call);
        assert_eq!(db.value("EXECUTE weight(2)"), "4|20", "after {call}");
    }
}

#[test]
fn a_generic_plan_types_its_parameters_without_warnings() {
    let db = cold_parcel("");
    db.run("SET plan_cache_mode = force_generic_plan; PREPARE q(int) AS SELECT count(*) FROM parcel WHERE kg > $1 + 5");
    for (argument, count) in [(0, "3"), (10, "2")] {
        let outcome = db.run(&format!("EXECUTE q({argument})"));
        assert_eq!((outcome.value().as_str(), outcome.notices.len()), (count, 0));
    }
}

#[test]
fn bound_parameters_work_with_an_in_list() {
    const VARCHAR: u32 = 1043;
    let db = cold_parcel("");
    db.prepare("find", "SELECT id FROM parcel WHERE depot = $1 AND sent = $2::date AND id IN (1, 3)", &[VARCHAR; 2]);
    // PostgreSQL considers a generic plan from the sixth execution on.
    for _ in 0..10 {
        assert_eq!(db.execute("find", &[Some("north"), Some("2021-02-10")]).rows(), ["3"]);
    }
    assert_eq!(db.execute("find", &[None, Some("2021-02-10")]).tag, "SELECT 0");
}

#[test]
fn the_first_statement_of_a_new_connection_sees_cold_rows() {
    let db = cold_parcel("");
    assert_eq!(db.connect().number("SELECT count(*) FROM parcel"), 4);
    assert_eq!(db.connect().run("COPY parcel_jan (id) TO STDOUT").copied, b"1\n2\n");
    assert_eq!(db.connect().run("DELETE FROM parcel WHERE id = 1").tag, "DELETE 1");
}
