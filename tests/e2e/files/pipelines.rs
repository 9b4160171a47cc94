//! Pipelines that load each file once.

use super::{DENIED, Lake};
use crate::harness::{Database, succeed};

const INBOX: &str = "
    CREATE TABLE orders (id int, batch int);
    CREATE FOREIGN TABLE inbox (id int) SERVER coldfront OPTIONS (path '@/in/*.csv', filename 'true')";
const LOAD: &str = "INSERT INTO orders SELECT id, cardinality($1) FROM inbox WHERE _filename = ANY ($1)";
const RUN: &str = "CALL coldfront.execute_pipeline('p')";
const LOADED: &str = "SELECT string_agg(id::text, ' ' ORDER BY id) FROM orders";

fn create(command: &str, arguments: &str) -> String {
    format!(
        "SELECT coldfront.create_file_list_pipeline('p', file_pattern => '@/in/*.csv', command => $${command}$$, {arguments})"
    )
}

fn deliver(lake: &Lake, ids: impl IntoIterator<Item = u32>) {
    ids.into_iter().for_each(|id| lake.put(&format!("in/{id}.csv"), format!("{id}\n")));
}

#[test]
fn each_file_is_loaded_once_in_batches() {
    let lake = Lake::new(INBOX);
    deliver(&lake, 1..=5);
    lake.query(&create(LOAD, "batched => true, max_batch_size => 2, max_batches_per_run => 2, schedule => NULL"));
    assert_eq!(lake.value(LOADED), "1 2 3 4");
    lake.run(&format!("{RUN}; {RUN}"));
    assert_eq!(lake.rows("TABLE orders"), ["1|2", "2|2", "3|2", "4|2", "5|1"]);
    deliver(&lake, [6]);
    lake.run(&format!("BEGIN; {RUN}; ROLLBACK; BEGIN; {RUN}; COMMIT"));
    assert_eq!(lake.value(LOADED), "1 2 3 4 5 6");
    assert_eq!(
        lake.query("SELECT pipeline_name, count(*), min(path) FROM coldfront.processed_files GROUP BY 1"),
        ["p|6|@/in/1.csv"]
    );

    lake.error(&create("SELECT 1", "schedule => NULL"), "42710");
    lake.run("SELECT coldfront.drop_pipeline('p')");
    lake.error(RUN, "42704");
    lake.error(&create("INSERT INTO nowhere VALUES ($1)", "execute_immediately => false"), "42P01");
    lake.error(&create("COMMIT", "schedule => NULL"), "0A000");
    lake.error(&create("SELECT 1", "schedule => 'often'"), "22023");
    lake.error(&create("SELECT 1", "max_batch_size => 0"), "22023");
    assert_eq!(lake.rows("TABLE coldfront.processed_files"), [""; 0]);
}

#[test]
fn a_failed_batch_loads_nothing_and_is_retried_or_skipped() {
    let lake = Lake::new(INBOX);
    deliver(&lake, [1, 4]);
    lake.put("in/2.csv", "2\nx\n");
    lake.put("in/3.csv", "y\n");
    lake.query(&create("INSERT INTO orders SELECT id FROM inbox WHERE _filename = $1", "execute_immediately => false"));
    lake.error(RUN, "22P02").mentions("2.csv\": row 2");
    assert_eq!(lake.value(LOADED), "1");
    assert!(lake.value("SELECT last_error FROM coldfront.pipelines").contains("2.csv"));
    deliver(&lake, [2]);
    lake.query(&format!("SELECT coldfront.skip_file('p', '@/in/3.csv'); {RUN}"));
    assert_eq!(lake.value(LOADED), "1 2 4");
    assert_eq!(lake.value("SELECT last_error FROM coldfront.pipelines"), "NULL");
}

/// The command for the third file waits for a lock, after it has inserted.
#[test]
fn a_run_that_is_killed_midway_or_joined_by_another_loads_each_file_once() {
    let mut lake = Lake::beside(Database::private(&[]), INBOX);
    deliver(&lake, 1..=6);
    let command = format!("{LOAD}; SELECT pg_advisory_xact_lock(id) FROM orders");
    lake.query(&create(
        &command,
        "batched => true, max_batch_size => 1, execute_immediately => false, schedule => NULL",
    ));
    let start = |lake: &Lake| {
        let runner = lake.connect();
        runner.send(RUN);
        assert!(runner.is_blocked());
        runner
    };

    lake.run("SELECT pg_advisory_lock(2), pg_advisory_lock(4)");
    lake.run(&format!("SELECT pg_terminate_backend({}, 60000), pg_advisory_unlock(2)", start(&lake).pid()));
    assert_eq!(lake.value(LOADED), "1");
    let _crashed = start(&lake);
    assert_eq!(lake.value(LOADED), "1 2 3");
    lake.server().crash();
    lake.server().start();
    lake.db.reconnect();

    lake.run("SELECT pg_advisory_lock(5)");
    let runners = [start(&lake), start(&lake)];
    lake.run("SELECT pg_advisory_unlock(5)");
    runners.iter().for_each(|runner| drop(runner.collect().expect_success(RUN)));
    assert_eq!(lake.value(LOADED), "1 2 3 4 5 6");
}

