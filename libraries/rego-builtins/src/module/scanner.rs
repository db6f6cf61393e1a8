//! A `Parser` is a place in a module's text, from which it reads one token at a time.

use std::collections::BTreeSet;

use crate::error::{Stop, or_undefined, require};
use crate::nesting::Nesting;

pub type Parsed<T = serde_json::Value> = Result<T, Stop>;

pub struct Parser<'a> {
    text: &'a str,
    /// What follows the last token. Setting it back tries another reading.
    pub rest: &'a str,
    pub nesting: &'a Nesting,
    /// The offset of each comment.
    pub comments: BTreeSet<usize>,
    /// How many `_` have been given a name.
    pub wildcards: usize,
    /// Whether `future.keywords.not` is imported.
    pub negates_bodies: bool,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, nesting: &'a Nesting) -> Self {
        let rest = text.trim_start_matches('\u{feff}');
        Self { text, rest, nesting, comments: BTreeSet::new(), wildcards: 0, negates_bodies: false }
    }

    /// The text from the next token on.
    pub fn ahead(&mut self) -> &'a str {
        let mut rest = self.rest.trim_ascii_start();
        while rest.starts_with('#') {
            self.comments.insert(self.text.len() - rest.len());
            rest = rest.split_once('\n').map_or("", |(_, after)| after).trim_ascii_start();
        }
        rest
    }

    pub fn is_on_new_line(&mut self) -> bool {
        let gap = self.rest.len() - self.ahead().len();
        self.rest[..gap].contains('\n')
    }

    pub fn eat(&mut self, sign: &str) -> bool {
        self.ahead().strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    /// The same, with no space before the sign.
    pub fn eat_here(&mut self, sign: &str) -> bool {
        self.rest.starts_with(sign) && self.eat(sign)
    }

    pub fn expect(&mut self, sign: &str) -> Parsed<()> {
        require(self.eat(sign))
    }

    pub fn word_ahead(&mut self) -> &'a str {
        let rest = self.ahead();
        let end =
            rest.find(|it: char| !it.is_ascii_alphanumeric() && it != '_').unwrap_or(rest.len());
        if rest.starts_with(|it: char| it.is_ascii_digit()) { "" } else { &rest[..end] }
    }

    pub fn word(&mut self) -> Parsed<&'a str> {
        let word = self.word_ahead();
        require(!word.is_empty() && self.eat(word)).map(|()| word)
    }

    /// A keyword that a dot follows begins a reference instead.
    pub fn keyword(&mut self, keyword: &str) -> bool {
        self.word_ahead() == keyword
            && !self.ahead()[keyword.len()..].starts_with('.')
            && self.eat(keyword)
    }

    /// Goes back to where it was, if `read` finds nothing.
    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<Option<T>> {
        let rest = self.rest;
        let wildcards = self.wildcards;
        let found = or_undefined(read(self))?;
        if found.is_none() {
            self.rest = rest;
            self.wildcards = wildcards;
        }
        Ok(found)
    }
}
