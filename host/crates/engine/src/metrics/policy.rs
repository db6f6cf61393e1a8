//! Each policy has its own metric series, which are removed when its last version is dropped.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use tollgate_api::review::Outcome;

use super::{Labels, METRICS};

/// For each policy name, how many versions use its series, and which series exist.
#[derive(Default)]
pub(super) struct Users(Mutex<HashMap<String, Usage>>);

#[derive(Default)]
struct Usage {
    versions: usize,
    /// The second label of each series that has two.
    labels: HashSet<(&'static str, String)>,
}

impl Users {
    /// Increments a series of the policy, creating it on first use.
    pub fn count(
        &self,
        family: &Family<Labels<2>, Counter>,
        policy: &str,
        (key, value): (&'static str, &str),
    ) {
        if let Some(usage) = self.lock().get_mut(policy) {
            usage.labels.insert((key, value.to_owned()));
            family.get_or_create(&[("policy", policy.to_owned()), (key, value.to_owned())]).inc();
        }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, Usage>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One policy's series, looked up at load rather than on each request.
pub struct PolicyMetrics {
    policy: String,
    allowed: Counter,
    denied: Counter,
    patched: Counter,
    excepted: Counter,
    fault: Counter,
    would_deny: Counter,
    would_patch: Counter,
    latency: Histogram,
}

impl PolicyMetrics {
    pub fn new(policy: &str) -> Self {
        let label = || ("policy", policy.to_owned());
        let mut users = METRICS.users.lock();
        let usage = users.entry(policy.to_owned()).or_default();
        usage.versions += 1;
        let mut decisions = |outcome: &str| {
            usage.labels.insert(("outcome", outcome.to_owned()));
            METRICS.decisions.get_or_create_owned(&[label(), ("outcome", outcome.to_owned())])
        };
        let unenforced = |outcome: &str| {
            METRICS.unenforced.get_or_create_owned(&[label(), ("outcome", outcome.to_owned())])
        };
        Self {
            policy: policy.to_owned(),
            would_deny: unenforced("denied"),
            would_patch: unenforced("patched"),
            allowed: decisions("allowed"),
            denied: decisions("denied"),
            patched: decisions("patched"),
            excepted: decisions("excepted"),
            fault: decisions("fault"),
            latency: METRICS.latency.get_or_create_owned(&[label()]),
        }
    }

    pub fn observe(&self, outcome: &Outcome, is_enforced: bool, elapsed: Duration) {
        self.latency.observe(elapsed.as_secs_f64());
        match outcome {
            Outcome::Allowed => self.allowed.inc(),
            Outcome::Denied { .. } => self.denied.inc(),
            Outcome::Patched(_) => self.patched.inc(),
            Outcome::Excepted(_) => self.excepted.inc(),
            Outcome::Fault(fault) => {
                METRICS.users.count(&METRICS.faults, &self.policy, ("cause", fault.cause()));
                self.fault.inc()
            }
        };
        match outcome {
            Outcome::Denied { .. } if !is_enforced => self.would_deny.inc(),
            Outcome::Patched(_) if !is_enforced => self.would_patch.inc(),
            _ => 0,
        };
    }
}

impl Drop for PolicyMetrics {
    fn drop(&mut self) {
        let mut users = METRICS.users.lock();
        let Some(usage) = users.get_mut(&self.policy) else { return };
        usage.versions -= 1;
        if usage.versions > 0 {
            return;
        }
        let policy = || ("policy", self.policy.clone());
        for label in users.remove(&self.policy).into_iter().flat_map(|usage| usage.labels) {
            for family in
                [&METRICS.decisions, &METRICS.unenforced, &METRICS.faults, &METRICS.shadows]
            {
                family.remove(&[policy(), label.clone()]);
            }
        }
        METRICS.latency.remove(&[policy()]);
    }
}
