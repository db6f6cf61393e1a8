//! `spec.capabilities` lists the questions that a policy may have the host ask on its behalf.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tollgate_kubernetes::image::{canonical_host, host_matches, is_host_pattern};
use tollgate_kubernetes::wildcard;

use super::ConfigError;
use crate::http::{Url, UrlPattern};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Capabilities {
    /// Whether it may check anyone's access, with SubjectAccessReviews.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub authorizer: bool,
    /// Whether it may look up hosts' addresses. Only Kubewarden's modules have that call.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dns: bool,
    /// The hosts whose images' manifests and signatures it may read, such as `*.corp.example.com`, or `*` for all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub registries: Vec<String>,
    /// Whether the host logs in to those registries with the `imagePullSecrets` of the request's object.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pull_secrets: bool,
    /// The Secrets whose `cosign.pub` it may name as a key, each as `NAMESPACE/NAME` with any `*`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub key_secrets: Vec<String>,
    /// The URLs that it may call. One that ends in `*`, after its host, stands for all that start with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub urls: Vec<String>,
    /// Whether a Kubewarden module also gets each capability that it is seen to call, for any registry.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub detected: bool,
}

/// A field is left out unless it grants something, so `has` needs no list of fields.
impl Capabilities {
    /// Whether the capability with this field name is granted.
    pub fn has(&self, name: &str) -> bool {
        json!(self).get(name).is_some()
    }

    /// How to grant the capability with this field name.
    pub fn example(name: &str) -> String {
        let value = match name {
            "registries" => "[HOST]",
            "keySecrets" => "[NAMESPACE/NAME]",
            "urls" => "[URL]",
            _ => "true",
        };
        format!("{{{name}: {value}}}")
    }

    /// Whether this registry is granted, by name or by a pattern.
    pub fn reaches(&self, host: &str) -> bool {
        let host = canonical_host(host);
        let fits = |grant: &String| grant == "*" || host_matches(&canonical_host(grant), &host);
        self.registries.iter().any(fits)
    }

    /// Whether this registry is granted by name.
    pub fn names(&self, host: &str) -> bool {
        let host = canonical_host(host);
        self.registries.iter().any(|grant| canonical_host(grant) == host)
    }

    /// Whether the Secret at this `NAMESPACE/NAME` is granted as a key.
    pub fn has_key_in(&self, secret: &str) -> bool {
        wildcard::any_matches(self.key_secrets.iter().map(String::as_str), secret)
    }

    pub fn may_call(&self, url: &Url) -> bool {
        self.urls.iter().any(|grant| grant.parse::<UrlPattern>().is_ok_and(|it| it.covers(url)))
    }

    pub(super) fn validate(&self) -> Result<(), ConfigError> {
        for (index, grant) in self.urls.iter().enumerate() {
            let field = format!("spec.capabilities.urls[{index}]");
            grant.parse::<UrlPattern>().map_err(|error| ConfigError::field(field, error))?;
        }
        if let Some(bad) = self.key_secrets.iter().find(|it| !it.contains('/')) {
            let cause = format!("{bad:?} is not NAMESPACE/NAME");
            return Err(ConfigError::field("spec.capabilities.keySecrets", cause));
        }
        let Some(bad) = self.registries.iter().find(|it| *it != "*" && !is_host_pattern(it)) else {
            return Ok(());
        };
        Err(ConfigError::field(
            "spec.capabilities.registries",
            format!(
                "{bad:?} is not HOST[:PORT]; write one such as registry.example.com or *.corp.example.com"
            ),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_field_is_absent_by_default_and_granted_by_its_example() {
        let schema = json!(schemars::schema_for!(Capabilities));
        let fields = schema["properties"].as_object().unwrap();
        assert!(fields.len() >= 3);
        for name in fields.keys() {
            assert!(!Capabilities::default().has(name), "{name}");
            let granted: Capabilities =
                serde_saphyr::from_str(&Capabilities::example(name)).unwrap();
            assert!(fields.keys().all(|other| granted.has(other) == (other == name)), "{name}");
        }
    }

    #[test]
    fn only_a_grant_with_no_star_names_a_registry() {
        let registries = ["*.corp.example", "Named.example:443", "index.docker.io"];
        let granted =
            Capabilities { registries: registries.map(String::from).into(), ..Default::default() };
        for (host, reaches, names) in [
            ("a.corp.example", true, false),
            ("named.example", true, true),
            ("docker.io", true, true),
            ("named.example:5000", false, false),
        ] {
            assert_eq!((granted.reaches(host), granted.names(host)), (reaches, names), "{host}");
        }
    }
}
