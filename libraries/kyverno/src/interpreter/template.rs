//! This module finds the `{{ variables }}` in a text.

use std::ops::Range;

const MAX_NESTING: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Piece<'a> {
    Text(&'a str),
    /// A JMESPath expression, which may hold variables itself.
    Variable(&'a str),
}

/// A variable, and where it is in its text.
pub struct Variable<'a> {
    /// With its braces.
    pub span: Range<usize>,
    pub expression: &'a str,
    pub expression_at: usize,
}

/// A backslash before `{{` makes it text. So does the lack of an end.
pub fn pieces(text: &str) -> impl Iterator<Item = Piece<'_>> {
    spans(text).map(|(piece, _)| piece)
}

/// The outermost variables.
pub fn variables(text: &str) -> impl Iterator<Item = Variable<'_>> {
    spans(text).filter_map(|(piece, span)| {
        let Piece::Variable(expression) = piece else { return None };
        // Only white space stands between the expression and the closing braces.
        let expression_at = text[..span.end - 2].trim_end().len() - expression.len();
        Some(Variable { span, expression, expression_at })
    })
}

/// The text with underscores in place of each variable. Every offset stays the same, and JMESPath
/// can be split into tokens before its variables have values.
pub fn masked(text: &str) -> String {
    let mut masked = text.to_owned();
    for Variable { span, .. } in variables(text) {
        masked.replace_range(span.clone(), &"_".repeat(span.len()));
    }
    masked
}

fn spans(text: &str) -> impl Iterator<Item = (Piece<'_>, Range<usize>)> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let rest = &text[start..];
        let (piece, length) = match rest.find("{{") {
            None if rest.is_empty() => return None,
            None => (Piece::Text(rest), rest.len()),
            Some(1) if rest.starts_with('\\') => (Piece::Text("{{"), 3),
            Some(0) => match end(rest.as_bytes()) {
                Some(end) => {
                    let inside = rest[2..end].trim();
                    (Piece::Variable(inside.strip_prefix('-').unwrap_or(inside).trim()), end + 2)
                }
                None => (Piece::Text("{"), 1),
            },
            Some(at) => {
                let plain = rest[..at].strip_suffix('\\').unwrap_or(&rest[..at]);
                (Piece::Text(plain), plain.len())
            }
        };
        start += length;
        Some((piece, start - length..start))
    })
}

/// Where the `}}` is that closes the variable at the start of `text`.
fn end(text: &[u8]) -> Option<usize> {
    let mut open = 0;
    for (at, byte) in text.iter().enumerate().skip(2) {
        match byte {
            b'{' if open == 2 * MAX_NESTING => return None,
            b'{' => open += 1,
            b'}' if open > 0 => open -= 1,
            b'}' => return (text.get(at + 1) == Some(&b'}')).then_some(at),
            _ => {}
        }
    }
    None
}
