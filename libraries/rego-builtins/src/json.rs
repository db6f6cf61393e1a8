//! This module converts between Rego's values and JSON trees, which most builtins here work on.

use serde_json::Value;

use crate::Term;

/// Sets become arrays, and keys become strings.
pub fn of(term: &Term) -> Value {
    match term {
        Term::Null => Value::Null,
        Term::Bool(value) => (*value).into(),
        Term::Int(number) => (*number).into(),
        Term::Decimal(digits) => digits.parse().unwrap_or_default(),
        Term::String(text) => (&**text).into(),
        Term::Array(array) => array.items().iter().map(of).collect(),
        Term::Set(set) => set.items().iter().map(of).collect(),
        Term::Object(object) => {
            let name = |key: &Term| key.as_str().map_or_else(|| key.to_json(), str::to_owned);
            object.entries().iter().map(|(key, value)| (name(key), of(value))).collect()
        }
    }
}

pub fn to_term<'a>(value: Value) -> Term<'a> {
    match value {
        Value::Null => Term::Null,
        Value::Bool(value) => Term::Bool(value),
        Value::Number(value) => number(value.to_string()),
        Value::String(text) => text.into(),
        Value::Array(items) => Term::Array(items.into_iter().map(to_term).collect()),
        Value::Object(members) => {
            Term::Object(members.into_iter().map(|(key, it)| (key.into(), to_term(it))).collect())
        }
    }
}

/// A number of any size, which a JSON tree could not hold exactly.
pub fn number<'a>(digits: String) -> Term<'a> {
    digits.parse().map_or_else(|_| Term::Decimal(digits.into()), Term::Int)
}

/// The object with one more field, or with that field replaced.
pub fn with_field<'a>(object: &Term<'a>, key: &str, value: Term<'a>) -> Term<'a> {
    let Term::Object(members) = object else { return object.clone() };
    let others = members.entries().iter().filter(|(own, _)| own.as_str() != Some(key));
    Term::Object(others.cloned().chain([(key.to_owned().into(), value)]).collect())
}
