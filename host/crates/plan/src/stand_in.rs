//! What a starting replica serves on entries that were registered for policies that it never had.
//!
//! It has no earlier version to keep judging there, so its own versions stand in until they are
//! live. A version stands in only where it is sent nothing that it is not meant to judge.

use std::sync::Arc;

use tollgate_api::config::is_shared_path;

use crate::api_versions;
use crate::entry::Entry;
use crate::layout::Layout;
use crate::reach::Registered;
use crate::surroundings::Neighbours;
use crate::version::Version;

/// Each version with a path on which it is to stand in.
pub(crate) fn stand_ins(layout: &Layout, neighbours: &Neighbours) -> Vec<(Arc<Version>, String)> {
    let entries = neighbours.entries().unwrap_or_default();
    let registered = Registered::new(entries);
    let peers: Vec<_> = neighbours.peers().map(|(_, peer)| (peer, peer.entry_paths())).collect();
    let mut stand_ins = Vec::new();
    for (version, chain) in layout.placed() {
        let name = &*version.name;
        let is_new = !registered.serve(version, chain)
            || peers.iter().any(|(peer, _)| !peer.policies.contains_key(name));
        for entry in entries
            .iter()
            .filter(|entry| entry.phase == chain.phase && !chain.answers_on(&entry.path))
        {
            let is_there_on_a_peer =
                peers.iter().any(|(_, paths)| paths.get(name) == Some(&entry.path.as_str()));
            if is_there_on_a_peer || (is_new && can_judge(version, entry, layout)) {
                stand_ins.push((version.clone(), entry.path.clone()));
            }
        }
    }
    stand_ins
}

fn can_judge(version: &Version, entry: &Entry, layout: &Layout) -> bool {
    let selector = &version.spec.namespace_selector;
    // With its rules unknown it would fault on everything, so it keeps off others' own paths.
    let is_out_of_place = version.rules.is_empty()
        && !is_shared_path(&entry.path)
        && layout.chains.iter().any(|chain| chain.path == entry.path);
    (selector.is_empty() || *selector == entry.namespace_selector)
        && api_versions::clash(&version.rules, &entry.rules).is_none()
        && !is_out_of_place
}
