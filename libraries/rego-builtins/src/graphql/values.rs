//! This module checks the arguments and directives in an operation, and notes the variables used.

use std::collections::BTreeSet;

use serde_json::Value;

use super::schema::Schema;
use super::tree::{
    BLOCK_STRING, BOOLEAN, ENUM, FLOAT, INT, LIST, NULL, OBJECT, STRING, VARIABLE, are_unique,
    find, has_compatible_items, is_non_null, is_required, list, name, named_type, text,
};

const OWN_SCALARS: [&str; 5] = ["Int", "Float", "String", "Boolean", "ID"];

pub struct Values<'a> {
    pub schema: &'a Schema,
    /// The definitions of the operation's variables.
    pub variables: &'a [Value],
    pub used: BTreeSet<&'a str>,
}

/// Whether a variable, an argument or an input field has a value if it is not given.
fn has_default(node: &Value) -> bool {
    node.get("DefaultValue").is_some_and(|value| value["Kind"] != NULL)
}

impl<'a> Values<'a> {
    pub fn has_valid_directives(&mut self, node: &'a Value, location: &str) -> bool {
        let mut seen = BTreeSet::new();
        list(&node["Directives"]).iter().all(|used| {
            let Some(definition) = self.schema.directive(name(used)) else { return false };
            (seen.insert(name(used)) || definition["IsRepeatable"] == true)
                && list(&definition["Locations"]).iter().any(|it| it == location)
                && self.are_valid(&used["Arguments"], &definition["Arguments"])
        })
    }

    /// Checks a list of arguments, or of an object's members, against the list that defines them.
    pub fn are_valid(&mut self, given: &'a Value, defined: &Value) -> bool {
        let is_missing = |input: &Value| is_required(input) && find(given, name(input)).is_none();
        are_unique(given, "Name")
            && !list(defined).iter().any(is_missing)
            && list(given).iter().all(|member| {
                find(defined, name(member)).is_some_and(|input| {
                    self.fits(&member["Value"], &input["Type"], has_default(input))
                })
            })
    }

    /// `has_fallback` says whether the place has a default, so that a variable may be absent.
    pub fn fits(&mut self, value: &'a Value, wanted: &Value, has_fallback: bool) -> bool {
        let Some(definition) = self.schema.get(named_type(wanted)) else { return false };
        let is_among = |names: &[&str]| names.contains(&name(definition));
        let raw = text(&value["Raw"]);
        match value["Kind"].as_u64().unwrap_or(VARIABLE) {
            VARIABLE => self.variable(value).is_some_and(|variable| {
                let is_present =
                    is_non_null(&variable["Type"]) || has_default(variable) || has_fallback;
                has_compatible_items(&variable["Type"], wanted)
                    && (is_present || !is_non_null(wanted))
            }),
            NULL => !is_non_null(wanted),
            LIST if let Some(item) = wanted.get("Elem") => {
                list(&value["Children"]).iter().all(|child| self.fits(&child["Value"], item, false))
            }
            _ if definition["Kind"] == "SCALAR" && !is_among(&OWN_SCALARS) => {
                self.is_well_formed(value)
            }
            INT => is_among(&["Int", "Float", "ID"]) && raw.parse::<i64>().is_ok(),
            FLOAT => is_among(&["Float"]) && raw.parse().is_ok_and(f64::is_finite),
            STRING | BLOCK_STRING => is_among(&["String", "ID"]),
            BOOLEAN => is_among(&["Boolean"]),
            ENUM => find(&definition["EnumValues"], raw).is_some(),
            OBJECT => {
                self.are_valid(&value["Children"], &definition["Fields"])
                    && (find(&definition["Directives"], "oneOf").is_none()
                        || self.has_one_member(value))
            }
            _ => false,
        }
    }

    /// A schema's own scalar takes any value.
    fn is_well_formed(&mut self, value: &'a Value) -> bool {
        (value["Kind"] != VARIABLE || self.variable(value).is_some())
            && (value["Kind"] != OBJECT || are_unique(&value["Children"], "Name"))
            && list(&value["Children"]).iter().all(|child| self.is_well_formed(&child["Value"]))
    }

    /// Whether an object has exactly one member, which cannot be null.
    fn has_one_member(&mut self, object: &'a Value) -> bool {
        let [member] = list(&object["Children"]) else { return false };
        match member["Value"]["Kind"].as_u64() {
            Some(VARIABLE) => {
                self.variable(&member["Value"]).is_some_and(|it| is_non_null(&it["Type"]))
            }
            kind => kind != Some(NULL),
        }
    }

    fn variable(&mut self, value: &'a Value) -> Option<&'a Value> {
        self.used.insert(text(&value["Raw"]));
        self.variables.iter().find(|variable| variable["Variable"] == value["Raw"])
    }
}
