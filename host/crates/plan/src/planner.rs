//! One replica's state, and the step that takes it from what it can see to what it serves.

use std::collections::BTreeMap;
use std::sync::Arc;

use tollgate_api::config::Phase;

use crate::announcement::{Announcement, Listed, Listing, Roster, Stage};
use crate::configuration::Registration;
use crate::detour::{DetourPaths, Detours};
use crate::entry::Entry;
use crate::handover::{Departure, Handover, Retiring};
use crate::join::{Candidate, LONGEST_LAG, Membership};
use crate::lingering::Lingering;
use crate::moves::Moves;
use crate::progress::{Progress, Tracker};
use crate::routing::{CurrentRoutes, Routes};
use crate::selection::Selection;
use crate::stand_in::Newcomer;
use crate::step::{Change, Owner, Placement, Placements, Step};
use crate::summary::Peers;
use crate::surroundings::{Moment, Surroundings};

/// What stays the same for as long as a replica runs.
pub struct Setup {
    /// Equal among replicas of one release that were started with the same arguments.
    pub basis: String,
    /// None if webhooks are registered by hand.
    pub registration: Option<Registration>,
}

pub struct Planner {
    setup: Setup,
    selection: Arc<Selection>,
    placements: Arc<Placements>,
    /// The part of the announcement that follows from the selection alone.
    selected: Announcement,
    started_at: Option<Moment>,
    /// When the cluster's selected versions last changed, but no later than [`LONGEST_LAG`] after the
    /// start. Otherwise steady edits would keep a new replica waiting for ever.
    loaded_at: Moment,
    membership: Membership,
    has_seen_entries: bool,
    tracker: Tracker,
    handover: Handover,
    moves: Moves,
    detours: Detours,
    routes: CurrentRoutes,
    lingering: Lingering,
}

/// What to serve, and why.
#[derive(Debug, Default)]
pub struct Plan {
    pub selection: Arc<Selection>,
    pub routes: Routes,
    pub progress: Arc<BTreeMap<Arc<str>, Progress>>,
    pub retiring: Vec<Retiring>,
    pub paused: Vec<Phase>,
    /// In full, and without the certificate, which is no matter for planning.
    pub announcement: Announcement,
    /// Why the replica must not be ready yet.
    pub obstacle: Option<String>,
    /// Whether time or a call could change the plan, so that it must be made again soon.
    pub is_in_motion: bool,
    pub(crate) detours: DetourPaths,
    /// The owners and phases in which some policy has no entry that every API server knows of.
    pub(crate) unsettled: Vec<(Owner, Phase)>,
}

impl PartialEq for Plan {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.selection, &other.selection)
            && self.routes == other.routes
            && self.progress == other.progress
            && self.retiring == other.retiring
            && self.paused == other.paused
            && self.announcement == other.announcement
            && self.obstacle == other.obstacle
            && self.is_in_motion == other.is_in_motion
            && self.unsettled == other.unsettled
    }
}

impl Planner {
    pub fn new(setup: Setup) -> Self {
        Self {
            setup,
            selection: Arc::default(),
            placements: Arc::default(),
            selected: Announcement::default(),
            started_at: None,
            loaded_at: Moment::ZERO,
            membership: Membership::Waiting { reason: String::new() },
            has_seen_entries: false,
            tracker: Tracker::default(),
            handover: Handover::default(),
            moves: Moves::default(),
            detours: Detours::default(),
            routes: CurrentRoutes::default(),
            lingering: Lingering::default(),
        }
    }

    pub fn step(&mut self, selection: &Arc<Selection>, around: &Surroundings) -> Plan {
        let Surroundings { neighbours, calls, now, .. } = *around;
        let change = self.select(selection, now);
        let current = self.placements.clone();
        let nobody = Roster::new();
        let peers = Peers::read(neighbours.peers.seen().unwrap_or(&nobody), &self.selected);
        let step = Step::new(selection, &current, neighbours, &peers, calls, now);

        let retiring = self.hand_over(change.as_ref(), &step);
        let needed = self.routes.complete(&step, &retiring, &self.moves, &self.detours);
        let routes = self.lingering.add_to(needed, &step);

        let faults = faults(&step, around);
        let mut announcement = self.announce(&retiring, &faults, &step);
        if self.membership != Membership::Serving {
            self.membership = self.membership.next(&Candidate {
                own: &announcement,
                step: &step,
                tracker: &self.tracker,
                detours: &self.detours.paths,
                faults: &faults,
                loaded_at: self.loaded_at,
                may_wait: self.may_wait(now),
            });
        }
        announcement.stage = self.membership.stage();

        let progress = self.tracker.progress.clone();
        Plan {
            is_in_motion: progress.values().any(|each| *each == Progress::Settling)
                || !self.lingering.is_empty()
                || !retiring.is_empty()
                || !self.detours.is_empty()
                || announcement.stage != Stage::Serving,
            selection: selection.clone(),
            paused: neighbours.paused.clone(),
            obstacle: self.membership.obstacle(),
            detours: self.detours.paths.clone(),
            unsettled: self.tracker.unsettled(now),
            progress,
            routes,
            retiring,
            announcement,
        }
    }

