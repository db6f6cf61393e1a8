//! This module parses what every Tollgate document has: `apiVersion`, `kind` and `metadata`.

use std::collections::BTreeMap;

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

    /// The keys and list indexes that lead to the field at fault.
    pub fn path(&self) -> Vec<String> {
        match self {
            Self::Shape(error) => error.path(),
            Self::Field { field, .. } => {
                let steps = field.split(' ').next().unwrap_or_default().split(['.', '[', ']']);
                steps.filter(|step| !step.is_empty()).map(str::to_owned).collect()
            }
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Written<Spec> {
    api_version: String,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
    metadata: Metadata,
    spec: Spec,
    /// Present in what `kubectl get` prints.
    #[serde(rename = "status")]
    _status: Option<IgnoredAny>,
}

/// The fields of Kubernetes' ObjectMeta that Tollgate never reads, but that `kubectl get` prints.
pub const UNREAD_METADATA: [&str; 12] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generateName",
    "generation",
    "managedFields",
    "namespace",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];

#[derive(Deserialize)]
struct Metadata {
    name: Option<String>,
    /// Read only to refuse a value that the API server would refuse, such as a number.
    #[serde(rename = "labels")]
    _labels: Option<BTreeMap<String, String>>,
    #[serde(rename = "annotations")]
    _annotations: Option<BTreeMap<String, String>>,
    #[serde(flatten)]
    others: serde_json::Map<String, Value>,
}

/// Returns the document's name and its spec.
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
    let mut others = metadata.others.iter();
    if let Some((key, _)) =
        others.find(|(key, value)| !value.is_null() && !UNREAD_METADATA.contains(&key.as_str()))
    {
        return Err(ConfigError::field(
            format!("metadata.{key}"),
            format!("unknown field `{key}`"),
        ));
    }
    let name =
        metadata.name.ok_or_else(|| ConfigError::field("metadata", "missing field `name`"))?;
    Ok((name, spec))
}

/// The namespace of a namespaced document. A file must name it, since it bounds what is affected.
pub fn namespace(document: &Value) -> Result<&str, ConfigError> {
    let namespace = document["metadata"]["namespace"].as_str().filter(|it| super::is_dns_label(it));
    namespace.ok_or_else(|| {
        ConfigError::field("metadata.namespace", "name the namespace that it is for")
    })
}
