//! Other engines query an archived table, after deletes and changes of its columns, and must give PostgreSQL's answers.
//!
//! They are large, so `make test-engines` runs these apart from the other tests.

#[path = "../harness/mod.rs"]
mod harness;

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use harness::{Database, environment, succeed};

const EVENTS: &str = "
    CREATE TABLE events (id int, day date, kind text, amount numeric(10, 2), note text) PARTITION BY RANGE (day);
    CREATE TABLE events_1 PARTITION OF events FOR VALUES FROM ('2021-01-01') TO ('2021-04-01');
    CREATE TABLE events_2 PARTITION OF events FOR VALUES FROM ('2021-04-01') TO ('2021-07-01');
    CREATE TABLE events_3 PARTITION OF events FOR VALUES FROM ('2021-07-01') TO ('2022-01-01');
    INSERT INTO events SELECT n, date '2021-01-01' + n % 365, 'kind ' || n % 5, nullif(n % 1000, 0) / 8.0, 'old'
    FROM generate_series(1, 30000) n";

/// The last column is new, though it has the name of one that the older files hold.
const CHANGES: &str = "
    DELETE FROM events WHERE id % 97 = 0;
    ALTER TABLE events RENAME kind TO category;
    ALTER TABLE events ALTER id TYPE bigint;
    ALTER TABLE events DROP note, ADD note text;
    UPDATE events SET note = 'new', amount = amount + 1 WHERE id % 1001 = 0;
    INSERT INTO events VALUES (5000000000, '2021-05-05', 'late', 1.5, 'wide')";

const QUERIES: [&str; 3] = [
    "SELECT category, count(*) AS n, count(note) AS notes, sum(amount) AS total, max(id) AS newest
     FROM events GROUP BY category",
    "SELECT id, day, category, amount, note FROM events WHERE id > 29000",
    "SELECT count(*) AS n FROM events WHERE note IS NULL AND category = 'kind 2'",
];

fn changed_events() -> Database {
    let db = Database::new();
    db.run(EVENTS);
    db.tier("events");
    let first_files = db.rows("SELECT path FROM coldfront.files");
    db.run(CHANGES);
    // A whole pass would compact files this small.
    db.run("CALL coldfront.publish('events')");
    let published = db.iceberg("events", "id");
    assert!(!published.delete_files.is_empty() && first_files.iter().any(|file| published.files.contains(file)));
    db
}

/// Runs a script beside this file, with no network but a loopback of its own. None of its processes outlives it.
fn assert_answers_match(db: &Database, script: &str, arguments: [&str; 2]) {
    let home = tempfile::tempdir().unwrap();
    let mut command = Command::new("unshare");
    if home.path().metadata().unwrap().uid() != 0 {
        command.arg("--map-root-user");
    }
    command.args([
        "--net",
        "--pid",
        "--kill-child",
        "--mount-proc",
        "sh",
        "-c",
        r#"ip link set lo up && exec "$@""#,
        "sh",
    ]);
    command.arg(environment("COLDFRONT_CACHE").join("engines/bin/python"));
    command.arg(format!("{}/engines/{script}", env!("CARGO_MANIFEST_DIR"))).args(arguments).args(QUERIES);
    command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").env("AWS_EC2_METADATA_DISABLED", "true");
    let printed =
        succeed(command.env("HOME", home.path()).env("TMPDIR", home.path()).current_dir(db.server().warehouse()));

    let answers: Vec<_> = printed.split_terminator("--\n").collect();
    assert_eq!(answers.len(), QUERIES.len(), "{printed}");
    for (query, answer) in QUERIES.into_iter().zip(answers) {
        let (mut ours, mut theirs) = (db.rows(query), answer.lines().collect::<Vec<_>>());
        ours.sort();
        theirs.sort();
        assert_eq!(theirs, ours, "{query}");
    }
}

#[test]
fn daft_on_two_ray_nodes() {
    let db = changed_events();
    let url = format!("postgresql+psycopg2://postgres@/test?host={}", db.address.socket_directory.display());
    assert_answers_match(&db, "on_two_ray_nodes.py", [&url, "public.events"]);
}

#[test]
fn clickhouse() {
    let db = changed_events();
    let metadata = db.value("SELECT metadata_location FROM coldfront.iceberg_tables");
    assert_answers_match(&db, "with_chdb.py", [&metadata, "events"]);
}
