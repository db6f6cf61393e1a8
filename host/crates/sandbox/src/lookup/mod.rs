//! A look-up lets a policy read cluster objects of the kinds in its `spec.lookups`.
//!
//! Answers come from memory, so they do not wait for the API server but may lag behind it. The two
//! exceptions are in `Rights`.

mod grants;
pub(crate) mod inventory;
mod offline;

use std::sync::Arc;

pub(crate) use grants::Home;
pub use grants::{Grants, Rights};
pub use offline::{NoContext, OfflineLookups, stored_namespace};
use tokio::sync::Notify;
use tollgate_api::config::LookupKind;
use tollgate_kinds::Model;
use tollgate_objects::Store;

use crate::capability::Answerer;
use crate::models::Discoverer;

/// A supplier of stores: watch caches in a cluster, or manifests offline.
pub trait Provider: Send + Sync {
    /// Returns at once; the store may fill later.
    fn open(&self, kind: &LookupKind) -> Arc<Store>;

    /// Who answers what no store can.
    fn answerer(&self) -> Arc<dyn Answerer>;

    /// Whether it has no cluster and no manifests, as opposed to a cluster that does not answer.
    fn is_absent(&self) -> bool {
        false
    }

    /// Notified whenever a store has filled. None if stores are complete when opened.
    fn filled(&self) -> Option<Arc<Notify>> {
        None
    }

    /// What its manifests say of kinds.
    fn model(&self) -> Model {
        Model::default()
    }

    /// Who follows its cluster's kinds, if it has a cluster.
    fn discoverer(&self) -> Option<Arc<dyn Discoverer>> {
        None
    }
}
