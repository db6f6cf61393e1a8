//! The checks that hold at every step. They look only at what replicas answer and at what is
//! stored, never at the reasons that the planner gives.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tollgate_api::config::Phase;
use tollgate_plan::{Cause, Reason, SETTLING, Version, usual_path};

use crate::cluster::{Cluster, PodId};
use crate::loader::Resource;
use crate::policy::{BUILT_IN, OWNERS, family_of, label};
use crate::probes::{self, ALL, Probes};
use crate::replica::Server;
use crate::stage::STAGES;
use crate::traffic::ApiServer;
use crate::wanted::Bounds;

/// After this long a new replica is let in though it differs, so that a rollout can finish.
const LONGEST_WAIT: Duration = Duration::from_secs(90);

/// Counts the steps at which some replica was ready.
#[derive(Clone, Copy, Debug, Default)]
pub struct Steps {
    pub checked: u64,
    /// Those at which either of the two limits below held.
    pub excused: u64,
    /// A new replica became ready beside another version of a mutator, or of a policy that has changed
    /// its phase or selector. It may after 90 s, or at once for a team's. That family is not checked
    /// until its handover has ended.
    pub split: u64,
    /// A replica faults by the rules of a broken file. That file's families are not checked.
    pub unknown: u64,
}

impl Cluster {
    /// Call it after every step.
    pub fn check(&mut self) -> Result<(), String> {
        let is_none_left = self.ready().all(|(_, server)| server.is_draining);
        self.may_fault |= is_none_left;
        if self.ready().next().is_none() {
            return Ok(());
        }
        let unknown = self.unknown_families();
        let excused = self.split | unknown;
        self.steps.checked += 1;
        self.steps.excused += u64::from(excused != 0);
        self.steps.split += u64::from(self.split != 0);
        self.steps.unknown += u64::from(unknown != 0);
        let ready: Vec<_> = self.ready().collect();
        for (at, api_server) in self.api_servers.iter().enumerate() {
            self.check_paths(api_server, &ready)
                .and_then(|()| self.check_verdicts(api_server, &ready, excused))
                .and_then(|()| self.check_patches(api_server, &ready, excused))
                .and_then(|()| self.check_statuses(api_server, &ready))
                .map_err(|why| format!("{why}, through API server {at}"))?;
        }
        Ok(())
    }

    /// With no replica left to compare with, one that cannot load a file faults by the rules in
    /// that file, which need not be those of its last good state.
    fn unknown_families(&self) -> Probes {
        let is_faulting = |(_, server): (PodId, &Server)| {
            server.served().iter().any(|version| !version.is_available())
        };
        if !self.may_fault || !self.ready().any(is_faulting) {
            return 0;
        }
        let broken = self.wanted.policies().filter(|each| each.defect.is_some());
        probes::union(broken.map(|each| probes::of_family(each.family)))
    }

    /// Every ready replica answers every registered path. By hand, that is up to the user.
    fn check_paths(&self, api: &ApiServer, ready: &[(PodId, &Server)]) -> Result<(), String> {
        for hook in api.hooks.iter().filter(|_| !self.is_by_hand) {
            if let Some((id, _)) = ready.iter().find(|it| it.1.answers.on(&hook.path).is_none()) {
                return Err(format!("unanswered path: {} on pod-{id}", hook.path));
            }
        }
        Ok(())
    }

    /// Make before break. Each call may go to another replica, so a denial is certain only if one
    /// entry gets it from all of them.
    fn check_verdicts(
        &self,
        api: &ApiServer,
        ready: &[(PodId, &Server)],
        excused: Probes,
    ) -> Result<(), String> {
        let mut always_denied = 0;
        for hook in &api.hooks {
            let mut denied_by_all = ALL;
            for (id, server) in ready {
                let answer = server.answers.on(&hook.path);
                let faults = answer.filter(|_| self.may_fault).map_or(0, |each| each.faults);
                let denied = hook.denied_by(answer);
                let wrong = denied & !self.bounds.may_deny & !faults & !self.split;
                if wrong != 0 {
                    let probe = probes::describe(wrong);
                    return Err(format!("wrong denial: {probe}, by pod-{id} on {}", hook.path));
                }
                denied_by_all &= denied | (hook.sends & faults);
            }
            always_denied |= denied_by_all;
        }
        none_of(self.bounds.must_deny & !always_denied & !excused, "lapse")
    }

