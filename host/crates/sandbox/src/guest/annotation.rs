//! This module reads the metadata that `kwctl annotate` adds to a Kubewarden module.

use std::collections::BTreeMap;

use serde::Deserialize;
use tollgate_api::config::{Capabilities, LookupKind, Rule};
use tollgate_api::review::raw;

use super::metadata::custom_section;
use super::{Metadata, Module, ModuleError};

const SECTION: &str = "io.kubewarden.metadata";

/// Kubewarden's host capabilities, all of which Tollgate has.
pub const CAPABILITIES: [&str; 12] = [
    "crypto/v1/is_certificate_trusted",
    "kubernetes/can_i",
    "kubernetes/get_resource",
    "kubernetes/list_resources_all",
    "kubernetes/list_resources_by_namespace",
    "net/v1/dns_lookup_host",
    "oci/v1/manifest_digest",
    "oci/v1/oci_manifest",
    "oci/v1/oci_manifest_config",
    "oci/v1/verify",
    "oci/v2/verify",
    "tracing/log",
];

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Annotation {
    pub mutating: bool,
    #[serde(default)]
    pub execution_mode: ExecutionMode,
    rules: Option<serde_json::Value>,
    protocol_version: Option<String>,
    policy_type: Option<String>,
    annotations: Option<BTreeMap<String, String>>,
    context_aware_resources: Option<Vec<LookupKind>>,
    host_capabilities: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ExecutionMode {
    #[default]
    #[serde(rename = "kubewarden-wapc")]
    Wapc,
    Wasi,
    Opa,
    Gatekeeper,
}

impl Annotation {
    pub fn read(wasm: &[u8]) -> Result<Option<Self>, ModuleError> {
        let Some(section) = custom_section(wasm, SECTION)? else { return Ok(None) };
        let invalid = |cause: &dyn ToString| ModuleError::Metadata(cause.to_string());
        let value = serde_json::from_slice(section).map_err(|e| invalid(&e))?;
        let annotation: Self = tollgate_api::json::typed(&value).map_err(|e| invalid(&e))?;
        annotation.check()?;
        Ok(Some(annotation))
    }

    fn check(&self) -> Result<(), ModuleError> {
        if let Some(version) = self.protocol_version.as_ref().filter(|version| *version != "v1")
            && self.execution_mode == ExecutionMode::Wapc
        {
            return Err(ModuleError::Metadata(format!("protocolVersion is {version:?}, not v1")));
        }
        match self.host_capabilities.iter().flatten().find(|each| !is_offered(each)) {
            Some(capability) => Err(ModuleError::Capability(capability.clone())),
            None => Ok(()),
        }
    }

    pub fn is_raw(&self) -> bool {
        self.policy_type.as_deref() == Some("raw")
    }

    pub fn lookups(&self) -> &[LookupKind] {
        self.context_aware_resources.as_deref().unwrap_or_default()
    }

    pub fn metadata(&self) -> Metadata {
        let annotation = |name: &str| {
            self.annotations.as_ref()?.get(&format!("io.kubewarden.policy.{name}")).cloned()
        };
        Metadata {
            name: annotation("title"),
            version: annotation("version"),
            description: annotation("description"),
            rules: if self.is_raw() { vec![raw::rule()] } else { self.rules() },
            ..Metadata::default()
        }
    }

    /// The module's rules, or none if any is invalid. Kubewarden never matches on them, so some
    /// modules ship rules that match nothing. With no rules a policy judges everything sent, which
    /// is safe.
    fn rules(&self) -> Vec<Rule> {
        let rules = self.rules.as_ref().and_then(|rules| Vec::<Rule>::deserialize(rules).ok());
        rules.filter(|rules| rules.iter().all(|rule| rule.validate().is_ok())).unwrap_or_default()
    }
}

impl Module {
    /// The capabilities that a Kubewarden module is seen to call: those that its metadata lists,
    /// or else those whose operations are named in its data. One that is missed faults when called.
    pub fn detected_capabilities(wasm: &[u8]) -> Capabilities {
        let listed = Annotation::read(wasm).ok().flatten().and_then(|it| it.host_capabilities);
        let data = String::from_utf8_lossy(data_section(wasm));
        let is_called = |capability: &&str| match &listed {
            Some(listed) => listed.iter().any(|pattern| covers(pattern, capability)),
            None => {
                let (_, operation) = capability.split_once('/').unwrap_or_default();
                data.contains(operation)
            }
        };
        let called: Vec<_> = CAPABILITIES.into_iter().filter(is_called).collect();
        let calls = |prefix: &str| called.iter().any(|capability| capability.starts_with(prefix));
        Capabilities {
            authorizer: calls("kubernetes/can_i"),
            dns: calls("net/"),
            registries: if calls("oci/") { vec!["*".into()] } else { Vec::new() },
            ..Capabilities::default()
        }
    }
}

/// Empty for a component, which makes none of these calls.
fn data_section(wasm: &[u8]) -> &[u8] {
    let mut payloads = wasmparser::Parser::new(0).parse_all(wasm).map_while(Result::ok);
    let range = payloads.find_map(|payload| match payload {
        wasmparser::Payload::DataSection(section) => Some(section.range()),
        _ => None,
    });
    let range = range.filter(|_| !wasmparser::Parser::is_component(wasm));
    range.and_then(|range| wasm.get(range)).unwrap_or_default()
}

/// Whether Tollgate has this capability, given by its name or as `PREFIX/*`.
pub fn is_offered(capability: &str) -> bool {
    CAPABILITIES.iter().any(|known| covers(capability, known))
}

fn covers(pattern: &str, capability: &str) -> bool {
    pattern == capability || pattern.strip_suffix('*').is_some_and(|it| capability.starts_with(it))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A module with one data segment, and perhaps Kubewarden's metadata. Each is under 120 bytes.
    fn module(data: &str, listed: Option<&str>) -> Vec<u8> {
        let section = |id: u8, body: &[u8]| [&[id, body.len() as u8], body].concat();
        let segment = [&[1, 1, data.len() as u8], data.as_bytes()].concat();
        let metadata = json!({"mutating": false, "hostCapabilities": [listed]}).to_string();
        let named = [&[SECTION.len() as u8], SECTION.as_bytes(), metadata.as_bytes()].concat();
        let custom = listed.map(|_| section(0, &named)).unwrap_or_default();
        [b"\0asm\x01\0\0\0", &section(11, &segment)[..], &custom].concat()
    }

    #[test]
    fn a_module_is_seen_to_need_what_it_lists_or_else_what_it_names() {
        for (data, listed, expected) in [
            ("kubewardentracinglogget_resource", None, json!({})),
            ("kubewardenociv2/verify", None, json!({"registries": ["*"]})),
            ("can_iv1/dns_lookup_host", None, json!({"authorizer": true, "dns": true})),
            ("can_iv2/verify", Some("net/*"), json!({"dns": true})),
        ] {
            assert_eq!(json!(Module::detected_capabilities(&module(data, listed))), expected);
        }
    }
}
