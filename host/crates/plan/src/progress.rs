//! How far each policy has come on its way to being live.
//!
//! A version is live once every replica serves it and the API server calls it. Nothing reports
//! when an API server has read a configuration, so a version must stay in place for [`SETTLING`].

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

use tollgate_api::config::Phase;

use crate::detour::DetourPaths;
use crate::entry::Entry;
use crate::step::{Owner, Peer, Placement, Step};
use crate::surroundings::{Moment, SETTLING};

#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// Its webhook configuration is paused, so nothing is sent to it.
    Paused,
    /// No webhook entry sends it all its requests yet.
    Unregistered,
    /// These replicas do not serve it yet.
    Missing(Vec<String>),
    /// It is in place, but some API server may not know.
    Settling,
    /// Webhooks are registered by hand, and its path has not been called.
    Uncalled,
    Live,
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing(replicas) => write!(f, "waiting for {}", replicas.join(", ")),
            Self::Unregistered | Self::Settling => f.write_str("waiting for its webhook entry"),
            Self::Uncalled => f.write_str("waiting for its first call"),
            Self::Paused => f.write_str("paused"),
            Self::Live => f.write_str("live"),
        }
    }
}

#[derive(Default)]
pub(crate) struct Tracker {
    pub progress: BTreeMap<Arc<str>, Progress>,
    /// When each current placement was made.
    placed_at: HashMap<Placement, Moment>,
    /// Since when each has been on every replica, with an entry.
    in_place_since: HashMap<Placement, Moment>,
    /// When each path was first served. None for a policy's own path that was there at the start,
    /// which is taken to be registered.
    opened_at: HashMap<String, Option<Moment>>,
    /// Each stored entry, with when it last changed.
    entries: HashMap<String, (Entry, Moment)>,
    detours: DetourPaths,
    /// The mutators that some replica keeps from patching on their usual path.
    moving: BTreeSet<String>,
}

impl Tracker {
    /// `own_moving` is what this replica announces as moving.
    pub fn update<'a>(
        &mut self,
        step: &'a Step,
        detours: &DetourPaths,
        own_moving: impl Iterator<Item = &'a String>,
        is_starting: bool,
    ) {
        let peers_moving = step.peers.iter().flat_map(|peer| peer.announcement.moving.keys());
        self.moving = own_moving.chain(peers_moving).cloned().collect();
        self.detours = detours.clone();
        self.note_paths(step, is_starting);
        self.note_entries(step);
        let placed_at = std::mem::take(&mut self.placed_at);
        let in_place_since = std::mem::take(&mut self.in_place_since);
        self.progress.clear();
        for (name, placement) in step.current {
            let since = |known: &HashMap<_, _>| known.get(placement).copied().unwrap_or(step.now);
            self.placed_at.insert(placement.clone(), since(&placed_at));
            let mut progress = self.assess(placement, step);
            if progress == Progress::Settling {
                let since = since(&in_place_since);
                self.in_place_since.insert(placement.clone(), since);
                if step.now >= since + SETTLING {
                    progress = Progress::Live;
                }
            }
            self.progress.insert(name.clone(), progress);
        }
    }

    pub fn is_live(&self, name: &str) -> bool {
        self.progress.get(name) == Some(&Progress::Live)
    }

    /// When a current placement was made.
    pub fn placed_at(&self, placement: &Placement) -> Option<Moment> {
        self.placed_at.get(placement).copied()
    }

    /// Whether one of its paths has been called since this replica began to serve that path.
    pub fn is_called(&self, placement: &Placement, step: &Step) -> bool {
        placement.paths().any(|path| match self.opened_at.get(path) {
            Some(Some(opened_at)) => step.calls.get(path) >= Some(opened_at),
            Some(None) => true,
            None => false,
        })
    }

    /// Whether the API server is told to call it where it takes full effect.
    pub fn is_registered(&self, placement: &Placement, step: &Step) -> bool {
        if self.moving.contains(&*placement.version.name) && placement.version.mutates() {
            let detour = self.detours.get(&placement.entry_path);
            return detour.is_some_and(|path| step.sends(path, &placement.version));
        }
        step.has_entry_for(placement, &self.detours)
    }

    /// Whether a current placement is on every replica, and has an entry that every API server knows
    /// of. Unlike being live, that can be true of a policy that is edited all the time.
    pub fn is_settled(&self, placement: &Placement, now: Moment) -> bool {
        let changed_at = self.entries.get(&placement.entry_path).map(|(_, changed_at)| *changed_at);
        match self.progress[&placement.version.name] {
            Progress::Live => true,
            Progress::Settling => changed_at.is_some_and(|at| now >= at + SETTLING),
            _ => false,
        }
    }

    /// The owners and phases in which some policy is not settled.
    pub fn unsettled(&self, step: &Step) -> Vec<(Owner, Phase)> {
        let is_settled = |placement: &Placement| self.is_settled(placement, step.now);
        let mut unsettled = Vec::new();
        for Placement { version, .. } in step.current.values().filter(|each| !is_settled(each)) {
            let part = (version.owner(), version.spec.phase);
            if !unsettled.contains(&part) {
                unsettled.push(part);
            }
        }
        unsettled
    }

    /// Its progress, but `Settling` for any that has an entry.
    fn assess(&self, placement: &Placement, step: &Step) -> Progress {
        let phase = placement.version.spec.phase;
        let lacking = step.peers.iter().filter(|peer| !peer.serves(placement));
        let lacking: Vec<_> = lacking.map(describe).collect();
        if !lacking.is_empty() {
            Progress::Missing(lacking)
        } else if step.neighbours.paused.contains(&phase) {
            Progress::Paused
        } else if step.neighbours.is_by_hand(phase) {
            if self.is_called(placement, step) { Progress::Live } else { Progress::Uncalled }
        } else if self.is_registered(placement, step) {
            Progress::Settling
        } else {
            Progress::Unregistered
        }
    }

    fn note_paths(&mut self, step: &Step, is_starting: bool) {
        let known = std::mem::take(&mut self.opened_at);
        for chain in &step.selection.layout.chains {
            for path in chain.paths() {
                let is_presumed_registered = is_starting && *path == chain.path;
                let first = (!is_presumed_registered).then_some(step.now);
                self.opened_at.insert(path.clone(), known.get(path).copied().unwrap_or(first));
            }
        }
    }

    fn note_entries(&mut self, step: &Step) {
        let mut known = std::mem::take(&mut self.entries);
        for entry in step.entries {
            let unchanged = known.remove(&entry.path).filter(|(earlier, _)| earlier == entry);
            let noted = unchanged.unwrap_or_else(|| (entry.clone(), step.now));
            self.entries.insert(entry.path.clone(), noted);
        }
    }
}

fn describe(peer: &Peer) -> String {
    match peer.announcement.is_cut_off {
        true => format!("{} (ready, but cut off from the API server)", peer.pod),
        false => peer.pod.to_owned(),
    }
}
