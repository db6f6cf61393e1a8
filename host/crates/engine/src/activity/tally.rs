//! A `Tally` counts what one revision of a policy has done on this replica.
//!
//! An allowed request adds to one counter, and neither takes a lock nor reads a clock. So the time
//! of the last match is that of the first reading after it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tollgate_api::config::{Counts, Mode};
use tollgate_api::digest::Digest;
use tollgate_api::review::{Fault, Outcome};
use tollgate_plan::Version;

use super::{Effect, History, Lane, lock, now};
use crate::metrics::METRICS;

/// Only a server that counts in a cluster ever empties the map of reasons.
const MAX_REASONS: usize = 10_000;

/// Begins the reason for another engine's exception, and is followed by its `NAMESPACE/NAME`.
pub const ENGINE_EXCEPTION: &str = "PolicyException ";

/// A policy's name and revision.
type Key = (Arc<str>, String);

/// A revision may be loaded more than once, and its copies share one tally.
static TALLIES: LazyLock<Mutex<HashMap<Key, Weak<Tally>>>> = LazyLock::new(Mutex::default);

pub struct Tally {
    key: Key,
    matched: AtomicU64,
    patched: AtomicU64,
    dry_runs: AtomicU64,
    nanoseconds: AtomicU64,
    rest: Mutex<Rest>,
}

/// What only an outcome that is also logged has to write.
struct Rest {
    total: Activity,
    /// The counts at the last `take`.
    taken: Counts,
    taken_at: Timestamp,
    history_since: History,
    uses_since: ExceptionUses,
}

/// What a revision has done over some time.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Activity {
    pub since: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_matched: Option<Timestamp>,
    /// When a request last passed only because of the mode or the failure policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_incident: Option<Timestamp>,
    #[serde(flatten)]
    pub counts: Counts,
    /// When it would have refused or changed a request.
    #[serde(skip_serializing_if = "History::is_empty")]
    pub history: History,
}

#[derive(Default)]
pub struct ExceptionUses {
    /// Of each entry of `spec.exceptions`.
    pub own: Vec<u64>,
    /// Of any exception, by the digest of its reason. The reason of a resource has its name.
    pub by_reason: HashMap<Digest, u64>,
}

impl ExceptionUses {
    fn count(&mut self, reason: &str) {
        if self.by_reason.len() >= MAX_REASONS {
            return;
        }
        let mut count = |reason: &str| *self.by_reason.entry(Digest::of(reason)).or_default() += 1;
        // Several of Kyverno's exceptions may cover one request, each for another rule.
        match reason.strip_prefix(ENGINE_EXCEPTION).filter(|_| !reason.ends_with(')')) {
            Some(names) => {
                names.split(", ").for_each(|name| count(&format!("{ENGINE_EXCEPTION}{name}")))
            }
            None => count(reason),
        }
    }
}

impl Activity {
    pub fn add(&mut self, other: &Self) {
        self.since = self.since.min(other.since);
        self.last_matched = self.last_matched.max(other.last_matched);
        self.last_incident = self.last_incident.max(other.last_incident);
        self.counts = self.counts.plus(other.counts);
        self.history.add(&other.history);
    }
}

impl Tally {
    pub(crate) fn of(version: &Version) -> Arc<Self> {
        let key = (version.name.clone(), version.revision.clone());
        let mut tallies = lock(&TALLIES);
        if let Some(known) = tallies.get(&key).and_then(Weak::upgrade) {
            return known;
        }
        let since = now();
        let tally = Arc::new(Self {
            key: key.clone(),
            matched: AtomicU64::default(),
            patched: AtomicU64::default(),
            dry_runs: AtomicU64::default(),
            nanoseconds: AtomicU64::default(),
            rest: Mutex::new(Rest {
                total: Activity { since, ..Activity::default() },
                taken: Counts::default(),
                taken_at: since,
                history_since: History::default(),
                uses_since: ExceptionUses {
                    own: vec![0; version.spec.exceptions.len()],
                    by_reason: HashMap::new(),
                },
            }),
        });
        tallies.insert(key, Arc::downgrade(&tally));
        tally
    }

    pub(crate) fn add_time(&self, elapsed: Duration) {
        self.nanoseconds.fetch_add(elapsed.as_nanos() as u64, Relaxed);
    }

    pub(crate) fn count(&self, version: &Version, mode: Mode, outcome: &Outcome, is_dry_run: bool) {
        if is_dry_run {
            self.dry_runs.fetch_add(1, Relaxed);
            return;
        }
        self.matched.fetch_add(1, Relaxed);
        match outcome {
            Outcome::Allowed => {}
            Outcome::Patched(_) if mode == Mode::Enforce => {
                self.patched.fetch_add(1, Relaxed);
            }
            _ => lock(&self.rest).count(version, mode, outcome),
        }
    }

    /// A position past the policy's own exceptions is that of a resource, which goes by its reason.
    pub(crate) fn count_own_exception(&self, position: usize) {
        if let Some(uses) = lock(&self.rest).uses_since.own.get_mut(position) {
            *uses += 1;
        }
    }

    /// Counts occurrences of an incident that will be in no Event.
    pub(super) fn count_dropped(&self, occurrences: u64) {
        lock(&self.rest).total.counts.events_dropped += occurrences;
        METRICS.told_in_events(false, occurrences);
    }

