//! A `Route` answers on one path. The route of a shared entry has many chains, and runs them as the
//! API server would if each had a webhook of its own.

use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::Either;
use futures_util::poll;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tollgate_api::config::Phase;
use tollgate_api::json::Reads;
use tollgate_api::review::{Decision, Labels, Request, ReviewError};
use tollgate_plan::Moment;
use tollgate_sandbox::{Pace, Queue, sharing, until_it_waits};

use super::index::Index;
use crate::chain::{self, Assigns, Chain, Holds, Rounds, Terms};
use crate::team::Team;

/// The time kept back for each later chain while a mutating chain that fails open runs.
const RESERVE: Duration = Duration::from_millis(250);

static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);

pub(super) fn now() -> Moment {
    STARTED.elapsed()
}

pub struct Route {
    pub path: String,
    pub phase: Phase,
    pub has_shadows: bool,
    /// Whether a validator has look-ups, so that writes may need holds.
    holds_writes: bool,
    /// In order of their own paths.
    chains: Vec<Arc<Chain>>,
    assigns: Assigns,
    index: Index,
    reads: Option<Reads>,
    team: Option<Arc<Team>>,
    /// The time of the last call in microseconds, or zero. Later routes on the same path share it.
    last_call: Arc<AtomicU64>,
    /// Later routes on the same path share this too.
    queue: Arc<Queue>,
}

impl Route {
    pub(super) fn new(
        path: &str,
        phase: Phase,
        chains: Vec<Arc<Chain>>,
        assigns: Assigns,
        earlier: Option<&Self>,
    ) -> Self {
        let policies = || chains.iter().flat_map(|chain| &chain.members);
        Self {
            path: path.to_owned(),
            has_shadows: policies().any(|policy| policy.shadow().is_some()),
            holds_writes: phase == Phase::Validate && policies().any(|it| it.has_lookups()),
            reads: chain::reads(phase, policies()),
            team: policies().find_map(|policy| policy.tenancy().cloned()),
            last_call: earlier.map(|earlier| earlier.last_call.clone()).unwrap_or_default(),
            queue: earlier.map(|earlier| earlier.queue.clone()).unwrap_or_default(),
            index: Index::of(&chains),
            phase,
            chains,
            assigns,
        }
    }

    pub fn chains(&self) -> &[Arc<Chain>] {
        &self.chains
    }

    /// The chains that could match the request, in order.
    pub fn chains_for(&self, request: &Request) -> Vec<&Arc<Chain>> {
        self.index.find(request).into_iter().map(|position| &self.chains[position]).collect()
    }

    pub fn note_call(&self) {
        self.last_call.store(now().as_micros() as u64 + 1, Ordering::Relaxed);
    }

    pub(super) fn last_call(&self) -> Option<Moment> {
        Some(self.last_call.load(Ordering::Relaxed))
            .filter(|micros| *micros > 0)
            .map(Duration::from_micros)
    }

    pub fn scan(&self, body: &Bytes) -> Result<Request, ReviewError> {
        Request::scan(body, self.reads.as_ref())
    }

    pub async fn admit(&self, request: &Request, deadline: Instant, mut terms: Terms) -> Decision {
        let holds = self.holds_writes.then(Arc::<Holds>::default);
        terms.holds = holds.clone();
        let queue = &self.queue;
        let judging = pin!(async {
            if let [only] = &self.chains[..] {
                return self.assigns.admit(only, request, deadline, &terms).await;
            }
            let chains = self.chains_for(request);
            match self.phase {
                Phase::Mutate => Box::pin(mutate(self, chains, request, deadline, terms)).await,
                _ => Box::pin(validate(queue, chains, request, deadline, terms)).await,
            }
        });
        let mut decision = sharing(pin!(queue.run(deadline, judging))).await;
        if let Some(holds) = holds.filter(|_| decision.allowed()) {
            holds.keep();
        }
        decision.annotate_patches();
        decision
    }

