//! A seeded sequence of DDL, writes and passes, against a plain twin.

use fastrand::Rng;

use crate::fixtures::parcel_twin;
use crate::harness::{Twin, number_from_environment};

const STEPS: usize = 120;
const COLUMNS: [&str; 4] = ["a", "b", "c", "d"];
const LEAVES: [(&str, &str); 2] =
    [("parcel_jan", "('2021-01-01') TO ('2021-02-01')"), ("parcel_feb", "('2021-02-01') TO ('2021-03-01')")];

/// Any text of digits can be cast to each of these, and pyiceberg prints them as PostgreSQL does.
const TYPES: [&str; 9] =
    ["smallint", "int", "bigint", "oid", "numeric(9,2)", "numeric(20,2)", "numeric", "varchar(30)", "text"];

/// A statement, or several, that may well fail: the column may be missing, or the cast impossible.
fn statement(random: &mut Rng) -> String {
    let [column, other] = [(); 2].map(|()| random.choice(COLUMNS).unwrap());
    let (kind, number) = (random.choice(TYPES).unwrap(), random.u8(..60));
    let (leaf, bounds) = random.choice(LEAVES).unwrap();
    match random.u8(..20) {
        0 => format!("ALTER TABLE parcel ADD {column} {kind}"),
        1 | 2 => format!("ALTER TABLE parcel ADD {column} {kind} DEFAULT '{number}'"),
        3 => format!("ALTER TABLE parcel DROP {column}"),
        4 => format!("ALTER TABLE parcel RENAME {column} TO {other}"),
        5..=7 => format!("ALTER TABLE parcel ALTER {column} DROP DEFAULT, ALTER {column} TYPE {kind}"),
        8 => format!("ALTER TABLE parcel ALTER {column} DROP DEFAULT, ALTER {column} TYPE {kind} USING (id % 7)::text::{kind}"),
        9 => format!("ALTER TABLE parcel ALTER {column} {} NOT NULL", random.choice(["SET", "DROP"]).unwrap()),
        10 => format!("ALTER TABLE parcel ALTER id TYPE {}", random.choice(["int", "bigint"]).unwrap()),
        11 | 12 => format!(
            "INSERT INTO parcel (id, sent) SELECT n, '2021-01-01'::date + n FROM generate_series({number}, {number} + 9) n
             ON CONFLICT DO NOTHING"
        ),
        13 | 14 => format!("UPDATE parcel SET {column} = '{number}' WHERE id % 3 = {number} % 3"),
        15 => format!("DELETE FROM parcel WHERE id % 9 = {number} % 9"),
        16 => format!("VACUUM FULL {leaf}"),
        17 => format!("ALTER TABLE parcel DETACH PARTITION {leaf}; ALTER TABLE parcel ATTACH PARTITION {leaf} FOR VALUES FROM {bounds}"),
        18 => format!("BEGIN; ALTER TABLE parcel ALTER id TYPE bigint, ADD e int DEFAULT 1; TRUNCATE {leaf}; ROLLBACK"),
        _ => format!("SELECT id FROM parcel WHERE {column} = '{number}' OR {other} < '{number}'"),
    }
}

fn pass(twin: &Twin, random: &mut Rng) {
    let (leaf, _) = random.choice(LEAVES).unwrap();
    match random.u8(..6) {
        0 => twin.tiered.run("CALL coldfront.compact('parcel')"),
        1 => twin
            .tiered
            .run(&format!("CALL coldfront.restore_partition('{leaf}'); CALL coldfront.archive_partition('{leaf}')")),
        _ => twin.tiered.run("CALL coldfront.archive('parcel')"),
    };
    twin.tiered.archive("parcel");
    twin.tiered.assert_iceberg_agrees("parcel", "*");
}

#[test]
fn ddl_writes_and_passes_in_any_order_match_a_plain_table() {
    for seed in 0..number_from_environment("SEEDS", 1) {
        let (twin, mut random) = (parcel_twin(""), Rng::with_seed(seed));
        for step in 0..STEPS {
            let script = statement(&mut random);
            eprintln!("seed {seed}, step {step}: {script}");
            for statement in script.split(';') {
                twin.compare(statement, false);
            }
            if random.u8(..10) == 0 {
                pass(&twin, &mut random);
            }
            twin.same("SELECT * FROM parcel");
            assert_eq!(
                twin.tiered.checksum("(TABLE parcel_hot UNION ALL TABLE parcel_cold)"),
                twin.plain.checksum("parcel")
            );
        }
    }
}
