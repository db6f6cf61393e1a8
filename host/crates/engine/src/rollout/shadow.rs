//! A shadow is a candidate version that runs on its policy's requests after they are answered.
//!
//! All shadows share one thread of the lowest priority, and drop requests when they fall behind.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::runtime::{Handle, Runtime};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use tollgate_api::config::Phase;
use tollgate_api::json::TREE_STACK_BYTES;
use tollgate_api::review::{Decision, Outcome, Request};

use super::background::{self, Backlog, Place};
use super::trial::{Trial, TrialReport, lock};
use crate::chain::Chain;
use crate::policy::Policy;

/// The size limit of one shadow's queue.
const QUEUE_BYTES: usize = 16 << 20;

pub struct Shadows {
    /// Kept only to be shut down.
    runtime: Option<Runtime>,
    thread: Handle,
    queues: Mutex<HashMap<Arc<str>, Arc<Queue>>>,
}

/// The requests that one trial has yet to see. Dropping it ends the trial.
struct Queue {
    revision: String,
    trial: Arc<Trial>,
    backlog: Backlog,
    jobs: mpsc::UnboundedSender<Job>,
    _worker: AbortOnDropHandle<()>,
}

struct Job {
    request: Arc<Request>,
    live: Outcome,
    _place: Place,
}

impl Shadows {
    pub fn start() -> std::io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("shadow")
            .thread_stack_size(TREE_STACK_BYTES)
            .on_thread_start(background::take_lowest_priority)
            .enable_time()
            .build()?;
        let thread = runtime.handle().clone();
        Ok(Self { runtime: Some(runtime), thread, queues: Mutex::default() })
    }

    /// Queues the request for each member's shadow, or counts it as dropped. It never waits.
    pub fn submit(&self, chains: &[&Arc<Chain>], request: &Arc<Request>, decision: &Decision) {
        let mut request = request.clone();
        for policy in chains.iter().flat_map(|chain| &chain.members) {
            let live = decision.outcomes.iter().find(|each| each.policy == policy.name);
            if let Some(shadow) = policy.shadow()
                && (live.is_some() || shadow.applies_to(&request))
            {
                let outcome = live.map_or(Outcome::Allowed, |live| live.outcome.clone());
                self.queue(policy, shadow).push(request.clone(), outcome);
            }
            if let Some(object) = live.and_then(|live| live.object.clone()) {
                request = Arc::new(request.with_object(object));
            }
            if policy.spec.phase == Phase::Mutate && live.is_some_and(|live| live.denies) {
                return;
            }
        }
    }

    fn queue(&self, policy: &Policy, shadow: &Arc<Policy>) -> Arc<Queue> {
        let mut queues = lock(&self.queues);
        if let Some(queue) =
            queues.get(&policy.name).filter(|queue| queue.revision == policy.revision)
        {
            return queue.clone();
        }
        let queue = Arc::new(Queue::start(policy, shadow, &self.thread));
        queues.insert(policy.name.clone(), queue.clone());
        queue
    }

    /// None for a policy with no shadow. Counts start again with each revision.
    pub fn report(&self, policy: &Policy, with_details: bool) -> Option<TrialReport> {
        let shadow = policy.shadow()?;
        let mut report = self.queue(policy, shadow).trial.report();
        report.digest = shadow.module().map(|module| module.digest);
        if !with_details {
            report.differences.iter_mut().for_each(|difference| difference.details = None);
        }
        Some(report)
    }

    /// Ends the trials whose revisions are not among `policies`.
    pub fn retain(&self, policies: &[Arc<Policy>]) {
        lock(&self.queues).retain(|name, queue| {
            policies.iter().any(|policy| policy.name == *name && policy.revision == queue.revision)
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

impl Queue {
    fn start(policy: &Policy, shadow: &Arc<Policy>, thread: &Handle) -> Self {
        let trial = Arc::new(Trial::new(policy, shadow));
        let (jobs, waiting) = mpsc::unbounded_channel();
        Self {
            revision: policy.revision.clone(),
            _worker: AbortOnDropHandle::new(thread.spawn(work(trial.clone(), waiting))),
            trial,
            backlog: Backlog::new(QUEUE_BYTES),
            jobs,
        }
    }

    fn push(&self, request: Arc<Request>, live: Outcome) {
        let job = self.backlog.place_for(&request).map(|_place| Job { request, live, _place });
        if job.is_none_or(|job| self.jobs.send(job).is_err()) {
            self.trial.count_dropped();
        }
    }
}

async fn work(trial: Arc<Trial>, mut waiting: mpsc::UnboundedReceiver<Job>) {
    while let Some(job) = waiting.recv().await {
        trial.compare(&job.request, &job.live).await;
        background::yield_to_requests();
    }
}
