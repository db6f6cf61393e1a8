//! A look-up lets a policy read cluster objects of the kinds in its `spec.lookups`.
//!
//! Answers come from memory, so they do not wait for the API server but may lag behind it. The two
//! exceptions are in `Rights`.

mod grants;
mod index;
pub(crate) mod inventory;
mod object;
mod objects;
mod offline;
mod store;

use std::sync::Arc;

pub(crate) use grants::Home;
pub use grants::{Grants, Rights};
pub use object::Object;
pub use objects::Objects;
pub use offline::{NoContext, OfflineLookups, stored_namespace};
pub use store::{MAX_STALENESS, Store};
use tokio::sync::Notify;
use tollgate_api::config::LookupKind;
use tollgate_api::review::Fault;
use tollgate_kinds::Model;

use crate::capability::Answerer;
use crate::models::Discoverer;

/// A supplier of stores: watch caches in a cluster, or manifests offline.
pub trait Provider: Send + Sync {
    /// Returns at once; the store may fill later.
    fn open(&self, kind: &LookupKind) -> Arc<Store>;

    /// Who answers what no store can.
    fn answerer(&self) -> Arc<dyn Answerer>;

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

#[derive(Debug, thiserror::Error)]
pub enum LookupError {
    #[error("{0} is not granted; add it to spec.lookups")]
    NotGranted(LookupKind),
    #[error("a NamespacedPolicy looks up only in its own namespace, {0}")]
    Outside(String),
    #[error("cannot look up {kind}: {reason}")]
    Unavailable { kind: LookupKind, reason: String },
    #[error("cannot look up {0}: its cache is still filling")]
    Filling(LookupKind),
}

impl From<LookupError> for Fault {
    fn from(error: LookupError) -> Self {
        match error {
            LookupError::NotGranted(_) | LookupError::Outside(_) => Self::Error(error.to_string()),
            LookupError::Unavailable { .. } | LookupError::Filling(_) => {
                Self::Unavailable(error.to_string())
            }
        }
    }
}
