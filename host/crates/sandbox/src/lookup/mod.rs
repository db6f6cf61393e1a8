//! A look-up lets a policy read cluster objects of the kinds in its `spec.lookups`.
//!
//! Answers come from memory, so they never wait for the API server but may lag behind it.

mod offline;
mod store;

use std::sync::Arc;

use bytes::Bytes;
pub use offline::{NoContext, OfflineLookups};
pub use store::{Objects, Store};
use tokio::sync::Notify;
use tollgate_api::config::LookupKind;
use tollgate_api::review::Fault;

/// A supplier of stores: watch caches in a cluster, or manifests offline.
pub trait Provider: Send + Sync {
    /// Returns at once; the store may fill later.
    fn open(&self, kind: &LookupKind) -> Arc<Store>;

    /// Notified whenever a store has filled. None if stores are complete when opened.
    fn filled(&self) -> Option<Arc<Notify>> {
        None
    }
}

/// The stores that one policy may read: one for each kind in its `spec.lookups`.
#[derive(Clone, Default)]
pub struct Grants(Arc<[Arc<Store>]>);

#[derive(Debug, thiserror::Error)]
pub enum LookupError {
    #[error("{0} is not granted; add it to spec.lookups")]
    NotGranted(LookupKind),
    #[error("cannot look up {kind}: {reason}")]
    Unavailable { kind: LookupKind, reason: String },
    #[error("cannot look up {0}: its cache is still filling")]
    Filling(LookupKind),
}

impl From<LookupError> for Fault {
    fn from(error: LookupError) -> Self {
        match error {
            LookupError::NotGranted(_) => Self::Error(error.to_string()),
            LookupError::Unavailable { .. } | LookupError::Filling(_) => {
                Self::Unavailable(error.to_string())
            }
        }
    }
}

impl Grants {
    pub fn open(provider: &dyn Provider, kinds: &[LookupKind]) -> Self {
        Self(kinds.iter().map(|kind| provider.open(kind)).collect())
    }

    pub fn stores(&self) -> &[Arc<Store>] {
        &self.0
    }

    /// Waits a bounded time for the stores to fill, then fails if any cannot answer.
    pub async fn ready(&self) -> Result<(), LookupError> {
        for store in self.stores() {
            store.settled_or_slow().await;
        }
        self.check()
    }

    /// Fails if any store cannot answer now.
    pub fn check(&self) -> Result<(), LookupError> {
        self.stores().iter().try_for_each(|store| store.read(|_| ()))
    }

    /// `namespace` is None for a cluster-scoped object.
    pub fn get(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Bytes>, LookupError> {
        self.store(api_version, kind)?
            .read(|objects| objects.get(namespace.unwrap_or_default(), name).cloned())
    }

    /// In one namespace or all, ordered by namespace and name.
    pub fn list(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
    ) -> Result<Vec<Bytes>, LookupError> {
        self.store(api_version, kind)?
            .read(|objects| objects.iter(namespace).map(|(_, _, json)| json.clone()).collect())
    }

    fn store(&self, api_version: &str, kind: &str) -> Result<&Store, LookupError> {
        let found = self
            .0
            .iter()
            .find(|store| store.kind.api_version == api_version && store.kind.kind == kind);
        found.map(|store| &**store).ok_or_else(|| {
            LookupError::NotGranted(LookupKind {
                api_version: api_version.into(),
                kind: kind.into(),
            })
        })
    }
}
