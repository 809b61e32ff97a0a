//! The races' ratios as bars, for the docs.

use maud::html;

const ROW: usize = 22;
const LEFT: f64 = 220.0;
/// The width of 1×.
const UNIT: f64 = 300.0;

/// Each row has its name, its ratio and its aim.
pub fn draw(rows: &[(String, f64, f64)]) -> String {
    let (place, bottom) = (|ratio: f64| (LEFT + ratio.min(1.6) * UNIT).round(), (rows.len() + 2) * ROW);
    let svg = html! {
        svg xmlns="http://www.w3.org/2000/svg" viewBox={ "0 0 760 " (bottom + ROW) } font-family="sans-serif" font-size="13" {
            rect width="100%" height="100%" fill="#fff" {}
            text x="12" y="24" font-weight="bold" { "Rate as a share of the bare loop's, or the Go client's. A tick marks the aim." }
            path d={ "M" (place(1.0)) " 38V" (bottom) } stroke="#999" stroke-dasharray="3" {}
            text x=(place(1.0)) y=(bottom + 14) text-anchor="middle" fill="#555" { "1×" }
            @for (index, (name, ratio, aim)) in rows.iter().enumerate() {
                g transform={ "translate(0 " ((index + 2) * ROW) ")" } {
                    text x=(LEFT - 8.0) y="13" text-anchor="end" { (name) }
                    rect x=(LEFT) width=(place(*ratio) - LEFT) height="16" fill=(if ratio < aim { "#e0a030" } else { "#4a90c8" }) {}
                    path d={ "M" (place(*aim)) " -1v18" } stroke="#000" stroke-width="2" {}
                    text x="750" y="13" text-anchor="end" { (format!("{ratio:.2}×")) }
                }
            }
        }
    };
    svg.into_string() + "\n"
}
