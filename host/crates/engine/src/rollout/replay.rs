//! `Replayer` runs past requests through other policies, and reports the answers that would change.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use tollgate_api::config::Phase;
use tollgate_api::redact;
use tollgate_api::review::{self, Decision, Outcome, Request};
use tollgate_api::{document, json};

use super::blind_spots::{self, BlindSpot};
use super::change::{self, Change, Effect};
use super::record::{self, Answer, Verdict};
use crate::chain::Terms;
use crate::harness::{self, Circumstances, Cluster, Subject};
use crate::policy::Policy;
use crate::routes::Routes;

pub struct Replayer {
    routes: Routes,
    /// The chains whose paths are not in the recording: first those that run on recorded mutating
    /// calls, and then those that run on validating calls.
    unseen: [Routes; 2],
    cluster: Cluster,
}

/// A recorded or audited request, with the answer that it got.
pub struct Past {
    /// The own paths and phase of the policies that were called. None for an audit event.
    pub call: Option<(Vec<String>, Phase)>,
    pub subject: Subject,
    /// Whether its object is as the client wrote it, until [`Past::decode`].
    pub is_manifest: bool,
    /// Whether secrets were taken out when it was recorded.
    pub is_redacted: bool,
    pub answer: Answer,
}

/// What other policies make of a past request.
pub struct Replayed {
    /// Whether any of them matched it.
    pub is_matched: bool,
    /// Their messages hold no secret.
    pub differences: Vec<Difference>,
    pub blind_spots: Vec<BlindSpot>,
}

pub struct Difference {
    pub change: Change,
    pub policy: String,
    pub message: String,
}

impl Replayer {
    pub fn new(routes: Routes, recorded: &BTreeMap<String, Phase>, cluster: Cluster) -> Self {
        let unseen = [Phase::Mutate, Phase::Validate].map(|calls| {
            // A new path gets the calls of its own phase, or of the other phase if the recording
            // has none.
            let sees =
                |phase| phase == calls || !recorded.values().any(|recorded| *recorded == phase);
            routes.only(|path, chain| !recorded.contains_key(path) && sees(chain.phase))
        });
        Self { routes, unseen, cluster }
    }

    /// The policies that replaying `past` runs.
    pub fn policies(&self, past: &Past) -> Vec<Arc<Policy>> {
        self.called(past)
            .policies()
            .chain(self.others(past).policies())
            .filter(|policy| policy.spec.phase != Phase::Convert)
            .cloned()
            .collect()
    }

    fn called(&self, past: &Past) -> Routes {
        let paths = past.call.as_ref().map_or(&[][..], |(paths, _)| paths);
        self.routes.only(|path, _| paths.iter().any(|called| called == path))
    }

    fn others(&self, past: &Past) -> &Routes {
        past.call
            .as_ref()
            .map_or(&self.routes, |(_, phase)| &self.unseen[usize::from(*phase != Phase::Mutate)])
    }

    pub fn may_judge(&self, request: &Request) -> bool {
        self.routes.may_judge(request)
    }

    pub fn decode(&self, past: &mut Past) {
        past.decode(&self.cluster);
    }

    /// Replays `past`, and says how the answer differs and because of which policies.
    pub async fn replay(&self, past: &Past) -> Replayed {
        let mut subject = past.subject.clone();
        // The API server sent it to these paths, so it has applied their namespace selectors.
        let mut decision =
            harness::call_all(&self.called(past), None, &subject.request, Terms::default()).await;
        if let Some(object) = decision.mutated_object() {
            subject.request = subject.request.with_object(object.clone());
        }
        decision.absorb(
            harness::dispatch(self.others(past), &self.cluster, &subject, Terms::default()).await,
        );
        let mut differences = differences(past, &decision);
        if !differences.is_empty() {
            let secrets =
                past.subject.request.secrets_after(&decision).and_patch(&past.answer.patch);
            for Difference { message, .. } in &mut differences {
                *message = secrets.text(message).into_owned();
            }
        }
        let blind_spots = match past.is_redacted {
            true => blind_spots::find(
                &self.policies(past),
                &past.subject.request,
                &past.answer,
                &decision,
            ),
            false => Vec::new(),
        };
        Replayed { is_matched: !decision.outcomes.is_empty(), differences, blind_spots }
    }
}

