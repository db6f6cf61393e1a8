//! This module splits an expression into tokens.

use tollgate_cel::{Arena, Value};

use crate::error::{Result, invalid};
use crate::json::{self, Json};

/// Bounds how deep the parser and the evaluator recurse.
const MAX_TOKENS: usize = 1000;
/// Where one starts another, the longer comes first.
const SIGNS: [&str; 24] = [
    "[?", "[]", "||", "&&", "==", "!=", "<=", ">=", ".", "*", ",", ":", "{", "}", "[", "]", "(",
    ")", "@", "|", "&", "!", "<", ">",
];

#[derive(Clone, Copy, Debug)]
pub enum Token<'a> {
    Sign(&'static str),
    Name(&'a str),
    QuotedName(&'a str),
    Number(i64),
    Literal(Value<'a>),
    End,
}

pub fn tokens<'a>(expression: &'a str, arena: &'a Arena) -> Result<Vec<Token<'a>>> {
    let (mut tokens, mut rest) = (Vec::with_capacity(32), expression.trim_ascii_start());
    while let Some(first) = rest.bytes().next() {
        let run = |is_part: fn(&u8) -> bool| 1 + rest.bytes().skip(1).take_while(is_part).count();
        let (token, length) = match first {
            b'a'..=b'z' | b'A'..=b'Z' | b'_' => {
                let length = run(|it| it.is_ascii_alphanumeric() || *it == b'_');
                (Token::Name(&rest[..length]), length)
            }
            b'-' | b'0'..=b'9' => {
                let length = run(u8::is_ascii_digit);
                (Token::Number(rest[..length].parse().map_err(|_| unexpected(rest))?), length)
            }
            b'"' | b'\'' | b'`' => quoted(rest, arena)?,
            _ => {
                let sign = SIGNS
                    .into_iter()
                    .find(|sign| rest.starts_with(sign))
                    .ok_or_else(|| unexpected(rest))?;
                (Token::Sign(sign), sign.len())
            }
        };
        if tokens.len() == MAX_TOKENS {
            return Err(invalid(format!("the expression has over {MAX_TOKENS} tokens")));
        }
        tokens.push(token);
        rest = rest[length..].trim_ascii_start();
    }
    Ok(tokens)
}

fn unexpected(rest: &str) -> crate::Error {
    invalid(format!("syntax error at `{rest:.20}`"))
}

fn quoted<'a>(text: &'a str, arena: &'a Arena) -> Result<(Token<'a>, usize)> {
    let (bytes, mut end) = (text.as_bytes(), 1);
    let quote = bytes[0];
    while *bytes.get(end).ok_or_else(|| unexpected(text))? != quote {
        // In a raw string, a backslash escapes only the quote.
        let escapes = bytes[end] == b'\\' && (quote != b'\'' || bytes.get(end + 1) == Some(&quote));
        end += 1 + usize::from(escapes);
    }
    let inside = &text[1..end];
    let token = match quote {
        b'\'' if !inside.contains('\\') => Token::Literal(Value::String(inside)),
        b'\'' => Token::Literal(json::string(&inside.replace("\\'", "'"), arena)),
        b'"' => Token::QuotedName(
            json::read(&bytes[..=end], arena).map_err(|_| unexpected(text))?.text(),
        ),
        _ => Token::Literal(
            json::read_copy(inside.replace("\\`", "`").as_bytes(), arena)
                .map_err(|_| unexpected(text))?,
        ),
    };
    Ok((token, end + 1))
}
