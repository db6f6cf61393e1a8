//! What a replica tells the others about itself, in an annotation of its Lease.
//!
//! Replicas of different releases read one another's, so a field never changes its meaning.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tollgate_api::config::team_of;

use crate::summary::Summary;

/// Replicas by name.
pub type Roster = BTreeMap<String, Announcement>;

/// The parts that grow with the number of policies are shared, so that a copy is cheap to make and
/// to compare.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Announcement {
    /// Revisions by name.
    pub policies: Arc<BTreeMap<String, String>>,
    /// For each path that could be registered, a digest of the entry that the replica wants there.
    pub paths: BTreeMap<String, String>,
    /// Whether it knows of every policy, so that what it lacks is meant to be gone.
    pub is_complete: bool,
    /// The chain, in DER and base64.
    pub certificate: Vec<String>,
    pub stage: Stage,
    /// Equal among replicas of one release that were started with the same arguments.
    pub basis: String,
    /// The members of each entry, as positions in `policies`, which keeps the Lease small.
    pub members: Arc<BTreeMap<String, Vec<usize>>>,
    /// The policies and sources on which it faults.
    pub faulting: BTreeSet<String>,
    /// The policies of which an earlier version still judges.
    pub retiring: BTreeSet<String>,
    /// The mutators that wait for a detour, each with the path on which its patch is still made.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub moving: BTreeMap<String, String>,
    /// Whether its release knows of detours.
    pub takes_detours: bool,
    /// A digest of each token that it accepts. None if it knows of no tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepts: Option<BTreeSet<String>>,
    /// Stands for whatever the lists above had no room for.
    #[serde(skip_serializing_if = "Summary::is_empty")]
    pub summary: Summary,
    /// Where its health port listens, for a peer that has lost the API server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health_address: Option<String>,
    /// A CA that it waits to see in every caBundle, in DER and base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub awaited_authority: Option<String>,
    /// The digest of its first file, once all that its sources define is live.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enforced_file: Option<String>,
    /// For `tollgate status` and `check --cluster`. Planning does not read it.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub report: Arc<Value>,
    /// Set by the reader: the replica has stopped renewing its Lease, but still gets requests.
    #[serde(skip)]
    pub is_cut_off: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    /// It is unready, and the others do not wait for it.
    Waiting,
    /// It is about to be ready, so the others wait for it.
    Joining,
    /// It still answers, but is shutting down.
    Draining,
    #[default]
    #[serde(other)]
    Serving,
}

/// One policy of an announcement.
#[derive(Clone, Copy)]
pub(crate) struct Listed<'a> {
    pub revision: &'a str,
    pub entry_path: Option<&'a str>,
}

/// An announcement's policies by name.
pub(crate) type Listing<'a> = BTreeMap<&'a str, Listed<'a>>;

impl std::fmt::Display for Stage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// The names that are not those of NamespacedPolicies.
pub(crate) fn of_the_cluster<'a>(
    names: impl IntoIterator<Item = &'a String>,
) -> impl Iterator<Item = &'a String> {
    names.into_iter().filter(|name| team_of(name).is_none())
}

impl Announcement {
    /// Whether requests reach it, or soon will.
    pub fn counts(&self) -> bool {
        self.stage != Stage::Waiting
    }

    /// What is left of a replica whose Lease has expired. It may have died, or only have lost the
    /// API server. While the Service leads to it, the others must go on waiting for it: it would
    /// answer 404 on a new path, and let through what a new policy denies.
    pub fn after_lapse(self, is_ready_endpoint: bool) -> Option<Self> {
        is_ready_endpoint.then_some(Self { is_cut_off: true, ..self })
    }

    /// The revisions of one team's policies, or with None, of the cluster's.
    pub(crate) fn revisions<'a>(
        &'a self,
        team: Option<&'a str>,
    ) -> impl Iterator<Item = (&'a String, &'a String)> {
        let prefix = team.map(|team| format!("{team}/")).unwrap_or_default();
        let from_prefix = self.policies.range(prefix.clone()..);
        from_prefix
            .take_while(move |(name, _)| name.starts_with(&prefix))
            .filter(move |(name, _)| team_of(name) == team)
    }

    /// Whether both have the same revisions of one team's policies, or with None, of the cluster's.
    pub(crate) fn agrees_with(&self, other: &Self, team: Option<&str>) -> bool {
        (team.is_none() && self.policies == other.policies)
            || self.revisions(team).eq(other.revisions(team))
    }

    /// Whether a mutator of this team, or with None, of the cluster, waits for a detour.
    pub(crate) fn is_moving(&self, team: Option<&str>) -> bool {
        self.moving.keys().any(|name| team_of(name) == team)
    }

    pub(crate) fn listing(&self) -> Listing<'_> {
        let mut listed: Vec<_> = (self.policies.iter())
            .map(|(name, revision)| (name.as_str(), Listed { revision, entry_path: None }))
            .collect();
        for (path, positions) in self.members.iter() {
            for position in positions {
                if let Some((_, policy)) = listed.get_mut(*position) {
                    policy.entry_path = Some(path);
                }
            }
        }
        listed.into_iter().collect()
    }

    /// This announcement with other policies.
    pub(crate) fn with_listing(&self, listing: &Listing) -> Self {
        let revisions =
            listing.iter().map(|(name, listed)| (name.to_string(), listed.revision.to_owned()));
        let mut members = BTreeMap::<&str, Vec<usize>>::new();
        for (position, listed) in listing.values().enumerate() {
            if let Some(path) = listed.entry_path {
                members.entry(path).or_default().push(position);
            }
        }
        let members = members.into_iter().map(|(path, positions)| (path.to_owned(), positions));
        Self {
            policies: Arc::new(revisions.collect()),
            members: Arc::new(members.collect()),
            ..self.clone()
        }
    }
}
