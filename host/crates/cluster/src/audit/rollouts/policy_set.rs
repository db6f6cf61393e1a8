//! A `PolicySet` is one version of all the policies, as a rollout meets them.

use std::sync::Arc;

use tollgate_api::config::Phase;
use tollgate_engine::policy::Policy;
use tollgate_engine::routes::Routes;
use tollgate_plan::Conflict;

use crate::audit::audited;

pub struct PolicySet {
    /// For what a controller would send. Its user is known, so `audit: false` does not apply.
    pub all: Routes,
    /// For a stored object, whose author is unknown.
    pub audited: Routes,
}

impl PolicySet {
    pub fn new(all: Routes) -> Result<Self, Conflict> {
        Ok(Self { audited: audited(&all, &[Phase::Mutate, Phase::Validate])?, all })
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Policy>> {
        self.all.policies().find(|policy| *policy.name == *name)
    }

    /// The set as it would be with this shadow in place of its policy.
    pub fn promoting(&self, shadow: &Arc<Policy>) -> Result<Self, Conflict> {
        let others = self.all.policies().filter(|other| other.name != shadow.name);
        let mut promoted = Routes::new(others.chain([shadow]).cloned())?;
        promoted.exemptions = self.all.exemptions.clone();
        Self::new(promoted)
    }
}
