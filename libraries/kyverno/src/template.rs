//! This module finds the `{{ variables }}` in a text.

const MAX_NESTING: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Piece<'a> {
    Text(&'a str),
    /// A JMESPath expression, which may hold variables itself.
    Variable(&'a str),
}

/// A backslash before `{{` makes it text. So does the lack of an end.
pub fn pieces(mut rest: &str) -> impl Iterator<Item = Piece<'_>> {
    std::iter::from_fn(move || {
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
                let text = rest[..at].strip_suffix('\\').unwrap_or(&rest[..at]);
                (Piece::Text(text), text.len())
            }
        };
        rest = &rest[length..];
        Some(piece)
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
