//! These providers answer look-ups for tests and commands that have no cluster.

use std::sync::Arc;

use serde_json::Value;
use tollgate_api::config::LookupKind;
use tollgate_api::document::Document;
use tollgate_api::json;
use tollgate_api::kinds::Kinds;

use super::{Objects, Provider, Store};

/// Manifests that are treated as the whole contents of a cluster.
pub struct OfflineLookups {
    documents: Vec<Document>,
    kinds: Kinds,
}

impl OfflineLookups {
    pub fn new(documents: Vec<Document>) -> Self {
        let mut kinds = Kinds::default();
        documents.iter().for_each(|document| kinds.learn(document));
        Self { documents, kinds }
    }

    fn objects(&self, wanted: &LookupKind) -> Result<Objects, json::TreeError> {
        let resource = self.kinds.resource(&wanted.api_version, &wanted.kind);
        let mut objects = Objects::new(resource.plural);
        let is_wanted =
            |each: &&Document| each.api_version == wanted.api_version && each.kind == wanted.kind;
        for document in self.documents.iter().filter(is_wanted) {
            let mut object: Value = json::tree(&document.json)?;
            if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
                metadata.shift_remove("managedFields");
                if resource.namespaced {
                    metadata.entry("namespace").or_insert("default".into());
                }
            }
            let text = |field| object["metadata"][field].as_str().unwrap_or_default();
            objects.insert(text("namespace"), text("name"), json::bytes(&object).into());
        }
        Ok(objects)
    }
}

impl Provider for OfflineLookups {
    fn open(&self, kind: &LookupKind) -> Arc<Store> {
        let store = Store::new(kind.clone());
        match self.objects(kind) {
            Ok(objects) => store.fill(objects),
            Err(error) => store.fail(format!("an object in the context is {error}")),
        }
        store.into()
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
}
