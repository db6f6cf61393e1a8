//! One replica's state, and the step that takes it from what it can see to what it serves.

use std::collections::BTreeMap;
use std::sync::Arc;

use tollgate_api::config::Phase;

use crate::announcement::{Announcement, Listed, Listing, Roster, Stage};
use crate::configuration::Registration;
use crate::detour::{DetourPaths, Detours};
use crate::entry::Entry;
use crate::handover::{Departure, GRACE_PERIOD, Handover, Retiring};
use crate::join::{Candidate, LONGEST_LAG, Membership};
use crate::layout::Style;
use crate::moves::Moves;
use crate::progress::{Progress, Tracker};
use crate::routing::{self, Route, Routes};
use crate::selection::Selection;
use crate::stand_in::Newcomer;
use crate::step::{Owner, Placement, Placements, Step};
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
    /// Each path that answers, with its phase and when it was last needed.
    answering: BTreeMap<String, (Phase, Moment)>,
}

/// What to serve, and why.
#[derive(Debug, Default)]
pub struct Plan {
    pub selection: Arc<Selection>,
    pub routes: BTreeMap<String, Route>,
    pub progress: BTreeMap<Arc<str>, Progress>,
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
            answering: BTreeMap::new(),
        }
    }

    pub fn step(&mut self, selection: &Arc<Selection>, around: &Surroundings) -> Plan {
        let Surroundings { neighbours, calls, now, .. } = *around;
        let before = self.select(selection, now);
        let current = self.placements.clone();
        let nobody = Roster::new();
        let peers = Peers::read(neighbours.peers.seen().unwrap_or(&nobody), &self.selected);
        let step = Step::new(selection, &current, neighbours, &peers, calls, now);

        let retiring = self.hand_over(before.as_deref(), &step);
        let mut routes = routing::routes(&step, &retiring, &self.moves, &self.detours);
        let has_unneeded_paths = self.keep_answering(&mut routes, &step);

        let faults = faults(selection, around);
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
                || has_unneeded_paths
                || !retiring.is_empty()
                || !self.detours.is_empty()
                || announcement.stage != Stage::Serving,
            selection: selection.clone(),
            paused: neighbours.paused.clone(),
            obstacle: self.membership.obstacle(),
            detours: self.detours.paths.clone(),
            unsettled: self.tracker.unsettled(&step),
            progress,
            routes,
            retiring,
            announcement,
        }
    }

    /// If the selection is new, takes it up, and returns what the last one placed.
    fn select(&mut self, selection: &Arc<Selection>, now: Moment) -> Option<Arc<Placements>> {
        if Arc::ptr_eq(&self.selection, selection) {
            return None;
        }
        let started_at = *self.started_at.get_or_insert(now);
        let placements = Placement::all_of(&selection.layout);
        let selected = self.setup.announce(selection, &placements);
        if !selected.revisions(None).eq(self.selected.revisions(None)) {
            self.loaded_at = now.min(started_at + LONGEST_LAG);
        }
        self.selection = selection.clone();
        self.selected = selected;
        Some(std::mem::replace(&mut self.placements, placements.into()))
    }

    /// Whether a starting replica still waits for peers that differ from it.
    fn may_wait(&self, now: Moment) -> bool {
        self.membership != Membership::Serving && now < self.loaded_at + LONGEST_LAG
    }

    /// Returns the old versions that must go on judging, the oldest first.
    fn hand_over(&mut self, before: Option<&Placements>, step: &Step) -> Vec<Retiring> {
        let is_starting = self.membership != Membership::Serving;
        let sees_entries = step.neighbours.entries().is_some();
        let is_first_sight = sees_entries && !std::mem::replace(&mut self.has_seen_entries, true);
        self.handover.note_entries(step);
        if is_starting || is_first_sight {
            self.track(step, is_starting);
            let newcomer = Newcomer { step, detours: &self.detours.paths };
            let mut stand_ins = newcomer.stand_ins(self.may_wait(step.now));
            self.moves.start_with(&mut stand_ins, step);
            self.handover.start_with(&stand_ins, step);
        } else if let Some(before) = before {
            let departures = self.departures(before, step);
            self.track(step, false);
            self.handover.follow(before, &departures, step, &self.tracker);
            self.moves.follow(before, &mut self.handover, step, &self.tracker);
        } else {
            self.track(step, false);
        }
        if self.moves.owners().next().is_some() {
            // A move that has just begun, or now ends, changes where its mutators count as live.
            self.moves.advance(|owner| self.detours.are_taken(owner, step.now), step);
            self.track(step, is_starting);
        }
        let mut retiring = self.handover.advance(step, &self.tracker);
        retiring.extend(self.moves.kept());
        retiring
    }

    fn track(&mut self, step: &Step, is_starting: bool) {
        self.detours.update(self.moves.owners(), step);
        self.tracker.update(step, &self.detours.paths, self.moves.announced().keys(), is_starting);
    }

    /// Call it before the tracker has seen the new selection.
    fn departures<'a>(&self, before: &'a Placements, step: &Step) -> Vec<Departure<'a>> {
        let gone = before.iter().filter(|(name, old)| step.current.get(*name) != Some(old));
        let departure = |placement: &'a Placement| {
            let placed_at = self.tracker.placed_at(placement).unwrap_or_default();
            Departure { placement, served_for: step.now - placed_at }
        };
        gone.map(|(_, placement)| departure(placement)).collect()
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
                .extend(self.setup.entry_digests(self.detours.entries(&step.selection.layout)));
        }
        announcement
    }

    /// Adds an empty route for each path that was needed or called of late. Returns whether there
    /// is any.
    fn keep_answering(&mut self, routes: &mut Routes, step: &Step) -> bool {
        self.answering.retain(|path, (_, needed_at)| {
            let called_at = step.calls.get(path).copied().unwrap_or_default();
            *needed_at = step.now.min(*needed_at).max(called_at);
            step.now < *needed_at + GRACE_PERIOD
        });
        // These are needed until the next step, however far off that is.
        self.answering
            .extend(routes.iter().map(|(path, route)| (path.clone(), (route.phase, Moment::MAX))));
        let needed = routes.len();
        for (path, (phase, _)) in &self.answering {
            routes.entry(path.clone()).or_insert_with(|| Route::empty(*phase));
        }
        routes.len() > needed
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
            paths: self.entry_digests(selection.layout.entries(Style::Shared)),
            is_complete: selection.is_complete(),
            basis: self.basis.clone(),
            takes_detours: true,
            ..Announcement::default()
        };
        announcement.with_listing(&listing)
    }

    /// The digest of each entry, by its path.
    fn entry_digests(&self, entries: Vec<Entry>) -> BTreeMap<String, String> {
        let digest = |entry: &Entry| self.registration.as_ref().map(|each| each.digest(entry));
        entries
            .iter()
            .map(|entry| (entry.path.clone(), digest(entry).unwrap_or_default()))
            .collect()
    }
}

/// The policies and sources on which the replica faults, each with why.
fn faults(selection: &Selection, around: &Surroundings) -> BTreeMap<String, String> {
    let unavailable = selection.layout.placed().filter(|(version, _)| !version.is_available());
    let unavailable =
        unavailable.filter_map(|(version, _)| selection.errors.get_key_value(&version.name));
    let policies = unavailable
        .chain(around.without_lookups)
        .map(|(name, cause)| (name.to_string(), cause.clone()));
    let sources = selection
        .unread()
        .map(|(origin, failure)| (origin.to_string(), format!("{origin}: {}", failure.outline)));
    policies.chain(sources).collect()
}
