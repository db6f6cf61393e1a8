//! `Fragments` finds secret values in a text, in time that is linear in the text.
//!
//! A policy may quote a value in part, in another case, escaped or in base64, and a long message is
//! cut short. So the search is for short fragments of each of those forms, and not for whole values.

use std::borrow::Cow;
use std::collections::HashSet;
use std::hash::{BuildHasher, Hasher, RandomState};
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::places::{Certainty, Found};

/// The length of a fragment. A shorter value is one fragment.
const MAX_BYTES: usize = 12;
/// A value shorter than this counts only where it stands as a word of its own.
const WORD_BYTES: usize = 8;
/// A value shorter than this is not looked for, since any text has such words.
const MIN_BYTES: usize = 4;
/// A longer value is indexed sparsely: in fewer forms, whose fragments do not overlap.
const MAX_DENSE_BYTES: usize = 1 << 10;
/// Past this many fragments, every further value is indexed sparsely.
const MAX_DENSE_FRAGMENTS: usize = 100_000;
/// This many take about 35 MB. Past it the index gives up, and every text counts as secret.
const MAX_FRAGMENTS: usize = 1_800_000;
const FILTER_BITS: u32 = 14;

pub struct Fragments {
    /// Each is its bytes in lower case, with its length in the last byte.
    known: HashSet<u128, Keys>,
    /// A bit for each length that a fragment has. Most have the full one.
    lengths: u16,
    /// How the fragments start, so that most of a text costs no look-up.
    starts: Starts,
    /// If all the texts are known already, only fragments that they may hold are kept.
    wanted: Option<Starts>,
    has_overflowed: bool,
}

/// A Bloom filter of the first [`MIN_BYTES`] of texts, in either case.
#[derive(Clone)]
pub struct Starts(Box<[u64; 1 << (FILTER_BITS - 6)]>);

impl Starts {
    /// With every position in these texts.
    pub fn within<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let mut starts = Self(Box::new([0; _]));
        let heads = texts.into_iter().flat_map(|text| text.as_bytes().windows(MIN_BYTES));
        heads.for_each(|head| starts.add(head));
        starts
    }

    fn add(&mut self, text: &[u8]) {
        let hash = Self::hash(text);
        self.0[hash / 64] |= 1 << (hash % 64);
    }

    fn may_have(&self, text: &[u8]) -> bool {
        let hash = Self::hash(text);
        self.0[hash / 64] & (1 << (hash % 64)) != 0
    }

    fn hash(text: &[u8]) -> usize {
        /// Knuth's multiplier, which spreads similar inputs over the top bits.
        const SPREAD: u32 = 0x9e37_79b1;
        const LOWER_CASE: u32 = 0x2020_2020;
        let head = u32::from_le_bytes([text[0], text[1], text[2], text[3]]) | LOWER_CASE;
        (head.wrapping_mul(SPREAD) >> (u32::BITS - FILTER_BITS)) as usize
    }
}

impl Fragments {
    /// The fragments of what was `found` in objects and of what patches have `written`.
    ///
    /// What an object also shows in a plain field is no secret, since a variable often repeats a
    /// label or a path. A credential stays one unless it is also a name. A patch reveals nothing of
    /// the object, or a policy that copies a secret to a label would make it count as known.
    pub fn of(found: &Found, written: &Found, wanted: Option<Starts>) -> Self {
        let mut fragments = Self {
            known: HashSet::with_hasher(Keys::random()),
            lengths: 0,
            starts: Starts::within([]),
            wanted,
            has_overflowed: false,
        };
        fragments.add_values(written, |_, _| true);
        fragments.forget(&written.names);
        fragments.add_values(found, |certainty, value| !is_credential(certainty, value));
        fragments.forget(&found.plain);
        fragments.add_values(found, is_credential);
        fragments.forget(&found.names);
        fragments
    }