    /// A mutation is applied once, whichever replica each call goes to.
    fn check_patches(
        &self,
        api: &ApiServer,
        ready: &[(PodId, &Server)],
        excused: Probes,
    ) -> Result<(), String> {
        let mut always = 0;
        let mut ever = 0;
        let mut twice = 0;
        for hook in &api.hooks {
            let mut by_all = hook.sends;
            let mut by_any = 0;
            for answer in ready.iter().filter_map(|(_, server)| server.answers.on(&hook.path)) {
                by_all &= answer.patches | if self.may_fault { answer.faults } else { 0 };
                by_any |= answer.patches & hook.sends;
                twice |= answer.patches_twice & hook.sends;
            }
            // By hand, it is the user who has both the old and the new path called.
            if !self.is_by_hand {
                twice |= ever & by_any;
            }
            always |= by_all;
            ever |= by_any;
        }
        none_of(twice & !self.bounds.may_patch_twice & !self.split, "patched twice")?;
        none_of(ever & !self.bounds.may_patch & !self.split, "wrong patch")?;
        none_of(self.bounds.must_patch & !always & !excused, "not patched")
    }

    /// The old versions that judge on the usual paths or are announced are few. Call it when a plan has changed.
    pub fn check_old_versions(&self, id: PodId) -> Result<(), String> {
        let server = self.pods[&id].server.as_ref().unwrap();
        let mut limit_in_all = 0;
        for owner in OWNERS.into_iter().filter(|_| !server.plan.retiring.is_empty()) {
            let owned = |all: &[Arc<Version>]| all.iter().filter(|it| it.team() == owner).count();
            let most = server.history.iter().map(|(_, served)| owned(served)).max().unwrap_or(0);
            let limit = 3 * most + 4;
            let usual = server.plan.routes.iter().filter(|(path, _)| usual_path(path) == &***path);
            let members = usual.flat_map(|(_, route)| route.chains.values().flatten());
            let old: BTreeSet<_> = members
                .map(|member| &member.version)
                .filter(|version| version.team() == owner && !server.served().contains(version))
                .map(|version| (&version.name, &version.revision))
                .collect();
            if old.len() > limit {
                return Err(format!("unbounded: {} old versions judge on pod-{id}", old.len()));
            }
            limit_in_all += limit;
        }
        match server.plan.announcement.retiring.len() {
            count if count > limit_in_all => Err(format!("unbounded: pod-{id} announces {count}")),
            _ => Ok(()),
        }
    }

    /// Status is true. Only a replica that has entries to follow can know that they are right.
    fn check_statuses(&self, api: &ApiServer, ready: &[(PodId, &Server)]) -> Result<(), String> {
        // A pause takes effect before the status can say so. It is checked at rest.
        let is_enforced = |Resource { policy, generation, status }: &&Resource| {
            status.reason == Some(Reason::Enforced)
                && status.observed_generation == *generation
                && !self.paused_since_rest.contains(&policy.phase())
        };
        for Resource { policy, .. } in self.resources.value.values().filter(is_enforced) {
            let version = policy.version(true);
            // In a rollout each replica serves it as its own stage has it.
            let stages = self.rollout.stage.map_or(vec![None], |_| STAGES.map(Some).into());
            let is_it = |judge: &Arc<Version>| {
                stages.iter().any(|stage| *judge == policy.at(*stage).version(true))
                    || (self.may_fault && judge.name == version.name && !judge.is_available())
            };
            let judges_on = |path: &str| {
                let answers = ready.iter().map(|(_, server)| server.answers.on(path));
                answers.into_iter().all(|on| on.is_some_and(|on| on.judges.iter().any(is_it)))
            };
            let hooks = api.hooks.iter().filter(|hook| judges_on(&hook.path));
            let judged = match self.is_by_hand {
                true if judges_on(&version.path) => ALL,
                _ => probes::union(hooks.map(|hook| hook.sends)),
            };
            if policy.objections() & !judged & !self.split != 0 {
                return Err(format!("false status: {} is not enforced", label(&version)));
            }
        }
        Ok(())
    }

