//! Entries as the JSON of a webhook configuration, and back.
//!
//! The API server's defaults are written out, so that what it stores equals what was sent and the
//! leader writes only when something differs.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tollgate_api::config::{Operator, Phase, Selector, is_dns_label};
use tollgate_api::digest::Digest;
use tollgate_api::json;

use crate::entry::Entry;
use crate::exclusions;
use crate::filter::Filter;
use crate::layout::{Layout, Style};
use crate::token::{Access, split_token};
use crate::version::Version;

/// The name of the match condition that holds an entry's filter. A later replica reads it back.
const FILTER: &str = "some-policy-may-match";
/// The same for the namespaces that an entry leaves out, where its selector cannot be trusted to.
const NOT_EXCLUDED: &str = "namespace-not-excluded";

#[derive(Clone)]
pub struct Registration {
    /// Of both configurations.
    pub name: String,
    pub endpoint: Endpoint,
    /// PEM.
    pub ca_bundle: Option<Vec<u8>>,
    pub include_kube_system: bool,
}

#[derive(Clone)]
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
            (Some((namespace, name)), Ok(port @ 1..))
                if is_dns_label(namespace) && is_dns_label(name) =>
            {
                Ok(Self { namespace: namespace.into(), name: name.into(), port })
            }
            _ => Err(WebhookError::Service),
        }
    }
}

impl Registration {
    /// Says why a policy could never be registered.
    pub fn check(&self, version: &Version) -> Result<(), WebhookError> {
        if version.spec.phase == Phase::Convert {
            return Ok(());
        }
        if version.rules.is_empty() {
            return Err(WebhookError::NoRules(version.name.clone()));
        }
        version.spec.path.as_ref().map_or(Ok(()), |_| self.client_config(&version.path).map(drop))
    }

