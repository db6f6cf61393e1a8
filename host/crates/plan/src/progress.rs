//! How far each policy has come on its way to being live.
//!
//! A version is live once every replica serves it and the API server calls it. Nothing reports
//! when an API server has read a configuration, so a version must stay in place for [`SETTLING`].

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

use tollgate_api::config::Phase;

use crate::announcement::Announcement;
use crate::detour::DetourPaths;
use crate::entry::Entry;
use crate::step::{Change, Owner, Peer, Placement, Step};
use crate::surroundings::{Moment, SETTLING, Webhooks};

#[derive(Clone, Debug, PartialEq, Eq)]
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
    pub progress: Arc<BTreeMap<Arc<str>, Progress>>,
    /// The current placements. It has the same names as `progress`.
    tracked: BTreeMap<Arc<str>, Tracked>,
    /// The paths of those.
    paths: HashMap<String, OpenPath>,
    /// Each stored entry, with when it last changed.
    entries: HashMap<String, (Entry, Moment)>,
    detours: DetourPaths,
    /// The mutators that some replica keeps from patching on their usual path.
    moving: BTreeSet<String>,
    circumstances: Circumstances,
}

struct Tracked {
    placement: Placement,
    placed_at: Moment,
    /// Since when it has been on every replica, with an entry.
    in_place_since: Option<Moment>,
    /// What [`Tracker::is_registered`] said, until an entry, a detour or a move changes.
    is_registered: Option<bool>,
    /// Whether its progress can change only with time, until that or the circumstances change.
    is_assessed: bool,
}

struct OpenPath {
    /// When it was first served. None for a policy's own path that was there at the start, which is
    /// taken to be registered.
    since: Option<Moment>,
    placements: usize,
}

/// What every placement's progress depends on, besides its registration and its calls.
#[derive(Default, PartialEq)]
struct Circumstances {
    peers: Vec<(String, Announcement)>,
    paused: Vec<Phase>,
    is_by_hand: bool,
}

impl Tracker {
    /// Takes note of a new selection. Call [`Self::update`] next.
    pub fn follow(&mut self, change: &Change, step: &Step, is_starting: bool) {
        for placement in &change.new {
            let name = &placement.version.name;
            let earlier = self.tracked.get(name).filter(|it| it.placement == *placement);
            let tracked = Tracked {
                placement: placement.clone(),
                placed_at: earlier.map_or(step.now, |it| it.placed_at),
                in_place_since: earlier.and_then(|it| it.in_place_since),
                is_registered: None,
                is_assessed: false,
            };
            self.tracked.insert(name.clone(), tracked);
            Arc::make_mut(&mut self.progress).insert(name.clone(), Progress::Unregistered);
            for path in placement.paths() {
                let is_presumed_registered = is_starting && *path == placement.version.path;
                let since = (!is_presumed_registered).then_some(step.now);
                let opened = OpenPath { since, placements: 0 };
                self.paths.entry(path.clone()).or_insert(opened).placements += 1;
            }
        }
        for placement in &change.gone {
            let name = &placement.version.name;
            if !step.current.contains_key(name) {
                self.tracked.remove(name);
                Arc::make_mut(&mut self.progress).remove(name);
            }
            for path in placement.paths() {
                match self.paths.get_mut(path) {
                    Some(open) if open.placements > 1 => open.placements -= 1,
                    _ => drop(self.paths.remove(path)),
                }
            }
        }
    }

