//! Replicas agree: one that starts late serves what the others serve, or stays unready.
//!
//! It waits without limit while it would fault where they work. It waits only for a while on a mere
//! difference, since nothing says which side is behind and a rollout must be able to finish. It never
//! waits for a NamespacedPolicy, or one team could hold up every rollout.

use std::collections::BTreeMap;
use std::time::Duration;

use tollgate_api::config::team_of;

use crate::announcement::{Announcement, Stage, of_the_cluster};
use crate::detour::DetourPaths;
use crate::progress::{Progress, Tracker};
use crate::stand_in::Newcomer;
use crate::step::{Peer, Placement, Step};
use crate::surroundings::{Moment, SETTLING, View, Webhooks};

/// The longest that one replica is taken to be behind another. It outlasts the kubelet's delay in
/// updating a ConfigMap, and the default `--poll-interval`.
pub const LONGEST_LAG: Duration = Duration::from_secs(90);
/// The longest wait for the leader to write an entry. It outlasts the Lease of one that has died.
const LONGEST_REGISTRATION: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Membership {
    Waiting { reason: String },
    Joining { since: Moment },
    Serving,
}

/// What a starting replica compares with its peers.
pub(crate) struct Candidate<'a, 'step> {
    pub own: &'a Announcement,
    pub step: &'a Step<'step>,
    pub tracker: &'a Tracker,
    pub detours: &'a DetourPaths,
    /// Why it faults on each policy or source on which it does.
    pub faults: &'a BTreeMap<String, String>,
    /// From when its waits are counted, which is when its policies last changed.
    pub loaded_at: Moment,
    /// False once [`LONGEST_LAG`] has passed since then.
    pub may_wait: bool,
}

impl Membership {
    /// The next state of a replica that does not serve yet.
    pub fn next(&self, candidate: &Candidate) -> Self {
        if let Some(reason) = candidate.reason_to_wait() {
            return Self::Waiting { reason };
        }
        let step = candidate.step;
        let since = if let Self::Joining { since } = *self { since } else { step.now };
        let is_first = step.peers.is_empty() && step.entries.is_empty();
        // The others must have heard of this replica, and it of what they wrote until then.
        let is_known = step.now >= since + 2 * SETTLING;
        let is_registered = step.now >= since.max(candidate.loaded_at) + LONGEST_REGISTRATION
            || !candidate.expects_entries();
        if is_first || (is_known && is_registered) {
            Self::Serving
        } else {
            Self::Joining { since }
        }
    }

    pub fn stage(&self) -> Stage {
        match self {
            Self::Waiting { .. } => Stage::Waiting,
            Self::Joining { .. } => Stage::Joining,
            Self::Serving => Stage::Serving,
        }
    }

    /// Why the replica is not ready, if it is not.
    pub fn obstacle(&self) -> Option<String> {
        match self {
            Self::Waiting { reason } => Some(reason.clone()),
            Self::Joining { .. } => {
                Some("it is joining the other replicas and the webhook entries".into())
            }
            Self::Serving => None,
        }
    }
}

impl Candidate<'_, '_> {
    fn reason_to_wait(&self) -> Option<String> {
        let peers = || self.step.peers.iter();
        self.lack_of_view()
            .or_else(|| peers().find_map(|peer| self.shortfall(peer)))
            .or_else(|| peers().filter(|_| self.may_wait).find_map(|peer| self.difference(peer)))
            .or_else(|| self.unguarded_move())
    }

    fn own_faults(&self) -> impl Iterator<Item = (&String, &String)> {
        self.faults.iter().filter(|(name, _)| team_of(name).is_none())
    }

    /// One that cannot see the others may start if it has all it needs, as it could do no better.
    fn lack_of_view(&self) -> Option<String> {
        let neighbours = self.step.neighbours;
        match (&neighbours.peers, &neighbours.webhooks) {
            (View::Awaited, _) | (_, Webhooks::Registered(View::Awaited)) => {
                Some("the API server has not answered".into())
            }
            (View::Hidden(cause), _) => {
                let (_, fault) = self.own_faults().next()?;
                Some(format!("{fault}; and it cannot see the other replicas: {cause}"))
            }
            _ => None,
        }
    }

