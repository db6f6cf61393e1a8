//! This module runs a chain of validators or mutators on one request.

use std::borrow::Cow;

use bytes::Bytes;
use json_patch::PatchOperation;
use serde_json::Value;
use tokio::time::Instant;
use tollgate_api::config::{Mode, Phase};
use tollgate_api::json;
use tollgate_api::review::{Decision, Fault, Outcome, Request, Verdict};
use tollgate_plan::Role;

use super::Chain;
use super::enforce::{self, Enforcement};
use crate::policy::Policy;

/// The original and the mutated object as trees, which are built only once a patch needs them.
#[derive(Default)]
struct Trees {
    original: Option<Value>,
    current: Option<Value>,
}

struct Patched {
    operations: Vec<PatchOperation>,
    tree: Value,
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
        let mut request = Cow::Borrowed(request);
        let mut trees = Trees::default();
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
                _ => judge(policy, &request, deadline, &mut trees, &mut decision).await,
            };
            let outcome = match judged {
                Err(fault) => Outcome::Fault(fault),
                Ok(Judgement::Unchanged(outcome)) => outcome,
                Ok(Judgement::Patched(Patched { operations, tree, json })) => {
                    if enforcement.mode(policy) == Mode::Enforce {
                        decision.mutate(&operations, json.clone());
                        request = Cow::Owned(request.with_object(json));
                        trees.current = Some(tree);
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
        if !decision.allowed() || trees.current == trees.original {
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
    trees: &mut Trees,
    decision: &mut Decision,
) -> Result<Judgement, Fault> {
    if let Some(reason) = policy.matcher.exception(request) {
        return Ok(Judgement::Unchanged(Outcome::Excepted(reason.to_owned())));
    }
    let Verdict { allowed, message, code, reason, warnings, audit_annotations, patch } =
        policy.admit(request, deadline).await?;
    enforce::pass_on_notes(policy, &warnings, &audit_annotations, decision);
    if !allowed {
        return Ok(Judgement::Unchanged(Outcome::denied(code, reason, message)));
    }
    let patched = match patch.filter(|patch| !patch.is_empty() && policy.role != Role::Superseded) {
        Some(patch) => {
            let size = patch.len() + request.object.as_ref().map_or(0, Bytes::len);
            tollgate_sandbox::sized_work(size, || trees.patched(request, &patch))?
        }
        None => None,
    };
    Ok(patched.map_or(Judgement::Unchanged(Outcome::Allowed), Judgement::Patched))
}

impl Trees {
    /// None if the patch changes nothing.
    fn patched(&mut self, request: &Request, patch: &[u8]) -> Result<Option<Patched>, Fault> {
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
        let before = match (&self.current, &mut self.original) {
            (Some(tree), _) => tree,
            (None, Some(tree)) => tree,
            (None, original) => original.insert(json::tree(object)?),
        };
        let tree = json::patch::apply(before, &operations)?;
        Ok((tree != *before).then(|| Patched { json: json::bytes(&tree).into(), operations, tree }))
    }
}
