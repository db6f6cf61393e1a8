//! This module gives a GraphQL document the form that OPA gives it, but without its comments.

use apollo_compiler::ast::{
    self, Definition, DirectiveList, InputValueDefinition, Selection, Type,
};
use apollo_compiler::{Name, Node};
use serde_json::{Value, json};

fn each<T>(items: &[T], convert: impl Fn(&T) -> Value) -> Value {
    items.iter().map(convert).collect()
}

fn about(description: &Option<Node<str>>) -> &str {
    description.as_deref().unwrap_or_default()
}

fn name(name: &Option<Name>) -> &str {
    name.as_deref().unwrap_or_default()
}

pub fn of(document: &ast::Document) -> Value {
    let mut tree = json!({});
    for (section, mut fields, definition) in
        document.definitions.iter().map(|it| (section(it), fields(it), it))
    {
        fields["Directives"] = directives(definition.directives());
        if let Some(name) = definition.name() {
            fields["Name"] = json!(name);
        }
        match &mut tree[section] {
            Value::Array(all) => all.push(fields),
            absent => *absent = json!([fields]),
        }
    }
    prune(&mut tree);
    tree
}

/// OPA leaves out nulls and empty lists.
fn prune(tree: &mut Value) {
    match tree {
        Value::Array(items) => items.iter_mut().for_each(prune),
        Value::Object(members) => members.retain(|_, it| {
            prune(it);
            !it.is_null() && *it != json!([])
        }),
        _ => {}
    }
}

fn section(definition: &Definition) -> &'static str {
    match definition {
        Definition::OperationDefinition(_) => "Operations",
        Definition::FragmentDefinition(_) => "Fragments",
        Definition::DirectiveDefinition(_) => "Directives",
        Definition::SchemaDefinition(_) => "Schema",
        Definition::SchemaExtension(_) => "SchemaExtension",
        _ if definition.is_extension_definition() => "Extensions",
        _ => "Definitions",
    }
}

fn fields(definition: &Definition) -> Value {
    let roots = |description: &str, roots: &[Node<(ast::OperationType, Name)>]| json!({"Description": description, "OperationTypes": each(roots, |it| json!({"Operation": it.0.name(), "Type": it.1}))});
    let members = |interfaces: &[Name], fields: &[Node<ast::FieldDefinition>]| {
        let field = |it: &Node<ast::FieldDefinition>| {
            json!({
                "Description": about(&it.description), "Name": it.name, "Arguments": inputs(&it.arguments),
                "Type": kind(&it.ty), "Directives": directives(&it.directives),
            })
        };
        json!({"Interfaces": interfaces, "Fields": each(fields, field)})
    };
    let choices = |values: &[Node<ast::EnumValueDefinition>]| {
        let choice = |it: &Node<ast::EnumValueDefinition>| json!({"Description": about(&it.description), "Name": it.value, "Directives": directives(&it.directives)});
        json!({"EnumValues": each(values, choice)})
    };
    let (sort, description, mut fields) = match definition {
        Definition::OperationDefinition(it) => {
            let variable = |it: &Node<ast::VariableDefinition>| {
                json!({
                    "Variable": it.name, "Type": kind(&it.ty), "DefaultValue": it.default_value.as_ref().map(value),
                    "Directives": directives(&it.directives), "Used": false,
                })
            };
            return json!({
                "Name": "", "Operation": it.operation_type.name(), "VariableDefinitions": each(&it.variables, variable),
                "SelectionSet": each(&it.selection_set, selection),
            });
        }
        Definition::FragmentDefinition(it) => {
            return json!({"TypeCondition": it.type_condition, "SelectionSet": each(&it.selection_set, selection)});
        }
        Definition::DirectiveDefinition(it) => {
            return json!({
                "Description": about(&it.description), "Arguments": inputs(&it.arguments), "IsRepeatable": it.repeatable,
                "Locations": each(&it.locations, |it| it.name().into()),
            });
        }
        Definition::SchemaDefinition(it) => {
            return roots(about(&it.description), &it.root_operations);
        }
        Definition::SchemaExtension(it) => return roots("", &it.root_operations),
        Definition::ScalarTypeDefinition(it) => ("SCALAR", &it.description, json!({})),
        Definition::ScalarTypeExtension(_) => ("SCALAR", &None, json!({})),
        Definition::ObjectTypeDefinition(it) => {
            ("OBJECT", &it.description, members(&it.implements_interfaces, &it.fields))
        }
        Definition::ObjectTypeExtension(it) => {
            ("OBJECT", &None, members(&it.implements_interfaces, &it.fields))
        }
        Definition::InterfaceTypeDefinition(it) => {
            ("INTERFACE", &it.description, members(&it.implements_interfaces, &it.fields))
        }
        Definition::InterfaceTypeExtension(it) => {
            ("INTERFACE", &None, members(&it.implements_interfaces, &it.fields))
        }
        Definition::UnionTypeDefinition(it) => {
            ("UNION", &it.description, json!({"Types": it.members}))
        }
        Definition::UnionTypeExtension(it) => ("UNION", &None, json!({"Types": it.members})),
        Definition::EnumTypeDefinition(it) => ("ENUM", &it.description, choices(&it.values)),
        Definition::EnumTypeExtension(it) => ("ENUM", &None, choices(&it.values)),
        Definition::InputObjectTypeDefinition(it) => {
            ("INPUT_OBJECT", &it.description, json!({"Fields": inputs(&it.fields)}))
        }
        Definition::InputObjectTypeExtension(it) => {
            ("INPUT_OBJECT", &None, json!({"Fields": inputs(&it.fields)}))
        }
    };
    (fields["Kind"], fields["Description"], fields["BuiltIn"]) =
        (sort.into(), about(description).into(), false.into());
    fields
}

