//! A regular expression that can say what its groups matched.

use std::ops::Range;

use regex_automata::Input;
use regex_automata::nfa::thompson::{self, pikevm::PikeVM};

use super::{Error, MAX_NFA_BYTES, Result, syntax};

/// Go's `regexp.Regexp`.
pub struct Regex {
    engine: PikeVM,
    is_empty: bool,
}

impl Regex {
    /// Refuses what Go refuses.
    pub fn new(pattern: &str) -> Result<Self> {
        let config = thompson::Config::new().nfa_size_limit(Some(MAX_NFA_BYTES));
        let parsed = syntax::parse(pattern, syntax::Groups::Capture)?;
        let built = thompson::Compiler::new().configure(config).build_from_hir(&parsed);
        let engine = built.and_then(PikeVM::new_from_nfa).map_err(|_| Error::too_large())?;
        Ok(Self { engine, is_empty: pattern.is_empty() })
    }

    /// Whether any part of the text matches.
    pub fn is_match(&self, text: &str) -> bool {
        self.engine.is_match(&mut self.engine.create_cache(), Input::new(text))
    }

    /// The places of the first `limit` matches.
    pub fn find_all(&self, text: &str, limit: usize) -> Vec<Range<usize>> {
        let mut scratch = self.engine.create_cache();
        self.engine.find_iter(&mut scratch, text).take(limit).map(|found| found.range()).collect()
    }

    /// For each of the first `limit` matches, its place and then the place of each group.
    pub fn captures_all(&self, text: &str, limit: usize) -> Vec<Vec<Option<Range<usize>>>> {
        let mut scratch = self.engine.create_cache();
        let matches = self.engine.captures_iter(&mut scratch, text).take(limit);
        matches.map(|found| found.iter().map(|group| Some(group?.range())).collect()).collect()
    }

    /// The pieces between the matches. An empty match at either end makes no empty piece.
    pub fn split<'a>(&self, text: &'a str) -> Vec<&'a str> {
        if text.is_empty() && self.is_empty {
            return Vec::new();
        }
        let mut pieces = Vec::new();
        let mut start = 0;
        for found in self.find_all(text, usize::MAX) {
            if found.end > 0 && found.start < text.len() {
                pieces.push(&text[start..found.start]);
                start = found.end;
            }
        }
        pieces.push(&text[start..]);
        pieces
    }

    /// Replaces each match. Unless `is_literal`, `$1` and `${name}` stand for what was captured.
    pub fn replace_all(&self, text: &str, replacement: &str, is_literal: bool) -> String {
        let mut out = String::new();
        let mut copied = 0;
        for found in self.engine.captures_iter(&mut self.engine.create_cache(), text) {
            let Some(whole) = found.get_match() else { continue };
            out += &text[copied..whole.start()];
            copied = whole.end();
            if is_literal {
                out += replacement
            } else {
                found.interpolate_string_into(text, replacement, &mut out)
            }
        }
        out + &text[copied..]
    }
}

/// Go's `regexp.QuoteMeta`: a pattern that matches exactly this text.
pub fn quote(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for letter in text.chars() {
        if r"\.+*?()|[]{}^$".contains(letter) {
            out.push('\\');
        }
        out.push(letter);
    }
    out
}
