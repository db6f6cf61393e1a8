//! Doubles as Go reads and prints them.

/// As `string()` gives it: the shortest digits, with an exponent from a million up.
pub fn print(number: f64) -> String {
    if number.is_infinite() {
        return if number > 0.0 { "+Inf" } else { "-Inf" }.into();
    }
    match split_exponent(&format!("{number:e}")) {
        Some((digits, exponent)) if !(-4..6).contains(&exponent) => {
            format!("{digits}e{exponent:+03}")
        }
        _ => number.to_string(),
    }
}

pub fn split_exponent(text: &str) -> Option<(&str, i32)> {
    let (digits, exponent) = text.split_once('e')?;
    Some((digits, exponent.parse().ok()?))
}

/// A number too large to hold is refused, where Rust would round it to infinity.
pub fn parse(text: &str) -> Option<f64> {
    let has_digits = text.contains(|letter: char| letter.is_ascii_digit());
    text.parse().ok().filter(|number: &f64| number.is_finite() || !has_digits)
}
