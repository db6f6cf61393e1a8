//! This module imports Kubewarden's `policies.yml`, AdmissionPolicy and ClusterAdmissionPolicy.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tollgate_api::config::Scope;
use tollgate_api::json;

use super::{Host, Import, Input, Reason, unsupported};

const GROUP: &str = "it is a policy group, and Tollgate has no expressions over policies";

/// An entry of `policies.yml`, or the spec of a resource. Aliases cover the names that differ.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Spec {
    #[serde(alias = "url")]
    module: String,
    #[serde(default)]
    settings: Value,
    #[serde(alias = "policyMode")]
    mode: Option<Mode>,
    #[serde(alias = "allowedToMutate")]
    mutating: Option<bool>,
    message: Option<String>,
    timeout_eval_seconds: Option<u32>,
    context_aware_resources: Option<Value>,
    host_capabilities: Option<Vec<String>>,
    rules: Option<Vec<serde_json::Map<String, Value>>>,
    failure_policy: Option<String>,
    object_selector: Option<Value>,
    namespace_selector: Option<Value>,
    match_conditions: Option<Vec<IgnoredAny>>,
    // These fields are ignored, since none of them can make a policy refuse more.
    #[serde(rename = "policyServer")]
    _policy_server: Option<IgnoredAny>,
    #[serde(rename = "backgroundAudit")]
    _background_audit: Option<IgnoredAny>,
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

pub fn import_list(input: &Input, host: &impl Host, import: &mut Import) {
    let Some(entries) = input.value.as_object() else {
        let imported = unsupported("it is neither a Kubernetes object nor a map of policies");
        return import.report(input, "the document".into(), imported);
    };
    for (id, entry) in entries {
        let imported = import_entry(id, entry, host, import);
        import.report(input, id.clone(), imported);
    }
}

fn import_entry(
    id: &str,
    entry: &Value,
    host: &impl Host,
    import: &mut Import,
) -> Result<(), Reason> {
    if entry.get("expression").is_some() {
        return unsupported(GROUP);
    }
    let mut spec = json::typed::<Spec>(entry)?.carried(host)?;
    // The existing webhook configuration calls `/validate/ID` even for a mutator.
    if spec["phase"] == "mutate" {
        spec["path"] = format!("/validate/{id}").into();
    }
    import.add(import.free_name(id, "kubewarden")?, spec)
}

pub fn import_resource(input: &Input, host: &impl Host, import: &mut Import) -> Result<(), Reason> {
    let namespace = match input.kind() {
        "ClusterAdmissionPolicy" => None,
        "AdmissionPolicy" => Some(input.text("/metadata/namespace").ok_or(Reason::Unsupported(
            "it has no metadata.namespace, so it is not known where it holds; add one".into(),
        ))?),
        "PolicyServer" => return Ok(()),
        kind if kind.ends_with("Group") => return unsupported(GROUP),
        _ => return unsupported("Tollgate has nothing like it"),
    };
    let mut spec: Spec = input.spec()?;
    if namespace.is_some() {
        // `spec.namespaces` does not exclude cluster-scoped objects, so the rules must.
        for rule in spec.rules.iter_mut().flatten() {
            rule.insert("scope".into(), json!(Scope::Namespaced));
        }
    }
    let mut spec = spec.carried(host)?;
    spec["namespaces"] = json!(namespace.as_slice());
    import.add(import.free_name(input.name(), namespace.unwrap_or("cluster"))?, spec)
}

impl Spec {
    fn carried(self, host: &impl Host) -> Result<Value, Reason> {
        if self.match_conditions.is_some_and(|conditions| !conditions.is_empty()) {
            return unsupported("Tollgate has no matchConditions; use selectors or exceptions");
        }
        let is_lacking = |name: &&String| *name != "*" && !host.has_capability(name);
        if let Some(name) = self.host_capabilities.iter().flatten().find(is_lacking) {
            return unsupported(format!("Tollgate lacks the host capability {name}"));
        }
        Ok(json!({
            "module": module(&self.module)?,
            "settings": self.settings,
            "phase": self.mutating.unwrap_or_default().then_some("mutate"),
            "mode": (self.mode == Some(Mode::Monitor)).then_some("audit"),
            "failurePolicy": self.failure_policy,
            "rules": self.rules,
            "objectSelector": self.object_selector,
            "namespaceSelector": self.namespace_selector,
            "message": self.message.filter(|message| !message.is_empty()),
            "limits": self.timeout_eval_seconds.map(|s| json!({"timeout": format!("{s}s")})),
            "lookups": self.context_aware_resources,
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
