//! What a starting replica serves on entries that were registered for policies that it never had.
//!
//! It has no earlier version to keep judging there, so its own versions stand in until they are
//! live. A version stands in only where it is sent nothing that it is not meant to judge. Where
//! none can, the replica waits for the others instead.

use std::collections::{HashMap, HashSet};

use tollgate_api::config::{Mode, Phase, is_shared_path};

use crate::announcement::{Stage, of_the_cluster};
use crate::api_versions;
use crate::detour::DetourPaths;
use crate::entry::Entry;
use crate::step::{Peer, Placement, Step};
use crate::version::Version;

#[derive(Clone)]
pub(crate) struct StandIn {
    pub placement: Placement,
    pub path: String,
    /// A mutator may stand in on several paths, but patches on at most one.
    pub patches: bool,
}

/// A starting replica, which compares its layout with the stored entries and with its peers'.
pub(crate) struct Newcomer<'a, 'step> {
    pub step: &'a Step<'step>,
    pub detours: &'a DetourPaths,
}

impl<'a> Newcomer<'a, '_> {
    /// A replica that may not wait for its peers any longer also keeps a policy wherever they have
    /// it, since a denial too many is better than a lapse.
    pub fn stand_ins(&self, may_wait: bool) -> Vec<StandIn> {
        let step = self.step;
        let mut stand_ins = Vec::new();
        for placement in step.current.values().filter(|each| !self.is_in_place(each)) {
            let version = &placement.version;
            let is_new = !step.has_entry_for(placement, self.detours)
                || step.peers.iter().any(|peer| !peer.policies().contains_key(&*version.name));
            let mut entries = Vec::new();
            for entry in step.entries.iter().filter(|it| !placement.answers_on(it.usual_path())) {
                let is_there_on_a_peer = self.is_on_a_peer(version, entry);
                if (self.can_judge(version, entry) && (is_new || is_there_on_a_peer))
                    || (!may_wait && is_there_on_a_peer && entry.phase == version.spec.phase)
                {
                    entries.push(entry);
                }
            }
            let patching = version.mutates().then(|| self.patching_entry(placement, &entries));
            stand_ins.extend(entries.iter().map(|entry| StandIn {
                placement: placement.clone(),
                path: entry.usual_path().to_owned(),
                patches: patching.flatten().is_some_and(|it| it.path == entry.path),
            }));
        }
        stand_ins
    }

    /// A policy that may have left an entry, cannot stand in there, and is not yet served in its new
    /// place by all. The replica would let its requests through on the old entry.
    ///
    /// While the replica may wait, any sign of such a move is enough. After that it goes only by
    /// peers of its own `basis`, since those will follow the move in the end.
    pub fn unguarded_move(&self, basis: &str, may_wait: bool) -> Option<&'a Version> {
        let Step { peers, current, entries, .. } = self.step;
        let are_all_alike = peers.iter().all(|peer| peer.announcement.basis == basis);
        // By path, the names that some peer has there and this replica does not.
        let mut departed = HashMap::<&str, Vec<&str>>::new();
        for peer in peers.iter().filter(|_| may_wait || are_all_alike) {
            for (name, listed) in peer.policies() {
                let has_left =
                    |path: &&str| current.get(*name).is_none_or(|it| !it.answers_on(path));
                if let Some(path) = listed.entry_path.filter(has_left) {
                    departed.entry(path).or_default().push(name);
                }
            }
        }
        // An announcement does not say where a retiree is, so it may be on any entry.
        let unlike = peers.iter().filter(|peer| may_wait && peer.announcement.basis != basis);
        let retiring: Vec<_> =
            unlike.flat_map(|peer| of_the_cluster(&peer.announcement.retiring)).collect();
        let has_ready_peer = peers.iter().any(|peer| peer.announcement.stage != Stage::Joining);
        let own_paths = current.values().flat_map(Placement::paths).map(String::as_str);
        let covering = current.values().filter_map(|each| self.covering_entry(each));
        let occupied: HashSet<_> = own_paths.chain(covering.map(Entry::usual_path)).collect();
        let may_have_left = |version: &Version, entry: &Entry| {
            let names = departed.get(entry.usual_path()).into_iter().flatten().copied();
            let mut names = names.chain(retiring.iter().map(|name| name.as_str()));
            // A name that this replica lacks may be an earlier name of any policy.
            names.any(|name| *name == *version.name || !current.contains_key(name))
                || (may_wait && has_ready_peer && !occupied.contains(entry.usual_path()))
        };
        let of_cluster = current.values().filter(|each| each.version.team().is_none());
        let moving = of_cluster
            .filter(|each| !self.is_in_place(each) && self.covering_entry(each).is_none());
        moving.map(|each| &*each.version).find(|version| {
            let mut entries = entries.iter().filter(|entry| entry.team().is_none());
            entries.any(|entry| may_have_left(version, entry) && !self.can_judge(version, entry))
        })
    }

    /// Whether its entry is registered, and every peer has a policy of its name there.
    fn is_in_place(&self, placement: &Placement) -> bool {
        let step = self.step;
        let name = &*placement.version.name;
        let phase = placement.version.spec.phase;
        let is_on_detour =
            self.detours.get(&placement.entry_path).is_some_and(|path| step.is_registered(path));
        let has_it_there = |peer: &Peer| {
            peer.policies().contains_key(name)
                && peer.entry_path(name).is_none_or(|path| path == placement.entry_path)
                && (is_on_detour || !peer.announcement.moving.contains_key(name))
        };
        phase == Phase::Convert
            || step.neighbours.paused.contains(&phase)
            || (step.has_entry_for(placement, self.detours) && step.peers.iter().all(has_it_there))
    }

    /// An entry on which it stands in, and that sends it all its requests. It then misses none, whatever
    /// else has moved. There is one when only its mode has changed, as between the stages of `--follow`.
    fn covering_entry(&self, placement: &Placement) -> Option<&'a Entry> {
        let version = &placement.version;
        // Whether the entry fails closed matters only when no replica answers.
        let sends =
            |entry: &Entry| self.step.sends(&entry.path, &version.no_stricter_than(Mode::Audit));
        self.step.entries.iter().find(|entry| {
            !placement.answers_on(entry.usual_path())
                && self.is_on_a_peer(version, entry)
                && self.can_judge(version, entry)
                && sends(entry)
        })
    }

    fn is_on_a_peer(&self, version: &Version, entry: &Entry) -> bool {
        self.step.peers.iter().any(|peer| {
            peer.entry_path(&version.name) == Some(entry.usual_path())
                || patching_path(peer, &version.name) == Some(entry.usual_path())
        })
    }

    /// Of the entries on which a mutator stands in, the one on which the peers make its patch. None
    /// if that is its own entry, or if it is simply new.
    fn patching_entry(&self, placement: &Placement, entries: &[&'a Entry]) -> Option<&'a Entry> {
        let Step { peers, current, .. } = self.step;
        let version = &placement.version;
        let on = |path: &str| entries.iter().copied().find(|entry| entry.usual_path() == path);
        let mut by_name = peers.iter().filter_map(|peer| patching_path(peer, &version.name));
        if let Some(entry) = by_name.find_map(on) {
            return Some(entry);
        }
        // A name that this replica lacks may be its earlier one.
        let lacking = peers.iter().filter(|peer| !peer.policies().contains_key(&*version.name));
        let earlier_paths: Vec<_> = lacking
            .flat_map(|peer| {
                let names = peer.policies().keys().filter(|name| !current.contains_key(**name));
                names.filter_map(|name| patching_path(peer, name))
            })
            .collect();
        if earlier_paths.contains(&placement.entry_path.as_str()) {
            return None;
        }
        // With no peer to ask, the entry that is likeliest to send it its requests will do.
        let is_alone = peers.is_empty() && !self.step.has_entry_for(placement, self.detours);
        let beats_its_own = |entry: &Entry| {
            !self.step.is_registered(&placement.entry_path) || self.step.sends(&entry.path, version)
        };
        let likely = entries.iter().copied().filter(|entry| {
            (is_alone && beats_its_own(entry)) || earlier_paths.contains(&entry.usual_path())
        });
        likely.min_by_key(|entry| {
            let is_occupied = current.values().any(|each| each.answers_on(entry.usual_path()));
            (!self.step.sends(&entry.path, version), is_occupied)
        })
    }

    fn can_judge(&self, version: &Version, entry: &Entry) -> bool {
        let selector = &version.spec.namespace_selector;
        // With its rules unknown it would fault on everything, so it keeps off others' own paths.
        let is_out_of_place = version.rules.is_empty()
            && !is_shared_path(&entry.path)
            && self.step.selection.layout.chain(&entry.path).is_some();
        entry.phase == version.spec.phase
            && entry.team() == version.team()
            && (selector.is_empty() || *selector == entry.namespace_selector)
            && api_versions::clash(&version.rules, &entry.rules).is_none()
            && !is_out_of_place
    }
}

/// The usual path on which a peer makes the patch of the mutator with this name.
fn patching_path<'a>(peer: &'a Peer, name: &str) -> Option<&'a str> {
    peer.announcement.moving.get(name).map(String::as_str).or(peer.entry_path(name))
}
