//! Memory, threads, sessions and cancellation.

use super::*;
use crate::harness::{Database, wait_until};

/// Runs for far longer than any test.
const ENDLESS: &str = "SELECT count(*) FROM sale a, sale b, sale c, sale d WHERE a.id + b.id + c.id + d.id < 0";

fn wait_for_engine(session: &Client) {
    wait_until("the engine's thread", || threads(session).iter().any(|status| status.contains("coldfront-query")));
}

#[test]
fn a_query_can_be_cancelled_timed_out_and_terminated() {
    let twin = sales("");
    let session = twin.tiered.connect();
    session.run("SET coldfront.pushdown = always; SET coldfront.max_threads = 1");
    let signalled = |function: &str| {
        session.send(ENDLESS);
        wait_for_engine(&session);
        twin.tiered.run(&format!("SELECT {function}({})", session.pid()));
    };
    signalled("pg_cancel_backend");
    session.collect().expect_error(ENDLESS, "57014");
    session.run("BEGIN; SAVEPOINT before; SET LOCAL statement_timeout = '200ms'");
    session.fails(ENDLESS, "57014");
    session.run("ROLLBACK TO before");
    assert_eq!(runs(&session, "SELECT count(*) FROM sale"), (1, 0));
    wait_until("the engine to stop", || threads(&session).len() == 1);

    signalled("pg_terminate_backend");
    twin.tiered.wait_for(&format!("SELECT count(*) = 0 FROM pg_stat_activity WHERE pid = {}", session.pid()));
    wholly_pushed(&twin, "SELECT count(*) FROM sale");
}

#[test]
fn threads_are_capped_and_take_no_signals() {
    let twin = sales("");
    for most in [3, 1] {
        twin.tiered.run(&format!("SET coldfront.max_threads = {most}"));
        wholly_pushed(&twin, "SELECT count(*) FROM sale");
        // The backend's own thread stands in for the one that runs a statement, which has ended.
        wait_until("the number of threads", || threads(&twin.tiered).len() == most);
        let blocks_none = |status: &&String| status.contains("SigBlk:\t0000");
        assert_eq!(threads(&twin.tiered).iter().filter(blocks_none).count(), 1);
    }
}

#[test]
fn further_sessions_run_postgresqls_own_plan() {
    let db = Database::private(&["coldfront.max_engine_sessions = 1", "coldfront.pushdown = always"]);
    db.run(SALES);
    db.tier("sale");
    let (other, count) = (db.connect(), "SELECT count(*) FROM sale");
    let occupy = "BEGIN; DECLARE pairs CURSOR FOR SELECT a.id FROM sale a, sale b; FETCH 1 FROM pairs";
    for release in ["CLOSE pairs", "SELECT 1 / 0"] {
        other.run(occupy);
        assert_eq!((runs(&db, count), db.number(count)), ((0, 1), 3300));
        assert_eq!(runs(&other, count), (1, 0));
        other.attempt(release);
        other.run("ROLLBACK");
        assert_eq!(runs(&db, count), (1, 0));
    }
    other.run(occupy);
    drop(other);
    wait_until("the session's place", || runs(&db, count) == (1, 0));
}

#[test]
fn a_large_grouping_spills_within_temp_file_limit() {
    let twin = sales("");
    let session = twin.tiered.connect();
    session.run("SET coldfront.pushdown = always; SET coldfront.memory_limit = '48MB'; SET coldfront.max_threads = 2");
    let query = "SELECT a.id * 10000 + b.id FROM sale a, sale b WHERE b.id <= 1000 GROUP BY 1 HAVING count(*) > 1";
    assert_eq!(runs(&session, query), (1, 0));
    let temporary = twin.tiered.server().data_directory().join("base/pgsql_tmp");
    let spill_directories =
        || std::fs::read_dir(&temporary).unwrap().map(|entry| entry.unwrap().path()).collect::<Vec<_>>();
    let [spilled] = &spill_directories()[..] else { panic!("the query did not spill") };
    wait_until("the spilled files to go", || {
        std::fs::read_dir(spilled)
            .unwrap()
            .all(|file| file.and_then(|file| file.metadata()).is_ok_and(|file| file.len() == 0))
    });

    session.run("SET temp_file_limit = '1MB'");
    session.fails(query, "53400");
    assert_eq!(runs(&session, "SELECT count(*) FROM sale"), (1, 0));
    session.run(&format!("RESET temp_file_limit; {query}"));
    drop(session);
    wait_until("the spill directory to go", || spill_directories().is_empty());
}

#[test]
fn a_session_that_ends_while_it_spills_leaves_anothers_files_alone() {
    let twin = sales("");
    let temporary = twin.tiered.server().data_directory().join("base/pgsql_tmp");
    let spill_directories = || std::fs::read_dir(&temporary).map_or(0, Iterator::count);
    let [leaving, staying] = [(); 2].map(|()| {
        let session = twin.tiered.connect();
        session.run(
            "SET coldfront.pushdown = always; SET coldfront.memory_limit = '48MB'; SET coldfront.max_threads = 2;
             BEGIN; DECLARE pairs NO SCROLL CURSOR FOR
                 SELECT a.id * 10000 + b.id FROM sale a, sale b WHERE b.id <= 1000 GROUP BY 1;
             FETCH 1 FROM pairs",
        );
        session
    });
    assert_eq!(spill_directories(), 2);
    twin.tiered.run(&format!("SELECT pg_terminate_backend({})", leaving.pid()));
    wait_until("one spill directory is gone", || spill_directories() == 1);
    let pairs = twin.plain.number("SELECT count(*) * count(*) FILTER (WHERE id <= 1000) FROM sale");
    assert_eq!(staying.run("MOVE ALL IN pairs").tag, format!("MOVE {}", pairs - 1));
    drop(staying);
    wait_until("the other is gone too", || spill_directories() == 0);
}
