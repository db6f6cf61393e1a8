//! Checks a JSON text and lists its tokens, in one pass and with no recursion.

use std::fmt;

use crate::scan::end_of_plain;

/// One key or value. The tokens within an array or an object follow its own, in the text's order.
#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub(crate) start: u32,
    /// While a collection is open, this is the position of the collection around it.
    pub(crate) end: u32,
    /// How many tokens are within it. For a string with escapes, it is [`HAS_ESCAPES`].
    pub(crate) within: u32,
}

pub(crate) const HAS_ESCAPES: u32 = 1 << 31;

/// Offsets and counts must fit beside [`HAS_ESCAPES`].
const MAX_BYTES: usize = HAS_ESCAPES as usize - 1;

/// Why a text has no index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// It stops being JSON at this offset.
    Malformed(usize),
    /// It nests deeper than this many levels, which is the caller's limit.
    TooDeep(usize),
    /// It has 2 GiB or more.
    TooLong,
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Malformed(offset) => write!(formatter, "the input is not JSON at byte {offset}"),
            Self::TooDeep(limit) => write!(formatter, "a value nests deeper than {limit} levels"),
            Self::TooLong => formatter.write_str("the input has 2 GiB or more"),
        }
    }
}

impl std::error::Error for Error {}

/// The tokens of a text that is one JSON value, in which at most `max_depth` collections nest.
#[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
pub fn index(text: &str, max_depth: usize) -> Result<Vec<Token>, Error> {
    let bytes = text.as_bytes();
    if bytes.len() > MAX_BYTES {
        return Err(Error::TooLong);
    }
    // Kubernetes objects have a token for about every 12 bytes. A long text may be one string.
    let mut tokens: Vec<Token> = Vec::with_capacity((bytes.len() / 10).min(4096) + 1);
    let mut at = 0;
    let mut depth = 0;
    // The innermost open collection: its position among the tokens, and the bracket that ends it.
    let mut open = 0;
    let mut closer = 0;
    let mut wants_key = false;
    loop {
        match peek(bytes, &mut at) {
            b'"' => {
                tokens.push(string(bytes, &mut at)?);
                if wants_key {
                    if peek(bytes, &mut at) != b':' {
                        return Err(Error::Malformed(at));
                    }
                    at += 1;
                    wants_key = false;
                    continue;
                }
            }
            _ if wants_key => return Err(Error::Malformed(at)),
            opener @ (b'{' | b'[') => {
                if depth == max_depth {
                    return Err(Error::TooDeep(max_depth));
                }
                tokens.push(Token { start: at as u32, end: open as u32, within: 0 });
                depth += 1;
                open = tokens.len() - 1;
                closer = closer_of(opener);
                at += 1;
                if peek(bytes, &mut at) != closer {
                    wants_key = closer == b'}';
                    continue;
                }
            }
            _ => {
                let end = end_of_literal(bytes, at).ok_or(Error::Malformed(at))?;
                tokens.push(Token { start: at as u32, end: end as u32, within: 0 });
                at = end;
            }
        }
        // A value has ended. Close collections until a comma calls for another value.
        loop {
            let byte = peek(bytes, &mut at);
            if depth == 0 {
                return if at == bytes.len() { Ok(tokens) } else { Err(Error::Malformed(at)) };
            }
            if byte != b',' && byte != closer {
                return Err(Error::Malformed(at));
            }
            at += 1;
            if byte == b',' {
                wants_key = closer == b'}';
                break;
            }
            let within = tokens.len() - open - 1;
            let closed = &mut tokens[open];
            open = closed.end as usize;
            closed.end = at as u32;
            closed.within = within as u32;
            depth -= 1;
            closer = closer_of(bytes[tokens[open].start as usize]);
        }
    }
}

/// In ASCII, each closing bracket comes two after its opening one.
#[inline(always)]
fn closer_of(opener: u8) -> u8 {
    opener + 2
}

/// Passes white space, and gives the byte after it. The end of the text gives 0.
#[inline(always)]
fn peek(bytes: &[u8], at: &mut usize) -> u8 {
    if let Some(&byte @ b'!'..) = bytes.get(*at) {
        return byte;
    }
    *at = end_of_space(bytes, *at);
    bytes.get(*at).copied().unwrap_or(0)
}

/// The API server writes no white space, and in Wasm even a loop that is left at once has a cost.
#[cold]
#[inline(never)]
fn end_of_space(bytes: &[u8], at: usize) -> usize {
    let is_space = |byte: &&u8| matches!(byte, b' ' | b'\n' | b'\r' | b'\t');
    at + bytes[at..].iter().take_while(is_space).count()
}

/// Passes the string whose opening quote is at `at`.
#[inline]
#[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
fn string(bytes: &[u8], at: &mut usize) -> Result<Token, Error> {
    let start = *at;
    let mut stop = end_of_plain(bytes, start + 1);
    let mut within = 0;
    if bytes.get(stop) != Some(&b'"') {
        stop = closing_quote(bytes, stop)?;
        within = HAS_ESCAPES;
    }
    *at = stop + 1;
    Ok(Token { start: start as u32, end: *at as u32, within })
}

/// The offset of a string's closing quote, from that of its first escape.
#[inline(never)]
#[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
fn closing_quote(bytes: &[u8], mut at: usize) -> Result<usize, Error> {
    let is_hex = |digits: [&u8; 4]| digits.into_iter().all(u8::is_ascii_hexdigit);
    loop {
        let length = match &bytes[at..] {
            [b'"', ..] => return Ok(at),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', a, b, c, d, ..] if is_hex([a, b, c, d]) => 6,
            _ => return Err(Error::Malformed(at)),
        };
        at = end_of_plain(bytes, at + length);
    }
}

/// The offset after a number, a boolean or null.
fn end_of_literal(bytes: &[u8], mut at: usize) -> Option<usize> {
    let after_digits = |at: usize| {
        let count = bytes[at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(at + count)
    };
    match &bytes[at..] {
        [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => return Some(at + 4),
        [b'f', b'a', b'l', b's', b'e', ..] => return Some(at + 5),
        [b'-', ..] => at += 1,
        _ => {}
    }
    at = if bytes.get(at) == Some(&b'0') { at + 1 } else { after_digits(at)? };
    if bytes.get(at) == Some(&b'.') {
        at = after_digits(at + 1)?;
    }
    match &bytes[at..] {
        [b'e' | b'E', b'+' | b'-', ..] => after_digits(at + 2),
        [b'e' | b'E', ..] => after_digits(at + 1),
        _ => Some(at),
    }
}
