//! All that one step of the planner looks at, indexed for the questions that its parts ask.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tollgate_api::config::Phase;

use crate::announcement::{Announcement, Listing};
use crate::coverage::Coverage;
use crate::detour::DetourPaths;
use crate::diff::pair_by_key;
use crate::entry::Entry;
use crate::layout::Layout;
use crate::selection::Selection;
use crate::summary::Peers;
use crate::surroundings::{CallTimes, Moment, Neighbours};
use crate::version::Version;

/// The namespace of a team, or None for the cluster.
pub(crate) type Owner = Option<String>;

/// A version, and the path on which the API server is to call it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Placement {
    pub version: Arc<Version>,
    pub entry_path: String,
}

/// A layout's placements by name.
pub(crate) type Placements = BTreeMap<Arc<str>, Placement>;

/// How the placements of one selection differ from those of the last. A version that was loaded
/// again counts as both gone and new, even if it is equal.
pub(crate) struct Change {
    pub before: Arc<Placements>,
    pub gone: Vec<Placement>,
    pub new: Vec<Placement>,
}

/// Another replica that requests reach, or soon will.
pub(crate) struct Peer<'a> {
    pub pod: &'a str,
    pub announcement: &'a Announcement,
    policies: OnceCell<Listing<'a>>,
}

pub(crate) struct Step<'a> {
    pub selection: &'a Selection,
    pub current: &'a Placements,
    pub neighbours: &'a Neighbours,
    pub peers: Vec<Peer<'a>>,
    /// The stored entries. There are none to see if they are registered by hand.
    pub entries: &'a [Entry],
    pub calls: &'a dyn CallTimes,
    pub now: Moment,
    by_path: HashMap<&'a str, (&'a Entry, OnceCell<Coverage<'a>>)>,
}

impl Placement {
    pub fn all_of(layout: &Layout) -> Placements {
        let placements = layout.placed().map(|(version, chain)| {
            let entry_path = chain.entry_path().to_owned();
            (version.name.clone(), Self { version: version.clone(), entry_path })
        });
        placements.collect()
    }

    /// Its own path, and that of its entry if that is another.
    pub fn paths(&self) -> impl Iterator<Item = &String> {
        let shared = Some(&self.entry_path).filter(|path| **path != self.version.path);
        std::iter::once(&self.version.path).chain(shared)
    }

    pub fn answers_on(&self, path: &str) -> bool {
        self.paths().any(|own| own == path)
    }
}

impl Change {
    pub fn between(before: Arc<Placements>, after: &Placements) -> Self {
        let mut gone = Vec::new();
        let mut new = Vec::new();
        for (_, old, current) in pair_by_key(&before, after) {
            let is_same = old.zip(current).is_some_and(|(old, current)| {
                Arc::ptr_eq(&old.version, &current.version) && old.entry_path == current.entry_path
            });
            if !is_same {
                gone.extend(old.cloned());
                new.extend(current.cloned());
            }
        }
        Self { before, gone, new }
    }
}

impl<'a> Peer<'a> {
    pub fn policies(&self) -> &Listing<'a> {
        self.policies.get_or_init(|| self.announcement.listing())
    }

    pub fn serves(&self, placement: &Placement) -> bool {
        self.policies().get(&*placement.version.name).is_some_and(|listed| {
            listed.revision == placement.version.revision
                && listed.entry_path.is_none_or(|path| path == placement.entry_path)
        })
    }

    pub fn entry_path(&self, name: &str) -> Option<&str> {
        self.policies().get(name)?.entry_path
    }
}

impl<'a> Step<'a> {
    pub fn new(
        selection: &'a Selection,
        current: &'a Placements,
        neighbours: &'a Neighbours,
        peers: &'a Peers,
        calls: &'a dyn CallTimes,
        now: Moment,
    ) -> Self {
        let entries = neighbours.entries().unwrap_or_default();
        let indexed = |entry: &'a Entry| (entry.path.as_str(), (entry, OnceCell::new()));
        let peers = (peers.iter())
            .map(|(pod, announcement)| Peer { pod, announcement, policies: OnceCell::new() })
            .collect();
        let by_path = entries.iter().map(indexed).collect();
        Self { selection, current, neighbours, peers, entries, calls, now, by_path }
    }

    pub fn is_registered(&self, path: &str) -> bool {
        self.by_path.contains_key(path)
    }

    /// Whether an entry on this path sends the version all its requests.
    pub fn sends(&self, path: &str, version: &Version) -> bool {
        self.by_path.get(path).is_some_and(|&(entry, ref coverage)| {
            entry.serves(coverage.get_or_init(|| Coverage::of(&entry.rules)), version)
        })
    }

    /// Whether an entry on one of its paths does, or on the detour of its entry.
    pub fn has_entry_for(&self, placement: &Placement, detours: &DetourPaths) -> bool {
        let version = &placement.version;
        let mut paths = placement.paths().chain(detours.get(&placement.entry_path));
        // With its rules unknown, so is the shared entry that it belongs to.
        match version.rules.is_empty() {
            true => self.sends(&version.path, version),
            false => paths.any(|path| self.sends(path, version)),
        }
    }

    /// Whether mutators can move by a detour: Tollgate writes the entries, and every peer knows how.
    pub fn can_detour(&self) -> bool {
        self.neighbours.entries().is_some()
            && self.peers.iter().all(|peer| peer.announcement.takes_detours)
    }

    /// The stored entries of one owner's mutators.
    pub fn mutating_entries(&self, team: Option<&str>) -> impl Iterator<Item = &'a Entry> {
        self.entries
            .iter()
            .filter(move |entry| entry.phase == Phase::Mutate && entry.team() == team)
    }
}
