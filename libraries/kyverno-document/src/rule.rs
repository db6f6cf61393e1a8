//! One rule of a policy.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::cel::{Cel, Named};
use super::conditions::Conditions;
use super::context::{ContextEntry, Service};
use super::exception::Exception;
use super::images::{ImageExtractor, Verification};
use super::manifests::Manifests;
use super::matching::Match;
use super::mutation::Mutation;
use super::reader::{Refusal, check_each, exactly_one};
use super::validation::{Action, ActionOverride, Validation};
use super::values::{Inert, Json};

/// Kyverno's rule, and then four fields that only the settings of `std:kyverno` may have.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Rule {
    pub name: String,
    pub r#match: Match,
    pub exclude: Match,
    pub context: Vec<ContextEntry>,
    pub preconditions: Conditions,
    pub cel_preconditions: Vec<Named>,
    /// By kind.
    pub image_extractors: BTreeMap<String, Vec<ImageExtractor>>,
    pub validate: Option<Box<Validation>>,
    pub mutate: Option<Mutation>,
    pub verify_images: Option<Vec<Verification>>,
    /// Refused, by [`Self::unsupported`].
    pub generate: Option<Json>,
    pub skip_background_requests: Inert<bool>,
    pub report_properties: Inert<BTreeMap<String, String>>,

    pub failure_action: Option<Action>,
    pub failure_action_overrides: Option<Vec<ActionOverride>>,
    pub exceptions: Vec<Exception>,
    /// The whole of a ValidatingPolicy or a MutatingPolicy.
    pub cel: Option<Box<Cel>>,
}

/// What a rule does.
pub enum Body<'a> {
    Validate(&'a Validation),
    Mutate(&'a Mutation),
    VerifyImages(&'a [Verification]),
    Cel(&'a Cel),
}

impl Rule {
    pub fn body(&self) -> Result<Body<'_>, Refusal> {
        let alternatives = [
            self.validate.as_deref().map(Body::Validate),
            self.mutate.as_ref().map(Body::Mutate),
            self.verify_images.as_deref().map(Body::VerifyImages),
            self.cel.as_deref().map(Body::Cel),
        ];
        exactly_one(alternatives, "validate, mutate, verifyImages")
    }

    pub fn verifications(&self) -> &[Verification] {
        self.verify_images.as_deref().unwrap_or_default()
    }

    /// The entries of its own context, and of every loop's.
    pub fn entries(&self) -> Vec<&ContextEntry> {
        let mut entries = Vec::from_iter(&self.context);
        for each in self.validate.iter().flat_map(|it| &it.foreach).flatten() {
            each.gather_entries(&mut entries);
        }
        for each in self.mutate.iter().flat_map(|it| &it.foreach).flatten() {
            each.gather_entries(&mut entries);
        }
        entries
    }

    /// See [`Verification::normalize`]. This comes before the checks.
    pub fn normalize(&mut self) {
        self.verify_images.iter_mut().flatten().for_each(Verification::normalize);
    }

    /// Settles `failure_action` and its overrides. The rule's own win over the policy's, given here.
    pub fn inherit(&mut self, action: Action, overrides: &[ActionOverride]) {
        if self.mutate.is_some() {
            return;
        }
        let validation = self.validate.as_deref_mut();
        let own_overrides = validation.and_then(|it| it.failure_action_overrides.take());
        let own_overrides = own_overrides.or(self.failure_action_overrides.take());
        self.failure_action_overrides = Some(own_overrides.unwrap_or_else(|| overrides.to_vec()));

        let of_images = self.verifications().iter().filter_map(|it| it.failure_action).max();
        let own = self.validate.as_ref().and_then(|it| it.failure_action).or(of_images);
        self.failure_action = own.or(self.failure_action).or(Some(action));
    }

    pub fn overrides(&self) -> &[ActionOverride] {
        self.failure_action_overrides.as_deref().unwrap_or_default()
    }

    /// Whether it has this action in any namespace, once it has inherited its policy's.
    pub fn may(&self, action: Action) -> bool {
        self.failure_action == Some(action)
            || self.overrides().iter().any(|it| it.action() == action)
    }

    /// Why Tollgate cannot run it, although Kyverno can. A policy's other rules do not depend on it.
    pub fn unsupported(&self) -> Option<&'static str> {
        let calls = self.entries().into_iter().flat_map(|entry| &entry.api_call);
        let mut services = calls.flat_map(|call| &call.service);
        let validation = self.validate.as_deref();
        let manifests = validation.and_then(|it| it.manifests.as_ref());
        let manifests = manifests.and_then(|it| Manifests::read(&it.tree()).ok());
        Some(if self.generate.is_some() {
            "it generates objects, which is a controller's work"
        } else if self.mutate.as_ref().is_some_and(|it| it.targets.is_some()) {
            "it mutates existing objects in mutate.targets, which is a controller's work"
        } else if let Some(why) = manifests.as_ref().and_then(Manifests::unsupported) {
            why
        } else if validation.is_some_and(|it| it.assert.is_some()) {
            "Tollgate has no assertion trees, which validate.assert needs"
        } else if services.any(Service::has_open_host) {
            "a variable chooses the host of a service that it calls, so no grant could name it"
        } else {
            return None;
        })
    }

    /// What the types alone do not ensure.
    pub fn check(&self) -> Result<(), Refusal> {
        self.r#match.check().map_err(|refusal| refusal.below("match"))?;
        self.exclude.check().map_err(|refusal| refusal.below("exclude"))?;
        check_each("context", &self.context, ContextEntry::check)?;
        let is_classic_cel = self.validate.as_ref().is_some_and(|it| it.cel.is_some());
        if !self.cel_preconditions.is_empty() && !is_classic_cel {
            return Err(Refusal::new("celPreconditions", "needs validate.cel"));
        }
        match self.body()? {
            Body::Validate(validation) => validation.check().map_err(|it| it.below("validate")),
            Body::Mutate(mutation) => {
                mutation.change().and_then(|it| it.check()).map_err(|it| it.below("mutate"))
            }
            Body::VerifyImages(all) => check_each("verifyImages", all, Verification::check),
            Body::Cel(_) => Ok(()),
        }
    }

    /// The same and more, for a rule in one of Kyverno's documents. Settings are not held to the
    /// rest, since earlier releases imported such rules, and what they wrote must go on loading.
    pub fn check_document(&self) -> Result<(), Refusal> {
        let misplaced = [
            ("failureAction", self.failure_action.is_some()),
            ("failureActionOverrides", self.failure_action_overrides.is_some()),
            ("cel", self.cel.is_some()),
        ];
        if let Some((field, _)) = misplaced.into_iter().find(|(_, is_given)| *is_given) {
            return Err(Refusal::new(field, "belongs under validate"));
        } else if !self.exceptions.is_empty() {
            return Err(Refusal::new("exceptions", "belongs in a PolicyException"));
        } else if self.name.is_empty() {
            return Err(Refusal::new("name", "is missing"));
        } else if self.r#match.filters().iter().all(Match::is_blank) {
            return Err(Refusal::new("match", "is missing, or asks for nothing"));
        }
        self.check()?;
        self.r#match.check_document().map_err(|refusal| refusal.below("match"))?;
        self.exclude.check_document().map_err(|refusal| refusal.below("exclude"))?;
        if let Some(mutation) = &self.mutate {
            mutation.change()?.check_document().map_err(|refusal| refusal.below("mutate"))?;
        }
        check_each("verifyImages", self.verifications(), Verification::check_document)
    }
}
