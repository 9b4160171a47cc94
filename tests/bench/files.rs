//! Exporting, importing and querying Parquet, each beside what it is to keep up with.

use crate::harness::Database;
use crate::measure::{Cost, RUNS, best_of, cost, print_heading, seconds};
use crate::peer::Peer;
use crate::{archive, targets};

const AGED: &str = "SELECT * FROM events WHERE ts < '2025-01-01'";

const AGGREGATES: [(&str, &str); 2] = [
    ("Count and sum by kind", "SELECT kind, count(*), sum(amount) FROM events GROUP BY 1 ORDER BY 1"),
    ("Distinct users by status", "SELECT status, count(DISTINCT user_id) FROM events GROUP BY 1 ORDER BY 1"),
];

/// `db` holds the workload on the heap, and lacks the extension.
pub fn run(db: &Database) {
    let directory = db.server().make_directory("files").display().to_string();
    db.run("CREATE EXTENSION coldfront; CREATE SCHEMA files; CREATE UNLOGGED TABLE files.back (LIKE events)");
    move_rows(db, &directory);
    query(db, &format!("{directory}/all.parquet"));
    db.run("DROP SCHEMA files CASCADE; DROP EXTENSION coldfront");
}

/// Each statement runs on a tenth of the rows and then on all, to show that its memory does not grow with them.
fn move_rows(db: &Database, directory: &str) {
    let rows = db.number(&format!("SELECT count(*) FROM ({AGED}) aged"));
    let measure = |statement: &str| {
        [("tenth", format!("{AGED} LIMIT {}", rows / 10)), ("all", AGED.to_owned())].map(|(name, query)| {
            db.run("TRUNCATE files.back");
            cost(&db.connect(), &statement.replace("rows", &query).replace("events.", &format!("{directory}/{name}.")))
        })
    };
    measure("COPY (rows) TO 'events.binary' (FORMAT binary)");
    let columns = ["", "Seconds", "Million rows/s", "Peak memory, MB", "With a tenth of the rows"];
    print_heading("Export and import", &columns);
    let [export, binary, import] = [
        ("`COPY ... TO 'events.parquet'`", "COPY (rows) TO 'file://events.parquet'"),
        ("`COPY ... FROM (FORMAT binary)`", "COPY files.back FROM 'events.binary' (FORMAT binary)"),
        ("`COPY ... FROM 'events.parquet'`", "COPY files.back FROM 'file://events.parquet'"),
    ]
    .map(|(name, statement)| {
        let [tenth, Cost { seconds, peak_megabytes }] = measure(statement);
        let rate = rows as f64 / seconds / 1e6;
        println!("| {name} | {seconds:.2} | {rate:.2} | {peak_megabytes:.0} | {:.0} |", tenth.peak_megabytes);
        (seconds, peak_megabytes / tenth.peak_megabytes)
    });
    assert_eq!(db.rows(&format!("{AGED} EXCEPT ALL TABLE files.back")), [""; 0]);
    targets::at_least("Speed of exporting Parquet, to archiving", 1.0, archive::seconds_taken() / export.0);
    targets::at_least("Speed of importing Parquet, to binary `COPY`", 1.0, binary.0 / import.0);
    targets::at_most("Memory to export or import, to that for a tenth of the rows", 1.5, export.1.max(import.1));
}

fn query(db: &Database, path: &str) {
    db.run(&format!("CREATE FOREIGN TABLE files.events () SERVER coldfront OPTIONS (path 'file://{path}')"));
    let alone =
        Peer::beside(db).with_parquet("VIEW events", "*", &[path.into()]).time(&AGGREGATES.map(|it| it.1), RUNS);
    print_heading("A foreign table on that file", &["Query", "Foreign table, ms", "DuckDB alone, ms", "Ratio"]);
    let mut worst: f64 = 0.0;
    for ((name, query), alone) in AGGREGATES.iter().zip(alone) {
        let [foreign, loaded] = ["files.events", "files.back"].map(|table| query.replace("events", table));
        assert_eq!(db.rows(&foreign), db.rows(&loaded));
        let time = best_of(RUNS, |_| seconds(|| db.run(&foreign)));
        println!("| {name} | {:.0} | {:.0} | {:.2} |", time * 1000.0, alone * 1000.0, time / alone);
        worst = worst.max(time / alone);
    }
    targets::at_most("Time of an aggregate on a foreign table, to DuckDB alone", 1.25, worst);
}
