//! The life of pods: starts, reloads, crashes, and rollouts that replace them one by one.

use std::time::Duration;

use tollgate_plan::{Announcement, SETTLING};

use crate::cluster::{Cluster, Event, PodId};
use crate::loader::{Resources, origin_of};
use crate::replica::{Pod, Seen};
use crate::stage::Stage;
use crate::wanted::Files;

pub const LEASE_DURATION: Duration = Duration::from_secs(15);
const START: Duration = Duration::from_secs(3);
const FETCH: Duration = Duration::from_secs(4);
const DRAIN: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Rollout {
    /// That of new pods.
    pub release: u32,
    /// The same. None if the resources are Tollgate's own.
    pub stage: Option<Stage>,
    /// The pods that are yet to be replaced.
    pub old: Vec<PodId>,
    /// The extra pod that must be ready before an old one goes.
    surge: Option<PodId>,
    created: usize,
}

impl Cluster {
    /// A new pod has the newest files and no modules.
    pub fn create_pod(&mut self) -> PodId {
        let id = self.rollout.created;
        self.rollout.created += 1;
        let pod = Pod {
            name: format!("pod-{id}"),
            release: self.rollout.release,
            stage: self.rollout.stage,
            files: self.files.clone(),
            modules: Default::default(),
            server: None,
            is_crash_looping: false,
        };
        self.pods.insert(id, pod);
        self.start_soon(id);
        id
    }

    pub fn start(&mut self, id: PodId) -> Result<(), String> {
        let Some(pod) = self.pods.get_mut(&id).filter(|pod| pod.server.is_none()) else {
            return Ok(());
        };
        pod.start(self.resources.clone(), self.is_by_hand, self.now);
        self.trace(|| format!("pod-{id} starts"));
        self.list_neighbours(id);
        self.reload(id)
    }

    /// For this long the pod hears nothing from the API server and writes nothing to it. It is still
    /// called, and its files still change.
    pub fn cut_off(&mut self, id: PodId, time: Duration) {
        if self.is_cut_off(id) {
            return;
        }
        self.trace(|| format!("pod-{id} is CUT OFF for {time:?}"));
        let now = self.now;
        self.server(id).unwrap().cut_off = now..now + time;
        self.after(LEASE_DURATION, Event::LeaseLapses(id, self.pods[&id].name.clone()));
        self.after(time, Event::Reconnect(id));
        self.depose(id, LEASE_DURATION);
    }

    pub fn is_cut_off(&self, id: PodId) -> bool {
        let server = self.pods.get(&id).and_then(|pod| pod.server.as_ref());
        server.is_some_and(|server| server.cut_off.contains(&self.now))
    }

    pub fn reconnect(&mut self, id: PodId) {
        self.deliver(Event::Resources(id, self.resources.clone()));
        self.list_neighbours(id);
        self.announce(id);
        self.after(SETTLING, Event::Election);
    }

    pub fn lapse(&mut self, id: PodId, name: &str) {
        let is_ready = self.ready().any(|(ready, _)| ready == id);
        if self.server(id).is_none() || self.is_cut_off(id) {
            let last = self.leases.value.get(name).cloned();
            self.write_lease(name, last.and_then(|last| last.after_lapse(is_ready)));
        }
    }

    fn list_neighbours(&mut self, id: PodId) {
        self.deliver(Event::Leases(id, self.leases.clone()));
        self.deliver(Event::Paused(id, self.paused.clone()));
        for phase in 0..2 {
            self.deliver(Event::Entries(id, phase, self.entries[phase].clone()));
        }
    }

    pub fn receive_files(&mut self, id: PodId, news: Seen<Files>) -> Result<(), String> {
        let Some(pod) = self.pods.get_mut(&id) else { return Ok(()) };
        if !pod.files.catch_up(news) {
            return Ok(());
        }
        if pod.is_crash_looping {
            self.start_soon(id);
        }
        self.reload(id)
    }

