//! The state of one simulated cluster, and the queue of events that moves it.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use tollgate_api::config::Phase;
use tollgate_plan::{Entry, Roster, SETTLING};

use crate::loader::Resources;
use crate::pods::Rollout;
use crate::probes::Probes;
use crate::replica::{Pod, Seen, Server};
use crate::rules::Steps;
use crate::traffic::ApiServer;
use crate::wanted::{Bounds, Files, Wanted};

/// The server ticks five times a second while its plan is in motion. To save time, ticks here come
/// ever more slowly while nothing changes, and stop after one that outlasts all the planner's waits.
const LAST_TICK: Duration = Duration::from_secs(100);

pub type PodId = usize;

pub enum Event {
    Files(PodId, Seen<Files>),
    Resources(PodId, Seen<Resources>),
    Leases(PodId, Seen<Roster>),
    Entries(PodId, usize, Seen<Vec<Entry>>),
    Paused(PodId, Seen<Option<Phase>>),
    ApiServerReads(usize, usize, Seen<Vec<Entry>>),
    Fetched(PodId, String),
    Retry(PodId),
    /// With the time since the pod last had news.
    Tick(PodId, Duration),
    Start(PodId),
    Exit(PodId),
    LeaseLapses(PodId, String),
    Reconnect(PodId),
    Election,
    LeaderPass,
}

#[derive(Default)]
pub struct Cluster {
    pub rng: Rng,
    pub now: Duration,
    queue: BTreeMap<(Duration, u64), Event>,
    scheduled: u64,
    is_traced: bool,

    pub wanted: Wanted,
    /// Those of all the configurations since the cluster was last at rest.
    pub bounds: Bounds,
    /// Whether no replica was ready at some time, after which one may start without its modules.
    pub may_fault: bool,
    /// The probes of each family whose handover a new replica did not wait for. That is a known limit.
    pub split: Probes,
    pub steps: Steps,

    pub files: Seen<Files>,
    pub resources: Seen<Resources>,
    pub leases: Seen<Roster>,
    pub entries: [Seen<Vec<Entry>>; 2],
    pub paused: Seen<Option<Phase>>,
    /// The phases that have been paused since the cluster was last at rest.
    pub paused_since_rest: Vec<Phase>,
    pub api_servers: [ApiServer; 2],
    pub is_registry_down: bool,
    pub is_by_hand: bool,
    /// Whether replicas announce as they would if they had too many policies to list.
    pub is_summarised: bool,
    /// Whether the probes count as calls. Otherwise the cluster is idle until the one that lapses.
    pub is_busy: bool,

    pub pods: BTreeMap<PodId, Pod>,
    pub rollout: Rollout,
    pub leader: Option<PodId>,
    pub leaderless_until: Duration,
    pub is_pass_due: bool,
}

impl Cluster {
    pub fn new(seed: u64, is_traced: bool) -> Self {
        let mut cluster = Self { rng: Rng::with_seed(seed), is_traced, ..Self::default() };
        cluster.leases.write(Roster::new());
        cluster.entries.iter_mut().for_each(|seen| seen.write(Vec::new()));
        cluster
    }

    pub fn trace(&self, line: impl FnOnce() -> String) {
        if self.is_traced {
            println!("{:8.3} {}", self.now.as_secs_f64(), line());
        }
    }

    pub fn after(&mut self, delay: Duration, event: Event) {
        self.scheduled += 1;
        self.queue.insert((self.now + delay, self.scheduled), event);
    }

    /// Mostly near either end, which is where races are.
    pub fn up_to(&mut self, limit: Duration) -> Duration {
        let percent = match self.rng.u8(..4) {
            0 | 1 => self.rng.u32(..5),
            2 => self.rng.u32(90..100),
            _ => self.rng.u32(..100),
        };
        limit * percent / 100
    }

    /// Sends a state down a watch, which the design takes to be faster than [`SETTLING`].
    pub fn deliver(&mut self, event: Event) {
        let lag = self.up_to(SETTLING);
        self.after(lag, event);
    }

    pub fn broadcast(&mut self, event: impl Fn(PodId) -> Event) {
        let running: Vec<_> = self.servers().map(|(id, _)| id).collect();
        running.into_iter().for_each(|id| self.deliver(event(id)));
    }

    pub fn servers(&self) -> impl Iterator<Item = (PodId, &Server)> {
        self.pods.iter().filter_map(|(id, pod)| Some((*id, pod.server.as_ref()?)))
    }

    /// The replicas that requests reach, with those that are draining.
    pub fn ready(&self) -> impl Iterator<Item = (PodId, &Server)> {
        self.servers().filter(|(_, server)| server.ready_since.is_some())
    }

