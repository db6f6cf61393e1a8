//! The checks that hold once no event is left: all that can be enforced is, and nothing else.

use tollgate_api::config::{Phase, team_of};
use tollgate_plan::{Entry, Layout, Progress, Reason, Style};

use crate::cluster::Cluster;
use crate::leader::PHASES;
use crate::loader::Resource;
use crate::policy::{OWNERS, Owner, family_of, is_refused, owner_of, probes_of};
use crate::probes::{self, Probes};
use crate::wanted::Bounds;

impl Cluster {
    /// What came before no longer excuses a verdict.
    pub fn check_at_rest(&mut self) -> Result<(), String> {
        if self.loads(None) {
            self.check_replicas_are_ready()?;
            self.check_obstacles_are_named()?;
            // Each owner is checked whatever state the teams are in.
            let mut sound = OWNERS.into_iter().filter(|owner| self.is_sound(*owner));
            sound.try_for_each(|owner| self.check_converged(owner))?;
        }
        self.paused_since_rest = Vec::from_iter(*self.paused.value);
        if self.loads(None) || self.is_steady() {
            let mut wanted = std::mem::take(&mut self.wanted);
            wanted.forget_history(&|module| self.can_supply(module));
            self.wanted = wanted;
            self.bounds = self.bounds_at_rest();
            self.may_fault = false;
            self.split &= self.held_up();
        }
        self.check()
    }

    /// Whether nothing keeps the owner's policies from being live.
    pub fn is_sound(&self, owner: Owner) -> bool {
        self.loads(None)
            && self.loads(owner)
            && self.paused.value.is_none()
            && self.wanted.policies().all(|each| each.owner() != owner || !each.is_refused)
    }

    fn loads(&self, owner: Owner) -> bool {
        let mut own = self.wanted.policies().filter(|each| each.owner() == owner);
        !self.is_registry_down && own.all(|each| each.defect.is_none())
    }

    /// Whether the ready replicas work and agree. Two that do not, as when only one got a module
    /// before an outage, hold up additions and therefore removals. That is a known limit.
    fn is_steady(&self) -> bool {
        let Some((_, first)) = self.ready().next() else { return false };
        first.served().iter().all(|version| version.is_available())
            && self.ready().all(|(_, server)| server.served() == first.served())
            && !self.is_by_hand
    }

    fn refused_families(&self) -> impl Iterator<Item = usize> {
        let served = self.ready().flat_map(|(_, server)| server.served());
        served.filter(|version| is_refused(&version.rules)).map(|version| family_of(version))
    }

    /// An addition that is refused or paused holds up its owner's removals and moves, and no one
    /// else's.
    fn held_up(&self) -> Probes {
        match *self.paused.value {
            Some(_) => probes::ALL,
            None => probes::union(self.refused_families().map(owner_of).map(probes_of)),
        }
    }

    /// Where removals are held up, the owner's other additions must deny all the same.
    fn bounds_at_rest(&self) -> Bounds {
        let unregistered = probes::union(self.refused_families().map(probes::of_family));
        let now = self.wanted_bounds();
        let either = self.bounds.or(now);
        let mut bounds = now.except_on(self.held_up(), either);
        bounds.must_deny = now.except_on(unregistered, either).must_deny;
        bounds
    }

    fn check_replicas_are_ready(&self) -> Result<(), String> {
        let is_ready = |id: &&usize| self.ready().any(|(ready, _)| ready == **id);
        match self.pods.keys().find(|id| !is_ready(id)) {
            Some(id) => Err(format!("stuck: pod-{id} is not ready")),
            None => Ok(()),
        }
    }

    /// Status is true of what is not enforced, too.
    fn check_obstacles_are_named(&self) -> Result<(), String> {
        let is_paused = |phase: Phase| *self.paused.value == Some(phase);
        for Resource { policy, status, .. } in self.resources.value.values() {
            let reason = match policy.defect {
                Some(_) => continue,
                None if is_paused(policy.phase()) => Reason::Paused,
                None if policy.is_refused => Reason::Unregistrable,
                None => continue,
            };
            if status.reason != Some(reason) {
                let name = &policy.name;
                return Err(format!("false status: {name} is {:?}, not {reason:?}", status.reason));
            }
        }
        for (id, server) in self.ready() {
            for version in server.served().iter().filter(|version| is_paused(version.spec.phase)) {
                if server.plan.progress[&version.name] != Progress::Paused {
                    return Err(format!("false status: {} is paused on pod-{id}", version.name));
                }
            }
        }
        Ok(())
    }

    fn check_converged(&self, owner: Owner) -> Result<(), String> {
        let are_all_sound = OWNERS.into_iter().all(|owner| self.is_sound(owner));
        let kind = if are_all_sound { "stuck" } else { "held up by a team" };
        let own = self.wanted.policies().filter(|each| each.owner() == owner);
        let layout =
            Layout::new(own.map(|each| each.at(self.rollout.stage).version(true))).unwrap();
        let mut wanted: Vec<_> = layout.placed().map(|(version, _)| version).collect();
        wanted.sort_by_key(|version| &version.name);
        for (id, server) in self.ready() {
            let served = server.served().iter().filter(|version| version.team() == owner);
            if !served.eq(wanted.iter().copied())
                || server.plan.retiring.iter().any(|each| each.version.team() == owner)
                || (are_all_sound && server.plan.is_in_motion)
            {
                return Err(format!("{kind}: pod-{id} serves {}", server.describe()));
            }
        }
        let entries = layout.entries(if self.is_by_hand { Style::Separate } else { Style::Shared });
        for (stored, phase) in self.entries.iter().zip(PHASES) {
            let stored = stored.value.iter().filter(|entry| owner_of_entry(entry) == owner);
            if !stored.eq(entries.iter().filter(|entry| entry.phase == phase)) {
                return Err(format!("{kind}: the entries of {owner:?} to {phase} are not right"));
            }
        }
        let is_behind = |Resource { policy, generation, status }: &&Resource| {
            team_of(&policy.name) == owner
                && (status.reason != Some(Reason::Enforced)
                    || status.observed_generation != *generation)
        };
        match self.resources.value.values().find(is_behind) {
            Some(resource) => Err(format!("{kind}: {} is not Enforced", resource.policy.name)),
            None => Ok(()),
        }
    }
}

fn owner_of_entry(entry: &Entry) -> Option<&str> {
    let mut namespaces = entry.namespace_selector.match_labels.values();
    namespaces.next().filter(|_| entry.path.contains("/team-")).map(String::as_str)
}
