//! Exporting, importing and querying Parquet, each beside what it is to keep up with.

use crate::harness::Database;
use crate::measure::{Cost, RUNS, best_of, cost, print_heading, seconds};
use crate::peer::Peer;

const AGED: &str = "SELECT * FROM events WHERE ts < '2025-01-01'";

const AGGREGATES: [(&str, &str); 2] = [
    ("Count and sum by kind", "SELECT kind, count(*), sum(amount) FROM events GROUP BY 1 ORDER BY 1"),
    ("Distinct users by status", "SELECT status, count(DISTINCT user_id) FROM events GROUP BY 1 ORDER BY 1"),
];

/// `db` holds the workload on the heap, and lacks the extension.
pub fn run(db: &Database) {
    let directory = db.server().make_directory("files").display().to_string();
    let rows = db.number(&format!("SELECT count(*) FROM ({AGED}) aged"));
    db.run(&format!(
        "CREATE EXTENSION coldfront; CREATE SCHEMA files; CREATE UNLOGGED TABLE files.back (LIKE events);
         COPY ({AGED}) TO '{directory}/events.binary' (FORMAT binary)"
    ));

    print_heading("Export and import", &["", "Seconds", "Million rows/s", "Peak memory, MB"]);
    for (name, statement) in [
        ("`COPY ... TO 'events.parquet'`", format!("COPY ({AGED}) TO 'file://{directory}/events.parquet'")),
        (
            "`COPY ... FROM (FORMAT binary)`",
            format!("COPY files.back FROM '{directory}/events.binary' (FORMAT binary)"),
        ),
        ("`COPY ... FROM 'events.parquet'`", format!("COPY files.back FROM 'file://{directory}/events.parquet'")),
    ] {
        db.run("TRUNCATE files.back");
        let Cost { seconds, peak_megabytes } = cost(&db.connect(), &statement);
        println!("| {name} | {seconds:.2} | {:.2} | {peak_megabytes:.0} |", rows as f64 / seconds / 1e6);
    }
    assert_eq!(db.rows(&format!("{AGED} EXCEPT ALL TABLE files.back")), [""; 0]);

    let path = format!("{directory}/events.parquet");
    db.run(&format!("CREATE FOREIGN TABLE files.events () SERVER coldfront OPTIONS (path 'file://{path}')"));
    let alone = Peer::beside(db).with_parquet("VIEW events", "*", &[path]).time(&AGGREGATES.map(|it| it.1), RUNS);
    print_heading("A foreign table on that file", &["Query", "Foreign table, ms", "DuckDB alone, ms", "Ratio"]);
    for ((name, query), alone) in AGGREGATES.iter().zip(alone) {
        let [foreign, loaded] = ["files.events", "files.back"].map(|table| query.replace("events", table));
        assert_eq!(db.rows(&foreign), db.rows(&loaded));
        let time = best_of(RUNS, |_| seconds(|| db.run(&foreign)));
        println!("| {name} | {:.0} | {:.0} | {:.2} |", time * 1000.0, alone * 1000.0, time / alone);
    }
    db.run("DROP SCHEMA files CASCADE; DROP EXTENSION coldfront");
}
