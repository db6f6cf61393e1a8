//! This module makes the CRD of a ConstraintTemplate's Constraints, as Gatekeeper does.

use serde_json::{Value, json};

use super::definition::{Definition, closed, column, defaulting_to, list_of};
use super::gatekeeper::CONSTRAINTS;
use crate::Reason;

const KEEP_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
const PARAMETERS: &str = "/schema/openAPIV3Schema/properties/spec/properties/parameters";

/// The CRD that one template asks for.
pub struct ConstraintCrd(Value);

impl ConstraintCrd {
    pub const GROUP: &str = CONSTRAINTS;
    /// The label that every such CRD has.
    pub const LABEL: (&str, &str) = ("gatekeeper.sh/constraint", "yes");

    pub fn of(template: &Value) -> Result<Self, Reason> {
        let metadata = &template["metadata"];
        let asked = &template["spec"]["crd"]["spec"];
        let kind = asked["names"]["kind"].as_str().unwrap_or_default();
        let plural = kind.to_lowercase();
        // Names are unique, so no two templates can then ask for one CRD.
        if metadata["name"] != plural {
            let rule = format!("its name must be its kind, {kind:?}, in lower case");
            return Err(Reason::Invalid(rule));
        }
        let columns = [
            column("enforcement-action", "string", ".spec.enforcementAction"),
            column("total-violations", "integer", ".status.totalViolations"),
        ];
        let mut definition = Definition::new(CONSTRAINTS, kind, &plural)
            .categories(&["constraint", "constraints"])
            .versions(&["v1beta1", "v1alpha1"], &spec_schema(&asked["validation"]), &columns);
        let short_names = asked["names"]["shortNames"].as_array().into_iter().flatten();
        definition.short_names.extend(short_names.filter_map(Value::as_str).map(Into::into));

        let mut crd = definition.document();
        for version in crd["spec"]["versions"].as_array_mut().into_iter().flatten() {
            let properties = &mut version["schema"]["openAPIV3Schema"]["properties"];
            // Gatekeeper puts a Constraint's name in a label.
            properties["metadata"] = closed(json!({"name": {"type": "string", "maxLength": 63}}));
            properties["status"] = json!({KEEP_UNKNOWN: true});
        }
        crd["metadata"]["labels"] =
            metadata["labels"].as_object().cloned().unwrap_or_default().into();
        let (label, value) = Self::LABEL;
        crd["metadata"]["labels"][label] = value.into();
        // The garbage collector deletes the CRD, and so the Constraints, with the template.
        crd["metadata"]["ownerReferences"] = json!([{
            "apiVersion": template["apiVersion"],
            "kind": template["kind"],
            "name": metadata["name"],
            "uid": metadata["uid"],
            "controller": true,
        }]);
        Ok(Self(crd))
    }

    /// For a template that is not in force. Its Constraints must not lose a parameter that their
    /// last good version reads, yet may need a new one before they load again.
    pub fn keep_parameters_of(&mut self, stored: &Value) {
        let Some(earlier) = stored["spec"]["versions"][0].pointer(PARAMETERS) else { return };
        for version in self.0["spec"]["versions"].as_array_mut().into_iter().flatten() {
            let spec = &mut version["schema"]["openAPIV3Schema"]["properties"]["spec"];
            keep_properties(&mut spec["properties"]["parameters"], earlier);
        }
    }

    /// What to write, given the CRD that the cluster has by that name. None if that one will do,
    /// as one that Gatekeeper made from the same template does.
    pub fn update(self, stored: Option<Value>) -> Option<Value> {
        let Self(mut wanted) = self;
        let Some(mut stored) = stored else { return Some(wanted) };
        if from_the_template(&stored) == from_the_template(&wanted) {
            return None;
        }
        stored["spec"] = wanted["spec"].take();
        stored["metadata"]["ownerReferences"] = wanted["metadata"]["ownerReferences"].take();
        Some(stored)
    }
}

/// The parts of a CRD that its template decides.
fn from_the_template(crd: &Value) -> [Option<&Value>; 4] {
    [
        crd.pointer("/metadata/ownerReferences/0/uid"),
        crd.pointer("/spec/names/kind"),
        crd.pointer("/spec/names/shortNames"),
        crd["spec"]["versions"][0].pointer(PARAMETERS),
    ]
}

/// Adds to a schema what the `earlier` one kept and it would drop.
fn keep_properties(schema: &mut Value, earlier: &Value) {
    if !schema.is_object() {
        *schema = earlier.clone();
        return;
    }
    if schema["type"] != earlier["type"] {
        return;
    }
    if earlier[KEEP_UNKNOWN] == true {
        schema[KEEP_UNKNOWN] = true.into();
    }
    for keyword in
        ["items", "additionalProperties"].into_iter().filter(|it| earlier[it].is_object())
    {
        keep_properties(&mut schema[keyword], &earlier[keyword]);
    }
    if schema["properties"].is_null() || schema["properties"].is_object() {
        for (name, property) in earlier["properties"].as_object().into_iter().flatten() {
            keep_properties(&mut schema["properties"][name], property);
        }
    }
}

fn spec_schema(validation: &Value) -> Value {
    let text = json!({"type": "string"});
    let scoped_action = closed(
        json!({"action": text, "enforcementPoints": list_of(closed(json!({"name": text})))}),
    );
    let mut properties = json!({
        "match": match_schema(),
        "enforcementAction": defaulting_to("deny"),
        "scopedEnforcementActions": list_of(scoped_action),
    });
    let mut parameters = validation["openAPIV3Schema"].clone();
    if validation["legacySchema"] == true {
        keep_unknown_fields(&mut parameters);
    }
    if !parameters.is_null() {
        properties["parameters"] = parameters;
    }
    closed(properties)
}

fn match_schema() -> Value {
    let text = json!({"type": "string"});
    let texts = list_of(text.clone());
    let glob = json!({"type": "string", "pattern": r"^\*?[-:a-z0-9]*\*?$"});
    let mut requirement = closed(json!({"key": text, "operator": text, "values": texts}));
    requirement["required"] = json!(["key", "operator"]);
    let selector = closed(json!({
        "matchLabels": {"type": "object", "additionalProperties": text},
        "matchExpressions": list_of(requirement),
    }));
    closed(json!({
        "source": {"type": "string", "enum": ["All", "Generated", "Original"]},
        "kinds": list_of(closed(json!({"apiGroups": texts, "kinds": texts}))),
        "scope": text,
        "name": glob,
        "namespaces": list_of(glob.clone()),
        "excludedNamespaces": list_of(glob.clone()),
        "labelSelector": selector,
        "namespaceSelector": selector,
    }))
}

/// Makes a legacy schema structural, so that the API server takes it and drops no parameter.
fn keep_unknown_fields(schema: &mut Value) {
    if schema.is_null() {
        *schema = json!({});
    }
    let Some(fields) = schema.as_object_mut() else { return };
    match fields.get("type").and_then(Value::as_str) {
        None | Some("" | "object") => drop(fields.insert(KEEP_UNKNOWN.into(), true.into())),
        Some("array") => drop(fields.entry("items").or_insert(Value::Null)),
        Some(_) => {}
    }
    for (keyword, value) in fields {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(each)) => each.values_mut().for_each(keep_unknown_fields),
            ("items" | "additionalProperties", value) => keep_unknown_fields(value),
            _ => {}
        }
    }
}
