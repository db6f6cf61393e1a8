//! A `Trial` compares a shadow's outcomes with the live policy's, and counts the differences.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use tokio::time::Instant;
use tollgate_api::digest::Digest;
use tollgate_api::review::{Fault, Outcome, Request};

use super::change::{Change, Effect, differing_paths};
use crate::chain::{Chain, Enforcement};
use crate::metrics::METRICS;
use crate::policy::Policy;

const KEPT_DIFFERENCES: usize = 20;
const MAX_DETAIL_CHARS: usize = 500;
/// Well over any `limits.timeout`, so that a candidate that loops is counted as a fault.
const DEADLINE: Duration = Duration::from_secs(60);

/// The comparison of one revision of a policy with its shadow.
pub struct Trial {
    policy: Arc<str>,
    candidate: Chain,
    report: Mutex<TrialReport>,
    /// Kept outside `report`, so that a request never waits for a lock that the low-priority shadow
    /// thread holds.
    dropped: AtomicU64,
}

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TrialReport {
    pub digest: Option<Digest>,
    pub agreements: u64,
    pub new_denials: u64,
    pub new_allows: u64,
    pub different_patches: u64,
    pub faults: u64,
    pub dropped: u64,
    /// The latest first.
    pub differences: VecDeque<Difference>,
}

#[derive(Clone, Serialize)]
pub struct Difference {
    /// Of the latest request, as are the details.
    pub time: Timestamp,
    pub change: Change,
    /// How many requests of this kind and namespace had this change and this message.
    pub count: u64,
    #[serde(flatten)]
    pub details: Option<Details>,
}

#[derive(Clone, Serialize)]
pub struct Details {
    pub uid: String,
    pub user: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub message: String,
}

impl TrialReport {
    /// Counts equal differences together. When there are too many, the commonest sort gives way, so
    /// that a rare one stays even if each message names its object.
    fn add(&mut self, mut new: Difference) {
        let differences = &mut self.differences;
        let is_equal =
            |old: &Difference| old.sort() == new.sort() && old.message() == new.message();
        let equal = differences.iter().position(is_equal).and_then(|at| differences.remove(at));
        new.count += equal.map_or(0, |equal| equal.count);
        differences.push_front(new);
        if differences.len() > KEPT_DIFFERENCES {
            let alike = |at: &usize| {
                differences.iter().filter(|other| other.sort() == differences[*at].sort()).count()
            };
            let oldest_of_commonest = (0..differences.len()).max_by_key(alike);
            differences.remove(oldest_of_commonest.unwrap_or_default());
        }
    }
}

impl Difference {
    fn sort(&self) -> (Change, Option<(&str, &str)>) {
        (self.change, self.details.as_ref().map(|it| (it.kind.as_str(), it.namespace.as_str())))
    }

    fn message(&self) -> Option<&str> {
        self.details.as_ref().map(|details| details.message.as_str())
    }
}

impl Trial {
    pub fn new(policy: &Policy, shadow: &Arc<Policy>) -> Self {
        Self {
            policy: policy.name.clone(),
            candidate: Chain::of(shadow.clone()),
            report: Mutex::default(),
            dropped: AtomicU64::new(0),
        }
    }

    pub fn report(&self) -> TrialReport {
        TrialReport { dropped: self.dropped.load(Relaxed), ..lock(&self.report).clone() }
    }

    pub fn count_dropped(&self) {
        METRICS.shadowed(&self.policy, "dropped");
        self.dropped.fetch_add(1, Relaxed);
    }

    pub async fn compare(&self, request: &Request, live: &Outcome) {
        // Whatever exempts a request from the policy exempts it from the shadow.
        if matches!(live, Outcome::Excepted(_)) {
            return self.count("agreement", |report| &mut report.agreements);
        }
        let narrowed = self.candidate.narrow(request);
        let decision = self
            .candidate
            .admit(&narrowed, Instant::now() + DEADLINE, &Enforcement::Strict.into())
            .await;
        let candidate = decision.outcomes.first().map_or(&Outcome::Allowed, |only| &only.outcome);
        let change = match candidate {
            // A shadow that got no core in time says nothing about the candidate.
            Outcome::Fault(Fault::Deadline | Fault::Overloaded) => return self.count_dropped(),
            Outcome::Fault(_) => Some(Change::Fault),
            _ => Change::between(
                request.object.as_deref(),
                self.effect(live),
                self.effect(candidate),
            ),
        };
        let Some(change) = change else {
            return self.count("agreement", |report| &mut report.agreements);
        };

        let attributes = &request.attributes;
        let message = match self.effect(live).zip(self.effect(candidate)) {
            Some((before, after)) if change != Change::Fault => differing_paths(before, after),
            _ if request.is_confidential() => String::new(),
            _ => candidate.message().or_else(|| live.message()).unwrap_or_default(),
        };
        let message = request.secrets().text(&message);
        let short = |text: &str| match text.char_indices().nth(MAX_DETAIL_CHARS) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text.to_owned(),
        };
        let details = Details {
            uid: short(&attributes.uid),
            user: short(&attributes.user_info.username),
            kind: short(&attributes.kind.kind),
            namespace: short(&attributes.namespace),
            name: short(&request.name()),
            message: short(&message),
        };
        let difference =
            Difference { time: Timestamp::now(), change, count: 1, details: Some(details) };
        lock(&self.report).add(difference);
        match change {
            Change::NewDenial => self.count("new_denial", |report| &mut report.new_denials),
            Change::NewAllow => self.count("new_allow", |report| &mut report.new_allows),
            Change::Fault => self.count("fault", |report| &mut report.faults),
            Change::DifferentPatch | Change::DifferentWarnings => {
                self.count("different_patch", |report| &mut report.different_patches);
            }
        }
    }

    fn effect<'a>(&self, outcome: &'a Outcome) -> Effect<'a> {
        match outcome {
            Outcome::Denied { .. } => None,
            Outcome::Fault(_)
                if self.candidate.members.iter().any(|policy| policy.denies_on_a_fault()) =>
            {
                None
            }
            Outcome::Patched(patch) => Some(patch),
            Outcome::Allowed | Outcome::Excepted(_) | Outcome::Fault(_) => Some(&[]),
        }
    }

    fn count(&self, result: &str, counter: impl FnOnce(&mut TrialReport) -> &mut u64) {
        METRICS.shadowed(&self.policy, result);
        *counter(&mut lock(&self.report)) += 1;
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
