//! This module checks a document of operations and fragments against a schema.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::merging::Merging;
use super::schema::{Schema, is_input, is_leaf};
use super::tree::{are_unique, find, list, name, text};
use super::values::Values;
use crate::error::{Stop, require};
use crate::nesting::Nesting;

/// The lists of a type's description, each of which leads to more types.
const INTROSPECTION_LISTS: [&str; 4] = ["fields", "interfaces", "possibleTypes", "inputFields"];
/// OPA refuses more of those within each other, since the response would be huge.
const MAX_INTROSPECTION_LISTS: usize = 2;

/// How many introspection lists a selection has within each other.
type Lists = usize;

/// The check of one operation.
struct Walk<'a> {
    schema: &'a Schema,
    merging: Merging<'a>,
    values: Values<'a>,
    /// Each fragment that has been met. It has None while it is being checked.
    fragments: BTreeMap<&'a str, Option<Lists>>,
    nesting: &'a Nesting,
}

pub fn check(schema: &Schema, document: &Value) -> Result<(), Stop> {
    let operations = list(&document["Operations"]);
    let fragments = &document["Fragments"];
    require(are_unique(&document["Operations"], "Name") && are_unique(fragments, "Name"))?;
    require(operations.len() == 1 || operations.iter().all(|it| !name(it).is_empty()))?;
    let nesting = &Nesting::new("GraphQL");
    let mut used = BTreeSet::new();
    for operation in operations {
        let variables = list(&operation["VariableDefinitions"]);
        let mut walk = Walk {
            schema,
            merging: Merging { schema, fragments },
            values: Values { schema, variables, used: BTreeSet::new() },
            fragments: BTreeMap::new(),
            nesting,
        };
        walk.operation(operation)?;
        used.extend(walk.fragments.into_keys());
    }
    require(used.len() == list(fragments).len())
}

impl<'a> Walk<'a> {
    fn operation(&mut self, operation: &'a Value) -> Result<(), Stop> {
        let kind =
            Some(text(&operation["Operation"])).filter(|it| !it.is_empty()).unwrap_or("query");
        let root = self.schema.root(kind).ok_or(Stop::Invalid)?;
        require(are_unique(&operation["VariableDefinitions"], "Variable"))?;
        for variable in self.values.variables {
            require(self.schema.type_of(variable).is_some_and(is_input))?;
            let default = variable.get("DefaultValue");
            require(default.is_none_or(|value| self.values.fits(value, &variable["Type"], false)))?;
            require(self.values.has_valid_directives(variable, "VARIABLE_DEFINITION"))?;
        }
        require(self.values.has_valid_directives(operation, &kind.to_ascii_uppercase()))?;
        self.selections(operation, root)?;
        if kind == "subscription" {
            let fields = self.merging.fields(operation, root).into_values().flatten();
            let names: BTreeSet<_> = fields.map(|selected| name(selected.field)).collect();
            require(names.len() <= 1 && names.iter().all(|name| !name.starts_with("__")))?;
        }
        require(self.values.used.len() == self.values.variables.len())
    }

    fn selections(&mut self, node: &'a Value, parent: &'a Value) -> Result<Lists, Stop> {
        let _level = self.nesting.descend()?;
        let mut most = 0;
        for selection in list(&node["SelectionSet"]) {
            let lists = if selection.get("Alias").is_some() {
                self.field(selection, parent)?
            } else if selection.get("TypeCondition").is_some() {
                require(self.values.has_valid_directives(selection, "INLINE_FRAGMENT"))?;
                self.selections(selection, self.narrowed(selection, parent)?)?
            } else {
                self.spread(selection, parent)?
            };
            most = most.max(lists);
        }
        require(self.merging.is_mergeable(node, parent)).map(|()| most)
    }

    fn field(&mut self, field: &'a Value, parent: &'a Value) -> Result<Lists, Stop> {
        let definition = self.schema.field(parent, name(field)).ok_or(Stop::Invalid)?;
        let result = self.schema.type_of(definition).ok_or(Stop::Invalid)?;
        require(self.values.are_valid(&field["Arguments"], &definition["Arguments"]))?;
        require(self.values.has_valid_directives(field, "FIELD"))?;
        require(is_leaf(result) == list(&field["SelectionSet"]).is_empty())?;
        let is_list = name(parent) == "__Type" && INTROSPECTION_LISTS.contains(&name(field));
        let lists = self.selections(field, result)? + usize::from(is_list);
        require(lists <= MAX_INTROSPECTION_LISTS).map(|()| lists)
    }

    fn spread(&mut self, spread: &'a Value, parent: &'a Value) -> Result<Lists, Stop> {
        require(self.values.has_valid_directives(spread, "FRAGMENT_SPREAD"))?;
        let fragment = find(self.merging.fragments, name(spread)).ok_or(Stop::Invalid)?;
        let narrowed = self.narrowed(fragment, parent)?;
        if let Some(checked) = self.fragments.get(name(spread)) {
            // A fragment that is still being checked has spread itself.
            return checked.ok_or(Stop::Invalid);
        }
        self.fragments.insert(name(spread), None);
        require(self.values.has_valid_directives(fragment, "FRAGMENT_DEFINITION"))?;
        let lists = self.selections(fragment, narrowed)?;
        self.fragments.insert(name(spread), Some(lists));
        Ok(lists)
    }

    /// The type that a fragment selects from. Some object must be able to have it and the parent's.
    fn narrowed(&self, fragment: &Value, parent: &'a Value) -> Result<&'a Value, Stop> {
        let condition = match text(&fragment["TypeCondition"]) {
            "" => return Ok(parent),
            name => self.schema.get(name).ok_or(Stop::Invalid)?,
        };
        let possible = self.schema.possible_types(parent);
        require(self.schema.possible_types(condition).iter().any(|it| possible.contains(it)))?;
        Ok(condition)
    }
}
