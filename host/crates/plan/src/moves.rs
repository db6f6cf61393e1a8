//! A mutation is applied once, even while it moves from one entry to another.
//!
//! The API server calls each entry by itself, and each call may go to another replica. If replicas
//! changed over one by one, an object would be patched on both entries or on neither. So on the
//! usual paths every replica goes on patching as before, and the leader changes over for all of them
//! in one write, by pointing the entries at [detours](crate::detour).
//!
//! Nothing says which new mutator replaces which old one. So any edit in which some of an owner's
//! mutators come and others go is a move, unless it all happens on one entry. Mutators that
//! come during a move join it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tollgate_api::config::team_of;

use crate::handover::{Handover, Retiring, strictest_mode};
use crate::progress::Tracker;
use crate::stand_in::StandIn;
use crate::step::{Owner, Placement, Placements, Step};
use crate::version::Version;

#[derive(Default)]
pub(crate) struct Moves(BTreeMap<Owner, Move>);

#[derive(Default)]
struct Move {
    /// The mutators that do not patch on their usual path yet.
    held: BTreeSet<Arc<str>>,
    /// The versions that patch in their place, each with its path.
    kept: Vec<(Arc<Version>, String)>,
}

impl Moves {
    /// Replaces the moves with those that a starting replica finds under way.
    pub fn start_with(&mut self, stand_ins: &mut [StandIn], step: &Step) {
        self.0.clear();
        for stand_in in stand_ins.iter_mut().filter(|each| each.patches && step.can_detour()) {
            let version = &stand_in.placement.version;
            let own = self.0.entry(version.owner()).or_default();
            own.held.insert(version.name.clone());
            own.kept.push((version.clone(), stand_in.path.clone()));
            stand_in.patches = false;
        }
    }

    /// Takes note of a new selection, after the handover has. `before` is what the last one placed.
    pub fn follow(
        &mut self,
        before: &Placements,
        handover: &mut Handover,
        step: &Step,
        tracker: &Tracker,
    ) {
        let gone = mutators_only_in(before, step.current);
        let new = mutators_only_in(step.current, before);
        // What never patched must not begin to as a retiree.
        for placement in gone.iter().filter(|each| self.holds(&each.version)) {
            handover.stop_patching(|version, path| {
                version.name == placement.version.name && path == placement.entry_path
            });
        }
        for owner in new.iter().map(|each| each.version.owner()).collect::<BTreeSet<_>>() {
            let team = owner.as_deref();
            let is_own = |placement: &&Placement| placement.version.team() == team;
            let coming: Vec<_> = new.iter().copied().filter(is_own).collect();
            let going: Vec<_> = gone.iter().copied().filter(is_own).collect();
            let mut patching = handover.patching(team);
            patching.retain(|(version, _)| going.iter().all(|it| it.version.name != version.name));
            let unheld = going.iter().filter(|each| !self.holds(&each.version));
            patching.extend(unheld.map(|each| (each.version.clone(), each.entry_path.clone())));
            let is_under_way = self.0.contains_key(&owner);
            if going.is_empty() && patching.is_empty() && !is_under_way {
                continue;
            }
            // A mutator that was added a moment ago may be a replacement too.
            let pending = step.current.values().filter(is_own).filter(|placement| {
                placement.version.mutates() && !tracker.is_live(&placement.version.name)
            });
            let paths = pending.chain(coming.iter().copied()).map(|each| &each.entry_path);
            let paths: BTreeSet<_> = paths.chain(patching.iter().map(|(_, path)| path)).collect();
            if step.can_detour() && (paths.len() > 1 || is_under_way) {
                handover.stop_patching(|version, _| version.team() == team);
                let own = self.0.entry(owner.clone()).or_default();
                own.held.extend(coming.iter().map(|each| each.version.name.clone()));
                own.kept.extend(patching);
            } else {
                handover.stop_patching(|_, path| coming.iter().any(|each| each.answers_on(path)));
            }
        }
    }

    /// Ends the moves of the owners whose detours every API server has taken.
    pub fn advance(&mut self, has_changed_over: impl Fn(&Owner) -> bool, step: &Step) {
        self.0.retain(|owner, own| {
            let is_own = |name: &&Arc<str>| team_of(name) == owner.as_deref();
            let is_mutator =
                |name: &Arc<str>| step.current.get(name).is_some_and(|it| it.version.mutates());
            own.held.retain(is_mutator);
            let mutators = step.current.keys().filter(is_own).filter(|name| is_mutator(name));
            let successors = mutators.chain(step.selection.loading.iter().filter(is_own));
            // With no mutator left to move to, the old ones were only deleted.
            let Some(any_successor) = strictest_mode(successors, step) else { return false };
            // `mode: audit` takes effect at once.
            let mode = strictest_mode(own.held.iter(), step).unwrap_or(any_successor);
            for (version, _) in &mut own.kept {
                let current = step.current.get(&version.name);
                let mode =
                    current.map_or(mode, |placement| placement.version.spec.strictest_mode());
                *version = version.no_stricter_than(mode);
            }
            step.can_detour() && !has_changed_over(owner)
        });
    }

    pub fn owners(&self) -> impl Iterator<Item = &Owner> {
        self.0.keys()
    }

    /// The mutators that must not patch on their usual paths.
    pub fn held(&self) -> impl Iterator<Item = &Arc<str>> {
        self.0.values().flat_map(|own| &own.held)
    }

    fn holds(&self, version: &Version) -> bool {
        self.0.get(&version.owner()).is_some_and(|own| own.held.contains(&version.name))
    }

    /// The old versions that patch until their owner's move ends.
    pub fn kept(&self) -> impl Iterator<Item = Retiring> {
        self.0.values().flat_map(|own| {
            own.kept.iter().map(|(version, path)| Retiring {
                version: version.clone(),
                path: path.clone(),
                awaited: own.held.iter().cloned().collect(),
                patches: true,
                needs_registering: false,
            })
        })
    }

    /// Each name that is moving, with the path on which its patch is made. For one that has been
    /// renamed, that is a guess.
    pub fn announced(&self) -> BTreeMap<String, String> {
        let mut moving = BTreeMap::new();
        for Move { held, kept } in self.0.values() {
            let renamed = kept.iter().find(|(version, _)| !held.contains(&version.name));
            let guess = renamed.map(|(_, path)| path.clone()).unwrap_or_default();
            moving.extend(held.iter().map(|name| (name.to_string(), guess.clone())));
            moving.extend(kept.iter().map(|(it, path)| (it.name.to_string(), path.clone())));
        }
        moving
    }
}

/// The mutators of `one` that `other` does not have on the same entry, in any version.
fn mutators_only_in<'a>(one: &'a Placements, other: &Placements) -> Vec<&'a Placement> {
    let is_in_other = |placement: &Placement| {
        let namesake = other.get(&placement.version.name);
        namesake.is_some_and(|it| it.version.mutates() && it.entry_path == placement.entry_path)
    };
    one.values().filter(|each| each.version.mutates() && !is_in_other(each)).collect()
}
