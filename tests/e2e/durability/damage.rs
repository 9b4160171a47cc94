//! A file that is altered, short or missing is an error that names it. It is never a wrong value.

use std::fs;

use crate::fixtures::{cold_parcel, more_parcels};
use crate::harness::Database;

const QUERIES: [&str; 3] = [
    "SELECT md5(string_agg(parcel::text, '' ORDER BY id)) FROM parcel_jan parcel",
    "SELECT depot, kg FROM parcel_jan WHERE id = 20000",
    "SELECT depot, sum(kg) FROM parcel_jan GROUP BY depot ORDER BY depot",
];

fn with_one_file() -> (Database, String) {
    let db = cold_parcel(&format!(
        "{} UPDATE parcel SET depot = depot || md5(id::text) WHERE id % 4 = 1",
        more_parcels(30_000)
    ));
    db.run("ALTER DATABASE test SET coldfront.pushdown = always");
    let url = db.value("SELECT path FROM coldfront.files WHERE partition_name = 'parcel_jan'::regclass");
    (db, url.trim_start_matches("file://").to_owned())
}

#[test]
fn a_flipped_bit_is_noticed_or_never_read() {
    let (db, path) = with_one_file();
    let (expected, original) = (QUERIES.map(|query| db.rows(query)), fs::read(&path).unwrap());
    let mut random = fastrand::Rng::with_seed(7);
    for position in
        [0, original.len() - 1, original.len() - 9].into_iter().chain((0..12).map(|_| random.usize(..original.len())))
    {
        let mut altered = original.clone();
        altered[position] ^= 1 << (position % 8);
        fs::write(&path, altered).unwrap();
        let session = db.connect();
        for (query, expected) in QUERIES.into_iter().zip(&expected) {
            let outcome = session.attempt(query);
            if outcome.error.is_some() {
                outcome.expect_error(query, "XX001").mentions(&path);
            } else {
                assert_eq!(&outcome.rows(), expected, "with byte {position} altered");
            }
        }
        assert_eq!(session.value("SELECT count(*) FROM coldfront.verify('parcel') WHERE path LIKE '%.parquet'"), "1");
    }
}

#[test]
fn a_short_or_missing_file_is_named_and_can_be_put_back() {
    let (db, path) = with_one_file();
    let (expected, original) = (QUERIES.map(|query| db.rows(query)), fs::read(&path).unwrap());
    let session = db.connect();
    fs::write(&path, &original[..original.len() / 2]).unwrap();
    QUERIES.into_iter().for_each(|query| _ = session.fails(query, "XX001").mentions(&path));
    fs::remove_file(&path).unwrap();
    QUERIES.into_iter().for_each(|query| _ = session.fails(query, "58P01").mentions(&path));
    session.fails("CALL coldfront.restore_partition('parcel_jan')", "58P01");
    assert_eq!(session.number("SELECT count(*) FROM parcel WHERE sent >= '2021-02-01'"), 2);

    fs::write(&path, original).unwrap();
    assert_eq!(QUERIES.map(|query| session.rows(query)), expected);
}
