//! Benchmarks on the table of `tests/workload`, each beside the same work on a plain heap. They print Markdown.
//!
//! Arguments choose among `archive`; `analytics`, `clients`, `files`, `types` and `writes`, which run it first;
//! `stores`, `partitions` and `large`. `ROWS` sets the rows per month, `SEED` the data and `GIGABYTES` the large
//! partition's size.

#[path = "../harness/mod.rs"]
mod harness;

mod analytics;
mod archive;
mod clients;
mod files;
mod measure;
mod scale;
mod stores;
mod types;
mod writes;

use harness::{Database, Twin, succeed};

const SETTINGS: [&str; 6] = [
    "fsync = on",
    "shared_buffers = 2GB",
    "work_mem = 256MB",
    "max_wal_size = 8GB",
    "checkpoint_timeout = 1h",
    "statement_timeout = 0",
];

fn main() {
    let variable = |name, default| std::env::var(name).map_or(default, |value| value.parse::<u64>().expect(name));
    let (rows, seed) = (variable("ROWS", 100_000), variable("SEED", 1));
    let chosen: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let is_chosen = |name: &str| chosen.is_empty() || chosen.iter().any(|choice| choice == name);

    if ["archive", "analytics", "clients", "files", "types", "writes"].into_iter().any(is_chosen) {
        beside_the_heap(rows, seed, is_chosen);
    }
    if is_chosen("stores") {
        let db = Database::private(&SETTINGS);
        load(&db, rows, seed);
        stores::run(&db, rows);
    }
    if is_chosen("partitions") {
        scale::many_partitions();
    }
    if is_chosen("large") {
        scale::large_partition(variable("GIGABYTES", 10));
    }
}

fn beside_the_heap(rows: u64, seed: u64, is_chosen: impl Fn(&str) -> bool) {
    let twin = Twin::beside(Database::private(&SETTINGS));
    let (version, cores) = (twin.plain.value("SHOW server_version"), std::thread::available_parallelism().unwrap());
    println!("PostgreSQL {version}, {cores} cores, 12 aged months and a hot one of {rows} rows each");
    load(&twin.plain, rows, seed);
    load(&twin.tiered, rows, seed);

    archive::run(&twin.tiered);
    if is_chosen("analytics") {
        analytics::run(&twin);
    }
    if is_chosen("clients") {
        clients::run(&twin.tiered);
    }
    if is_chosen("files") {
        files::run(&twin.plain);
    }
    if is_chosen("types") {
        types::run(&twin, rows);
    }
    if is_chosen("writes") {
        writes::run(&twin, rows);
    }
}

/// The script goes by standard input, since the server's user may not be able to read the checkout.
fn load(db: &Database, rows: u64, seed: u64) {
    let script = std::fs::File::open(concat!(env!("CARGO_MANIFEST_DIR"), "/workload/events.sql")).unwrap();
    let variables = ["ON_ERROR_STOP=1".into(), format!("rows={rows}"), format!("seed={seed}")];
    let mut psql = db.server().program("psql");
    succeed(psql.args(variables.map(|pair| format!("--set={pair}"))).args(["-X", &db.address.database]).stdin(script));
    db.run("CHECKPOINT");
}
