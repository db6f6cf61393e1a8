//! A validating JSON scanner that yields raw slices. It does not recurse, so any nesting passes.

use std::borrow::Cow;

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[error("expected {expected} at byte {offset}")]
pub struct SyntaxError {
    pub expected: &'static str,
    pub offset: usize,
}

type Result<T> = std::result::Result<T, SyntaxError>;

pub struct Cursor<'a> {
    input: &'a [u8],
    offset: usize,
    /// The closing bracket of each container that [`Self::value`] is inside.
    open: Vec<u8>,
    deepest: usize,
}

/// An object's key as written, quotes included.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub raw: &'a [u8],
    escaped: bool,
}

impl<'a> Key<'a> {
    pub fn is(&self, name: &str) -> bool {
        *self.decoded() == *name.as_bytes()
    }

    pub fn decoded(&self) -> Cow<'a, [u8]> {
        if self.escaped
            && let Ok(text) = serde_json::from_slice::<String>(self.raw)
        {
            return Cow::Owned(text.into_bytes());
        }
        Cow::Borrowed(&self.raw[1..self.raw.len() - 1])
    }
}

impl<'a> Cursor<'a> {
    pub fn new(input: &'a [u8]) -> Self {
        Self { input, offset: 0, open: Vec::new(), deepest: 0 }
    }

    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The deepest nesting within any value passed so far.
    pub fn deepest(&self) -> usize {
        self.deepest
    }

    /// Moves to the next token and returns its first byte.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.input.get(self.offset)? {
                b' ' | b'\n' | b'\r' | b'\t' => self.offset += 1,
                byte => return Some(byte),
            }
        }
    }

    pub fn end(&mut self) -> Result<()> {
        self.peek().map_or(Ok(()), |_| Err(self.expected("the end")))
    }

    /// Passes one value and returns its text.
    pub fn value(&mut self) -> Result<&'a [u8]> {
        self.peek();
        let start = self.offset;
        loop {
            match self.peek() {
                Some(b'"') => drop(self.string()?),
                Some(opening @ (b'{' | b'[')) => {
                    let closing = if opening == b'{' { b'}' } else { b']' };
                    self.offset += 1;
                    self.deepest = self.deepest.max(self.open.len() + 1);
                    if !self.eat(closing) {
                        self.open.push(closing);
                        if closing == b'}' {
                            self.key()?;
                        }
                        continue;
                    }
                }
                Some(b't') => self.word(b"true")?,
                Some(b'f') => self.word(b"false")?,
                Some(b'n') => self.word(b"null")?,
                Some(b'-' | b'0'..=b'9') => self.number()?,
                _ => return Err(self.expected("a value")),
            }
            loop {
                let Some(&closing) = self.open.last() else {
                    return Ok(&self.input[start..self.offset]);
                };
                if self.continues(closing)? {
                    if closing == b'}' {
                        self.key()?;
                    }
                    break;
                }
                self.open.pop();
            }
        }
    }

    /// Passes an object. `each` must pass the member's value.
    pub fn members(
        &mut self,
        mut each: impl FnMut(Key<'a>, &mut Self) -> Result<()>,
    ) -> Result<()> {
        self.sequence(b'{', b'}', "an object", |cursor| each(cursor.key()?, cursor))
    }

    /// Passes an array. `each` must pass the item.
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
            return Err(self.expected(name));
        }
        let mut more = !self.eat(closing);
        while more {
            each(self)?;
            more = self.continues(closing)?;
        }
        Ok(())
    }

    #[inline]
    fn continues(&mut self, closing: u8) -> Result<bool> {
        match self.peek() {
            Some(byte) if byte == b',' || byte == closing => {
                self.offset += 1;
                Ok(byte == b',')
            }
            _ => Err(self.expected("a comma or a closing bracket")),
        }
    }

    #[inline]
    fn key(&mut self) -> Result<Key<'a>> {
        if self.peek() != Some(b'"') {
            return Err(self.expected("a quoted key"));
        }
        let start = self.offset;
        let escaped = self.string()?;
        let raw = &self.input[start..self.offset];
        if self.eat(b':') { Ok(Key { raw, escaped }) } else { Err(self.expected("a colon")) }
    }

    /// Passes a string, and says whether it holds an escape.
    #[inline]
    fn string(&mut self) -> Result<bool> {
        let mut escaped = false;
        self.offset += 1;
        loop {
            self.offset += plain_run(&self.input[self.offset..]);
            match &self.input[self.offset..] {
                [b'"', ..] => {
                    self.offset += 1;
                    return Ok(escaped);
                }
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => {
                    self.offset += 2;
                }
                [b'\\', b'u', a, b, c, d, ..]
                    if [a, b, c, d].iter().all(|x| x.is_ascii_hexdigit()) =>
                {
                    self.offset += 6;
                }
                _ => return Err(self.expected("a closing quote or a valid escape")),
            }
            escaped = true;
        }
    }

    fn number(&mut self) -> Result<()> {
        self.take(b"-");
        if !self.take(b"0") {
            self.digits()?;
        }
        if self.take(b".") {
            self.digits()?;
        }
        if self.take(b"eE") {
            self.take(b"+-");
            self.digits()?;
        }
        Ok(())
    }

    fn digits(&mut self) -> Result<()> {
        let count = self.input[self.offset..].iter().take_while(|b| b.is_ascii_digit()).count();
        self.offset += count;
        if count == 0 { Err(self.expected("a digit")) } else { Ok(()) }
    }

    fn word(&mut self, word: &[u8]) -> Result<()> {
        if !self.input[self.offset..].starts_with(word) {
            return Err(self.expected("a value"));
        }
        self.offset += word.len();
        Ok(())
    }

    /// Passes the very next byte if it is one of `choices`.
    fn take(&mut self, choices: &[u8]) -> bool {
        let found = self.input.get(self.offset).is_some_and(|byte| choices.contains(byte));
        self.offset += usize::from(found);
        found
    }

    /// Passes the next token if it is `byte`.
    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.offset += usize::from(found);
        found
    }

    #[cold]
    fn expected(&self, expected: &'static str) -> SyntaxError {
        SyntaxError { expected, offset: self.offset }
    }
}

/// How many bytes come before the first quote, backslash or control character, eight at a time.
#[inline]
fn plain_run(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    let below = |word: u64, bound: u64| word.wrapping_sub(ONES * bound) & !word & (ONES * 0x80);
    let (words, tail) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let special = below(word, 0x20)
            | below(word ^ (ONES * u64::from(b'"')), 1)
            | below(word ^ (ONES * u64::from(b'\\')), 1);
        if special != 0 {
            return index * 8 + special.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|&&b| b >= 0x20 && b != b'"' && b != b'\\').count()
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
