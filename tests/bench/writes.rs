//! What writing to cold rows costs. Commits do not wait for the disk, which would hide the difference.

use crate::harness::{Client, Twin};
use crate::measure::{best_of, cost, print_heading, seconds};

const LOOKUPS: usize = 500;
const BACKFILL_ROWS: u64 = 100_000;
const DELETED_ROWS: u64 = 1_000_000;

pub fn run(twin: &Twin, rows_per_month: u64) {
    twin.run("SET synchronous_commit = off");
    let sides = [&*twin.plain, &*twin.tiered];
    let print =
        |name: &str, [heap, cold]: [f64; 2]| println!("| {name} | {heap:.2} | {cold:.2} | {:.2} |", cold / heap);
    print_heading("Writes", &["", "Heap, ms", "Cold, ms", "Cold / heap"]);

    let keys = twin.plain.run(&format!(
        "SELECT id, ts FROM events WHERE ts < '2025-01-01' AND id % 97 = 0 ORDER BY hashint8(id) LIMIT {LOOKUPS}"
    ));
    let reads = sides.map(|db| by_key(db, "read", "SELECT * FROM events", &keys.values));
    let updates = sides.map(|db| by_key(db, "update", "UPDATE events SET status = status + 1", &keys.values));
    print("Read one row by key", reads);
    print("Update one row by key", updates);

    print("Backfill 100,000 rows, ids above the old ones", sides.map(|db| backfill(db, "1000000000 + n")));
    let among = format!("{rows_per_month} * 11 + n % {rows_per_month}");
    print("Backfill 100,000 rows, ids among the old ones", sides.map(|db| backfill(db, &among)));

    // Every sixth row stays, so that no file can be skipped whole.
    let delete =
        format!("DELETE FROM events WHERE ts < '2025-01-01' AND id < {} AND id % 6 <> 0", DELETED_ROWS / 5 * 6);
    let scan = |db: &Client| 1000.0 * best_of(3, |_| seconds(|| db.run("SELECT count(*), sum(amount) FROM events")));
    print("Scan before the delete", sides.map(scan));
    let deleted = DELETED_ROWS.min(rows_per_month * 10);
    let deletes = sides.map(|db| cost(&db.address.connect(), &delete));
    print(&format!("Delete {deleted} rows"), deletes.each_ref().map(|delete| delete.seconds * 1000.0));
    print("Scan after the delete", sides.map(scan));

    assert_eq!(twin.plain.checksum("events"), twin.tiered.checksum("events"));
    println!(
        "\nUpdating a cold row costs {:.2} times reading it. The cold delete held at most {:.0} MB.",
        updates[1] / reads[1],
        deletes[1].peak_megabytes
    );
}

/// Milliseconds for each execution of a prepared statement.
fn by_key(db: &Client, name: &str, statement: &str, keys: &[Vec<Option<String>>]) -> f64 {
    db.prepare(name, &format!("{statement} WHERE id = $1 AND ts = $2"), &[]);
    let execute = |key: &Vec<Option<String>>| {
        let outcome = db.execute(name, &[key[0].as_deref(), key[1].as_deref()]);
        assert!(outcome.tag.ends_with(" 1"), "{outcome}");
    };
    1000.0 * seconds(|| keys.iter().for_each(execute)) / keys.len() as f64
}

/// Milliseconds to insert new keys, spread over December, with `id` computed from their number `n`.
fn backfill(db: &Client, id: &str) -> f64 {
    let insert = format!(
        "INSERT INTO events (id, ts, tenant_id, user_id, kind, status, request_id, url, data)
         SELECT {id}, timestamptz '2024-12-01 00:00:00.000001' + n * interval '26 seconds', n % 1000, n, 'view', 200,
                md5(n::text)::uuid, '/shop/item-' || n, '{{\"country\": \"DE\"}}'
         FROM generate_series(1, {BACKFILL_ROWS}) n"
    );
    1000.0
        * best_of(3, |_| {
            db.run("BEGIN");
            let elapsed = seconds(|| db.run(&insert));
            db.run("ROLLBACK; VACUUM events_2024_12");
            elapsed
        })
}
