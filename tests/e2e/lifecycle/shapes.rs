//! Tables that are partitioned otherwise than by one column of time. Each is archived, extended and expired.

use super::{leaves, register, registration};
use crate::harness::{Database, Twin};

const POLICY: &str = "hot_period => '1 day', partition_period => '1 year', future_partitions => 1";

/// `setup` makes the table `t`. `cold` are the leaves that must age, of which `expired` must be the ones before 2021.
#[track_caller]
fn check(setup: &str, options: &str, cold: &[&str], expired: &[&str], current_row: &str) -> Twin {
    let twin = Twin::new(setup, &[]);
    let (db, before) = (&twin.tiered, leaves(&twin.plain, "t"));
    register(db, "t", &format!("hot_period => '1 day'{options}"));
    db.flush("t");
    assert_eq!(db.cold_leaves("t"), cold);
    twin.same("SELECT * FROM t");

    let until_2021 = db.value("SELECT now() - timestamptz '2021-01-01 12:00'");
    db.run(&format!(
        "SELECT coldfront.alter_tiered_table('t', {POLICY}, retention_period => '{until_2021}', confirm_drop => true)"
    ));
    db.archive("t");
    let after = leaves(db, "t");
    assert_eq!(before.iter().filter(|leaf| !after.contains(leaf)).collect::<Vec<_>>(), expired);
    expired.iter().for_each(|leaf| _ = twin.plain.run(&format!("DROP TABLE {leaf}")));
    twin.same("SELECT * FROM t");
    let home = db.value(&format!("INSERT INTO t VALUES ({current_row}) RETURNING tableoid::regclass"));
    assert!(home.contains(&db.value("SELECT to_char(now(), '_\"p\"YYYY')")), "the new row is in {home}");
    assert_eq!(db.value("SELECT status, reason FROM coldfront.tables"), "ok|NULL");
    twin
}

#[test]
fn list_over_range() {
    let setup = "
        CREATE TABLE t (region text, at date) PARTITION BY LIST (region);
        CREATE TABLE eu PARTITION OF t FOR VALUES IN ('eu') PARTITION BY RANGE (at);
        CREATE TABLE other PARTITION OF t DEFAULT PARTITION BY RANGE (at);
        CREATE TABLE flat PARTITION OF t FOR VALUES IN ('flat');
        CREATE TABLE eu_2020 PARTITION OF eu FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
        CREATE TABLE other_2021 PARTITION OF other FOR VALUES FROM ('2021-01-01') TO ('2022-01-01');
        INSERT INTO t VALUES ('eu', '2020-05-05'), ('us', '2021-05-05'), ('flat', '2000-01-01')";
    let twin = check(setup, "", &["eu_2020", "other_2021"], &["eu_2020"], "'eu', now()");
    twin.tiered.run("INSERT INTO t VALUES ('us', now())");
}

#[test]
fn range_over_hash_over_list() {
    let setup = "
        CREATE TABLE t (at timestamp, id int, kind text) PARTITION BY RANGE (at);
        CREATE TABLE y20 PARTITION OF t FOR VALUES FROM ('2020-01-01') TO ('2021-01-01') PARTITION BY HASH (id);
        CREATE TABLE y20_a PARTITION OF y20 FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        CREATE TABLE y21 PARTITION OF t FOR VALUES FROM ('2021-01-01') TO ('2022-01-01') PARTITION BY HASH (id);
        CREATE TABLE y21_a PARTITION OF y21 FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE y21_b PARTITION OF y21 FOR VALUES WITH (MODULUS 2, REMAINDER 1) PARTITION BY LIST (lower(kind));
        CREATE TABLE y21_b_x PARTITION OF y21_b FOR VALUES IN ('it''s', NULL);
        CREATE TABLE y21_b_y PARTITION OF y21_b DEFAULT;
        INSERT INTO t SELECT '2020-12-25'::date + n, n, 'k' FROM generate_series(1, 20) n";
    let twin = check(setup, "", &["y20_a", "y21_a", "y21_b_x", "y21_b_y"], &["y20_a"], "now(), 1, 'k'");
    let homes = "WITH new AS (INSERT INTO t SELECT now(), n, kind FROM generate_series(1, 20) n, unnest('{It''s,b}'::text[]) kind
                              RETURNING tableoid) SELECT count(DISTINCT tableoid) FROM new";
    assert_eq!(twin.tiered.number(homes), 3);
}

#[test]
fn range_over_range_of_the_same_key() {
    let setup = "
        CREATE TABLE t (at timestamptz) PARTITION BY RANGE (at);
        CREATE TABLE wide PARTITION OF t FOR VALUES FROM ('2020-01-01') TO ('2999-01-01') PARTITION BY RANGE (at);
        CREATE TABLE y20 PARTITION OF wide FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
        CREATE TABLE y21 PARTITION OF wide FOR VALUES FROM ('2021-01-01') TO ('2022-01-01');
        INSERT INTO t VALUES ('2020-06-01'), ('2021-06-01')";
    check(setup, "", &["y20", "y21"], &["y20"], "now()");
}

