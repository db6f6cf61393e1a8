//! `Spec` is an entry of `policies.yml`, the spec of a resource, or a member of a group.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use tollgate_api::config::{FailurePolicy, MatchCondition, Reinvocation, Rule, Scope};
use tollgate_api::json::{self, or_default};

use super::grants::Granted;
use crate::admission::matching::Matching;
use crate::resources::Resources;
use crate::{Reason, unsupported};

/// The fields that say what runs, which a group leaves to its members.
const RUNNING: [&str; 6] = [
    "contextAwareResources",
    "hostCapabilities",
    "module",
    "settings",
    "timeoutEvalSeconds",
    "url",
];
const MUTATING: [&str; 2] = ["allowedToMutate", "mutating"];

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
    #[serde(alias = "allowedToMutate", default, deserialize_with = "or_default")]
    pub mutating: bool,
    pub message: Option<String>,
    timeout_eval_seconds: Option<u32>,
    #[serde(default, deserialize_with = "or_default")]
    context_aware_resources: Vec<Value>,
    host_capabilities: Option<Vec<String>>,
    #[serde(default, deserialize_with = "or_default")]
    pub rules: Vec<Rule>,
    match_policy: Option<MatchPolicy>,
    failure_policy: Option<FailurePolicy>,
    /// Only a webhook says this.
    reinvocation_policy: Option<Reinvocation>,
    object_selector: Option<Value>,
    namespace_selector: Option<Value>,
    #[serde(default, deserialize_with = "or_default")]
    match_conditions: Vec<MatchCondition>,
    background_audit: Option<bool>,
    pub policy_server: Option<String>,
    pub policies: Option<BTreeMap<String, Spec>>,
    pub expression: Option<String>,
    /// The resource from which Kubewarden's controller made an entry of `policies.yml`.
    pub namespaced_name: Option<NamespacedName>,
    // None of these can make a policy refuse more.
    #[serde(rename = "allowInsideAdmissionControllerNamespace")]
    _judges_kubewarden: Option<bool>,
    #[serde(rename = "sideEffects")]
    _side_effects: Option<SideEffects>,
    #[serde(rename = "timeoutSeconds")]
    _timeout_seconds: Option<u32>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Protect,
    Monitor,
}

#[derive(Deserialize, PartialEq)]
enum MatchPolicy {
    Equivalent,
    Exact,
}

#[derive(Deserialize)]
enum SideEffects {
    None,
    NoneOnDryRun,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub struct NamespacedName {
    #[serde(default)]
    pub namespace: String,
    #[serde(rename = "Name")]
    _name: Option<String>,
}

impl Spec {
    /// Also refuses a field that means nothing in a group, or in one of its members.
    pub fn of(written: &Value) -> Result<Self, Reason> {
        let spec = json::typed(written)?;
        let Some(members) = written["policies"].as_object() else { return Ok(spec) };
        let is_of_members = |key: &&str| RUNNING.contains(key) || MUTATING.contains(key);
        if let Some(key) = set_fields(written).find(is_of_members) {
            return unsupported(format!("spec.{key}: a group has no such field"));
        }
        for (name, member) in members {
            if let Some(key) = set_fields(member).find(|key| !RUNNING.contains(key)) {
                return unsupported(format!(
                    "spec.policies.{name}.{key}: a member has no such field"
                ));
            }
        }
        Ok(spec)
    }

    /// The fields that say which requests are judged and what comes of it, which a group shares.
    pub fn matching(&self, tenant: Option<&str>, resources: &Resources) -> Result<Value, Reason> {
        let mut rules = self.rules.clone();
        for rule in rules.iter_mut().filter(|_| tenant.is_some()) {
            if rule.scope == Scope::Cluster {
                return unsupported(
                    "spec.rules: a namespaced policy cannot have the scope Cluster",
                );
            }
            rule.scope = Scope::Namespaced;
        }
        let mut conditions = self.match_conditions.clone();
        if self.match_policy == Some(MatchPolicy::Exact) && !rules.is_empty() {
            let exact = json::typed(&json!({"resourceRules": rules, "matchPolicy": "Exact"}))?;
            conditions.extend(Matching::of(exact, None, false, resources)?.conditions);
        }
        Ok(json!({
            "mode": (self.mode == Some(Mode::Monitor)).then_some("audit"),
            // Kubewarden denies when a policy fails, whatever its webhook does.
            "failurePolicy": self.failure_policy.filter(|it| *it != FailurePolicy::Fail).map(|_| FailurePolicy::IgnoreOutage),
            "rules": rules,
            "tenant": tenant,
            "namespaces": tenant.as_slice(),
            "objectSelector": self.object_selector,
            "namespaceSelector": self.namespace_selector,
            "matchConditions": conditions,
            "audit": self.background_audit.filter(|is_audited| !is_audited),
        }))
    }

    /// The fields that say what runs. `ceiling` is as for [`Granted::new`].
    pub fn running(
        &self,
        ceiling: Option<&[String]>,
        has_capability: fn(&str) -> bool,
    ) -> Result<Value, Reason> {
        let (Some(url), None) = (&self.module, &self.expression) else {
            return unsupported("give either a module, or policies and an expression");
        };
        if ceiling.is_some() && !self.context_aware_resources.is_empty() {
            return unsupported("spec.contextAwareResources: only a cluster-wide policy has them");
        }
        let granted = Granted::new(self.host_capabilities.as_deref(), ceiling, has_capability)?;
        // The webhooks that Kubewarden registers are never reinvoked.
        let reinvocation = self.reinvocation_policy.unwrap_or(Reinvocation::Never);
        Ok(json!({
            "module": module(url)?,
            "settings": self.settings,
            "phase": self.mutating.then_some("mutate"),
            "reinvocationPolicy": self.mutating.then_some(reinvocation),
            "message": self.message.as_ref().filter(|message| !message.is_empty()),
            "limits": {"timeout": format!("{}s", self.timeout_eval_seconds.unwrap_or(2))},
            "lookups": granted.has_lookups().then_some(&self.context_aware_resources),
            "capabilities": granted.capabilities(),
        }))
    }
}

/// The fields that have more than a zero value. Kubewarden's controller writes the others too.
fn set_fields(object: &Value) -> impl Iterator<Item = &str> {
    let zeros = [json!(null), json!(false), json!(""), json!([]), json!({})];
    let fields = object.as_object().into_iter().flatten();
    fields.filter(move |(_, value)| !zeros.contains(value)).map(|(key, _)| key.as_str())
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
