//! Compares strings. Wasm has no instruction for that, and its `memcmp` takes one byte a step.

use std::cmp::Ordering;

/// The same as `a == b`.
#[inline(always)]
pub fn same_text(a: &str, b: &str) -> bool {
    same_bytes(a.as_bytes(), b.as_bytes())
}

/// The same as `a == b`, for text that has not been checked to be UTF-8.
#[inline(always)]
pub fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && same_content(a, b)
}

/// The slices have one length. Up to 16 bytes are compared with no loop, as two parts that may
/// overlap.
#[inline(always)]
fn same_content(a: &[u8], b: &[u8]) -> bool {
    let long_ends = |bytes: &[u8]| {
        Some((u64::from_le_bytes(*bytes.first_chunk()?), u64::from_le_bytes(*bytes.last_chunk()?)))
    };
    let short_ends = |bytes: &[u8]| {
        Some((u32::from_le_bytes(*bytes.first_chunk()?), u32::from_le_bytes(*bytes.last_chunk()?)))
    };
    match a.len() {
        8.. => long_ends(a) == long_ends(b) && (a.len() <= 16 || same_words(a, b)),
        4.. => short_ends(a) == short_ends(b),
        0 => true,
        length => a[0] == b[0] && a[length / 2] == b[length / 2] && a[length - 1] == b[length - 1],
    }
}

/// Leaves out the bytes after the last whole word.
#[inline(never)]
fn same_words(a: &[u8], b: &[u8]) -> bool {
    let mut words = a.as_chunks().0.iter().zip(b.as_chunks().0);
    words.all(|(a, b)| u64::from_le_bytes(*a) == u64::from_le_bytes(*b))
}

/// The same as `a.cmp(b)`.
#[inline(always)]
pub fn order_text(a: &str, b: &str) -> Ordering {
    match (a.as_bytes().first(), b.as_bytes().first()) {
        (Some(first_a), Some(first_b)) if first_a != first_b => first_a.cmp(first_b),
        _ => order_bytes(a.as_bytes(), b.as_bytes()),
    }
}

#[inline(never)]
fn order_bytes(mut a: &[u8], mut b: &[u8]) -> Ordering {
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
