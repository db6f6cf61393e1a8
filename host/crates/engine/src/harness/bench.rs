//! `Bench` measures what each policy costs, by running its chain again and again on some requests.
//!
//! Each chain runs alone, in instances of its own, so that no policy pays for another. In a server,
//! policies of one language share an instance, so a whole request costs less than their sum.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tollgate_api::config::Phase;
use tollgate_api::review::{Outcome, Request};
use tollgate_sandbox::{Profile, profile_guests, watch_guests};

use super::cluster::Cluster;
use super::dispatch::{CALL_TIMEOUT, call_all, dispatch, prepared};
use super::subject::Subject;
use crate::chain::{Chain, Journal, Terms, Turn};
use crate::routes::Routes;

pub struct Bench<'a> {
    routes: &'a Routes,
    cluster: &'a Cluster,
    subjects: &'a [Subject],
    /// Each subject's request as the mutators leave it.
    for_validators: Vec<Request>,
}

/// What one policy costs for one of the subjects that it matches.
pub struct Cost {
    pub policy: Arc<str>,
    pub subject: usize,
    /// The median of its runs, with its match conditions and the host's work on its patch.
    pub time: Duration,
    /// The bytes that count against `limits.memory`.
    pub memory: usize,
    /// None if a match condition is false.
    pub outcome: Option<Outcome>,
}

/// A request that a chain matches, ready to be run.
struct Input {
    subject: usize,
    request: Request,
    terms: Terms,
}

impl<'a> Bench<'a> {
    pub async fn new(routes: &'a Routes, cluster: &'a Cluster, subjects: &'a [Subject]) -> Self {
        let mutators = routes.only(|_, chain| chain.phase == Phase::Mutate);
        let mut for_validators = Vec::new();
        for subject in subjects {
            let mutating = dispatch(&mutators, cluster, subject, Terms::default());
            let (decision, _) = watch_guests(mutating).await;
            for_validators.push(subject.for_validators(match decision.mutated_object() {
                Some(object) => subject.request.with_object(object.clone()),
                None => subject.request.clone(),
            }));
        }
        Self { routes, cluster, subjects, for_validators }
    }

    /// Runs the chain on each subject that it matches, at least twice, and for about `time` in all.
    pub async fn costs(&self, chain: &Chain, time: Duration) -> Vec<Cost> {
        let inputs = self.inputs(chain);
        let mut costs = Vec::new();
        for input in &inputs {
            // The first run warms the instance's slot, and is not timed.
            let (turns, reports) = watch_guests(input.run(chain)).await;
            let mut times = BTreeMap::<_, Vec<_>>::new();
            repeat(time / inputs.len() as u32, async || {
                for turn in watch_guests(input.run(chain)).await.0 {
                    times.entry(turn.policy.name.clone()).or_default().push(turn.elapsed);
                }
            })
            .await;
            for turn in turns.into_iter().filter(|turn| turn.policy.applies_to(&input.request)) {
                let policy = turn.policy.name.clone();
                // Its match conditions run first, in an instance that has a limit of its own.
                let own = reports.iter().rfind(|report| report.policy == policy);
                costs.push(Cost {
                    time: times.remove(&policy).map_or(turn.elapsed, median),
                    memory: own.map_or(0, |report| report.memory),
                    subject: input.subject,
                    outcome: turn.result.ok(),
                    policy,
                });
            }
        }
        costs
    }

    /// The median time of all the policies together, for each subject.
    pub async fn totals(&self, time: Duration) -> Vec<Duration> {
        let mut totals = Vec::new();
        for subject in self.subjects {
            let mut times = Vec::new();
            repeat(time / self.subjects.len() as u32, async || {
                let started = Instant::now();
                // `dispatch` would add the API server's own work between the two phases.
                let cluster = Some(self.cluster);
                watch_guests(call_all(self.routes, cluster, &subject.request, Terms::default()))
                    .await;
                times.push(started.elapsed());
            })
            .await;
            totals.push(median(times));
        }
        totals
    }

    /// Samples the chain's guests for about `time`. Each subject is run equally often.
    pub async fn profile(&self, chain: &Chain, time: Duration) -> Profile {
        let inputs = self.inputs(chain);
        if inputs.is_empty() {
            return Profile::new();
        }
        profile_guests(repeat(time, async || {
            for input in &inputs {
                input.run(chain).await;
            }
        }))
        .await
    }

    fn inputs(&self, chain: &Chain) -> Vec<Input> {
        let input = |subject: usize| {
            let request = match chain.phase {
                Phase::Mutate => &self.subjects[subject].request,
                Phase::Validate => &self.for_validators[subject],
                Phase::Convert => return None,
            };
            let request = prepared(chain, Some(self.cluster), request);
            let known = [&self.cluster.exemptions, &*self.routes.exemptions];
            let exemptions = known.iter().flat_map(|it| it.of(&request)).cloned().collect();
            let terms = Terms { exemptions, journal: Some(Arc::default()), ..Terms::default() };
            chain.could_apply(&request).then_some(Input { subject, request, terms })
        };
        (0..self.subjects.len()).filter_map(input).collect()
    }
}

impl Input {
    async fn run(&self, chain: &Chain) -> Vec<Turn> {
        chain.admit(&self.request, Instant::now() + CALL_TIMEOUT, &self.terms).await;
        self.terms.journal.as_deref().map(Journal::take).unwrap_or_default()
    }
}

/// Does `work` once, and then again until `time` has passed.
async fn repeat(time: Duration, mut work: impl AsyncFnMut()) {
    let started = Instant::now();
    work().await;
    while started.elapsed() < time {
        work().await;
    }
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort_unstable();
    times.get(times.len() / 2).copied().unwrap_or_default()
}
