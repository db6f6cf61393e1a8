//! Trying candidates on live requests, after those are answered, on a thread of their own.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::change::{Change, Effect, differing_paths};
use crate::chain::{Chain, Enforcement};
use crate::config::Phase;
use crate::digest::Digest;
use crate::json::TREE_STACK_BYTES;
use crate::metrics::METRICS;
use crate::policy::Policy;
use crate::review::{Decision, Outcome, Request};
use crate::routes::Routes;

/// Of one shadow's queue. A request counts as at least [`MIN_REQUEST_BYTES`].
const QUEUE_BYTES: usize = 16 << 20;
const MIN_REQUEST_BYTES: usize = 64 << 10;
const KEPT_DIFFERENCES: usize = 20;
const MAX_DETAIL_CHARS: usize = 500;
const DEADLINE: Duration = Duration::from_secs(30);

pub struct Shadows {
    runtime: Option<Runtime>,
    trials: Mutex<HashMap<Arc<str>, Arc<Trial>>>,
}

/// One revision of a policy against its shadow.
struct Trial {
    policy: Arc<str>,
    revision: String,
    candidate: Chain,
    queue: Arc<Semaphore>,
    turn: tokio::sync::Mutex<()>,
    report: Mutex<TrialReport>,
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
    pub time: Timestamp,
    pub change: Change,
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

impl Shadows {
    pub fn start() -> std::io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("shadow")
            .thread_stack_size(TREE_STACK_BYTES)
            .on_thread_start(super::take_lowest_priority)
            .enable_time()
            .build()?;
        Ok(Self { runtime: Some(runtime), trials: Mutex::default() })
    }

    /// Queues the request for each member's shadow, or counts it as dropped. It never waits.
    pub fn submit(&self, chain: &Chain, request: &Request, decision: &Decision) {
        // The excerpt was cut for the members, and a shadow may read more.
        let mut request = Request { excerpt: None, ..request.clone() };
        for policy in &chain.members {
            let live = decision.outcomes.iter().find(|each| each.policy == policy.name);
            if let Some(shadow) = policy.shadow()
                && (live.is_some() || shadow.applies_to(&request))
            {
                let outcome = live.map_or(Outcome::Allowed, |live| live.outcome.clone());
                self.enqueue(self.trial(policy, shadow), request.clone(), outcome);
            }
            if let Some(object) = live.and_then(|live| live.object.clone()) {
                request = request.with_object(object);
            }
            if chain.phase == Phase::Mutate && live.is_some_and(|live| live.denies) {
                return;
            }
        }
    }

    fn enqueue(&self, trial: Arc<Trial>, request: Request, live: Outcome) {
        let size = request.size().clamp(MIN_REQUEST_BYTES, QUEUE_BYTES + 1) as u32;
        match (trial.queue.clone().try_acquire_many_owned(size), &self.runtime) {
            (Ok(place), Some(runtime)) => drop(runtime.spawn(async move {
                trial.compare(&request, &live).await;
                drop(place);
                super::yield_to_requests();
            })),
            _ => trial.count("dropped", |report| &mut report.dropped),
        }
    }

    fn trial(&self, policy: &Policy, shadow: &Arc<Policy>) -> Arc<Trial> {
        let mut trials = lock(&self.trials);
        if let Some(trial) =
            trials.get(&policy.name).filter(|trial| trial.revision == policy.revision)
        {
            return trial.clone();
        }
        let trial = Arc::new(Trial {
            policy: policy.name.clone(),
            revision: policy.revision.clone(),
            candidate: Chain::of(shadow.clone()),
            queue: Arc::new(Semaphore::new(QUEUE_BYTES)),
            turn: tokio::sync::Mutex::new(()),
            report: Mutex::default(),
        });
        trials.insert(policy.name.clone(), trial.clone());
        trial
    }

    /// None for a policy with no shadow. Counts start again with each revision.
    pub fn report(&self, policy: &Policy, with_details: bool) -> Option<TrialReport> {
        let shadow = policy.shadow()?;
        let mut report = lock(&self.trial(policy, shadow).report).clone();
        report.digest = shadow.module().map(|module| module.digest);
        if !with_details {
            report.differences.iter_mut().for_each(|difference| difference.details = None);
        }
        Some(report)
    }

    /// Lets go of the candidates that are no longer being tried.
    pub fn retain(&self, routes: &Routes) {
        lock(&self.trials).retain(|name, trial| {
            routes
                .policies()
                .any(|policy| policy.name == *name && policy.revision == trial.revision)
        });
    }
}

impl Drop for Shadows {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Trial {
    async fn compare(&self, request: &Request, live: &Outcome) {
        let _turn = self.turn.lock().await;
        let narrowed = self.candidate.narrow(request);
        let decision =
            self.candidate.admit(&narrowed, Instant::now() + DEADLINE, Enforcement::Strict).await;
        let candidate = decision.outcomes.first().map_or(&Outcome::Allowed, |only| &only.outcome);
        let change = match candidate {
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
        let message =
            match self.effect(live).zip(self.effect(candidate)).filter(|_| change != Change::Fault)
            {
                Some((before, after)) => differing_paths(before, after),
                // A policy's words may quote the object.
                None if attributes.is_core("secrets") => String::new(),
                None => candidate.message().or_else(|| live.message()).unwrap_or_default(),
            };
        let short = |text: &str| match text.char_indices().nth(MAX_DETAIL_CHARS) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text.to_owned(),
        };
        let details = Details {
            uid: short(&attributes.uid),
            user: short(&attributes.user_info.username),
            kind: short(&attributes.kind.kind),
            namespace: short(&attributes.namespace),
            name: short(&attributes.name),
            message: short(&message),
        };
        {
            let differences = &mut lock(&self.report).differences;
            differences.push_front(Difference {
                time: Timestamp::now(),
                change,
                details: Some(details),
            });
            differences.truncate(KEPT_DIFFERENCES);
        }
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
                if self.candidate.members.iter().any(|policy| policy.fails_closed()) =>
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

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
