//! Finds where a run of plain characters ends within a string, many bytes at a time.

/// The offset of the first quote, backslash or control character from `at` on, or else the length.
///
/// In Wasm this is inlined only into functions that also enable `simd128`.
#[inline]
#[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
pub fn end_of_plain(bytes: &[u8], mut at: usize) -> usize {
    while let Some(block) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        if let Some(offset) = first_special(block) {
            return at + offset;
        }
        at += block.len();
    }
    while bytes.get(at).is_some_and(|byte| !matches!(byte, b'"' | b'\\' | ..b' ')) {
        at += 1;
    }
    at
}

#[cfg(target_arch = "wasm32")]
#[inline]
#[target_feature(enable = "simd128")]
fn first_special(block: &[u8; 16]) -> Option<usize> {
    use std::arch::wasm32::{u8x16_bitmask, u8x16_eq, u8x16_lt, u8x16_splat, u64x2, v128_or};

    // The compiler makes one load of the two halves.
    let both = u128::from_le_bytes(*block);
    let block = u64x2(both as u64, (both >> 64) as u64);
    let quotes = u8x16_eq(block, u8x16_splat(b'"'));
    let backslashes = u8x16_eq(block, u8x16_splat(b'\\'));
    let controls = u8x16_lt(block, u8x16_splat(b' '));
    let found = u8x16_bitmask(v128_or(v128_or(quotes, backslashes), controls));
    (found != 0).then(|| found.trailing_zeros() as usize)
}

#[cfg(not(target_arch = "wasm32"))]
#[inline]
fn first_special(block: &[u8; 16]) -> Option<usize> {
    block.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))
}
