//! This module puts values in the place of `{{ variables }}`.
//!
//! A value with variables is written as a template, and a request fills that in. Unlike in Kyverno,
//! a variable's value is never searched for variables itself. So what a user writes in an object
//! stays text.

use tollgate_cel::{Arena, Map, Value};

use super::code::{Node, Op, Writer};
use super::error::Result;
use super::json::{self, Json};
use super::pattern::anchor;
use super::scope::{Scope, write_query};
use super::template::{Piece, pieces};
use crate::document;

/// A value that is absent is null.
pub fn write_json(writer: &mut Writer, value: Option<&document::Json>, arena: &Arena) {
    if let Some(value) = writer.unless_failed(json::open(value, arena)) {
        write(writer, value, arena);
    }
}

pub fn write(writer: &mut Writer, value: Value, arena: &Arena) {
    match value {
        _ if !has_any(value) => writer.constant(value),
        Value::String(text) => match Vec::from_iter(pieces(text))[..] {
            // A text that is one variable keeps that variable's type.
            [Piece::Variable(written)] => write_variable(writer, written, arena),
            _ => write_splice(writer, text, arena),
        },
        Value::List(items) => writer.node(Op::ListTemplate, |writer| {
            items.iter().for_each(|item| write(writer, *item, arena))
        }),
        _ => writer.node(Op::MapTemplate, |writer| {
            for (key, member) in value.members() {
                write_splice(writer, key, arena);
                write(writer, member, arena);
            }
        }),
    }
}

pub fn write_text(writer: &mut Writer, text: &str, arena: &Arena) {
    write(writer, Value::String(text), arena);
}

/// Writes a text for [`fill_message`].
pub fn write_message(writer: &mut Writer, text: &str, arena: &Arena) {
    if let Some(text) = without_variables(text) {
        return writer.text(&text);
    }
    writer.node(Op::Group, |writer| {
        writer.text(text);
        write_text(writer, text, arena);
    });
}

/// Whether filling it in could change it.
pub fn has_any(value: Value) -> bool {
    value.text().contains(['{', '\\'])
        || value.items().iter().any(|item| has_any(*item))
        || value.members().any(|(key, member)| key.contains('{') || has_any(member))
}

/// What the text stands for, unless it has a variable.
pub fn without_variables(text: &str) -> Option<String> {
    pieces(text)
        .map(|it| if let Piece::Text(text) = it { Some(unescaped(text)) } else { None })
        .collect()
}

/// What a piece of text between variables stands for.
pub fn unescaped(text: &str) -> String {
    text.replace("\\$(", "$(")
}

fn write_splice(writer: &mut Writer, text: &str, arena: &Arena) {
    if let Some(text) = without_variables(text) {
        return writer.text(&text);
    }
    writer.node(Op::Splice, |writer| {
        for piece in pieces(text) {
            match piece {
                Piece::Text(text) => writer.text(&unescaped(text)),
                Piece::Variable(written) => write_variable(writer, written, arena),
            }
        }
    });
}

fn write_variable(writer: &mut Writer, written: &str, arena: &Arena) {
    writer.node(Op::Variable, |writer| {
        writer.text(written);
        match without_variables(written) {
            Some(_) if written == "@" => writer.mark(Op::Current),
            Some(expression) if expression == written => write_query(writer, written, arena),
            _ => write_splice(writer, written, arena),
        }
    });
}

#[inline]
pub fn fill<'a>(scope: Scope<'a>, template: Node<'a>) -> Result<Value<'a>> {
    fill_beside(scope, template, Value::Null)
}

pub fn fill_text<'a>(scope: Scope<'a>, template: Node<'a>) -> Result<&'a str> {
    Ok(match fill(scope, template)? {
        Value::Null => "",
        Value::String(text) => text,
        other => scope.arena().alloc_str(&json::printed(other)?),
    })
}

/// The same, for a text that is not code yet.
pub fn fill_written<'a>(scope: Scope<'a>, text: &str) -> Result<&'a str> {
    let arena = scope.arena();
    fill_text(scope, Node::written(arena, |writer| write_text(writer, text, arena))?)
}

/// A variable that has no value leaves the message as it was written.
pub fn fill_message<'a>(scope: Scope<'a>, message: Node<'a>) -> &'a str {
    if message.op == Op::Text {
        return message.text();
    }
    let [written, template] = message.parts();
    fill_text(scope, template).unwrap_or(written.text())
}

/// `here` is what the object has at the place of `template`, for which `{{ @ }}` stands.
pub fn fill_beside<'a>(scope: Scope<'a>, template: Node<'a>, here: Value<'a>) -> Result<Value<'a>> {
    let arena = scope.arena();
    match template.op {
        Op::Variable => evaluate(scope, template, here),
        Op::Splice => splice(scope, template, here).map(Value::String),
        Op::ListTemplate => {
            let mut beside = here.items().iter().copied();
            let mut each = |item| fill_beside(scope, item, beside.next().unwrap_or(Value::Null));
            template.list_of(arena, &mut each).map(Value::List)
        }
        Op::MapTemplate => {
            let mut parts = template.children();
            let entries = arena.alloc_slice_fill_copy(parts.count() / 2, (here, here));
            for entry in entries.iter_mut() {
                entry.0 = fill(scope, parts.take_one())?;
                let beside = here.at(anchor::split(entry.0.text()).1);
                entry.1 = fill_beside(scope, parts.take_one(), beside)?;
            }
            Ok(Value::Map(Map::in_place(entries)))
        }
        _ => template.constant(arena),
    }
}

fn splice<'a>(scope: Scope<'a>, template: Node<'a>, here: Value<'a>) -> Result<&'a str> {
    let mut text = String::with_capacity(template.text().len());
    for piece in template.children() {
        text += &json::printed(fill_beside(scope, piece, here)?)?;
    }
    Ok(scope.arena().alloc_str(&text))
}

fn evaluate<'a>(scope: Scope<'a>, variable: Node<'a>, here: Value<'a>) -> Result<Value<'a>> {
    let [written, code] = variable.parts();
    let written = written.text();
    let is_deleting = scope.operation == "DELETE";
    let expression = match code.op {
        Op::Current => return Ok(here),
        Op::Text | Op::Splice => Some(fill_beside(scope, code, here)?.text()),
        _ => (is_deleting && written.contains("request.object")).then_some(written),
    };
    let query = match expression {
        None => code,
        Some("@") => return Ok(here),
        Some(expression) if is_deleting => {
            scope.compiled(&expression.replace("request.object", "request.oldObject"))?
        }
        Some(expression) => scope.compiled(expression)?,
    };
    scope.query(query).map_err(|error| error.during(format_args!("{{{{ {written} }}}}")))
}
