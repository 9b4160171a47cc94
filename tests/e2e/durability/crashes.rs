//! Kills the server at every step of a pass and of a restore, and at random under writes.
//!
//! Nothing is compiled into the product for this. A step is caught by withholding the store's answer to
//! one request, or by holding a lock on the part of the catalog that it writes next.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::{assert_sound, behind_proxy, published_on_s3, sorted};
use crate::fixtures::{PARCEL, PARCEL_COLUMNS, more_parcels};
use crate::harness::proxy::Behaviour;
use crate::harness::{Client, Database, number_from_environment, wait_until};

/// With nothing kept, every pass also deletes.
const SETTINGS: [&str; 3] =
    ["coldfront.file_retention = 0", "coldfront.snapshot_retention = 0", "coldfront.lock_budget = '60s'"];
const PASS: &str = "CALL coldfront.archive('parcel')";
const RESTORE: &str = "CALL coldfront.restore_partition('parcel_jan')";

/// Leaves a partition to archive, a delta to flush, files to compact and merge, and objects to delete.
fn make_work(db: &Client, round: usize) {
    let month = format!("timestamptz '2020-12-01' - interval '{round} months'");
    let (from, to) = (db.value(&format!("SELECT {month}")), db.value(&format!("SELECT {month} + '1 month'")));
    db.run(&format!(
        "DROP TABLE IF EXISTS parcel_old;
         CREATE TABLE parcel_old PARTITION OF parcel FOR VALUES FROM ('{from}') TO ('{to}');
         INSERT INTO parcel SELECT n, '{from}', 'old', n FROM generate_series(1, 50) n;
         UPDATE parcel_jan SET kg = kg + 1 WHERE id % 3 = {round} % 3"
    ));
}

/// After a crash while `call` was caught, checks what recovery finds and what the next call does.
fn recover_and_check(
    db: &mut Database,
    call: &str,
    expected: &str,
    published: impl Fn(&Client) -> Vec<String>,
    published_before: &[String],
) {
    db.server().start();
    db.reconnect();
    assert_eq!(db.checksum("parcel"), expected, "after a crash during {call}");
    let cold_rows = |db: &Client| sorted(db.rows(&format!("SELECT {PARCEL_COLUMNS} FROM parcel_cold")));
    let found = published(db);
    assert!(found == published_before || found == cold_rows(db), "other engines see neither the old state nor the new");
    db.run(call);
    assert_eq!(db.checksum("parcel"), expected);
    assert_eq!(published(db), cold_rows(db));
    assert_eq!(db.rows("SELECT partition_name FROM coldfront.partitions WHERE is_due"), [""; 0]);
    assert_sound(db, "parcel");
}

#[test]
fn a_crash_after_any_request_to_the_store_loses_nothing() {
    let (mut db, proxy) = behind_proxy(&SETTINGS);
    db.run(&format!("{PARCEL} {}", more_parcels(300)));
    db.tier("parcel");
    let published = |db: &Client| published_on_s3(db, "parcel", PARCEL_COLUMNS);
    for requests in 0.. {
        make_work(&db, requests as usize);
        let (expected, before) = (db.checksum("parcel"), published(&db));
        proxy.behave(Behaviour::FreezeAfter(requests));
        db.send(PASS);
        wait_until("the pass is caught, or ends", || proxy.behaviour() == Behaviour::Silent || db.has_finished());
        if proxy.behaviour() != Behaviour::Silent {
            db.collect().expect_success(PASS);
            assert!(requests > 10, "a pass with all this to do made only {requests} requests");
            break;
        }
        db.server().crash();
        proxy.behave(Behaviour::Forward);
        recover_and_check(&mut db, PASS, &expected, published, &before);
    }
}

#[test]
fn a_crash_before_any_change_to_the_catalog_loses_nothing() {
    let mut db = Database::private(&SETTINGS);
    db.run(&format!("{PARCEL} {}", more_parcels(300)));
    db.tier("parcel");
    let published = |db: &Client| db.iceberg("parcel", PARCEL_COLUMNS).rows;
    // Takes a SHARE lock, which stops writers but not readers.
    let writes = |name| format!("CREATE INDEX ON coldfront.{name} ((1))");
    let of_a_pass =
        ["storage", "block_digests", "data_file", "row_mark", "retired_object", "publication", "run"].map(writes);
    let of_a_restore = ["restored_leaf", "retired_object", "publication"].map(writes);
    let swap = || ["LOCK TABLE parcel_jan IN ACCESS SHARE MODE".to_owned()];
    let steps = (swap().into_iter().chain(of_a_pass).map(|it| (PASS, it)))
        .chain(swap().into_iter().chain(of_a_restore).map(|it| (RESTORE, it)));
    for (round, (call, obstacle)) in steps.enumerate() {
        db.run("CALL coldfront.archive_partition('parcel_jan')");
        make_work(&db, round);
        if call == RESTORE {
            db.run("DROP TABLE parcel_old");
        }
        let (expected, before, holder) = (db.checksum("parcel"), published(&db), db.connect());
        holder.run(&format!("BEGIN; {obstacle}"));
        db.send(call);
        assert!(db.is_blocked(), "{obstacle} did not stop {call}");
        db.server().crash();
        recover_and_check(&mut db, call, &expected, published, &before);
    }
}

