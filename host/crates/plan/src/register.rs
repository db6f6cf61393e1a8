//! Which webhook entries the leader writes.
//!
//! An entry is added or widened once every replica serves it. It is narrowed or removed only once
//! they all serve the same policies, and then in the write that adds whatever takes its place.
//! Each owner's entries are settled by themselves, so that a team holds up no one else.

use std::collections::{BTreeMap, BTreeSet};

use tollgate_api::config::{Phase, team_of};

use crate::announcement::{Announcement, Roster};
use crate::entry::Entry;
use crate::layout::{Chain, Style};
use crate::planner::Plan;
use crate::summary::Peers;

/// The paths whose new entries the API server will not take, each with its reason. A chain whose
/// own path is here is also left out of the entry that it would share.
pub type Refusals = BTreeMap<String, String>;

/// The entries for one phase, in order. `plan` is the leader's, and `stored` is what is there now.
pub fn register(
    plan: &Plan,
    peers: &Roster,
    phase: Phase,
    stored: &[Entry],
    refusals: &Refusals,
) -> Vec<Entry> {
    // Beside a source that was never read, any further entry would be one more that faults.
    if !plan.announcement.counts() || plan.selection.unread().next().is_some() {
        return stored.to_vec();
    }
    let layout = &plan.selection.layout;
    let is_left_out = |chain: &Chain| {
        chain.phase == phase && chain.shared_path.is_some() && refusals.contains_key(&chain.path)
    };
    let refused = refusals.keys().filter_map(|path| layout.chain(path));
    let left_out = refused.filter(|chain| is_left_out(chain));
    let with_refusals: BTreeSet<_> = left_out.map(|chain| chain.members[0].team()).collect();
    let mut wanted: Vec<Entry> = if with_refusals.is_empty() {
        layout.shared_entries().iter().filter(|entry| entry.phase == phase).cloned().collect()
    } else {
        layout.entries_for(Style::Shared, |chain| chain.phase == phase && !is_left_out(chain))
    };
    wanted.retain(|entry| !entry.rules.is_empty());
    if wanted.is_empty() && stored.is_empty() {
        return wanted;
    }

    let peers = Peers::read(peers, &plan.announcement);
    let peers: Vec<_> = peers.iter().map(|(_, announcement)| announcement).collect();
    let teams: BTreeSet<_> = wanted.iter().chain(stored).filter_map(Entry::team).collect();
    // Teams' mutators run first, so that they cannot undo the cluster's.
    let owners = teams.into_iter().map(Some).chain([None]);
    let entries = owners.flat_map(|team| {
        let own = |all: &[Entry]| all.iter().filter(|it| it.team() == team).cloned().collect();
        let has_refusal = with_refusals.contains(&team);
        Settlement { plan, peers: &peers, refusals, phase, team, has_refusal }
            .entries(own(&wanted), own(stored))
    });
    entries.collect()
}

/// All that decides about one owner's entries in one phase.
struct Settlement<'a> {
    plan: &'a Plan,
    peers: &'a [&'a Announcement],
    refusals: &'a Refusals,
    phase: Phase,
    team: Option<&'a str>,
    /// Whether one of its chains is left out of a shared entry.
    has_refusal: bool,
}

impl Settlement<'_> {
    fn entries(&self, wanted: Vec<Entry>, mut stored: Vec<Entry>) -> Vec<Entry> {
        let may_replace = !self.has_refusal
            && wanted.iter().all(|entry| self.can_add(entry))
            && self.replicas_agree()
            && self.is_other_phase_settled();
        if self.is_moving() {
            if let Some(detours) = self.detours(&wanted).filter(|_| may_replace) {
                return detours;
            }
            // Beside a detour, a usual path could make one of its patches again.
            if stored.iter().any(Entry::is_detour) {
                return stored;
            }
        } else if may_replace {
            return wanted;
        }
        for entry in &mut stored {
            entry.path = entry.usual_path().to_owned();
        }
        self.widened(wanted, &stored)
    }

    /// Whether every replica wants this very entry, and the API server has not refused it.
    fn can_add(&self, entry: &Entry) -> bool {
        let digest = self.plan.announcement.paths.get(&entry.path);
        self.peers.iter().all(|peer| peer.paths.get(&entry.path) == digest)
            && !self.refusals.contains_key(&entry.path)
    }

    fn replicas(&self) -> impl Iterator<Item = &Announcement> {
        self.peers.iter().copied().chain([&self.plan.announcement])
    }

    /// Whether they all have the same policies, and none is missing that an entry may be for.
    fn replicas_agree(&self) -> bool {
        let own = &self.plan.announcement;
        !self.plan.selection.loading.iter().any(|name| team_of(name) == self.team)
            && self
                .replicas()
                .all(|replica| replica.is_complete && replica.agrees_with(own, self.team))
    }

    /// The two configurations cannot be written at once, and a check may have moved between them.
    fn is_other_phase_settled(&self) -> bool {
        let other = if self.phase == Phase::Mutate { Phase::Validate } else { Phase::Mutate };
        !self.plan.unsettled.contains(&(self.team.map(str::to_owned), other))
    }

    fn is_moving(&self) -> bool {
        self.phase == Phase::Mutate && self.replicas().any(|replica| replica.is_moving(self.team))
    }

    /// The same entries on their detours, once every replica answers there.
    fn detours(&self, wanted: &[Entry]) -> Option<Vec<Entry>> {
        let detour = |entry: &Entry| {
            let path = self.plan.detours.get(&entry.path)?.clone();
            Some(Entry { path, ..entry.clone() }).filter(|detour| self.can_add(detour))
        };
        wanted.iter().map(detour).collect()
    }

    /// All that is stored, with whatever can be added to it.
    fn widened(&self, wanted: Vec<Entry>, stored: &[Entry]) -> Vec<Entry> {
        let by_path: BTreeMap<_, _> = stored.iter().map(|entry| (&entry.path, entry)).collect();
        let widened = |entry: Entry| match (by_path.get(&entry.path), self.can_add(&entry)) {
            (Some(stored), true) => Some(entry.widened_by(stored)),
            (Some(stored), false) => Some((*stored).clone()),
            (None, true) => Some(entry),
            (None, false) => None,
        };
        let mut entries: Vec<_> = wanted.into_iter().filter_map(widened).collect();
        // An entry that is no longer wanted stays right after the one that it followed.
        let mut position = 0;
        for entry in stored {
            match entries.iter().position(|kept| kept.path == entry.path) {
                Some(found) => position = found,
                None => entries.insert(position, entry.clone()),
            }
            position += 1;
        }
        entries
    }
}
