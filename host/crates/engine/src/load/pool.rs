//! A plan names versions, which are plain data. `KnownPolicies` finds the loaded policy for each version.

use std::collections::HashMap;
use std::sync::Arc;

use tollgate_plan::{Role, Version};

use crate::policy::Policy;

#[derive(Default)]
pub struct KnownPolicies(HashMap<Arc<str>, Vec<Arc<Policy>>>);

impl KnownPolicies {
    pub fn named(&self, name: &str) -> &[Arc<Policy>] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    /// The policy that runs `version` in `role`. A plan names only a loaded version, a loaded
    /// version in another mode, or an unavailable one, so anything else is taken as unavailable.
    pub fn policy(&mut self, version: &Arc<Version>, role: Role) -> Arc<Policy> {
        let known = self.0.entry(version.name.clone()).or_default();
        if let Some(same) = known.iter().find(|each| each.version == *version && each.role == role)
        {
            return same.clone();
        }
        let policy =
            Arc::new(match known.iter().find(|each| each.differs_only_in_modes(version)) {
                Some(alike) => alike.serving(version.clone(), role),
                None => Policy::unavailable(version.clone(), role),
            });
        known.push(policy.clone());
        policy
    }
}

impl<'a> Extend<&'a Arc<Policy>> for KnownPolicies {
    fn extend<I: IntoIterator<Item = &'a Arc<Policy>>>(&mut self, policies: I) {
        let policies = policies.into_iter();
        if self.0.is_empty() {
            self.0.reserve(policies.size_hint().0);
        }
        for policy in policies {
            let known = self.0.entry(policy.name.clone()).or_default();
            if !known.iter().any(|each| Arc::ptr_eq(each, policy)) {
                known.push(policy.clone());
            }
        }
    }
}
