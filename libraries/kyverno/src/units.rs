//! Quantities and durations, read and written as Kubernetes and Go do.

pub use tollgate_cel::go::duration;
use tollgate_cel::{Arena, go};

/// Both are counted in billionths.
pub const ONE: i128 = 1_000_000_000;

pub fn quantity(text: &str) -> Option<i128> {
    let may_be_one =
        text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first));
    may_be_one.then(|| go::quantity(text, &Arena::new()))?
}

/// The shortest form, with the kind of suffix that `like` has.
pub fn print_quantity(billionths: i128, like: &str) -> String {
    let is_binary = like.ends_with('i') && billionths % ONE == 0 && billionths.abs() >= 1024 * ONE;
    let (mut digits, step, suffixes) = match is_binary {
        _ if billionths == 0 => return "0".into(),
        true => (billionths / ONE, 1024, &["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"][..]),
        false => (billionths, 1000, &["n", "u", "m", "", "k", "M", "G", "T", "P", "E"][..]),
    };
    let mut steps = 0;
    while digits % step == 0 && steps + 1 < suffixes.len() {
        (digits, steps) = (digits / step, steps + 1);
    }
    let has_exponent =
        like.contains(['e', 'E']) && like.ends_with(|last: char| last.is_ascii_digit());
    match has_exponent && steps != 3 {
        true => format!("{digits}e{}", 3 * steps as i32 - 9),
        false => format!("{digits}{}", suffixes[steps]),
    }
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
