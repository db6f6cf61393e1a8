//! What is serving, and what on disk is not.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::resources::Generation;
use crate::policy::Policy;
use crate::routes::Routes;

#[derive(Clone, Default)]
pub struct Catalog {
    pub routes: Routes,
    /// One for each file that does not load.
    pub errors: Vec<String>,
    /// Whether every source loads. Resources do not count.
    pub is_complete: bool,
    /// Why each policy that is stale or unavailable is so.
    pub policy_errors: BTreeMap<Arc<str>, String>,
    /// What became of each of the cluster's Policy resources.
    pub resources: Vec<ResourceState>,
}

#[derive(Clone)]
pub struct ResourceState {
    pub generation: Generation,
    /// Why that generation does not load.
    pub error: Option<String>,
    /// Whether that is only because its module is still on its way.
    pub is_pending: bool,
    /// With an error, an earlier version.
    pub serving: Option<Arc<Policy>>,
    /// That generation's module, by digest.
    pub pinned_module: Option<String>,
}

impl ResourceState {
    pub fn is_gated_off(&self) -> bool {
        self.error.is_none() && self.serving.is_none()
    }
}
