//! `Outcome` says what became of each followed resource in one load, and what is to be recorded.

use std::collections::HashMap;
use std::sync::Arc;

use tollgate_plan::{Cause, Selection, Version};

use super::gather::{Gathered, LoadedAttempt};
use super::record::{Record, Records};
use super::{FollowedResource, Role};
use crate::load::pool::KnownPolicies;

#[derive(Default)]
pub(in crate::load) struct Outcome {
    pub resources: Vec<FollowedResource>,
    pub records: Records,
}

impl Outcome {
    pub fn of(gathered: &[Gathered], selection: &Selection, pool: &mut KnownPolicies) -> Self {
        let mut outcome = Self::default();
        let serving: Vec<_> = gathered.iter().map(|it| it.serving(selection)).collect();
        // An engine's new configuration is not good while some policy loads only without it.
        let unsettled = gathered.iter().zip(&serving).filter_map(|(each, serving)| {
            serving
                .is_some_and(|it| it.is_configured_as_before)
                .then_some(each.document.resource.engine)
        });
        let unsettled: Vec<_> = unsettled.collect();
        for (each, serving) in gathered.iter().zip(&serving) {
            let mut resource = each.document.resource.clone();
            let origin = resource.origin();
            let failure = selection.failures.get(&origin).filter(|it| it.cause != Cause::Pending);
            resource.error = failure.map(|it| it.message.clone());
            resource.policies = selection.of(&origin).iter().map(|it| it.name.clone()).collect();
            resource.left = serving.map(|it| it.left.clone()).unwrap_or_default();
            let is_unsettled =
                resource.role == Role::Configuration && unsettled.contains(&resource.engine);
            let good = serving.filter(|_| !is_unsettled).map(|it| it.documents.clone());
            let good = good.or_else(|| each.last_good.clone());
            // No bound holds a tenant's policy that serves nothing, so no copy of it is kept.
            let is_unbounded = resource.role == Role::Policy
                && resource.is_of_a_tenant()
                && serving.is_some_and(|it| it.versions.is_empty());
            let good = good.filter(|_| !is_unbounded);
            let is_obsolete = each.document.is_deleted && !is_unsettled;
            // An exception that is refused does not count, and nor does its last version.
            let is_void = resource.role == Role::Exception && resource.error.is_some();
            if each.is_within_bounds && !is_void && !is_obsolete {
                let key = each.document.key.clone();
                let record =
                    Record { key: key.clone(), uid: resource.uid.clone(), seen: each.seen, good };
                outcome.records.insert(key, record.into());
            }
            outcome.resources.push(resource);
        }
        outcome.link_templates(gathered, &serving);
        outcome.link_exceptions(selection, pool);
        let resources = outcome.resources.into_iter().zip(gathered);
        let existing = resources.filter(|(_, each)| !each.document.is_deleted);
        outcome.resources = existing.map(|(resource, _)| resource).collect();
        outcome
    }

    /// A template is only as good as the policies that run it.
    fn link_templates(&mut self, gathered: &[Gathered], serving: &[Option<&LoadedAttempt>]) {
        let by_uid: HashMap<_, _> = (gathered.iter().enumerate())
            .filter(|(_, it)| it.document.resource.role == Role::Template)
            .map(|(position, it)| (it.document.resource.uid.as_str(), position))
            .collect();
        for (position, serving) in serving.iter().enumerate() {
            let Some(text) = serving.and_then(|it| it.documents.template.as_ref()) else {
                continue;
            };
            let uid = text.value["metadata"]["uid"].as_str().unwrap_or_default();
            let Some(&template) = by_uid.get(uid) else { continue };
            let FollowedResource { policies, error, .. } = self.resources[position].clone();
            self.resources[template].policies.extend(policies);
            if *text != gathered[template].document.text && error.is_some() {
                self.resources[template].error = error;
            }
        }
    }

    fn link_exceptions(&mut self, selection: &Selection, pool: &mut KnownPolicies) {
        let by_name: HashMap<_, _> = (self.resources.iter().enumerate())
            .filter(|(_, it)| it.role == Role::Exception)
            .map(|(position, it)| ((it.group().to_owned(), it.full_name()), position))
            .collect();
        let policies = self.resources.iter().filter(|it| it.role == Role::Policy);
        let policies: Vec<_> = policies.map(|it| (it.group().to_owned(), it.origin())).collect();
        for (group, origin) in policies {
            for version in selection.of(&origin) {
                let exceptions = version.spec.settings["exceptions"].as_array();
                for (index, exception) in exceptions.into_iter().flatten().enumerate() {
                    let name = exception["name"].as_str().unwrap_or_default().to_owned();
                    let Some(&position) = by_name.get(&(group.clone(), name)) else { continue };
                    match refusal(version, index, pool) {
                        Some(why) => self.resources[position].error = Some(why),
                        None => self.resources[position].policies.push(version.name.clone()),
                    }
                }
            }
        }
    }
}

/// Why the policy's module has left out the exception at this place in its settings.
fn refusal(version: &Arc<Version>, index: usize, pool: &mut KnownPolicies) -> Option<String> {
    let field = format!("spec.settings.exceptions[{index}]");
    let assessment = pool.policy(version, tollgate_plan::Role::Current).assessment();
    assessment.findings.iter().find(|it| it.field == field).map(|it| it.message.clone())
}

impl Gathered {
    /// The attempt whose versions were chosen.
    fn serving(&self, selection: &Selection) -> Option<&LoadedAttempt> {
        let origin = self.document.resource.origin();
        let mut chosen = self.loaded.iter().filter(|it| it.versions == selection.of(&origin));
        // Two attempts may give the same versions, and the newest counts only if it is accepted.
        if selection.failures.contains_key(&origin) { chosen.next_back() } else { chosen.next() }
    }
}
