//! Durations in Go's notation, such as `1h30m` or `-1.5s`, as nanoseconds that fit 64 bits.

use super::{split_decimal, split_sign};

pub const SECOND: i64 = 1_000_000_000;

pub fn parse(text: &str) -> Option<i64> {
    let (negative, mut rest) = split_sign(text);
    if rest == "0" {
        return Some(0);
    }
    let mut total = 0_u64;
    loop {
        let (whole, fraction, after) = split_decimal(rest);
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        rest = after.trim_start_matches(|letter: char| letter != '.' && !letter.is_ascii_digit());
        let unit: u64 = match &after[..after.len() - rest.len()] {
            "ns" => 1,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
            "ms" => 1_000_000,
            "s" => 1_000_000_000,
            "m" => 60_000_000_000,
            "h" => 3_600_000_000_000,
            _ => return None,
        };
        let whole: u64 = if whole.is_empty() { 0 } else { whole.parse().ok()? };
        let part =
            fraction.bytes().rfold(0, |sum, digit| (sum + u64::from(digit - b'0') * unit) / 10);
        total = total.checked_add(whole.checked_mul(unit)?)?.checked_add(part)?;
        if rest.is_empty() {
            return if negative {
                0_i64.checked_sub_unsigned(total)
            } else {
                total.try_into().ok()
            };
        }
    }
}

/// In seconds, as `string()` gives it.
pub fn print(nanos: i64) -> String {
    format!("{}s", (nanos / SECOND) as f64 + (nanos % SECOND) as f64 / 1e9)
}
