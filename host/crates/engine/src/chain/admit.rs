//! This module runs a chain of validators or mutators on one request.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use json_patch::PatchOperation;
use tokio::time::Instant;
use tollgate_api::config::{Mode, Phase};
use tollgate_api::json;
use tollgate_api::review::{Decision, Fault, Outcome, Request, Verdict};
use tollgate_kinds::Model;
use tollgate_plan::Role;
use tollgate_sandbox::capability::watch_calls;

use super::defaults::{Defaults, labels_have_defaults};
use super::members::Members;
use super::{Chain, Journal, Terms, Turn, enforce, exempt, fit};
use crate::policy::Policy;

struct Patched {
    operations: Vec<PatchOperation>,
    json: Bytes,
}

impl Chain {
    /// Validators all run. Each mutator sees the output of the one before with the API's defaults
    /// filled in, until one denies.
    pub async fn admit(&self, request: &Request, deadline: Instant, terms: &Terms) -> Decision {
        let enforcement = terms.enforcement;
        let original = request;
        let mut request = Cow::Borrowed(request);
        let mut decision = Decision::default();
        let mut patches = 0;
        let mut members = Members::default();
        let mut defaults = Defaults::default();
        for (position, policy) in self.members.iter().enumerate() {
            let is_passed_over =
                |request: &Request| terms.journal.is_none() && !policy.applies_to(request);
            let defaults_may_select = patches > 0 && labels_have_defaults(&original.attributes);
            if !defaults_may_select && is_passed_over(&request) {
                continue;
            }
            if let Some(filled) = defaults.fill(&request, &decision) {
                request = Cow::Owned(filled);
            }
            if defaults_may_select && is_passed_over(&request) {
                continue;
            }
            let started = Instant::now();
            let shown = members.shown_to(policy, &request);
            let shown = shown.as_ref().unwrap_or(&request);
            let judged = match &terms.journal {
                None => consider(policy, shown, deadline, terms, &mut decision).await,
                Some(journal) => {
                    Box::pin(noted(journal, policy, shown, deadline, terms, &mut decision)).await
                }
            };
            let can_matter = !matches!(
                judged,
                Judgement::Unmet(_) | Judgement::Unchanged(Outcome::Allowed | Outcome::Excepted(_))
            );
            let mode = enforcement.mode(policy, &request, can_matter).await;
            let outcome = match judged {
                Judgement::Unmet(_) => continue,
                Judgement::Unchanged(outcome) => outcome,
                Judgement::Patched(Patched { operations, json }) => {
                    if mode == Mode::Enforce {
                        if position + 1 < self.members.len() {
                            defaults.note(&request, &operations, || policy.model());
                        }
                        decision.mutate(&operations, json.clone());
                        request = Cow::Owned(request.with_object(json));
                        patches += 1;
                    }
                    Outcome::Patched(operations)
                }
            };
            policy.observe(&outcome, mode, started.elapsed());
            if members.note(policy, &outcome) {
                policy.count(&request, mode, &outcome);
                continue;
            }
            enforce::apply(policy, mode, enforcement, &request, outcome, &mut decision);
            if self.phase == Phase::Mutate && !decision.allowed() {
                break;
            }
        }
        if patches > 1 && decision.allowed() {
            defaults.finish(original, &mut decision);
        }
        if !decision.allowed() || (patches > 1 && is_undone(original, &decision)) {
            decision.discard_mutation();
        }
        decision
    }
}

enum Judgement {
    /// The request does not meet this condition.
    Unmet(String),
    Unchanged(Outcome),
    Patched(Patched),
}

/// Matches the request and considers it, and notes the turn whatever comes of it.
async fn noted(
    journal: &Journal,
    policy: &Arc<Policy>,
    request: &Request,
    deadline: Instant,
    terms: &Terms,
    decision: &mut Decision,
) -> Judgement {
    let started = SystemTime::now();
    let clock = Instant::now();
    let (judgement, calls) = match policy.matcher.check(request) {
        Ok(()) => watch_calls(consider(policy, request, deadline, terms, decision)).await,
        Err(mismatch) => (Judgement::Unmet(mismatch.to_string()), Vec::new()),
    };
    let result = match &judgement {
        Judgement::Unmet(condition) => Err(condition.clone()),
        Judgement::Unchanged(outcome) => Ok(outcome.clone()),
        Judgement::Patched(patched) => Ok(Outcome::Patched(patched.operations.clone())),
    };
    journal.note(Turn { policy: policy.clone(), started, elapsed: clock.elapsed(), result, calls });
    judgement
}