fn inputs(all: &[Node<InputValueDefinition>]) -> Value {
    each(all, |it| {
        json!({
            "Description": about(&it.description), "Name": it.name, "Type": kind(&it.ty),
            "DefaultValue": it.default_value.as_ref().map(value), "Directives": directives(&it.directives),
        })
    })
}

fn kind(of: &Type) -> Value {
    match of {
        Type::Named(name) | Type::NonNullNamed(name) => {
            json!({"NamedType": name, "NonNull": of.is_non_null()})
        }
        Type::List(item) | Type::NonNullList(item) => {
            json!({"NamedType": "", "NonNull": of.is_non_null(), "Elem": kind(item)})
        }
    }
}

fn selection(of: &Selection) -> Value {
    match of {
        Selection::Field(it) => json!({
            "Alias": it.alias.as_ref().unwrap_or(&it.name), "Name": it.name, "Arguments": arguments(&it.arguments),
            "Directives": directives(&it.directives), "SelectionSet": each(&it.selection_set, selection),
        }),
        Selection::FragmentSpread(it) => {
            json!({"Name": it.fragment_name, "Directives": directives(&it.directives)})
        }
        Selection::InlineFragment(it) => json!({
            "TypeCondition": name(&it.type_condition), "Directives": directives(&it.directives),
            "SelectionSet": each(&it.selection_set, selection),
        }),
    }
}

fn directives(all: &DirectiveList) -> Value {
    each(
        &all.0,
        |it| json!({"Name": it.name, "Arguments": arguments(&it.arguments), "Location": ""}),
    )
}

fn arguments(all: &[Node<ast::Argument>]) -> Value {
    each(all, |it| json!({"Name": it.name, "Value": value(&it.value)}))
}

fn value(of: &Node<ast::Value>) -> Value {
    let child = |name: &str, it| json!({"Name": name, "Value": value(it)});
    let (kind, raw, children) = match &**of {
        ast::Value::Variable(name) => (0, name.as_str(), Vec::new()),
        ast::Value::Int(it) => (1, it.as_str(), Vec::new()),
        ast::Value::Float(it) => (2, it.as_str(), Vec::new()),
        ast::Value::String(text) => (3, text.as_str(), Vec::new()),
        ast::Value::Boolean(it) => (5, if *it { "true" } else { "false" }, Vec::new()),
        ast::Value::Null => (6, "null", Vec::new()),
        ast::Value::Enum(name) => (7, name.as_str(), Vec::new()),
        ast::Value::List(items) => (8, "", items.iter().map(|it| child("", it)).collect()),
        ast::Value::Object(members) => {
            (9, "", members.iter().map(|(name, it)| child(name, it)).collect())
        }
    };
    json!({"Kind": kind, "Raw": raw, "Children": children, "ExpectedTypeHasDefault": false})
}
