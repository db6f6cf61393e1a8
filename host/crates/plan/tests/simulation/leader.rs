//! The leader: its election, and the webhook entries and statuses that it writes.

use std::time::Duration;

use serde_json::json;
use tollgate_api::config::Phase;
use tollgate_plan::{
    Entry, Layout, Peers, Plan, Refusals, Roster, SETTLING, Style, readiness, register,
};

use crate::cluster::{Cluster, Event, PodId};
use crate::loader::{Resources, Status, origin_of};
use crate::policy::{is_refused, label};
use crate::replica::{Server, registration};
use crate::stage::Stage;

/// In the order in which the simulation keeps the two configurations.
pub const PHASES: [Phase; 2] = [Phase::Validate, Phase::Mutate];

const ELECTION: Duration = Duration::from_secs(2);
const PASS: Duration = Duration::from_millis(100);

impl Cluster {
    /// If the pod leads, it stops, and nobody leads for at least `vacancy`.
    pub fn depose(&mut self, id: PodId, vacancy: Duration) {
        if self.leader == Some(id) {
            self.leader = None;
            self.leaderless_until = self.now + vacancy;
            let delay = vacancy + self.up_to(ELECTION);
            self.after(delay, Event::Election);
        }
    }

    pub fn elect(&mut self) {
        if self.leader.is_some() || self.now < self.leaderless_until {
            return;
        }
        let stands = |server: &Server| {
            let is_in_touch =
                server.cut_off.is_empty() || self.now >= server.cut_off.end + SETTLING;
            server.plan.announcement.counts() && !server.is_draining && is_in_touch
        };
        let candidates = self.servers().filter(|(_, server)| stands(server)).map(|(id, _)| id);
        let candidates: Vec<_> = candidates.collect();
        self.leader = self.rng.choice(candidates);
        if let Some(id) = self.leader {
            self.trace(|| format!("pod-{id} leads"));
            self.prompt_leader(id);
        }
    }

    /// Call it whenever a pod has news.
    pub fn prompt_leader(&mut self, id: PodId) {
        if self.leader.is_none() {
            self.elect();
        } else if self.leader == Some(id) && !std::mem::replace(&mut self.is_pass_due, true) {
            let delay = self.up_to(PASS);
            self.after(delay, Event::LeaderPass);
        }
    }

    /// The leader reads the stored entries afresh, but knows its peers only through its watch.
    pub fn lead(&mut self) {
        self.is_pass_due = false;
        let Some(pod) = self.leader.map(|id| &self.pods[&id]) else { return };
        let server = pod.server.as_ref().unwrap();
        let Some(peers) = server.peers(&pod.name) else { return };
        let mut refusals = Refusals::new();
        let entries = [0, 1].map(|at| {
            if self.is_by_hand {
                None
            } else if *self.paused.value == Some(PHASES[at]) {
                Some(Vec::new())
            } else {
                let stored = &self.entries[at].value;
                accepted_entries(&server.plan, &peers, PHASES[at], stored, &mut refusals)
            }
        });
        let statuses = statuses(server, pod.stage, &peers, &refusals, &self.resources.value);
        for (at, entries) in entries.into_iter().enumerate() {
            entries.into_iter().for_each(|entries| self.write_entries(at, entries));
        }
        if !statuses.is_empty() {
            let mut resources = (*self.resources.value).clone();
            for (name, status) in statuses {
                let Status { observed_generation, reason, last_good, .. } = &status;
                self.trace(|| {
                    let last_good = last_good.as_deref().map(label);
                    format!("status of {name}: {observed_generation} {reason:?} {last_good:?}")
                });
                resources.get_mut(&name).unwrap().status = status;
            }
            self.write_resources(resources);
        }
    }

    pub fn write_resources(&mut self, resources: Resources) {
        self.resources.write(resources);
        let news = self.resources.clone();
        self.broadcast(|id| Event::Resources(id, news.clone()));
    }

    /// They are stored as JSON, so that whatever that loses is lost here too.
    pub fn write_entries(&mut self, at: usize, entries: Vec<Entry>) {
        if entries == *self.entries[at].value {
            return;
        }
        let registration = registration();
        let written: Vec<_> =
            entries.iter().map(|each| registration.write(each).unwrap()).collect();
        let mut configuration = json!({});
        configuration["webhooks"] = written.into();
        self.entries[at].write(registration.read(PHASES[at], &configuration));
        let news = self.entries[at].clone();
        self.trace(|| {
            let entries: Vec<_> = news.value.iter().map(describe).collect();
            format!("entries {at}.{}: {}", news.revision, entries.join("; "))
        });
        if !self.is_by_hand {
            self.broadcast(|id| Event::Entries(id, at, news.clone()));
        }
        for api_server in 0..self.api_servers.len() {
            self.deliver(Event::ApiServerReads(api_server, at, news.clone()));
        }
    }
}

/// As the server does, asks again without what the API server refuses. If that does not help, the
/// write fails.
fn accepted_entries(
    plan: &Plan,
    peers: &Roster,
    phase: Phase,
    stored: &[Entry],
    refusals: &mut Refusals,
) -> Option<Vec<Entry>> {
    loop {
        let entries = register(plan, peers, phase, stored, refusals);
        let Some(refused) = entries.iter().find(|entry| is_refused(&entry.rules)) else {
            return Some(entries);
        };
        let mut members = plan.selection.layout.placed().filter(|(version, chain)| {
            chain.entry_path() == refused.usual_path() && is_refused(&version.rules)
        });
        let (_, blamed) = members.find(|(_, chain)| !refusals.contains_key(&chain.path))?;
        refusals.insert(blamed.path.clone(), "refused".into());
    }
}

/// One entry for each chain, as `tollgate manifests` gives them.
pub fn separate_entries(layout: &Layout, at: usize) -> Vec<Entry> {
    layout.entries(Style::Separate).into_iter().filter(|each| each.phase == PHASES[at]).collect()
}

/// The statuses that differ. A write from an outdated view of a resource would meet a conflict.
fn statuses(
    leader: &Server,
    stage: Option<Stage>,
    peers: &Roster,
    refusals: &Refusals,
    stored: &Resources,
) -> Vec<(String, Status)> {
    let peers = &Peers::read(peers, &leader.plan.announcement);
    let seen = leader.resources.value.iter();
    let statuses =
        seen.filter(|(name, seen)| stored.get(*name) == Some(seen)).map(|(name, seen)| {
            let origin = origin_of(name, stage);
            let serving = leader.selection.of(&origin).first().filter(|each| each.is_available());
            let status = Status {
                observed_generation: seen.generation,
                reason: Some(readiness(&origin, &leader.plan, peers, refusals).0),
                last_good: serving.or(seen.status.last_good.as_ref()).cloned(),
                recorded: leader.remembered.get(name).cloned(),
            };
            (name.clone(), status)
        });
    statuses.filter(|(name, status)| stored[name].status != *status).collect()
}

fn describe(entry: &Entry) -> String {
    let resources: Vec<_> = entry.rules.iter().flat_map(|rule| &rule.resources).collect();
    let selector =
        json!(entry.namespace_selector)["matchLabels"]["kubernetes.io/metadata.name"].take();
    let failure = if entry.fails_closed { "Fail" } else { "Ignore" };
    format!("{} {resources:?} in {selector} but {:?} {failure}", entry.path, entry.excluded)
}
