//! Quantities and durations, read and written as Kubernetes and Go do. Both are counted in billionths.

use tollgate_kubernetes::quantity::billionths;
pub use tollgate_kubernetes::quantity::{ONE, print as print_quantity};

/// False for most text that is no duration, no quantity and no range of them.
#[inline]
pub fn may_be_amount(text: &str) -> bool {
    matches!(text.as_bytes().first(), Some(b'0'..=b'9' | b'+' | b'-' | b'.'))
}

#[inline]
pub fn quantity(text: &str) -> Option<i128> {
    may_be_amount(text).then(|| billionths(text))?
}

#[inline]
pub fn duration(text: &str) -> Option<i64> {
    may_be_amount(text).then(|| tollgate_go::duration::parse(text))?
}

/// As in Go, a length that does not fit 64 bits counts as the longest that does.
pub fn print_duration(nanoseconds: i128) -> String {
    tollgate_go::duration::print(nanoseconds.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
}
