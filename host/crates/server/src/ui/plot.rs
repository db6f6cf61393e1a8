//! This module draws a history as a small bar chart in SVG, which needs no script.

use jiff::Timestamp;
use tollgate_engine::activity::History;

use super::html::{element, minute};

const LEAST_BARS: u32 = 16;
const HEIGHT: u64 = 40;
/// Of a bar with its gap.
const WIDTH: usize = 10;

/// `caption` says what is counted.
pub fn render(history: &History, start: Timestamp, end: Timestamp, caption: &str) -> String {
    let bars = history.bars(start, end, LEAST_BARS);
    let peak = bars.iter().map(|(_, count)| *count).max().unwrap_or_default();
    let [(first, _), (second, _), ..] = bars[..] else { return String::new() };
    let bar = |(position, (time, count)): (usize, &(Timestamp, u64))| {
        // A bar for one request must be seen beside a bar for thousands.
        let height = (count.saturating_mul(HEIGHT) / peak.max(1)).clamp(3, HEIGHT);
        let height = if *count == 0 { 1 } else { height };
        let class = if *count == 0 { "empty" } else { "" };
        format!(
            "<rect class=\"{class}\" x=\"{}\" y=\"{}\" width=\"{}\" height=\"{height}\">{}</rect>",
            position * WIDTH,
            HEIGHT - height,
            WIDTH - 2,
            element("title", "", format!("{count} from {}", minute(*time))),
        )
    };
    let each = match (second.as_second() - first.as_second()) / 60 {
        1 => "a minute".to_owned(),
        minutes @ ..=128 => format!("{minutes} minutes"),
        minutes => format!("{} hours", (minutes + 30) / 60),
    };
    let most = if peak == 0 { "none".into() } else { format!("at most {peak} in {each}") };
    format!(
        "<figure>{}<svg viewBox=\"0 0 {} {HEIGHT}\" preserveAspectRatio=\"none\" role=\"img\" \
         aria-label=\"Bars over time\">{}</svg><div>{}{}</div></figure>",
        element("figcaption", "", format!("{caption}: {most}")),
        bars.len() * WIDTH - 2,
        bars.iter().enumerate().map(bar).collect::<String>(),
        element("small", "", minute(first)),
        element("small", "", "now"),
    )
}
