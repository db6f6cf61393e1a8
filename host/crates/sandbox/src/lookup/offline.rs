//! These providers answer look-ups and capabilities for tests and commands that have no cluster.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Value, json};
use tollgate_api::config::LookupKind;
use tollgate_api::document::Document;
use tollgate_api::json;
use tollgate_api::review::Labels;
use tollgate_kinds::{Model, SentError};
use tollgate_objects::{Object, Objects, Store};

use super::Provider;
use crate::capability::{Answer, Answerer, Answering, Question};

#[derive(Debug, thiserror::Error)]
enum ContextError {
    #[error("an object in the context is {0}")]
    Tree(#[from] json::TreeError),
    #[error("in the context's object {name}, {cause}")]
    Invalid { name: String, cause: SentError },
}

/// Manifests that are treated as the whole contents of a cluster.
#[derive(Clone, Default)]
pub struct OfflineLookups {
    documents: Arc<[Document]>,
    kinds: Model,
    /// Whether objects are given as they are written, and not as the API server would store them.
    is_verbatim: bool,
}

impl OfflineLookups {
    pub fn new(documents: Vec<Document>) -> Self {
        let mut kinds = Model::default();
        // Whoever read the documents reports a CRD that is not valid.
        documents.iter().for_each(|document| drop(kinds.learn(document)));
        Self::knowing(documents, kinds)
    }

    /// `kinds` has learnt the CRDs among the documents.
    pub fn knowing(documents: Vec<Document>, kinds: Model) -> Self {
        Self { documents: documents.into(), kinds, is_verbatim: false }
    }

    /// For another engine's suite, whose tool gives policies the objects as they are written.
    pub fn verbatim(documents: Vec<Document>) -> Self {
        Self { is_verbatim: true, ..Self::new(documents) }
    }

    fn stored(&self, manifest: Value) -> Result<Value, ContextError> {
        if self.is_verbatim {
            let is_namespace = manifest["apiVersion"] == "v1" && manifest["kind"] == "Namespace";
            return Ok(if is_namespace { stored_namespace(manifest) } else { manifest });
        }
        let name = manifest["metadata"]["name"].to_string();
        self.kinds.as_stored(manifest).map_err(|cause| ContextError::Invalid { name, cause })
    }

    fn objects(&self, wanted: &LookupKind) -> Result<Objects, ContextError> {
        let resource = self.kinds.resource(&wanted.api_version, &wanted.kind);
        let mut objects = Objects::new(resource.plural);
        for document in self.documents.iter().filter(|it| wanted.is(&it.api_version, &it.kind)) {
            let mut object: Value = json::tree(&document.json)?;
            if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
                metadata.shift_remove("managedFields");
                let has_namespace =
                    metadata.get("namespace").is_some_and(|it| !it.is_null() && it != "");
                if resource.namespaced && !has_namespace {
                    metadata.insert("namespace".into(), "default".into());
                }
            }
            let object = self.stored(object)?;
            let text = |field| object["metadata"][field].as_str().unwrap_or_default();
            objects.insert(Object::new(text("namespace"), text("name"), &json::bytes(&object)));
        }
        Ok(objects)
    }

    /// A Namespace that no manifest describes is taken to exist, and to be empty.
    fn object(&self, kind: &LookupKind, name: &str) -> Answer {
        let objects = self.objects(kind).map_err(unreadable)?;
        match objects.get("", name) {
            Some(found) => Ok(Some(found.into())),
            None if *kind == LookupKind::namespaces() => {
                let empty =
                    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
                Ok(Some(json::bytes(&self.stored(empty).map_err(unreadable)?).into()))
            }
            None => Err(format!(
                "there is no cluster to ask; give {name} in --context FILE or the test's context"
            )),
        }
    }
}

fn unreadable(error: impl Into<ContextError>) -> String {
    error.into().to_string()
}

/// Gives a Namespace's manifest the label with its own name, as the API server does.
pub fn stored_namespace(mut namespace: Value) -> Value {
    if let Some(metadata) = namespace.get_mut("metadata").and_then(Value::as_object_mut)
        && let Some(name) = metadata.get("name").cloned()
        && let labels @ (Value::Null | Value::Object(_)) =
            metadata.entry("labels").or_insert(Value::Null)
    {
        labels[Labels::NAMESPACE_NAME] = name;
    }
    namespace
}

impl Answerer for OfflineLookups {
    fn answer<'a>(&'a self, question: &'a Question) -> Answering<'a> {
        Box::pin(std::future::ready(match question {
            Question::Object(kind, name) => self.object(kind, name),
            Question::Workload(kind, namespace, name) => {
                self.objects(kind).map_err(unreadable).map(|objects| {
                    Some(
                        objects
                            .get(namespace, name)
                            .map_or(Bytes::from_static(b"null"), Bytes::from),
                    )
                })
            }
            Question::Latest(kind, namespace, name) => {
                self.objects(kind).map_err(unreadable).map(|objects| {
                    objects.get(namespace, name).or(objects.get("", name)).map(Bytes::from)
                })
            }
            Question::Secret(namespace, name) => {
                let kind = LookupKind { api_version: "v1".into(), kind: "Secret".into() };
                let secrets = self.objects(&kind).map_err(unreadable);
                secrets.map(|secrets| secrets.get(namespace, name).map(Bytes::from))
            }
            capability => capability.answer_from(&self.documents),
        }))
    }

    fn stand_in(&self, question: &Question) -> Option<Answer> {
        question.stand_in(&self.documents)
    }
}

impl Provider for OfflineLookups {
    fn open(&self, kind: &LookupKind) -> Arc<Store> {
        let store = Store::new(kind.clone());
        match self.objects(kind) {
            Ok(objects) => store.fill(objects),
            Err(error) => store.fail(unreadable(error)),
        }
        store.into()
    }

    fn answerer(&self) -> Arc<dyn Answerer> {
        Arc::new(self.clone())
    }

    fn model(&self) -> Model {
        self.kinds.clone()
    }
}

/// Makes every look-up a fault: an empty list would pass for an answer.
pub struct NoContext;

impl Provider for NoContext {
    fn open(&self, kind: &LookupKind) -> Arc<Store> {
        let store = Store::new(kind.clone());
        store.fail("there is no cluster to ask; give the objects with --context FILE".into());
        store.into()
    }

    fn answerer(&self) -> Arc<dyn Answerer> {
        OfflineLookups::default().answerer()
    }

    fn is_absent(&self) -> bool {
        true
    }
}
