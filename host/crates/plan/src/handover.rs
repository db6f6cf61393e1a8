//! Make before break: a version that leaves a path goes on judging there, as a retiree, until what
//! was added before its removal is live.
//!
//! Nothing says whether two edits belong together, as the halves of a rename do, so a retiree waits
//! for every earlier addition of its owner. The price is that an addition that is stuck also holds
//! up removals. Retirees could then pile up, so their number is capped.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tollgate_api::config::Mode;

use crate::checkpoint::{Checkpoint, Checkpoints, Waiter};
use crate::progress::Tracker;
use crate::stand_in::StandIn;
use crate::step::{Owner, Placement, Placements, Step};
use crate::surroundings::Moment;
use crate::version::Version;

/// How long a path that nothing needs still answers, since some API server may lag behind.
pub(crate) const GRACE_PERIOD: Duration = Duration::from_secs(60);
/// The most old versions of one policy that judge on one path.
const MAX_OF_A_POLICY: usize = 2;
/// An owner may have this many old versions, and two more for each of its policies.
const SPARE_FOR_AN_OWNER: usize = 4;

/// A version that judges on a path that is no longer its own.
#[derive(Clone, Debug, PartialEq)]
pub struct Retiring {
    pub version: Arc<Version>,
    pub path: String,
    /// The policies that are not live yet. With none, it stays only while its path is called.
    pub awaited: Vec<Arc<str>>,
    /// False for a mutator whose patch another version makes.
    pub patches: bool,
    /// Whether a webhook that was registered by hand still calls the path, which has been vacated.
    pub needs_registering: bool,
}

struct Retiree {
    /// Its mode is weakened for good once nothing that it waits for enforces.
    version: Arc<Version>,
    path: String,
    checkpoint: Arc<Checkpoint>,
    /// The policies that may have taken its place, live or not.
    successors: BTreeSet<Arc<str>>,
    /// Whether it was renamed or moved, as opposed to deleted.
    has_moved: bool,
    patches: bool,
    /// How long it was the current version.
    served_for: Duration,
    retired_at: Moment,
    /// When it last had something to wait for.
    needed_at: Moment,
}

#[derive(Default)]
pub(crate) struct Handover {
    /// The oldest first.
    retirees: Vec<Retiree>,
    checkpoints: Checkpoints,
    /// When each path last had an entry.
    registered_at: HashMap<String, Moment>,
    /// The most policies that each owner has had since it last had no retiree.
    peaks: BTreeMap<Owner, usize>,
}

/// A placement that the new selection lacks.
pub(crate) struct Departure<'a> {
    pub placement: &'a Placement,
    pub served_for: Duration,
}

impl Handover {
    /// Call it first in each step.
    pub fn note_entries(&mut self, step: &Step) {
        self.registered_at.extend(step.entries.iter().map(|entry| (entry.path.clone(), step.now)));
        self.registered_at.retain(|path, registered_at| {
            let called_at = step.calls.last_call(path).unwrap_or_default();
            step.now < called_at.max(*registered_at) + GRACE_PERIOD
        });
    }

    /// Replaces the retirees with these stand-ins, each of which waits for itself to be live. An
    /// earlier stand-in stays while its version does, as some API server may still call its entry.
    pub fn start_with(&mut self, stand_ins: &[StandIn], step: &Step) {
        let mut all = stand_ins.to_vec();
        for Retiree { version, path, .. } in std::mem::take(&mut self.retirees) {
            let current = step.current.get(&version.name).filter(|it| it.version == version);
            if let Some(placement) = current
                && !stand_ins.iter().any(|it| it.placement == *placement && it.path == path)
            {
                all.push(StandIn { placement: placement.clone(), path, patches: false });
            }
        }
        for StandIn { placement, path, patches } in all {
            self.retirees.push(Retiree {
                checkpoint: self.checkpoints.only(&placement),
                successors: [placement.version.name.clone()].into(),
                version: placement.version,
                path,
                has_moved: true,
                patches,
                served_for: Duration::MAX,
                retired_at: step.now,
                needed_at: step.now,
            });
        }
    }

