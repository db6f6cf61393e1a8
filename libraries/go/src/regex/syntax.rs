//! Go's syntax for regular expressions, rewritten into that of `regex-syntax`.
//!
//! The two agree on structure and differ in details: in Go `\d`, `\s`, `\w` and `\b` are ASCII,
//! `\Q...\E` quotes, a stray `{` is a letter, and `[`, `&&` and `--` mean nothing inside a class.
//! Every literal is therefore written out as a code point, and what Go refuses is refused here.

use std::fmt::Write;

use regex_syntax::ParserBuilder;
use regex_syntax::hir::Hir;

use super::{Error, Result};

const MAX_REPEAT: u32 = 1000;
const MAX_NESTING: u32 = 250;
const MAX_BYTES: usize = 100_000;

/// Whether to record what each group matches, which makes a search slower.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Groups {
    Capture,
    Ignore,
}

pub fn parse(pattern: &str, groups: Groups) -> Result<Hir> {
    if pattern.len() > MAX_BYTES {
        return Err(Error::too_large());
    }
    let mut rewriter = Rewriter { pattern, rest: pattern, out: String::new(), groups };
    rewriter.rewrite()?;
    let parsed = ParserBuilder::new().nest_limit(MAX_NESTING).build().parse(&rewriter.out);
    parsed.map_err(|error| match error {
        regex_syntax::Error::Parse(error) => rewriter.error(&error.kind().to_string()),
        _ => rewriter.error("invalid character class range"),
    })
}

struct Rewriter<'a> {
    pattern: &'a str,
    rest: &'a str,
    out: String,
    groups: Groups,
}