    /// Takes a place for a request of this size, to be held while it is judged. Only a team's
    /// route has a limit of its own, and gives None if it stays full until the deadline.
    pub async fn enter(&self, bytes: usize, deadline: Instant) -> Option<impl Sized + use<>> {
        match &self.team {
            Some(team) => Box::pin(team.enter(bytes, deadline)).await.map(Some),
            None => Some(None),
        }
    }
}

/// Runs the chains concurrently. Most finish without yielding and cost no task. A chain that yields
/// moves to a task of its own, so that it holds up no other. One in a shared instance moves only if
/// it waits or runs long, since the chains after it would have to read the request again.
async fn validate(
    queue: &Arc<Queue>,
    mut chains: Vec<&Arc<Chain>>,
    request: &Request,
    deadline: Instant,
    terms: Terms,
) -> Decision {
    chains.retain(|chain| chain.could_apply(request));
    let shared = Arc::new((request.clone(), terms));
    let admit = |chain: &Arc<Chain>| {
        let chain = chain.clone();
        let shared = shared.clone();
        async move { chain.admit(&shared.0, deadline, &shared.1).await }
    };
    let mut answers = Vec::with_capacity(chains.len());
    let mut pace = Pace::start();
    // A chain's future takes kilobytes, so one that has finished leaves its box to the next.
    let mut spare: Option<Pin<Box<_>>> = None;
    for chain in chains {
        pace.yield_if_due().await;
        let mut answer = match spare.take() {
            Some(mut finished) => {
                Pin::set(&mut finished, admit(chain));
                finished
            }
            None => Box::pin(admit(chain)),
        };
        let polled =
            if chain.shares() { until_it_waits(&mut answer).await } else { poll!(&mut answer) };
        answers.push(match polled {
            Poll::Ready(decision) => {
                spare = Some(answer);
                Either::Left(decision)
            }
            Poll::Pending => {
                let queue = queue.clone();
                let rest = async move { queue.finish(deadline, answer).await };
                Either::Right(AbortOnDropHandle::new(tokio::spawn(rest)))
            }
        });
        if let Some(Either::Right(_)) = answers.last() {
            queue.give_way().await;
        }
    }
    let mut decision = Decision::default();
    for answer in answers {
        decision.absorb(match answer {
            Either::Left(answer) => answer,
            Either::Right(task) => {
                task.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
            }
        });
    }
    decision
}

async fn mutate(
    Route { queue, assigns, .. }: &Route,
    chains: Vec<&Arc<Chain>>,
    request: &Request,
    deadline: Instant,
    terms: Terms,
) -> Decision {
    let mut rounds = Rounds::new(chains.into_iter().map(|chain| &**chain), request);
    let mut pace = Pace::start();
    while let Some((chain, following)) = rounds.next_turn() {
        if !chain.could_apply(&rounds.request) {
            rounds.record(Decision::default());
            continue;
        }
        rounds.fill_defaults();
        pace.yield_if_due().await;
        // A chain that fails closed may use all the time, since its timeout ends the request anyway.
        let mut own_deadline = deadline;
        if following > 0 && !chain.members.iter().all(|policy| policy.fails_closed()) {
            // The wait behind older requests must not come out of this chain's share.
            queue.give_way().await;
            let left = deadline.saturating_duration_since(Instant::now());
            own_deadline -= (RESERVE * following as u32).min(left / 2);
        }
        let answer = assigns.admit(chain, &rounds.request, own_deadline, &terms).await;
        // A Namespace is selected by its own labels, which the API server would now look at again.
        if rounds.record(answer) && request.attributes.is_core("namespaces") {
            rounds.request.namespace_labels =
                rounds.request.object.as_deref().and_then(Labels::of).map(Arc::new);
        }
    }
    let (mut decision, _) = rounds.finish();
    if !decision.allowed() {
        decision.discard_mutation();
    }
    decision
}
