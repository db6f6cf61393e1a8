//! The nodes of OPA's syntax tree.

use serde_json::{Value, json};

use crate::Term;
use crate::json::{self, to_term};

/// In the order in which OPA sorts terms.
const KINDS: [&str; 14] = [
    "null",
    "boolean",
    "number",
    "string",
    "templatestring",
    "var",
    "ref",
    "array",
    "object",
    "set",
    "arraycomprehension",
    "objectcomprehension",
    "setcomprehension",
    "call",
];

pub fn node(kind: &str, value: impl Into<Value>) -> Value {
    Value::from_iter([("type", kind.into()), ("value", value.into())])
}

pub fn scalar(value: &Term) -> Value {
    match value {
        Term::Null => node("null", json!({})),
        _ => node(value.type_name(), json::of(value)),
    }
}

/// The parts of a name such as `a.b.c`.
pub fn path<'n>(names: impl IntoIterator<Item = &'n str>) -> Value {
    let part = |(index, name)| node(if index == 0 { "var" } else { "string" }, name);
    names.into_iter().enumerate().map(part).collect()
}

pub fn call<'n>(name: impl IntoIterator<Item = &'n str>, operands: Vec<Value>) -> Value {
    node("call", Value::from_iter([node("ref", path(name))].into_iter().chain(operands)))
}

/// A line of a body. A call is written there as the bare list of its terms.
pub fn expression(mut term: Value) -> Value {
    let terms = if term["type"] == "call" { term["value"].take() } else { term };
    Value::from_iter([("index", json!(0)), ("terms", terms)])
}

/// Sorts the members of a set or an object by their keys. Of two with one key, the last counts.
pub fn sorted(mut members: Vec<Value>, key: fn(&Value) -> &Value) -> Vec<Value> {
    members.reverse();
    members.sort_by_cached_key(|member| rank(key(member)));
    members.dedup_by_key(|member| rank(key(member)));
    members
}

fn rank(term: &Value) -> Term<'static> {
    match term {
        Value::Array(items) => Term::Array(items.iter().map(rank).collect()),
        _ if term["type"].is_string() => {
            let kind = to_term(json!(KINDS.iter().position(|it| term["type"] == *it)));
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
