//! Doubles as Go reads and prints them.

pub use tollgate_go::printf::{float as print, split_exponent};

/// A number too large to hold is refused, where Rust would round it to infinity.
pub fn parse(text: &str) -> Option<f64> {
    let has_digits = text.contains(|letter: char| letter.is_ascii_digit());
    text.parse().ok().filter(|number: &f64| number.is_finite() || !has_digits)
}
