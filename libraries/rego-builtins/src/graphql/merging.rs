//! This module checks that the fields which share a key in a response can be merged into one.
//!
//! It takes selections that are otherwise valid, and so have no cycle of fragments.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::schema::{Schema, is_leaf};
use super::tree::{find, is_non_null, list, name, named_type, text};

pub struct Merging<'a> {
    pub schema: &'a Schema,
    /// The list of the document's fragments.
    pub fragments: &'a Value,
}

/// A field that is selected from a type.
#[derive(Clone, Copy)]
pub struct Selected<'a> {
    pub field: &'a Value,
    parent: &'a Value,
    definition: &'a Value,
}

/// The fields under each key of the response.
pub type Fields<'a> = BTreeMap<&'a str, Vec<Selected<'a>>>;

impl<'a> Merging<'a> {
    /// The fields that a node selects from a type, also through its fragments.
    pub fn fields(&self, node: &'a Value, parent: &'a Value) -> Fields<'a> {
        let mut fields = Fields::new();
        let mut spread = BTreeSet::new();
        let mut pending = vec![(node, parent)];
        while let Some((node, parent)) = pending.pop() {
            for field in list(&node["SelectionSet"]) {
                if let Some(alias) = field.get("Alias") {
                    let key = Some(text(alias)).filter(|it| !it.is_empty()).unwrap_or(name(field));
                    let definition = self.schema.field(parent, name(field));
                    let selected =
                        definition.map(|definition| Selected { field, parent, definition });
                    fields.entry(key).or_default().extend(selected);
                    continue;
                }
                let fragment = match field.get("TypeCondition") {
                    Some(_) => Some(field),
                    None => {
                        find(self.fragments, name(field)).filter(|_| spread.insert(name(field)))
                    }
                };
                let with_type = |it: &'a Value| {
                    (it, self.schema.get(text(&it["TypeCondition"])).unwrap_or(parent))
                };
                pending.extend(fragment.map(with_type));
            }
        }
        fields
    }

    /// Whether all the fields that a node selects can be merged.
    pub fn is_mergeable(&self, node: &'a Value, parent: &'a Value) -> bool {
        self.fields(node, parent).values().all(|same_key| {
            let mut each = same_key.iter().enumerate();
            each.all(|(at, first)| {
                same_key[..at].iter().all(|second| self.agree(*first, *second, false))
            })
        })
    }

    /// Fields that never apply to the same object only need results of the same shape.
    fn agree(&self, first: Selected<'a>, second: Selected<'a>, are_apart: bool) -> bool {
        let are_apart = are_apart
            || (name(first.parent) != name(second.parent)
                && first.parent["Kind"] == "OBJECT"
                && second.parent["Kind"] == "OBJECT");
        let is_same_call = name(first.field) == name(second.field)
            && are_same_members(&first.field["Arguments"], &second.field["Arguments"]);
        if !(are_apart || is_same_call)
            || !self.is_same_shape(&first.definition["Type"], &second.definition["Type"])
        {
            return false;
        }
        let [below_first, below_second] = [first, second].map(|it| {
            self.schema
                .type_of(it.definition)
                .map(|parent| self.fields(it.field, parent))
                .unwrap_or_default()
        });
        below_first.iter().all(|(key, firsts)| {
            let mut seconds = below_second.get(key).into_iter().flatten();
            seconds.all(|second| firsts.iter().all(|first| self.agree(*first, *second, are_apart)))
        })
    }

    fn is_same_shape(&self, first: &Value, second: &Value) -> bool {
        let is_leaf = |reference| self.schema.get(named_type(reference)).is_some_and(is_leaf);
        match (first.get("Elem"), second.get("Elem")) {
            (Some(first), Some(second)) => self.is_same_shape(first, second),
            (None, None) => {
                is_non_null(first) == is_non_null(second)
                    && (named_type(first) == named_type(second)
                        || !is_leaf(first)
                        || !is_leaf(second))
            }
            _ => false,
        }
    }
}

/// Compares two lists of named values in any order. As in OPA, it does not look inside a list or an
/// object.
fn are_same_members(first: &Value, second: &Value) -> bool {
    let has_twin = |member: &Value| {
        find(second, name(member)).is_some_and(|twin| {
            ["Kind", "Raw"].iter().all(|key| member["Value"][key] == twin["Value"][key])
        })
    };
    list(first).len() == list(second).len() && list(first).iter().all(has_twin)
}