    /// Takes note of a new selection. `before` is what the last one placed.
    pub fn follow(
        &mut self,
        before: &Placements,
        departures: &[Departure],
        step: &Step,
        tracker: &Tracker,
    ) {
        let retirees = &self.retirees;
        self.peaks
            .retain(|owner, _| retirees.iter().any(|it| it.version.team() == owner.as_deref()));
        let departing = departures.iter().map(|each| &each.placement.version);
        let versions = departing.chain(self.retirees.iter().map(|each| &each.version));
        let owners: BTreeSet<_> = versions.map(|version| version.owner()).collect();
        for owner in owners {
            let checkpoint = self.checkpoints.take(&owner, step, tracker);
            let is_own = |version: &Version| version.team() == owner.as_deref();
            for retiree in self.retirees.iter_mut().filter(|each| is_own(&each.version)) {
                retiree.replace_successors(&checkpoint, step);
                // A checkpoint passes over what could not load. It must not release the stand-in of
                // such a policy, or the entry would allow all that the policy is there to judge.
                if let Some(placement) = retiree.still_unavailable(step) {
                    retiree.checkpoint = self.checkpoints.only(placement);
                }
            }
            for departure in departures.iter().filter(|each| is_own(&each.placement.version)) {
                for path in departure.placement.paths() {
                    self.retire(departure, path, &checkpoint, step, tracker);
                }
            }
            let count = before.values().filter(|each| is_own(&each.version)).count();
            let peak = self.peaks.entry(owner.clone()).or_default();
            *peak = count.max(*peak);
            let limit = 2 * *peak + SPARE_FOR_AN_OWNER;
            self.cap(owner.as_deref(), limit);
        }
    }

    /// The retired mutators of one owner that still patch.
    pub fn patching(&self, team: Option<&str>) -> Vec<(Arc<Version>, String)> {
        let patching = self.retirees.iter().filter(|it| it.patches && it.version.team() == team);
        patching.map(|retiree| (retiree.version.clone(), retiree.path.clone())).collect()
    }

    /// Has the retirees on these paths make no more patches. They may still deny.
    pub fn stop_patching(&mut self, is_meant: impl Fn(&Version, &str) -> bool) {
        for retiree in self.retirees.iter_mut().filter(|each| is_meant(&each.version, &each.path)) {
            retiree.patches = false;
        }
    }

    /// Lets go of the retirees that are no longer needed, and returns the rest.
    pub fn advance(&mut self, step: &Step, tracker: &Tracker) -> Vec<Retiring> {
        let held: Vec<_> =
            self.retirees.iter().map(|it| (it.version.owner(), it.checkpoint.clone())).collect();
        self.checkpoints.update(&held, step, tracker);
        if self.retirees.is_empty() {
            return Vec::new();
        }
        let occupied: BTreeSet<_> = step.current.values().flat_map(Placement::paths).collect();
        let validators = self.retirees.iter().filter(|each| !each.version.mutates());
        let with_old_validators: BTreeSet<_> = validators.map(|it| it.version.owner()).collect();
        let mut retiring = Vec::new();
        self.retirees.retain_mut(|retiree| {
            let awaited = self.checkpoints.awaited(retiree.waiter(), &retiree.checkpoint, step);
            // An old validator may insist on the patch of an old mutator.
            retiree.patches &= with_old_validators.contains(&retiree.version.owner())
                || retiree.is_patch_needed(&awaited, step);
            let is_vacated = !occupied.contains(&retiree.path);
            let had_entry = self.registered_at.contains_key(&retiree.path);
            let still = retiree.advance(awaited, is_vacated, had_entry, step);
            retiring.extend(still.clone());
            still.is_some()
        });
        retiring
    }

    fn retire(
        &mut self,
        &Departure { placement, served_for }: &Departure,
        path: &str,
        checkpoint: &Arc<Checkpoint>,
        step: &Step,
        tracker: &Tracker,
    ) {
        let version = &placement.version;
        let stays = step.current.get(&version.name).is_some_and(|now| now.answers_on(path));
        let had_entry = self.registered_at.contains_key(path);
        let may_be_called = had_entry
            || path == placement.entry_path
            || step.calls.last_call(path).is_some()
            || step.neighbours.entries().is_none();
        let waiter = Waiter { version, path };
        let successors: BTreeSet<_> = checkpoint.names(waiter).cloned().collect();
        // Where the entry is not known, an edit takes effect at once, as its author expects.
        if (stays && !had_entry) || !may_be_called || successors.is_empty() {
            return;
        }
        let is_earlier = |it: &&mut Retiree| it.version.name == version.name && it.path == path;
        let mut earlier = self.retirees.iter_mut().filter(is_earlier);
        if let Some(last) = earlier.nth(MAX_OF_A_POLICY - 1) {
            // With no room for this version, the one before it does its waiting.
            last.checkpoint = checkpoint.clone();
            last.successors.extend(successors);
            last.patches = version.mutates() && !stays;
            return;
        }
        let has_moved = checkpoint.additions(waiter).any(|successor| {
            let other = &successor.version;
            (other.name == version.name || other.spec.module == version.spec.module)
                && !tracker.is_called(successor, step)
        });
        self.retirees.push(Retiree {
            version: version.clone(),
            path: path.to_owned(),
            checkpoint: checkpoint.clone(),
            successors,
            has_moved,
            patches: version.mutates() && !stays,
            served_for,
            retired_at: step.now,
            needed_at: step.now,
        });
    }

