//! The entries of a `context`, each of which gives one variable.

use serde::{Deserialize, Serialize};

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
    /// Refused, by [`super::Rule::unsupported`].
    pub global_reference: Option<Json>,
}

/// Where an entry's value comes from.
pub enum Source<'a> {
    Variable(&'a Variable),
    ConfigMap(&'a ConfigMap),
    ApiCall(&'a ApiCall),
    ImageRegistry(&'a ImageRegistry),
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
    /// Refused, by [`super::Rule::unsupported`].
    pub service: Option<Json>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Method {
    #[default]
    Get,
    Post,
}

/// One field of the body of a POST.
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
        ];
        exactly_one(alternatives, "variable, configMap, apiCall, imageRegistry")
    }

    pub(super) fn check(&self) -> Result<(), Refusal> {
        self.source().map(drop)
    }
}