    /// `text` with `placeholder` for each run of fragments. It is borrowed if it has none.
    pub fn replace<'a>(&self, text: &'a str, placeholder: &str) -> Cow<'a, str> {
        if self.has_overflowed && text.len() >= MIN_BYTES {
            return placeholder.to_owned().into();
        }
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

    fn add_values(&mut self, found: &Found, is_wanted: impl Fn(Certainty, &str) -> bool) {
        for (certainty, value) in found.hidden.iter().filter(|(it, value)| is_wanted(*it, value)) {
            self.add_value(*certainty, value);
        }
    }

    fn add_value(&mut self, certainty: Certainty, value: &str) {
        if is_everyday(certainty, value) {
            return;
        }
        let is_dense = value.len() <= MAX_DENSE_BYTES && self.known.len() < MAX_DENSE_FRAGMENTS;
        let step = if is_dense { 1 } else { MAX_BYTES };
        self.add(value.as_bytes(), step);
        self.add(BASE64_STANDARD.encode(value).as_bytes(), step);
        // A guest's output is logged a line at a time, and a short line may hold no whole fragment.
        let is_short = |line: &&str| line.len() < value.len().min(2 * MAX_BYTES);
        for line in value.lines().map(str::trim).filter(is_short) {
            if !is_everyday(Certainty::Possible, line) {
                self.add(line.as_bytes(), step);
            }
        }
        // A message may quote the object's JSON, and that may hold JSON in an annotation.
        let mut escaped = Cow::Borrowed(value);
        for _ in 0..2 {
            if escaped.contains(|it: char| it.is_control() || it == '"' || it == '\\') {
                let quoted = serde_json::Value::from(&*escaped).to_string();
                escaped = quoted[1..quoted.len() - 1].to_owned().into();
                self.add(escaped.as_bytes(), step);
            }
        }
        if !is_dense {
            return;
        }
        // Within a longer text in base64, a value reads in one of three ways, by where it starts.
        for rest in (0..3).filter_map(|skipped| value.as_bytes().get(skipped..)) {
            let encoded = BASE64_STANDARD.encode(&rest[..rest.len() - rest.len() % 3]);
            if encoded.len() >= WORD_BYTES {
                self.add(encoded.as_bytes(), step);
            }
        }
    }

    /// Adds a fragment for every `step` bytes of `form`, and one for its end.
    fn add(&mut self, form: &[u8], step: usize) {
        if form.len() < MIN_BYTES {
            return;
        }
        let length = form.len().min(MAX_BYTES);
        let last = form.len() - length;
        self.lengths |= 1 << length;
        for start in (0..last).step_by(step).chain([last]) {
            let fragment = &form[start..start + length];
            let may_hold =
                |texts: &Starts| fragment.windows(MIN_BYTES).all(|it| texts.may_have(it));
            if !self.wanted.as_ref().is_none_or(may_hold) {
                continue;
            }
            if self.known.len() >= MAX_FRAGMENTS {
                self.has_overflowed = true;
                return;
            }
            if self.known.insert(packed(fragment)) {
                self.starts.add(fragment);
            }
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
            if !self.starts.may_have(head) {
                continue;
            }
            // A letter after a backslash is an escape, such as `\n`, and no part of the word.
            let is_escape = start >= 2 && text[start - 2] == b'\\';
            let starts_word = start == 0 || !is_in_word(start - 1) || is_escape;
            for end in start + MIN_BYTES..=text.len().min(start + MAX_BYTES) {
                let length = end - start;
                let counts = self.lengths & (1 << length) != 0
                    && (length >= WORD_BYTES || (starts_word && !is_in_word(end)));
                if counts && self.known.contains(&packed(&text[start..end])) {
                    ranges.push(start..end);
                }
            }
        }
        ranges
    }
}

/// Whether a value stays secret although a plain field has it too, as after a mutator's copy. That
/// goes by its name, its length in a Secret, or a word in it that looks random.
fn is_credential(certainty: Certainty, value: &str) -> bool {
    const MIN_RANDOM_BYTES: usize = 10;
    let looks_random = |word: &str| {
        word.len() >= MIN_RANDOM_BYTES
            && word.contains(|it: char| it.is_ascii_digit())
            && word.contains(|it: char| it.is_ascii_alphabetic())
    };
    certainty == Certainty::Credential
        || (certainty == Certainty::Likely && value.len() >= MAX_BYTES)
        || value.split(|it: char| !it.is_ascii_alphanumeric()).any(looks_random)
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

#[inline]
fn packed(fragment: &[u8]) -> u128 {
    // Nearly all have the full length, and so are two loads.
    let (low, high) = match (fragment.first_chunk(), fragment.last_chunk()) {
        (Some(low), Some(high)) if fragment.len() == MAX_BYTES => {
            (u64::from_le_bytes(*low), u32::from_le_bytes(*high).into())
        }
        _ => {
            let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, it| word << 8 | u64::from(*it));
            let (low, high) = fragment.split_at(fragment.len().min(8));
            (word(low), word(high))
        }
    };
    let high = lower_case(high) | (fragment.len() as u64) << 56;
    u128::from(high) << 64 | u128::from(lower_case(low))
}

/// Each of eight bytes in ASCII's lower case.
#[inline]
fn lower_case(word: u64) -> u64 {
    const EACH: u64 = u64::from_le_bytes([1; 8]);
    let low_bits = word & (EACH * 0x7f);
    // Each sum carries into a byte's top bit if the byte has reached that letter.
    let from_a = low_bits + EACH * (0x80 - u64::from(b'A'));
    let past_z = low_bits + EACH * (0x7f - u64::from(b'Z'));
    let is_upper = from_a & !past_z & !word & (EACH * 0x80);
    word | is_upper >> 2
}

/// Hashes a fragment with two multiplications. A large object has millions of them, and the default
/// hash took most of its request's time. The keys are random, so a user cannot choose collisions.
#[derive(Clone, Copy)]
struct Keys([u64; 3]);

impl Keys {
    fn random() -> Self {
        let state = RandomState::new();
        Self([0, 1, 2].map(|number: u8| state.hash_one(number)))
    }
}

impl BuildHasher for Keys {
    type Hasher = Folded;

    fn build_hasher(&self) -> Folded {
        Folded { keys: *self, hash: 0 }
    }
}

struct Folded {
    keys: Keys,
    hash: u64,
}

impl Hasher for Folded {
    fn write_u128(&mut self, fragment: u128) {
        let folded = |a: u64, b: u64| {
            let product = u128::from(a) * u128::from(b);
            product as u64 ^ (product >> 64) as u64
        };
        let Keys([first, second, third]) = self.keys;
        let mixed = folded(fragment as u64 ^ first ^ self.hash, (fragment >> 64) as u64 ^ second);
        self.hash = folded(mixed, third | 1);
    }

    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|byte| self.write_u128((*byte).into()));
    }

    fn finish(&self) -> u64 {
        self.hash
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fragment_is_packed_in_lower_case_with_its_length() {
        let mut rng = fastrand::Rng::with_seed(28);
        for _ in 0..20_000 {
            let fragment = Vec::from_iter((0..rng.usize(..=MAX_BYTES)).map(|_| rng.u8(..)));
            let mut bytes = [0; 16];
            bytes[..fragment.len()].copy_from_slice(&fragment.to_ascii_lowercase());
            bytes[15] = fragment.len() as u8;
            assert_eq!(packed(&fragment), u128::from_le_bytes(bytes));
        }
    }
}
