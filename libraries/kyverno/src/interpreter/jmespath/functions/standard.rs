//! The functions that the JMESPath specification has.

use std::cmp::Ordering;

use tollgate_cel::Value::{self, Bool, Int, List, Null};

use super::{Call, Run, SOME};
use crate::interpreter::error::{Result, invalid};
use crate::interpreter::json::{self, Json, number};

pub fn named(name: &str) -> Option<(usize, Run)> {
    Some(match name {
        "abs" => (1, |call| Ok(number(call.number(0)?.abs()))),
        "ceil" => (1, |call| Ok(number(call.number(0)?.ceil()))),
        "floor" => (1, |call| Ok(number(call.number(0)?.floor()))),
        "avg" => (1, |call| {
            let sum: Option<f64> = call.items(0)?.iter().map(|item| item.as_number()).sum();
            let sum = sum
                .filter(|_| !call.arguments[0].items().is_empty())
                .ok_or_else(|| invalid("it takes some numbers"))?;
            Ok(number(sum / call.items(0)?.len() as f64))
        }),
        "contains" => (2, |call| match *call.arguments {
            [Value::String(text), part] => {
                Ok(Bool(part.as_text().is_some_and(|part| text.contains(part))))
            }
            _ => Ok(Bool(call.items(0)?.iter().any(|item| item.same(call.arguments[1])))),
        }),
        "starts_with" => (2, |call| Ok(Bool(call.text(0)?.starts_with(call.text(1)?)))),
        "ends_with" => (2, |call| Ok(Bool(call.text(0)?.ends_with(call.text(1)?)))),
        "join" => (2, |call| {
            let parts: Option<Vec<_>> = call.items(1)?.iter().map(|item| item.as_text()).collect();
            call.string(parts.ok_or_else(|| invalid("it joins only strings"))?.join(call.text(0)?))
        }),
        "keys" => (1, |call| {
            let entries = call.object(0)?.entries();
            Ok(List(call.arena.alloc_slice_fill_iter(entries.iter().map(|entry| entry.0))))
        }),
        "values" => (1, |call| call.list(call.object(0)?.members().map(|(_, value)| value))),
        "length" => (1, |call| match call.arguments[0] {
            Value::String(text) => Ok(Int(text.chars().count() as i64)),
            Value::Map(map) => Ok(Int(map.entries().len() as i64)),
            _ => Ok(Int(call.items(0)?.len() as i64)),
        }),
        "map" => (2, |call| call.items(0).map(|_| call.arguments[1])),
        "max" => (1, |call| best(call, Ordering::Greater)),
        "max_by" => (2, |call| best(call, Ordering::Greater)),
        "min" => (1, |call| best(call, Ordering::Less)),
        "min_by" => (2, |call| best(call, Ordering::Less)),
        "sort" => (1, sort),
        "sort_by" => (2, sort),
        "merge" => (SOME, |call| {
            let objects: Result<Vec<_>> =
                (0..call.arguments.len()).map(|at| call.object(at)).collect();
            Ok(json::map(objects?.into_iter().flat_map(Json::members), call.arena))
        }),
        "not_null" => {
            (SOME, |call| Ok(call.arguments.iter().find(|it| !it.is_null()).map_or(Null, |it| *it)))
        }
        "reverse" => (1, |call| match call.arguments[0] {
            Value::String(text) => call.string(text.chars().rev().collect::<String>()),
            _ => call.list(call.items(0)?.iter().rev().copied()),
        }),
        "to_array" => (1, |call| {
            if let list @ List(_) = call.arguments[0] {
                Ok(list)
            } else {
                call.list([call.arguments[0]])
            }
        }),
        "to_string" => (1, |call| call.string(json::printed(call.arguments[0])?)),
        "to_number" => (1, |call| {
            let read =
                call.arguments[0].as_number().or_else(|| call.arguments[0].as_text()?.parse().ok());
            Ok(read.filter(|it| it.is_finite()).map_or(Null, number))
        }),
        "type" => (1, |call| Ok(Value::String(type_name(call.arguments[0])))),
        _ => return None,
    })
}

pub fn type_name(value: Value) -> &'static str {
    match value {
        Null => "null",
        Bool(_) => "boolean",
        Value::String(_) => "string",
        List(_) => "array",
        Value::Map(_) => "object",
        _ => "number",
    }
}

/// Each item with its key, which is the item itself unless keys are given.
fn keyed<'a>(call: Call<'a, '_>) -> Result<Vec<(Value<'a>, Value<'a>)>> {
    let items = call.items(0)?;
    let keys = call.items(call.arguments.len() - 1)?;
    let are_all = |name| keys.iter().all(|key| type_name(*key) == name);
    if !(are_all("number") || are_all("string") || (items.len() == 1 && call.arguments.len() == 2))
    {
        return Err(invalid("it orders only numbers, or only strings"));
    }
    Ok(items.iter().copied().zip(keys.iter().copied()).collect())
}

fn order(a: Value, b: Value) -> Ordering {
    a.as_number()
        .zip(b.as_number())
        .map_or_else(|| a.text().cmp(b.text()), |(a, b)| a.total_cmp(&b))
}

fn best<'a>(call: Call<'a, '_>, better: Ordering) -> Result<Value<'a>> {
    let best = keyed(call)?
        .into_iter()
        .reduce(|best, next| if order(next.1, best.1) == better { next } else { best });
    Ok(best.map_or(Null, |(item, _)| item))
}

fn sort<'a>(call: Call<'a, '_>) -> Result<Value<'a>> {
    let mut keyed = keyed(call)?;
    keyed.sort_by(|a, b| order(a.1, b.1));
    call.list(keyed.into_iter().map(|(item, _)| item))
}
