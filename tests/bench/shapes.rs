//! Tables unlike the event log, all cold, beside their plain twins.

use crate::harness::{Database, Twin, named_queries};
use crate::measure::{RUNS, best_of, heap_and_tiered, milliseconds, print_heading, seconds};

/// `plain` holds the tables of `shapes.sql`.
pub fn run(plain: Database) {
    let twin = Twin::copied_from(plain);
    crate::archive::other_shapes(&twin.tiered);
    let columns = ["Query", "Cold, ms", "Prepared", "First", "Plain table, ms", "First", "Speed-up"];
    print_heading("Other shapes", &columns);
    for (name, query) in named_queries(include_str!("../workload/shapes-queries.sql")) {
        let [heap, cold] = heap_and_tiered(&twin, query);
        let [heap_first, first] = [&twin.plain, &twin.tiered].map(|db| milliseconds(&db.connect(), query, 1));
        twin.tiered.prepare("", query, &[]);
        let prepared = 1000.0 * best_of(RUNS, |_| seconds(|| twin.tiered.execute("", &[]).expect_success(query)));
        let ratio = heap / cold;
        println!("| {name} | {cold:.1} | {prepared:.1} | {first:.1} | {heap:.1} | {heap_first:.1} | {ratio:.2} |");
    }
}