    /// `own_moving` is what this replica announces as moving.
    pub fn update<'a>(
        &mut self,
        step: &'a Step,
        detours: &DetourPaths,
        own_moving: impl Iterator<Item = &'a String>,
    ) {
        let peers_moving = step.peers.iter().flat_map(|peer| peer.announcement.moving.keys());
        let moving = own_moving.chain(peers_moving).cloned().collect();
        let has_registration_changed =
            self.note_entries(step) || moving != self.moving || *detours != self.detours;
        self.moving = moving;
        self.detours = detours.clone();
        let circumstances = Circumstances::of(step);
        let must_assess_all = has_registration_changed || circumstances != self.circumstances;
        self.circumstances = circumstances;

        let mut all = std::mem::take(&mut self.tracked);
        let mut changed = Vec::new();
        for (tracked, (name, before)) in all.values_mut().zip(self.progress.iter()) {
            if has_registration_changed {
                tracked.is_registered = None;
            }
            let mut progress = if must_assess_all || !tracked.is_assessed {
                self.assess(tracked, step)
            } else if *before == Progress::Settling {
                Progress::Settling
            } else {
                continue;
            };
            if progress != Progress::Settling {
                tracked.in_place_since = None;
            } else if step.now >= *tracked.in_place_since.get_or_insert(step.now) + SETTLING {
                progress = Progress::Live;
            }
            if progress != *before {
                changed.push((name.clone(), progress));
            }
        }
        self.tracked = all;
        if !changed.is_empty() {
            Arc::make_mut(&mut self.progress).extend(changed);
        }
    }

    pub fn is_live(&self, name: &str) -> bool {
        self.progress.get(name) == Some(&Progress::Live)
    }

    /// When a current placement was made.
    pub fn placed_at(&self, placement: &Placement) -> Option<Moment> {
        let tracked = self.tracked.get(&placement.version.name)?;
        (tracked.placement == *placement).then_some(tracked.placed_at)
    }

    /// Whether one of its paths has been called since this replica began to serve that path.
    pub fn is_called(&self, placement: &Placement, step: &Step) -> bool {
        placement.paths().any(|path| match self.paths.get(path).map(|open| &open.since) {
            Some(Some(opened_at)) => step.calls.last_call(path) >= Some(*opened_at),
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
    pub fn unsettled(&self, now: Moment) -> Vec<(Owner, Phase)> {
        let mut unsettled = Vec::new();
        for (Tracked { placement, .. }, progress) in
            self.tracked.values().zip(self.progress.values())
        {
            if *progress == Progress::Live || self.is_settled(placement, now) {
                continue;
            }
            let version = &placement.version;
            let part = (version.owner(), version.spec.phase);
            if !unsettled.contains(&part) {
                unsettled.push(part);
            }
        }
        unsettled
    }

    /// Its progress, but `Settling` for any that has an entry.
    fn assess(&self, tracked: &mut Tracked, step: &Step) -> Progress {
        let placement = &tracked.placement;
        let phase = placement.version.spec.phase;
        // Where webhooks are registered by hand, any step may bring the first call.
        tracked.is_assessed = !step.neighbours.is_by_hand(phase);
        let lacking = step.peers.iter().filter(|peer| !peer.serves(placement));
        let lacking: Vec<_> = lacking.map(describe).collect();
        if !lacking.is_empty() {
            Progress::Missing(lacking)
        } else if step.neighbours.paused.contains(&phase) {
            Progress::Paused
        } else if step.neighbours.is_by_hand(phase) {
            if self.is_called(placement, step) { Progress::Live } else { Progress::Uncalled }
        } else if *tracked.is_registered.get_or_insert_with(|| self.is_registered(placement, step))
        {
            Progress::Settling
        } else {
            Progress::Unregistered
        }
    }

    /// Returns whether any has come, gone or changed.
    fn note_entries(&mut self, step: &Step) -> bool {
        let mut known = std::mem::take(&mut self.entries);
        let mut is_any_new = false;
        for entry in step.entries {
            let unchanged = known.remove(&entry.path).filter(|(earlier, _)| earlier == entry);
            is_any_new |= unchanged.is_none();
            let noted = unchanged.unwrap_or_else(|| (entry.clone(), step.now));
            self.entries.insert(entry.path.clone(), noted);
        }
        is_any_new || !known.is_empty()
    }
}

impl Circumstances {
    fn of(step: &Step) -> Self {
        let peers = step.peers.iter().map(|peer| (peer.pod.to_owned(), peer.announcement.clone()));
        Self {
            peers: peers.collect(),
            paused: step.neighbours.paused.clone(),
            is_by_hand: step.neighbours.webhooks == Webhooks::ByHand,
        }
    }
}

fn describe(peer: &Peer) -> String {
    match peer.announcement.is_cut_off {
        true => format!("{} (ready, but cut off from the API server)", peer.pod),
        false => peer.pod.to_owned(),
    }
}
