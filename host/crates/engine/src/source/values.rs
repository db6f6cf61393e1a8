//! This module reads the Helm chart's values file as a source, as the chart's templates would.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tollgate_api::config::{API_VERSION, FeatureGates};
use tollgate_api::document::{self, DocumentError};
use tollgate_api::json::{self, or_default};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChartValues {
    #[serde(skip)]
    pub(super) line: usize,
    #[serde(default, deserialize_with = "or_default")]
    policies: Map<String, Value>,
    #[serde(default, deserialize_with = "or_default")]
    policy_tests: Map<String, Value>,
    #[serde(default, deserialize_with = "or_default")]
    overlays: Map<String, Value>,
    #[serde(default, deserialize_with = "or_default")]
    pub sources: Vec<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub feature_gates: FeatureGates,
    #[serde(default)]
    pub webhooks: Value,
}

impl ChartValues {
    /// None unless the file is one document with no `kind`, that has `policies` or `sources`.
    pub fn parse(file: &[u8]) -> Option<Result<Self, DocumentError>> {
        let [(line, values)] = document::values(file).ok()?.try_into().ok()?;
        let has = |key: &str| values.get(key).is_some_and(|value| !value["module"].is_string());
        let read = || {
            let typed = json::typed::<Self>(&values);
            let line_of = |error: &json::ShapeError| document::line_of(file, line, &error.path());
            typed
                .map(|read| Self { line, ..read })
                .map_err(|error| DocumentError::new(line_of(&error), error))
        };
        (!has("kind") && !has("apiVersion") && (has("policies") || has("sources"))).then(read)
    }

    /// Each document, with the keys that lead to its spec. As in Helm, a null removes an entry.
    pub(super) fn documents(&self) -> impl Iterator<Item = (Vec<String>, Value)> {
        let kinds = [
            ("Policy", ("policies", &self.policies)),
            ("PolicyOverlay", ("overlays", &self.overlays)),
            ("PolicyTest", ("policyTests", &self.policy_tests)),
        ];
        kinds.into_iter().flat_map(|(kind, (key, specs))| {
            specs.iter().filter(|(_, spec)| !spec.is_null()).map(move |(name, spec)| {
                let document = json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec});
                (vec![key.to_owned(), name.clone()], document)
            })
        })
    }
}
