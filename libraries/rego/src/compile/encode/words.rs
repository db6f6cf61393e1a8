//! The sections of a program as they are written. Whatever is written twice is stored once.

use std::collections::BTreeMap;

use crate::code::{Address, header, scalar, write_section};
use crate::value::Value;

pub struct Sections {
    pub words: Vec<usize>,
    runs: BTreeMap<Vec<usize>, Address>,
    strings: String,
    string_offsets: BTreeMap<String, usize>,
    bytes: Vec<u8>,
    byte_offsets: BTreeMap<Vec<u8>, usize>,
}

impl Sections {
    pub fn new() -> Self {
        Self {
            words: vec![0; header::LENGTH],
            runs: BTreeMap::new(),
            strings: String::new(),
            string_offsets: BTreeMap::new(),
            bytes: Vec::new(),
            byte_offsets: BTreeMap::new(),
        }
    }

    pub fn write(&mut self, words: Vec<usize>) -> Address {
        *self.runs.entry(words).or_insert_with_key(|words| {
            self.words.extend(words);
            self.words.len() - words.len()
        })
    }

    pub fn list(&mut self, mut words: Vec<usize>) -> Address {
        words.insert(0, words.len());
        self.write(words)
    }

    pub fn string(&mut self, text: &str) -> [usize; 2] {
        let offset = self.string_offsets.entry(text.into()).or_insert_with(|| {
            self.strings.push_str(text);
            self.strings.len() - text.len()
        });
        [*offset, text.len()]
    }

    pub fn seldom_read(&mut self, bytes: &[u8]) -> [usize; 2] {
        let offset = self.byte_offsets.entry(bytes.into()).or_insert_with(|| {
            self.bytes.extend(bytes);
            self.bytes.len() - bytes.len()
        });
        [*offset, bytes.len()]
    }

    pub fn scalar(&mut self, value: &Value) -> [usize; scalar::LENGTH] {
        let (kind, [a, b]) = match value {
            Value::Bool(value) => (scalar::BOOL, [(*value).into(), 0]),
            Value::Int(number) => {
                (scalar::INT, [*number as u32 as usize, (*number >> 32) as u32 as usize])
            }
            Value::Decimal(text) => (scalar::DECIMAL, self.string(text)),
            Value::String(text) => (scalar::STRING, self.string(text)),
            _ => (scalar::NULL, [0, 0]),
        };
        [kind, a, b]
    }

    pub fn into_bytes(self) -> Vec<u8> {
        let words: Vec<_> =
            self.words.iter().flat_map(|word| (*word as u32).to_le_bytes()).collect();
        let mut out = Vec::new();
        for section in [&words, self.strings.as_bytes(), &self.bytes] {
            write_section(section, &mut out);
        }
        out
    }
}
