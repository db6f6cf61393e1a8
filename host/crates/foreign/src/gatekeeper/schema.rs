//! This module does to a Constraint's parameters what the API server does when it stores them.

use serde_json::Value;

use crate::Reason;
use crate::fields::only;

/// The keywords that are applied to parameters.
const APPLIED: [&str; 16] = [
    "additionalProperties",
    "default",
    "enum",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "items",
    "maxItems",
    "maxLength",
    "maximum",
    "minItems",
    "minLength",
    "minimum",
    "properties",
    "required",
    "type",
    "x-kubernetes-preserve-unknown-fields",
];
/// These describe a value, or only narrow which Constraints can be stored. None changes a verdict.
const PASSED_OVER: [&str; 22] = [
    "allOf",
    "anyOf",
    "description",
    "example",
    "externalDocs",
    "format",
    "maxProperties",
    "minProperties",
    "multipleOf",
    "not",
    "nullable",
    "oneOf",
    "pattern",
    "title",
    "uniqueItems",
    "x-kubernetes-embedded-resource",
    "x-kubernetes-int-or-string",
    "x-kubernetes-list-map-keys",
    "x-kubernetes-list-type",
    "x-kubernetes-map-type",
    "x-kubernetes-validations",
    "$schema",
];
const TYPES: [&str; 6] = ["array", "boolean", "integer", "number", "object", "string"];

/// What the API server does with a parameter that the schema does not list.
#[derive(Clone, Copy, PartialEq)]
pub enum Unlisted {
    /// Under a legacy schema.
    Kept,
    Refused,
}

/// Refuses a keyword or a type that no schema has. `prefix` is its path, with a dot after it.
pub fn check(schema: &Value, prefix: &str) -> Result<(), Reason> {
    only(schema, prefix, &[&APPLIED[..], &PASSED_OVER[..]].concat())?;
    if let Some(name) = schema["type"].as_str().filter(|name| !TYPES.contains(name)) {
        let all = TYPES.join(", ");
        return Err(Reason::Invalid(format!("{prefix}type: {name:?} is none of {all}")));
    }
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        if !property.is_object() && !property.is_null() {
            return Err(Reason::Invalid(format!("{prefix}properties.{name}: it is no schema")));
        }
        check(property, &format!("{prefix}properties.{name}."))?;
    }
    for keyword in ["allOf", "anyOf", "oneOf"] {
        for (index, each) in schema[keyword].as_array().into_iter().flatten().enumerate() {
            check(each, &format!("{prefix}{keyword}[{index}]."))?;
        }
    }
    for keyword in
        ["items", "additionalProperties", "not"].into_iter().filter(|it| schema[it].is_object())
    {
        check(&schema[keyword], &format!("{prefix}{keyword}."))?;
    }
    Ok(())
}

pub fn fill_defaults(value: &mut Value, schema: &Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|it| fill_defaults(it, &schema["items"])),
        Value::Object(members) => {
            for (name, property) in schema["properties"].as_object().into_iter().flatten() {
                if let Some(default) = property.get("default")
                    && members.get(name).is_none_or(Value::is_null)
                {
                    members.insert(name.clone(), default.clone());
                }
            }
            for (name, member) in members {
                let property = schema["properties"].get(name);
                fill_defaults(member, property.unwrap_or(&schema["additionalProperties"]));
            }
        }
        _ => {}
    }
}

