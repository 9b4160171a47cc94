//! Benchmarks, each beside the same work on a plain table or in DuckDB alone. They print Markdown.
//!
//! Arguments choose among them by name: `docs/performance.md` lists those, and the variables that size them.

#[path = "../harness/mod.rs"]
mod harness;

mod analytics;
mod archive;
mod chart;
mod clients;
mod files;
mod hot;
mod lookups;
mod measure;
mod peer;
mod scale;
mod shapes;
mod stores;
mod streaming;
mod targets;
mod tpch;
mod types;
mod writes;

use harness::{Database, Twin, succeed};
use measure::{print_heading, seconds};

const SETTINGS: [&str; 6] = [
    "fsync = on",
    "shared_buffers = 4GB",
    "work_mem = 256MB",
    "max_wal_size = 8GB",
    "checkpoint_timeout = 1h",
    "statement_timeout = 0",
];

type Named<T> = (&'static str, T);

/// These share one event log and its plain twin, in this order. The first always runs, and the last changes the rows.
const ON_THE_EVENT_LOG: &[Named<fn(&Twin)>] = &[
    ("archive", |twin| archive::run(&twin.tiered)),
    ("analytics", analytics::run),
    ("lookups", lookups::run),
    ("streaming", streaming::run),
    ("hot", hot::run),
    ("clients", |twin| clients::run(&twin.tiered)),
    ("files", |twin| files::run(&twin.plain)),
    ("types", |twin| types::run(twin, rows_per_month())),
    ("writes", |twin| writes::run(twin, rows_per_month())),
];

const ON_THEIR_OWN: &[Named<fn()>] = &[
    ("tpch", || tpch::run(plain_database(), variable("SCALE", 1.0))),
    ("shapes", || shapes::run(filled(plain_database(), "shapes.sql", variable("SHAPE_ROWS", 3_000_000)))),
    ("stores", || stores::run(&event_log(Database::private(&SETTINGS)), rows_per_month())),
    ("partitions", scale::many_partitions),
    ("large", || scale::large_partition(variable("GIGABYTES", 10))),
];

fn variable<T: std::str::FromStr>(name: &str, default: T) -> T {
    std::env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

fn rows_per_month() -> u64 {
    variable("ROWS", 500_000)
}

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let names = ON_THE_EVENT_LOG.iter().map(|it| it.0).chain(ON_THEIR_OWN.iter().map(|it| it.0)).collect::<Vec<_>>();
    assert!(chosen.iter().all(|choice| names.contains(&choice.as_str())), "the benchmarks are {names:?}");
    let is_chosen = |name: &str| chosen.is_empty() || chosen.iter().any(|choice| choice == name);
    let timed = |name: &str, run: &dyn Fn()| eprintln!("({name} took {:.0} s)", seconds(run));

    if ON_THE_EVENT_LOG.iter().any(|(name, _)| is_chosen(name)) {
        let plain = event_log(plain_database());
        print_conditions(&plain);
        let twin = Twin::copied_from(plain);
        for (name, run) in ON_THE_EVENT_LOG.iter().filter(|(name, _)| *name == "archive" || is_chosen(name)) {
            timed(name, &|| run(&twin));
        }
    }
    ON_THEIR_OWN.iter().filter(|(name, _)| is_chosen(name)).for_each(|(name, run)| timed(name, run));
    targets::print();
}

fn print_conditions(db: &Database) {
    let cpu = std::fs::read_to_string("/proc/cpuinfo").unwrap();
    let model = cpu.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": ")).map_or("", |it| it.1);
    let (cores, server) = (std::thread::available_parallelism().unwrap(), db.value("SHOW server_version"));
    print_heading("Conditions", &["Processor", "Cores", "PostgreSQL", "DuckDB alone", "Cold rows", "Hot rows"]);
    let (duckdb, rows) = (peer::version(), rows_per_month());
    println!("| {model} | {cores} | {server} | {duckdb} | {} | {rows} |", 12 * rows);
}

/// On a server of its own, and without the extension.
fn plain_database() -> Database {
    Database::private(&SETTINGS).sibling("plain", "")
}

fn event_log(db: Database) -> Database {
    filled(db, "events.sql", rows_per_month())
}

/// The script goes by standard input, since the server's user may not be able to read the checkout.
fn filled(db: Database, script: &str, rows: u64) -> Database {
    let script = std::fs::File::open(format!("{}/workload/{script}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let variables = ["ON_ERROR_STOP=1".into(), format!("rows={rows}"), format!("seed={}", variable("SEED", 1))];
    let mut psql = db.server().program("psql");
    succeed(psql.args(variables.map(|pair| format!("--set={pair}"))).args(["-X", &db.address.database]).stdin(script));
    db.run("CHECKPOINT");
    db
}
