//! String and bytes literals: raw or escaped, in single or triple quotes.

use super::{Kind, Located, Problem};

/// Reads the literal that starts at `start`, if one does, and gives the offset of its end.
pub fn read(source: &str, start: usize) -> Option<Located<(Kind<'static>, usize)>> {
    let text = &source[start..];
    let after_bytes = text.strip_prefix(['b', 'B']);
    let after_raw = after_bytes.unwrap_or(text).strip_prefix(['r', 'R']);
    let text = after_raw.or(after_bytes).unwrap_or(text);
    let quote = ["'''", "\"\"\"", "'", "\""].into_iter().find(|it| text.starts_with(it))?;
    let is_bytes = after_bytes.is_some();
    let is_raw = after_raw.is_some();

    let mut rest = &text[quote.len()..];
    let mut out = Vec::new();
    while !rest.starts_with(quote) {
        let at = source.len() - rest.len();
        let letter = rest.chars().next().filter(|it| quote.len() == 3 || !"\r\n".contains(*it));
        let Some(letter) = letter else {
            return Some(Problem::Syntax("the string is not closed".into()).at(start));
        };
        rest = &rest[letter.len_utf8()..];
        match letter {
            '\\' if !is_raw => match escape(rest, is_bytes, &mut out) {
                Some(after) => rest = after,
                None => return Some(Problem::Literal("invalid escape sequence".into()).at(at)),
            },
            '\r' if rest.starts_with('\n') => {}
            '\r' => out.push(b'\n'),
            _ => push(letter, &mut out),
        }
    }
    let kind = match is_bytes {
        true => Kind::Bytes(out),
        false => Kind::String(String::from_utf8_lossy(&out).into_owned()),
    };
    Some(Ok((kind, source.len() - rest.len() + quote.len())))
}

fn push(letter: char, out: &mut Vec<u8>) {
    out.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
}

/// Appends what the text after a backslash stands for, and gives the text after that.
fn escape<'s>(text: &'s str, is_bytes: bool, out: &mut Vec<u8>) -> Option<&'s str> {
    let first = *text.as_bytes().first()?;
    let (digits, radix) = match first {
        b'0'..=b'3' => (0..3, 8),
        b'x' | b'X' => (1..3, 16),
        b'u' if !is_bytes => (1..5, 16),
        b'U' if !is_bytes => (1..9, 16),
        _ => {
            let index = b"abfnrtv\\?\"'`".iter().position(|&it| it == first)?;
            out.push(b"\x07\x08\x0c\n\r\t\x0b\\?\"'`"[index]);
            return Some(&text[1..]);
        }
    };
    let append = |code: u32, digit: char| Some(code * radix + digit.to_digit(radix)?);
    let code = text.get(digits.clone())?.chars().try_fold(0, append)?;
    match is_bytes {
        true => out.push(code as u8),
        false => push(char::from_u32(code)?, out),
    }
    Some(&text[digits.end..])
}
