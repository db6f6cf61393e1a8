//! What a replica tells the others about itself, in an annotation of its Lease.
//!
//! Replicas of different releases read one another's, so fields may only be added.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tollgate_api::config::team_of;

/// Live replicas by name.
pub type Roster = BTreeMap<String, Announcement>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Announcement {
    /// Revisions by name.
    pub policies: BTreeMap<String, String>,
    /// For each path, a digest of the webhook entry that would fit it.
    pub paths: BTreeMap<String, String>,
    /// The Policy resources that it knows of and has gated off.
    pub gated_off: BTreeSet<String>,
    /// Whether it knows of every policy, so that what it lacks is meant to be gone.
    pub is_complete: bool,
    /// The chain, in DER and base64.
    pub certificate: Vec<String>,
    pub stage: Stage,
    /// Equal among replicas that were started alike. Empty before shared entries existed.
    pub basis: String,
    /// The members of each entry, as positions in `policies`, which keeps the Lease small.
    pub members: BTreeMap<String, Vec<usize>>,
    /// The policies and sources on which it faults.
    pub faulting: BTreeSet<String>,
    /// The policies of which an earlier version still judges.
    pub retiring: BTreeSet<String>,
    /// A CA that it waits to see in every caBundle, in DER and base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub awaited_authority: Option<String>,
    /// The digest of its first file, once all that its sources define is live.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enforced_file: Option<String>,
    /// For `tollgate status` and `check --cluster`. Planning does not read it.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub report: Value,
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
    /// The revisions of the teams' policies, or of all the others.
    pub(crate) fn revisions(&self, of_teams: bool) -> impl Iterator<Item = (&String, &String)> {
        self.policies.iter().filter(move |(name, _)| team_of(name).is_some() == of_teams)
    }

    /// Whether requests reach it, or soon will.
    pub fn counts(&self) -> bool {
        self.stage != Stage::Waiting
    }

    pub(crate) fn knows_shared_paths(&self) -> bool {
        !self.basis.is_empty()
    }

    /// The entry path of each policy.
    pub(crate) fn entry_paths(&self) -> BTreeMap<&str, &str> {
        let names: Vec<_> = self.policies.keys().collect();
        let placed = self.members.iter().flat_map(|(path, at)| at.iter().map(move |at| (at, path)));
        placed.filter_map(|(at, path)| Some((names.get(*at)?.as_str(), path.as_str()))).collect()
    }
}
