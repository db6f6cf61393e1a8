//! `Incidents` holds a replica's recent incidents. Its page shows them, and each waits here
//! for its turn to be written as an Event.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;
use tokio::time::Instant;
use tollgate_api::redact::Secrets;
use tollgate_api::review::{Decision, Outcome, PolicyOutcome, Request, clip};

use super::subject::Subject;
use super::table::{Due, Row, Table, Unsent};
use super::{Effect, Incident, Lane, lock, now};
use crate::policy::Policy;

const MAX_MESSAGE_BYTES: usize = 2000;

pub struct Incidents {
    /// Whether the rows are written as Events, so that one that is pushed out may be a loss.
    are_sent: bool,
    hasher: RandomState,
    tables: [Mutex<Table>; 2],
    /// Woken when a row of that lane gets something to send.
    news: [Notify; 2],
}

impl Incidents {
    pub fn new(are_sent: bool) -> Self {
        Self {
            are_sent,
            hasher: RandomState::new(),
            tables: Default::default(),
            news: Default::default(),
        }
    }

    pub fn are_sent(&self) -> bool {
        self.are_sent
    }

    /// Whether `note` could find anything in the decision.
    pub fn may_be_in(request: &Request, decision: &Decision) -> bool {
        let is_notable = |each: &PolicyOutcome| match each.outcome {
            Outcome::Allowed | Outcome::Excepted(_) => false,
            Outcome::Patched(_) => each.object.is_none(),
            Outcome::Denied { .. } | Outcome::Fault(_) => true,
        };
        !request.is_dry_run() && decision.outcomes.iter().any(is_notable)
    }

    /// Notes the incidents in a decision that was made by some of `policies`.
    pub fn note<'a>(
        &self,
        policies: impl Iterator<Item = &'a Arc<Policy>>,
        request: &Request,
        decision: &Decision,
    ) {
        let outcomes = decision.outcomes.iter();
        let notable = outcomes.filter(|each| !matches!(each.outcome, Outcome::Allowed));
        let mut notable: HashMap<_, _> = notable.map(|each| (&*each.policy, each)).collect();
        let has_patches = notable.values().any(|it| matches!(it.outcome, Outcome::Patched(_)));
        let mut secrets = None;
        let mut subject = None;
        for policy in policies {
            let Some(each) = notable.get(&*policy.name) else { continue };
            let Some(effect) = Effect::of(policy, each.mode, &each.outcome) else { continue };
            // A retiree has the name of its successor, and may have another mode.
            if (effect.lane() == Lane::Refused) != each.denies {
                continue;
            }
            let outcome = &each.outcome;
            // A policy's message may quote the object, or what a mutator has added to it.
            let message = |text: &str| {
                if !has_patches {
                    return storable(policy, outcome, text, request, request.secrets());
                }
                let secrets = secrets.get_or_insert_with(|| request.secrets_after(decision));
                storable(policy, outcome, text, request, secrets)
            };
            let subject = subject.get_or_insert_with(|| Subject::of(request, policy));
            self.add(policy, effect, subject, &policy.wording(outcome), message);
            notable.remove(&*policy.name);
        }
    }

    fn add(
        &self,
        policy: &Policy,
        effect: Effect,
        subject: &Subject,
        text: &str,
        message: impl FnOnce(&str) -> String,
    ) {
        let Some(tally) = policy.tally() else { return };
        // A policy may match Events, and then each of Tollgate's would lead to another.
        if subject.is_an_event && self.are_sent {
            return tally.count_dropped(1);
        }
        let time = now();
        let namespace = &subject.workload.namespace;
        let key = self.hasher.hash_one((&policy.name, &policy.revision, effect, &subject.workload));
        let wording = self.hasher.hash_one(text);
        let lane = effect.lane() as usize;
        let mut table = lock(&self.tables[lane]);
        let mut new_message = None;
        if table.row(namespace, key).is_none_or(|row| row.wording != wording) {
            // Redacting may take long, so other requests must not wait for it.
            drop(table);
            new_message = Some(message(text));
            table = lock(&self.tables[lane]);
        }
        let new_row = || Row::new(key, policy, effect, &subject.workload, tally.clone(), time);
        let row = table.move_last(namespace, key, new_row);
        if let Some(message) = new_message {
            row.incident.message = message;
            row.wording = wording;
        }
        row.count(subject, time);
        let is_news = self.are_sent && row.count_unsent(time);
        table.make_room(namespace);
        drop(table);
        if is_news {
            self.news[lane].notify_one();
        }
    }

    /// Every row, and how many occurrences were in rows that have been pushed out.
    pub fn all(&self) -> (Vec<Incident>, u64) {
        let mut all = Vec::new();
        let mut pushed_out = 0;
        for table in &self.tables {
            let table = lock(table);
            all.extend(table.incidents().cloned());
            pushed_out += table.pushed_out;
        }
        (all, pushed_out)
    }

    /// Takes the next row to write, of those that are due by `time`. Namespaces take turns, and in
    /// each a row that has no Event yet comes first.
    pub fn take(&self, lane: Lane, time: Instant) -> Due {
        lock(&self.tables[lane as usize]).take(time)
    }

    /// Keeps what could not be written for the row's next turn.
    pub fn put_back(&self, unsent: Unsent) {
        lock(&self.tables[unsent.incident.effect.lane() as usize]).put_back(unsent);
    }

    /// Returns once a row of the lane may have something new to send.
    pub async fn news(&self, lane: Lane) {
        self.news[lane as usize].notified().await;
    }

    /// Counts all that is unsent as dropped, since the replica is about to end.
    pub fn abandon(&self) {
        self.tables.iter().for_each(|table| lock(table).abandon());
    }
}

