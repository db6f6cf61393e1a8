//! The builtins on arrays, sets and objects.

use super::{Call, Outcome, numbers};
use crate::value::{Object, Set, Value};

pub fn count<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let count = match &call[0] {
        Value::String(text) => text.chars().count(),
        Value::Object(object) => match object.remote() {
            Some(remote) => remote.members().count(),
            None => object.entries().len(),
        },
        other => other.items()?.len(),
    };
    Some(count.into())
}

pub fn sort<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let mut items = call[0].items()?.to_vec();
    items.sort();
    Some(Value::array(items))
}

/// `item in collection`
pub fn has_member<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let is_member = match &call[1] {
        Value::Array(array) => array.items().contains(&call[0]),
        Value::Set(set) => set.contains(&call[0]),
        Value::Object(object) => object.entries().iter().any(|(_, value)| *value == call[0]),
        _ => false,
    };
    Some(is_member.into())
}

/// `key, value in collection`, which OPA finds false of any set.
pub fn has_entry<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let is_set = matches!(call[2], Value::Set(_));
    Some((!is_set && call[2].get(&call[0]).as_ref() == Some(&call[1])).into())
}

pub fn flatten<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let items = call[0].as_array()?.iter();
    Some(Value::array(
        items.flat_map(|it| it.as_array().unwrap_or(std::slice::from_ref(it))).cloned(),
    ))
}

pub fn slice<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let items = call[0].as_array()?;
    let end = call[2].as_i64()?.clamp(0, items.len() as i64);
    let start = call[1].as_i64()?.clamp(0, end);
    Some(Value::array(items[start as usize..end as usize].to_vec()))
}

fn set<'v, 'a>(value: &'v Value<'a>) -> Option<&'v Set<'a>> {
    if let Value::Set(set) = value { Some(set) } else { None }
}

pub fn minus<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    if call[0].is_number() { numbers::subtract(&call[0], &call[1]) } else { difference(call) }
}

pub fn difference<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let removed = set(&call[1])?;
    Some(Value::set(set(&call[0])?.items().iter().filter(|it| !removed.contains(it)).cloned()))
}

pub fn intersection<'a>(sets: &[Value<'a>]) -> Outcome<'a> {
    let sets: Vec<_> = sets.iter().map(set).collect::<Option<_>>()?;
    let first = sets.first().map_or(&[][..], |it| it.items()).iter();
    Some(Value::set(first.filter(|item| sets[1..].iter().all(|it| it.contains(item))).cloned()))
}

pub fn union<'a>(sets: &[Value<'a>]) -> Outcome<'a> {
    let sets: Vec<_> = sets.iter().map(set).collect::<Option<_>>()?;
    Some(Value::set(sets.into_iter().flat_map(Set::items).cloned()))
}

pub fn of_sets<'a>(call: &Call<'_, 'a>, combine: fn(&[Value<'a>]) -> Outcome<'a>) -> Outcome<'a> {
    combine(set(&call[0])?.items())
}

pub fn get<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    call[0].as_object()?;
    let found = match call[1].as_array() {
        Some(path) => path.iter().try_fold(call[0].clone(), |value, key| value.step(key)),
        None => call[0].step(&call[1]),
    };
    Some(found.filter(Value::exists).unwrap_or_else(|| call[2].clone()))
}

pub fn keys<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let object = call[0].as_object()?;
    Some(match object.remote() {
        Some(remote) => Value::set(remote.members().map(|(key, _)| key)),
        None => Value::set(object.entries().iter().map(|(key, _)| key.clone())),
    })
}

/// `object.filter` keeps the listed keys, and `object.remove` the others.
pub fn select<'a>(call: &Call<'_, 'a>, keeps_listed: bool) -> Outcome<'a> {
    let listed: Set = match &call[1] {
        Value::Object(object) => object.entries().iter().map(|(key, _)| key.clone()).collect(),
        other => other.items()?.iter().cloned().collect(),
    };
    let entries = call[0].as_object()?.entries().iter();
    Some(Value::object(entries.filter(|(key, _)| listed.contains(key) == keeps_listed).cloned()))
}

pub fn union_of_objects<'a>(objects: &[Value<'a>]) -> Outcome<'a> {
    let Some((first, rest)) = objects.split_first() else { return Some(Value::object([])) };
    let mut all = first.as_object()?.clone();
    for object in rest {
        all = merged(&all, object.as_object()?);
    }
    Some(Value::Object(all))
}

/// Objects under the same key are merged too. Otherwise `over` wins.
pub fn merged<'a>(under: &Object<'a>, over: &Object<'a>) -> Object<'a> {
    let winners = over.entries().iter().map(|(key, value)| match (under.get(key), value) {
        (Some(Value::Object(a)), Value::Object(b)) => (key.clone(), Value::Object(merged(a, b))),
        _ => (key.clone(), value.clone()),
    });
    under.entries().iter().cloned().chain(winners).collect()
}

pub fn subset<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    match (&call[0], &call[1]) {
        (Value::Array(array), Value::Set(set)) => {
            // OPA counts the array's items that are in the set, repeated ones too.
            let mut unmatched = set.items().len();
            let is_subset = array.items().iter().any(|item| {
                unmatched -= usize::from(set.contains(item));
                unmatched == 0
            });
            Some(is_subset.into())
        }
        (whole, part) => includes(whole, part).map(Value::Bool),
    }
}

/// None unless both are collections of one type.
fn includes<'a>(whole: &Value<'a>, part: &Value<'a>) -> Option<bool> {
    Some(match (whole, part) {
        (Value::Set(whole), Value::Set(part)) => part.items().iter().all(|it| whole.contains(it)),
        (Value::Array(whole), Value::Array(part)) => {
            let part = part.items();
            part.is_empty() || whole.items().windows(part.len()).any(|run| run == part)
        }
        (Value::Object(whole), Value::Object(part)) => part.entries().iter().all(|(key, value)| {
            whole.get(key).is_some_and(|own| includes(own, value).unwrap_or_else(|| own == value))
        }),
        _ => return None,
    })
}