    /// As in the server, a new status causes a reload only for a resource that fails.
    pub fn receive_resources(&mut self, id: PodId, news: Seen<Resources>) -> Result<(), String> {
        let stage = self.rollout.stage;
        let Some(server) = self.server(id) else { return Ok(()) };
        let before = server.resources.value.clone();
        if !server.resources.catch_up(news) {
            return Ok(());
        }
        let after = &server.resources.value;
        let is_as_read = before.len() == after.len()
            && before.iter().zip(after.iter()).all(|((name, old), (new_name, new))| {
                (name, old.generation) == (new_name, new.generation)
                    && (old.status == new.status
                        || !server.selection.failures.contains_key(&origin_of(name, stage)))
            });
        self.prompt_leader(id);
        if is_as_read { Ok(()) } else { self.reload(id) }
    }

    pub fn reload(&mut self, id: PodId) -> Result<(), String> {
        let Some(pod) = self.pods.get_mut(&id) else { return Ok(()) };
        for module in pod.load(!self.is_registry_down) {
            let delay = self.up_to(FETCH);
            self.after(delay, Event::Fetched(id, module));
        }
        self.step(id, Duration::ZERO)
    }

    pub fn announce(&mut self, id: PodId) {
        let Some(Pod { name, server: Some(server), .. }) = self.pods.get(&id) else { return };
        if !self.is_cut_off(id) {
            let own = server.announcement();
            let announced = if self.is_summarised { own.within(0) } else { own };
            self.write_lease(&name.clone(), Some(announced));
        }
    }

    pub fn write_lease(&mut self, name: &str, announcement: Option<Announcement>) {
        if self.leases.value.get(name) == announcement.as_ref() {
            return;
        }
        let mut roster = (*self.leases.value).clone();
        match announcement {
            Some(announcement) => roster.insert(name.into(), announcement),
            None => roster.remove(name),
        };
        self.leases.write(roster);
        let others = self.servers().map(|(id, _)| id).filter(|id| self.pods[id].name != name);
        for id in others.collect::<Vec<_>>() {
            self.deliver(Event::Leases(id, self.leases.clone()));
        }
    }

    /// Its Lease stays until it lapses. A warm restart keeps the pod, with its files and modules.
    pub fn crash(&mut self, id: PodId, is_warm: bool) {
        self.trace(|| format!("pod-{id} crashes"));
        let pod = self.pods.get_mut(&id).unwrap();
        pod.server = None;
        let lapse = Event::LeaseLapses(id, pod.name.clone());
        self.after(LEASE_DURATION, lapse);
        self.depose(id, LEASE_DURATION);
        if is_warm {
            self.start_soon(id);
        } else {
            self.pods.remove(&id);
            self.replace(id);
        }
    }

    /// Deletes a pod without waiting for the one that takes its place.
    pub fn evict(&mut self, id: PodId) {
        self.drain(id);
        self.replace(id);
    }

    /// Takes the rollout a step further, if it can go on.
    pub fn roll_on(&mut self) {
        if let Some(surge) = self.rollout.surge
            && self.ready().any(|(id, _)| id == surge)
        {
            self.rollout.surge = None;
            let old = self.rollout.old.remove(0);
            self.drain(old);
        }
        if self.rollout.surge.is_none() && !self.rollout.old.is_empty() {
            self.rollout.surge = Some(self.create_pod());
        }
    }

    pub fn exit(&mut self, id: PodId) {
        if let Some(pod) = self.pods.remove(&id) {
            self.trace(|| format!("pod-{id} exits"));
            self.write_lease(&pod.name, None);
        }
    }

    fn drain(&mut self, id: PodId) {
        self.trace(|| format!("pod-{id} drains"));
        let Some(server) = self.server(id).filter(|server| server.ready_since.is_some()) else {
            self.depose(id, Duration::ZERO);
            return self.exit(id);
        };
        server.is_draining = true;
        self.announce(id);
        self.depose(id, Duration::ZERO);
        self.after(DRAIN, Event::Exit(id));
    }

    fn replace(&mut self, id: PodId) {
        let new = self.create_pod();
        let Rollout { old, surge, .. } = &mut self.rollout;
        old.iter_mut().chain(surge).filter(|each| **each == id).for_each(|each| *each = new);
    }

    fn start_soon(&mut self, id: PodId) {
        let delay = self.up_to(START);
        self.after(delay, Event::Start(id));
    }
}