const ACCOUNTS: i64 = 3000;

/// Moves money between accounts, and logs each move in the same transaction, until the server goes away.
fn transfer_until_killed(session: Client, seed: u64, acknowledged: &AtomicI64) {
    let mut random = fastrand::Rng::with_seed(seed);
    loop {
        let from = random.i64(0..ACCOUNTS - 1);
        let (to, day) = (random.i64(from + 1..ACCOUNTS), ["2020-06-01", "2021-06-01"][random.usize(..2)]);
        let outcome = session.attempt(&format!(
            "UPDATE ledger SET balance = balance - 1 WHERE id = {from};
             UPDATE ledger SET balance = balance + 1, day = '{day}' WHERE id = {to};
             INSERT INTO moves VALUES ({from}, {to})"
        ));
        match outcome.sqlstate() {
            None => _ = acknowledged.fetch_add(1, SeqCst),
            // Another client moved the row to the other partition, as could happen on a plain table.
            Some("40001") => {}
            Some("08006" | "57P01" | "57P02") => return,
            Some(_) => panic!("{outcome}"),
        }
    }
}

/// `make soak` runs this for longer.
#[test]
fn random_crashes_under_writes_lose_nothing() {
    let (least_kills, least_time) = (
        number_from_environment("SOAK_KILLS", 5),
        Duration::from_secs(60 * number_from_environment("SOAK_MINUTES", 0)),
    );
    let mut db = Database::private(&["coldfront.file_retention = '1s'", "coldfront.snapshot_retention = 0"]);
    db.run(&format!(
        "CREATE TABLE ledger (id int, day date, balance bigint, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
         CREATE TABLE ledger_2020 PARTITION OF ledger FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
         CREATE TABLE ledger_2021 PARTITION OF ledger FOR VALUES FROM ('2021-01-01') TO ('2022-01-01');
         INSERT INTO ledger SELECT id, make_date(2020 + id % 2, 6, 1), 0 FROM generate_series(0, {ACCOUNTS} - 1) id;
         CREATE TABLE moves (payer int, payee int)"
    ));
    db.tier("ledger");
    let calls = [
        "archive('ledger')",
        "compact('ledger')",
        "restore_partition('ledger_2020')",
        "archive_partition('ledger_2020')",
    ];
    let (mut random, began) = (fastrand::Rng::with_seed(number_from_environment("SEED", 1)), Instant::now());
    let (acknowledged, finished_calls, mut kills) = (AtomicI64::new(0), AtomicI64::new(0), 0);
    while kills < least_kills || began.elapsed() < least_time {
        let is_killed = AtomicBool::new(false);
        std::thread::scope(|scope| {
            for _ in 0..2 {
                let (session, seed, acknowledged) = (db.connect(), random.u64(..), &acknowledged);
                scope.spawn(move || transfer_until_killed(session, seed, acknowledged));
            }
            let (session, first, is_killed, finished_calls) =
                (db.connect(), random.usize(..calls.len()), &is_killed, &finished_calls);
            scope.spawn(move || {
                for call in calls.iter().cycle().skip(first).take_while(|_| !is_killed.load(SeqCst)) {
                    let outcome = session.attempt(&format!("CALL coldfront.{call}"));
                    assert!(
                        is_killed.load(SeqCst) || matches!(outcome.sqlstate(), None | Some("55006")),
                        "{call}: {outcome}"
                    );
                    finished_calls.fetch_add(outcome.error.is_none().into(), SeqCst);
                }
            });
            std::thread::sleep(Duration::from_millis(random.u64(50..900)));
            is_killed.store(true, SeqCst);
            db.server().crash();
        });
        db.server().start();
        db.reconnect();
        kills += 1;

        let wrong = "
            SELECT count(*) FROM (SELECT id, count(*) AS copies, sum(balance) AS balance FROM ledger GROUP BY id) account
            LEFT JOIN (SELECT id, sum(change) AS owed FROM moves, LATERAL (VALUES (payer, -1), (payee, 1)) move (id, change)
                       GROUP BY id) logged USING (id)
            WHERE copies <> 1 OR balance <> coalesce(owed, 0)";
        assert_eq!((db.number("SELECT count(*) FROM ledger"), db.number(wrong)), (ACCOUNTS, 0), "after kill {kills}");
        assert!(db.number("SELECT count(*) FROM moves") >= acknowledged.load(SeqCst), "a committed transfer was lost");
        assert_sound(&db, "ledger");
    }
    db.run("CALL coldfront.archive_partition('ledger_2020')");
    db.flush("ledger");
    db.assert_iceberg_agrees("ledger", "id, day, balance");
    let (minutes, transfers, calls) =
        (began.elapsed().as_secs() / 60, acknowledged.into_inner(), finished_calls.into_inner());
    println!(
        "{minutes} minutes, {kills} kills, {transfers} transfers, {calls} finished calls: no row lost or repeated"
    );
}
