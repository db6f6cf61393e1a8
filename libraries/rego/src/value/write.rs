//! Writes a value as JSON, as a term that can be read back, or as OPA prints it.

use std::fmt::{self, Write};

use tollgate_json::{Escaping, quote};

use super::Value;

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Json,
    Term,
    Printed,
}

impl Value<'_> {
    /// What `json.marshal` gives: sets become arrays, and keys become strings.
    pub fn to_json(&self) -> String {
        self.written(Style::Json)
    }

    /// The text that [`Self::from_term`] and OPA's `opa_value_parse` read.
    pub fn to_term(&self) -> String {
        self.written(Style::Term)
    }

    /// The same as `to_string`, with one copy less.
    pub(crate) fn to_printed(&self) -> String {
        self.written(Style::Printed)
    }

    fn written(&self, style: Style) -> String {
        let mut out = String::with_capacity(64);
        self.write(style, &mut out);
        out
    }

    fn write(&self, style: Style, out: &mut String) {
        match self {
            Self::Null => out.push_str("null"),
            Self::Bool(value) => out.push_str(if *value { "true" } else { "false" }),
            Self::Int(number) => _ = write!(out, "{number}"),
            Self::Decimal(text) if style == Style::Printed => out.push_str(text),
            Self::Decimal(text) => write_json_number(text, out),
            Self::String(text) if style == Style::Printed => tollgate_go::printf::quote(text, out),
            Self::String(text) => quote(text, Escaping::Go, out),
            Self::Array(array) => write_items(array.items(), ['[', ']'], style, out),
            Self::Set(set) if style == Style::Json => {
                write_items(set.items(), ['[', ']'], style, out);
            }
            Self::Set(set) if set.items().is_empty() => out.push_str("set()"),
            Self::Set(set) => write_items(set.items(), ['{', '}'], style, out),
            Self::Object(object) => {
                let has_names = object.entries().iter().all(|(key, _)| key.as_str().is_some());
                if style == Style::Json && !has_names {
                    let named = object.entries().iter().map(|(key, value)| match key {
                        Self::String(_) => (key.clone(), value.clone()),
                        _ => (key.to_json().into(), value.clone()),
                    });
                    return Self::object(named).write(style, out);
                }
                out.push('{');
                for (index, (key, value)) in object.entries().iter().enumerate() {
                    if index > 0 {
                        write_separator(',', style, out);
                    }
                    key.write(style, out);
                    write_separator(':', style, out);
                    value.write(style, out);
                }
                out.push('}');
            }
        }
    }
}

fn write_separator(separator: char, style: Style, out: &mut String) {
    out.push(separator);
    if style == Style::Printed {
        out.push(' ');
    }
}

fn write_items(items: &[Value], [open, close]: [char; 2], style: Style, out: &mut String) {
    out.push(open);
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            write_separator(',', style, out);
        }
        item.write(style, out);
    }
    out.push(close);
}

/// Rego and `to_number` take spellings that JSON does not, such as `.5`, `+1` and `007`.
fn write_json_number(text: &str, out: &mut String) {
    if text.starts_with('-') {
        out.push('-');
    }
    let digits = text.trim_start_matches(['+', '-']).trim_start_matches('0');
    if !digits.starts_with(|first: char| first.is_ascii_digit()) {
        out.push('0');
    }
    match digits.split_once('.') {
        Some((whole, rest)) if !rest.starts_with(|first: char| first.is_ascii_digit()) => {
            out.extend([whole, rest]);
        }
        _ => out.push_str(digits),
    }
}

/// Prints the value as OPA does within a message.
impl fmt::Display for Value<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.to_printed())
    }
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
