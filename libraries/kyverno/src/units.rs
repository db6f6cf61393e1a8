//! Quantities and durations, read and written as Kubernetes and Go do. Both are counted in billionths.

pub use tollgate_cel::go::duration;
use tollgate_kubernetes::quantity::billionths;
pub use tollgate_kubernetes::quantity::{ONE, print as print_quantity};

pub fn quantity(text: &str) -> Option<i128> {
    let may_be_one =
        text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first));
    may_be_one.then(|| billionths(text))?
}

/// Such as `1h0m30s` or `1.5ms`.
pub fn print_duration(nanoseconds: i128) -> String {
    let (sign, length) = (if nanoseconds < 0 { "-" } else { "" }, nanoseconds.abs());
    let decimal = |amount: i128, places: usize| {
        let unit = 10_i128.pow(places as u32);
        let text = format!("{}.{:0places$}", amount / unit, amount % unit);
        text.trim_end_matches('0').trim_end_matches('.').to_owned()
    };
    let (minutes, seconds) = (length / (60 * ONE), decimal(length % (60 * ONE), 9));
    match (length, minutes) {
        (1..1_000, _) => format!("{sign}{length}ns"),
        (1_000..1_000_000, _) => format!("{sign}{}µs", decimal(length, 3)),
        (1_000_000..ONE, _) => format!("{sign}{}ms", decimal(length, 6)),
        (_, 0) => format!("{sign}{seconds}s"),
        (_, ..60) => format!("{sign}{minutes}m{seconds}s"),
        _ => format!("{sign}{}h{}m{seconds}s", minutes / 60, minutes % 60),
    }
}
