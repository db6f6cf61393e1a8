//! Reading JSON into values, in one pass.
//!
//! Strings without escapes are borrowed from the input, and each list or map is one allocation in
//! the arena. The whole document is read at once, since the host has already cut it down to what
//! the expressions use.

use super::map::Entry;
use super::{Map, Value, deeper};
use crate::Arena;
use crate::error::{Error, Result};

impl<'a> Value<'a> {
    /// Reads a JSON document that nests at most 512 levels. A number written as a whole number
    /// that fits is an `int`, and any other is a `double`.
    pub fn from_json(json: &'a [u8], arena: &'a Arena) -> Result<Self> {
        let text = str::from_utf8(json).map_err(|error| malformed(error.valid_up_to()))?;
        let mut reader = Reader { text, at: 0, arena, open: Vec::with_capacity(16) };
        let value = reader.value(0)?;
        if reader.peek().is_some() { Err(malformed(reader.at)) } else { Ok(value) }
    }
}

#[cold]
fn malformed(at: usize) -> Error {
    Error::host(format_args!("the input is not JSON at byte {at}"))
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
    arena: &'a Arena,
    /// The members read so far of every list and map that is still open.
    open: Vec<Entry<'a>>,
}

impl<'a> Reader<'a> {
    fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    /// Skips white space, and gives the byte after it.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    fn expect(&mut self, byte: u8) -> Result<()> {
        if self.eat(byte) { Ok(()) } else { Err(malformed(self.at)) }
    }

    fn value(&mut self, depth: usize) -> Result<Value<'a>> {
        match self.peek() {
            Some(b'"') => self.string().map(Value::String),
            Some(b'{') => self.members(b'}', deeper(depth)?),
            Some(b'[') => self.members(b']', deeper(depth)?),
            Some(b't') => self.word(b"true", Value::Bool(true)),
            Some(b'f') => self.word(b"false", Value::Bool(false)),
            Some(b'n') => self.word(b"null", Value::Null),
            _ => self.number(),
        }
    }

    fn word(&mut self, word: &[u8], value: Value<'a>) -> Result<Value<'a>> {
        if !self.rest().starts_with(word) {
            return Err(malformed(self.at));
        }
        self.at += word.len();
        Ok(value)
    }

    fn members(&mut self, close: u8, depth: usize) -> Result<Value<'a>> {
        self.at += 1;
        let first = self.open.len();
        while !self.eat(close) {
            if self.open.len() > first {
                self.expect(b',')?;
            }
            let mut key = Value::Null;
            if close == b'}' {
                key = Value::String(self.string()?);
                self.expect(b':')?;
            }
            let value = self.value(depth)?;
            self.open.push((key, value));
        }
        let members = &self.open[first..];
        let value = match close {
            b'}' => Value::Map(Map::keeping_last(members, self.arena)),
            _ => Value::List(self.arena.alloc_slice_fill_iter(members.iter().map(|it| it.1))),
        };
        self.open.truncate(first);
        Ok(value)
    }

    fn number(&mut self) -> Result<Value<'a>> {
        let numeric = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
        let length = self.rest().iter().take_while(numeric).count();
        let text = self.text.get(self.at..self.at + length).unwrap_or_default();
        let value = text.parse().map(Value::Int).or_else(|_| text.parse().map(Value::Double));
        let value = value.map_err(|_| malformed(self.at))?;
        self.at += length;
        Ok(value)
    }

    /// Passes the text up to the next quote or backslash, and says whether that was the quote.
    #[inline]
    fn run(&mut self) -> Result<(&'a str, bool)> {
        let rest = self.rest();
        let length = rest.iter().position(|&byte| byte == b'"' || byte == b'\\');
        let run = length.and_then(|length| self.text.get(self.at..self.at + length));
        let run = run.ok_or_else(|| malformed(self.at))?;
        self.at += run.len() + 1;
        Ok((run, rest[run.len()] == b'"'))
    }

    fn string(&mut self) -> Result<&'a str> {
        self.expect(b'"')?;
        match self.run()? {
            (text, true) => Ok(text),
            (start, false) => self.escaped_string(start),
        }
    }

    #[inline(never)]
    fn escaped_string(&mut self, start: &str) -> Result<&'a str> {
        let mut text = String::from(start);
        loop {
            text.push(self.escape().ok_or_else(|| malformed(self.at))?);
            let (run, closed) = self.run()?;
            text.push_str(run);
            if closed {
                return Ok(self.arena.alloc_str(&text));
            }
        }
    }

    fn escape(&mut self) -> Option<char> {
        let letter = *self.rest().first()?;
        self.at += 1;
        Some(match letter {
            b'"' | b'\\' | b'/' => letter.into(),
            b'b' => '\x08',
            b'f' => '\x0c',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            b'u' => {
                let mut code = self.hex(self.at)?;
                self.at += 4;
                let low = self.hex(self.at + 2).filter(|_| self.rest().starts_with(b"\\u"));
                if let (0xd800..0xdc00, Some(low @ 0xdc00..0xe000)) = (code, low) {
                    code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
                    self.at += 6;
                }
                char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)
            }
            _ => return None,
        })
    }

    fn hex(&self, at: usize) -> Option<u32> {
        let digits = self.text.get(at..at + 4)?;
        digits.chars().try_fold(0, |code, digit| Some(code * 16 + digit.to_digit(16)?))
    }
}
