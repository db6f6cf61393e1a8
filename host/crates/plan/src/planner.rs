//! One replica's state, and the step that takes it from what it can see to what it serves.

use std::collections::BTreeMap;
use std::sync::Arc;

use tollgate_api::config::Phase;

use crate::announcement::{Announcement, Stage};
use crate::configuration::Registration;
use crate::entry::Entry;
use crate::handover::{FAREWELL, Handover, Retiring, Scene};
use crate::join::{Candidate, Membership, is_patient};
use crate::layout::Style;
use crate::reach::{Progress, Reach};
use crate::routing::{self, Route};
use crate::selection::Selection;
use crate::stand_in::Arrival;
use crate::surroundings::{Moment, Surroundings};

/// Past this many, chains that share an entry are not announced singly. Only a leader from before
/// shared entries reads those, and the annotation may hold 256 KiB.
const MAX_ANNOUNCED_CHAINS: usize = 500;

/// What stays the same for as long as a replica runs.
pub struct Setup {
    /// Equal among replicas that were started alike. It must not be empty.
    pub basis: String,
    /// None if webhooks are registered by hand.
    pub registration: Option<Registration>,
}

pub struct Planner {
    setup: Setup,
    selection: Arc<Selection>,
    /// The part of the announcement that follows from the selection alone.
    selected: Announcement,
    /// When the selected versions last changed.
    loaded_at: Moment,
    membership: Membership,
    has_seen_entries: bool,
    reach: Reach,
    handover: Handover,
    /// When each path last had an entry.
    registered: BTreeMap<String, Moment>,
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
    /// Without the certificate, which is no matter for planning.
    pub announcement: Announcement,
    /// Why the replica must not be ready yet.
    pub obstacle: Option<String>,
    /// Whether time or a call could change the plan, so that it must be made again soon.
    pub is_in_motion: bool,
}

impl PartialEq for Plan {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.selection, &other.selection)
            && (&self.routes, &self.progress, &self.retiring)
                == (&other.routes, &other.progress, &other.retiring)
            && self.paused == other.paused
            && (&self.announcement, &self.obstacle, self.is_in_motion)
                == (&other.announcement, &other.obstacle, other.is_in_motion)
    }
}

impl Planner {
    pub fn new(setup: Setup) -> Self {
        Self {
            setup,
            selection: Arc::default(),
            selected: Announcement::default(),
            loaded_at: Moment::ZERO,
            membership: Membership::Waiting { reason: String::new() },
            has_seen_entries: false,
            reach: Reach::default(),
            handover: Handover::default(),
            registered: BTreeMap::new(),
            answering: BTreeMap::new(),
        }
    }

    pub fn step(&mut self, selection: &Arc<Selection>, around: &Surroundings) -> Plan {
        let Surroundings { neighbours, now, .. } = *around;
        let before = std::mem::replace(&mut self.selection, selection.clone());
        let is_new = !Arc::ptr_eq(&before, selection);
        if is_new {
            let earlier = std::mem::replace(&mut self.selected, self.setup.announce(selection));
            if !earlier.revisions(false).eq(self.selected.revisions(false)) {
                self.loaded_at = now;
            }
        }
        let entries = neighbours.entries().unwrap_or_default();
        self.note_entries(entries, around);

        let is_starting = self.membership != Membership::Serving;
        self.reach.update(&selection.layout, around, is_starting);
        let scene = Scene::new(selection, &self.reach, around, &self.registered);
        let is_first_sight =
            neighbours.entries().is_some() && !std::mem::replace(&mut self.has_seen_entries, true);
        let loaded_at = self.loaded_at;
        if is_starting || is_first_sight {
            let arrival = Arrival::new(&selection.layout, neighbours);
            self.handover
                .start_with(arrival.stand_ins(!is_starting || !is_patient(loaded_at, now)), &scene);
        } else if is_new {
            self.handover.follow(&before, &scene);
        }
        let retiring = self.handover.advance(&scene);
        let mut routes = routing::routes(selection, &retiring, entries);
        let has_farewells = self.keep_answering(&mut routes, around);

        let faults = faults(selection, around);
        let waiting = retiring
            .iter()
            .filter(|each| !each.awaited.is_empty() && neighbours.is_registered(&each.path));
        let mut announcement = Announcement {
            faulting: faults.keys().cloned().collect(),
            retiring: waiting.map(|each| each.version.name.to_string()).collect(),
            ..self.selected.clone()
        };
        let candidate = Candidate {
            own: &announcement,
            selection,
            reach: &self.reach,
            faults: &faults,
            loaded_at,
        };
        self.membership = self.membership.next(&candidate, neighbours, now);
        announcement.stage = self.membership.stage();

        let is_settling =
            self.reach.progress.values().any(|progress| *progress == Progress::Settling);
        Plan {
            is_in_motion: is_settling
                || has_farewells
                || !retiring.is_empty()
                || announcement.stage != Stage::Serving,
            selection: selection.clone(),
            progress: self.reach.progress.clone(),
            paused: neighbours.paused.clone(),
            obstacle: self.membership.obstacle(),
            routes,
            retiring,
            announcement,
        }
    }

    fn note_entries(&mut self, entries: &[Entry], around: &Surroundings) {
        let Surroundings { calls, now, .. } = *around;
        self.registered.extend(entries.iter().map(|entry| (entry.path.clone(), now)));
        self.registered
            .retain(|path, at| now < calls.get(path).map_or(*at, |call| *call.max(at)) + FAREWELL);
    }

    /// Adds an empty route for each path that was needed or called of late. Returns whether there
    /// is any.
    fn keep_answering(
        &mut self,
        routes: &mut BTreeMap<String, Route>,
        around: &Surroundings,
    ) -> bool {
        let Surroundings { calls, now, .. } = *around;
        for (path, (_, needed_at)) in &mut self.answering {
            *needed_at = now.min(*needed_at).max(calls.get(path).copied().unwrap_or_default());
        }
        self.answering.retain(|_, (_, needed_at)| now < *needed_at + FAREWELL);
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
    fn announce(&self, selection: &Selection) -> Announcement {
        let layout = &selection.layout;
        let placed: BTreeMap<_, _> =
            layout.placed().map(|placed| (&*placed.0.name, placed)).collect();
        let mut members: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (position, (_, chain)) in placed.values().enumerate() {
            members.entry(chain.entry_path().to_owned()).or_default().push(position);
        }
        let mut entries = layout.entries(Style::Shared);
        if layout.chains.len() <= MAX_ANNOUNCED_CHAINS {
            entries.extend(layout.entries(Style::Separate));
        }
        let fit = |entry: &Entry| {
            self.registration.as_ref().map(|each| each.fit(entry)).unwrap_or_default()
        };
        Announcement {
            policies: placed
                .values()
                .map(|(each, _)| (each.name.to_string(), each.revision.clone()))
                .collect(),
            paths: entries.iter().map(|entry| (entry.path.clone(), fit(entry))).collect(),
            gated_off: selection.gated_off.clone(),
            is_complete: selection.is_complete(),
            basis: self.basis.clone(),
            members,
            ..Announcement::default()
        }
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
        .map(|(origin, failure)| (origin.to_string(), format!("{origin}: {}", failure.message)));
    policies.chain(sources).collect()
}
