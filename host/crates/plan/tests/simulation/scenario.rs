//! The story of one seed: an install, bursts of random events with a rest after each, and a repair.

use std::time::Duration;

use tollgate_plan::Layout;

use crate::cluster::{Cluster, Event};
use crate::edits::{self, Editor};
use crate::leader::separate_entries;
use crate::loader::{Resource, Status};
use crate::replica::OLD_RELEASE;

/// How long the kubelet may take to update a ConfigMap in a pod.
const FILE_DELIVERY: Duration = Duration::from_secs(70);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
/// The longest pause between two events of a burst is one of these.
const PACES: [Duration; 3] =
    [Duration::from_secs(1), Duration::from_secs(5), Duration::from_secs(40)];

impl Cluster {
    pub fn play(&mut self) -> Result<(), String> {
        self.is_by_hand = self.rng.u8(..8) == 0;
        self.is_busy = self.is_by_hand || self.rng.bool();
        let is_upgrade = !self.is_by_hand && self.rng.u8(..12) == 0;
        self.rollout.release = if is_upgrade { OLD_RELEASE } else { OLD_RELEASE + 1 };
        // With webhooks registered by hand, a restart loses the old paths. That is a known limit.
        let has_restarts = !self.is_by_hand && self.rng.u8(..3) > 0;
        let mut editor = Editor::new(self.is_by_hand);
        self.trace(|| format!("by hand: {}, busy: {}", self.is_by_hand, self.is_busy));
        editor.populate(&mut self.wanted, &mut self.rng);
        self.publish();
        for _ in 0..self.rng.choice([1, 2, 2, 2, 2, 3]).unwrap() {
            self.create_pod();
        }
        self.rest()?;
        if is_upgrade {
            self.roll_out(true);
            self.rest()?;
        }
        for _ in 0..self.rng.usize(1..=2) {
            self.burst(&mut editor, has_restarts)?;
            self.rest()?;
        }
        if self.is_registry_down {
            self.toggle_registry();
        }
        if edits::mend(&mut self.wanted) {
            self.publish();
        }
        self.rest()
    }

    fn burst(&mut self, editor: &mut Editor, has_restarts: bool) -> Result<(), String> {
        let pace = self.rng.choice(PACES).unwrap();
        for _ in 0..self.rng.usize(1..=5) {
            match self.rng.u8(..12) {
                0 => self.toggle_registry(),
                1 => self.leader.into_iter().for_each(|id| self.depose(id, Duration::ZERO)),
                2..=4 if has_restarts => self.restart(),
                _ => {
                    editor.edit(&mut self.wanted, &mut self.rng);
                    self.publish();
                }
            }
            self.check()?;
            let end = self.now + self.up_to(pace);
            self.run_until(end)?;
            self.pass_time(end);
        }
        while editor.finish_rename(&mut self.wanted) {
            self.publish();
        }
        Ok(())
    }

    fn rest(&mut self) -> Result<(), String> {
        self.run_until(Duration::MAX)?;
        if self.is_by_hand {
            self.register_by_hand()?;
        }
        self.trace(|| "at rest".into());
        self.check_at_rest()?;
        self.pass_time(self.now + 2 * LONGEST_RETRY);
        Ok(())
    }

    /// As someone would who runs `tollgate manifests` once all policies load.
    fn register_by_hand(&mut self) -> Result<(), String> {
        if self.is_registry_down || self.wanted.policies().any(|each| each.defect.is_some()) {
            return Ok(());
        }
        let layout = Layout::new(self.wanted.policies().map(|each| each.version(true))).unwrap();
        // The two configurations cannot be written at once, so what is new goes in first.
        for keeps_old in [true, false] {
            for at in 0..2 {
                let mut entries = separate_entries(&layout, at);
                let mut old = self.entries[at].value.to_vec();
                old.retain(|old| keeps_old && entries.iter().all(|new| new.path != old.path));
                entries.extend(old);
                self.write_entries(at, entries);
            }
            self.run_until(Duration::MAX)?;
        }
        // No watch tells the replicas, and their ticks have stopped by now.
        self.pass_time(self.now + Duration::from_millis(200));
        for id in self.pods.keys().copied().collect::<Vec<_>>() {
            self.step(id, Duration::ZERO)?;
        }
        self.run_until(Duration::MAX)
    }

    /// Stores what is wanted, and sends it on its way to the pods.
    fn publish(&mut self) {
        self.wanted.record();
        self.widen_bounds();
        if self.wanted.files != *self.files.value {
            self.trace(|| format!("EDIT files: {:?}", self.wanted.files));
            self.files.write(self.wanted.files.clone());
            for id in self.pods.keys().copied().collect::<Vec<_>>() {
                let lag = self.up_to(FILE_DELIVERY);
                self.after(lag, Event::Files(id, self.files.clone()));
            }
        }
        let mut resources = (*self.resources.value).clone();
        resources.retain(|name, _| self.wanted.resources.contains_key(name));
        for (name, policy) in &self.wanted.resources {
            let new = Resource { policy: policy.clone(), generation: 1, status: Status::default() };
            let stored = resources.entry(name.clone()).or_insert(new);
            if stored.policy != *policy {
                (stored.policy, stored.generation) = (policy.clone(), stored.generation + 1);
            }
        }
        if resources != *self.resources.value {
            self.trace(|| format!("EDIT resources: {:?}", self.wanted.resources.values()));
            self.write_resources(resources);
        }
    }

    fn restart(&mut self) {
        let running = self.servers().filter(|(_, server)| !server.is_draining);
        let running: Vec<_> = running.map(|(id, _)| id).collect();
        let Some(id) = self.rng.choice(running) else { return };
        match self.rng.u8(..6) {
            0 => self.crash(id, false),
            1 | 2 => self.crash(id, true),
            3 => self.evict(id),
            kind => self.roll_out(kind == 4),
        }
    }

    fn roll_out(&mut self, is_new_release: bool) {
        if self.rollout.old.is_empty() {
            self.rollout.release += u32::from(is_new_release);
            self.trace(|| format!("ROLLOUT of release {}", self.rollout.release));
            let stays = |id: &usize| self.pods[id].server.as_ref().is_none_or(|it| !it.is_draining);
            self.rollout.old = self.pods.keys().copied().filter(stays).collect();
            self.roll_on();
        }
    }

    fn toggle_registry(&mut self) {
        self.is_registry_down ^= true;
        self.trace(|| format!("REGISTRY is {}", if self.is_registry_down { "down" } else { "up" }));
        self.widen_bounds();
        if !self.is_registry_down {
            for id in self.servers().map(|(id, _)| id).collect::<Vec<_>>() {
                let delay = self.up_to(LONGEST_RETRY);
                self.after(delay, Event::Retry(id));
            }
        }
    }
}
