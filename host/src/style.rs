//! This module holds the colours for terminal output, and makes untrusted text safe to print.
//!
//! Output is read by terminals, by XML parsers, and by CI systems that take commands from a job's
//! log. Users' text must stay text for all of them.

use std::fmt::{Display, Write};

use anstyle::{AnsiColor, Style};
use serde_json::Value;
use tollgate_api::document;
use tollgate_api::redact::is_special;

pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const NOTE: Style = AnsiColor::Yellow.on_default();
pub const DIM: Style = Style::new().dimmed();

/// Users' text on one line, with a backslash escape for whatever a reader would act on.
pub fn plain(text: &str) -> String {
    escaped(text, is_special)
}

/// Users' text that may have several lines. Each further line starts with `indent` and a bar, so
/// that it cannot pass for one of the command's own.
pub fn block(text: &str, indent: &str) -> String {
    const BAR: &str = " | ";
    // A quoted expression and its caret have the bar already.
    let lines = text.lines().map(|line| with_tabs(line.strip_prefix(BAR).unwrap_or(line)));
    lines.collect::<Vec<_>>().join(&format!("\n{indent}{BAR}"))
}

/// Like [`plain`], but tabs stay, since a caret may be aligned with them.
fn with_tabs(line: &str) -> String {
    escaped(line, |it| it != '\t' && is_special(it))
}

/// The same JSON, with a `\u` escape for whatever a reader of the raw text would act on.
pub fn json(json: impl Display) -> String {
    let json = json.to_string();
    if is_safe_json(json.as_bytes()) {
        return json;
    }
    let mut safe = String::with_capacity(json.len());
    for (at, character) in json.char_indices() {
        // JSON has these only as white space between values, and all others only within strings.
        let is_white_space = matches!(character, '\n' | '\r' | '\t');
        if (is_special(character) && !is_white_space) || starts_inline_command(&json[at..]) {
            write!(safe, "\\u{:04x}", u32::from(character)).ok();
        } else {
            safe.push(character);
        }
    }
    safe
}

/// Whether [`json`] plainly has nothing to escape, as in nearly every line of the log.
pub fn is_safe_json(json: &[u8]) -> bool {
    json.iter().fold(true, |all, byte| all & (is_ordinary(*byte) | (*byte == b'\n')))
}

/// Whether a byte is printable ASCII that starts no inline command. The test has no branch, so a
/// fold over it takes many bytes a step.
fn is_ordinary(byte: u8) -> bool {
    (b' '..=b'~').contains(&byte) & (byte != b'#')
}

/// One YAML document. Where YAML's own forms would leave such text bare, it is written as JSON,
/// which is YAML too.
pub fn yaml(value: &Value) -> std::io::Result<String> {
    let yaml = document::to_yaml(value).map_err(std::io::Error::other)?;
    if yaml.split('\n').all(|line| with_tabs(line) == line) {
        return Ok(yaml);
    }
    // kubectl would read a stream that starts with a brace as JSON throughout.
    Ok(format!("# In JSON, to escape a text in it.\n{}\n", json(format_args!("{value:#}"))))
}

fn escaped(text: &str, needs_escape: impl Fn(char) -> bool) -> String {
    // Nearly every field of the log is such text.
    if text.bytes().fold(true, |all, byte| all & is_ordinary(byte))
        && !text.trim_start().starts_with(':')
    {
        return text.to_owned();
    }
    let indent = text.len() - text.trim_start().len();
    let mut safe = String::with_capacity(text.len());
    for (at, character) in text.char_indices() {
        let rest = &text[at..];
        if needs_escape(character) {
            safe.extend(character.escape_default());
        } else if starts_inline_command(rest) || (at == indent && starts_line_command(rest)) {
            safe.extend([character, '\\']);
        } else {
            safe.push(character);
        }
    }
    safe
}

/// GitHub Actions obeys a line such as `::notice::`, however far it is indented.
fn starts_line_command(text: &str) -> bool {
    text.strip_prefix("::").is_some_and(|name| name.starts_with(|it: char| it.is_alphabetic()))
}

/// GitHub Actions, Azure Pipelines and TeamCity obey these anywhere in a line.
fn starts_inline_command(text: &str) -> bool {
    text.starts_with("##") && ["##[", "##vso[", "##teamcity["].iter().any(|it| text.starts_with(it))
}
