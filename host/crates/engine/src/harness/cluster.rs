//! `Cluster` is what the harness knows in place of an API server.

use std::collections::HashMap;

use bytes::Bytes;
use serde_json::Value;
use tollgate_api::config::{API_VERSION, PolicyException};
use tollgate_api::document::Document;
use tollgate_api::json;
use tollgate_api::matcher::TeamExemption;
use tollgate_api::review::{Labels, Request};
use tollgate_kinds::Model;
use tollgate_sandbox::lookup::stored_namespace;

use crate::exemptions::Exemptions;

/// What the API server would know, learnt from the Namespaces, CRDs and PolicyExceptions among
/// the manifests.
#[derive(Default)]
pub struct Cluster {
    namespaces: HashMap<String, Labels>,
    /// The same Namespaces, as the API server would store them.
    manifests: HashMap<String, Bytes>,
    pub kinds: Model,
    pub(super) exemptions: Exemptions,
    is_verbatim: bool,
}

impl Cluster {
    /// For another engine's suite, whose tool takes a Namespace as it is written.
    pub fn verbatim(context: &[Document]) -> Self {
        let mut cluster = Self { is_verbatim: true, ..Self::default() };
        context.iter().for_each(|document| cluster.learn(document));
        cluster
    }

    pub fn learn(&mut self, document: &Document) {
        if let Err(error) = self.kinds.learn(document) {
            tracing::warn!("line {}: {error}", document.line);
        }
        if document.api_version == API_VERSION && document.kind == "PolicyException" {
            match PolicyException::parse(&json::tree(&document.json).unwrap_or_default()) {
                Ok(exception) => self.exemptions.extend([TeamExemption::new(&exception).into()]),
                Err(error) => tracing::warn!(
                    "the PolicyException on line {} does not count: {error}",
                    document.line
                ),
            }
        }
        if document.api_version == "v1" && document.kind == "Namespace" {
            self.learn_namespace(json::tree(&document.json).unwrap_or_default());
        }
    }

    fn learn_namespace(&mut self, manifest: Value) {
        let Some(name) = manifest["metadata"]["name"].as_str().map(String::from) else { return };
        let stored = match self.is_verbatim {
            true => Ok(stored_namespace(manifest)),
            false => self.kinds.as_stored(manifest),
        };
        match stored {
            Ok(stored) => {
                let stored = json::bytes(&stored);
                self.namespaces.extend(Labels::of(&stored).map(|labels| (name.clone(), labels)));
                self.manifests.insert(name, stored.into());
            }
            Err(error) => tracing::warn!("the Namespace {name:?} does not count: {error}"),
        }
    }

    pub fn forget_namespace(&mut self, name: &str) {
        self.namespaces.remove(name);
        self.manifests.remove(name);
    }

    pub(super) fn namespace_object(&self, request: &Request) -> Option<Bytes> {
        self.manifests.get(&request.attributes.namespace).cloned()
    }

    pub fn has_namespace(&self, name: &str) -> bool {
        self.manifests.contains_key(name)
    }

    /// The labels that a namespace selector sees; none if such a selector does not apply.
    pub(super) fn namespace_labels(&self, request: &Request) -> Option<Labels> {
        let attributes = &request.attributes;
        let own = request.object.as_ref().or(request.old_object.as_ref());
        let mut labels = match own.filter(|_| attributes.is_core("namespaces")) {
            Some(namespace) => Labels::of(namespace),
            None if attributes.namespace.is_empty() => return None,
            None => self.namespaces.get(&attributes.namespace).cloned(),
        }
        .unwrap_or_default();
        labels.0.insert(Labels::NAMESPACE_NAME.into(), attributes.namespace.clone());
        Some(labels)
    }
}
