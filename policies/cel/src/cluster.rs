//! Passes look-ups and access checks to the host, which ends the evaluation if one fails.

use serde_json::{Value, json};
use tollgate_admission::{Access, Answer, Host, Lookups, Review};
use tollgate_kubernetes::{Imported, Kinds, imported_kinds};

use crate::bindings::tollgate::policy::{authorizer, index, kinds, lookup};

pub struct Cluster<'a> {
    /// Says whose access is checked.
    envelope: &'a [u8],
    kinds: Imported,
}

/// The host's API model.
pub fn model() -> Imported {
    imported_kinds!(kinds)
}

impl Lookups for Cluster<'_> {
    fn get(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Vec<u8>>, String> {
        Ok(lookup::get(api_version, kind, namespace, name))
    }

    fn list(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
    ) -> Result<Vec<Vec<u8>>, String> {
        Ok(lookup::list(api_version, kind, namespace))
    }

    fn find(
        &self,
        api_version: &str,
        kind: &str,
        pointer: &str,
        value: &str,
    ) -> Result<Vec<Vec<u8>>, String> {
        Ok(index::find(api_version, kind, pointer, value))
    }
}

impl Host for Cluster<'_> {
    fn kinds(&self) -> &dyn Kinds {
        &self.kinds
    }

    fn note_failure(&self, check: std::fmt::Arguments) {
        tollgate_sdk::interpreter::note_failure(check);
    }

    fn fills_defaults(&self) -> bool {
        true
    }

    fn authorize(&self, access: &Access) -> Result<Answer, String> {
        let mut spec = self.subject(access)?;
        let Access { verb, group, resource, subresource, namespace, name, .. } = access;
        let selector = |raw: &str| (!raw.is_empty()).then(|| json!({"rawSelector": raw}));
        match access.path {
            Some(path) => spec["nonResourceAttributes"] = json!({"verb": verb, "path": path}),
            None => {
                spec["resourceAttributes"] = filled(json!({
                    "verb": verb, "group": group, "version": "*", "resource": resource,
                    "subresource": subresource, "namespace": namespace, "name": name,
                    "fieldSelector": selector(access.field_selector),
                    "labelSelector": selector(access.label_selector),
                }));
            }
        }
        let status = parse(&authorizer::check(spec.to_string().as_bytes()))?;
        let text =
            |field: &str| status[field].as_str().filter(|it| !it.is_empty()).map(String::from);
        Ok(Answer {
            allowed: status["allowed"] == true,
            reason: text("reason").unwrap_or_default(),
            error: text("evaluationError"),
        })
    }
}

impl<'a> Cluster<'a> {
    pub fn new(review: Review<'a>) -> Self {
        Self { envelope: review.envelope.json().unwrap_or_default(), kinds: model() }
    }

    fn subject(&self, access: &Access) -> Result<Value, String> {
        if let Some((namespace, name)) = access.service_account {
            return Ok(json!({
                "user": format!("system:serviceaccount:{namespace}:{name}"),
                "groups": ["system:serviceaccounts", format!("system:serviceaccounts:{namespace}")],
            }));
        }
        let user = &parse(self.envelope)?["userInfo"];
        Ok(filled(json!({
            "user": user["username"], "uid": user["uid"], "groups": user["groups"], "extra": user["extra"],
        })))
    }
}

fn parse(json: &[u8]) -> Result<Value, String> {
    serde_json::from_slice(json).map_err(|error| format!("cannot check access: {error}"))
}

/// Leaves out empty fields, as the API server does.
fn filled(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && *value != "");
    }
    object
}
