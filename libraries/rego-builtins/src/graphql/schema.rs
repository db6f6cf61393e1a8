//! A `Schema` is a document of types that has been checked, with its extensions applied.

use std::collections::BTreeMap;

use serde_json::Value;

use super::parser::{LOCATIONS, parse_schema};
use super::tree::{
    NULL, are_unique, find, is_compatible, is_non_null, is_required, list, name, named_type, text,
};
use crate::error::{Stop, require};

/// Each operation, with the type that is its root in a schema that names none.
const DEFAULT_ROOTS: [(&str, &str); 3] =
    [("query", "Query"), ("mutation", "Mutation"), ("subscription", "Subscription")];

#[derive(Default)]
pub struct Schema {
    types: BTreeMap<String, Value>,
    directives: BTreeMap<String, Value>,
    /// The name of the type that each operation starts from.
    roots: BTreeMap<String, String>,
    /// A list of the fields that no type lists, such as `__typename`.
    implicit_fields: Value,
}

pub fn is_input(definition: &Value) -> bool {
    is_leaf(definition) || definition["Kind"] == "INPUT_OBJECT"
}

pub fn is_leaf(definition: &Value) -> bool {
    definition["Kind"] == "SCALAR" || definition["Kind"] == "ENUM"
}

/// Names that start with two underscores are GraphQL's own.
fn is_free_name(node: &Value) -> bool {
    !name(node).starts_with("__")
}

impl Schema {
    pub fn new(document: &Value) -> Result<Self, Stop> {
        let prelude = include_str!("prelude.graphql");
        let prelude =
            parse_schema(&format!("{prelude} enum __DirectiveLocation {{ {LOCATIONS} }}"))?;
        let mut schema = Self::default();
        schema.add_definitions(&prelude)?;
        schema.implicit_fields =
            schema.types.remove("__Implicit").unwrap_or_default()["Fields"].take();
        schema.add_definitions(document)?;
        require(list(&document["Definitions"]).iter().all(is_free_name))?;
        for extension in list(&document["Extensions"]) {
            schema.extend(extension)?;
        }
        for directive in list(&prelude["Directives"]).iter().chain(list(&document["Directives"])) {
            // A schema may declare GraphQL's own directives again.
            let is_new =
                schema.directives.insert(name(directive).into(), directive.clone()).is_none();
            require(is_new || find(&prelude["Directives"], name(directive)).is_some())?;
        }
        schema.add_roots(document)?;
        require(schema.types.values().all(|definition| schema.is_valid_type(definition)))?;
        require(schema.directives.values().all(|directive| schema.is_valid_directive(directive)))?;
        Ok(schema)
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.types.get(name)
    }

    /// The definition of the type of a field, an argument or a variable.
    pub fn type_of(&self, node: &Value) -> Option<&Value> {
        self.get(named_type(&node["Type"]))
    }

    pub fn directive(&self, name: &str) -> Option<&Value> {
        self.directives.get(name)
    }

    pub fn root(&self, operation: &str) -> Option<&Value> {
        self.get(self.roots.get(operation)?)
    }

    pub fn field<'a>(&'a self, parent: &'a Value, field: &str) -> Option<&'a Value> {
        let is_query = self.roots.get("query").is_some_and(|root| root == name(parent));
        let implicit =
            find(&self.implicit_fields, field).filter(|_| is_query || field == "__typename");
        implicit.or_else(|| find(&parent["Fields"], field))
    }

    /// The types that an object of this type may turn out to have.
    pub fn possible_types<'a>(&'a self, definition: &'a Value) -> Vec<&'a str> {
        let implements = |other: &&Value| list(&other["Interfaces"]).contains(&definition["Name"]);
        match text(&definition["Kind"]) {
            "OBJECT" => vec![name(definition)],
            "UNION" => list(&definition["Types"]).iter().map(text).collect(),
            "INTERFACE" => self.types.values().filter(implements).map(name).collect(),
            _ => Vec::new(),
        }
    }

    fn add_definitions(&mut self, document: &Value) -> Result<(), Stop> {
        for definition in list(&document["Definitions"]) {
            require(definition.is_object())?;
            require(self.types.insert(name(definition).into(), definition.clone()).is_none())?;
        }
        Ok(())
    }

    /// As in OPA, extending a type that is not there defines it.
    fn extend(&mut self, extension: &Value) -> Result<(), Stop> {
        let Some(definition) = self.types.get_mut(name(extension)) else {
            self.types.insert(name(extension).into(), extension.clone());
            return require(extension.is_object() && is_free_name(extension));
        };
        for key in ["Directives", "Interfaces", "Fields", "Types", "EnumValues"] {
            definition[key] = [list(&definition[key]), list(&extension[key])].concat().into();
        }
        require(definition["Kind"] == extension["Kind"])
    }

