//! `Members` gathers the verdicts of a chain's policies that have `spec.member`, for the later
//! policy that decides from them.

use serde_json::{Map, Value, json};
use tollgate_api::review::{Outcome, Request};

use crate::policy::Policy;

/// None until a member has run.
#[derive(Default)]
pub(super) struct Members(Option<Map<String, Value>>);

impl Members {
    /// Returns whether the policy is a member. One that faults leaves no verdict, so that neither
    /// it nor its negation can allow a request.
    pub fn note(&mut self, policy: &Policy, outcome: &Outcome) -> bool {
        let Some(name) = &policy.spec.member else { return false };
        let verdicts = self.0.get_or_insert_default();
        match outcome {
            Outcome::Fault(fault) => {
                tracing::warn!(policy = &*policy.name, cause = fault.cause(), "fault")
            }
            Outcome::Denied { message, .. } => {
                drop(verdicts.insert(name.clone(), json!({"allowed": false, "message": message})))
            }
            _ => drop(verdicts.insert(name.clone(), json!({"allowed": true, "message": ""}))),
        }
        true
    }

    /// The request with the verdicts so far, if the policy is to see them.
    pub fn shown_to(&self, policy: &Policy, request: &Request) -> Option<Request> {
        let verdicts = self.0.as_ref().filter(|_| policy.spec.member.is_none())?;
        let mut request = request.clone();
        request.extend_envelope("members", &tollgate_api::json::bytes(verdicts));
        Some(request)
    }
}

#[cfg(test)]
mod tests {
    use tollgate_api::json;
    use tollgate_api::review::Fault;

    use super::*;
    use crate::fixtures::{pod, policy};

    #[test]
    fn the_deciding_policy_sees_each_verdict_but_none_for_a_fault() {
        let mut members = Members::default();
        let deciding = policy("group", json!({}));
        assert!(!members.note(&deciding, &Outcome::Allowed));
        assert!(members.shown_to(&deciding, &pod("shop")).is_none());
        for (name, outcome) in [
            ("a", Outcome::Allowed),
            ("b", Outcome::denied(None, None, Some("no".into()))),
            ("c", Outcome::Fault(Fault::Stack)),
        ] {
            let member = policy(name, json!({"member": name}));
            assert!(members.note(&member, &outcome));
            assert!(members.shown_to(&member, &pod("shop")).is_none());
        }
        let shown = members.shown_to(&deciding, &pod("shop")).unwrap();
        assert_eq!(
            json::tree::<Value>(&shown.envelope).unwrap()["members"],
            json!({"a": {"allowed": true, "message": ""}, "b": {"allowed": false, "message": "no"}})
        );
    }
}
