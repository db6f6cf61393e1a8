//! Keeps an announcement within a Lease's 256 KiB, however many policies there are.
//!
//! Names that do not fit are hashed into a fixed number of buckets, and a digest of each bucket is
//! announced in their place. A reader whose own bucket has that digest knows what is in it. Of any
//! other bucket it knows only that the two replicas differ there, which is enough to wait on.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tollgate_api::config::team_of;
use tollgate_api::digest::Digest;
use tollgate_api::json;

use crate::announcement::{Announcement, Listed, Roster};
use crate::entry::is_team_path;

/// The most that [`Announcement::within`] should be asked for. It leaves room for the certificates
/// and the report.
pub const MAX_ANNOUNCED_BYTES: usize = 180 << 10;

/// The cluster's buckets come first. A namespace's policies all go into one of the rest.
const CLUSTER_BUCKETS: u16 = 256;
const TEAM_BUCKETS: u16 = 1024;
/// Equals no real revision.
const UNKNOWN: Listed = Listed { revision: "unknown", entry_path: None };

type Bucket = u16;
type Digests = BTreeMap<Bucket, String>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Summary {
    /// How many of the cluster's policies are not listed.
    pub cluster_policies: usize,
    /// How many NamespacedPolicies are not listed.
    pub team_policies: usize,
    policies: Digests,
    paths: Digests,
    /// The buckets in which some name is faulting. A reader takes all their names to be.
    faulting: BTreeSet<Bucket>,
    retiring: BTreeSet<Bucket>,
    moving: BTreeSet<Bucket>,
}

/// The other replicas that requests reach or soon will, with their summaries written out.
pub struct Peers<'a>(Vec<(&'a str, Cow<'a, Announcement>)>);

/// The teams' names give way first, so that they never crowd out the cluster's.
#[derive(Clone, Copy)]
enum Side {
    Teams,
    Cluster,
}

impl Side {
    fn has(self, bucket: Bucket) -> bool {
        match self {
            Self::Teams => bucket >= CLUSTER_BUCKETS,
            Self::Cluster => bucket < CLUSTER_BUCKETS,
        }
    }
}

impl Summary {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether the two stand for the same policies of the cluster.
    pub fn agrees_on_the_cluster(&self, other: &Self) -> bool {
        self.policies.range(..CLUSTER_BUCKETS).eq(other.policies.range(..CLUSTER_BUCKETS))
    }

    /// Whether some policy of the cluster faults that is not named as faulting.
    pub fn has_cluster_faults(&self) -> bool {
        self.faulting.iter().any(|bucket| Side::Cluster.has(*bucket))
    }
}

impl Announcement {
    /// This announcement, with as much of it summarised as it takes to fit. With all of it
    /// summarised it takes under 90 KiB.
    pub fn within(mut self, bytes: usize) -> Self {
        for side in [Side::Teams, Side::Cluster] {
            for summarise in [Self::summarise_policies, Self::summarise_states] {
                if json::bytes(&self).len() <= bytes {
                    return self;
                }
                summarise(&mut self, side);
            }
        }
        self
    }

    fn summarise_policies(&mut self, side: Side) {
        let is_on_side = |(bucket, _): &(Bucket, String)| side.has(*bucket);
        self.summary.policies.extend(self.policy_digests().into_iter().filter(is_on_side));
        self.summary.paths.extend(self.path_digests().into_iter().filter(is_on_side));
        self.paths.retain(|path, _| !side.has(bucket_of_path(path)));
        let mut kept = self.listing();
        kept.retain(|name, _| !side.has(bucket_of_name(name)));
        let count = self.policies.len() - kept.len();
        *self = self.with_listing(&kept);
        match side {
            Side::Teams => self.summary.team_policies = count,
            Side::Cluster => self.summary.cluster_policies = count,
        }
    }

    fn summarise_states(&mut self, side: Side) {
        let keep_or_mark = |name: &str, marked: &mut BTreeSet<Bucket>| {
            let bucket = bucket_of_name(name);
            if side.has(bucket) {
                marked.insert(bucket);
            }
            !side.has(bucket)
        };
        self.faulting.retain(|name| keep_or_mark(name, &mut self.summary.faulting));
        self.retiring.retain(|name| keep_or_mark(name, &mut self.summary.retiring));
        self.moving.retain(|name, _| keep_or_mark(name, &mut self.summary.moving));
    }