    /// The whole configuration for `Validate` or `Mutate`.
    pub fn configuration(
        &self,
        layout: &Layout,
        style: Style,
        phase: Phase,
    ) -> Result<Value, WebhookError> {
        layout.placed().try_for_each(|(version, _)| self.check(version))?;
        let entries = layout.entries(style).into_iter().filter(|entry| entry.phase == phase);
        let entries: Vec<_> = entries.map(|entry| self.write(&entry)).collect::<Result<_, _>>()?;
        let kind = if phase == Phase::Mutate { "Mutating" } else { "Validating" };
        Ok(json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": format!("{kind}WebhookConfiguration"),
            "metadata": {"name": self.name},
            "webhooks": entries,
        }))
    }

    /// The entry as the API server would store it, without a token.
    pub fn write(&self, entry: &Entry) -> Result<Value, WebhookError> {
        let excluded = &entry.excluded | &self.always_excluded();
        let is_excluded_by_condition = !excluded.is_empty()
            && entry.included.is_empty()
            && entry.team().is_none()
            && exclusions::can_forge_namespace_labels(&entry.rules);
        let mut namespace_selector = entry.namespace_selector.clone();
        if !is_excluded_by_condition {
            // Behind a Service some namespace is always excluded. So an `In` that comes last is never
            // one of the policy's own requirements, which is how `read` tells them apart.
            namespace_selector = namespace_selector
                .with_namespaces(Operator::NotIn, excluded.iter().cloned().collect())
                .with_namespaces(Operator::In, entry.included.iter().cloned().collect());
        }
        let mut written = json!({
            "name": entry_name(&entry.path),
            "clientConfig": self.client_config(&entry.path)?,
            "rules": entry.rules,
            "failurePolicy": if entry.fails_closed { "Fail" } else { "Ignore" },
            "matchPolicy": "Equivalent",
            "namespaceSelector": namespace_selector,
            "objectSelector": entry.object_selector,
            "sideEffects": "None",
            "timeoutSeconds": entry.timeout_seconds,
            "admissionReviewVersions": ["v1", "v1beta1"],
        });
        if entry.phase == Phase::Mutate {
            written["reinvocationPolicy"] = json!(entry.reinvocation);
        }
        let conditions = [
            ("never-intercepted", exclusions::for_recovery(&entry.rules)),
            (FILTER, entry.filter.as_ref().map(Filter::expression)),
            (NOT_EXCLUDED, is_excluded_by_condition.then(|| exclusions::for_namespaces(&excluded))),
            ("not-kept-from-teams", entry.team().map(|_| exclusions::for_a_team(&entry.rules))),
        ];
        let written_out =
            |(name, it): (_, Option<_>)| Some(json!({"name": name, "expression": it?}));
        let conditions: Vec<_> = conditions.into_iter().filter_map(written_out).collect();
        if !conditions.is_empty() {
            written["matchConditions"] = conditions.into();
        }
        Ok(written)
    }

    /// The entries of a stored configuration that lead to a path behind a Service, without their
    /// tokens.
    pub fn read(&self, phase: Phase, configuration: &Value) -> Vec<Entry> {
        let always_excluded = self.always_excluded();
        let read = |stored: &Value| {
            let selector =
                |field: &str| json::typed::<Selector>(&stored[field]).unwrap_or_default();
            let mut namespace_selector = selector("namespaceSelector");
            let condition = |name: &str| {
                let mut all = stored["matchConditions"].as_array()?.iter();
                all.find(|condition| condition["name"] == name)?["expression"].as_str()
            };
            let mut included = Vec::new();
            let excluded = match condition(NOT_EXCLUDED) {
                Some(expression) => exclusions::namespaces_in(expression).unwrap_or_default(),
                None => {
                    included = namespace_selector.take_namespaces(Operator::In);
                    namespace_selector.take_namespaces(Operator::NotIn)
                }
            };
            Some(Entry {
                path: split_token(registered_path(stored)?).1.to_owned(),
                phase,
                rules: json::typed(&stored["rules"]).ok()?,
                fails_closed: stored["failurePolicy"] != "Ignore",
                reinvocation: json::typed(&stored["reinvocationPolicy"]).unwrap_or_default(),
                namespace_selector,
                excluded: excluded
                    .into_iter()
                    .filter(|each| !always_excluded.contains(each))
                    .collect(),
                included: included.into_iter().collect(),
                object_selector: selector("objectSelector"),
                filter: condition(FILTER).map(Filter::read),
                timeout_seconds: stored["timeoutSeconds"].as_u64().unwrap_or(10),
            })
        };
        let mut entries: Vec<Entry> = webhooks(configuration).filter_map(read).collect();
        // A release that knows of no tokens may have registered a path beside the same with one.
        let mut paths = BTreeSet::new();
        entries.retain(|entry| paths.insert(entry.path.clone()));
        entries
    }

    /// What the paths of a stored configuration begin with.
    pub fn access(configuration: &Value) -> BTreeSet<Access> {
        webhooks(configuration).filter_map(registered_path).map(Access::of).collect()
    }

    /// A digest of the entry as written, by which replicas tell that they want the same one.
    pub fn digest(&self, entry: &Entry) -> String {
        self.write(entry)
            .map(|written| Digest::of(json::bytes(&written)).short())
            .unwrap_or_default()
    }

    fn client_config(&self, path: &str) -> Result<Value, WebhookError> {
        let mut config = match &self.endpoint {
            Endpoint::Url(base) => json!({"url": format!("{base}{path}")}),
            Endpoint::Service(Service { namespace, name, port }) => {
                if !path.trim_matches('/').split(['/', '.']).all(is_dns_label) {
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

    /// The namespaces that must stay writable while the server is down.
    pub fn always_excluded(&self) -> BTreeSet<String> {
        let own = match &self.endpoint {
            Endpoint::Service(service) => Some(service.namespace.clone()),
            Endpoint::Url(_) => None,
        };
        own.into_iter().chain((!self.include_kube_system).then(|| "kube-system".into())).collect()
    }
}

fn webhooks(configuration: &Value) -> impl Iterator<Item = &Value> {
    configuration["webhooks"].as_array().into_iter().flatten()
}

fn registered_path(entry: &Value) -> Option<&str> {
    entry["clientConfig"]["service"]["path"].as_str()
}

/// `/validate/pods` is `validate.pods.tollgate.dev`. Paths that make no such name get a digest.
fn entry_name(path: &str) -> String {
    let segments = &path[1..];
    if segments.len() < 200 && segments.split('/').all(is_dns_label) {
        return format!("{}.tollgate.dev", segments.replace('/', "."));
    }
    format!("{}.path.tollgate.dev", Digest::of(path).short())
}