/// Tries the match conditions, then the exceptions, and then the policy itself.
async fn consider(
    policy: &Policy,
    request: &Request,
    deadline: Instant,
    terms: &Terms,
    decision: &mut Decision,
) -> Judgement {
    let unmet = policy.unmet_condition(request, deadline).await;
    if let Ok(Some(condition)) = unmet {
        tracing::trace!(
            policy = &*policy.name,
            uid = request.attributes.uid,
            condition,
            "no match"
        );
        return Judgement::Unmet(format!("the match condition {condition} is false"));
    }
    // An exception also covers a request on which the conditions fail.
    if let Some(reason) = exempt::reason(policy, request, terms).await {
        return Judgement::Unchanged(Outcome::Excepted(reason));
    }
    let judged = match unmet {
        Ok(_) => judge(policy, request, deadline, terms, decision).await,
        Err(fault) => Err(fault),
    };
    judged.unwrap_or_else(|fault| Judgement::Unchanged(Outcome::Fault(fault)))
}

async fn judge(
    policy: &Policy,
    request: &Request,
    deadline: Instant,
    terms: &Terms,
    decision: &mut Decision,
) -> Result<Judgement, Fault> {
    // Each mutator gets an excerpt of its own, since the one before may have changed the object.
    let size = request.object.as_ref().map_or(0, Bytes::len);
    let narrow = |reads| tollgate_sandbox::sized_work(size, || request.narrowed(Some(reads)));
    let narrowed = policy.edits().map(narrow);
    let request = narrowed.as_ref().unwrap_or(request);
    let Verdict {
        allowed,
        message,
        code,
        reason,
        warnings,
        mut audit_annotations,
        patch,
        violations,
        ..
    } = match terms.holds.as_ref().filter(|_| policy.has_lookups()) {
        Some(holds) => Box::pin(holds.admit(policy, request, deadline)).await?,
        None => policy.admit(request, deadline).await?,
    };
    let excepted = exempt::by_its_engine(policy, &mut audit_annotations);
    enforce::pass_on_notes(policy, &warnings, &audit_annotations, decision);
    if !allowed {
        return Ok(Judgement::Unchanged(
            Outcome::denied(code, reason, message).with_violations(&violations),
        ));
    }
    let patched = match patch.filter(|patch| !patch.is_empty() && policy.role != Role::Superseded) {
        Some(patch) => {
            if let Some(models) = policy.models()
                && !Model::is_built_in(&request.attributes.resource.group)
            {
                Box::pin(fit::await_schema(models, request, deadline)).await;
            }
            tollgate_sandbox::sized_work(size + patch.len(), || patched(policy, request, &patch))?
        }
        None => None,
    };
    let unchanged = || Judgement::Unchanged(excepted.map_or(Outcome::Allowed, Outcome::Excepted));
    Ok(patched.map_or_else(unchanged, Judgement::Patched))
}

/// Whether the patches together leave the object as it was.
fn is_undone(original: &Request, decision: &Decision) -> bool {
    original.object.as_ref().zip(decision.mutated_object()).is_some_and(|(before, after)| {
        let changes = || json::patch::changes(before, after, decision.patch());
        !tollgate_sandbox::sized_work(after.len(), changes)
    })
}

/// None if the patch changes nothing.
fn patched(policy: &Policy, request: &Request, patch: &[u8]) -> Result<Option<Patched>, Fault> {
    // A tree takes many times the memory of its text, and the API server stores 1.5 MiB.
    const MAX_PATCH_BYTES: usize = 8 << 20;
    if patch.len() > MAX_PATCH_BYTES {
        return Err(Fault::Patch("it is over 8 MiB".into()));
    }
    let operations: Option<Vec<PatchOperation>> =
        json::tree(patch).map_err(|error| match error {
            json::TreeError::TooDeep => Fault::Nesting,
            other => Fault::Output(format!("the patch is not a JSON Patch: {other}")),
        })?;
    let Some(operations) = operations.filter(|operations| !operations.is_empty()) else {
        return Ok(None);
    };
    let Some(object) = &request.object else {
        return Err(Fault::Patch("the request has no object".into()));
    };
    let seen = policy.edits().filter(|_| request.excerpt.is_some());
    let json = json::patch::apply(object, &operations, seen)?;
    if !json::patch::changes(object, &json, &operations) {
        return Ok(None);
    }
    if let Some(model) = policy.model() {
        fit::check(&model, object, &json, &operations)?;
    }
    Ok(Some(Patched { operations, json }))
}
