//! TPC-H with `orders` and `lineitem` cold, beside the plain tables with their indexes, and DuckDB alone.

use crate::harness::{Database, tpch};
use crate::measure::{RUNS, geometric_mean, heap_and_tiered, print_heading};
use crate::peer::Peer;
use crate::targets;

pub fn run(plain: Database, scale: f64) {
    let twin = tpch::twin(plain, scale);
    twin.plain.run("CHECKPOINT");
    let peer = tpch::TIERED.iter().fold(Peer::beside(&twin.tiered), |peer, table| peer.with_files_of(table));
    let peer = tpch::PLAIN.iter().fold(peer, |peer, table| peer.with_copy_of(table));
    let alone = peer.time(&tpch::queries().map(|(_, query)| query).collect::<Vec<_>>(), RUNS);

    print_heading("TPC-H", &["Query", "Tiered, ms", "Plain tables, ms", "Speed-up", "DuckDB alone, ms", "Speed-up"]);
    let (mut over_heap, mut over_duckdb) = (Vec::new(), Vec::new());
    for ((name, query), alone) in tpch::queries().zip(alone) {
        let ([heap, tiered], alone) = (heap_and_tiered(&twin, query), 1000.0 * alone);
        if tpch::TIERED.iter().any(|table| query.contains(table)) {
            let (first, second) = (over_heap.push_mut(heap / tiered), over_duckdb.push_mut(alone / tiered));
            println!("| {name} | {tiered:.0} | {heap:.0} | {first:.2} | {alone:.0} | {second:.2} |");
        } else {
            assert_eq!(twin.tiered.plan(query), twin.plain.plan(query));
            println!("| {name} | {tiered:.0} | {heap:.0} | same plan | {alone:.0} | |");
        }
    }
    let [heap, duckdb] = [&over_heap, &over_duckdb].map(|ratios| geometric_mean(ratios));
    println!("| Mean, at scale {scale} | | | {heap:.2} | | {duckdb:.2} |");
    let least = over_heap.into_iter().fold(f64::INFINITY, f64::min);
    targets::at_least("Speed of the TPC-H queries on cold rows, to the plain tables: the lowest", 1.0, least);
}