    /// If the selection is new, takes it up, and returns how it differs from the last.
    fn select(&mut self, selection: &Arc<Selection>, now: Moment) -> Option<Change> {
        if Arc::ptr_eq(&self.selection, selection) {
            return None;
        }
        let started_at = *self.started_at.get_or_insert(now);
        let placements = Placement::all_of(&selection.layout);
        let selected = self.setup.announce(selection, &placements);
        if !selected.agrees_with(&self.selected, None) {
            self.loaded_at = now.min(started_at + LONGEST_LAG);
        }
        self.selection = selection.clone();
        self.selected = selected;
        let before = std::mem::replace(&mut self.placements, placements.into());
        let change = Change::between(before, &self.placements);
        self.routes.follow(&change);
        Some(change)
    }

    /// Whether a starting replica still waits for peers that differ from it.
    fn may_wait(&self, now: Moment) -> bool {
        self.membership != Membership::Serving && now < self.loaded_at + LONGEST_LAG
    }

    /// Returns the old versions that must go on judging, the oldest first.
    fn hand_over(&mut self, change: Option<&Change>, step: &Step) -> Vec<Retiring> {
        let is_starting = self.membership != Membership::Serving;
        let sees_entries = step.neighbours.entries().is_some();
        let is_first_sight = sees_entries && !std::mem::replace(&mut self.has_seen_entries, true);
        self.handover.note_entries(step);
        let mut departures = Vec::new();
        if let Some(change) = change {
            departures = self.departures(change, step);
            self.tracker.follow(change, step, is_starting);
        }
        self.track(step);
        if is_starting || is_first_sight {
            let newcomer = Newcomer { step, detours: &self.detours.paths };
            let mut stand_ins = newcomer.stand_ins(self.may_wait(step.now));
            self.moves.start_with(&mut stand_ins, step);
            self.handover.start_with(&stand_ins, step);
        } else if let Some(Change { before, .. }) = change {
            self.handover.follow(before, &departures, step, &self.tracker);
            self.moves.follow(before, &mut self.handover, step, &self.tracker);
        }
        if self.moves.owners().next().is_some() {
            // A move that has just begun, or now ends, changes where its mutators count as live.
            self.moves.advance(|owner| self.detours.are_taken(owner, step.now), step);
            self.track(step);
        }
        let mut retiring = self.handover.advance(step, &self.tracker);
        retiring.extend(self.moves.kept());
        retiring
    }

    fn track(&mut self, step: &Step) {
        self.detours.update(self.moves.owners(), step);
        self.tracker.update(step, &self.detours.paths, self.moves.announced().keys());
    }

    /// Call it before the tracker has seen the new selection.
    fn departures<'a>(&self, change: &'a Change, step: &Step) -> Vec<Departure<'a>> {
        let gone =
            change.gone.iter().filter(|old| step.current.get(&old.version.name) != Some(*old));
        let departure = |placement: &'a Placement| {
            let placed_at = self.tracker.placed_at(placement).unwrap_or_default();
            Departure { placement, served_for: step.now - placed_at }
        };
        gone.map(departure).collect()
    }

    fn announce(
        &self,
        retiring: &[Retiring],
        faults: &BTreeMap<String, String>,
        step: &Step,
    ) -> Announcement {
        let waiting =
            retiring.iter().filter(|it| !it.awaited.is_empty() && step.is_registered(&it.path));
        let mut announcement = Announcement {
            faulting: faults.keys().cloned().collect(),
            retiring: waiting.map(|each| each.version.name.to_string()).collect(),
            moving: self.moves.announced(),
            ..self.selected.clone()
        };
        if !self.detours.paths.is_empty() {
            announcement
                .paths
                .extend(self.setup.entry_digests(&self.detours.entries(&step.selection.layout)));
        }
        announcement
    }
}

impl Setup {
    fn announce(&self, selection: &Selection, placements: &Placements) -> Announcement {
        let listing: Listing = (placements.iter())
            .map(|(name, Placement { version, entry_path })| {
                (&**name, Listed { revision: &version.revision, entry_path: Some(entry_path) })
            })
            .collect();
        let announcement = Announcement {
            paths: self.entry_digests(selection.layout.shared_entries()),
            is_complete: selection.is_complete(),
            basis: self.basis.clone(),
            takes_detours: true,
            ..Announcement::default()
        };
        announcement.with_listing(&listing)
    }

    /// The digest of each entry, by its path.
    fn entry_digests(&self, entries: &[Entry]) -> BTreeMap<String, String> {
        let digest = |entry: &Entry| self.registration.as_ref().map(|each| each.digest(entry));
        entries
            .iter()
            .map(|entry| (entry.path.clone(), digest(entry).unwrap_or_default()))
            .collect()
    }
}

/// The policies and sources on which the replica faults, each with why.
fn faults(step: &Step, around: &Surroundings) -> BTreeMap<String, String> {
    let selection = step.selection;
    let is_unavailable =
        |name: &str| step.current.get(name).is_some_and(|it| !it.version.is_available());
    let unavailable = selection.errors.iter().filter(|(name, _)| is_unavailable(name));
    let policies = unavailable
        .chain(around.without_lookups)
        .map(|(name, cause)| (name.to_string(), cause.clone()));
    let sources = selection
        .unread()
        .map(|(origin, failure)| (origin.to_string(), format!("{origin}: {}", failure.outline)));
    policies.chain(sources).collect()
}
