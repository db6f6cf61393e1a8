//! This module reads the nodes of OPA's tree, in which an empty list or a null is left out.

use std::collections::BTreeSet;

use serde_json::Value;

// The `Kind` of a value.
pub const VARIABLE: u64 = 0;
pub const INT: u64 = 1;
pub const FLOAT: u64 = 2;
pub const STRING: u64 = 3;
pub const BLOCK_STRING: u64 = 4;
pub const BOOLEAN: u64 = 5;
pub const NULL: u64 = 6;
pub const ENUM: u64 = 7;
pub const LIST: u64 = 8;
pub const OBJECT: u64 = 9;

const LISTS: &str = "Arguments Children Definitions Directives EnumValues Extensions Fields Fragments \
    Interfaces Locations OperationTypes Operations Schema SchemaExtension SelectionSet Types \
    VariableDefinitions";
const TEXTS: &str = "Alias Description Name NamedType Operation Raw TypeCondition Variable";

pub fn list(node: &Value) -> &[Value] {
    node.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(node: &Value) -> &str {
    node.as_str().unwrap_or_default()
}

pub fn name(node: &Value) -> &str {
    text(&node["Name"])
}

/// The item of a list that has this name.
pub fn find<'a>(items: &'a Value, wanted: &str) -> Option<&'a Value> {
    list(items).iter().find(|item| name(item) == wanted)
}

/// Whether no two items of a list have the same text under `key`.
pub fn are_unique(items: &Value, key: &str) -> bool {
    let mut seen = BTreeSet::new();
    list(items).iter().all(|item| seen.insert(text(&item[key])))
}

pub fn is_non_null(reference: &Value) -> bool {
    reference["NonNull"] == true
}

/// The name at the heart of a reference to a type, such as `Int` in `[Int!]`.
pub fn named_type(reference: &Value) -> &str {
    reference.get("Elem").map_or_else(|| text(&reference["NamedType"]), named_type)
}

/// Whether a value of the type `given` may stand where `wanted` is asked for.
pub fn is_compatible(given: &Value, wanted: &Value) -> bool {
    has_compatible_items(given, wanted) && (is_non_null(given) || !is_non_null(wanted))
}

/// As [`is_compatible`], but the value itself may be null.
pub fn has_compatible_items(given: &Value, wanted: &Value) -> bool {
    match (given.get("Elem"), wanted.get("Elem")) {
        (Some(given), Some(wanted)) => is_compatible(given, wanted),
        (None, None) => named_type(given) == named_type(wanted),
        _ => false,
    }
}

/// Whether an argument or an input field must be given.
pub fn is_required(input: &Value) -> bool {
    is_non_null(&input["Type"]) && input.get("DefaultValue").is_none()
}

pub fn prune(tree: &mut Value) {
    match tree {
        Value::Array(items) => items.iter_mut().for_each(prune),
        Value::Object(members) => members.retain(|_, member| {
            prune(member);
            !member.is_null() && member.as_array().is_none_or(|items| !items.is_empty())
        }),
        _ => {}
    }
}

/// Readies a tree that a policy gave, and says whether its lists and texts are such. As in OPA,
/// every selection is read back as a field.
pub fn read_back(tree: &mut Value) -> bool {
    let is_among = |names: &str, key: &str| names.split(' ').any(|name| name == key);
    match tree {
        Value::Array(items) => items.iter_mut().all(read_back),
        Value::Object(members) => members.iter_mut().all(|(key, member)| {
            let selections = member.as_array_mut().filter(|_| key == "SelectionSet");
            for selection in selections.into_iter().flatten().filter_map(Value::as_object_mut) {
                selection.entry("Alias").or_insert("".into());
            }
            (member.is_array() || !is_among(LISTS, key))
                && (member.is_string() || !is_among(TEXTS, key))
                && read_back(member)
        }),
        _ => true,
    }
}
