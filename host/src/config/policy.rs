//! The Policy document.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Limits, Rule, Selector};
use crate::json;

pub const API_VERSION: &str = "tollgate.dev/v1";

const SERVER_PATHS: [&str; 8] =
    ["/", "/health", "/healthz", "/livez", "/metrics", "/policies", "/readyz", "/ui"];

#[derive(Clone, Debug)]
pub struct PolicyDocument {
    pub name: String,
    pub spec: PolicySpec,
}

/// A module, its settings, and the requests that it judges.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PolicySpec {
    /// `std:NAME`, a file relative to this one, or `oci://HOST/REPOSITORY:TAG`.
    pub module: String,
    /// Given to the module, which may refuse them.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub settings: Value,
    /// `validate` (default), `mutate` or `convert`.
    #[serde(default)]
    pub phase: Phase,
    /// Where it is served. Default `/<phase>/<name>`. Policies that share a path form a chain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// Its place in a chain, lowest first. Ties go by name. Default 0.
    #[serde(default)]
    pub order: i32,
    /// `enforce` (default), `warn` or `audit`.
    #[serde(default)]
    pub mode: Mode,
    /// Whether a fault denies (`Fail`, default) or allows with a warning (`Ignore`).
    #[serde(default)]
    pub failure_policy: FailurePolicy,
    /// As in a webhook configuration. Default: the module's, else everything sent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<Rule>,
    /// Matches the labels of the new object or the old one.
    #[serde(default, skip_serializing_if = "Selector::is_empty")]
    pub object_selector: Selector,
    /// Matches the labels of the object's namespace. A chain must share it.
    #[serde(default, skip_serializing_if = "Selector::is_empty")]
    pub namespace_selector: Selector,
    /// Globs of the namespaces to judge. Default all. Cluster-scoped objects are always judged.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    /// Globs of the namespaces to leave alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclude_namespaces: Vec<String>,
    /// Added to every denial.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// What one evaluation may use.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limits: Limits,
    /// The policy loads only under `--feature-gates GATE=true`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<String>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    #[default]
    Validate,
    Mutate,
    Convert,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Enforce,
    Warn,
    Audit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum FailurePolicy {
    #[default]
    Fail,
    Ignore,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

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
struct Written {
    api_version: String,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
    metadata: ObjectMeta,
    spec: PolicySpec,
    /// Present in what `kubectl get` prints.
    #[serde(rename = "status")]
    _status: Option<IgnoredAny>,
}

impl PolicyDocument {
    pub fn parse(document: &Value) -> Result<Self, ConfigError> {
        let Written { api_version, metadata, spec, .. } = json::typed(&without_nulls(document))?;
        if api_version != API_VERSION {
            return Err(ConfigError::field("apiVersion", format!("expected {API_VERSION}")));
        }
        // ObjectMeta passes over unknown fields, so they are the ones that it does not write back.
        let known = serde_json::json!(metadata);
        let mut written = document["metadata"].as_object().into_iter().flatten();
        if let Some((key, _)) = written.find(|(k, v)| !v.is_null() && known.get(k).is_none()) {
            return Err(ConfigError::field("metadata", format!("unknown field `{key}`")));
        }
        let policy = Self { name: metadata.name.unwrap_or_default(), spec };
        policy.validate()?;
        Ok(policy)
    }

    /// As much of an invalid document as says where it is served, so that it can fault there.
    pub fn salvage(document: &Value) -> Option<Self> {
        let name = document.pointer("/metadata/name")?.as_str()?.to_owned();
        let mut kept = serde_json::json!({"apiVersion": API_VERSION, "kind": "Policy",
            "metadata": {"name": name}, "spec": {"module": "unknown"}});
        for (key, value) in document["spec"].as_object().into_iter().flatten() {
            let mut with_field = kept.clone();
            with_field["spec"][key] = value.clone();
            if Self::parse(&with_field).is_ok() {
                kept = with_field;
            }
        }
        Self::parse(&kept).ok()
    }

    pub fn path(&self) -> String {
        match &self.spec.path {
            Some(path) => format!("/{}", path.strip_prefix('/').unwrap_or(path)),
            None => format!("/{}/{}", self.spec.phase, self.name),
        }
    }

    pub fn validate(&self) -> Result<(), ConfigError> {
        let Self { name, spec } = self;
        let fail = |field: &str, cause: String| Err(ConfigError::field(field, cause));
        if name.len() > 253
            || !name.starts_with(|c: char| c.is_ascii_alphanumeric())
            || !is_segment(name)
        {
            return fail(
                "metadata.name",
                format!(
                    "{name:?} must start with a letter or digit, and hold only those, `-`, `_` and `.`"
                ),
            );
        }
        if spec.module.is_empty() {
            return fail("spec.module", "name a file, std:NAME or an oci:// reference".into());
        }
        let path = self.path();
        if SERVER_PATHS.contains(&path.as_str()) {
            return fail("spec.path", format!("the server itself uses {path}; choose another"));
        }
        if !path[1..].strip_suffix('/').unwrap_or(&path[1..]).split('/').all(is_segment) {
            return fail(
                "spec.path",
                format!("{path:?} may hold only letters, digits, `-`, `_` and `.` between slashes"),
            );
        }
        if spec.phase == Phase::Convert
            && (spec.mode != Mode::Enforce || spec.failure_policy != FailurePolicy::Fail)
        {
            return fail(
                "spec.phase",
                "a conversion cannot be skipped; remove mode and failurePolicy".into(),
            );
        }
        for (index, rule) in spec.rules.iter().enumerate() {
            rule.validate().map_err(|e| ConfigError::field(format!("spec.rules[{index}]"), e))?;
        }
        spec.object_selector
            .validate()
            .map_err(|e| ConfigError::field("spec.objectSelector", e))?;
        spec.namespace_selector
            .validate()
            .map_err(|e| ConfigError::field("spec.namespaceSelector", e))?;
        for (field, globs) in [
            ("spec.namespaces", &spec.namespaces),
            ("spec.excludeNamespaces", &spec.exclude_namespaces),
        ] {
            if let Some(glob) = globs.iter().find(|glob| !is_namespace_glob(glob)) {
                return fail(
                    field,
                    format!(
                        "{glob:?} can match no namespace; use lower-case letters, digits, `-`, `*` and `?`"
                    ),
                );
            }
        }
        spec.limits
            .timeout()
            .and(spec.limits.memory())
            .map_err(|e| ConfigError::field("spec.limits", e))?;
        Ok(())
    }
}

/// As in Kubernetes, a field with nothing after its colon is a field left out.
fn without_nulls(document: &Value) -> Value {
    let mut document = document.clone();
    if let Some(spec) = document.get_mut("spec").and_then(Value::as_object_mut) {
        spec.retain(|_, value| !value.is_null());
    }
    document
}

fn is_segment(text: &str) -> bool {
    !matches!(text, "" | "." | "..")
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn is_namespace_glob(text: &str) -> bool {
    !text.is_empty()
        && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-*?".contains(c))
}
