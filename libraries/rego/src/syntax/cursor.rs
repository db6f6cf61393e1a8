//! The parser's place in the text, and its words and symbols.
//!
//! There is no separate lexer, since in Rego white space, line breaks and imports all change what
//! the next token is.

use super::{Comment, Version};
use crate::error::{Position, Problem};

pub type Result<T> = std::result::Result<T, Problem>;

/// Everything after the parser recurses as deep as the syntax tree is.
pub const MAX_DEPTH: usize = 100;
/// Some brackets can be read in two ways, so nested ones could take exponential time.
const STEPS_FOR_EACH_BYTE: usize = 32;

const KEYWORDS: [&str; 11] =
    ["as", "default", "else", "false", "import", "not", "null", "package", "some", "true", "with"];
pub const FUTURE_KEYWORDS: [&str; 4] = ["contains", "every", "if", "in"];

pub struct Parser<'t> {
    text: &'t str,
    /// The position of the text's first byte.
    start: Position,
    /// The end of the last token.
    pub offset: usize,
    pub version: Version,
    /// Those of [`FUTURE_KEYWORDS`] that are in force.
    pub future_keywords: Vec<&'static str>,
    pub negates_bodies: bool,
    /// Those before the furthest token that any reading has passed.
    pub comments: Vec<Comment>,
    depth: usize,
    steps_left: usize,
}

impl<'t> Parser<'t> {
    pub fn new(text: &'t str, start: Position, version: Version) -> Self {
        Self {
            text,
            start,
            offset: if text.starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 },
            version,
            future_keywords: if version == Version::V1 { FUTURE_KEYWORDS.into() } else { vec![] },
            negates_bodies: false,
            comments: Vec::new(),
            depth: 0,
            steps_left: (text.len() + 100) * STEPS_FOR_EACH_BYTE,
        }
    }

    /// The text right after the last token.
    pub fn adjacent(&self) -> &'t str {
        &self.text[self.offset..]
    }

    /// The text from the next token on.
    pub fn ahead(&self) -> &'t str {
        let mut rest = self.adjacent();
        loop {
            rest = rest.trim_start_matches([' ', '\t', '\r', '\n']);
            if !rest.starts_with('#') {
                return rest;
            }
            rest = &rest[rest.find('\n').unwrap_or(rest.len())..];
        }
    }

    /// The position of the next token.
    pub fn position(&self) -> Position {
        self.start + self.text.len() - self.ahead().len()
    }

    pub fn is_on_a_new_line(&self) -> bool {
        self.text[self.offset..self.position() - self.start].contains('\n')
    }

    /// Passes the next token, which has this many bytes.
    pub fn advance(&mut self, length: usize) {
        let token = self.position() - self.start;
        while let Some(skipped) = self.text[self.offset..token].find('#') {
            let offset = self.offset + skipped;
            let text = self.text[offset + 1..].split('\n').next().unwrap_or_default();
            let at = self.start + offset;
            if self.comments.last().is_none_or(|last| last.at < at) {
                let before = self.text[..offset].trim_start_matches('\u{feff}');
                let starts_line = before.is_empty() || before.ends_with('\n');
                self.comments.push(Comment { at, text: text.into(), starts_line });
            }
            self.offset = offset + 1 + text.len();
        }
        self.offset = token + length;
    }

    /// Whether the text has been refused for its nesting.
    pub fn has_given_up(&self) -> bool {
        self.steps_left == 0
    }

    pub fn sees(&self, symbol: &str) -> bool {
        let Some(rest) = self.ahead().strip_prefix(symbol) else { return false };
        !(matches!(symbol, "=" | ":" | "<" | ">") && rest.starts_with('='))
    }

    pub fn eat(&mut self, symbol: &str) -> bool {
        let is_there = self.sees(symbol);
        if is_there {
            self.advance(symbol.len());
        }
        is_there
    }

    pub fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    pub fn is_keyword(&self, word: &str) -> bool {
        KEYWORDS.contains(&word) || self.future_keywords.contains(&word)
    }

    /// The next token, if it is a keyword. One that starts a reference, as in `else.x`, is a name.
    pub fn keyword(&self) -> Option<&'t str> {
        let word = word(self.ahead());
        let starts_ref = self.ahead()[word.len()..].starts_with(['.', '[']);
        let is_infix = matches!(word, "in" | "as") && self.ahead()[word.len()..].starts_with('[');
        Some(word).filter(|word| self.is_keyword(word) && (is_infix || !starts_ref))
    }

    pub fn eat_keyword(&mut self, keyword: &str) -> bool {
        let is_there = self.keyword() == Some(keyword);
        if is_there {
            self.advance(keyword.len());
        }
        is_there
    }

    pub fn name(&mut self, wanted: &str) -> Result<String> {
        let name = word(self.ahead());
        if name.is_empty() || self.keyword().is_some() {
            return Err(self.expected(wanted));
        }
        self.advance(name.len());
        Ok(name.into())
    }

    pub fn expected(&self, wanted: &str) -> Problem {
        let word = word(self.ahead());
        let found = match self.ahead().chars().next() {
            None => "the end".into(),
            Some(_) if !word.is_empty() => format!("`{word}`"),
            Some(symbol) => format!("`{}`", symbol.escape_debug()),
        };
        let mut message = format!("expected {wanted}, but found {found}");
        if FUTURE_KEYWORDS.contains(&word) && !self.is_keyword(word) {
            message += &format!("; Rego v0 needs `import future.keywords.{word}`");
        }
        Problem::new(self.position(), message)
    }

    /// Counts one more level of the tree, until the enclosing [`Self::nested`] ends.
    pub fn deepen(&mut self) -> Result<()> {
        self.depth += 1;
        self.steps_left = self.steps_left.saturating_sub(1);
        if self.depth > MAX_DEPTH || self.steps_left == 0 {
            self.steps_left = 0;
            let message = format!("this nests too deep; the limit is {MAX_DEPTH} levels");
            return Err(Problem::new(self.position(), message));
        }
        Ok(())
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let depth = self.depth;
        let parsed = self.deepen().and_then(|()| parse(self));
        self.depth = depth;
        parsed
    }

    /// Tries one reading and then another. If both fail, reports the one that came further.
    pub fn either<T>(
        &mut self,
        first: impl FnOnce(&mut Self) -> Result<T>,
        second: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let offset = self.offset;
        first(self).or_else(|problem| {
            if self.steps_left == 0 {
                return Err(problem);
            }
            self.offset = offset;
            second(self).map_err(|other| {
                if other.at > problem.at || self.steps_left == 0 { other } else { problem }
            })
        })
    }
}

/// The identifier at the start of the text, or nothing.
pub fn word(text: &str) -> &str {
    if text.starts_with(|first: char| first.is_ascii_digit()) {
        return "";
    }
    &text[..text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count()]
}