/// The first value that does not fit. A rule could be undefined on it, and so allow everything.
pub fn mismatch(value: &Value, schema: &Value, path: &str, unlisted: Unlisted) -> Option<String> {
    if value.is_null() {
        return None;
    } else if let Some(demand) = unmet_demand(value, schema) {
        return Some(format!("{path} must {demand}"));
    }
    let is_closed = unlisted == Unlisted::Refused
        && schema["properties"].is_object()
        && [Value::Null, false.into()].contains(&schema["additionalProperties"])
        && schema["x-kubernetes-preserve-unknown-fields"] != true;
    match value {
        Value::Array(items) => items.iter().enumerate().find_map(|(at, item)| {
            mismatch(item, &schema["items"], &format!("{path}[{at}]"), unlisted)
        }),
        Value::Object(members) => members.iter().find_map(|(name, member)| {
            let path = format!("{path}.{name}");
            match schema["properties"].get(name) {
                Some(property) => mismatch(member, property, &path, unlisted),
                None if is_closed => Some(format!("{path}: its template has no such parameter")),
                None => mismatch(member, &schema["additionalProperties"], &path, unlisted),
            }
        }),
        _ => None,
    }
}

/// What the schema asks of the value itself, and does not get.
fn unmet_demand(value: &Value, schema: &Value) -> Option<String> {
    let fits = match schema["type"].as_str() {
        Some("array") => value.is_array(),
        Some("boolean") => value.is_boolean(),
        Some("integer") => value.is_i64(),
        Some("number") => value.is_number(),
        Some("object") => value.is_object(),
        Some("string") => value.is_string(),
        _ => true,
    };
    if !fits {
        return Some(format!("be of type {}", schema["type"]));
    } else if schema["enum"].as_array().is_some_and(|all| !all.contains(value)) {
        return Some(format!("be one of {}", schema["enum"]));
    }
    let (size, least, most) = match value {
        Value::Array(items) => (items.len() as f64, "minItems", "maxItems"),
        Value::String(text) => (text.chars().count() as f64, "minLength", "maxLength"),
        Value::Number(number) => (number.as_f64()?, "minimum", "maximum"),
        Value::Object(members) => {
            let mut required = schema["required"].as_array()?.iter().filter_map(Value::as_str);
            return required
                .find(|name| !members.contains_key(*name))
                .map(|it| format!("have {it}"));
        }
        _ => return None,
    };
    let is_past = |bound: &str, exclusive: &str, is_beyond: fn(&f64, &f64) -> bool| {
        let is_exclusive = value.is_number() && schema[exclusive] == true;
        schema[bound].as_f64().is_some_and(|it| is_beyond(&size, &it) || is_exclusive && size == it)
    };
    let broken = (is_past(least, "exclusiveMinimum", f64::lt).then_some(least)).or(is_past(
        most,
        "exclusiveMaximum",
        f64::gt,
    )
    .then_some(most))?;
    Some(format!("keep to {broken}: {}", schema[broken]))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn parameters_that_the_api_server_would_not_store_are_named() {
        let schema = json!({"required": ["most"], "properties": {
            "most": {"type": "integer", "minimum": 0, "exclusiveMinimum": true, "maximum": 9},
            "names": {"type": "array", "maxItems": 1, "items": {"enum": ["a", "b"]}},
            "free": {"type": "object", "properties": {}, "x-kubernetes-preserve-unknown-fields": true},
        }});
        for (parameters, expected) in [
            (json!({"most": 9, "names": ["a"], "free": {"any": 1}}), None),
            (json!({}), Some("p must have most")),
            (json!({"most": "1"}), Some(r#"p.most must be of type "integer""#)),
            (json!({"most": 0}), Some("p.most must keep to minimum: 0")),
            (json!({"most": 10}), Some("p.most must keep to maximum: 9")),
            (json!({"most": 1, "names": ["a", "b"]}), Some("p.names must keep to maxItems: 1")),
            (json!({"most": 1, "names": ["c"]}), Some(r#"p.names[0] must be one of ["a","b"]"#)),
            (json!({"most": 1, "nmes": []}), Some("p.nmes: its template has no such parameter")),
        ] {
            let found = mismatch(&parameters, &schema, "p", Unlisted::Refused);
            assert_eq!(found.as_deref(), expected);
        }
        assert_eq!(mismatch(&json!({"most": 1, "nmes": []}), &schema, "p", Unlisted::Kept), None);
    }
}
