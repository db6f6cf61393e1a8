//! Replicas agree: one that starts late serves what the others serve, or stays unready.
//!
//! It waits without limit while it would fault where they work. It waits only for a while on a mere
//! difference, since nothing says which side is behind and a rollout must be able to finish. It never
//! waits for a NamespacedPolicy, or one team could hold up every rollout.

use std::collections::BTreeMap;
use std::time::Duration;

use tollgate_api::config::team_of;

use crate::announcement::{Announcement, Stage, of_the_cluster};
use crate::reach::{Progress, Reach};
use crate::selection::Selection;
use crate::stand_in::Arrival;
use crate::surroundings::{Moment, Neighbours, SETTLING, View, Webhooks};

/// Outlasts the kubelet's delay in updating a ConfigMap, and the default `--poll-interval`.
const DIFFERENCE_PATIENCE: Duration = Duration::from_secs(90);
/// Outlasts the lease of a leader that has died.
const REGISTRATION_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Membership {
    Waiting { reason: String },
    Joining { since: Moment },
    Serving,
}

/// What a starting replica compares with its neighbours.
pub(crate) struct Candidate<'a> {
    pub own: &'a Announcement,
    pub selection: &'a Selection,
    pub reach: &'a Reach,
    /// Why it faults on each policy or source on which it does.
    pub faults: &'a BTreeMap<String, String>,
    /// When its policies last changed.
    pub loaded_at: Moment,
}

/// Whether a replica that loaded its policies at `loaded_at` still waits for peers that differ.
pub(crate) fn is_patient(loaded_at: Moment, now: Moment) -> bool {
    now < loaded_at + DIFFERENCE_PATIENCE
}

impl Membership {
    pub fn next(&self, candidate: &Candidate, neighbours: &Neighbours, now: Moment) -> Self {
        if *self == Self::Serving {
            return Self::Serving;
        }
        let is_patient = is_patient(candidate.loaded_at, now);
        let difference = || candidate.difference(neighbours).filter(|_| is_patient);
        if let Some(reason) = candidate
            .lack_of_view(neighbours)
            .or_else(|| candidate.shortfall(neighbours))
            .or_else(difference)
            .or_else(|| candidate.gap(neighbours, is_patient))
        {
            return Self::Waiting { reason };
        }
        let since = if let Self::Joining { since } = *self { since } else { now };
        let is_first =
            neighbours.peers().next().is_none() && neighbours.entries().is_none_or(<[_]>::is_empty);
        // The others must have heard of this replica, and it of what they wrote until then.
        let is_known = now >= since + 2 * SETTLING;
        let is_registered =
            now >= since + REGISTRATION_PATIENCE || !candidate.expects_entries(neighbours);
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

impl Candidate<'_> {
    fn own_faults(&self) -> impl Iterator<Item = (&String, &String)> {
        self.faults.iter().filter(|(name, _)| team_of(name).is_none())
    }

    /// One that cannot see the others may start if it has all it needs, as it could do no better.
    fn lack_of_view(&self, neighbours: &Neighbours) -> Option<String> {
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

    /// Something that it failed to load and that a ready replica does not fail on.
    fn shortfall(&self, neighbours: &Neighbours) -> Option<String> {
        let is_ready = |peer: &Announcement| {
            peer.stage == Stage::Serving
                || (peer.stage == Stage::Joining && of_the_cluster(&peer.faulting).next().is_none())
        };
        neighbours.peers().filter(|(_, peer)| is_ready(peer)).find_map(|(pod, peer)| {
            let mut faults = self.own_faults().filter(|(name, _)| !peer.faulting.contains(*name));
            let mut missed = self.selection.errors.iter().filter(|(name, _)| {
                let theirs =
                    peer.policies.get(&***name).filter(|_| !peer.faulting.contains(&***name));
                let own = self.own.policies.get(&***name);
                // Across releases a revision differs with the standard policies, so only a lack counts.
                team_of(name).is_none()
                    && theirs.is_some()
                    && theirs != own
                    && (own.is_none() || peer.basis == self.own.basis)
            });
            let broken = || {
                let origin = self.selection.never_loaded.first()?;
                let lacks = of_the_cluster(peer.policies.keys())
                    .any(|name| !self.own.policies.contains_key(name));
                lacks.then(|| format!("{origin}: {}", self.selection.failures[origin].message))
            };
            let cause =
                faults.next().map(|(_, cause)| cause).or(missed.next().map(|(_, cause)| cause));
            Some(format!(
                "replica {pod} serves, and this one cannot do as it does: {}",
                cause.cloned().or_else(broken)?
            ))
        })
    }

    fn difference(&self, neighbours: &Neighbours) -> Option<String> {
        neighbours.peers().filter(|(_, peer)| peer.stage == Stage::Serving).find_map(
            |(pod, peer)| {
                let differs = |name: &&String| {
                    peer.policies.get(*name) != self.own.policies.get(*name)
                        && !peer.faulting.contains(*name)
                };
                let is_alike = peer.basis == self.own.basis && peer.is_complete;
                let different =
                    of_the_cluster(peer.policies.keys().chain(self.own.policies.keys()))
                        .filter(|_| is_alike)
                        .find(differs);
                // In a rollout retirees wait for the old replicas to go, so this one must not wait for them.
                let is_handing_over =
                    neighbours.peers().all(|(_, other)| other.basis == self.own.basis);
                let name = different
                    .or(of_the_cluster(&peer.retiring).next().filter(|_| is_handing_over))?;
                Some(format!("replica {pod} serves another version of policy {name}"))
            },
        )
    }

    fn gap(&self, neighbours: &Neighbours, is_patient: bool) -> Option<String> {
        let arrival = Arrival::new(&self.selection.layout, neighbours);
        let name = &arrival.stranded(&self.own.basis, is_patient)?.name;
        Some(format!("policy {name} may have moved, and is not live in its new place yet"))
    }

    /// Whether all replicas want entries that the leader is about to write, or has only just written.
    fn expects_entries(&self, neighbours: &Neighbours) -> bool {
        let is_due =
            |progress: &Progress| matches!(progress, Progress::Unregistered | Progress::Settling);
        self.own.is_complete
            && neighbours.entries().is_some_and(|entries| !entries.is_empty())
            && self.reach.progress.iter().any(|(name, it)| team_of(name).is_none() && is_due(it))
    }
}