    /// Replicas agree. Call it when a replica becomes ready. What it knows of the others is up to
    /// [`SETTLING`] old, so it may match what they served at any time since.
    pub fn check_newcomer(&mut self, id: PodId) -> Result<(), String> {
        self.widen_bounds();
        let newcomer = self.pods[&id].server.as_ref().unwrap();
        let has_waited = self.now >= newcomer.started_at + 2 * LONGEST_WAIT
            || newcomer.history.last().is_some_and(|(at, _)| self.now >= *at + LONGEST_WAIT);
        let mut split = self.split;
        for (_, peer) in self.ready().filter(|(peer_id, _)| *peer_id != id) {
            let retiring = peer.plan.retiring.iter().filter(|each| !each.awaited.is_empty());
            for old in peer.served().iter().chain(retiring.map(|each| &each.version)) {
                let is_moved_from_it = |own: &Arc<Version>| {
                    let can_stand_in = own.spec.phase == old.spec.phase
                        && own.spec.namespace_selector == old.spec.namespace_selector
                        && (own.spec.phase == Phase::Validate || own.path == old.path);
                    family_of(own) == family_of(old) && own != old && !can_stand_in
                };
                if (has_waited || old.team().is_some())
                    && newcomer.served().iter().any(is_moved_from_it)
                {
                    split |= probes::of_family(family_of(old));
                }
            }
        }
        self.split = split;
        let known = self.now.saturating_sub(SETTLING);
        // A replica that is still fetching a module is about to serve something else.
        let is_running = |server: &Server| {
            let is_fetching =
                server.selection.failures.values().any(|it| it.cause == Cause::Pending);
            !server.is_draining && server.ready_since < Some(known) && !is_fetching
        };
        let mut unlike = None;
        for (peer_id, peer) in self.ready().filter(|(_, server)| is_running(server)) {
            let is_alike = self.pods[&peer_id].release == self.pods[&id].release
                && self.now < newcomer.started_at + LONGEST_WAIT;
            let agrees = |theirs: &[Arc<Version>]| {
                let faults = |all: &[Arc<Version>], name: &str| {
                    all.iter().any(|each| *each.name == *name && !each.is_available())
                };
                let own = newcomer.served();
                // No replica waits for a team's policy, or one team could hold up every rollout.
                own.iter().chain(theirs).filter(|each| each.team().is_none()).all(|each| {
                    faults(theirs, &each.name)
                        || (own.contains(each) && theirs.contains(each))
                        || (!is_alike && !faults(own, &each.name))
                })
            };
            let first = peer.history.iter().rposition(|(since, _)| *since < known).unwrap_or(0);
            // Where the running ones differ among themselves, it can match only some.
            if peer.history[first..].iter().any(|(_, served)| agrees(served)) {
                return Ok(());
            }
            unlike = Some(format!("disagreement: pod-{id} is ready, but unlike pod-{peer_id}"));
        }
        unlike.map_or(Ok(()), Err)
    }

    /// Call it whenever what is wanted, or what can load, has changed.
    pub fn widen_bounds(&mut self) {
        self.bounds = self.bounds.or(self.wanted_bounds());
        self.paused_since_rest.extend(*self.paused.value);
    }

    /// Nothing is promised for a paused phase, in which the last good state of any policy that does
    /// not load may be.
    pub fn wanted_bounds(&self) -> Bounds {
        let at = |stage| self.wanted.bounds(&|module| self.can_supply(module), stage);
        let others = self.pods.values().map(|pod| pod.stage).filter(|it| *it != self.rollout.stage);
        let mut bounds = others.map(at).fold(at(self.rollout.stage), Bounds::or);
        if let Some(phase) = *self.paused.value {
            let paused = self.wanted.policies().filter(|each| each.phase() == phase);
            let mut free = probes::union(paused.map(|each| probes::of_family(each.family)));
            if self.is_registry_down || self.wanted.policies().any(|each| each.defect.is_some()) {
                free = ALL;
            }
            bounds.must_deny &= !free;
            bounds.must_patch &= !free;
        }
        bounds
    }

    pub fn can_supply(&self, module: &str) -> bool {
        module == BUILT_IN
            || !self.is_registry_down
            || (!self.may_fault
                && self.ready().all(|(id, _)| self.pods[&id].modules.contains(module)))
    }
}

fn none_of(wrong: Probes, kind: &str) -> Result<(), String> {
    if wrong == 0 { Ok(()) } else { Err(format!("{kind}: {}", probes::describe(wrong))) }
}
