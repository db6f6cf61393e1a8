//! `Cursor` validates JSON and yields raw slices of it. It does not recurse, so no depth of nesting
//! can overflow the stack.

use std::borrow::Cow;

use super::skip;
use super::token::{self, Result, expected};

pub struct Cursor<'a> {
    input: &'a [u8],
    offset: usize,
    /// The closing bracket of each container that [`Self::value`] is inside.
    open: Vec<u8>,
    deepest: usize,
    /// Whether the input has been validated before.
    is_valid: bool,
}

/// An object's key as written, quotes included.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub raw: &'a [u8],
}

impl<'a> Key<'a> {
    pub fn is(&self, name: &str) -> bool {
        *self.decoded() == *name.as_bytes()
    }

    pub fn decoded(&self) -> Cow<'a, [u8]> {
        if self.raw.contains(&b'\\')
            && let Ok(text) = serde_json::from_slice::<String>(self.raw)
        {
            return Cow::Owned(text.into_bytes());
        }
        Cow::Borrowed(&self.raw[1..self.raw.len() - 1])
    }
}

impl<'a> Cursor<'a> {
    pub fn new(input: &'a [u8]) -> Self {
        Self { input, offset: 0, open: Vec::new(), deepest: 0, is_valid: false }
    }

    /// For text that a cursor has validated already, or that was made from such text. It passes over
    /// objects and arrays several times as fast, and neither checks them nor measures their depth.
    pub fn over_valid(input: &'a [u8]) -> Self {
        Self { is_valid: true, ..Self::new(input) }
    }

    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The deepest nesting within any value consumed so far.
    pub fn deepest(&self) -> usize {
        self.deepest
    }

    /// Moves to the next token and returns its first byte.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        let byte;
        (self.offset, byte) = token::next(self.input, self.offset);
        byte
    }

    pub fn end(&mut self) -> Result<()> {
        self.peek().map_or(Ok(()), |_| Err(expected("the end", self.offset)))
    }

    /// Consumes one value and returns its text.
    pub fn value(&mut self) -> Result<&'a [u8]> {
        let first = self.peek();
        let input = self.input;
        let start = self.offset;
        if self.is_valid && matches!(first, Some(b'{' | b'[')) {
            let length = skip::container(&input[start..]);
            self.offset += length.ok_or_else(|| expected("a closing bracket", input.len()))?;
            return Ok(&input[start..self.offset]);
        }
        let mut at = start;
        loop {
            at = match token::next(input, at) {
                (at, Some(b'"')) => token::string(input, at)?,
                (opening, Some(bracket @ (b'{' | b'['))) => {
                    let closing = if bracket == b'{' { b'}' } else { b']' };
                    self.deepest = self.deepest.max(self.open.len() + 1);
                    let (inside, first) = token::next(input, opening + 1);
                    if first != Some(closing) {
                        self.open.push(closing);
                        at = if closing == b'}' { token::key(input, inside)?.0 } else { inside };
                        continue;
                    }
                    inside + 1
                }
                (at, _) => token::literal(input, at)?,
            };
            loop {
                let Some(&closing) = self.open.last() else {
                    self.offset = at;
                    return Ok(&input[start..at]);
                };
                let more;
                (at, more) = token::separator(input, at, closing)?;
                if more {
                    if closing == b'}' {
                        at = token::key(input, at)?.0;
                    }
                    break;
                }
                self.open.pop();
            }
        }
    }

    /// Consumes an object. `each` must consume the member's value.
    pub fn members(
        &mut self,
        mut each: impl FnMut(Key<'a>, &mut Self) -> Result<()>,
    ) -> Result<()> {
        self.sequence(b'{', b'}', "an object", |cursor| {
            let raw;
            (cursor.offset, raw) = token::key(cursor.input, cursor.offset)?;
            each(Key { raw }, cursor)
        })
    }

    /// Consumes an array. `each` must consume the item.
    pub fn items(&mut self, each: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.sequence(b'[', b']', "an array", each)
    }

    fn sequence(
        &mut self,
        opening: u8,
        closing: u8,
        name: &'static str,
        mut each: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if !self.eat(opening) {
            return Err(expected(name, self.offset));
        }
        let mut more = !self.eat(closing);
        while more {
            each(self)?;
            (self.offset, more) = token::separator(self.input, self.offset, closing)?;
        }
        Ok(())
    }

    /// Consumes the next token if it is `byte`.
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.offset += usize::from(found);
        found
    }
}

#[cfg(test)]
mod tests {
    use serde::de::IgnoredAny;

    use super::*;

    fn accepts(text: &[u8]) -> bool {
        let mut cursor = Cursor::new(text);
        cursor.value().and_then(|_| cursor.end()).is_ok()
    }

    #[test]
    fn agrees_with_serde_json_on_damaged_text() {
        let sample =
            r#" {"a":[1,-0.5e+3,true,false,null,{},[]],"b\u00e9\n":{"long enough é":"x\\\"y"}} "#;
        let alphabet = b"{}[]\",:\\u0123eE+-.tfn \n\x01";
        let mut random = fastrand::Rng::with_seed(1);
        let mut accepted = 0;
        for _ in 0..50_000 {
            let mut text = sample.as_bytes().to_vec();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..text.len());
                let byte = alphabet[random.usize(..alphabet.len())];
                match random.u8(..3) {
                    0 => text[at] = byte,
                    1 => text.insert(at, byte),
                    _ => drop(text.remove(at)),
                }
            }
            let expected = serde_json::from_slice::<IgnoredAny>(&text).is_ok();
            assert_eq!(accepts(&text), expected, "{}", String::from_utf8_lossy(&text));
            accepted += usize::from(expected);
        }
        assert!(accepted > 1000, "too few valid samples to tell: {accepted}");
    }

    #[test]
    fn passes_any_nesting() {
        let text = ["[".repeat(100_000), "]".repeat(100_000)].concat();
        let mut cursor = Cursor::new(text.as_bytes());
        assert_eq!(cursor.value().unwrap().len(), text.len());
        assert_eq!(cursor.deepest(), 100_000);
    }

    #[test]
    fn compares_keys_by_meaning() {
        assert_eq!(crate::json::member(br#"{"\u006bind":1}"#, "kind"), Some(&b"1"[..]));
    }
}
