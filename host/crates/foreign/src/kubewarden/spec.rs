//! `Spec` is an entry of `policies.yml`, the spec of a resource, or a member of a group.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tollgate_api::config::FailurePolicy;

use crate::{Reason, unsupported};

/// Aliases cover the names that differ between the forms.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Spec {
    #[serde(alias = "url")]
    module: Option<String>,
    #[serde(default)]
    settings: Value,
    #[serde(alias = "policyMode")]
    mode: Option<Mode>,
    #[serde(alias = "allowedToMutate")]
    mutating: Option<bool>,
    pub message: Option<String>,
    timeout_eval_seconds: Option<u32>,
    context_aware_resources: Option<Value>,
    host_capabilities: Option<Vec<String>>,
    pub rules: Option<Vec<serde_json::Map<String, Value>>>,
    failure_policy: Option<FailurePolicy>,
    object_selector: Option<Value>,
    namespace_selector: Option<Value>,
    match_conditions: Option<Value>,
    background_audit: Option<bool>,
    pub policy_server: Option<String>,
    pub policies: Option<BTreeMap<String, Spec>>,
    pub expression: Option<String>,
    // These fields are ignored, since none of them can make a policy refuse more.
    #[serde(rename = "allowInsideAdmissionControllerNamespace")]
    _judges_kubewarden: Option<bool>,
    #[serde(rename = "namespacedName")]
    _namespaced_name: Option<IgnoredAny>,
    #[serde(rename = "matchPolicy")]
    _match_policy: Option<IgnoredAny>,
    #[serde(rename = "sideEffects")]
    _side_effects: Option<IgnoredAny>,
    #[serde(rename = "timeoutSeconds")]
    _timeout_seconds: Option<IgnoredAny>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Protect,
    Monitor,
}

impl Spec {
    /// The fields that say which requests are judged and what comes of it, which a group shares.
    pub fn matching(&self) -> Value {
        json!({
            "mode": (self.mode == Some(Mode::Monitor)).then_some("audit"),
            // Kubewarden denies when a policy fails, whatever its webhook does.
            "failurePolicy": self.failure_policy.filter(|it| *it != FailurePolicy::Fail).map(|_| FailurePolicy::IgnoreOutage),
            "rules": self.rules,
            "objectSelector": self.object_selector,
            "namespaceSelector": self.namespace_selector,
            "matchConditions": self.match_conditions,
            "audit": self.background_audit.filter(|is_audited| !is_audited),
        })
    }

    /// The fields that say what runs. `default` is the host capabilities if it names none.
    pub fn running(
        &self,
        default: Option<&[String]>,
        has_capability: fn(&str) -> bool,
    ) -> Result<Value, Reason> {
        let (Some(url), None) = (&self.module, &self.expression) else {
            return unsupported("give either a module, or policies and an expression");
        };
        let granted = self.host_capabilities.as_deref().or(default);
        if let Some(name) = granted.into_iter().flatten().find(|name| !has_capability(name)) {
            return unsupported(format!("Tollgate lacks the host capability {name}"));
        }
        let grants = |prefix: &str| {
            let overlaps = |grant: &String| {
                grant.starts_with(prefix)
                    || grant.strip_suffix('*').is_some_and(|it| prefix.starts_with(it))
            };
            granted.is_none_or(|granted| granted.iter().any(overlaps))
        };
        let mut capabilities = json!({});
        let all = [
            ("kubernetes/can_i", "authorizer", json!(true)),
            ("net/", "dns", json!(true)),
            ("oci/", "registries", json!(["*"])),
        ];
        for (_, field, value) in all.into_iter().filter(|(prefix, ..)| grants(prefix)) {
            capabilities[field] = value;
        }
        Ok(json!({
            "module": module(url)?,
            "settings": self.settings,
            "phase": self.mutating.unwrap_or_default().then_some("mutate"),
            "message": self.message.as_ref().filter(|message| !message.is_empty()),
            "limits": {"timeout": format!("{}s", self.timeout_eval_seconds.unwrap_or(2))},
            "lookups": self.context_aware_resources.as_ref().filter(|_| grants("kubernetes/get") || grants("kubernetes/list")),
            "capabilities": capabilities,
        }))
    }
}

fn module(url: &str) -> Result<String, Reason> {
    match url.split_once("://").unwrap_or(("registry", url)) {
        ("registry", path) if !path.starts_with(['/', '.']) => Ok(format!("oci://{path}")),
        ("registry" | "file", path) => {
            let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
            let absolute = std::path::absolute(&*path).map(|path| path.display().to_string());
            absolute.or_else(|error| unsupported(format!("its module {url}: {error}")))
        }
        _ => unsupported(format!("Tollgate cannot fetch {url}; push the module to a registry")),
    }
}
