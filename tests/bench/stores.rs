//! Queries on S3 through a proxy that adds 30 ms to each request: with an empty cache, and then from a new session.

use std::time::Duration;

use crate::harness::Database;
use crate::harness::object_stores::{ObjectStore, S3_KEY};
use crate::harness::proxy::{Behaviour, Proxy};
use crate::measure::{MEGABYTE, print_heading, seconds};

/// `db` holds the event log, not yet archived.
pub fn run(db: &Database, rows: u64) {
    let (proxy, (key_id, secret)) = (Proxy::new(ObjectStore::s3().port), S3_KEY);
    let key =
        db.value(&format!("SELECT format('id = %s AND ts = %L', id, ts) FROM events WHERE id = {}", rows * 16 / 3));
    db.run(&format!("SELECT coldfront.set_storage_secret('{key_id}', '{secret}', '{}')", proxy.endpoint()));
    db.run(&format!("SET coldfront.warehouse = '{}'", ObjectStore::s3().new_location()));
    db.tier("events");
    let sizes = column_bytes(db);
    proxy.behave(Behaviour::Delay(Duration::from_millis(30)));

    let aggregate = |columns: &str| format!("SELECT {columns} FROM events_cold GROUP BY 1");
    let queries = [
        ("One row by primary key", format!("SELECT * FROM events WHERE {key}"), &[][..]),
        ("One row by `id` alone", format!("SELECT * FROM events WHERE id = {}", rows * 16 / 3), &[]),
        ("Aggregate of `tenant_id`, `user_id`", aggregate("tenant_id, max(user_id)"), &["tenant_id", "user_id"]),
        ("Aggregate of `url`, `duration_ms`", aggregate("left(url, 8), max(duration_ms)"), &["url", "duration_ms"]),
        ("Aggregate of `kind`, `amount`", aggregate("kind, sum(amount)"), &["kind", "amount"]),
    ];
    let columns =
        ["", "First, ms", "Requests", "In sequence", "MB", "Times the columns' bytes", "Again, ms", "Requests"];
    print_heading("On S3, 30 ms away", &columns);
    for (name, query, columns) in queries {
        drop(std::fs::remove_dir_all(db.server().data_directory().join("base/pgsql_tmp_coldfront_cache")));
        let [(first_ms, first), (again_ms, again)] = [(); 2].map(|()| {
            let session = db.connect();
            proxy.take_traffic();
            (1000.0 * seconds(|| session.run(&query)), proxy.take_traffic())
        });
        let (fetched, needed) = (first.bytes_received as f64, columns.iter().map(|column| sizes(column)).sum::<f64>());
        let ratio = if columns.is_empty() { String::new() } else { format!("{:.2}", fetched / needed) };
        let (requests, chain, megabytes) = (first.requests.len(), first.round_trips, fetched / MEGABYTE);
        println!(
            "| {name} | {first_ms:.0} | {requests} | {chain} | {megabytes:.1} | {ratio} | {again_ms:.0} | {} |",
            again.requests.len()
        );
    }
}

/// The compressed size of a column over all files, as the published manifests give it.
fn column_bytes(db: &Database) -> impl Fn(&str) -> f64 + use<> {
    let endpoint = ObjectStore::s3().endpoint();
    let scan = db.iceberg_with("events", "id", "true", &ObjectStore::iceberg_properties(&endpoint));
    move |column| scan.column_bytes[column].as_f64().unwrap()
}