/// The policy's `text` as it may be kept.
fn storable(
    policy: &Policy,
    outcome: &Outcome,
    text: &str,
    request: &Request,
    secrets: &Secrets,
) -> String {
    if !request.is_confidential() {
        return clip(&secrets.text(text), MAX_MESSAGE_BYTES);
    }
    let result = match outcome {
        Outcome::Fault(fault) => fault.cause(),
        Outcome::Patched(_) => "would patch",
        _ => "denied",
    };
    format!("{}: {result}; no message is kept for a Secret or a token", policy.name)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::{Value, json};

    use super::*;
    use crate::activity::table::ROWS_IN_A_LANE;
    use crate::fixtures::{patch, policy, request};

    fn deny(incidents: &Incidents, policy: &Arc<Policy>, request: &Request, message: &str) {
        let mut decision = Decision::default();
        decision.outcomes.push(PolicyOutcome {
            policy: policy.name.clone(),
            outcome: Outcome::denied(None, None, Some(message.into())),
            mode: policy.spec.mode,
            denies: policy.enforces(),
            object: None,
        });
        incidents.note([policy].into_iter(), request, &decision);
    }

    fn pod(namespace: &str, metadata: Value) -> Request {
        request("Pod", namespace, json!({"metadata": metadata}))
    }

    fn named(namespace: &str, number: usize) -> Request {
        pod(namespace, json!({"name": format!("pod-{number}")}))
    }

    fn take_all(incidents: &Incidents, lane: Lane, time: Instant) -> Vec<Unsent> {
        let next = || match incidents.take(lane, time) {
            Due::Now(unsent) => Some(*unsent),
            Due::At(_) | Due::Nothing => None,
        };
        std::iter::from_fn(next).collect()
    }

    fn dropped(policy: &Policy) -> u64 {
        policy.tally().unwrap().total().counts.events_dropped
    }

    #[test]
    fn ten_thousand_pods_of_a_deployment_in_100_seconds_are_one_row_and_five_writes() {
        let incidents = Incidents::new(true);
        let policy = policy("one-row", json!({}));
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-1", "controller": true});
        let start = Instant::now() + Duration::from_secs(1);
        let mut writes = Vec::new();
        for number in 0..=10_000 {
            let metadata = json!({"name": format!("web-1-{number}"), "labels": {"pod-template-hash": "1"}, "ownerReferences": [owner]});
            deny(&incidents, &policy, &pod("shop", metadata), &format!("no {number}"));
            let time = start + Duration::from_millis(10 * number);
            writes.extend(take_all(&incidents, Lane::Refused, time));
        }
        let counts: Vec<_> = writes.iter().map(|it| it.incident.count).collect();
        assert_eq!(counts, [1, 200, 800, 3000, 6000]);
        let (rows, _) = incidents.all();
        assert_eq!(rows.len(), 1);
        assert_eq!(rows[0].message, "one-row: no 10000");
    }

    #[test]
    fn a_flood_pushes_out_neither_a_denial_nor_another_namespace_and_its_losses_are_counted() {
        let incidents = Incidents::new(true);
        let enforcing = policy("flood-enforced", json!({}));
        let auditing = policy("flood-audited", json!({"mode": "audit"}));
        deny(&incidents, &enforcing, &named("busy-0", 0), "no");
        deny(&incidents, &auditing, &named("calm", 0), "no");
        for number in 0..5000 {
            deny(&incidents, &auditing, &named(&format!("busy-{}", number % 7), number), "no");
        }
        let refused = take_all(&incidents, Lane::Refused, Instant::now());
        assert_eq!(refused.len(), 1);
        let admitted = take_all(&incidents, Lane::Admitted, Instant::now());
        assert!(admitted[..8].iter().any(|it| it.incident.workload.namespace == "calm"));
        assert_eq!(admitted.len(), ROWS_IN_A_LANE);
        assert_eq!([dropped(&enforcing), dropped(&auditing)], [0, 4001]);
        assert_eq!(incidents.all().1, 4001);

        // Those rows are all written now, so they give way with no loss.
        (0..100).for_each(|number| deny(&incidents, &auditing, &named("late", number), "no"));
        assert_eq!(dropped(&auditing), 4001);
    }

    #[test]
    fn what_fails_to_be_written_is_sent_later_or_else_counted_as_dropped() {
        let incidents = Incidents::new(true);
        let policy = policy("put-back", json!({}));
        deny(&incidents, &policy, &named("shop", 0), "no");
        let failed = take_all(&incidents, Lane::Refused, Instant::now()).remove(0);
        deny(&incidents, &policy, &named("shop", 0), "no");
        incidents.put_back(failed);
        let later = Instant::now() + Duration::from_secs(2);
        let both = take_all(&incidents, Lane::Refused, later).remove(0);
        assert_eq!(both.incident.count, 2);
        both.written();
        deny(&incidents, &policy, &named("shop", 0), "no");
        incidents.abandon();
        assert_eq!(dropped(&policy), 1);
    }

    #[test]
    fn no_row_keeps_a_secret_that_a_mutator_added() {
        let incidents = Incidents::new(true);
        let policy = policy("after-patch", json!({}));
        let variable = json!([{"name": "A", "value": "hunter2"}]);
        let added = patch(json!([{"op": "add", "path": "/env", "value": variable}]));
        let denied = Outcome::denied(None, None, Some("saw hunter2".into()));
        let mut decision = Decision::default();
        for (name, outcome, denies) in
            [("mutator", Outcome::Patched(added), false), ("after-patch", denied, true)]
        {
            let each = PolicyOutcome {
                policy: name.into(),
                outcome,
                mode: Default::default(),
                denies,
                object: None,
            };
            decision.outcomes.push(each);
        }
        incidents.note([&policy].into_iter(), &named("shop", 0), &decision);
        assert_eq!(incidents.all().0[0].message, "after-patch: saw REDACTED");
    }

    #[test]
    fn no_row_keeps_a_secret_or_is_about_an_event() {
        let incidents = Incidents::new(true);
        let policy = policy("secrets", json!({}));
        let object = json!({"env": [{"name": "A", "value": "hunter2"}]});
        for kind in ["Pod", "Secret", "Event"] {
            deny(&incidents, &policy, &request(kind, "shop", object.clone()), "saw hunter2");
        }
        let messages: Vec<_> = incidents.all().0.into_iter().map(|it| it.message).collect();
        assert_eq!(
            messages,
            [
                "secrets: denied; no message is kept for a Secret or a token",
                "secrets: saw REDACTED"
            ]
        );
        assert_eq!(dropped(&policy), 1);
    }
}
