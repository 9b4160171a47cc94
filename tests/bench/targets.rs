//! The table of targets. Each benchmark adds its rows, and the run prints them together at its end.

use std::sync::Mutex;

use crate::measure::print_heading;

static ROWS: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub fn at_least(what: &str, target: f64, reached: f64) {
    add(what, &format!("at least {target}"), reached, reached >= target);
}

pub fn at_most(what: &str, target: f64, reached: f64) {
    add(what, &format!("at most {target}"), reached, reached <= target);
}

fn add(what: &str, target: &str, reached: f64, is_met: bool) {
    let verdict = if is_met { "yes" } else { "**no**" };
    ROWS.lock().unwrap().push(format!("| {what} | {target} | {reached:.2} | {verdict} |"));
}

pub fn print() {
    let rows = ROWS.lock().unwrap();
    if !rows.is_empty() {
        print_heading("Targets", &["Ratio", "Target", "Reached", "Met"]);
        println!("{}", rows.join("\n"));
    }
}
