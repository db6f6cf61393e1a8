//! `json.filter`, `json.remove` and `json.patch`, which address a value by paths.

use tollgate_kubernetes::pointer;

use super::{Call, Outcome};
use crate::value::Value;

type Path<'a> = Vec<Value<'a>>;

/// A path is an array of keys, or a JSON Pointer whose first slash may be left out.
fn path<'a>(value: &Value<'a>) -> Option<Path<'a>> {
    match value.as_str() {
        Some("") => Some(Vec::new()),
        Some(text) => {
            let keys = text.trim_start_matches('/').split('/');
            Some(keys.map(|key| pointer::unescape(key).to_string().into()).collect())
        }
        None => value.as_array().map(<[_]>::to_vec),
    }
}

/// `json.filter` keeps what the paths lead to, and `json.remove` the rest.
pub fn select<'a>(call: &Call<'_, 'a>, keeps_listed: bool) -> Outcome<'a> {
    call[0].as_object()?;
    let paths: Vec<_> = call[1].items()?.iter().map(path).collect::<Option<_>>()?;
    let paths: Vec<_> = paths.iter().map(Vec::as_slice).filter(|it| !it.is_empty()).collect();
    Some(selected(&call[0], &paths, keeps_listed))
}

fn selected<'a>(value: &Value<'a>, paths: &[&[Value<'a>]], keeps_listed: bool) -> Value<'a> {
    let member = |key: &Value<'a>, member: &Value<'a>| {
        let below: Vec<_> = paths.iter().filter(|it| it[0] == *key).map(|it| &it[1..]).collect();
        let is_listed = below.iter().any(|rest| rest.is_empty());
        if is_listed || below.is_empty() {
            return (is_listed == keeps_listed).then(|| member.clone());
        }
        Some(selected(member, &below, keeps_listed))
    };
    match value {
        Value::Array(array) => {
            let items = array.items().iter().enumerate();
            Value::array(items.filter_map(|(index, item)| member(&index.to_string().into(), item)))
        }
        Value::Object(object) => {
            let entries = object.entries().iter();
            Value::object(entries.filter_map(|(key, it)| Some((key.clone(), member(key, it)?))))
        }
        Value::Set(set) => Value::set(set.items().iter().filter_map(|item| member(item, item))),
        _ => value.clone(),
    }
}

pub fn patch<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    call[1].as_array()?.iter().try_fold(call[0].clone(), |document, operation| {
        let target = path(operation.field("path")?)?;
        let from = || path(operation.field("from")?);
        let value = || operation.field("value").cloned();
        match operation.field("op")?.as_str()? {
            "add" => edited(&document, &target, Some(value()?)),
            "remove" => edited(&document, &target, None),
            "replace" if target.is_empty() => value(),
            "replace" => edited(&edited(&document, &target, None)?, &target, Some(value()?)),
            "move" => {
                let moved = found(&document, &from()?)?;
                edited(&edited(&document, &from()?, None)?, &target, Some(moved))
            }
            "copy" => edited(&document, &target, Some(found(&document, &from()?)?)),
            "test" => (found(&document, &target)? == value()?).then_some(document),
            _ => None,
        }
    })
}

/// An index is a number, its digits, or `-` for the end.
fn index(key: &Value, length: usize) -> Option<usize> {
    match key.as_str() {
        Some("-") => Some(length),
        Some(digits) => digits.parse().ok().filter(|index: &usize| index.to_string() == digits),
        None => key.as_i64()?.try_into().ok(),
    }
}

fn member<'a>(value: &Value<'a>, key: &Value<'a>) -> Outcome<'a> {
    match value.as_array() {
        Some(items) => items.get(index(key, items.len())?).cloned(),
        None => value.get(key),
    }
}

fn found<'a>(document: &Value<'a>, path: &[Value<'a>]) -> Outcome<'a> {
    path.iter().try_fold(document.clone(), |value, key| member(&value, key))
}

/// Adds `new` at the path, or for None removes what is there.
fn edited<'a>(document: &Value<'a>, path: &[Value<'a>], new: Option<Value<'a>>) -> Outcome<'a> {
    let Some((key, rest)) = path.split_first() else { return new };
    let adds_here = rest.is_empty() && new.is_some();
    let old = if adds_here { None } else { Some(member(document, key)?) };
    let new = match &old {
        Some(old) if !rest.is_empty() => Some(edited(old, rest, new)?),
        _ => new,
    };
    match document {
        Value::Object(object) => Some(Value::Object(object.with(key, new))),
        Value::Array(array) => {
            let items = array.items();
            let (before, after) = items.split_at_checked(index(key, items.len())?)?;
            let after = after.iter().skip(old.is_some().into());
            Some(Value::array(before.iter().chain(&new).chain(after).cloned()))
        }
        Value::Set(_) if adds_here && new.as_ref() != Some(key) => None,
        Value::Set(set) => {
            Some(Value::set(set.items().iter().filter(|it| *it != key).cloned().chain(new)))
        }
        _ => None,
    }
}
