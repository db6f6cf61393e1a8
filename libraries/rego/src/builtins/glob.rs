//! `glob.match`, with the syntax of the Go library that OPA uses.
//!
//! It keeps the set of offsets that the pattern so far can reach, so no pattern backtracks.

use std::iter::Peekable;
use std::str::Chars;

use super::{Call, Outcome};
use crate::value::Value;

const MAX_NESTING: usize = 64;

pub fn quote<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let mut quoted = String::new();
    for character in call.str(0)?.chars() {
        quoted.extend("*?\\[]{}".contains(character).then_some('\\'));
        quoted.push(character);
    }
    Some(quoted.into())
}

pub fn matches<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let single = |value: &Value| value.as_str()?.parse::<char>().ok();
    let delimiters = match &call[1] {
        Value::Null => Vec::new(),
        other if other.as_array()?.is_empty() => vec!['.'],
        other => other.as_array()?.iter().map(single).collect::<Option<_>>()?,
    };
    let pattern = call.str(0)?;
    let mut text: Vec<_> = call.str(2)?.chars().collect();
    // That library reads U+FFFD from an empty text if the whole pattern stands for one character.
    let is_class = pattern.starts_with('[') && pattern.find(']') == Some(pattern.len() - 1);
    if text.is_empty() && (pattern == "?" || is_class) {
        text.push(char::REPLACEMENT_CHARACTER);
    }
    let mut start = vec![false; text.len() + 1];
    start[0] = true;
    let mut matcher = Matcher { pattern: pattern.chars().peekable(), text, delimiters };
    matcher.sequence(start, 0)?.pop().map(Value::Bool)
}

struct Matcher<'t> {
    pattern: Peekable<Chars<'t>>,
    text: Vec<char>,
    delimiters: Vec<char>,
}

/// For each offset in the text, whether the pattern so far matches up to it.
type Reached = Vec<bool>;

impl Matcher<'_> {
    /// Reads to the end of the pattern, or of an alternative within braces.
    fn sequence(&mut self, mut reached: Reached, depth: usize) -> Option<Reached> {
        while let Some(next) = self.pattern.next_if(|it| depth == 0 || !",}".contains(*it)) {
            match next {
                '*' => {
                    let crosses = self.pattern.next_if_eq(&'*').is_some();
                    for (at, character) in self.text.iter().enumerate() {
                        let passes = crosses || !self.delimiters.contains(character);
                        reached[at + 1] |= reached[at] && passes;
                    }
                }
                '?' => self.advance(&mut reached, |it| !self.delimiters.contains(&it)),
                '[' => self.class(&mut reached)?,
                '{' if depth < MAX_NESTING => reached = self.alternatives(&reached, depth + 1)?,
                '{' => return None,
                '\\' => {
                    if let Some(escaped) = self.pattern.next() {
                        self.advance(&mut reached, |it| it == escaped);
                    }
                }
                _ => self.advance(&mut reached, |it| it == next),
            }
        }
        Some(reached)
    }

    fn advance(&self, reached: &mut Reached, accepts: impl Fn(char) -> bool) {
        for (at, character) in self.text.iter().enumerate().rev() {
            reached[at + 1] = reached[at] && accepts(*character);
        }
        reached[0] = false;
    }

    fn alternatives(&mut self, start: &Reached, depth: usize) -> Option<Reached> {
        let mut reached = vec![false; start.len()];
        loop {
            let by_this = self.sequence(start.clone(), depth)?;
            reached.iter_mut().zip(by_this).for_each(|(all, one)| *all |= one);
            if self.pattern.next() != Some(',') {
                return Some(reached);
            }
        }
    }

    /// A class is one range, or a list of characters.
    fn class(&mut self, reached: &mut Reached) -> Option<()> {
        let is_negated = self.pattern.next_if_eq(&'!').is_some();
        let mut ahead = self.pattern.clone();
        if let (Some(low), Some('-')) = (ahead.next(), ahead.next()) {
            let high = ahead.next().filter(|high| low <= *high)?;
            ahead.next_if_eq(&']')?;
            self.pattern = ahead;
            self.advance(reached, |it| (low..=high).contains(&it) != is_negated);
            return Some(());
        }
        let mut listed = Vec::new();
        loop {
            match self.pattern.next()? {
                ']' => break,
                '\\' => listed.push(self.pattern.next()?),
                other => listed.push(other),
            }
        }
        self.advance(reached, |it| listed.contains(&it) != is_negated);
        (!listed.is_empty()).then_some(())
    }
}
