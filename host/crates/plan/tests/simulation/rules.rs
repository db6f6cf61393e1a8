//! The checks. They look only at what replicas answer and at what is stored, never at the reasons
//! that the planner gives.

use std::sync::Arc;
use std::time::Duration;

use tollgate_plan::{Cause, Layout, Reason, SETTLING, Style, Version};

use crate::cluster::{Cluster, PodId};
use crate::leader::PHASES;
use crate::loader::Resource;
use crate::policy::{BUILT_IN, label};
use crate::probes::{self, ALL};
use crate::replica::{OLD_RELEASE, Server};
use crate::traffic::ApiServer;

/// After this long a new replica is let in though it differs, so that a rollout can finish.
const PATIENCE: Duration = Duration::from_secs(90);

impl Cluster {
    /// Call it after every step.
    pub fn check(&mut self) -> Result<(), String> {
        let is_none_left = self.ready().all(|(_, server)| server.is_draining);
        self.may_fault |= is_none_left;
        let ready: Vec<_> = self.ready().collect();
        if ready.is_empty() || self.is_split {
            return Ok(());
        }
        for (at, api_server) in self.api_servers.iter().enumerate() {
            self.check_verdicts(api_server, &ready)
                .and_then(|()| self.check_statuses(api_server, &ready))
                .map_err(|why| format!("{why}, through API server {at}"))?;
        }
        Ok(())
    }

    /// Make before break. Each call may go to another replica, so a denial is certain only if one
    /// entry gets it from all of them.
    fn check_verdicts(&self, api: &ApiServer, ready: &[(PodId, &Server)]) -> Result<(), String> {
        let mut always_denied = 0;
        for hook in &api.hooks {
            let mut denied_by_all = ALL;
            for (id, server) in ready {
                let answer = server.answers.on(&hook.path);
                let excused = answer.filter(|_| self.may_fault).map_or(0, |each| each.faults);
                let denied = hook.denied_by(answer);
                let wrong = denied & !self.bounds.may_deny & !excused;
                if wrong != 0 {
                    let probe = probes::describe(wrong);
                    return Err(format!("wrong denial: {probe}, by pod-{id} on {}", hook.path));
                }
                denied_by_all &= denied | (hook.sends & excused);
            }
            always_denied |= denied_by_all;
        }
        // With no replica left to compare with, one may fault by the rules of a broken file.
        let broken = self.wanted.policies().filter(|each| self.may_fault && each.defect.is_some());
        let unknown = probes::union(broken.map(|each| probes::of_family(each.family)));
        match self.bounds.must_deny & !always_denied & !unknown {
            0 => Ok(()),
            wrong => Err(format!("lapse: {} can be allowed", probes::describe(wrong))),
        }
    }

    /// Status is true. Only a replica that has entries to follow can know that they are right.
    fn check_statuses(&self, api: &ApiServer, ready: &[(PodId, &Server)]) -> Result<(), String> {
        let is_enforced = |Resource { generation, status, .. }: &&Resource| {
            status.reason == Some(Reason::Enforced) && status.observed_generation == *generation
        };
        for Resource { policy, .. } in self.resources.value.values().filter(is_enforced) {
            let version = policy.version(true);
            let is_it = |judge: &Arc<Version>| {
                *judge == version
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
            if policy.objections() & !judged != 0 {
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
        let has_waited = newcomer.history.last().is_some_and(|(at, _)| self.now >= *at + PATIENCE);
        let is_left_behind = |(peer_id, peer): (PodId, &Server)| {
            self.pods[&peer_id].release != self.pods[&id].release
                && peer.served() != newcomer.served()
        };
        self.is_split = self.is_split || (has_waited && self.ready().any(is_left_behind));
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
                && self.now < newcomer.started_at + PATIENCE;
            let agrees = |theirs: &[Arc<Version>]| {
                let faults = |all: &[Arc<Version>], name: &str| {
                    all.iter().any(|each| *each.name == *name && !each.is_available())
                };
                let own = newcomer.served();
                own.iter().chain(theirs).all(|each| {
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
        self.bounds = self.bounds.or(self.wanted.bounds(&|module| self.can_supply(module)));
    }

    /// Call it when no event is left. What came before no longer excuses a verdict.
    pub fn check_at_rest(&mut self) -> Result<(), String> {
        let is_sound =
            !self.is_registry_down && self.wanted.policies().all(|each| each.defect.is_none());
        if is_sound {
            self.check_converged()?;
        }
        if is_sound || self.is_steady() {
            let mut wanted = std::mem::take(&mut self.wanted);
            wanted.forget_history(&|module| self.can_supply(module));
            self.bounds = wanted.bounds(&|module| self.can_supply(module));
            (self.wanted, self.may_fault, self.is_split) = (wanted, false, false);
        }
        self.check()
    }

    /// Whether the ready replicas work and agree. Two that do not, as when only one got a module
    /// before an outage, hold up additions and therefore removals. That is a known limit.
    fn is_steady(&self) -> bool {
        let Some((_, first)) = self.ready().next() else { return false };
        first.served().iter().all(|version| version.is_available())
            && self.ready().all(|(_, server)| server.served() == first.served())
            && (!self.is_by_hand)
    }

    fn check_converged(&self) -> Result<(), String> {
        let layout = Layout::new(self.wanted.policies().map(|each| each.version(true))).unwrap();
        let mut wanted: Vec<_> = layout.placed().map(|(version, _)| version.clone()).collect();
        wanted.sort_by_key(|version| version.name.clone());
        for (id, pod) in &self.pods {
            let server = pod.server.as_ref().filter(|server| server.ready_since.is_some());
            let server = server.ok_or(format!("stuck: pod-{id} is not ready"))?;
            if server.served() != wanted || server.plan.is_in_motion {
                return Err(format!("stuck: pod-{id} serves {}", server.describe()));
            }
        }
        let is_separate = self.is_by_hand || self.rollout.release == OLD_RELEASE;
        let entries = layout.entries(if is_separate { Style::Separate } else { Style::Shared });
        for (stored, phase) in self.entries.iter().zip(PHASES) {
            if !stored.value.iter().eq(entries.iter().filter(|entry| entry.phase == phase)) {
                return Err(format!("stuck: the entries to {phase} are not the wanted ones"));
            }
        }
        let is_behind = |Resource { generation, status, .. }: &&Resource| {
            status.reason != Some(Reason::Enforced) || status.observed_generation != *generation
        };
        match self.resources.value.values().find(is_behind) {
            Some(resource) => Err(format!("stuck: {} is not Enforced", resource.policy.name)),
            None => Ok(()),
        }
    }

    fn can_supply(&self, module: &str) -> bool {
        module == BUILT_IN
            || !self.is_registry_down
            || (!self.may_fault
                && self.ready().all(|(id, _)| self.pods[&id].modules.contains(module)))
    }
}
