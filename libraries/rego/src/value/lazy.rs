//! Reads JSON one level at a time, so that what no rule touches is only skipped.
//!
//! The text must be JSON, which the host has checked. Other text gives some value and no panic.

use std::ops::Range;

use super::{Array, Entry, Object, Text, Value, unescape};

impl<'a> Value<'a> {
    /// The value of text that is known to be JSON. Its parts are parsed as they are used.
    pub fn lazy(json: impl Into<Text<'a>>) -> Self {
        let json = json.into();
        if json.starts_with('{') {
            return Self::Object(Object::unparsed(json));
        }
        Members { json: &json, bytes: json.as_bytes(), at: 0 }.next().unwrap_or_default()
    }
}

pub(super) fn items<'a>(json: &Text<'a>) -> Vec<Value<'a>> {
    Members { json, bytes: json.as_bytes(), at: 1 }.collect()
}

pub(super) fn entries<'a>(json: &Text<'a>) -> Vec<Entry<'a>> {
    let mut members = Members { json, bytes: json.as_bytes(), at: 1 };
    let mut entries = Vec::new();
    while let Some(key) = members.next() {
        entries.push((key, members.next().unwrap_or_default()));
    }
    entries
}

/// The items of an array, or the keys and values of an object by turns.
struct Members<'t, 'a> {
    json: &'t Text<'a>,
    bytes: &'t [u8],
    at: usize,
}

impl<'a> Iterator for Members<'_, 'a> {
    type Item = Value<'a>;

    fn next(&mut self) -> Option<Value<'a>> {
        while matches!(self.bytes.get(self.at)?, b',' | b':' | b' ' | b'\n' | b'\r' | b'\t') {
            self.at += 1;
        }
        let start = self.at;
        let first = self.bytes[start];
        self.at = match first {
            b'}' | b']' => return None,
            b'"' => return self.string(),
            b'{' | b'[' => end_of_collection(self.bytes, start),
            _ => end_of_word(self.bytes, start),
        };
        Some(match first {
            b'{' => Value::Object(Object::unparsed(self.part(start..self.at))),
            b'[' => Value::Array(Array::unparsed(self.part(start..self.at))),
            b't' => Value::Bool(true),
            b'f' => Value::Bool(false),
            b'n' => Value::Null,
            _ => Value::number(self.part(start..self.at)),
        })
    }
}

impl<'a> Members<'_, 'a> {
    fn part(&self, range: Range<usize>) -> Text<'a> {
        self.json.part(|json| json.get(range).unwrap_or_default())
    }

    fn string(&mut self) -> Option<Value<'a>> {
        let start = self.at + 1;
        let stop = quote_or_backslash(self.bytes, start);
        if *self.bytes.get(stop)? == b'"' {
            self.at = stop + 1;
            return Some(Value::String(self.part(start..stop)));
        }
        self.at = end_of_string(self.bytes, stop);
        unescape(self.json.get(start..self.at - 1)?).map(Value::from)
    }
}

/// Looks at eight bytes in each step.
#[inline]
fn quote_or_backslash(bytes: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let zero_bytes = |word: u64| word.wrapping_sub(ONES) & !word & (ONES << 7);
    while let Some(chunk) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*chunk);
        let found = zero_bytes(word ^ (ONES * 0x22)) | zero_bytes(word ^ (ONES * 0x5c));
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    while bytes.get(at).is_some_and(|byte| !matches!(byte, b'"' | b'\\')) {
        at += 1;
    }
    at
}

/// The offset after the closing quote, from an offset within the string.
#[inline]
fn end_of_string(bytes: &[u8], mut at: usize) -> usize {
    loop {
        at = quote_or_backslash(bytes, at);
        if bytes.get(at) != Some(&b'\\') {
            return at + 1;
        }
        at += 2;
    }
}

fn end_of_collection(bytes: &[u8], mut at: usize) -> usize {
    let mut depth = 0;
    while let Some(byte) = bytes.get(at) {
        at += 1;
        match byte {
            b'"' => at = end_of_string(bytes, at),
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => break,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
    }
    at
}

fn end_of_word(bytes: &[u8], start: usize) -> usize {
    let goes_on = |byte: &&u8| !matches!(byte, b',' | b'}' | b']' | ..=b' ');
    start + 1 + bytes[start + 1..].iter().take_while(goes_on).count()
}
