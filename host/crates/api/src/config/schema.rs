//! The JSON Schema of every document, for editors. It comes from the types that parse the files.
//!
//! It is in draft 7, which editors know best. It lets documents of other API groups pass, since a
//! file of policies may hold those too.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::resource::UNREAD_METADATA;
use super::test::TestSpec;
use super::{API_VERSION, ExceptionSpec, OverlaySpec, PolicySpec};

/// The fields that a NamespacedPolicy cannot have, whatever their values.
const NOT_FOR_TEAMS: [&str; 6] =
    ["allowExceptions", "excludeNamespaces", "gate", "modes", "path", "shadow"];

/// A module that a Policy may name.
pub struct KnownModule {
    /// `std:NAME`, or a file name that may follow any directory.
    pub name: String,
    pub description: Option<String>,
    pub settings: Option<Value>,
}

impl KnownModule {
    fn is_standard(&self) -> bool {
        self.name.starts_with("std:")
    }

    /// The schema of an object whose `module` is this one.
    fn is_named(&self) -> Value {
        let escaped = |it: char| match "\\^$.|?*+()[]{}".contains(it) {
            true => format!("\\{it}"),
            false => it.to_string(),
        };
        let module = match self.is_standard() {
            true => json!({"const": self.name}),
            false => {
                let name: String = self.name.chars().map(escaped).collect();
                json!({"type": "string", "pattern": format!("(^|/){name}$")})
            }
        };
        json!({"type": "object", "required": ["module"], "properties": {"module": module}})
    }
}

pub fn of_documents(modules: &[KnownModule]) -> Value {
    let mut definitions = Map::new();
    let policy = policy_spec(modules, &mut definitions);
    definitions.insert("policy".into(), policy);
    let policy = json!({"$ref": "#/definitions/policy"});
    let refused = Map::from_iter(NOT_FOR_TEAMS.map(|field| {
        let why = "A NamespacedPolicy cannot have this";
        (field.into(), json!({"type": ["null", "array"], "maxItems": 0, "errorMessage": why}))
    }));
    let team_policy = json!({"allOf": [policy, {"properties": refused}]});
    let mut exception = spec::<ExceptionSpec>();
    exception["additionalProperties"] = false.into();
    let kinds = [
        ("Policy", policy, false),
        ("NamespacedPolicy", team_policy, true),
        ("PolicyException", exception, true),
        ("PolicyOverlay", spec::<OverlaySpec>(), false),
        ("PolicyTest", spec::<TestSpec>(), false),
    ];
    let names: Vec<_> = kinds.iter().map(|(kind, ..)| *kind).collect();
    let by_kind = kinds.map(|(kind, spec, is_namespaced)| {
        let required = if is_namespaced { &["name", "namespace"][..] } else { &["name"] };
        // While it completes, yaml-language-server takes `Policy` for the const `PolicyTest` too.
        let is_kind = json!({"type": "string", "pattern": format!("^{kind}$")});
        json!({
            "if": {"required": ["kind"], "properties": {"kind": is_kind}},
            "then": {"properties": {"metadata": {"required": required}, "spec": spec}},
        })
    });
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Tollgate",
        "if": {"type": "object", "properties": {"apiVersion": {"pattern": "^tollgate"}}},
        "then": {
            "required": ["apiVersion", "kind", "metadata", "spec"],
            "additionalProperties": false,
            "properties": {
                "apiVersion": {"const": API_VERSION},
                "kind": {"enum": names},
                "metadata": metadata(),
                "spec": {"type": "object"},
                "status": {"description": "Written by the server, and passed over in a file."},
            },
            "allOf": by_kind,
        },
        "definitions": definitions,
    })
}

fn metadata() -> Value {
    let texts = json!({"type": ["object", "null"], "additionalProperties": {"type": "string"}});
    let mut properties =
        Value::from_iter(UNREAD_METADATA.map(|it| (it, json!({"doNotSuggest": true}))));
    properties["name"] = json!({"type": "string"});
    properties["namespace"] = json!({"type": ["string", "null"]});
    properties["labels"] = texts.clone();
    properties["annotations"] = texts;
    json!({"type": "object", "additionalProperties": false, "properties": properties})
}

