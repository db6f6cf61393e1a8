//! A GlobalContextEntry, which gives a name to some of the cluster's objects or to a service's answer.

use serde::Deserialize;

use super::context::{Datum, Method, Service, check_target};
use super::reader::{Refusal, exactly_one};
use super::values::Inert;

/// Its spec.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct GlobalEntry {
    pub kubernetes_resource: Option<KubernetesResource>,
    pub api_call: Option<GlobalCall>,
    pub projections: Vec<Projection>,
}

/// Where an entry's data comes from.
pub enum GlobalSource<'a> {
    Resource(&'a KubernetesResource),
    Call(&'a GlobalCall),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KubernetesResource {
    #[serde(default)]
    pub group: String,
    pub version: String,
    pub resource: String,
    #[serde(default)]
    pub namespace: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct GlobalCall {
    pub url_path: String,
    pub method: Method,
    pub data: Vec<Datum>,
    pub service: Option<Service>,
    // Tollgate does not poll. It reads the data when a request needs it.
    pub refresh_interval: Inert<String>,
    pub retry_limit: Inert<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Projection {
    pub name: String,
    pub jmes_path: String,
}

impl GlobalEntry {
    /// Reads an entry's spec.
    #[inline(never)]
    pub fn read(value: &serde_json::Value) -> Result<Self, Refusal> {
        super::read(value)
    }

    pub fn source(&self) -> Result<GlobalSource<'_>, Refusal> {
        if let Some(call) = &self.api_call {
            check_target(&call.url_path, call.service.as_ref())?;
        }
        let alternatives = [
            self.kubernetes_resource.as_ref().map(GlobalSource::Resource),
            self.api_call.as_ref().map(GlobalSource::Call),
        ];
        exactly_one(alternatives, "kubernetesResource, apiCall")
    }
}

impl KubernetesResource {
    pub fn api_version(&self) -> String {
        format!("{}/{}", self.group, self.version).trim_start_matches('/').into()
    }
}
