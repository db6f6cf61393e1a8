//! `Stored` finds the object that an UPDATE would replace, in the context or in the cluster.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use bytes::Bytes;
use tollgate_api::config::LookupKind;
use tollgate_api::document::Document;
use tollgate_api::json;
use tollgate_cluster::Caches;
use tollgate_engine::harness::{Circumstances, Cluster};
use tollgate_objects::Store;
use tollgate_sandbox::capability::Question;
use tollgate_sandbox::lookup::Provider;

use super::manifests;

pub enum Stored {
    Context { provider: Arc<dyn Provider>, stores: HashMap<LookupKind, Arc<Store>> },
    Cluster(Arc<dyn Provider>),
}

impl Stored {
    pub fn in_context(provider: Arc<dyn Provider>) -> Self {
        Self::Context { provider, stores: HashMap::new() }
    }

    pub fn in_cluster() -> Self {
        Self::Cluster(Arc::new(Caches::default()))
    }

    /// The stored object that a manifest replaces. None unless this is an UPDATE and there is one.
    pub async fn replaced_by(
        &mut self,
        document: &Document,
        circumstances: &Circumstances,
        cluster: &Cluster,
    ) -> Result<Option<Bytes>> {
        if !manifests::is_update(document, circumstances) {
            return Ok(None);
        }
        let resource = cluster.kinds.resource(&document.api_version, &document.kind);
        self.find(document, resource.namespaced.then_some(&*circumstances.namespace)).await
    }

    /// `default_namespace` is None for a cluster-scoped kind.
    async fn find(
        &mut self,
        document: &Document,
        default_namespace: Option<&str>,
    ) -> Result<Option<Bytes>> {
        let kind =
            LookupKind { api_version: document.api_version.clone(), kind: document.kind.clone() };
        let metadata = json::member(&document.json, "metadata").unwrap_or(b"{}");
        let text = |key| {
            let text: String = serde_json::from_slice(json::member(metadata, key)?).ok()?;
            (!text.is_empty()).then_some(text)
        };
        let Some(name) = text("name") else { return Ok(None) };
        let namespace = default_namespace.map(|it| text("namespace").unwrap_or_else(|| it.into()));
        let namespace = namespace.unwrap_or_default();
        match self {
            Self::Context { provider, stores } => {
                let store = stores.entry(kind).or_insert_with_key(|kind| provider.open(kind));
                // With no --context the store cannot be read, which says the same as an empty one.
                let found = store.read(|objects| objects.get(&namespace, &name).map(Bytes::from));
                Ok(found.ok().flatten())
            }
            Self::Cluster(provider) => {
                let question = Question::Latest(kind, namespace, name);
                let answer = provider.answerer().answer(&question).await;
                answer.map_err(|why| anyhow!("cannot read the object that it replaces: {why}"))
            }
        }
    }
}
