//! `Telling` runs the tasks that tell the cluster what this replica's policies do, and ends them in
//! order: the last Events first, and then the last counts, which say how many were dropped.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tollgate_engine::activity::Incidents;

use super::context::Context;
use super::counting::Counter;
use super::events::EventWriter;
use super::replicas::Replicas;
use super::term::Term;
use super::usage;

/// The most that a shutdown waits for each of the two.
const LAST_WRITES_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Telling {
    context: Arc<Context>,
    incidents: Arc<Incidents>,
    events_problem: watch::Receiver<Option<String>>,
    events: Option<Task>,
    counts: Option<Task>,
    _usage: Option<AbortOnDropHandle<()>>,
}

struct Task {
    leaving: CancellationToken,
    handle: AbortOnDropHandle<()>,
}

impl Telling {
    /// Starts to write Events, unless they are turned off.
    pub fn start(context: Arc<Context>, incidents: Arc<Incidents>) -> Self {
        let off = (!incidents.are_sent()).then(|| "they are turned off by --no-events".to_owned());
        let (problem, events_problem) = watch::channel(off);
        let writer =
            EventWriter { context: context.clone(), incidents: incidents.clone(), problem };
        let events = incidents.are_sent().then(|| Task::spawn(|leaving| writer.run(leaving)));
        Self { context, incidents, events_problem, events, counts: None, _usage: None }
    }

    /// Starts to count, if there is an election. Call it once the replica has its peers' policies,
    /// since it removes the counts of what no replica serves.
    pub fn start_counting(&mut self, replicas: &Replicas, term: &Term) {
        let context = &self.context;
        let Some(service) = &context.options.service else { return };
        let Some(timing) = context.options.election else { return };
        let problem = self.events_problem.clone();
        let counter = Counter::new(context.clone(), replicas.clone(), service, timing, problem);
        let usage = usage::keep(context.clone(), term.clone(), counter.latest.subscribe());
        self._usage = Some(AbortOnDropHandle::new(tokio::spawn(usage)));
        self.counts = Some(Task::spawn(|leaving| counter.run(leaving)));
    }

    pub async fn finish(self) {
        if let Some(events) = self.events {
            events.finish().await;
        }
        self.incidents.abandon();
        if let Some(counts) = self.counts {
            counts.finish().await;
        }
    }
}

impl Task {
    fn spawn<F>(run: impl FnOnce(CancellationToken) -> F) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let leaving = CancellationToken::new();
        Self { handle: AbortOnDropHandle::new(tokio::spawn(run(leaving.clone()))), leaving }
    }

    async fn finish(mut self) {
        self.leaving.cancel();
        if timeout(LAST_WRITES_TIMEOUT, &mut self.handle).await.is_err() {
            self.handle.abort();
            self.handle.await.ok();
        }
    }
}