fn effect(answer: &Answer) -> Effect<'_> {
    answer.allowed.then_some(&answer.patch)
}

fn differences(past: &Past, decision: &Decision) -> Vec<Difference> {
    let request = &past.subject.request;
    let before = &past.answer;
    let after = Answer::new(decision);
    // A recording keeps no warning about a Secret, and a redacted one may stand for any other.
    let is_same = |before: &String, after: &String| before == after || redact::is_redacted(before);
    let has_same_warnings = request.is_confidential()
        || (before.warnings.len() == after.warnings.len()
            && before.warnings.iter().zip(&after.warnings).all(|(one, other)| is_same(one, other)));
    let named = |answer: &Answer, wanted: fn(&str) -> bool| {
        let verdicts = answer.verdicts.iter().filter(|verdict| wanted(&verdict.outcome));
        Some(verdicts.map(|verdict| &*verdict.policy).collect::<Vec<_>>().join(", "))
            .filter(|names| !names.is_empty())
    };
    let whole = |change, wanted, message| {
        let policy = [&after, before]
            .into_iter()
            .find_map(|answer| named(answer, wanted).or_else(|| named(answer, |_| true)));
        vec![Difference { change, policy: policy.unwrap_or_default(), message }]
    };
    let denials = |answer: &Answer, change| {
        let denying = answer.verdicts.iter().filter(|verdict| verdict.denies);
        let difference = |verdict: &Verdict| Difference {
            change: if change == Change::NewDenial && verdict.outcome == "fault" {
                Change::Fault
            } else {
                change
            },
            policy: verdict.policy.clone(),
            message: verdict.message.clone().unwrap_or_default(),
        };
        denying.map(difference).collect()
    };
    match Change::between(request.object.as_deref(), effect(before), effect(&after)) {
        Some(Change::NewDenial) => denials(&after, Change::NewDenial),
        Some(Change::NewAllow) => denials(before, Change::NewAllow),
        Some(change) => whole(
            change,
            |outcome| outcome == "patched",
            change::differing_paths(&before.patch, &after.patch),
        ),
        None if after.allowed && !has_same_warnings => {
            let added = after.warnings.iter().find(|warning| !before.warnings.contains(warning));
            let message = added.cloned().unwrap_or_else(|| "a warning is gone".into());
            let faulted =
                decision.outcomes.iter().any(|each| matches!(each.outcome, Outcome::Fault(_)));
            whole(
                if faulted { Change::Fault } else { Change::DifferentWarnings },
                |outcome| outcome != "allowed",
                message,
            )
        }
        None => Vec::new(),
    }
}

impl Past {
    /// Gives an object from a request's body the form in which the API server sends it on.
    pub fn decode(&mut self, cluster: &Cluster) {
        // The API server accepted this body. If our model cannot read it, the model is out of date,
        // so the body is judged as it was logged.
        if self.is_manifest
            && let Some(sent) = self.as_sent(cluster)
        {
            self.subject.request = sent;
        }
    }

