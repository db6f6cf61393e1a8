//! What a retiree waits for: that its owner's policies, as they were when it retired or at any later
//! time, have all been live.
//!
//! It does not wait for the current versions, since a policy that is edited twice a second is never
//! live. An older version counts too, once each peer has been seen with it and it has had an entry.
//! A peer that has moved on since then keeps that version as a retiree for as long as it is needed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use tollgate_api::config::{Phase, team_of};

use crate::join::LONGEST_LAG;
use crate::progress::Tracker;
use crate::step::{Owner, Peer, Placement, Step};
use crate::surroundings::{Moment, SETTLING};
use crate::version::Version;

/// How many checkpoints of an owner are kept, beside the one that each retiree holds.
const RECENT: usize = 64;

/// The policies of one owner that were not live at one time.
pub(crate) struct Checkpoint {
    /// Of two, the later has the higher number.
    pub number: u64,
    pending: Vec<Placement>,
    /// Those that had yet to load. Only a later checkpoint can say what became of them.
    loading: Vec<Arc<str>>,
}

#[derive(Default)]
pub(crate) struct Checkpoints {
    taken: u64,
    recent: BTreeMap<Owner, VecDeque<Arc<Checkpoint>>>,
    evidence: HashMap<Placement, Evidence>,
}

/// What is known of a placement that some checkpoint names.
struct Evidence {
    first_named_at: Moment,
    /// The revision of its name that each peer had then.
    first_revisions: BTreeMap<String, Option<String>>,
    /// The peers that have been seen with it.
    seen_on: BTreeSet<String>,
    in_place_since: Option<Moment>,
    has_been_live: bool,
}

/// A retiree's version and path.
#[derive(Clone, Copy)]
pub(crate) struct Waiter<'a> {
    pub version: &'a Version,
    pub path: &'a str,
}

impl Checkpoint {
    /// The additions that may take over from a retiree, and so concern it. One call to a path meets
    /// one set of policies, so those on the retiree's own path do not.
    pub fn additions<'a>(&'a self, waiter: Waiter<'a>) -> impl Iterator<Item = &'a Placement> {
        let converts = |version: &Version| version.spec.phase == Phase::Convert;
        self.pending.iter().filter(move |each| {
            !each.answers_on(waiter.path) && converts(&each.version) == converts(waiter.version)
        })
    }

    /// The names of those, and of all that had yet to load.
    pub fn names<'a>(&'a self, waiter: Waiter<'a>) -> impl Iterator<Item = &'a Arc<str>> {
        self.additions(waiter).map(|each| &each.version.name).chain(&self.loading)
    }
}

impl Checkpoints {
    /// Records the owner's state. Call it for each new selection, while the owner has retirees.
    pub fn take(&mut self, owner: &Owner, step: &Step, tracker: &Tracker) -> Arc<Checkpoint> {
        let is_own = |name: &str| team_of(name) == owner.as_deref();
        let pending = step.current.iter().filter(|(name, placement)| {
            is_own(name) && placement.version.is_available() && !tracker.is_live(name)
        });
        self.taken += 1;
        let checkpoint = Arc::new(Checkpoint {
            number: self.taken,
            pending: pending.map(|(_, placement)| placement.clone()).collect(),
            loading: step.selection.loading.iter().filter(|name| is_own(name)).cloned().collect(),
        });
        let recent = self.recent.entry(owner.clone()).or_default();
        // Another owner's edits must not push this one's checkpoints out.
        recent.retain(|old| old.pending != checkpoint.pending || old.loading != checkpoint.loading);
        recent.push_back(checkpoint.clone());
        recent.drain(..recent.len().saturating_sub(RECENT));
        checkpoint
    }

    /// A checkpoint for a stand-in, which waits only for its own version. None that has been taken
    /// so far can release it.
    pub fn only(&self, placement: &Placement) -> Arc<Checkpoint> {
        let pending = vec![placement.clone()];
        Arc::new(Checkpoint { number: self.taken + 1, pending, loading: Vec::new() })
    }

