//! The story of one seed: an install, bursts of random events with a rest after each, and a repair.

use std::time::Duration;

use tollgate_plan::Layout;

use crate::cluster::{Cluster, Event};
use crate::edits::{self, Editor};
use crate::leader::{PHASES, separate_entries};
use crate::loader::{Resource, Status};
use crate::replica::Server;
use crate::stage::STAGES;

/// How long the kubelet may take to update a ConfigMap in a pod.
const FILE_DELIVERY: Duration = Duration::from_secs(70);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
const STEADY_EDITS: usize = 24;
const STEADY_PACE: Duration = Duration::from_millis(500);
/// How long a replica is cut off is one of these. All but the first outlast its Lease.
const CUTS: [Duration; 3] =
    [Duration::from_secs(5), Duration::from_secs(30), Duration::from_secs(150)];
/// The longest pause between two events of a burst is one of these.
const PACES: [Duration; 3] =
    [Duration::from_secs(1), Duration::from_secs(5), Duration::from_secs(40)];

impl Cluster {
    pub fn play(&mut self, follows: bool) -> Result<(), String> {
        self.is_by_hand = self.rng.u8(..8) == 0 && !follows;
        if follows {
            self.rollout.stage = self.rng.choice(STAGES);
        }
        self.is_busy = self.is_by_hand || self.rng.bool();
        // With webhooks registered by hand, a restart loses the old paths. That is a known limit.
        let has_restarts = !self.is_by_hand && self.rng.u8(..3) > 0;
        self.is_summarised = self.rng.u8(..12) == 0;
        let mut editor = Editor::new(self.is_by_hand, &mut self.rng);
        self.trace(|| {
            let Self { is_by_hand, is_busy, is_summarised, .. } = *self;
            format!("by hand: {is_by_hand}, busy: {is_busy}, summarised: {is_summarised}")
        });
        editor.populate(&mut self.wanted, &mut self.rng);
        self.publish();
        for _ in 0..self.rng.choice([1, 2, 2, 2, 2, 3]).unwrap() {
            self.create_pod();
        }
        self.rest()?;
        // A switch is mostly made with nothing else going on. Other changes of stage come in bursts.
        if follows {
            self.change_stage();
            self.rest()?;
        }
        for _ in 0..self.rng.usize(1..=2) {
            editor.begin(&self.wanted);
            self.burst(&mut editor, has_restarts)?;
            self.rest()?;
        }
        if !self.is_by_hand && self.rng.u8(..12) == 0 {
            editor.begin(&self.wanted);
            self.edit_steadily(&mut editor)?;
            self.rest()?;
        }
        if self.is_registry_down {
            self.toggle_registry();
        }
        if self.paused.value.is_some() {
            self.toggle_pause();
        }
        if edits::mend(&mut self.wanted) {
            self.publish();
        }
        self.rest()
    }

    /// Deletes one resource, which must stop judging although others never stop changing.
    fn edit_steadily(&mut self, editor: &mut Editor) -> Result<(), String> {
        let mut edited = editor.add_resources(&mut self.wanted, &mut self.rng);
        let Some(deleted) = edited.pop() else { return Ok(()) };
        self.publish();
        self.rest()?;
        let must_stop = self.is_sound(deleted.owner());
        let renames = self.rng.bool();
        for round in 0..STEADY_EDITS {
            for policy in &mut edited {
                editor.touch(&mut self.wanted, policy, renames, &mut self.rng);
                self.publish();
                editor.finish_rename(&mut self.wanted);
            }
            if round == 2 {
                edits::remove(&mut self.wanted, &deleted.name);
            }
            self.publish();
            self.run_for(STEADY_PACE)?;
        }
        let hooks = || self.api_servers.iter().flat_map(|api_server| &api_server.hooks);
        let still_judges = |server: &Server| {
            let answers = hooks().filter_map(|hook| server.answers.on(&hook.path));
            answers.flat_map(|answer| &answer.judges).any(|judge| *judge.name == deleted.name)
        };
        match self.ready().find(|(_, server)| still_judges(server)) {
            Some((id, _)) if must_stop => {
                Err(format!("never stops: {} judges on pod-{id}", deleted.name))
            }
            _ => Ok(()),
        }
    }

    fn run_for(&mut self, time: Duration) -> Result<(), String> {
        let end = self.now + time;
        self.run_until(end)?;
        self.pass_time(end);
        Ok(())
    }

    fn burst(&mut self, editor: &mut Editor, has_restarts: bool) -> Result<(), String> {
        let pace = self.rng.choice(PACES).unwrap();
        for _ in 0..self.rng.usize(1..=5) {
            match self.rng.u8(..28) {
                0 | 1 => self.toggle_registry(),
                2 | 3 => self.leader.into_iter().for_each(|id| self.depose(id, Duration::ZERO)),
                4..=9 if has_restarts => self.restart(),
                10 if !self.is_by_hand => self.toggle_pause(),
                11 | 12 if !self.is_by_hand => self.cut_off_some(),
                _ => {
                    editor.edit(&mut self.wanted, &mut self.rng);
                    self.publish();
                }
            }
            self.check()?;
            let pause = self.up_to(pace);
            self.run_for(pause)?;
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
                stored.policy = policy.clone();
                stored.generation += 1;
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
            _ if self.rollout.stage.is_some() => self.change_stage(),
            kind => self.roll_out(kind == 4),
        }
    }

    /// New arguments give the pods another basis, as a new release does.
    fn change_stage(&mut self) {
        if self.rollout.old.is_empty() {
            let stage = self.rng.choice(STAGES);
            self.trace(|| format!("STAGE is {stage:?}"));
            self.rollout.stage = stage;
            self.widen_bounds();
            self.roll_out(true);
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

    fn cut_off_some(&mut self) {
        let mut ready: Vec<_> = self.ready().map(|(id, _)| id).collect();
        self.rng.shuffle(&mut ready);
        if self.rng.u8(..4) > 0 {
            ready.truncate(1);
        }
        let time = self.rng.choice(CUTS).unwrap();
        ready.into_iter().for_each(|id| self.cut_off(id, time));
    }

    fn toggle_pause(&mut self) {
        let phase = self.rng.choice(PHASES).filter(|_| self.paused.value.is_none());
        self.trace(|| format!("PAUSED is {phase:?}"));
        self.paused.write(phase);
        // An earlier version of any policy may be in that phase.
        self.bounds.must_deny = 0;
        self.bounds.must_patch = 0;
        self.widen_bounds();
        let news = self.paused.clone();
        self.broadcast(|id| Event::Paused(id, news.clone()));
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
