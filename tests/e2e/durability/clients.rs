//! Clients barely notice a pass, and cold queries are good guests.

use std::fs;
use std::process::Stdio;

use crate::fixtures::{PARCEL, cold_parcel, hot_parcel, more_parcels};
use crate::harness::{Client, Database, wait_until};

const STATUS: &str = "SELECT status, reason FROM coldfront.tables";

/// Generic plans and the foreign key lock every leaf, so each transaction queues behind a swap that is waiting.
const TRANSACTION: &str = r"
    \set id random(1000000, 2000000000)
    BEGIN;
    INSERT INTO parcel VALUES (:id, '2030-01-01', 'hot', 1) ON CONFLICT DO NOTHING;
    INSERT INTO claim VALUES (:id, '2030-01-01');
    UPDATE parcel SET kg = kg + 1 WHERE id = :id;
    COMMIT;";

#[test]
fn passes_fail_no_transaction_of_pgbench() {
    let db = hot_parcel(&format!(
        "{} CREATE TABLE claim (id int, sent timestamptz, FOREIGN KEY (id, sent) REFERENCES parcel)",
        more_parcels(5000)
    ));
    db.register("parcel");
    let script = db.server().make_directory("pgbench").join("script.sql");
    fs::write(&script, TRANSACTION).unwrap();
    let (expected, mut pgbench) = (db.checksum("parcel_jan"), db.server().program("pgbench"));
    pgbench
        .env("PGOPTIONS", "-c plan_cache_mode=force_generic_plan")
        .args(["-n", "-c3", "-T5", "-R300", "-Mprepared", "-f"])
        .arg(script)
        .arg("test");
    let mut pgbench = pgbench.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    std::thread::scope(|scope| {
        let reader = db.connect();
        scope.spawn(move || {
            (0..4).for_each(|_| {
                _ = reader
                    .run("BEGIN; SELECT count(*) FROM parcel_jan; SELECT pg_sleep(0.4); COMMIT; SELECT pg_sleep(0.4)")
            })
        });
        while pgbench.try_wait().unwrap().is_none() {
            db.run("CALL coldfront.archive_partition('parcel_jan'); CALL coldfront.restore_partition('parcel_jan')");
        }
    });
    let output = pgbench.wait_with_output().unwrap();
    let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && report.contains("failed transactions: 0 "), "{report}");
    assert!(db.number("SELECT count(*) FROM claim") > 0 && !db.server().log().contains("deadlock"));
    assert_eq!(db.checksum("parcel_jan"), expected);
}

#[test]
fn a_long_reader_delays_only_the_pass_and_is_reported() {
    let db = hot_parcel("");
    db.register("parcel");
    let (reader, client) = (db.connect(), db.connect());
    reader.run("BEGIN; TABLE parcel_jan");
    db.send("CALL coldfront.archive('parcel')");
    assert!(db.is_blocked());
    // Were the pass to keep its place in the queue, this would wait for the reader.
    assert_eq!(client.number("SELECT count(*) FROM parcel"), 4);
    assert!(!db.has_finished());
    db.collect().expect_success("the pass").notices.last().unwrap().mentions("parcel_jan");
    assert_eq!(db.value(STATUS), "waiting|\"parcel_jan\" is waiting for a lock that another transaction holds");
    assert_eq!(db.cold_leaves("parcel"), ["parcel_feb"]);

    reader.run("COMMIT");
    db.archive("parcel");
    assert_eq!(db.value(STATUS), "ok|NULL");
}

#[test]
fn an_old_snapshot_delays_a_large_partition_and_is_reported() {
    let db = hot_parcel("");
    db.register("parcel");
    let old = db.connect();
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT");
    db.run(&more_parcels(50_000));
    db.archive("parcel");
    assert!(db.value(STATUS).starts_with("waiting|\"parcel_jan\" is waiting for an older transaction"));
    assert_eq!(db.number("SELECT count(*) FROM coldfront.files WHERE partition_name = 'parcel_jan'::regclass"), 0);

    old.run("COMMIT");
    db.flush("parcel");
    assert_eq!((db.value(STATUS), db.cold_leaves("parcel").len()), ("ok|NULL".into(), 2));
}

