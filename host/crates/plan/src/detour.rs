//! A detour is a second path for a mutating entry, which is named after the entry's members and
//! never has any others.
//!
//! Whichever replica answers, a configuration of detours therefore runs each mutator once. The leader
//! writes one when a mutator [moves](crate::moves). Once every API server has it, nothing calls the
//! usual paths, so the replicas change those at leisure, and the leader then writes them again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tollgate_api::config::{Phase, team_of};
use tollgate_api::digest::Digest;

use crate::entry::{DETOUR_PATHS, Entry};
use crate::layout::{Layout, Style};
use crate::step::{Owner, Step};
use crate::surroundings::{Moment, SETTLING};
use crate::version::Version;

/// How long a detour that is neither wanted nor registered still answers. The leader may be writing
/// it, or some API server may not have seen it go.
const LINGERING: Duration = Duration::from_secs(10);
/// The most sets of detours that one owner has beside the wanted one, however fast it is edited.
const MAX_LINGERING: usize = 16;

/// The path of each detour, by the usual path of its entry.
pub(crate) type DetourPaths = BTreeMap<String, String>;

#[derive(Default)]
pub(crate) struct Detours {
    /// The paths for the current layout, of the owners that have use for them.
    pub paths: DetourPaths,
    /// Each owner's sets of detours, in the order in which they were last needed.
    sets: BTreeMap<Owner, Vec<DetourSet>>,
    /// Since when an owner's stored entries have all been its current detours.
    taken_since: BTreeMap<Owner, Moment>,
}

/// The detours for one arrangement of an owner's mutators.
struct DetourSet {
    members: BTreeMap<String, Vec<Arc<Version>>>,
    needed_at: Moment,
}

impl Detours {
    /// Opens the detours of each owner that is moving on any replica, or that has one registered.
    pub fn update<'a>(&mut self, moving_here: impl Iterator<Item = &'a Owner>, step: &Step) {
        let names = step.peers.iter().flat_map(|peer| peer.announcement.moving.keys());
        let registered = step.entries.iter().filter(|entry| entry.is_detour()).map(Entry::team);
        let teams = names.map(|name| team_of(name)).chain(registered);
        let owners: BTreeSet<Owner> =
            teams.map(|team| team.map(str::to_owned)).chain(moving_here.cloned()).collect();
        self.paths.clear();
        let taken_since = std::mem::take(&mut self.taken_since);
        for owner in &owners {
            let team = owner.as_deref();
            let mut members = BTreeMap::new();
            for (usual_path, versions) in members_by_entry(&step.selection.layout, team) {
                let path = path_for(usual_path, &versions);
                self.paths.insert(usual_path.to_owned(), path.clone());
                members.insert(path, versions);
            }
            let mut stored = step.mutating_entries(team).peekable();
            if stored.peek().is_some() && stored.all(|entry| members.contains_key(&entry.path)) {
                let since = taken_since.get(owner).copied().unwrap_or(step.now);
                self.taken_since.insert(owner.clone(), since);
            }
            let sets = self.sets.entry(owner.clone()).or_default();
            sets.retain(|set| !set.members.keys().eq(members.keys()));
            // It is needed until the next step, however far off that is.
            sets.push(DetourSet { members, needed_at: Moment::MAX });
        }
        self.sets.retain(|owner, sets| {
            let wanted = owners.contains(owner).then(|| sets.pop()).flatten();
            for set in sets.iter_mut() {
                let is_registered =
                    step.entries.iter().any(|it| set.members.contains_key(&it.path))
                        && set.members.keys().all(|path| step.is_registered(path));
                set.needed_at =
                    if is_registered { Moment::MAX } else { set.needed_at.min(step.now) };
            }
            sets.retain(|set| step.now < set.needed_at.saturating_add(LINGERING));
            sets.sort_by_key(|set| set.needed_at);
            sets.drain(..sets.len().saturating_sub(MAX_LINGERING));
            sets.extend(wanted);
            !sets.is_empty()
        });
    }

    /// Whether every API server calls the owner's current detours, and so none of its usual paths.
    pub fn are_taken(&self, owner: &Owner, now: Moment) -> bool {
        self.taken_since.get(owner).is_some_and(|since| now >= *since + SETTLING)
    }

    pub fn is_empty(&self) -> bool {
        self.sets.is_empty()
    }

    /// The members of each detour that answers, as they last were.
    pub fn members(&self) -> BTreeMap<&String, &Vec<Arc<Version>>> {
        self.sets.values().flatten().flat_map(|set| &set.members).collect()
    }

    /// The entries that would lead to the current detours.
    pub fn entries(&self, layout: &Layout) -> Vec<Entry> {
        let has_detour = |path: &str| self.paths.contains_key(path);
        let entries = layout.entries_for(Style::Shared, |chain| has_detour(chain.entry_path()));
        entries.into_iter().map(|it| Entry { path: self.paths[&it.path].clone(), ..it }).collect()
    }
}

fn members_by_entry<'a>(
    layout: &'a Layout,
    team: Option<&str>,
) -> BTreeMap<&'a str, Vec<Arc<Version>>> {
    let mut members = BTreeMap::<_, Vec<_>>::new();
    for (version, chain) in layout.placed() {
        if chain.phase == Phase::Mutate && version.team() == team {
            members.entry(chain.entry_path()).or_default().push(version.clone());
        }
    }
    members
}

fn path_for(usual_path: &str, members: &[Arc<Version>]) -> String {
    let names: BTreeSet<_> = members.iter().map(|version| &*version.name).collect();
    let digest = Digest::of(Vec::from_iter(names).join("\n")).short();
    format!("{DETOUR_PATHS}{digest}{usual_path}")
}
