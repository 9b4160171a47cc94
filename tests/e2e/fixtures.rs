//! Tables that many tests start from.

use crate::harness::object_stores::{ObjectStore, S3_KEY};
use crate::harness::{Client, Database, Twin};

/// Ids 1 and 2 are in January, 3 is in February, and 4 is in a partition that stays hot.
pub const PARCEL: &str = "
    CREATE TABLE parcel (id int, sent timestamptz, depot text, kg int, PRIMARY KEY (id, sent))
        PARTITION BY RANGE (sent);
    CREATE TABLE parcel_jan PARTITION OF parcel FOR VALUES FROM ('2021-01-01') TO ('2021-02-01');
    CREATE TABLE parcel_feb PARTITION OF parcel FOR VALUES FROM ('2021-02-01') TO ('2021-03-01');
    CREATE TABLE parcel_now PARTITION OF parcel FOR VALUES FROM ('2021-03-01') TO ('2999-01-01');
    INSERT INTO parcel VALUES (1, '2021-01-05', 'north', 10), (2, '2021-01-20', 'South', 20),
                              (3, '2021-02-10', 'north', NULL), (4, '2021-03-15', 'east', 40);";

/// [`PARCEL`], changed by `script` and not registered.
#[track_caller]
pub fn hot_parcel(script: &str) -> Database {
    let db = Database::new();
    db.run(PARCEL);
    db.run(script);
    db
}

/// [`PARCEL`], changed by `script` and then archived.
#[track_caller]
pub fn cold_parcel(script: &str) -> Database {
    let db = hot_parcel(script);
    db.tier("parcel");
    db
}

/// The same, beside a plain twin.
#[track_caller]
pub fn parcel_twin(script: &str) -> Twin {
    Twin::new(&format!("{PARCEL} {script}"), &["parcel"])
}

/// Adds `rows` parcels to January, with ids from 100.
pub fn more_parcels(rows: u32) -> String {
    format!(
        "INSERT INTO parcel SELECT n, timestamptz '2021-01-02' + (n - 100) * interval '1 second', 'depot ' || n % 7, n
         FROM generate_series(100, 99 + {rows}) n;"
    )
}

pub const PARCEL_COLUMNS: &str = "id, sent, depot, kg";

/// For calls that must get their lock among busy writers, whose transactions can outlast the default on a loaded machine.
/// It is still below `deadlock_timeout`.
pub const WIDE_LOCK_BUDGET: &str = "SET coldfront.lock_budget = '500ms'";

/// Catches a call between its copying and its swap: `during` runs in a transaction that the swap is waiting for,
/// and is given that session and the calling one.
#[track_caller]
pub fn before_the_swap(db: &Database, call: &str, leaf: &str, during: impl FnOnce(&Client, &Client)) {
    let (holder, caller) = (db.connect(), db.connect());
    holder.run(&format!("BEGIN; LOCK TABLE {leaf} IN ACCESS SHARE MODE"));
    caller.run("SET coldfront.lock_budget = '60s'");
    caller.send(call);
    assert!(caller.is_blocked(), "{call} did not wait for {leaf}: {}", caller.collect());
    during(&holder, &caller);
    holder.run("COMMIT");
    caller.collect().expect_success(call);
}

pub fn set_secret(db: &Client, (key_id, secret): (&str, &str), endpoint: &str, scope: &str) {
    db.run(&format!("SELECT coldfront.set_storage_secret('{key_id}', '{secret}', '{endpoint}', scope => '{scope}')"));
}

/// Makes this session register tables in a new place on S3.
pub fn use_s3(db: &Client, endpoint: &str) {
    db.run(&format!("SET coldfront.warehouse = '{}'", ObjectStore::s3().new_location()));
    set_secret(db, S3_KEY, endpoint, "s3://");
}
