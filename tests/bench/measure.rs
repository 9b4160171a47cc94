//! Measures time and memory, and prints tables.

use std::time::{Duration, Instant};

use crate::harness::{Client, Twin};

pub const MEGABYTE: f64 = 1024.0 * 1024.0;
/// How often a query is timed.
pub const RUNS: usize = 5;

pub fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// The least of several measurements, which is the one that other processes disturbed least.
pub fn best_of(runs: usize, measure: impl FnMut(usize) -> f64) -> f64 {
    (0..runs).map(measure).fold(f64::INFINITY, f64::min)
}

pub fn median(measurements: impl IntoIterator<Item = f64>) -> f64 {
    let mut sorted: Vec<_> = measurements.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

pub fn geometric_mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}

/// A query's best time. One that takes seconds is run only twice.
pub fn milliseconds(db: &Client, query: &str, runs: usize) -> f64 {
    let mut times = Vec::new();
    while times.len() < runs && (times.len() < 2 || times.iter().sum::<f64>() < 2.0) {
        times.push(seconds(|| db.attempt(query).expect_success(query)));
    }
    1000.0 * times.into_iter().fold(f64::INFINITY, f64::min)
}

/// A query's best time in milliseconds on either side, once both have given the same rows in the same order.
pub fn heap_and_tiered(twin: &Twin, query: &str) -> [f64; 2] {
    twin.same_in_order(query);
    [&twin.plain, &twin.tiered].map(|db| milliseconds(db, query, RUNS))
}

pub struct Cost {
    pub seconds: f64,
    /// The most private memory that the backend held. Shared buffers do not count.
    pub peak_megabytes: f64,
}

pub fn cost(session: &Client, statement: &str) -> Cost {
    let (status, start) = (format!("/proc/{}/status", session.pid()), Instant::now());
    let mut peak_kilobytes: f64 = 0.0;
    session.send(statement);
    while !session.has_finished() {
        let text = std::fs::read_to_string(&status).unwrap();
        let resident = text.lines().find_map(|line| line.strip_prefix("RssAnon:")?.trim().strip_suffix(" kB"));
        peak_kilobytes = peak_kilobytes.max(resident.unwrap().parse().unwrap());
        std::thread::sleep(Duration::from_millis(5));
    }
    session.collect().expect_success(statement);
    Cost { seconds: start.elapsed().as_secs_f64(), peak_megabytes: peak_kilobytes / 1024.0 }
}

pub fn print_heading(title: &str, columns: &[&str]) {
    println!("\n## {title}\n\n| {} |\n{}|", columns.join(" | "), "|---".repeat(columns.len()));
}
