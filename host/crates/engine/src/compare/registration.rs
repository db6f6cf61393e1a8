//! `Registration` is a peer's webhook configurations: its paths, and what the API server sends to
//! each.
//!
//! A ValidatingAdmissionPolicy selects requests by the same fields as a webhook. So each webhook is
//! stood for by one that denies whatever it selects, and there is no second matcher.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};
use tollgate_api::config::Phase;
use tollgate_api::document::Document;
use tollgate_api::json;
use tollgate_api::review::Outcome;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::peer::Webhook;
use crate::chain::Terms;
use crate::harness::{self, Cluster, Subject};
use crate::load::{Loader, StartError, load_once};
use crate::routes::Routes;
use crate::source::Source;

const API_VERSION: &str = "admissionregistration.k8s.io/v1";
/// The message with which a webhook's policy denies.
const SELECTED: &str = "the webhook is sent this request";

pub struct Registration {
    entries: Vec<Entry>,
    /// The name that the API server expects in the server's certificate.
    pub server_name: String,
    /// Every `caBundle`, in PEM.
    pub authorities: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
pub enum RegistrationError {
    #[error("line {0}: {1}")]
    Shape(usize, json::TreeError),
    #[error(
        "there is no webhook with rules; give the peer's Validating- and MutatingWebhookConfigurations"
    )]
    Empty,
    #[error("the webhook {0} needs a `service`, or a `url` that starts with https://")]
    Address(String),
    #[error("the caBundle of the webhook {0} is not in base64")]
    Authority(String),
    #[error("the webhooks lead to several servers ({0}); keep only the peer's configurations")]
    Servers(String),
    #[error("a webhook's rules or conditions are not understood: {0}")]
    Load(Box<StartError>),
}

struct Entry {
    phase: Phase,
    path: String,
    written: Written,
}

#[derive(Deserialize)]
struct Configuration {
    #[serde(default)]
    metadata: Value,
    #[serde(default, deserialize_with = "json::or_default")]
    webhooks: Vec<Written>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Written {
    name: String,
    client_config: ClientConfig,
    #[serde(default, deserialize_with = "json::or_default")]
    rules: Vec<Value>,
    #[serde(flatten)]
    rest: serde_json::Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClientConfig {
    url: Option<String>,
    service: Option<Service>,
    #[serde(default, deserialize_with = "json::or_default")]
    ca_bundle: String,
}

#[derive(Deserialize)]
struct Service {
    namespace: String,
    name: String,
    path: Option<String>,
}

impl ClientConfig {
    /// The host, with no port, and the path.
    fn address(&self) -> Option<(String, String)> {
        if let Some(Service { namespace, name, path }) = &self.service {
            let path = path.as_deref().unwrap_or_default().trim_start_matches('/');
            return Some((format!("{name}.{namespace}.svc"), format!("/{path}")));
        }
        let rest = self.url.as_ref()?.strip_prefix("https://")?;
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let is_port = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        let with_port = authority.rsplit_once(':').filter(|(_, port)| is_port(port));
        let host = with_port.map_or(authority, |(host, _)| host);
        Some((host.to_owned(), format!("/{path}")))
    }
}

impl Registration {
    /// Documents of other kinds are passed over, so a whole installation manifest will do.
    pub fn read<'a>(
        documents: impl IntoIterator<Item = &'a Document>,
    ) -> Result<Self, RegistrationError> {
        let mut configurations = Vec::new();
        for document in documents {
            let phase = match document.kind.as_str() {
                "MutatingWebhookConfiguration" => Phase::Mutate,
                "ValidatingWebhookConfiguration" => Phase::Validate,
                _ => continue,
            };
            let configuration: Configuration = json::tree(&document.json)
                .map_err(|why| RegistrationError::Shape(document.line, why))?;
            configurations.push((phase, configuration));
        }
        // The API server calls mutators in this order.
        configurations.sort_by_key(|(_, it)| it.metadata["name"].as_str().map(String::from));

        let mut entries = Vec::new();
        let mut hosts = BTreeSet::new();
        let mut authorities = Vec::new();
        for (phase, configuration) in configurations {
            for written in configuration.webhooks.into_iter().filter(|it| !it.rules.is_empty()) {
                let address = written.client_config.address();
                let (host, path) =
                    address.ok_or_else(|| RegistrationError::Address(written.name.clone()))?;
                let authority = BASE64_STANDARD.decode(written.client_config.ca_bundle.trim());
                authorities.extend(
                    authority.map_err(|_| RegistrationError::Authority(written.name.clone()))?,
                );
                authorities.push(b'\n');
                hosts.insert(host);
                entries.push(Entry { phase, path, written });
            }
        }
        if hosts.len() > 1 {
            return Err(RegistrationError::Servers(Vec::from_iter(hosts).join(", ")));
        }
        let server_name = hosts.pop_first().ok_or(RegistrationError::Empty)?;
        Ok(Self { entries, server_name, authorities })
    }

    /// The webhooks with their paths at `origin`, and the policies that stand for them all.
    pub async fn load(
        self,
        loader: Loader,
        origin: &str,
    ) -> Result<(Vec<Webhook>, Routes), RegistrationError> {
        let name = |index: usize| format!("peer-webhook-{}", index + 1);
        let entries = self.entries.iter().enumerate();
        let documents = entries.flat_map(|(index, entry)| entry.written.as_policy(&name(index)));
        let text = documents.map(|document| format!("---\n{document}\n")).collect();
        let sources = [Source::Text { name: "the peer's webhooks".into(), text }];
        // What would be a finding in a policy is no concern in another server's webhook.
        let loading = load_once(loader.strict(false), &sources);
        let routes = loading.with_subscriber(NoSubscriber::default()).await;
        let routes = routes.map_err(|error| RegistrationError::Load(error.into()))?;
        let webhook = |(index, entry): (usize, Entry)| Webhook {
            url: format!("{origin}{}", entry.path),
            path: entry.path,
            phase: Some(entry.phase),
            is_reinvoked: entry.written.rest.get("reinvocationPolicy") == Some(&json!("IfNeeded")),
            selection: Some(routes.only(|_, chain| *chain.members[0].name == name(index))),
        };
        Ok((self.entries.into_iter().enumerate().map(webhook).collect(), routes))
    }
}

impl Written {
    /// A policy and its binding.
    fn as_policy(&self, name: &str) -> [Value; 2] {
        let mut spec = json!({
            "matchConstraints": {"resourceRules": self.rules},
            "validations": [{"expression": "false", "message": SELECTED}],
        });
        for (field, value) in self.rest.iter().filter(|(_, value)| !value.is_null()) {
            match field.as_str() {
                "namespaceSelector" | "objectSelector" | "matchPolicy" => {
                    spec["matchConstraints"][field] = value.clone();
                }
                "matchConditions" | "failurePolicy" => spec[field] = value.clone(),
                _ => {}
            }
        }
        let binding = json!({"policyName": name, "validationActions": ["Deny"]});
        [("ValidatingAdmissionPolicy", spec), ("ValidatingAdmissionPolicyBinding", binding)].map(
            |(kind, spec)| json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}),
        )
    }
}