/// The partition that ends at ('2021-01-01', 5) can hold rows from all of that day, which has not quite expired.
#[test]
fn several_key_columns() {
    let setup = "
        CREATE TABLE t (at date, id int) PARTITION BY RANGE (at, id);
        CREATE TABLE y19 PARTITION OF t FOR VALUES FROM (MINVALUE, MINVALUE) TO ('2020-01-01', MINVALUE);
        CREATE TABLE y20 PARTITION OF t FOR VALUES FROM ('2020-01-01', MINVALUE) TO ('2021-01-01', 5);
        INSERT INTO t VALUES ('1900-01-01', 1), ('2021-01-01', 4)";
    let twin = check(setup, "", &["y19", "y20"], &["y19"], "now(), 9");
    twin.tiered.run("INSERT INTO t VALUES ('2021-01-01', 5), ('2022-01-01', 4), ('2022-01-01', 5)");
}

#[test]
fn integers_that_count_from_1970() {
    for (kind, unit, scale) in
        [("int", "seconds", 1), ("bigint", "milliseconds", 1000), ("bigint", "nanoseconds", 1_000_000_000)]
    {
        let at = |time: &str| format!("(extract(epoch FROM timestamptz '{time}') * {scale})::{kind}");
        let [y20, y21, y22, now] = ["2020-01-01", "2021-01-01", "2022-01-01", "now"].map(at);
        let setup = format!(
            "CREATE TABLE t (at {kind}) PARTITION BY RANGE (at);
             CREATE TABLE y20 PARTITION OF t FOR VALUES FROM ({y20}) TO ({y21});
             CREATE TABLE y21 PARTITION OF t FOR VALUES FROM ({y21}) TO ({y22});
             INSERT INTO t VALUES ({y21} - 1), ({y21})"
        );
        check(&setup, &format!(", epoch_unit => '{unit}'"), &["y20", "y21"], &["y20"], &now);
    }
}

#[test]
fn an_integer_is_no_time_unless_the_policy_says_so() {
    let db = Database::new();
    db.run("CREATE TABLE t (id bigint) PARTITION BY RANGE (id); CREATE TABLE d (at date) PARTITION BY RANGE (at)");
    assert!(db.fails(&registration("t", "hot_period => '1 day'"), "0A000").hint.contains("epoch_unit"));
    db.fails(&registration("t", "epoch_unit => 'fortnights'"), "22023").mentions("fortnights");
    db.fails(&registration("d", "epoch_unit => 'seconds'"), "22023").mentions("integer");
}

#[test]
fn uuids_of_version_7() {
    let at = |time: &str| {
        format!(
            "(lpad(to_hex((extract(epoch FROM timestamptz '{time}') * 1000)::bigint), 12, '0') || '70008000000000000000')::uuid"
        )
    };
    let [y20, y21, y22, now] = ["2020-01-01", "2021-01-01", "2022-01-01", "now"].map(at);
    let setup = format!(
        "CREATE TABLE t (id uuid PRIMARY KEY) PARTITION BY RANGE (id);
         CREATE TABLE y20 PARTITION OF t FOR VALUES FROM ({y20}) TO ({y21});
         CREATE TABLE y21 PARTITION OF t FOR VALUES FROM ({y21}) TO ({y22});
         INSERT INTO t VALUES ({y20}), ({y21})"
    );
    check(&setup, "", &["y20", "y21"], &["y20"], &now);
}

#[test]
fn default_and_unbounded_leaves_stay_hot_and_stay() {
    let db = Database::new();
    db.run(
        "CREATE TABLE t (at timestamptz) PARTITION BY RANGE (at);
         CREATE TABLE first PARTITION OF t FOR VALUES FROM (MINVALUE) TO ('2001-01-01');
         CREATE TABLE last PARTITION OF t FOR VALUES FROM ('2002-01-01') TO (MAXVALUE);
         CREATE TABLE rest PARTITION OF t DEFAULT;
         INSERT INTO t VALUES ('2000-01-01'), ('2001-06-01'), ('2002-06-01')",
    );
    db.tier("t");
    assert_eq!(db.cold_leaves("t"), ["first"]);
    db.run(&format!(
        "SELECT coldfront.alter_tiered_table('t', {POLICY}, retention_period => '1 year', confirm_drop => true)"
    ));
    db.archive("t");
    assert_eq!(leaves(&db, "t"), ["last", "rest"]);
    assert_eq!(db.number("SELECT count(*) FROM t"), 2);
}
