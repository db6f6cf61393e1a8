//! What Tollgate's documents have in common with any Kubernetes resource.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use crate::json;

pub const API_VERSION: &str = "tollgate.dev/v1";

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error(transparent)]
    Shape(#[from] json::ShapeError),
    #[error("{field}: {cause}")]
    Field { field: String, cause: String },
}

impl ConfigError {
    pub fn field(field: impl Into<String>, cause: impl ToString) -> Self {
        Self::Field { field: field.into(), cause: cause.to_string() }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Written<Spec> {
    api_version: String,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
    metadata: ObjectMeta,
    spec: Spec,
    /// Present in what `kubectl get` prints.
    #[serde(rename = "status")]
    _status: Option<IgnoredAny>,
}

/// The name and the spec.
pub fn parse<Spec: DeserializeOwned>(document: &Value) -> Result<(String, Spec), ConfigError> {
    // As in Kubernetes, a field with nothing after its colon is a field left out.
    let mut document = document.clone();
    if let Some(spec) = document.get_mut("spec").and_then(Value::as_object_mut) {
        spec.retain(|_, value| !value.is_null());
    }
    let Written { api_version, metadata, spec, .. } = json::typed(&document)?;
    if api_version != API_VERSION {
        return Err(ConfigError::field("apiVersion", format!("expected {API_VERSION}")));
    }
    // ObjectMeta passes over unknown fields, so they are the ones that it does not write back.
    let known = serde_json::json!(metadata);
    let mut written = document["metadata"].as_object().into_iter().flatten();
    if let Some((key, _)) = written.find(|(k, v)| !v.is_null() && known.get(k).is_none()) {
        return Err(ConfigError::field("metadata", format!("unknown field `{key}`")));
    }
    let name =
        metadata.name.ok_or_else(|| ConfigError::field("metadata", "missing field `name`"))?;
    Ok((name, spec))
}
