//! This module does to a Constraint's parameters what the API server does when it stores them.

use serde_json::Value;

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

/// The first value of a wrong type, on which a rule could be undefined and so allow everything.
pub fn mismatch(value: &Value, schema: &Value, path: &str) -> Option<String> {
    let fits = match schema["type"].as_str().filter(|_| !value.is_null()) {
        Some("array") => value.is_array(),
        Some("boolean") => value.is_boolean(),
        Some("integer") => value.is_i64(),
        Some("number") => value.is_number(),
        Some("object") => value.is_object(),
        Some("string") => value.is_string(),
        _ => true,
    };
    match value {
        _ if !fits => Some(format!("{path} must be of type {}", schema["type"])),
        Value::Array(items) => (0..)
            .zip(items)
            .find_map(|(at, it)| mismatch(it, &schema["items"], &format!("{path}[{at}]"))),
        Value::Object(members) => members.iter().find_map(|(name, member)| {
            let property =
                schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
            mismatch(member, property, &format!("{path}.{name}"))
        }),
        Value::Null => None,
        _ => schema["enum"]
            .as_array()
            .filter(|all| !all.contains(value))
            .map(|_| format!("{path} must be one of {}", schema["enum"])),
    }
}
