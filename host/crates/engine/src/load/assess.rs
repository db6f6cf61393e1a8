//! `Assessor` keeps each policy's findings current as the model changes, and says which of them keep
//! a policy from loading.

use std::collections::HashSet;
use std::sync::Arc;

use tollgate_kinds::Model;
use tollgate_sandbox::Models;

use crate::findings::{Assessment, Interception};
use crate::policy::Policy;
use crate::source::Definition;

#[derive(Default)]
pub(super) struct Assessor {
    pub models: Models,
    pub interception: Option<Interception>,
    /// Whether a finding refuses another engine's document too.
    pub is_strict: bool,
    /// The names and revisions that are in force. A finding does not take one out of force.
    pub in_force: HashSet<(String, String)>,
    /// The model as last seen, and how often it has changed.
    known: Model,
    edition: u64,
}

impl Assessor {
    /// A number that changes whenever the model does.
    pub fn edition(&mut self) -> u64 {
        let current = self.models.current();
        self.edition += u64::from(current != self.known);
        self.known = current;
        self.edition
    }

    /// Brings the policy's assessment up to date, and returns it if it has changed. `definition` is
    /// None for a resource, which no translation has made.
    pub async fn assess(
        &mut self,
        policy: &Policy,
        definition: Option<&Definition>,
    ) -> Option<Arc<Assessment>> {
        let mut assessed = policy.assessed();
        if assessed.edition != Some(self.edition()) {
            let groups: Vec<_> = policy.rules.iter().flat_map(|it| it.api_groups.clone()).collect();
            self.models.describe(&groups).await;
            assessed.edition = Some(self.edition());
            if assessed.model_of_guests != self.known {
                assessed.model_of_guests = self.known.clone();
                assessed.of_guests =
                    policy.findings_of_guests().await.unwrap_or(assessed.of_guests);
            }
            assessed.of_matching =
                Assessment::of_matching(policy, &self.known, self.interception.as_ref());
        }
        let mut whole = assessed.of_matching.clone();
        // The rules of a translated policy only guess at a kind that is unknown. The translation's own
        // findings name the field and kind as the user wrote them, so they replace those of the rules.
        if let Some(own) = definition.filter(|it| !it.findings.is_empty() || !it.awaited.is_empty())
        {
            whole.findings.retain(|finding| !finding.field.starts_with("spec.rules"));
            whole.findings.extend(own.findings.iter().cloned());
            whole.awaited.clone_from(&own.awaited);
        }
        whole.findings.extend(assessed.of_guests.iter().cloned());
        let is_news = whole != *assessed.whole;
        assessed.whole = whole.into();
        policy.set_assessed(assessed);
        is_news.then(|| policy.assessment())
    }

    pub fn refuses(&self, policy: &Policy, definition: &Definition) -> bool {
        !policy.assessment().findings.is_empty()
            && (self.is_strict
                || !policy.module().is_some_and(|module| definition.is_foreign(module)))
            && !self.in_force.contains(&(policy.name.to_string(), policy.revision.clone()))
    }
}

/// Tells the user what does not keep a policy from loading.
pub(super) fn report(policy: &Policy, assessment: &Assessment) {
    for finding in &assessment.findings {
        tracing::warn!("policy {} has a finding: {finding}", policy.name);
    }
    if let Some(waiting) = assessment.waiting() {
        tracing::info!("policy {}: {waiting}", policy.name);
    }
}
