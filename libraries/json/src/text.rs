//! Compares strings. Wasm has no instruction for that, and its `memcmp` takes one byte a step.

use std::cmp::Ordering;

/// The same as `a == b`.
#[inline]
pub fn same_text(a: &str, b: &str) -> bool {
    same_bytes(a.as_bytes(), b.as_bytes())
}

/// The same as `a == b`, for text that has not been checked to be UTF-8.
#[inline]
pub fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && same_words(a, b)
}

/// The slices have one length. The last word may overlap the one before it.
#[inline]
fn same_words(a: &[u8], b: &[u8]) -> bool {
    if let (Some(last_a), Some(last_b)) = (a.last_chunk::<8>(), b.last_chunk::<8>()) {
        let mut words = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
        let same = |a: &[u8; 8], b: &[u8; 8]| u64::from_le_bytes(*a) == u64::from_le_bytes(*b);
        return same(last_a, last_b) && words.all(|(a, b)| same(a, b));
    }
    let ends = |bytes: &[u8]| {
        Some((u32::from_le_bytes(*bytes.first_chunk()?), u32::from_le_bytes(*bytes.last_chunk()?)))
    };
    match (ends(a), ends(b)) {
        (Some(a), Some(b)) => a == b,
        _ => a.iter().zip(b).all(|(a, b)| a == b),
    }
}

/// The same as `a.cmp(b)`.
#[inline]
pub fn order_text(a: &str, b: &str) -> Ordering {
    let mut a = a.as_bytes();
    let mut b = b.as_bytes();
    while let (Some((word_a, rest_a)), Some((word_b, rest_b))) =
        (a.split_first_chunk(), b.split_first_chunk())
    {
        let differences = u64::from_le_bytes(*word_a) ^ u64::from_le_bytes(*word_b);
        if differences != 0 {
            let first = differences.trailing_zeros() as usize / 8 % 8;
            return word_a[first].cmp(&word_b[first]);
        }
        a = rest_a;
        b = rest_b;
    }
    match a.iter().zip(b).find(|(a, b)| a != b) {
        Some((a, b)) => a.cmp(b),
        None => a.len().cmp(&b.len()),
    }
}
