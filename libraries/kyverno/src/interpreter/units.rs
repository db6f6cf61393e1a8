//! Quantities and durations, read and written as Kubernetes and Go do. Both are counted in billionths.

pub use tollgate_go::duration::parse as duration;
use tollgate_kubernetes::quantity::billionths;
pub use tollgate_kubernetes::quantity::{ONE, print as print_quantity};

pub fn quantity(text: &str) -> Option<i128> {
    let may_be_one =
        text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first));
    may_be_one.then(|| billionths(text))?
}

/// As in Go, a length that does not fit 64 bits counts as the longest that does.
pub fn print_duration(nanoseconds: i128) -> String {
    tollgate_go::duration::print(nanoseconds.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
}
