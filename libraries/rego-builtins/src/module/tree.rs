//! The nodes of OPA's syntax tree.

use serde_json::{Value, json};

use crate::Term;
use crate::json::to_term;

pub fn node(kind: &str, value: impl Into<Value>) -> Value {
    Value::from_iter([("type", kind.into()), ("value", value.into())])
}

/// A call of the builtin with this dotted name.
pub fn call(name: &str, operands: impl IntoIterator<Item = Value>) -> Value {
    let path = name
        .split('.')
        .enumerate()
        .map(|(at, it)| node(if at == 0 { "var" } else { "string" }, it));
    node(
        "call",
        Value::from_iter([node("ref", Value::from_iter(path))].into_iter().chain(operands)),
    )
}

/// A line of a body. A call is written there as the bare list of its terms.
pub fn expression(mut term: Value) -> Value {
    let terms = if term["type"] == "call" { term["value"].take() } else { term };
    Value::from_iter([("index", json!(0)), ("terms", terms)])
}

pub fn is_scalar(term: &Value) -> bool {
    ["null", "boolean", "number", "string"].iter().any(|it| term["type"] == *it)
}

pub fn truth() -> Value {
    node("boolean", true)
}

/// The parts of a reference, or a variable as the only one.
pub fn path(mut term: Value) -> Option<Vec<Value>> {
    match (
        term["type"].as_str()?,
        term["value"].as_array().and_then(|all| all.first()).is_some_and(|it| it["type"] == "var"),
    ) {
        ("var", _) => Some(vec![term]),
        ("ref", true) => term["value"].as_array_mut().map(std::mem::take),
        _ => None,
    }
}

/// OPA sorts the items of a set and the keys of an object by this.
pub fn rank(term: &Value) -> Term<'static> {
    const KINDS: &str = "null boolean number string templatestring var ref array object set arraycomprehension objectcomprehension setcomprehension call";
    match term {
        Value::Array(items) => Term::Array(items.iter().map(rank).collect()),
        _ if term["type"].is_string() => {
            let kind = to_term(json!(KINDS.split(' ').position(|it| term["type"] == it)));
            Term::Array([kind, rank(&term["value"])].into_iter().collect())
        }
        other => to_term(other.clone()),
    }
}

pub fn set_unless_empty(holder: &mut Value, field: &str, items: Vec<Value>) {
    if !items.is_empty() {
        holder[field] = items.into();
    }
}
