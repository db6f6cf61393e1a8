//! The text forms and arithmetic of CEL's richer scalars, as Go's libraries define them.
//!
//! These modules know nothing of values or cost. They are written here where Rust's crates accept
//! or print something other than Go does.

pub mod double;
mod format;
pub mod network;
mod quantity;
mod semver;
mod timestamp;

pub use format::Format;
pub use network::Cidr;
pub use quantity::Quantity;
pub use timestamp::{Civil, Timestamp, print_duration};

pub use self::semver::Semver;

/// Splits off the leading ASCII digits.
fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// Splits off a leading sign, and says whether it was a minus.
fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['+', '-']).unwrap_or(text))
}