    /// Something that it failed to load and that a ready peer does not fail on.
    fn shortfall(&self, Peer { pod, announcement: peer, .. }: &Peer) -> Option<String> {
        let is_ready = peer.stage == Stage::Serving
            || (peer.stage == Stage::Joining && of_the_cluster(&peer.faulting).next().is_none());
        if !is_ready {
            return None;
        }
        let fault = self.own_faults().find(|(name, _)| !peer.faulting.contains(*name));
        let cause = (fault.map(|(_, cause)| cause.clone()))
            .or_else(|| self.missed_version(peer))
            .or_else(|| self.broken_source(peer))?;
        Some(format!("replica {pod} serves, and this one cannot do as it does: {cause}"))
    }

    /// Why it could not load a version that the peer serves.
    fn missed_version(&self, peer: &Announcement) -> Option<String> {
        let is_missed = |name: &str| {
            let theirs = peer.policies.get(name).filter(|_| !peer.faulting.contains(name));
            let own = self.own.policies.get(name);
            // Across releases a revision differs with the standard policies, so only a lack counts.
            let is_comparable = own.is_none() || peer.basis == self.own.basis;
            team_of(name).is_none() && theirs.is_some() && theirs != own && is_comparable
        };
        let mut errors = self.step.selection.errors.iter();
        errors.find(|(name, _)| is_missed(name)).map(|(_, cause)| cause.clone())
    }

    /// Why a source has never loaded, if the peer has a policy that may come from it.
    fn broken_source(&self, peer: &Announcement) -> Option<String> {
        let selection = self.step.selection;
        let origin = selection.never_loaded.first()?;
        let mut names = of_the_cluster(peer.policies.keys());
        let lacks_one = names.any(|name| !self.own.policies.contains_key(name));
        lacks_one.then(|| format!("{origin}: {}", selection.failures[origin].outline))
    }

    /// A policy that a serving peer has in another version, be it a retiree.
    fn difference(&self, Peer { pod, announcement: peer, .. }: &Peer) -> Option<String> {
        if peer.stage != Stage::Serving {
            return None;
        }
        let others = || self.step.peers.iter().map(|other| other.announcement);
        let differs = |name: &&String| {
            peer.policies.get(*name) != self.own.policies.get(*name)
                && !peer.faulting.contains(*name)
        };
        let is_comparable = peer.basis == self.own.basis && peer.is_complete;
        let names = of_the_cluster(peer.policies.keys().chain(self.own.policies.keys()));
        let different = names.filter(|_| is_comparable).find(differs);
        // In a rollout the peer's own handover waits for the old replicas to go, and so for this one.
        let is_rollout = others().any(|other| other.basis != self.own.basis);
        let retiring = of_the_cluster(&peer.retiring).find(|_| !is_rollout);
        let can_finish_moving = others().all(|other| other.agrees_with(peer, None));
        let moving = of_the_cluster(peer.moving.keys()).find(|_| can_finish_moving);
        let name = different.or(retiring).or(moving)?;
        Some(format!("replica {pod} serves another version of policy {name}"))
    }

    fn unguarded_move(&self) -> Option<String> {
        let newcomer = Newcomer { step: self.step, detours: self.detours };
        let name = &newcomer.unguarded_move(&self.own.basis, self.may_wait)?.name;
        Some(format!("policy {name} may have moved, and is not live in its new place yet"))
    }

    /// Whether all replicas want entries that the leader is about to write, or has only just written.
    fn expects_entries(&self) -> bool {
        let is_due = |placement: &Placement| {
            let progress = &self.tracker.progress[&placement.version.name];
            placement.version.team().is_none()
                && matches!(progress, Progress::Unregistered | Progress::Settling)
                && !self.tracker.is_settled(placement, self.step.now)
        };
        self.own.is_complete
            && !self.step.entries.is_empty()
            && self.step.current.values().any(is_due)
    }
}
