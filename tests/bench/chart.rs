//! Draws speed-ups as an SVG bar chart: a row for each query, and a panel for each thing that they are compared with.

use crate::measure::geometric_mean;

const LABEL_WIDTH: f64 = 130.0;
const PANEL_WIDTH: f64 = 340.0;
/// The rest of a panel is for the figure beside its longest bar.
const LONGEST_BAR: f64 = 280.0;
const TOP: f64 = 40.0;
const ROW_HEIGHT: f64 = 22.0;

pub fn draw(names: &[&str], panels: &[(&str, &[f64])]) -> String {
    let names: Vec<_> = names.iter().chain(&["geometric mean"]).collect();
    let row_top = |row: usize| TOP + ROW_HEIGHT * row as f64;
    let text = |x: f64, y: f64, style: &str, words: &str| format!(r#"<text x="{x:.0}" y="{y}"{style}>{words}</text>"#);
    let (width, bottom) = (LABEL_WIDTH + PANEL_WIDTH * panels.len() as f64, row_top(names.len()));
    let height = bottom + ROW_HEIGHT;
    let mut svg = vec![
        format!(r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}">"#),
        r#"<rect width="100%" height="100%" fill="white"/><g font-family="sans-serif" font-size="13">"#.into(),
    ];
    for (row, name) in names.iter().enumerate() {
        svg.push(text(LABEL_WIDTH - 8.0, row_top(row) + 13.0, r#" text-anchor="end""#, name));
    }
    for (panel, (title, ratios)) in panels.iter().enumerate() {
        let left = LABEL_WIDTH + PANEL_WIDTH * panel as f64;
        // The scale is logarithmic and starts at a half, so that one outlier does not flatten the rest.
        let most = ratios.iter().copied().fold(2.0, f64::max);
        let length = |ratio: f64| LONGEST_BAR * (2.0 * ratio).ln().max(0.0) / (2.0 * most).ln();
        svg.push(text(left, TOP - 14.0, r#" font-weight="bold""#, title));
        for (row, ratio) in ratios.iter().copied().chain([geometric_mean(ratios)]).enumerate() {
            let (y, bar, colour) = (row_top(row), length(ratio), if row < ratios.len() { "#7ab" } else { "#246" });
            svg.push(format!(r#"<rect x="{left}" y="{y}" width="{bar:.0}" height="17" fill="{colour}"/>"#));
            svg.push(text(left + bar.max(length(1.0)) + 5.0, y + 13.0, "", &format!("{ratio:.1}")));
        }
        let even = left + length(1.0);
        svg.push(format!(r#"<path d="M{even:.0} {TOP}V{bottom}" stroke="black" stroke-dasharray="3"/>"#));
        svg.push(text(even - 4.0, bottom + 13.0, "", "1, on a logarithmic scale"));
    }
    svg.join("\n") + "\n</g></svg>\n"
}
