//! A `Route` answers on one path. The route of a shared entry has many chains, and runs them as the
//! API server would if each had a webhook of its own.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::Either;
use futures_util::{FutureExt, poll};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tollgate_api::config::Phase;
use tollgate_api::json::Reads;
use tollgate_api::review::{Decision, Labels, Request, ReviewError};
use tollgate_plan::Moment;

use super::index::Index;
use crate::chain::{self, Chain, Rounds, Terms};
use crate::team::Team;

/// The time that a mutating chain must leave for each chain that follows it.
const RESERVE: Duration = Duration::from_millis(250);

static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);

pub(super) fn now() -> Moment {
    STARTED.elapsed()
}

pub struct Route {
    pub path: String,
    pub phase: Phase,
    pub has_shadows: bool,
    /// In order of their own paths.
    chains: Vec<Arc<Chain>>,
    index: Index,
    reads: Option<Reads>,
    team: Option<Arc<Team>>,
    /// The time of the last call in microseconds, or zero. Later routes on the same path share it.
    last_call: Arc<AtomicU64>,
}

impl Route {
    pub(super) fn new(
        path: &str,
        phase: Phase,
        chains: Vec<Arc<Chain>>,
        earlier: Option<&Self>,
    ) -> Self {
        let policies = || chains.iter().flat_map(|chain| &chain.members);
        Self {
            path: path.to_owned(),
            has_shadows: policies().any(|policy| policy.shadow().is_some()),
            reads: chain::reads(phase, policies()),
            team: policies().find_map(|policy| policy.tenancy().cloned()),
            last_call: earlier.map(|earlier| earlier.last_call.clone()).unwrap_or_default(),
            index: Index::of(&chains),
            phase,
            chains,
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

    pub async fn admit(&self, request: &Request, deadline: Instant, terms: Terms) -> Decision {
        let mut decision = match (&self.chains[..], self.phase) {
            ([only], _) => only.admit(request, deadline, &terms).await,
            (_, Phase::Mutate) => {
                Box::pin(mutate(self.chains_for(request), request, deadline, terms)).await
            }
            _ => Box::pin(validate(self.chains_for(request), request, deadline, terms)).await,
        };
        decision.annotate_patches();
        decision
    }

    /// Takes a place for a request of this size, to be held while it is judged. Only a team's
    /// route has a limit of its own, and gives None when it is full.
    pub fn enter(&self, bytes: usize) -> Option<impl Sized + use<>> {
        self.team.as_ref().map_or(Some(None), |team| team.enter(bytes).map(Some))
    }
}

/// Runs the chains concurrently. Most finish without yielding and cost no task. A chain that yields
/// moves to a task of its own, so that it holds up no other.
async fn validate(
    mut chains: Vec<&Arc<Chain>>,
    request: &Request,
    deadline: Instant,
    terms: Terms,
) -> Decision {
    chains.retain(|chain| chain.could_apply(request));
    let (shared, mut answers) = (Arc::new((request.clone(), terms)), Vec::new());
    for chain in chains {
        let (chain, shared) = (chain.clone(), shared.clone());
        let mut answer = async move { chain.admit(&shared.0, deadline, &shared.1).await }.boxed();
        answers.push(match poll!(&mut answer) {
            Poll::Ready(answer) => Either::Left(answer),
            Poll::Pending => Either::Right(AbortOnDropHandle::new(tokio::spawn(answer))),
        });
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
    chains: Vec<&Arc<Chain>>,
    request: &Request,
    deadline: Instant,
    terms: Terms,
) -> Decision {
    let mut rounds = Rounds::new(chains.into_iter().map(|chain| &**chain), request);
    while let Some((chain, following)) = rounds.next_turn() {
        if !chain.could_apply(&rounds.request) {
            rounds.record(Decision::default());
            continue;
        }
        rounds.fill_defaults();
        let left = deadline.saturating_duration_since(Instant::now());
        let own_deadline = deadline - (RESERVE * following as u32).min(left / 2);
        let answer = chain.admit(&rounds.request, own_deadline, &terms).await;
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
