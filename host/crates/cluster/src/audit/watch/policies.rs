//! `Policies` is what the watcher needs of one load.

use std::sync::Arc;

use kube::api::{ApiResource, GroupVersionKind};
use tollgate_api::config::Phase;
use tollgate_api::kinds;
use tollgate_engine::load::Loaded;
use tollgate_engine::load::followed::{FollowedResource, Stage};
use tollgate_engine::policy::Policy;
use tollgate_engine::routes::Routes;
use tollgate_kinds::Model;

use crate::audit::constraints::Constraint;
use crate::audit::{Headings, is_audited};

#[derive(Default)]
pub struct Policies {
    pub validators: Routes,
    pub headings: Headings,
    /// Whether every policy has some version that loads. The reloader logs why one has none.
    pub is_complete: bool,
    pub constraints: Vec<Constraint>,
    /// The API model when they were loaded.
    pub model: Option<Model>,
}

impl Policies {
    pub fn of(loaded: &Loaded) -> Self {
        let wanted = loaded.policies.iter().filter(|it| is_audited(it, &[Phase::Validate]));
        let (available, unavailable): (Vec<_>, Vec<_>) =
            wanted.cloned().partition(|policy| policy.is_available());
        let validators =
            Routes::new(available).inspect_err(|conflict| tracing::warn!("{conflict}"));
        // A team's broken policy is no gap in the cluster's audit, and is in its own status.
        let mut failed = loaded.selection.failures.keys().filter(|origin| !origin.is_of_a_team());
        let is_complete = validators.is_ok()
            && unavailable.iter().all(|policy| policy.team().is_some())
            && failed.all(|origin| !loaded.selection.of(origin).is_empty());
        let mut validators = validators.unwrap_or_default();
        validators.exemptions = loaded.exemptions.clone();
        Self {
            headings: Headings::of(&validators),
            model: loaded.policies.iter().find_map(|policy| policy.model()),
            constraints: constraints(loaded),
            validators,
            is_complete,
        }
    }

    /// Whether the same kinds are to be listed for both.
    pub fn name_the_kinds_of(&self, other: &Self) -> bool {
        let identity = |policy: &Arc<Policy>| (policy.name.clone(), policy.revision.clone());
        self.model == other.model
            && self
                .validators
                .policies()
                .map(identity)
                .eq(other.validators.policies().map(identity))
    }
}

/// Until Gatekeeper is replaced, its own audit writes their status.
fn constraints(loaded: &Loaded) -> Vec<Constraint> {
    let replaced = loaded.followed.iter().filter(|resource| resource.stage == Stage::Replace);
    let constraint = |resource: &FollowedResource| {
        let (group, version) = kinds::split(&resource.api_version);
        let kind = GroupVersionKind::gvk(group, version, &resource.kind);
        (group == "constraints.gatekeeper.sh").then(|| Constraint {
            // Gatekeeper takes a kind in lower case as its plural.
            resource: ApiResource::from_gvk_with_plural(&kind, &resource.kind.to_lowercase()),
            name: resource.name.clone(),
            uid: resource.uid.clone(),
            generation: resource.generation,
            policies: resource.policies.clone(),
        })
    };
    replaced.filter_map(constraint).collect()
}
