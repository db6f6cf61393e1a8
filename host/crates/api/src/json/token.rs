//! These functions scan JSON tokens. Each takes a token's offset, and returns the offset after it.
//!
//! A review has a token every few bytes. Inlining keeps the offset in a register, which halves the
//! time of a scan.

use wide::u8x16;

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[error("expected {expected} at byte {offset}")]
pub struct SyntaxError {
    pub expected: &'static str,
    pub offset: usize,
}

pub type Result<T> = std::result::Result<T, SyntaxError>;

#[cold]
pub fn expected(expected: &'static str, offset: usize) -> SyntaxError {
    SyntaxError { expected, offset }
}

/// Skips white space, and returns the next token's offset and first byte.
#[inline(always)]
pub fn next(input: &[u8], mut at: usize) -> (usize, Option<u8>) {
    loop {
        match input.get(at).copied() {
            byte @ Some(b'!'..) => return (at, byte),
            Some(b' ' | b'\n' | b'\r' | b'\t') => at += 1,
            other => return (at, other),
        }
    }
}

/// Consumes a key and its colon. Also returns the key, quotes included.
#[inline(always)]
pub fn key(input: &[u8], at: usize) -> Result<(usize, &[u8])> {
    let (start, Some(b'"')) = next(input, at) else { return Err(expected("a quoted key", at)) };
    let end = string(input, start)?;
    match next(input, end) {
        (colon, Some(b':')) => Ok((colon + 1, &input[start..end])),
        (at, _) => Err(expected("a colon", at)),
    }
}

/// Consumes a comma or `closing`, and says whether it was the comma.
#[inline(always)]
pub fn separator(input: &[u8], at: usize, closing: u8) -> Result<(usize, bool)> {
    match next(input, at) {
        (at, Some(b',')) => Ok((at + 1, true)),
        (at, Some(byte)) if byte == closing => Ok((at + 1, false)),
        (at, _) => Err(expected("a comma or a closing bracket", at)),
    }
}

#[inline(always)]
pub fn string(input: &[u8], opening: usize) -> Result<usize> {
    let mut at = opening + 1;
    loop {
        while let Some(block) = input[at..].first_chunk() {
            let block = u8x16::from_array(*block);
            let is = |byte| block.simd_eq(u8x16::splat(byte));
            let is_control = block.min(u8x16::splat(0x1f)).simd_eq(block);
            let special = (is(b'"') | is(b'\\') | is_control).to_bitmask();
            if special != 0 {
                at += special.trailing_zeros() as usize;
                break;
            }
            at += 16;
        }
        match input.get(at) {
            Some(b'"') => return Ok(at + 1),
            _ => at = character(input, at)?,
        }
    }
}

/// One byte or escape within a string.
#[inline(never)]
fn character(input: &[u8], at: usize) -> Result<usize> {
    match &input[at..] {
        [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => Ok(at + 2),
        [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(|x| x.is_ascii_hexdigit()) => {
            Ok(at + 6)
        }
        [] | [..b' ' | b'\\', ..] => Err(expected("a closing quote or a valid escape", at)),
        _ => Ok(at + 1),
    }
}

/// A number, a boolean or null.
pub fn literal(input: &[u8], at: usize) -> Result<usize> {
    match &input[at..] {
        [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => Ok(at + 4),
        [b'f', b'a', b'l', b's', b'e', ..] => Ok(at + 5),
        [b'-', ..] => magnitude(input, at + 1),
        [b'0'..=b'9', ..] => magnitude(input, at),
        _ => Err(expected("a value", at)),
    }
}

fn magnitude(input: &[u8], mut at: usize) -> Result<usize> {
    at = if input.get(at) == Some(&b'0') { at + 1 } else { digits(input, at)? };
    if input.get(at) == Some(&b'.') {
        at = digits(input, at + 1)?;
    }
    match &input[at..] {
        [b'e' | b'E', b'+' | b'-', ..] => digits(input, at + 2),
        [b'e' | b'E', ..] => digits(input, at + 1),
        _ => Ok(at),
    }
}

fn digits(input: &[u8], at: usize) -> Result<usize> {
    match input[at..].iter().take_while(|byte| byte.is_ascii_digit()).count() {
        0 => Err(expected("a digit", at)),
        count => Ok(at + count),
    }
}
