//! Durations such as `1h30m` or `-1.5s`, as nanoseconds that fit 64 bits.

/// The nanoseconds in a second.
pub const SECOND: i64 = 1_000_000_000;

/// Go's `time.ParseDuration`.
pub fn parse(text: &str) -> Option<i64> {
    parse_with_units(text, &[])
}

/// As [`parse`], with more units than Go has. Each is a name and its nanoseconds.
pub fn parse_with_units(text: &str, more_units: &[(&str, u64)]) -> Option<i64> {
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let mut total = 0_u64;
    loop {
        let (whole, after) = split_digits(rest);
        let (fraction, after) = after.strip_prefix('.').map_or(("", after), split_digits);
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
            other => more_units.iter().find(|(name, _)| *name == other)?.1,
        };
        let whole: u64 = if whole.is_empty() { 0 } else { whole.parse().ok()? };
        let part =
            fraction.bytes().rfold(0, |sum, digit| (sum + u64::from(digit - b'0') * unit) / 10);
        total = total.checked_add(whole.checked_mul(unit)?)?.checked_add(part)?;
        if rest.is_empty() {
            return match text.starts_with('-') {
                true => 0_i64.checked_sub_unsigned(total),
                false => total.try_into().ok(),
            };
        }
    }
}

/// Go's `Duration.String`, such as `1h0m30s` or `1.5ms`.
pub fn print(nanoseconds: i64) -> String {
    const MINUTE: u64 = 60 * SECOND as u64;
    let sign = if nanoseconds < 0 { "-" } else { "" };
    let length = nanoseconds.unsigned_abs();
    let minutes = length / MINUTE;
    let seconds = decimal(length % MINUTE, 9);
    match (length, minutes) {
        (1..1_000, _) => format!("{sign}{length}ns"),
        (1_000..1_000_000, _) => format!("{sign}{}µs", decimal(length, 3)),
        (1_000_000..1_000_000_000, _) => format!("{sign}{}ms", decimal(length, 6)),
        (_, 0) => format!("{sign}{seconds}s"),
        (_, ..60) => format!("{sign}{minutes}m{seconds}s"),
        _ => format!("{sign}{}h{}m{seconds}s", minutes / 60, minutes % 60),
    }
}

/// The amount with its last `places` digits after a point, and no zeros at the end.
fn decimal(amount: u64, places: usize) -> String {
    let unit = 10_u64.pow(places as u32);
    let text = format!("{}.{:0places$}", amount / unit, amount % unit);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}
