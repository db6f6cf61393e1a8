//! This module splits an expression into tokens.

use tollgate_cel::{Arena, Value};

use crate::interpreter::error::{Error, Result, invalid};
use crate::interpreter::json::{self, Json};

/// Bounds how deep the parser and the evaluator recurse.
const MAX_TOKENS: usize = 1000;
/// Where one starts another, the longer comes first.
const SIGNS: [&str; 24] = [
    "[?", "[]", "||", "&&", "==", "!=", "<=", ">=", ".", "*", ",", ":", "{", "}", "[", "]", "(",
    ")", "@", "|", "&", "!", "<", ">",
];

#[derive(Clone, Copy, Debug)]
pub enum Token<'a> {
    Sign(&'a str),
    Name(&'a str),
    QuotedName(&'a str),
    Number(i64),
    Literal(Value<'a>),
    End,
}

/// A token as it is written.
pub struct Lexeme<'a> {
    /// Its offset in the expression.
    pub at: usize,
    pub text: &'a str,
}

pub fn lexemes(expression: &str) -> Result<Vec<Lexeme<'_>>> {
    let mut lexemes = Vec::with_capacity(32);
    let mut rest = expression.trim_ascii_start();
    while !rest.is_empty() {
        if lexemes.len() == MAX_TOKENS {
            return Err(invalid(format!("the expression has over {MAX_TOKENS} tokens")));
        }
        let (text, after) = rest.split_at(length(rest).ok_or_else(|| unexpected(rest))?);
        lexemes.push(Lexeme { at: expression.len() - rest.len(), text });
        rest = after.trim_ascii_start();
    }
    Ok(lexemes)
}

pub fn tokens<'a>(expression: &'a str, arena: &'a Arena) -> Result<Vec<Token<'a>>> {
    let lexemes = lexemes(expression)?;
    let mut tokens = Vec::with_capacity(lexemes.len());
    for Lexeme { at, text } in lexemes {
        tokens.push(token(text, arena).ok_or_else(|| unexpected(&expression[at..]))?);
    }
    Ok(tokens)
}

fn unexpected(rest: &str) -> Error {
    invalid(format!("syntax error at `{rest:.20}`"))
}

/// That of the token with which `rest` begins.
fn length(rest: &str) -> Option<usize> {
    let bytes = rest.as_bytes();
    let run = |is_part: fn(&u8) -> bool| 1 + bytes[1..].iter().copied().take_while(is_part).count();
    match *bytes.first()? {
        b'a'..=b'z' | b'A'..=b'Z' | b'_' => {
            Some(run(|it| it.is_ascii_alphanumeric() || *it == b'_'))
        }
        b'-' | b'0'..=b'9' => Some(run(u8::is_ascii_digit)),
        quote @ (b'"' | b'\'' | b'`') => {
            let mut end = 1;
            while *bytes.get(end)? != quote {
                // In a raw string, a backslash escapes only the quote.
                let escapes =
                    bytes[end] == b'\\' && (quote != b'\'' || bytes.get(end + 1) == Some(&quote));
                end += 1 + usize::from(escapes);
            }
            Some(end + 1)
        }
        _ => SIGNS.into_iter().find(|sign| rest.starts_with(sign)).map(str::len),
    }
}

fn token<'a>(text: &'a str, arena: &'a Arena) -> Option<Token<'a>> {
    let inside = || &text[1..text.len() - 1];
    Some(match text.bytes().next()? {
        b'a'..=b'z' | b'A'..=b'Z' | b'_' => Token::Name(text),
        b'-' | b'0'..=b'9' => Token::Number(text.parse().ok()?),
        b'\'' if !text.contains('\\') => Token::Literal(Value::String(inside())),
        b'\'' => Token::Literal(json::string(&inside().replace("\\'", "'"), arena)),
        b'"' => Token::QuotedName(json::read(text.as_bytes(), arena).ok()?.text()),
        b'`' => {
            Token::Literal(json::read_copy(inside().replace("\\`", "`").as_bytes(), arena).ok()?)
        }
        _ => Token::Sign(text),
    })
}