    /// Drops the versions that served the shortest time, until the owner has no more than `limit`.
    fn cap(&mut self, team: Option<&str>, limit: usize) {
        let is_counted = |it: &Retiree| it.version.team() == team && it.served_for != Duration::MAX;
        loop {
            let counted = || self.retirees.iter().filter(|each| is_counted(each));
            let names = counted().map(|each| (&each.version.name, &each.version.revision));
            if names.collect::<BTreeSet<_>>().len() <= limit {
                return;
            }
            let briefest = counted().rev().min_by_key(|each| each.served_for);
            let briefest = briefest.expect("there are more than the limit");
            let version = briefest.version.clone();
            let checkpoint = briefest.checkpoint.clone();
            self.retirees.retain(|each| each.version != version);
            // An earlier name of the same check is likely among the newer half, which therefore do
            // its waiting. The older half are left to finish, and make room.
            let newer = self.retirees.iter_mut().filter(|each| is_counted(each)).skip(limit / 2);
            for retiree in newer.filter(|each| each.checkpoint.number < checkpoint.number) {
                retiree.checkpoint = checkpoint.clone();
            }
        }
    }
}

impl Retiree {
    fn waiter(&self) -> Waiter<'_> {
        Waiter { version: &self.version, path: &self.path }
    }

    /// The current placement of its name, if neither that version nor this one could load.
    fn still_unavailable<'a>(&self, step: &Step<'a>) -> Option<&'a Placement> {
        let current = step.current.get(&self.version.name)?;
        (!self.version.is_available() && !current.version.is_available()).then_some(current)
    }

    /// What replaces a successor is a successor too.
    fn replace_successors(&mut self, latest: &Checkpoint, step: &Step) {
        let count = self.successors.len();
        self.successors.retain(|name| step.current.contains_key(name));
        if self.successors.len() < count {
            let added: Vec<_> = latest.names(self.waiter()).cloned().collect();
            self.successors.extend(added);
        }
    }

    /// Whether a mutator that may replace it has yet to be called, or a peer still has it.
    fn is_patch_needed(&self, awaited: &[Arc<str>], step: &Step) -> bool {
        let may_mutate = |name| step.current.get(name).is_none_or(|it| it.version.mutates());
        awaited.is_empty()
            || awaited.iter().any(|name| may_mutate(name) || step.selection.loading.contains(name))
            || step.peers.iter().any(|it| it.entry_path(&self.version.name) == Some(&self.path))
    }

    /// None once it can go. `had_entry` says that its path is registered, or was of late.
    fn advance(
        &mut self,
        awaited: Vec<Arc<str>>,
        is_vacated: bool,
        had_entry: bool,
        step: &Step,
    ) -> Option<Retiring> {
        let is_by_hand = step.neighbours.is_by_hand(self.version.spec.phase);
        let current = step.current.get(&self.version.name);
        let is_back =
            current.is_some_and(|it| it.version == self.version && it.answers_on(&self.path));
        // With no entry at all, as in a pause, nothing is called that could lapse.
        let is_nothing_called =
            !is_by_hand && step.neighbours.entries().is_some_and(<[_]>::is_empty);
        if is_back || is_nothing_called {
            return None;
        }
        if !awaited.is_empty() {
            self.needed_at = step.now;
        }
        // A call to a path that has lost its entry comes from an API server that is behind.
        let called_at = step.calls.last_call(&self.path);
        let has_lost_entry = had_entry && !step.is_registered(&self.path);
        let is_in_grace_period = is_vacated
            && if is_by_hand { self.has_moved } else { has_lost_entry }
            && step.now < self.needed_at.max(called_at.unwrap_or_default()) + GRACE_PERIOD;
        let successors = self.successors.iter().filter(|_| is_in_grace_period);
        let mode = strictest_mode(awaited.iter().chain(successors), step)?;
        self.version = self.version.no_stricter_than(mode);
        Some(Retiring {
            version: self.version.clone(),
            path: self.path.clone(),
            awaited,
            patches: self.patches,
            needs_registering: is_by_hand && is_vacated && called_at > Some(self.retired_at),
        })
    }
}

/// The strictest mode among these policies. One that has yet to load may enforce.
pub(crate) fn strictest_mode<'a>(
    names: impl Iterator<Item = &'a Arc<str>>,
    step: &Step,
) -> Option<Mode> {
    let mode = |name: &Arc<str>| match step.selection.loading.contains(name) {
        true => Some(Mode::Enforce),
        false => step.current.get(name).map(|placement| placement.version.spec.strictest_mode()),
    };
    names.filter_map(mode).min()
}