#[test]
fn the_worker_runs_it_on_its_schedule_as_its_creator() {
    let lake = Lake::beside(
        Database::private(&["coldfront.run_schedules = on"]),
        "CREATE ROLE clerk LOGIN IN ROLE lake_read, pg_read_server_files; CREATE ROLE stranger LOGIN;
         CREATE SCHEMA desk AUTHORIZATION clerk",
    );
    let (clerk, stranger) = (lake.connect_as("clerk"), lake.connect_as("stranger"));
    clerk.run("SET search_path = desk; CREATE TABLE seen (who text, path text)");
    clerk.run(&lake.sql(&create("INSERT INTO seen VALUES (current_user, $1)", "schedule => '* * * * *'")));
    deliver(&lake, [1]);
    lake.wait_for("SELECT count(*) > 0 FROM desk.seen");
    assert_eq!(lake.query("TABLE desk.seen"), ["clerk|@/in/1.csv"]);

    for statement in [RUN, "SELECT coldfront.skip_file('p', 'x')", "SELECT coldfront.drop_pipeline('p')"] {
        stranger.fails(statement, DENIED);
    }
    assert_eq!(
        stranger.rows("SELECT 1 FROM coldfront.pipelines UNION ALL SELECT 1 FROM coldfront.processed_files"),
        [""; 0]
    );
    clerk.run("SELECT coldfront.drop_pipeline('p')");
    clerk.run(&lake.sql(&create("RESET ROLE", "execute_immediately => false, schedule => NULL")));
    lake.error(RUN, DENIED);
    lake.run("REVOKE lake_read FROM clerk");
    clerk.fails(RUN, DENIED).mentions("lake_read");
}

#[test]
fn a_dump_restores_a_pipeline_paused_with_the_files_that_it_had_loaded() {
    let lake = Lake::new(&format!(
        "CREATE ROLE clerk LOGIN IN ROLE lake_read, pg_read_server_files; CREATE ROLE stranger LOGIN;
         CREATE SCHEMA desk AUTHORIZATION clerk; SET search_path = desk; SET ROLE clerk; {INBOX}"
    ));
    deliver(&lake, 1..=2);
    lake.query(&create(LOAD, "batched => true, max_batch_size => 7, schedule => '0 0 1 1 *'"));
    lake.query("SELECT coldfront.skip_file('p', '@/in/3.csv'); RESET ROLE");
    let definition =
        "SELECT pipeline_name, owner, file_pattern, command, max_batch_size, schedule FROM coldfront.pipelines";
    for (name, option) in [("copied", "--no-comments"), ("inserted", "--inserts")] {
        let (copy, dump) = (lake.sibling(name, ""), lake.directory.join("dump"));
        succeed(lake.server().program("pg_dump").args([option, "-Fc", &lake.address.database, "-f"]).arg(&dump));
        succeed(lake.server().program("pg_restore").args(["-e", "-j2", "-d", &copy.address.database]).arg(&dump));
        for query in [definition, "TABLE coldfront.processed_files ORDER BY path"] {
            assert_eq!(copy.rows(query), lake.rows(query));
        }
        let enabled = "SELECT enabled FROM coldfront.pipelines";
        assert_eq!(
            [copy.value(enabled), copy.value(&format!("SELECT coldfront.enable_pipeline('p'); {enabled}"))],
            ["f", "t"]
        );
        deliver(&lake, 3..=4);
        assert_eq!(copy.value(&format!("{RUN}; SET search_path = desk; {LOADED}")), "1 2 4");
    }

    let dumps = ["clerk", "stranger"].map(|role| {
        let arguments = ["--data-only", "--exclude-schema=desk", "--role", role, &lake.address.database];
        succeed(lake.server().program("pg_dump").args(arguments)).contains("in/1.csv")
    });
    assert_eq!(dumps, [true, false]);
    let stranger = lake.connect_as("stranger");
    assert_eq!(stranger.number("SELECT count(*) FROM coldfront.pipelines_to_dump()"), 0);
    let entry = |place: u8| {
        lake.value(&format!("SELECT quote_literal(entry) FROM coldfront.pipelines_to_dump() OFFSET {place} LIMIT 1"))
    };
    stranger.fails(&format!("INSERT INTO coldfront.dumped_pipeline VALUES ('p', {})", entry(1)), DENIED);
    stranger.run(&format!("INSERT INTO coldfront.dumped_pipeline VALUES ('q', {})", entry(0)));
    assert_eq!(stranger.value("SELECT pipeline_name, owner FROM coldfront.pipelines"), "q|stranger");
}