impl Rewriter<'_> {
    fn error(&self, why: &str) -> Error {
        Error(format!("{why}: `{}`", self.pattern))
    }

    fn next(&mut self) -> Option<char> {
        let letter = self.rest.chars().next()?;
        self.rest = &self.rest[letter.len_utf8()..];
        Some(letter)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn literal(&mut self, letter: char) {
        _ = write!(self.out, "\\x{{{:x}}}", u32::from(letter));
    }

    fn rewrite(&mut self) -> Result<()> {
        let mut after_repeat = false;
        while let Some(letter) = self.next() {
            let repeat = self.repeat(letter)?;
            if repeat && after_repeat {
                return Err(self.error("invalid nested repetition operator"));
            }
            after_repeat = repeat;
            match letter {
                _ if repeat => {}
                '(' => self.group()?,
                '[' => self.class()?,
                '\\' => self.escape()?,
                ')' | '|' | '^' | '$' | '.' => self.out.push(letter),
                _ => self.literal(letter),
            }
        }
        Ok(())
    }

    /// Copies the repetition that `letter` starts, if it starts one.
    fn repeat(&mut self, letter: char) -> Result<bool> {
        match letter {
            '*' | '+' | '?' => self.out.push(letter),
            '{' => {
                let Some((counts, rest)) = self.rest.split_once('}') else { return Ok(false) };
                let (min, max) = counts.split_once(',').unwrap_or((counts, ""));
                let is_count = |text: &str| {
                    text.bytes().all(|it| it.is_ascii_digit())
                        && (text == "0" || !text.starts_with('0'))
                };
                if min.is_empty() || !is_count(min) || !is_count(max) {
                    return Ok(false);
                }
                let fits = |text: &str| text.parse().is_ok_and(|count: u32| count <= MAX_REPEAT);
                if !fits(min) || !(max.is_empty() || fits(max)) {
                    return Err(self.error("invalid repeat count"));
                }
                self.rest = rest;
                self.out.extend(["{", counts, "}"]);
            }
            _ => return Ok(false),
        }
        if self.eat("?") {
            self.out.push('?');
        }
        Ok(true)
    }

    fn group(&mut self) -> Result<()> {
        let mut label = String::new();
        if self.eat("?P<") || self.eat("?<") {
            let is_name = |name: &str| {
                !name.is_empty() && name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_')
            };
            let named = self.rest.split_once('>').filter(|(name, _)| is_name(name));
            let (name, rest) = named.ok_or_else(|| self.error("invalid named capture"))?;
            label = format!("?P<{name}>");
            self.rest = rest;
        } else if self.eat("?") {
            let after = self.rest.trim_start_matches(['i', 'm', 's', 'U', '-']);
            if !after.starts_with([':', ')']) {
                return Err(self.error("invalid or unsupported Perl syntax"));
            }
            let (flags, rest) = self.rest.split_at(self.rest.len() - after.len() + 1);
            if flags != ")" {
                self.out.extend(["(?", flags]);
            }
            self.rest = rest;
            return Ok(());
        }
        self.out.extend(["(", if self.groups == Groups::Capture { &label } else { "?:" }]);
        Ok(())
    }

    fn escape(&mut self) -> Result<()> {
        let anchors = [("A", r"\A"), ("z", r"\z"), ("b", r"(?-u:\b)"), ("B", r"(?-u:\B)")];
        if let Some((_, anchor)) = anchors.iter().find(|(name, _)| self.eat(name)) {
            self.out.push_str(anchor);
        } else if self.eat("Q") {
            let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            quoted.chars().for_each(|letter| self.literal(letter));
            self.rest = rest;
        } else if !self.named_class()? {
            let letter = self.escaped_letter()?;
            self.literal(letter);
        }
        Ok(())
    }

    /// Copies a class such as `\d` or `\p{Greek}`, if one follows the backslash just read.
    fn named_class(&mut self) -> Result<bool> {
        let negated = self.rest.starts_with(['D', 'S', 'W', 'P']);
        let members = match self.rest.as_bytes().first() {
            Some(b'd' | b'D') => "0-9",
            Some(b's' | b'S') => r"\t\n\f\r\x20",
            Some(b'w' | b'W') => "0-9A-Za-z_",
            Some(b'p' | b'P') => return self.unicode_class(negated).map(|()| true),
            _ => return Ok(false),
        };
        self.next();
        self.out.extend([if negated { "[^" } else { "[" }, members, "]"]);
        Ok(true)
    }

    fn unicode_class(&mut self, negated: bool) -> Result<()> {
        self.next();
        let split =
            if self.eat("{") { self.rest.split_once('}') } else { self.rest.split_at_checked(1) };
        let (name, rest) = split.unwrap_or(("", ""));
        let (name, negated) = name.strip_prefix('^').map_or((name, negated), |it| (it, !negated));
        if name.is_empty() || !name.bytes().all(|it| it.is_ascii_alphabetic() || it == b'_') {
            return Err(self.error("invalid character class range"));
        }
        self.rest = rest;
        self.out.extend([if negated { r"\P{" } else { r"\p{" }, name, "}"]);
        Ok(())
    }

    /// The letter that the text after a backslash stands for.
    fn escaped_letter(&mut self) -> Result<char> {
        let octal = self.rest.bytes().take(3).take_while(|it| matches!(it, b'0'..=b'7')).count();
        let (digits, radix) = if octal > 1 || self.rest.starts_with('0') {
            (self.rest.split_at_checked(octal), 8)
        } else if self.eat("x{") {
            (self.rest.split_once('}'), 16)
        } else if self.eat("x") {
            (self.rest.split_at_checked(2), 16)
        } else {
            return match self.next() {
                None => Err(self.error("trailing backslash at end of expression")),
                Some('a') => Ok('\x07'),
                Some('f') => Ok('\x0c'),
                Some('n') => Ok('\n'),
                Some('r') => Ok('\r'),
                Some('t') => Ok('\t'),
                Some('v') => Ok('\x0b'),
                Some(letter) if letter.is_ascii() && !letter.is_ascii_alphanumeric() => Ok(letter),
                Some(_) => Err(self.error("invalid escape sequence")),
            };
        };
        let (digits, rest) = digits.filter(|(it, _)| !it.starts_with('+')).unwrap_or(("", ""));
        self.rest = rest;
        let letter = u32::from_str_radix(digits, radix).ok().and_then(char::from_u32);
        letter.ok_or_else(|| self.error("invalid escape sequence"))
    }

    fn class(&mut self) -> Result<()> {
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.out.push_str(opening);
        // A `]` that comes first is a member.
        self.class_member()?;
        while !self.eat("]") {
            self.class_member()?;
        }
        self.out.push(']');
        Ok(())
    }

    fn class_member(&mut self) -> Result<()> {
        if let Some((name, rest)) = self.rest.strip_prefix("[:").and_then(|it| it.split_once(":]"))
        {
            let bare = name.strip_prefix('^').unwrap_or(name);
            if regex_syntax::ast::ClassAsciiKind::from_name(bare).is_none() {
                return Err(self.error("invalid character class range"));
            }
            self.out.extend(["[:", name, ":]"]);
            self.rest = rest;
            return Ok(());
        }
        let before = self.rest;
        if self.eat("\\") && self.named_class()? {
            return Ok(());
        }
        self.rest = before;
        self.class_letter()?;
        if !self.rest.starts_with("-]") && self.eat("-") {
            self.out.push('-');
            self.class_letter()?;
        }
        Ok(())
    }

    fn class_letter(&mut self) -> Result<()> {
        let letter = match self.next().ok_or_else(|| self.error("missing closing ]"))? {
            '\\' => self.escaped_letter()?,
            letter => letter,
        };
        self.literal(letter);
        Ok(())
    }
}
