//! Sending all of a cold partition's rows to a client, and moving them back to a heap.

use crate::harness::{Database, Twin, succeed};
use crate::measure::{best_of, print_heading, seconds};
use crate::targets;

const LEAF: &str = "events_2024_06";
const ROUNDS: usize = 3;

pub fn run(twin: &Twin) {
    print_heading("Whole rows of one partition", &["", "Heap, ms", "Cold, ms", "Cold / heap"]);
    let print = |name: &str, [heap, cold]: [f64; 2]| {
        println!("| {name} | {:.0} | {:.0} | {:.2} |", 1000.0 * heap, 1000.0 * cold, cold / heap);
        cold / heap
    };
    let streams = [
        ("`SELECT *`", format!("SELECT * FROM {LEAF}")),
        ("`COPY TO STDOUT`", format!("COPY {LEAF} TO STDOUT")),
        ("`COPY TO STDOUT (FORMAT binary)`", format!("COPY {LEAF} TO STDOUT (FORMAT binary)")),
    ];
    let ratios = streams.map(|(name, statement)| {
        let mut best = [f64::INFINITY; 2];
        for (side, db) in [&twin.plain, &twin.tiered].into_iter().enumerate().cycle().take(2 * ROUNDS) {
            best[side] = best[side].min(receive(db, &statement));
        }
        print(name, best)
    });
    targets::at_most(
        "Streaming cold rows: time, to the heap's (the worst form)",
        2.0,
        ratios.into_iter().fold(0.0, f64::max),
    );

    let restoring = best_of(2, |_| {
        let elapsed = seconds(|| twin.tiered.run(&format!("CALL coldfront.restore_partition('{LEAF}')")));
        twin.tiered.run(&format!("CALL coldfront.archive_partition('{LEAF}')"));
        elapsed
    });
    let ratio = print(
        "`restore_partition`, beside binary `COPY FROM` with the same indexes",
        [copy_in(&twin.plain), restoring],
    );
    targets::at_most("`restore_partition`: time, to binary `COPY FROM`", 2.0, ratio);
}

/// Seconds for a client to take the rows and drop them. `psql` would take longer to lay out a result than the server to
/// send it, and `pgbench` cannot `COPY`.
fn receive(db: &Database, statement: &str) -> f64 {
    let script = db.server().make_directory("scripts").join("receive.sql");
    std::fs::write(&script, statement).unwrap();
    let (program, options) = match statement.starts_with("COPY") {
        true => ("psql", ["-X", "--set=ON_ERROR_STOP=1", "--output=/dev/null"]),
        false => ("pgbench", ["--no-vacuum", "--client=1", "--transactions=1"]),
    };
    seconds(|| succeed(db.server().program(program).args(options).arg("-f").arg(script).arg(&db.address.database)))
}

fn copy_in(db: &Database) -> f64 {
    let file = db.server().make_directory("scripts").join("rows.bin");
    db.run(&format!("COPY {LEAF} TO '{}' (FORMAT binary)", file.display()));
    let elapsed = best_of(2, |_| {
        db.run(&format!("CREATE TABLE reloaded (LIKE {LEAF} INCLUDING ALL)"));
        let elapsed = seconds(|| db.run(&format!("COPY reloaded FROM '{}' (FORMAT binary)", file.display())));
        db.run("DROP TABLE reloaded");
        elapsed
    });
    std::fs::remove_file(file).unwrap();
    elapsed
}
