//! This module finds out whether an offline verdict rests on something that no file tells.
//!
//! It judges the request again as it would be if the guess were wrong. A guess that makes no
//! difference is not reported.

use std::collections::BTreeSet;

use crate::chain::Enforcement;
use serde_json::json;
use tollgate_api::config::Mode;
use tollgate_api::config::{Phase, Rule};
use tollgate_api::document::Document;
use tollgate_api::kinds;
use tollgate_api::review::{Decision, Labels, Outcome, Request};
use tollgate_sandbox::capability::watch_calls;

use super::cluster::Cluster;
use super::dispatch::{call_all, dispatch};
use super::subject::{Circumstances, Subject};
use crate::chain::Terms;
use crate::policy::Policy;
use crate::routes::Routes;

#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Guess {
    #[error(
        "the verdict of policy {policy} rests on the Namespace {namespace:?}, which is unknown; \
         give it among the files or with --context FILE"
    )]
    Namespace { policy: String, namespace: String },
    #[error(
        "the verdict of policy {policy} rests on the {what} of {kind} of {api_version}, which is \
         unknown; give its CustomResourceDefinition among the files or with --context FILE"
    )]
    Kind { policy: String, what: &'static str, api_version: String, kind: String },
}

/// One verdict, with all that it was made from.
pub struct Judged<'a> {
    pub routes: &'a Routes,
    pub cluster: &'a Cluster,
    pub circumstances: &'a Circumstances,
    pub document: &'a Document,
    pub subject: &'a Subject,
    pub decision: &'a Decision,
    /// The groups and English plurals of all the kinds among the files.
    pub plurals: &'a BTreeSet<(String, String)>,
}

impl Judged<'_> {
    /// The first guess that the verdict rests on.
    pub async fn guess(&self) -> Option<Guess> {
        match self.of_kind().await {
            None => self.of_namespace().await,
            guess => guess,
        }
    }

    async fn of_namespace(&self) -> Option<Guess> {
        let attributes = &self.subject.request.attributes;
        if !attributes.is_namespaced() || self.cluster.has_namespace(&attributes.namespace) {
            return None;
        }
        // A denial by a policy that reads no namespace stands, whatever the labels are.
        let is_sure = |name: &str| {
            self.routes.policies().any(|it| *it.name == *name && !it.reads_namespaces())
        };
        if self.decision.outcomes.iter().any(|each| each.denies && is_sure(&each.policy)) {
            return None;
        }
        let mut request = self.subject.request.clone();
        request.namespace_labels = None;
        for policy in self.routes.policies() {
            let may_count = policy.enforces()
                && policy.reads_namespaces()
                && policy.applies_to(&request)
                && policy.spec.namespace_selector.could_match_namespace(&attributes.namespace);
            if may_count && self.rests_on_namespace(policy, &request).await {
                let namespace = attributes.namespace.clone();
                return Some(Guess::Namespace { policy: policy.name.to_string(), namespace });
            }
        }
        None
    }

    /// Runs the policy's chain as if its namespace selector had matched.
    async fn rests_on_namespace(&self, policy: &Policy, request: &Request) -> bool {
        let own = self.routes.only(|path, _| path == policy.path);
        let request = match self.decision.mutated_object() {
            Some(mutated) if policy.spec.phase == Phase::Validate => {
                request.with_object(mutated.clone())
            }
            _ => request.clone(),
        };
        let mut terms =
            Terms { exemptions: self.cluster.exemptions.of(&request).to_vec(), ..Terms::default() };
        if policy.spec.mode_in(&request.attributes.namespace, None) == Err(Mode::Enforce) {
            terms.enforcement = Enforcement::Strict;
        }
        let (decision, calls) = watch_calls(call_all(&own, None, &request, terms)).await;
        let selects_by_labels = policy.spec.mode_in(&request.attributes.namespace, None).is_err()
            || policy.spec.namespace_selector.keys().any(|key| key != Labels::NAMESPACE_NAME);
        let has_effect = !decision.allowed() || !decision.patch().is_empty();
        let has_asked = calls.iter().any(|call| call.is_for_a_namespace);
        (has_asked && policy.reads_namespace_object()) || (selects_by_labels && has_effect)
    }

    async fn of_kind(&self) -> Option<Guess> {
        let Document { api_version, kind, .. } = self.document;
        let (group, version) = kinds::split(api_version);
        let rules: Vec<&Rule> = self.routes.policies().flat_map(|policy| &policy.rules).collect();
        if kind == "AdmissionReview"
            || !rules.iter().any(|rule| rule.covers_group(group))
            || !self.cluster.kinds.resource(api_version, kind).is_guess
        {
            return None;
        }
        // A mutator may fail for want of the schema, which says how lists merge.
        let is_mutator = |name: &str| {
            self.routes.policies().any(|it| *it.name == *name && it.spec.phase == Phase::Mutate)
        };
        let mut faults =
            self.decision.outcomes.iter().filter(|it| matches!(it.outcome, Outcome::Fault(_)));
        if let Some(failed) = faults.find(|each| is_mutator(&each.policy)) {
            return Some(self.about_its_kind("schema", failed.policy.to_string()));
        }
        let cluster_scoped =
            Circumstances { namespace: String::new(), ..self.circumstances.clone() };
        let mut alternatives = vec![("scope", cluster_scoped)];
        for plural in self.other_plurals(&rules, group) {
            let resource = json!({"group": group, "version": version, "resource": plural});
            let named = Circumstances { resource: Some(resource), ..self.circumstances.clone() };
            alternatives.push(("plural", named));
        }
        for (what, circumstances) in alternatives {
            let subject = Subject::new(self.document, &circumstances, self.cluster).ok()?;
            let other = dispatch(self.routes, self.cluster, &subject, Terms::default()).await;
            if let Some(policy) = differing(self.decision, &other) {
                return Some(self.about_its_kind(what, policy));
            }
        }
        None
    }

    fn about_its_kind(&self, what: &'static str, policy: String) -> Guess {
        let Document { api_version, kind, .. } = self.document;
        Guess::Kind { policy, what, api_version: api_version.clone(), kind: kind.clone() }
    }

    /// The resources that rules name in this group, and that belong to no kind in sight.
    fn other_plurals<'r>(&self, rules: &[&'r Rule], group: &str) -> BTreeSet<&'r str> {
        let model = &self.cluster.kinds;
        let guessed = &self.subject.request.attributes.resource.resource;
        let mut plurals = BTreeSet::new();
        for rule in rules.iter().filter(|rule| rule.covers_group(group)) {
            // A rule that names the English plural confirms it.
            if rule.resources.contains(guessed) {
                return BTreeSet::new();
            }
            let is_taken = |plural: &str| {
                self.plurals.contains(&(group.to_owned(), plural.to_owned()))
                    || model
                        .resources()
                        .any(|it| it.resource == plural && rule.covers_group(&it.group))
            };
            let named = rule.resources.iter().map(String::as_str);
            plurals.extend(named.filter(|it| !it.contains(['*', '/']) && !is_taken(it)));
        }
        plurals
    }
}

/// A policy that makes the two decisions differ, in their verdicts or their patches.
fn differing(one: &Decision, other: &Decision) -> Option<String> {
    if one.allowed() == other.allowed() && one.patch() == other.patch() {
        return None;
    }
    let effects = |decision: &Decision| -> BTreeSet<_> {
        let effective = decision.outcomes.iter().filter(|it| it.denies || it.object.is_some());
        effective.map(|each| each.policy.to_string()).collect()
    };
    let one = effects(one);
    let other = effects(other);
    one.symmetric_difference(&other).chain(&one).next().cloned()
}
