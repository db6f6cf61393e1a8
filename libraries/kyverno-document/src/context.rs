//! The entries of a `context`, each of which gives one variable.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::reader::{Refusal, exactly_one};
use super::values::{Inert, Json};

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ContextEntry {
    pub name: String,
    pub variable: Option<Variable>,
    pub config_map: Option<ConfigMap>,
    pub api_call: Option<ApiCall>,
    pub image_registry: Option<ImageRegistry>,
    pub global_reference: Option<GlobalReference>,
}

/// Where an entry's value comes from.
pub enum Source<'a> {
    Variable(&'a Variable),
    ConfigMap(&'a ConfigMap),
    ApiCall(&'a ApiCall),
    ImageRegistry(&'a ImageRegistry),
    Global(&'a GlobalReference),
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Variable {
    pub value: Option<Json>,
    pub jmes_path: String,
    pub default: Option<Json>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ConfigMap {
    pub name: String,
    #[serde(default)]
    pub namespace: String,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ApiCall {
    pub url_path: String,
    pub method: Method,
    pub data: Vec<Datum>,
    pub jmes_path: String,
    pub default: Option<Json>,
    pub service: Option<Service>,
}

/// What a call is sent to, if not to the API server.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Service {
    pub url: String,
    pub headers: Vec<Datum>,
    pub ca_bundle: String,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GlobalReference {
    /// That of a GlobalContextEntry, with that of any projection after a dot.
    pub name: String,
    #[serde(default)]
    pub jmes_path: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Method {
    #[default]
    Get,
    Post,
}

/// A header, or one field of the body of a POST.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Datum {
    pub key: String,
    pub value: Json,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ImageRegistry {
    pub reference: String,
    #[serde(default)]
    pub jmes_path: String,
    #[serde(default)]
    pub image_registry_credentials: Inert<Credentials>,
}

/// How Kyverno logs in to a registry. Tollgate uses the server's own credentials.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Credentials {
    pub allow_insecure_registry: bool,
    pub providers: Vec<String>,
    pub secrets: Vec<String>,
}

impl ContextEntry {
    pub fn source(&self) -> Result<Source<'_>, Refusal> {
        let alternatives = [
            self.variable.as_ref().map(Source::Variable),
            self.config_map.as_ref().map(Source::ConfigMap),
            self.api_call.as_ref().map(Source::ApiCall),
            self.image_registry.as_ref().map(Source::ImageRegistry),
            self.global_reference.as_ref().map(Source::Global),
        ];
        exactly_one(alternatives, "variable, configMap, apiCall, imageRegistry, globalReference")
    }

    pub(super) fn check(&self) -> Result<(), Refusal> {
        match self.source()? {
            Source::ApiCall(call) => check_target(&call.url_path, call.service.as_ref()),
            _ => Ok(()),
        }
    }
}

/// Kyverno would pass over a service beside a `urlPath`.
pub(super) fn check_target(url_path: &str, service: Option<&Service>) -> Result<(), Refusal> {
    let targets = [(!url_path.is_empty()).then_some(()), service.map(drop)];
    exactly_one(targets, "urlPath, service").map_err(|refusal| refusal.below("apiCall"))
}

/// These keys and values as one map.
pub fn map_of(data: &[Datum]) -> Value {
    data.iter().map(|datum| (datum.key.as_str(), datum.value.tree())).collect()
}

impl Service {
    /// The same fields, with the headers as a map.
    pub fn tree(&self) -> Value {
        json!({"url": self.url, "headers": map_of(&self.headers), "caBundle": self.ca_bundle})
    }

    /// Whether a variable could choose the host, so that no grant could name it.
    pub(super) fn has_open_host(&self) -> bool {
        self.url.split_once("{{").is_some_and(|(start, _)| !has_whole_host(start))
    }
}

/// Whether this beginning of a URL goes on past the host.
pub fn has_whole_host(start: &str) -> bool {
    start.split_once("://").is_some_and(|(_, rest)| rest.contains('/'))
}