    pub fn server(&mut self, id: PodId) -> Option<&mut Server> {
        self.pods.get_mut(&id)?.server.as_mut()
    }

    /// Handles the events that are due by then, and checks the rules after each.
    pub fn run_until(&mut self, end: Duration) -> Result<(), String> {
        for _ in 0..20_000 {
            let Some(next) = self.queue.first_entry().filter(|next| next.key().0 <= end) else {
                return Ok(());
            };
            let ((at, _), event) = next.remove_entry();
            self.pass_time(at);
            self.handle(event)?;
            self.roll_on();
            self.check()?;
        }
        Err("stuck: the cluster never comes to rest".into())
    }

    /// In a busy cluster, each entry has been calling each ready replica all along.
    pub fn pass_time(&mut self, until: Duration) {
        self.now = until;
        let servers = self.pods.values_mut().filter_map(|pod| pod.server.as_mut());
        for server in servers.filter(|server| self.is_busy && server.ready_since.is_some()) {
            let hooks = self.api_servers.iter().flat_map(|api_server| &api_server.hooks);
            for hook in hooks.filter(|hook| server.answers.on(&hook.path).is_some()) {
                server.calls.insert(hook.path.clone(), until - server.started_at);
            }
        }
    }

    fn handle(&mut self, event: Event) -> Result<(), String> {
        match event {
            Event::Resources(id, _)
            | Event::Leases(id, _)
            | Event::Entries(id, ..)
            | Event::Paused(id, _)
                if self.is_cut_off(id) => {}
            Event::Files(id, news) => return self.receive_files(id, news),
            Event::Resources(id, news) => return self.receive_resources(id, news),
            Event::Leases(id, news) => {
                if self.server(id).is_some_and(|server| server.leases.catch_up(news)) {
                    return self.step(id, Duration::ZERO);
                }
            }
            Event::Entries(id, phase, news) => {
                if self.server(id).is_some_and(|server| server.entries[phase].catch_up(news)) {
                    return self.step(id, Duration::ZERO);
                }
            }
            Event::Paused(id, news) => {
                if self.server(id).is_some_and(|server| server.paused.catch_up(news)) {
                    return self.step(id, Duration::ZERO);
                }
            }
            Event::ApiServerReads(at, phase, news) => {
                self.trace(|| format!("API server {at} reads entries {phase}.{}", news.revision));
                self.api_servers[at].read(phase, news);
            }
            Event::Fetched(id, module) => {
                let pod = self.pods.get_mut(&id).filter(|_| !self.is_registry_down);
                if pod.is_none_or(|pod| pod.modules.insert(module)) {
                    return self.reload(id);
                }
            }
            Event::Retry(id) => return self.reload(id),
            Event::Tick(id, idle) => {
                let now = self.now;
                if self.server(id).is_some_and(|server| server.next_tick == now) {
                    return self.step(id, idle);
                }
            }
            Event::Start(id) => return self.start(id),
            Event::Exit(id) => self.exit(id),
            Event::LeaseLapses(id, name) => self.lapse(id, &name),
            Event::Reconnect(id) => self.reconnect(id),
            Event::Election => self.elect(),
            Event::LeaderPass => self.lead(),
        }
        Ok(())
    }

    /// Steps a pod's planner, and passes on what comes of it. `idle` is the time since its last news.
    pub fn step(&mut self, id: PodId, mut idle: Duration) -> Result<(), String> {
        let Some(pod) = self.pods.get_mut(&id) else { return Ok(()) };
        let was_ready = pod.server.as_ref().is_some_and(|server| server.ready_since.is_some());
        let has_changed = pod.step(self.is_by_hand, self.now);
        let Some(server) = &mut pod.server else { return Ok(()) };
        let has_joined = !was_ready && server.ready_since.is_some();
        if has_changed {
            idle = Duration::ZERO;
        }
        if server.plan.is_in_motion && idle < LAST_TICK {
            let pause = if idle <= SETTLING { SETTLING } else { idle * 8 };
            server.next_tick = self.now + pause;
            self.after(pause, Event::Tick(id, idle + pause));
        }
        if has_changed {
            let pod = &self.pods[&id];
            self.trace(|| format!("{}: {}", pod.name, pod.server.as_ref().unwrap().describe()));
            self.announce(id);
            self.check_old_versions(id)?;
        }
        if idle.is_zero() {
            self.prompt_leader(id);
        }
        if has_joined { self.check_newcomer(id) } else { Ok(()) }
    }
}
