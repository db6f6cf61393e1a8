//! `Fragments` finds secret values in a text, in time that is linear in the text.
//!
//! A policy may quote a value in part, in another case, escaped or in base64, and a long message is
//! cut short. So the search is for short fragments of each of those forms, and not for whole values.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::places::{Certainty, Found};

/// The length of a fragment. A shorter value is one fragment.
const MAX_BYTES: usize = 12;
/// A value shorter than this counts only where it stands as a word of its own.
const WORD_BYTES: usize = 8;
/// A value shorter than this is not looked for, since any text has such words.
const MIN_BYTES: usize = 4;
/// The fragments of a longer value do not overlap, which bounds their memory.
const MAX_OVERLAPPED_BYTES: usize = 1 << 10;
const FILTER_BITS: u32 = 14;

pub struct Fragments {
    /// Each is its bytes in lower case, with its length in the last byte.
    known: HashSet<u128>,
    /// A bit for the hash of each fragment's start, so that most of a text costs no look-up.
    starts: Box<[u64; 1 << (FILTER_BITS - 6)]>,
}

impl Fragments {
    /// The fragments of what was `found` in objects and of what patches have `written`.
    ///
    /// What an object also shows in a plain field is no secret, since a variable often repeats a
    /// label or a host. A credential stays one unless it is also a name. A patch reveals nothing of
    /// the object, or a policy that copies a secret to a label would make it count as known.
    pub fn of(found: &Found, written: &Found) -> Self {
        let is_credential = |certainty| certainty == Certainty::Credential;
        let mut fragments = Self { known: HashSet::new(), starts: Box::new([0; _]) };
        fragments.add_values(written, |_| true);
        fragments.forget(&written.names);
        fragments.add_values(found, |certainty| !is_credential(certainty));
        fragments.forget(&found.plain);
        fragments.add_values(found, is_credential);
        fragments.forget(&found.names);
        fragments
    }

    /// `text` with `placeholder` for each run of fragments. It is borrowed if it has none.
    pub fn replace<'a>(&self, text: &'a str, placeholder: &str) -> Cow<'a, str> {
        let mut replaced = String::new();
        let mut done = None;
        for range in self.find(text.as_bytes()) {
            let start = text.floor_char_boundary(range.start);
            if done.is_none_or(|done| start > done) {
                replaced.extend([&text[done.unwrap_or(0)..start], placeholder]);
            }
            done = done.max(Some(text.ceil_char_boundary(range.end)));
        }
        match done {
            Some(done) => (replaced + &text[done..]).into(),
            None => text.into(),
        }
    }

    fn forget(&mut self, shown: &[u8]) {
        for range in self.find(shown) {
            self.known.remove(&packed(&shown[range]));
        }
    }

    fn add_values(&mut self, found: &Found, is_wanted: impl Fn(Certainty) -> bool) {
        for (certainty, value) in found.hidden.iter().filter(|(it, _)| is_wanted(*it)) {
            self.add_value(*certainty, value);
        }
    }

    fn add_value(&mut self, certainty: Certainty, value: &str) {
        if is_everyday(certainty, value) {
            return;
        }
        self.add(value.as_bytes());
        self.add(BASE64_STANDARD.encode(value).as_bytes());
        // A guest's output is logged a line at a time.
        for line in value.lines().map(str::trim).filter(|line| line.len() < value.len()) {
            if !is_everyday(Certainty::Possible, line) {
                self.add(line.as_bytes());
            }
        }
        // A message may quote the object's JSON, and that may hold JSON in an annotation.
        let mut escaped = Cow::Borrowed(value);
        for _ in 0..2 {
            if escaped.contains(|it: char| it.is_control() || it == '"' || it == '\\') {
                let quoted = serde_json::Value::from(&*escaped).to_string();
                escaped = quoted[1..quoted.len() - 1].to_owned().into();
                self.add(escaped.as_bytes());
            }
        }
        // Within a longer text in base64, a value reads in one of three ways, by where it starts.
        for rest in (0..3).filter_map(|skipped| value.as_bytes().get(skipped..)) {
            let encoded = BASE64_STANDARD.encode(&rest[..rest.len() - rest.len() % 3]);
            if encoded.len() >= WORD_BYTES {
                self.add(encoded.as_bytes());
            }
        }
    }

    fn add(&mut self, form: &[u8]) {
        if form.len() < MIN_BYTES {
            return;
        }
        let length = form.len().min(MAX_BYTES);
        let last = form.len() - length;
        let step = if form.len() > MAX_OVERLAPPED_BYTES { MAX_BYTES } else { 1 };
        for start in (0..last).step_by(step).chain([last]) {
            let fragment = &form[start..start + length];
            let (word, bit) = filter_position(fragment);
            self.starts[word] |= bit;
            self.known.insert(packed(fragment));
        }
    }

    /// Where each fragment is in `text`, in order of start.
    fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut ranges = Vec::new();
        if self.known.is_empty() {
            return ranges;
        }
        let is_in_word = |at: usize| text.get(at).is_some_and(u8::is_ascii_alphanumeric);
        for (start, head) in text.windows(MIN_BYTES).enumerate() {
            let (word, bit) = filter_position(head);
            if self.starts[word] & bit == 0 {
                continue;
            }
            // A letter after a backslash is an escape, such as `\n`, and no part of the word.
            let is_escape = start >= 2 && text[start - 2] == b'\\';
            let starts_word = start == 0 || !is_in_word(start - 1) || is_escape;
            for end in start + MIN_BYTES..=text.len().min(start + MAX_BYTES) {
                let counts = end - start >= WORD_BYTES || (starts_word && !is_in_word(end));
                if counts && self.known.contains(&packed(&text[start..end])) {
                    ranges.push(start..end);
                }
            }
        }
        ranges
    }
}

/// Whether a value is one such as `true`, `info` or `8080`, which messages hold for other reasons.
fn is_everyday(certainty: Certainty, value: &str) -> bool {
    let is_all = |test: fn(&u8) -> bool| value.as_bytes().iter().all(test);
    let is_short_word =
        value.len() < WORD_BYTES && (is_all(u8::is_ascii_alphabetic) || is_all(u8::is_ascii_digit));
    value.len() < MIN_BYTES
        || ["true", "false"].iter().any(|word| value.eq_ignore_ascii_case(word))
        || (is_short_word && certainty == Certainty::Possible)
}

fn packed(fragment: &[u8]) -> u128 {
    let mut bytes = [0; 16];
    bytes[..fragment.len()].copy_from_slice(fragment);
    bytes.make_ascii_lowercase();
    bytes[15] = fragment.len() as u8;
    u128::from_le_bytes(bytes)
}

/// The word and the bit of [`Fragments::starts`] for a text of at least [`MIN_BYTES`].
fn filter_position(text: &[u8]) -> (usize, u64) {
    /// Knuth's multiplier, which spreads similar inputs over the top bits.
    const SPREAD: u32 = 0x9e37_79b1;
    const LOWER_CASE: u32 = 0x2020_2020;
    let head = u32::from_le_bytes([text[0], text[1], text[2], text[3]]) | LOWER_CASE;
    let hash = head.wrapping_mul(SPREAD) >> (u32::BITS - FILTER_BITS);
    (hash as usize / 64, 1 << (hash % 64))
}
