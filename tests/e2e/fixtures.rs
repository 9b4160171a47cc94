//! Tables that many tests start from.

use crate::harness::{Database, Twin};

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