/// Whether the API server would send the request to the webhook that `selection` stands for.
pub(super) async fn selects(
    selection: &Routes,
    cluster: &Cluster,
    subject: &Subject,
) -> Result<bool, String> {
    let decision = harness::dispatch(selection, cluster, subject, Terms::default()).await;
    let Some(denying) = decision.outcomes.iter().find(|each| each.denies) else { return Ok(false) };
    match &denying.outcome {
        Outcome::Denied { message, .. } if message.ends_with(SELECTED) => Ok(true),
        other => Err(format!("a match condition failed: {}", other.message().unwrap_or_default())),
    }
}

#[cfg(test)]
mod tests {
    use tollgate_api::document;

    use super::*;

    fn read(clients: &[Value]) -> Result<Registration, RegistrationError> {
        let webhook = |client| json!({"name": "w", "clientConfig": client, "rules": [{}]});
        let webhooks: Vec<_> = clients.iter().map(webhook).collect();
        let configuration = json!({"apiVersion": API_VERSION, "kind": "ValidatingWebhookConfiguration", "webhooks": webhooks});
        Registration::read(&document::parse(&json::bytes(&configuration)).unwrap())
    }

    #[test]
    fn a_webhook_gives_its_path_and_the_name_of_its_server() {
        for (client, host, path) in [
            (
                json!({"service": {"namespace": "n", "name": "s", "path": "/a/b"}}),
                "s.n.svc",
                "/a/b",
            ),
            (json!({"service": {"namespace": "n", "name": "s"}}), "s.n.svc", "/"),
            (json!({"url": "https://hook.example:8443/a"}), "hook.example", "/a"),
            (json!({"url": "https://[::1]"}), "[::1]", "/"),
        ] {
            let registration = read(&[client]).unwrap();
            assert_eq!(registration.server_name, host);
            assert_eq!(registration.entries[0].path, path);
        }
    }

    #[test]
    fn the_webhooks_must_be_one_servers() {
        let two = [json!({"url": "https://a.example"}), json!({"url": "https://b.example"})];
        assert!(matches!(read(&two), Err(RegistrationError::Servers(_))));
        assert!(matches!(read(&[]), Err(RegistrationError::Empty)));
        assert!(matches!(read(&[json!({})]), Err(RegistrationError::Address(_))));
    }
}
