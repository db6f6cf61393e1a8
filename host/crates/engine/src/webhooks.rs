//! The webhook configurations for a set of routes: one entry for each path.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tollgate_api::config::{Phase, Rule, Selector};
use tollgate_api::digest::Digest;

use crate::chain::Chain;
use crate::routes::Routes;

/// Groups, or one resource of them, that a cluster and Tollgate itself need in order to recover.
const NEVER_INTERCEPTED: [(&str, Option<&str>); 4] = [
    ("tollgate.dev", None),
    ("coordination.k8s.io", Some("leases")),
    ("authentication.k8s.io", None),
    ("authorization.k8s.io", None),
];

pub struct Registration {
    /// Of both configurations.
    pub name: String,
    pub endpoint: Endpoint,
    /// PEM.
    pub ca_bundle: Option<Vec<u8>>,
    pub include_kube_system: bool,
}

pub enum Endpoint {
    /// Without a trailing slash.
    Url(String),
    Service(Service),
}

/// `NAMESPACE/NAME[:PORT]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    pub namespace: String,
    pub name: String,
    pub port: u16,
}

#[derive(Debug, thiserror::Error)]
pub enum WebhookError {
    #[error("policy {0} has no rules, nor has its module; say in spec.rules what it is to be sent")]
    NoRules(Arc<str>),
    #[error(
        "a Service's path may hold only lower-case letters, digits, `-` and `.`; change {0} in spec.path"
    )]
    Path(String),
    #[error("expected NAMESPACE/NAME or NAMESPACE/NAME:PORT")]
    Service,
}

impl Service {
    /// The name that the API server verifies.
    pub fn dns_name(&self) -> String {
        format!("{}.{}.svc", self.name, self.namespace)
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl FromStr for Service {
    type Err = WebhookError;

    fn from_str(text: &str) -> Result<Self, WebhookError> {
        let (names, port) = text.split_once(':').unwrap_or((text, "443"));
        match (names.split_once('/'), port.parse()) {
            (Some((namespace, name)), Ok(port @ 1..)) if is_label(namespace) && is_label(name) => {
                Ok(Self { namespace: namespace.into(), name: name.into(), port })
            }
            _ => Err(WebhookError::Service),
        }
    }
}

impl Registration {
    /// The configuration for `Validate` or `Mutate`, with the API server's defaults written out.
    pub fn configuration(&self, routes: &Routes, phase: Phase) -> Result<Value, WebhookError> {
        let chains = routes.chains().filter(|(_, chain)| chain.phase == phase);
        let entries: Vec<_> =
            chains.map(|(path, chain)| self.entry(path, chain)).collect::<Result<_, _>>()?;
        let kind = if phase == Phase::Mutate { "Mutating" } else { "Validating" };
        Ok(json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": format!("{kind}WebhookConfiguration"),
            "metadata": {"name": self.name},
            "webhooks": entries,
        }))
    }

    pub fn entry(&self, path: &str, chain: &Chain) -> Result<Value, WebhookError> {
        let members = &chain.members;
        let mut rules: Vec<&Rule> = Vec::new();
        for policy in members {
            if policy.rules().is_empty() {
                return Err(WebhookError::NoRules(policy.name.clone()));
            }
            for rule in policy.rules() {
                if !rules.contains(&rule) {
                    rules.push(rule);
                }
            }
        }
        let object_selector =
            members.first().map(|first| &first.spec.object_selector).filter(|first| {
                // A mutator can add the label that the next one selects, but only if the first ran.
                members.iter().all(|policy| policy.spec.object_selector == **first)
            });
        let fails_closed = members.iter().any(|policy| policy.fails_closed());
        let longest = members.iter().filter_map(|policy| policy.spec.limits.timeout().ok()).max();
        let mut entry = json!({
            "name": entry_name(path),
            "clientConfig": self.client_config(path)?,
            "rules": rules,
            "failurePolicy": if fails_closed { "Fail" } else { "Ignore" },
            "matchPolicy": "Equivalent",
            "namespaceSelector": self.namespace_selector(chain),
            "objectSelector": object_selector.cloned().unwrap_or_default(),
            "sideEffects": "None",
            "timeoutSeconds": (longest.unwrap_or_default().as_secs() + 2).clamp(10, 30),
            "admissionReviewVersions": ["v1", "v1beta1"],
        });
        if chain.phase == Phase::Mutate {
            entry["reinvocationPolicy"] = "IfNeeded".into();
        }
        if let Some(expression) = exclusion(&rules) {
            entry["matchConditions"] =
                json!([{"name": "never-intercepted", "expression": expression}]);
        }
        Ok(entry)
    }

    fn client_config(&self, path: &str) -> Result<Value, WebhookError> {
        let mut config = match &self.endpoint {
            Endpoint::Url(base) => json!({"url": format!("{base}{path}")}),
            Endpoint::Service(Service { namespace, name, port }) => {
                if !path.trim_matches('/').split(['/', '.']).all(is_label) {
                    return Err(WebhookError::Path(path.to_owned()));
                }
                json!({"service": {"namespace": namespace, "name": name, "path": path, "port": port}})
            }
        };
        if let Some(pem) = &self.ca_bundle {
            config["caBundle"] = BASE64_STANDARD.encode(pem).into();
        }
        Ok(config)
    }

    /// Exclusions in the selector hold while Tollgate is down.
    fn namespace_selector(&self, chain: &Chain) -> Selector {
        let Some(first) = chain.members.first() else { return Selector::default() };
        let shared = |namespace: &&String| {
            !namespace.contains(['*', '?'])
                && chain
                    .members
                    .iter()
                    .all(|policy| policy.spec.exclude_namespaces.contains(namespace))
        };
        let mut excluded: Vec<_> =
            first.spec.exclude_namespaces.iter().filter(shared).cloned().collect();
        if let Endpoint::Service(service) = &self.endpoint {
            excluded.push(service.namespace.clone());
        }
        if !self.include_kube_system {
            excluded.push("kube-system".into());
        }
        excluded.sort();
        excluded.dedup();
        first.spec.namespace_selector.clone().without_namespaces(excluded)
    }
}

/// A CEL condition, if the rules could reach what must never be intercepted.
fn exclusion(rules: &[&Rule]) -> Option<String> {
    let reached = NEVER_INTERCEPTED
        .iter()
        .filter(|(group, _)| rules.iter().any(|rule| rule.covers_group(group)));
    let terms: Vec<_> = reached
        .map(|(group, resource)| match resource {
            None => format!("request.resource.group != '{group}'"),
            Some(name) => {
                format!(
                    "(request.resource.group != '{group}' || request.resource.resource != '{name}')"
                )
            }
        })
        .collect();
    (!terms.is_empty()).then(|| terms.join(" && "))
}

/// `/validate/pods` is `validate.pods.tollgate.dev`. Paths that make no such name get a digest.
fn entry_name(path: &str) -> String {
    let segments = &path[1..];
    if segments.len() < 200 && segments.split('/').all(is_label) {
        return format!("{}.tollgate.dev", segments.replace('/', "."));
    }
    format!("{}.path.tollgate.dev", Digest::of(path).short())
}

fn is_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
        && !text.starts_with('-')
        && !text.ends_with('-')
}
