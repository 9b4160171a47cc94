//! After archiving, the files are the only copy. These tests try to lose it.

mod backups;
mod clients;
mod crashes;
mod damage;
mod dumps;
mod giving_way;
mod privileges;
mod replication;
mod standbys;
mod store_faults;

use crate::harness::object_stores::{ObjectStore, S3_KEY};
use crate::harness::proxy::Proxy;
use crate::harness::{Client, Database};

/// A private server whose warehouse is on S3, behind a proxy. It has no cache, so every read reaches the proxy.
fn behind_proxy(settings: &[&str]) -> (Database, Proxy) {
    let (store, proxy) = (ObjectStore::s3(), Proxy::new(ObjectStore::s3().port));
    let warehouse = format!("coldfront.warehouse = '{}'", store.new_location());
    let db = Database::private(&[&[warehouse.as_str(), "coldfront.cache_size = 0"], settings].concat());
    use_key(&db, &proxy, S3_KEY);
    (db, proxy)
}

fn use_key(db: &Client, proxy: &Proxy, (id, secret): (&str, &str)) {
    db.run(&format!("SELECT coldfront.set_storage_secret('{id}', '{secret}', endpoint => '{}')", proxy.endpoint()));
}

/// What pyiceberg finds in a table on S3, going round any proxy.
fn published_on_s3(db: &Client, table: &str, columns: &str) -> Vec<String> {
    let endpoint = ObjectStore::s3().endpoint();
    db.iceberg_with(table, columns, "true", &ObjectStore::iceberg_properties(&endpoint)).rows
}

fn sorted(mut rows: Vec<String>) -> Vec<String> {
    rows.sort();
    rows
}

fn assert_sound(db: &Client, table: &str) {
    assert_eq!(db.rows(&format!("SELECT * FROM coldfront.verify('{table}')")), [""; 0]);
}
