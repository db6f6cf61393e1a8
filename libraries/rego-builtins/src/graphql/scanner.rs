//! A `Scanner` is a place in GraphQL text, from which it reads one token at a time.

use super::tree::{BLOCK_STRING, FLOAT, INT, STRING};
use crate::error::{Stop, require};
use crate::nesting::Nesting;

pub type Parsed<T = serde_json::Value> = Result<T, Stop>;

const TRIPLE_QUOTE: &str = r#"""""#;

pub struct Scanner<'a> {
    /// The text from the next token on.
    rest: &'a str,
    pub nesting: &'a Nesting,
}

fn is_in_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str, nesting: &'a Nesting) -> Self {
        let mut scanner = Self { rest: text, nesting };
        scanner.advance(0);
        scanner
    }

    /// Passes a token of this length, and the space, commas and comments after it.
    fn advance(&mut self, length: usize) -> &'a str {
        let (token, mut rest) = self.rest.split_at(length);
        loop {
            rest = rest.trim_start_matches([' ', '\t', '\r', '\n', ',', '\u{feff}']);
            if !rest.starts_with('#') {
                self.rest = rest;
                return token;
            }
            rest = rest.trim_start_matches(|letter| !matches!(letter, '\r' | '\n'));
        }
    }

    pub fn is_at_end(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn is_at(&self, sign: &str) -> bool {
        self.rest.starts_with(sign)
    }

    pub fn eat(&mut self, sign: &str) -> bool {
        self.is_at(sign) && !self.advance(sign.len()).is_empty()
    }

    pub fn expect(&mut self, sign: &str) -> Parsed<()> {
        require(self.eat(sign))
    }

    /// Empty if the next token is no name.
    pub fn name_ahead(&self) -> &'a str {
        let length = self.rest.find(|letter| !is_in_name(letter)).unwrap_or(self.rest.len());
        let is_number = self.rest.starts_with(|first: char| first.is_ascii_digit());
        if is_number { "" } else { &self.rest[..length] }
    }

    pub fn name(&mut self) -> Parsed<&'a str> {
        let name = self.name_ahead();
        require(self.eat(name)).map(|()| name)
    }

    pub fn keyword(&mut self, keyword: &str) -> bool {
        self.name_ahead() == keyword && self.eat(keyword)
    }

    /// The kind of a number, and its text.
    pub fn number(&mut self) -> Parsed<(u64, &'a str)> {
        let after_digits = |text: &'a str| {
            let after = text.trim_start_matches(|letter: char| letter.is_ascii_digit());
            require(after.len() < text.len()).map(|()| after)
        };
        let unsigned = self.rest.strip_prefix('-').unwrap_or(self.rest);
        let after_whole = after_digits(unsigned)?;
        require(!unsigned.starts_with('0') || unsigned.len() - after_whole.len() == 1)?;
        let mut after = after_whole;
        if let Some(fraction) = after.strip_prefix('.') {
            after = after_digits(fraction)?;
        }
        if let Some(exponent) = after.strip_prefix(['e', 'E']) {
            after = after_digits(exponent.strip_prefix(['+', '-']).unwrap_or(exponent))?;
        }
        let kind = if after.len() == after_whole.len() { INT } else { FLOAT };
        Ok((kind, self.advance(self.rest.len() - after.len())))
    }

    /// The kind of a string, and the text that it stands for.
    pub fn string(&mut self) -> Parsed<(u64, String)> {
        if self.is_at(TRIPLE_QUOTE) {
            return self.block_string().map(|text| (BLOCK_STRING, text));
        }
        // The escapes are those of JSON, but a tab may stand for itself.
        let mut is_escaped = false;
        let is_last = |letter| {
            let is_last = letter == '"' && !is_escaped;
            is_escaped = letter == '\\' && !is_escaped;
            is_last
        };
        let length = self.rest[1..].find(is_last).ok_or(Stop::Invalid)?;
        let json = self.advance(length + 2).replace('\t', "\\t");
        serde_json::from_str(&json).map(|text| (STRING, text)).or(Err(Stop::Invalid))
    }

    /// Leaves out the indentation that the lines share, and blank lines at either end.
    fn block_string(&mut self) -> Parsed<String> {
        let inside = &self.rest[TRIPLE_QUOTE.len()..];
        let mut ends = inside.match_indices(TRIPLE_QUOTE).map(|(at, _)| at);
        let end = ends.find(|at| !inside[..*at].ends_with('\\')).ok_or(Stop::Invalid)?;
        self.advance(end + 2 * TRIPLE_QUOTE.len());
        let text = inside[..end].replace(r#"\""""#, TRIPLE_QUOTE).replace("\r\n", "\n");
        require(!text.contains(|letter| letter < ' ' && !"\t\n\r".contains(letter)))?;
        let mut lines: Vec<_> = text.split(['\n', '\r']).collect();
        let indentation = |line: &&str| line.find(|letter| !matches!(letter, ' ' | '\t'));
        let shared = lines[1..].iter().filter_map(indentation).min().unwrap_or(0);
        for line in &mut lines[1..] {
            *line = line.get(shared..).unwrap_or_default();
        }
        let first = lines.iter().position(|line| indentation(line).is_some());
        let last = lines.iter().rposition(|line| indentation(line).is_some());
        Ok(first.zip(last).map(|(first, last)| lines[first..=last].join("\n")).unwrap_or_default())
    }
}
