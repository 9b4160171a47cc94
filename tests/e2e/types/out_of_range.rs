//! Values that Iceberg has no form for, under `error`, `keep` and `clamp`, in both kinds of table.

use crate::fixtures::hot_parcel;
use crate::harness::Database;

const COLUMNS: &str =
    "day date NOT NULL DEFAULT '2020-01-01', at timestamptz, due date, fee numeric(8, 2), grid int[], dues date[]";

/// A column, a value that does not fit, and what `clamp` makes of it.
const MISFITS: [(&str, &str, &str); 9] = [
    ("at", "infinity", "9999-12-31 23:59:59.999999+00"),
    ("at", "-infinity", "0001-01-01 00:00:00+00"),
    ("at", "294276-01-01 00:00:00+00", "9999-12-31 23:59:59.999999+00"),
    ("due", "infinity", "9999-12-31"),
    ("due", "-infinity", "4713-01-01 BC"),
    ("fee", "NaN", "NULL"),
    ("grid", "{{1,2},{3,4}}", "NULL"),
    ("grid", "[0:1]={1,2}", "NULL"),
    ("dues", "{2020-01-01,infinity}", "{2020-01-01,9999-12-31}"),
];

#[derive(Clone, Copy)]
enum Kind {
    Tiered,
    UsingIceberg,
}

impl Kind {
    /// Makes the table `t`, cold and with one ordinary row.
    fn create(self, mode: &str) -> Database {
        let db = Database::new();
        db.run(&match self {
            Kind::UsingIceberg => format!("CREATE TABLE t ({COLUMNS}) USING iceberg WITH (out_of_range_values = '{mode}')"),
            Kind::Tiered => format!(
                "CREATE TABLE t ({COLUMNS}) PARTITION BY RANGE (day);
                 CREATE TABLE t_old PARTITION OF t FOR VALUES FROM (MINVALUE) TO ('2021-01-01');
                 SELECT coldfront.register_tiered_table('t', '1 day', schedule => NULL, out_of_range_values => '{mode}')"
            ),
        });
        db.run("INSERT INTO t DEFAULT VALUES");
        db.flush("t");
        db
    }

    fn change(self, db: &Database, mode: &str) {
        db.run(&match self {
            Kind::UsingIceberg => format!("ALTER TABLE t OPTIONS (SET out_of_range_values '{mode}')"),
            Kind::Tiered => format!("SELECT coldfront.alter_tiered_table('t', out_of_range_values => '{mode}')"),
        });
    }
}

fn insert(column: &str, value: &str) -> String {
    format!("INSERT INTO t ({column}) VALUES ('{value}') RETURNING {column}")
}

fn error_refuses_them_by_a_named_guard(kind: Kind) {
    let db = kind.create("error");
    for (column, value, _) in MISFITS {
        assert_eq!(db.fails(&insert(column, value), "23514").constraint, format!("coldfront_guard_{column}"));
    }
}

fn keep_leaves_them_in_the_delta(kind: Kind) {
    let db = kind.create("keep");
    for (column, value, _) in MISFITS {
        assert_eq!(db.value(&insert(column, value)), value);
    }
    db.run("INSERT INTO t (fee) VALUES (1.5)");
    let before = db.checksum("t");
    db.archive("t");
    assert_eq!(db.checksum("t"), before);
    assert_eq!(db.iceberg("t", "fee").rows, ["1.50", "NULL"]);
}

fn clamp_stores_the_nearest_value(kind: Kind) {
    let db = kind.create("clamp");
    for (column, value, clamped) in MISFITS {
        assert_eq!(db.value(&insert(column, value)), clamped);
    }
    db.copy_in("COPY t (due) FROM STDIN", "infinity\n").expect_success("COPY");
    db.run("UPDATE t SET at = 'infinity' WHERE at IS NULL");
    assert_eq!(db.number("SELECT count(*) FROM t WHERE NOT isfinite(at) OR NOT isfinite(due)"), 0);
    db.flush("t");
    db.assert_iceberg_agrees("t", "at, fee");
}

fn the_mode_changes_later(kind: Kind) {
    let db = kind.create("error");
    let misfit = insert("due", "infinity");
    kind.change(&db, "clamp");
    assert_eq!(db.value(&misfit), "9999-12-31");
    kind.change(&db, "keep");
    assert_eq!(db.value(&misfit), "infinity");
    kind.change(&db, "error");
    db.fails(&misfit, "23514");
    db.refuses("CALL coldfront.archive('t')").mentions("coldfront_guard_due");
}

macro_rules! for_both_kinds {
    ($($test:ident),*) => {$(
        mod $test {
            #[test]
            fn tiered() {
                super::$test(super::Kind::Tiered);
            }

            #[test]
            fn using_iceberg() {
                super::$test(super::Kind::UsingIceberg);
            }
        }
    )*};
}

for_both_kinds!(
    error_refuses_them_by_a_named_guard,
    keep_leaves_them_in_the_delta,
    clamp_stores_the_nearest_value,
    the_mode_changes_later
);

#[test]
fn an_old_misfit_stops_the_pass_until_it_is_fixed() {
    let db = hot_parcel("ALTER TABLE parcel ADD due date; UPDATE parcel SET due = 'infinity' WHERE id = 1");
    db.register("parcel");
    let guard = "SELECT convalidated FROM pg_constraint
                 WHERE conname = 'coldfront_guard_due' AND conrelid = 'parcel_jan'::regclass";
    assert_eq!(db.value(guard), "f");
    db.refuses("CALL coldfront.archive('parcel')").mentions("coldfront_guard_due");
    assert_eq!(db.value("SELECT due FROM parcel WHERE id = 1"), "infinity");

    db.run("UPDATE parcel SET due = NULL WHERE id = 1");
    db.flush("parcel");
    assert_eq!(db.value(guard), "t");
}

#[test]
fn long_column_names_get_distinct_guards() {
    let stem = "c".repeat(60);
    let db = hot_parcel(&format!("ALTER TABLE parcel ADD {stem}_1 date, ADD {stem}_2 date"));
    db.register("parcel");
    let guards = [1, 2].map(|n| db.fails(&format!("UPDATE parcel SET {stem}_{n} = 'infinity'"), "23514").constraint);
    assert!(guards[0] != guards[1] && guards.iter().all(|name| name.starts_with("coldfront_guard_")), "{guards:?}");
}
