//! This module puts values in the place of `{{ variables }}`.
//!
//! Unlike in Kyverno, a value is never searched for variables itself. So what a user writes in an
//! object stays text.

use tollgate_cel::Value;

use super::error::Result;
use super::json::{self, Json};
use super::pattern::anchor;
use super::scope::Scope;
use super::template::{Piece, pieces};
use crate::document;

pub fn fill<'a>(scope: Scope<'a>, value: Option<&'a document::Json>) -> Result<Value<'a>> {
    fill_beside(scope, json::open(value, scope.arena())?, Value::Null)
}

pub fn fill_text<'a>(scope: Scope<'a>, text: &'a str) -> Result<&'a str> {
    Ok(match fill_beside(scope, Value::String(text), Value::Null)? {
        Value::Null => "",
        Value::String(text) => text,
        other => scope.arena().alloc_str(&json::printed(other)?),
    })
}

/// The same for a text that does not outlive the scope.
pub fn fill_copy(scope: Scope, text: &str) -> Result<String> {
    fill_text(scope, scope.arena().alloc_str(text)).map(String::from)
}

/// `here` is what the object has at the place of `value`, for which `{{ @ }}` stands.
pub fn fill_beside<'a>(scope: Scope<'a>, value: Value<'a>, here: Value<'a>) -> Result<Value<'a>> {
    Ok(match value {
        _ if !has_any(value) => value,
        Value::String(text) => match Vec::from_iter(pieces(text))[..] {
            // A text that is one variable keeps that variable's type.
            [Piece::Variable(expression)] => evaluate(scope, expression, here)?,
            _ => Value::String(splice(scope, text, here)?),
        },
        Value::List(items) => {
            let each = |(at, item): (usize, &Value<'a>)| {
                fill_beside(scope, *item, here.items().get(at).map_or(Value::Null, |it| *it))
            };
            json::list(
                items.iter().enumerate().map(each).collect::<Result<Vec<_>>>()?,
                scope.arena(),
            )
        }
        _ => {
            let each = |(key, member): (&'a str, _)| {
                let key = splice(scope, key, Value::Null)?;
                Ok((key, fill_beside(scope, member, here.at(anchor::split(key).1))?))
            };
            json::map(value.members().map(each).collect::<Result<Vec<_>>>()?, scope.arena())
        }
    })
}

fn has_any(value: Value) -> bool {
    value.text().contains(['{', '\\'])
        || value.items().iter().any(|item| has_any(*item))
        || value.members().any(|(key, member)| key.contains('{') || has_any(member))
}

fn splice<'a>(scope: Scope<'a>, text: &'a str, here: Value<'a>) -> Result<&'a str> {
    if !text.contains(['{', '\\']) {
        return Ok(text);
    }
    let mut out = String::new();
    for piece in pieces(text) {
        match piece {
            Piece::Text(text) => out += &text.replace("\\$(", "$("),
            Piece::Variable(expression) => {
                out += &json::printed(evaluate(scope, expression, here)?)?
            }
        }
    }
    Ok(scope.arena().alloc_str(&out))
}

fn evaluate<'a>(scope: Scope<'a>, written: &'a str, here: Value<'a>) -> Result<Value<'a>> {
    let mut expression = splice(scope, written, here)?;
    if expression == "@" {
        return Ok(here);
    } else if scope.operation == "DELETE" {
        expression =
            scope.arena().alloc_str(&expression.replace("request.object", "request.oldObject"));
    }
    scope.query(expression).map_err(|error| error.during(format_args!("{{{{ {written} }}}}")))
}
