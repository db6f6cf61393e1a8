//! Go's and Kubernetes' text forms, for other languages that have them too.

use regex_automata::Input;
use regex_automata::nfa::thompson::pikevm::PikeVM;

use crate::scalar::{self, Timestamp};
use crate::{Arena, Result, Value, regex};

/// The nanoseconds of a duration such as `1h30m`.
pub fn duration(text: &str) -> Option<i64> {
    scalar::duration::parse(text)
}

/// The timestamp at these seconds after 1970.
pub fn timestamp(seconds: i64, arena: &Arena) -> Result<Value<'_>> {
    Ok(Value::Timestamp(arena.alloc(Timestamp::from_seconds(seconds)?)))
}

/// A regular expression whose groups capture.
pub struct Regex(PikeVM);

impl Regex {
    /// Refuses what Go refuses.
    pub fn new(pattern: &str) -> Result<Self> {
        regex::capturing(pattern).map(Self)
    }

    /// Whether any part of the text matches.
    pub fn is_match(&self, text: &str) -> bool {
        self.0.is_match(&mut self.0.create_cache(), Input::new(text))
    }

    /// Replaces each match. Unless `is_literal`, `$1` and `${name}` stand for what was captured.
    pub fn replace_all(&self, text: &str, replacement: &str, is_literal: bool) -> String {
        let (mut out, mut end) = (String::new(), 0);
        for found in self.0.captures_iter(&mut self.0.create_cache(), text) {
            let Some(whole) = found.get_match() else { continue };
            out += &text[std::mem::replace(&mut end, whole.end())..whole.start()];
            if is_literal {
                out += replacement
            } else {
                found.interpolate_string_into(text, replacement, &mut out)
            }
        }
        out + &text[end..]
    }
}