/// Adds each module's settings to `definitions`, and makes `module` choose among them.
fn policy_spec(modules: &[KnownModule], definitions: &mut Map<String, Value>) -> Value {
    let mut spec = spec::<PolicySpec>();
    let standard: Vec<_> = modules.iter().filter(|module| module.is_standard()).collect();
    let names = json!({
        "enum": Vec::from_iter(standard.iter().map(|it| &it.name)),
        "enumDescriptions": Vec::from_iter(standard.iter().map(|it| it.description.as_deref().unwrap_or_default())),
    });
    let named = json!([names, {"not": {"type": "string", "pattern": "^std:"}}]);
    if !standard.is_empty() {
        spec["properties"]["module"]["anyOf"] = named.clone();
        spec["properties"]["shadow"]["properties"]["module"]["anyOf"] = named;
    }

    let mut choices = Vec::new();
    for (index, module) in modules.iter().enumerate() {
        let Some(mut settings) = module.settings.clone().filter(Value::is_object) else { continue };
        // An editor shows this name among its suggestions.
        let name = match module.name.strip_prefix("std:") {
            Some(name) => format!("{name}-settings"),
            None => format!("settings-{index}"),
        };
        let place = format!("#/definitions/{name}");
        embed(&mut settings, &place);
        let is_required = settings["required"].as_array().is_some_and(|it| !it.is_empty());
        if !is_required {
            allow_null(&mut settings);
        }
        definitions.insert(name, settings);

        let has_settings = json!({"properties": {"settings": {"$ref": place}}});
        let mut own = has_settings.clone();
        if is_required {
            own["required"] = json!(["settings"]);
        }
        // A shadow runs the policy's module, unless it names another.
        own["properties"]["shadow"] =
            json!({"if": {"not": {"required": ["module"]}}, "then": has_settings});
        choices.push(json!({"if": module.is_named(), "then": own}));
        let shadow = json!({"if": module.is_named(), "then": has_settings});
        choices.push(json!({"properties": {"shadow": shadow}}));
    }
    if !choices.is_empty() {
        spec["allOf"] = choices.into();
    }
    spec
}

fn spec<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    each_object(&mut schema, &mut |fields| {
        // These name Rust's types, which would only puzzle a reader or a validator.
        fields.retain(|key, value| !(value.is_string() && ["format", "title"].contains(&&**key)));
        if fields.shift_remove("x-kubernetes-int-or-string").is_some() {
            fields.insert("type".into(), json!(["integer", "string"]));
        }
    });
    // As in Kubernetes, a field with nothing after its colon is a field left out.
    let required = schema["required"].as_array().cloned().unwrap_or_default();
    for (name, field) in schema["properties"].as_object_mut().into_iter().flatten() {
        if !required.iter().any(|it| it == name) {
            allow_null(field);
        }
    }
    schema
}

fn allow_null(schema: &mut Value) {
    if let Some(kind) = schema.get_mut("type").filter(|kind| kind.is_string()) {
        *kind = json!([kind, "null"]);
    }
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.extend((!choices.contains(&Value::Null)).then_some(Value::Null));
    }
}

/// Fits a whole schema for its `place` within another.
fn embed(schema: &mut Value, place: &str) {
    if let Some(fields) = schema.as_object_mut() {
        fields.retain(|key, _| !["$id", "$schema"].contains(&key.as_str()));
    }
    each_object(schema, &mut |fields| {
        if let Some(Value::String(target)) = fields.get_mut("$ref")
            && (target == "#" || target.starts_with("#/"))
        {
            target.replace_range(..1, place);
        }
    });
}

fn each_object(value: &mut Value, visit: &mut dyn FnMut(&mut Map<String, Value>)) {
    match value {
        Value::Object(fields) => {
            visit(fields);
            fields.values_mut().for_each(|field| each_object(field, visit));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| each_object(item, visit)),
        _ => {}
    }
}
