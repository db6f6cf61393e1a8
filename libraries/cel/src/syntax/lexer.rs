//! Splits an expression into tokens, all at once, so that the parser may look ahead freely.

use super::{Kind, Located, Problem, quoted};
use crate::code::Op;
use crate::scalar::double;

const SYMBOLS: [&str; 24] = [
    "==", "!=", "<=", ">=", "&&", "||", "<", ">", "!", "+", "-", "*", "/", "%", "?", ":", ".", ",",
    "(", ")", "[", "]", "{", "}",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'s> {
    /// An `int` holds its magnitude, since only the parser knows whether a minus is its sign.
    Literal(Kind<'s>),
    Name(&'s str),
    Symbol(&'static str),
    End,
}

/// Each token with its offset. The last is [`Token::End`].
pub fn tokens(source: &str) -> Located<Vec<(usize, Token<'_>)>> {
    let mut tokens = Vec::new();
    let mut end = 0;
    loop {
        let mut rest = &source[end..];
        loop {
            rest = rest.trim_start_matches([' ', '\t', '\n', '\r', '\x0c']);
            let Some(comment) = rest.strip_prefix("//") else { break };
            rest = comment.trim_start_matches(|letter| letter != '\n');
        }
        if rest.is_empty() {
            tokens.push((end, Token::End));
            return Ok(tokens);
        }
        let at = source.len() - rest.len();
        let token;
        (token, end) = next(source, at)?;
        tokens.push((at, token));
    }
}

fn next(source: &str, at: usize) -> Located<(Token<'_>, usize)> {
    if let Some(literal) = quoted::read(source, at) {
        return literal.map(|(kind, end)| (Token::Literal(kind), end));
    }
    let rest = &source[at..];
    if let [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] = rest.as_bytes() {
        return match number(rest) {
            Some((kind, length)) => Ok((Token::Literal(kind), at + length)),
            None => Problem::Literal("the number is out of range".into()).at(at),
        };
    }
    if let Some(symbol) = SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
        return Ok((Token::Symbol(symbol), at + symbol.len()));
    }
    let length = rest.bytes().take_while(|it| it.is_ascii_alphanumeric() || *it == b'_').count();
    let token = match &rest[..length] {
        "" => return Problem::Syntax(format!("unexpected character `{rest:.1}`")).at(at),
        "in" => Token::Symbol("in"),
        "null" => Token::Literal(Kind::Scalar(Op::Null, 0)),
        "true" => Token::Literal(Kind::Scalar(Op::Bool, 1)),
        "false" => Token::Literal(Kind::Scalar(Op::Bool, 0)),
        name => Token::Name(name),
    };
    Ok((token, at + length))
}

fn number(text: &str) -> Option<(Kind<'static>, usize)> {
    let digits_end = |from: usize, radix| {
        let rest = text.get(from..).unwrap_or_default();
        from + rest.chars().take_while(|letter| letter.is_digit(radix)).count()
    };
    let (start, radix) =
        if text.starts_with("0x") && digits_end(2, 16) > 2 { (2, 16) } else { (0, 10) };
    let whole = digits_end(start, radix);
    let mut end = whole;
    if radix == 10 {
        if text[end..].starts_with('.') && digits_end(end + 1, 10) > end + 1 {
            end = digits_end(end + 1, 10);
        }
        if let Some(exponent) = text[end..].strip_prefix(['e', 'E']) {
            let first = end + 1 + usize::from(exponent.starts_with(['+', '-']));
            end = Some(digits_end(first, 10)).filter(|&last| last > first).unwrap_or(end);
        }
    }
    if end > whole {
        return Some((Kind::Scalar(Op::Double, double::parse(&text[..end])?.to_bits()), end));
    }
    let magnitude = u64::from_str_radix(&text[start..end], radix).ok()?;
    Some(match text[end..].starts_with(['u', 'U']) {
        true => (Kind::Scalar(Op::Uint, magnitude), end + 1),
        false => (Kind::Scalar(Op::Int, magnitude), end),
    })
}