    fn add_roots(&mut self, document: &Value) -> Result<(), Stop> {
        let declared = list(&document["Schema"]);
        require(declared.len() <= 1)?;
        if declared.is_empty() {
            self.roots
                .extend(DEFAULT_ROOTS.map(|(operation, root)| (operation.into(), root.into())));
        }
        for declaration in declared.iter().chain(list(&document["SchemaExtension"])) {
            require(self.has_valid_directives(declaration, "SCHEMA"))?;
            for root in list(&declaration["OperationTypes"]) {
                require(self.get(text(&root["Type"])).is_some())?;
                self.roots.insert(text(&root["Operation"]).into(), text(&root["Type"]).into());
            }
        }
        Ok(())
    }

    fn is_valid_type(&self, definition: &Value) -> bool {
        let kind = text(&definition["Kind"]);
        let fields = list(&definition["Fields"]);
        let has_valid_members = match kind {
            "OBJECT" | "INTERFACE" => {
                !fields.is_empty() && fields.iter().all(|it| self.is_valid_field(it))
            }
            "INPUT_OBJECT" => {
                !fields.is_empty()
                    && fields.iter().all(|it| self.is_valid_input(it, "INPUT_FIELD_DEFINITION"))
            }
            "ENUM" => {
                let values = list(&definition["EnumValues"]);
                let is_valid = |value| {
                    !["true", "false", "null"].contains(&name(value))
                        && self.has_valid_directives(value, "ENUM_VALUE")
                };
                !values.is_empty() && values.iter().all(is_valid)
            }
            "UNION" => {
                let is_object =
                    |member| self.get(text(member)).is_some_and(|it| it["Kind"] == "OBJECT");
                list(&definition["Types"]).iter().all(is_object)
            }
            _ => true,
        };
        let implements =
            |interface| self.get(text(interface)).is_some_and(|it| self.implements(definition, it));
        has_valid_members
            && are_unique(&definition["Fields"], "Name")
            && list(&definition["Interfaces"]).iter().all(implements)
            && self.has_valid_directives(definition, kind)
    }

    fn is_valid_field(&self, field: &Value) -> bool {
        is_free_name(field)
            && self.type_of(field).is_some_and(|it| it["Kind"] != "INPUT_OBJECT")
            && list(&field["Arguments"])
                .iter()
                .all(|it| self.is_valid_input(it, "ARGUMENT_DEFINITION"))
            && self.has_valid_directives(field, "FIELD_DEFINITION")
    }

    fn is_valid_input(&self, input: &Value, location: &str) -> bool {
        is_free_name(input)
            && self.type_of(input).is_some_and(is_input)
            && self.has_valid_directives(input, location)
    }

    fn is_valid_directive(&self, directive: &Value) -> bool {
        let is_valid = |argument: &Value| {
            self.is_valid_input(argument, "ARGUMENT_DEFINITION")
                && find(&argument["Directives"], name(directive)).is_none()
        };
        is_free_name(directive) && list(&directive["Arguments"]).iter().all(is_valid)
    }

    /// In a schema, OPA checks which arguments a directive is given, but not their types.
    fn has_valid_directives(&self, node: &Value, location: &str) -> bool {
        list(&node["Directives"]).iter().all(|used| {
            let Some(definition) = self.directive(name(used)) else { return false };
            let is_given = |input| {
                find(&used["Arguments"], name(input)).is_some_and(|it| it["Value"]["Kind"] != NULL)
            };
            list(&definition["Locations"]).iter().any(|it| it == location)
                && list(&used["Arguments"])
                    .iter()
                    .all(|it| find(&definition["Arguments"], name(it)).is_some())
                && list(&definition["Arguments"]).iter().filter(|it| is_required(it)).all(is_given)
        })
    }

    fn implements(&self, definition: &Value, interface: &Value) -> bool {
        let has = |wanted| {
            find(&definition["Fields"], name(wanted))
                .is_some_and(|own| self.can_replace(own, wanted))
        };
        interface["Kind"] == "INTERFACE"
            && list(&interface["Fields"]).iter().all(has)
            && list(&interface["Interfaces"])
                .iter()
                .all(|it| list(&definition["Interfaces"]).contains(it))
    }

    /// Whether a type's own field serves for the field that an interface wants.
    fn can_replace(&self, own: &Value, wanted: &Value) -> bool {
        let takes = |argument: &Value| {
            find(&own["Arguments"], name(argument))
                .is_some_and(|it| is_compatible(&argument["Type"], &it["Type"]))
        };
        let is_expected = |argument| {
            !is_required(argument) || find(&wanted["Arguments"], name(argument)).is_some()
        };
        self.is_subtype(&own["Type"], &wanted["Type"])
            && list(&wanted["Arguments"]).iter().all(takes)
            && list(&own["Arguments"]).iter().all(is_expected)
    }

    fn is_subtype(&self, own: &Value, wanted: &Value) -> bool {
        let is_within = match (own.get("Elem"), wanted.get("Elem")) {
            (Some(own), Some(wanted)) => self.is_subtype(own, wanted),
            (None, None) => self.get(named_type(wanted)).is_some_and(|wanted| {
                name(wanted) == named_type(own)
                    || self.possible_types(wanted).contains(&named_type(own))
            }),
            _ => false,
        };
        is_within && (is_non_null(own) || !is_non_null(wanted))
    }
}