#[test]
fn autovacuum_delays_the_pass_and_nothing_else() {
    let db = Database::private(&["autovacuum = on", "autovacuum_naptime = 1"]);
    db.run(PARCEL);
    // Slow for this leaf alone, or the catalog's tables could occupy every worker and hold a snapshot for minutes.
    db.run("ALTER TABLE parcel_jan SET (autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1)");
    db.register("parcel");
    db.run(&format!("{} UPDATE parcel SET kg = 1; SELECT pg_stat_force_next_flush()", more_parcels(30_000)));
    db.wait_for("SELECT EXISTS (SELECT FROM pg_stat_progress_vacuum WHERE relid = 'parcel_jan'::regclass)");
    let expected = db.checksum("parcel");
    db.archive("parcel");
    assert!(db.value(STATUS).starts_with("waiting|\"parcel_jan\" is waiting for a lock"), "{}", db.value(STATUS));

    db.run("ALTER TABLE parcel_jan SET (autovacuum_enabled = off)");
    db.flush("parcel");
    assert_eq!((db.checksum("parcel"), db.cold_leaves("parcel").len()), (expected, 2));
}

/// The session's private memory in kB, its threads and its descriptors.
fn resources(session: &Client) -> [usize; 3] {
    let process = format!("/proc/{}", session.pid());
    let status = fs::read_to_string(format!("{process}/status")).unwrap();
    let field = |name| {
        status
            .lines()
            .find_map(|line| line.strip_prefix(name))
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .parse()
            .unwrap()
    };
    [field("RssAnon:"), field("Threads:"), session.number("SELECT count(*) FROM pg_ls_dir('/proc/self/fd')") as usize]
}

#[test]
fn ten_thousand_queries_leak_nothing() {
    let db = cold_parcel(&more_parcels(2000));
    let session = db.connect();
    session.run("SET coldfront.pushdown = always");
    let run = |queries: usize| {
        for number in 0..queries {
            let id = 100 + number % 2000;
            match number % 20 {
                0 => assert_eq!(
                    session.number(&format!("SELECT count(DISTINCT kg) FROM parcel WHERE id > {id}")),
                    2099 - id as i64
                ),
                1 => _ = session.fails(&format!("SELECT kg / (id - {id}) FROM parcel WHERE id = {id}"), "22012"),
                2 => _ = session.fails(&format!("INSERT INTO parcel SELECT * FROM parcel WHERE id = {id}"), "23505"),
                _ => assert_eq!(session.number(&format!("SELECT kg FROM parcel_jan WHERE id = {id}")), id as i64),
            }
        }
        resources(&session)
    };
    let [memory, threads, descriptors] = run(1000);
    run(10_000);
    // The last query's thread may not have ended yet.
    wait_until(&format!("the backend is back at {memory} kB, {threads} threads and {descriptors} descriptors"), || {
        let now = resources(&session);
        now[0] < memory + 4096 && now[1] <= threads && now[2] <= descriptors + 2
    });
}

#[test]
fn fifty_sessions_keep_to_their_limits() {
    let db = Database::private(&[
        "coldfront.max_engine_sessions = 4",
        "coldfront.max_threads = 2",
        "coldfront.memory_limit = '64MB'",
        "coldfront.pushdown = always",
    ]);
    db.run(&format!("{PARCEL} {}", more_parcels(20_000)));
    let query = "SELECT depot, count(DISTINCT kg) FROM parcel GROUP BY depot ORDER BY depot";
    let expected = db.rows(query);
    db.tier("parcel");
    let sessions: Vec<_> = (0..50).map(|_| db.connect()).collect();
    assert!(sessions.iter().all(|session| resources(session)[1] == 1), "a session that read nothing cold has a thread");
    sessions.iter().for_each(|session| session.send(query));
    for session in &sessions {
        assert_eq!(session.collect().rows(), expected);
        let [memory, ..] = resources(session);
        assert!(memory < 64 * 1024, "{memory} kB");
        wait_until("the query's own threads have ended", || resources(session)[1] <= 4);
    }
}
