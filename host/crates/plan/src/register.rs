//! Which webhook entries the leader writes.
//!
//! An entry is added or widened once every replica serves it. It is narrowed or removed only once
//! they all serve the same policies, and then in the write that adds whatever takes its place.

use std::collections::BTreeMap;

use tollgate_api::config::{Phase, is_shared_path};

use crate::announcement::{Announcement, Roster};
use crate::entry::Entry;
use crate::layout::{Chain, Style};
use crate::planner::Plan;
use crate::reach::Progress;

/// The paths whose new entries the API server will not take, each with its reason. A chain whose
/// own path is here is also left out of the entry that it would share.
pub type Refusals = BTreeMap<String, String>;

/// The entries for one phase, in order. `plan` is the leader's, and `existing` is what is stored.
pub fn register(
    plan: &Plan,
    peers: &Roster,
    phase: Phase,
    existing: &[Entry],
    refusals: &Refusals,
) -> Vec<Entry> {
    // The teams' entries are settled apart, so that none of them holds up one of the cluster's.
    let part = |of_teams| {
        let own = existing.iter().filter(|entry| entry.is_of_a_team() == of_teams);
        register_part(plan, peers, (phase, of_teams), &own.cloned().collect::<Vec<_>>(), refusals)
    };
    [part(true), part(false)].concat()
}

fn register_part(
    plan: &Plan,
    peers: &Roster,
    (phase, of_teams): (Phase, bool),
    existing: &[Entry],
    refusals: &Refusals,
) -> Vec<Entry> {
    let own = &plan.announcement;
    // An entry for the other policies would be one more that faults.
    if !own.counts() || plan.selection.unread().next().is_some() {
        return existing.to_vec();
    }
    let peers: Vec<_> = peers.values().filter(|peer| peer.counts()).collect();
    let style = if peers.iter().all(|peer| peer.knows_shared_paths()) {
        Style::Shared
    } else {
        Style::Separate
    };
    // A replica from before shared entries knows no NamespacedPolicy, and would answer 404.
    if of_teams && style == Style::Separate {
        return Vec::new();
    }
    let layout = &plan.selection.layout;
    let is_in_part = |chain: &Chain| chain.members[0].team().is_some() == of_teams;
    let is_left_out = |chain: &Chain| {
        style == Style::Shared && chain.shared_path.is_some() && refusals.contains_key(&chain.path)
    };
    let mut wanted = layout.entries_for(style, |chain| is_in_part(chain) && !is_left_out(chain));
    wanted.retain(|entry| entry.phase == phase && !entry.rules.is_empty());
    let is_served = |entry: &Entry| {
        let fit = own.paths.get(&entry.path);
        fit.is_some()
            && peers.iter().all(|peer| peer.paths.get(&entry.path) == fit)
            && !refusals.contains_key(&entry.path)
    };
    let all_served = wanted.iter().all(is_served)
        && !layout
            .chains
            .iter()
            .any(|chain| chain.phase == phase && is_in_part(chain) && is_left_out(chain));
    let agrees = |peer: &&Announcement| {
        peer.is_complete && peer.revisions(of_teams).eq(own.revisions(of_teams))
    };
    if all_served
        && own.is_complete
        && peers.iter().all(agrees)
        && is_other_phase_live(plan, phase, of_teams)
    {
        return wanted;
    }

    let stored: BTreeMap<_, _> = existing.iter().map(|entry| (entry.path.clone(), entry)).collect();
    let widened = |entry: Entry| match (stored.get(&entry.path), is_served(&entry)) {
        (Some(stored), true) => Some(entry.widened_by(stored)),
        (Some(stored), false) => Some((*stored).clone()),
        (None, is_served) => is_served.then_some(entry),
    };
    let mut entries: Vec<_> = wanted.into_iter().filter_map(widened).collect();
    // A replica from before shared entries would answer 404 on one.
    let is_obsolete =
        |entry: &Entry| style == Style::Separate && all_served && is_shared_path(&entry.path);
    let mut position = 0;
    for entry in existing.iter().filter(|entry| !is_obsolete(entry)) {
        match entries.iter().position(|kept| kept.path == entry.path) {
            Some(found) => position = found,
            None => entries.insert(position, entry.clone()),
        }
        position += 1;
    }
    entries
}

/// The two configurations cannot be written at once, and a check may have moved between them.
fn is_other_phase_live(plan: &Plan, phase: Phase, of_teams: bool) -> bool {
    let mut others = plan
        .selection
        .layout
        .placed()
        .filter(|(version, _)| version.team().is_some() == of_teams)
        .filter(|(_, chain)| ![phase, Phase::Convert].contains(&chain.phase));
    others.all(|(version, _)| plan.progress[&version.name] == Progress::Live)
}
