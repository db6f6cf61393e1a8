//! This module runs a chain of validators or mutators on one request.

use std::borrow::Cow;

use bytes::Bytes;
use json_patch::PatchOperation;
use tokio::time::Instant;
use tollgate_api::config::{Mode, Phase};
use tollgate_api::json::{self, Reads};
use tollgate_api::review::{Decision, Fault, Outcome, Request, Verdict};
use tollgate_plan::Role;

use super::Chain;
use super::enforce::{self, Enforcement};
use crate::policy::Policy;

struct Patched {
    operations: Vec<PatchOperation>,
    json: Bytes,
}

impl Chain {
    /// Validators all run. Each mutator sees the output of the one before, until one denies.
    pub async fn admit(
        &self,
        request: &Request,
        deadline: Instant,
        enforcement: Enforcement,
    ) -> Decision {
        let mut decision = Decision::default();
        let (original, mut request, mut patches) = (request, Cow::Borrowed(request), 0);
        for policy in &self.members {
            if !policy.applies_to(&request) {
                continue;
            }
            let started = Instant::now();
            let judged = match policy.unmet_condition(&request, deadline).await {
                Ok(Some(condition)) => {
                    let uid = &request.attributes.uid;
                    tracing::trace!(policy = &*policy.name, uid, condition, "no match");
                    continue;
                }
                // An exception also covers a request on which the conditions fail.
                Err(fault) if policy.matcher.exception(&request).is_none() => Err(fault),
                _ => judge(policy, &request, deadline, &mut decision).await,
            };
            let outcome = match judged {
                Err(fault) => Outcome::Fault(fault),
                Ok(Judgement::Unchanged(outcome)) => outcome,
                Ok(Judgement::Patched(Patched { operations, json })) => {
                    if enforcement.mode(policy) == Mode::Enforce {
                        decision.mutate(&operations, json.clone());
                        request = Cow::Owned(request.with_object(json));
                        patches += 1;
                    }
                    Outcome::Patched(operations)
                }
            };
            policy.observe(&outcome, started.elapsed());
            enforce::apply(policy, enforcement, &request, outcome, &mut decision);
            if self.phase == Phase::Mutate && !decision.allowed() {
                break;
            }
        }
        if !decision.allowed() || (patches > 1 && is_undone(original, &decision)) {
            decision.discard_mutation();
        }
        decision
    }
}

enum Judgement {
    Unchanged(Outcome),
    Patched(Patched),
}

async fn judge(
    policy: &Policy,
    request: &Request,
    deadline: Instant,
    decision: &mut Decision,
) -> Result<Judgement, Fault> {
    if let Some(reason) = policy.matcher.exception(request) {
        return Ok(Judgement::Unchanged(Outcome::Excepted(reason.to_owned())));
    }
    // Each mutator gets an excerpt of its own, since the one before may have changed the object.
    let size = request.object.as_ref().map_or(0, Bytes::len);
    let narrow = |reads| tollgate_sandbox::sized_work(size, || request.narrowed(Some(reads)));
    let narrowed = policy.edits().map(narrow);
    let request = narrowed.as_ref().unwrap_or(request);
    let Verdict { allowed, message, code, reason, warnings, audit_annotations, patch } =
        policy.admit(request, deadline).await?;
    enforce::pass_on_notes(policy, &warnings, &audit_annotations, decision);
    if !allowed {
        return Ok(Judgement::Unchanged(Outcome::denied(code, reason, message)));
    }
    let patched = match patch.filter(|patch| !patch.is_empty() && policy.role != Role::Superseded) {
        Some(patch) => {
            let seen = policy.edits().filter(|_| request.excerpt.is_some());
            tollgate_sandbox::sized_work(size + patch.len(), || patched(request, &patch, seen))?
        }
        None => None,
    };
    Ok(patched.map_or(Judgement::Unchanged(Outcome::Allowed), Judgement::Patched))
}

/// Whether the patches together leave the object as it was.
fn is_undone(original: &Request, decision: &Decision) -> bool {
    original.object.as_ref().zip(decision.mutated_object()).is_some_and(|(before, after)| {
        let changes = || json::patch::changes(before, after, decision.patch());
        !tollgate_sandbox::sized_work(after.len(), changes)
    })
}

/// None if the patch changes nothing.
fn patched(
    request: &Request,
    patch: &[u8],
    seen: Option<&Reads>,
) -> Result<Option<Patched>, Fault> {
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
    let json = json::patch::apply(object, &operations, seen)?;
    Ok(json::patch::changes(object, &json, &operations).then_some(Patched { operations, json }))
}
