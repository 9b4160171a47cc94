//! Measures time and memory, and prints tables.

use std::time::{Duration, Instant};

use crate::harness::Client;

pub const MEGABYTE: f64 = 1024.0 * 1024.0;

pub fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// The least of several measurements, which is the one that other processes disturbed least.
pub fn best_of(runs: usize, measure: impl FnMut(usize) -> f64) -> f64 {
    (0..runs).map(measure).fold(f64::INFINITY, f64::min)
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
