//! Unique keys hold across files and delta, by each index's own idea of equality.

use crate::fixtures::{cold_parcel, hot_parcel, more_parcels, parcel_twin};

#[test]
fn a_key_is_taken_by_files_and_delta_and_freed_by_a_delete() {
    let twin = parcel_twin("");
    let insert = "INSERT INTO parcel VALUES (1, '2021-01-05', 'again', 0)";
    for _ in 0..2 {
        twin.same_error(insert, "23505");
        twin.same_error("UPDATE parcel SET id = 1, sent = '2021-01-05' WHERE id = 2", "23505");
        twin.same_error("UPDATE parcel SET id = 1, sent = '2021-01-05' WHERE id = 4", "23505");
        assert_eq!(
            twin.tiered.copy_in("COPY parcel (id, sent) FROM STDIN", "1\t2021-01-05\n").sqlstate(),
            Some("23505")
        );
        twin.same(&format!("DELETE FROM parcel WHERE id = 1; {insert}"));
        twin.same_error(insert, "23505");
        twin.tiered.flush("parcel");
    }
    twin.same("TABLE parcel");
}

#[test]
fn a_large_upsert_meets_every_cold_key() {
    let twin = parcel_twin(&more_parcels(5000));
    let candidates =
        "INSERT INTO parcel SELECT id + id % 2 * 100000, sent, 'new', 0 FROM parcel ORDER BY md5(id::text)";
    twin.same(&format!("{candidates} ON CONFLICT DO NOTHING"));
    twin.same(
        "INSERT INTO parcel TABLE parcel ON CONFLICT (id, sent) DO UPDATE SET kg = excluded.kg + 1; TABLE parcel",
    );
}

#[test]
fn a_deferred_key_is_checked_at_commit() {
    let twin = parcel_twin("ALTER TABLE parcel_jan ADD UNIQUE (kg) DEFERRABLE INITIALLY DEFERRED");
    twin.same("BEGIN; INSERT INTO parcel VALUES (5, '2021-01-06', 'west', 10)");
    twin.same_error("COMMIT", "23505");
    twin.same("BEGIN; UPDATE parcel SET kg = 20 WHERE id = 1; UPDATE parcel SET kg = 10 WHERE id = 2; COMMIT");
    twin.same("TABLE parcel");
}

#[test]
fn each_kind_of_unique_index_decides_what_is_equal() {
    // The cold row has `stored`; `equal` must collide with it, and `different` must not.
    for (type_name, index, stored, equal, different) in [
        ("int", "(v) NULLS NOT DISTINCT", "NULL", "NULL", "0"),
        ("int", "((v % 10)) WHERE v > 100", "101", "111", "1"),
        ("int", "(v DESC) INCLUDE (kg)", "7", "7", "8"),
        ("text", "(lower(v))", "'North'", "'NORTH'", "'South'"),
        ("citext", "(v)", "'North'", "'nORTH'", "'South'"),
        ("bpchar", "(v)", "'a '", "'a   '", "' a'"),
        ("numeric", "(v)", "1.0", "1.00", "1.01"),
        ("float8", "(v)", "'0'", "'-0'", "1e-300"),
        ("float8", "(v)", "'NaN'", "'-NaN'", "'Infinity'"),
        ("interval", "(v)", "'1 month'", "'30 days'", "'31 days'"),
        ("jsonb", "(v)", "'[1.0]'", "'[1]'", "'[2]'"),
    ] {
        assert_index_decides("CREATE EXTENSION citext", type_name, index, [stored, equal, different]);
    }
    if crate::harness::Database::new().has_icu() {
        let caseless = "CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false)";
        assert_index_decides(caseless, "text", "(v COLLATE caseless)", ["'North'", "'nORTH'", "'South'"]);
    }
}

fn assert_index_decides(setup: &str, type_name: &str, index: &str, [stored, equal, different]: [&str; 3]) {
    let twin = parcel_twin(&format!(
        "{setup}; ALTER TABLE parcel ADD v {type_name}; UPDATE parcel SET v = {stored};
         CREATE UNIQUE INDEX ON parcel_feb {index}"
    ));
    let insert = |value| format!("INSERT INTO parcel (id, sent, v) VALUES (9, '2021-02-02', {value})");
    twin.same_error(&insert(equal), "23505");
    twin.same(&insert(different));
}

#[test]
fn a_new_unique_index_is_checked_against_cold_rows() {
    let twin = parcel_twin("");
    let error = twin.same_error("CREATE UNIQUE INDEX lengths ON parcel_jan (length(depot))", "23505");
    assert_eq!((&*error.constraint, &*error.detail), ("lengths", "Key (length(depot))=(5) is duplicated."));
    twin.same("CREATE UNIQUE INDEX ON parcel_jan (depot)");
    twin.same_error("INSERT INTO parcel VALUES (5, '2021-01-06', 'north')", "23505");
}

#[test]
fn writers_of_different_rows_do_not_wait_for_each_other() {
    let db = cold_parcel("");
    let other = db.connect();
    db.run("BEGIN; UPDATE parcel SET kg = 0 WHERE id = 1; INSERT INTO parcel VALUES (5, '2021-01-06')");
    for write in ["DELETE FROM parcel WHERE id = 2", "INSERT INTO parcel VALUES (2, '2021-01-20')"] {
        other.send(write);
        assert!(!other.is_blocked(), "{write}");
        other.collect().expect_success(write);
    }
}

#[test]
fn exclusion_constraints_are_refused_with_the_reason() {
    let constraint = "ALTER TABLE parcel_jan ADD CONSTRAINT one_weight EXCLUDE (kg WITH =)";
    cold_parcel("").fails(constraint, "0A000").mentions("exclusion");

    let db = hot_parcel("");
    db.register("parcel");
    db.run(constraint);
    db.refuses("CALL coldfront.archive_partition('parcel_jan')").mentions("exclusion");
    assert!(db.cold_leaves("parcel").is_empty());
}