    pub fn mean_time(&self) -> Option<Duration> {
        let evaluations = self.matched.load(Relaxed) + self.dry_runs.load(Relaxed);
        self.nanoseconds.load(Relaxed).checked_div(evaluations).map(Duration::from_nanos)
    }

    /// All that it has done since it was loaded.
    pub fn total(&self) -> Activity {
        let mut rest = lock(&self.rest);
        self.read_counters(&mut rest.total);
        rest.total.clone()
    }

    /// What it has done since the last call.
    pub fn take(&self) -> (Activity, ExceptionUses) {
        let rest = &mut *lock(&self.rest);
        self.read_counters(&mut rest.total);
        let total = rest.total.counts;
        let activity = Activity {
            since: std::mem::replace(&mut rest.taken_at, now()),
            last_matched: rest.total.last_matched,
            last_incident: rest.total.last_incident,
            counts: total.minus(std::mem::replace(&mut rest.taken, total)),
            history: std::mem::take(&mut rest.history_since),
        };
        let unused =
            ExceptionUses { own: vec![0; rest.uses_since.own.len()], ..Default::default() };
        (activity, std::mem::replace(&mut rest.uses_since, unused))
    }

    fn read_counters(&self, total: &mut Activity) {
        let matched = self.matched.load(Relaxed);
        if std::mem::replace(&mut total.counts.matched, matched) != matched {
            total.last_matched = Some(now());
        }
        total.counts.patched = self.patched.load(Relaxed);
    }
}

impl Rest {
    fn count(&mut self, version: &Version, mode: Mode, outcome: &Outcome) {
        let counts = &mut self.total.counts;
        if let Outcome::Excepted(reason) = outcome {
            counts.excepted += 1;
            self.uses_since.count(reason);
        }
        counts.faults += u64::from(matches!(outcome, Outcome::Fault(_)));
        let Some(effect) = Effect::of(version, mode, outcome) else { return };
        match effect {
            // The answer is then a 429, and the API server asks again.
            Effect::FaultDenied if matches!(outcome, Outcome::Fault(Fault::Overloaded)) => {}
            Effect::Denied | Effect::FaultDenied => counts.denied += 1,
            Effect::WouldDeny | Effect::FaultWouldDeny => counts.would_deny += 1,
            Effect::WouldPatch => counts.would_patch += 1,
            Effect::FaultIgnored => {}
        }
        if effect.lane() == Lane::Refused {
            return;
        }
        let time = now();
        self.total.last_incident = Some(time);
        if effect != Effect::FaultIgnored {
            self.total.history.count(time);
            self.history_since.count(time);
        }
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        let mut tallies = lock(&TALLIES);
        // The revision may have been loaded again by now.
        if tallies.get(&self.key).is_some_and(|known| known.strong_count() == 0) {
            tallies.remove(&self.key);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{patch, version};

    #[test]
    fn each_outcome_is_counted_as_its_mode_and_failure_policy_make_it() {
        let denied = Outcome::denied(None, None, None);
        let fault = Outcome::Fault(Fault::Stack);
        let patched = Outcome::Patched(patch(json!([])));
        for (mode, failure_policy, outcome, mut expected) in [
            ("enforce", "Fail", &Outcome::Allowed, json!({})),
            ("enforce", "Fail", &denied, json!({"denied": 1})),
            ("warn", "Fail", &denied, json!({"wouldDeny": 1})),
            ("enforce", "Fail", &patched, json!({"patched": 1})),
            ("audit", "Fail", &patched, json!({"wouldPatch": 1})),
            ("enforce", "Fail", &fault, json!({"faults": 1, "denied": 1})),
            ("enforce", "Fail", &Outcome::Fault(Fault::Overloaded), json!({"faults": 1})),
            ("audit", "Fail", &fault, json!({"faults": 1, "wouldDeny": 1})),
            ("audit", "Ignore", &fault, json!({"faults": 1})),
            ("audit", "Fail", &Outcome::Excepted("old".into()), json!({"excepted": 1})),
        ] {
            let version = version("modes", json!({"mode": mode, "failurePolicy": failure_policy}));
            let tally = Tally::of(&version);
            tally.count(&version, version.spec.mode, outcome, false);
            tally.count(&version, version.spec.mode, outcome, true);
            expected["matched"] = 1.into();
            assert_eq!(json!(tally.total().counts), expected, "{mode} {outcome:?}");
        }
    }

    #[test]
    fn copies_of_a_revision_count_together_and_each_count_is_taken_once() {
        let first = version("copies", json!({}));
        let tally = Tally::of(&first);
        Tally::of(&first).count(&first, Mode::Audit, &Outcome::denied(None, None, None), false);
        assert_eq!(Tally::of(&version("copies", json!({"order": 1}))).total().counts.matched, 0);
        let (taken, _) = tally.take();
        assert!(taken.counts.would_deny == 1 && !taken.history.is_empty());
        let (again, _) = tally.take();
        assert!(again.counts == Counts::default() && again.history.is_empty());
        assert_eq!(tally.total().counts, taken.counts);
        drop(tally);
        assert!(lock(&TALLIES).keys().all(|(name, _)| &**name != "copies"));
    }
}
