//! This module parses GraphQL into the tree that OPA gives it, but without its comments.

use serde_json::{Value, json};

use super::scanner::{Parsed, Scanner};
use super::tree::{self, BOOLEAN, ENUM, LIST, NULL, OBJECT, VARIABLE};
use crate::error::{Stop, require};
use crate::nesting::Nesting;

const OPERATIONS: [&str; 3] = ["query", "mutation", "subscription"];
/// Where a directive may stand.
pub const LOCATIONS: &str = "QUERY MUTATION SUBSCRIPTION FIELD FRAGMENT_DEFINITION FRAGMENT_SPREAD \
    INLINE_FRAGMENT VARIABLE_DEFINITION SCHEMA SCALAR OBJECT FIELD_DEFINITION ARGUMENT_DEFINITION \
    INTERFACE UNION ENUM ENUM_VALUE INPUT_OBJECT INPUT_FIELD_DEFINITION";

/// A definition, after the name of the list in the document that it belongs to.
type Definition = (&'static str, Value);

/// Whether a value may have variables in it.
#[derive(Clone, Copy, PartialEq)]
enum Variables {
    Allowed,
    Refused,
}

pub fn parse_query(text: &str) -> Parsed {
    document(text, |scanner| scanner.executable_definition())
}

pub fn parse_schema(text: &str) -> Parsed {
    document(text, |scanner| scanner.schema_definition())
}

fn document(text: &str, definition: fn(&mut Scanner) -> Parsed<Definition>) -> Parsed {
    let nesting = Nesting::new("GraphQL");
    let mut scanner = Scanner::new(text, &nesting);
    let mut document = json!({});
    while !scanner.is_at_end() {
        let (list, node) = definition(&mut scanner)?;
        match &mut document[list] {
            Value::Array(nodes) => nodes.push(node),
            absent => *absent = Value::Array(vec![node]),
        }
    }
    tree::prune(&mut document);
    Ok(document)
}

/// Builds a node field by field, in order. Unlike `json!`, it does not copy the nodes below.
macro_rules! node {
    ($($key:literal: $value:expr),* $(,)?) => {
        Value::from_iter([$(($key, Value::from($value))),*])
    };
}

impl Scanner<'_> {
    /// One or more items between two signs, or none if the first sign is not there.
    fn group(
        &mut self,
        [start, end]: [&str; 2],
        item: &dyn Fn(&mut Self) -> Parsed,
    ) -> Parsed<Vec<Value>> {
        if !self.eat(start) {
            return Ok(Vec::new());
        }
        let items = self.until(end, item)?;
        require(!items.is_empty()).map(|()| items)
    }

    fn until(&mut self, end: &str, item: &dyn Fn(&mut Self) -> Parsed) -> Parsed<Vec<Value>> {
        let _level = self.nesting.descend()?;
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Names with a sign between them, which may also come before the first.
    fn names(&mut self, separator: &str) -> Parsed<Vec<Value>> {
        self.eat(separator);
        let mut names = vec![self.name()?.into()];
        while self.eat(separator) {
            names.push(self.name()?.into());
        }
        Ok(names)
    }

    fn executable_definition(&mut self) -> Parsed<Definition> {
        if self.keyword("fragment") {
            require(self.name_ahead() != "on")?;
            let fragment = node! {
                "Name": self.name()?,
                "VariableDefinition": self.group(["(", ")"], &Self::variable)?,
                "TypeCondition": require(self.keyword("on")).and_then(|()| self.name())?,
                "Directives": self.directives(Variables::Allowed)?,
                "SelectionSet": self.required_selections()?,
            };
            return Ok(("Fragments", fragment));
        }
        let operation = node! {
            "Operation": if self.is_at("{") { "query" } else { self.operation()? },
            "Name": self.name().unwrap_or_default(),
            "VariableDefinitions": self.group(["(", ")"], &Self::variable)?,
            "Directives": self.directives(Variables::Allowed)?,
            "SelectionSet": self.required_selections()?,
        };
        Ok(("Operations", operation))
    }

    fn operation(&mut self) -> Parsed<&'static str> {
        OPERATIONS.into_iter().find(|operation| self.keyword(operation)).ok_or(Stop::Invalid)
    }

    fn variable(&mut self) -> Parsed {
        self.expect("$")?;
        Ok(node! {
            "Variable": self.name()?,
            "Type": self.expect(":").and_then(|()| self.type_reference())?,
            "DefaultValue": self.default_value()?,
            "Directives": self.directives(Variables::Allowed)?,
            "Used": false,
        })
    }

    fn required_selections(&mut self) -> Parsed<Vec<Value>> {
        require(self.is_at("{"))?;
        self.group(["{", "}"], &Self::selection)
    }

    fn selection(&mut self) -> Parsed {
        if !self.eat("...") {
            let alias = self.name()?;
            return Ok(node! {
                "Alias": alias,
                "Name": if self.eat(":") { self.name()? } else { alias },
                "Arguments": self.arguments(Variables::Allowed)?,
                "Directives": self.directives(Variables::Allowed)?,
                "SelectionSet": self.group(["{", "}"], &Self::selection)?,
            });
        }
        if !["", "on"].contains(&self.name_ahead()) {
            return Ok(
                node! {"Name": self.name()?, "Directives": self.directives(Variables::Allowed)?},
            );
        }
        Ok(node! {
            "TypeCondition": if self.keyword("on") { self.name()? } else { "" },
            "Directives": self.directives(Variables::Allowed)?,
            "SelectionSet": self.required_selections()?,
        })
    }

    fn directives(&mut self, variables: Variables) -> Parsed<Vec<Value>> {
        let mut directives = Vec::new();
        while self.eat("@") {
            directives.push(node! {"Name": self.name()?, "Arguments": self.arguments(variables)?, "Location": ""});
        }
        Ok(directives)
    }

    fn arguments(&mut self, variables: Variables) -> Parsed<Vec<Value>> {
        self.group(["(", ")"], &|scanner| scanner.named_value(variables))
    }

    fn named_value(&mut self, variables: Variables) -> Parsed {
        Ok(
            node! {"Name": self.name()?, "Value": self.expect(":").and_then(|()| self.value(variables))?},
        )
    }

    fn default_value(&mut self) -> Parsed {
        if self.eat("=") { self.value(Variables::Refused) } else { Ok(Value::Null) }
    }

    fn value(&mut self, variables: Variables) -> Parsed {
        let mut children = Vec::new();
        let (kind, raw) = if self.eat("[") {
            children = self.until("]", &|scanner| {
                Ok(node! {"Name": "", "Value": scanner.value(variables)?})
            })?;
            (LIST, String::new())
        } else if self.eat("{") {
            children = self.until("}", &|scanner| scanner.named_value(variables))?;
            (OBJECT, String::new())
        } else if variables == Variables::Allowed && self.eat("$") {
            (VARIABLE, self.name()?.into())
        } else if self.is_at("\"") {
            self.string()?
        } else {
            let (kind, raw) = match self.name() {
                Ok(word @ ("true" | "false")) => (BOOLEAN, word),
                Ok(word @ "null") => (NULL, word),
                Ok(word) => (ENUM, word),
                Err(_) => self.number()?,
            };
            (kind, raw.into())
        };
        Ok(node! {"Kind": kind, "Raw": raw, "Children": children, "ExpectedTypeHasDefault": false})
    }

    fn type_reference(&mut self) -> Parsed {
        if !self.eat("[") {
            return Ok(node! {"NamedType": self.name()?, "NonNull": self.eat("!")});
        }
        let _level = self.nesting.descend()?;
        let item = self.type_reference()?;
        self.expect("]")?;
        Ok(node! {"NamedType": "", "Elem": item, "NonNull": self.eat("!")})
    }

    fn description(&mut self) -> Parsed<String> {
        Ok(if self.is_at("\"") { self.string()?.1 } else { String::new() })
    }

    fn schema_definition(&mut self) -> Parsed<Definition> {
        let description = self.description()?;
        let is_extension = self.keyword("extend");
        require(!is_extension || description.is_empty())?;
        let (list, mut definition) = match (self.name()?, is_extension) {
            ("directive", false) => ("Directives", self.directive_definition()?),
            ("schema", false) => ("Schema", self.roots()?),
            ("schema", true) => ("SchemaExtension", self.roots()?),
            (keyword, false) => ("Definitions", self.type_definition(keyword)?),
            (keyword, true) => ("Extensions", self.type_definition(keyword)?),
        };
        let mut members = definition.as_object().into_iter().flat_map(|it| it.values());
        require(!is_extension || members.any(|member| !tree::list(member).is_empty()))?;
        definition["Description"] = description.into();
        Ok((list, definition))
    }

    fn roots(&mut self) -> Parsed {
        let root = |scanner: &mut Self| {
            Ok(
                node! {"Operation": scanner.operation()?, "Type": scanner.expect(":").and_then(|()| scanner.name())?},
            )
        };
        Ok(node! {
            "Directives": self.directives(Variables::Refused)?,
            "OperationTypes": self.group(["{", "}"], &root)?,
        })
    }

    fn directive_definition(&mut self) -> Parsed {
        self.expect("@")?;
        let definition = node! {
            "Name": self.name()?,
            "Arguments": self.group(["(", ")"], &Self::input)?,
            "IsRepeatable": self.keyword("repeatable"),
            "Locations": require(self.keyword("on")).and_then(|()| self.names("|"))?,
        };
        let is_known = |location: &Value| LOCATIONS.split(' ').any(|known| location == known);
        require(tree::list(&definition["Locations"]).iter().all(is_known)).map(|()| definition)
    }

    fn type_definition(&mut self, keyword: &str) -> Parsed {
        let mut definition = node! {"Name": self.name()?, "BuiltIn": false};
        if ["type", "interface"].contains(&keyword) && self.keyword("implements") {
            definition["Interfaces"] = self.names("&")?.into();
        }
        definition["Directives"] = self.directives(Variables::Refused)?.into();
        let (kind, list, members) = match keyword {
            "scalar" => ("SCALAR", "Fields", Vec::new()),
            "type" => ("OBJECT", "Fields", self.group(["{", "}"], &Self::field)?),
            "interface" => ("INTERFACE", "Fields", self.group(["{", "}"], &Self::field)?),
            "input" => ("INPUT_OBJECT", "Fields", self.group(["{", "}"], &Self::input)?),
            "enum" => ("ENUM", "EnumValues", self.group(["{", "}"], &Self::enum_value)?),
            "union" => {
                ("UNION", "Types", if self.eat("=") { self.names("|")? } else { Vec::new() })
            }
            _ => return Err(Stop::Invalid),
        };
        definition["Kind"] = kind.into();
        definition[list] = members.into();
        Ok(definition)
    }

    fn field(&mut self) -> Parsed {
        Ok(node! {
            "Description": self.description()?,
            "Name": self.name()?,
            "Arguments": self.group(["(", ")"], &Self::input)?,
            "Type": self.expect(":").and_then(|()| self.type_reference())?,
            "Directives": self.directives(Variables::Refused)?,
        })
    }

    /// An argument, or a field of an input object.
    fn input(&mut self) -> Parsed {
        Ok(node! {
            "Description": self.description()?,
            "Name": self.name()?,
            "Type": self.expect(":").and_then(|()| self.type_reference())?,
            "DefaultValue": self.default_value()?,
            "Directives": self.directives(Variables::Refused)?,
        })
    }

    fn enum_value(&mut self) -> Parsed {
        Ok(node! {
            "Description": self.description()?,
            "Name": self.name()?,
            "Directives": self.directives(Variables::Refused)?,
        })
    }
}
