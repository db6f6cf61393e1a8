//! What a starting replica serves on entries that were registered for policies that it never had.
//!
//! It has no earlier version to keep judging there, so its own versions stand in until they are
//! live. A version stands in only where it is sent nothing that it is not meant to judge. Where
//! none can, the replica waits for the others instead.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use tollgate_api::config::{Phase, is_shared_path};

use crate::announcement::{Announcement, Stage, of_the_cluster};
use crate::api_versions;
use crate::entry::Entry;
use crate::layout::{Chain, Layout};
use crate::reach::Registered;
use crate::surroundings::Neighbours;
use crate::version::Version;

/// A starting replica's layout, beside the stored entries and the peers' layouts.
pub(crate) struct Arrival<'a> {
    layout: &'a Layout,
    entries: &'a [Entry],
    registered: Registered<'a>,
    paused: &'a [Phase],
    /// Each peer, with the entry path of each of its policies.
    peers: Vec<(&'a Announcement, BTreeMap<&'a str, &'a str>)>,
}

impl<'a> Arrival<'a> {
    pub fn new(layout: &'a Layout, neighbours: &'a Neighbours) -> Self {
        let entries = neighbours.entries().unwrap_or_default();
        let peers = neighbours.peers().map(|(_, peer)| (peer, peer.entry_paths())).collect();
        Self {
            layout,
            entries,
            registered: Registered::new(entries),
            paused: &neighbours.paused,
            peers,
        }
    }

    /// Each version with a path on which it is to stand in. A replica that `cannot_wait` also keeps
    /// a policy where its peers have it, since a denial too many is better than a lapse.
    pub fn stand_ins(&self, cannot_wait: bool) -> Vec<(Arc<Version>, String)> {
        let mut stand_ins = Vec::new();
        for (version, chain) in self.layout.placed().filter(|placed| !self.is_in_place(*placed)) {
            for entry in self.entries.iter().filter(|entry| !chain.answers_on(&entry.path)) {
                let is_there_on_a_peer = (self.peers.iter())
                    .any(|(_, paths)| paths.get(&*version.name) == Some(&entry.path.as_str()));
                let is_new = !self.registered.serve(version, chain)
                    || self
                        .peers
                        .iter()
                        .any(|(peer, _)| !peer.policies.contains_key(&*version.name));
                if (self.can_judge(version, entry) && (is_new || is_there_on_a_peer))
                    || (cannot_wait && is_there_on_a_peer && entry.phase == chain.phase)
                {
                    stand_ins.push((version.clone(), entry.path.clone()));
                }
            }
        }
        stand_ins
    }

    /// A policy that may have left an entry, cannot stand in there, and is not yet served in its new
    /// place by all. A replica that `is_patient` heeds every sign of a move. Any other heeds only
    /// what peers of its own `basis` serve, since they will follow the move in the end.
    pub fn stranded(&self, basis: &str, is_patient: bool) -> Option<&'a Version> {
        let chains: HashMap<_, _> =
            self.layout.placed().map(|(version, chain)| (&*version.name, chain)).collect();
        let occupied: HashSet<_> = self.layout.chains.iter().flat_map(Chain::paths).collect();
        let are_all_alike = self.peers.iter().all(|(peer, _)| peer.basis == basis);
        let heeded = self.peers.iter().filter(|_| is_patient || are_all_alike);
        let mut vacated = HashMap::<_, Vec<_>>::new();
        for (name, path) in heeded.flat_map(|(_, paths)| paths) {
            if chains.get(name).is_none_or(|chain| !chain.answers_on(path)) {
                vacated.entry(*path).or_default().push(*name);
            }
        }
        let unlike = self.peers.iter().filter(|(peer, _)| is_patient && peer.basis != basis);
        let retiring: Vec<_> =
            unlike.flat_map(|(peer, _)| of_the_cluster(&peer.retiring)).collect();
        let has_ready_peer = self.peers.iter().any(|(peer, _)| peer.stage != Stage::Joining);
        let may_have_left = |version: &Version, entry: &Entry| {
            let names = vacated.get(entry.path.as_str()).into_iter().flatten().copied();
            let mut names = names.chain(retiring.iter().map(|name| name.as_str()));
            names.any(|name| *name == *version.name || !chains.contains_key(name))
                || (is_patient && has_ready_peer && !occupied.contains(&entry.path))
        };
        let moving = self
            .layout
            .placed()
            .filter(|placed| placed.0.team().is_none() && !self.is_in_place(*placed));
        moving.map(|(version, _)| &**version).find(|version| {
            (self.entries.iter().filter(|entry| !entry.is_of_a_team()))
                .any(|entry| may_have_left(version, entry) && !self.can_judge(version, entry))
        })
    }

    /// Whether its entry is registered, and every peer has a policy of its name there.
    fn is_in_place(&self, (version, chain): (&Arc<Version>, &Chain)) -> bool {
        let name = &*version.name;
        let has_it_there = |(peer, paths): &(&Announcement, BTreeMap<&str, &str>)| {
            peer.policies.contains_key(name)
                && paths.get(name).is_none_or(|path| *path == chain.entry_path())
        };
        chain.phase == Phase::Convert
            || self.paused.contains(&chain.phase)
            || (self.registered.serve(version, chain) && self.peers.iter().all(has_it_there))
    }

    fn can_judge(&self, version: &Version, entry: &Entry) -> bool {
        let selector = &version.spec.namespace_selector;
        // With its rules unknown it would fault on everything, so it keeps off others' own paths.
        let is_out_of_place = version.rules.is_empty()
            && !is_shared_path(&entry.path)
            && self.layout.chains.iter().any(|chain| chain.path == entry.path);
        entry.phase == version.spec.phase
            && entry.is_of_a_team() == version.team().is_some()
            && (selector.is_empty() || *selector == entry.namespace_selector)
            && api_versions::clash(&version.rules, &entry.rules).is_none()
            && !is_out_of_place
    }
}
