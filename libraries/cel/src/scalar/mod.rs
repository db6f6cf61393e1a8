//! The text forms and arithmetic of CEL's richer scalars, as Go's libraries define them.
//!
//! These modules know nothing of values or cost. They are written here where Rust's crates accept
//! or print something other than Go does.

pub mod double;
pub mod duration;
mod format;
pub mod network;
mod quantity;
mod semver;
mod timestamp;
mod url;

pub use format::Format;
pub use network::Cidr;
pub use quantity::Quantity;
pub use timestamp::{Civil, Timestamp};
pub use url::Url;

pub use self::semver::Semver;

/// Splits off the leading ASCII digits.
fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// Splits off a leading sign, and says whether it was a minus.
fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['+', '-']).unwrap_or(text))
}

/// Splits off a number with an optional point, as its whole digits, its fraction and the rest.
fn split_decimal(text: &str) -> (&str, &str, &str) {
    let (whole, rest) = split_digits(text);
    let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), split_digits);
    (whole, fraction, rest)
}
