//! Reads and writes the escapes of JSON strings.

use std::fmt::Write;

/// The text that stands between the quotes of a JSON string, or None if an escape is malformed.
/// As in Go, half of a surrogate pair becomes U+FFFD.
pub fn unescape(mut escaped: &str) -> Option<String> {
    let mut text = String::with_capacity(escaped.len());
    while let Some(backslash) = escaped.bytes().position(|byte| byte == b'\\') {
        text.push_str(&escaped[..backslash]);
        let letter = *escaped.as_bytes().get(backslash + 1)?;
        escaped = escaped.get(backslash + 2..)?;
        text.push(match letter {
            b'"' | b'\\' | b'/' => letter.into(),
            b'b' => '\x08',
            b'f' => '\x0c',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            b'u' => {
                let mut code = code_unit(escaped)?;
                escaped = &escaped[4..];
                let low = escaped.strip_prefix("\\u").and_then(code_unit);
                if let (0xd800..0xdc00, Some(low @ 0xdc00..0xe000)) = (code, low) {
                    code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
                    escaped = &escaped[6..];
                }
                char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)
            }
            _ => return None,
        });
    }
    Some(text + escaped)
}

fn code_unit(text: &str) -> Option<u32> {
    text.get(..4)?.chars().try_fold(0, |code, digit| Some(code * 16 + digit.to_digit(16)?))
}

/// Which characters [`quote`] escapes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Escaping {
    /// Only those that JSON requires.
    Required,
    /// Also `<`, `>`, `&`, U+2028 and U+2029, as Go's `encoding/json` does.
    Go,
}

/// Appends `text` as a JSON string.
pub fn quote(text: &str, escaping: Escaping, out: &mut String) {
    let is_escaped = |character: char| match character {
        '"' | '\\' | ..' ' => true,
        '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => escaping == Escaping::Go,
        _ => false,
    };
    out.push('"');
    let mut written = 0;
    for (at, character) in text.char_indices().filter(|(_, character)| is_escaped(*character)) {
        out.push_str(&text[written..at]);
        written = at + character.len_utf8();
        match character {
            '"' => out.push_str("\\\""),
            '\\' => out.push_str("\\\\"),
            '\x08' => out.push_str("\\b"),
            '\x0c' => out.push_str("\\f"),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            _ => _ = write!(out, "\\u{:04x}", u32::from(character)),
        }
    }
    out.push_str(&text[written..]);
    out.push('"');
}
