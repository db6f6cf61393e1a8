//! This module finds the policies whose replay rests on what a recording does not hold.
//!
//! Such a policy sees a placeholder where the cluster showed it a secret, so it may answer
//! otherwise than it would there.

use std::collections::BTreeSet;
use std::sync::Arc;

use json_patch::jsonptr::PointerBuf;
use serde_json::Value;
use tollgate_api::matcher::Mismatch;
use tollgate_api::review::{Decision, Request};
use tollgate_api::{json, redact};

use super::record::Answer;
use crate::policy::Policy;

pub struct BlindSpot {
    pub policy: Arc<str>,
    /// The redacted fields that it reads or writes, as JSON Pointers with no array indices.
    pub fields: BTreeSet<String>,
    /// False if the policy does not state what it reads, so that it only may read them.
    pub is_stated: bool,
}

/// `recorded` is the answer in the recording, and `decision` is that of `policies` now.
pub fn find(
    policies: &[Arc<Policy>],
    request: &Request,
    recorded: &Answer,
    decision: &Decision,
) -> Vec<BlindSpot> {
    let fields_of =
        |object: &Value| redact::redacted_fields(object).into_iter().map(|it| it.to_string());
    let objects = request.objects().filter_map(|object| json::tree(object).ok());
    let in_objects: BTreeSet<_> = objects.flat_map(|object| fields_of(&object)).collect();
    let patched = super::change::patched(request.object.as_deref(), &recorded.patch);
    let in_patch: BTreeSet<_> =
        patched.iter().flat_map(fields_of).filter(|field| !in_objects.contains(field)).collect();

    let mut spots = Vec::new();
    for policy in policies {
        let outcome = decision.outcomes.iter().find(|each| each.policy == policy.name);
        let has_conditions = !policy.spec.match_conditions.is_empty();
        let selected: Vec<_> =
            policy.spec.object_selector.keys().map(|key| label_pointer(key)).collect();
        let selects_blindly = selected.iter().any(|label| in_objects.contains(label));
        // A policy that did not run may have been kept from it by a placeholder.
        let may_have_run = match policy.matcher.first_mismatch(request) {
            Ok(()) => outcome.is_some() || has_conditions,
            Err(Mismatch::ObjectSelector) => selects_blindly,
            Err(_) => false,
        };
        if outcome.is_none() && !may_have_run {
            continue;
        }
        let stated: Vec<_> = policy.reads().collect();
        // The module states its reads, and so do the conditions.
        let is_stated = stated.len() == 1 + usize::from(has_conditions);
        let reads = stated.iter().copied().flatten().chain(&selected);
        let is_read = |field: &&String| !is_stated || reads.clone().any(|it| overlap(it, field));
        let written = outcome.map(|each| each.outcome.paths()).unwrap_or_default();
        let is_written = |field: &&String| written.iter().any(|it| overlap(it, field));
        let read = in_objects.iter().filter(|field| is_read(field) || is_written(field));
        let fields: BTreeSet<_> = read.chain(in_patch.iter().filter(is_written)).cloned().collect();
        if !fields.is_empty() {
            spots.push(BlindSpot { policy: policy.name.clone(), fields, is_stated });
        }
    }
    spots
}

fn label_pointer(key: &str) -> String {
    PointerBuf::from_tokens(["metadata", "labels", key]).to_string()
}

/// Whether one of the two pointers leads into the other. Array indices are passed over.
fn overlap(one: &str, other: &str) -> bool {
    fn keys(pointer: &str) -> impl Iterator<Item = &str> {
        let is_index = |key: &str| key == "-" || key.parse::<usize>().is_ok();
        pointer.split('/').skip(1).filter(move |key| !is_index(key))
    }
    keys(one).zip(keys(other)).all(|(one, other)| one == other)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{policy, request};

    #[test]
    fn a_policy_that_selects_by_a_redacted_label_is_named_though_it_did_not_run() {
        let pod =
            request("Pod", "shop", json!({"metadata": {"labels": {"a/b": "REDACTED", "c": "1"}}}));
        let selecting =
            |name, key: &str| policy(name, json!({"objectSelector": {"matchLabels": {key: "2"}}}));
        let policies = [selecting("blind", "a/b"), selecting("sighted", "c")];
        let spots = find(&policies, &pod, &Answer::default(), &Decision::default());
        let [spot] = &spots[..] else { panic!("{} policies are named", spots.len()) };
        assert_eq!(&*spot.policy, "blind");
        assert_eq!(Vec::from_iter(&spot.fields), ["/metadata/labels/a~1b"]);
    }

    #[test]
    fn a_pointer_overlaps_what_is_above_and_below_it() {
        let field = "/spec/containers/env/value";
        for (pointer, expected) in [
            ("", true),
            ("/spec/containers", true),
            ("/spec/containers/0/env/-", true),
            ("/spec/containers/env/value/more", true),
            ("/spec/containers/env/name", false),
            ("/spec/containers/envFrom", false),
            ("/metadata", false),
        ] {
            assert_eq!(overlap(pointer, field), expected, "{pointer}");
        }
    }
}