    fn as_sent(&self, cluster: &Cluster) -> Option<Request> {
        let logged = &self.subject.request;
        let objects = [logged.object.as_deref(), logged.old_object.as_deref()];
        let documents = document::parse(objects[0].or(objects[1])?).ok()?;
        let [document] = &documents[..] else { return None };
        let envelope: Value = json::tree(&logged.envelope).ok()?;
        let attributes = &logged.attributes;
        let circumstances = Circumstances {
            operation: attributes.operation,
            namespace: attributes.namespace.clone(),
            user_info: envelope["userInfo"].clone(),
            sub_resource: Some(attributes.sub_resource.clone()).filter(|name| !name.is_empty()),
            resource: Some(envelope["resource"].clone()),
            ..Circumstances::default()
        };
        let sent = Subject::from_objects(document, objects, &circumstances, cluster).ok()?;
        // The log knows the request's own names and scope better than the model does.
        let Request { object, old_object, .. } = sent.request;
        let review = review::assemble(&logged.envelope, [object.as_deref(), old_object.as_deref()]);
        Request::scan(&review, None).ok()
    }

    /// A PolicyTest case that expects the answer that was given. It holds no secret.
    pub fn as_case(&self, name: &str) -> Option<Value> {
        let request = &self.subject.request;
        let secrets = request.secrets_after(&Decision::default()).and_patch(&self.answer.patch);
        let review: Value = json::tree(&record::review_of(request)).ok()?;
        let mut expect = serde_json::json!({"allowed": self.answer.allowed});
        if self.answer.allowed && review["request"]["object"].is_object() {
            // A patch that tests a redacted value no longer applies, and then only the verdict counts.
            if let Some(mut object) = change::patched(request.object.as_deref(), &self.answer.patch)
            {
                secrets.tree(&mut object);
                expect["object"] = object;
            }
        }
        Some(serde_json::json!({"name": name, "review": review, "expect": expect}))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tollgate_api::review::{Fault, PolicyOutcome};

    use super::*;
    use crate::fixtures::request;

    /// The decision of one policy, `p`, that gives this outcome and these warnings.
    fn decision(outcome: Outcome, denies: bool, warnings: &[&str]) -> Decision {
        let mut decision = Decision::default();
        if denies {
            decision.deny(403, None, "no");
        }
        warnings.iter().for_each(|warning| decision.warn(warning));
        decision.outcomes.push(PolicyOutcome {
            policy: "p".into(),
            outcome,
            mode: Default::default(),
            denies,
            object: None,
        });
        decision
    }

    #[test]
    fn each_difference_has_its_kind() {
        let allowed = |warnings| decision(Outcome::Allowed, false, warnings);
        let denied = || decision(Outcome::denied(None, None, None), true, &[]);
        let fault = |denies| decision(Outcome::Fault(Fault::Stack), denies, &["p failed"]);
        for (kind, before, after, expected) in [
            ("Pod", allowed(&[]), allowed(&[]), None),
            ("Pod", allowed(&[]), denied(), Some(Change::NewDenial)),
            ("Pod", denied(), allowed(&[]), Some(Change::NewAllow)),
            ("Pod", denied(), fault(true), None),
            ("Pod", allowed(&[]), fault(true), Some(Change::Fault)),
            ("Pod", allowed(&[]), fault(false), Some(Change::Fault)),
            ("Pod", allowed(&["a"]), allowed(&["b"]), Some(Change::DifferentWarnings)),
            ("Pod", allowed(&["a"]), allowed(&[]), Some(Change::DifferentWarnings)),
            ("Pod", allowed(&["saw REDACTED"]), allowed(&["saw b"]), None),
            ("Secret", allowed(&[]), allowed(&["b"]), None),
            ("Secret", allowed(&[]), fault(true), Some(Change::Fault)),
        ] {
            let review = record::review_of(&request(kind, "shop", json!({})));
            let past = Past {
                call: None,
                subject: Subject::from_review(review).unwrap(),
                is_manifest: false,
                is_redacted: true,
                answer: Answer::new(&before),
            };
            let found = differences(&past, &after);
            let found: Vec<_> = found.iter().map(|it| (it.change, &*it.policy)).collect();
            assert_eq!(
                found,
                Vec::from_iter(expected.map(|change| (change, "p"))),
                "{before:?} {after:?}"
            );
        }
    }
}
