//! The plot in docs/operate/performance.md.

use super::peers::Engine;

/// What one set costs for each request, in microseconds of CPU.
pub struct Pair {
    pub engine: Engine,
    pub policies: usize,
    pub ours: f64,
    pub theirs: f64,
}

const BARS_START: f64 = 180.0;
const LONGEST_BAR: f64 = 470.0;
const PAIR_HEIGHT: usize = 100;

pub fn draw(pairs: &[Pair]) -> String {
    let most = pairs.iter().map(|pair| pair.theirs.max(pair.ours)).fold(0.0, f64::max);
    let bar = |top: usize, label: &str, micros: f64, colour: &str| {
        let width = LONGEST_BAR * micros / most;
        let baseline = top + 17;
        format!(
            r#"  <text x="{}" y="{baseline}" text-anchor="end">{label}</text>
  <rect x="{BARS_START}" y="{top}" width="{width:.1}" height="24" fill="{colour}"/>
  <text x="{:.0}" y="{baseline}">{:.1} ms</text>
"#,
            BARS_START - 8.0,
            BARS_START + width + 6.0,
            micros / 1e3,
        )
    };
    let mut body = String::new();
    for (row, Pair { engine, policies, ours, theirs }) in pairs.iter().enumerate() {
        let top = row * PAIR_HEIGHT;
        let title = format!("CPU for one pod, with {policies} policies of {engine:?}'s library");
        body +=
            &format!("  <text x=\"12\" y=\"{}\" font-weight=\"bold\">{title}</text>\n", top + 24);
        body += &bar(top + 36, &format!("{engine:?}'s server"), *theirs, "#8c959f");
        body += &bar(top + 66, "Tollgate", *ours, "#0969da");
    }
    let height = pairs.len() * PAIR_HEIGHT + 4;
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 740 {height}" width="740" font-family="sans-serif" font-size="14">
  <rect width="740" height="{height}" fill="#fff"/>
{body}</svg>
"##
    )
}
