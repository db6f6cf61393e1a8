//! What comes of trying to load one unit.

use std::sync::Arc;

use tollgate_api::config::PolicyDocument;
use tollgate_api::digest::Digest;
use tollgate_oci::{Fetched, RegistryError};
use tollgate_sandbox::ModuleError;
use tollgate_sandbox::lookup::LookupError;

use super::gate::GateError;
use super::resources::Generation;
use crate::chain::Conflict;
use crate::policy::{Policy, PolicyError};
use crate::source::{ModuleRef, SourceError, TestDocument};
use crate::webhooks::WebhookError;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Source(#[from] SourceError),
    #[error("policy {policy}: module {module}: {cause}")]
    Module { policy: String, module: ModuleRef, cause: Arc<ObtainError> },
    #[error("policy {policy}: {cause}")]
    Policy { policy: String, cause: PolicyError },
    #[error(transparent)]
    Conflict(#[from] Arc<Conflict>),
    #[error("policy {policy}: {cause}")]
    Lookup { policy: String, cause: LookupError },
    #[error(transparent)]
    Gate(GateError),
    #[error(transparent)]
    Webhook(#[from] WebhookError),
}

impl LoadError {
    /// Whether all it needs is time.
    pub fn is_pending(&self) -> bool {
        let Self::Module { cause, .. } = self else { return false };
        matches!(&**cause, ObtainError::Fetch(SourceError::Registry(error)) if matches!(**error, RegistryError::Pending))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ObtainError {
    #[error(transparent)]
    Fetch(#[from] SourceError),
    #[error(transparent)]
    Load(#[from] ModuleError),
}

/// What came of one unit.
#[derive(Default)]
pub struct Attempt {
    /// The index of its source.
    pub source: usize,
    pub origin: String,
    pub digest: Option<Digest>,
    pub policies: Vec<Arc<Policy>>,
    /// The policies that it names but that did not load.
    pub unloaded: Vec<PolicyDocument>,
    pub error: Option<LoadError>,
    /// What serves in spite of the error, where nothing of that name does yet.
    pub stand_ins: Vec<Arc<Policy>>,
    pub gated_off: Vec<String>,
    pub tests: Vec<Arc<TestDocument>>,
    /// What each of its policies took from registries.
    pub artifacts: Vec<(String, Fetched)>,
    /// For a Policy resource, its generation and its module by digest.
    pub resource: Option<Generation>,
    pub pinned_module: Option<String>,
}

impl Attempt {
    /// The policies that may be out of date, each with why.
    pub fn troubles(&self) -> impl Iterator<Item = (&str, String)> {
        self.artifacts.iter().filter_map(|(policy, Fetched { reference, trouble, .. })| {
            Some((policy.as_str(), format!("{reference}: {}", trouble.as_ref()?)))
        })
    }

    /// Lets the policies that loaded serve, and the others fault.
    pub fn keep_going(&mut self) {
        let unavailable =
            self.unloaded.drain(..).map(|policy| Arc::new(Policy::unavailable(policy)));
        self.stand_ins = self.policies.iter().cloned().chain(unavailable).collect();
    }
}