    /// Gathers this step's evidence, and forgets what no retiree needs. `held` is the owner and the
    /// checkpoint of each retiree.
    pub fn update(&mut self, held: &[(Owner, Arc<Checkpoint>)], step: &Step, tracker: &Tracker) {
        self.recent.retain(|owner, _| held.iter().any(|(holder, _)| holder == owner));
        let all = held.iter().map(|(_, first)| first).chain(self.recent.values().flatten());
        let mut visited = HashSet::new();
        let distinct = all.filter(|checkpoint| visited.insert(Arc::as_ptr(checkpoint)));
        let mut known = std::mem::take(&mut self.evidence);
        for placement in distinct.flat_map(|checkpoint| &checkpoint.pending) {
            self.evidence.entry(placement.clone()).or_insert_with(|| {
                let mut evidence =
                    known.remove(placement).unwrap_or_else(|| Evidence::new(placement, step));
                evidence.update(placement, step, tracker);
                evidence
            });
        }
    }

    /// The policies that a retiree still waits for, given the checkpoint taken when it retired.
    pub fn awaited(&self, waiter: Waiter, first: &Checkpoint, step: &Step) -> Vec<Arc<str>> {
        let is_open = |placement: &&Placement| !self.evidence[*placement].has_been_live;
        let is_reached = |checkpoint: &Checkpoint| {
            checkpoint.loading.is_empty() && !checkpoint.additions(waiter).any(|it| is_open(&it))
        };
        let recent = self.recent.get(&waiter.version.owner()).into_iter().flatten();
        let later: Vec<_> = recent.filter(|each| each.number >= first.number).collect();
        if is_reached(first) || later.iter().any(|checkpoint| is_reached(checkpoint)) {
            return Vec::new();
        }
        // Once what it waited for has been replaced, any of the latest additions may be the successor.
        let is_current = |it: &Placement| step.current.get(&it.version.name) == Some(it);
        let is_unchanged = first.additions(waiter).filter(is_open).all(is_current)
            && first.loading.iter().all(|name| step.selection.loading.contains(name));
        let shown = later.last().filter(|_| !is_unchanged).map_or(first, |latest| latest);
        let open = shown.additions(waiter).filter(is_open).map(|each| &each.version.name);
        Vec::from_iter(open.chain(&shown.loading).cloned().collect::<BTreeSet<_>>())
    }
}

impl Evidence {
    fn new(placement: &Placement, step: &Step) -> Self {
        let revision = |peer: &Peer| revision_on(peer, placement).map(str::to_owned);
        Self {
            first_named_at: step.now,
            first_revisions: step.peers.iter().map(|it| (it.pod.into(), revision(it))).collect(),
            seen_on: BTreeSet::new(),
            in_place_since: None,
            has_been_live: false,
        }
    }

    fn update(&mut self, placement: &Placement, step: &Step, tracker: &Tracker) {
        // Replicas that each see only some states of a busy file may never have the same one.
        let has_skipped_it = |peer: &Peer| {
            let first = self.first_revisions.get(peer.pod);
            step.now >= self.first_named_at + LONGEST_LAG
                && peer.entry_path(&placement.version.name) == Some(&placement.entry_path)
                && first.is_some_and(|first| first.as_deref() != revision_on(peer, placement))
        };
        let having = step.peers.iter().filter(|it| it.serves(placement) || has_skipped_it(it));
        self.seen_on.extend(having.map(|peer| peer.pod.to_owned()));
        let is_called = match step.neighbours.is_by_hand(placement.version.spec.phase) {
            true => tracker.is_called(placement, step),
            false => tracker.is_registered(placement, step),
        };
        let is_in_place = is_called && step.peers.iter().all(|it| self.seen_on.contains(it.pod));
        self.in_place_since = is_in_place.then(|| self.in_place_since.unwrap_or(step.now));
        let name = &placement.version.name;
        if step.current.get(name) == Some(placement) {
            self.has_been_live = tracker.is_live(name);
        } else {
            self.has_been_live |= self.in_place_since.is_some_and(|at| step.now >= at + SETTLING);
        }
    }
}

fn revision_on<'a>(peer: &Peer<'a>, placement: &Placement) -> Option<&'a str> {
    peer.policies().get(&*placement.version.name).map(|listed| listed.revision)
}
