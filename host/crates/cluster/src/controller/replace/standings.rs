//! This module works out how each followed resource stands, from the leader's own plan.

use std::collections::HashMap;

use tollgate_api::review::clip;
use tollgate_engine::load::followed::{FollowedResource, Role};
use tollgate_engine::policy::Policy;
use tollgate_engine::serving::Catalog;
use tollgate_foreign::replace::{ConstraintCrd, Outcome, Standing};
use tollgate_plan::{Cause, Peers, Progress, Reason, readiness};

use crate::controller::register::Omissions;

/// An error may quote the policy, and the object has to fit in etcd.
const MAX_MESSAGE_BYTES: usize = 4 << 10;
/// A condition's message may not exceed 32 KiB.
const MAX_NOTES: usize = 24;
const MAX_NOTE_BYTES: usize = 1 << 10;

pub struct Standings<'a> {
    catalog: &'a Catalog,
    peers: &'a Peers<'a>,
    omissions: &'a Omissions,
    /// The Constraints, by the name of their template.
    constraints: HashMap<String, Vec<&'a FollowedResource>>,
}

impl<'a> Standings<'a> {
    pub fn new(catalog: &'a Catalog, peers: &'a Peers<'a>, omissions: &'a Omissions) -> Self {
        let mut constraints = HashMap::<_, Vec<_>>::new();
        for resource in &catalog.loaded.followed {
            if tollgate_api::kinds::split(&resource.api_version).0 == ConstraintCrd::GROUP {
                constraints.entry(resource.kind.to_lowercase()).or_default().push(resource);
            }
        }
        Self { catalog, peers, omissions, constraints }
    }

    pub fn of(&self, resource: &FollowedResource) -> Standing {
        let mut notes = resource.left.clone();
        let outcome = match resource.role {
            Role::Policy => self.of_policy(resource, &mut notes),
            _ => self.of_part(resource),
        };
        if notes.len() > MAX_NOTES {
            let rest = notes.split_off(MAX_NOTES);
            notes.push(format!("and {} more", rest.len()));
        }
        Standing {
            generation: resource.generation,
            outcome: match outcome {
                Outcome::Enforced => Outcome::Enforced,
                Outcome::Pending(reason) => Outcome::Pending(clip(&reason, MAX_MESSAGE_BYTES)),
                Outcome::Failed(reason) => Outcome::Failed(clip(&reason, MAX_MESSAGE_BYTES)),
            },
            notes: notes.iter().map(|note| clip(note, MAX_NOTE_BYTES)).collect(),
            is_defined: false,
        }
    }

    fn of_policy(&self, resource: &FollowedResource, notes: &mut Vec<String>) -> Outcome {
        let Catalog { plan, loaded, .. } = self.catalog;
        let origin = resource.origin();
        if let Some(outcome) = self.load_failure(resource) {
            return outcome;
        }
        let versions = plan.selection.of(&origin);
        if versions.is_empty() && resource.left.is_empty() {
            // It runs within other resources' policies, as a mutator of generated objects does.
            return Outcome::Enforced;
        }
        if versions.is_empty() {
            let nothing = "no part of it acts at admission".to_owned();
            return Outcome::Failed([vec![nothing], std::mem::take(notes)].concat().join("; "));
        }
        match readiness(&origin, plan, self.peers, &self.omissions.refusals) {
            (Reason::Enforced, _) => {}
            (Reason::Propagating, message) => return Outcome::Pending(message),
            (_, message) => return Outcome::Failed(message),
        }
        let policies: Vec<&Policy> =
            versions.iter().filter_map(|it| Some(&**loaded.policy(it)?)).collect();
        // Such a replica can no longer announce that its caches have gone stale.
        if let Some((pod, _)) = self.peers.iter().find(|(_, peer)| peer.is_cut_off)
            && policies.iter().any(|policy| policy.has_lookups())
        {
            let message = format!("its look-ups are stale on {pod}, which has lost the API server");
            return Outcome::Failed(message);
        }
        for note in policies.iter().flat_map(|policy| policy.assessment().summary()) {
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
        // One that only waits for a CRD will judge the first object of that kind, so it is ready.
        let is_useless = |policy: &&Policy| {
            let assessment = policy.assessment();
            assessment.is_never_called && assessment.awaited.is_empty()
        };
        if policies.iter().all(is_useless) {
            let uncalled = "the API server never calls it".to_owned();
            return Outcome::Failed([vec![uncalled], std::mem::take(notes)].concat().join("; "));
        }
        Outcome::Enforced
    }

    /// For a template or a configuration, which is in force as a part of other resources' policies.
    fn of_part(&self, resource: &FollowedResource) -> Outcome {
        if let Some(error) = &resource.error {
            return Outcome::Failed(error.clone());
        }
        let constraints = self.constraints.get(&resource.name);
        let constraints = constraints.filter(|_| resource.role == Role::Template);
        // A template's code is compiled with each Constraint, so its errors show in all of them.
        let failures: Option<Vec<_>> =
            constraints.into_iter().flatten().map(|each| self.load_failure(each)).collect();
        match failures.unwrap_or_default().into_iter().next() {
            Some(Outcome::Failed(error)) => {
                return Outcome::Failed(format!("none of its Constraints loads: {error}"));
            }
            Some(pending) => return pending,
            None => {}
        }
        let progress = &self.catalog.plan.progress;
        for name in &resource.policies {
            if let Some(behind @ Progress::Missing(_)) = progress.get(name) {
                return Outcome::Pending(format!("{name}: {behind}"));
            }
        }
        Outcome::Enforced
    }

    fn load_failure(&self, resource: &FollowedResource) -> Option<Outcome> {
        match self.catalog.plan.selection.failures.get(&resource.origin()) {
            Some(it) if it.cause == Cause::Pending => Some(Outcome::Pending(it.message.clone())),
            Some(it) => Some(Outcome::Failed(it.message.clone())),
            None => resource.error.clone().map(Outcome::Failed),
        }
    }
}