    fn policy_digests(&self) -> Digests {
        digests(self.listing().into_iter().map(|(name, Listed { revision, entry_path })| {
            (bucket_of_name(name), format!("{name} {revision} {}", entry_path.unwrap_or_default()))
        }))
    }

    fn path_digests(&self) -> Digests {
        digests(
            self.paths
                .iter()
                .map(|(path, digest)| (bucket_of_path(path), format!("{path} {digest}"))),
        )
    }

    /// A peer's announcement, with what the reader's `own` tells about its summary written out.
    fn expanded(&self, own: &Self) -> Self {
        let summary = &self.summary;
        let own_digests = own.policy_digests();
        let differs = |bucket: &Bucket| own_digests.get(bucket) != summary.policies.get(bucket);
        // The peer may have names there that the reader has never heard of.
        let unheard_of: Vec<_> = (summary.policies.keys())
            .filter(|bucket| Side::Cluster.has(**bucket) && differs(bucket))
            .map(|bucket| format!("(unlisted, in bucket {bucket})"))
            .collect();
        let mut listing = self.listing();
        listing.extend(unheard_of.iter().map(|name| (name.as_str(), UNKNOWN)));
        for (name, listed) in own.listing() {
            let bucket = bucket_of_name(name);
            if summary.policies.contains_key(&bucket) {
                listing.insert(name, if differs(&bucket) { UNKNOWN } else { listed });
            }
        }
        let mut peer = self.with_listing(&listing);

        let own_digests = own.path_digests();
        for (path, digest) in &own.paths {
            let bucket = bucket_of_path(path);
            if summary.paths.get(&bucket) == own_digests.get(&bucket) {
                peer.paths.insert(path.clone(), digest.clone());
            }
        }

        let names_in = |marked: &BTreeSet<Bucket>| -> Vec<String> {
            let names = own.policies.keys().chain(&own.faulting);
            names.filter(|name| marked.contains(&bucket_of_name(name))).cloned().collect()
        };
        peer.faulting.extend(names_in(&summary.faulting));
        peer.retiring.extend(names_in(&summary.retiring));
        peer.moving.extend(names_in(&summary.moving).into_iter().map(|name| (name, String::new())));
        peer
    }
}

impl<'a> Peers<'a> {
    /// `own` is the reader's announcement, in full.
    pub fn read(roster: &'a Roster, own: &Announcement) -> Self {
        let read = |peer: &'a Announcement| match peer.summary.is_empty() {
            true => Cow::Borrowed(peer),
            false => Cow::Owned(peer.expanded(own)),
        };
        let counted = roster.iter().filter(|(_, peer)| peer.counts());
        Self(counted.map(|(pod, peer)| (pod.as_str(), read(peer))).collect())
    }

    /// Each with the name of its pod.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Announcement)> {
        self.0.iter().map(|(pod, announcement)| (*pod, &**announcement))
    }
}

fn digests(lines: impl Iterator<Item = (Bucket, String)>) -> Digests {
    let mut buckets = BTreeMap::<Bucket, Vec<String>>::new();
    for (bucket, line) in lines {
        buckets.entry(bucket).or_default().push(line);
    }
    let digest = |lines: Vec<String>| Digest::of(lines.join("\n")).short();
    buckets.into_iter().map(|(bucket, lines)| (bucket, digest(lines))).collect()
}

fn bucket_of_name(name: &str) -> Bucket {
    match team_of(name) {
        Some(team) => CLUSTER_BUCKETS + hash(team) % TEAM_BUCKETS,
        None => hash(name) % CLUSTER_BUCKETS,
    }
}

fn bucket_of_path(path: &str) -> Bucket {
    match is_team_path(path) {
        true => CLUSTER_BUCKETS + hash(path) % TEAM_BUCKETS,
        false => hash(path) % CLUSTER_BUCKETS,
    }
}

/// It must stay the same from one release to the next.
fn hash(text: &str) -> u16 {
    u16::from_str_radix(&Digest::of(text).short()[..4], 16).expect("a digest is hexadecimal")
}
